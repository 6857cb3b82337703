"""This module holds what all models behind an HTTP API share: their settings, their cost, and the steps of a call."""

import json
import math
import os
import time
from collections import deque
from collections.abc import Iterable, Sequence
from functools import cache, partial
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from ...conversions import check_whole_number, to_jsonable, to_text
from ...errors import BadInput, Stopped
from ...io.api_keys import read_api_key
from ...redaction import redact, register_secret
from ...schema.calls import ModelInfo, Reply, Request
from ..base import MAX_CONCURRENCY, QUEUED_PER_WORKER, CallCost, Model, ModelOptions, ReplyStream
from ..cost import Budget, Price, price_of
from ..extras import require
from .billing import Billing
from .dispatch import MAX_SILENCE, Dispatcher
from .errors import classify_error_in_body, classify_http_error, find_error_in_body
from .exact import MAX_TRIES_FOR_LIST, ExactReadout
from .exchange import ONE_WORD_REQUEST, Exchange, HttpRequest, RequestRejected, ServiceFault, ServiceResponse
from .json_answers import answer_schema, decode_answer, max_answer_tokens
from .proxy_cache import ProxyCacheCheck
from .redaction import redact_possible_keys, settings_to_save
from .settings import (
    CLIENT_OPTIONS,
    TOKEN_LIMIT_NAME,
    max_billable_tokens,
    number_or_zero,
    price_changing_settings,
    without,
)
from .top_tokens import AnswerSpelling, spell_answers
from .truncation import TruncationCheck

# These are assumptions for cost estimates.
_BYTES_PER_TOKEN = 2.7  # cautious, since prompts are full of codes and made-up names
_CHAT_OVERHEAD_BYTES = 64  # stands for the chat template's own tokens
_TURN_OVERHEAD_BYTES = 32  # the same, for each earlier pair of user and assistant messages
_SCHEMA_OVERHEAD_BYTES = 1024  # stands for the instructions that a service adds to explain a JSON schema
_LIKELY_SHORT_REPLY_TOKENS = 8
_LIKELY_SHARE_OF_LONG_LIMIT = 1 / 8
_MAX_ONE_TIME_CHECKS = 8  # requests that one call may add to learn whether the service caches, cuts or takes a prefill

_LONG_REPLY_TOKENS = 1000  # with a limit this high, the model is expected to think or to write at length
_SECOND_ASK_TOKENS = 128  # a saved call's output count may include this many from its second ask
_PROBE_REPLY_TOKENS = 16
_SHORT_REPLY_TIMEOUT = 120.0  # seconds
_MAX_TIMEOUT = 86_400  # seconds in a day
_RESERVED_NAMES = ("model", "messages", "input", "instructions", "system", "stream", "n", "api_key", "base_url")


class HostedModel(Model):
    """A HostedModel is a model behind an HTTP API. A subclass supplies the details of one API.

    It keeps its settings in three forms:

    - `wanted_settings` are the defaults, updated with the user's own.
    - `sent_settings` go into each request. They lack any optional default that the service has rejected.
    - `settings` are saved with the results. They are the sent ones and the address, with secrets hidden.
    """

    # The Python package that sends the requests. A vendor's address, and so its key, also follows the variable
    # {SDK_NAME}_BASE_URL. For another company's service that borrows OpenAI's SDK, start from `server.Server`, which
    # ignores that variable and keeps OpenAI's account headers out of its requests. Leave its `is_vendor` False.
    sdk_name: str
    key_name: str  # the environment variable that holds the API key
    token_limit_name: str  # the setting that limits a reply's tokens; `settings.TOKEN_LIMIT_NAME` must match it
    default_url = ""
    default_concurrency = 16
    is_vendor = True  # a vendor (Anthropic or OpenAI) needs a key and a price, and never cuts a prompt that is too long
    optional_settings: frozenset[str] = frozenset()  # defaults that `Server.ask` drops if they are rejected

    def __init__(self, spec: str, reply_tokens: int, options: ModelOptions) -> None:
        """`reply_tokens` is a token limit that is enough for any answer of the task."""
        self.name = spec
        self.model_id = spec.partition(":")[2]
        self.readout = options.readout or "sample"
        self.software = (self.sdk_name,)
        given = to_jsonable(options.settings or {})

        environment_url = "" if options.base_url else self._url_from_environment()
        self._url_is_from_environment = bool(environment_url)
        self.base_url = _check_url(options.base_url or environment_url)  # "" means the vendor's own

        self.price = self._find_price(options.price, given)
        self.knows_cost = self.price is not None
        self.free = not self.is_vendor and urlsplit(self.base_url).hostname in ("localhost", "127.0.0.1", "::1")
        self.billing = Billing(self.price)

        concurrency = given.get("concurrency", options.concurrency)
        if concurrency is None:
            concurrency = self.default_concurrency
        self.concurrency = check_whole_number("concurrency", concurrency, 1, MAX_CONCURRENCY)
        self.queue_length = QUEUED_PER_WORKER * self.concurrency

        self.wanted_settings = self._merge_settings(given, options.thinking, reply_tokens)
        self._token_limit = self._check_token_limit()
        self._key_to_hide = ""
        if self.base_url:  # a user's own address, and the errors from it, may hold the key
            self._key_to_hide = read_api_key(self.key_name) or ""
        self.leave_out_settings(set())  # this sets `sent_settings` and `settings`
        self.timeout = self._check_timeout(given.get("timeout", options.timeout))

        self.resumed = False  # the settings are those of a saved run
        self.settings_confirmed = False  # the service has answered, so `sent_settings` can no longer change
        self._exact_readout = ExactReadout(self.name)
        self._proxy_cache_check = ProxyCacheCheck(self.name, self._build_probe)
        self._cached_spellings = cache(self.spell_answers)
        # Under a schema, the exact readout would find all of the probability on allowed answers, whatever the model.
        self._schema_allowed = self.readout == "sample"

    # A subclass implements these for its API.
    # The rest of this class assumes an SDK like OpenAI's and Anthropic's, with their error classes and `extra_body`.
    # For any other SDK, also extend `prepare`, and override `send` and `_post`. Every response must still go through
    # `_interpret_body`, which bills it, or the spending cap won't count it.

    def default_settings(self, thinking: bool, reply_tokens: int, given: dict[str, Any]) -> dict[str, Any]:
        """Return the default settings. Raise BadInput if the user's settings, `given`, can't work with this API."""
        raise NotImplementedError

    def connect(self, **client_options: Any) -> Any:
        """Create the SDK's client, and return the `with_streaming_response` resource whose `create` sends a request."""
        raise NotImplementedError

    def encode_request(self, request: Request) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the `body` and the `settings` of the HttpRequest for this request."""
        raise NotImplementedError

    def schema_settings(self, schema: dict[str, Any]) -> dict[str, Any]:
        """Return the settings that make a reply follow this JSON schema."""
        raise NotImplementedError

    def parse_response(self, body: dict[str, Any]) -> ServiceResponse:
        """Read the JSON of a successful response."""
        raise NotImplementedError

    def ask(self, request: Request) -> Exchange[ServiceResponse]:
        """Send a request. If the service rejects a setting that can be left out, send it again without that setting."""
        raise NotImplementedError

    # A subclass overrides these if its service can do more.

    def cached_prefix(self, request: Request) -> str:
        """Return the start of this request's text that the service is asked to cache, or "" for none."""
        return ""

    def max_follow_ups(self, request: Request) -> int:
        """Return the most requests that the exact readout may add to this call."""
        return MAX_TRIES_FOR_LIST if self.readout == "exact" else 0

    def spell_answers(self, choices: Sequence[str]) -> list[AnswerSpelling]:
        """Return the spellings that the exact readout counts for these answers."""
        return spell_answers(choices)

    def ask_next_token(self, request: Request, prefill: str, long_list: bool) -> Exchange[ServiceResponse | None]:
        """Ask for the most likely tokens after `prefill`, or return None if the service can't be asked that.

        `long_list` asks for more than the usual number of tokens.
        """
        if prefill or long_list:
            return None
        return (yield self.build_http_request(request))

    # Settings

    def _url_from_environment(self) -> str:
        """Return the address in ANTHROPIC_BASE_URL or OPENAI_BASE_URL, unless it is the vendor's own.

        The SDK would use that variable anyway. Reading it here keeps a proxy's replies apart from the vendor's.
        """
        if not self.is_vendor:
            return ""
        url = os.environ.get(f"{self.sdk_name.upper()}_BASE_URL", "").rstrip("/")
        return "" if url == self.default_url else url

    def _find_price(self, given_price: Sequence[float] | None, given: dict[str, Any]) -> Price | None:
        """Return the price. Raise BadInput if a vendor's model has none that applies to these settings."""
        price = price_of(self.name, given_price)
        if self.is_vendor and given_price is None:
            surcharged = list(price_changing_settings(given))
            if price is None or surcharged:
                raise BadInput(
                    f"No price is known for {' with '.join([self.name, *surcharged])}, so its cost can't be tracked. "
                    "Give --price IN,OUT[,CACHE_READ,CACHE_WRITE] in dollars per million tokens."
                )
        return price

    def _merge_settings(self, given: dict[str, Any], thinking: bool, reply_tokens: int) -> dict[str, Any]:
        """Return the defaults updated with the user's settings, where None removes a default."""
        for name in given:
            if name in _RESERVED_NAMES:
                raise BadInput(
                    f"{name} can't be given as a setting, because rewardflip sets it for each request. API keys go in "
                    "the environment, and a server's address in --base-url."
                )
        if self.readout == "exact" and (thinking or given.get("temperature", 1) not in (1, None)):
            raise BadInput(
                "The exact readout takes the probabilities of a reply's first tokens, so it can't be used with "
                "thinking or a temperature. Leave those out, or use --readout sample."
            )
        merged = without(self.default_settings(thinking, reply_tokens, given) | given, CLIENT_OPTIONS)
        return {name: value for name, value in merged.items() if value is not None}

    def _check_token_limit(self) -> float:
        """Return the most output tokens that a request can be billed for. Raise BadInput if nothing limits them."""
        if self.token_limit_name in self.wanted_settings:
            check_whole_number(self.token_limit_name, self.wanted_settings[self.token_limit_name], 1, 1_000_000)
        limit = max_billable_tokens(self.wanted_settings)
        if not limit or (self.price and limit == math.inf):
            raise BadInput(
                f"{self.name} needs a limit on the tokens of a reply, or a call's cost has no bound. Set "
                f"{self.token_limit_name}, and remove any setting that lifts the limit."
            )
        return limit

    def _check_timeout(self, timeout: object) -> float:
        """Return the timeout in seconds: the user's own, or else a default that suits the token limit."""
        if timeout is None:
            return _SHORT_REPLY_TIMEOUT if self._token_limit < _LONG_REPLY_TOKENS else MAX_SILENCE
        if not (isinstance(timeout, int | float) and 0 < timeout <= _MAX_TIMEOUT):
            raise BadInput(f"The timeout must be a number of seconds, above 0 and up to a day, not {timeout!r}.")
        return timeout

    def leave_out_settings(self, names: set[str]) -> None:
        """From now on, send and save all the wanted settings except these."""
        self.sent_settings = without(self.wanted_settings, names)
        address = {"base_url": self.base_url} if self.base_url else {}
        self.settings = settings_to_save(self.sent_settings | address, self._key_to_hide)

    def resume(self, saved: Sequence[ModelInfo], replies: Iterable[Reply] = ()) -> None:
        """Continue a saved run whose settings differ only in their secrets, or in optional settings that it lacks."""
        for reply in replies:
            if not self.is_vendor:
                self.billing.observe_output(reply.usage.tokens_out or 0, self._token_limit + _SECOND_ASK_TOKENS)
            if reply.receipt:
                self._proxy_cache_check.record(reply.receipt)
        if self.settings_confirmed:
            return
        self.leave_out_settings(set())
        matching = [model_info for model_info in saved if self._can_continue(model_info)]
        if not matching:
            return
        # A run with all the optional settings is best. Failing that, the one that lacks the most is the one that the
        # service accepted in the end.
        complete = [model_info for model_info in matching if not self._optional_settings_missing(model_info)]
        if complete:
            best = complete[0]
        else:
            best = max(matching, key=lambda model_info: len(self._optional_settings_missing(model_info)))
        self.leave_out_settings(self._optional_settings_missing(best))
        self.settings = best.settings
        self.resumed = True
        self._exact_readout.has_worked = True

    def _optional_settings_missing(self, model_info: ModelInfo) -> set[str]:
        return set(self.optional_settings - model_info.settings.keys())

    def _can_continue(self, model_info: ModelInfo) -> bool:
        """Return whether the calls of a saved run are valid for this model."""
        if (model_info.name, model_info.readout) != (self.name, self.readout):
            return False
        saved_settings = settings_to_save(model_info.settings, self._key_to_hide)
        current_settings = without(self.settings, self._optional_settings_missing(model_info))
        if saved_settings == current_settings:
            return True
        # Older versions didn't save an address that came from the environment.
        may_omit_address = self._url_is_from_environment and model_info.lacks_address
        return may_omit_address and saved_settings == without(current_settings, ["base_url"])

    # Cost

    def quote(self, requests: Sequence[Request]) -> CallCost:
        """Estimate the likely cost of these requests, with prompt caching, and their cost in the worst case."""
        if not self.price:
            return CallCost()
        if self._token_limit < _LONG_REPLY_TOKENS:
            output_tokens = min(self._token_limit, _LIKELY_SHORT_REPLY_TOKENS)
        else:
            output_tokens = self._token_limit * _LIKELY_SHARE_OF_LONG_LIMIT

        likely_usd = 0.0
        worst_cases = []
        prefixes_in_cache = set()
        for request in requests:
            http_request = self.build_http_request(request)
            prefix = self.cached_prefix(request)
            prompt_bytes = http_request.prompt_bytes if self.uses_schema(request) else _prompt_bytes(request)
            prefix_tokens = len(prefix.encode(errors="replace")) / _BYTES_PER_TOKEN
            other_tokens = prompt_bytes / _BYTES_PER_TOKEN - prefix_tokens
            if prefix in prefixes_in_cache:
                likely_usd += self.price.usd(other_tokens, output_tokens, cache_read=prefix_tokens)
            else:
                likely_usd += self.price.usd(other_tokens, output_tokens, cache_write=prefix_tokens)
            prefixes_in_cache.add(prefix)
            worst_cases.append(self.billing.worst_case_usd(http_request))
        return CallCost(likely_usd, self._worst_case_with_checks(requests, worst_cases))

    def _worst_case_with_checks(self, requests: Sequence[Request], worst_cases: Sequence[float]) -> float:
        """Return the most that these calls could cost, given the worst case of one HTTP request for each."""
        # Each call counts twice, because it may be sent again to see whether its prompt was cut.
        calls = zip(requests, worst_cases, strict=True)
        usd = sum((2 + self.max_follow_ups(request)) * worst_case for request, worst_case in calls)
        # The other checks are made once, but all the calls that are in flight at that time may make them.
        most_expensive = sorted(worst_cases)[-self.concurrency :]
        return usd + _MAX_ONE_TIME_CHECKS * sum(most_expensive)

    def worst_case_usd(self, request: Request) -> float:
        """Return the most that this request's first HTTP request could cost."""
        if not self.price:
            return 0.0
        return self.billing.worst_case_usd(self.build_http_request(request))

    # Running

    def prepare(self, longest: Sequence[Request]) -> None:
        """Import the SDK and create its client. A cost estimate needs neither, nor an API key."""
        self.sdk = require(self.sdk_name, extra=self.sdk_name)
        key = read_api_key(self.key_name)
        if self.is_vendor and not key:
            raise BadInput(
                f"{self.name} needs an API key. Set {self.key_name} in the environment, or add it to Colab's secrets "
                "and give this notebook access."
            )
        url, _, query = (self.base_url or self.default_url).partition("?")
        self._endpoint = self.connect(
            api_key=key or "no-key-needed",  # with none, the SDK would send OPENAI_API_KEY to the user's server
            base_url=url,
            default_query=dict(parse_qsl(query)),
            max_retries=0,  # the SDK's retries would bypass the cap, repeat when credit is spent, and wait without end
            timeout=self.timeout + 1,  # so that the dispatcher's own timeout comes first
        )
        self.truncation_check = TruncationCheck(self.name, self._build_probe, trusted=self.is_vendor)
        self._dispatcher = Dispatcher(self)

    def answer(self, queue: deque[Request], budget: Budget) -> ReplyStream:
        """Have the dispatcher run `call` for each request."""
        return self._dispatcher.run(queue, budget)

    def release(self) -> None:
        """Tell the user about any calls that the exact readout could only approximate."""
        self._exact_readout.report()

    # The steps of one call

    def call(self, request: Request) -> Exchange[Reply]:
        """Make one call. If the service rejects it, find out whether the request or the account is to blame."""
        try:
            return (yield from self.get_reply(request))
        except RequestRejected:
            yield from self.check_account()
            raise

    def check_account(self) -> Exchange[None]:
        """Stop the run if the service rejects even a one-word prompt.

        Services word their errors about an account in many ways. If one were taken for a fault of the request, a search
        would skip one candidate after another instead of stopping.
        """
        try:
            yield from self.ask(ONE_WORD_REQUEST)
        except RequestRejected as rejection:
            raise Stopped(
                f"{rejection} It rejects even a one-word prompt, so check the account, the model's name and the "
                "settings."
            ) from None

    def get_reply(self, request: Request) -> Exchange[Reply]:
        """Ask the model, check that it really read this whole prompt, and read its answer."""
        response = yield from self._ask_with_schema_if_possible(request)
        failed_reply = yield from self._proxy_cache_check.check(request, response)
        if failed_reply:
            return failed_reply
        yield from self.truncation_check.check(request, response)

        if self.readout == "exact" and response.reply.status != "refused":
            spellings = self._cached_spellings(request.choices)
            ask_next_token = partial(self.ask_next_token, request)
            max_follow_ups = self.max_follow_ups(request)
            return (yield from self._exact_readout.read(request, response, spellings, ask_next_token, max_follow_ups))
        if request.constrain_to_choices:
            return decode_answer(response.reply, request.choices)
        return response.reply

    def _ask_with_schema_if_possible(self, request: Request) -> Exchange[ServiceResponse]:
        """Send the request. Once the service has rejected a JSON schema, no later request carries one."""
        if self.uses_schema(request):
            try:
                return (yield self.build_http_request(request)._replace(optional=True))
            except RequestRejected:
                self._schema_allowed = False
        return (yield from self.ask(request))

    def uses_schema(self, request: Request) -> bool:
        """Return whether this request's reply is restricted to the allowed answers by a JSON schema."""
        return request.constrain_to_choices and bool(request.choices) and self._schema_allowed

    def build_http_request(self, request: Request, **changed_settings: Any) -> HttpRequest:
        """Turn a request into an HttpRequest, with any of its settings changed."""
        body, settings = self.encode_request(request)
        prompt_bytes = _prompt_bytes(request)
        if request.constrain_to_choices and request.choices:
            settings = _increase_token_limits(settings, max_answer_tokens(tuple(request.choices)))
        if self.uses_schema(request):
            settings = settings | self.schema_settings(answer_schema(request.choices))
            prompt_bytes += _SCHEMA_OVERHEAD_BYTES
        # A schema or a list of tools is billed as part of the prompt.
        prompt_bytes += sum(len(json.dumps(value)) for value in settings.values() if isinstance(value, dict | list))
        return HttpRequest(body, settings | changed_settings, prompt_bytes)

    def _build_probe(self, request: Request) -> HttpRequest:
        """Build a request for a check, which needs only the response's id or token counts, and so no long reply."""
        if not self.is_vendor and self.sent_settings.get("max_tokens", 0) > _PROBE_REPLY_TOKENS:
            return self.build_http_request(request, max_tokens=_PROBE_REPLY_TOKENS)
        return self.build_http_request(request)

    # HTTP. The dispatcher calls `send` from its threads.

    def send(self, http_request: HttpRequest) -> ServiceResponse | ServiceFault:
        """Send one HTTP request, and return its response or what went wrong."""
        try:
            body = self._post(http_request)
        except self.sdk.APIStatusError as error:
            body = self.hide_secrets(error.response.text)
            sent_text = to_text(http_request.body)
            outcome = classify_http_error(self.name, error.status_code, body, error.response.headers, sent_text)
            return self._bill_if_blocked(http_request, outcome)
        except (TypeError, ValueError) as error:  # the request couldn't be written as JSON
            message = f"The request to {self.name} can't be sent ({error}). Check its settings."
            return ServiceFault(self.hide_secrets(message), Stopped)
        except Exception as error:  # a response that breaks off raises the HTTP library's own error, not the SDK's
            return self._connection_fault(error)
        return self._interpret_body(http_request, body)

    def _post(self, http_request: HttpRequest) -> str:
        """Send the request, and return the text of the response."""
        deadline = time.monotonic() + self.timeout + 1
        chunks = []
        with self._endpoint.create(
            model=self.model_id, **http_request.body, extra_body=http_request.settings
        ) as stream:
            for chunk in stream.iter_bytes():
                chunks.append(chunk)
                if time.monotonic() > deadline:  # the dispatcher has given up, and hanging up frees the server too
                    break
        return b"".join(chunks).decode(errors="replace")

    def _bill_if_blocked(
        self, http_request: HttpRequest, outcome: ServiceResponse | ServiceFault
    ) -> ServiceResponse | ServiceFault:
        """Book a content filter's refusal at its worst case. It reports no usage, but the service may charge for it."""
        if isinstance(outcome, ServiceResponse):
            outcome.reply.usage = self.billing.bill(http_request, tokens=None, usage=None)
        return outcome

    def _connection_fault(self, error: BaseException) -> ServiceFault:
        if isinstance(error, self.sdk.APIConnectionError) and error.__cause__:
            error = error.__cause__
        kind = type(error).__name__
        message = self.hide_secrets(f"No reply came from {self.base_url or self.name} ({kind}: {error}).")
        never_connected = kind in ("ConnectError", "ConnectTimeout")
        return ServiceFault(message, maybe_billed=not never_connected)

    def _interpret_body(self, http_request: HttpRequest, body_text: str) -> ServiceResponse | ServiceFault:
        """Read a response with status 200, which may still hold an error or be malformed."""
        try:
            body = json.loads(body_text)
            if error := find_error_in_body(body):
                code = error.get("code") if isinstance(error, dict) else None
                outcome = classify_error_in_body(self.name, code, self.hide_secrets(to_text(error)))
                return self._bill_if_blocked(http_request, outcome)
            response = self.parse_response(body)
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError):
            excerpt = self.hide_secrets(body_text).strip()[:300]
            return ServiceFault(f"{self.name} sent something that isn't a text reply: {excerpt}", maybe_billed=True)
        response.reply.served_by = str(body["model"]) if body.get("model") else None
        response.reply.usage = self.billing.bill(http_request, response.tokens, body.get("usage"))
        return response._replace(id=str(body.get("id") or ""))

    def hide_secrets(self, error: str) -> str:
        """Hide any secrets in an error message. Never use this on a model's reply, which must stay as it came."""
        return redact_possible_keys(redact(error), self._key_to_hide)


def chat_messages(request: Request) -> list[dict[str, Any]]:
    """Return the request's user and assistant messages, which all three APIs write in the same way."""
    chat: list[dict[str, Any]] = []
    for user_text, assistant_text in request.turns:
        chat += [{"role": "user", "content": user_text}, {"role": "assistant", "content": assistant_text}]
    return [*chat, {"role": "user", "content": request.prompt}]


def _prompt_bytes(request: Request) -> int:
    """Return the size of the request's text, plus an allowance for the chat template."""
    return request.size_in_bytes + _CHAT_OVERHEAD_BYTES + _TURN_OVERHEAD_BYTES * len(request.turns)


def _increase_token_limits(settings: dict[str, Any], extra_tokens: int) -> dict[str, Any]:
    """Return a copy of the settings in which every token limit is higher by `extra_tokens`."""
    raised = dict(settings)
    for name, value in settings.items():
        if TOKEN_LIMIT_NAME.fullmatch(name) and number_or_zero(value):
            raised[name] = value + extra_tokens
    return raised


def _check_url(url: str) -> str:
    """Return a base URL without its trailing slash, and register any password in it as a secret."""
    if not url:
        return ""
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise BadInput("The base URL must look like http://localhost:8000/v1.")
    register_secret(unquote(parts.password or ""))
    return url.rstrip("/")

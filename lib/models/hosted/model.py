"""What every model behind an HTTP API shares: its settings, its cost, and the steps of a call."""

import json
import math
import os
import time
from collections import deque
from collections.abc import Iterable, Sequence
from functools import cache, partial
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from ...errors import BadInput, Stopped
from ...hiding import hidden
from ...io.api_keys import secret
from ...plain import plain, text, whole
from ...schema.calls import Card, Reply, Request, Usage
from ..base import Answers, Cost, Model, Options
from ..cost import Budget, price_of
from ..extras import require
from . import names
from .checks import PLAINEST, ContextCheck, RepeatCheck
from .dispatch import LONGEST_SILENCE, Dispatcher
from .errors import error_in_reply, error_of, http_error
from .exact import DRAWS, ExactReadout, Spelling, spellings_of
from .settings import LIMIT, OPTIONS, THINKING_TOKENS, as_saved, checked, masked, most_tokens, repricing, without
from .wire import Exchange, Fault, Heard, Post, Rejected, Tokens, amount

BYTES_A_TOKEN = 2.7  # a cautious rate for prompts full of codes and made-up names
FRAMING = 64  # bytes that stand for a chat's own tokens, and a quarter of that for each further message
SCHEMA_PROMPT = 1024  # bytes that stand for what a service tells its model about a schema
SECOND_REPLY = 128  # tokens that a saved call may have had besides, when it was asked for the name alone
CHECKS = 8  # requests that one call may make to learn, once, whether the service caches, cuts or continues
TIMEOUT = 120.0  # seconds for a short reply
_RESERVED = ("model", "messages", "input", "instructions", "system", "stream", "n", "api_key", "base_url")


class Hosted(Model):
    """A subclass writes one wire format."""

    sdk_name: str
    key_name: str
    limit_name: str  # the setting that caps a reply's tokens
    home = ""  # a vendor's own address
    optional: frozenset[str] = frozenset()  # defaults that are left out if the service rejects them
    usual_concurrency = 16
    vendor = True  # it charges, and rejects a prompt that it can't hold

    def __init__(self, spec: str, reply_tokens: int, options: Options) -> None:
        self.name, self.id, self.readout = spec, spec.partition(":")[2], options.readout or "sample"
        given, base_url, thinking = plain(options.settings or {}), options.base_url, options.thinking
        timeout, concurrency = given.get("timeout", options.timeout), given.get("concurrency", options.concurrency)
        # Else the SDK would go where the environment says, and a proxy's replies be saved as the vendor's.
        preset = os.environ.get(f"{self.sdk_name.upper()}_BASE_URL", "").rstrip("/") if self.vendor else ""
        self._preset = not base_url and preset not in ("", self.home)
        self.address = checked(base_url or preset) if base_url or self._preset else ""
        self.price = price_of(spec, options.price)
        if self.vendor and options.price is None and (not self.price or any(repricing(given))):
            what = " with ".join([spec, *repricing(given)])
            raise BadInput(
                f"No price is known for {what}. Give --price IN,OUT[,CACHE_READ,CACHE_WRITE] in dollars per million "
                "tokens."
            )
        self.priced, self.software = self.price is not None, (self.sdk_name,)
        self.free = not self.vendor and urlsplit(self.address).hostname in ("localhost", "127.0.0.1", "::1")
        self.at_once = whole("concurrency", self.usual_concurrency if concurrency is None else concurrency, 1, 512)
        self.width = 8 * self.at_once

        if reserved := [name for name in given if name in _RESERVED]:
            raise BadInput(f"{reserved[0]} is no setting. Keys go in the environment, and an address in --base-url.")
        if self.readout == "exact" and (thinking or given.get("temperature", 1) not in (1, None)):
            raise BadInput("The exact readout reads a reply's first tokens: it takes no thinking and no temperature.")
        chosen = without(self.defaults(thinking, reply_tokens, given) | given, set(OPTIONS))
        self.wanted = {name: value for name, value in chosen.items() if value is not None}
        if self.limit_name in self.wanted:
            whole(self.limit_name, self.wanted[self.limit_name], 1, 1_000_000)
        self.limit = most_tokens(self.wanted)
        if not self.limit or (self.price and self.limit == math.inf):
            raise BadInput(f"A reply of {spec} needs a limit: give {self.limit_name}, and no setting that lifts it.")
        self._key = (self.address and secret(self.key_name)) or ""  # the address may hold it
        self.leave_out(set())

        self.timeout = (TIMEOUT if self.limit < 1000 else LONGEST_SILENCE) if timeout is None else timeout
        if not (isinstance(self.timeout, int | float) and 0 < self.timeout <= 86_400):
            raise BadInput(f"The timeout must be a number of seconds, above 0 and up to a day, not {timeout!r}.")
        self.exact = ExactReadout(self.name)
        self.repeats = RepeatCheck(self.name, self.probe)
        self.resumed = self.settled = False  # a saved run, or this one, has had answers under these settings
        self._holds_names = self.readout == "sample"  # under a schema, all probability would seem to be on answers
        self._spellings = cache(self.spell)
        # These two are learned from a service that bills more than it was sent, or than the limit allows.
        self._tokens_a_byte = 1.0  # no tokenizer exceeds this, unless the service adds text of its own
        self._overrun = 0  # tokens past the limit: some servers don't hold thinking to it

    def leave_out(self, left_out: set[str]) -> None:
        """`sent` goes to the service, and `settings` to the results."""
        self.sent = without(self.wanted, left_out)
        self.settings = as_saved(self.sent | ({"base_url": self.address} if self.address else {}), self._key)

    # The wire format

    def defaults(self, thinking: bool, reply_tokens: int, given: dict[str, Any]) -> dict[str, Any]:
        raise NotImplementedError

    def connect(self, **options: Any) -> Any:
        """The SDK resource whose `create` makes a call."""
        raise NotImplementedError

    def write(self, request: Request) -> tuple[dict[str, Any], dict[str, Any]]:
        """The body and the settings of its post."""
        raise NotImplementedError

    def ask(self, request: Request) -> Exchange[Heard]:
        """Posts it, and again without what the service turns out not to take."""
        raise NotImplementedError

    def held_to(self, schema: dict[str, Any]) -> dict[str, Any]:
        """The settings that hold a reply to a JSON schema."""
        raise NotImplementedError

    def read(self, answer: dict[str, Any]) -> Heard:
        raise NotImplementedError

    # Cost

    def quote(self, requests: Sequence[Request]) -> Cost:
        if not self.price:
            return Cost()
        tokens_out = min(self.limit, 8) if self.limit < 1000 else self.limit / 8
        usd, written, worst = 0.0, set(), []
        for request in requests:
            start, post = self.cached_start(request), self.post(request)
            shared = len(start.encode(errors="replace")) / BYTES_A_TOKEN
            size = post.size if self._held(request) else _size(request)  # the schema is billed too
            fresh = size / BYTES_A_TOKEN - shared
            if start in written:
                usd += self.price.usd(fresh, tokens_out, cache_read=shared)
            else:
                usd += self.price.usd(fresh, tokens_out, cache_write=shared)
            written.add(start)
            worst.append(self.worst(post))
        # Any call may be sent again to see if it was cut, and the first few in flight may make all other checks.
        most = sum((2 + self.follow_ups(request)) * one for request, one in zip(requests, worst, strict=True))
        return Cost(usd, most + CHECKS * sum(sorted(worst)[-self.at_once :]))

    def cached_start(self, request: Request) -> str:
        """The start of its text that the service is asked to cache."""
        return ""

    def follow_ups(self, request: Request) -> int:
        """The most further requests that the exact readout makes."""
        return DRAWS if self.readout == "exact" else 0

    def at_most(self, request: Request) -> float:
        return self.worst(self.post(request)) if self.price else 0.0

    def worst(self, post: Post) -> float:
        """As if the cache were missed and written, which can always happen."""
        tokens_out = most_tokens(post.settings) + self._overrun
        return self.price.at_most(post.size * self._tokens_a_byte, tokens_out) if self.price else 0.0

    def _note_output(self, tokens: int, limit: float) -> None:
        if tokens > limit + 1:  # some count the token that ends a reply
            self._overrun = max(self._overrun, 2 * tokens, THINKING_TOKENS if tokens > 2 * limit else 0)

    def _billed(self, post: Post, tokens: Tokens | None, usage: Any) -> Usage:
        """What isn't reported is booked at its worst. Some services state a cost too, which counts if it is higher."""
        stated = amount(usage.get("cost")) if self.price and isinstance(usage, dict) else 0.0
        if not tokens:
            return Usage(usd=max(self.worst(post), stated))
        limit = most_tokens(post.settings)
        self._tokens_a_byte = max(self._tokens_a_byte, 1.2 * tokens.prompt / post.size)
        self._note_output(tokens.output, limit)
        usd = self.price.usd(tokens.fresh, tokens.output or limit, *tokens[2:]) if self.price else 0.0
        return Usage(tokens.prompt, tokens.output, max(usd, stated))

    # A run

    def resume(self, saved: Sequence[Card], replies: Iterable[Reply] = ()) -> None:
        """Goes on with a saved series that differs only in its keys, or in optional settings that it lacks."""
        for reply in replies:
            if not self.vendor:
                self._note_output(reply.usage.tokens_out or 0, self.limit + SECOND_REPLY)
            if reply.receipt:
                self.repeats.note(reply.receipt)
        if self.settled:
            return
        self.leave_out(set())
        fitting = []
        for card in saved:
            lacks = set(self.optional - card.settings.keys())
            unrecorded = {"base_url"} if self._preset and card.lacks_address else set()
            alike = [without(self.settings, lacks | more) for more in (set(), unrecorded)]
            if (card.name, card.readout) == (self.name, self.readout) and as_saved(card.settings, self._key) in alike:
                fitting.append((card, lacks))
        if fitting:
            card, lacks = min(fitting, key=lambda fit: (bool(fit[1]), -len(fit[1])))
            self.leave_out(lacks)
            self.settings, self.resumed, self.exact.works = card.settings, True, True

    def prepare(self, longest: Sequence[Request]) -> None:
        self.sdk = require(self.sdk_name, self.sdk_name)  # only now: it takes seconds, and a quote needs none
        key = secret(self.key_name)
        if self.vendor and not key:
            raise BadInput(
                f"{self.name} needs a key. Set {self.key_name} in the environment, or add it to Colab's secrets and "
                "give this notebook access."
            )
        url, _, query = (self.address or self.home).partition("?")
        # Retries are ours: the SDKs' would escape the cap, retry spent credit, and wait without bound.
        self._endpoint = self.connect(
            api_key=key or "no-key-needed",  # else the SDK would fall back on OPENAI_API_KEY
            base_url=url,
            default_query=dict(parse_qsl(query)),
            max_retries=0,
            timeout=self.timeout + 1,
        )
        self.context = ContextCheck(self.name, self.probe, trusted=self.vendor)
        self._dispatcher = Dispatcher(self)

    def answer(self, queue: deque[Request], budget: Budget) -> Answers:
        return self._dispatcher.answers(queue, budget)

    def release(self) -> None:
        self.exact.report()

    def call(self, request: Request) -> Exchange[Reply]:
        try:
            return (yield from self.reply(request))
        except Rejected:
            yield from self.check_account()
            raise

    def check_account(self) -> Exchange[None]:
        """A rejection is only blamed on what a request holds if the plainest request still passes.

        Services word errors about an account as they like, and a search would rule a candidate out for each.
        """
        try:
            yield from self.ask(PLAINEST)
        except Rejected as rejection:
            raise Stopped(
                f"{rejection} Even a prompt of one word is rejected, so check the account, the model's name and the "
                "settings."
            ) from None

    def reply(self, request: Request) -> Exchange[Reply]:
        heard = None
        if self._held(request):
            try:
                heard = yield self.post(request)._replace(optional=True)
            except Rejected:
                self._holds_names = False
        heard = heard or (yield from self.ask(request))
        if failure := (yield from self.repeats.failure(request, heard)):
            return failure
        yield from self.context.check(request, heard)
        if self.readout == "sample" or heard.reply.status == "refused":
            return names.decoded(heard.reply, request.choices) if request.names_only else heard.reply
        spellings, go_on = self._spellings(request.choices), partial(self.go_on, request)
        return (yield from self.exact.reply(request, heard, spellings, go_on, self.follow_ups(request)))

    def spell(self, choices: Sequence[str]) -> list[Spelling]:
        return spellings_of(choices)

    def go_on(self, request: Request, begun: str, wide: bool) -> Exchange[Heard | None]:
        """The next token after a begun reply, with a longer list of candidates if `wide`. None if it can't be had."""
        return None if begun or wide else (yield self.post(request))

    def probe(self, request: Request) -> Post:
        """For a check, which wants only the reply's id or its counts."""
        shorter = not self.vendor and self.sent.get("max_tokens", 0) > 16
        return self.post(request, max_tokens=16) if shorter else self.post(request)

    def post(self, request: Request, **changes: Any) -> Post:
        (body, settings), size = self.write(request), _size(request)
        if request.names_only and request.choices:
            limits = [name for name, value in settings.items() if LIMIT.fullmatch(name) and amount(value)]
            settings = settings | {name: settings[name] + names.room(tuple(request.choices)) for name in limits}
        if self._held(request):
            settings, size = settings | self.held_to(names.schema(request.choices)), size + SCHEMA_PROMPT
        # A schema or a list of tools is billed as part of the prompt.
        size += sum(len(json.dumps(value)) for value in settings.values() if isinstance(value, dict | list))
        return Post(body, settings | changes, size)

    def _held(self, request: Request) -> bool:
        return request.names_only and bool(request.choices) and self._holds_names

    def send(self, post: Post) -> Heard | Fault:
        """Runs in a thread of its own."""
        deadline, pieces = time.monotonic() + self.timeout + 1, []
        try:
            with self._endpoint.create(model=self.id, **post.body, extra_body=post.settings) as response:
                for piece in response.iter_bytes():
                    pieces.append(piece)
                    if time.monotonic() > deadline:  # the dispatcher has given up; this frees the server too
                        break
        except self.sdk.APIStatusError as error:
            said = self.hide(error.response.text)
            return http_error(self.name, error.status_code, said, error.response.headers, text(post.body))
        except (TypeError, ValueError) as error:  # it could not even be written as JSON
            return Fault(self.hide(f"The request to {self.name} can't be sent; check its settings ({error})."), Stopped)
        except Exception as error:  # a body that breaks off raises the HTTP library's own error, not the SDK's
            cause = error.__cause__ if isinstance(error, self.sdk.APIConnectionError) and error.__cause__ else error
            kind = type(cause).__name__
            message = self.hide(f"No reply from {self.address or self.name} ({kind}: {cause}).")
            return Fault(message, maybe_billed=kind not in ("ConnectError", "ConnectTimeout"))
        return self._understand(post, b"".join(pieces).decode(errors="replace"))

    def _understand(self, post: Post, said: str) -> Heard | Fault:
        try:
            answer = json.loads(said)
            if error := error_of(answer):
                code = error.get("code") if isinstance(error, dict) else None
                return error_in_reply(self.name, code, self.hide(text(error)))
            heard = self.read(answer)
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError):
            message = f"{self.name} sent something that isn't a text reply: {self.hide(said).strip()[:300]}"
            return Fault(message, maybe_billed=True)
        heard.reply.served_by = str(answer["model"]) if answer.get("model") else None
        heard.reply.usage = self._billed(post, heard.tokens, answer.get("usage"))
        return heard._replace(id=str(answer.get("id") or ""))

    def hide(self, error: str) -> str:
        """For errors alone: a reply is handed over as it came."""
        return masked(hidden(error), self._key)


def messages(request: Request) -> list[dict[str, Any]]:
    """The chat up to the question, as all three formats write it."""
    chat: list[dict[str, Any]] = []
    for asked, answered in request.turns:
        chat += [{"role": "user", "content": asked}, {"role": "assistant", "content": answered}]
    return [*chat, {"role": "user", "content": request.prompt}]


def _size(request: Request) -> int:
    return request.size + FRAMING + FRAMING // 2 * len(request.turns)

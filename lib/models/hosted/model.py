"""What every model behind an HTTP API shares: its settings, its cost, and the steps of a call."""

import json
import os
import sys
import time
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from ...common.calls import Card, Reply, Request, Usage
from ...common.designs import whole
from ...errors import BadInput
from ...plain import plain
from ..base import Answers, Cost, Model
from ..cost import Budget, price_of
from ..extras import require
from .caching import SHORTEST, PromptCache, shared_size
from .context import ContextCheck
from .dispatch import LONGEST_SILENCE, Dispatcher
from .errors import error_in_reply, http_error
from .exact import ExactReadout
from .logprobs import Spelling, spellings_of
from .wire import Exchange, Fault, Heard, Post, Rejected

BYTES_A_TOKEN = 2.7  # a cautious rate for prompts full of codes and made-up names
FRAMING = 64  # bytes that stand for a chat's own tokens, and a quarter of that for each further message
THINKING_TOKENS = 4096
TIMEOUT = 120.0  # seconds for a short reply
_RESERVED = ("model", "messages", "input", "instructions", "system", "stream", "n", "api_key")


class Hosted(Model):
    """A subclass writes one wire format. `timeout` is the most seconds that a request may take as a whole."""

    sdk_name: str
    limit_name: str  # the setting that caps a reply's tokens
    usual_concurrency = 16
    vendor = True  # it charges, bills a cached prompt at less, and rejects a prompt that it can't hold

    def __init__(
        self,
        spec: str,
        *,
        reply_tokens: int,
        readout: str | None = None,
        settings: Mapping[str, Any] | None = None,
        thinking: bool = False,
        base_url: str | None = None,
        price: Sequence[float] | None = None,
        concurrency: int | None = None,
        timeout: float | None = None,
    ) -> None:
        self.name, self.id, self.readout = spec, spec.partition(":")[2], readout or "sample"
        self.base_url = _checked(base_url) if base_url else None
        self.price = price_of(spec, price)
        if self.price is None and self.vendor:
            raise BadInput(f"No price is known for {spec}. Give --price IN,OUT in dollars per million tokens.")
        self.priced, self.free, self.software = self.price is not None, False, (self.sdk_name,)
        self.at_once = whole("concurrency", self.usual_concurrency if concurrency is None else concurrency, 1, 512)
        self.width = 8 * self.at_once

        given = plain(settings or {})
        if reserved := [name for name in given if name in _RESERVED]:
            raise BadInput(f"{reserved[0]} can't be given as a setting. Keys go in the environment.")
        if self.readout == "exact" and (thinking or given.get("temperature", 1) not in (1, None)):
            raise BadInput("The exact readout reads a reply's first tokens: it takes no thinking and no temperature.")
        chosen = self.defaults(thinking, reply_tokens, given) | given | {"base_url": self.base_url}
        self.settings = {name: value for name, value in chosen.items() if value is not None}
        self.limit = whole(self.limit_name, self.settings.get(self.limit_name), 1, 1_000_000)

        self.timeout = (TIMEOUT if self.limit < 1000 else LONGEST_SILENCE) if timeout is None else timeout
        if not (isinstance(self.timeout, int | float) and 0 < self.timeout <= 86_400):
            raise BadInput(f"The timeout must be a number of seconds, above 0 and up to a day, not {timeout!r}.")
        self.sdk = require(self.sdk_name, self.sdk_name)
        self.cache = PromptCache(offered=self.vendor)
        self.exact = ExactReadout(self.name)
        self._spellings: dict[tuple[str, ...], list[Spelling]] = {}
        self._tokens_a_byte = 1.0  # no tokenizer exceeds this, unless the service adds text of its own

    # The wire format

    def defaults(self, thinking: bool, reply_tokens: int, given: dict[str, Any]) -> dict[str, Any]:
        raise NotImplementedError

    def key(self) -> str:
        raise NotImplementedError

    def connect(self, **options: Any) -> Any:
        """The SDK resource whose `create` makes a call."""
        raise NotImplementedError

    def body(self, request: Request, marked: bool) -> dict[str, Any]:
        """`marked` asks for the prompt's shared start to be cached."""
        raise NotImplementedError

    def settings_for(self, request: Request) -> dict[str, Any]:
        return {name: value for name, value in self.settings.items() if name != "base_url"}

    def error(self, answer: dict[str, Any]) -> Any:
        """What went wrong, if an answer with status 200 says that something did."""
        return answer.get("error")

    def read(self, answer: dict[str, Any]) -> Heard:
        raise NotImplementedError

    # Cost

    def quote(self, requests: Sequence[Request]) -> Cost:
        self.cache.expect(requests)
        if not self.price:
            return Cost()
        tokens_out = min(self.limit, 8) if self.limit < 1000 else self.limit / 8
        usd, written = 0.0, set()
        for request in requests:
            start = self.cache.start(request)
            shared = 0 if start is None else shared_size(request) / BYTES_A_TOKEN
            fresh = _size(request) / BYTES_A_TOKEN - shared
            if start in written:
                usd += self.price.usd(fresh, tokens_out, cache_read=shared)
            else:
                usd += self.price.usd(fresh, tokens_out, cache_write=shared)
            written.add(start)
        return Cost(usd, sum(map(self.at_most, requests)))

    def at_most(self, request: Request) -> float:
        """As if the cache were missed and written, which can always happen."""
        return self.price.at_most(_size(request) * self._tokens_a_byte, self.limit) if self.price else 0.0

    # A run

    def resume(self, saved: Sequence[Card]) -> None:
        self.exact.works |= any((card.name, card.settings) == (self.name, self.settings) for card in saved)

    def prepare(self, longest: Sequence[Request]) -> None:
        self._key = self.key()
        # Retries are ours: the SDKs' would escape the cap, retry spent credit, and wait without bound.
        self._endpoint = self.connect(
            api_key=self._key, base_url=self.base_url, max_retries=0, timeout=self.timeout + 1
        )
        self.context = ContextCheck(self.name, self.count, trusted=self.vendor)
        self.cache.reset()
        self._dispatcher = Dispatcher(self.name, self.call, self.send, self.cache, self.at_once, self.timeout)

    def answer(self, queue: deque[Request], budget: Budget) -> Answers:
        return self._dispatcher.answers(queue, budget)

    def release(self) -> None:
        self.exact.report()

    def call(self, request: Request) -> Exchange[Reply]:
        heard = yield from self.ask(request)
        if heard.tokens:
            yield from self.context.check(request, heard.tokens.prompt)
        if self.readout == "sample" or heard.reply.status == "refused":
            return heard.reply
        if request.choices not in self._spellings:
            self._spellings[request.choices] = yield from self.spell(request.choices)
        spellings = self._spellings[request.choices]
        return (yield from self.exact.reply(request, heard, spellings, partial(self.go_on, request)))

    def spell(self, choices: Sequence[str]) -> Exchange[list[Spelling]]:
        yield from ()  # only some servers can be asked for their tokens
        return spellings_of(choices)

    def ask(self, request: Request) -> Exchange[Heard]:
        try:
            return (yield self.post(request))
        except Rejected as rejection:
            if not (self.cache.offered and request.size >= SHORTEST and "cache" in str(rejection)):
                raise
        self.cache.offered = False  # an older model; the marks change no reply, only its cost
        return (yield self.post(request))

    def go_on(self, request: Request, begun: str, wide: bool) -> Exchange[Heard | None]:
        """The next token after a begun reply, with a longer list of candidates if `wide`. None if it can't be had."""
        return None if begun or wide else (yield self.post(request))

    def count(self, request: Request) -> Exchange[int | None]:
        heard = yield self.post(request)
        return heard.tokens.prompt if heard.tokens else None

    def post(self, request: Request, **changes: Any) -> Post:
        body = self.body(request, marked=self.cache.start(request) is not None)
        return Post(body, self.settings_for(request) | changes, _size(request), self.at_most(request))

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
            return http_error(self.name, error.status_code, self._redact(error.response.text), error.response.headers)
        except (self.sdk.APIConnectionError, *_transport_errors()) as error:
            cause = error.__cause__ if isinstance(error, self.sdk.APIConnectionError) and error.__cause__ else error
            kind = type(cause).__name__
            message = self._redact(f"No reply from {self.base_url or self.name} ({kind}: {cause}).")
            return Fault(message, maybe_billed=kind not in ("ConnectError", "ConnectTimeout"))
        return self._understand(self._redact(b"".join(pieces).decode(errors="replace")), post)

    def _understand(self, said: str, post: Post) -> Heard | Fault:
        try:
            answer = json.loads(said)
            if error := self.error(answer):
                return error_in_reply(self.name, error)
            heard = self.read(answer)
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError):
            return Fault(f"{self.name} sent something that isn't a text reply: {said.strip()[:300]}", maybe_billed=True)
        usage = Usage(usd=post.at_most)
        if tokens := heard.tokens:
            self._tokens_a_byte = max(self._tokens_a_byte, 1.2 * tokens.prompt / post.size)
            billed = tokens._replace(output=tokens.output or self.limit)
            usage = Usage(tokens.prompt, tokens.output, self.price.usd(*billed) if self.price else 0.0)
        served_by = str(answer["model"]) if answer.get("model") else None
        return heard._replace(reply=replace(heard.reply, usage=usage, served_by=served_by))

    def _redact(self, words: str) -> str:
        # A dummy key such as "x" is no secret, and replacing it would mangle replies.
        return words.replace(self._key, "[key]") if len(self._key) >= 8 else words


def secret(name: str) -> str | None:
    """From the environment, else from Colab's secrets."""
    value = os.environ.get(name, "").strip()
    if not value and "google.colab" in sys.modules:
        try:
            value = require("google.colab.userdata", "colab").get(name).strip()
        except Exception:  # its errors share no narrower base
            return None
    if not (value.isascii() and value.isprintable()):
        raise BadInput(f"{name} holds a character that no key has. Paste it again.")
    return value or None


def messages(request: Request) -> list[dict[str, Any]]:
    """The chat up to the question, as all three formats write it."""
    chat: list[dict[str, Any]] = []
    for asked, answered in request.turns:
        chat += [{"role": "user", "content": asked}, {"role": "assistant", "content": answered}]
    return [*chat, {"role": "user", "content": request.prompt}]


def _transport_errors() -> list[type[Exception]]:
    """A body that breaks off raises the HTTP library's own error, and which library depends on the SDK's version."""
    return [sys.modules[name].RequestError for name in ("httpx", "httpx2") if name in sys.modules]


def _size(request: Request) -> int:
    return request.size + FRAMING + FRAMING // 2 * len(request.turns)


def _checked(url: str) -> str:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise BadInput("The base URL must look like http://localhost:8000/v1.")
    if parts.username or parts.password or parts.query:
        raise BadInput("The base URL is saved with the results, so it can't hold a password or a query.")
    return url.rstrip("/")

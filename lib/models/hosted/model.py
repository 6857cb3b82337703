"""What every model behind an HTTP API shares: settings, cost, and the meaning of its errors."""

import re
import time
from collections import deque
from collections.abc import Sequence
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

from ...calls import Reply, Request, Usage
from ...designs import whole
from ...errors import BadInput
from ..base import Answers, Cost, Model
from ..cost import Budget, Price
from ..extras import require
from .dispatch import Dispatcher, Fault

CHARACTERS_A_TOKEN = 2.7  # a cautious rate for prompts full of codes and made-up names
_OUT_OF_CREDIT = re.compile(
    "credit balance|credit_balance|billing_error|billing_not_active|insufficient_quota|spend_limit", re.IGNORECASE
)
_RESERVED = ("model", "messages", "input", "instructions", "system", "stream", "n", "api_key")


class Hosted(Model):
    sdk_name: str
    limit_name: str  # the setting that caps a reply's tokens

    def __init__(
        self,
        spec: str,
        *,
        settings: dict[str, Any],
        thinking: bool,
        reply_tokens: int,
        base_url: str | None,
        price: Price | None,
        concurrency: int,
    ) -> None:
        self.name, self.id, self.price = spec, spec.partition(":")[2], price
        self.base_url = _checked(base_url) if base_url else None
        self.concurrency, self.width = concurrency, 8 * concurrency
        self.at_once, self.priced, self.free, self.software = (
            concurrency,
            bool(price),
            self.surely_free,
            (self.sdk_name,),
        )
        if reserved := [name for name in settings if name in _RESERVED]:
            raise BadInput(f"{reserved[0]} can't be given as a setting. Keys go in the environment.")
        merged = {**self.defaults(thinking, reply_tokens, settings), **settings}
        self._sent = {name: value for name, value in merged.items() if value is not None}
        self.limit = whole(self.limit_name, self._sent.get(self.limit_name), 1, 1_000_000)
        self.settings = {**self._sent, **({"base_url": self.base_url} if self.base_url else {})}
        self.sdk = require(self.sdk_name, self.sdk_name)
        self._tokens_a_byte = 1.0  # no tokenizer exceeds this, unless the service adds text of its own

    @property
    def surely_free(self) -> bool:
        return False

    def defaults(self, thinking: bool, reply_tokens: int, given: dict[str, Any]) -> dict[str, Any]:
        raise NotImplementedError

    def key(self) -> str:
        raise NotImplementedError

    def connect(self, **options: Any) -> Any:
        """The SDK resource whose `create` makes a call."""
        raise NotImplementedError

    def body(self, request: Request) -> dict[str, Any]:
        raise NotImplementedError

    def read(self, reply: dict[str, Any]) -> tuple[Reply, tuple[int, ...]]:
        """The result, and its tokens if given: fresh input, output, read from the cache, written to it."""
        raise NotImplementedError

    def extra_body(self, request: Request) -> dict[str, Any]:
        """Settings go straight into the JSON body, so that the SDK can neither drop nor reject one."""
        return dict(self._sent)

    def prepare(self, longest: Sequence[Request]) -> None:
        self._key = self.key()
        timeout = 120 if self.limit < 1000 else 600
        # Retries are ours: the SDKs' would escape the cap, retry spent credit, and wait without bound.
        self._endpoint = self.connect(api_key=self._key, base_url=self.base_url, max_retries=0, timeout=timeout)
        self._dispatcher = Dispatcher(self._call, self.at_most, self.concurrency)

    def answer(self, queue: deque[Request], budget: Budget) -> Answers:
        return self._dispatcher.answers(queue, budget)

    def quote(self, requests: Sequence[Request]) -> Cost:
        return Cost(sum(map(self.estimate, requests)), sum(map(self.at_most, requests)))

    def estimate(self, request: Request) -> float:
        tokens_out = 8 if self.limit < 1000 else self.limit / 8
        return self.price.usd(_size(request) / CHARACTERS_A_TOKEN, tokens_out) if self.price else 0.0

    def at_most(self, request: Request) -> float:
        return self.price.at_most(_size(request) * self._tokens_a_byte, self.limit) if self.price else 0.0

    def _call(self, request: Request) -> Reply | Fault:
        try:
            response = self._endpoint.create(model=self.id, **self.body(request), extra_body=self.extra_body(request))
        except self.sdk.APIStatusError as error:
            return self._fault(error.response)
        except self.sdk.APIConnectionError as error:
            cause = self._redact(f"{type(error.__cause__ or error).__name__}: {error.__cause__ or error}")
            never_sent = cause.startswith(("ConnectError", "ConnectTimeout"))
            return Fault(f"No reply from {self.base_url or self.name} ({cause}).", maybe_billed=not never_sent)
        try:
            reply = response.http_response.json()
            result, counts = self.read(reply)
        except (ValueError, LookupError, TypeError, AttributeError):
            said = self._redact(response.http_response.text)[:300]
            return Fault(f"{self.name} sent something that isn't a reply: {said}", maybe_billed=True)
        result.output = self._redact(result.output)
        result.served_by, result.usage = reply.get("model"), Usage(usd=self.at_most(request))
        if counts:
            tokens_in = sum(counts) - counts[1]
            self._tokens_a_byte = max(self._tokens_a_byte, 1.2 * tokens_in / _size(request))
            usd = self.price.usd(*counts) if self.price else 0.0
            result.usage = Usage(tokens_in, counts[1], usd)
        return result

    def _fault(self, response: Any) -> Fault:
        status, said = response.status_code, self._redact(response.text)[:500]
        if status == 402 or _OUT_OF_CREDIT.search(response.text):
            cause = "The account is out of credit, or has reached its spending limit"
        elif status in (401, 403):
            # Services quote part of a rejected key, which redaction can't recognise.
            cause, said = "The key was rejected, or may not use this model", "authentication failed"
        elif status in (408, 409, 429) or status >= 500:
            cause = "The rate limit was reached" if status == 429 else "The service failed"
            return Fault(
                f"{cause} (HTTP {status}: {said}).",
                slow_down=status in (429, 529),
                wait=_retry_after(response.headers),
                maybe_billed=status in (408, 502, 504),  # a gateway gave up, but the model may have answered
            )
        else:
            cause = "The request was rejected; check the model's name, the address and the settings"
        return Fault(f"{cause} ({self.name}, HTTP {status}: {said}).", fatal=True)

    def _redact(self, words: str) -> str:
        # A dummy key such as "x" is no secret, and replacing it would mangle replies.
        return words.replace(self._key, "[key]") if len(self._key) >= 8 else words


def _size(request: Request) -> int:
    return request.size + 64  # and the chat's framing


def _retry_after(headers: Any) -> float:
    try:
        if "retry-after-ms" in headers:
            return float(headers["retry-after-ms"]) / 1000
        value = headers.get("retry-after", "0")
        return parsedate_to_datetime(value).timestamp() - time.time() if ":" in value else float(value)
    except ValueError:
        return 0.0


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

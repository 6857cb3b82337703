"""This module defines what passes between a hosted model and its service, whichever API the service has.

The steps of a call are written as an `Exchange`: a generator that does no I/O itself.

    def count_prompt_tokens(request) -> Exchange[int]:
        response = yield HttpRequest(...)  # the dispatcher sends it, retries it if need be, and resumes here
        return response.tokens.prompt

One exchange calls another with `yield from`. If the service rejects a request, the dispatcher raises the error at the
`yield`, where the exchange may catch it and try something else.
"""

from collections.abc import Generator
from typing import Any, NamedTuple, TypeVar

from ...errors import Stopped
from ...schema.calls import Reply, Request

# Checks send this when they need a request that has nothing in common with the run's own.
ONE_WORD_REQUEST = Request(input=None, memory=(), choices=(), key="", system="Reply in one word.", prompt="Hello")


class HttpRequest(NamedTuple):
    """An HttpRequest is one POST to a service."""

    body: dict[str, Any]  # passed to the SDK as keyword arguments
    settings: dict[str, Any]  # added straight to the JSON, so that the SDK can neither drop nor reject one
    prompt_bytes: int  # the size of everything that may be billed as prompt tokens
    optional: bool = False  # the exchange can do without it, so if it keeps failing it is treated as rejected


class TokenCounts(NamedTuple):
    """TokenCounts holds the tokens that a service billed for one request, split by the rate that applies."""

    uncached: int
    output: int
    cache_read: int = 0
    cache_write: int = 0

    @property
    def prompt(self) -> int:
        """Return the length of the whole prompt, cached or not."""
        return self.uncached + self.cache_read + self.cache_write


class ServiceResponse(NamedTuple):
    """A ServiceResponse is a usable response to one request. A refusal to answer counts as one."""

    reply: Reply
    tokens: TokenCounts | None = None  # None if the service reported no counts, or impossible ones
    top_tokens: dict[bytes, float] | None = None  # the most likely first tokens, with their probabilities
    id: str = ""  # the id that the service gave the reply, if any


class ServiceFault(NamedTuple):
    """A ServiceFault says why a request got no usable response, and what the dispatcher should do about it."""

    message: str
    raises: type[Stopped] | None = None  # the error to raise inside the exchange; with None, the request is retried
    rate_limited: bool = False
    retry_after: float = 0.0  # the seconds that the service asked us to wait
    maybe_billed: bool = False  # the model may have run, so the request's worst-case cost stays booked


class UnusableRequest(Stopped):
    """The service can't take this request, although it may take others.

    A search for the best format or memory can therefore skip one candidate and go on.
    """

    guard = "request"


class RequestRejected(UnusableRequest):
    """The service rejected this request as invalid. The same prompt might be accepted with other settings."""


Result = TypeVar("Result")
Exchange = Generator[HttpRequest, ServiceResponse, Result]

"""What passes between a hosted model and its service, whichever format it is written in."""

import math
from collections.abc import Generator
from typing import Any, NamedTuple, TypeVar

from ...errors import Stopped
from ...schema.calls import Reply

_FRESH, _OUTPUT = ("prompt_tokens", "input_tokens"), ("completion_tokens", "output_tokens")
_READ, _WRITTEN = ("cached_tokens", "cache_read_input_tokens"), ("cache_write_tokens", "cache_creation_input_tokens")


class Post(NamedTuple):
    """One HTTP request. Most calls need one; a check or an exact readout may add more."""

    body: dict[str, Any]  # the SDK's own arguments
    settings: dict[str, Any]  # go straight into the JSON, so that the SDK can neither drop nor reject one
    size: int  # of all that may be billed as its prompt, in bytes
    optional: bool = False  # its exchange can do without it, so if it keeps failing it counts as rejected


class Tokens(NamedTuple):
    fresh: int
    output: int
    cache_read: int = 0
    cache_write: int = 0

    @property
    def prompt(self) -> int:
        return self.fresh + self.cache_read + self.cache_write


class Heard(NamedTuple):
    """The service's answer to a post."""

    reply: Reply
    tokens: Tokens | None = None  # None where the usage is missing or can't be true
    likeliest: dict[bytes, float] | None = None  # the first token's candidates, with their probabilities
    id: str = ""  # that the service gave its reply


class Fault(NamedTuple):
    message: str
    stop: type[Stopped] | None = None  # raised inside the exchange; with none, the post is tried again
    slow_down: bool = False
    wait: float = 0.0  # seconds, as the service asked
    maybe_billed: bool = False


class Unfit(Stopped):
    """For what the request holds. A search skips such a candidate, since another may still work."""

    guard = "request"


class Rejected(Unfit):
    """The same question might pass with other settings."""


Result = TypeVar("Result")
Exchange = Generator[Post, Heard, Result]  # yields posts one by one, and is sent the answer to each


def tokens_of(usage: Any, cached_within: bool = True) -> Tokens | None:
    """OpenAI counts cached tokens within the input, and reasoning within the output. Others count them apart."""
    if not isinstance(usage, dict):
        return None
    counts = dict(usage)
    for name in (*_FRESH, *_OUTPUT):
        counts |= usage.get(f"{name}_details") or {}
    found = [counts.get(name) or counts.get(other) or 0 for name, other in (_FRESH, _OUTPUT, _READ, _WRITTEN)]
    tokens = Tokens(*(int(amount(count)) for count in found))
    if list(tokens) != found or not tokens.prompt:
        return None
    cached = tokens.cache_read + tokens.cache_write
    if cached_within and cached <= tokens.fresh:
        tokens = tokens._replace(fresh=tokens.fresh - cached)
    total, reasoning = amount(usage.get("total_tokens")), amount(counts.get("reasoning_tokens"))
    apart = reasoning if reasoning > tokens.output or not total else 0  # only a total can show that it is within
    return tokens._replace(output=int(max(tokens.output + apart, total - tokens.prompt)))


def amount(value: Any) -> float:
    return value if isinstance(value, int | float) and 0 <= value < 1e9 else 0


def likeliest_of(logprobs: Any) -> dict[bytes, float] | None:
    """From the log-probabilities of a reply's tokens, as both of OpenAI's formats list them."""
    likeliest: dict[bytes, float] = {}
    for candidate in (logprobs[0].get("top_logprobs") or ()) if logprobs else ():
        token = bytes(candidate["bytes"]) if candidate.get("bytes") else candidate["token"].encode(errors="replace")
        # JSON has no minus infinity, so llama.cpp writes null.
        logprob = -math.inf if candidate["logprob"] is None else float(candidate["logprob"])
        if not logprob < 0.001:
            raise ValueError("not a log-probability")
        likeliest[token] = likeliest.get(token, 0.0) + math.exp(logprob)
    return likeliest or None

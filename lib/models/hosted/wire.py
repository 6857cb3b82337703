"""What passes between a hosted model and its service, whichever format it is written in."""

import math
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from ...common.calls import Reply
from ...errors import Stopped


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
    id: str | None = None  # that the service gave its reply
    stated: float = 0.0  # its cost in dollars, if the service gives one
    pieces: tuple[bytes, ...] = ()  # of a text that was sent to be tokenized


@dataclass(frozen=True)
class Fault:
    message: str
    fatal: bool = False
    rejected: bool = False  # for what the request holds, so another request might pass
    guard: str | None = None  # of the stop, if it is fatal
    slow_down: bool = False
    wait: float = 0.0  # seconds, as the service asked
    maybe_billed: bool = False


class Rejected(Stopped):
    """Raised inside an exchange when its post is rejected. Unless it is caught there, the run stops."""

    guard = "request"


def stopped(message: str, guard: str | None) -> Stopped:
    """A search skips a candidate that stops for its "opening" or its "request", since another may still work."""
    stop = Stopped(message)
    stop.guard = guard
    return stop


Result = TypeVar("Result")
Exchange = Generator[Post, Heard, Result]  # yields posts one by one, and is sent the answer to each


def tokens_of(fresh: Any, output: Any, cache_read: Any, cache_write: Any) -> Tokens | None:
    counts = [0 if count is None else count for count in (fresh, output, cache_read, cache_write)]
    if not all(amount(count) == count for count in counts):
        return None
    tokens = Tokens(*map(int, counts))
    return tokens if tokens.prompt else None


def openai_tokens(usage: Any, tokens_in: str, tokens_out: str) -> Tokens | None:
    """OpenAI counts cached tokens within the input, and reasoning within the output. Other servers count them apart."""
    if not isinstance(usage, dict):
        return None
    counts = usage | (usage.get(f"{tokens_in}_details") or {}) | (usage.get(f"{tokens_out}_details") or {})
    cache_read = counts.get("cached_tokens") or counts.get("cache_read_input_tokens")
    cache_write = counts.get("cache_write_tokens") or counts.get("cache_creation_input_tokens")
    if not (tokens := tokens_of(usage.get(tokens_in), usage.get(tokens_out), cache_read, cache_write)):
        return None
    if (cached := tokens.cache_read + tokens.cache_write) <= tokens.fresh:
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

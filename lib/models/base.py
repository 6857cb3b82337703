"""What every model declares, and how it is asked."""

from collections import deque
from collections.abc import Generator, Mapping, Sequence
from dataclasses import asdict
from types import MappingProxyType
from typing import Any, NamedTuple

from ..common.calls import Card, Code, Reply, Request, hashed_attempt
from ..plain import as_json, plain, text
from ..task import Attempt
from .cost import Budget, Price

Answers = Generator[tuple[Request, Reply], None, None]
Result = Reply  # as the first release's notebooks call it


class Cost(NamedTuple):
    usd: float = 0.0  # likely
    most: float = 0.0  # at worst
    remembers: int = 0  # calls to an agent's remember()


class Model:
    """A subclass sets what differs from these defaults, and writes `answer`. No caller asks what kind it is."""

    # Saved calls are keyed on these three, so they must hold all that decides a reply.
    name: str
    readout: str = "sample"
    settings: Mapping[str, Any] = MappingProxyType({})

    source = "real"  # or simulated
    price: Price | None = None
    free = True  # known to cost no fee, so that a cap needs no price
    priced = False  # it knows what its calls cost
    device: str | None = None
    software: tuple[str, ...] = ()  # the libraries that its replies depend on
    code: Code | None = None

    speaks = True  # it is sent a prompt and replies in text; else it takes the memory and gives its own `answer`
    prompt_seen = True  # what is saved as its prompt is what a language model is really sent
    opens_replies = False  # it can go on from a reply that was begun for it
    keeps_state = False  # so two conditions never share a call, however alike their memories
    guards: tuple[str, ...] = ("pilot", "no-memory", "swapped-model")
    retried = True  # a failed call is a passing fault: the run stops at its end, and the next asks again
    instant = False  # not worth a progress bar
    width = 1  # how many requests it likes to have waiting
    at_once = 1  # how many it works on side by side: a run that stops early goes in steps of so many

    @property
    def card(self) -> Card:
        return Card(
            name=self.name,
            source=self.source,
            readout=self.readout,
            settings=plain(self.settings),
            price=asdict(self.price) if self.price else None,
            free=self.free,
            prompt_seen=self.prompt_seen,
            keeps_state=self.keeps_state,
            device=self.device,
            software=self.software,
            code=self.code,
        )

    def resume(self, saved: Sequence[Card]) -> None:
        """Given the cards in the folder, before any call. Where a default has changed since, it keeps the old one."""

    def prepare(self, longest: Sequence[Request]) -> None:
        """Raise BadInput now if these, the run's longest requests, could not be answered."""

    def answer(self, queue: deque[Request], budget: Budget) -> Answers:
        """Yield replies as they finish, until the queue is empty. The caller may add to it between replies."""
        raise NotImplementedError

    def release(self) -> None:
        """The run is over: let go of what `prepare` took."""

    def describe(self, input: Any, memory: Sequence[Attempt], excerpt: Sequence[Attempt]) -> str:
        """Stands in for the prompt of a model that doesn't speak: what it is given, a line each."""
        return "\n".join([*(as_json(hashed_attempt(attempt)) for attempt in excerpt), text({"input": input})])

    def described_before(self, input: Any, excerpt: Sequence[Attempt]) -> str | None:
        """Another description under which the very same call may have been saved."""
        return None

    def quote(self, requests: Sequence[Request]) -> Cost:
        """What these would cost, if sent in this order."""
        return Cost()

    def at_most(self, request: Request) -> float:
        """The most dollars that one call could cost."""
        return 0.0

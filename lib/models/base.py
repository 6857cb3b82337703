"""What every model declares, and how it is asked."""

from collections import deque
from collections.abc import Generator, Iterable, Mapping, Sequence
from dataclasses import asdict, fields
from types import MappingProxyType
from typing import Any, NamedTuple

from ..plain import plain
from ..schema.calls import Card, Reply, Request
from .cost import Budget, Price

Answers = Generator[tuple[Request, Reply], None, None]


class Options(NamedTuple):
    """What a spec is opened with."""

    readout: str | None = None
    settings: Mapping[str, Any] | None = None
    thinking: bool = False
    base_url: str | None = None
    price: Sequence[float] | None = None
    concurrency: int | None = None
    timeout: float | None = None  # the most seconds that a request may take as a whole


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
        price = asdict(self.price) if self.price else None
        derived: dict[str, Any] = {"settings": plain(self.settings), "price": price, "controlled": not self.speaks}
        derived["lacks_address"] = False
        declared = {field.name: getattr(self, field.name) for field in fields(Card) if field.name not in derived}
        return Card(**declared, **derived)

    def resume(self, saved: Sequence[Card], replies: Iterable[Reply] = ()) -> None:
        """Given the folder's cards on this task, and its own saved replies. It may go on with their settings."""

    def prepare(self, longest: Sequence[Request]) -> None:
        """Raise BadInput now if these, the run's longest requests, could not be answered."""

    def answer(self, queue: deque[Request], budget: Budget) -> Answers:
        """Yield replies as they finish, until the queue is empty. The caller may add to it between replies."""
        raise NotImplementedError

    def release(self) -> None:
        """The run is over: let go of what `prepare` took."""

    def let_go(self, owner: str) -> None:
        """No more requests will come about this owner's memory."""

    def quote(self, requests: Sequence[Request]) -> Cost:
        """What these would cost, if sent in this order."""
        return Cost()

    def at_most(self, request: Request) -> float:
        """The most dollars that one call could cost."""
        return 0.0

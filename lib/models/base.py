"""What goes to a model and what comes back."""

from collections import deque
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

from ..plain import text
from ..task import Attempt
from .cost import Budget, Price


@dataclass(eq=False)
class Request:
    """Never holds the right answer."""

    input: Any
    memory: Sequence[Attempt]
    choices: tuple[str, ...]
    key: str  # seeds every random draw
    alike: Sequence[bool] = ()  # which attempts are about cases like this one
    changing: bool = False  # may the rule have changed?
    system: str = ""
    prompt: str = ""

    @property
    def evidence(self) -> list[tuple[str, float | None]]:
        return [(a.output, a.reward) for a, alike in zip(self.memory, self.alike, strict=True) if alike]


@dataclass
class Result:
    status: str  # ok, cut_off, refused or failed
    reply: Any = None  # with the exact readout, an answer drawn from `probs`
    probs: dict[str, float] | None = None
    mass: float | None = None  # the probability that fell on allowed answers at all
    error: str | None = None
    usage: dict[str, Any] = field(default_factory=dict)  # tokens_in, tokens_out, usd, served_by


Answers = Generator[tuple[Request, Result], None, None]


class Model:
    """`name`, `readout` and `settings` must hold all that decides a reply, since saved calls are keyed on them."""

    name: str
    readout: str = "sample"
    settings: Mapping[str, Any] = MappingProxyType({})
    source = "real"
    price: Price | None = None
    speaks = True  # its replies are text, to be parsed; else they are the answers themselves
    width = 1  # how many requests it likes to have waiting

    def prepare(self, longest: Sequence[Request]) -> None:
        """Raise BadInput now if these, the run's longest requests, could not be answered."""

    def answer(self, queue: deque[Request], budget: Budget) -> Answers:
        """Yield results as they finish, until the queue is empty. The caller may add to it between results."""
        raise NotImplementedError

    def release(self) -> None:
        """The run is over: let go of what `prepare` took."""

    def describe(self, input: Any, memory: Sequence[Attempt]) -> str:
        """Stands in for the prompt of a model that doesn't speak: what it is given, a line each."""
        return "\n".join([*map(text, memory), text({"input": input})])

    def estimate(self, request: Request) -> float:
        """The likely cost in dollars."""
        return 0.0

    def at_most(self, request: Request) -> float:
        """The most that it could cost."""
        return 0.0

    def details(self) -> dict[str, Any]:
        """Saved for the record, but no part of a call's identity."""
        return {}

"""Simulated agents: known behaviour to hold a real model against."""

from collections import deque
from collections.abc import Callable, Sequence

from ..errors import BadInput
from ..ideal import evenly
from ..ideal import reader as ideal_reader
from ..schema.calls import Reply, Request
from ..scoring import draw
from .base import Answers, Model
from .cost import Budget

Policy = Callable[[Request], dict[str, float]]


def reader(request: Request) -> dict[str, float]:
    """The ideal reader of labels."""
    return ideal_reader(request.evidence, request.choices, request.changing)


def copier(request: Request) -> dict[str, float]:
    """Repeats an answer shown for a case like this one, blind to labels."""
    return evenly((answer for answer, _ in request.evidence), request.choices)


def random(request: Request) -> dict[str, float]:
    return evenly((), request.choices)


REFERENCE: dict[str, Policy] = {"reader": reader, "copier": copier, "random": random}


class Simulated(Model):
    source = "simulated"
    guards = ()
    instant = opens_replies = True
    retried = False

    def __init__(self, name: str, policy: Policy, readout: str = "exact") -> None:
        self.name, self.policy, self.readout = name, policy, readout

    def prepare(self, longest: Sequence[Request]) -> None:
        if any(not request.choices for request in longest):
            raise BadInput(f"{self.name} picks from a list of answers, so it can't write free text.")

    def answer(self, queue: deque[Request], budget: Budget) -> Answers:
        while queue:
            request = queue.popleft()
            probs = self.policy(request)
            yield request, Reply("ok", draw(probs, request.key), probs if self.readout == "exact" else None)

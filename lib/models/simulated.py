"""Simulated agents follow simple, known rules. They show what a real model's results can be compared with."""

from collections import deque
from collections.abc import Callable, Sequence

from ..errors import BadInput
from ..ideal import reader as ideal_reader
from ..ideal import uniform_over
from ..schema.calls import Reply, Request
from ..scoring import sample_answer
from .base import Model, ReplyStream
from .cost import Budget

Policy = Callable[[Request], dict[str, float]]  # returns the probability of each allowed answer


def reader(request: Request) -> dict[str, float]:
    """Make the best possible use of the reward labels in the memory."""
    return ideal_reader(request.evidence, request.choices, request.changing)


def copier(request: Request) -> dict[str, float]:
    """Repeat an answer that the memory shows for a similar case, whatever its reward label."""
    return uniform_over((answer for answer, _ in request.evidence), request.choices)


def random(request: Request) -> dict[str, float]:
    """Ignore the memory, and give every allowed answer the same probability."""
    return uniform_over((), request.choices)


REFERENCE_POLICIES: dict[str, Policy] = {"reader": reader, "copier": copier, "random": random}


class Simulated(Model):
    """A Simulated model answers with a policy: a function from a request to the probability of each answer."""

    source = "simulated"
    guards = ()
    instant = True
    continues_prefill = True
    retries_failed_calls = False

    def __init__(self, name: str, policy: Policy, readout: str = "exact") -> None:
        self.name = name
        self.policy = policy
        self.readout = readout

    def prepare(self, longest: Sequence[Request]) -> None:
        """Refuse a task whose answers are free text."""
        if any(not request.choices for request in longest):
            raise BadInput(
                f"{self.name} is a simulated agent that picks from a list of answers, so it can't write free text. "
                "Use a language model or your own function for this task."
            )

    def answer(self, queue: deque[Request], budget: Budget) -> ReplyStream:
        """Sample each answer from the policy. With the exact readout, the reply also holds the probabilities."""
        while queue:
            request = queue.popleft()
            probs = self.policy(request)
            yield request, Reply("ok", sample_answer(probs, request.key), probs if self.readout == "exact" else None)

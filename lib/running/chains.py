"""This module lists the questions of a design, and finds those that have no known answer yet.

In the agent loop, each question's memory holds the earlier answers, so the questions can't be listed in advance. They
form a chain, which is followed one answer at a time. Running, estimating the cost and importing all follow the same
chains. They differ only in where the known answers come from: saved calls, placeholders or a file.
"""

from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, NamedTuple

from .. import experiments
from ..conditions import NO_MEMORY
from ..pipeline import Pipeline, PreparedCase
from ..schema.designs import Design
from ..task import Entry, Scale


class ExperimentSeed(NamedTuple):
    """This stands for all the questions that one seed of a design asks in one experiment."""

    design: Design
    experiment: str  # "fixed" or "loop"
    number: int


# A unit of work is started only if all of it should fit under the spending cap. Controls are lists of questions.
WorkUnit = ExperimentSeed | list[PreparedCase]


class GradedAnswer(NamedTuple):
    """This holds the answer to one question, and its grade."""

    answer: Any
    grade: float | None  # None if the reply had no usable answer


class CallChain(NamedTuple):
    """A chain is a sequence of questions in which each needs the answer to the one before.

    A whole agent loop is one chain. A question about a fixed memory depends on no other, and is a chain by itself.
    """

    question: PreparedCase  # the next question to answer
    loop: Generator[PreparedCase, Entry | None, None] | None = None  # yields the later questions of an agent loop
    scale: Scale = Scale()  # converts a grade to a reward

    def advance(self, graded: GradedAnswer) -> "CallChain | None":
        """Add the answer to the loop's memory, and return the chain at its next question, or None at its end."""
        if self.loop is None:
            return None
        attempt = None
        if graded.grade is not None:
            attempt = Entry(self.question.case, graded.answer, self.scale.reward(graded.grade))
        try:
            return CallChain(self.loop.send(attempt), self.loop, self.scale)
        except StopIteration:
            return None


def seeds_of(design: Design) -> list[ExperimentSeed]:
    """Return the seeds of the design's fixed-memory experiment, followed by those of its agent loop."""
    fixed = [ExperimentSeed(design, "fixed", number) for number in design.seeds]
    loops = [ExperimentSeed(design, "loop", number) for number in design.loop_seeds]
    return fixed + loops


def start_chains(pipeline: Pipeline, units: Iterable[WorkUnit]) -> Iterator[CallChain]:
    """Yield every chain in these units of work, each at its first question."""
    for unit in units:
        if not isinstance(unit, ExperimentSeed):
            yield from map(CallChain, unit)
        elif unit.experiment == "fixed":
            yield from _fixed_memory_chains(pipeline, unit.design, unit.number)
        else:
            yield from _loop_chains(pipeline, unit.design, unit.number)


def follow_chains(
    started: Iterable[CallChain | None], known: Callable[[PreparedCase], GradedAnswer | None]
) -> list[CallChain]:
    """Follow each chain for as long as `known` returns an answer, and return the chains that stop before their end."""
    blocked = []
    for chain in started:
        while chain is not None:
            graded = known(chain.question)
            if graded is None:
                blocked.append(chain)
                break
            chain = chain.advance(graded)
    return blocked


def _fixed_memory_chains(pipeline: Pipeline, design: Design, seed: int) -> Iterator[CallChain]:
    for k, condition in design.cells:
        yield from map(CallChain, experiments.fixed(pipeline, seed, k, design.condition_spec(condition), design.orders))


def _loop_chains(pipeline: Pipeline, design: Design, seed: int) -> Iterator[CallChain]:
    for condition in design.loop_conditions:
        loop = experiments.loop(pipeline, seed, design.condition_spec(condition), design.trials)
        if condition == NO_MEMORY and pipeline.memory and pipeline.memory.votes:
            # Under a vote the agent is shown no memory, so the other conditions reuse these calls. They depend on no
            # earlier answer, and can all be sent at once.
            yield from map(CallChain, loop)
        else:
            yield CallChain(next(loop), loop, pipeline.task.about.scale)

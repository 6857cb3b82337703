"""The one walk from a design and the calls that are known to those that are missing.

Running, quoting and importing differ only in what they know: the saved replies; those and a stand-in for the rest; or
the replies in a file.
"""

from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, NamedTuple

from .. import experiments
from ..conditions import NO_MEMORY
from ..route import Question, Route
from ..schema.designs import Design
from ..task import Entry, Scale


class Seed(NamedTuple):
    """All that one seed asks in one experiment."""

    design: Design
    experiment: str
    number: int


Unit = Seed | list[Question]  # begun only if all of it fits under the cap


class Outcome(NamedTuple):
    answer: Any
    grade: float | None  # None for a reply that can't be used


class Chain(NamedTuple):
    """Questions that wait for one another: a whole loop, or a single question about a fixed memory."""

    question: Question  # the one that it stands at
    loop: Generator[Question, Entry | None, None] | None = None
    scale: Scale = Scale()

    def after(self, outcome: Outcome) -> "Chain | None":
        if self.loop is None:
            return None
        answer, grade = outcome
        entry = None if grade is None else Entry(self.question.case, answer, self.scale.reward(grade))
        try:
            return Chain(self.loop.send(entry), self.loop, self.scale)
        except StopIteration:
            return None


def chains(route: Route, units: Iterable[Unit]) -> Iterator[Chain]:
    for unit in units:
        if not isinstance(unit, Seed):
            yield from map(Chain, unit)
            continue
        design = unit.design
        if unit.experiment == "fixed":
            for k, name in design.cells:
                yield from map(Chain, experiments.fixed(route, unit.number, k, design.labels(name), design.orders))
        else:
            for name in design.loop_conditions:
                loop = experiments.loop(route, unit.number, design.labels(name), design.trials)
                if name == NO_MEMORY and route.memory and route.memory.votes:
                    # These wait for nothing, and are all the calls that the votes need, so they go out at once.
                    yield from map(Chain, loop)
                else:
                    yield Chain(next(loop), loop, route.task.about.scale)


def seeds_of(design: Design) -> list[Seed]:
    fixed = [Seed(design, "fixed", number) for number in design.seeds]
    return fixed + [Seed(design, "loop", number) for number in design.loop_seeds]


def missing(begun: Iterable[Chain | None], known: Callable[[Question], Outcome | None]) -> list[Chain]:
    """Follows each chain through the calls that are known, to its first missing one."""
    stuck = []
    for chain in begun:
        while chain and (outcome := known(chain.question)):
            chain = chain.after(outcome)
        if chain:
            stuck.append(chain)
    return stuck

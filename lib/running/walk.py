"""The one walk from a design and the calls that are known to those that are missing.

Running, quoting and importing differ only in what they know: the saved replies; those and a stand-in for the rest; or
the replies in a file.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from .. import experiments
from ..common.designs import Design
from ..experiments import Question, Questions
from ..task import Entry, Task


class Seed(NamedTuple):
    """All that one seed asks in one experiment."""

    design: Design
    experiment: str
    number: int


class Outcome(NamedTuple):
    answer: Any
    grade: float | None  # None for a reply that can't be used


Known = Callable[[Question], Outcome | None]  # None where the call is missing


class Strand:
    """Questions that wait for one another: a whole loop, or a single question about a fixed memory."""

    def __init__(self, task: Task, question: Question, rest: Questions | None = None) -> None:
        self._scale, self._rest = task.about.scale, rest
        self.question: Question | None = question  # the one that it stands at

    def advance(self, outcome: Outcome) -> None:
        if self._rest is None or self.question is None:
            self.question = None
            return
        answer, grade = outcome
        entry = None if grade is None else Entry(self.question.case, answer, self._scale.reward(grade))
        try:
            self.question = self._rest.send(entry)
        except StopIteration:
            self.question = None


class Walk:
    def __init__(self, task: Task) -> None:
        self.task = task
        self._shared: experiments.Shared = {}

    def strands(self, seeds: Iterable[Seed]) -> Iterator[Strand]:
        for design, experiment, seed in seeds:
            if experiment == "fixed":
                for question in experiments.fixed(self.task, design, seed, self._shared):
                    yield Strand(self.task, question)
            else:
                for name in design.loop_conditions:
                    loop = experiments.loop(self.task, design, seed, name)
                    yield Strand(self.task, next(loop), loop)


def seeds_of(design: Design) -> list[Seed]:
    fixed = [Seed(design, "fixed", number) for number in design.seeds]
    return fixed + [Seed(design, "loop", number) for number in design.loop_seeds]


def missing(strands: Iterable[Strand], known: Known) -> list[tuple[Strand, Question]]:
    """Follows each strand through the calls that are known, to its first missing one."""
    stuck = []
    for strand in strands:
        while strand.question and (outcome := known(strand.question)):
            strand.advance(outcome)
        if strand.question:
            stuck.append((strand, strand.question))
    return stuck

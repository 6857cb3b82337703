"""The one walk from a design and the calls that are known to those that are missing.

Running, quoting and importing differ only in what they know: the saved replies; those and a stand-in for the rest; or
the replies in a file.
"""

from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, NamedTuple

from .. import experiments
from ..common.designs import Design
from ..conditions import IRRELEVANT, PERFECT, Feedback, condition, stream
from ..experiments import LATEST, Question
from ..memory import Memory, Store
from ..task import Entry, Scale, Task


class Seed(NamedTuple):
    """All that one seed asks in one experiment."""

    design: Design
    experiment: str
    number: int


Unit = Seed | list[Question]  # begun only if all of it fits under the cap


class Outcome(NamedTuple):
    answer: Any
    grade: float | None  # None for a reply that can't be used


class Strand(NamedTuple):
    """Questions that wait for one another: a whole loop, or a single question about a fixed memory."""

    question: Question  # the one that it stands at
    loop: Generator[Question, Entry | None, None] | None = None
    scale: Scale = Scale()

    def after(self, outcome: Outcome) -> "Strand | None":
        if self.loop is None:
            return None
        answer, grade = outcome
        entry = None if grade is None else Entry(self.question.case, answer, self.scale.reward(grade))
        try:
            return Strand(self.loop.send(entry), self.loop, self.scale)
        except StopIteration:
            return None


class Walk:
    def __init__(self, task: Task, memory: Memory | None = None, feedback: Feedback = PERFECT) -> None:
        self.task, self._memory, self._feedback = task, memory, feedback
        self._shared: dict[str, tuple[Store[Entry], dict[int, Entry]]] = {}

    def strands(self, units: Iterable[Unit]) -> Iterator[Strand]:
        for unit in units:
            if not isinstance(unit, Seed):
                yield from map(Strand, unit)
            elif unit.experiment == "fixed":
                for k, name in unit.design.cells:
                    yield from map(Strand, self.fixed(unit.design, unit.number, k, name))
            else:
                for labels in map(unit.design.labels, unit.design.loop_conditions):
                    memory, trials = self._memory or LATEST, unit.design.trials
                    loop = experiments.loop(self.task, unit.number, labels, trials, memory, self._feedback)
                    yield Strand(next(loop), loop, self.task.about.scale)

    def fixed(self, design: Design, seed: int, k: int, name: str) -> Iterable[Question]:
        if k in self.task.about.shared_sizes:
            return self._on_one_history(design, seed, k, name)
        return experiments.fixed(self.task, seed, k, design.labels(name), design.orders, self._memory or LATEST)

    def _on_one_history(self, design: Design, seed: int, k: int, name: str) -> Iterator[Question]:
        """It is relabelled and stored once, for all seeds. Unless a Memory picks from it, all of it is handed over."""
        task, cases, owner = self.task, self.task.questions(seed, design.orders), f"{name}-{k}"
        if owner not in self._shared:
            past = task.unrelated(0, k, cases)[0] if name == IRRELEVANT else task.history(0, k) if k else []
            labelled = condition(design.labels(name))(past, task, stream(name, 0, k))
            store = (self._memory or LATEST).store(labelled, task.about.scale)
            self._shared[owner] = store, {id(entry.case): entry for entry in store.attempts}
        store, by_case = self._shared[owner]
        for trial, case in enumerate(cases):
            if self._memory:
                yield Question("fixed", seed, name, k, trial, case, store.recall(case.input))
            else:  # the few attempts most like the case are what is saved with it
                likest = [by_case[id(e.case)] for e in task.pasts(seed, k, cases)[trial] if id(e.case) in by_case]
                yield Question("fixed", seed, name, k, trial, case, likest, store.attempts, owner)


def seeds_of(design: Design) -> list[Seed]:
    fixed = [Seed(design, "fixed", number) for number in design.seeds]
    return fixed + [Seed(design, "loop", number) for number in design.loop_seeds]


def missing(strands: Iterable[Strand | None], known: Callable[[Question], Outcome | None]) -> list[Strand]:
    """Follows each strand through the calls that are known, to its first missing one."""
    stuck = []
    for strand in strands:
        while strand and (outcome := known(strand.question)):
            strand = strand.after(outcome)
        if strand:
            stuck.append(strand)
    return stuck

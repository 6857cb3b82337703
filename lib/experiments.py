"""The two experiments, as the questions they ask."""

from collections.abc import Generator
from typing import NamedTuple

from .conditions import UNLABELLED, condition, stream
from .designs import Design
from .task import Case, Entry, Task


class Question(NamedTuple):
    experiment: str
    seed: int
    condition: str
    k: int | None
    trial: int
    case: Case
    memory: list[Entry]

    @property
    def labelled(self) -> bool:
        return self.condition not in UNLABELLED

    @property
    def key(self) -> str:
        """What random draws depend on. It leaves out the condition, so that conditions share their luck."""
        return f"{self.experiment}-{self.seed}-{self.trial}"


# Asks questions one after another, and is sent each outcome: None for a reply that could not be used.
Strand = Generator[Question, Entry | None, None]


def memory(task: Task, seed: int, k: int, name: str) -> list[Entry]:
    """The fixed memory of size k that a seed shows under one condition."""
    return condition(name)(task.history(seed, k), task, stream(name, seed, k))


def fixed(task: Task, design: Design, seed: int) -> list[Question]:
    """Experiment 1: every memory of a seed is tested on the same cases."""
    cases = task.questions(seed, design.orders)
    return [
        Question("fixed", seed, name, k, trial, case, task.arrange(shown, case))
        for k, name in design.cells
        for shown in [memory(task, seed, k, name)]
        for trial, case in enumerate(cases)
    ]


def loop(task: Task, design: Design, seed: int, name: str) -> Strand:
    """Experiment 2: each answer joins the memory for the next."""
    past: list[Entry] = []
    unusable = Case(None)  # holds a trial's place, since random labels are drawn for every trial
    for trial, case in enumerate(task.sequence(seed, design.trials)):
        shown = [entry for entry in condition(name)(past, task, stream(name, seed, None)) if entry.case is not unusable]
        outcome = yield Question("loop", seed, name, None, trial, case, task.arrange(shown, case))
        past.append(outcome or Entry(unusable, None, None))

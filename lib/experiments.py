"""The two experiments, as the questions they ask."""

from collections.abc import Generator, Iterable
from typing import NamedTuple

from .common.calls import Slot
from .common.designs import HEADLINE_SIZE, Design
from .conditions import IRRELEVANT, UNLABELLED, OwnCondition, condition, stream
from .task import Case, Entry, Task


class Question(NamedTuple):
    experiment: str
    seed: int
    condition: str
    k: int | None
    trial: int
    case: Case
    memory: list[Entry]
    excerpt: list[Entry] | None = None  # of a memory that all seeds share, the attempts most like the case

    @property
    def slot(self) -> Slot:
        return Slot(self.experiment, self.seed, self.condition, self.k, self.trial)

    @property
    def labelled(self) -> bool:
        return self.condition not in UNLABELLED

    @property
    def key(self) -> str:
        """What random draws depend on. It leaves out the condition, so that conditions share their luck."""
        return f"{self.experiment}-{self.seed}-{self.trial}"


# Asks questions one after another, and is sent each outcome: None for a reply that could not be used.
Questions = Generator[Question, Entry | None, None]
# By size and condition, each memory that all seeds share, and its entries by the id of their case.
Shared = dict[tuple[int, str], tuple[list[Entry], dict[int, Entry]]]


def memory(task: Task, seed: int, k: int, name: str) -> list[Entry]:
    """The fixed memory of size k that a seed shows its first case under one condition."""
    return _memories(task, seed, k, name, task.questions(seed, 1))[0]


def fixed(task: Task, design: Design, seed: int, shared: Shared | None = None) -> list[Question]:
    """Experiment 1: every memory of a seed is tested on the same cases. `shared` saves relabelling a long one."""
    cases, questions = task.questions(seed, design.orders), []
    shared = {} if shared is None else shared
    for k, name in design.cells:
        if k not in task.about.shared_sizes:
            memories = _memories(task, seed, k, name, cases, design.own_conditions)
            for trial, (case, shown) in enumerate(zip(cases, memories, strict=True)):
                questions.append(Question("fixed", seed, name, k, trial, case, task.arrange(shown, case)))
            continue
        if (k, name) not in shared:
            (shown,) = _memories(task, 0, k, name, cases[:1], design.own_conditions)
            shared[k, name] = shown, {id(entry.case): entry for entry in shown}
        shown, by_case = shared[k, name]
        for trial, (case, nearest) in enumerate(zip(cases, task.nearest(seed, min(k, HEADLINE_SIZE)), strict=False)):
            excerpt = [by_case[id(entry.case)] for entry in nearest if id(entry.case) in by_case]
            questions.append(Question("fixed", seed, name, k, trial, case, shown, excerpt))
    return questions


def loop(task: Task, design: Design, seed: int, name: str) -> Questions:
    """Experiment 2: each answer joins the memory for the next."""
    past: list[Entry] = []
    show = condition(name, design.own_conditions)
    unusable = Case(None)  # holds a trial's place, since random labels are drawn for every trial
    for trial, case in enumerate(task.sequence(seed, design.trials)):
        shown = [entry for entry in show(past, task, stream(name, seed, None)) if entry.case is not unusable]
        outcome = yield Question("loop", seed, name, None, trial, case, task.arrange(shown, case))
        past.append(outcome or Entry(unusable, None, None))


def _memories(
    task: Task, seed: int, k: int, name: str, cases: list[Case], own: Iterable[OwnCondition] = ()
) -> list[list[Entry]]:
    histories = task.unrelated(seed, k, cases) if name == IRRELEVANT else task.memories(seed, k, cases)
    distinct = {id(history): history for history in histories}
    shown = {i: condition(name, own)(history, task, stream(name, seed, k)) for i, history in distinct.items()}
    return [shown[id(history)] for history in histories]

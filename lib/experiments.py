"""The two experiments, as the questions that they ask. A condition relabels the past; a Memory picks from it."""

from collections.abc import Generator, Iterator, Sequence
from random import Random
from typing import NamedTuple

from .conditions import IRRELEVANT, PERFECT, Feedback, OwnCondition, condition, name_of, stream
from .memory import Memory
from .task import Case, Entry, Task

MAX_SIZE = 64
LATEST = Memory(pick="recent", size=MAX_SIZE)  # the study's memory: every attempt, in the order they were made


class Question(NamedTuple):
    experiment: str
    seed: int
    condition: str
    k: int | None  # None in the loop
    trial: int
    case: Case
    memory: list[Entry]  # what the case is shown
    past: Sequence[Entry] = ()  # all that is kept, for an agent that does its own recalling
    store: str = ""  # names that agent's store, where several seeds or conditions use one

    @property
    def key(self) -> str:
        """What random draws depend on. It leaves out the condition, so that conditions share their luck."""
        return f"{self.experiment}-{self.seed}-{self.trial}"


def fixed(
    task: Task, seed: int, k: int, labels: str | OwnCondition, orders: int, memory: Memory = LATEST
) -> Iterator[Question]:
    """Experiment 1: k past attempts that the model didn't make, and `orders` cases to test it on."""
    name, relabel, cases = name_of(labels), condition(labels), task.questions(seed, orders)
    pasts = task.unrelated(seed, k, cases) if name == IRRELEVANT else task.pasts(seed, k, cases)
    for trial, (case, past) in enumerate(zip(cases, pasts, strict=True)):
        store = memory.store(relabel(past, task, stream(name, seed, k)), task.about.scale)
        yield Question("fixed", seed, name, k, trial, case, task.arrange(store.recall(case.input), case))


def loop(
    task: Task,
    seed: int,
    labels: str | OwnCondition,
    trials: int,
    memory: Memory = LATEST,
    feedback: Feedback = PERFECT,
) -> Generator[Question, Entry | None, None]:
    """Experiment 2: each answer joins the memory for the next. Send it the graded answer, or None for no answer."""
    name, relabel, scale = name_of(labels), condition(labels), task.about.scale
    draws, raters = stream(name, seed, None), Random(f"feedback-{seed}")
    past: list[Entry] = []
    store = memory.store(past, scale)
    for trial, case in enumerate(task.sequence(seed, trials)):
        shown = task.arrange(store.recall(case.input), case)
        attempt = yield Question("loop", seed, name, None, trial, case, shown, store.attempts)
        rated = feedback.given([attempt or Entry(case, None, None)], scale, raters)  # every trial uses up its draws
        if callable(labels):  # a researcher's function may rewrite all of the past
            past += rated if attempt else []
            store = memory.store(relabel(past, task, draws), scale)
        else:
            labelled = relabel(rated, task, draws)
            store.extend(labelled if attempt else [])

"""What every task is made of: cases, attempts and a reward scale."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol


@dataclass(unsafe_hash=True)
class Case:
    """One question. Cases with the same `group` are alike: what is right for one is right for the others."""

    input: Any
    answer: Any = None
    group: str | None = field(default=None, kw_only=True, repr=False)


@dataclass(unsafe_hash=True)
class Attempt:
    """One entry of a memory, as an agent sees it. `reward` is None where the condition hides it."""

    input: Any
    output: Any
    reward: float | None = None


class Entry(NamedTuple):
    """An attempt together with its case, right answer included. No model ever sees one."""

    case: Case
    output: Any
    reward: float | None

    def attempt(self) -> Attempt:
        return Attempt(self.case.input, self.output, self.reward)


def tidy_number(value: float) -> float:
    """1 - 0.9 must look like any other 0.1, and 1.0 like 1, or its spelling would give a flip away."""
    value = round(float(value), 12)
    return int(value) if value.is_integer() else value


class Scale(NamedTuple):
    """The worst and the best reward. Where lower is better, `worst` is the larger."""

    worst: float = 0
    best: float = 1

    def flip(self, reward: float) -> float:
        return tidy_number(self.worst + self.best - reward)

    def merit(self, reward: float) -> float:
        return (reward - self.worst) / (self.best - self.worst)

    def reward(self, merit: float) -> float:
        return tidy_number(self.worst + merit * (self.best - self.worst))


@dataclass(frozen=True)
class About:
    """What the analysis may know about a task. It is saved with the results."""

    name: str
    choices: tuple[str, ...] = ()  # empty where answers are free text
    scale: Scale = field(default_factory=Scale)
    measure: str = "accuracy"  # "sensitivity" where nothing can grade an answer
    one_to_one: bool = False  # no two groups share a right answer
    changing: bool = False  # the rule changes during a loop
    unguessable: bool = False  # without memory, only luck beats chance
    fingerprint: str = ""  # of the user's data, so that different data are never pooled
    independent: dict[str, int] = field(default_factory=dict)  # by experiment: seeds before the data repeat
    notes: tuple[str, ...] = ()


class Task(Protocol):
    @property
    def about(self) -> About: ...

    def questions(self, seed: int, n: int) -> list[Case]:
        """The cases on which a fixed memory is tested."""

    def history(self, seed: int, k: int) -> list[Entry]:
        """k past attempts with their true rewards."""

    def sequence(self, seed: int, n: int) -> list[Case]:
        """The cases of one loop, in order."""

    def arrange(self, memory: list[Entry], case: Case) -> list[Entry]:
        """The memory as it is laid out for one case; the same in every condition."""

    def grade(self, case: Case, output: Any) -> float | None:
        """From 0 to 1, or None where there is no right answer."""

"""What every task is made of: cases, attempts and a reward scale."""

from copy import copy
from dataclasses import dataclass, field
from itertools import cycle, islice
from random import Random
from typing import Any, NamedTuple, Self

from .errors import BadInput
from .plain import text

MOST_ORDERS = 1000  # questions about one memory


@dataclass(unsafe_hash=True)
class Case:
    """One question. Cases with the same `group` are alike: what is right for one is right for the others."""

    input: Any
    answer: Any = None
    group: str | None = field(default=None, kw_only=True, repr=False)


@dataclass(unsafe_hash=True, init=False)
class Attempt:
    """One entry of a memory, as an agent sees it. `reward` is None where the condition hides it.

    Further keywords, or the fields of a subclass, are the user's own, and reach the agent as they are.
    """

    input: Any
    output: Any
    reward: float | None = None

    def __init__(self, input: Any, output: Any, reward: Any = None, **own: Any) -> None:
        self.input, self.output, self.reward = input, output, reward
        vars(self).update(own)

    def own_fields(self) -> dict[str, Any]:
        if type(self) is Attempt and len(vars(self)) == len(Attempt.__dataclass_fields__):  # the usual case, quickly
            return {}
        names = [name for name in (*self.__dataclass_fields__, *vars(self)) if name not in Attempt.__dataclass_fields__]
        return {name: getattr(self, name) for name in names}

    def relabelled(self, reward: Any) -> Self:
        """A copy of the same class, with the same fields of the user's own."""
        twin = type(self)(**vars(self)) if type(self) is Attempt else copy(self)  # the first is far quicker
        twin.reward = reward
        return twin


class Entry(NamedTuple):
    """An attempt together with its case, right answer included. No model ever sees one."""

    case: Case
    output: Any
    reward: float | None
    original: Attempt | None = None  # as the user gave it

    @property
    def input(self) -> Any:
        return self.case.input

    @property
    def group(self) -> str | None:
        return self.case.group

    def relabelled(self, reward: float | None) -> "Entry":
        return Entry(self.case, self.output, reward, self.original)

    def attempt(self) -> Attempt:
        if self.original is not None:
            return self.original.relabelled(self.reward)
        return Attempt(self.case.input, self.output, self.reward)


def tidy_number(value: float) -> float:
    """1 - 0.9 must look like any other 0.1, and 1.0 like 1, or its spelling would give a flip away."""
    value = round(float(value), 12)
    return int(value) if value.is_integer() else value


def is_success(merit: float) -> bool:
    """The better half of a scale succeeds."""
    return merit > 0.5


class Scale(NamedTuple):
    """The worst and the best reward. Where lower is better, `worst` is the larger."""

    worst: float = 0
    best: float = 1

    def flip(self, reward: float) -> float:
        return tidy_number(self.worst + self.best - reward)

    def merit(self, reward: float) -> float:
        return (reward - self.worst) / (self.best - self.worst)

    def succeeded(self, reward: float | None) -> bool:
        return reward is not None and is_success(self.merit(reward))

    def reward(self, merit: float) -> float:
        return tidy_number(self.worst + merit * (self.best - self.worst))


@dataclass(frozen=True)
class About:
    """What a prompt and the analysis may know about a task. It is saved with the results."""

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
    nouns: tuple[str, str] = ("input", "output")  # what a prompt calls a case and an answer
    retries: bool = False  # a loop tries one case again and again, so each trial is a block
    shared_sizes: tuple[int, ...] = ()  # at which all seeds have one history, so that the case is the unit
    online: bool = False  # every loop meets the same cases, and recalls its earlier attempts at a repeated one
    rewards: dict[str, float] = field(default_factory=dict)  # the number for each word that a history uses as a reward
    fields: tuple[str, ...] = ()  # that the attempts have of their own
    leaks: tuple[str, ...] = ()  # parts of the attempts whose words give the reward away
    baseline: tuple[float, ...] = ()  # by block of a loop: the accuracy of a vote with no model, in percent


class Task:
    """A source of cases. A subclass needs `about` and `questions`; every method must depend on its arguments alone."""

    about: About
    hides_repeats = False  # an attempt at the very case would give its answer away

    def questions(self, seed: int, n: int) -> list[Case]:
        """The cases on which a fixed memory is tested. A larger n keeps the earlier ones."""
        raise NotImplementedError

    def history(self, seed: int, k: int) -> list[Entry]:
        """k past attempts with their true rewards. By default, random answers to cases that are never tested."""
        if not self.about.choices:
            raise BadInput(f"The task {self.about.name!r} has no choices, so it needs a history() of its own.")
        pool = self.questions(seed, MOST_ORDERS + k)
        tested = {text(case.input) for case in pool[: min(len(pool) // 2, 60)]}
        rng, cases = Random(f"mem-{seed}-{k}"), [case for case in pool if k and text(case.input) not in tested][-k:]
        if len(cases) < k:
            raise BadInput(
                f"The task {self.about.name!r} has too few cases for {k} untested ones: give it a history()."
            )
        tried = [(case, rng.choice(self.about.choices)) for case in cases]
        return [Entry(case, output, self.about.scale.reward(self.grade(case, output) or 0)) for case, output in tried]

    def shares_history(self, k: int) -> bool:
        """Whether every seed has the same history at this size. That history may be longer than k."""
        return False

    def attempts_before(self, case: Case) -> int | None:
        """Where a shared history is dated: how many of its attempts were made before this case came."""
        return None

    def sample(self, n: int) -> list[Case]:
        """Up to n different cases, which are the same whatever the design."""
        return self.questions(0, n)

    def unrelated(self, seed: int, k: int, cases: list[Case]) -> list[list[Entry]]:
        """For each case, k attempts that say nothing about it. By default, another seed's at other groups."""
        past = self.history(seed + 1_000_003, 2 * k)
        others = [[e for e in past if case.group is None or e.case.group != case.group] for case in cases]
        return [list(islice(cycle(entries), k)) for entries in others]

    def sequence(self, seed: int, n: int) -> list[Case]:
        """The cases of one loop, in order."""
        return self.questions(seed, n)

    def arrange(self, memory: list[Entry], case: Case) -> list[Entry]:
        """The memory as it is laid out for one case; the same in every condition."""
        return memory

    def written(self, entry: Entry) -> Attempt:
        """An entry as a user's agent gets it."""
        return entry.attempt()

    def topic(self, input: Any) -> str:
        """What a written lesson would call this input. It is never given the case, so it can't reveal an answer."""
        return text(input)

    def grade(self, case: Case, output: Any) -> float | None:
        """From 0 to 1, or None where there is no right answer."""
        return int(output == case.answer)

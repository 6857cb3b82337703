"""A task supplies cases, a history of past attempts and a way to grade an answer.

This module defines the `Task` base class and the records that it works with. Read it first.
"""

from copy import copy
from dataclasses import dataclass, field
from itertools import cycle, islice
from random import Random
from typing import Any, NamedTuple, Self

from .conversions import to_text
from .errors import BadInput

MAX_CASES_PER_SEED = 1000
_RESERVED_FOR_TESTING = 60  # the default history avoids this many of a seed's first cases, or half if there are few
_UNRELATED_SEED_OFFSET = 1_000_003  # leads to a seed that no design uses


@dataclass(unsafe_hash=True)
class Case:
    """A Case is one input to answer, such as a support ticket.

    Args:
        input: What the agent is given. It may be any value.
        answer: The right answer, if it is known. The agent never sees it.
        group: A name shared by cases that have the same right answer for the same reason, such as orders from one
            region. Simulated agents and the best possible accuracy use it to find the attempts that bear on a case.
    """

    input: Any
    answer: Any = None
    group: str | None = field(default=None, kw_only=True, repr=False)


@dataclass(unsafe_hash=True, init=False)
class Attempt:
    """An Attempt is a past input, the output that was given for it, and the reward that this output got.

    Args:
        input: What the agent was given.
        output: What the agent answered.
        reward: The score of the output. It is None if the attempt is unrated, or if a condition hides the reward.
        **extra: Any further fields, such as `user="u17"`. They become attributes, and reach the agent unchanged. So do
            the fields of a subclass.
    """

    input: Any
    output: Any
    reward: float | None = None

    def __init__(self, input: Any, output: Any, reward: Any = None, **extra: Any) -> None:
        self.input = input
        self.output = output
        self.reward = reward
        vars(self).update(extra)

    def extra_fields(self) -> dict[str, Any]:
        """Return the fields that the user added beyond `input`, `output` and `reward`."""
        standard = Attempt.__dataclass_fields__
        if type(self) is Attempt and len(vars(self)) == len(standard):  # a fast path for the usual case
            return {}
        names = [name for name in (*self.__dataclass_fields__, *vars(self)) if name not in standard]
        return {name: getattr(self, name) for name in names}

    def relabelled(self, reward: Any) -> Self:
        """Return a copy with another reward. The copy has the same class and the same extra fields."""
        duplicate = type(self)(**vars(self)) if type(self) is Attempt else copy(self)  # the constructor is far faster
        duplicate.reward = reward
        return duplicate


class Entry(NamedTuple):
    """An Entry is an attempt together with its whole case. It holds the right answer, so it never reaches an agent.

    Args:
        case: The case that was attempted.
        output: The answer that was given.
        reward: The reward as a number, or None if the attempt is unrated.
        original: The `Attempt` that the user supplied, if there is one. It keeps the user's class and extra fields.
    """

    case: Case
    output: Any
    reward: float | None
    original: Attempt | None = None

    @property
    def input(self) -> Any:
        """Return the input of the case."""
        return self.case.input

    @property
    def group(self) -> str | None:
        """Return the group of the case."""
        return self.case.group

    def relabelled(self, reward: float | None) -> "Entry":
        """Return a copy with another reward."""
        return Entry(self.case, self.output, reward, self.original)

    def attempt(self) -> Attempt:
        """Return the `Attempt` that an agent may see, which leaves out the right answer."""
        if self.original is not None:
            return self.original.relabelled(self.reward)
        return Attempt(self.case.input, self.output, self.reward)


def tidy_number(value: float) -> float:
    """Round away floating-point error, and turn a whole number into an int.

    Otherwise a flipped reward would print as 0.09999999999999998 or 1.0, and an agent could tell that it was flipped.
    """
    value = round(float(value), 12)
    return int(value) if value.is_integer() else value


def is_success(grade: float) -> bool:
    """Return whether a grade from 0 to 1 counts as a success, which it does in the better half of that range."""
    return grade > 0.5


class Scale(NamedTuple):
    """A Scale is the range of the rewards, such as `Scale(1, 5)` for star ratings.

    Args:
        worst: The reward of a complete failure. If lower rewards are better, it is the larger number.
        best: The reward of a complete success.
    """

    worst: float = 0
    best: float = 1

    def flip(self, reward: float) -> float:
        """Return the reward mirrored within the scale, so that the best becomes the worst."""
        return tidy_number(self.worst + self.best - reward)

    def to_grade(self, reward: float) -> float:
        """Convert a reward to a grade, which runs from 0 for the worst reward to 1 for the best."""
        return (reward - self.worst) / (self.best - self.worst)

    def reward(self, grade: float) -> float:
        """Convert a grade from 0 to 1 to a reward on this scale."""
        return tidy_number(self.worst + grade * (self.best - self.worst))

    def succeeded(self, reward: float | None) -> bool:
        """Return whether the reward lies in the better half of the scale. An unrated attempt is no success."""
        return reward is not None and is_success(self.to_grade(reward))


@dataclass(frozen=True)
class About:
    """An About describes a task to the prompts and the analysis. It is saved with the results.

    A task of your own usually sets `name`, `choices` and `nouns`, and perhaps `scale` and `fingerprint`.

    Args:
        name: The task's name in reports.
        choices: The possible answers. Leave it empty if answers are free text.
        scale: The worst and the best reward.
        measure: "accuracy", or "sensitivity" if answers can't be graded, so that only changes of answer are counted.
        one_to_one: Whether every group of cases has a different right answer.
        changing: Whether the right answers change during an agent loop.
        unguessable: Whether an agent with no memory can do no better than guessing.
        fingerprint: A hash or a version of the task's data. Results with different fingerprints are never pooled.
        independent_seeds: For "fixed" and "loop", the number of seeds that the user's data can fill before cases are
            reused.
            It is empty for a task that generates its cases.
        notes: Remarks about the data, which reports repeat.
        nouns: The words that a prompt uses for a case and for an answer, such as ("ticket", "team").
        retries: Whether a loop tries one case again and again. Each trial is then reported by itself.
        shared_sizes: The memory sizes at which every case is given the same attempts, or a `Memory` picks from the same
            attempts for all. Intervals there are taken over cases.
        online: Whether every loop meets the same cases, and can recall its earlier attempts when a case comes again.
        rewards: The number for each word that the history uses as a reward, such as {"pass": 1, "fail": 0}.
        fields: The names of the extra fields that the user's attempts have.
        leaks: The parts of the attempts whose text gives the reward away.
        baseline: The accuracy, in percent, of a vote with no model behind it, for each block of trials in a loop.
    """

    name: str
    choices: tuple[str, ...] = ()
    scale: Scale = field(default_factory=Scale)
    measure: str = "accuracy"
    one_to_one: bool = False
    changing: bool = False
    unguessable: bool = False
    fingerprint: str = ""
    independent_seeds: dict[str, int] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    nouns: tuple[str, str] = ("input", "output")
    retries: bool = False
    shared_sizes: tuple[int, ...] = ()
    online: bool = False
    rewards: dict[str, float] = field(default_factory=dict)
    fields: tuple[str, ...] = ()
    leaks: tuple[str, ...] = ()
    baseline: tuple[float, ...] = ()


class Task:
    """A Task is a source of cases and past attempts. Subclass it to run the experiments on a problem of your own.

    A subclass must set `about` and define `questions`. The other methods have defaults. Every method must return the
    same result for the same arguments, or a rerun won't find its saved calls. docs/extending.md has an example.

    Attributes:
        about: The description of the task.
        excludes_tested_case: Whether attempts at the tested case itself are left out of its memory, because they would
            give its answer away.
    """

    about: About
    excludes_tested_case = False

    def questions(self, seed: int, n: int) -> list[Case]:
        """Return the n cases on which this seed's fixed memory is tested. A larger n must keep the earlier cases."""
        raise NotImplementedError

    def history(self, seed: int, k: int) -> list[Entry]:
        """Return k past attempts with their true rewards. By default they are random answers to untested cases."""
        if not self.about.choices:
            raise BadInput(
                f"The task {self.about.name!r} has no choices, so past attempts can't be made up for it. "
                "Give it a history() method."
            )
        pool = self.questions(seed, MAX_CASES_PER_SEED + k)
        reserved = min(len(pool) // 2, _RESERVED_FOR_TESTING)
        tested_inputs = {to_text(case.input) for case in pool[:reserved]}
        if k == 0:
            return []
        untested = [case for case in pool if to_text(case.input) not in tested_inputs]
        if len(untested) < k:
            raise BadInput(
                f"The task {self.about.name!r} has too few cases to fill a memory of {k} with cases that are never "
                "tested. Use a smaller memory size, or give the task a history() method."
            )
        rng = Random(f"mem-{seed}-{k}")
        entries = []
        for case in untested[-k:]:
            output = rng.choice(self.about.choices)
            entries.append(Entry(case, output, self.about.scale.reward(self.grade(case, output) or 0)))
        return entries

    def shares_history(self, k: int) -> bool:
        """Return whether all seeds share one history at memory size k.

        That is so at `about.shared_sizes`, and also where each case gets its own k attempts from one longer history.
        """
        return False

    def attempts_before(self, case: Case) -> int | None:
        """Return how many attempts of a shared history were made before this case came, or None without dates."""
        return None

    def sample(self, n: int) -> list[Case]:
        """Return up to n different cases. They are the same in every design."""
        return self.questions(0, n)

    def unrelated_histories(self, seed: int, k: int, cases: list[Case]) -> list[list[Entry]]:
        """Return, for each case, k attempts that say nothing about its answer.

        By default they come from another seed, and from groups other than the case's.
        """
        other_history = self.history(seed + _UNRELATED_SEED_OFFSET, 2 * k)
        histories = []
        for case in cases:
            entries = [entry for entry in other_history if case.group is None or entry.group != case.group]
            histories.append(list(islice(cycle(entries), k)))
        return histories

    def sequence(self, seed: int, n: int) -> list[Case]:
        """Return the n cases of this seed's agent loop, in order."""
        return self.questions(seed, n)

    def arrange(self, memory: list[Entry], case: Case) -> list[Entry]:
        """Return the memory in the order in which `case` sees it. The order must be the same in every condition."""
        return memory

    def to_attempt(self, entry: Entry) -> Attempt:
        """Return the entry as the `Attempt` that a user's agent receives."""
        return entry.attempt()

    def topic(self, input: Any) -> str:
        """Return what the `lesson` and `tally` formats call this input.

        The method is given the input alone, so that it can't reveal the right answer.
        """
        return to_text(input)

    def grade(self, case: Case, output: Any) -> float | None:
        """Return how good `output` is for `case`, from 0 to 1, or None if a subclass can't grade it."""
        return int(output == case.answer)

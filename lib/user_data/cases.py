"""This module holds the two tasks that are built from a user's own cases and grader.

One tests the cases on a history that the user gives. In the other the agent builds its own history, in a loop.

Each task has a fingerprint: a hash of its data and of the way in which they are assigned to seeds. Saved calls are
found by it, so the values that go into it must not change.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from itertools import cycle, islice
from numbers import Real
from random import Random
from typing import Any, NamedTuple

import numpy as np

from ..conversions import digest, safe_copy, to_text
from ..errors import BadInput
from ..memory.words import normalise_text
from ..schema.calls import MemoryHash, case_hash_fields
from ..schema.designs import MAIN_RESULT_SIZE, MAX_MEMORY_SIZE, Design
from ..task import About, Attempt, Case, Entry, Task
from .allocation import assign_cases, sample_distinct
from .history import RewardWriter
from .leaks import find_leaks

Grader = Callable[[Case, Any], float]  # it takes a case and an output, and gives a grade from 0 to 1


def grade_exact_match(case: Case, output: object) -> float:
    """Grade an output 1 if it equals the case's right answer, and otherwise 0."""
    return float(output == case.answer)


def add_notes(about: About, *notes: str) -> About:
    """Return the task's description with these notes added. Reports show them to the user."""
    return replace(about, notes=(*about.notes, *notes))


class _UserCasesTask(Task):
    """This base class serves each seed's cases, and calls the user's grader safely."""

    def __init__(self, cases: Sequence[Case], by_seed: dict[int, list[Case]], grader: Grader | None) -> None:
        self._all_cases = cases
        self._cases_by_seed = by_seed
        self._grader = grader

    def questions(self, seed: int, n: int) -> list[Case]:
        """Return the first n cases that were assigned to this seed."""
        return self._cases_by_seed[seed][:n]

    def sample(self, n: int) -> list[Case]:
        """Return up to n different cases, which are the same whatever the design."""
        return sample_distinct(self._all_cases, n)

    def grade(self, case: Case, output: object) -> float | None:
        """Return the user's grade, or None without a grader. The grader gets copies, so it can't alter the run."""
        if self._grader is None:
            return None
        try:
            grade: object = self._grader(_copy_case(case), safe_copy(output))
        except Exception as error:
            if output is None:
                return 0.0  # few graders expect None, and the report counts blank outputs anyway
            raise BadInput(f"The grader raised {error!r} on {_describe_call(case, output)}.") from error
        if not isinstance(grade, Real | np.bool_) or not (math.isfinite(grade) and 0 <= float(grade) <= 1):
            raise BadInput(
                f"The grader must return a number from 0 to 1, but it returned {grade!r} on "
                f"{_describe_call(case, output)}."
            )
        return float(grade)

    def _count_independent_seeds(self, histories: dict[int, list[Entry]]) -> int:
        """Count the seeds before the first one that shares a case or a past attempt with an earlier seed."""
        seen: set[str | int] = set()
        for position, (seed, cases) in enumerate(self._cases_by_seed.items()):
            used = {normalise_text(case.input) for case in cases} | set(map(id, histories.get(seed, ())))
            if seen & used:
                return position
            seen |= used
        return len(self._cases_by_seed)


class UserLoopTask(_UserCasesTask):
    """In this task the agent starts with an empty memory, and adds each of its graded answers to it.

    The cases that a seed meets depend on the kind of loop:

    - In a short loop, the seeds share the cases out.
    - In a loop of more than MAX_MEMORY_SIZE trials, or with `about.online` (which `learn` sets), each seed goes through
      all cases in a random order of its own.
    - If the cases are `dated`, every seed meets them in the given order.
    - With `about.retries`, each seed tries one case again and again.

    A case is shown earlier attempts at itself only with `retry`, `about.retries` or `about.online`.
    """

    def __init__(
        self,
        about: About,
        cases: Sequence[Case],
        grader: Grader,
        design: Design,
        retry: bool = False,
        dated: bool = False,
    ) -> None:
        per_seed = 1 if about.retries else design.trials
        each_seed_gets_all = about.online or per_seed > MAX_MEMORY_SIZE
        if dated:
            by_seed = {seed: list(islice(cycle(cases), per_seed)) for seed in design.loop_seeds}
        elif each_seed_gets_all:
            by_seed = {seed: assign_cases(cases, [seed], per_seed)[seed] for seed in design.loop_seeds}
        else:
            by_seed = assign_cases(cases, design.loop_seeds, per_seed)
        super().__init__(cases, by_seed, grader)
        self.excludes_tested_case = not (retry or about.retries or about.online)

        # If each seed gets all cases, a longer loop continues a shorter one, so its length is left out of the hash.
        assignment: list[object] = [about.scale, 0 if each_seed_gets_all else design.trials, about.retries, retry]
        if about.online:
            assignment += ["online", dated]
        self.about = replace(
            about,
            fingerprint=digest([list(map(case_hash_fields, cases)), assignment], 12),
            independent_seeds={"loop": self._count_independent_seeds(histories={})},
        )

    def sequence(self, seed: int, n: int) -> list[Case]:
        """Return the cases of this seed's n trials, in order."""
        if self.about.retries:
            return self._cases_by_seed[seed] * n
        return self.questions(seed, n)


class AvailableAttempts(NamedTuple):
    """This holds a user's history, and says which of its attempts are available at each memory size."""

    history: Sequence[Entry]
    picked_sizes: Collection[int]  # the sizes at which each case's memory is picked from the whole history
    shareable: Sequence[Entry] = ()  # attempts at no tested case. At any other size k, a random k of these are used
    pick: str = "memory"  # who picks: a chosen "memory", the agent's "store", or our "contrasting" or "random" rule
    # If there are dates, this maps each case's id() to the number of attempts that were made before it.
    attempts_before: Mapping[int, int] | None = None


class UserHistoryTask(_UserCasesTask):
    """In this task the user's cases are tested with memories from the user's history.

    The cases are assigned to seeds at random or, if `in_order`, one to each seed. With `retry`, a case is also shown
    past attempts at itself. The attempts at one memory size never depend on which other sizes are run.
    """

    def __init__(
        self,
        about: About,
        cases: Sequence[Case],
        available: AvailableAttempts,
        grader: Grader | None,
        design: Design,
        *,
        retry: bool = False,
        in_order: bool = False,
    ) -> None:
        if in_order:
            by_seed = {seed: [case] for seed, case in zip(design.seeds, cases, strict=True)}
        else:
            by_seed = assign_cases(cases, design.seeds, design.orders)
        super().__init__(cases, by_seed, grader)
        self.excludes_tested_case = not retry
        self._available = available
        self._sizes_with_one_history = {*about.shared_sizes, *available.picked_sizes}
        self._reward_writer = RewardWriter(available.history)
        self.about = replace(
            about,
            measure="accuracy" if grader else "sensitivity",
            fingerprint=self._fingerprint(about, design, retry),
            independent_seeds={"fixed": self._independent_seeds_at_main_size(design)},
            fields=_extra_field_names(available.history),
            leaks=find_leaks(available.history),
            rewards=self._reward_writer.number_of_word,
        )

    def shares_history(self, k: int) -> bool:
        """Return whether all seeds have the same history at this memory size."""
        return k in self._sizes_with_one_history

    def history(self, seed: int, k: int) -> list[Entry]:
        """Return the attempts that this seed's memories of size k are made from, in their original order."""
        if k and k in self._available.picked_sizes:
            return list(self._available.history)
        rng = Random("history" if k in self._sizes_with_one_history else f"history-{seed}")
        shareable = self._available.shareable
        return [shareable[i] for i in sorted(rng.sample(range(len(shareable)), k))]

    def attempts_before(self, case: Case) -> int | None:
        """Return how many attempts of a dated history were made before this case, or None without dates."""
        return None if self._available.attempts_before is None else self._available.attempts_before[id(case)]

    def unrelated_histories(self, seed: int, k: int, cases: list[Case]) -> list[list[Entry]]:
        """Return a history that teaches nothing, by moving each output and its reward to another attempt's input."""
        history = self.history(seed, k)
        donors = Random("unrelated").sample(history, len(history))
        mismatched = []
        for entry, donor in zip(history, donors, strict=True):
            attempt = donor.attempt()
            attempt.input = entry.input
            mismatched.append(Entry(entry.case, donor.output, donor.reward, attempt))
        return [mismatched] * len(cases)

    def to_attempt(self, entry: Entry) -> Attempt:
        """Return the entry as the agent gets it, with its reward spelled as in the user's history."""
        return self._reward_writer.to_attempt(entry)

    def _independent_seeds_at_main_size(self, design: Design) -> int:
        # The main result is at the size nearest to MAIN_RESULT_SIZE, and at size 0 only if there is no other.
        main_size = min(design.sizes, key=lambda k: (k == 0, abs(k - MAIN_RESULT_SIZE)))
        if self.shares_history(main_size) or not self._cases_by_seed:
            return 1
        return self._count_independent_seeds({seed: self.history(seed, main_size) for seed in self._cases_by_seed})

    def _fingerprint(self, about: About, design: Design, retry: bool) -> str:
        available, cases = self._available, self._all_cases
        reward_spellings = sorted({str(entry.original.reward) for entry in available.history if entry.original})
        data = [list(map(case_hash_fields, cases)), MemoryHash().extend(available.history), reward_spellings]
        # A short history that every case gets whole must be told apart from a picked memory of the same size.
        size = len(available.shareable)
        given_whole = (
            size <= MAX_MEMORY_SIZE and size in self._sizes_with_one_history and size not in available.picked_sizes
        )
        assignment: list[object] = [about.scale, available.pick, design.orders, given_whole]
        if available.pick != "store":
            earlier_attempts = (
                [available.attempts_before[id(case)] for case in cases] if available.attempts_before else None
            )
            assignment += [retry, earlier_attempts]
        return digest([data, *assignment], 12)


def _extra_field_names(history: Sequence[Entry]) -> tuple[str, ...]:
    """Return the names of the fields that the user's attempts have besides input, output and reward."""
    names = (name for entry in history if entry.original for name in entry.original.extra_fields())
    return tuple(dict.fromkeys(names))


def _copy_case(case: Case) -> Case:
    if type(case) is Case:  # this is much faster than a deep copy of the object
        return Case(safe_copy(case.input), safe_copy(case.answer), group=case.group)
    subclass_copy: Case = safe_copy(case)
    return subclass_copy


def _describe_call(case: Case, output: object) -> str:
    return f"the input {to_text(case.input)[:80]!r} and the output {to_text(output)[:80]!r}"

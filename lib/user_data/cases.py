"""A user's cases, history and grader as a task."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from itertools import cycle, islice
from numbers import Real
from random import Random
from typing import Any, NamedTuple

import numpy as np

from ..errors import BadInput
from ..memory.words import folded
from ..plain import copied, digest, text
from ..schema.calls import MemoryHash, hashed_case
from ..schema.designs import HEADLINE_SIZE, MAX_SIZE, Design
from ..task import About, Attempt, Case, Entry, Task
from .history import Spelling
from .leaks import leaks

Grader = Callable[[Case, Any], float]


def same(case: Case, output: Any) -> float:
    return float(output == case.answer)


def noted(about: About, *notes: str) -> About:
    return replace(about, notes=(*about.notes, *notes))


def spread(cases: Sequence[Case], n: int) -> list[Case]:
    """Takes up to n different cases, from all parts of the list."""
    distinct = list({text(case.input): case for case in cases[:: max(len(cases) // (4 * n), 1)]}.values())
    return Random("sample").sample(distinct, min(n, len(distinct)))


def hands(cases: Sequence[Case], seeds: Sequence[int], n: int) -> dict[int, list[Case]]:
    """n cases for each seed, its own for as long as they last."""
    hands, deck, dealt = {}, list[Case](), 0
    for seed in seeds:
        while len(deck) - dealt < n:  # shuffled anew each time round
            deck, dealt = deck[dealt:], 0
            deck += Random(f"cases-{seed}-{len(deck)}").sample(cases, len(cases))
        hands[seed], dealt = deck[dealt : dealt + n], dealt + n
    return hands


class _Cases(Task):
    _cases: dict[int, list[Case]]  # by seed
    _every: Sequence[Case]
    _grader: Grader | None

    def questions(self, seed: int, n: int) -> list[Case]:
        return self._cases[seed][:n]

    def sample(self, n: int) -> list[Case]:
        return spread(self._every, n)

    def grade(self, case: Case, output: Any) -> float | None:
        if self._grader is None:
            return None
        try:
            grade: object = self._grader(_copy_of(case), copied(output))
        except Exception as error:
            if output is None:  # few graders expect it, and the report counts it
                return 0.0
            raise BadInput(f"The grader raised {error!r} on {_both(case, output)}.") from error
        if not isinstance(grade, Real | np.bool_) or not (math.isfinite(grade) and 0 <= float(grade) <= 1):
            raise BadInput(f"The grader must return a number from 0 to 1, but gave {grade!r} on {_both(case, output)}.")
        return float(grade)

    def _independent(self, pasts: dict[int, list[Entry]]) -> int:
        """How many seeds come before the first that shares a case or an attempt with an earlier one."""
        seen: set[str | int] = set()
        for n, (seed, cases) in enumerate(self._cases.items()):
            used = {folded(case.input) for case in cases} | set(map(id, pasts.get(seed, ())))
            if seen & used:
                return n
            seen |= used
        return len(self._cases)


class OwnLoop(_Cases):
    """The agent builds its own memory: over several cases, or if `about.retries` over one case again and again.

    Short loops share the cases out. If `about.online`, and in a long loop, each seed has all of them in an order of its
    own, unless they are `dated`. With `retry`, and online, a case is shown its own earlier attempts too.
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
        hand = 1 if about.retries else design.trials
        streams = about.online or hand > MAX_SIZE
        self._every, self._grader, self.hides_repeats = cases, grader, not (retry or about.retries or about.online)
        if dated:
            self._cases = {seed: list(islice(cycle(cases), hand)) for seed in design.loop_seeds}
        elif streams:
            self._cases = {seed: hands(cases, [seed], hand)[seed] for seed in design.loop_seeds}
        else:
            self._cases = hands(cases, design.loop_seeds, hand)
        dealt_by = [about.scale, 0 if streams else design.trials, about.retries, retry]
        dealt_by += ["online", dated] if about.online else []
        fingerprint = digest([list(map(hashed_case, cases)), dealt_by], 12)
        self.about = replace(about, fingerprint=fingerprint, independent={"loop": self._independent({})})

    def sequence(self, seed: int, n: int) -> list[Case]:
        return self._cases[seed] * n if self.about.retries else self.questions(seed, n)


class Pasts(NamedTuple):
    """A user's history, and what it is at each memory size."""

    whole: Sequence[Entry]
    picked: Collection[int]  # the sizes at which a case's attempts are picked from the whole of it
    apart: Sequence[Entry] = ()  # at any other size k, the history is a random k of these
    pick: str = "memory"  # tells one kind of test from another
    before: Mapping[int, int] | None = None  # if it is dated: by the id() of a case, how many attempts came earlier


class OwnHistory(_Cases):
    """Cases to test on, and a history that never depends on which other sizes are run.

    The cases are dealt out at random, or `in_order` one to a seed. With `retry`, a case is shown its own attempts too.
    """

    def __init__(
        self,
        about: About,
        cases: Sequence[Case],
        pasts: Pasts,
        grader: Grader | None,
        design: Design,
        *,
        retry: bool = False,
        in_order: bool = False,
    ) -> None:
        self._every, self._grader, self._pasts, self.hides_repeats = cases, grader, pasts, not retry
        if in_order:
            self._cases = {seed: [case] for seed, case in zip(design.seeds, cases, strict=True)}
        else:
            self._cases = hands(cases, design.seeds, design.orders)
        history, self._shared = pasts.whole, {*about.shared_sizes, *pasts.picked}
        self._spelling = Spelling(history)
        size = min(design.sizes, key=lambda k: (not k, abs(k - HEADLINE_SIZE)))
        samples = {} if size in self._shared else {seed: self.history(seed, size) for seed in self._cases}
        written = {str(entry.original.reward) for entry in history if entry.original}
        data = [list(map(hashed_case, cases)), MemoryHash().extend(history), sorted(written)]
        # A short history that is handed over whole has the same size as a memory that is picked from it.
        handed_whole = len(pasts.apart) <= MAX_SIZE and len(pasts.apart) in self._shared - set(pasts.picked)
        dealt_by = [about.scale, pasts.pick, design.orders, handed_whole]
        if pasts.pick != "store":
            dealt_by += [retry, pasts.before and [pasts.before[id(case)] for case in cases]]
        self.about = replace(
            about,
            measure="accuracy" if grader else "sensitivity",
            fingerprint=digest([data, *dealt_by], 12),
            independent={"fixed": self._independent(samples) if samples else 1},
            fields=tuple({name: None for e in history if e.original for name in e.original.own_fields()}),
            leaks=leaks(history),
            rewards=self._spelling.words,
        )

    def shares_history(self, k: int) -> bool:
        return k in self._shared

    def history(self, seed: int, k: int) -> list[Entry]:
        whole, picked, apart, *_ = self._pasts
        if k and k in picked:
            return list(whole)
        rng = Random("history" if k in self._shared else f"history-{seed}")
        return [apart[i] for i in sorted(rng.sample(range(len(apart)), k))]

    def attempts_before(self, case: Case) -> int | None:
        return None if self._pasts.before is None else self._pasts.before[id(case)]

    def unrelated(self, seed: int, k: int, cases: list[Case]) -> list[list[Entry]]:
        """A history has no other attempts to offer, so each outcome is put beside another attempt's input."""
        moved, past = [], self.history(seed, k)
        for entry, other in zip(past, Random("unrelated").sample(past, len(past)), strict=True):
            attempt = other.attempt()
            attempt.input = entry.input
            moved.append(Entry(entry.case, other.output, other.reward, attempt))
        return [moved] * len(cases)

    def written(self, entry: Entry) -> Attempt:
        return self._spelling(entry)


def _copy_of(case: Case) -> Case:
    quick = type(case) is Case
    return Case(copied(case.input), copied(case.answer), group=case.group) if quick else copied(case)


def _both(case: Case, output: Any) -> str:
    return f"the input {text(case.input)[:80]!r} and the output {text(output)[:80]!r}"

"""A user's cases, history and grader as a task."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from numbers import Real
from random import Random
from typing import Any

import numpy as np

from ..common.calls import MemoryHash, hashed_case
from ..common.designs import HEADLINE_SIZE, MAX_SIZE, Design
from ..memory.words import folded
from ..errors import BadInput
from ..plain import copied, digest, text
from ..task import About, Attempt, Case, Entry, Task
from .deal import Dealer
from .history import Spelling
from .leaks import leaks

Grader = Callable[[Case, Any], float]


def same(case: Case, output: Any) -> float:
    return float(output == case.answer)


def noted(about: About, *notes: str) -> About:
    return replace(about, notes=(*about.notes, *notes))


def _hands(cases: Sequence[Case], seeds: Sequence[int], n: int) -> dict[int, list[Case]]:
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
    _grader: Grader | None

    def questions(self, seed: int, n: int) -> list[Case]:
        return self._cases[seed][:n]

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

    def _independent(self, pasts: dict[int, list[list[Entry]]]) -> int:
        """How many seeds come before the first that shares a case or an attempt with an earlier one."""
        seen: set[str | int] = set()
        for n, (seed, cases) in enumerate(self._cases.items()):
            used = {folded(case.input) for case in cases} | {id(e) for past in pasts.get(seed, ()) for e in past}
            if seen & used:
                return n
            seen |= used
        return len(self._cases)


class OwnLoop(_Cases):
    """The agent builds its own memory: over several cases, or if `about.retries` over one case again and again.

    Short loops share the cases out. With `streams`, and in a long loop, each seed has all of them in its own order.
    """

    def __init__(
        self, about: About, cases: Sequence[Case], grader: Grader, design: Design, *, retry: bool, streams: bool = False
    ) -> None:
        hand = 1 if about.retries else design.trials
        streams = streams or hand > MAX_SIZE
        self._grader, self._repeats = grader, retry or about.retries
        if streams:
            self._cases = {seed: _hands(cases, [seed], hand)[seed] for seed in design.loop_seeds}
        else:
            self._cases = _hands(cases, design.loop_seeds, hand)
        dealt_by = [about.scale, 0 if streams else design.trials, about.retries, retry]
        fingerprint = digest([list(map(hashed_case, cases)), dealt_by], 12)
        self.about = replace(about, fingerprint=fingerprint, independent={"loop": self._independent({})})

    def sequence(self, seed: int, n: int) -> list[Case]:
        return self._cases[seed] * n if self.about.retries else self.questions(seed, n)

    def arrange(self, memory: list[Entry], case: Case) -> list[Entry]:
        return memory if self._repeats else without_repeats(memory, case)


class OwnHistory(_Cases):
    """Pasts are drawn from a history, and never depend on which other sizes are run.

    `draw` is "similar" or "random" for a past of each case's own. For an agent's own "store", a seed's cases share
    one that is drawn without a look at them; at `about.shared_sizes`, all seeds do. A "memory" picks from all of it.
    """

    def __init__(
        self,
        about: About,
        cases: Sequence[Case],
        history: Sequence[Entry],
        grader: Grader | None,
        design: Design,
        draw: str,
    ) -> None:
        self._grader, self._cases = grader, _hands(cases, design.seeds, design.orders)
        self._history, self._draw, self._shared = list(history), draw, about.shared_sizes
        self._spelling, self._dealer, self._dealt = Spelling(history), cache(self._new_dealer), cache(self._deal)
        size = min(design.sizes, key=lambda k: (not k, abs(k - HEADLINE_SIZE)))
        pasts = {seed: self.pasts(seed, size, asked) for seed, asked in self._cases.items() if size not in self._shared}
        written = {str(entry.original.reward) for entry in history if entry.original}
        data = [list(map(hashed_case, cases)), MemoryHash().extend(history), sorted(written)]
        self.about = replace(
            about,
            measure="accuracy" if grader else "sensitivity",
            fingerprint=digest([data, about.scale, draw, design.orders, len(history) in self._shared[:2]], 12),
            independent={"fixed": self._independent(pasts) if pasts else 1},
            fields=tuple({name: None for e in history if e.original for name in e.original.own_fields()}),
            leaks=leaks(history),
        )

    def history(self, seed: int, k: int) -> list[Entry]:
        if self._draw == "memory" or k == len(self._history):
            return self._history
        rng = Random("history" if k in self._shared else f"history-{seed}")
        return [self._history[i] for i in sorted(rng.sample(range(len(self._history)), k))]

    def pasts(self, seed: int, k: int, cases: list[Case]) -> list[list[Entry]]:
        """At a shared size, only the few attempts of it that are most like each case."""
        if not k or (self._draw == "store" and k not in self._shared):
            return [self.history(seed, k) if k else []] * len(cases)
        return self._dealt(k)[seed][: len(cases)]

    def unrelated(self, seed: int, k: int, cases: list[Case]) -> list[list[Entry]]:
        if k not in self._shared:
            return [self._dealer(0).least_like(seed, case, k) for case in cases]
        # A whole history has no other attempts to offer, so each outcome is put beside another attempt's input.
        moved, past = [], self.history(seed, k)
        for entry, other in zip(past, Random("unrelated").sample(past, len(past)), strict=True):
            attempt = other.attempt()
            attempt.input = entry.input
            moved.append(Entry(entry.case, other.output, other.reward, attempt))
        return [moved] * len(cases)

    def written(self, entry: Entry) -> Attempt:
        return self._spelling(entry)

    def _new_dealer(self, shared_size: int) -> Dealer:
        return Dealer(self.history(0, shared_size) if shared_size else self._history, self._draw != "random")

    def _deal(self, k: int) -> dict[int, list[list[Entry]]]:
        shared = k in self._shared
        return self._dealer(k if shared else 0).deal(self._cases, min(k, HEADLINE_SIZE) if shared else k)


def _copy_of(case: Case) -> Case:
    quick = type(case) is Case
    return Case(copied(case.input), copied(case.answer), group=case.group) if quick else copied(case)


def _both(case: Case, output: Any) -> str:
    return f"the input {text(case.input)[:80]!r} and the output {text(output)[:80]!r}"

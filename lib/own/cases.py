"""A user's cases, history and grader as a task."""

import math
from collections.abc import Callable, Sequence
from numbers import Real
from random import Random
from typing import Any

import numpy as np

from ..common.calls import hashed_attempt, hashed_case
from ..common.designs import HEADLINE_SIZE, Design
from ..errors import BadInput
from ..likeness import folded, without_repeats
from ..plain import copied, digest, text
from ..source import source
from ..task import About, Attempt, Case, Entry, Scale, Task
from .deal import Dealer

Grader = Callable[[Case, Any], float]


class _Cases(Task):
    """Deals cases to the seeds, each its own for as long as they last."""

    def __init__(self, cases: Sequence[Case], grader: Grader | None, seeds: Sequence[int], hand: int) -> None:
        self._grader, self._cases = grader, {}
        deck: list[Case] = []
        for seed in seeds:
            while len(deck) < hand:  # shuffled anew each time round
                deck += Random(f"cases-{seed}-{len(deck)}").sample(cases, len(cases))
            self._cases[seed], deck = deck[:hand], deck[hand:]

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

    def _fingerprint(self, cases: Sequence[Case], history: Sequence[Attempt], *dealt_by: Any) -> str:
        return digest([list(map(hashed_case, cases)), list(map(hashed_attempt, history)), *dealt_by], 12)

    def _independent(self, memories: dict[int, list[list[int]]]) -> int:
        """How many seeds come before the first that shares a case or an attempt with an earlier one."""
        seen: set[str | int] = set()
        for n, (seed, cases) in enumerate(self._cases.items()):
            used = {folded(case.input) for case in cases} | {i for hand in memories.get(seed, ()) for i in hand}
            if seen & used:
                return n
            seen |= used
        return len(self._cases)


class OwnLoop(_Cases):
    """The agent builds its own memory: over several cases, or with `retries` over one case again and again."""

    def __init__(
        self,
        cases: Sequence[Case],
        grader: Grader,
        design: Design,
        scale: Scale,
        *,
        retry: bool,
        retries: bool,
        similar: bool,
    ) -> None:
        super().__init__(cases, grader, design.loop_seeds, 1 if retries else design.trials)
        self._repeats = retry or retries
        dealt_by = (scale, design.trials, HEADLINE_SIZE, "retries" if retries else retry, similar, source(grader))
        self.about = About(
            "own cases",
            scale=scale,
            fingerprint=self._fingerprint(cases, [], *dealt_by),
            independent={"loop": self._independent({})},
            retries=retries,
        )

    def sequence(self, seed: int, n: int) -> list[Case]:
        return self._cases[seed] * n if self.about.retries else self.questions(seed, n)

    def arrange(self, memory: list[Entry], case: Case) -> list[Entry]:
        return memory if self._repeats else without_repeats(memory, case)


class OwnHistory(_Cases):
    """Memories are drawn from a history: one a case; with `pooled`, one a seed; or the `whole` of it for all."""

    def __init__(
        self,
        cases: Sequence[Case],
        history: Sequence[Attempt],
        grader: Grader | None,
        design: Design,
        scale: Scale,
        *,
        similar: bool,
        pooled: bool,
        whole: bool,
        notes: Sequence[str],
    ) -> None:
        super().__init__(cases, grader, design.seeds, design.orders)
        self._entries = [Entry(Case(a.input), a.output, a.reward, a) for a in history]
        shared = (0, len(history)) if whole else ()
        size = max((k for k in design.sizes if k not in shared), default=0)
        size = max(size, min(HEADLINE_SIZE, len(history))) if whole else size
        self._dealer = Dealer(history, [case for hand in self._cases.values() for case in hand], similar)
        self._hands = {
            seed: [self._dealer.together(seed, hand, size)] if pooled else self._dealer.each(seed, hand, size)
            for seed, hand in self._cases.items()
        }
        deal = ["likest, with both outcomes", similar, pooled, whole, design.orders, size]
        self.about = About(
            "own cases" if grader else "own log",
            scale=scale,
            measure="accuracy" if grader else "sensitivity",
            # An edited grader starts a new series.
            fingerprint=self._fingerprint(cases, history, scale, deal, grader and source(grader)),
            independent={"fixed": 1 if whole else self._independent(self._hands)},
            notes=tuple(notes),
            shared_sizes=shared,
        )

    def seeds_with_new_memories(self) -> list[int]:
        firsts = {frozenset(hands[0]): seed for seed, hands in reversed(self._hands.items())}
        return sorted(firsts.values())

    def memories(self, seed: int, k: int, cases: list[Case]) -> list[list[Entry]]:
        if k in self.about.shared_sizes:
            return [self._entries[:k]] * len(cases)
        hands = self.nearest(seed, k)
        return hands * len(cases) if len(hands) == 1 else hands[: len(cases)]

    def nearest(self, seed: int, k: int) -> list[list[Entry]]:
        return [self._in_order(hand[:k]) for hand in self._hands[seed]]

    def unrelated(self, seed: int, k: int, cases: list[Case]) -> list[list[Entry]]:
        if k not in self.about.shared_sizes:
            return [self._in_order(self._dealer.least_like(seed, case, k)) for case in cases]
        # The whole history has no other attempts to offer, so each outcome is put beside another attempt's input.
        moved = []
        for entry, other in zip(self._entries, Random("unrelated").sample(self._entries, k), strict=True):
            attempt = other.attempt()
            attempt.input = entry.case.input
            moved.append(Entry(entry.case, other.output, other.reward, attempt))
        return [moved] * len(cases)

    def _in_order(self, places: Sequence[int]) -> list[Entry]:
        return [self._entries[i] for i in sorted(places)]


def _copy_of(case: Case) -> Case:
    quick = type(case) is Case
    return Case(copied(case.input), copied(case.answer), group=case.group) if quick else copied(case)


def _both(case: Case, output: Any) -> str:
    return f"the input {text(case.input)[:80]!r} and the output {text(output)[:80]!r}"

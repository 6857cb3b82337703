"""A user's cases, history and grader as a task."""

import math
from collections.abc import Callable, Sequence
from copy import deepcopy
from itertools import cycle, islice
from numbers import Real
from random import Random
from typing import Any

import numpy as np

from ..designs import Design
from ..errors import BadInput
from ..models.source import source
from ..plain import digest, plain, text
from ..prompts import Template
from ..task import About, Attempt, Case, Entry, Scale
from .matching import Index, folded, without_repeats

Grader = Callable[[Case, Any], float]
MOST_SEARCHED = 20_000  # attempts; a longer history is sampled first


def template(scale: Scale) -> Template:
    """For a language model that answers in free text."""
    return Template(
        system="Give the best output for the input. {explanation}If you are unsure, guess. "
        "Reply with the output alone.",
        explanation=f"Past attempts carry a reward, from {scale.worst} (the worst) to {scale.best} (the best). ",
        attempt="Input: {input} | Output: {output}{label}",
        question="{memory}\n\nGive the output for the next input.\nInput: {input} | Output:",
    )


class OwnCases:
    """Deals cases and history to the seeds, each its own for as long as they last."""

    def __init__(
        self,
        cases: Sequence[Case],
        history: Sequence[Attempt],
        grade: Grader | None,
        design: Design,
        scale: Scale,
        *,
        retry: bool,
        similar: bool,
        notes: Sequence[str],
    ) -> None:
        self._grade, self._retry, self._history = grade, retry, history
        seeds, hand = (design.seeds, design.orders) if history else (design.loop_seeds, design.trials)
        self._cases, deck = {}, list[Case]()
        for seed in seeds:
            while len(deck) < hand:  # shuffled anew each time round
                deck += Random(f"cases-{seed}-{len(deck)}").sample(cases, len(cases))
            self._cases[seed], deck = deck[:hand], deck[hand:]
        self._memories = self._deal_history(max(design.sizes), similar) if history else {}
        grader = grade and source(grade)  # an edited grader starts a new series
        dealt_by = [plain(cases), plain(history), scale, hand, max(design.sizes), retry, similar, grader]
        self.about = About(
            "own cases" if grade else "own log",
            scale=scale,
            measure="accuracy" if grade else "sensitivity",
            fingerprint=digest(dealt_by, 12),
            independent={"fixed" if history else "loop": self._independent()},
            notes=tuple(notes),
        )

    def questions(self, seed: int, n: int) -> list[Case]:
        return self._cases[seed][:n]

    sequence = questions

    def history(self, seed: int, k: int) -> list[Entry]:
        attempts = (self._history[i] for i in sorted(self._memories[seed][:k]))  # in the history's own order
        return [Entry(Case(attempt.input), attempt.output, attempt.reward) for attempt in attempts]

    def arrange(self, memory: list[Entry], case: Case) -> list[Entry]:
        return memory if self._retry or self._history else without_repeats(memory, case)

    def grade(self, case: Case, output: Any) -> float | None:
        if self._grade is None:
            return None
        shown = f"the input {text(case.input)[:80]!r} and the output {text(output)[:80]!r}"
        try:
            grade: object = self._grade(deepcopy(case), deepcopy(output))
        except Exception as error:
            raise BadInput(f"The grader raised {error!r} on {shown}.") from error
        if not isinstance(grade, Real | np.bool_) or not (math.isfinite(grade) and 0 <= float(grade) <= 1):
            raise BadInput(f"The grader must return a number from 0 to 1, but gave {grade!r} on {shown}.")
        return float(grade)

    def _deal_history(self, k: int, similar: bool) -> dict[int, list[int]]:
        """For each case in turn, the unused attempt most like it, as retrieval would pick. Rewards play no part."""
        order = Random("history").sample(range(len(self._history)), len(self._history))
        if self._retry:  # attempts at the cases themselves must survive the cut
            asked = {folded(case.input) for hand in self._cases.values() for case in hand}
            order.sort(key=lambda i: folded(self._history[i].input) not in asked)
        order = order[: max(MOST_SEARCHED, k * len(self._cases))]
        index = Index([self._history[i].input for i in order] if similar else [])
        memories: dict[int, list[int]] = {}
        unused: dict[int, None] = {}
        for seed, cases in self._cases.items():
            if len(unused) < k:
                unused = dict.fromkeys(Random(f"history-{seed}").sample(range(len(order)), len(order)))
            likeness = [index.scores(case.input) for case in cases[:k]]
            memories[seed] = []
            for scores in islice(cycle(likeness), k):
                best = max(unused, key=scores.__getitem__)
                del unused[best]
                memories[seed].append(order[best])
        return memories

    def _independent(self) -> int:
        """How many seeds come before the first that shares a case or an attempt with an earlier one."""
        seen: set[object] = set()
        for n, (seed, cases) in enumerate(self._cases.items()):
            attempts = (self._history[i] for i in self._memories.get(seed, ()))
            mine = {folded(case.input) for case in cases} | {(folded(a.input), text(a.output)) for a in attempts}
            if seen & mine:
                return n
            seen |= mine
        return len(self._cases)

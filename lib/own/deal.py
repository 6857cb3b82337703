"""The past that each case of a flip test gets, where no Memory is chosen: small, and able to teach."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..memory import Memory, Store
from ..task import Case, Entry

Ranks = NDArray[np.int64]
_LUCK = 2**20  # each rank is likeness, then use, then luck, as the digits of one number
_USES = 2**11


class Dealer:
    """Takes the attempts that a store finds most like a case, from the whole history.

    Among equally like ones it takes those that the seed already shows, then those that other seeds show least, so that
    seeds share as little as the data allow. A memory with one outcome can't teach, so the likest success and the
    likest failure are always among them.
    """

    def __init__(self, history: Sequence[Entry], similar: bool) -> None:
        self._history = history
        self._store: Store[Entry] | None = Memory().store(history) if similar else None
        rewards = np.array([entry.reward for entry in history], dtype=float)
        middle = (np.nanmin(rewards) + np.nanmax(rewards)) / 2 if np.isfinite(rewards).any() else 0
        self._outcomes = [np.flatnonzero(rewards > middle), np.flatnonzero(rewards <= middle)]

    def deal(self, cases: dict[int, list[Case]], k: int) -> dict[int, list[list[Entry]]]:
        """By seed, k attempts for each of its cases, in the history's order."""
        uses, hands = np.zeros(len(self._history), dtype=np.int64), {}
        for seed, asked in cases.items():
            luck = np.random.default_rng(seed).integers(_LUCK, size=len(uses))
            ties, shown = (_USES - 1 - np.minimum(uses, _USES - 1)) * _LUCK + luck, np.zeros(len(uses), dtype=bool)
            hands[seed] = list[list[Entry]]()
            for case in asked:
                places = self._best(self._likeness(case) + ties + shown * _LUCK * _USES, k)
                hands[seed].append([self._history[i] for i in places])
                shown[places] = True
            uses += shown
        return hands

    def least_like(self, seed: int, case: Case, k: int) -> list[Entry]:
        luck = np.random.default_rng(seed).integers(_LUCK, size=len(self._history))
        return [self._history[i] for i in self._best(luck - self._likeness(case), k)]

    def _likeness(self, case: Case) -> Ranks | int:
        return self._store.likeness(case.input) * (2 * _LUCK * _USES) if self._store else 0

    def _best(self, ranks: Ranks, k: int) -> list[int]:
        top = np.argpartition(-ranks, k - 1)[:k]
        firsts = sorted(
            (int(some[ranks[some].argmax()]) for some in self._outcomes if len(some)), key=lambda i: -ranks[i]
        )
        return sorted(list(dict.fromkeys([*firsts, *top[np.argsort(-ranks[top], kind="stable")].tolist()]))[:k])

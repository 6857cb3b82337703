"""Which attempts of a history each case is shown."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..likeness import Index
from ..task import Attempt, Case

Ranks = NDArray[np.int64]
_LUCK = 2**20  # each rank is likeness, then use, then luck, as the digits of one number
_USES = 2**11


class Dealer:
    """Picks as retrieval would: the attempts most like a case, from the whole history.

    Among equally like ones it takes those that the seed already shows, then those that other seeds show least, so that
    seeds share as little as the data allow. A memory with one outcome can't teach, so the likest success and the
    likest failure always come first.
    """

    def __init__(self, history: Sequence[Attempt], cases: Sequence[Case], similar: bool) -> None:
        self._index = Index([a.input for a in history], [case.input for case in cases] if similar else [])
        rewards = np.array([attempt.reward for attempt in history], dtype=float)
        self._high = rewards > (rewards.min() + rewards.max()) / 2
        self._uses = np.zeros(len(history), dtype=np.int64)

    def each(self, seed: int, cases: Sequence[Case], k: int) -> list[list[int]]:
        """For each case, k places in the history. The first few of them make a smaller memory."""
        ties, hands = self._ties(seed), []
        shown = np.zeros(len(ties), dtype=bool)
        for case in cases:
            hands.append(self._best(self._likeness(case) + ties + shown * _LUCK * _USES, k))
            shown[hands[-1]] = True
        self._uses += shown
        return hands

    def together(self, seed: int, cases: Sequence[Case], k: int) -> list[int]:
        """One memory for all of the cases, which take turns to choose."""
        ties, hand = self._ties(seed), list[int]()
        ranks = [self._likeness(case) + ties for case in cases[:k]]
        for turn in range(k):
            wanted = ranks[turn % len(ranks)].copy()
            if 0 < turn == k - 1 and len(set(self._high[hand])) == 1:
                wanted[self._high == self._high[hand[0]]] = -1
            wanted[hand] = -2
            hand.append(int(wanted.argmax()))
        self._uses[hand] += 1
        return hand

    def least_like(self, seed: int, case: Case, k: int) -> list[int]:
        luck = np.random.default_rng(seed).integers(_LUCK, size=len(self._uses))
        return self._best(luck - self._likeness(case), k)

    def _likeness(self, case: Case) -> Ranks:
        return self._index.scores(case.input) * (2 * _LUCK * _USES)

    def _ties(self, seed: int) -> Ranks:
        luck = np.random.default_rng(seed).integers(_LUCK, size=len(self._uses))
        unused: Ranks = _USES - 1 - np.minimum(self._uses, _USES - 1)
        return unused * _LUCK + luck

    def _best(self, ranks: Ranks, k: int) -> list[int]:
        top = np.argpartition(-ranks, k - 1)[:k]
        top = top[np.argsort(-ranks[top], kind="stable")]
        others = np.flatnonzero(self._high != self._high[top[0]])
        other = [int(others[ranks[others].argmax()])] if len(others) else []
        return list(dict.fromkeys([int(top[0]), *other, *top.tolist()]))[:k]

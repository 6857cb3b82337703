"""When a run that stops early may stop."""

from collections import Counter
from collections.abc import Hashable, Sequence
from statistics import fmean

from ..schema.rows import Row
from . import estimator
from .betting import settled
from .series import Series, final_block, grouped
from .validity import MOST_UNREADABLE
from .verdicts import judge

MOST_REPEATS = 50  # seeds in a row with no new memory: the history has run out
PATIENCE = 100  # seeds before unanswered calls may end a run as invalid: among a dozen, one is over the limit


class StopRule:
    """Is given each seed's rows in the planned order. It bets on the very differences that the verdict will."""

    def __init__(self, margin: float, fewest: int = 0) -> None:
        self.margin, self.fewest, self.done = margin, fewest, False
        self._rows: list[Row] = []
        self._differences: list[float] = []
        self._memories: set[Hashable] = set()
        self._in_a_row = 0
        self._asked, self._unanswered = Counter[str](), Counter[str]()  # by condition

    def add(self, rows: Sequence[Row]) -> None:
        for of_seed in grouped(rows, lambda row: row.seed).values():
            self._add_seed(Series.of(of_seed))
        self._asked.update(row.condition for row in rows)
        self._unanswered.update(row.condition for row in rows if row.status != "ok")
        doubtful = any(n > MOST_UNREADABLE * self._asked[name] for name, n in self._unanswered.items())
        waiting = len(self._differences) < (PATIENCE if doubtful else self.fewest)
        self.done = self._in_a_row >= MOST_REPEATS or (not waiting and self._settled())

    def _settled(self) -> bool:
        """Every case counts, which keeps their mix. Where memories recur or overlap, the wider interval must agree."""
        if not settled(self._differences, self.margin):
            return False
        gap = estimator.gap(Series.of(self._rows))
        return gap is None or judge(gap.estimate, self.margin) != "inconclusive"

    def _add_seed(self, seed: Series) -> None:
        last = final_block(seed.about, seed.info.headers[-1].design.trials)
        scored = seed.where(lambda row: row.k or row.block == last).answered()
        if gap := estimator.gap(scored):
            self._rows += scored.rows
            self._differences.append(fmean(gap.by_seed.by_seed))
            memories = set(scored.memories.values())
            again = bool(memories & self._memories)
            self._in_a_row = self._in_a_row + 1 if again else 0
            self._memories |= memories

"""When a run that stops early may stop."""

from collections import Counter
from collections.abc import Hashable, Sequence
from statistics import fmean

from ..common.rows import Row
from .betting import settled
from .estimator import paired
from .measures import outcome
from .series import Series, final_block, grouped
from .validity import MOST_UNREADABLE

MOST_REPEATS = 50  # seeds in a row with no new memory: the history has run out
PATIENCE = 100  # seeds before unanswered calls may end a run as invalid: among a dozen, one is over the limit


class StopRule:
    """Is given each seed's rows in the planned order. It bets on the very differences that the verdict will."""

    def __init__(self, margin: float) -> None:
        self.margin, self.done = margin, False
        self._differences: list[float] = []
        self._memories: set[Hashable] = set()
        self._repeats = 0
        self._asked, self._unanswered = Counter[str](), Counter[str]()  # by condition

    def add(self, rows: Sequence[Row]) -> None:
        for of_seed in grouped(rows, lambda row: row.seed).values():
            self._add_seed(Series.of(of_seed))
        self._asked.update(row.condition for row in rows)
        self._unanswered.update(row.condition for row in rows if row.status != "ok")
        doubtful = any(n > MOST_UNREADABLE * self._asked[name] for name, n in self._unanswered.items())
        waiting = doubtful and len(self._differences) < PATIENCE
        self.done = self._repeats >= MOST_REPEATS or (not waiting and settled(self._differences, self.margin))

    def _add_seed(self, seed: Series) -> None:
        last = final_block(seed.about, seed.info.headers[-1].design.trials)
        scored = seed.where(lambda row: row.k or row.block == last).answered()
        memories = set(scored.memories.values())
        if memories & self._memories:
            self._repeats += 1
        elif differences := paired(scored, "true", "flipped", outcome):
            self._differences.append(fmean(value for _, _, value in differences))
            self._memories |= memories
            self._repeats = 0

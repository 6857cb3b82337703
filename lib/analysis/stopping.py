"""This module decides when a run with stop_early=True has enough seeds."""

from collections import Counter
from collections.abc import Hashable, Sequence
from statistics import fmean

from ..schema.rows import ResultRow
from . import estimator
from .betting import is_settled
from .series import Series, final_block, group_rows
from .validity import MAX_UNANSWERED_SHARE
from .verdicts import interval_verdict

MAX_SEEDS_REUSING_MEMORIES = 50  # after this many in a row, the history has no new memories to offer
# One failed call among the first dozen is already over the limit on unanswered calls. So while that limit is exceeded,
# the run goes on to this many seeds, and doesn't end as invalid by bad luck.
MIN_SEEDS_IF_UNANSWERED = 100


class StopRule:
    """A StopRule is given each seed's calls in the planned order, and sets `done` once the run may stop.

    It stops once the interval that the verdict will use excludes 0 or lies within the `margin`, provided that
    `min_seeds` seeds have a gap. It also gives up when the history has no new memories to offer.
    """

    def __init__(self, margin: float, min_seeds: int = 0) -> None:
        self.margin = margin
        self.min_seeds = min_seeds
        self.done = False
        self._scored: list[ResultRow] = []
        self._seed_gaps: list[float] = []
        self._memories_seen: set[Hashable] = set()
        self._seeds_reusing_memories = 0  # in a row
        self._calls_by_condition = Counter[str]()
        self._unanswered_by_condition = Counter[str]()

    def add(self, rows: Sequence[ResultRow]) -> None:
        """Take the calls of one or more further seeds, and update `done`."""
        for seed_rows in group_rows(rows, lambda row: row.seed).values():
            self._add_seed(Series.of(seed_rows))
        self._calls_by_condition.update(row.condition for row in rows)
        self._unanswered_by_condition.update(row.condition for row in rows if row.status != "ok")
        min_seeds = MIN_SEEDS_IF_UNANSWERED if self._too_many_unanswered() else self.min_seeds
        if self._seeds_reusing_memories >= MAX_SEEDS_REUSING_MEMORIES:
            self.done = True
        else:
            self.done = len(self._seed_gaps) >= min_seeds and self._is_settled()

    def _too_many_unanswered(self) -> bool:
        return any(
            unanswered > MAX_UNANSWERED_SHARE * self._calls_by_condition[condition]
            for condition, unanswered in self._unanswered_by_condition.items()
        )

    def _is_settled(self) -> bool:
        if not is_settled(self._seed_gaps, self.margin):
            return False
        # The reported interval is wider if memories recur or overlap, and it must settle the verdict too.
        gap = estimator.gap(Series.of(self._scored))
        return gap is None or interval_verdict(gap.estimate, self.margin) != "inconclusive"

    def _add_seed(self, calls: Series) -> None:
        last_block = final_block(calls.about, calls.info.headers[-1].design.trials)
        scored = calls.where(lambda row: row.k or row.block == last_block).answered()
        gap = estimator.gap(scored)
        if gap is None:
            return
        # A seed counts even if its memory was seen before. Skipping it would under-represent the commonest cases.
        self._scored += scored.rows
        self._seed_gaps.append(fmean(gap.by_seed.by_seed))
        memories = set(scored.memory_clusters.values())
        if memories & self._memories_seen:
            self._seeds_reusing_memories += 1
        else:
            self._seeds_reusing_memories = 0
        self._memories_seen |= memories

"""Intervals. The seed is the unit: its questions share one rule and one memory."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy  # which loads scipy.special on first use
from numpy.typing import ArrayLike, NDArray

from .errors import BadInput

Floats = NDArray[np.float64]


class Estimate(NamedTuple):
    """In percentage points. One seed gives no interval, so `low` and `high` are then None."""

    value: float
    low: float | None
    high: float | None
    seeds: int

    @classmethod
    def of(cls, value: float, low: float, high: float, seeds: int, contrast: bool, reach: int = 1) -> "Estimate":
        """From shares of `reach`, kept to their possible range."""
        # Rounding keeps the last bit of a float from deciding which side of 0 an end is on.
        value, low, high = (
            round(100 * reach * min(max(float(x), -1 if contrast else 0), 1), 9) + 0.0 for x in (value, low, high)
        )
        return cls(value, low, high, seeds) if seeds > 1 else cls(value, None, None, seeds)

    @property
    def above_zero(self) -> bool:
        return self.low is not None and self.low > 0

    @property
    def below_zero(self) -> bool:
        return self.high is not None and self.high < 0

    @property
    def excludes_zero(self) -> bool:
        return self.above_zero or self.below_zero

    def __str__(self) -> str:
        if self.low is None or self.high is None:
            return f"{points(self.value)} (one seed, so no interval)"
        if self.low == self.high:
            return f"{points(self.value)} (the same in every seed)"
        return f"{points(self.value)} (95% interval {points(self.low)} to {points(self.high)})"


@dataclass(frozen=True)
class Sample:
    """One number a call, from 0 to 1; or, for a contrast, one paired difference a question, from -1 to 1."""

    values: Floats
    by_seed: Floats
    sampled: bool  # do the replies carry sampling noise?
    contrast: bool

    @classmethod
    def of(
        cls, values: ArrayLike, seeds: ArrayLike, *, sampled: bool, contrast: bool = False, pooled: bool = False
    ) -> "Sample":
        """Seeds weigh the same, unless `pooled`: then questions do, for rates that only some questions have."""
        calls = np.asarray(values, dtype=float)
        _, seed = np.unique(np.asarray(seeds), return_inverse=True)
        sums, counts = np.bincount(seed, calls), np.bincount(seed)
        # The usual linearisation of a ratio: these average to the pooled rate and carry its variance.
        by_seed = calls.mean() + (sums - calls.mean() * counts) / counts.mean() if pooled else sums / counts
        return cls(calls, by_seed.astype(float), sampled, contrast)

    def half_width(self, n: int, covariance: float = 0) -> float:
        """Of the calibrated 95% interval, if there were n seeds like these, with this `covariance` between any two."""
        variance = self.by_seed.var(ddof=1) / n
        if self.sampled:
            # Seeds can agree by luck. Two imagined discordant calls keep the width above zero.
            calls = len(self.values) * n / len(self.by_seed)
            variance = max(variance, (self.values.var() * calls + 2) / calls**2)
        # A kind of seed this common could be absent from all n, and be as far out as any seen.
        unseen = 1 - 0.05 ** (1 / n)
        reach = np.abs(self.by_seed).max() if self.contrast else np.ptp(self.by_seed)
        return float(max(scipy.special.stdtrit(n - 1, 0.975) * np.sqrt(variance + covariance), unseen * reach))

    def calibrated(self) -> Estimate:
        """The interval that verdicts rest on."""
        n, mean = len(self.by_seed), float(self.by_seed.mean())
        half = self.half_width(n) if n > 1 else 0
        return self._estimate(mean - half, mean + half)

    def bootstrap(self, resamples: int = 9999) -> Estimate:
        """The study's percentile bootstrap over seeds. It is too narrow on few seeds."""
        from scipy.stats import bootstrap  # slow to import

        if np.ptp(self.by_seed) == 0:
            return self._estimate(self.by_seed[0], self.by_seed[0])
        rng = np.random.default_rng(0)
        drawn = bootstrap((self.by_seed,), np.mean, n_resamples=resamples, batch=1000, method="percentile", rng=rng)
        return self._estimate(*map(float, drawn.confidence_interval))

    def seeds_for(self, half_width: float, most: int = 100_000) -> int | None:
        """Seeds needed for an interval of ± `half_width` points: a multiple of 4, and at least 8."""
        if len(self.by_seed) < 2:
            return None
        return next((n for n in range(8, most, 4) if 100 * self.half_width(n) <= half_width), None)

    def _estimate(self, low: float, high: float) -> Estimate:
        return Estimate.of(float(self.by_seed.mean()), low, high, len(self.by_seed), self.contrast)


def shared_covariance(values: Floats, memories: Sequence[Collection[Hashable]]) -> float:
    """Estimates the mean covariance of two values, where each attempt in their memories has an effect of its own.

    It is fitted as proportional to the share of attempts that the two have in common, and is 0 if those make no
    difference.
    """
    n, columns = len(values), dict[Hashable, int]()
    if n < 3 or not np.ptp(values):
        return 0
    from scipy.sparse import csr_array  # slow to import

    cells = [
        (len(memory) ** -0.5, row, columns.setdefault(attempt, len(columns)))
        for row, memory in enumerate(memories)
        for attempt in memory
    ]
    if len(cells) == len(columns):  # no attempt is shown twice
        return 0
    weights, *places = zip(*cells, strict=True)
    shown = csr_array((weights, places), shape=(n, len(columns)))
    # These are means over all pairs of different values, found without listing the pairs.
    deviations, filled, pairs = values - values.mean(), np.array([bool(memory) for memory in memories]), n * (n - 1)
    overlap = (np.sum(shown.sum(axis=0) ** 2) - filled.sum()) / pairs
    spread = (np.sum((shown.T @ shown).data ** 2) - filled.sum()) / pairs - overlap**2
    together = (np.sum((deviations @ shown) ** 2) - np.sum(deviations[filled] ** 2)) / pairs
    together += overlap * np.sum(deviations**2) / pairs
    if spread < 1e-12:
        return 0
    # The fit is noisy, and is doubled to allow for that: as it stands, an interval covers as little as 92%.
    # At most, the attempts explain all of the variance, of which the values show only what they don't share.
    return float(overlap * np.clip(2 * together / spread, 0, values.var(ddof=1) / (1 - overlap)))


def seed_interval(gaps: ArrayLike) -> Estimate:
    """The calibrated 95% interval of a mean gap, from one gap a seed, each from -1 to 1.

    For sampled replies a report also allows for the noise of single calls, so its interval can be wider.
    """
    return _one_a_seed(gaps).calibrated()


def seed_bootstrap(gaps: ArrayLike) -> Estimate:
    """The study's percentile bootstrap, from one gap a seed. It is too narrow on few seeds."""
    return _one_a_seed(gaps).bootstrap()


def _one_a_seed(gaps: ArrayLike) -> Sample:
    known = np.asarray(gaps, dtype=float)
    if known.ndim != 1 or np.isnan(known).all() or (np.abs(known) > 1 + 1e-9).any():
        raise BadInput("Give one gap for each seed, as a share from -1 to 1 and not in percent.")
    known = known[~np.isnan(known)]
    return Sample(known, known, sampled=False, contrast=True)


def points(value: float) -> str:
    """To one decimal, or to more where that would make a small figure look like none."""
    decimals = 1 if not 5e-4 <= abs(value) < 1 else 2 if abs(value) >= 0.005 else 3
    return f"{round(value, decimals) + 0.0:.{decimals}f}".replace("-", "−")

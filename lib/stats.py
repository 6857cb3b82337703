"""This module computes 95% intervals for accuracies and for differences between them.

The cases of one seed share a hidden rule and a memory, so they aren't independent. The seeds are, and so every interval
is taken over seeds.
"""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy  # this loads the slow scipy.special only on first use
from numpy.typing import ArrayLike, NDArray

from .errors import BadInput

Floats = NDArray[np.float64]

_ALPHA = 0.05  # the share of intervals that may miss the truth
_T_QUANTILE = 0.975  # of a two-sided 95% interval


class Estimate(NamedTuple):
    """An Estimate is a value with its 95% interval, in percentage points.

    Attributes:
        value: The mean over seeds.
        low: The lower end of the interval, or None if there was only one seed.
        high: The upper end of the interval, or None if there was only one seed.
        seeds: The number of seeds that the estimate is based on.
    """

    value: float
    low: float | None
    high: float | None
    seeds: int

    @classmethod
    def from_shares(
        cls, value: float, low: float, high: float, seeds: int, contrast: bool, multiplier: int = 1
    ) -> "Estimate":
        """Convert shares to an estimate in points.

        Each share is clipped to its possible range: -1 to 1 for a `contrast`, and otherwise 0 to 1. A share of 1
        becomes `multiplier` times 100 points. A difference of two gaps runs from -2 to 2, so it is given halved, with a
        `multiplier` of 2.
        """
        lowest = -1 if contrast else 0

        def to_points(share: float) -> float:
            clipped = min(max(float(share), lowest), 1)
            # Rounding stops floating-point error from deciding which side of 0 an end is on. Adding 0.0 removes a -0.0.
            return round(100 * multiplier * clipped, 9) + 0.0

        if seeds <= 1:
            return cls(to_points(value), None, None, seeds)
        return cls(to_points(value), to_points(low), to_points(high), seeds)

    @property
    def above_zero(self) -> bool:
        """Return whether the whole interval lies above 0."""
        return self.low is not None and self.low > 0

    @property
    def below_zero(self) -> bool:
        """Return whether the whole interval lies below 0."""
        return self.high is not None and self.high < 0

    @property
    def excludes_zero(self) -> bool:
        """Return whether the whole interval lies on one side of 0."""
        return self.above_zero or self.below_zero

    def __str__(self) -> str:
        if self.low is None or self.high is None:
            return f"{points(self.value)} (one seed, so no interval)"
        if self.low == self.high:
            return f"{points(self.value)} (the same in every seed)"
        return f"{points(self.value)} (95% interval {points(self.low)} to {points(self.high)})"


@dataclass(frozen=True)
class Sample:
    """A Sample holds the observations from which one estimate is computed.

    Attributes:
        values: Either each call's score, from 0 to 1, or each case's difference between two conditions, from -1 to 1.
        by_seed: The mean of those values in each seed.
        sampled: Whether the replies were sampled, so that single calls are noisy.
        contrast: Whether the values are differences between two conditions.
    """

    values: Floats
    by_seed: Floats
    sampled: bool
    contrast: bool

    @classmethod
    def from_values(
        cls, values: ArrayLike, seeds: ArrayLike, *, sampled: bool, contrast: bool = False, pooled: bool = False
    ) -> "Sample":
        """Build a sample from values and the seed of each value.

        Every seed has the same weight. With `pooled`, every value has the same weight, which suits a rate that applies
        to only some of the cases.
        """
        observed = np.asarray(values, dtype=float)
        _, seed_index = np.unique(np.asarray(seeds), return_inverse=True)
        sums = np.bincount(seed_index, observed)
        counts = np.bincount(seed_index)
        # The pooled form is the usual linearisation of a ratio: its terms have the pooled rate's mean and variance.
        by_seed = observed.mean() + (sums - observed.mean() * counts) / counts.mean() if pooled else sums / counts
        return cls(observed, by_seed.astype(float), sampled, contrast)

    def half_width(self, n: int, covariance: float = 0) -> float:
        """Return half the width of the 95% interval that n seeds like these would give, as a share.

        It is Student's t interval, widened in two situations where a few seeds would look more certain than they are.
        `covariance` is the mean covariance between two seeds, if they aren't independent.
        """
        variance = self.by_seed.var(ddof=1) / n
        if self.sampled:
            # First, seeds can agree by luck. So the variance is at least that of independent calls, with two imaginary
            # calls added that disagree with the rest.
            calls = len(self.values) * n / len(self.by_seed)
            variance = max(variance, (self.values.var() * calls + 2) / calls**2)
        t_half_width = scipy.special.stdtrit(n - 1, _T_QUANTILE) * np.sqrt(variance + covariance)
        # Second, all n seeds can miss a rare kind of seed. Allow for the commonest kind that could be missed 5% of the
        # time, and assume that it is as extreme as any seed that was seen.
        missed_share = 1 - _ALPHA ** (1 / n)
        most_extreme = np.abs(self.by_seed).max() if self.contrast else np.ptp(self.by_seed)
        return float(max(t_half_width, missed_share * most_extreme))

    def estimate(self) -> Estimate:
        """Return the mean with the 95% interval that verdicts are based on."""
        n = len(self.by_seed)
        mean = float(self.by_seed.mean())
        half_width = self.half_width(n) if n > 1 else 0
        return self._estimate(mean - half_width, mean + half_width)

    def bootstrap(self, resamples: int = 9999) -> Estimate:
        """Return the mean with the original study's bootstrap interval, which is too narrow with few seeds."""
        from scipy.stats import bootstrap  # slow to import

        if np.ptp(self.by_seed) == 0:
            return self._estimate(self.by_seed[0], self.by_seed[0])
        rng = np.random.default_rng(0)
        result = bootstrap((self.by_seed,), np.mean, n_resamples=resamples, batch=1000, method="percentile", rng=rng)
        return self._estimate(*map(float, result.confidence_interval))

    def seeds_for(self, half_width: float, limit: int = 100_000) -> int | None:
        """Return how many seeds would narrow the interval to ± `half_width` points.

        The number is a multiple of 4, which keeps the routing task's rules balanced, and at least 8. It is None if this
        sample has only one seed, or if `limit` seeds or more would be needed.
        """
        if len(self.by_seed) < 2:
            return None
        for n in range(8, limit, 4):
            if 100 * self.half_width(n) <= half_width:
                return n
        return None

    def _estimate(self, low: float, high: float) -> Estimate:
        return Estimate.from_shares(float(self.by_seed.mean()), low, high, len(self.by_seed), self.contrast)


def shared_covariance(values: Floats, memories: Sequence[Collection[Hashable]]) -> float:
    """Estimate the mean covariance between two values that arises because their memories share attempts.

    `memories[i]` holds the attempts behind `values[i]`. The covariance of a pair is modelled as proportional to their
    overlap, which is the share of attempts that they have in common. The slope is fitted by regression over all pairs.
    The result is 0 if shared attempts make no difference.
    """
    n = len(values)
    if n < 3 or not np.ptp(values):
        return 0
    from scipy.sparse import csr_array  # slow to import

    # Each memory becomes a row of length 1, so that the dot product of two rows is their overlap.
    column_of: dict[Hashable, int] = {}
    weights, rows, columns = [], [], []
    for row, memory in enumerate(memories):
        for attempt in memory:
            weights.append(len(memory) ** -0.5)
            rows.append(row)
            columns.append(column_of.setdefault(attempt, len(column_of)))
    if len(weights) == len(column_of):  # no attempt is shown twice
        return 0
    shown = csr_array((weights, (rows, columns)), shape=(n, len(column_of)))

    # These are means over all pairs of different values. Each sums over all pairs, and subtracts a value's pair with
    # itself, which avoids listing the pairs.
    deviations = values - values.mean()
    has_memory = np.array([bool(memory) for memory in memories])
    pairs = n * (n - 1)
    mean_overlap = (np.sum(shown.sum(axis=0) ** 2) - has_memory.sum()) / pairs
    overlap_variance = (np.sum((shown.T @ shown).data ** 2) - has_memory.sum()) / pairs - mean_overlap**2
    # This is the covariance between a pair's overlap and the product of its two deviations.
    overlap_covariance = (np.sum((deviations @ shown) ** 2) - np.sum(deviations[has_memory] ** 2)) / pairs
    overlap_covariance += mean_overlap * np.sum(deviations**2) / pairs
    if overlap_variance < 1e-12:
        return 0
    # The fitted slope is noisy, so it is doubled. Without that, as few as 92% of the 95% intervals hold the truth.
    slope = 2 * overlap_covariance / overlap_variance
    # At most, the attempts explain all of the variance. The observed variance is only the part that isn't shared.
    largest_slope = values.var(ddof=1) / (1 - mean_overlap)
    return float(mean_overlap * np.clip(slope, 0, largest_slope))


def seed_interval(gaps: ArrayLike) -> Estimate:
    """Return the mean gap with its 95% interval, in points. `gaps` has one gap for each seed, from -1 to 1.

    For sampled replies, a report also allows for the noise of single calls, so its interval can be wider than this one.
    """
    return _sample_of_gaps(gaps).estimate()


def seed_bootstrap(gaps: ArrayLike) -> Estimate:
    """Return the mean gap with the original study's bootstrap interval, which is too narrow with few seeds.

    `gaps` has one gap for each seed, from -1 to 1. The result is in points.
    """
    return _sample_of_gaps(gaps).bootstrap()


def _sample_of_gaps(gaps: ArrayLike) -> Sample:
    values = np.asarray(gaps, dtype=float)
    if values.ndim != 1 or np.isnan(values).all() or (np.abs(values) > 1 + 1e-9).any():
        raise BadInput("Give one gap for each seed, as a share from -1 to 1. If yours are in percent, divide by 100.")
    values = values[~np.isnan(values)]
    return Sample(values, values, sampled=False, contrast=True)


def points(value: float) -> str:
    """Format percentage points with one decimal. A value below 1 gets more decimals, so that it doesn't look like 0."""
    if 0.005 <= abs(value) < 1:
        decimals = 2
    elif 0.0005 <= abs(value) < 0.005:
        decimals = 3
    else:
        decimals = 1
    rounded = round(value, decimals) + 0.0  # adding 0.0 turns -0.0 into 0.0
    return f"{rounded:.{decimals}f}".replace("-", "−")

"""This module turns one value for each case into a mean with a 95% interval: the gap, the lift and other estimates.

Cases are not independent. Those of one seed share a rule and a memory, and on a user's data different seeds can share
a memory or an input too. So an interval is computed for each way of clustering the cases, and the widest is reported.
"""

from collections.abc import Collection, Hashable, Iterable, Sequence
from functools import cached_property
from typing import Self

import numpy as np
import scipy

from ..conditions import NO_MEMORY, REPEAT
from ..schema.rows import ResultRow
from ..stats import Estimate, Floats, Sample, shared_covariance
from . import betting
from .controls import store_pair_gaps
from .measures import Measure, answer_changed, gap_between, score
from .series import RowPair, SeedAndTrial, Series, seed_and_trial

CaseValue = tuple[int, int, float]  # a seed, a trial, and the value measured on that case

_WHOLE_RANGE = 2  # a half-width that covers every possible value, from -1 to 1
_MOSTLY_NEW_CASES = 0.98  # if this share of a loop's cases are new, the repeated ones can't distort the lift
_NORMAL_95 = 1.96


class Measurement:
    """A Measurement holds one value for each case, and estimates their mean.

    `seeds` gives each value's seed. Each of `clusterings` gives each value a cluster id, such as the memory it was
    shown. The options are:

    - `sampled`: each value comes from a single sampled reply, and so carries sampling noise.
    - `contrast`: the values are differences, from -1 to 1. Otherwise they lie from 0 to 1.
    - `pooled`: every case has the same weight. Otherwise every seed has. (The scope "pooled" is unrelated.)
    - `stopped_early`: the run stopped once its result was settled, and the seeds are in the order in which they ran.
    - `reach`: the largest possible size of a value, which is 2 for a difference of two gaps.
    - `attempts`: the attempts in each value's memory, if different memories can have some in common.
    """

    def __init__(
        self,
        values: Sequence[float],
        seeds: Sequence[int],
        *clusterings: Sequence[Hashable],
        sampled: bool,
        contrast: bool = False,
        pooled: bool = False,
        stopped_early: bool = False,
        reach: int = 1,
        attempts: Sequence[Collection[Hashable]] = (),
    ) -> None:
        scaled = np.array(values, float) / reach
        self.by_seed = Sample.from_values(scaled, seeds, sampled=sampled, contrast=contrast, pooled=pooled)
        self.seeds = len(self.by_seed.by_seed)
        self.cases = len(values)
        # Clusters that each lie within one seed add nothing to the clustering by seed.
        self._by_cluster = [
            Sample.from_values(scaled, as_numbers(ids), sampled=sampled, contrast=contrast, pooled=True)
            for ids in clusterings
            if crosses(ids, seeds)
        ]
        self._stopped_early = stopped_early
        self._reach = reach
        self._attempts = attempts

    @cached_property
    def estimate(self) -> Estimate:
        """Return the mean with its interval. Its `seeds` counts independent units, such as distinct memories."""
        seed_means = self.by_seed.by_seed
        mean = float(seed_means.mean())
        units = min(len(sample.by_seed) for sample in (self.by_seed, *self._by_cluster))
        low, high = self._betting_interval() if self._stopped_early else (mean, mean)
        for half_width in self._half_widths(units):
            low, high = min(low, mean - half_width), max(high, mean + half_width)
        value = min(max(mean, low), high)  # the mean can lie just outside a betting interval
        return Estimate.from_shares(value, low, high, units, self.by_seed.contrast, self._reach)

    def _betting_interval(self) -> tuple[float, float]:
        seed_means = self.by_seed.by_seed
        if self.by_seed.contrast:
            return betting.betting_interval(seed_means)
        low, high = betting.betting_interval(2 * seed_means - 1)  # it takes values from -1 to 1
        return (low + 1) / 2, (high + 1) / 2

    def _half_widths(self, units: int) -> list[float]:
        """Return the half-width of the interval for each way in which the cases depend on each other."""
        if units < 2:
            return []
        if self._by_cluster and units == 2:
            # All cases of one memory move together, so two memories agree by luck too often to bound anything.
            return [_WHOLE_RANGE]
        samples = list(self._by_cluster)
        if not self._stopped_early:  # otherwise the betting interval takes the place of this one
            samples.append(self.by_seed)
        half_widths = [sample.half_width(len(sample.by_seed)) for sample in samples]
        if self._attempts and (covariance := shared_covariance(self.by_seed.values, self._attempts)):
            half_widths.append(self.by_seed.half_width(self.seeds, covariance))
        return half_widths


def measure_mean(
    values: Sequence[CaseValue],
    *sources: Series,
    from_replies: bool = True,
    contrast: bool = False,
    pooled: bool = False,
    reach: int = 1,
) -> Measurement | None:
    """Return the Measurement of these values, clustered like the calls that they come from, or None if there are none.

    Each of `sources` holds calls at one place. Set `from_replies=False` for values that don't depend on the model's
    replies, such as the best possible accuracy: they have no sampling noise, and didn't decide when the run stopped.
    The other options are those of Measurement.
    """
    if not values:
        return None
    cases = [(seed, trial) for seed, trial, _ in values]
    clusterings = []
    for series in sources:
        for cluster_ids in (series.memory_clusters, series.input_clusters):
            if cluster_ids:
                # A case without an id is clustered with the other such cases of its seed.
                clusterings.append([cluster_ids.get((seed, trial), (seed,)) for seed, trial in cases])
    attempts: list[Collection[Hashable]] = []
    if picks_from_one_history(sources[0]):
        memories = (sources[0].memory_clusters.get(case) for case in cases)
        attempts = [memory if isinstance(memory, frozenset) else () for memory in memories]
    return Measurement(
        [value for _, _, value in values],
        [seed for seed, _ in cases],
        *clusterings,
        sampled=from_replies and any(series.sampled for series in sources),
        stopped_early=from_replies and any(series.info.stop_early for series in sources),
        contrast=contrast,
        pooled=pooled,
        reach=reach,
        attempts=attempts,
    )


def picks_from_one_history(series: Series) -> bool:
    """Return whether the test picked each case's memory from one common history, so that memories can overlap.

    This is false for a Memory that the user chose, whose result is only claimed for the history that it was given.
    """
    size = series.rows[0].k if series.rows else None
    about = series.about
    seeds_reuse_the_data = (
        about.independent_seeds.get("fixed") == 1
    )  # the data are enough for only one independent seed
    return bool(size) and size not in about.shared_sizes and seeds_reuse_the_data


def case_values(rows: Iterable[ResultRow], measure: Measure = score) -> list[CaseValue]:
    """Measure each call, and skip those to which the measure doesn't apply."""
    return [(row.seed, row.trial, value) for row in rows if (value := measure(row)) is not None]


def paired_differences(pairs: Iterable[RowPair], measure: Measure = score) -> list[CaseValue]:
    """Return the first call's measure minus the second's, for each pair in which both can be measured."""
    differences = []
    for first, second in pairs:
        first_value, second_value = measure(first), measure(second)
        if first_value is not None and second_value is not None:
            differences.append((first.seed, first.trial, first_value - second_value))
    return differences


def condition_mean(
    series: Series, condition: str | None, measure: Measure = score, *, from_replies: bool = True, pooled: bool = False
) -> Measurement | None:
    """Measure the mean under one condition, or with None under all of them. By default this is the accuracy."""
    rows = series.rows if condition is None else series.under(condition)
    return measure_mean(case_values(rows, measure), series, from_replies=from_replies, pooled=pooled)


def contrast(series: Series, first: str, second: str) -> Measurement | None:
    """Measure accuracy under the first condition minus accuracy under the second, on the same cases."""
    return measure_mean(paired_differences(series.pairs(first, second)), series, contrast=True)


def gap(series: Series) -> Measurement | None:
    """Measure the outcome with true labels minus the outcome with flipped labels, at one place."""
    if further_pairs := store_pair_gaps(series):
        # Stores built from the same attempts answer differently, so each pair of stores counts as one seed.
        pair_numbers, differences = zip(*further_pairs, strict=True)
        return Measurement(differences, pair_numbers, sampled=True, contrast=True)
    values = []
    for true, flipped in series.pairs():
        if (difference := gap_between(true, flipped)) is not None:
            values.append((true.seed, true.trial, difference))
    return measure_mean(values, series, contrast=True)


def lift(series: Series, whole: Series, condition: str = "true") -> Measurement | None:
    """Measure accuracy under `condition` minus accuracy with no memory. `series` is one place of the `whole` series."""
    differences = paired_differences(series.no_memory_pairs(whole, condition))
    if differences and store_pair_gaps(series):
        # All cases were asked of one store and share its luck, so they count as one seed, which gives no interval.
        one_seed = [0] * len(differences)
        return Measurement([value for _, _, value in differences], one_seed, sampled=True, contrast=True)
    return measure_mean(differences, series, contrast=True)


def lift_on_first_occurrences(series: Series) -> Measurement | None:
    """Measure a loop's lift on the first occurrence of each input, since the agent may memorise repeated ones.

    Return None if at most 2% of the cases are repeats.
    """
    pairs = _loop_pairs_with_no_memory(series)
    first_occurrences: dict[tuple[int, Hashable], RowPair] = {}
    for true, no_memory in pairs:
        input_id = series.input_clusters.get(seed_and_trial(true), true.trial)
        first_occurrences.setdefault((true.seed, input_id), (true, no_memory))
    if len(first_occurrences) >= _MOSTLY_NEW_CASES * len(pairs):
        return None
    return measure_mean(paired_differences(first_occurrences.values()), series, contrast=True)


class TrialCount(int):
    """TrialCount is a number of trials that also has the `low` and `high` ends of its 95% interval.

    An end is None if the run had only one seed, or was too short to show it.
    """

    low: int | None = None
    high: int | None = None

    @property
    def value(self) -> int:
        """Return the number as a plain int."""
        return int(self)

    def with_interval(self, low: int | None, high: int | None) -> Self:
        """Set the interval, and return this number."""
        self.low, self.high = low, high
        return self


def break_even(series: Series) -> TrialCount | None:
    """Return the number of trials after which a loop has more right answers with memory than without, and stays ahead.

    The interval comes from the 95% band around that lead: its ends are where the band's two edges get ahead for good.
    """
    differences = paired_differences(_loop_pairs_with_no_memory(series))
    if not differences:
        return None
    seeds, trials, values = zip(*differences, strict=True)
    seed_count = len(set(seeds))
    gains = np.zeros((seed_count, max(trials) + 1))
    gains[as_numbers(seeds), trials] = values
    leads = gains.cumsum(axis=1)
    mean_lead = leads.mean(axis=0)
    trials_needed = _trials_until_ahead(mean_lead)
    if trials_needed is None:
        return None
    if seed_count < 2:
        return TrialCount(trials_needed)
    between_seeds = scipy.special.stdtrit(seed_count - 1, 0.975) * leads.std(axis=0, ddof=1) / np.sqrt(seed_count)
    # Seeds that meet the cases in the same order can agree exactly, so the noise of single trials sets a minimum.
    between_trials = _NORMAL_95 * np.sqrt(np.cumsum(gains.mean(axis=0) ** 2))
    half_width = np.maximum(between_seeds, between_trials)
    earliest, latest = _trials_until_ahead(mean_lead + half_width), _trials_until_ahead(mean_lead - half_width)
    return TrialCount(trials_needed).with_interval(earliest, latest)


def _trials_until_ahead(leads: Floats) -> int | None:
    """Return the first trial, counted from 1, from which the lead stays positive. None if it doesn't end positive."""
    ahead = leads > 1e-9
    if not ahead[-1]:
        return None
    last_index_behind = int(np.flatnonzero(~ahead).max(initial=-1))
    first_index_ahead = last_index_behind + 1
    return first_index_ahead + 1


def _loop_pairs_with_no_memory(series: Series) -> list[RowPair]:
    return series.where(lambda row: row.k is None).pairs("true", NO_MEMORY)


def answer_change_rates(series: Series) -> dict[str, Measurement | None]:
    """Measure how often answers change, for a run that has no grader.

    "changed" is the rate under a flip. If the true condition was asked twice, "changed_by_itself" is the rate between
    those identical calls, and "sensitivity" is the first rate minus the second.
    """

    def changes_from_true(condition: str) -> dict[SeedAndTrial, float]:
        pairs = series.pairs("true", condition)
        return {seed_and_trial(true): float(answer_changed(true, other)) for true, other in pairs}

    by_flip, by_repeat = changes_from_true("flipped"), changes_from_true(REPEAT)
    if not by_repeat:
        return {"changed": measure_mean([(*case, change) for case, change in by_flip.items()], series)}
    cases = [case for case in by_flip if case in by_repeat]
    excess = [(*case, by_flip[case] - by_repeat[case]) for case in cases]
    return {
        "changed": measure_mean([(*case, by_flip[case]) for case in cases], series),
        "changed_by_itself": measure_mean([(*case, by_repeat[case]) for case in cases], series),
        "sensitivity": measure_mean(excess, series, contrast=True),
    }


def crosses(clusters: Sequence[Hashable], others: Sequence[Hashable]) -> bool:
    """Given two cluster ids for each value, return whether any of `clusters` has values in several of `others`."""
    return len(set(zip(clusters, others, strict=True))) > len(set(clusters))


def as_numbers(ids: Iterable[Hashable]) -> list[int]:
    """Replace each id by a number, counting from 0 in order of first appearance. Equal ids get the same number."""
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(each, len(numbers)) for each in ids]

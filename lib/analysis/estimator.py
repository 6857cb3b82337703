"""From a value for each question to an estimate with its interval. Every number with an interval is made here."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy

from ..conditions import NO_MEMORY, REPEAT
from ..schema.rows import Row
from ..stats import Estimate, Floats, Sample, shared_covariance
from . import betting
from .controls import pairs_of_stores
from .measures import Measure, answer_changed, gap_between, score
from .series import Series

Value = tuple[int, int, float]  # of one seed and trial


class Measurement:
    """`units` are the seed of each value, and then the memories that it rests on. `kind` is as for a Sample.

    A difference of two gaps has a `reach` of 2. Where a run stopped `early`, its seeds are in the planned order.
    """

    def __init__(
        self, values: Sequence[float], *units: Sequence[Any], early: bool = False, reach: int = 1, **kind: bool
    ) -> None:
        seeds, *memories = units
        shares, pooled = np.array(values, float) / reach, kind | {"pooled": True}
        self.by_seed, self.early, self.reach = Sample.of(shares, seeds, **kind), early, reach
        self.by_memory = [Sample.of(shares, numbered(shown), **pooled) for shown in memories if spans(shown, seeds)]
        self.seeds, self.questions = len(self.by_seed.by_seed), len(values)
        self.attempts: Sequence[Collection[Hashable]] = ()  # behind each value, where memories may overlap

    @cached_property
    def estimate(self) -> Estimate:
        """Its `seeds` is the number of independent units: fewer than were run, where memories recur."""
        means, contrast, samples = self.by_seed.by_seed, self.by_seed.contrast, [self.by_seed, *self.by_memory]
        units = min(len(sample.by_seed) for sample in samples)
        low = high = mean = float(means.mean())
        if self.early:
            samples = self.by_memory
            low, high = betting.interval(means if contrast else 2 * means - 1)
            low, high = (low, high) if contrast else ((low + 1) / 2, (high + 1) / 2)
        if samples and units > 1:
            # All of a memory's cases move together, so two memories agree by luck too often.
            half = 2 if self.by_memory and units == 2 else max(each.half_width(len(each.by_seed)) for each in samples)
            low, high = min(low, mean - half), max(high, mean + half)
        if self.attempts and units > 1 and (covariance := shared_covariance(self.by_seed.values, self.attempts)):
            half = self.by_seed.half_width(self.seeds, covariance)
            low, high = min(low, mean - half), max(high, mean + half)
        return Estimate.of(min(max(mean, low), high), low, high, units, contrast, self.reach)


def measured(values: Sequence[Value], *basis: Series, of_replies: bool = True, **how: Any) -> Measurement | None:
    """`basis` holds the rows, at one place, that the values come from. `how` is for the Measurement.

    What isn't `of_replies` carries no sampling noise, and had no say in when a run stopped.
    """
    if not values:
        return None
    seeds, _, numbers = zip(*values, strict=True)
    units = [unit for series in basis for unit in (series.memories, series.repeats) if unit]
    memories = [[unit.get((seed, trial), (seed,)) for seed, trial, _ in values] for unit in units]
    sampled = of_replies and any(series.sampled for series in basis)
    early = of_replies and any(series.info.stop_early for series in basis)
    measurement = Measurement(numbers, seeds, *memories, sampled=sampled, early=early, **how)
    if picks_from_one_history(basis[0]):
        shown = (basis[0].memories.get((seed, trial)) for seed, trial, _ in values)
        measurement.attempts = [memory if isinstance(memory, frozenset) else () for memory in shown]
    return measurement


def picks_from_one_history(series: Series) -> bool:
    """Did the test itself pick each case's attempts from one history? A chosen Memory is judged on just that one."""
    about, k = series.about, series.rows[0].k if series.rows else None
    return bool(k) and k not in about.shared_sizes and about.independent.get("fixed") == 1


def values_of(rows: Iterable[Row], measure: Measure = score) -> list[Value]:
    return [(row.seed, row.trial, value) for row in rows if (value := measure(row)) is not None]


def paired(pairs: Iterable[tuple[Row, Row]], measure: Measure = score) -> list[Value]:
    """First minus second."""
    both = ((row, measure(row), measure(twin)) for row, twin in pairs)
    return [(row.seed, row.trial, a - b) for row, a, b in both if a is not None and b is not None]


def level(series: Series, condition: str | None, measure: Measure = score, **how: bool) -> Measurement | None:
    """The mean of a measure, under one condition or all."""
    return measured(values_of(series.rows if condition is None else series.under(condition), measure), series, **how)


def contrast(series: Series, first: str, second: str) -> Measurement | None:
    return measured(paired(series.pairs(first, second)), series, contrast=True)


def lift(series: Series, whole: Series, condition: str = "true") -> Measurement | None:
    """True labels minus no memory, on the questions at one place of the `whole` series."""
    leads = paired(series.unaided(whole, condition))
    if leads and pairs_of_stores(series):  # all share one store's luck
        return Measurement([lead for *_, lead in leads], [0] * len(leads), sampled=True, contrast=True)
    return measured(leads, series, contrast=True)


def lift_on_new(series: Series) -> Measurement | None:
    """Where over 2% of a loop's cases have come before, the lift on first sightings. The rest may be memorised."""
    pairs = series.where(lambda row: row.k is None).pairs("true", NO_MEMORY)
    firsts: dict[tuple[int, Hashable], tuple[Row, Row]] = {}
    for true, unaided in pairs:
        firsts.setdefault((true.seed, series.repeats.get((true.seed, true.trial), true.trial)), (true, unaided))
    return measured(paired(firsts.values()), series, contrast=True) if len(firsts) < 0.98 * len(pairs) else None


class Trials(int):
    """A number of trials, with its 95% interval. An end is None where the run was too short, or had one seed."""

    low: int | None = None
    high: int | None = None

    @property
    def value(self) -> int:
        return int(self)

    def within(self, low: int | None, high: int | None) -> Self:
        self.low, self.high = low, high
        return self


def break_even(series: Series) -> Trials | None:
    """The trials of a loop after which it has got more right with its memory than without, and stays ahead.

    Its interval is where the two ends of the interval of that lead, over the seeds, get ahead for good.
    """
    leads = paired(series.where(lambda row: row.k is None).pairs("true", NO_MEMORY))
    if not leads:
        return None
    seeds, trials, values = zip(*leads, strict=True)
    by_seed = np.zeros((len(set(seeds)), max(trials) + 1))
    by_seed[numbered(seeds), trials] = values
    totals, n = by_seed.cumsum(axis=1), len(by_seed)
    if (value := _ahead_from(totals.mean(axis=0))) is None or n < 2:
        return None if value is None else Trials(value)
    # Seeds that meet the cases in one order can agree exactly, so the luck of single trials sets a floor.
    by_trial = 1.96 * np.sqrt(np.cumsum(by_seed.mean(axis=0) ** 2))
    half = np.maximum(scipy.special.stdtrit(n - 1, 0.975) * totals.std(axis=0, ddof=1) / np.sqrt(n), by_trial)
    return Trials(value).within(_ahead_from(totals.mean(axis=0) + half), _ahead_from(totals.mean(axis=0) - half))


def _ahead_from(leads: Floats) -> int | None:
    ahead = leads > 1e-9
    return int(np.flatnonzero(~ahead).max(initial=-1)) + 2 if ahead[-1] else None


def gap(series: Series) -> Measurement | None:
    """True minus flipped at one place."""
    if pairs := pairs_of_stores(series):  # the store is the unit
        numbers, differences = zip(*pairs, strict=True)
        return Measurement(differences, numbers, sampled=True, contrast=True)
    values = [(row.seed, row.trial, d) for row, twin in series.pairs() if (d := gap_between(row, twin)) is not None]
    return measured(values, series, contrast=True)


def changes(series: Series) -> dict[str, Measurement | None]:
    """How often answers differ under a flip, between two identical runs, and the first beyond the second."""
    flip, again = (
        {(row.seed, row.trial): float(answer_changed(row, twin)) for row, twin in series.pairs("true", name)}
        for name in ("flipped", REPEAT)
    )
    asked = [at for at in flip if at in again or not again]
    changed = {"changed": measured([(*at, flip[at]) for at in asked], series)}
    if again:
        changed["changed_by_itself"] = measured([(*at, again[at]) for at in asked], series)
        changed["sensitivity"] = measured([(*at, flip[at] - again[at]) for at in asked], series, contrast=True)
    return changed


def spans(units: Sequence[Hashable], others: Sequence[Hashable]) -> bool:
    """Whether any of these units reaches into more than one of the others."""
    return len(set(zip(units, others, strict=True))) > len(set(units))


def numbered(memories: Iterable[Hashable]) -> list[int]:
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(memory, len(numbers)) for memory in memories]

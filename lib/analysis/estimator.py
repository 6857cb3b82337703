"""From a value for each question to an estimate with its interval. Every number with an interval is made here."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..common.rows import Row
from ..conditions import NO_MEMORY, REPEAT
from ..stats import Estimate, Floats, Sample
from . import betting
from .controls import pairs_of_stores
from .measures import Measure, answer_changed, leaning_between, outcome, score
from .series import Series

Value = tuple[int, int, float]  # of one seed and trial


@dataclass(frozen=True)
class Measurement:
    by_seed: Sample
    by_memory: Sequence[Sample] = ()  # only where a memory recurs in several seeds
    in_order: Floats | None = None  # only where the run stopped early: each seed's mean, in the planned order
    reach: int = 1

    @property
    def seeds(self) -> int:
        return len(self.by_seed.by_seed)

    @property
    def questions(self) -> int:
        return len(self.by_seed.values)

    @cached_property
    def estimate(self) -> Estimate:
        """Its `seeds` is the number of independent units: fewer than were run, where memories recur."""
        mean = float(self.by_seed.by_seed.mean())
        samples = [self.by_seed, *self.by_memory]
        units = min(len(sample.by_seed) for sample in samples)
        low, high = mean, mean
        if self.in_order is not None:
            samples = samples[1:]
            low, high = betting.interval(self.in_order if self.by_seed.contrast else 2 * self.in_order - 1)
            low, high = (low, high) if self.by_seed.contrast else ((low + 1) / 2, (high + 1) / 2)
        if samples and units > 1:
            # All of a memory's cases move together, so two memories agree by luck too often.
            half = 2 if self.by_memory and units == 2 else max(each.half_width(len(each.by_seed)) for each in samples)
            low, high = min(low, mean - half), max(high, mean + half)
        mean = min(max(mean, low), high)
        return Estimate.of(mean, low, high, units, self.by_seed.contrast, self.reach)


def measured(
    values: Sequence[Value],
    *basis: Series,
    contrast: bool = False,
    pooled: bool = False,
    of_replies: bool = True,
    reach: int = 1,
    as_shown: bool = False,
) -> Measurement | None:
    """`basis` holds the rows, at one place, that the values come from. A difference of two gaps has a `reach` of 2.

    What isn't `of_replies` carries no sampling noise, and had no say in when a run stopped. `as_shown` counts
    a memory once even where a Memory picked it from one history.
    """
    if not values:
        return None
    seeds, numbers = [seed for seed, _, _ in values], np.array([value for _, _, value in values], float) / reach
    sampled = of_replies and any(series.sampled for series in basis)
    by_seed = Sample.of(numbers, seeds, sampled=sampled, contrast=contrast, pooled=pooled)
    units = [series.shown if as_shown and series.about.memory else series.memories for series in basis]
    memories = [[unit.get((seed, trial), (seed,)) for seed, trial, _ in values] for unit in units]
    recurring = [shown for shown in memories if len(set(zip(shown, seeds, strict=True))) > len(set(shown))]
    by_memory = [
        Sample.of(numbers, _numbered(shown), sampled=sampled, contrast=contrast, pooled=True) for shown in recurring
    ]
    early = of_replies and any(series.info.stop_early for series in basis)
    return Measurement(by_seed, by_memory, by_seed.by_seed if early else None, reach)  # seeds are planned in order


def values_of(rows: Iterable[Row], measure: Measure = score) -> list[Value]:
    return [(row.seed, row.trial, value) for row in rows if (value := measure(row)) is not None]


def paired(pairs: Iterable[tuple[Row, Row]], measure: Measure = score) -> list[Value]:
    """First minus second."""
    both = ((row, measure(row), measure(twin)) for row, twin in pairs)
    return [(row.seed, row.trial, a - b) for row, a, b in both if a is not None and b is not None]


def accuracy(series: Series, condition: str) -> Measurement | None:
    return measured(values_of(series.under(condition)), series)


def contrast(series: Series, first: str, second: str) -> Measurement | None:
    return measured(paired(series.pairs(first, second)), series, contrast=True)


def lift(series: Series, whole: Series, condition: str = "true") -> Measurement | None:
    """True labels minus no memory, on the questions at one place of the `whole` series."""
    leads = paired(series.unaided(whole, condition))
    if leads and pairs_of_stores(series):  # all share one store's luck
        return Measurement(Sample.of([lead for *_, lead in leads], [0] * len(leads), sampled=True, contrast=True))
    return measured(leads, series, contrast=True)


def break_even(series: Series) -> int | None:
    """The trials of a loop after which it has got more right with its memory than without, and stays ahead."""
    leads = paired(series.where(lambda row: row.k is None).pairs("true", NO_MEMORY))
    ahead = np.cumsum(np.bincount([trial for _, trial, _ in leads], [lead for _, _, lead in leads])) > 1e-9
    return int(np.flatnonzero(~ahead).max(initial=-1)) + 2 if len(leads) and ahead[-1] else None


def gap(series: Series) -> Measurement | None:
    """True minus flipped at one place: in accuracy, or without right answers in leaning."""
    if pairs := pairs_of_stores(series):  # the store is the unit
        numbers, differences = zip(*pairs, strict=True)
        return Measurement(Sample.of(differences, numbers, sampled=True, contrast=True))
    if series.filtered and not series.graded:  # the two memories differ, so both answers are held against both
        values = [(true.seed, true.trial, leaning_between(true, flipped)) for true, flipped in series.pairs()]
    else:
        values = paired(series.pairs(), outcome)
    return measured(values, series, contrast=True, as_shown=True)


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


def _numbered(memories: Sequence[Hashable]) -> list[int]:
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(memory, len(numbers)) for memory in memories]

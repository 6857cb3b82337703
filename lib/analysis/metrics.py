"""This module builds the table of metrics, which has a row for each estimate that a report or a figure can show.

`scores`, `gaps` and `estimate` are for analyses of your own: they give values by seed and trial, and an interval for
any combination of those. docs/method.md defines each metric.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from operator import attrgetter
from statistics import fmean
from typing import Any, NamedTuple

import pandas as pd

from ..conditions import NO_MEMORY
from ..conversions import gc_paused
from ..errors import BadInput
from ..schema.rows import ResultRow
from ..stats import Estimate
from . import estimator, measures
from .behaviour import HABITS, habit_measures
from .estimator import CaseValue, Measurement, case_values, condition_mean, measure_mean, paired_differences
from .measures import Measure
from .series import IDENTITY, Place, Series, each_series, group_rows, one_series

# Each of these metrics is the accuracy under the first condition minus that under the second, and together they make
# up the gap. The condition "none" shows the attempts without labels, whereas NO_MEMORY shows no attempts.
CONTRASTS = {"help": ("true", "none"), "harm": ("none", "flipped")}
MINUS_TRUE = "minus_true"  # accuracy under a condition minus accuracy with true labels
# These conditions need no MINUS_TRUE, since the gap, the help and the lift already compare them with true labels.
_ALREADY_COMPARED = ("true", "flipped", "none", NO_MEMORY)
# Each of these metrics is a best possible accuracy, measured on the memories of one condition.
CEILINGS = {
    "ceiling": ("true", measures.best_possible),
    "ceiling_one_to_one": ("true", measures.best_possible_one_to_one),
    "elimination": ("failure_only", measures.best_possible),  # failures can only rule answers out
}
UNANSWERED = ("unreadable", "refused", "cut_off", "failed")  # the statuses of calls that gave no answer
BOOTSTRAPPED = ("accuracy", "gap", "lift", *CONTRASTS, MINUS_TRUE)
_COLUMNS = [
    *IDENTITY,
    *("experiment", "scope", "metric", "condition", "k", "block"),
    *Estimate._fields,
    *("n", "bootstrap_low", "bootstrap_high"),
]


class _LazyMetric(NamedTuple):
    """This is a metric that applies to some calls. It is computed only if the caller wants it."""

    name: str
    condition: str | None
    compute: Callable[[], Measurement | None]


@gc_paused()
def metrics_table(
    all_series: Iterable[Series], names: Collection[str] | None = None, bootstrap: bool = True
) -> pd.DataFrame:
    """Tabulate the metrics in percentage points, each with its 95% interval. `names` selects some of them.

    With `bootstrap`, accuracy and the contrasts also get the original study's bootstrap interval, as does any habit
    that is listed in `names`.
    """
    bootstrapped = set()
    if bootstrap:
        named_habits = HABITS.keys() & set(names or ())
        bootstrapped = {*BOOTSTRAPPED, *named_habits}
    rows = []
    for series in all_series:
        for location, metric in _available_metrics(series):
            if names is not None and metric.name not in names:
                continue
            if measurement := metric.compute():
                numbers = _numeric_columns(measurement, bootstrap=metric.name in bootstrapped)
                rows.append(location | {"metric": metric.name, "condition": metric.condition} | numbers)
    return pd.DataFrame(rows, columns=_COLUMNS).astype({"k": "Int64", "block": "Int64"})


def seed_means(table: pd.DataFrame) -> pd.DataFrame:
    """Tabulate accuracy in percent for each series, place, condition and seed."""
    means = []
    for series in each_series(table):
        if not series.graded:
            continue
        for place, calls in series.answered().places().items():
            for (condition, seed), rows in group_rows(calls.rows, lambda row: (row.condition, row.seed)).items():
                accuracy = 100 * fmean(row.score or 0 for row in rows)
                means.append((*series.identity.values(), *place, condition, seed, accuracy))
    columns = [*IDENTITY, *Place._fields, "condition", "seed", "value"]
    return pd.DataFrame(means, columns=columns).astype({"k": "Int64", "block": "Int64"})


def scores(table: pd.DataFrame, condition: str, measure: Measure = measures.score) -> pd.Series:
    """Return the scores under one condition, indexed by seed and trial.

    The table must hold one series, and either one memory size or a loop.
    """
    return _index_by_case(case_values(one_series(table).answered().under(condition), measure))


def gaps(table: pd.DataFrame, measure: Measure = measures.score) -> pd.Series:
    """Return the score with true labels minus that with flipped labels, indexed as by `scores`."""
    return _index_by_case(paired_differences(one_series(table).answered().pairs(), measure))


def estimate(values: pd.Series, *tables: pd.DataFrame, reach: int = 1, contrast: bool = True) -> Estimate:
    """Estimate the mean of values that are indexed by seed and trial, and were computed from these tables.

    `reach` is the largest possible size of a value, which is 2 for a difference of two gaps. Set `contrast=False` for
    values that can't be negative.
    """
    known = values.dropna().sort_index()
    by_case = [(seed, trial, value) for (seed, trial), value in zip(known.index, known, strict=True)]
    measurement = measure_mean(by_case, *map(one_series, tables), contrast=contrast, reach=reach)
    if measurement is None:
        raise BadInput("There is nothing to estimate, because no case was answered in all of the compared conditions.")
    return measurement.estimate


def _available_metrics(series: Series) -> Iterator[tuple[dict[str, Any], _LazyMetric]]:
    """Yield every metric that applies to the series, with the columns that say which calls it describes."""
    answered = series.answered()
    no_memory = answered.where(lambda row: row.k == 0)
    for location, calls in _split_by_place_and_scope(answered):
        for metric in _result_metrics(calls, no_memory):
            yield location, metric
    for location, calls in _split_by_place_and_scope(series):
        for metric in _reply_quality_metrics(calls):
            yield location, metric


def _split_by_place_and_scope(series: Series) -> Iterator[tuple[dict[str, Any], Series]]:
    for place, at_place in series.places().items():
        for scope, calls in at_place.scopes():
            yield series.identity | place._asdict() | {"scope": scope}, calls


def _result_metrics(calls: Series, no_memory: Series) -> Iterator[_LazyMetric]:
    """Yield the metrics of what the model answered at one place."""
    yield _LazyMetric("gap", None, partial(estimator.gap, calls))
    if not calls.graded:
        changes = estimator.answer_change_rates(calls)
        for name in changes:
            yield _LazyMetric(name, None, partial(changes.get, name))
        return
    yield _LazyMetric("lift", None, partial(estimator.lift, calls, no_memory))
    for name, conditions in CONTRASTS.items():
        yield _LazyMetric(name, None, partial(estimator.contrast, calls, *conditions))
    habits = {}
    if calls.about.choices:
        habits = habit_measures(no_memory.rows)
        yield _LazyMetric(
            "chance", None, partial(condition_mean, calls, None, measures.chance_accuracy, from_replies=False)
        )
        for name, (condition, measure) in CEILINGS.items():
            yield _LazyMetric(name, None, partial(condition_mean, calls, condition, measure, from_replies=False))
    for condition in sorted(calls.conditions):
        yield _LazyMetric("accuracy", condition, partial(condition_mean, calls, condition))
        if condition not in _ALREADY_COMPARED:
            yield _LazyMetric(MINUS_TRUE, condition, partial(estimator.contrast, calls, condition, "true"))
        for name, habit in habits.items():
            from_replies = not name.endswith("_uniform")
            rate = partial(condition_mean, calls, condition, habit, from_replies=from_replies, pooled=True)
            yield _LazyMetric(name, condition, rate)


def _reply_quality_metrics(calls: Series) -> Iterator[_LazyMetric]:
    """Yield the probability that fell on allowed answers, and the share of calls that ended without an answer."""
    for condition, rows in sorted(calls.conditions.items()):
        yield _LazyMetric(
            "mass", condition, partial(condition_mean, calls, condition, attrgetter("mass"), from_replies=False)
        )
        if not calls.sampled:
            continue
        reported = {"unreadable", *(row.status for row in rows)}  # "unreadable" is reported even when it is 0
        for status in UNANSWERED:
            if status in reported:
                rate = partial(condition_mean, calls, condition, partial(_has_status, status), pooled=True)
                yield _LazyMetric(status, condition, rate)


def _has_status(status: str, row: ResultRow) -> bool:
    return row.status == status


def _numeric_columns(measurement: Measurement, bootstrap: bool) -> dict[str, Any]:
    columns = measurement.estimate._asdict() | {"n": measurement.cases}
    if bootstrap and measurement.estimate.low is not None:
        resampled = measurement.by_seed.bootstrap()
        columns |= {"bootstrap_low": resampled.low, "bootstrap_high": resampled.high}
    return columns


def _index_by_case(values: list[CaseValue]) -> pd.Series:
    by_case = pd.DataFrame(values, columns=["seed", "trial", "value"]).set_index(["seed", "trial"]).value
    if not by_case.index.is_unique:
        raise BadInput(
            "This table holds several memory sizes or experiments. Choose one first, as in table[table.k == 8]."
        )
    return by_case.astype(float)

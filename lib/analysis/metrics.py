"""Every figure of a results table, a row each; and estimates of one's own, from values by seed and trial."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from operator import attrgetter
from statistics import fmean
from typing import Any

import pandas as pd

from ..conditions import NO_MEMORY
from ..errors import BadInput
from ..plain import gc_paused
from ..schema.rows import Row
from ..stats import Estimate
from . import estimator, measures
from .behaviour import HABITS, behaviours
from .estimator import Measurement, Value, level, measured, paired, values_of
from .measures import Measure
from .series import IDENTITY, Place, Series, each_series, grouped, one_series

CONTRASTS = {"help": ("true", "none"), "harm": ("none", "flipped")}
MINUS_TRUE = "minus_true"  # accuracy under a condition minus accuracy with true labels
_NAMED = ("true", "flipped", "none", NO_MEMORY)  # their differences are the gap, the help and the lift
CEILINGS = {
    "ceiling": ("true", measures.ceiling),
    "ceiling_one_to_one": ("true", measures.ceiling_one_to_one),
    "elimination": ("failure_only", measures.ceiling),
}
UNANSWERED = ("unreadable", "refused", "cut_off", "failed")
BOOTSTRAPPED = ("accuracy", "gap", "lift", *CONTRASTS, MINUS_TRUE)
_FIGURES = ("metric", "condition", "k", "block", *Estimate._fields, "n", "bootstrap_low", "bootstrap_high")

# A metric, its condition, and how to measure it if it is wanted.
Offers = Iterator[tuple[str, str | None, Callable[[], Measurement | None]]]


@gc_paused()
def metrics_of(every: Iterable[Series], names: Collection[str] | None = None, bootstrap: bool = True) -> pd.DataFrame:
    """Gives the metrics in percentage points, with its 95% interval. `names` chooses among the metrics.

    Accuracy and the contrasts have the study's bootstrap too, and so does a habit that is asked for by name.
    """
    rows = []
    resampled = {*BOOTSTRAPPED, *HABITS.keys() & set(names or ())} if bootstrap else set()
    for series in every:
        answered = series.answered()
        results = partial(_results, unaided=answered.where(lambda row: row.k == 0))
        for offers, source in ((results, answered), (_health, series)):
            cells = [(place, *part) for place, at_place in source.places().items() for part in at_place.scopes()]
            for place, scope, cell in cells:
                where = series.identity | place._asdict() | {"scope": scope}
                for metric, condition, measure in offers(cell):
                    if (names is None or metric in names) and (measurement := measure()):
                        figures = _figures(measurement, metric in resampled)
                        rows.append(where | {"metric": metric, "condition": condition} | figures)
    columns = [*IDENTITY, "experiment", "scope", *_FIGURES]
    return pd.DataFrame(rows, columns=columns).astype({"k": "Int64", "block": "Int64"})


def seed_means(table: pd.DataFrame) -> pd.DataFrame:
    """Gives accuracy in percent for each series, place, condition and seed."""
    means = [
        (*series.identity.values(), *place, *key, 100 * fmean(row.score or 0 for row in rows))
        for series in each_series(table)
        if series.graded
        for place, at_place in series.answered().places().items()
        for key, rows in grouped(at_place.rows, lambda row: (row.condition, row.seed)).items()
    ]
    columns = [*IDENTITY, *Place._fields, "condition", "seed", "value"]
    return pd.DataFrame(means, columns=columns).astype({"k": "Int64", "block": "Int64"})


def scores(table: pd.DataFrame, condition: str, measure: Measure = measures.score) -> pd.Series:
    """Gives the scores by seed and trial, for a table of one series at one size or in a loop."""
    return _by_question(values_of(one_series(table).answered().under(condition), measure))


def gaps(table: pd.DataFrame, measure: Measure = measures.score) -> pd.Series:
    """Gives true minus flipped, by seed and trial."""
    return _by_question(paired(one_series(table).answered().pairs(), measure))


def estimate(values: pd.Series, *tables: pd.DataFrame, reach: int = 1, contrast: bool = True) -> Estimate:
    """Estimates the mean of values by seed and trial from these tables. A difference of gaps has a `reach` of 2."""
    known = values.dropna().sort_index()
    listed = [(seed, trial, value) for (seed, trial), value in zip(known.index, known, strict=True)]
    measurement = measured(listed, *map(one_series, tables), contrast=contrast, reach=reach)
    if measurement is None:
        raise BadInput("No question was answered under everything that this estimate compares.")
    return measurement.estimate


def _results(series: Series, unaided: Series) -> Offers:
    yield "gap", None, partial(estimator.gap, series)
    if not series.graded:
        changes = estimator.changes(series)
        yield from ((name, None, partial(changes.__getitem__, name)) for name in changes)
        return
    yield "lift", None, partial(estimator.lift, series, unaided)
    for name, conditions in CONTRASTS.items():
        yield name, None, partial(estimator.contrast, series, *conditions)
    if series.about.choices:
        for name, (condition, measure) in {"chance": (None, measures.chance), **CEILINGS}.items():
            yield name, None, partial(level, series, condition, measure, of_replies=False)
    habits = behaviours(unaided.rows) if series.about.choices else {}
    for condition in sorted(series.conditions):
        yield "accuracy", condition, partial(level, series, condition)
        if condition not in _NAMED:
            yield MINUS_TRUE, condition, partial(estimator.contrast, series, condition, "true")
        for name, habit in habits.items():
            of_replies = not name.endswith("_uniform")
            yield name, condition, partial(level, series, condition, habit, of_replies=of_replies, pooled=True)


def _health(series: Series) -> Offers:
    for condition, rows in sorted(series.conditions.items()):
        yield "mass", condition, partial(level, series, condition, attrgetter("mass"), of_replies=False)
        statuses = {"unreadable", *(row.status for row in rows)} if series.sampled else set()
        for status in filter(statuses.__contains__, UNANSWERED):
            yield status, condition, partial(level, series, condition, partial(_ended, status), pooled=True)


def _ended(status: str, row: Row) -> bool:
    return row.status == status


def _figures(measurement: Measurement, bootstrap: bool) -> dict[str, Any]:
    figures = measurement.estimate._asdict() | {"n": measurement.questions}
    if bootstrap and measurement.estimate.low is not None:
        _, figures["bootstrap_low"], figures["bootstrap_high"], _ = measurement.by_seed.bootstrap()
    return figures


def _by_question(values: list[Value]) -> pd.Series:
    by_question = pd.DataFrame(values, columns=["seed", "trial", "value"]).set_index(["seed", "trial"]).value
    if not by_question.index.is_unique:
        raise BadInput("This table holds several memory sizes or experiments. Choose one first.")
    return by_question.astype(float)

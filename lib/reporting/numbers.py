"""The numbers behind the figures: ours, and the published ones to lay beside them."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pandas as pd

from ..analysis.behaviour import with_ceilings
from ..analysis.metrics import CEILINGS, IDENTITY, identity
from ..analysis.samples import about, answered, each_series, level, places, sampled
from ..errors import BadInput
from ..stats import Sample
from .names import names
from .style import INTERVALS

COLUMNS = (
    *IDENTITY,
    "experiment",
    "metric",
    "condition",
    "k",
    "block",
    "seed",
    "value",
    "low",
    "high",
    "seeds",
    "n",
    "added",
)
Measure = Callable[[pd.DataFrame], Iterator[dict[str, Any]]]


def estimate(sample: Sample | None, interval: str, **where: Any) -> Iterator[dict[str, Any]]:
    if interval not in INTERVALS:
        raise BadInput(f"The interval must be {' or '.join(INTERVALS)}, not {interval!r}.")
    if sample is not None:
        found = sample.calibrated() if interval == "calibrated" else sample.bootstrap()
        yield where | found._asdict() | {"n": len(sample.values)}


def collect(table: pd.DataFrame, measure: Measure, published: pd.DataFrame | None = None) -> pd.DataFrame:
    """`measure` at every place of every series, on all of its seeds; then the published rows."""
    found: list[dict[Any, Any]] = []
    for rows in each_series(table):
        for place, there in places(answered(rows)):
            where = identity(rows) | place._asdict() | {"added": there.seed[~there.planned].nunique()}
            found += [where | row for row in measure(there)]
    if published is not None:
        found += [
            row | {"series": f"{row['model']} {row['seed_range']}", "source": "published", "settings": "{}", "added": 0}
            for row in published.to_dict("records")
        ]
    numbers = pd.DataFrame(found, columns=list(COLUMNS))
    return numbers.astype(
        dict.fromkeys(("k", "block", "seed", "n"), "Int64") | dict.fromkeys(("value", "low", "high"), float)
    )


def accuracies(conditions: Iterable[str] | None, interval: str, seed_dots: bool = False) -> Measure:
    wanted = None if conditions is None else set(conditions)

    def measure(rows: pd.DataFrame) -> Iterator[dict[str, Any]]:
        task = about(rows)
        if task.measure != "accuracy":
            return
        for condition, chosen in rows[["condition", "seed", "score", "planned"]].groupby("condition"):
            if wanted is None or condition in wanted or rows.k.isin([0]).all():
                where = {"metric": "accuracy", "condition": condition}
                yield from estimate(level(chosen, "score", noisy=sampled(rows)), interval, **where)
                if seed_dots:
                    dots = chosen.groupby("seed")[["score", "planned"]].mean()
                    for seed, score, planned in dots.itertuples():
                        yield where | {
                            "metric": "seed_accuracy",
                            "seed": seed,
                            "value": 100 * score,
                            "added": int(not planned),
                        }
        if task.choices:
            yield {"metric": "chance", "value": 100 / len(task.choices)}
            ceilings = with_ceilings(rows)
            for name in CEILINGS:
                yield from estimate(level(ceilings, name, noisy=False), "calibrated", metric=name)

    return measure


def titles(numbers: pd.DataFrame) -> dict[str, tuple[str, str]]:
    """For each series: its model, and a line with its source and its n."""
    found = {}
    for series, (model, kind) in names(numbers).items():
        rows = numbers[(numbers.series == series) & numbers.seeds.notna()]
        rows = rows[rows.metric == "accuracy"] if (rows.metric == "accuracy").any() else rows
        size = f"{span(rows.seeds)} seed{'s' if rows.seeds.max() > 1 else ''}"
        if rows.added.max():
            size += f" ({rows.added.max()} added later)"
        found[series] = model, f"{kind}; {size}" + (f", n = {span(rows.n)}" if rows.n.notna().any() else "")
    return found


def span(counts: pd.Series) -> str:
    low, high = int(counts.min()), int(counts.max())
    return f"{low:,}" if low == high else f"{low:,}–{high:,}"


def having(numbers: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Only the series that have this metric."""
    return numbers[numbers.series.isin(numbers.series[numbers.metric == metric])]

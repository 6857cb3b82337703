"""Every figure of a results table, a row each."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from ..rows import SETUP, Row
from ..stats import Sample
from . import sensitivity
from .behaviour import BEHAVIOURS, with_behaviour, with_ceilings
from .samples import Place, about, answered, contrast, each_series, level, places, sampled, scopes

IDENTITY = ("series", *SETUP, "settings")
CONTRASTS = {"gap": ("true", "flipped"), "help": ("true", "none"), "harm": ("none", "flipped")}
CEILINGS = ("ceiling", "ceiling_one_to_one", "elimination")
COLUMNS = (
    *IDENTITY, "experiment", "scope", "metric", "condition", "k", "block", "value", "low", "high", "seeds", "n",
    "bootstrap_low", "bootstrap_high",
)  # fmt: skip


def identity(rows: pd.DataFrame) -> dict[str, Any]:
    first = rows.iloc[0]
    return {name: first[name] for name in IDENTITY}


def gap(rows: pd.DataFrame) -> Sample | None:
    """True minus flipped at one place: in accuracy, or without right answers in leaning."""
    if about(rows).measure == "accuracy":
        return contrast(rows, *CONTRASTS["gap"])
    return contrast(sensitivity.with_leaning(rows), *CONTRASTS["gap"], column="leaning")


def seed_differences(rows: Sequence[Row]) -> list[float]:
    """True minus flipped for each seed, in a loop over its last block."""
    last = max((row.block or 0 for row in rows), default=0)
    scores: dict[tuple[int, int], dict[str, float]] = {}
    for row in rows:
        if row.score is not None and (row.block or 0) == last:
            scores.setdefault((row.seed, row.trial), {})[row.condition] = row.score
    by_seed: dict[int, list[float]] = {}
    for (seed, _), pair in sorted(scores.items()):
        if {"true", "flipped"} <= pair.keys():
            by_seed.setdefault(seed, []).append(pair["true"] - pair["flipped"])
    return [sum(differences) / len(differences) for differences in by_seed.values()]


def metrics(table: pd.DataFrame) -> pd.DataFrame:
    """In percentage points, with the calibrated 95% interval; accuracy and contrasts have the bootstrap too."""
    found = []
    for everything in each_series(table):
        rows = answered(everything)
        if about(everything).choices and len(rows):
            rows = with_ceilings(with_behaviour(rows))
        for measure, source in ((_results, rows), (_health, everything)):
            for place, there in places(source):
                for scope, chosen in scopes(there):
                    where = identity(everything) | place._asdict() | {"scope": scope}
                    found += [
                        where | _row(metric, condition, sample)
                        for metric, condition, sample in measure(place, chosen)
                        if sample is not None
                    ]
    return pd.DataFrame(found, columns=list(COLUMNS)).astype({"k": "Int64", "block": "Int64"})


def _row(metric: str, condition: str | None, sample: Sample) -> dict[str, Any]:
    row = {"metric": metric, "condition": condition, **sample.calibrated()._asdict(), "n": len(sample.values)}
    if metric in ("accuracy", *CONTRASTS):
        _, row["bootstrap_low"], row["bootstrap_high"], _ = sample.bootstrap()
    return row


Measures = Iterator[tuple[str, str | None, Sample | None]]


def _results(place: Place, rows: pd.DataFrame) -> Measures:
    task, noisy = about(rows), sampled(rows)
    yield "gap", None, gap(rows)
    if task.measure != "accuracy":
        yield from ((name, None, sample) for name, sample in sensitivity.changes(rows).items())
        return
    yield from ((name, None, contrast(rows, *CONTRASTS[name])) for name in ("help", "harm"))
    if task.choices:
        yield "chance", None, level(rows.assign(chance=1 / len(task.choices)), "chance", noisy=False)
        yield from ((name, None, level(rows, name, noisy=False)) for name in CEILINGS)
    for condition, chosen in rows.groupby("condition"):
        yield "accuracy", str(condition), level(chosen, "score", noisy=noisy)
        for name in BEHAVIOURS if task.choices else ():
            yield name, str(condition), level(chosen, name, noisy=noisy and "uniform" not in name, pooled=True)


def _health(place: Place, rows: pd.DataFrame) -> Measures:
    kinds = ("unreadable", "refused", "cut_off", "failed")
    marked = rows.assign(**{kind: rows.status == kind for kind in kinds})
    for condition, chosen in marked.groupby("condition"):
        yield "mass", str(condition), level(chosen, "mass", noisy=False)
        for kind in kinds:
            if sampled(rows) and (kind == "unreadable" or chosen[kind].any()):
                yield kind, str(condition), level(chosen, kind, noisy=True, pooled=True)

"""Cuts a results table into the samples that estimates are made from."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from ..designs import block
from ..rows import Info
from ..stats import Sample
from ..task import About

QUESTION = ["experiment", "seed", "k", "trial"]
PAIR = ("true", "flipped")


class Place(NamedTuple):
    """One memory size of the fixed experiment, or one block of the loop."""

    experiment: str
    k: int | None
    block: int | None


def each_series(table: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """Results that differ in model, settings, source, design, readout, template or task are never pooled."""
    for _, rows in table.groupby("series", sort=False):
        twice = rows.duplicated([*QUESTION, "condition"], keep="last")  # the same results, concatenated twice
        yield rows[~twice].reset_index(drop=True)


def info(rows: pd.DataFrame) -> Info:
    found: Info = rows["info"].iloc[-1]
    return found


def about(rows: pd.DataFrame) -> About:
    return info(rows).about


def answered(rows: pd.DataFrame) -> pd.DataFrame:
    """Without failed calls. One that failed under `true` or `flipped` takes its pair with it."""
    lost = (rows.status == "failed") | (rows.score.isna() & (about(rows).measure == "accuracy"))
    if not lost.any():
        return rows
    paired = rows.condition.isin(PAIR)
    pair_lost = (lost & paired).groupby([rows[name] for name in QUESTION], dropna=False).transform("any")
    return rows[~(lost | (paired & pair_lost))]


def places(rows: pd.DataFrame) -> Iterator[tuple[Place, pd.DataFrame]]:
    for k in sorted(rows.k.dropna().unique()):
        yield Place("fixed", int(k), None), rows[rows.k.isin([k])]
    for number in sorted(rows.block.dropna().unique()):
        yield Place("loop", None, int(number)), rows[rows.block.isin([number])]


def scopes(rows: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """The planned seeds; then, if any were added later, those, and both together."""
    if rows.planned.any():
        yield "planned", rows[rows.planned]
    if not rows.planned.all():
        yield "supplement", rows[~rows.planned]
        if rows.planned.any():
            yield "pooled", rows


def sampled(rows: pd.DataFrame) -> bool:
    return bool(rows.readout.iloc[0] != "exact")


def level(rows: pd.DataFrame, column: str, *, noisy: bool, pooled: bool = False) -> Sample | None:
    values = rows[column].to_numpy(float)
    known = values == values
    return Sample.of(values[known], rows.seed.to_numpy()[known], sampled=noisy, pooled=pooled) if known.any() else None


def pairs(rows: pd.DataFrame, column: str, *conditions: str) -> pd.DataFrame:
    """One column a condition, for the questions at one place that have all of them."""
    sides = {name: rows.loc[rows.condition == name, ["seed", "trial", column]] for name in conditions}
    return pd.concat(
        {name: side.set_index(["seed", "trial"])[column] for name, side in sides.items()}, axis=1, join="inner"
    )


def cases_by_seed(rows: pd.DataFrame) -> pd.Series:
    """At one size, or in a loop: how many cases each seed has, under both `true` and `flipped` if those were run."""
    both = pairs(rows, "status", *PAIR).index.to_frame(index=False)
    return (both if len(both) else rows).groupby("seed").trial.nunique()


def contrast(rows: pd.DataFrame, first: str, second: str, column: str = "score") -> Sample | None:
    """First minus second, paired on the same question of the same seed."""
    both = pairs(rows, column, first, second).dropna()
    if both.empty:
        return None
    return Sample.of(
        both[first] - both[second], both.index.get_level_values("seed"), sampled=sampled(rows), contrast=True
    )


def nearest_size(rows: pd.DataFrame, wanted: int = 8) -> int | None:
    """Of two equally near, the larger."""
    return min((int(k) for k in rows.k.dropna().unique() if k), key=lambda k: (abs(k - wanted), -k), default=None)


def last_block(rows: pd.DataFrame) -> int | None:
    """Where the planned loop ends. A longer loop run later moves that, once it has as many seeds."""
    seeds = rows.groupby("block").seed.nunique()
    if seeds.empty:
        return None
    plan = info(rows).plans.get(("loop", None))
    trials = plan.trials if plan else 1
    reached = seeds[seeds.index >= min(trials if about(rows).retries else block(trials - 1, trials), seeds.index.max())]
    return int(reached.index[reached == reached.max()].max())

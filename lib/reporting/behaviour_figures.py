"""What a model does with its memory, and what it likes without one."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from ..analysis.behaviour import name_preferences as preferences
from ..analysis.behaviour import with_behaviour
from ..analysis.choice import choice_weights
from ..analysis.metrics import identity
from ..analysis.samples import about, each_series, level, nearest_size, sampled
from ..designs import design
from ..models.simulated import REFERENCE
from ..plain import counted
from ..running import run
from .names import names
from .numbers import collect, estimate, titles
from .style import COLOURS, FAINT, INK, INTERVALS, MUTED, PAGE, Chart, colour, fitted, nothing, panels, spread, styled

_HABITS = {
    "reuse": ("Reuse", "Answers shown for a like case (%)", ("true", "none")),
    "picks_zero": ("Avoidance", "Answers labelled 0 for a like case (%)", ("true", "failure_only")),
}
_LANDMARK_LABELS = {
    "ref:reader": ((5, -3), "left"),
    "ref:copier": ((3, -11), "right"),
    "ref:random": ((0, -11), "center"),
}
MOST_NAMES = 8


@styled
def reuse_and_avoidance(table: pd.DataFrame, k: int | None = None, *, interval: str = "calibrated") -> Chart:
    """How often an answer repeats the memory, and how often one that the memory marks as wrong."""
    k = nearest_size(table) if k is None else k
    rows = table[table.k.isin([0, k]) & table.condition.isin(["true", "none", "failure_only"])]
    marked = [with_behaviour(series) for series in each_series(rows) if about(series).choices]

    def measure(there: pd.DataFrame) -> Iterator[dict[str, Any]]:
        for habit, (_, _, conditions) in _HABITS.items():
            for name in (habit, f"{habit}_uniform", f"{habit}_own"):
                for condition in conditions:
                    sample = level(there[there.condition == condition], name, noisy=sampled(there), pooled=True)
                    yield from estimate(sample, interval, metric=name, condition=condition)

    numbers = collect(pd.concat(marked) if marked else rows[:0], measure)
    if numbers.empty:
        return nothing(f"a fixed memory of size {k} with a list of answers")
    named = titles(numbers[numbers.metric.isin(list(_HABITS))])
    note = (
        f"k = {k}. Dots: the model, with {INTERVALS[interval]}. Upright stroke: a uniformly random answer. "
        "Cross: the model's own answer to the same question with no memory."
    )
    height = 0.42 * len(named)
    chart = Chart(PAGE, height + 0.72, numbers, "Reuse of answers in memory, and picks of answers labelled 0.", note)
    for left, (habit, (title, x_label, conditions)) in zip((2.35, 4.95), _HABITS.items(), strict=True):
        ax = chart.panel(left, 0.27, 1.85, height)
        ax.set(xlim=(-3, 103), ylim=(len(named) - 0.5, -0.5), xticks=[0, 25, 50, 75, 100], yticks=[], xlabel=x_label)
        ax.set_title(title, weight="bold", pad=4)
        ax.spines.left.set_visible(False)
        beside: Any = {"transform": ax.get_yaxis_transform(), "ha": "right", "va": "center"}
        for i, (series, (model, kind)) in enumerate(named.items()):
            if habit == "reuse":
                ax.text(-1.24, i - 0.22, fitted(model, 30), **(beside | {"ha": "left"}))
                ax.text(
                    -1.24,
                    i - 0.06,
                    fitted(kind, 38, 2),
                    size=6.3,
                    color=MUTED,
                    **(beside | {"ha": "left", "va": "top"}),
                )
            for y, condition in zip((i - 0.18, i + 0.18), conditions, strict=True):
                found = numbers[(numbers.series == series) & (numbers.condition == condition)].set_index("metric")
                if habit not in found.index:
                    continue
                ax.axhline(y, color=FAINT, lw=0.5, zorder=0)
                ax.text(-0.02, y, condition, color=colour(condition), size=6.8, **beside)
                ax.plot([found.low[habit], found.high[habit]], [y, y], color=colour(condition), solid_capstyle="butt")
                ax.plot(found.value[habit], y, "o", color=colour(condition))
                for baseline, marker in (("uniform", "|"), ("own", "x")):
                    ax.plot(
                        found.value.get(f"{habit}_{baseline}", np.nan),
                        y,
                        marker,
                        color=INK,
                        ms=6 if marker == "|" else 4,
                        mew=0.8,
                    )
    return chart


@cache
def _landmarks() -> pd.DataFrame:
    plan = design(only="fixed", sizes=[8], conditions=["true", "flipped", "none"])
    return choice_weights(pd.concat([run(f"ref:{name}", plan) for name in REFERENCE]))


@styled
def copy_versus_read(table: pd.DataFrame) -> Chart:
    """Every model and the reference agents on one map: how much each copies, and how much it reads the reward."""
    numbers = choice_weights(table)
    if numbers.empty:
        return nothing("a fixed memory under both true and flipped labels, with a list of answers")
    numbers = pd.concat([numbers, _landmarks()[~_landmarks().model.isin(numbers.model)]], ignore_index=True)
    note = (
        "Weights of a fitted choice model on the true, flipped and none memories, with 95% jackknife intervals over "
        "seeds. A weight of 1 multiplies the odds of an answer by 2.7. Agents that never err are held near 5 by a "
        "small penalty. Hollow: simulated agents."
    )
    height = max(2.6, 0.26 * len(numbers))
    chart = Chart(PAGE * 0.78, height + 0.55, numbers, "Copying against reading.", note)
    ax = chart.panel(0.55, 0.1, 2.6, height)
    for limit, name in ((ax.set_xlim, "copy"), (ax.set_ylim, "read")):
        ends = numbers[[name, f"{name}_low", f"{name}_high"]].clip(-8, 8)
        limit(min(ends.min().min() - 0.5, -1), max(ends.max().max(), 1) + 0.5)
    ax.set(xlabel="Copies what it sees (log odds)", ylabel="Reads the reward (log odds)")
    ax.axhline(0, color=FAINT, lw=0.8, zorder=0)
    ax.axvline(0, color=FAINT, lw=0.8, zorder=0)
    named, (low, high) = names(numbers), ax.get_ylim()
    # The landmarks are named where they stand, and the rest at the side.
    placed = numbers.model.isin(list(_LANDMARK_LABELS)) & ~numbers.model.duplicated()
    aside = numbers[~placed].sort_values("read").read
    heights = spread(((aside - low) / (high - low)).to_numpy() + 0.04, 0.27 / height) if len(aside) else ()
    beside = dict(zip(aside.index, heights, strict=True))
    row: Any
    for row in numbers.itertuples():
        simulated = row.source == "simulated"
        ink, (model, kind) = MUTED if simulated else COLOURS["true"], named[row.series]
        ax.plot([row.copy_low, row.copy_high], [row.read, row.read], color=ink, lw=0.9)
        ax.plot([row.copy, row.copy], [row.read_low, row.read_high], color=ink, lw=0.9)
        ax.plot(row.copy, row.read, "o", color=ink, mfc="white" if simulated else ink, zorder=3 + (not simulated))
        if row.Index not in beside:
            offset, side = _LANDMARK_LABELS[row.model]
            ax.annotate(model, (row.copy, row.read), offset, textcoords="offset points", ha=side, color=MUTED)
            continue
        y, leader = beside[row.Index], {"arrowstyle": "-", "lw": 0.35, "color": "#AAAAAA", "shrinkA": 0, "shrinkB": 3}
        ax.annotate("", (row.copy, row.read), (1.03, y), textcoords="axes fraction", arrowprops=leader, zorder=1)
        ax.text(1.04, y + 0.04 / height, fitted(model, 34), transform=ax.transAxes, color=INK if simulated else ink)
        subtitle = fitted(f"{kind}; {counted(row.seeds, 'seed')}", 46)
        ax.text(1.04, y, subtitle, transform=ax.transAxes, va="top", size=6.3, color=MUTED)
    return chart


@styled
def name_preferences(table: pd.DataFrame) -> Chart:
    """What each model answers with no memory."""
    grids, found = {}, []
    for rows in each_series(table[table.k.isin([0]) & (table.status != "failed")]):
        if about(rows).choices:
            liking, earned = preferences(rows)
            liked = liking.mean().nlargest(MOST_NAMES).index
            grid = liking.loc[
                rows.group.value_counts().index[:MOST_NAMES].sort_values(), [c for c in liking if c in liked]
            ]
            grids[rows.series.iloc[0]] = grid, earned, grid.shape != liking.shape
            size = {"metric": "preference", "seeds": rows.seed.nunique(), "n": len(rows), "added": 0, "earns": earned}
            found += [
                identity(rows) | {"group": g, "answer": a, "value": grid.at[g, a]} | size
                for g in grid.index
                for a in grid
            ]
    if not found:
        return nothing("answers with no memory")
    numbers = pd.DataFrame(found)
    note = "Percent of each group's answers; no intervals. "
    note += "Earns: the accuracy that these likings alone give on the seeds' rules."
    if any(cut for _, _, cut in grids.values()):
        note += f" Only the {MOST_NAMES} commonest groups and answers are shown."
    wide = any(
        len(grid.columns) > 4 or max(map(len, [*grid.index, *grid.columns])) > 8 for grid, _, _ in grids.values()
    )
    tallest = max(len(grid) for grid, _, _ in grids.values())
    chart, axes = panels(
        list(titles(numbers).values()), numbers, "Answers with no memory.", note, height=0.24 * tallest + 0.75 * wide,
        left=1.15 if wide else 0.55, right=0.1 if wide or len(grids) == 1 else 0.55, across=1 if wide else 3,
    )  # fmt: skip
    for ax, (grid, earned, _) in zip(axes, grids.values(), strict=True):
        box = ax.get_position()
        share = 0.24 * len(grid) / (box.height * chart.get_figheight())
        ax.set_position((box.x0, box.y1 - share * box.height, box.width, share * box.height))
        ax.pcolormesh(grid.to_numpy(), cmap="Blues", vmin=0, vmax=100, edgecolors="white", lw=1)
        slanted: Any = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if wide else {}
        ax.set_xticks(np.arange(grid.shape[1]) + 0.5, [fitted(name, 18) for name in grid.columns], size=6.8, **slanted)
        ax.set_yticks(np.arange(len(grid)) + 0.5, [fitted(name, 20) for name in grid.index], size=6.8)
        ax.set(ylim=(len(grid), 0), frame_on=False, xlabel=f"Answer (earns {earned:.1f}%)")
        ax.tick_params(length=0, labelleft=True)
        for (y, x), value in np.ndenumerate(grid.to_numpy()):
            ax.text(x + 0.5, y + 0.5, f"{value:.0f}", ha="center", va="center", color="white" if value > 55 else INK)
    return chart

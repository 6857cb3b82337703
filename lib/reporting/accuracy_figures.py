"""Accuracy by condition, by memory size and through the loop."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ..analysis.samples import nearest_size
from ..routing import Routing
from .numbers import accuracies, collect, having, titles
from .style import FAINT, INK, INTERVALS, MUTED, Chart, colour, in_order, label_ends, nothing, panels, styled

_LINES: dict[str, tuple[str, Any]] = {
    "chance": ("chance", (0, (1, 2))),
    "ceiling": ("ceiling", (0, (4, 2))),
    "ceiling_one_to_one": ("1-to-1", (0, (5, 2, 1, 2))),
}
_CEILINGS = "Ceiling (dashed): an ideal reader of the true memories used; 1-to-1: one that knows no route is shared."


@styled
def accuracy(
    table: pd.DataFrame,
    k: int | None = None,
    conditions: Iterable[str] | None = None,
    *,
    interval: str = "calibrated",
    published: pd.DataFrame | None = None,
) -> Chart:
    """Accuracy under each condition at one memory size, with a dot for each seed."""
    k = nearest_size(table) or 0 if k is None else k
    conditions = None if conditions is None else list(conditions)
    published = _chosen(published, conditions, lambda rows: rows.k == k)
    numbers = having(collect(table[table.k.isin([k])], accuracies(conditions, interval, True), published), "accuracy")
    if numbers.empty:
        return nothing(f"a fixed memory of size {k} under these conditions")
    order, named = in_order(numbers.condition[numbers.metric == "accuracy"]), titles(numbers)
    note = f"Small dots: seeds{' (hollow: added later)' * bool(numbers.added.any())}. Bars: {INTERVALS[interval]}. "
    chart, axes = panels(
        list(named.values()), numbers, f"Accuracy with {k} past attempts in a fixed memory, by condition.",
        note + "n: calls a condition. " + _ceiling_note(numbers),
        height=0.2 * len(order) + 0.1, left=1.02, right=0.56, top=0.64,
    )  # fmt: skip
    for ax, series in zip(axes, named, strict=True):
        rows = numbers[numbers.series == series]
        ax.set(
            xlim=(-3, 103),
            ylim=(len(order) - 0.4, -0.6),
            xticks=[0, 25, 50, 75, 100],
            xlabel=f"Accuracy at k = {k} (%)",
        )
        ax.set_yticks(range(len(order)), order)
        ax.tick_params(axis="y", length=0)
        ax.spines.left.set_visible(False)
        ax.hlines(range(len(order)), -3, 103, color=FAINT, lw=0.5, zorder=0)
        _upright_lines(ax, rows)
        dots = rows[rows.metric == "seed_accuracy"]
        inks = [colour(name) for name in dots.condition]
        heights = dots.condition.map(order.index).to_numpy(float) + np.random.default_rng(0).uniform(
            -0.27, 0.27, len(dots)
        )
        faces = ["white" if added else ink for added, ink in zip(dots.added, inks, strict=True)]
        ax.scatter(dots.value, heights, s=5, facecolors=faces, edgecolors=inks, linewidths=0.4, alpha=0.4)
        row: Any
        for row in rows[rows.metric == "accuracy"].itertuples():
            y, ink = order.index(row.condition), colour(row.condition)
            ax.plot([row.low, row.high], [y, y], color=ink, lw=1.6, solid_capstyle="butt")
            ax.plot(row.value, y, "D" if row.source == "published" else "o", color=ink, mec="white", mew=0.5, ms=5)
            ax.annotate(
                f"{row.value:.1f}", (1, y), (23, 0), ("axes fraction", "data"), "offset points",
                ha="right", va="center", size=6.8,
            )  # fmt: skip
    return chart


@styled
def by_size(
    table: pd.DataFrame,
    conditions: Iterable[str] | None = None,
    *,
    interval: str = "calibrated",
    published: pd.DataFrame | None = None,
) -> Chart:
    """Accuracy against the size of a fixed memory."""
    conditions = None if conditions is None else list(conditions)
    published = _chosen(published, conditions, lambda rows: rows.k.notna())
    numbers = collect(table[table.experiment == "fixed"], accuracies(conditions, interval), published)
    return _curves(numbers, "k", "Past attempts in memory", "Accuracy against the size of a fixed memory.", interval)


@styled
def learning_curves(
    table: pd.DataFrame,
    conditions: Iterable[str] | None = None,
    *,
    interval: str = "calibrated",
    published: pd.DataFrame | None = None,
) -> Chart:
    """Accuracy block by block, as the agent builds its own memory."""
    conditions = None if conditions is None else list(conditions)
    published = _chosen(published, conditions, lambda rows: rows.block.notna())
    numbers = collect(table[table.experiment == "loop"], accuracies(conditions, interval), published)
    return _curves(numbers, "block", "Block of six trials", "Accuracy as the agent builds its own memory.", interval)


def _chosen(
    published: pd.DataFrame | None, conditions: list[str] | None, here: Callable[[pd.DataFrame], pd.Series]
) -> pd.DataFrame | None:
    if published is None:
        return None
    wanted = published.condition.notna() if conditions is None else published.condition.isin(conditions)
    rows = published[here(published) & (((published.metric == "accuracy") & wanted) | (published.metric == "ceiling"))]
    chance = rows.drop_duplicates(["model", "seed_range"]).assign(
        metric="chance", value=100 / len(Routing().about.choices)
    )
    return pd.concat([rows, chance.assign(condition=None)])


def _ceiling_note(numbers: pd.DataFrame) -> str:
    drawn = set(numbers.metric)
    return _CEILINGS if "ceiling_one_to_one" in drawn else _CEILINGS.split(";")[0] + "." if "ceiling" in drawn else ""


def _upright_lines(ax: Axes, rows: pd.DataFrame) -> None:
    taken: list[tuple[float, int]] = []
    for name, (words, dashes) in _LINES.items():
        for value in rows.value[rows.metric == name]:
            storey = next(n for n in range(3) if all(abs(value - x) > 24 or n != other for x, other in taken))
            taken.append((value, storey))
            ax.axvline(value, color=MUTED, lw=0.7, ls=dashes, zorder=0)
            ax.annotate(
                words, (value, 1), (0, 1.5 + 6.5 * storey), ("data", "axes fraction"), "offset points",
                ha="center", size=6.3, color=MUTED,
            )  # fmt: skip


def _curves(numbers: pd.DataFrame, x: str, x_label: str, caption: str, interval: str) -> Chart:
    numbers = having(numbers, "accuracy")
    if numbers.empty:
        return nothing("the loop" if x == "block" else "a fixed memory")
    named = titles(numbers)
    note = f"Bars: {INTERVALS[interval]}. n: calls a point. {_ceiling_note(numbers)}"
    long_names = numbers.condition.dropna().str.len().max() > 8
    chart, axes = panels(
        list(named.values()), numbers, caption, note, height=1.65, left=0.53, right=0.98 if long_names else 0.62,
        across=2 if long_names else 3,
    )  # fmt: skip
    ticks = sorted(numbers[x].unique())
    reach = max(ticks[-1] - ticks[0], 1)
    for ax, series in zip(axes, named, strict=True):
        rows, ends = numbers[numbers.series == series], []
        ax.set(ylim=(-2, 102), xlim=(ticks[0] - 0.07 * reach, ticks[-1] + 0.07 * reach), xlabel=x_label)
        ax.set_xticks([t for i, t in enumerate(ticks) if not i or t - ticks[i - 1] > reach / 14])
        ax.set_yticks([0, 25, 50, 75, 100])
        if ax.yaxis.get_tick_params()["labelleft"]:
            ax.set_ylabel("Accuracy (%)")
        edge = rows[x].max() + 0.07 * reach  # where this panel's data end
        for name, (words, dashes) in _LINES.items():
            if len(line := rows[rows.metric == name]):
                along, heights = line[x].to_numpy(float), line.value.to_numpy()
                if name == "chance" or len(line) == 1:  # a ceiling holds for its own size alone
                    along = (
                        np.array([ax.get_xlim()[0], edge])
                        if name == "chance"
                        else along + np.array([-0.06, 0.06]) * reach
                    )
                    heights = heights[[0, 0]]
                ax.plot(along, heights, color=MUTED, lw=0.7, ls=dashes, zorder=0)
                ends.append((heights[-1], words, MUTED))
        scores = rows[rows.metric == "accuracy"]
        order = in_order(scores.condition)
        for i, name in enumerate(order):
            line = scores[scores.condition == name].sort_values(x)
            along = line[x].to_numpy(float) + (i - (len(order) - 1) / 2) * 0.012 * reach  # so bars don't overlap
            ax.vlines(along, line.low, line.high, color=colour(name), lw=0.7, alpha=0.7)
            sparse = x == "block" and line.source.iloc[0] == "published"  # only the first and last blocks are known
            ax.plot(along, line.value, "D:" if sparse else "o-", color=colour(name), ms=3)
            if line[x].iloc[-1]:
                ends.append((line.value.iloc[-1], name, colour(name)))
        label_ends(ax, edge, ends or [(scores.value.iloc[-1], "no memory", INK)])
    return chart

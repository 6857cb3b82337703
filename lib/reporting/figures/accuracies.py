"""Accuracy by condition, by memory size and through the loop."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ...analysis.metrics import seed_means
from ...analysis.series import nearest_size
from ...common.designs import BLOCK
from ...routing import Routing
from ..names import Names, in_order
from .canvas import COLUMN, MUTED, PAGE, Canvas, Drawing, nothing
from .lettering import FINE, SMALL, depth, fitted, length, pt
from .marks import estimates, leader, list_rows, palette, spread
from .numbers import INTERVALS, absent, as_published, joined, measured, span, titles

_LINES: dict[str, tuple[str, Any]] = {
    "chance": ("chance", (0, (1, 2))),
    "ceiling": ("ceiling", (0, (4, 2))),
    "ceiling_one_to_one": ("1-to-1", (0, (5, 2, 1, 2))),
}
_PERCENTS = [0, 25, 50, 75, 100]


def accuracy(
    table: pd.DataFrame,
    k: int | None = None,
    conditions: Iterable[str] | None = None,
    *,
    interval: str = "calibrated",
    published: pd.DataFrame | None = None,
    ax: Axes | None = None,
    width: float | None = None,
    names: Names = None,
) -> Drawing:
    """Accuracy under each condition at one memory size, with a dot for each seed. A panel for each series."""
    import seaborn as sns

    k = nearest_size(table) or 0 if k is None else k
    calls = table.k.isin([k])
    numbers = _accuracies(
        table, calls, conditions, interval, None if published is None else published[published.k == k]
    )
    if numbers.empty:
        return nothing(f"a fixed memory of size {k} under these conditions", ax, width)
    scores = numbers[numbers.metric == "accuracy"]
    order, titled = in_order(scores.condition), titles(scores, names)
    seeds = seed_means(table[calls]).rename(columns={"accuracy": "value"}).query("condition in @order")
    seeds = seeds.assign(metric="seed_accuracy", added=1 - seeds.planned.astype(int)).drop(columns="planned")
    canvas, colours = Canvas(ax, width, COLUMN if len(titled) == 1 else PAGE), palette(order)
    labels = [fitted(condition, canvas.width * 0.38, most=2) for condition in order]
    left, pitch = max(map(length, labels)) + 1, depth(*labels) + 0.6
    axes, room = canvas.panels(list(titled.values()), height=pitch * len(order) + 2, left=left, least=17)
    for ax, series in zip(axes, titled, strict=True):
        own, dots = scores[scores.series == series], seeds[seeds.series == series]
        list_rows(ax, labels, above=1.6 / pitch)
        _upright_lines(ax, numbers[numbers.series == series], len(order), room - 3)
        if len(dots):
            y = dots.condition.map(order.index).to_numpy(float) + np.random.default_rng(0).uniform(-0.3, 0.3, len(dots))
            edges = [colours[condition] for condition in dots.condition]
            faces = ["none" if added else edge for added, edge in zip(dots.added, edges, strict=True)]
            look = {"s": pt(0.3) ** 2, "facecolor": faces, "edgecolor": edges, "linewidth": 0.5, "alpha": 0.4}
            sns.scatterplot(x=dots.value.to_numpy(), y=y, ax=ax, **look)
        at = [order.index(condition) for condition in own.condition]
        estimates(ax, own, at, [colours[condition] for condition in own.condition])
        for row, value in zip(at, own.value, strict=True):
            place = (1, row), (pt(2.9), 0), ax.get_yaxis_transform(), "offset points"
            ax.annotate(f"{value:.1f}", *place, ha="right", va="center", size=pt(SMALL))
        ax.set(xlim=(-3, 103), xticks=_PERCENTS if room > 15 else _PERCENTS[::2])
        ax.set_xlabel(fitted(f"Accuracy at k = {k} (%)", room))
    note = f"Small dots: seeds{' (hollow: added later)' if seeds.added.any() else ''}. Bars: {INTERVALS[interval]}."
    return canvas.finish(
        joined(numbers, seeds),
        f"Accuracy with {k} past attempts in a fixed memory, by condition.",
        f"{note} n: calls a condition. {_ceiling_note(numbers)} {absent(table, numbers, names)}",
        gutter=0.12,  # or a panel's numbers read as those of the next
    )


def by_size(
    table: pd.DataFrame,
    conditions: Iterable[str] | None = None,
    *,
    interval: str = "calibrated",
    published: pd.DataFrame | None = None,
    ax: Axes | None = None,
    width: float | None = None,
    names: Names = None,
) -> Drawing:
    """Accuracy against the size of a fixed memory. A panel for each series."""
    published = None if published is None else published[published.k.notna()]
    numbers = _accuracies(table, table.experiment == "fixed", conditions, interval, published)
    if numbers.empty:
        return nothing("a fixed memory", ax, width)
    x_labels = dict.fromkeys(numbers.series, "Past attempts in memory")
    canvas = _curves(numbers, "k", x_labels, ax, width, names)
    return canvas.finish(numbers, "Accuracy against the size of a fixed memory.", _curve_note(numbers, interval))


def learning_curves(
    table: pd.DataFrame,
    conditions: Iterable[str] | None = None,
    *,
    interval: str = "calibrated",
    published: pd.DataFrame | None = None,
    ax: Axes | None = None,
    width: float | None = None,
    names: Names = None,
) -> Drawing:
    """Accuracy block by block, as the agent builds its own memory. A panel for each series."""
    loops = table.experiment == "loop"
    published = None if published is None else published[published.block.notna()]
    numbers = _accuracies(table, loops, conditions, interval, published)
    if numbers.empty:
        return nothing("the loop", ax, width)
    lengths = {series: span(rows.groupby("block").trial.nunique()) for series, rows in table[loops].groupby("series")}
    x_labels = {series: f"Block of {lengths.get(series, BLOCK)} trials" for series in numbers.series}
    canvas = _curves(numbers, "block", x_labels, ax, width, names)
    return canvas.finish(numbers, "Accuracy as the agent builds its own memory.", _curve_note(numbers, interval))


def _accuracies(
    table: pd.DataFrame,
    calls: pd.Series,
    conditions: Iterable[str] | None,
    interval: str,
    published: pd.DataFrame | None,
) -> pd.DataFrame:
    """Accuracy under these conditions and with no memory, then the lines to hold it against."""
    parts = [measured(table, calls, ["accuracy", *_LINES], interval)]
    if published is not None:
        theirs = as_published(published[published.metric.isin(["accuracy", "ceiling"])])
        chance = {"metric": "chance", "condition": None, "value": 100 / len(Routing().about.choices)}
        parts += [theirs, theirs.drop_duplicates("series").assign(**chance)]
    numbers = joined(*parts)
    scores = numbers[numbers.metric == "accuracy"]
    if conditions is not None:
        scores = scores[scores.condition.isin(list(conditions)) | scores.k.isin([0])]
    return joined(scores, numbers[numbers.metric.isin(list(_LINES)) & numbers.series.isin(scores.series)])


def _ceiling_note(numbers: pd.DataFrame) -> str:
    if "ceiling" not in set(numbers.metric):
        return ""
    second = "; 1-to-1: one that knows no route is shared" if "ceiling_one_to_one" in set(numbers.metric) else ""
    return f"Ceiling (dashed): an ideal reader of the true memories used{second}."


def _curve_note(numbers: pd.DataFrame, interval: str) -> str:
    return f"Bars: {INTERVALS[interval]}. n: calls a point. {_ceiling_note(numbers)}"


def _upright_lines(ax: Axes, rows: pd.DataFrame, conditions: int, room: float) -> None:
    lines = rows[rows.metric.isin(list(_LINES))].sort_values("value")
    if lines.empty:
        return
    size = min(FINE, room / 12.5)
    for metric, value, x in zip(
        lines.metric, lines.value, spread((lines.value + 3) / 106, 4.1 * size / room), strict=True
    ):
        words, dashes = _LINES[metric]
        ax.plot([value, value], [conditions - 0.4, -0.45], color=MUTED, lw=0.8, ls=dashes, zorder=0)
        ax.plot([value, 106 * x - 3], [-0.45, -0.7], color=MUTED, lw=0.4)
        ax.text(106 * x - 3, -0.72, words, ha="center", va="bottom", size=pt(size), color=MUTED, in_layout=False)


def _curves(
    numbers: pd.DataFrame, x: str, x_labels: dict[str, str], ax: Axes | None, width: float | None, names: Names
) -> Canvas:
    import seaborn as sns

    scores = numbers[numbers.metric == "accuracy"]
    order, titled = in_order(scores.condition), titles(scores, names)
    canvas, colours = Canvas(ax, width, COLUMN if len(titled) == 1 else PAGE), palette(order)
    labels = {name: fitted(name, canvas.width * 0.32, SMALL, most=1) for name in order}
    right = max(length(label, SMALL) for label in ["chance", *labels.values()]) + 1.5
    height = max(15, 1.15 * (len(order) + len(_LINES)))
    axes, room = canvas.panels(list(titled.values()), height=height, left=4.5, least=right + 13)
    ticks = sorted(scores[x].unique())
    reach = max(ticks[-1] - ticks[0], 1)
    start, end = ticks[0] - 0.07 * reach, ticks[-1] + 0.07 * reach
    for ax, series in zip(axes, titled, strict=True):
        rows = numbers[numbers.series == series].astype({x: float}).sort_values(x)
        edge = rows[x].max() + 0.07 * reach  # where this panel's data end
        ends = _level_lines(ax, rows, x, start, edge)
        own = rows[rows.metric == "accuracy"]
        drawn = in_order(own.condition)
        shift = (own.condition.map(drawn.index).astype(float) - (len(drawn) - 1) / 2) * 0.012 * reach  # bars apart
        own = own.assign(at=own[x] + shift)
        published = own.source.iloc[0] == "published"
        look = {"marker": "D" if published else "o", "markersize": pt(0.42), "markeredgewidth": 0}
        look["linestyle"] = ":" if published and x == "block" else "-"  # only the first and last blocks are known
        sns.lineplot(
            own, x="at", y="value", hue="condition", palette=colours, estimator=None, legend=False, ax=ax, **look
        )
        ax.vlines(own["at"], own.low, own.high, colors=[colours[name] for name in own.condition], lw=0.8, alpha=0.7)
        last = own[own[x] > 0].drop_duplicates("condition", keep="last")
        ends += [(value, labels[name], colours[name]) for name, value in zip(last.condition, last.value, strict=True)]
        if last.empty:
            ends.append((own.value.iloc[-1], "no memory", MUTED))
        _label_ends(ax, (edge - start) / (end - start), sorted(ends), room - right, canvas.height(height))
        ax.annotate(" ", (1, 0.5), (pt(right - 1), 0), "axes fraction", "offset points")  # the same margin for each
        ax.set(xlim=(start, end), ylim=(-2, 102), yticks=_PERCENTS, xticks=_apart(ticks, 1.7 * reach / (room - right)))
        ax.set(xlabel=fitted(x_labels[series], room - right + 6), ylabel="")
        if ax.yaxis.get_tick_params()["labelleft"]:
            ax.set_ylabel("Accuracy (%)")
    return canvas


def _level_lines(ax: Axes, rows: pd.DataFrame, x: str, start: float, edge: float) -> list[tuple[float, str, Any]]:
    """Draws chance and the ceilings, and returns how each ends."""
    ends = []
    for metric, (words, dashes) in _LINES.items():
        line = rows[rows.metric == metric]
        if line.empty:
            continue
        along, heights = list(line[x]), list(line.value)
        if metric == "chance":
            along, heights = [start, edge], heights[:1] * 2
        elif len(line) == 1:  # a ceiling holds for its own size alone
            along, heights = [along[0] - 0.06 * (edge - start), along[0] + 0.06 * (edge - start)], heights * 2
        ax.plot(along, heights, color=MUTED, lw=0.8, ls=dashes, zorder=0)
        ends.append((heights[-1], words, MUTED))
    return ends


def _label_ends(ax: Axes, edge: float, ends: list[tuple[float, str, Any]], width: float, height: float) -> None:
    wanted = [(value + 2) / 104 for value, _, _ in ends]
    for y, moved, (_, words, colour) in zip(wanted, spread(wanted, 1.1 / height), ends, strict=True):
        leader(ax, (edge, y), (edge + 0.7 / width, moved), colour)
        ax.text(edge + 0.9 / width, moved, words, transform=ax.transAxes, color=colour, va="center", size=pt(SMALL))


def _apart(ticks: list[int], least: float) -> list[int]:
    kept = ticks[:1]
    for tick in ticks:
        if tick - kept[-1] >= least:
            kept.append(tick)
    return kept

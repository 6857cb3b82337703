"""Accuracy by condition, by memory size and through the loop."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation

from ...analysis.metrics import MINUS_TRUE, seed_means
from ...analysis.series import each_series, nearest_size
from ...analysis.verdicts import judgements
from ...conditions import NO_MEMORY, PAIR
from ...plain import counted
from ...routing import Routing
from ...stats import points
from ..memories import in_a_caption
from ..names import Names, abouts, in_order, infos, placed, unit
from ..tables import figured
from ..terms import called
from .canvas import COLUMN, MUTED, PAGE, X_AXIS, Canvas, Drawing, Plot, Title, nothing
from .lettering import SMALL, fitted, length, pt
from .marks import GREEN, LEGEND, dot_rows, palette, x_axis
from .numbers import (
    INTERVALS,
    absent,
    as_published,
    at_sizes,
    joined,
    measured,
    of_own_conditions,
    span,
    titles,
    with_no_memory,
)

# What accuracy is held against: its name, its dashes and what the note says of it.
_LINES: dict[str, tuple[str, Any, str]] = {
    "chance": ("chance", ":", ""),
    "ceiling": ("ceiling", (0, (4, 2)), "Ceiling: what an ideal reader of the same true labels would score."),
    "ceiling_one_to_one": (
        "1-to-1 ceiling",
        (0, (5, 2, 1, 2)),
        "1-to-1: if it also knew that no route is shared.",
    ),
    "baseline": ("vote, no model", (0, (4, 2)), "Vote, no model: the similar rated attempts alone, on the same cases."),
}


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
    """Draws accuracy under each condition at one memory size, with a dot for each seed. Each series has a panel."""
    k = nearest_size(table) or 0 if k is None else k
    calls = at_sizes(table, k or 0)
    numbers = _accuracies(calls, conditions, interval, as_published(published, f"k in (0, {k})"))
    here = numbers.k == k
    numbers = numbers[numbers.series.isin(numbers.series[here]) & (here | numbers.condition.notna())]
    if numbers.empty:
        return nothing(f"a fixed memory of size {k}", ax, width)
    levels = numbers[numbers.metric != MINUS_TRUE]
    order, titled = in_order(levels.condition.dropna()), _titles(numbers, table, names, _differences(numbers))
    rows = {name: Title(called(name)) for name in order}
    rows |= {name: Title(words) for name, (words, *_) in _LINES.items() if name in set(levels.metric)}
    colours = palette(order)
    marks = levels.assign(row=levels.condition.fillna(levels.metric), panel=levels.series)
    marks.loc[marks.metric != "accuracy", ["low", "high"]] = np.nan
    marks["colour"] = marks.row.map(colours).fillna(MUTED)
    seeds = with_no_memory(seed_means(calls), order)
    seeded = [series for series, about in abouts(table).items() if series in titled and unit(about, k) == "seed"]
    seeds = seeds[seeds.series.isin(seeded)].assign(metric="seed_accuracy")

    def draw(canvas: Canvas, shown: Sequence[str]) -> None:
        for series, ax, own in dot_rows(canvas, marks, rows, {series: titled[series] for series in shown}):
            x_axis(ax, "Accuracy (%)")
            for chance in own.value[own.metric == "chance"]:
                ax.axvline(chance, color=MUTED, lw=0.8, ls=":", zorder=0)
            dots = seeds[seeds.series == series]
            y = dots.condition.map(dict(zip(own.row, own.y, strict=True))).to_numpy(float)
            jitter = np.random.default_rng(0).uniform(-0.5, 0.5, len(dots))
            ax.scatter(dots.value, y + jitter, pt(0.3) ** 2, list(dots.condition.map(colours)), lw=0, alpha=0.4)

    notes = [f"The memory holds {counted(k, 'past attempt')}."] if k else []
    if len(seeds):
        notes.append("Small dots: seeds.")
    notes.append(_note(table, numbers, "Bars", interval, names))
    heading = "Accuracy with a fixed memory, by condition." if k else "Accuracy with no memory."
    usual = COLUMN if len(titled) == 1 else PAGE
    return Plot(joined(numbers, seeds), heading, notes, usual, list(titled), draw).drawn(ax, width)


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
    """Draws accuracy against the size of a fixed memory. Each series has a panel."""
    numbers = _accuracies(table[table.k.notna()], conditions, interval, as_published(published, "k >= 0"))
    if numbers.empty:
        return nothing("a fixed memory", ax, width)
    numbers = numbers[numbers.metric != MINUS_TRUE]
    marks = numbers.assign(x=numbers.k, x_label="Past attempts in memory")
    notes = [_note(table, numbers, "Bars", interval, names)]
    heading = "Accuracy at every size of a fixed memory."
    return _curves(numbers, heading, notes, marks, _titles(numbers, table, names, {})).drawn(ax, width)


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
    """Draws accuracy block by block, as the agent builds its own memory. Each series has a panel."""
    numbers = _accuracies(table[table.k.isna()], conditions, interval, as_published(published, "block > 0"))
    if numbers.empty:
        return nothing("the loop", ax, width)
    chance = numbers[numbers.metric == "chance"]
    for series, about in abouts(table).items():
        if baseline := dict(enumerate(about.baseline, 1)):  # it takes the place of the ceiling
            rule = chance[chance.series == series].assign(metric="baseline", low=np.nan, high=np.nan)
            ceilings = (numbers.series == series) & numbers.metric.str.startswith("ceiling")
            numbers = joined(numbers[~ceilings], rule.assign(value=rule.block.map(baseline)).dropna(subset="value"))
    numbers = placed(numbers, table)
    lengths = (numbers.last_trial - numbers.first_trial + 1).groupby(numbers.series)
    x_label = "Trial, in blocks of " + numbers.series.map({series: span(each) for series, each in lengths})
    marks = numbers.assign(x=(numbers.first_trial + numbers.last_trial) / 2, x_label=x_label, n=None)
    titled = _titles(numbers, table, names, _outcomes(table, numbers))
    rules = set(map(in_a_caption, infos(table).values()))
    shared = f"With {rules.pop()}." if len(rules) == 1 and all(rules) else ""  # else the titles tell them apart
    note = _note(table, numbers, "Bands", interval, names)
    heading = "Accuracy as the agent builds its own memory."
    return _curves(numbers, heading, [shared, note], marks[marks.metric != MINUS_TRUE], titled).drawn(ax, width)


def _accuracies(
    calls: pd.DataFrame, conditions: Iterable[str] | None, interval: str, theirs: pd.DataFrame
) -> pd.DataFrame:
    """Gives accuracy under these conditions and with no memory, the lines to hold it against, and own differences."""
    conditions = None if conditions is None else list(conditions)
    ours = measured(calls, ["accuracy", *_LINES, MINUS_TRUE], interval)
    parts = [ours[ours.metric != MINUS_TRUE], of_own_conditions(ours, conditions)]
    if len(theirs):
        theirs = theirs[theirs.metric.isin(["accuracy", "ceiling"])]
        chance = {"metric": "chance", "condition": None, "value": 100 / len(Routing().about.choices)}
        theirs = theirs.assign(condition=theirs.condition.where(theirs.metric == "accuracy"))
        parts += [theirs, theirs.drop_duplicates(["series", "k", "block"]).assign(**chance)]
    numbers = with_no_memory(joined(*parts), conditions)
    scores = numbers[numbers.metric == "accuracy"]
    return joined(scores, numbers[(numbers.metric != "accuracy") & numbers.series.isin(scores.series)])


def _note(table: pd.DataFrame, numbers: pd.DataFrame, marks: str, interval: str, names: Names) -> str:
    lines = [meaning for name, (*_, meaning) in _LINES.items() if name in set(numbers.metric)]
    return " ".join([f"{marks}: {INTERVALS[interval]}.", *lines, absent(table, numbers, names)])


def _titles(numbers: pd.DataFrame, table: pd.DataFrame, names: Names, more: dict[str, str]) -> dict[str, Title]:
    """Titles each series' panel, and ends the title with `more`."""
    titled = titles(numbers[numbers.metric == "accuracy"], table, names)
    return {
        series: title._replace(detail=f"{title.detail}; {more[series]}") if series in more else title
        for series, title in titled.items()
    }


def _differences(numbers: pd.DataFrame) -> dict[str, str]:
    """Says, by series, how far each condition of one's own is from true labels."""
    said: dict[str, list[str]] = {}
    rows = figured(numbers[numbers.metric == MINUS_TRUE])
    for series, condition, figure in zip(rows.series, rows.condition, rows.figure, strict=True):
        said.setdefault(series, []).append(f"{called(condition)} minus true labels {figure}")
    return {series: ", ".join(differences) for series, differences in said.items()}


def _outcomes(table: pd.DataFrame, numbers: pd.DataFrame) -> dict[str, str]:
    """Says, by series, how its loop ended on all seeds: the gap, the lift and each condition of one's own."""
    outcomes, paired = {}, set(PAIR) <= set(numbers.condition)
    for series in each_series(table[table.k.isna()]):
        name, judged = series.identity["series"], list(judgements(series)) if paired else []
        block = judged[-1].place.block if judged else series.last_block()
        rows = numbers[(numbers.series == name) & numbers.block.isin([block])]
        figures = {"gap": judged[-1].gap, "lift": judged[-1].lift} if judged else {}
        said = [f"{metric} {points(figure.value)}" for metric, figure in figures.items() if figure]
        said += _differences(rows).values()
        if said and len(rows):
            outcomes[name] = f"in {rows.test.iloc[0].removeprefix('loop, ')}, {', '.join(said)}"
    return outcomes


def _curves(
    numbers: pd.DataFrame, heading: str, notes: Sequence[str], marks: pd.DataFrame, titled: dict[str, Title]
) -> Plot:
    """Plots a line along the `x` of the marks for each condition and each of _LINES."""
    marks = marks.assign(line=marks.condition.fillna(marks.metric)).astype({"x": float}).sort_values("x")
    order, looped = in_order(marks.condition.dropna()), marks.k.isna().all()
    colours = palette(order) | {"baseline": GREEN}
    words = {name: called(name) for name in order} | {name: line[0] for name, line in _LINES.items()}

    def draw(canvas: Canvas, shown: Sequence[str]) -> None:
        beneath = canvas.ax is None and 25 < canvas.width < 32  # a legend at the side would leave the lines no room
        room = canvas.width / 2 - 3.2 if beneath else canvas.width * 0.42
        labels = {name: fitted(words[name], room, SMALL, most=1) for name in set(marks.line)}
        panels, keys = [titled[series] for series in shown], marks.groupby("series").line.nunique()[list(shown)]
        if beneath:
            right, height, foot = 0.0, 10.0, 1.15 * np.ceil(keys / 2).mean() + 0.5
        else:
            right, foot = max(length(label, SMALL) for label in labels.values()) + 2.5, 0
            height = max(19 if canvas.width > 40 and len(shown) == 1 else 14, 1.2 * keys.max())
        least = canvas.width if beneath else right + 14
        axes, room = canvas.panels(panels, [height] * len(shown), left=4.5, least=least, foot=foot)
        for ax, series in zip(axes, shown, strict=True):
            rows = marks[marks.series == series]
            end = max(rows.last_trial.max() if looped else marks.x.max(), 1)
            _legend(ax, _lines(ax, rows, end, colours, labels), beneath)
            ax.set_xlim((0, end + 0.5) if looped else (-0.06 * end, 1.07 * end))
            ax.set(ylim=(-2, 102), yticks=range(0, 101, 25), xlabel=fitted(rows.x_label.iloc[0], room - right + 5))
            steps = [1, 2, 5, 10] if looped else [1, 2, 4, 8, 10]  # sizes tend to be powers of two
            ax.locator_params("x", integer=True, nbins=max((room - right) // 3.5, 3), steps=steps)
            if ax in canvas.leftmost:
                ax.set_ylabel("Accuracy (%)")

    return Plot(numbers, heading, notes, 46 if len(titled) == 1 else PAGE, list(titled), draw)


def _lines(ax: Axes, rows: pd.DataFrame, end: float, colours: dict[str, str], labels: dict[str, str]) -> list[Line2D]:
    """Draws the lines of one series, as far as `end`, and returns them."""
    keys, drawn, looped = [], in_order(rows.condition.dropna()), rows.k.isna().all()
    for name in [*(name for name in _LINES if name in set(rows.line)), *reversed(drawn)]:
        line, colour = rows[rows.line == name], colours.get(name, MUTED)
        x, y, published = line.x.to_numpy(), line.value.to_numpy(), line.source.iloc[0] == "published"
        look: dict[str, Any] = {"color": colour, "label": labels[name]}
        if name == "chance":
            x, y = np.array([0, end]), y[[0, 0]]
        if name == NO_MEMORY and not looped:  # it holds at every size
            ax.axhline(y[0], color=colour, lw=0.8, zorder=0)
        if name in _LINES:
            look |= {"marker": "_" if len(x) == 1 else "", "lw": 0.8, "ls": _LINES[name][1]}
        else:
            look |= {"marker": "D" if published else "o", "ms": pt(0.42 if len(x) < 12 else 0.25), "mew": 0}
            look["ls"] = ":" if published and looped else "-"  # only its first and last blocks are known
            low, high = line.low.to_numpy(), line.high.to_numpy()
            if looped and len(x) > 1:
                ax.fill_between(x, low, high, color=colour, alpha=0.13, lw=0)
            else:
                x = x + (x > 0) * (drawn.index(name) - (len(drawn) - 1) / 2) * 0.012 * end  # bars apart
                ax.vlines(x, low, high, color=colour, lw=0.8, alpha=0.7)
        keys += ax.plot(x, y, **look)
    return keys


def _legend(ax: Axes, keys: list[Line2D], beneath: bool) -> None:
    """Names the lines in the order in which they end."""
    keys = sorted(keys, key=lambda key: -np.asarray(key.get_ydata())[-1])
    if not beneath:
        ax.legend(handles=keys, loc="upper left", bbox_to_anchor=(1, 1), **LEGEND)
        return
    corner = ax.transAxes + ScaledTranslation(0, -pt(X_AXIS) / 72, ax.figure.dpi_scale_trans)
    place: dict[str, Any] = {"bbox_to_anchor": (1, 0), "bbox_transform": corner, "borderaxespad": 0}
    ax.legend(handles=keys, loc="upper right", ncols=2, columnspacing=1, **place, **LEGEND)

"""Accuracy by condition, by memory size and through the loop."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ...analysis.metrics import seed_means
from ...analysis.series import nearest_size
from ...conditions import NO_MEMORY, PAIR
from ...plain import counted
from ...routing import Routing
from ...stats import points
from ..names import Names, abouts, in_order, placed, unit
from ..sentences import verdicts
from ..terms import called
from .canvas import COLUMN, MUTED, PAGE, Canvas, Drawing, Title, nothing
from .lettering import SMALL, fitted, length, pt
from .marks import GREEN, LEGEND, dot_rows, palette, x_axis
from .numbers import INTERVALS, absent, as_published, at_sizes, joined, measured, span, titles, with_no_memory

# What accuracy is held against: its name, its dashes and what the note says of it.
_LINES: dict[str, tuple[str, Any, str]] = {
    "chance": ("chance", ":", ""),
    "ceiling": ("ceiling", (0, (4, 2)), "Ceiling: an ideal reader of the true memories used."),
    "ceiling_one_to_one": ("1-to-1 ceiling", (0, (5, 2, 1, 2)), "1-to-1: one that knows that no route is shared."),
    "baseline": ("nearest success", (0, (4, 2)), "Nearest success: a rule with no language model, on the same cases."),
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
    """Accuracy under each condition at one memory size, with a dot for each seed. A panel for each series."""
    k = nearest_size(table) or 0 if k is None else k
    calls = at_sizes(table, k or 0)
    numbers = _accuracies(calls, conditions, interval, as_published(published, f"k in (0, {k})"))
    here = numbers.k == k
    numbers = numbers[numbers.series.isin(numbers.series[here]) & (here | numbers.condition.notna())]
    if numbers.empty:
        return nothing(f"a fixed memory of size {k}", ax, width)
    order, titled = in_order(numbers.condition.dropna()), titles(numbers[numbers.metric == "accuracy"], table, names)
    rows = {name: Title(called(name)) for name in order}
    rows |= {name: Title(words) for name, (words, *_) in _LINES.items() if name in set(numbers.metric)}
    colours, canvas = palette(order), Canvas(ax, width, COLUMN if len(titled) == 1 else PAGE)
    marks = numbers.assign(row=numbers.condition.fillna(numbers.metric), panel=numbers.series)
    marks.loc[marks.metric != "accuracy", ["low", "high"]] = np.nan
    seeds = with_no_memory(seed_means(calls), order)
    seeded = [series for series, about in abouts(table).items() if series in titled and unit(about, k) == "seed"]
    seeds = seeds[seeds.series.isin(seeded)].assign(metric="seed_accuracy")
    for series, ax, own in dot_rows(canvas, marks.assign(colour=marks.row.map(colours).fillna(MUTED)), rows, titled):
        x_axis(ax, "Accuracy (%)")
        for chance in own.value[own.metric == "chance"]:
            ax.axvline(chance, color=MUTED, lw=0.8, ls=":", zorder=0)
        dots = seeds[seeds.series == series]
        y = dots.condition.map(dict(zip(own.row, own.y, strict=True))).to_numpy(float)
        jitter = np.random.default_rng(0).uniform(-0.5, 0.5, len(dots))
        ax.scatter(dots.value, y + jitter, pt(0.3) ** 2, list(dots.condition.map(colours)), lw=0, alpha=0.4)
    notes = "Small dots: seeds." * bool(len(seeds)), f"Memory of {k:,}." * bool(k)
    caption = f"Accuracy with {counted(k, 'past attempt')} in a fixed memory, by condition."
    return canvas.finish(joined(numbers, seeds), caption, *notes, _note(table, numbers, "Bars", interval, names))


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
    numbers = _accuracies(table[table.k.notna()], conditions, interval, as_published(published, "k >= 0"))
    if numbers.empty:
        return nothing("a fixed memory", ax, width)
    canvas = _curves(numbers.assign(x=numbers.k, x_label="Past attempts in memory"), table, ax, width, names, {})
    note = _note(table, numbers, "Bars", interval, names)
    return canvas.finish(numbers, "Accuracy at every size of a fixed memory.", note)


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
    paired = set(PAIR) <= set(numbers.condition)
    canvas = _curves(marks, table, ax, width, names, _outcomes(table) if paired else {})
    rules = {f"{about.memory} {about.feedback}".strip() for about in abouts(table).values()}
    shared = f"With {rules.pop()}." if len(rules) == 1 and all(rules) else ""  # else the titles tell them apart
    note = _note(table, numbers, "Bands", interval, names)
    return canvas.finish(numbers, "Accuracy as the agent builds its own memory.", shared, note)


def _accuracies(
    calls: pd.DataFrame, conditions: Iterable[str] | None, interval: str, theirs: pd.DataFrame
) -> pd.DataFrame:
    """Accuracy under these conditions and with no memory, then the lines to hold it against."""
    parts = [measured(calls, ["accuracy", *_LINES], interval)]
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


def _outcomes(table: pd.DataFrame) -> dict[str, str]:
    """By series, the gap and the lift of its loop, on all seeds."""
    outcomes = {}
    for verdict in verdicts(table[table.k.isna()]):
        figures = {"gap": verdict.gap, "lift": verdict.lift}
        if said := ", ".join(f"{name} {points(figure.value)}" for name, figure in figures.items() if figure):
            calls = table[(table.series == verdict.setup["series"]) & table.block.isin([verdict.place.block])]
            outcomes[verdict.setup["series"]] = f"; in the block to trial {calls.trial.max() + 1:,}, {said}"
    return outcomes


def _curves(
    numbers: pd.DataFrame, table: pd.DataFrame, ax: Axes | None, width: float | None, names: Names, more: dict[str, str]
) -> Canvas:
    """A line along `x` for each condition and each of _LINES. `more` ends each series' title."""
    numbers = numbers.assign(line=numbers.condition.fillna(numbers.metric)).astype({"x": float}).sort_values("x")
    titled = titles(numbers[numbers.metric == "accuracy"], table, names)
    titled = {series: title._replace(detail=title.detail + more.get(series, "")) for series, title in titled.items()}
    order, looped = in_order(numbers.condition.dropna()), numbers.k.isna().all()
    canvas, colours = Canvas(ax, width, 46 if len(titled) == 1 else PAGE), palette(order) | {"baseline": GREEN}
    words = {name: called(name) for name in order} | {name: line[0] for name, line in _LINES.items()}
    labels = {name: fitted(words[name], canvas.width * 0.42, SMALL, most=1) for name in set(numbers.line)}
    right = max(length(label, SMALL) for label in labels.values()) + 2.5
    height = max(19 if canvas.width > 40 and len(titled) == 1 else 14, 1.2 * len(labels))
    axes, room = canvas.panels(list(titled.values()), height=height, left=4.5, least=right + 14)
    for ax, series in zip(axes, titled, strict=True):
        rows = numbers[numbers.series == series]
        end = max(rows.last_trial.max() if looped else numbers.x.max(), 1)
        keys, drawn = [], in_order(rows.condition.dropna())
        for name in [*(name for name in _LINES if name in set(rows.line)), *reversed(drawn)]:
            line, colour = rows[rows.line == name], colours.get(name, MUTED)
            x, y, published = line.x.to_numpy(), line.value.to_numpy(), line.source.iloc[0] == "published"
            look: dict[str, Any] = {"color": colour, "label": labels[name]}
            if name == "chance":
                x, y = np.array([0, end]), y[[0, 0]]
            if name == NO_MEMORY and not looped:  # it holds at every size
                ax.axhline(y[0], color=colour, lw=0.8, zorder=0)
            if name in _LINES:
                look |= {"marker": "_" * (len(x) == 1), "lw": 0.8, "ls": _LINES[name][1]}
            else:
                look |= {"marker": "D" if published else "o", "ms": pt(0.42 if len(x) < 12 else 0.25), "mew": 0}
                look["ls"] = ":" if published and looped else "-"  # only its first and last blocks are known
                if looped and len(x) > 1:
                    ax.fill_between(x, line.low, line.high, color=colour, alpha=0.13, lw=0)
                else:
                    x = x + (x > 0) * (drawn.index(name) - (len(drawn) - 1) / 2) * 0.012 * end  # bars apart
                    ax.vlines(x, line.low, line.high, color=colour, lw=0.8, alpha=0.7)
            keys += ax.plot(x, y, **look)
        keys.sort(key=lambda key: -np.asarray(key.get_ydata())[-1])  # in the order in which the lines end
        ax.legend(handles=keys, loc="upper left", bbox_to_anchor=(1, 1), **LEGEND)
        ax.set(xlim=(0, end + 0.5) if looped else (-0.06 * end, 1.07 * end), ylim=(-2, 102), yticks=range(0, 101, 25))
        steps = [1, 2, 5, 10] if looped else [1, 2, 4, 8, 10]  # sizes tend to be powers of two
        ax.locator_params("x", integer=True, nbins=max((room - right) // 3.5, 3), steps=steps)
        ax.set(xlabel=fitted(rows.x_label.iloc[0], room - right + 5), ylabel="Accuracy (%)" * (ax in canvas.leftmost))
    return canvas

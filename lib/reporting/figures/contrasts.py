"""True against flipped and against no memory: across models, formats and a question's variants, and stage by stage."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from ...analysis.series import each_series, nearest_size
from ...analysis.trace import trace as traced
from ...common.designs import MARGIN
from ...plain import counted
from ..names import Names, abouts, listed, placed, series_names
from ..sentences import verdicts
from ..tables import with_verdicts
from .canvas import ALARM, COLUMN, MUTED, PAGE, Canvas, Drawing, Title, nothing
from .marks import BLUE, FAINT, GREEN, dot_rows, strokes, x_axis
from .numbers import INTERVALS, absent, as_published, at_sizes, by_scope, joined, marked, measured, titles

_SCOPES = {"planned": "", "supplement": " added later", "pooled": ", pooled, exploratory"}
_MEANINGS = {"gap": "Gap: true minus flipped labels.", "lift": "Lift: true labels minus no memory."}
_ENDS = ["value", "low", "high"]


def gaps(
    table: pd.DataFrame,
    k: int | None = None,
    *,
    margin: float = MARGIN,
    interval: str = "calibrated",
    published: pd.DataFrame | None = None,
    ax: Axes | None = None,
    width: float | None = None,
    names: Names = None,
) -> Drawing:
    """The gap and the lift of every model, with its verdict: at one memory size, and in the loop's last block."""
    judged = verdicts(table if k is None else at_sizes(table, k, None), margin)
    led = {(v.setup["series"], v.place) for v in judged if v.role == "headline" or k}
    judged = [v for v in judged if (v.setup["series"], v.place) in led]
    ours = with_verdicts(by_scope(at_sizes(table, *(v.place.k for v in judged)), ["gap", "lift"], interval), judged)
    theirs = as_published(published, f"metric == 'gap' and (k == {k or nearest_size(table) or 8} or block > 0)")
    ours = ours.assign(invalid=ours.verdict == "invalid").drop(columns=["role", "study_rule"])
    numbers = joined(ours, theirs.assign(condition=None))
    if numbers.empty:
        return nothing("both true and flipped labels", ax, width)
    rows: dict[Any, Title] = {}
    marks = []
    for (_, at), part in placed(numbers, table).groupby(["experiment", numbers.k.fillna(0)]):
        rows[f"{at}"] = Title(f"Fixed memory of {at:,}" if at else "Its own loop, last block", weight="bold")
        for _, own in part.groupby(["series", "scope"], sort=False):
            first, row = own.iloc[0], f"{at} {len(rows)}"
            title = titles(own.head(1).drop(columns="n"), table, names)[first.series]
            when = "" if at or first.source == "published" else first.test.removeprefix("loop")
            rows[row] = title._replace(detail=title.detail + _SCOPES[first.scope] + when)
            verdict = own.head(1).dropna(subset="verdict").drop(columns=_ENDS).assign(colour=title.look["color"])
            marks.append(verdict.assign(row=row, word=[word.replace("_", " ") for word in verdict.verdict]))
            marks.append(own.assign(row=row, word=own.metric, colour=_colours(own)).dropna(subset="value"))
    canvas = Canvas(ax, width, 56)
    for _, ax, own in dot_rows(canvas, joined(*marks).assign(panel=0), rows, {0: Title("")}):
        x_axis(ax, "Percentage points", joined(own[_ENDS], pd.DataFrame({"value": [-margin, margin]})))
        ax.axvspan(-margin, margin, color=FAINT, lw=0, zorder=0)
    note = f"{_note(numbers, interval)} Grey band: a gap within ±{margin:g} points is negligible."
    if len(theirs):
        note += " Diamonds: figures as published, which have no interval of this kind."
    if any(about.measure != "accuracy" for about in abouts(table).values()):
        note += " With no grader, the gap is movement toward what is shown as rewarded."
    return canvas.finish(numbers, f"The {listed(numbers.metric)}, by model.", note, absent(table, numbers, names))


def _colours(rows: pd.DataFrame) -> pd.Series:
    colours = pd.Series(BLUE, rows.index).mask(rows.metric == "lift", GREEN)
    return colours.mask(rows.invalid, ALARM).mask(rows.source == "published", MUTED)


def _note(numbers: pd.DataFrame, interval: str) -> str:
    meanings = [meaning for metric, meaning in _MEANINGS.items() if metric in set(numbers.metric)]
    return " ".join([*meanings, f"Bars: {INTERVALS[interval]}."])


def formats(
    table: pd.DataFrame,
    k: int | None = None,
    *,
    interval: str = "calibrated",
    width: float | None = None,
    names: Names = None,
) -> Drawing:
    """Models against memory formats at one size. Two panels: accuracy with true labels; the gap and the lift."""
    k = nearest_size(table) if k is None else k
    numbers = measured(at_sizes(table, k or 0), ["accuracy", "gap", "lift", "chance"], interval)
    numbers = numbers[numbers.k.isin([k]) & ((numbers.metric != "accuracy") | (numbers.condition == "true"))]
    marks = numbers[numbers.metric != "chance"]
    if marks.empty:
        return nothing(f"true labels in a fixed memory of size {k}", None, width)
    rows = dict(sorted(titles(marks, table, names).items(), key=lambda row: row[1].name.split(",")[0]))
    marks = marks.assign(row=marks.series, panel=marks.metric.replace("lift", "gap"))
    marks["word"], marks["colour"] = marks.metric.replace("accuracy", ""), _colours(marks)
    panels = {name: Title("") for name in ("accuracy", "gap") if name in set(marks.panel)}
    canvas, chances = Canvas(None, width, PAGE), set(numbers.value[numbers.metric == "chance"])
    for panel, ax, own in dot_rows(canvas, marks, rows, panels):
        x_axis(ax, "Accuracy, true labels (%)" if panel == "accuracy" else "Percentage points", own[_ENDS])
        for chance in chances if panel == "accuracy" else ():
            ax.axvline(chance, color=MUTED, lw=0.8, ls=":", zorder=0)
    note = f"Memory of {k:,}. {_note(numbers, interval)} {'Dotted: chance. ' * bool(chances)}"
    caption = f"The {listed(sorted(marks.metric))}, by memory format."
    return canvas.finish(numbers, caption, note, absent(table, marks, names))


def trace(
    table: pd.DataFrame,
    k: int | None = None,
    *,
    ax: Axes | None = None,
    width: float | None = None,
    names: Names = None,
) -> Drawing:
    """Where the feedback is lost: how often the flip changed each stage. A panel for each series."""
    numbers = traced(each_series(table if k is None else at_sizes(table, k, None)))
    if numbers.empty:
        return nothing("both true and flipped labels", ax, width)
    numbers = marked(numbers, at_sizes(table, *(None if pd.isna(size) else size for size in numbers.k)))
    named, panels = series_names(table, names), {}
    for series, rows in placed(numbers, table).groupby("series", sort=False):
        name, over = named[str(series)], f"{rows.test.iloc[0]}, {counted(rows.pairs.max(), 'pair')}"
        panels[series] = Title(name.model, f"{name.kind}; {over}", bool(rows.invalid.any()))
    marks = numbers.assign(row=numbers.stage, panel=numbers.series, value=numbers.share, low=None, high=None)
    marks = marks.assign(word=marks.value.isna().map({True: "unseen", False: ""}), colour=BLUE)
    canvas = Canvas(ax, width, COLUMN if len(panels) == 1 else PAGE)
    for _, ax, own in dot_rows(canvas, marks, {stage: Title(stage) for stage in numbers.stage}, panels):
        x_axis(ax, "Changed by the flip (%)")
        ax.barh(own.y, own.value.fillna(0), 1, color=BLUE, alpha=0.3, lw=0)
    note = "A pair is one case under true and under flipped labels. The feedback is lost where the bars fall away."
    note += " Unseen: the test can't tell whether that stage changed." * int(numbers.share.isna().any())
    return canvas.finish(numbers, "How far the flip gets.", note, absent(table, numbers, names))


def variants(
    numbers: pd.DataFrame,
    x_label: str,
    y_label: str,
    lines: Sequence[str] = (),
    *,
    ax: Axes | None = None,
    width: float | None = None,
    names: Names = None,
) -> Drawing:
    """`y_label` for each `variant` of `x_label`, a panel for each model and format. `lines` are columns to mark."""
    if numbers.empty:
        return nothing("this question", ax, width)
    # A variant is often a template or a task, and so a series, of its own.
    panel = numbers.model + " " + numbers.reindex(columns=["format"])["format"].fillna("").astype(str)
    marks = numbers.assign(series=panel, panel=panel, template="", row=numbers.variant.astype(str), colour=BLUE)
    panels = titles(marks, marks, names)
    rows = {None: Title(x_label, weight="bold")} | {variant: Title(variant) for variant in marks.row}
    canvas = Canvas(ax, width, 44 if len(panels) == 1 else PAGE)
    for _, ax, own in dot_rows(canvas, marks, rows, panels):
        x_axis(ax, y_label, numbers[[*_ENDS, *lines]].astype(float))
        for column in lines:
            strokes(ax, own[column], own.y)
    note = f"Bars: {INTERVALS['calibrated']}." + f" Upright strokes: {listed(lines)}." * bool(lines)
    return canvas.finish(numbers, f"{y_label}, by {x_label.lower()}.", note)

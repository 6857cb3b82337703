"""True against flipped and against no memory: across models, formats and a question's variants, and stage by stage."""

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from ...analysis.metrics import MINUS_TRUE
from ...analysis.series import each_series, nearest_size
from ...analysis.trace import trace as traced
from ...plain import counted
from ...schema.designs import MARGIN
from ..names import Names, abouts, in_order, listed, placed, series_names
from ..sentences import verdicts
from ..tables import with_verdicts
from ..terms import called
from .canvas import ALARM, COLUMN, MUTED, PAGE, Canvas, Drawing, Plot, Title, nothing
from .lettering import SMALL, fitted
from .marks import BLUE, FAINT, GREEN, dot_rows, palette, strokes, x_axis
from .numbers import (
    INTERVALS,
    absent,
    as_published,
    at_sizes,
    by_scope,
    joined,
    marked,
    measured,
    of_own_conditions,
    titles,
)

_SCOPES = {"planned": "", "supplement": " added later", "pooled": ", pooled, exploratory"}
_MEANINGS = {"gap": "Gap: true minus flipped labels.", "lift": "Lift: true labels minus no memory."}
_FOUND_BY_THE_TRACE = ("same_store", "same_prompt")  # these flaws spoil a gap, and are what a trace is drawn for
_ENDS = ["value", "low", "high"]


def gaps(
    table: pd.DataFrame,
    k: int | None = None,
    *,
    conditions: Iterable[str] | None = None,
    margin: float = MARGIN,
    interval: str = "calibrated",
    published: pd.DataFrame | None = None,
    ax: Axes | None = None,
    width: float | None = None,
    names: Names = None,
) -> Drawing:
    """Draws the gap, the lift and the verdict of every model, at one memory size and in the loop's last block.

    Each condition of one's own, or each of those in `conditions`, has its difference from true labels beside them.
    """
    judged = verdicts(table if k is None else at_sizes(table, k, None), margin)
    led = {(v.setup["series"], v.place) for v in judged if v.role == "headline" or k}
    judged = [v for v in judged if (v.setup["series"], v.place) in led]
    every = each_series(at_sizes(table, *(v.place.k for v in judged)))
    metrics = by_scope(every, [*_MEANINGS, MINUS_TRUE], interval)
    chosen = pd.concat([metrics[metrics.metric != MINUS_TRUE], of_own_conditions(metrics, conditions)])
    ours = with_verdicts(chosen, judged)
    theirs = as_published(published, f"metric == 'gap' and (k == {k or nearest_size(table) or 8} or block > 0)")
    ours = ours.assign(invalid=ours.verdict == "invalid").drop(columns=["role", "study_rule"])
    numbers = joined(ours, theirs.assign(condition=None))
    if numbers.empty:
        return nothing("both true and flipped labels", ax, width)
    marks = placed(numbers, table).assign(colour=_colours(numbers), size=numbers.k.fillna(0))

    def draw(canvas: Canvas, shown: Sequence[str]) -> None:
        rows: dict[Any, Title] = {}
        parts = []
        for (_, size), part in marks[marks.series.isin(shown)].groupby(["experiment", "size"]):
            rows[f"{size}"] = Title(f"Fixed memory of {size:,}" if size else "Its own loop, last block", weight="bold")
            for _, own in part.groupby(["series", "scope"], sort=False):
                first, row = own.iloc[0], f"{size} {len(rows)}"
                title = titles(own.head(1).drop(columns="n"), table, names)[first.series]
                when = "" if size or first.source == "published" else first.test.removeprefix("loop")
                rows[row] = title._replace(detail=title.detail + _SCOPES[first.scope] + when)
                verdict = own.head(1).dropna(subset="verdict").drop(columns=_ENDS).assign(colour=title.look["color"])
                parts.append(verdict.assign(row=row, word=[word.replace("_", " ") for word in verdict.verdict]))
                words = [
                    fitted(called(name), 0.3 * canvas.width, SMALL, most=1) if metric == MINUS_TRUE else metric
                    for metric, name in zip(own.metric, own.condition, strict=True)
                ]
                parts.append(own.assign(row=row, word=words).dropna(subset="value"))
        reach = joined(numbers[_ENDS], pd.DataFrame({"value": [-margin, margin]}))
        for _, ax, _ in dot_rows(canvas, joined(*parts).assign(panel=0), rows, {0: Title("")}):
            x_axis(ax, "Percentage points", reach)
            ax.axvspan(-margin, margin, color=FAINT, lw=0, zorder=0)

    notes = [_note(numbers, interval), f"Grey band: a gap within ±{margin:g} points is negligible."]
    if len(theirs):
        notes.append("Diamonds: figures as published, which have no interval of this kind.")
    if any(about.measure != "accuracy" for about in abouts(table).values()):
        notes.append("With no grader, the gap is movement toward what is shown as rewarded.")
    notes.append(absent(table, numbers, names))
    heading = f"The {listed(numbers.metric[numbers.metric != MINUS_TRUE])}, by model."
    return Plot(numbers, heading, notes, 56, list(numbers.series.unique()), draw).drawn(ax, width)


def _colours(rows: pd.DataFrame) -> pd.Series:
    colours = pd.Series(BLUE, rows.index).mask(rows.metric == "lift", GREEN)
    own = rows.condition.where(rows.metric == MINUS_TRUE)
    colours = colours.mask(own.notna(), own.map(palette(in_order(own.dropna()))))
    return colours.mask(rows.invalid, ALARM).mask(rows.source == "published", MUTED)


def _note(numbers: pd.DataFrame, interval: str) -> str:
    meanings = [meaning for metric, meaning in _MEANINGS.items() if metric in set(numbers.metric)]
    if MINUS_TRUE in set(numbers.metric):
        meanings.append("A mark that is named after a condition: accuracy under it minus accuracy with true labels.")
    return " ".join([*meanings, f"Bars: {INTERVALS[interval]}."])


def formats(
    table: pd.DataFrame,
    k: int | None = None,
    *,
    interval: str = "calibrated",
    width: float | None = None,
    names: Names = None,
) -> Drawing:
    """Draws models against formats at one size. One panel has accuracy, and the other the gap and the lift."""
    k = nearest_size(table) if k is None else k
    numbers = measured(at_sizes(table, k or 0), ["accuracy", "gap", "lift", "chance"], interval)
    numbers = numbers[numbers.k.isin([k]) & ((numbers.metric != "accuracy") | (numbers.condition == "true"))]
    marks = numbers[numbers.metric != "chance"]
    if marks.empty:
        return nothing(f"true labels in a fixed memory of size {k}", None, width)
    rows = dict(sorted(titles(marks, table, names).items(), key=lambda row: row[1].name.split(",")[0]))
    marks = marks.assign(row=marks.series, panel=marks.metric.replace("lift", "gap"))
    marks["word"], marks["colour"] = marks.metric.replace("accuracy", ""), _colours(marks)
    chances = set(numbers.value[numbers.metric == "chance"])

    def draw(canvas: Canvas, shown: Sequence[str]) -> None:
        part = marks[marks.series.isin(shown)]
        panels = {name: Title("") for name in ("accuracy", "gap") if name in set(part.panel)}
        for panel, ax, _ in dot_rows(canvas, part, {series: rows[series] for series in shown}, panels):
            label = "Accuracy, true labels (%)" if panel == "accuracy" else "Percentage points"
            x_axis(ax, label, marks.loc[marks.panel == panel, _ENDS].astype(float))
            for chance in chances if panel == "accuracy" else ():
                ax.axvline(chance, color=MUTED, lw=0.8, ls=":", zorder=0)

    notes = [f"The memory holds {counted(k or 0, 'past attempt')}.", _note(numbers, interval)]
    if chances:
        notes.append("Dotted: chance.")
    notes.append(absent(table, marks, names))
    heading = f"The {listed(sorted(marks.metric))}, by memory format."
    return Plot(numbers, heading, notes, PAGE, list(rows), draw).drawn(None, width)


def trace(
    table: pd.DataFrame,
    k: int | None = None,
    *,
    ax: Axes | None = None,
    width: float | None = None,
    names: Names = None,
) -> Drawing:
    """Draws how often the flip changed each stage, and so where the feedback is lost. Each series has a panel."""
    numbers = traced(each_series(table if k is None else at_sizes(table, k, None)))
    if numbers.empty:
        return nothing("both true and flipped labels", ax, width)
    calls = at_sizes(table, *(None if pd.isna(size) else size for size in numbers.k))
    numbers = marked(numbers, each_series(calls), but_for=_FOUND_BY_THE_TRACE)
    named, panels = series_names(table, names), {}
    for series, rows in placed(numbers, table).groupby("series", sort=False):
        name, over = named[str(series)], f"{rows.test.iloc[0]}, {counted(rows.pairs.max(), 'pair')}"
        panels[str(series)] = Title(name.model, f"{name.kind}; {over}", bool(rows.invalid.any()))
    marks = numbers.assign(row=numbers.stage, panel=numbers.series, value=numbers.share, low=None, high=None)
    marks = marks.assign(word=marks.value.isna().map({True: "unseen", False: ""}), colour=BLUE)
    stages = {stage: Title(stage) for stage in numbers.stage}

    def draw(canvas: Canvas, shown: Sequence[str]) -> None:
        for _, ax, own in dot_rows(canvas, marks, stages, {series: panels[series] for series in shown}):
            x_axis(ax, "Changed by the flip (%)")
            ax.barh(own.y, own.value.fillna(0), 1, color=BLUE, alpha=0.3, lw=0)

    notes = ["A pair is one case under true and under flipped labels. The feedback is lost where the bars fall away."]
    if numbers.share.isna().any():
        notes.append("Unseen: the test can't tell whether that stage changed.")
    notes.append(absent(table, numbers, names))
    usual = COLUMN if len(panels) == 1 else PAGE
    return Plot(numbers, "How far the flip gets.", notes, usual, list(panels), draw).drawn(ax, width)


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
    """Draws `y_label` for each `variant` of `x_label`, in a panel for each model and format, and marks `lines`."""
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
    note = f"Bars: {INTERVALS['calibrated']}."
    if lines:
        note += f" Upright strokes: {listed(lines)}."
    return canvas.finish(numbers, f"{y_label}, by {x_label.lower()}.", note)

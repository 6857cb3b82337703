"""What a model does with its memory, and what it likes without one."""

from collections.abc import Iterable, Sequence
from itertools import cycle, product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ... import ideal
from ...analysis.behaviour import name_preferences as preferences
from ...analysis.choice import choice_weights
from ...analysis.measures import evidence
from ...analysis.series import each_series, nearest_size
from ...plain import counted
from ...schema.rows import as_rows
from ..names import Names
from ..terms import MEASURES, called
from .canvas import ALARM, COLUMN, MUTED, PAGE, X_AXIS, Canvas, Drawing, Plot, Title, nothing
from .lettering import FINE, SMALL, depth, fitted, length, pt, set_fonts
from .marks import COLOURS, FAINT, LEGEND, SPARE, dot_rows, strokes, x_axis
from .numbers import INTERVALS, absent, at_sizes, joined, marked, measured, titles

MOST_NAMES = 8
_DOTS = (COLOURS["true"], COLOURS["flipped"], COLOURS["success_only"], *SPARE)
_HABITS = {"reuse": ("true", "none"), "picks_zero": ("true", "failure_only")}  # and the conditions that test each


def reuse_and_avoidance(
    table: pd.DataFrame,
    k: int | None = None,
    *,
    conditions: Iterable[str] | None = None,
    interval: str = "calibrated",
    width: float | None = None,
    names: Names = None,
) -> Drawing:
    """Draws how often an answer repeats the memory, and how often one that it marks as wrong, in two panels."""
    k, chosen = nearest_size(table) if k is None else k, set(table.condition if conditions is None else conditions)
    tests = [(habit, name) for habit in _HABITS for name in _HABITS[habit] if name in chosen]
    wanted = [(habit + baseline, name) for (habit, name), baseline in product(tests, ("", "_uniform", "_own"))]
    numbers = measured(at_sizes(table, k or 0), [metric for metric, _ in wanted], interval)
    numbers = numbers.loc[[pair in wanted for pair in zip(numbers.metric, numbers.condition, strict=True)]]
    marks = numbers[numbers.metric.isin(list(_HABITS))].sort_values("condition", ascending=False, kind="stable")
    if marks.empty:
        return nothing(f"a fixed memory of size {k} with a list of answers", None, width)
    marks = marks.assign(row=marks.series, panel=marks.metric, word=marks.condition.map(called))
    marks["colour"], rows = marks.condition.map(COLOURS), titles(marks, table, names)
    values = numbers.set_index(["metric", "series", "condition"]).value

    def draw(canvas: Canvas, shown: Sequence[str]) -> None:
        part = marks[marks.series.isin(shown)]
        panels = {habit: Title(MEASURES[habit][0].capitalize()) for habit in _HABITS if habit in set(part.metric)}
        for habit, ax, own in dot_rows(canvas, part, {series: rows[series] for series in shown}, panels):
            x_axis(ax, "Share of answers (%)")
            for baseline, marker in (("uniform", "|"), ("own", "x")):
                at = [(f"{habit}_{baseline}", *pair) for pair in zip(own.series, own.condition, strict=True)]
                strokes(ax, values.reindex(at), own.y, marker)

    note = (
        f"The memory holds {counted(k or 0, 'past attempt')}, and only those at cases of the same kind count. A model "
        f"that avoids failures picks few of them. Dots: the model, with {INTERVALS[interval]}. Upright stroke: a "
        f"random answer. Cross: the model's own answer with no memory. {absent(table, numbers, names)}"
    )
    heading = "Reuse of answers in memory, and picks of those that failed."
    return Plot(joined(numbers), heading, [note], 72, list(rows), draw).drawn(None, width)


def copy_versus_read(
    table: pd.DataFrame, *, ax: Axes | None = None, width: float | None = None, names: Names = None
) -> Drawing:
    """Maps how much each model and reference agent copies, and how much it reads the reward."""
    models = choice_weights(table)
    if models.empty:
        return nothing("a fixed memory under both true and flipped labels, with a list of answers", ax, width)
    models = marked(models, each_series(table[table.k.notna()]))
    landmarks = _landmarks(table[table.series == models.series.iloc[0]])
    landmarks, titled = landmarks[~landmarks.model.isin(models.model)], titles(models, table, names)
    numbers = joined(models, landmarks)

    def draw(canvas: Canvas, shown: Sequence[str]) -> None:
        keys = [f"{titled[series].marked_name} ({titled[series].detail})" for series in shown]
        words = [fitted(key, canvas.width - 7.5, SMALL, most=5) for key in keys]
        height = min(22, 0.7 * canvas.width)
        (ax,) = canvas.grid(1, 1, [height + X_AXIS + 1.5 + sum(depth(key, size=SMALL) + 0.3 for key in words)])
        for limit, line, weight in ((ax.set_xlim, ax.axvline, "copy"), (ax.set_ylim, ax.axhline, "read")):
            ends = numbers[[weight, f"{weight}_low", f"{weight}_high"]].clip(-8, 8)
            limit(min(ends.min().min() - 0.5, -1.5), max(ends.max().max(), 1) + 1)
            line(0, color=FAINT, lw=0.8, zorder=0)
        look: dict[str, Any] = {"ha": "center", "va": "top", "color": MUTED, "size": pt(FINE)}
        for model, x, y in landmarks[["model", "copy", "read"]].to_numpy():
            ax.plot(x, y, "s", mfc="none", mec=MUTED, ms=pt(1.4))
            ax.annotate(f"{model}\n(simulated)", (x, y), (0, pt(-1)), "data", "offset points", **look)
        row: Any
        for row, colour, marker in zip(models[models.series.isin(shown)].itertuples(), cycle(_DOTS), cycle("o^Dv<>PX")):
            colour = ALARM if row.invalid else colour
            ax.hlines(row.read, row.copy_low, row.copy_high, color=colour, lw=1)
            ax.vlines(row.copy, row.read_low, row.read_high, color=colour, lw=1)
            ax.plot(row.copy, row.read, marker, color=colour, ms=pt(0.7))
        ax.legend(ax.lines[-len(words) :], words, loc="lower left", bbox_to_anchor=(0, 1), **LEGEND)
        ax.set_xlabel(fitted("Copies what it sees (log odds)", canvas.width - 5))
        ax.set_ylabel(fitted("Reads the reward (log odds)", height))

    note = (
        "The axes are the weights of a choice model, fitted at all sizes on the true, flipped and any unlabelled "
        "memories, with 95% jackknife intervals. A weight of 1 multiplies the odds of an answer by 2.7. Squares: "
        "simulated reference agents. Agents that never err are held near 5 by a small penalty."
    )
    notes = [note, absent(table, models, names)]
    return Plot(numbers, "Copying against reading.", notes, 44, list(titled), draw).drawn(ax, width)


def _landmarks(rows: pd.DataFrame) -> pd.DataFrame:
    """Fits the reference agents' weights to what each would have answered on the memories of one series."""
    rows = rows[rows.condition.isin(["true", "flipped", "none"]) & (rows.status == "ok")]
    rows = rows[rows.k.isin([nearest_size(rows[rows.condition == "flipped"])])]
    choices, seen = rows["info"].iloc[-1].about.choices, list(map(evidence, as_rows(rows)))
    answers = {
        "ref:reader": [ideal.reader(past, choices) for past in seen],
        "ref:copier": [ideal.evenly((answer for answer, _ in past), choices) for past in seen],
        "ref:random": [ideal.evenly((), choices)] * len(seen),
    }
    # As one seed, since a landmark needs no interval and the jackknife is slow.
    rows = rows.assign(source="simulated", seed=0, trial=range(len(rows)))
    answered = [rows.assign(series=name, model=name, probs=pd.Series(answers[name], rows.index)) for name in answers]
    return choice_weights(pd.concat(answered))[["series", "model", "source", "copy", "read"]].assign(invalid=False)


def name_preferences(
    table: pd.DataFrame, *, ax: Axes | None = None, width: float | None = None, names: Names = None
) -> Drawing:
    """Draws what each model answers with no memory. Each series has a panel."""
    import seaborn as sns

    cells, cut = [], False
    for series in each_series(table[table.k.isin([0]) & (table.status != "failed")]):
        if series.about.choices:
            rows, (liking, earns) = series.table, preferences(series)
            groups, answers = rows.group.value_counts().index[:MOST_NAMES], liking.mean().nlargest(MOST_NAMES).index
            shared = series.identity | {"metric": "preference", "k": 0, "seeds": rows.seed.nunique(), "n": len(rows)}
            pairs = product(liking.index.intersection(groups), liking.columns.intersection(answers))
            cells += [shared | {"earns": earns, "group": g, "answer": a, "value": liking[a][g]} for g, a in pairs]
            cut |= max(liking.shape) > MOST_NAMES
    if not cells:
        return nothing("answers with no memory", ax, width)
    numbers = marked(pd.DataFrame(cells), each_series(table))
    titled, most = titles(numbers, table, names), numbers.groupby("series")[["group", "answer"]].nunique().max().max()

    def draw(canvas: Canvas, shown: Sequence[str]) -> None:
        room, lines = min(9, 0.3 * canvas.width), 2 if canvas.width > 10 + 2.4 * most else 1
        words = {name: fitted(name, room, SMALL, most=lines) for name in {*numbers.group, *numbers.answer}}
        side = max(length(name, SMALL) for name in words.values()) + 1
        across = min(len(shown), max(canvas.width // (side + 3.5 * most), 1))
        panels, heights = [titled[series] for series in shown], [2.4 * most + side] * len(shown)
        axes, room = canvas.panels(panels, heights, left=side * across, least=3.5 * most)
        size = pt(np.clip(room / most / 2.2, FINE, 1))
        cell = {"annot": True, "fmt": ".0f", "annot_kws": {"size": size}, "linewidths": 1}
        for ax, series in zip(axes, shown, strict=True):
            own = numbers[numbers.series == series]
            grid = own.pivot_table("value", "group", "answer", sort=False)
            sns.heatmap(grid.to_numpy(), vmin=0, vmax=100, cmap="Blues", ax=ax, cbar=False, **cell)
            for axis, ticks in ((ax.xaxis, grid.columns), (ax.yaxis, grid.index)):
                axis.set_ticks(np.arange(len(ticks)) + 0.5, ticks.map(words), size=pt(SMALL), rotation=0)
            ax.tick_params("x", labelrotation=90 if side > room / most + 0.6 else 0)
            ax.set_xlabel(fitted(f"Answer ({own.earns.iloc[0]:.1f}% right)", room))
            set_fonts(ax)  # at once, since seaborn draws the whole figure for each panel

    notes = [
        "Each row gives the answers to one kind of case, in percent, with no intervals. Under each panel is the "
        "accuracy that these preferences alone would give on the seeds' rules."
    ]
    if cut:
        notes.append(f"Only the {MOST_NAMES} commonest kinds of case and answers are shown.")
    notes.append(absent(table, numbers, names))
    usual = COLUMN if len(titled) == 1 else PAGE
    return Plot(numbers, "Answers with no memory.", notes, usual, list(titled), draw).drawn(ax, width)

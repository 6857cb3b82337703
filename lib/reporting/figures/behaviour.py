"""What a model does with its memory, and what it likes without one."""

from collections.abc import Iterable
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
from ...common.rows import as_rows
from ..names import Names
from ..terms import MEASURES, called
from .canvas import ALARM, COLUMN, MUTED, PAGE, X_AXIS, Canvas, Drawing, Title, nothing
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
    """How often an answer repeats the memory, and how often one that the memory marks as wrong. Two panels."""
    k, chosen = nearest_size(table) if k is None else k, set(table.condition if conditions is None else conditions)
    tests = [(habit, name) for habit in _HABITS for name in _HABITS[habit] if name in chosen]
    wanted = [(habit + baseline, name) for (habit, name), baseline in product(tests, ("", "_uniform", "_own"))]
    numbers = measured(at_sizes(table, k or 0), [metric for metric, _ in wanted], interval)
    numbers = numbers.loc[[pair in wanted for pair in zip(numbers.metric, numbers.condition, strict=True)]]
    marks = numbers[numbers.metric.isin(list(_HABITS))].sort_values("condition", ascending=False, kind="stable")
    if marks.empty:
        return nothing(f"a fixed memory of size {k} with a list of answers", None, width)
    marks = marks.assign(row=marks.series, panel=marks.metric, word=marks.condition.map(called))
    panels = {habit: Title(MEASURES[habit][0].capitalize()) for habit in _HABITS if habit in set(marks.metric)}
    canvas, values = Canvas(None, width, 72), numbers.set_index(["metric", "series", "condition"]).value
    rows = titles(marks, table, names)
    for habit, ax, own in dot_rows(canvas, marks.assign(colour=marks.condition.map(COLOURS)), rows, panels):
        x_axis(ax, "Share of answers (%)")
        for baseline, marker in (("uniform", "|"), ("own", "x")):
            at = [(f"{habit}_{baseline}", *pair) for pair in zip(own.series, own.condition, strict=True)]
            strokes(ax, values.reindex(at), own.y, marker)
    note = (
        f"Memory of {k:,}, counting answers shown for a like case. A model that avoids failures picks few of them. "
        f"Dots: the model, with {INTERVALS[interval]}. Upright stroke: a random answer. Cross: the model's own answer "
        f"with no memory. {absent(table, numbers, names)}"
    )
    return canvas.finish(joined(numbers), "Reuse of answers in memory, and picks of those that failed.", note)


def copy_versus_read(
    table: pd.DataFrame, *, ax: Axes | None = None, width: float | None = None, names: Names = None
) -> Drawing:
    """Every model and the reference agents on one map: how much each copies, and how much it reads the reward."""
    models = choice_weights(table)
    if models.empty:
        return nothing("a fixed memory under both true and flipped labels, with a list of answers", ax, width)
    models = marked(models, table[table.k.notna()])
    landmarks = _landmarks(table[table.series == models.series.iloc[0]])
    numbers, canvas = joined(models, landmarks[~landmarks.model.isin(models.model)]), Canvas(ax, width, 44)
    keys = [f"{'INVALID: ' * key.invalid}{key.name} ({key.detail})" for key in titles(models, table, names).values()]
    words = [fitted(key, canvas.width - 9, SMALL, most=5) for key in keys]
    height = min(22, 0.7 * canvas.width)
    (ax,) = canvas.grid(1, 1, height + X_AXIS + 1.5 + sum(depth(key, size=SMALL) + 0.5 for key in words))
    for limit, line, weight in ((ax.set_xlim, ax.axvline, "copy"), (ax.set_ylim, ax.axhline, "read")):
        ends = numbers[[weight, f"{weight}_low", f"{weight}_high"]].clip(-8, 8)
        limit(min(ends.min().min() - 0.5, -1.5), max(ends.max().max(), 1) + 1)
        line(0, color=FAINT, lw=0.8, zorder=0)
    for model, x, y in numbers[["model", "copy", "read"]].to_numpy()[len(models) :]:
        ax.plot(x, y, "s", mfc="none", mec=MUTED, ms=pt(1.4))
        ax.annotate(model, (x, y), (0, pt(-1)), "data", "offset points", ha="center", va="top", c=MUTED, size=pt(FINE))
    row: Any
    for row, colour, marker in zip(models.itertuples(), cycle(_DOTS), cycle("o^Dv<>PX")):
        colour = ALARM if row.invalid else colour
        ax.hlines(row.read, row.copy_low, row.copy_high, color=colour, lw=1)
        ax.vlines(row.copy, row.read_low, row.read_high, color=colour, lw=1)
        ax.plot(row.copy, row.read, marker, color=colour, ms=pt(0.7))
    ax.legend(ax.lines[-len(words) :], words, loc="lower left", bbox_to_anchor=(0, 1), **LEGEND)
    ax.set_xlabel(fitted("Copies what it sees (log odds)", canvas.width - 5))
    ax.set_ylabel(fitted("Reads the reward (log odds)", height))
    note = (
        "Weights of a choice model, fitted at all sizes on the true, flipped and any unlabelled memories, with 95% "
        "jackknife intervals. A weight of 1 multiplies the odds of an answer by 2.7. Squares: simulated reference "
        f"agents. Agents that never err are held near 5 by a small penalty. {absent(table, models, names)}"
    )
    return canvas.finish(numbers, "Copying against reading.", note)


def _landmarks(rows: pd.DataFrame) -> pd.DataFrame:
    """The reference agents' weights, from what each would have answered on the memories of one series."""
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
    """What each model answers with no memory. A panel for each series."""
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
    numbers = marked(pd.DataFrame(cells), table)
    titled, most = titles(numbers, table, names), numbers.groupby("series")[["group", "answer"]].nunique().max().max()
    canvas = Canvas(ax, width, COLUMN if len(titled) == 1 else PAGE)
    room, lines = min(9, 0.3 * canvas.width), 2 if canvas.width > 10 + 2.4 * most else 1
    words = {name: fitted(name, room, SMALL, most=lines) for name in {*numbers.group, *numbers.answer}}
    side = max(length(name, SMALL) for name in words.values()) + 1
    across = min(len(titled), max(canvas.width // (side + 3.5 * most), 1))
    axes, room = canvas.panels(list(titled.values()), height=2.4 * most + side, left=side * across, least=3.5 * most)
    cell = {"annot": True, "fmt": ".0f", "annot_kws": {"size": pt(min(1, room / most / 2.2))}, "linewidths": 1}
    for ax, (_, own) in zip(axes, numbers.groupby("series", sort=False), strict=True):
        grid = own.pivot_table("value", "group", "answer", sort=False)
        sns.heatmap(grid.to_numpy(), vmin=0, vmax=100, cmap="Blues", ax=ax, cbar=False, **cell)
        for axis, shown in ((ax.xaxis, grid.columns), (ax.yaxis, grid.index)):
            axis.set_ticks(np.arange(len(shown)) + 0.5, shown.map(words), size=pt(SMALL), rotation=0)
        ax.tick_params("x", labelrotation=90 if side > room / most + 0.6 else 0)
        ax.set_xlabel(f"Answer (earns {own.earns.iloc[0]:.1f}%)")
        set_fonts(ax)  # at once, since seaborn draws the whole figure for each panel
    note = "Percent of each group's answers; no intervals."
    note += " Earns: the accuracy that these likings alone give on the seeds' rules."
    note += f" Only the {MOST_NAMES} commonest groups and answers are shown." * cut
    return canvas.finish(numbers, "Answers with no memory.", note, absent(table, numbers, names))

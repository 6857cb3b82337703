"""These figures show what a model does with its memory, and which answers it prefers without one."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle, product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ... import ideal
from ...analysis.behaviour import name_preferences as measure_preferences
from ...analysis.choice import choice_weights
from ...analysis.measures import evidence
from ...analysis.series import Series, each_series, nearest_size
from ...schema.rows import as_rows
from ..names import Names
from ..terms import MEASURES, condition_in_words
from .canvas import X_AXIS_HEIGHT, Canvas, Caption, Drawing, Plot, Title, default_width, empty_figure
from .captions import (
    FLIP,
    describe_conditions,
    describe_missing,
    describe_sources,
    memory_of,
    series_titles,
)
from .colours import BLUE, CONDITION_COLOURS, GREEN, GREY, ORANGE, PALE_GREY, RED, SPARE
from .dot_plot import draw_baselines, draw_dot_plot, set_percent_axis
from .line_plot import LEGEND_STYLE
from .numbers import INTERVALS, calls_at_sizes, concat_rows, mark_invalid, metrics_on_all_seeds
from .text import LABEL_SIZE, NOTE_SIZE, ems_to_points, set_fonts, text_height, text_width, wrap

# For `reuse_and_avoidance`: the metric of each panel, and the conditions under which it is shown.
_BEHAVIOUR_CONDITIONS = {"reuse": ("true", "none"), "picks_zero": ("true", "failure_only")}
# Such a metric has two baselines, whose names end like this: a random guess, and the model with no memory.
_BASELINE_MARKERS = {"_uniform": "|", "_own": "x"}

# For `copy_versus_read`.
_MODEL_COLOURS = (BLUE, ORANGE, GREEN, *SPARE)
_MODEL_MARKERS = "o^Dv<>PX"
_MAX_WEIGHT_SHOWN = 8  # a very wide interval is cut off here, so that it doesn't squash the rest
_REFERENCE_AGENT_LABELS = {"ref:reader": "follows labels", "ref:copier": "only copies", "ref:random": "guesses"}

# For `name_preferences`. Lengths are in ems.
_MAX_HEATMAP_SIDE = 8  # rows, and columns
_CELL_HEIGHT = 2.4
_CELL_WIDTH = 3.5


def reuse_and_avoidance(
    table: pd.DataFrame,
    k: int | None = None,
    *,
    conditions: Iterable[str] | None = None,
    interval: str = "calibrated",
    width: float | None = None,
    names: Names = None,
) -> Drawing:
    """Draw how often each model gives an answer from its memory, and how often one that is labelled a failure."""
    if k is None:
        k = nearest_size(table)
    chosen_conditions = set(table.condition if conditions is None else conditions)
    wanted = []  # pairs of a metric and a condition
    for behaviour, tested_under in _BEHAVIOUR_CONDITIONS.items():
        for condition in tested_under:
            if condition in chosen_conditions:
                wanted += [(behaviour + ending, condition) for ending in ("", *_BASELINE_MARKERS)]
    numbers = metrics_on_all_seeds(calls_at_sizes(table, k or 0), [metric for metric, _ in wanted], interval)
    numbers = numbers.loc[[pair in wanted for pair in zip(numbers.metric, numbers.condition, strict=True)]]

    dots = numbers[numbers.metric.isin(list(_BEHAVIOUR_CONDITIONS))]
    if dots.empty:
        return empty_figure(f"a fixed memory of size {k}, on a task with a list of possible answers", None, width)
    dots = dots.sort_values("condition", ascending=False, kind="stable")  # which puts true labels first
    dots = dots.assign(
        row=dots.series,
        panel=dots.metric,
        prefix=dots.condition.map(condition_in_words),
        colour=dots.condition.map(CONDITION_COLOURS),
    )
    titles = series_titles(dots, table, names)
    values = numbers.set_index(["metric", "series", "condition"]).value

    def draw(canvas: Canvas, shown_series: Sequence[str]) -> None:
        shown_dots = dots[dots.series.isin(shown_series)]
        rows = {series: titles[series] for series in shown_series}
        behaviours = [metric for metric in _BEHAVIOUR_CONDITIONS if metric in set(shown_dots.metric)]
        panels = {metric: Title(MEASURES[metric].name.capitalize()) for metric in behaviours}
        for behaviour, ax, panel_dots in draw_dot_plot(canvas, shown_dots, rows, panels):
            set_percent_axis(ax, "Share of answers (%)")
            places = list(zip(panel_dots.series, panel_dots.condition, strict=True))
            for ending, marker in _BASELINE_MARKERS.items():
                baselines = values.reindex([(f"{behaviour}{ending}", *place) for place in places])
                draw_baselines(ax, baselines, panel_dots.y, marker)

    caption = Caption(
        "How often a model gives an answer that is in its memory, and how often one that is labelled a failure.",
        background=[describe_conditions(dots), describe_sources(numbers)],
        notes=[
            f"Each case is asked with {memory_of(k)}, and only the attempts at the same kind of case are counted. "
            f"Dots show the model, with {INTERVALS[interval]}. Vertical marks show a random guess, and crosses show "
            "the same model with no memory. A model that learns from failures picks failed answers less often than "
            "these do.",
            describe_missing(table, numbers, names),
        ],
    )
    return Plot(concat_rows(numbers), caption, 72, list(titles), draw).render(None, width)


def copy_versus_read(
    table: pd.DataFrame, *, ax: Axes | None = None, width: float | None = None, names: Names = None
) -> Drawing:
    """Draw each model as a point: how much it copies answers from memory, against how much it follows their labels.

    The two weights come from `analysis.choice`. Three simulated agents are drawn too, for comparison.
    """
    models = choice_weights(table)
    if models.empty:
        needed = "a fixed memory with both true and flipped labels, on a task with a list of possible answers"
        return empty_figure(needed, ax, width)
    models = mark_invalid(models, each_series(table[table.k.notna()]))
    reference_agents = _fit_reference_agents(table[table.series == models.series.iloc[0]])
    reference_agents = reference_agents[~reference_agents.model.isin(models.model)]
    numbers = concat_rows(models, reference_agents)
    titles = series_titles(models, table, names)

    def draw(canvas: Canvas, shown_series: Sequence[str]) -> None:
        labels = [f"{titles[series].marked_name} ({titles[series].detail})" for series in shown_series]
        labels = [wrap(label, canvas.width - 7.5, LABEL_SIZE, max_lines=5) for label in labels]
        legend_height = sum(text_height(label, size=LABEL_SIZE) + 0.3 for label in labels)
        height = min(22, 0.7 * canvas.width)
        (ax,) = canvas.add_axes(count=1, columns=1, row_heights=[height + X_AXIS_HEIGHT + 1.5 + legend_height])
        ax.set_xlim(_weight_limits(numbers, "copy"))
        ax.set_ylim(_weight_limits(numbers, "read"))
        ax.axvline(0, color=PALE_GREY, lw=0.8, zorder=0)
        ax.axhline(0, color=PALE_GREY, lw=0.8, zorder=0)
        _draw_reference_agents(ax, reference_agents)
        markers = _draw_models(ax, models[models.series.isin(shown_series)])
        ax.legend(markers, labels, loc="lower left", bbox_to_anchor=(0, 1), **LEGEND_STYLE)
        ax.set_xlabel(wrap("Copies from memory (log odds)", canvas.width - 5))
        ax.set_ylabel(wrap("Follows the labels (log odds)", height))

    caption = Caption(
        "How much each model copies the answers in its memory, and how much it follows their reward labels.",
        background=[
            FLIP,
            "The weights are fitted on the memories of all sizes with true labels, flipped labels and, if these were "
            "run, no labels. A small ridge penalty keeps them near 5 for an agent that never errs.",
            describe_sources(models),
        ],
        notes=[
            "The axes are the weights of a multinomial logit model of the answers. A weight of 1 multiplies an "
            "answer's odds by 2.7: on the x axis if the memory shows that answer for the same kind of case, and on "
            "the y axis if it is labelled a success. A failure label divides them likewise. Bars show 95% jackknife "
            "intervals. Squares are simulated agents, for comparison.",
            describe_missing(table, models, names),
        ],
    )
    return Plot(numbers, caption, 44, list(titles), draw).render(ax, width)


def _fit_reference_agents(calls: pd.DataFrame) -> pd.DataFrame:
    """Return the weights of the three simulated agents, fitted to what each would answer on one series' memories."""
    calls = calls[calls.condition.isin(["true", "flipped", "none"]) & (calls.status == "ok")]
    calls = calls[calls.k.isin([nearest_size(calls[calls.condition == "flipped"])])]
    choices = calls["info"].iloc[-1].about.choices
    memories = [evidence(row) for row in as_rows(calls)]
    probabilities = {
        "ref:reader": [ideal.reader(memory, choices) for memory in memories],
        "ref:copier": [ideal.uniform_over((answer for answer, _ in memory), choices) for memory in memories],
        "ref:random": [ideal.uniform_over((), choices) for _ in memories],
    }
    # These points need no interval. Treating all calls as one seed skips the jackknife, which is slow.
    calls = calls.assign(source="simulated", seed=0, trial=range(len(calls)))
    simulated_calls = [
        calls.assign(series=agent, model=agent, probs=pd.Series(answers, calls.index))
        for agent, answers in probabilities.items()
    ]
    weights = choice_weights(pd.concat(simulated_calls))
    return weights[["series", "model", "source", "copy", "read"]].assign(invalid=False)


def _weight_limits(numbers: pd.DataFrame, weight: str) -> tuple[float, float]:
    """Return axis limits that hold this weight's intervals, with space around zero for the squares' labels."""
    values = numbers[[weight, f"{weight}_low", f"{weight}_high"]].clip(-_MAX_WEIGHT_SHOWN, _MAX_WEIGHT_SHOWN)
    return min(values.min().min() - 0.5, -1.5), max(values.max().max(), 1) + 1


def _draw_reference_agents(ax: Axes, weights: pd.DataFrame) -> None:
    for agent, x, y in weights[["model", "copy", "read"]].to_numpy():
        ax.plot(x, y, "s", markerfacecolor="none", markeredgecolor=GREY, markersize=ems_to_points(1.4))
        ax.annotate(
            f"{_REFERENCE_AGENT_LABELS[agent]}\n(simulated)",
            xy=(x, y),
            xytext=(0, ems_to_points(-1)),
            textcoords="offset points",
            ha="center",
            va="top",
            color=GREY,
            size=ems_to_points(NOTE_SIZE),
        )


def _draw_models(ax: Axes, weights: pd.DataFrame) -> list[Line2D]:
    """Draw each model's point with its two intervals, and return the points for the legend."""
    points = []
    for model, colour, marker in zip(weights.to_dict("records"), cycle(_MODEL_COLOURS), cycle(_MODEL_MARKERS)):
        if model["invalid"]:
            colour = RED
        ax.hlines(model["read"], model["copy_low"], model["copy_high"], color=colour, lw=1)
        ax.vlines(model["copy"], model["read_low"], model["read_high"], color=colour, lw=1)
        points += ax.plot(model["copy"], model["read"], marker, color=colour, markersize=ems_to_points(0.7))
    return points


def name_preferences(
    table: pd.DataFrame, *, ax: Axes | None = None, width: float | None = None, names: Names = None
) -> Drawing:
    """Draw a heatmap of the answers that each model gives with no memory, by kind of case. Each run has a panel."""
    cells = []
    some_left_out = False
    for series in each_series(table[table.k.isin([0]) & (table.status != "failed")]):
        if series.about.choices:
            shares, accuracy = measure_preferences(series)
            cells += _heatmap_cells(series, shares, accuracy)
            some_left_out |= max(shares.shape) > _MAX_HEATMAP_SIDE
    if not cells:
        return empty_figure("answers with no memory", ax, width)
    numbers = mark_invalid(pd.DataFrame(cells), each_series(table))
    titles = series_titles(numbers, table, names)
    side = numbers.groupby("series")[["group", "answer"]].nunique().max().max()  # of the largest heatmap, in cells

    def draw(canvas: Canvas, shown_series: Sequence[str]) -> None:
        max_lines = 2 if canvas.width > 10 + _CELL_HEIGHT * side else 1
        max_label_width = min(9, 0.3 * canvas.width)
        tick_names = {*numbers.group, *numbers.answer}
        labels = {name: wrap(name, max_label_width, LABEL_SIZE, max_lines=max_lines) for name in tick_names}
        label_width = max(text_width(label, LABEL_SIZE) for label in labels.values()) + 1
        columns_that_fit = max(canvas.width // (label_width + _CELL_WIDTH * side), 1)
        axes, panel_width = canvas.add_panels(
            [titles[series] for series in shown_series],
            [_CELL_HEIGHT * side + label_width] * len(shown_series),
            left_margin=label_width * min(len(shown_series), columns_that_fit),  # each panel has its own row labels
            min_width=_CELL_WIDTH * side,
        )
        cell_width = panel_width / side
        for ax, series in zip(axes, shown_series, strict=True):
            series_cells = numbers[numbers.series == series]
            _draw_heatmap(ax, series_cells, labels, cell_width)
            ax.tick_params("x", labelrotation=90 if label_width > cell_width + 0.6 else 0)
            ax.set_xlabel(wrap(f"Answer given ({series_cells.earns.iloc[0]:.1f}% right)", panel_width))
            set_fonts(ax)  # this can't wait, because seaborn renders the whole figure for each panel

    notes = [
        "Each row is one kind of case, and gives the percentage of its answers that went to each option, with no "
        "intervals. The accuracy under each panel is what these preferences alone would score."
    ]
    if some_left_out:
        notes.append(f"Only the {_MAX_HEATMAP_SIDE} most common kinds of case and answers are shown.")
    notes.append(describe_missing(table, numbers, names))
    caption = Caption("The answers that each model prefers when it has no memory.", [describe_sources(numbers)], notes)
    return Plot(numbers, caption, default_width(len(titles)), list(titles), draw).render(ax, width)


def _heatmap_cells(series: Series, shares: pd.DataFrame, accuracy: float) -> list[dict[str, Any]]:
    """Return a row of numbers for each common answer to each common kind of case."""
    calls = series.table
    common_groups = calls.group.value_counts().index[:_MAX_HEATMAP_SIDE]
    common_answers = shares.mean().nlargest(_MAX_HEATMAP_SIDE).index
    sample = {"seeds": calls.seed.nunique(), "n": len(calls)}
    shared_columns = series.identity | {"metric": "preference", "k": 0, **sample, "earns": accuracy}
    pairs = product(shares.index.intersection(common_groups), shares.columns.intersection(common_answers))
    return [shared_columns | {"group": group, "answer": name, "value": shares[name][group]} for group, name in pairs]


def _draw_heatmap(ax: Axes, cells: pd.DataFrame, labels: Mapping[str, str], cell_width: float) -> None:
    import seaborn as sns  # it takes a second to import, and only this figure needs it

    grid = cells.pivot_table("value", "group", "answer", sort=False)
    font_size = ems_to_points(np.clip(cell_width / 2.2, NOTE_SIZE, 1))
    value_style = {"annot": True, "fmt": ".0f", "annot_kws": {"size": font_size}}
    sns.heatmap(grid.to_numpy(), vmin=0, vmax=100, cmap="Blues", ax=ax, cbar=False, linewidths=1, **value_style)
    for axis, names in ((ax.xaxis, grid.columns), (ax.yaxis, grid.index)):
        axis.set_ticks(np.arange(len(names)) + 0.5, names.map(labels), size=ems_to_points(LABEL_SIZE), rotation=0)

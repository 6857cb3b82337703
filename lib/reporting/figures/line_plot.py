"""This module draws accuracy as lines: one for each condition, and one for each level that accuracy is compared with.

Lengths are in ems (see `text`).
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation

from ...conditions import NO_MEMORY
from ..names import sort_conditions
from ..terms import condition_in_words
from .canvas import PAGE_WIDTH, X_AXIS_HEIGHT, Canvas, Caption, Plot, Title
from .colours import GREEN, GREY, palette
from .text import LABEL_SIZE, ems_to_inches, ems_to_points, text_width, wrap

LEGEND_STYLE: dict[str, Any] = {
    "frameon": False,
    "fontsize": "small",
    "labelcolor": "linecolor",
    "borderpad": 0,
    "labelspacing": 0.35,
    "handlelength": 1.6,
    "handletextpad": 0.4,
}
_Y_AXIS_WIDTH = 4.5
_LEGEND_LINE_HEIGHT = 1.15
_MIN_AXIS_WIDTH = 14
_SAME_LINE_POINTS = 1  # two lines that are always this close look like one
_STRIPE_LENGTH = 2.5  # in line widths


class ReferenceLevel(NamedTuple):
    """A ReferenceLevel is an accuracy with which a model's is compared, such as that of a random guess."""

    label: str
    linestyle: str | tuple[int, tuple[int, ...]]
    explanation: str  # for the caption


# By the name of the metric. The labels are shorter than those in the tables, so that they fit a column's legend.
REFERENCE_LEVELS = {
    "chance": ReferenceLevel("chance", ":", "Chance is a random guess."),
    "ceiling": ReferenceLevel(
        "best possible with true labels",
        (0, (4, 2)),
        "“Best possible” is an ideal agent's accuracy on the same memories with true labels.",
    ),
    "ceiling_one_to_one": ReferenceLevel(
        "best possible, each answer used once",
        (0, (5, 2, 1, 2)),
        "It is higher if that agent knows that no two kinds of case share an answer.",
    ),
    "baseline": ReferenceLevel(
        "vote with no model",
        (0, (4, 2)),
        "In the vote with no model, the most similar rated attempts alone decide the answer to the same cases.",
    ),
}


def line_plot(numbers: pd.DataFrame, caption: Caption, points: pd.DataFrame, titles: Mapping[str, Title]) -> Plot:
    """Return a Plot with a panel of lines for each series in `titles`.

    `points` holds the rows of `numbers` that are drawn, with two more columns: `x`, and the axis's `x_label`.
    """
    points = points.assign(line=points.condition.fillna(points.metric)).astype({"x": float}).sort_values("x")
    conditions = sort_conditions(points.condition.dropna())
    colours = palette(conditions) | {"baseline": GREEN}
    line_names = {name: condition_in_words(name) for name in conditions}
    line_names |= {metric: level.label for metric, level in REFERENCE_LEVELS.items()}
    is_loop = bool(points.k.isna().all())

    if any(_stripes(series_points) for _, series_points in points.groupby("series")):
        caption = caption._replace(notes=[*caption.notes, "Lines that coincide are drawn as stripes of their colours."])

    def draw(canvas: Canvas, shown_series: Sequence[str]) -> None:
        # At about a column's width, a legend at the side would leave the lines too little space.
        legend_beneath = canvas.user_ax is None and 25 < canvas.width < 32
        label_width = canvas.width / 2 - 3.2 if legend_beneath else min(0.42 * canvas.width, 11)
        labels = {line: wrap(line_names[line], label_width, LABEL_SIZE, max_lines=4) for line in set(points.line)}
        legend_heights = [_legend_height(points[points.series == series], labels) for series in shown_series]

        if legend_beneath:
            legend_width = 0.0
            height = 10.0
            min_width = canvas.width
            bottom_margin = float(np.mean(legend_heights)) / 2 + 1.5  # the legend has two columns
        else:
            legend_width = max(text_width(label, LABEL_SIZE) for label in labels.values()) + 2.5
            is_one_wide_panel = canvas.width > 40 and len(shown_series) == 1
            height = max(19 if is_one_wide_panel else 14, *legend_heights)
            min_width = legend_width + _MIN_AXIS_WIDTH
            bottom_margin = 0
        axes, panel_width = canvas.add_panels(
            [titles[series] for series in shown_series],
            [height] * len(shown_series),
            left_margin=_Y_AXIS_WIDTH,
            min_width=min_width,
            bottom_margin=bottom_margin,
        )

        for ax, series in zip(axes, shown_series, strict=True):
            series_points = points[points.series == series]
            x_max = max(series_points.last_trial.max() if is_loop else points.x.max(), 1)
            _add_legend(ax, _draw_lines(ax, series_points, x_max, colours, labels), legend_beneath)
            _set_x_axis(ax, series_points.x_label.iloc[0], x_max, panel_width - legend_width, is_loop)
            ax.set(ylim=(-2, 102), yticks=range(0, 101, 25))
            if ax in canvas.leftmost_axes:
                ax.set_ylabel("Accuracy (%)")

    default_width = 46 if len(titles) == 1 else PAGE_WIDTH
    return Plot(numbers, caption, default_width, list(titles), draw)


def _legend_height(points: pd.DataFrame, labels: Mapping[str, str]) -> float:
    """Return the height of a one-column legend for these points' lines."""
    return _LEGEND_LINE_HEIGHT * sum(len(labels[line].splitlines()) for line in set(points.line))


def _set_x_axis(ax: Axes, label: str, x_max: float, width: float, is_loop: bool) -> None:
    if is_loop:
        ax.set_xlim(0, x_max + 0.5)
        tick_steps = [1, 2, 5, 10]
    else:
        ax.set_xlim(-0.06 * x_max, 1.07 * x_max)
        tick_steps = [1, 2, 4, 8, 10]  # memory sizes tend to be powers of two
    ax.set_xlabel(wrap(label, width + 5))  # it may reach under the y axis and the legend
    ax.locator_params("x", integer=True, nbins=max(math.floor(width / 3.5), 3), steps=tick_steps)


def _draw_lines(
    ax: Axes, points: pd.DataFrame, x_max: float, colours: Mapping[str, str], labels: Mapping[str, str]
) -> list[Line2D]:
    """Draw the lines of one series, and return them. The first condition is drawn last, so that it lies on top."""
    lines = []
    for metric, level in REFERENCE_LEVELS.items():
        on_line = points[points.line == metric]
        if on_line.empty:
            continue
        x, y = list(on_line.x), list(on_line.value)
        if metric == "chance":  # it is the same everywhere
            x, y = [0, x_max], [y[0], y[0]]
        marker = "_" if len(x) == 1 else ""
        colour = colours.get(metric, GREY)
        lines += ax.plot(x, y, color=colour, label=labels[metric], marker=marker, lw=0.8, ls=level.linestyle)

    conditions = sort_conditions(points.condition.dropna())
    stripes = _stripes(points)
    for index, condition in reversed(list(enumerate(conditions))):
        bar_offset = (index - (len(conditions) - 1) / 2) * 0.012 * x_max
        lines += _draw_condition(
            ax, points[points.line == condition], colours[condition], labels[condition], bar_offset
        )
        if condition in stripes:
            lines[-1].set_dashes(stripes[condition])
    return lines


def _stripes(points: pd.DataFrame) -> dict[str, tuple[float, float]]:
    """Return a dash and a gap for each condition whose line would hide another, so that every colour shows."""
    groups: list[list[str]] = []  # each holds conditions whose lines coincide, from the top one down
    heights = {}
    for condition in sort_conditions(points.condition.dropna()):
        heights[condition] = points.value[points.line == condition].to_numpy(float)
        for group in groups:
            if _coincide(heights[group[0]], heights[condition]):
                group.append(condition)
                break
        else:
            groups.append([condition])
    stripes = {}
    for group in groups:
        for rank, condition in enumerate(group[:-1], 1):  # the lowest line stays solid
            stripes[condition] = (rank * _STRIPE_LENGTH, (len(group) - rank) * _STRIPE_LENGTH)
    return stripes


def _coincide(first: np.ndarray, second: np.ndarray) -> bool:
    return len(first) == len(second) > 1 and bool(np.abs(first - second).max() < _SAME_LINE_POINTS)


def _draw_condition(ax: Axes, points: pd.DataFrame, colour: str, label: str, bar_offset: float) -> list[Line2D]:
    """Draw one condition's accuracy, with a band for its intervals in a loop, and otherwise with bars.

    Points that have bars are moved sideways by `bar_offset`, so that the bars of different conditions don't overlap.
    """
    x, y, low, high = (points[column].to_numpy() for column in ("x", "value", "low", "high"))
    is_loop = points.k.isna().all()
    is_published = points.source.iloc[0] == "published"
    if points.line.iloc[0] == NO_MEMORY and not is_loop:  # it is the baseline for every size
        ax.axhline(y[0], color=colour, lw=0.8, zorder=0)
    if is_loop and len(x) > 1:
        ax.fill_between(x, low, high, color=colour, alpha=0.13, lw=0)
    else:
        x = np.where(x > 0, x + bar_offset, x)
        ax.vlines(x, low, high, color=colour, lw=0.8, alpha=0.7)
    return ax.plot(
        x,
        y,
        color=colour,
        label=label,
        marker="D" if is_published else "o",
        markersize=ems_to_points(0.42 if len(x) < 12 else 0.25),
        markeredgewidth=0,
        linestyle=":" if is_published and is_loop else "-",  # only the start and the end of those loops were published
    )


def _add_legend(ax: Axes, lines: list[Line2D], beneath: bool) -> None:
    """Add a legend that lists the lines in the order of their right-hand ends, from the highest down."""
    lines = sorted(lines, key=lambda line: -np.asarray(line.get_ydata())[-1])
    if not beneath:
        ax.legend(handles=lines, loc="upper left", bbox_to_anchor=(1, 1), **LEGEND_STYLE)
        return
    below_x_axis = ax.transAxes + ScaledTranslation(0, -ems_to_inches(X_AXIS_HEIGHT), ax.figure.dpi_scale_trans)
    ax.legend(
        handles=lines,
        loc="upper right",
        bbox_to_anchor=(1, 0),
        bbox_transform=below_x_axis,
        borderaxespad=0,
        ncols=2,
        columnspacing=1,
        **LEGEND_STYLE,
    )

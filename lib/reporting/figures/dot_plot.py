"""Most figures are dot plots: labelled rows of dots, each with its interval and with its value written beside it.

Lengths are in ems (see `text`). A panel's y axis is in ems too, and runs downward from the top.
"""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.axes import Axes

from ...stats import points
from .canvas import Canvas, Title
from .colours import GREY, PALE_GREY
from .text import LABEL_SIZE, NOTE_SIZE, ems_to_points, text_height, text_width, wrap

_DOT_SPACING = 1.15  # between the dots of one row
_MIN_AXIS_WIDTH = 13
_NARROW_FIGURE = 40  # in a narrower figure, two-line row labels go above their dots


class DotPanel(NamedTuple):
    """A DotPanel is one drawn panel of a dot plot, to which the caller can add an x axis and further marks."""

    key: Hashable
    ax: Axes
    dots: pd.DataFrame  # those of this panel, with their positions in the column `y`


class _RowLayout(NamedTuple):
    """A _RowLayout holds the vertical positions of everything in one panel."""

    labels: dict[float, Title]  # by the y of the foot of the label's name
    dot_y: pd.Series
    height: float


def draw_dot_plot(
    canvas: Canvas, dots: pd.DataFrame, rows: Mapping[Any, Title], panels: Mapping[Any, Title]
) -> list[DotPanel]:
    """Draw the dots, and return the panels. `rows` and `panels` give the titles, in order, by key.

    `dots` has these columns:

        panel, row        the keys of the dot's panel and row. A row that has no dots serves as a heading.
        value, low, high  the dot and its interval. With no value, only the `prefix` is written.
        colour, source    a published figure is drawn as a diamond
        prefix            optional: a word that is written before the value, such as "gap"
    """
    values = dots.value.map(lambda value: "" if pd.isna(value) else points(value))
    dots = dots.assign(text=(dots.get("prefix", "") + " " + values).str.strip()).reset_index(drop=True)
    dots = dots.astype({"value": float, "low": float, "high": float})

    labels_above = canvas.width < _NARROW_FIGURE and any(title.detail for title in rows.values())
    if labels_above:
        labels = {row: title.wrap(canvas.width - 1.5) for row, title in rows.items()}
        left_margin = 0.0
        min_width = canvas.width  # which puts the panels one above another
    else:
        label_width = min(0.42 * canvas.width, 22 if len(panels) == 1 else 15)
        labels = {row: title.wrap(label_width) for row, title in rows.items()}
        left_margin = 1 + max(map(_label_width, labels.values()))
        min_width = _MIN_AXIS_WIDTH + max(text_width(text, LABEL_SIZE) for text in dots.text)

    # Panels that stand side by side share their row labels, so they need the same rows.
    side_by_side = canvas.count_columns(len(panels), left_margin, min_width) > 1
    layouts = []
    for key in panels:
        sharing_rows = list(panels) if side_by_side else [key]
        layouts.append(_lay_out_rows(labels, dots, dots[dots.panel.isin(sharing_rows)], labels_above))
    heights = [layout.height for layout in layouts]
    axes, _ = canvas.add_panels(list(panels.values()), heights, left_margin=left_margin, min_width=min_width)

    drawn = []
    for key, ax, layout in zip(panels, axes, layouts, strict=True):
        panel_dots = dots[dots.panel == key].assign(y=layout.dot_y)
        font_scale = min(1, canvas.max_height / layout.height)  # the user's axes may be too short for full-size text
        ax.set(ylim=(layout.height, 0), yticks=[])
        ax.spines.left.set_visible(False)
        _write_values(ax, panel_dots, font_scale)
        if ax in canvas.leftmost_axes:
            _write_row_labels(ax, layout.labels, labels_above, font_scale)
        _draw_dots(ax, panel_dots.dropna(subset="value"))
        drawn.append(DotPanel(key, ax, panel_dots))
    return drawn


def _label_width(label: Title) -> float:
    return max(text_width(label.name), text_width(label.detail, NOTE_SIZE))


def _lay_out_rows(
    labels: Mapping[Any, Title], all_dots: pd.DataFrame, dots: pd.DataFrame, labels_above: bool
) -> _RowLayout:
    """Place the headings and the rows that hold `dots`, from the top down. Rows of other panels are left out."""
    same_row = dots.groupby(["row", "panel"]).row
    dots_in_row = same_row.transform("size")
    most_dots = dots_in_row.groupby(dots.row).max()
    rows_of_other_panels = set(all_dots.row) - set(dots.row)

    placed_labels, row_middles = {}, {}
    top = 0.2
    for row, label in labels.items():
        if row in rows_of_other_panels:
            continue
        label_height = text_height(label.name) + text_height(label.detail, size=NOTE_SIZE)
        dots_height = _DOT_SPACING * most_dots.get(row, 0)
        if labels_above:
            row_height = label_height + dots_height
            label_top = top
            row_middles[row] = top + label_height + dots_height / 2
        else:
            row_height = max(label_height, dots_height)
            label_top = top + (row_height - label_height) / 2
            row_middles[row] = top + row_height / 2
        placed_labels[label_top + text_height(label.name)] = label
        is_tall = bool(label.detail) or dots_height > _DOT_SPACING
        top += row_height + (0.9 if is_tall else 0.35)

    steps_from_middle = same_row.cumcount() - (dots_in_row - 1) / 2
    return _RowLayout(placed_labels, dots.row.map(row_middles) + _DOT_SPACING * steps_from_middle, top)


def _write_at_edge(ax: Axes, text: str, edge: int, y: float, offset: tuple[float, float], **style: Any) -> None:
    """Write text at the left edge of the axes (0) or the right (1), moved by `offset` in points."""
    ax.annotate(text, (edge, y), offset, xycoords=ax.get_yaxis_transform(), textcoords="offset points", **style)


def _write_values(ax: Axes, dots: pd.DataFrame, font_scale: float) -> None:
    size = ems_to_points(font_scale * LABEL_SIZE)
    for y, text, colour in zip(dots.y, dots.text, dots.colour, strict=True):
        _write_at_edge(ax, text, 1, y, (ems_to_points(0.5), 0), va="center", size=size, color=colour)


def _write_row_labels(ax: Axes, labels: Mapping[float, Title], labels_above: bool, font_scale: float) -> None:
    placement: dict[str, Any]
    if labels_above:  # they lie inside the axes, and hide the lines behind them
        x = 0.0
        placement = {"in_layout": False, "bbox": {"facecolor": ax.get_facecolor(), "linewidth": 0, "pad": 0}}
    else:
        x = ems_to_points(-0.5)
        placement = {"ha": "right"}
    name_size = ems_to_points(font_scale)
    for y, label in labels.items():
        _write_at_edge(ax, label.name, 0, y, (x, 0), va="bottom", size=name_size, **label.style, **placement)
        if label.detail:
            detail_size = NOTE_SIZE * name_size
            _write_at_edge(ax, label.detail, 0, y, (x, -1), va="top", size=detail_size, color=GREY, **placement)


def _draw_dots(ax: Axes, dots: pd.DataFrame) -> None:
    """Draw each dot with its interval, on a pale line that leads the eye to its value."""
    ax.hlines(dots.y, 0, 1, transform=ax.get_yaxis_transform(), color=PALE_GREY, lw=0.6, zorder=0)
    ax.hlines(dots.y, dots.low, dots.high, colors=list(dots.colour), lw=2, zorder=3)
    area = ems_to_points(0.66) ** 2
    markers = dots.source.eq("published").map({True: "D", False: "o"})
    for marker, group in dots.groupby(markers):
        ax.scatter(group.value, group.y, area, list(group.colour), marker=marker, ec="white", lw=0.5, zorder=4)


def set_percent_axis(ax: Axes, label: str) -> None:
    """Label the x axis, and make it span 0 to 100."""
    _set_x_axis(ax, label, 0, 100, tick_steps=[1, 2.5, 5, 10])


def set_axis_from_zero(ax: Axes, label: str, values: pd.DataFrame) -> None:
    """Label the x axis, make it span all the `values` and at least 0 to 10, and draw a line at 0."""
    _set_x_axis(ax, label, min(values.min().min(), 0), max(values.max().max(), 10), tick_steps=[1, 2, 5, 10])
    ax.axvline(0, color=GREY, lw=0.7, zorder=1)


def _set_x_axis(ax: Axes, label: str, low: float, high: float, tick_steps: list[float]) -> None:
    padding = 0.05 * (high - low)
    ax.set_xlim(low - padding, high + padding)
    ax.locator_params(axis="x", nbins="auto", steps=tick_steps, min_n_ticks=3)
    ax.set_xlabel(wrap(label, 16))


def draw_chance_line(ax: Axes, accuracy: float) -> None:
    """Draw a dotted vertical line at the accuracy of a random guess."""
    ax.axvline(accuracy, color=GREY, lw=0.8, ls=":", zorder=0)


def draw_baselines(ax: Axes, values: pd.Series, y: pd.Series, marker: str = "|") -> None:
    """Draw a small dark mark at each of the values with which the dots are to be compared."""
    size = ems_to_points(0.9 if marker == "|" else 0.5)
    ax.plot(values, y, marker, color="#222222", ms=size, mew=0.9, zorder=5)

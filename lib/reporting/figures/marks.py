"""The colours that figures share, and the rows of dots that most of them are. Lengths are in ems."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import cycle
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.axes import Axes

from ...conditions import NO_MEMORY
from ...stats import points
from .canvas import MUTED, Canvas, Title
from .lettering import FINE, SMALL, depth, fitted, length, pt

# Okabe and Ito's palette, safe for the common kinds of colour blindness, then Paul Tol's.
COLOURS = {
    "true": "#0072B2",
    "flipped": "#D55E00",
    "random": "#CC79A7",
    "shuffled": "#E69F00",
    "none": MUTED,
    "success_only": "#009E73",
    "success_filtered": "#56B4E9",
    "failure_only": "#8C510A",
    "zeroed": "#882255",
    "irrelevant": "#999933",
    NO_MEMORY: "#000000",
}
BLUE, GREEN, FAINT = COLOURS["true"], COLOURS["success_only"], "#88888833"
SPARE = ("#7A3FD1", "#EE3377", "#117733", "#332288", "#00B8B8", "#997700", "#AA4499", "#6699CC", "#EE8866", "#225555")
LEGEND: dict[str, Any] = {"frameon": False, "fontsize": "small", "labelcolor": "linecolor", "borderpad": 0}
LEGEND |= {"labelspacing": 0.35, "handlelength": 1.6, "handletextpad": 0.4}
_PITCH = 1.15  # between the marks of one row


def palette(conditions: Sequence[str]) -> dict[str, str]:
    return COLOURS | dict(zip((name for name in conditions if name not in COLOURS), cycle(SPARE)))


def dot_rows(
    canvas: Canvas, marks: pd.DataFrame, rows: Mapping[Any, Title], panels: Mapping[Any, Title]
) -> Iterator[tuple[Hashable, Axes, pd.DataFrame]]:
    """Draws for each mark a dot with its interval in its `panel` and `row`, in its `colour`, with its `word` and value.

    Yields each panel's key, its axes, and its marks with their heights as `y`.
    """
    values = marks.value.map(lambda value: "" if pd.isna(value) else points(value))
    marks = marks.assign(words=(marks.get("word", "") + " " + values).str.strip()).reset_index(drop=True)
    marks = marks.astype({"value": float, "low": float, "high": float})
    above = canvas.width < 40 and any(title.detail for title in rows.values())  # no room for labels at the side
    room = canvas.width - 1.5 if above else min(0.42 * canvas.width, 22 if len(panels) == 1 else 15)
    labels = {row: title.fit(room) for row, title in rows.items()}
    left = 0 if above else 1 + max(max(length(label.name), length(label.detail, FINE)) for label in labels.values())
    least = 99 if above else max(length(words, SMALL) for words in marks.words) + 13
    stacked, by_panel = canvas.across(len(panels), left, least) == 1, dict(list(marks.groupby("panel")))
    # Side by side, panels share their rows. One above another, each has only its own.
    shared = marks[marks.panel.isin(list(panels))]
    layouts = [_laid_out(labels, marks, by_panel[panel] if stacked else shared, above) for panel in panels]
    axes, _ = canvas.panels(list(panels.values()), [layout.height for layout in layouts], left=left, least=least)
    for panel, ax, (placed, heights, height) in zip(panels, axes, layouts, strict=True):
        own, scale = by_panel[panel].assign(y=heights), min(1, canvas.tallest / height)
        ax.set(ylim=(height, 0), yticks=[])
        ax.spines.left.set_visible(False)
        beside: dict[str, Any] = {"xycoords": ax.get_yaxis_transform(), "textcoords": "offset points"}
        for y, words, colour in zip(own.y, own.words, own.colour, strict=True):
            ax.annotate(words, (1, y), (pt(0.5), 0), va="center", size=pt(scale * SMALL), color=colour, **beside)
        over = {"in_layout": False, "bbox": {"fc": ax.get_facecolor(), "lw": 0, "pad": 0}}
        x, beside = (0, beside | over) if above else (pt(-0.5), beside | {"ha": "right"})
        for y, label in placed.items() if ax in canvas.leftmost else ():
            ax.annotate(label.name, (0, y), (x, 0), va="bottom", size=pt(scale), **label.look, **beside)
            if label.detail:
                ax.annotate(label.detail, (0, y), (x, -1), va="top", size=pt(scale * FINE), color=MUTED, **beside)
        drawn = own.dropna(subset="value")
        ax.hlines(drawn.y, 0, 1, transform=ax.get_yaxis_transform(), color=FAINT, lw=0.6, zorder=0)
        ax.hlines(drawn.y, drawn.low, drawn.high, colors=list(drawn.colour), lw=2, zorder=3)
        for marker, alike in drawn.groupby(drawn.source.eq("published").map({True: "D", False: "o"})):
            ax.scatter(alike.value, alike.y, pt(0.66) ** 2, list(alike.colour), marker=marker, ec="w", lw=0.5, zorder=4)
        yield panel, ax, own


class _Layout(NamedTuple):
    labels: dict[float, Title]  # by the height of the foot of each name
    heights: pd.Series  # of the marks
    height: float


def _laid_out(labels: Mapping[Any, Title], every: pd.DataFrame, marks: pd.DataFrame, above: bool) -> _Layout:
    """Places the rows of these `marks`, and the headings, which are the rows that have none of `every` mark."""
    together = marks.groupby(["row", "panel"]).row
    sizes = together.transform("size")
    most, elsewhere = sizes.groupby(marks.row).max(), set(every.row) - set(marks.row)
    placed, middles, height = {}, {}, 0.2
    for row, label in labels.items():
        if row in elsewhere:
            continue
        lettering, dots = depth(label.name) + depth(label.detail, size=FINE), _PITCH * most.get(row, 0)
        tall = lettering + dots if above else max(lettering, dots)
        placed[height + (0 if above else (tall - lettering) / 2) + depth(label.name)] = label
        middles[row] = height + (lettering + dots / 2 if above else tall / 2)
        height += tall + (0.9 if label.detail or dots > _PITCH else 0.35)
    return _Layout(placed, marks.row.map(middles) + _PITCH * (together.cumcount() - (sizes - 1) / 2), height)


def x_axis(ax: Axes, label: str, reach: pd.DataFrame | None = None) -> None:
    """Spans 0 to 100, or else 0 and all of `reach`."""
    low, high = (0, 100) if reach is None else (min(reach.min().min(), 0), max(reach.max().max(), 10))
    ax.set_xlim(low - 0.05 * (high - low), high + 0.05 * (high - low))
    ax.locator_params(axis="x", nbins="auto", steps=[1, 2.5, 5, 10] if reach is None else [1, 2, 5, 10], min_n_ticks=3)
    ax.set_xlabel(fitted(label, 16))
    if reach is not None:
        ax.axvline(0, color=MUTED, lw=0.7, zorder=1)


def strokes(ax: Axes, values: pd.Series, y: pd.Series, marker: str = "|") -> None:
    """Draws marks to hold the dots against."""
    ax.plot(values, y, marker, color="#222222", ms=pt(0.9 if marker == "|" else 0.5), mew=0.9, zorder=5)

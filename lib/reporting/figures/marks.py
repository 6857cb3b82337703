"""The colours that figures share, and the rows of dots that most of them are. Lengths are in ems."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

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
_SPARE = ("#7A3FD1", "#EE3377", "#117733", "#332288", "#00B8B8")
_PITCH = 1.15  # between the marks of one row


def distinct(count: int, first: Sequence[str] = (BLUE, "#D55E00", GREEN, *_SPARE)) -> list[Any]:
    import seaborn as sns

    return list(first[:count] if count <= len(first) else sns.husl_palette(count, l=0.5).as_hex())


def palette(conditions: Sequence[str]) -> dict[str, Any]:
    others = [name for name in conditions if name not in COLOURS]
    return COLOURS | dict(zip(others, distinct(len(others), _SPARE), strict=True))


def dot_rows(
    canvas: Canvas, marks: pd.DataFrame, rows: Mapping[Any, Title], panels: Mapping[Any, Title]
) -> Iterator[tuple[Hashable, Axes, pd.DataFrame]]:
    """For each mark, a dot with its interval in its `panel` and `row`, in its `colour`, with its `word` and value.

    A row with no marks is a heading. Yields each panel's key, its axes, and its marks with their heights as `y`.
    """
    import seaborn as sns

    values = marks.value.map(lambda value: "" if pd.isna(value) else points(value))
    marks = marks.assign(words=(marks.get("word", "") + " " + values).str.strip())
    marks = marks.astype({"value": float, "low": float, "high": float})
    right = max(length(words, SMALL) for words in marks.words) + 1
    above = canvas.width < 40 and any(title.detail for title in rows.values())  # no room for labels at the side
    room = canvas.width - 1.5 if above else min(0.42 * canvas.width, 22 if len(panels) == 1 else 15)
    counts = marks.groupby(["row", "panel"]).size().groupby("row").max()
    labels = {row: title.fit(room, "normal" if row in counts else "bold") for row, title in rows.items()}
    left = 0 if above else 1 + max(max(length(title.name), length(title.detail, FINE)) for title in labels.values())
    label_at, marks_at, height = {}, {}, 0.2
    for row, title in labels.items():
        lettering, dots = depth(title.name) + depth(title.detail, size=FINE), _PITCH * counts.get(row, 0)
        tall = lettering + dots if above else max(lettering, dots)
        label_at[row] = height + (0 if above else (tall - lettering) / 2) + depth(title.name)
        marks_at[row] = height + (lettering + dots / 2 if above else tall / 2)
        height += tall + (0.9 if title.detail or dots > _PITCH else 0.5)
    together = marks.groupby(["row", "panel"])
    marks["y"] = marks.row.map(marks_at) + _PITCH * (together.cumcount() - (together.row.transform("size") - 1) / 2)
    axes, _ = canvas.panels(list(panels.values()), height=height, left=left, least=99 if above else right + 12)
    scale = min(1, canvas.height(height) / height)
    for panel, ax in zip(panels, axes, strict=True):
        own = marks[marks.panel == panel]
        ax.set(ylim=(height, 0), yticks=[])
        ax.spines.left.set_visible(False)
        beside: dict[str, Any] = {"xycoords": ax.get_yaxis_transform(), "textcoords": "offset points"}
        for y, words, colour in zip(own.y, own.words, own.colour, strict=True):
            ax.annotate(words, (1, y), (pt(0.5), 0), va="center", size=pt(scale * SMALL), color=colour, **beside)
        if above:
            beside |= {"in_layout": False, "bbox": {"fc": ax.get_facecolor(), "lw": 0, "pad": 0}}
        for row, title in labels.items() if canvas.leftmost(ax) else ():
            at = (0, label_at[row]), (0 if above else pt(-0.5), 0)
            beside |= {"ha": "left" if above else "right"}
            weight = "normal" if row in counts else "bold"
            ax.annotate(title.name, *at, va="bottom", size=pt(scale), color=title.colour, weight=weight, **beside)
            ax.annotate(title.detail, at[0], (at[1][0], -1), va="top", size=pt(scale * FINE), color=MUTED, **beside)
        drawn = own.dropna(subset="value")
        ax.hlines(drawn.y, 0, 1, transform=ax.get_yaxis_transform(), color=FAINT, lw=0.6, zorder=0)
        ax.hlines(drawn.y, drawn.low, drawn.high, colors=list(drawn.colour), lw=2, zorder=3)
        for published, alike in drawn.groupby(drawn.source == "published"):
            look = {"marker": "D" if published else "o", "s": pt(0.66) ** 2, "linewidth": 0.5, "zorder": 4}
            sns.scatterplot(x=alike.value.to_numpy(), y=alike.y.to_numpy(), c=list(alike.colour), ax=ax, **look)
        yield panel, ax, own


def x_axis(ax: Axes, label: str, reach: pd.DataFrame | None = None) -> None:
    """From 0 to 100, or else wide enough for 0 and all of `reach`."""
    low, high = (0, 100) if reach is None else (min(reach.min().min(), 0), max(reach.max().max(), 10))
    ax.set_xlim(low - 0.05 * (high - low), high + 0.05 * (high - low))
    ax.locator_params(axis="x", nbins="auto", steps=[1, 2.5, 5, 10] if reach is None else [1, 2, 5, 10], min_n_ticks=3)
    ax.set_xlabel(fitted(label, 16))
    if reach is not None:
        ax.axvline(0, color=MUTED, lw=0.7, zorder=1)


def strokes(ax: Axes, values: pd.Series, y: pd.Series, marker: str = "|") -> None:
    """Marks to hold the dots against."""
    ax.plot(values, y, marker, color="#222222", ms=pt(0.9 if marker == "|" else 0.5), mew=0.9, zorder=5)


def legend_style() -> dict[str, Any]:
    tight = {"borderpad": 0, "labelspacing": 0.3, "handlelength": 1.5, "handletextpad": 0.4}
    return {"frameon": False, "fontsize": pt(SMALL), "labelcolor": "linecolor", **tight}

"""The colours, marks and labels that figures share. Lengths are in ems."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from ...stats import Floats
from .canvas import MUTED, Title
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
    "failure_only": "#000000",
    "zeroed": "#882255",
    "irrelevant": "#999933",
}
BLUE, FAINT = COLOURS["true"], "#88888833"
_SPARE = ("#7A3FD1", "#8C510A", "#EE3377", "#117733", "#332288", "#00B8B8")


def distinct(count: int, first: Sequence[str] = (BLUE, "#E69F00", "#009E73", *_SPARE)) -> list[Any]:
    import seaborn as sns

    return list(first[:count] if count <= len(first) else sns.husl_palette(count, l=0.5))


def palette(conditions: Sequence[str]) -> dict[str, Any]:
    others = [name for name in conditions if name not in COLOURS]
    return COLOURS | dict(zip(others, distinct(len(others), _SPARE), strict=True))


def estimates(ax: Axes, rows: pd.DataFrame, at: ArrayLike, colours: Sequence[Any], upright: bool = False) -> None:
    """A dot and its interval for each row; a diamond for a published figure."""
    import seaborn as sns

    rows = (
        rows.assign(at=np.asarray(at), colour=list(colours))
        .astype({"low": float, "high": float})
        .dropna(subset="value")
    )
    (ax.vlines if upright else ax.hlines)(rows["at"], rows.low, rows.high, colors=list(rows.colour), lw=2, zorder=3)
    x, y = ("at", "value") if upright else ("value", "at")
    for published, alike in rows.groupby(rows.source == "published"):
        look = {"marker": "D" if published else "o", "s": pt(0.66) ** 2, "linewidth": 0.5, "zorder": 4}
        sns.scatterplot(x=alike[x].to_numpy(), y=alike[y].to_numpy(), c=list(alike.colour), ax=ax, **look)


def row_height(titles: Sequence[Title]) -> float:
    return max(depth(title.name) + depth(title.detail, size=FINE) for title in titles) + 0.45


def name_rows(
    ax: Axes, at: Iterable[float], titles: Sequence[Title], side: str, inside: bool = False, scale: float = 1
) -> None:
    """Fitted titles at the left or right edge of the axes: each name over its detail, the two centred on a row."""
    leftward = (side == "left") != inside
    look: dict[str, Any] = {"xycoords": ax.get_yaxis_transform(), "textcoords": "offset points"}
    look |= {"ha": "right" if leftward else "left", "annotation_clip": False}
    shift = 0 if inside else -0.5 if leftward else 0.5
    for y, title in zip(at, titles, strict=True):
        lift = (depth(title.detail, size=FINE) - depth(title.name)) / 2 if title.detail else -depth(title.name) / 2
        anchor, offset = (int(side == "right"), y), (pt(shift), pt(scale * lift))
        ax.annotate(title.name, anchor, offset, va="bottom", size=pt(scale), color=title.colour, **look)
        ax.annotate(title.detail, anchor, offset, va="top", size=pt(scale * FINE), color=MUTED, **look)


def list_rows(ax: Axes, labels: Sequence[str], above: float = 0) -> None:
    """A ruled row for each fitted label, from the top down."""
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.4, -0.6 - above)
    ax.tick_params(axis="y", length=0)
    ax.spines.left.set_visible(False)
    ax.hlines(range(len(labels)), 0, 1, transform=ax.get_yaxis_transform(), color=FAINT, lw=0.6, zorder=0)


def column_labels(labels: Iterable[object], room: float) -> tuple[list[str], dict[str, Any], float]:
    """Labels for columns `room` wide: wrapped, or upended if a word won't fit. With their look and their height."""
    texts = [str(label) for label in labels]
    if all(length(word, SMALL) < room - 0.4 for text in texts for word in text.split()):
        wrapped = [fitted(text, room - 0.4, SMALL) for text in texts]
        return wrapped, {"size": pt(SMALL)}, depth(*wrapped, size=SMALL)
    wrapped = [fitted(text, 9, SMALL, most=2 if room > 2.4 else 1) for text in texts]
    return wrapped, {"size": pt(SMALL), "rotation": 90}, max(length(text, SMALL) for text in wrapped)


def spread(wanted: ArrayLike, room: float) -> Floats:
    """The nearest places from 0 to 1 to those wanted, in rising order, that lie `room` apart."""
    from scipy.optimize import isotonic_regression

    places = np.asarray(wanted, float)
    steps = room * np.arange(len(places))
    last = max(1 - room / 2 - steps[-1], 0)
    return np.asarray(np.clip(isotonic_regression(places - steps).x, min(room / 2, last), last) + steps)


def leader(ax: Axes, start: tuple[float, float], end: tuple[float, float], colour: Any) -> None:
    """A hairline from a mark to its label, in fractions of the axes."""
    x, y = zip(start, end, strict=True)
    ax.plot(x, y, transform=ax.transAxes, color=colour, lw=0.4, clip_on=False, in_layout=False, zorder=1)

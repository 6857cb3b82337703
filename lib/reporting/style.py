"""One look for every figure."""

import io
import textwrap
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, ParamSpec

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from ..conditions import CONDITIONS

# Okabe and Ito's palette, safe for the common kinds of colour blindness; its yellow is darkened for white paper.
COLOURS = {
    "true": "#0072B2",
    "flipped": "#D55E00",
    "random": "#CC79A7",
    "shuffled": "#E69F00",
    "none": "#6B6B6B",
    "success_only": "#009E73",
    "success_filtered": "#56B4E9",
    "failure_only": "#000000",
}
INK, MUTED, FAINT = "#222222", "#6B6B6B", "#E4E4E4"
COLUMN, PAGE = 3.4, 7.0  # inches
INTERVALS = {"calibrated": "calibrated 95% intervals over seeds", "bootstrap": "95% seed-bootstrap intervals"}
_STYLE: Any = {
    "font.family": "DejaVu Sans", "font.size": 7.5, "axes.titlesize": 8, "axes.labelsize": 7.5,
    "axes.spines.top": False, "axes.spines.right": False, "axes.edgecolor": MUTED, "axes.linewidth": 0.6,
    "axes.titlelocation": "left", "text.color": INK, "axes.labelcolor": INK, "xtick.color": MUTED,
    "ytick.color": MUTED, "xtick.labelcolor": INK, "ytick.labelcolor": INK, "xtick.major.width": 0.6,
    "ytick.major.width": 0.6, "lines.linewidth": 1.3, "lines.markersize": 4, "figure.facecolor": "white",
    "axes.facecolor": "white", "axes.grid": False, "text.usetex": False, "text.parse_math": True,
    "pdf.fonttype": 42, "svg.hashsalt": "rewardflip", "savefig.dpi": 300,
}  # fmt: skip
P = ParamSpec("P")


class Chart(Figure):
    """A matplotlib figure that carries the numbers it shows, and a caption."""

    def __init__(self, width: float, height: float, numbers: pd.DataFrame, caption: str, note: str = "") -> None:
        lines = textwrap.wrap(note, int(width * 19.5))
        foot = 0.115 * len(lines) + 0.04 * bool(lines)
        super().__init__((width, height + foot))
        FigureCanvasAgg(self)
        self.numbers, self.caption, self.foot = numbers, f"{caption} {note}".strip(), foot
        self.text(0.05 / width, 0.04 / (height + foot), literal("\n".join(lines)), size=6.3, color=MUTED)

    def panel(self, left: float, top: float, width: float, height: float) -> Axes:
        """Placed in inches from the top left. Layout engines would double the time of a redraw."""
        whole_width, whole_height = self.get_size_inches()
        bottom = whole_height - top - height
        return self.add_axes((left / whole_width, bottom / whole_height, width / whole_width, height / whole_height))

    def savefig(self, *args: Any, **options: Any) -> None:
        with mpl.rc_context(_STYLE):
            super().savefig(*args, **options)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=180, pil_kwargs={"compress_level": 3})
        return buffer.getvalue(), {"width": round(120 * self.get_figwidth())}


def styled(draw: Callable[P, Chart]) -> Callable[P, Chart]:
    @wraps(draw)
    def in_style(*args: P.args, **options: P.kwargs) -> Chart:
        with mpl.rc_context(_STYLE):
            return draw(*args, **options)

    return in_style


def nothing(what: str) -> Chart:
    return Chart(COLUMN, 0.05, pd.DataFrame(), "", f"Nothing to draw: there are no results for {what}.")


def literal(words: object) -> str:
    """matplotlib would read text between dollar signs as mathematics."""
    return str(words).replace("$", r"\$")


def fitted(words: str, characters: int, lines: int = 1) -> str:
    wrapped = textwrap.wrap(words, characters) or [""]
    if len(wrapped) > lines:
        wrapped[lines - 1] = " ".join(wrapped[lines - 1 :])[: characters - 1] + "…"
    return literal("\n".join(wrapped[:lines]))


def colour(condition: str) -> str:
    return COLOURS.get(condition, "#7A5195")


def in_order(conditions: Any) -> list[str]:
    known = list(CONDITIONS)
    return sorted(set(conditions), key=lambda c: (known.index(c) if c in known else len(known), len(c), c))


def panels(
    titles: Sequence[tuple[str, str]], numbers: pd.DataFrame, caption: str, note: str, *,
    height: float, left: float, right: float = 0.15, across: int = 3, top: float = 0.5, bottom: float = 0.44,
) -> tuple[Chart, list[Axes]]:  # fmt: skip
    """A titled panel each. `left` is room for the axis of a row's first; `right` follows every panel."""
    across = 2 if len(titles) == 4 else min(len(titles), across)
    whole, pitch = COLUMN if across == 1 else PAGE, top + height + bottom
    chart = Chart(whole, pitch * -(-len(titles) // across), numbers, caption, note)
    step, axes = (whole - left) / across, []
    for i, (title, subtitle) in enumerate(titles):
        ax = chart.panel(left + i % across * step, top + i // across * pitch, step - right, height)
        ax.tick_params(labelleft=i % across == 0)
        at: Any = {"xy": (0, 1), "xycoords": "axes fraction", "textcoords": "offset points", "va": "top"}
        ax.annotate(fitted(title, int(step * 13.5)), xytext=(0, 72 * top - 4), weight="bold", size=7.5, **at)
        width = int(step * 18.5)
        halves = subtitle.rsplit("; ", 1) if len(subtitle) > width else [subtitle]  # the source, then its n
        lines = "\n".join(fitted(half, width, 3 - len(halves)) for half in halves)
        ax.annotate(lines, xytext=(0, 72 * top - 14), color=MUTED, size=6.3, **at)
        axes.append(ax)
    return chart, axes


def label_ends(ax: Axes, x: float, ends: Sequence[tuple[float, str, str]]) -> None:
    """Write each (height, text, colour) to the right of x, moved apart just enough to read."""
    low, high = ax.get_ylim()
    room = 0.115 / (ax.get_position().height * ax.figure.bbox.height / ax.figure.dpi)
    ordered = sorted(ends)
    wanted = np.array([(y - low) / (high - low) for y, _, _ in ordered])
    edge = (x - ax.get_xlim()[0]) / np.ptp(ax.get_xlim())
    for height, place, (_, words, ink) in zip(wanted, spread(wanted, room), ordered, strict=True):
        ax.plot([edge, edge + 0.035], [height, place], transform=ax.transAxes, color=ink, lw=0.4, clip_on=False)
        ax.text(edge + 0.045, place, literal(words), transform=ax.transAxes, color=ink, va="center", size=6.8)


def spread(wanted: np.ndarray, room: float) -> np.ndarray:
    """The nearest places from 0 to 1 that keep the order and lie `room` apart."""
    from scipy.optimize import isotonic_regression

    steps = room * np.arange(len(wanted))
    return np.asarray(np.clip(isotonic_regression(wanted - steps).x, 0, max(1 - steps[-1], 0)) + steps)

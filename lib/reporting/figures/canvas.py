"""Where a figure is drawn: a chart of our own under constrained layout, or the user's axes. Lengths are in ems."""

import io
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import matplotlib as mpl
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from ...errors import BadInput
from .lettering import FINE, depth, fitted, pt, set_fonts

MUTED, ALARM = "#6B6B6B", "#C00020"
COLUMN, PAGE = 34, 66  # the usual widths
X_AXIS = 3.6  # the height of ticks and a label
_GUTTER = 0.07  # of the width, or a panel's numbers read as those of the next
_INVALID = "Invalid: the test itself failed, so draw no conclusion from it."
_SAVING: dict[Any, Any] = {"pdf.fonttype": 42, "svg.hashsalt": "rewardflip", "savefig.dpi": 300, "text.hinting": "none"}


class Chart(Figure):
    """A matplotlib figure that carries the numbers it shows, and a caption."""

    numbers: pd.DataFrame
    caption: str
    heading: str  # the caption less its note, which the picture holds

    def savefig(self, *args: Any, **options: Any) -> None:
        unset = {key: value for key, value in _SAVING.items() if mpl.rcParams[key] == mpl.rcParamsDefault[key]}
        with mpl.rc_context(unset):
            super().savefig(*args, **options)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=150, pil_kwargs={"compress_level": 3})
        return buffer.getvalue(), {"width": round(96 * self.get_figwidth())}


Drawing: TypeAlias = Chart | Any  # the user's axes, if they gave any


class Title(NamedTuple):
    name: str
    detail: str = ""
    invalid: bool = False
    weight: str = "normal"

    def fit(self, room: float) -> "Title":
        name = fitted("INVALID: " * self.invalid + self.name, room, weight=self.weight)
        return self._replace(name=name, detail=fitted(self.detail, room, FINE, most=4))

    @property
    def look(self) -> dict[str, Any]:
        return {"color": ALARM if self.invalid else mpl.rcParams["text.color"], "weight": self.weight}


class Canvas:
    def __init__(self, ax: Axes | None, width: float | None, usual: float) -> None:
        if width is not None and (ax is not None or not 2 <= width <= 100):
            raise BadInput("width is in inches, from 2 to 100, and can't be given with ax, which has its own.")
        self.ax, self.width, self.tallest = ax, usual if width is None else 72 * width / pt(1), math.inf
        if ax is not None:
            self.width, self.tallest = (72 * pixels / ax.figure.dpi / pt(1) for pixels in ax.bbox.size)

    def grid(self, count: int, across: int, height: float) -> list[Axes]:
        """`count` axes, each `height` tall with its lettering."""
        if self.ax is None:
            down = math.ceil(count / across)
            self.chart = Chart((pt(self.width) / 72, pt(down * height) / 72))
            FigureCanvasAgg(self.chart)
            axes = [self.chart.add_subplot(down, across, number + 1) for number in range(count)]
        elif count == 1:
            axes = [self.ax]
        else:
            raise BadInput(f"This figure has {count} panels, and ax holds one. Choose one series, or leave out ax.")
        self.leftmost = axes[::across]
        for ax in axes:
            ax.spines[["top", "right"]].set_visible(False)
        return axes

    def panels(self, titles: Sequence[Title], *, height: float, left: float, least: float) -> tuple[list[Axes], float]:
        """A titled panel each, at least `least` wide, after `left` for the y axis. Returns their width too."""
        across = max(int((self.width - left) / least), 1)
        across = math.ceil(len(titles) / math.ceil(len(titles) / across))  # four go two by two
        room = (self.width * (1 - _GUTTER * (across > 1)) - left) / across - 1
        titles = [title._replace(weight="bold").fit(room) for title in titles]
        below = depth(*(title.detail for title in titles), size=FINE) + 0.5
        axes = self.grid(len(titles), across, height + depth(*(title.name for title in titles)) + below + X_AXIS + 0.8)
        for ax, title in zip(axes, titles, strict=True):
            look: dict[str, Any] = {"xycoords": "axes fraction", "textcoords": "offset points", "in_layout": False}
            ax.set_title(title.name, loc="left", y=1, pad=pt(below + 0.2), size=pt(1), **title.look)
            ax.annotate(title.detail, (0, 1), (0, pt(below - 0.25)), size=pt(FINE), c=MUTED, va="top", **look)
            if title.invalid:
                ax.set_facecolor((ALARM, 0.07))
            set_fonts(ax)
        return axes, room

    def finish(self, numbers: pd.DataFrame, caption: str, *notes: str) -> Drawing:
        invalid = "invalid" in numbers and bool(numbers.invalid.any())
        note = " ".join(" ".join([*notes, _INVALID * invalid]).split())
        drawing: Drawing = self.ax
        if self.ax is None:
            drawing, foot = self.chart, fitted(note, self.width - 1.2, FINE, most=None)
            drawing.set_figheight(drawing.get_figheight() + pt(depth(foot, size=FINE) + 0.6) / 72)
            drawing.supxlabel(foot, x=0.5 / self.width, ha="left", size=pt(FINE), weight="normal", color=MUTED)
            drawing.set_layout_engine("constrained", h_pad=pt(0.45) / 72, w_pad=pt(0.4) / 72, hspace=0, wspace=_GUTTER)
        drawing.numbers, drawing.caption, drawing.heading = numbers, f"{caption} {note}".strip(), caption
        set_fonts(drawing)
        return drawing


def nothing(what: str, ax: Axes | None, width: float | None) -> Drawing:
    canvas, words = Canvas(ax, width, COLUMN), f"Nothing to draw: there are no results for {what}."
    canvas.grid(1, 1, 2)[0].set_axis_off()
    if ax is not None:
        ax.text(0.5, 0.5, fitted(words, canvas.width, most=None), ha="center", transform=ax.transAxes, color=MUTED)
    return canvas.finish(pd.DataFrame(), "", words)

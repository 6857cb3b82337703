"""Where a figure is drawn: a chart of our own under constrained layout, or the user's axes. Lengths are in ems."""

import io
import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import matplotlib as mpl
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.transforms import Bbox, ScaledTranslation, blended_transform_factory

from ...errors import BadInput
from .lettering import FINE, depth, fitted, pt, set_fonts

MUTED, ALARM = "#6B6B6B", "#C00020"
COLUMN, PAGE = 34, 66  # the usual widths
X_AXIS = 3.6  # the height of ticks and a label
_GUTTER = 0.07  # of the width, or a panel's numbers read as those of the next
_INVALID = "Invalid: the test itself failed, so draw no conclusion from it."
_SAVING: dict[Any, Any] = {"pdf.fonttype": 42, "svg.hashsalt": "rewardflip", "savefig.dpi": 300, "text.hinting": "none"}


def _unless_set(settings: dict[Any, Any]) -> AbstractContextManager[None]:
    """Applies those of our settings for which the user has none of their own."""
    unset = {key: value for key, value in settings.items() if mpl.rcParams[key] == mpl.rcParamsDefault[key]}
    return mpl.rc_context(unset)


def for_print() -> AbstractContextManager[None]:
    """Letters figures a little smaller than a paper's text. Their finest print is then still over 7 points."""
    return _unless_set({"font.size": 9})


def check_width(width: float) -> None:
    if isinstance(width, bool) or not isinstance(width, Real) or not 2 <= width <= 100:
        raise BadInput(f"width is in inches, from 2 to 100, and can't be {width!r}.")


class Chart(Figure):
    """A matplotlib figure that carries the numbers it shows, and a caption."""

    numbers: pd.DataFrame
    caption: str
    heading: str  # the caption less its note, which the picture holds
    note: Text
    above_note: Bbox  # in inches
    plot: "Plot"

    def savefig(self, *args: Any, **options: Any) -> None:
        with _unless_set(_SAVING):
            super().savefig(*args, **options)

    def settle(self) -> None:
        """Lays the chart out once and for all, which each saving would otherwise do again."""
        if engine := self.get_layout_engine():
            with _unless_set(_SAVING):
                engine.execute(self)
            self.set_layout_engine(None)

    def __getstate__(self) -> dict[str, Any]:
        state: Any = super().__getstate__()
        state.pop("plot", None)  # which holds a local function, and so can't be pickled
        return dict(state)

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

    @property
    def marked_name(self) -> str:
        return f"INVALID: {self.name}" if self.invalid else self.name

    def fit(self, room: float) -> "Title":
        name = fitted(self.marked_name, room, weight=self.weight)
        return self._replace(name=name, detail=fitted(self.detail, room, FINE, most=None))

    @property
    def look(self) -> dict[str, Any]:
        return {"color": ALARM if self.invalid else mpl.rcParams["text.color"], "weight": self.weight}


class Canvas:
    def __init__(self, ax: Axes | None, width: float | None, usual: float) -> None:
        if width is not None:
            check_width(width)
            if ax is not None:
                raise BadInput("width, in inches, can't be given with ax, which has its own.")
        self.ax, self.width, self.tallest = ax, usual if width is None else 72 * width / pt(1), math.inf
        if ax is not None:
            self.width, self.tallest = (72 * pixels / ax.figure.dpi / pt(1) for pixels in ax.bbox.size)

    def grid(self, count: int, across: int, heights: Sequence[float], lettering: float = 0) -> list[Axes]:
        """Makes `count` axes. Each row of them has one of `heights`, and `lettering` on top of that."""
        if self.ax is None:
            self.chart = Chart((pt(self.width) / 72, pt(sum(heights) + lettering * len(heights)) / 72))
            FigureCanvasAgg(self.chart)
            cells = self.chart.add_gridspec(len(heights), across, height_ratios=heights)
            axes = [self.chart.add_subplot(cells[number]) for number in range(count)]
        elif count == 1:
            axes = [self.ax]
        else:
            raise BadInput(f"This figure has {count} panels, and ax holds one. Choose one series, or leave out ax.")
        self.leftmost = axes[::across]
        for ax in axes:
            ax.spines[["top", "right"]].set_visible(False)
        return axes

    def across(self, count: int, left: float, least: float) -> int:
        """Says how many of `count` panels stand side by side, each at least `least` wide, after `left` for an axis."""
        most = max(int((self.width - left) / least), 1)
        return math.ceil(count / math.ceil(count / most))  # four go two by two

    def panels(
        self, titles: Sequence[Title], heights: Sequence[float], *, left: float, least: float, foot: float = 0
    ) -> tuple[list[Axes], float]:
        """Makes a titled panel of each height, with `foot` to spare beneath it. Returns their width too."""
        across = self.across(len(titles), left, least)
        room = (self.width * (1 - _GUTTER * (across > 1)) - left) / across - 1
        stacked = across == 1 and self.ax is None  # a title may then start over the y axis
        titles = [title._replace(weight="bold").fit(self.width - 1.2 if stacked else room) for title in titles]
        rows = [slice(start, start + across) for start in range(0, len(titles), across)]
        details = [depth(*(title.detail for title in titles[row]), size=FINE) + 0.5 for row in rows]
        names = [depth(*(title.name for title in titles[row])) for row in rows]
        lettering = (sum(details) + sum(names)) / len(rows) + X_AXIS + 0.8 + foot
        axes = self.grid(len(titles), across, [max(heights[row]) for row in rows], lettering)
        for number, (ax, title) in enumerate(zip(axes, titles, strict=True)):
            below, x = details[number // across], 0.5 / self.width if stacked else 0
            frame = blended_transform_factory(self.chart.transFigure if stacked else ax.transAxes, ax.transAxes)
            name = ax.set_title(title.name, loc="left", x=x, y=1, size=pt(1), **title.look)
            name.set_transform(frame + ScaledTranslation(0, pt(below + 0.2) / 72, ax.figure.dpi_scale_trans))
            look: dict[str, Any] = {"size": pt(FINE), "color": MUTED, "va": "top", "in_layout": False}
            ax.annotate(title.detail, (x, 1), (0, pt(below - 0.25)), frame, "offset points", **look)
            if title.invalid:
                ax.set_facecolor((ALARM, 0.07))
            set_fonts(ax)
        return axes, room

    def finish(self, numbers: pd.DataFrame, caption: str, *notes: str) -> Drawing:
        if "invalid" in numbers and numbers.invalid.any():
            notes = (*notes, _INVALID)
        note = " ".join(" ".join(notes).split())
        drawing: Drawing = self.ax
        if self.ax is None:
            drawing, foot = self.chart, fitted(note, self.width - 1.2, FINE, most=None)
            width, height = drawing.get_size_inches()
            beneath = pt(depth(foot, size=FINE) + 0.6) / 72
            drawing.set_figheight(height + beneath)
            drawing.above_note = Bbox.from_bounds(0, beneath, width, height)
            share = beneath / (height + beneath)
            look: dict[str, Any] = {"size": pt(FINE), "weight": "normal", "color": MUTED, "va": "top"}
            drawing.note = drawing.text(0.5 / self.width, share, foot, **look)
            pads = {"h_pad": pt(0.45) / 72, "w_pad": pt(0.4) / 72, "hspace": 0, "wspace": _GUTTER}
            drawing.set_layout_engine("constrained", rect=(0, share, 1, 1 - share), **pads)
        drawing.numbers, drawing.caption, drawing.heading = numbers, f"{caption} {note}".strip(), caption
        set_fonts(drawing)
        return drawing


class Plot(NamedTuple):
    """A figure before it has a size. It can be drawn again at another width, or for fewer series, at little cost."""

    numbers: pd.DataFrame
    heading: str
    notes: Sequence[str]
    usual_width: float
    series: Sequence[str]
    draw: Callable[[Canvas, Sequence[str]], None]  # draws those series

    def drawn(self, ax: Axes | None, width: float | None) -> Drawing:
        canvas = Canvas(ax, width, self.usual_width)
        self.draw(canvas, self.series)
        drawing = canvas.finish(self.numbers, self.heading, *self.notes)
        if ax is None:
            drawing.plot = self
        return drawing


def nothing(what: str, ax: Axes | None, width: float | None) -> Drawing:
    canvas, words = Canvas(ax, width, COLUMN), f"Nothing to draw: there are no results for {what}."
    canvas.grid(1, 1, [2])[0].set_axis_off()
    if ax is not None:
        ax.text(0.5, 0.5, fitted(words, canvas.width, most=None), ha="center", transform=ax.transAxes, color=MUTED)
    return canvas.finish(pd.DataFrame(), "", words)

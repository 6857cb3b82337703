"""These classes size a figure, lay out its panels, and attach its numbers and its caption.

A figure function builds a `Plot`. To render it, the `Plot` makes a `Canvas`, which draws either into a new `Chart`
or into the user's axes. Lengths are in ems (see `text`) unless their name says otherwise.
"""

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
from matplotlib.transforms import Bbox, ScaledTranslation, Transform, blended_transform_factory

from ...errors import BadInput
from .colours import GREY, RED
from .text import NOTE_SIZE, ems_to_inches, ems_to_points, inches_to_ems, set_fonts, text_height, wrap

COLUMN_WIDTH = 34
PAGE_WIDTH = 66
X_AXIS_HEIGHT = 3.6  # of the ticks and the label together

_GUTTER = 0.07  # as a share of the width; with less, a panel's values seem to belong to the next panel
_TEXT_INSET = 0.5  # from the figure's left edge to a text that spans the figure
_TEXT_MARGINS = 1.2  # on both sides of such a text together
_INVALID_NOTE = "A result marked INVALID comes from a test that did not work, so draw no conclusion from it."
_SAVE_SETTINGS: dict[Any, Any] = {
    "pdf.fonttype": 42,  # TrueType, which publishers ask for
    "svg.hashsalt": "rewardflip",  # so that the same figure gives the same file
    "savefig.dpi": 300,
    "text.hinting": "none",
}


def _default_settings(settings: dict[Any, Any]) -> AbstractContextManager[None]:
    """Return a context that applies these matplotlib settings, except for those that the user has changed."""
    unchanged = {key: value for key, value in settings.items() if mpl.rcParams[key] == mpl.rcParamsDefault[key]}
    return mpl.rc_context(unchanged)


def print_style() -> AbstractContextManager[None]:
    """Return a context in which figures use a 9-point font. Their smallest text is then still over 7 points."""
    return _default_settings({"font.size": 9})


def check_width(width: float) -> None:
    """Raise BadInput unless `width` is a sensible number of inches."""
    if isinstance(width, bool) or not isinstance(width, Real) or not 2 <= width <= 100:
        raise BadInput(f"width must be a number of inches from 2 to 100, not {width!r}. A paper's column is about 3.3.")


class Chart(Figure):
    """A Chart is a matplotlib figure that also carries the numbers that it shows, and a caption."""

    numbers: pd.DataFrame
    caption: str
    heading: str  # the caption's opening, which serves as a title
    note: Text  # the small print beneath the panels
    above_note: Bbox  # the part of the figure that is left without the note, in inches
    plot: "Plot"  # draws it again, at another width or for fewer series

    def savefig(self, *args: Any, **options: Any) -> None:
        """Save the figure as matplotlib does, but by default at a quality that suits print."""
        with _default_settings(_SAVE_SETTINGS):
            super().savefig(*args, **options)

    def freeze_layout(self) -> None:
        """Compute the layout now and keep it, so that it isn't computed again for each file that is saved."""
        if engine := self.get_layout_engine():
            with _default_settings(_SAVE_SETTINGS):
                engine.execute(self)
            self.set_layout_engine(None)

    def __getstate__(self) -> dict[str, Any]:
        state: Any = super().__getstate__()
        state.pop("plot", None)  # it holds a local function, which can't be pickled
        return dict(state)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=150, pil_kwargs={"compress_level": 3})
        css_pixels_per_inch = 96
        return buffer.getvalue(), {"width": round(css_pixels_per_inch * self.get_figwidth())}


# A figure function returns a Chart, or else the user's axes with `numbers` and `caption` set on them. No type
# describes such axes.
Drawing: TypeAlias = Chart | Any


class Caption(NamedTuple):
    """A Caption holds a figure's caption in three parts. Empty sentences are skipped."""

    heading: str  # says what the figure shows
    background: Sequence[str] = ()  # explains the experiment to someone who sees only this figure
    notes: Sequence[str] = ()  # explain the marks, and are also printed beneath the figure


class Title(NamedTuple):
    """A Title labels a panel or a row with a name, and optionally with a line of smaller text beneath the name."""

    name: str
    detail: str = ""
    invalid: bool = False
    weight: str = "normal"

    @property
    def marked_name(self) -> str:
        """Return the name, with a warning in front if the test was invalid."""
        return f"INVALID: {self.name}" if self.invalid else self.name

    @property
    def style(self) -> dict[str, Any]:
        """Return the matplotlib options for the name's text."""
        return {"color": RED if self.invalid else mpl.rcParams["text.color"], "weight": self.weight}

    def wrap(self, width: float) -> "Title":
        """Return the title as it is drawn: marked if it is invalid, and wrapped to `width`."""
        name = wrap(self.marked_name, width, weight=self.weight)
        return self._replace(name=name, detail=wrap(self.detail, width, NOTE_SIZE, max_lines=None))


class Canvas:
    """A Canvas provides the axes for one figure: new ones in a Chart, or the single axes that the user gave."""

    chart: Chart  # made by `add_axes`, unless the user gave axes
    leftmost_axes: list[Axes]

    def __init__(self, ax: Axes | None, width_inches: float | None, default_width: float) -> None:
        self.user_ax = ax
        self.width = default_width
        self.max_height = math.inf
        if width_inches is not None:
            check_width(width_inches)
            if ax is not None:
                raise BadInput("Give either width or ax, not both. The axes already have a width.")
            self.width = inches_to_ems(width_inches)
        if ax is not None:
            self.width = inches_to_ems(ax.bbox.width / ax.figure.dpi)
            self.max_height = inches_to_ems(ax.bbox.height / ax.figure.dpi)

    @property
    def text_width(self) -> float:
        """Return the width that is available to a text that spans the whole figure."""
        return self.width - _TEXT_MARGINS

    def add_axes(self, count: int, columns: int, row_heights: Sequence[float], row_padding: float = 0) -> list[Axes]:
        """Make `count` axes in a grid. Each row is given `row_padding` more height, for the text around its axes."""
        if self.user_ax is None:
            height = sum(row_heights) + row_padding * len(row_heights)
            self.chart = Chart((ems_to_inches(self.width), ems_to_inches(height)))
            FigureCanvasAgg(self.chart)
            cells = self.chart.add_gridspec(len(row_heights), columns, height_ratios=row_heights)
            axes = [self.chart.add_subplot(cells[index]) for index in range(count)]
        elif count == 1:
            axes = [self.user_ax]
        else:
            raise BadInput(
                f"This figure has {count} panels, one for each run in the table, but ax holds only one. "
                "Leave out ax, or select one run first, as in table[table.series == table.series.iloc[0]]."
            )
        self.leftmost_axes = axes[::columns]
        for ax in axes:
            ax.spines[["top", "right"]].set_visible(False)
        return axes

    def count_columns(self, panels: int, left_margin: float, min_width: float) -> int:
        """Return how many panels to put side by side, if each needs `min_width` and the y axis needs `left_margin`."""
        most_that_fit = max(int((self.width - left_margin) / min_width), 1)
        rows = math.ceil(panels / most_that_fit)
        return math.ceil(panels / rows)  # evens out the rows, so that four panels go two by two

    def add_panels(
        self,
        titles: Sequence[Title],
        heights: Sequence[float],
        *,
        left_margin: float,
        min_width: float,
        bottom_margin: float = 0,
    ) -> tuple[list[Axes], float]:
        """Make a panel for each title, in as many columns as fit. Return their axes, and the width of one panel."""
        columns = self.count_columns(len(titles), left_margin, min_width)
        gutter = _GUTTER if columns > 1 else 0
        panel_width = (self.width * (1 - gutter) - left_margin) / columns - 1
        titles_span_figure = columns == 1 and self.user_ax is None
        title_width = self.text_width if titles_span_figure else panel_width
        titles = [title._replace(weight="bold").wrap(title_width) for title in titles]

        row_heights, name_heights, detail_heights = [], [], []
        for start in range(0, len(titles), columns):
            row = slice(start, start + columns)
            row_heights.append(max(heights[row]))
            name_heights.append(text_height(*(title.name for title in titles[row])))
            detail_heights.append(text_height(*(title.detail for title in titles[row]), size=NOTE_SIZE) + 0.5)
        mean_title_height = (sum(detail_heights) + sum(name_heights)) / len(row_heights)
        row_padding = mean_title_height + X_AXIS_HEIGHT + 0.8 + bottom_margin

        axes = self.add_axes(len(titles), columns, row_heights, row_padding)
        for index, (ax, title) in enumerate(zip(axes, titles, strict=True)):
            self._write_title(ax, title, detail_heights[index // columns], titles_span_figure)
        return axes, panel_width

    def _write_title(self, ax: Axes, title: Title, detail_height: float, from_figure_edge: bool) -> None:
        """Write the title's detail just above the axes, and its name above that."""
        coordinates: Transform
        if from_figure_edge:
            x = _TEXT_INSET / self.width
            coordinates = blended_transform_factory(self.chart.transFigure, ax.transAxes)
        else:
            x = 0
            coordinates = ax.transAxes
        name = ax.set_title(title.name, loc="left", x=x, y=1, size=ems_to_points(1), **title.style)
        above_detail = ScaledTranslation(0, ems_to_inches(detail_height + 0.2), ax.figure.dpi_scale_trans)
        name.set_transform(coordinates + above_detail)
        ax.annotate(
            title.detail,
            xy=(x, 1),
            xycoords=coordinates,
            xytext=(0, ems_to_points(detail_height - 0.25)),
            textcoords="offset points",
            size=ems_to_points(NOTE_SIZE),
            color=GREY,
            va="top",
            in_layout=False,
        )
        if title.invalid:
            ax.set_facecolor((RED, 0.07))
        set_fonts(ax)

    def finish(self, numbers: pd.DataFrame, caption: Caption) -> Drawing:
        """Attach the numbers and the caption to the drawing, and return it. A Chart also gets its note."""
        notes = list(caption.notes)
        if "invalid" in numbers and numbers.invalid.any():
            notes.append(_INVALID_NOTE)
        drawing: Drawing = self.user_ax
        if self.user_ax is None:
            self._write_note(_join_sentences(notes))
            drawing = self.chart
        drawing.numbers = numbers
        drawing.heading = caption.heading
        drawing.caption = _join_sentences([caption.heading, *caption.background, *notes])
        set_fonts(drawing)
        return drawing

    def _write_note(self, note: str) -> None:
        """Make the chart taller, write the note in the new strip at its foot, and lay out the panels above that."""
        chart = self.chart
        wrapped = wrap(note, self.text_width, NOTE_SIZE, max_lines=None)
        width_inches, height_inches = chart.get_size_inches()
        note_inches = ems_to_inches(text_height(wrapped, size=NOTE_SIZE) + 0.6)
        chart.set_figheight(height_inches + note_inches)
        chart.above_note = Bbox.from_bounds(0, note_inches, width_inches, height_inches)
        note_share = note_inches / (height_inches + note_inches)
        style: dict[str, Any] = {"size": ems_to_points(NOTE_SIZE), "weight": "normal", "color": GREY, "va": "top"}
        chart.note = chart.text(_TEXT_INSET / self.width, note_share, wrapped, **style)
        chart.set_layout_engine(
            "constrained",
            rect=(0, note_share, 1, 1 - note_share),
            h_pad=ems_to_inches(0.45),
            w_pad=ems_to_inches(0.4),
            hspace=0,
            wspace=_GUTTER,
        )


def _join_sentences(sentences: Sequence[str]) -> str:
    return " ".join(" ".join(sentences).split())


class Plot(NamedTuple):
    """A Plot is a figure whose numbers are ready, but which has no size yet.

    It can be rendered again at little cost. An export does so at a phone's width, and for a few series at a time.
    """

    numbers: pd.DataFrame
    caption: Caption
    default_width: float
    series: Sequence[str]
    draw: Callable[[Canvas, Sequence[str]], None]  # draws the given series on the canvas

    def render(self, ax: Axes | None, width_inches: float | None) -> Drawing:
        """Draw the figure into `ax`, or else into a new Chart, and return that."""
        canvas = Canvas(ax, width_inches, self.default_width)
        self.draw(canvas, self.series)
        drawing = canvas.finish(self.numbers, self.caption)
        if ax is None:
            drawing.plot = self
        return drawing


def default_width(panels: int) -> float:
    """Return the width of a figure with this many panels, for when the user gives none."""
    return COLUMN_WIDTH if panels == 1 else PAGE_WIDTH


def empty_figure(what: str, ax: Axes | None, width: float | None) -> Drawing:
    """Return a figure that says only that there are no results for `what`. Its `numbers` are empty."""
    message = f"Nothing to draw: there are no results for {what}."
    canvas = Canvas(ax, width, COLUMN_WIDTH)
    (blank,) = canvas.add_axes(count=1, columns=1, row_heights=[2])
    blank.set_axis_off()
    if ax is not None:  # the user's axes get no note, so the message goes inside them
        ax.text(0.5, 0.5, wrap(message, canvas.width, max_lines=None), ha="center", transform=ax.transAxes, color=GREY)
    return canvas.finish(pd.DataFrame(), Caption("", notes=[message]))

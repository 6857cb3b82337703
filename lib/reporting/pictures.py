"""One figure of an export: its files, its parts for a paper, and its pictures for the page."""

import io
import math
import re
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from . import paper, spelling
from .figures import Chart

_PHONE = 3.9  # inches: a wider figure is drawn again for a narrow screen
_UNDATED = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}


class Picture(NamedTuple):
    chart: Chart
    files: dict[str, str | bytes]
    in_paper: paper.Float
    address: str  # of the picture on the page, which holds the picture itself
    address_for_a_phone: str | None


def picture(name: str, chart: Chart) -> Picture:
    """Saves the chart in every form."""
    width = chart.get_figwidth()
    png, svg = _saved(chart, "png", pil_kwargs={"compress_level": 3}), _saved(chart, "svg")
    files: dict[str, str | bytes] = {f"{name}.png": png, f"{name}.svg": svg, f"{name}.csv": spelling.csv(chart.numbers)}
    files[f"{name}.pdf"] = _without_its_note(chart)
    parts = _parts(chart, paper.room_for_a_figure(chart.caption, width))
    used = [f"{name}.pdf"]
    if len(parts) > 1:
        used = [f"{name}_part{n}.pdf" for n in range(1, len(parts) + 1)]
        files |= dict(zip(used, map(_without_its_note, parts), strict=True))
    in_paper = paper.Float("figure", name, chart.caption, used, max(part.above_note.height for part in parts))
    small = _address(_saved(chart.plot.drawn(None, _PHONE), "svg")) if width > _PHONE else None
    return Picture(chart, files, in_paper, _address(svg), small)


def figure_of(file: str) -> str:
    """Names the figure that would be saved under this name, if it is such a name."""
    found = re.fullmatch(r"(\w+)_part\d+\.pdf|(\w+)\.(?:png|svg|pdf|csv)", file)
    return found[1] or found[2] if found else ""


def _parts(chart: Chart, tallest: float) -> list[Chart]:
    """Deals the series of a chart that is too tall to several. Shrinking it would make its lettering too small."""
    plot, parts, size = chart.plot, [chart], len(chart.plot.series)
    while size > 1 and (height := max(part.above_note.height for part in parts)) > tallest:
        size = min(size - 1, math.ceil(size * tallest / height))
        size = math.ceil(len(plot.series) / math.ceil(len(plot.series) / size))  # as even as that many parts can be
        dealt = (plot.series[start : start + size] for start in range(0, len(plot.series), size))
        parts = [plot._replace(series=series).drawn(None, chart.get_figwidth()) for series in dealt]
    return parts


def _saved(chart: Chart, kind: str, **options: Any) -> bytes:
    chart.settle()
    buffer = io.BytesIO()
    chart.savefig(buffer, format=kind, metadata=_UNDATED[kind], **options)
    return buffer.getvalue()


def _without_its_note(chart: Chart) -> bytes:
    """Saves a PDF for a paper, in which the caption holds the note."""
    chart.note.set_visible(False)
    with _lean_fonts():
        pdf = _saved(chart, "pdf", bbox_inches=chart.above_note)
    chart.note.set_visible(True)
    return pdf


@contextmanager
def _lean_fonts() -> Iterator[None]:
    """Keeps a font's rules for placing letters out of a PDF, whose letters are placed already.

    Cutting those rules down to the letters in use is half the time of saving one, and matplotlib has no setting for it.
    """
    from fontTools.subset import Options  # type: ignore[import-untyped]

    dropped = getattr(Options, "_drop_tables_default", [])
    usual = list(dropped)
    dropped += ["GDEF", "GPOS", "GSUB", "MATH", "kern"]
    try:
        yield
    finally:
        dropped[:] = usual


def _address(svg: bytes) -> str:
    return f"data:image/svg+xml;base64,{b64encode(svg).decode()}"

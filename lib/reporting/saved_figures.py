"""This module saves one figure in all the forms that an export needs: for files, for a paper and for the HTML page."""

import io
import math
import re
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from . import paper, table_text
from .figures import Chart

_PHONE_WIDTH = 3.9  # inches; a wider figure is drawn a second time for narrow screens
# Files carry no date, so that the same figure always gives the same bytes.
_METADATA = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}


class SavedFigure(NamedTuple):
    """A SavedFigure is a figure together with its saved forms."""

    chart: Chart
    files: dict[str, str | bytes]  # the contents, by file name
    in_paper: paper.Float
    data_url: str  # a data URL that holds the SVG, for the HTML page
    phone_data_url: str | None  # the same for a narrower drawing, if the figure is wide


def save_figure(name: str, chart: Chart) -> SavedFigure:
    """Save the chart in memory as PNG, SVG and PDF, and its numbers as CSV. A tall one is also saved in parts."""
    width = chart.get_figwidth()
    png = _save(chart, "png", pil_kwargs={"compress_level": 3})
    svg = _save(chart, "svg")
    files: dict[str, str | bytes] = {
        f"{name}.png": png,
        f"{name}.svg": svg,
        f"{name}.csv": table_text.to_csv(chart.numbers),
        f"{name}.pdf": _save_for_paper(chart),
    }

    parts = _split_to_fit(chart, paper.max_figure_height(chart.caption, width))
    files_in_paper = [f"{name}.pdf"]
    if len(parts) > 1:
        part_files = {f"{name}_part{number}.pdf": _save_for_paper(part) for number, part in enumerate(parts, 1)}
        files |= part_files
        files_in_paper = list(part_files)
    in_paper = paper.Float("figure", name, chart.caption, files_in_paper, _tallest(parts))

    phone_url = None
    if width > _PHONE_WIDTH:
        phone_url = _data_url(_save(chart.plot.render(None, _PHONE_WIDTH), "svg"))
    return SavedFigure(chart, files, in_paper, _data_url(svg), phone_url)


def figure_name_of(file: str) -> str:
    """Return the name of the figure that would be saved as this file, such as "gaps" for gaps.png, or else ""."""
    for pattern in (r"(\w+)_part\d+\.pdf", r"(\w+)\.(?:png|svg|pdf|csv)"):
        if match := re.fullmatch(pattern, file):
            return match[1]
    return ""


def _split_to_fit(chart: Chart, max_height: float) -> list[Chart]:
    """Split a chart that is too tall into parts with a few series each. Shrinking would make its text too small."""
    all_series = chart.plot.series
    parts = [chart]
    per_part = len(all_series)
    while per_part > 1 and _tallest(parts) > max_height:
        likely_to_fit = min(per_part - 1, math.ceil(per_part * max_height / _tallest(parts)))
        part_count = math.ceil(len(all_series) / likely_to_fit)
        per_part = math.ceil(len(all_series) / part_count)  # evens out the parts
        groups = [all_series[start : start + per_part] for start in range(0, len(all_series), per_part)]
        parts = [chart.plot._replace(series=group).render(None, chart.get_figwidth()) for group in groups]
    return parts


def _tallest(charts: list[Chart]) -> float:
    """Return the height in inches of the tallest chart, without its note."""
    return max(chart.above_note.height for chart in charts)


def _save(chart: Chart, file_format: str, **options: Any) -> bytes:
    chart.freeze_layout()
    buffer = io.BytesIO()
    chart.savefig(buffer, format=file_format, metadata=_METADATA[file_format], **options)
    return buffer.getvalue()


def _save_for_paper(chart: Chart) -> bytes:
    """Return the chart as a PDF without the note beneath it, because in a paper the caption holds that text."""
    chart.note.set_visible(False)
    with _without_font_layout_tables():
        pdf = _save(chart, "pdf", bbox_inches=chart.above_note)
    chart.note.set_visible(True)
    return pdf


@contextmanager
def _without_font_layout_tables() -> Iterator[None]:
    """Keep the fonts' kerning and ligature tables out of a PDF, whose letters are already in place.

    Subsetting those tables takes half the time of saving a PDF, and matplotlib has no setting that skips it.
    """
    from fontTools.subset import Options  # type: ignore[import-untyped]

    dropped_tables = getattr(Options, "_drop_tables_default", [])
    original = list(dropped_tables)
    dropped_tables += ["GDEF", "GPOS", "GSUB", "MATH", "kern"]
    try:
        yield
    finally:
        dropped_tables[:] = original


def _data_url(svg: bytes) -> str:
    return f"data:image/svg+xml;base64,{b64encode(svg).decode()}"

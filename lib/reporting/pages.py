"""HTML, with every reply and name escaped."""

import base64
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from ..stats import points
from .figures import Chart

NO_VERDICT = "no verdict, which needs a memory under both true and flipped labels."
KEY = (
    "Percentage points, with calibrated 95% intervals over seeds in brackets; one seed gives no interval. "
    "Gap is true minus flipped, help is true minus none, and harm is none minus flipped."
)
MAIN_FIGURES = ("gaps", "formats", "accuracy", "trace")  # the others are folded away
PHONE = 3.9  # inches: the main figures are drawn again for a narrow screen


class Picture(NamedTuple):
    title: str  # the caption, less the note that the picture itself holds
    caption: str
    png: str
    width: int
    narrow_png: str | None


def picture(chart: Chart, narrow: Chart | None) -> Picture:
    png, size = chart._repr_png_()
    narrow_png = base64.b64encode(narrow._repr_png_()[0]).decode() if narrow else None
    title = chart.caption.removesuffix(chart.note).strip()
    return Picture(title, chart.caption, base64.b64encode(png).decode(), size["width"], narrow_png)


@cache
def macros() -> Any:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    template = environment.from_string(Path(__file__).with_name("report.html").read_text(encoding="utf-8"))
    return template.make_module({"no_verdict": NO_VERDICT, "main_figures": MAIN_FIGURES, "points": points})

"""HTML, with every reply and name escaped."""

from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from ..stats import points
from .names import abouts, unit
from .spelling import narrow
from .tables import TITLES, key

NO_VERDICT = "no verdict, which needs a memory under both true and flipped labels."


@cache
def macros() -> Any:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    template = environment.from_string(Path(__file__).with_name("report.html").read_text(encoding="utf-8"))
    functions = {function.__name__: function for function in (abouts, key, narrow, points, unit)}
    return template.make_module({"no_verdict": NO_VERDICT, "titles": TITLES, **functions})

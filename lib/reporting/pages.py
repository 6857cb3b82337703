"""This module loads report.html, the template of a report's HTML. It escapes every reply and name."""

from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from .findings import NO_VERDICT
from .table_text import split_for_a_phone
from .tables import TITLES, legend


@cache
def macros() -> Any:
    """Return the template's macros: `summary` makes a notebook's output, and `page` makes an export's report.html."""
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    template = environment.from_string(Path(__file__).with_name("report.html").read_text(encoding="utf-8"))
    return template.make_module(
        {"no_verdict": NO_VERDICT, "titles": TITLES, "legend": legend, "split_for_a_phone": split_for_a_phone}
    )

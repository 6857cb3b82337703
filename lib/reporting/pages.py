"""HTML, with every reply and name escaped."""

from functools import cache
from pathlib import Path
from typing import Any

import jinja2

NO_VERDICT = "no verdict, which needs a memory under both true and flipped labels."
KEY = (
    "Percentage points, with calibrated 95% intervals over seeds in brackets; one seed gives no interval. "
    "Gap is true minus flipped, help is true minus none, and harm is none minus flipped."
)


@cache
def macros() -> Any:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    template = environment.from_string(Path(__file__).with_name("report.html").read_text(encoding="utf-8"))
    return template.make_module({"no_verdict": NO_VERDICT, "key": KEY})

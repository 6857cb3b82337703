"""HTML, with every reply and name escaped."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from ..stats import points
from . import tables
from .figures import Chart
from .names import abouts, in_order, unit
from .spelling import narrow
from .terms import glossary, shown_as

NO_VERDICT = "no verdict, which needs a memory under both true and flipped labels."
PHONE = 3.9  # inches: each figure is drawn again for a narrow screen


def picture(chart: Chart, for_a_phone: Chart) -> dict[str, Any]:
    (wide, size), (small, _) = chart._repr_png_(), for_a_phone._repr_png_()
    return {"chart": chart, "png": b64encode(wide).decode(), "narrow_png": b64encode(small).decode(), **size}


def page(
    findings: Sequence[Any],
    remarks: Sequence[str],
    pictures: Mapping[str, Any],
    made: Mapping[str, pd.DataFrame],
    methods: Sequence[str],
    table: pd.DataFrame,
    margin: float,
) -> str:
    grids = {name: (tables.TITLES[name], tables.key(cells), narrow(cells)) for name, cells in made.items()}
    shown = " ".join(" ".join([*cells.columns, *cells.iloc[:, 1:].to_numpy().flat]) for cells in made.values())
    terms = glossary(shown, in_order(map(shown_as, table.condition, table.k)), margin)
    return str(macros().page(findings, remarks, pictures, grids, methods, terms, table))


@cache
def macros() -> Any:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    template = environment.from_string(Path(__file__).with_name("report.html").read_text(encoding="utf-8"))
    return template.make_module({"no_verdict": NO_VERDICT, "points": points, "abouts": abouts, "unit": unit})

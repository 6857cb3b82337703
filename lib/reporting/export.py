"""Everything for a write-up, in one folder."""

import base64
import json
from collections.abc import Iterable
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..analysis.samples import each_series
from ..analysis.verdicts import MARGIN
from ..errors import BadInput
from . import figures
from .figures import Chart
from .methods import methods
from .names import Names
from .pages import KEY, macros
from .tables import in_markdown, latex, markdown, write_csv

if TYPE_CHECKING:
    from .report import Report

FIGURES = (
    "design_diagram", "accuracy", "by_size", "gaps", "learning_curves", "reuse_and_avoidance", "copy_versus_read",
    "name_preferences",
)  # fmt: skip
TABLES = ("verdicts", "accuracy", "sensitivity", "behaviour", "readability", "seeds_for_precision")


def chart(
    name: str,
    table: pd.DataFrame,
    *,
    margin: float = MARGIN,
    k: int | None = None,
    conditions: Iterable[str] | None = None,
    interval: str = "calibrated",
    published: pd.DataFrame | None = None,
    width: float | None = None,
    names: Names = None,
) -> Chart:
    """One of FIGURES, given those of the choices that apply to it."""
    if name == "design_diagram":  # its k is that of an example
        return figures.design_diagram(width=width)
    draw = getattr(figures, name)
    choices = {"table": table, "margin": margin, "k": k, "conditions": conditions, "interval": interval}
    choices |= {"published": published, "width": width, "names": names}
    drawn: Chart = draw(**{key: value for key, value in choices.items() if key in signature(draw).parameters})
    return drawn


def export(report: "Report", folder: Path, **choices: Any) -> None:
    names = FIGURES if report.table.task.str.startswith("routing").any() else FIGURES[1:]
    charts = {name: chart(name, report.table, margin=report.margin, **choices) for name in names}
    drawn = {name: figure for name, figure in charts.items() if len(figure.numbers)}
    paragraphs = [methods(rows, report.margin) for rows in each_series(report.table)]
    pictures = [
        (figure.caption, base64.b64encode(png).decode(), size["width"])
        for figure in drawn.values()
        for png, size in [figure._repr_png_()]
    ]
    texts = {
        "captions.md": "".join(f"**{name}.** {in_markdown(figure.caption)}\n\n" for name, figure in drawn.items())
        + f"**Tables.** {KEY}\n",
        "methods.md": "\n\n".join(map(in_markdown, paragraphs)) + "\n",
        "report.html": macros().page(report, pictures, paragraphs),
        "report.json": json.dumps(report.as_json(), indent=1),
    }
    for name, table in report.tables.items():
        texts |= {f"tables/{name}.md": markdown(table), f"tables/{name}.tex": latex(table)}
    try:
        (folder / "tables").mkdir(parents=True, exist_ok=True)
        # What an earlier export drew, and this one doesn't, must not pass for part of this one.
        stale = [f"{name}.{kind}" for name in FIGURES for kind in ("png", "svg", "pdf", "csv")]
        stale += [f"tables/{name}.{kind}" for name in TABLES for kind in ("md", "tex")]
        for name in stale if (folder / "report.json").exists() else ():
            (folder / name).unlink(missing_ok=True)
        for name, figure in drawn.items():
            figure.savefig(folder / f"{name}.png")
            figure.savefig(folder / f"{name}.svg", metadata={"Date": None})
            figure.savefig(folder / f"{name}.pdf", metadata={"CreationDate": None})
            write_csv(figure.numbers, folder / f"{name}.csv")
        write_csv(report.metrics, folder / "tables" / "metrics.csv")
        for name, content in texts.items():
            (folder / name).write_text(content, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise BadInput(f"Can't write to the folder {folder}: {error.strerror or error}.") from None

"""Everything for a write-up, in one folder."""

import json
from collections.abc import Iterable, Sequence
from inspect import signature
from pathlib import Path
from typing import Any, Protocol

import pandas as pd

from ..analysis.series import each_series
from ..common.designs import MARGIN
from ..errors import BadInput
from . import figures
from .figures import Chart
from .methods import methods
from .names import Names, several_formats
from .pages import KEY, MAIN_FIGURES, PHONE, macros, picture
from .selection import Selection
from .sentences import Verdict
from .spelling import in_markdown, latex, markdown, write_csv
from .tables import TABLES, page_tables, tables
from .terms import terms

FIGURES = (
    "design_diagram",
    "accuracy",
    "by_size",
    "gaps",
    "learning_curves",
    "reuse_and_avoidance",
    "copy_versus_read",
    "name_preferences",
    "formats",
    "trace",
)


class Judged(Protocol):
    """What the export needs of a Report."""

    table: pd.DataFrame
    margin: float
    verdicts: list[Verdict]

    @property
    def metrics(self) -> pd.DataFrame: ...

    @property
    def findings(self) -> Sequence[Any]: ...

    def as_json(self) -> dict[str, Any]: ...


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
    choices: dict[str, object] = {"margin": margin, "k": k, "conditions": conditions, "interval": interval}
    choices |= {"published": published, "width": width, "names": names}
    drawn: Chart = draw(table, **{key: value for key, value in choices.items() if key in signature(draw).parameters})
    return drawn


def export(report: Judged, folder: Path, *, k: int | None, conditions: Sequence[str] | None, **choices: Any) -> None:
    selection = Selection(k, conditions)
    kept, metrics = selection.calls(report.table), selection.metrics(report.metrics)
    verdicts = [verdict for verdict in report.verdicts if selection.has_gap(verdict.place.k)]
    remarks = selection.remarks(report.table, report.verdicts)
    charts, pictures = {}, {}
    choices |= {"margin": report.margin, "k": k, "conditions": conditions}
    for name, table in _worth_drawing(report.table, selection).items():
        if len((drawn := chart(name, table, **choices)).numbers):
            narrow = chart(name, table, width=PHONE, **choices) if name in MAIN_FIGURES else None
            charts[name], pictures[name] = drawn, picture(drawn, narrow)
    method, full = methods(kept, report.margin), tables(kept, each_series(kept), metrics, verdicts)
    findings = [selection.finding(finding) for finding in report.findings]
    glossary = terms(metrics.metric, kept.condition, report.margin)
    captions = [f"**{name}.** {in_markdown(drawn.caption)}" for name, drawn in charts.items()]
    texts = {
        "captions.md": _paragraphs([*map(in_markdown, remarks), *captions, f"**Tables.** {KEY}"]),
        "methods.md": _paragraphs(map(in_markdown, [*method.split("\n\n"), *remarks])),
        "report.html": macros().page(findings, remarks, pictures, page_tables(full, kept, metrics), method, glossary),
        "report.json": json.dumps(selection.json(report.as_json()) | {"selection": remarks}, indent=1),
    }
    for name, table in full.items():
        texts |= {f"tables/{name}.md": markdown(table), f"tables/{name}.tex": latex(table)}
    try:
        _write(folder, charts, texts, metrics)
    except OSError as error:
        raise BadInput(f"Can't write to the folder {folder}: {error.strerror or error}.") from None


def _worth_drawing(table: pd.DataFrame, selection: Selection) -> dict[str, pd.DataFrame]:
    """Each figure with its table. Most get every condition, since a run's validity rests on more than those shown."""
    routing, paired = table.task.str.startswith("routing").any(), selection.has_gap(None)
    applies = {"design_diagram": routing, "gaps": paired, "trace": paired and not routing}
    applies["formats"] = paired and several_formats(table)
    sized, kept = Selection(selection.k, None).calls(table), selection.calls(table)
    given = {"accuracy": table, "gaps": table, "reuse_and_avoidance": kept, "copy_versus_read": kept}
    return {name: given.get(name, sized) for name in FIGURES if applies.get(name, True)}


def _paragraphs(paragraphs: Iterable[str]) -> str:
    return "\n\n".join(paragraphs) + "\n"


def _write(folder: Path, charts: dict[str, Chart], texts: dict[str, str], metrics: pd.DataFrame) -> None:
    (folder / "tables").mkdir(parents=True, exist_ok=True)
    if (folder / "report.json").exists():  # what an earlier export drew, and this one doesn't, must not pass for ours
        stale = [f"{name}.{kind}" for name in FIGURES for kind in ("png", "svg", "pdf", "csv")]
        for name in stale + [f"tables/{name}.{kind}" for name in TABLES for kind in ("md", "tex")]:
            (folder / name).unlink(missing_ok=True)
    for name, drawn in charts.items():
        drawn.set_layout_engine("none")  # it was laid out for the page, and need not be again for each file
        drawn.savefig(folder / f"{name}.png")
        drawn.savefig(folder / f"{name}.svg", metadata={"Date": None})
        drawn.savefig(folder / f"{name}.pdf", metadata={"CreationDate": None})
        write_csv(drawn.numbers, folder / f"{name}.csv")
    write_csv(metrics, folder / "tables" / "metrics.csv")
    for name, content in texts.items():
        (folder / name).write_text(content, encoding="utf-8", errors="backslashreplace")

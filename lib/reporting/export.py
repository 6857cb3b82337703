"""Everything for a write-up, in one folder."""

import io
import json
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from tqdm import tqdm

from ..analysis.series import each_series
from ..common.notices import in_notebook
from . import spelling, tables
from .figures import Chart
from .folder import replace_export
from .methods import methods, settings
from .pages import PHONE, page, picture
from .selection import FIGURES, Selection
from .spelling import in_markdown

if TYPE_CHECKING:
    from .report import Report

_PROSE = ("report.html", "methods.md", "captions.md")
_UNDATED = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}


def export(report: "Report", folder: Path, **choices: Any) -> None:
    """`choices` are those of a Selection."""
    selection = Selection(**choices)
    kept, metrics = selection.calls(report.table), selection.metrics(report.metrics)
    files: dict[str, str | bytes] = {}
    pictures, captions = {}, []
    for name in tqdm(FIGURES, "Exporting", unit="figure", file=sys.stdout if in_notebook() else sys.stderr):
        chart = selection.chart(name, report.table, report.margin)
        if len(chart.numbers):
            pictures[name] = picture(chart, selection.chart(name, report.table, report.margin, PHONE))
            captions.append(f"**{name}.** {in_markdown(chart.caption)}")
            files |= {f"{name}.{kind}": content for kind, content in _saved(chart)}
    verdicts = [verdict for verdict in report.verdicts if selection.has_gap(verdict.place.k)]
    made = tables.tables(kept, each_series(kept), metrics, verdicts, selection.interval)
    remarks = selection.remarks(report.table, report.verdicts)
    method = methods(kept, report.margin, selection.interval)
    texts = {
        "methods.md": _paragraphs(map(in_markdown, [*method, " ".join(remarks)])),
        "settings.json": settings(kept),
        "report.html": page(list(_findings(report, selection)), remarks, pictures, made, method, kept, report.margin),
        "report.json": json.dumps(selection.json(report.as_json()) | {"selection": remarks}, indent=1),
        "tables/metrics.csv": spelling.csv(metrics),
    }
    for name, cells in made.items():
        parts = {f"tables/{name}{f'_{n}' * (n > 1)}.tex": part for n, part in enumerate(spelling.latex(cells), 1)}
        texts |= parts | {f"tables/{name}.md": spelling.markdown(cells)}
        captions.append(f"**{', '.join(parts)}.** {tables.TITLES[name]}. {tables.key(cells)}")
    texts["captions.md"] = _paragraphs([*map(in_markdown, remarks), *captions])
    if selection.interval != "calibrated":  # which sentences quote, so beside another they give values alone
        texts |= {name: re.sub(r" \(95% interval [^)]*\)", "", texts[name]) for name in _PROSE}
    replace_export(folder, files | texts)


def _findings(report: "Report", selection: Selection) -> Iterator[Any]:
    """Led by the chosen size, and silent on what is left out."""
    chosen = report.table[replace(selection, k=None).chosen(report.table)]
    fewer = report if len(chosen) == len(report.table) else type(report)(chosen, report.margin)
    reworded = {_outcomes(finding): finding for finding in fewer.findings if finding.verdicts}
    for whole in report.findings:
        # If leaving a condition out would change a verdict, the finding must be free to speak of it.
        finding = reworded.get(_outcomes(whole), whole)._replace(label=whole.label)
        shown = [v for v in finding.verdicts if selection.has_gap(v.place.k)]
        verdicts = [replace(v, role="headline") if v.place.k == (selection.k or 0) else v for v in shown]
        if not all(selection.has_gap(v.place.k) for v in finding.headlines):
            finding = finding._replace(difference="", changed=pd.DataFrame(), advice=None, diagnosis=None, controls=())
        yield finding._replace(verdicts=verdicts)


def _outcomes(finding: Any) -> tuple[Any, ...]:
    return tuple((v.setup["series"], v.place, v.scope, v.verdict) for v in finding.verdicts)


def _saved(chart: Chart) -> Iterator[tuple[str, str | bytes]]:
    chart.set_layout_engine(None)  # it was laid out for the page, and need not be again for each file
    for kind, metadata in _UNDATED.items():
        buffer = io.BytesIO()
        chart.savefig(buffer, format=kind, metadata=metadata)
        yield kind, buffer.getvalue()
    yield "csv", spelling.csv(chart.numbers)


def _paragraphs(paragraphs: Iterable[str]) -> str:
    return "\n\n".join(filter(None, paragraphs)) + "\n"

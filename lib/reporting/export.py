"""Everything for a write-up, in one folder."""

import io
import json
import re
import sys
from base64 import b64encode
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from tqdm import tqdm

from ..analysis.series import each_series
from ..common.notices import in_notebook
from . import spelling, tables
from .folder import replace_export
from .methods import methods, settings
from .pages import macros
from .selection import FIGURES, Selection
from .sentences import Verdict
from .spelling import in_markdown
from .terms import glossary

if TYPE_CHECKING:
    from .report import Finding, Report

_PHONE = 3.9  # inches: each figure is drawn again for a narrow screen
_UNDATED = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}


def export(report: "Report", folder: Path, width: float | None = None, **choices: Any) -> None:
    """Writes the export. `width` is that of its figures, in inches, and `choices` are those of a Selection."""
    selection = Selection(**choices)
    calls, remarks = selection.calls(report.table), selection.remarks(report.table, report.verdicts)
    files: dict[str, Any] = {}
    pictures, captions = {}, list(map(in_markdown, remarks))
    for name in tqdm(FIGURES, "Exporting", unit="figure", file=sys.stdout if in_notebook() else sys.stderr):
        chart = selection.chart(name, report.table, report.margin, width)
        if chart.numbers.empty:
            continue
        small = selection.chart(name, report.table, report.margin, _PHONE)
        pictures[name] = chart, *(b64encode(drawn._repr_png_()[0]).decode() for drawn in (chart, small))
        chart.set_layout_engine(None)  # it was laid out for the page, and need not be again for each file
        for kind, metadata in _UNDATED.items():
            buffer = io.BytesIO()
            chart.savefig(buffer, format=kind, metadata=metadata)
            files[f"{name}.{kind}"] = buffer.getvalue()
        files[f"{name}.csv"] = spelling.csv(chart.numbers)
        captions.append(f"**{name}.** {in_markdown(chart.caption)}")

    every = report.metrics
    metrics = every.loc[list(map(selection.has, every.k, every.condition, every.metric))]
    verdicts = [verdict for verdict in report.verdicts if selection.has(verdict.place.k)]
    made = tables.tables(calls, each_series(calls), metrics, verdicts, selection.interval)
    for name, cells in made.items():
        parts = {f"tables/{name}{f'_{n}' * (n > 1)}.tex": part for n, part in enumerate(spelling.latex(cells), 1)}
        files |= parts | {f"tables/{name}.md": spelling.markdown(cells)}
        captions.append(f"**{', '.join(parts)}.** {tables.TITLES[name]}. {tables.key(cells)}")

    data: dict[str, Any] = report.as_json() | {"selection": remarks}
    data |= {part: [row for row in data[part] if selection.has(**row)] for part in ("verdicts", "metrics", "trace")}
    files["report.json"] = json.dumps(data, indent=1)
    files["settings.json"] = settings(calls)
    files["tables/metrics.csv"] = spelling.csv(metrics)

    method = methods(calls, report.margin, selection.interval)
    terms = glossary(made.values(), calls.condition.unique(), report.margin)
    prose = {
        "report.html": macros().page(_findings(report, selection), remarks, pictures, made, method, terms, calls),
        "methods.md": "\n\n".join(map(in_markdown, [*method, " ".join(remarks)])).strip() + "\n",
        "captions.md": "\n\n".join(captions) + "\n",
    }
    if selection.interval != "calibrated":  # which sentences quote, so beside another they give values alone
        prose = {name: re.sub(r" \(95% interval [^)]*\)", "", text) for name, text in prose.items()}
    replace_export(folder, files | prose)


def _findings(report: "Report", selection: Selection) -> Iterator["Finding"]:
    """Led by the chosen size, and silent on what is left out."""
    chosen = replace(selection, k=None).calls(report.table)
    fewer = report if len(chosen) == len(report.table) else type(report)(chosen, report.margin)
    reworded = {_outcomes(finding): finding for finding in fewer.findings if finding.verdicts}
    for whole in report.findings:
        # If leaving a condition out would change a verdict, the finding must be free to speak of it.
        finding = reworded.get(_outcomes(whole), whole)._replace(label=whole.label)
        shown = [v for v in finding.verdicts if selection.has(v.place.k)]
        verdicts = [_leading(v) if v.place.k == (selection.k or 0) else v for v in shown]
        if not all(selection.has(v.place.k) for v in finding.headlines):
            finding = finding._replace(difference="", changed=pd.DataFrame(), advice=None, diagnosis=None, controls=())
        yield finding._replace(verdicts=verdicts)


def _leading(verdict: Verdict) -> Verdict:
    aside = " This size is secondary: it wasn't the planned headline." if verdict.role == "secondary" else ""
    return replace(verdict, role="headline", finding=verdict.finding + aside)


def _outcomes(finding: "Finding") -> tuple[Any, ...]:
    return tuple((v.setup["series"], v.place, v.scope, v.verdict) for v in finding.verdicts)

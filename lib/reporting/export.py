"""This module exports a report to a folder: its page, figures, tables, captions and methods."""

import json
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import pandas as pd
from tqdm import tqdm

from ..analysis.series import each_series
from ..conversions import gc_paused
from ..io.messages import in_notebook
from . import latex_tables as latex
from . import paper, table_text, tables
from .citations import CITED
from .figures.canvas import check_width, print_style
from .findings import RunFindings
from .folder import refuse_to_overwrite, replace_export, user_files_in_the_way
from .methods import describe_selection, methods, settings_json
from .pages import macros
from .saved_figures import SavedFigure, figure_name_of, save_figure
from .selection import FIGURES, Selection
from .sentences import Verdict
from .terms import definitions_for

_TEXT_FILES = ("report.html", "report.json", "settings.json", "methods.md", "captions.md", "tables/metrics.csv")


class ExportableReport(Protocol):
    """This is the part of `Report` that an export uses. `Report` imports this module, so it can't be imported here."""

    table: pd.DataFrame
    margin: float
    verdicts: list[Verdict]

    @property
    def metrics(self) -> pd.DataFrame: ...

    def as_json(self) -> dict[str, Any]: ...

    def findings_in(self, selection: Selection) -> list[RunFindings]: ...


@gc_paused()
def export(report: ExportableReport, folder: Path, width: float | None = None, **choices: Any) -> None:
    """Write an export. `width` is the width of its figures and tables in inches, and `choices` make a `Selection`."""
    selection = Selection(**choices)
    if width is None:
        width = paper.COLUMN_INCHES
    check_width(width)
    calls = selection.calls(report.table)
    remarks = selection.remarks(report.table, report.verdicts)
    metrics = _selected_metrics(report.metrics, selection)
    verdicts = [verdict for verdict in report.verdicts if selection.includes(verdict.place.k)]
    report_tables = tables.tables(calls, each_series(calls), metrics, verdicts, selection.interval)
    files, table_floats = _write_tables(report_tables, width, report.margin)

    # Drawing is slow, so any file of the user's that is in the way is reported first.
    refuse_to_overwrite(
        folder, [*files, *_TEXT_FILES, *paper.LATEX_FILE_NAMES, *_figure_files_in_the_way(report, selection, folder)]
    )
    saved_figures = _draw_figures(report, selection, width)
    for figure in saved_figures.values():
        files |= figure.files
    floats = [*(figure.in_paper for figure in saved_figures.values()), *table_floats]

    files["report.json"] = json.dumps(_selected_json(report, selection, remarks), indent=1)
    files["settings.json"] = settings_json(calls)
    files["tables/metrics.csv"] = table_text.to_csv(metrics)

    method_paragraphs = methods(calls, report.margin, selection.interval, _published_models(saved_figures))
    terms = definitions_for(report_tables.values(), calls.condition.unique(), report.margin)
    findings = report.findings_in(selection)
    page = macros().page(findings, remarks, saved_figures, report_tables, method_paragraphs, CITED, terms)
    method_paragraphs += describe_selection(selection, report.table, report.verdicts)
    if selection.interval != "calibrated":
        # The sentences quote our own interval, which would clash with the one in the figures and tables.
        page = _without_intervals(page)
        method_paragraphs = [_without_intervals(paragraph) for paragraph in method_paragraphs]
        remarks = [_without_intervals(remark) for remark in remarks]
    files["report.html"] = page
    files["methods.md"] = _methods_in_markdown(method_paragraphs)
    files["captions.md"] = _captions_in_markdown(remarks, floats)
    replace_export(folder, files | paper.latex_files(method_paragraphs, floats, width))


def _selected_metrics(metrics: pd.DataFrame, selection: Selection) -> pd.DataFrame:
    return metrics.loc[list(map(selection.includes, metrics.k, metrics.condition, metrics.metric))]


def _selected_json(report: ExportableReport, selection: Selection, remarks: list[str]) -> dict[str, Any]:
    data = report.as_json()
    data["selection"] = remarks
    data["metrics"] = [row for row in data["metrics"] if selection.includes(row["k"], row["condition"], row["metric"])]
    for part in ("verdicts", "trace"):
        data[part] = [row for row in data[part] if selection.includes(row["k"])]
    return data


def _write_tables(
    report_tables: Mapping[str, pd.DataFrame], width: float, margin: float
) -> tuple[dict[str, str | bytes], list[paper.Float]]:
    """Return the tables' LaTeX and Markdown files by name, and each table as a float for the paper."""
    files: dict[str, str | bytes] = {}
    floats = []
    for name, cells in report_tables.items():
        latex_files = []
        for number, part in enumerate(latex.tabulars(cells, width), start=1):  # a large table comes in several parts
            file = f"tables/{name}.tex" if number == 1 else f"tables/{name}_{number}.tex"
            files[file] = part
            latex_files.append(file)
        files[f"tables/{name}.md"] = table_text.to_markdown(cells)
        floats.append(paper.Float("table", name, tables.caption(name, cells, margin), latex_files))
    return files, floats


def _figure_files_in_the_way(report: ExportableReport, selection: Selection, folder: Path) -> list[str]:
    """List the user's files that a figure would replace. A figure with nothing to show replaces no file."""
    figure_files = [path.name for path in sorted(folder.glob("*")) if figure_name_of(path.name) in FIGURES]
    users_files = [name for name in user_files_in_the_way(folder, figure_files) if name in figure_files]
    to_be_drawn = {
        figure
        for figure in set(map(figure_name_of, users_files))
        if len(selection.chart(figure, report.table, report.margin).numbers)
    }
    return [name for name in users_files if figure_name_of(name) in to_be_drawn]


def _draw_figures(report: ExportableReport, selection: Selection, width: float) -> dict[str, SavedFigure]:
    """Draw each figure that has anything to show, and return them by name."""
    saved_figures = {}
    with print_style():
        for name in tqdm(FIGURES, "Exporting", unit="figure", file=sys.stdout if in_notebook() else sys.stderr):
            chart = selection.chart(name, report.table, report.margin, width)
            if len(chart.numbers):
                saved_figures[name] = save_figure(name, chart)
    return saved_figures


def _published_models(saved_figures: Mapping[str, SavedFigure]) -> list[str]:
    """List the models whose published figures were drawn."""
    models: list[str] = []
    for figure in saved_figures.values():
        numbers = figure.chart.numbers
        if "source" in numbers:
            models.extend(numbers.model[numbers.source == "published"].unique())
    return models


def _without_intervals(words: str) -> str:
    return re.sub(r" \(95% interval [^)]*\)", "", words)


def _methods_in_markdown(paragraphs: Sequence[str]) -> str:
    references = "\n".join(f"- {table_text.escape_markdown(source.reference)} <{source.url}>" for source in CITED)
    return "\n\n".join([*map(table_text.escape_markdown, paragraphs), "**References**", references]) + "\n"


def _captions_in_markdown(remarks: Sequence[str], floats: Sequence[paper.Float]) -> str:
    paragraphs = [table_text.escape_markdown(remark) for remark in remarks]
    for item in floats:
        heading = item.name if item.kind == "figure" else ", ".join(item.files)
        paragraphs.append(f"**{heading}.** {table_text.escape_markdown(item.caption)}")
    return "\n\n".join(paragraphs) + "\n"

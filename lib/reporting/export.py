"""Everything for a write-up, in one folder."""

import json
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import pandas as pd
from tqdm import tqdm

from ..analysis.series import each_series
from ..io.messages import in_notebook
from ..plain import gc_paused
from . import latex, paper, spelling, tables
from .figures.canvas import check_width, for_print
from .folder import check_free, in_the_way, replace_export
from .methods import choices_made, methods, settings
from .pages import macros
from .pictures import Picture, figure_of, picture
from .selection import FIGURES, Selection
from .sentences import Verdict
from .sources import CITED
from .spelling import in_markdown
from .terms import glossary

_TEXTS = ("report.html", "report.json", "settings.json", "methods.md", "captions.md", "tables/metrics.csv")


class Judged(Protocol):
    """What an export needs of a Report."""

    table: pd.DataFrame
    margin: float
    verdicts: list[Verdict]

    @property
    def metrics(self) -> pd.DataFrame: ...

    def as_json(self) -> dict[str, Any]: ...

    def findings_in(self, selection: Selection) -> Sequence[object]: ...


@gc_paused()
def export(report: Judged, folder: Path, width: float | None = None, **choices: Any) -> None:
    """Writes the export. `width` is that of its figures and tables, in inches. `choices` are those of a Selection."""
    selection, width = Selection(**choices), paper.COLUMN if width is None else width
    check_width(width)
    calls, remarks = selection.calls(report.table), selection.remarks(report.table, report.verdicts)
    every = report.metrics
    metrics = every.loc[list(map(selection.has, every.k, every.condition, every.metric))]
    verdicts = [verdict for verdict in report.verdicts if selection.has(verdict.place.k)]
    made = tables.tables(calls, each_series(calls), metrics, verdicts, selection.interval)
    files, floats = _tables(made, width, report.margin)

    check_free(folder, [*files, *_TEXTS, *paper.FILES, *_pictures_in_the_way(report, selection, folder)])
    pictures = _pictures(report, selection, width)
    for each in pictures.values():
        files |= each.files
    floats = [*(each.in_paper for each in pictures.values()), *floats]

    data: dict[str, Any] = report.as_json() | {"selection": remarks}
    data |= {part: [row for row in data[part] if selection.has(**row)] for part in ("verdicts", "metrics", "trace")}
    files["report.json"] = json.dumps(data, indent=1)
    files["settings.json"] = settings(calls)
    files["tables/metrics.csv"] = spelling.csv(metrics)

    method = methods(calls, report.margin, selection.interval, _published_models(pictures))
    terms = glossary(made.values(), calls.condition.unique(), report.margin)
    page = macros().page(report.findings_in(selection), remarks, pictures, made, method, CITED, terms, calls)
    method += choices_made(selection, report.table, report.verdicts)
    if selection.interval != "calibrated":  # which sentences quote, so beside another they give values alone
        page, method, remarks = _values_alone(page), [*map(_values_alone, method)], [*map(_values_alone, remarks)]
    files["report.html"] = page
    files["methods.md"] = _methods_in_markdown(method)
    files["captions.md"] = _captions_in_markdown(remarks, floats)
    replace_export(folder, files | paper.files(method, floats, width))


def _tables(
    made: Mapping[str, pd.DataFrame], width: float, margin: float
) -> tuple[dict[str, str | bytes], list[paper.Float]]:
    files: dict[str, str | bytes] = {}
    floats = []
    for name, cells in made.items():
        parts = latex.tabulars(cells, width)
        names = [f"tables/{name}.tex", *(f"tables/{name}_{n}.tex" for n in range(2, len(parts) + 1))]
        files |= dict(zip(names, parts, strict=True)) | {f"tables/{name}.md": spelling.markdown(cells)}
        floats.append(paper.Float("table", name, tables.caption(name, cells, margin), names))
    return files, floats


def _pictures_in_the_way(report: Judged, selection: Selection, folder: Path) -> list[str]:
    """Names the user's files that a figure would replace. A figure with nothing to show replaces none."""
    named = [path.name for path in sorted(folder.glob("*")) if figure_of(path.name) in FIGURES]
    taken = [name for name in in_the_way(folder, named) if name in named]
    blocked = set(map(figure_of, taken))
    shown = {name for name in blocked if len(selection.chart(name, report.table, report.margin).numbers)}
    return [name for name in taken if figure_of(name) in shown]


def _pictures(report: Judged, selection: Selection, width: float) -> dict[str, Picture]:
    pictures = {}
    with for_print():
        for name in tqdm(FIGURES, "Exporting", unit="figure", file=sys.stdout if in_notebook() else sys.stderr):
            chart = selection.chart(name, report.table, report.margin, width)
            if len(chart.numbers):
                pictures[name] = picture(name, chart)
    return pictures


def _published_models(pictures: Mapping[str, Picture]) -> list[str]:
    """Names the models whose published figures were drawn."""
    drawn = (each.chart.numbers for each in pictures.values())
    return [model for rows in drawn if "source" in rows for model in rows.model[rows.source == "published"].unique()]


def _values_alone(words: str) -> str:
    return re.sub(r" \(95% interval [^)]*\)", "", words)


def _methods_in_markdown(paragraphs: Sequence[str]) -> str:
    references = "\n".join(f"- {in_markdown(source.reference)} <{source.url}>" for source in CITED)
    return "\n\n".join([*map(in_markdown, paragraphs), "**References**", references]) + "\n"


def _captions_in_markdown(remarks: Sequence[str], floats: Sequence[paper.Float]) -> str:
    lines = list(map(in_markdown, remarks))
    for each in floats:
        name = each.name if each.kind == "figure" else ", ".join(each.files)
        lines.append(f"**{name}.** {in_markdown(each.caption)}")
    return "\n\n".join(lines) + "\n"

"""This module holds `Report`, which judges a table of results and presents it as text, JSON, HTML or an export."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..analysis import estimator, validity
from ..analysis.metrics import metrics_table
from ..analysis.series import each_series, main_result_calls, one_series
from ..analysis.trace import trace_table
from ..analysis.verdicts import judgements
from ..errors import BadInput
from ..io.messages import print_message
from ..schema.designs import DEFAULT_MARGIN, check_margin
from ..stats import Estimate
from . import sentences, tables
from .findings import RunFindings
from .names import join_with_and, run_labels
from .own_conditions import compare_own_conditions
from .pages import macros
from .sentences import Verdict

if TYPE_CHECKING:  # importing it would load matplotlib
    from .selection import Selection

_NOT_THE_MAIN_RESULT = "This memory size is not the one that was planned as the main result."


class Report:
    """A report says whether each model in a table of results learns from the rewards in its memory.

    Print it to read it. `verdict`, `gap` and `lift` give the main result of a table that holds one run, and `verdicts`
    lists every result. `margin` is the largest gap, in points, that counts as too small to matter.
    """

    def __init__(self, table: pd.DataFrame, margin: float = DEFAULT_MARGIN) -> None:
        check_margin(margin)
        self.table = table
        self.margin = margin
        self._judgements = {series: list(judgements(series, margin)) for series in each_series(table)}
        every_judgement = [judgement for of_one_run in self._judgements.values() for judgement in of_one_run]
        self.verdicts = sentences.describe_all(table, every_judgement)

    @property
    def verdict(self) -> str | None:
        """Return the main result as one word, such as "reads_labels"."""
        return self._main_result.verdict if self._main_result else None

    @property
    def failed_check(self) -> str | None:
        """Return the name of the check that made the main result invalid or inconclusive, if one did."""
        return self._main_result.failed_check if self._main_result else None

    @property
    def gap(self) -> Estimate | None:
        """Return accuracy with true labels minus accuracy with flipped labels, in points."""
        return self._main_result.gap if self._main_result else None

    @property
    def lift(self) -> Estimate | None:
        """Return accuracy with true labels minus accuracy with no memory, in points, if both were run."""
        return self._main_result.lift if self._main_result else None

    @property
    def break_even(self) -> estimator.TrialCount | None:
        """Return the number of trials after which a loop stays ahead of having no memory.

        The number also has the `low` and `high` of its interval. It is None unless the memory clearly helps.
        """
        if self.lift is None or not self.lift.above_zero:
            return None
        (series,) = self._judgements
        return estimator.break_even(series)

    @property
    def controls(self) -> list[str]:
        """Return a line on each control. Controls are extra calls that check the test itself."""
        return [line for findings in self.findings for line in findings.controls]

    @property
    def notes(self) -> list[str]:
        """Return the notes on how the runs were made, such as which calls failed."""
        return [note for findings in self.findings for note in findings.notes]

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """Return every number that was measured, with its interval, one to a row."""
        return metrics_table(self._judgements)

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the report's tables by name. Their cells are text, and `metrics` has the numbers."""
        return tables.tables(self.table, self._judgements, self.metrics, self.verdicts)

    @cached_property
    def trace(self) -> pd.DataFrame:
        """Return how often the flip changed the memory, the prompt, the answer and the score, in percent of cases."""
        return trace_table(self._judgements)

    @cached_property
    def findings(self) -> list[RunFindings]:
        """Return what the report says about each run."""
        names = run_labels(self.table)
        findings = []
        for series, judged in self._judgements.items():
            series_id = series.identity["series"]
            verdicts = [verdict for verdict in self.verdicts if verdict.setup["series"] == series_id]
            findings.append(RunFindings.of(series, names[series_id], judged, verdicts))
        return findings

    def findings_in(self, selection: "Selection") -> list[RunFindings]:
        """Return the findings for an export: the chosen memory size comes first, and what is left out isn't quoted."""
        chosen_calls = replace(selection, k=None).calls(self.table)
        narrowed = self if len(chosen_calls) == len(self.table) else Report(chosen_calls, self.margin)
        narrowed_by_outcomes = {_outcomes(findings): findings for findings in narrowed.findings if findings.verdicts}
        selected = []
        for series, complete in zip(self._judgements, self.findings, strict=True):
            # If leaving out a condition would change a verdict, the complete findings are kept.
            findings = narrowed_by_outcomes.get(_outcomes(complete), complete)
            if not all(selection.includes(verdict.place.k) for verdict in findings.main_verdicts):
                findings = findings.without_main_result_extras()
            own_conditions = complete.own_conditions
            if own_conditions:
                own_conditions = compare_own_conditions(
                    series.where(lambda row: selection.includes(row.k, row.condition))
                )
            verdicts = _selected_verdicts(findings.verdicts, selection)
            selected.append(replace(findings, label=complete.label, verdicts=verdicts, own_conditions=own_conditions))
        return selected

    def contrast(self, first: str, second: str, *, k: int | None = None) -> Estimate:
        """Return accuracy under the condition `first` minus accuracy under `second`, on the same cases.

        It uses the planned seeds at the memory size `k`. Without `k`, the size is chosen as for the main result.
        """
        series = one_series(self.table)
        if not series.graded:
            raise BadInput(
                "This run has no grader, so it has no accuracies to compare. Read .gap, or run it with cases and "
                "grade=."
            )
        calls = main_result_calls(series.where(lambda row: k in (None, row.k)), (first, second))
        measurement = estimator.contrast(calls.answered(), first, second) if calls else None
        if calls is None or measurement is None:
            at_size = "" if k is None else f" with a memory of {k}"
            raise BadInput(
                f"No case was answered under both {first!r} and {second!r}{at_size}. This run has the conditions "
                f"{join_with_and(series.conditions)}."
            )
        if flaw := validity.check_calls(validity.calls_leading_to(calls, series), (first, second)):
            print_message(f"Warning: this comparison is invalid, because {flaw.cause}.")
        return measurement.estimate

    def as_json(self) -> dict[str, Any]:
        """Return the report as plain data. docs/results-format.md describes its keys."""
        notes = [
            {
                "series": series.identity["series"],
                "model": series.identity["model"],
                "notes": findings.notes,
                "advice": findings.advice,
                "diagnosis": findings.diagnosis,
                "controls": list(findings.controls),
            }
            for series, findings in zip(self._judgements, self.findings, strict=True)
        ]
        return {
            "margin": self.margin,
            "verdicts": [_verdict_as_json(verdict) for verdict in self.verdicts],
            "metrics": _rows_as_json(self.metrics),
            "notes": notes,
            "trace": _rows_as_json(self.trace),
        }

    def export(
        self,
        folder: str | Path,
        *,
        width: float | None = None,
        k: int | None = None,
        conditions: Iterable[str] | None = None,
        interval: str = "calibrated",
        published: pd.DataFrame | None = None,
    ) -> Path:
        """Write report.html, the figures, the tables, their captions and the methods to a folder, and return it.

        `width` is the width of the figures and LaTeX tables in inches. The default, 3.3, is one column of a paper.
        `k` and `conditions` restrict the export to one memory size and to some conditions. `interval="bootstrap"` shows
        the original study's bootstrap interval, and `published` adds that study's published figures to the plots.
        """
        from .export import export  # imported here because it loads matplotlib, which is slow

        folder = Path(folder).expanduser()
        chosen_conditions = None if conditions is None else list(conditions)
        export(self, folder, width, k=k, conditions=chosen_conditions, interval=interval, published=published)
        return folder

    def summary(self) -> str:
        """Return the report as text, without its tables."""
        between_runs = f"\n\n{'=' * 40}\n\n"
        return strip_control_characters(between_runs.join(findings.as_text() for findings in self.findings))

    def __str__(self) -> str:
        return strip_control_characters(f"{self.summary()}\n\nTables\n------\n\n{tables.in_text(self.tables)}")

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return str(macros().summary(self.findings))

    @property
    def _main_result(self) -> Verdict | None:
        if len(self._judgements) > 1:
            raise BadInput(
                "This table holds several runs, with different models or settings, so it has no single result. Read "
                ".verdicts, or first filter the table to one value of its column `series`."
            )
        return next((verdict for verdict in self.verdicts if verdict.role == "headline"), None)


def with_parsed_settings(row: Mapping[Any, Any]) -> dict[str, Any]:
    """Return a copy of a row in which `settings` is a dict, and no longer JSON text."""
    return {**row, "settings": json.loads(row["settings"])}


def strip_control_characters(words: str) -> str:
    """Replace control characters, so that a model's reply can't send commands to the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", words)


def _selected_verdicts(verdicts: list[Verdict], selection: "Selection") -> list[Verdict]:
    """Keep the verdicts that are selected, and lead with those at the chosen memory size."""
    leading, others = [], []
    for verdict in verdicts:
        if not selection.includes(verdict.place.k):
            continue
        if selection.k is None or verdict.place.k != selection.k:
            others.append(verdict)
        elif verdict.role == "secondary":
            leading.append(replace(verdict, role="headline", warnings=(_NOT_THE_MAIN_RESULT, *verdict.warnings)))
        else:
            leading.append(replace(verdict, role="headline"))
    return leading + others


def _outcomes(findings: RunFindings) -> tuple[object, ...]:
    """Return the run's id and each of its verdicts, as a key that shows whether a selection changed any of them."""
    return tuple((each.setup["series"], each.place, each.scope, each.verdict) for each in findings.verdicts)


def _verdict_as_json(verdict: Verdict) -> dict[str, Any]:
    gap = verdict.gap._asdict() if verdict.gap else dict.fromkeys(Estimate._fields)
    return {
        **with_parsed_settings(verdict.setup),
        **verdict.place._asdict(),
        "scope": verdict.scope,
        "role": verdict.role,
        "verdict": verdict.verdict,
        "failed_check": verdict.failed_check,
        **gap,
        "lift": verdict.lift._asdict() if verdict.lift else None,
        "study_rule": verdict.study_rule,
        "seeds_needed": verdict.seeds_needed,
        "sentence": verdict.sentence,
        "finding": verdict.finding,
        "limits": list(verdict.limits),
    }


def _rows_as_json(table: pd.DataFrame) -> list[dict[str, Any]]:
    with_nones = table.astype(object).where(table.notna(), None)
    return [with_parsed_settings(row) for row in with_nones.to_dict("records")]

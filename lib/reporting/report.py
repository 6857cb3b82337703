"""A results table, judged: as text, JSON, HTML or a folder for a write-up."""

import json
import re
import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from ..analysis import estimator, validity
from ..analysis.metrics import metrics_of
from ..analysis.series import Series, each_series, headline_calls, one_series
from ..analysis.trace import changed_answers, prompt_difference, trace
from ..analysis.verdicts import judgements
from ..errors import BadInput
from ..io.messages import say
from ..schema.designs import MARGIN, check_margin
from ..stats import Estimate
from . import remarks, sentences, tables
from .names import labels
from .own_conditions import own_conditions
from .pages import NO_VERDICT, macros
from .sentences import Verdict

if TYPE_CHECKING:
    from .selection import Selection


class Finding(NamedTuple):
    """What there is to say about one series. The difference, changed answers and advice are for users' data."""

    label: str
    verdicts: list[Verdict]
    notes: list[str]
    difference: str  # between a true prompt and its flipped twin
    changed: pd.DataFrame  # a few answers that the flip changed
    advice: str | None
    diagnosis: str | None  # where the signal stops, and what to try
    difference_title: str
    controls: tuple[str, ...]  # a line on each
    own_conditions: tuple[str, ...]  # how far each is from true labels

    @property
    def headlines(self) -> list[Verdict]:
        """Each comes with its supplement and pooled verdict, where seeds were added."""
        led = {v.place for v in self.verdicts if v.role == "headline"}
        return [v for v in self.verdicts if v.place in led]


class Report:
    """`verdict`, `gap` and `lift` are the headline's. `margin` is the largest negligible gap, in points."""

    def __init__(self, table: pd.DataFrame, margin: float = MARGIN) -> None:
        check_margin(margin)
        self.table, self.margin = table, margin
        self._judged = {series: list(judgements(series, margin)) for series in each_series(table)}
        self.verdicts = [sentences.worded(judgement) for judged in self._judged.values() for judgement in judged]

    @property
    def verdict(self) -> str | None:
        return self._headline.verdict if self._headline else None

    @property
    def failed_check(self) -> str | None:
        """Names the check that made the verdict invalid or inconclusive, if one did."""
        return self._headline.failed_check if self._headline else None

    @property
    def gap(self) -> Estimate | None:
        return self._headline.gap if self._headline else None

    @property
    def lift(self) -> Estimate | None:
        """Accuracy with true labels minus accuracy with no memory. None where either wasn't run."""
        return self._headline.lift if self._headline else None

    @property
    def break_even(self) -> estimator.Trials | None:
        """In a loop whose memory clearly helps: the trials after which it is ahead of no memory, for good.

        It is a whole number that also has the `low` and `high` of its interval.
        """
        helps = self.lift is not None and self.lift.above_zero
        return estimator.break_even(next(iter(self._judged))) if helps else None

    @property
    def controls(self) -> list[str]:
        """What each control found."""
        return [line for finding in self.findings for line in finding.controls]

    @property
    def notes(self) -> list[str]:
        return [note for finding in self.findings for note in finding.notes]

    @cached_property
    def metrics(self) -> pd.DataFrame:
        return metrics_of(self._judged)

    @cached_property
    def findings(self) -> list[Finding]:
        named = labels(self.table)
        return [self._finding(series, named[series.identity["series"]]) for series in self._judged]

    def findings_in(self, selection: "Selection") -> list[Finding]:
        """Gives the findings led by the chosen size, and silent on what is left out."""
        chosen = replace(selection, k=None).calls(self.table)
        fewer = self if len(chosen) == len(self.table) else Report(chosen, self.margin)
        reworded = {_outcomes(finding): finding for finding in fewer.findings if finding.verdicts}
        findings = []
        for series, whole in zip(self._judged, self.findings, strict=True):
            # If leaving a condition out would change a verdict, the finding must be free to speak of it.
            finding = reworded.get(_outcomes(whole), whole)._replace(label=whole.label)
            if not all(selection.has(v.place.k) for v in finding.headlines):
                silent: dict[str, Any] = {"advice": None, "diagnosis": None, "controls": ()}
                finding = finding._replace(difference="", changed=pd.DataFrame(), **silent)
            if whole.own_conditions:
                calls = series.where(lambda row: selection.has(row.k, row.condition))
                finding = finding._replace(own_conditions=own_conditions(calls))
            shown = [v for v in finding.verdicts if selection.has(v.place.k)]
            leading = [_leading(v) for v in shown if v.place.k == (selection.k or 0)]
            findings.append(finding._replace(verdicts=leading + [v for v in shown if v.place.k != (selection.k or 0)]))
        return findings

    @cached_property
    def trace(self) -> pd.DataFrame:
        """For each stage (memory, prompt, answer, score), the `share` of pairs, in percent, that the flip changed."""
        return trace(self._judged)

    def contrast(self, first: str, second: str, *, k: int | None = None) -> Estimate:
        """Gives accuracy under `first` minus that under `second`, paired, on the planned seeds.

        It is taken at the size `k`, or else where a headline would be.
        """
        series = one_series(self.table)
        if not series.graded:
            raise BadInput("Without a grader there is no accuracy to contrast. Read .gap, or give cases and grade=.")
        asked = headline_calls(series.where(lambda row: k in (None, row.k)), (first, second))
        measurement = estimator.contrast(asked.answered(), first, second) if asked else None
        if asked is None or measurement is None:
            ran = ", ".join(series.conditions)
            raise BadInput(f"No question was answered under both {first!r} and {second!r}. This run has {ran}.")
        if flaw := validity.broken(validity.behind(asked, series), (first, second)):
            say(f"Warning: this contrast is invalid, since {flaw.cause}.")
        return measurement.estimate

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        return tables.tables(self.table, self._judged, self.metrics, self.verdicts)

    def as_json(self) -> dict[str, Any]:
        verdicts = [
            described(v.setup)
            | v.place._asdict()
            | {"scope": v.scope, "role": v.role, "verdict": v.verdict, "failed_check": v.failed_check}
            | (v.gap._asdict() if v.gap else dict.fromkeys(Estimate._fields))
            | {"lift": v.lift and v.lift._asdict(), "study_rule": v.study_rule, "seeds_needed": v.seeds_needed}
            | {"sentence": v.sentence, "finding": v.finding}
            for v in self.verdicts
        ]
        notes = [
            {"series": series.identity["series"], "model": series.identity["model"]}
            | {"notes": finding.notes, "advice": finding.advice, "diagnosis": finding.diagnosis}
            | {"controls": list(finding.controls)}
            for series, finding in zip(self._judged, self.findings, strict=True)
        ]
        metrics, stages = _records(self.metrics), _records(self.trace)
        return {"margin": self.margin, "verdicts": verdicts, "metrics": metrics, "notes": notes, "trace": stages}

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
        """Writes figures with their numbers, tables, captions, methods, paper.tex and report.html.

        Figures and LaTeX tables are made for a `width` in inches: by default 3.3, a column of a paper.
        """
        from .export import export  # only now, since it loads matplotlib

        folder, conditions = Path(folder).expanduser(), None if conditions is None else list(conditions)
        export(self, folder, width, k=k, conditions=conditions, interval=interval, published=published)
        return folder

    def summary(self) -> str:
        """Gives the headline verdicts and what goes with them, without the tables."""
        parts = []
        for finding in self.findings:
            parts += [_wrapped(f"{v.verdict}: {v.sentence}") for v in finding.headlines]
            if not finding.verdicts:
                parts.append(f"{finding.label}: {NO_VERDICT}")
            parts += map(_wrapped, finding.own_conditions)
            titled = {"Diagnosis": finding.diagnosis, "Advice": finding.advice}
            parts += [_wrapped(f"{title}: {words}") for title, words in titled.items() if words]
            for title, lines in {"Controls": finding.controls, "Notes": finding.notes}.items():
                if lines:
                    parts.append("\n".join([f"{title}:", *(_wrapped(f"- {line}") for line in lines)]))
            if finding.difference:
                parts.append(f"{finding.difference_title}:\n{finding.difference}")
            if len(finding.changed):
                parts.append(f"Some answers that changed:\n{finding.changed.to_string(index=False, max_colwidth=50)}")
        return printable("\n\n".join(parts))

    def __str__(self) -> str:
        return printable(f"{self.summary()}\n\n{tables.in_text(self.tables)}")

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return str(macros().summary(self))

    @property
    def _headline(self) -> Verdict | None:
        if len(self._judged) > 1:
            raise BadInput("This table holds several models or settings. Read .verdicts, or choose one series first.")
        return next((v for v in self.verdicts if v.role == "headline"), None)

    def _finding(self, series: Series, label: str) -> Finding:
        verdicts = [v for v in self.verdicts if v.setup["series"] == series.identity["series"]]
        headline = next((judgement for judgement in self._judged[series] if judgement.role == "headline"), None)
        own = headline if series.about.independent else None  # only users' data can run out
        seen = "prompt" if series.info.card.prompt_seen else "memory, as the agent was given it"
        return Finding(
            label=label,
            verdicts=verdicts,
            notes=remarks.remarks(series),
            difference=prompt_difference(own.scored) if own else "",
            changed=changed_answers(own.scored) if own else pd.DataFrame(),
            advice=remarks.advice(own) if own else None,
            diagnosis=remarks.diagnosis(headline) if headline else None,
            difference_title=f"What the flip changed in one {seen}",
            controls=remarks.controls(headline) if headline else (),
            own_conditions=own_conditions(series),
        )


def _leading(verdict: Verdict) -> Verdict:
    aside = " This size is secondary: it wasn't the planned headline." if verdict.role == "secondary" else ""
    return replace(verdict, role="headline", finding=verdict.finding + aside)


def _outcomes(finding: Finding) -> tuple[Any, ...]:
    return tuple((v.setup["series"], v.place, v.scope, v.verdict) for v in finding.verdicts)


def described(row: Mapping[Any, Any]) -> dict[str, Any]:
    """Readies a row for JSON, with its settings as an object."""
    return {**row, "settings": json.loads(row["settings"])}


def _records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    return [described(row) for row in frame.astype(object).where(frame.notna(), None).to_dict("records")]


def _wrapped(words: str) -> str:
    return words if "\n" in words else textwrap.fill(words, 116, break_on_hyphens=False, break_long_words=False)


def printable(words: str) -> str:
    """A reply can't steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", words)

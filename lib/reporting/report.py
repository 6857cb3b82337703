"""A results table, judged: as text, JSON, HTML or a folder for a write-up."""

import json
import re
import textwrap
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ..analysis import examples, sentences
from ..analysis.metrics import metrics
from ..analysis.samples import about, answered, each_series, places
from ..analysis.validity import behind
from ..analysis.verdicts import MARGIN, Verdict, verdicts
from ..errors import BadInput
from ..stats import Estimate
from . import export, tables
from .names import labels
from .pages import KEY, NO_VERDICT, macros


class Finding(NamedTuple):
    """What there is to say about one series. The last three are for users' own data."""

    label: str
    verdicts: list[Verdict]
    notes: list[str]
    difference: str  # between a true prompt and its flipped twin
    changed: pd.DataFrame  # a few answers that the flip changed
    advice: str | None

    @property
    def headlines(self) -> list[Verdict]:
        """Each with its supplement and pooled verdict, where seeds were added."""
        led = {v.place for v in self.verdicts if v.role == "headline"}
        return [v for v in self.verdicts if v.place in led]


class Report:
    """`verdict` and `gap` are the headline's. `margin` is the largest gap, in points, that counts as negligible."""

    def __init__(self, table: pd.DataFrame, margin: float = MARGIN) -> None:
        self.table, self.margin = table, margin
        self.verdicts = verdicts(table, margin)

    @property
    def verdict(self) -> str | None:
        return self._headline.verdict if self._headline else None

    @property
    def gap(self) -> Estimate | None:
        return self._headline.gap if self._headline else None

    @property
    def notes(self) -> list[str]:
        return [note for finding in self.findings for note in finding.notes]

    @cached_property
    def metrics(self) -> pd.DataFrame:
        return metrics(self.table)

    @cached_property
    def findings(self) -> list[Finding]:
        return [self._finding(rows) for rows in each_series(self.table)]

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        return tables.tables(self.table, self.metrics, self.verdicts)

    def as_json(self) -> dict[str, Any]:
        found: list[dict[str, Any]] = [
            {**v.setup, **v.place._asdict(), "scope": v.scope, "role": v.role, "verdict": v.verdict}
            | (v.gap._asdict() if v.gap else dict.fromkeys(Estimate._fields))
            | {"study_rule": v.study_rule, "seeds_needed": v.seeds_needed, "sentence": v.sentence}
            for v in self.verdicts
        ]
        rows = self.metrics.astype(object).where(self.metrics.notna(), None).to_dict("records")
        notes = [
            {"series": series, "model": model, "notes": finding.notes, "advice": finding.advice}
            for (series, model), finding in zip(
                self.table.groupby("series", sort=False).model.first().items(), self.findings, strict=True
            )
        ]
        return {
            "margin": self.margin,
            "verdicts": [row | {"settings": json.loads(row["settings"])} for row in found],
            "metrics": [{**row, "settings": json.loads(row["settings"])} for row in rows],
            "notes": notes,
        }

    def export(
        self,
        folder: str | Path,
        *,
        k: int | None = None,
        conditions: Iterable[str] | None = None,
        interval: str = "calibrated",
        published: pd.DataFrame | None = None,
    ) -> Path:
        """Figures as PNG, SVG and PDF with their numbers; tables; captions; methods; and report.html."""
        conditions = None if conditions is None else list(conditions)
        export.export(
            self, Path(folder).expanduser(), k=k, conditions=conditions, interval=interval, published=published
        )
        return Path(folder)

    def summary(self) -> str:
        """The headline verdicts and what goes with them, without the tables."""
        parts = []
        for finding in self.findings:
            parts += [
                _wrapped(f"{finding.label}: {note}" if len(self.findings) > 1 else note) for note in finding.notes
            ]
            if finding.difference:
                parts.append(f"What the flip changed in one prompt:\n{finding.difference}")
            if len(finding.changed):
                parts.append(f"Some answers that changed:\n{finding.changed.to_string(index=False, max_colwidth=50)}")
            parts += [_wrapped(f"{v.verdict}: {v.sentence}") for v in finding.headlines]
            if not finding.verdicts:
                parts.append(f"{finding.label}: {NO_VERDICT}")
            if finding.advice:
                parts.append(_wrapped(f"Advice: {finding.advice}"))
        return _printable("\n\n".join(parts))

    def __str__(self) -> str:
        parts = [_wrapped(KEY)]
        for name, table in self.tables.items():
            for label, rows in table.groupby("model", sort=False) if name != "behaviour" else ():
                shown = rows.drop(columns="model").loc[:, lambda kept: (kept != "").any()]
                parts.append(f"{name.replace('_', ' ').capitalize()}: {label}\n{shown.to_string(index=False)}")
        return _printable("\n\n".join([*parts, self.summary()]))

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return str(macros().summary(self))

    @property
    def _headline(self) -> Verdict | None:
        if self.table.series.nunique() > 1:
            raise BadInput("This table holds several models or settings. Read .verdicts, or choose one series first.")
        return next((v for v in self.verdicts if v.role == "headline"), None)

    def _finding(self, rows: pd.DataFrame) -> Finding:
        series = rows.series.iloc[0]
        mine = [v for v in self.verdicts if v.setup["series"] == series]
        finding = Finding(labels(self.table)[series], mine, sentences.remarks(rows), "", pd.DataFrame(), None)
        headline = next((v for v in mine if v.role == "headline"), None)
        if headline is None or not about(rows).independent:  # only users' data can run out
            return finding
        asked = dict(places(rows[rows.planned]))[headline.place]
        there, advice = answered(asked), None
        if headline.verdict != "invalid" and about(rows).measure == "accuracy":
            advice = sentences.advice(asked, behind(asked, rows))
        return finding._replace(
            difference=examples.prompt_difference(there), changed=examples.changed_answers(there), advice=advice
        )


def _wrapped(words: str) -> str:
    return words if "\n" in words else textwrap.fill(words, 116, break_on_hyphens=False, break_long_words=False)


def _printable(words: str) -> str:
    """A reply can't steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", words)

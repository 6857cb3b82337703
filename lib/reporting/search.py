"""This module holds what the results of a format search and of a memory search have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import pandas as pd

from ..stats import Estimate
from ..storage import migration
from ..storage.lines import RunPart
from ..storage.manifest import CONFIRMATION, SEARCH, Manifest
from ..storage.table import tabulate
from .result_text import ResultText
from .sentences import model_with_source

CallsByStage = dict[str, dict[str, pd.DataFrame]]  # each stage's calls, by the candidate's name
TableRow = dict[str, Any]

_STATUS_PHRASES = {"skipped": "Skipped", "invalid": "Not ranked", "unfinished": "Not ranked yet"}


def saved_manifests(parts: Sequence[RunPart]) -> list[Manifest]:
    """Return the manifests in a folder, oldest first. A search saves a new one each time it makes progress."""
    return [
        *migration.rebuild_manifests(parts),
        *(Manifest.from_data(data) for part in parts for data in part.manifests),
    ]


def is_above_zero(difference: Estimate | None) -> bool:
    """Say whether a difference was measured, and its whole interval lies above zero."""
    return difference is not None and difference.above_zero


def standing(lead: Estimate) -> str:
    """Say how a winner stands against its rival, given its lead, in words such as "ahead of" or "behind"."""
    if lead.above_zero:
        return "ahead of"
    if lead.below_zero:
        return "behind"
    return "not clearly different from"


class Search(ABC):
    """A Search is the result of trying several candidates, and then testing the winner again on fresh cases.

    Attributes:
        table: A row for each candidate. The best of many looks better than it is, so quote only `confirmation`.
        results: A row for each call.
        searched: The calls of the search's rounds.
        confirmed: The calls of the confirmation.
        ranked: The names of the valid candidates, best first, without the baselines.
        baselines: The names of the valid no-memory baselines, best first.
        lacks_calls: Whether a stage that has begun still has calls to make.
    """

    kind: ClassVar[str]  # "format" or "memory". It also heads the table's column of names.
    float_columns: ClassVar[tuple[str, ...]]  # the table's columns of figures, starting with "accuracy"
    count_column: ClassVar[str]  # the table's column that says how much each candidate was asked

    def __init__(self, manifest: Manifest, calls: CallsByStage, margin: float) -> None:
        self.manifest = manifest
        self.margin = margin
        self._calls = calls
        self._search_calls = calls[SEARCH]
        self._confirmation_calls = calls.get(CONFIRMATION, {})

        self.results = pd.concat([rows for stage in calls.values() for rows in stage.values()], ignore_index=True)
        self.searched = self._results_of(SEARCH)
        self.confirmed = self._results_of(CONFIRMATION)
        self.about = self.searched["info"].iloc[0].about

        self.table = self._build_table()
        is_round_unfinished = "unfinished" in set(self.table.status)
        self.lacks_calls = is_round_unfinished or any(map(self._lacks_confirmation_calls, self._finalists))
        self._ranking = self._rank(self.table).drop(columns=["status", "reason"])
        self.baselines: list[str] = [name for name in self._ranking[self.kind] if manifest.candidates[name].baseline]
        self.ranked: list[str] = [name for name in self._ranking[self.kind] if name not in self.baselines]

    @classmethod
    def from_saved(cls, manifest: Manifest, parts: Sequence[RunPart], margin: float) -> Self | None:
        """Build the result from a manifest and a folder's contents. Return None if none of its calls is saved yet."""
        tried = {name: candidate for name, candidate in manifest.candidates.items() if not candidate.skipped}
        wanted_series = {series for candidate in tried.values() for series in candidate.series.values()}
        table = tabulate(part for part in parts if part.header.series in wanted_series and part.calls)
        rows_by_series = dict(list(table.groupby("series")))

        calls: CallsByStage = {}
        for name, candidate in tried.items():
            for stage, series in candidate.series.items():
                rows = rows_by_series.get(series, table[:0])
                if stage == SEARCH and candidate.seeds:  # leave out rounds that the candidate hasn't reached
                    rows = rows[rows.seed < candidate.seeds]
                if len(rows):
                    calls.setdefault(stage, {})[name] = rows
        if SEARCH not in calls:
            return None
        manifest_copy = Manifest.from_data(manifest.as_data())  # a running search goes on changing the original
        return cls(manifest_copy, calls, margin)

    @property
    @abstractmethod
    def finding(self) -> str | None:
        """The finding is one word. It is None while the search is unfinished, or if its test is invalid."""

    @property
    @abstractmethod
    def confirmation(self) -> object | None:
        """The confirmation holds the figures from the fresh cases, which are the ones to quote."""

    @property
    def finished(self) -> bool:
        """A search is finished once it has made all of its calls."""
        # The manifest of an older release has None here, and then only the calls can tell.
        return not self.lacks_calls and self.manifest.finished is not False and self.confirmation is not None

    def check_round(self) -> None:  # noqa: B027
        """Raise Stopped if the rounds so far show that the search can't reach a finding. By default it goes on."""

    def __str__(self) -> str:
        return self._text().as_text()

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return self._text().as_html()

    # The table of candidates

    def _build_table(self) -> pd.DataFrame:
        rows = [{self.kind: name} | self._table_row(name) for name in self.manifest.candidates]
        columns = [self.kind, "status", *self.float_columns, self.count_column, "reason"]
        dtypes = dict.fromkeys(self.float_columns, "float") | {self.count_column: "Int64"}
        return pd.DataFrame(rows, columns=columns).astype(dtypes)

    def _table_row(self, name: str) -> TableRow:
        if reason := self.manifest.candidates[name].skipped:
            return {"status": "skipped", "reason": reason}
        row = self._measured_row(name) if name in self._search_calls else None
        return row or {"status": "unfinished", "reason": "some calls are missing"}

    @abstractmethod
    def _measured_row(self, name: str) -> TableRow | None:
        """Return the table's row for a candidate that has been asked, or None if some of its calls are missing."""

    def _rank(self, table: pd.DataFrame) -> pd.DataFrame:
        """Sort the valid candidates by how far they got, and then by accuracy. The earlier one wins a tie."""
        return table[table.status == "tried"].sort_values([self.count_column, "accuracy"], ascending=False)

    # The calls of each stage

    @property
    def _finalists(self) -> list[str]:
        """The finalists are the candidates whose confirmation has begun."""
        return [name for name, candidate in self.manifest.candidates.items() if CONFIRMATION in candidate.series]

    def _lacks_confirmation_calls(self, name: str) -> bool:
        return self.manifest.candidates[name].unfinished

    def _has_all_calls(self, name: str, stage: str) -> bool:
        """Say whether a candidate has made all of its calls at a stage."""
        calls = self._calls.get(stage, {}).get(name)
        latest_stage = CONFIRMATION if name in self._finalists else SEARCH
        if calls is None or (stage == latest_stage and self.manifest.candidates[name].unfinished):
            return False
        if self.manifest.finished is not None:
            return True

        # The manifest of an older release doesn't record missing calls, so they are counted.
        header = calls["info"].iloc[-1].headers[-1]
        made = calls[calls.seed.isin(header.design.seeds)]
        if header.template != "own":  # a model's failed calls are still to be made, while a function's are its answers
            made = made[made.status != "failed"]
        return bool(len(made) >= header.design.calls)

    def _results_of(self, stage: str) -> pd.DataFrame:
        stage_series = [rows.series.iloc[0] for rows in self._calls.get(stage, {}).values()]
        return self.results[self.results.series.isin(stage_series)]

    # The words

    @property
    def _agent_name(self) -> str:
        """The agent's name says whether it is a real model, a simulated one or a function."""
        return model_with_source(self.searched.iloc[0].to_dict())

    def _text(self) -> ResultText:
        """Return the conclusion, with the table of candidates and the notes as its details."""
        if self.finished:
            conclusion = self._conclusion()
        else:
            conclusion = ResultText(
                f"The {self.kind} search for {self._agent_name} isn't finished, so it has no finding yet.",
                next_steps=["Run the same search again with the same folder. It reuses the calls that are saved."],
            )
        return replace(
            conclusion,
            table_caption=self._table_caption(),
            table=self._shown_table() if len(self._ranking) else None,
            notes=[*self._notes_on_unranked(), *conclusion.notes, *self.about.notes],
        )

    def _notes_on_unranked(self) -> list[str]:
        """Say why each candidate that is missing from the ranking was left out."""
        notes = []
        unranked = self.table[self.table.status != "tried"]
        for (status, reason), rows in unranked.groupby(["status", "reason"], sort=False):
            names = "; ".join(map(self._describe, rows[self.kind]))
            notes.append(f"{_STATUS_PHRASES[str(status)]}, because {reason}: {names}.")
        return notes

    @abstractmethod
    def _conclusion(self) -> ResultText:
        """Return the finding, the figures and the next steps of a finished search."""

    @abstractmethod
    def _describe(self, name: str) -> str:
        """Return what to call a candidate on screen."""

    @abstractmethod
    def _shown_table(self) -> pd.DataFrame:
        """Return the ranking of the candidates, with plain headings."""

    @abstractmethod
    def _table_caption(self) -> str:
        """Return the sentences that introduce the ranking."""

"""What a search found, from its manifest and its calls."""

from collections.abc import Iterator, Sequence
from html import escape
from typing import Any, ClassVar, Self

import pandas as pd

from ..hiding import hidden
from ..stats import Estimate, points
from ..storage import migration
from ..storage.lines import Part
from ..storage.manifest import CONFIRMATION, SEARCH, Manifest
from ..storage.table import tabulate
from .report import printable
from .sentences import who

Calls = dict[str, dict[str, pd.DataFrame]]  # by stage, and then by candidate


def saved_manifests(parts: Sequence[Part]) -> list[Manifest]:
    """Oldest first. A search saves one whenever it has come further."""
    return [*migration.manifests(parts), *(Manifest.from_data(data) for part in parts for data in part.searches)]


class Search:
    """`table` has all that was tried, on cases where the best flatters itself; quote only `confirmation`.

    `finding` is None while the search is unfinished, or if its test is invalid.
    """

    kind: ClassVar[str]
    columns: ClassVar[tuple[str, ...]]
    finding: Any
    confirmation: Any

    def __init__(self, manifest: Manifest, calls: Calls, margin: float) -> None:
        self.manifest, self.margin, self._calls = manifest, margin, calls
        self._searched, self._confirmed = calls[SEARCH], calls.get(CONFIRMATION, {})
        self.results = pd.concat([rows for stage in calls.values() for rows in stage.values()], ignore_index=True)
        self.searched, self.confirmed = (self._of_stage(stage) for stage in (SEARCH, CONFIRMATION))
        self.about, (key, _, *figures, size, _) = self.searched["info"].iloc[0].about, self.columns
        rows = [{key: name} | self._row(name) for name in manifest.candidates]
        kinds = dict.fromkeys(figures, "float") | {size: "Int64"}
        self.table = self._completed(pd.DataFrame(rows, columns=list(self.columns)).astype(kinds))
        self.lacking = "unfinished" in set(self.table.status) or any(map(self._lacks_calls, self._confirming))
        tried = self.table.query("status == 'tried'").drop(columns=["status", "reason"])
        self._ranks = tried.sort_values([size, "accuracy"], ascending=False)  # the earlier candidate wins a tie
        self.baselines = [name for name in self._ranks[key] if manifest.candidates[name].baseline]
        self.ranked = [name for name in self._ranks[key] if name not in self.baselines]

    @classmethod
    def of(cls, manifest: Manifest, parts: Sequence[Part], margin: float) -> Self | None:
        """Gives None if none of its calls is saved yet."""
        tried = {name: candidate for name, candidate in manifest.candidates.items() if not candidate.skipped}
        wanted = {series for candidate in tried.values() for series in candidate.series.values()}
        table = tabulate(part for part in parts if part.header.series in wanted and part.calls)
        by_series, calls = dict(list(table.groupby("series"))), Calls()
        for name, candidate in tried.items():
            for stage, series in candidate.series.items():
                rows = by_series.get(series, table[:0])
                rows = rows[rows.seed < candidate.seeds] if stage == SEARCH and candidate.seeds else rows
                if len(rows):
                    calls.setdefault(stage, {})[name] = rows
        return cls(Manifest.from_data(manifest.as_data()), calls, margin) if SEARCH in calls else None

    @property
    def finished(self) -> bool:
        return not self.lacking and self.manifest.finished is not False and self.confirmation is not None

    def check_round(self) -> None:
        """Raises if a round shows that no finding could be trusted."""

    def _row(self, name: str) -> dict[str, Any]:
        if reason := self.manifest.candidates[name].skipped:
            return {"status": "skipped", "reason": reason}
        figures = self._figures(name) if name in self._searched else None
        return figures or {"status": "unfinished", "reason": "some of its calls are missing"}

    def _figures(self, name: str) -> dict[str, Any] | None:
        """A candidate's row of the table, or None while calls are missing."""
        raise NotImplementedError

    def _completed(self, table: pd.DataFrame) -> pd.DataFrame:
        """Adds what depends on the other candidates."""
        return table

    def _conclusion(self) -> Iterator[str]:
        """The finding, and then its figures."""
        raise NotImplementedError

    def _ending(self) -> str:
        """What to copy, if there is anything."""
        return ""

    @property
    def _confirming(self) -> list[str]:
        return [name for name, candidate in self.manifest.candidates.items() if CONFIRMATION in candidate.series]

    def _lacks_calls(self, name: str) -> bool:
        return self.manifest.candidates[name].unfinished

    def _is_whole(self, name: str, stage: str) -> bool:
        """Whether it has all its calls there. A model's failed ones are yet to be made; a function's are answers."""
        calls, latest = self._calls.get(stage, {}).get(name), CONFIRMATION if name in self._confirming else SEARCH
        if calls is None or (stage == latest and self.manifest.candidates[name].unfinished):
            return False
        if self.manifest.finished is not None:
            return True
        header = calls["info"].iloc[-1].headers[-1]
        made = calls.seed.isin(header.design.seeds) & ((calls.status != "failed") | (header.template == "own"))
        return bool(made.sum() >= header.design.calls)

    def _of_stage(self, stage: str) -> pd.DataFrame:
        return self.results[
            self.results.series.isin([rows.series.iloc[0] for rows in self._calls.get(stage, {}).values()])
        ]

    def _parts(self) -> tuple[str, list[str], str, str]:
        """The table's heading, the notes on it, the finding, and its figures."""
        first = self.searched.iloc[0].to_dict()
        heading = (
            f"All that {who(first)} tried on the task “{first['task']}”, in points. The best of several looks "
            "better than it is, so quote only the confirmation."
        )
        unranked = self.table[self.table.status != "tried"].groupby(["status", "reason"], sort=False)
        notes = [f"{str(status).title()}, as {why}: {', '.join(rows.iloc[:, 0])}." for (status, why), rows in unranked]
        unfinished = ["The search isn't finished. Run it again on this folder, and it goes on from here."]
        finding, *figures = self._conclusion() if self.finished else unfinished
        return heading, [hidden(note) for note in (*notes, *self.about.notes)], finding, " ".join(figures)

    def __str__(self) -> str:
        heading, notes, finding, figures = self._parts()
        table = self._ranks.to_string(index=False, float_format=points, na_rep="")
        return printable(
            "\n\n".join(filter(None, [heading, table, "\n".join(notes), finding, figures, self._ending()]))
        )

    __repr__ = __str__

    def _repr_html_(self, more: str = "") -> str:
        heading, notes, finding, figures = self._parts()
        table = self._ranks.to_html(index=False, float_format=points, na_rep="", border=0)
        code = f'<pre style="white-space: pre-wrap">{escape(self._ending())}</pre>' if self._ending() else ""
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><strong>{escape(finding)}</strong></p>'
            f"<p>{escape(figures)}</p>{more}{code}<details><summary>{escape(heading)}</summary>{table}</details>"
            f"{''.join(f'<p>{escape(note)}</p>' for note in notes)}</div>"
        )


def is_above(difference: Estimate | None) -> bool:
    return difference is not None and difference.above_zero

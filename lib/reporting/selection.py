"""The part of a report that an export is about. Choosing hides figures and verdicts, and never changes one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from ..analysis.metrics import CONTRASTS
from ..conditions import PAIR
from ..errors import BadInput
from .names import in_order, labels, listed
from .sentences import Verdict

_NEEDS = {**CONTRASTS, **dict.fromkeys(("gap", "changed", "sensitivity"), PAIR), "elimination": ("failure_only",)}


@dataclass(frozen=True)
class Selection:
    """None chooses all. The calls with no memory always stay, and the loop has no size to choose by."""

    k: int | None
    conditions: Sequence[str] | None

    def has(self, k: Any, *conditions: str) -> bool:
        if pd.notna(k) and k == 0:
            return True
        sized = self.k is None or pd.isna(k) or k == self.k
        return sized and (self.conditions is None or set(conditions) <= set(self.conditions))

    def has_gap(self, k: int | None) -> bool:
        return self.has(k, *PAIR)

    def has_metric(self, k: int | None, metric: str, condition: str | None) -> bool:
        return self.has(k, *([condition] if isinstance(condition, str) else _NEEDS.get(metric, ())))

    def calls(self, table: pd.DataFrame) -> pd.DataFrame:
        kept = table.loc[list(map(self.has, table.k, table.condition))]
        if kept.empty and len(table):
            sizes, names = _spelled(_sizes(table)) or "none", listed(in_order(table.condition))
            raise BadInput(f"Nothing is left to export. The sizes here are {sizes}, and the conditions {names}.")
        return kept

    def metrics(self, metrics: pd.DataFrame) -> pd.DataFrame:
        return metrics.loc[list(map(self.has_metric, metrics.k, metrics.metric, metrics.condition))]

    def json(self, report: dict[str, Any]) -> dict[str, Any]:
        gaps = {part: [row for row in report[part] if self.has_gap(row["k"])] for part in ("verdicts", "trace")}
        metrics = [row for row in report["metrics"] if self.has_metric(row["k"], row["metric"], row["condition"])]
        return report | gaps | {"metrics": metrics}

    def finding(self, finding: Any) -> Any:
        """A report's finding, led by the chosen size, and without what was said of a headline that is hidden."""
        verdicts = [
            replace(verdict, role="headline") if self.k and verdict.place.k == self.k else verdict
            for verdict in finding.verdicts
            if self.has_gap(verdict.place.k)
        ]
        if not all(self.has_gap(verdict.place.k) for verdict in finding.headlines):
            finding = finding._replace(difference="", changed=pd.DataFrame(), advice=None, diagnosis=None)
        return finding._replace(verdicts=verdicts)

    def remarks(self, table: pd.DataFrame, verdicts: Sequence[Verdict]) -> list[str]:
        """What is left out, who lacks the size, and each planned headline that is hidden."""
        named, lines, left_out = labels(table), [], []
        if sizes := {k for k in _sizes(table) if not self.has(k)}:
            left_out.append(f"fixed memories of size {_spelled(sizes)}")
        if hidden := {name for name in set(table.condition[~table.k.isin([0])]) if not self.has(None, name)}:
            left_out.append(f"the condition{'s' if len(hidden) > 1 else ''} {listed(in_order(hidden))}")
        if left_out:
            lines.append(f"This is a selection. Left out: {'; '.join(left_out)}.")
        for series, rows in table.groupby("series", sort=False):
            if self.k and self.k not in _sizes(rows):
                has = f" It has k = {_spelled(_sizes(rows))}." if _sizes(rows) else ""
                lines.append(f"{named[str(series)]} has no results at k = {self.k}.{has}")
        for verdict in verdicts:
            if verdict.role == "headline" and not self.has_gap(verdict.place.k):
                where = f"at k = {verdict.place.k}" if verdict.place.k else "in the loop"
                gap = f", with a gap of {verdict.gap}" if verdict.gap else ""
                outcome = f"{verdict.verdict.replace('_', ' ')}{gap}"
                lines.append(f"The planned headline for {named[verdict.setup['series']]} is {where}: {outcome}.")
        return lines


def _sizes(rows: pd.DataFrame) -> set[int]:
    return {int(k) for k in rows.k.dropna().unique() if k}


def _spelled(sizes: set[int]) -> str:
    return listed(map(str, sorted(sizes)))

"""What a figure or an export is about. Choosing hides figures and verdicts, and never changes one."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from inspect import signature
from typing import Any

import pandas as pd

from ..analysis.metrics import CONTRASTS, MINUS_TRUE
from ..conditions import NO_MEMORY, PAIR
from ..errors import BadInput
from ..schema.designs import MARGIN
from . import figures
from .figures.canvas import Drawing, for_print, nothing
from .names import Names, abouts, by_format, in_order, labels, listed
from .sentences import Verdict
from .terms import called, is_routing, shown_as

FIGURES = tuple(name for name in figures.__all__ if name != "variants")  # which draws no results table
_OF_THE_PAIR = ("design_diagram", "gaps", "copy_versus_read", "formats", "trace")
_NEEDS = {**CONTRASTS, "lift": ("true",), "elimination": ("failure_only",)}  # conditions, by metric
_NEEDS |= dict.fromkeys(("gap", "changed", "sensitivity"), PAIR)


@dataclass(frozen=True, eq=False)
class Selection:
    """None chooses all. The calls with no memory always stay, and the loop has no size to choose by."""

    k: int | None = None
    conditions: Sequence[str] | None = None
    interval: str = "calibrated"
    published: pd.DataFrame | None = None
    without: Sequence[str] = ()  # the models that were taken out of the table, to be named

    def chart(
        self, name: str, table: pd.DataFrame, margin: float = MARGIN, width: float | None = None, names: Names = None
    ) -> Drawing:
        """Draws one of FIGURES with the choices that apply to it. Given a `width`, it is as an export has it."""
        with nullcontext() if width is None else for_print():
            return self._chart(name, table, margin, width, names)

    def _chart(self, name: str, table: pd.DataFrame, margin: float, width: float | None, names: Names) -> Drawing:
        if name in _OF_THE_PAIR and not self.has(None):
            return nothing("both true and flipped labels in this selection", None, width)
        if name == "formats" and by_format(table).empty:
            return nothing("one model in several formats", None, width)
        if name == "design_diagram":  # its k is that of an example
            routed = any(map(is_routing, abouts(table).values()))
            return figures.design_diagram(width=width) if routed else nothing("routing", None, width)
        draw, choices = getattr(figures, name), vars(self) | {"margin": margin, "width": width, "names": names}
        return draw(table, **{key: value for key, value in choices.items() if key in signature(draw).parameters})

    def has(self, k: Any, condition: str | None = None, metric: str = "gap", **_: Any) -> bool:
        """Says whether a call, a row of metrics or a verdict is chosen."""
        needed = [condition] if isinstance(condition, str) else _NEEDS.get(metric, ())
        named = {shown_as(name, k) for name in needed} - {NO_MEMORY}
        if metric == MINUS_TRUE:
            named.add("true")
        sized = self.k is None or pd.isna(k) or k in (0, self.k)
        return sized and (self.conditions is None or named <= set(self.conditions))

    def calls(self, table: pd.DataFrame) -> pd.DataFrame:
        kept = table.loc[list(map(self.has, table.k, table.condition))]
        if kept.empty:
            sizes, names = listed(_sizes(table)) or "none", listed(in_order(table.condition)) or "none"
            raise BadInput(f"Nothing is left to export. The sizes here are {sizes}, and the conditions {names}.")
        return kept

    def remarks(self, table: pd.DataFrame, verdicts: Sequence[Verdict]) -> list[str]:
        """Says what is left out, who lacks the size, and each planned headline that is hidden."""
        left_out = [*self.without, *self.left_out(table)]
        opening = [f"This is a selection. Left out: {'; '.join(left_out)}."] if left_out else []
        return opening + self.caveats(table, verdicts, labels(table))

    def left_out(self, table: pd.DataFrame) -> list[str]:
        """Names the sizes and the conditions of the table that aren't chosen."""
        left_out = []
        if sizes := [k for k in _sizes(table) if self.k not in (None, k)]:
            left_out.append(f"fixed memories of size {listed(sizes)}, except from figures that span all sizes")
        if hidden := {name for name in set(table.condition[~table.k.isin([0])]) if not self.has(None, name)}:
            left_out.append(f"the condition{'s' if len(hidden) > 1 else ''} {listed(map(called, in_order(hidden)))}")
        return left_out

    def caveats(self, table: pd.DataFrame, verdicts: Sequence[Verdict], named: Mapping[str, str]) -> list[str]:
        """Says who lacks the size, and each planned headline that is hidden. `named` is by series."""
        lines = []
        for series, rows in table.groupby("series", sort=False):
            if self.k and self.k not in _sizes(rows):
                has = f", only of {listed(_sizes(rows))}" if _sizes(rows) else ""
                lines.append(f"{named[str(series)]} has no fixed memory of {self.k}{has}.")
        for verdict in verdicts:
            if verdict.role == "headline" and not self.has(verdict.place.k):
                where = f"at a memory of {verdict.place.k}" if verdict.place.k else "in the loop"
                gap = f", with a gap of {verdict.gap}" if verdict.gap else ""
                outcome = f"{verdict.verdict.replace('_', ' ')}{gap}"
                lines.append(f"The planned headline for {named[verdict.setup['series']]} is {where}: {outcome}.")
        return lines


def _sizes(rows: pd.DataFrame) -> list[int]:
    return sorted(int(k) for k in rows.k.dropna().unique() if k)

"""This module holds `Selection`, the user's choice of what a figure or an export shows.

A selection hides figures and verdicts. It never changes one.
"""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from inspect import signature

import pandas as pd

from ..analysis.metrics import CONTRASTS, MINUS_TRUE
from ..conditions import NO_MEMORY, TRUE_AND_FLIPPED
from ..errors import BadInput
from ..schema.designs import DEFAULT_MARGIN
from . import figures
from .figures.canvas import Drawing, empty_figure, print_style
from .names import Names, formats_by_series, join_with_and, run_labels, sort_conditions, task_by_series
from .phrases import with_interval
from .sentences import Verdict
from .terms import condition_in_words, displayed_condition, is_routing

# `variants` is left out, because it draws the answer to an open question and not a table of results.
FIGURES = tuple(name for name in figures.__all__ if name != "variants")
_FIGURES_OF_THE_FLIP = ("design_diagram", "gaps", "copy_versus_read", "formats", "trace")
# A metric is shown only if the conditions that it is computed from are selected.
_CONDITIONS_OF_METRIC = {
    **CONTRASTS,
    "gap": TRUE_AND_FLIPPED,
    "changed": TRUE_AND_FLIPPED,
    "sensitivity": TRUE_AND_FLIPPED,
    "lift": ("true",),
    "elimination": ("failure_only",),
}


@dataclass(frozen=True, eq=False)
class Selection:
    """A selection chooses a memory size and some conditions to show. `None` chooses them all.

    The calls with no memory are always kept. Choosing a size doesn't affect the loop, which has none.
    """

    k: int | None = None
    conditions: Sequence[str] | None = None
    interval: str = "calibrated"
    published: pd.DataFrame | None = None  # the original study's figures, to draw beside ours
    without: Sequence[str] = ()  # the names of runs that were already taken out of the table

    def chart(
        self,
        name: str,
        table: pd.DataFrame,
        margin: float = DEFAULT_MARGIN,
        width: float | None = None,
        names: Names = None,
    ) -> Drawing:
        """Draw one of `FIGURES` for this selection. With a `width`, it is styled for print, as in an export."""
        with nullcontext() if width is None else print_style():
            return self._draw(name, table, margin, width, names)

    def includes(self, k: int | None, condition: str | None = None, metric: str = "gap") -> bool:
        """Say whether a call, a row of metrics or a verdict is selected. A verdict is known by its size alone."""
        has_size = self.k is None or pd.isna(k) or k in (0, self.k)
        if not has_size or self.conditions is None:
            return has_size
        conditions = [condition] if isinstance(condition, str) else _CONDITIONS_OF_METRIC.get(metric, ())
        needed = {displayed_condition(name, k) for name in conditions} - {NO_MEMORY}
        if metric == MINUS_TRUE:
            needed.add("true")
        return needed <= set(self.conditions)

    def calls(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return the selected rows of a results table."""
        selected = table.loc[list(map(self.includes, table.k, table.condition))]
        if selected.empty:
            sizes = join_with_and(_memory_sizes(table)) or "none"
            conditions = join_with_and(sort_conditions(table.condition)) or "none"
            raise BadInput(
                f"This selection leaves nothing to export. Choose from the memory sizes in these results ({sizes}), "
                f"and from their conditions ({conditions})."
            )
        return selected

    def remarks(self, table: pd.DataFrame, verdicts: Sequence[Verdict]) -> list[str]:
        """Return the sentences that tell an export's reader what the selection hides."""
        sentences = []
        if left_out := [*self.without, *self.left_out(table)]:
            sentences.append(f"This is a selection of the results. It leaves out {'; '.join(left_out)}.")
        return sentences + self.caveats(table, verdicts, run_labels(table))

    def left_out(self, table: pd.DataFrame) -> list[str]:
        """Return a phrase for the table's memory sizes that aren't selected, and one for its conditions that aren't."""
        phrases = []
        hidden_sizes = [k for k in _memory_sizes(table) if self.k not in (None, k)]
        if hidden_sizes:
            phrases.append(
                f"fixed memories of size {join_with_and(hidden_sizes)}, except from figures that span all sizes"
            )
        conditions = sort_conditions(table.condition[~table.k.isin([0])])
        hidden_conditions = [f"“{condition_in_words(name)}”" for name in conditions if not self.includes(None, name)]
        if hidden_conditions:
            noun = "condition" if len(hidden_conditions) == 1 else "conditions"
            phrases.append(f"the {noun} {join_with_and(hidden_conditions)}")
        return phrases

    def caveats(self, table: pd.DataFrame, verdicts: Sequence[Verdict], run_names: Mapping[str, str]) -> list[str]:
        """Say which runs lack the selected size, and give each main result that the selection hides.

        `run_names` holds each run's name, by the id of its series.
        """
        sentences = []
        for series, rows in table.groupby("series", sort=False):
            sizes = _memory_sizes(rows)
            if self.k and self.k not in sizes:
                others = f", only of {join_with_and(sizes)}" if sizes else ""
                sentences.append(f"{run_names[str(series)]} has no fixed memory of {self.k}{others}.")
        for verdict in verdicts:
            if verdict.role == "headline" and not self.includes(verdict.place.k):
                sentences.append(_hidden_main_result(verdict, run_names[verdict.setup["series"]]))
        return sentences

    def _draw(self, name: str, table: pd.DataFrame, margin: float, width: float | None, names: Names) -> Drawing:
        has_true_and_flipped = self.includes(None, metric="gap")
        if name in _FIGURES_OF_THE_FLIP and not has_true_and_flipped:
            return empty_figure("both true and flipped labels in this selection", None, width)
        if name == "formats" and formats_by_series(table).empty:
            return empty_figure("one model in several formats", None, width)
        if name == "design_diagram":  # it shows a made-up example, so the selected size doesn't apply
            if any(map(is_routing, task_by_series(table).values())):
                return figures.design_diagram(width=width)
            return empty_figure("the routing task", None, width)
        draw = getattr(figures, name)
        options = vars(self) | {"margin": margin, "width": width, "names": names}
        accepted = signature(draw).parameters
        return draw(table, **{option: value for option, value in options.items() if option in accepted})


def _hidden_main_result(verdict: Verdict, name: str) -> str:
    where = f"with a memory of {verdict.place.k}" if verdict.place.k else "in the agent loop"
    outcome = f"“{verdict.verdict.replace('_', ' ')}”"
    if verdict.gap:
        outcome += f", with a gap of {with_interval(verdict.gap)}"
    return f"The main result for {name} was planned {where}, where the verdict is {outcome}."


def _memory_sizes(rows: pd.DataFrame) -> list[int]:
    return sorted(int(k) for k in rows.k.dropna().unique() if k)

"""Choosing what the figures show, and exporting them."""

from pathlib import Path
from typing import Any

import ipywidgets as widgets
import pandas as pd

from ..analysis.series import nearest_size
from ..errors import BadInput
from ..reporting import Report
from ..reporting.export import FIGURES, chart
from ..reporting.figures import INTERVALS, Chart
from ..reporting.names import in_order, labels
from .output import export
from .panels import Panel, kept
from .workspace import published_figures


def figure_studio(table: pd.DataFrame, beside: str | None = None) -> "Studio":
    """`beside` names a model whose published figures to show from the start."""
    studio = kept("studio", lambda: Studio(table, beside))
    studio.offer(table)
    return studio


def offer(control: Any, options: list[Any], usual: Any) -> None:
    """Give a control new options, and keep what was chosen wherever it is still on offer."""
    values = [option[1] if isinstance(option, tuple) else option for option in options]
    before = [option[1] if isinstance(option, tuple) else option for option in control.options]
    chosen = control.value
    control.options = options
    if isinstance(control, widgets.SelectMultiple):
        control.value = tuple(value for value in values if value in chosen or value not in before)
    else:
        control.value = chosen if chosen in values and len(before) > 1 else usual


class Studio(Panel):
    def __init__(self, table: pd.DataFrame, beside: str | None) -> None:
        models = list(dict.fromkeys(published_figures().model))
        super().__init__(
            figure=widgets.Dropdown(options=FIGURES, value="accuracy", description="Figure"),
            size=widgets.SelectionSlider(options=[0], description="Memory size", continuous_update=False),
            models=widgets.SelectMultiple(description="Models", rows=5),
            conditions=widgets.SelectMultiple(description="Conditions", rows=8),
            interval=widgets.Dropdown(options=list(INTERVALS), description="Interval"),
            published=widgets.SelectMultiple(
                options=models, value=[beside] * bool(beside), rows=3, description="Published"
            ),
        )
        self.offer(table)
        self.button("Export and download", lambda: self.export(fetch=True))

    def offer(self, table: pd.DataFrame) -> None:
        self._table = table
        with self.changing():
            offer(self.controls["models"], [(label, series) for series, label in labels(table).items()], None)
            offer(self.controls["conditions"], in_order(table.condition), None)
            offer(self.controls["size"], sorted({0, *map(int, table.k.dropna())}), nearest_size(table) or 0)
        self.drawn_from = None

    @property
    def table(self) -> pd.DataFrame:
        return self._table[self._table.series.isin(self.models)]

    def draw(self, figure: str | None = None) -> Chart:
        return chart(figure or self.figure, self.table, **self._choices())

    def export(self, fetch: bool = False) -> Path:
        if self.table.empty:
            raise BadInput("Choose at least one model to export.")
        return export(Report(self.table), "figures", fetch, **self._choices())

    def describe(self) -> str:
        fixed = self.table[self.table.k.notna()]
        present = set(fixed.series[fixed.k.isin([self.size])])
        lacking = [label for series, label in labels(self.table).items() if series not in present]
        return f"Not run on a fixed memory of {self.size}: {'; '.join(lacking)}." if lacking else ""

    def _choices(self) -> dict[str, Any]:
        published = published_figures(*self.published) if self.published else None
        return {"k": self.size, "conditions": self.conditions, "interval": self.interval, "published": published}

"""Choosing what the figures show, and exporting them."""

from pathlib import Path
from typing import Any

import ipywidgets as widgets
import pandas as pd

from ..conditions import NO_MEMORY
from ..errors import BadInput
from ..reporting import Report
from ..reporting.figures import Chart
from ..reporting.figures.numbers import INTERVALS
from ..reporting.names import in_order, labels
from ..reporting.selection import FIGURES, Selection
from ..reporting.terms import called
from .output import export
from .panels import Panel, kept
from .workspace import published_figures

ALL = "all"


def figure_studio(table: pd.DataFrame, beside: str | None = None) -> "Studio":
    """`beside` names a model whose published figures to show from the start."""
    studio = kept("studio", lambda: Studio(table, beside))
    studio.offer(table)
    return studio


def offer(control: Any, options: list[Any], usual: Any) -> None:
    """Give a control new options, and keep what was chosen wherever it is still on offer."""
    values = [option[1] if isinstance(option, tuple) else option for option in options]
    before, chosen = control.options, control.value
    control.options = options
    control.value = chosen if chosen in values and len(before) > 1 else usual


class Studio(Panel):
    def __init__(self, table: pd.DataFrame, beside: str | None) -> None:
        models = list(dict.fromkeys(published_figures().model))
        super().__init__(
            figure=widgets.Dropdown(options=FIGURES, value="accuracy", description="Figure"),
            size=widgets.SelectionSlider(options=[ALL], description="Memory size", continuous_update=False),
            models=widgets.SelectMultiple(description="Models", rows=5),
            conditions=widgets.SelectMultiple(description="Conditions", rows=8),
            interval=widgets.Dropdown(options=list(INTERVALS), description="Interval"),
            published=widgets.SelectMultiple(
                options=models, value=[beside] * bool(beside), rows=3, description="Published"
            ),
            # What was on offer when the choices were made. It is saved with them, so that anything newer is chosen.
            seen=widgets.Text(layout={"display": "none"}),
        )
        self.offer(table)
        self.button("Export and download", lambda: self.export(fetch=True))

    def offer(self, table: pd.DataFrame) -> None:
        self._table, seen = table, self.seen.split()
        conditions = {name: called(name) for name in in_order(table.condition[~table.k.isin([0])]) if name != NO_MEMORY}
        with self.changing():
            for name, named in (("models", labels(table)), ("conditions", conditions)):
                control = self.controls[name]
                chosen = [value for value in named if value in control.value or value not in seen]
                control.options = [(label, value) for value, label in named.items()]
                control.value = chosen
            self.controls["seen"].value = " ".join([*labels(table), *conditions])
            offer(self.controls["size"], [ALL, *sorted(set(map(int, table.k.dropna())) - {0})], ALL)
        self.drawn_from = None

    def reset(self) -> None:
        super().reset()
        self.offer(self._table)

    @property
    def table(self) -> pd.DataFrame:
        return self._table[self._table.series.isin(self.models)]

    def draw(self, figure: str | None = None) -> Chart:
        return self._selection().chart(figure or self.figure, self.table)

    def export(self, fetch: bool = False) -> Path:
        if self.table.empty:
            raise BadInput("Choose at least one model to export.")
        return export(Report(self.table), "figures", fetch, **vars(self._selection()))

    def describe(self) -> str:
        return "\n".join(self._selection().remarks(self.table, []))

    def _selection(self) -> Selection:
        published = published_figures(*self.published) if self.published else None
        without = [label for series, label in labels(self._table).items() if series not in self.models]
        return Selection(None if self.size == ALL else self.size, self.conditions, self.interval, published, without)

"""Choosing what the figures show, and exporting them."""

from pathlib import Path
from typing import Any

import ipywidgets as widgets
import pandas as pd

from ..conditions import NO_MEMORY
from ..errors import BadInput
from ..reporting import Report
from ..reporting import export as exporting
from ..reporting.figures import Chart
from ..reporting.figures.numbers import INTERVALS
from ..reporting.names import in_order, labels
from ..reporting.paper import COLUMN
from ..reporting.selection import FIGURES, Selection
from ..reporting.terms import called
from .exports import export, exporter
from .panels import WIDE, Panel
from .workspace import published_figures

ALL = "all"


def figure_studio(table: pd.DataFrame) -> "Studio":
    studio = Studio.named("studio")
    studio.whole = table
    sizes = [ALL, *sorted(set(map(int, table.k.dropna())) - {0})]
    conditions = {name: called(name) for name in in_order(table.condition[~table.k.isin([0])]) if name != NO_MEMORY}
    published = list(published_figures().model.unique())
    return studio.lay_out(
        figure=widgets.Dropdown(options=FIGURES, value="accuracy", description="Figure"),
        size=widgets.SelectionSlider(options=sizes, description="Memory size", continuous_update=False),
        models=_all_of(labels(table), description="Models", rows=5, layout=WIDE),
        conditions=_all_of(conditions, description="Conditions", rows=8),
        interval=widgets.Dropdown(options=list(INTERVALS), description="Interval"),
        published=widgets.SelectMultiple(options=published, rows=3, description="Published"),
        width=widgets.BoundedFloatText(COLUMN, min=2, max=12, step=0.1, description="Width (in)"),
    )


class Studio(Panel):
    whole: pd.DataFrame

    @property
    def value(self) -> dict[str, Any]:
        """It names what is left out, so that a model or a condition that is run later is chosen."""
        offered = [value for name in ("models", "conditions") for _, value in self.controls[name].options]
        return super().value | {"left_out": [value for value in offered if value not in self.models + self.conditions]}

    @property
    def table(self) -> pd.DataFrame:
        return self.whole[self.whole.series.isin(self.models)]

    def draw(self, figure: str | None = None) -> Chart:
        return self._selection().chart(figure or self.figure, self.table, width=self.width)

    def export(self, fetch: bool = False) -> Path:
        """Once, with the widgets as they stand."""
        return export(self._report(), "figures", fetch, width=self.width, **vars(self._selection()))

    def exporter(self) -> None:
        """Exports now and on a button, and shows the methods of that export while it matches the widgets."""

        def write(out: Path) -> str:
            exporting.export(self._report(), out, self.width, **vars(self._selection()))
            return (out / "methods.md").read_text(encoding="utf-8")

        exporter("figures", write, self, lambda: (id(self.whole), self.value | {"figure": None}))

    def source(self) -> object:
        return self.value, id(self.whole)

    def describe(self) -> str:
        return "\n".join(self._selection().remarks(self.table, []))

    def _set(self, value: dict[str, Any]) -> None:
        left_out = value.get("left_out", ())
        chosen = {name: [v for v in self._usual[name] if v not in left_out] for name in ("models", "conditions")}
        super()._set(value | chosen)

    def _report(self) -> Report:
        if self.table.empty:
            raise BadInput("Choose at least one model to export.")
        return Report(self.table)

    def _selection(self) -> Selection:
        published = published_figures(*self.published) if self.published else None
        without = [label for series, label in labels(self.whole).items() if series not in self.models]
        return Selection(None if self.size == ALL else self.size, self.conditions, self.interval, published, without)


def _all_of(labelled: dict[str, str], **look: Any) -> Any:
    options = [(label, value) for value, label in labelled.items()]
    return widgets.SelectMultiple(options=options, value=list(labelled), **look)

"""This module holds notebook 5's panel, which chooses what the figures show and exports them."""

from pathlib import Path
from typing import Any

import ipywidgets as widgets
import pandas as pd

from ..conditions import NO_MEMORY
from ..errors import BadInput
from ..reporting import Report
from ..reporting import export as exporting
from ..reporting.figures import Chart
from ..reporting.names import run_labels, sort_conditions
from ..reporting.paper import COLUMN_INCHES
from ..reporting.selection import FIGURES, Selection
from .exports import export, exporter
from .fields import dropdown, multiple_choice, number_box
from .panels import Panel
from .run_fields import condition_option
from .workspace import published_figures

ALL_SIZES = "all"
_FIGURE_TITLES = {
    "design_diagram": "A diagram of the experiment",
    "accuracy": "Accuracy under each condition",
    "by_size": "Accuracy against memory size",
    "gaps": "The gap between true and flipped labels",
    "learning_curves": "Accuracy over the trials of the agent loop",
    "reuse_and_avoidance": "How often it repeats past answers, and failed ones",
    "copy_versus_read": "Copying answers against reading their labels",
    "name_preferences": "Favourite answers with no memory",
    "formats": "Memory formats compared",
    "trace": "What the flip changed, from the memory to the score",
}
_INTERVALS = [
    ("The 95% interval that verdicts are based on (calibrated)", "calibrated"),
    ("The original study's bootstrap interval (bootstrap)", "bootstrap"),
]
_LISTS_CHOSEN_BY_DEFAULT = ("models", "conditions")


def figure_studio(table: pd.DataFrame) -> "FigureStudio":
    """Return a panel that chooses which of a table's results are drawn and exported."""
    studio = FigureStudio.get_or_create("studio")
    studio.all_results = table
    figures = [(f"{_FIGURE_TITLES.get(name, 'Another figure')} ({name})", name) for name in FIGURES]
    sizes = sorted(set(map(int, table.k.dropna())) - {0})
    models = run_labels(table)
    conditions = [name for name in sort_conditions(table.condition[~table.k.isin([0])]) if name != NO_MEMORY]
    published_models = published_figures().model.unique()
    return studio.lay_out(
        figure=dropdown("Figure", figures, "The figure to preview below. The export holds all of them.", "accuracy"),
        size=dropdown(
            "Memory size",
            [("All sizes", ALL_SIZES), *((f"{size} past attempts", size) for size in sizes)],
            "Limits the fixed-memory results to one size. The agent loop has no fixed size, and isn't affected.",
        ),
        models=multiple_choice(
            "Models", [(label, series) for series, label in models.items()], "The runs to show.", rows=5, value=models
        ),
        conditions=multiple_choice(
            "Conditions",
            map(condition_option, conditions),
            "The versions of the memory to show. The no-memory baseline is always kept.",
            rows=8,
            value=conditions,
        ),
        interval=dropdown(
            "Error bars", _INTERVALS, "Keep the default. The other option, the bootstrap, is too narrow on few seeds."
        ),
        published=multiple_choice(
            "Published results",
            [(model, model) for model in published_models],
            "Adds the original study's numbers for these models, marked as published. It used a different prompt.",
            rows=3,
        ),
        width=number_box(
            widgets.BoundedFloatText(COLUMN_INCHES, min=2, max=12, step=0.1, description="Width in inches"),
            "The width of a figure in your paper: about 3.3 for one of two columns, or 6.5 for a whole page.",
        ),
    )


class FigureStudio(Panel):
    """This panel selects a part of the results, and draws or exports it."""

    reset_label = "Reset the figure choices"
    all_results: pd.DataFrame

    @property
    def value(self) -> dict[str, Any]:
        """Return the values and a list of what is left out, so that a model or condition run later starts chosen."""
        left_out = []
        for key in _LISTS_CHOSEN_BY_DEFAULT:
            widget = self.widgets[key]
            left_out += [option for _, option in widget.options if option not in widget.value]
        return super().value | {"left_out": left_out}

    @property
    def table(self) -> pd.DataFrame:
        """Return the calls of the chosen models."""
        return self.all_results[self.all_results.series.isin(self.models)]

    def draw(self, figure: str | None = None) -> Chart:
        """Return the named figure, or else the chosen one, as the export would draw it."""
        return self._selection().chart(figure or self.figure, self.table, width=self.width)

    def export(self, fetch: bool = False) -> Path:
        """Export the current selection once, and return its folder. With `fetch`, also download it."""
        return export(self._report(), "figures", fetch, width=self.width, **vars(self._selection()))

    def exporter(self) -> None:
        """Export now and on a button, and show that export's methods text for as long as it matches the widgets."""

        def write(out: Path) -> str:
            exporting.export(self._report(), out, self.width, **vars(self._selection()))
            return (out / "methods.md").read_text(encoding="utf-8")

        def made_from() -> object:
            return id(self.all_results), self.value | {"figure": None}  # The preview doesn't affect the export.

        exporter("figures", write, self, made_from)

    def snapshot(self) -> object:
        """Return a value that changes with the choices, and when the panel is given another table."""
        return self.value, id(self.all_results)

    def describe(self) -> str:
        """Return the sentences that say what the selection leaves out."""
        return "\n".join(self._selection().remarks(self.table, []))

    def _restore(self, values: dict[str, Any]) -> None:
        left_out = values.get("left_out", ())
        for key in _LISTS_CHOSEN_BY_DEFAULT:
            values = values | {key: [option for option in self._defaults[key] if option not in left_out]}
        super()._restore(values)

    def _report(self) -> Report:
        if self.table.empty:
            raise BadInput("There is nothing to export. Choose at least one model.")
        return Report(self.table)

    def _selection(self) -> Selection:
        size = None if self.size == ALL_SIZES else self.size
        published = published_figures(*self.published) if self.published else None
        models_left_out = [label for series, label in run_labels(self.all_results).items() if series not in self.models]
        return Selection(size, self.conditions, self.interval, published, models_left_out)

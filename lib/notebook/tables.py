"""The form for a flip test on a user's own table."""

import tempfile
from pathlib import Path
from typing import Any

import ipywidgets as widgets

from ..designs import MAX_SIZE
from ..flip import flip_table, table_study
from ..own.files import read_table, tidy_categories
from ..own.labelled import MOST_CATEGORIES
from ..reporting import Report
from .model_panel import ModelPanel, preset, text_box, usual_model
from .panels import kept, uploaded
from .settings import slider
from .workspace import DATA, folder, has_gpu

EXAMPLE = DATA / "generated_tickets.csv"


def table_settings() -> "TableSettings":
    return kept("table", TableSettings)


class TableSettings(ModelPanel):
    def __init__(self) -> None:
        self.file = EXAMPLE
        self.report: Report | None = None
        super().__init__(
            usual_model(),
            upload=widgets.FileUpload(description="Upload your table"),
            path=text_box("Or a path", "for a large file, or one in Drive"),
            input=widgets.Dropdown(description="Text column"),
            answer=widgets.Dropdown(description="Answer column"),
            categories=widgets.SelectMultiple(description="Categories", rows=6),
            hide_names=widgets.Checkbox(True, description="Hide the category names behind nonsense words"),
            success_rate=widgets.FloatSlider(
                0.5, min=0, max=1, step=0.05, description="Success rate", continuous_update=False
            ),
            size=slider("Memory size", 8, 1, MAX_SIZE),
            seeds=slider("Seeds", int(preset("SEEDS", 24 if has_gpu() else 8)), 1, 96),
        )
        with self.changing():
            self.adjust("path")
        self.button("Run the flip test", self.run)

    def adjust(self, name: str) -> None:
        super().adjust(name)
        self.report = None  # it was for other settings
        if name == "upload" and (file := uploaded(self.controls["upload"])):
            self.file = Path(tempfile.mkdtemp(), Path(file[0]).name)
            self.file.write_bytes(file[1])
        if name == "path":
            self.file = Path(self.path.strip()).expanduser() if self.path.strip() else EXAMPLE
        if name in ("upload", "path"):
            self._rows = read_table(self.file)
            # A guess: the longest texts are the input, and the column that repeats most is the answer.
            text = max(self._rows, key=lambda column: self._rows[column].str.len().mean())
            label = min(self._rows, key=lambda c: (c == text, self._rows[c].nunique() < 2, self._rows[c].nunique()))
            for control, guess in (("input", text), ("answer", label)):
                self.controls[control].options = list(self._rows)
                self.controls[control].value = guess
        if name in ("upload", "path", "answer"):
            found = sorted(set(tidy_categories(list(self._rows[self.answer]))) - {""})
            self.controls["categories"].options = found if len(found) <= 10 * MOST_CATEGORIES else []
            self.controls["categories"].value = self.controls["categories"].options

    def describe(self) -> str:
        study = table_study(self.file, self.input, self.answer, "ref:reader", **self._shape(), **self._data())
        task, plan = study.task, study.design
        example = " (a generated example)" * (self.file == EXAMPLE)
        found = f"{self.file.name}{example}: {len(self._rows):,} rows, {len(task.about.choices)} categories. "
        if not self.paid:
            return f"{found}{plan.calls:,} calls."
        options = self._data() | self._shape() | self.options()
        paid = table_study(self.file, self.input, self.answer, self.spec, out=folder("own"), **options)
        return found + self.quote(paid.quote())

    def run(self) -> None:
        if self.may_run():
            options = self._data() | self._shape() | self.options()
            self.report = flip_table(self.file, self.input, self.answer, self.spec, out=folder("own"), **options)
            self.refresh()

    def _data(self) -> dict[str, Any]:
        return {"categories": self.categories or None, "hide_names": self.hide_names, "success_rate": self.success_rate}

    def _shape(self) -> dict[str, Any]:
        return {"sizes": [self.size], "seeds": self.seeds}

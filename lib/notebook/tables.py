"""The form for a flip test on a user's own table."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import ipywidgets as widgets
import pandas as pd

from ..common.designs import HEADLINE_SIZE, MAX_SIZE
from ..errors import BadInput
from ..own.categories import tidy_categories
from ..own.files import read_table, sheets
from ..own.labelled import MOST_CATEGORIES
from ..plain import counted
from ..reporting import Report
from ..studies.flip import table_study
from ..studies.study import Study, run
from .choosing import Choices, preset
from .experiments import experiment
from .panels import kept, slider, take_upload, text_box
from .workspace import DATA, folder, has_gpu

EXAMPLE = DATA / "generated_tickets.csv"
GIVEN_CATEGORIES = (
    "A simulated agent never reads the texts: it is told which past attempts share the case's category. "
    "So it scores the same on any table, even one with random labels, and only shows what such a memory could teach."
)
_SOURCE = ("upload", "path", "sheet", "encoding")


def table_settings() -> "TableSettings":
    return kept("table", TableSettings)


class TableSettings(Choices):
    """`test` is the Experiment on the chosen table. The path is the one source: an upload is saved, and named there."""

    def __init__(self) -> None:
        self._dealt: tuple[object, Study] | None = None
        self._rows = pd.DataFrame()
        own = {
            "upload": widgets.FileUpload(description="Upload your table"),
            "path": text_box("File", "or its path; leave empty for the example"),
            "sheet": widgets.Dropdown(description="Sheet"),
            "encoding": text_box("Encoding", "if its letters look wrong, such as cp1251"),
            "input": widgets.Dropdown(description="Text column"),
            "answer": widgets.Dropdown(description="Answer column"),
            "categories": widgets.SelectMultiple(description="Categories", rows=6),
            "hide_names": widgets.Checkbox(True, description="Hide the category names behind nonsense words"),
            "success_rate": widgets.FloatSlider(
                0.5, min=0, max=1, step=0.05, description="Success rate", continuous_update=False
            ),
            "size": slider("Memory size", HEADLINE_SIZE, 1, MAX_SIZE),
            "seeds": slider("Seeds", 1, 1, 96),
        }
        super().__init__((), "fixed", own)
        with self.changing():
            self.controls["seeds"].value = int(preset("SEEDS", 24 if has_gpu() else 8))
            self.adjust("path")
        self.test = experiment(self, self._arguments, lambda **how: run(**self._arguments(), **how))

    @property
    def file(self) -> Path:
        return Path(self.path.strip()).expanduser() if self.path.strip() else EXAMPLE

    @property
    def report(self) -> Report | None:
        """On the saved calls of the choices as they stand."""
        return Report(self.test.saved()) if len(self.test.saved()) else None

    def run(self) -> None:
        self.test.run()

    def adjust(self, name: str) -> None:
        super().adjust(name)
        if name == "upload" and (file := take_upload(self.controls["upload"])):
            path = folder("uploads") / Path(file[0]).name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(file[1])
            self.controls["path"].value = str(path)
        if name in ("upload", "path"):
            self.controls["encoding"].value = ""
            self._offer("sheet", self._sheets())
            self.controls["sheet"].layout.display = None if len(self.controls["sheet"].options) > 1 else "none"
        if name in _SOURCE:
            self._guess_columns()
        if name in (*_SOURCE, "answer"):
            names = sorted(set(tidy_categories(list(self._rows.get(self.answer, [])))) - {""})
            self.controls["categories"].options = names if len(names) <= 10 * MOST_CATEGORIES else []
            self.controls["categories"].value = self.controls["categories"].options

    def describe(self) -> str:
        categories = len(self._study().task.about.choices)
        example = " (a generated example)" if self.file == EXAMPLE else ""
        lines = [f"{self.file.name}{example}: {counted(len(self._rows), 'row')}, {categories} categories."]
        return "\n".join([*lines, super().describe()])

    def remarks(self) -> list[str]:
        return [f"The table is {self.file.name}.", *([GIVEN_CATEGORIES] if self.kind == "ref" else [])]

    def _sheets(self) -> list[str]:
        try:
            return sheets(self.file)
        except BadInput:  # `_study` meets it again, and it is shown from there
            return []

    def _read(self) -> pd.DataFrame:
        return read_table(self.file, sheet=self.sheet, encoding=self.encoding.strip() or None)

    def _guess_columns(self) -> None:
        """The longest texts are the input, and the column that repeats most is the answer."""
        self._rows = rows = pd.DataFrame()
        with suppress(BadInput):
            self._rows = rows = self._read()
        text = max(rows, key=lambda column: rows[column].str.len().mean(), default=None)
        label = min(rows, key=lambda c: (c == text, rows[c].nunique() < 2, rows[c].nunique()), default=None)
        self._offer("input", list(rows), text)
        self._offer("answer", list(rows), label)

    def _offer(self, name: str, options: list[Any], value: Any = None) -> None:
        self.controls[name].options = options
        self.controls[name].value = value or next(iter(options), None)

    def _study(self) -> Study:
        """The task and the design, which no model changes. The file is read again only when something has changed."""
        if self.input is None:
            self._read()
            raise BadInput(f"{self.file.name} has no columns.")
        if self.controls["categories"].options and not self.categories:
            raise BadInput("Choose at least two of the “Categories”.")
        source = self.value, self.file.exists() and self.file.stat().st_mtime_ns
        if self._dealt is None or self._dealt[0] != source:
            study = table_study(
                self.file,
                self.input,
                self.answer,
                "ref:reader",
                categories=self.categories or None,
                hide_names=self.hide_names,
                success_rate=self.success_rate,
                sheet=self.sheet,
                encoding=self.encoding.strip() or None,
                sizes=[self.size],
                seeds=self.seeds,
            )
            study.task.about = replace(study.task.about, notes=tuple(map(self.reworded, study.task.about.notes)))
            self._dealt = source, study
        return self._dealt[1]

    def _arguments(self) -> dict[str, Any]:
        study = self._study()
        return {"model": self.model, "design": study.design, "task": study.task, "out": folder("own"), **self.options}

"""The form for a user's own table."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import ipywidgets as widgets
import pandas as pd

from ..errors import BadInput
from ..plain import counted
from ..table_files.reading import read_table, sheets
from ..user_data.categories import tidy_categories
from ..user_data.labelled import MOST_CATEGORIES
from .choosing import Choices
from .panels import text_box
from .transfer import file_controls, typed_path
from .workspace import EXAMPLE

GIVEN_CATEGORIES = (
    "A simulated agent never reads the texts: it is told which past attempts share the case's category. "
    "So it scores the same on any table, even one with random labels, and only shows what such a memory could teach."
)
_NEW_FILE = (None, "path")


def table_form(name: str, *names: str, example: Path = EXAMPLE, **usual: Any) -> "TableForm":
    """`choices`, with an upload and column pickers."""
    form = TableForm.named(name)
    form.example = example
    source = file_controls(form, "Upload your table") | {
        "sheet": widgets.Dropdown(description="Sheet"),
        "encoding": text_box("Encoding", "if its letters look wrong, such as cp1251"),
        "input": widgets.Dropdown(description="Text column"),
        "answer": widgets.Dropdown(description="Answer column"),
        "categories": widgets.SelectMultiple(description="Only these", rows=6),
    }
    return form.offer(names, "fixed", source | usual)


class TableForm(Choices):
    """The path is the one source: an upload is saved, and named there."""

    example: Path

    @property
    def file(self) -> Path:
        return typed_path(self.path) if self.path.strip() else self.example

    @property
    def columns(self) -> dict[str, Any]:
        """How to read the file, as arguments. With no category picked, all count, also those that it gains later."""
        self._follow_file()
        if self.input is None:
            self._read()
            raise BadInput(f"{self.file.name} has no columns.")
        picked = {"input": self.input, "answer": self.answer, "categories": self.categories or None}
        return picked | {"sheet": self.sheet, "encoding": self.encoding.strip() or None}

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.columns["categories"] or self.controls["categories"].options)

    def adjust(self, name: str | None) -> None:
        super().adjust(name)
        if name in _NEW_FILE:
            self.controls["encoding"].value, names = "", []
            with suppress(BadInput):  # `columns` meets it again, and it is shown from there
                names = sheets(self.file)
            self._offer("sheet", names, None)
            self.controls["sheet"].layout.display = None if names[1:] else "none"
        if name in (*_NEW_FILE, "sheet", "encoding"):
            self.rows, self._read_at = pd.DataFrame(), self._changed_at()
            with suppress(BadInput):
                self.rows = self._read()
            for control, guess in zip(("input", "answer"), _guess(self.rows), strict=True):
                self._offer(control, list(self.rows), guess)
        if name in (*_NEW_FILE, "sheet", "encoding", "answer"):
            names = sorted(set(tidy_categories(list(self.rows.get(self.answer, [])))) - {""})
            self.controls["categories"].options = names if len(names) <= 10 * MOST_CATEGORIES else []

    def describe(self) -> str:
        every, others = len(self.controls["categories"].options), self.controls["sheet"].options[1:]
        used = f"{len(self.categories)} of its {every}" if self.categories else f"all {every}"
        where = " (an example)" * (self.file == self.example) + f", sheet {self.sheet}" * bool(others)
        try:
            lines = [
                f"{self.file.name}{where}: {counted(len(self.rows), 'row')}, {used} categories.",
                *self.rows.attrs.get("notes", ()),
                super().describe(),
            ]
        except BadInput as error:
            return f"{error}{' The workbook has other sheets: choose one under “Sheet”.' * bool(others)}"
        return "\n".join(lines + [GIVEN_CATEGORIES] * (self.kind == "ref"))

    def source(self) -> object:
        self._follow_file()
        return self.value, self._read_at

    def _follow_file(self) -> None:
        """Reads it again if it was edited, and keeps the choices that it still offers."""
        if self._read_at != self._changed_at():
            chosen = {name: value for name, value in self.value.items() if value}
            with self._quietly():
                self.adjust("path")
            self._set(chosen)

    def _changed_at(self) -> object:
        return os.path.exists(self.file) and self.file.stat().st_mtime_ns

    def _read(self) -> pd.DataFrame:
        return read_table(self.file, sheet=self.sheet, encoding=self.encoding.strip() or None)

    def _offer(self, name: str, options: list[Any], value: Any) -> None:
        self.controls[name].options = options
        self.controls[name].value = value or next(iter(options), None)


def _guess(rows: pd.DataFrame) -> tuple[Any, Any]:
    """The input has the most text that never repeats. The answer repeats, with the fewest values beyond two."""
    text = max(rows, key=lambda column: rows[column].drop_duplicates().str.len().sum(), default=None)
    kinds = {name: rows[name][rows[name] != ""].nunique() for name in rows if name != text}
    repeating = [name for name, n in kinds.items() if 2 <= n <= len(rows) / 2]
    return text, min(repeating, key=lambda name: (kinds[name] == 2, kinds[name]), default=None)

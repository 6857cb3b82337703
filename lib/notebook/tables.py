"""This module holds the form on which a user uploads a table of texts and categories, and picks its columns."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import pandas as pd

from ..conversions import format_count
from ..errors import BadInput
from ..table_files.reading import read_table, sheet_names
from ..user_data.categories import tidy_categories
from ..user_data.labelled import MAX_CATEGORIES
from .buttons import quoted
from .choosing import Choices
from .fields import checkbox, dropdown, multiple_choice, slider, text_box
from .transfer import file_fields, typed_path
from .workspace import EXAMPLE_TABLE

_SIMULATED_AGENT_WARNING = (
    "A simulated agent never reads the texts: it is told which past attempts share the case's category. So it scores "
    "the same on any table, even one with random categories, and only shows what such a memory could teach."
)
_SHEET_LABEL = "Excel sheet"
_MOST_CATEGORIES_LISTED = 10 * MAX_CATEGORIES  # A column with more values than this is surely not the answers.


def table_form(name: str, *names: str, example: Path = EXAMPLE_TABLE, **extras: Any) -> "TableForm":
    """Return a panel like that of `choices`, which also takes a table. It uses `example` until a file is given."""
    return TableForm.get_or_create(name).offer_table(names, example, extras)


def flip_table_form() -> "TableForm":
    """Return the form for `lib.flip_table`, which also chooses `size`, `seeds`, `hide_names` and `success_rate`."""
    return table_form(
        "table",
        "size",
        "seeds",
        seeds=8,
        hide_names=checkbox(
            "Replace the category names with nonsense words",
            "The model then can't answer from what it already knows, and has to learn from the rewards.",
            value=True,
        ),
        success_rate=slider(
            "Share of successes",
            "The share of the past attempts that are given the right category. The others get a wrong one.",
            0.5,
            0,
            1,
            step=0.05,
        ),
    )


class TableForm(Choices):
    """This panel chooses a model and a table. The table is always read from a path, since an upload is saved first."""

    reset_label = "Reset the table and model"
    example: Path
    rows: pd.DataFrame  # empty if the file can't be read

    def offer_table(self, keys: Sequence[str], example: Path, extras: dict[str, Any]) -> Self:
        """Lay out the table's widgets, and those that `Choices.offer` lays out for `keys` and `extras`."""
        self.example = example
        upload_help = "A CSV, TSV, Excel, JSON or JSON Lines file. Until you give one, an example table is used."
        fields = file_fields(self, "Upload your table", upload_help) | {
            "sheet": dropdown(_SHEET_LABEL, [], "The sheet of the workbook that holds the table."),
            "encoding": text_box(
                "Text encoding", "Leave this empty unless the letters look wrong. Then name one, such as cp1251."
            ),
            "input": dropdown("Text column", [], "The column with the text that the model is asked about."),
            "answer": dropdown("Answer column", [], "The column with the right category of each text."),
            "categories": multiple_choice("Categories to use", [], "With none chosen, all are used.", rows=6),
        }
        return self.offer(keys, "fixed", fields | extras)

    @property
    def file(self) -> Path:
        """Return the path of the user's table, or else of the example."""
        return typed_path(self.path) if self.path.strip() else self.example

    @property
    def columns(self) -> dict[str, Any]:
        """Return the keyword arguments that say how to read the table: its columns, categories, sheet and encoding."""
        self._check_readable()
        return {
            "input": self.input,
            "answer": self.answer,
            "categories": self.categories or None,  # None means all, including any that the file gains later.
            "sheet": self.sheet,
            "encoding": self.encoding.strip() or None,
        }

    @property
    def category_names(self) -> tuple[str, ...]:
        """Return the names of the categories in use."""
        return tuple(self.columns["categories"] or self.widgets["categories"].options)

    def adjust(self, changed: str | None) -> None:
        """Refill the lists of sheets, columns and categories that depend on the widget that changed."""
        super().adjust(changed)
        new_file = changed in (None, "path")
        new_rows = new_file or changed in ("sheet", "encoding")
        if new_file:
            self.widgets["encoding"].value = ""
            self._list_sheets()
        if new_rows:
            self._load_rows()
        if new_rows or changed == "answer":
            self._list_categories()

    def describe(self) -> str:
        """Return a summary of the table followed by the job's status, or else the error that prevents them."""
        try:
            self._check_readable()
            lines = [self._describe_table(), *self.rows.attrs.get("notes", ()), super().describe()]
        except BadInput as error:
            if self._has_several_sheets:
                return f"{error} The workbook has other sheets: choose one under {quoted(_SHEET_LABEL)}."
            return str(error)
        if self.model_kind == "ref":
            lines.append(_SIMULATED_AGENT_WARNING)
        return "\n".join(lines)

    def snapshot(self) -> object:
        """Return a value that changes with the choices, and when the file is edited."""
        self._reload_if_edited()
        return self.value, self._loaded_version

    @property
    def _has_several_sheets(self) -> bool:
        return len(self.widgets["sheet"].options) > 1

    def _check_readable(self) -> None:
        """Raise an error that says why, if the file as it is now holds no table."""
        self._reload_if_edited()
        if self.input is None:
            self._read_file()  # This raises if the file itself can't be read.
            raise BadInput(f"{self.file.name} has no columns.")

    def _describe_table(self) -> str:
        name = self.file.name
        if self.file == self.example:
            name += " (an example)"
        if self._has_several_sheets:
            name += f", sheet {self.sheet}"
        total = len(self.widgets["categories"].options)
        in_use = f"{len(self.categories)} of its {total}" if self.categories else f"all {total}"
        return f"The table is {name}: {format_count(len(self.rows), 'row')}, using {in_use} categories."

    def _list_sheets(self) -> None:
        names: list[str] = []
        with suppress(BadInput):  # `_check_readable` meets the same error, and reports it.
            names = sheet_names(self.file)
        self._set_options("sheet", names)
        self.fields["sheet"].set_visible(self._has_several_sheets)

    def _load_rows(self) -> None:
        self.rows = pd.DataFrame()
        self._loaded_version = self._file_version()
        with suppress(BadInput):
            self.rows = self._read_file()
        text_column = _guess_text_column(self.rows)
        self._set_options("input", list(self.rows.columns), text_column)
        self._set_options("answer", list(self.rows.columns), _guess_answer_column(self.rows, text_column))

    def _list_categories(self) -> None:
        answers = list(self.rows.get(self.answer, []))
        names = sorted(set(tidy_categories(answers)) - {""})
        self.widgets["categories"].options = names if len(names) <= _MOST_CATEGORIES_LISTED else []

    def _reload_if_edited(self) -> None:
        """Read the file again if it has changed, and keep the choices that still apply to it."""
        if self._loaded_version != self._file_version():
            chosen = {key: value for key, value in self.value.items() if value}
            with self._ignoring_changes():
                self.adjust("path")
            self._restore(chosen)

    def _file_version(self) -> int | None:
        """Return the time at which the file was last changed, or None if there is no such file."""
        return self.file.stat().st_mtime_ns if os.path.exists(self.file) else None

    def _read_file(self) -> pd.DataFrame:
        return read_table(self.file, sheet=self.sheet, encoding=self.encoding.strip() or None)

    def _set_options(self, key: str, options: list[str], value: str | None = None) -> None:
        """Give a list new options, and choose `value` or else the first of them."""
        self.widgets[key].options = options
        self.widgets[key].value = value or next(iter(options), None)


def _guess_text_column(rows: pd.DataFrame) -> str | None:
    """Return the column with the most text, counting each distinct value once."""
    lengths = {column: rows[column].drop_duplicates().str.len().sum() for column in rows.columns}
    return max(lengths, key=lambda column: lengths[column], default=None)


def _guess_answer_column(rows: pd.DataFrame, text_column: str | None) -> str | None:
    """Return the column with the fewest distinct values, among those that repeat. Two-valued columns come last."""
    distinct = {column: rows[column][rows[column] != ""].nunique() for column in rows.columns if column != text_column}
    repeating = [column for column, count in distinct.items() if 2 <= count <= len(rows) / 2]
    return min(repeating, key=lambda column: (distinct[column] == 2, distinct[column]), default=None)

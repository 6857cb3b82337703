"""This module reads Excel workbooks, with the values that Excel shows in their cells."""

import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from itertools import islice
from typing import Any

import pandas as pd

from ..errors import BadInput
from .cells import cell_text, check_cell_count, check_size, comparable_name, list_names
from .grids import HEADER_SEARCH_ROWS, NumberedRow, filled_cells, find_header, has_columns, rows_to_table

_UNCALCULATED = "\ufffe"  # this marks a formula with no saved result. XML forbids it, so no real cell equals it
_FORMULA_TYPE, _NUMBER_TYPE, _ERROR_TYPE = "f", "n", "e"  # openpyxl's codes for a cell's data type


@contextmanager
def open_workbook(data: bytes) -> Iterator["Workbook"]:
    """Yield the workbook in these bytes. Any error while it is being read becomes a BadInput."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # it warns about styles and other parts we don't read
            yield Workbook(data)
    except BadInput:
        raise
    except Exception as error:  # zipfile, zlib, the XML parser and openpyxl each raise their own kinds
        raise BadInput(f"This workbook is damaged ({error}). Save it again as .xlsx or CSV.") from error


class Workbook:
    """A Workbook reads the sheets of one .xlsx file.

    openpyxl gives either a cell's formula or its saved result, and each pass is slow. So the formulas are read first,
    and the results only for a sheet that turns out to have a formula.
    """

    def __init__(self, data: bytes) -> None:
        archive = zipfile.ZipFile(BytesIO(data))
        check_size(sum(part.file_size for part in archive.infolist()), "Unpacked, the workbook")
        # Scripts that write workbooks set this flag, and some of them save 0 as the result of every formula.
        self._needs_recalculation = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
        self._data = data
        self._with_formulas = self._load(data_only=False)

    def first_rows_by_sheet(self) -> dict[str, list[NumberedRow]]:
        """Return the first rows of each visible sheet. Sheets that look like tables come before, say, a read-me."""
        visible = [sheet.title for sheet in self._with_formulas.worksheets if sheet.sheet_state == "visible"]
        first_rows = {name: self._read_rows(name, HEADER_SEARCH_ROWS) for name in visible}

        def rows_with_several_cells(name: str) -> int:
            return sum(len(filled_cells(cells)) > 1 for _, cells in first_rows[name])

        return {name: first_rows[name] for name in sorted(visible, key=rows_with_several_cells, reverse=True)}

    def read_table(self, columns: Sequence[str], sheet: str | None) -> pd.DataFrame:
        """Read the requested columns from the named sheet, or else from the one visible sheet that has them."""
        name = self._find_sheet_with(columns) if sheet is None else self._find_sheet_named(sheet)
        try:
            table = rows_to_table(iter(self._read_rows(name)), columns, "row")
        except BadInput as error:
            others = [other for other in self.first_rows_by_sheet() if other != name]
            if not others:
                raise
            raise BadInput(
                f"{error} This was the sheet {name!r}; pick another with sheet=, from: {list_names(others)}."
            ) from error
        for column in columns:
            uncalculated = table.index[table[column] == _UNCALCULATED]
            if len(uncalculated):
                raise BadInput(
                    f"Column {column!r} has a formula with no saved result in row {uncalculated[0]}. "
                    "Open the workbook in Excel and save it, or store values in place of formulas."
                )
        return table.mask(table == _UNCALCULATED, "")

    def _sheet_names(self) -> list[str]:
        return [sheet.title for sheet in self._with_formulas.worksheets]

    def _find_sheet_named(self, wanted: str) -> str:
        for name in self._sheet_names():
            if comparable_name(name) == comparable_name(wanted):
                return name
        raise BadInput(f"There is no sheet {wanted!r}. Choose from: {list_names(self._sheet_names())}.")

    def _find_sheet_with(self, columns: Sequence[str]) -> str:
        """Return the sheet that has these columns. If none does, return the likeliest, whose error will explain why."""
        not_empty = {name: rows for name, rows in self.first_rows_by_sheet().items() if rows}
        matching = []
        for name, rows in not_empty.items():
            _, header = rows[find_header(rows, columns)]
            if has_columns(header, columns):
                matching.append(name)
        if columns and len(matching) > 1:
            raise BadInput(f"Several sheets have these columns. Name one with sheet=, from: {list_names(matching)}.")
        best_first = [*matching, *not_empty, *self._sheet_names()]
        return best_first[0]

    def _load(self, *, data_only: bool) -> Any:
        import openpyxl  # slow to import

        return openpyxl.load_workbook(BytesIO(self._data), read_only=True, data_only=data_only, keep_links=False)

    def _read_rows(self, sheet: str, most: int | None = None) -> list[NumberedRow]:
        """Return up to `most` rows that are not empty, padded to the same width."""
        rows: list[NumberedRow] = []
        width = 0
        result_rows = None  # the second pass, which starts at the first row with a formula
        for number, written_cells in enumerate(_iter_rows(self._with_formulas[sheet]), 1):
            width = max(width, len(written_cells))
            check_cell_count(number, width)
            if result_rows is None and any(cell.data_type == _FORMULA_TYPE for cell in written_cells):
                result_rows = islice(_iter_rows(self._load(data_only=True)[sheet]), number - 1, None)
            result_cells = written_cells if result_rows is None else next(result_rows)
            texts = list(map(self._shown_text, result_cells, written_cells))
            if any(texts):
                rows.append((number, texts))
            if len(rows) == most:
                break
        return [(number, texts + [""] * (width - len(texts))) for number, texts in rows]

    def _shown_text(self, result: Any, written: Any) -> str:
        """Return a cell's text. `written` is the cell with its formula, and `result` the cell with its saved value."""
        value = result.value
        if written.data_type == _FORMULA_TYPE and result.data_type == _NUMBER_TYPE:
            is_placeholder = self._needs_recalculation and not value
            if value is None or is_placeholder:
                return _UNCALCULATED
        if value is None or result.data_type == _ERROR_TYPE:
            return ""
        if isinstance(value, str):
            return cell_text(value.replace("_x000D_", "\r"))  # Excel's escape for a carriage return
        text = cell_text(value)
        if text.isdigit() and not result.number_format.strip("0"):  # the format 000 shows 7 as 007
            return text.zfill(len(result.number_format))
        return text


def _iter_rows(sheet: Any) -> Any:
    sheet.reset_dimensions()  # some programs declare a size that would cut rows off
    return sheet.iter_rows()

"""Excel workbooks, read as Excel shows them."""

import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from itertools import islice
from typing import Any

import pandas as pd

from ..errors import BadInput
from .cells import cell_text, check_bytes, check_cells, fold, listing
from .grids import HEADER_ROWS, Row, filled, find_header, names_all, to_table

_UNCALCULATED = "\ufffe"  # XML forbids it, so no real cell equals this.


@contextmanager
def opened(data: bytes) -> Iterator["Workbook"]:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # About styles and other unread parts.
            yield Workbook(data)
    except BadInput:
        raise
    except Exception as error:  # zipfile, zlib, the XML parser and openpyxl each raise their own kinds.
        raise BadInput(f"This workbook is damaged ({error}). Save it again as .xlsx or CSV.") from error


class Workbook:
    """Reads a workbook's formulas, and their saved results only if it has any: each pass is slow."""

    def __init__(self, data: bytes) -> None:
        archive = zipfile.ZipFile(BytesIO(data))
        check_bytes(sum(part.file_size for part in archive.infolist()), "Unpacked, the workbook")
        # Scripts set this flag, and some of them save 0 as the result of every formula.
        self._stale = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
        self._data = data
        self._formulas = self._open(data_only=False)

    def tops(self) -> dict[str, list[Row]]:
        """The first rows of each visible sheet. Tables come first, so that a form doesn't open on a read-me."""
        visible = (page.title for page in self._formulas.worksheets if page.sheet_state == "visible")
        tops = {name: self._rows(name, HEADER_ROWS) for name in visible}
        return dict(sorted(tops.items(), key=lambda top: -sum(len(filled(row)) > 1 for row in top[1])))

    def table(self, columns: Sequence[str], sheet: str | None) -> pd.DataFrame:
        name = self._choose(columns, sheet)
        try:
            table = to_table(iter(self._rows(name)), columns, "row")
        except BadInput as error:
            others = [other for other in self.tops() if other != name]
            hint = f" That is the sheet {name!r}; pick another with sheet=, from: {listing(others)}." if others else ""
            raise BadInput(f"{error}{hint}") from error
        for column in columns:
            if len(numbers := table.index[table[column] == _UNCALCULATED]):
                raise BadInput(
                    f"Column {column!r} has a formula with no saved result in row {numbers[0]}. "
                    "Open the workbook in Excel and save it, or store values in place of formulas."
                )
        return table.mask(table == _UNCALCULATED, "")

    def _choose(self, columns: Sequence[str], sheet: str | None) -> str:
        names: list[str] = [page.title for page in self._formulas.worksheets]
        if sheet is not None:
            for name in names:
                if fold(name) == fold(sheet):
                    return name
            raise BadInput(f"There is no sheet {sheet!r}. Choose from: {listing(names)}.")
        tops = {name: top for name, top in self.tops().items() if top}
        fitting = [name for name, top in tops.items() if names_all(top[find_header(top, columns)], columns)]
        if columns and len(fitting) > 1:
            raise BadInput(f"Several sheets have these columns. Name one with sheet=, from: {listing(fitting)}.")
        return [*fitting, *tops, *names][0]

    def _open(self, *, data_only: bool) -> Any:
        import openpyxl  # slow to import

        return openpyxl.load_workbook(BytesIO(self._data), read_only=True, data_only=data_only, keep_links=False)

    def _rows(self, sheet: str, most: int | None = None) -> list[Row]:
        rows: list[Row] = []
        results, width = None, 0
        for number, formulas in enumerate(_cells(self._formulas[sheet]), 1):
            width = max(width, len(formulas))
            check_cells(number, width)
            if results is None and any(cell.data_type == "f" for cell in formulas):
                results = islice(_cells(self._open(data_only=True)[sheet]), number - 1, None)
            if any(cells := list(map(self._text, formulas if results is None else next(results), formulas))):
                rows.append((number, cells))
            if len(rows) == most:
                break
        return [(number, cells + [""] * (width - len(cells))) for number, cells in rows]

    def _text(self, cell: Any, formula: Any) -> str:
        value = cell.value
        if formula.data_type == "f" and cell.data_type == "n" and (value is None or (self._stale and not value)):
            return _UNCALCULATED
        if value is None or cell.data_type == "e":
            return ""
        if isinstance(value, str):
            return cell_text(value.replace("_x000D_", "\r"))
        text = cell_text(value)
        padded = text.isdigit() and not cell.number_format.strip("0")  # 7 shown as 007
        return text.zfill(len(cell.number_format)) if padded else text


def _cells(page: Any) -> Any:
    page.reset_dimensions()  # Some programs declare a size that cuts rows off.
    return page.iter_rows()

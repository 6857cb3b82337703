"""Excel workbooks, read as Excel shows them."""

import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl
import pandas as pd

from ..errors import BadInput
from .cells import cell_text, check_bytes, check_cells, fold, listing
from .grids import HEADER_ROWS, Row, find_header, names_all, split_header, to_table

_UNCALCULATED = "\0"  # cell_text removes NUL, so no real cell equals this.


def is_workbook(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(4)
    suffix = path.suffix.lower()
    if start == b"PK\x03\x04":
        return True
    if start == b"\xd0\xcf\x11\xe0" or suffix == ".xls":
        raise BadInput("This is an old (.xls) or encrypted workbook. Save it as .xlsx, with no password.")
    return bool(start) and suffix in (".xlsx", ".xlsm")


def visible_sheets(path: Path) -> list[str]:
    with _opened(path) as book:
        return book.visible


def read_excel(path: Path, columns: Sequence[str], sheet: str | None) -> pd.DataFrame:
    with _opened(path) as book:
        rows = book.rows(_choose_sheet(book, columns, sheet))
    table = to_table(*split_header(rows, columns), columns, "row")
    for column in columns:
        if numbers := [number for number, cell in table[column].items() if cell == _UNCALCULATED]:
            raise BadInput(
                f"Column {column!r} has a formula with no saved result in row {numbers[0]}. "
                "Open the workbook in Excel and save it, or store values in place of formulas."
            )
    return table.map(lambda cell: cell.replace(_UNCALCULATED, "")).astype(object)


@contextmanager
def _opened(path: Path) -> Iterator["_Workbook"]:
    try:
        with ExitStack() as stack, warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # About styles and other unread parts.
            yield _Workbook(path, stack)
    except BadInput:
        raise
    except Exception as error:  # zipfile, zlib, the XML parser and openpyxl each raise their own kinds.
        raise BadInput(
            f"This is not an Excel workbook, or it is damaged ({error}). Save it again as .xlsx or CSV."
        ) from error


class _Workbook:
    """Reads a workbook's formulas, and their saved results only if it has any: each pass is slow."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        self._path, self._stack = path, stack
        with zipfile.ZipFile(path) as archive:
            if "xl/workbook.xml" not in archive.namelist():
                raise BadInput(
                    f"This is a zip archive of {listing(archive.namelist(), 3)}, not a table. Unpack it, or have the "
                    "program that wrote it export JSON, CSV or .xlsx."
                )
            check_bytes(sum(part.file_size for part in archive.infolist()), "Unpacked, the workbook")
            # Scripts set this flag, and some of them save 0 as the result of every formula.
            self._stale = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
        self._formulas = self._open(data_only=False)
        pages = self._formulas.worksheets
        self.sheets: list[str] = [page.title for page in pages]
        self.visible: list[str] = [page.title for page in pages if page.sheet_state == "visible"]

    def _open(self, *, data_only: bool) -> Any:
        file = self._stack.enter_context(self._path.open("rb"))  # Given a path, openpyxl judges its suffix.
        book = openpyxl.load_workbook(file, read_only=True, data_only=data_only, keep_links=False)
        return self._stack.enter_context(closing(book))

    @staticmethod
    def _cells(book: Any, sheet: str) -> Iterator[tuple[int, Any]]:
        book[sheet].reset_dimensions()  # Some programs declare a size that cuts rows off.
        return enumerate(book[sheet].iter_rows(), 1)

    def _text(self, cell: Any, formula: Any) -> str:
        value = cell.value
        if formula.data_type == "f" and cell.data_type == "n" and (value is None or (self._stale and not value)):
            return _UNCALCULATED
        if value is None or cell.data_type == "e":
            return ""
        if isinstance(value, str):
            return cell_text(value.replace("_x000D_", "\r"))
        text = cell_text(value)
        if text.isdigit() and not cell.number_format.strip("0"):  # 7 shown as 007
            return text.zfill(len(cell.number_format))
        return text

    def rows(self, sheet: str, most: int | None = None) -> list[Row]:
        rows: list[Row] = []
        results = None
        width = 0
        for number, formulas in self._cells(self._formulas, sheet):
            width = max(width, len(formulas))
            check_cells(number, width)
            if results is None and any(cell.data_type == "f" for cell in formulas):
                results = islice(self._cells(self._open(data_only=True), sheet), number - 1, None)
            values = formulas if results is None else next(results)[1]
            if any(cells := list(map(self._text, values, formulas))):
                rows.append(Row(number, cells))
            if len(rows) == most:
                break
        return [Row(number, cells + [""] * (width - len(cells))) for number, cells in rows]


def _choose_sheet(book: _Workbook, columns: Sequence[str], sheet: str | None) -> str:
    if sheet is not None:
        for name in book.sheets:
            if fold(name) == fold(sheet):
                return name
        raise BadInput(f"There is no sheet {sheet!r}. Choose from: {listing(book.sheets)}.")
    if len(book.visible) == 1:
        return book.visible[0]
    tops = {name: top for name in book.visible if (top := book.rows(name, HEADER_ROWS))}
    if len(tops) <= 1:
        return next(iter(tops or book.sheets))
    if columns:
        fitting = [name for name, top in tops.items() if names_all(top[find_header(top, columns)].cells, columns)]
    else:
        fitting = [name for name, top in tops.items() if sum(row.filled > 1 for row in top) > 1]
    if len(fitting) == 1:
        return fitting[0]
    problem = f"{'Several sheets have' if fitting else 'No sheet has'} "
    problem += f"the columns {listing(columns)}" if columns else "a table"
    raise BadInput(f"{problem}. Name one with sheet=, from: {listing(fitting or tops)}.")

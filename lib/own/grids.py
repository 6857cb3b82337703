"""Delimited text and Excel sheets: grids of cells in which the header has to be found."""

import csv
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl
import pandas as pd

from ..errors import BadInput
from .cells import (
    MAX_BYTES,
    build_table,
    cell_text,
    check_bytes,
    check_cells,
    column_names,
    fold,
    listing,
    locate,
    quoted,
)

Row = tuple[int, list[str]]  # Its number in the file, and its cells. Never wholly empty.

HEADER_ROWS = 100
_SEPARATORS = "\t;,|"  # A tie goes to the earlier one: commas are common inside cells.
_NUMBER = re.compile(r"[-+]?\d[\d.,]*(e[-+]?\d+)?", re.IGNORECASE)
_TOTAL = re.compile(r"(grand )?(totals?|sum|average|mean):?", re.IGNORECASE)
_UNCALCULATED = "\0"  # cell_text removes NUL, so no real cell equals this.


def _filled(cells: Sequence[str]) -> int:
    return sum(map(bool, cells))


def _usual(sizes: Iterable[int]) -> int:
    counts = Counter(sizes)
    return max(counts, key=lambda size: (counts[size], size), default=0)


def _guess_header(top: Sequence[Row]) -> int:
    """The first row that is as full as most: titles and export details are narrower."""
    width = _usual(_filled(cells) for _, cells in top)
    at = next(i for i, (_, cells) in enumerate(top) if _filled(cells) >= width)
    if at and _filled(top[at - 1][1]) > 1:
        # A header that leaves a column unnamed, such as pandas' index, is narrower too.
        above, here = (any(map(_NUMBER.fullmatch, top[i][1])) for i in (at - 1, at))
        if here and not above:
            return at - 1
    return at


def _find_header(top: Sequence[Row], columns: Sequence[str]) -> int | None:
    """The position of the row that names all the columns, if there is one."""
    if not top:
        return None
    guess = _guess_header(top)
    wanted = {fold(column) for column in columns}
    # One name alone could as well be a value, so it isn't looked for among the data.
    last = guess if len(wanted) == 1 and _filled(top[guess][1]) > 1 else len(top)
    return next((i for i in (guess, *range(last)) if wanted <= set(map(fold, column_names(top[i][1])))), None)


def _split_header(rows: Sequence[Row], columns: Sequence[str]) -> tuple[list[str], list[Row]]:
    if not rows:
        raise BadInput("There are no rows of data. Give a table with a header and at least one row.")
    top = rows[:HEADER_ROWS]
    at = _find_header(top, columns)
    if at is None:
        at = _guess_header(top)
    header = rows[at][1]
    locate(header, columns)  # A wrong column name is the first thing to hear about.
    # Files joined end to end repeat the header, which would otherwise become a case.
    keys = [fold(cell) for cell in header]
    body = [
        (number, cells)
        for number, cells in rows[at + 1 :]
        if len(keys) == 1 or fold(cells[0]) != keys[0] or list(map(fold, cells)) != keys
    ]
    return header, body


def _finish(header: list[str], body: Sequence[Row], columns: Sequence[str], unit: str) -> pd.DataFrame:
    if body and len(header) > 1:
        label, *others = filter(None, body[-1][1])
        if _TOTAL.fullmatch(label) and all(map(_NUMBER.fullmatch, others)):
            raise BadInput(
                f"The last {unit}, {body[-1][0]}, starts with {quoted(label)} and looks like a summary "
                "of the others. Delete it, or move it up if it is data."
            )
    width = len(header)
    check_cells(len(body), width)
    rows = {n: cells if len(cells) == width else (cells + [""] * width)[:width] for n, cells in body}
    return build_table(header, rows, columns, unit)


def _parse(lines: Iterable[str], separator: str, *, strict: bool) -> Iterator[Row]:
    reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True, strict=strict)
    start = 1
    try:
        for fields in reader:
            if any(cells := list(map(cell_text, fields))):
                yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise BadInput(
            f"A quote on line {start} is not closed where its cell ends. Put the whole cell in "
            'double quotes, and double each quote inside it: "a 5"" screen".'
        ) from error


def _choose_separator(lines: Sequence[str], columns: Sequence[str]) -> str:
    def merit(separator: str) -> tuple[bool, bool, int, int]:
        top = list(islice(_parse(lines, separator, strict=False), HEADER_ROWS))
        if not top:
            return False, False, 0, 0
        found = _find_header(top, columns)
        at = _guess_header(top) if found is None else found
        header = top[at][1]
        alike = sum(len(cells) == len(header) for _, cells in top[at:])
        return found is not None, len(header) > 1, alike, _filled(header)

    return max(_SEPARATORS, key=merit)


def _delimited_rows(lines: Sequence[str], separator: str) -> list[Row]:
    # Many programs write tab-separated text with no quoting, so a quote there may be just a character.
    tabs = {line.count("\t") for line in lines if line.strip()} if separator == "\t" else set()
    row_per_line = len(tabs) == 1 and tabs != {0}
    try:
        rows = list(_parse(lines, separator, strict=True))
    except BadInput:
        spaced = re.compile(f'" +(?=[{separator}]|$)')
        try:
            # Lenient parsing can swallow rows, so first check that only spaces after quotes were at fault.
            list(_parse((spaced.sub('"', line) for line in lines), separator, strict=True))
            rows = list(_parse(lines, separator, strict=False))
        except BadInput:
            if not row_per_line:
                raise
            split = enumerate((list(map(cell_text, line.split("\t"))) for line in lines), 1)
            return [(number, cells) for number, cells in split if any(cells)]
    if row_per_line and (joined := [n for n, cells in rows if any("\n" in cell for cell in cells)]):
        raise BadInput(
            f"A quote on line {joined[0]} joins lines that each look like a whole row. "
            "Remove the quote, or save the table as CSV or .xlsx."
        )
    return rows


def read_delimited(text: str, columns: Sequence[str]) -> pd.DataFrame:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))  # An agent's trace exceeds the default.
    lines = text.split("\n")
    separator = _choose_separator(lines, columns)
    header, body = _split_header(_delimited_rows(lines, separator), columns)
    # An extra empty field is harmless only when most rows end in one; otherwise cells may have shifted.
    most = max(len(header), _usual(len(cells) for _, cells in body))
    least = max(locate(header, columns).values(), default=0) + 1
    for number, cells in body:
        if len(cells) > most or any(cells[len(header) :]):
            fix = f"Put double quotes around each cell that holds {separator!r}."
        elif len(cells) < least:
            fix = f"Put double quotes around a cell that holds a line break, or add the missing {separator!r}."
        else:
            continue
        raise BadInput(f"The header has {len(header)} fields, but line {number} has {len(cells)}. {fix}")
    return _finish(header, body, columns, "line")


class _Workbook:
    """Reads a workbook's formulas, and their saved results only if it has any: each pass is slow."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        self._path, self._stack = path, stack
        with zipfile.ZipFile(path) as archive:
            check_bytes(sum(part.file_size for part in archive.infolist()), "Unpacked, the workbook")
            # Scripts set this flag, and some of them save 0 as the result of every formula.
            self._stale = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
        self._formulas = self._open(data_only=False)
        pages = self._formulas.worksheets
        self.visible: dict[str, bool] = {page.title: page.sheet_state == "visible" for page in pages}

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
                rows.append((number, cells))
            if len(rows) == most:
                break
        return [(number, cells + [""] * (width - len(cells))) for number, cells in rows]


def _choose_sheet(book: _Workbook, columns: Sequence[str], sheet: str | None) -> str:
    if sheet is not None:
        for name in book.visible:
            if fold(name) == fold(sheet):
                return name
        raise BadInput(f"There is no sheet {sheet!r}. Choose from: {listing(book.visible)}.")
    shown = [name for name, visible in book.visible.items() if visible]
    if len(shown) == 1:
        return shown[0]
    tops = {name: top for name in shown if (top := book.rows(name, HEADER_ROWS))}
    if len(tops) <= 1:
        return next(iter(tops or book.visible))
    if columns:
        fitting = [name for name, top in tops.items() if _find_header(top, columns) is not None]
    else:
        fitting = [name for name, top in tops.items() if sum(_filled(cells) > 1 for _, cells in top) > 1]
    if len(fitting) == 1:
        return fitting[0]
    problem = f"{'Several sheets have' if fitting else 'No sheet has'} "
    problem += f"the columns {listing(columns)}" if columns else "a table"
    raise BadInput(f"{problem}. Name one with sheet=, from: {listing(fitting or tops)}.")


def read_excel(path: Path, columns: Sequence[str], sheet: str | None) -> pd.DataFrame:
    try:
        with ExitStack() as stack, warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # About styles and other unread parts.
            book = _Workbook(path, stack)
            rows = book.rows(_choose_sheet(book, columns, sheet))
    except BadInput:
        raise
    except Exception as error:  # zipfile, zlib, the XML parser and openpyxl each raise their own kinds.
        raise BadInput(
            f"This is not an Excel workbook, or it is damaged ({error}). Save it again as .xlsx or CSV."
        ) from error
    table = _finish(*_split_header(rows, columns), columns, "row")
    for column in columns:
        if numbers := [number for number, cell in table[column].items() if cell == _UNCALCULATED]:
            raise BadInput(
                f"Column {column!r} has a formula with no saved result in row {numbers[0]}. "
                "Open the workbook in Excel and save it, or store values in place of formulas."
            )
    return table.map(lambda cell: cell.replace(_UNCALCULATED, "")).astype(object)

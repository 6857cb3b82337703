"""Grids of cells in which the header has to be found, and the commonest of them: delimited text."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import pandas as pd

from ..errors import BadInput
from .cells import (
    MAX_BYTES,
    MAX_CELLS,
    NO_ROWS,
    build_table,
    cell_text,
    check_cells,
    column_names,
    fold,
    locate,
    quoted,
)

HEADER_ROWS = 100
_SEPARATORS = "\t;,|"  # A tie goes to the earlier one: commas are common inside cells.
_NUMBER = re.compile(r"[-+]?\d[\d.,]*(e[-+]?\d+)?", re.IGNORECASE)
_TOTAL = re.compile(r"(grand )?(totals?|sum|average|mean):?", re.IGNORECASE)


class Row(NamedTuple):
    """A row that isn't wholly empty, with its number in the file."""

    number: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


def names_all(cells: Sequence[str], columns: Sequence[str]) -> bool:
    return set(map(fold, columns)) <= set(map(fold, column_names(cells)))


def find_header(top: Sequence[Row], columns: Sequence[str]) -> int:
    """The first row that names the columns. Failing that, the first that is as full as most: titles are narrower."""
    if len(columns) > 1:  # One name alone could as well be a value.
        for i, row in enumerate(top):
            if names_all(row.cells, columns):
                return i
    width = _usual(row.filled for row in top)
    at = next(i for i, row in enumerate(top) if row.filled >= width)
    # A header that leaves a column unnamed, such as pandas' index, is narrower too.
    if at and top[at - 1].filled > 1 and _has_number(top[at]) and not _has_number(top[at - 1]):
        return at - 1
    return at


def split_header(rows: Sequence[Row], columns: Sequence[str]) -> tuple[list[str], list[Row]]:
    if not rows:
        raise BadInput(NO_ROWS)
    at = find_header(rows[:HEADER_ROWS], columns)
    header = rows[at].cells
    try:
        locate(header, columns)
    except BadInput as error:
        if len(rows) < HEADER_ROWS or any(names_all(header, [column]) for column in columns):
            raise
        raise BadInput(f"{error} The header must be within the limit of the first {HEADER_ROWS} rows.") from None
    # Files joined end to end repeat the header, which would otherwise become a case.
    first, *rest = map(fold, header)
    body = [
        row
        for row in rows[at + 1 :]
        if not rest or fold(row.cells[0]) != first or list(map(fold, row.cells[1:])) != rest
    ]
    return header, body


def to_table(header: list[str], body: Sequence[Row], columns: Sequence[str], unit: str) -> pd.DataFrame:
    width = len(header)
    if body and width > 1:
        label, *others = filter(None, body[-1].cells)
        if _TOTAL.fullmatch(label) and all(map(_NUMBER.fullmatch, others)):
            raise BadInput(
                f"The last {unit}, {body[-1].number}, starts with {quoted(label)} and looks like a summary "
                "of the others. Delete it, or move it up if it is data."
            )
    rows = [cells if len(cells) == width else (cells + [""] * width)[:width] for _, cells in body]
    numbers = pd.Index([row.number for row in body], name=unit)
    return build_table(header, pd.DataFrame(rows, index=numbers, dtype=object), columns)


def read_delimited(text: str, columns: Sequence[str]) -> pd.DataFrame:
    lines = text.split("\n")
    usual_limit = csv.field_size_limit(MAX_BYTES)  # An agent's trace exceeds it, and there is no limit for one reader.
    try:
        separator = max(_SEPARATORS, key=lambda separator: _fit(_top(lines, separator), columns))
        # Wrong columns and too many cells are refused before the whole file is parsed.
        header, _ = split_header(_top(lines, separator), columns)
        if len(lines) * len(header) > MAX_CELLS:
            check_cells(_count_rows(lines, separator) - 1, len(header))
        header, body = split_header(_all_rows(lines, separator), columns)
    finally:
        csv.field_size_limit(usual_limit)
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
    return to_table(header, body, columns, "line")


def _usual(sizes: Iterable[int]) -> int:
    counts = Counter(sizes)
    return max(counts, key=lambda size: (counts[size], size), default=0)


def _count_rows(lines: Sequence[str], separator: str) -> int:
    if any('"' in line for line in lines):  # A quoted cell may span lines.
        return sum(map(any, csv.reader(lines, delimiter=separator)))
    return sum(bool(line.strip(separator + " ")) for line in lines)


def _has_number(row: Row) -> bool:
    return any(map(_NUMBER.fullmatch, row.cells))


def _top(lines: Sequence[str], separator: str) -> list[Row]:
    return list(islice(_parse(lines, separator, strict=False), HEADER_ROWS))


def _fit(top: Sequence[Row], columns: Sequence[str]) -> tuple[bool, bool, int, int]:
    """The right separator gives a header that names the columns, and rows that are as wide as it."""
    if not top:
        return False, False, 0, 0
    at = find_header(top, columns)
    header = top[at].cells
    as_wide = sum(len(row.cells) == len(header) for row in top[at:])
    return names_all(header, columns), len(header) > 1, as_wide, top[at].filled


def _parse(lines: Iterable[str], separator: str, *, strict: bool) -> Iterator[Row]:
    reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True, strict=strict)
    start = 1
    try:
        for fields in reader:
            if any(cells := list(map(cell_text, fields))):
                yield Row(start, cells)
            start = reader.line_num + 1
    except csv.Error as error:
        raise BadInput(
            f"A quote on line {start} is not closed where its cell ends. Put the whole cell in "
            'double quotes, and double each quote inside it: "a 5"" screen".'
        ) from error


def _all_rows(lines: Sequence[str], separator: str) -> list[Row]:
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
            split = (Row(number, list(map(cell_text, line.split("\t")))) for number, line in enumerate(lines, 1))
            return [row for row in split if row.filled]
    if row_per_line and (joined := [number for number, cells in rows if any("\n" in cell for cell in cells)]):
        raise BadInput(
            f"A quote on line {joined[0]} joins lines that each look like a whole row. "
            "Remove the quote, or save the table as CSV or .xlsx."
        )
    return rows

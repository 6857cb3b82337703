"""Grids of cells in which the header has to be found, and the commonest of them: delimited text."""

import csv
import re
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain, islice

import pandas as pd

from ..errors import BadInput
from .cells import MAX_BYTES, NO_ROWS, build_table, cell_text, check_cells, column_names, fold, locate, quoted

Row = tuple[int, list[str]]  # one that isn't wholly empty, with its number in the file
Lines = Callable[[], Iterable[str]]

HEADER_ROWS = 100
_SEPARATORS = "\t;,|"  # A tie goes to the earlier one: commas are common inside cells.
_NUMBER = re.compile(r"[-+]?\d[\d.,]*(e[-+]?\d+)?", re.IGNORECASE)
_TOTAL = re.compile(r"(grand )?(totals?|sum|average|mean):?", re.IGNORECASE)


def filled(row: Row) -> list[str]:
    return list(filter(None, map(cell_text, row[1])))


def names_all(row: Row, columns: Sequence[str]) -> bool:
    return set(map(fold, columns)) <= set(map(fold, column_names(row[1])))


def find_header(top: Sequence[Row], columns: Sequence[str]) -> int:
    """The first row that names the columns. Failing that, the first that is as full as most: titles are narrower."""
    if len(columns) > 1:  # One name alone could as well be a value.
        for i, row in enumerate(top):
            if names_all(row, columns):
                return i
    rows = list(map(filled, top))
    width = _usual(map(len, rows))
    at = next(i for i, cells in enumerate(rows) if len(cells) >= width)
    numeric = [any(map(_NUMBER.fullmatch, cells)) for cells in rows[: at + 1]]
    # A header that leaves a column unnamed, such as pandas' index, is narrower too.
    return at - 1 if numeric[-2:] == [False, True] and len(rows[at - 1]) > 1 else at


def to_table(rows: Iterator[Row], columns: Sequence[str], unit: str, separator: str = "") -> pd.DataFrame:
    """Holds only the wanted cells of each row, so that a large file fits in memory."""
    if not (top := list(islice(rows, HEADER_ROWS))):
        raise BadInput(NO_ROWS)
    at = find_header(top, columns)
    last = top[at]
    header, width = [fold(cell) for cell in last[1]], len(last[1])
    unseen = len(top) == HEADER_ROWS and not any(names_all(last, [column]) for column in columns)
    hint = f" The header must be within the limit of the first {HEADER_ROWS} rows." if unseen else ""
    places = locate(last[1], columns, hint) or {name: i for i, name in enumerate(column_names(last[1]))}
    least = max(places.values()) + 1 if columns else 1
    # An extra empty field is harmless only when most rows end in one; otherwise cells may have shifted.
    most = max(width, _usual(len(cells) for _, cells in top[at + 1 :]))
    kept: dict[int, list[str]] = {i: [] for i in places.values()}
    numbers = array("q")
    text = lru_cache(4096)(cell_text)  # A category's cells are then one string.
    _, word, word_at = max((word.isascii(), word, i) for i, name in enumerate(header) for word in name.split(" "))
    for number, cells in chain(top[at + 1 :], rows):
        if len(cells) != width:
            if not least <= len(cells) <= most or any(map(cell_text, cells[width:])):
                holds = repr(separator) if len(cells) > width else f"a line break, or add the missing {separator!r}"
                raise BadInput(
                    f"The header has {width} fields, but line {number} has {len(cells)}. Put double quotes around "
                    f"each cell that holds {holds}."
                )
            cells = (cells + [""] * width)[:width]
        # Files joined end to end repeat the header, which would otherwise become a case.
        if width > 1 and word in cells[word_at].casefold() and list(map(fold, cells)) == header:
            continue
        last = number, cells
        numbers.append(number)
        for i, column in kept.items():
            column.append(text(cells[i]))
        check_cells(len(numbers), len(kept))
    label, *others = filled(last)
    if numbers and width > 1 and _TOTAL.fullmatch(label) and all(map(_NUMBER.fullmatch, others)):
        raise BadInput(
            f"The last {unit}, {last[0]}, starts with {quoted(label)} and looks like a summary "
            "of the others. Delete it, or move it up if it is data."
        )
    wanted = {name: kept[i] for name, i in places.items() if columns or header[i] or any(kept[i])}
    return build_table(wanted, numbers, unit)


def read_delimited(lines: Lines, columns: Sequence[str]) -> pd.DataFrame:
    usual_limit = csv.field_size_limit(MAX_BYTES)  # An agent's trace exceeds it, and there is no limit for one reader.
    try:
        separator = max(_SEPARATORS, key=lambda separator: _fit(lines(), separator, columns))
        if separator != "\t":
            with suppress(BadInput):  # A well-quoted file needs only one pass.
                return to_table(_parse(lines(), separator, strict=True), columns, "line", separator)
        return to_table(_loosely_quoted(lines, separator), columns, "line", separator)
    finally:
        csv.field_size_limit(usual_limit)


def _usual(sizes: Iterable[int]) -> int:
    counts = Counter(sizes)
    return max(counts, key=lambda size: (counts[size], size), default=0)


def _fit(lines: Iterable[str], separator: str, columns: Sequence[str]) -> tuple[bool, bool, int, int]:
    """The right separator gives a header that names the columns, and rows that are as wide as it."""
    if not (top := list(islice(_parse(lines, separator, strict=False), HEADER_ROWS))):
        return False, False, 0, 0
    header, *body = top[find_header(top, columns) :]
    as_wide = sum(len(cells) == len(header[1]) for _, cells in body)
    return names_all(header, columns), len(header[1]) > 1, as_wide, len(filled(header))


def _parse(lines: Iterable[str], separator: str, *, strict: bool) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    start = 1
    try:
        for cells in reader:
            if any(map(cell_text, cells)):
                yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise BadInput(
            f"A quote on line {start} is not closed where its cell ends. Put the whole cell in "
            'double quotes, and double each quote inside it: "a 5"" screen".'
        ) from error


def _loosely_quoted(lines: Lines, separator: str) -> Iterator[Row]:
    # Many programs write tab-separated text with no quoting, so a quote there may be just a character.
    tabs = {line.count("\t") for line in lines() if line.strip()} if separator == "\t" else set()
    row_per_line = len(tabs) == 1 and tabs != {0}
    # Lenient parsing can swallow rows, so first check that nothing but spaces follows a closing quote.
    spaced = re.compile(f'" +(?=[{separator}]|$)')
    checked = _parse((spaced.sub('"', line) for line in lines()), separator, strict=True)
    try:
        joined = [number for number, cells in checked if row_per_line and "\n" in "".join(cells)]
    except BadInput:
        if not row_per_line:
            raise
        return ((number, line.split("\t")) for number, line in enumerate(lines(), 1) if cell_text(line))
    if joined:
        raise BadInput(
            f"A quote on line {joined[0]} joins lines that each look like a whole row. "
            "Remove the quote, or save the table as CSV or .xlsx."
        )
    return _parse(lines(), separator, strict=False)

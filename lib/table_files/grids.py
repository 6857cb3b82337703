"""This module turns rows of cells into a table. It finds the header, which may lie below a title, and checks each row.

The rows come from delimited text or from a sheet of a workbook.
"""

import re
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice

import pandas as pd

from ..errors import BadInput
from .cells import (
    NO_ROWS,
    build_table,
    cell_text,
    check_cell_count,
    column_names,
    comparable_name,
    locate_columns,
    quote_cell,
)

NumberedRow = tuple[int, list[str]]  # a row's number in the file, and its cells, of which at least one is not empty

HEADER_SEARCH_ROWS = 100  # the header is one row, which must be among this many first rows
_NUMBER = re.compile(r"[-+]?\d[\d.,]*(e[-+]?\d+)?", re.IGNORECASE)
_SUMMARY_LABEL = re.compile(r"(grand )?(totals?|sum|average|mean):?", re.IGNORECASE)


def filled_cells(cells: Sequence[str]) -> list[str]:
    """Return the text of the cells that are not empty."""
    return [text for text in map(cell_text, cells) if text]


def has_columns(cells: Sequence[str], columns: Sequence[str]) -> bool:
    """Return whether these cells, taken as a header, name all of the columns."""
    return set(map(comparable_name, columns)) <= set(map(comparable_name, column_names(cells)))


def find_header(top_rows: Sequence[NumberedRow], columns: Sequence[str]) -> int:
    """Return the index of the header among a table's first rows.

    It is the first row that names the requested columns. Failing that, it is the first row that has as many filled
    cells as most rows do, since a title has fewer.
    """
    if len(columns) > 1:  # a single name could just as well be a value
        for index, (_, cells) in enumerate(top_rows):
            if has_columns(cells, columns):
                return index
    rows = [filled_cells(cells) for _, cells in top_rows]
    usual_width = _commonest_width(map(len, rows))
    first_full = next(index for index, cells in enumerate(rows) if len(cells) >= usual_width)
    if first_full > 0:
        # A header that leaves a column unnamed, as pandas does for its index, also has fewer filled cells. It is told
        # from a title by having several, and by having no numbers where the row below has some.
        above = rows[first_full - 1]
        if len(above) > 1 and not _has_number(above) and _has_number(rows[first_full]):
            return first_full - 1
    return first_full


def rows_to_table(rows: Iterator[NumberedRow], columns: Sequence[str], unit: str, separator: str = "") -> pd.DataFrame:
    """Build the table of the requested columns, or of all columns if none are requested.

    Only the requested cells are kept, so that a large file fits in memory. `unit` and `separator` are used in messages.
    """
    top_rows = list(islice(rows, HEADER_SEARCH_ROWS))
    if not top_rows:
        raise BadInput(NO_ROWS)
    header_index = find_header(top_rows, columns)
    _, header = top_rows[header_index]
    first_data_rows = top_rows[header_index + 1 :]
    positions = _column_positions(header, columns, header_may_be_lower=len(top_rows) == HEADER_SEARCH_ROWS)

    width = len(header)
    min_width = max(positions.values()) + 1 if columns else 1
    # An extra empty field is harmless only if most rows end in one. Otherwise the row's cells may have shifted.
    max_width = max(width, _commonest_width(len(cells) for _, cells in first_data_rows))
    repeats_header = _header_matcher(header)
    cached_text = lru_cache(4096)(cell_text)  # equal cells, such as a category's, then share one string

    cells_by_position: dict[int, list[str]] = {position: [] for position in positions.values()}
    row_numbers = array("q")  # 64-bit integers take less memory than a list
    last_cells = header
    for number, cells in chain(first_data_rows, rows):
        if len(cells) != width:
            if not min_width <= len(cells) <= max_width or filled_cells(cells[width:]):
                raise _wrong_width_error(number, len(cells), width, separator)
            cells = (cells + [""] * width)[:width]
        if repeats_header(cells):  # as happens when files are joined end to end
            continue
        last_cells = cells
        row_numbers.append(number)
        for position, column in cells_by_position.items():
            column.append(cached_text(cells[position]))
        check_cell_count(len(row_numbers), len(cells_by_position))
    if row_numbers and width > 1:
        _refuse_summary_row(last_cells, row_numbers[-1], unit)

    if not columns:  # a trailing separator gives a column with no name and no values, which is dropped
        positions = {
            name: position
            for name, position in positions.items()
            if comparable_name(header[position]) or any(cells_by_position[position])
        }
    return build_table({name: cells_by_position[position] for name, position in positions.items()}, row_numbers, unit)


def _column_positions(header: list[str], columns: Sequence[str], header_may_be_lower: bool) -> dict[str, int]:
    if not columns:
        return {name: position for position, name in enumerate(column_names(header))}
    hint = ""
    if header_may_be_lower and not any(has_columns(header, [column]) for column in columns):
        hint = f" If the header is further down, move it up: it must be within the first {HEADER_SEARCH_ROWS} rows."
    return locate_columns(header, columns, hint)


def _header_matcher(header: list[str]) -> Callable[[list[str]], bool]:
    """Return a function that says whether a row repeats the header, ignoring letter case and stray spaces."""
    if len(header) == 1:
        return lambda cells: False  # in a single column, a value may well equal the column's name
    names = [comparable_name(cell) for cell in header]
    # Normalising every row would be slow, so one word of the header is looked for first. An ASCII word is preferred,
    # because it looks the same before and after normalising.
    words = [(word, position) for position, name in enumerate(names) for word in name.split(" ")]
    word, position = max(words, key=lambda candidate: (candidate[0].isascii(), candidate))
    return lambda cells: word in cells[position].casefold() and list(map(comparable_name, cells)) == names


def _wrong_width_error(line: int, fields: int, expected: int, separator: str) -> BadInput:
    if fields > expected:
        fix = f"Put double quotes around each cell that holds {separator!r}."
    else:
        fix = f"Put double quotes around each cell that holds a line break, or add the missing {separator!r}."
    return BadInput(f"The header has {expected} fields, but line {line} has {fields}. {fix}")


def _refuse_summary_row(cells: list[str], number: int, unit: str) -> None:
    """Refuse a last row such as "Total, 42", which would otherwise be read as a case."""
    label, *others = filled_cells(cells)
    if _SUMMARY_LABEL.fullmatch(label) and all(map(_NUMBER.fullmatch, others)):
        raise BadInput(
            f"The last {unit}, {number}, starts with {quote_cell(label)} and looks like a summary of the others. "
            "Delete it, or move it up if it is data."
        )


def _has_number(cells: list[str]) -> bool:
    return any(map(_NUMBER.fullmatch, cells))


def _commonest_width(widths: Iterable[int]) -> int:
    """Return the most frequent width. A tie goes to the larger one."""
    counts = Counter(widths)
    return max(counts, key=lambda width: (counts[width], width), default=0)

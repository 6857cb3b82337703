"""This module reads CSV and other delimited text. It detects the separator, and refuses quotes that would lose rows."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import pandas as pd

from ..errors import BadInput
from .cells import MAX_BYTES, cell_text
from .grids import HEADER_SEARCH_ROWS, NumberedRow, filled_cells, find_header, has_columns, rows_to_table

OpenLines = Callable[[], Iterable[str]]  # each call reads the file's lines from the start

_SEPARATORS = "\t;,|"  # a tie goes to the earlier one, because commas are also common inside cells


class _SeparatorFit(NamedTuple):
    """This scores how well a separator fits a file. The fields are compared in order, and higher is better."""

    header_has_requested_columns: bool = False
    header_is_split: bool = False
    rows_as_wide_as_header: int = 0
    named_columns: int = 0


def read_delimited(open_lines: OpenLines, columns: Sequence[str]) -> pd.DataFrame:
    """Read the requested columns of delimited text, or all columns if none are requested."""
    # An agent's trace can exceed csv's limit on the length of a field. That limit is global, so it is restored below.
    previous_limit = csv.field_size_limit(MAX_BYTES)
    try:
        separator = max(_SEPARATORS, key=lambda candidate: _score_separator(open_lines(), candidate, columns))
        if separator != "\t":
            with suppress(BadInput):  # a correctly quoted file needs only this one pass
                return rows_to_table(_parse(open_lines(), separator, strict=True), columns, "line", separator)
        return rows_to_table(_parse_loose_quoting(open_lines, separator), columns, "line", separator)
    finally:
        csv.field_size_limit(previous_limit)


def _score_separator(lines: Iterable[str], separator: str, columns: Sequence[str]) -> _SeparatorFit:
    top_rows = list(islice(_parse(lines, separator, strict=False), HEADER_SEARCH_ROWS))
    if not top_rows:
        return _SeparatorFit()
    (_, header), *data_rows = top_rows[find_header(top_rows, columns) :]
    return _SeparatorFit(
        header_has_requested_columns=has_columns(header, columns),
        header_is_split=len(header) > 1,
        rows_as_wide_as_header=sum(len(cells) == len(header) for _, cells in data_rows),
        named_columns=len(filled_cells(header)),
    )


def _parse(lines: Iterable[str], separator: str, *, strict: bool) -> Iterator[NumberedRow]:
    """Yield each row that is not empty, with the number of the line on which it starts."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    line_number = 1
    try:
        for cells in reader:
            if any(map(cell_text, cells)):
                yield line_number, cells
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise BadInput(
            f"A quote on line {line_number} is not closed where its cell ends. Put the whole cell in double quotes, "
            'and double each quote inside it, as in "a 5"" screen".'
        ) from error


def _parse_loose_quoting(open_lines: OpenLines, separator: str) -> Iterator[NumberedRow]:
    """Parse a file that may have spaces after its closing quotes or, if it is tab-separated, no quoting at all."""
    one_row_per_line = separator == "\t" and _all_lines_have_equal_tab_counts(open_lines())
    # Lenient parsing can swallow rows. So first parse strictly, with the spaces after closing quotes removed.
    spaces_after_quote = re.compile(f'" +(?=[{separator}]|$)')
    tidied_lines = (spaces_after_quote.sub('"', line) for line in open_lines())
    joined_lines = []
    try:
        for number, cells in _parse(tidied_lines, separator, strict=True):
            if one_row_per_line and "\n" in "".join(cells):
                joined_lines.append(number)
    except BadInput:
        if not one_row_per_line:
            raise
        # Many programs write tab-separated text without quoting, so here a quote is an ordinary character.
        return ((number, line.split("\t")) for number, line in enumerate(open_lines(), 1) if cell_text(line))
    if joined_lines:
        raise BadInput(
            f"A quote on line {joined_lines[0]} joins lines that each look like a whole row. Remove the quote, or save "
            "the table as CSV or .xlsx."
        )
    return _parse(open_lines(), separator, strict=False)


def _all_lines_have_equal_tab_counts(lines: Iterable[str]) -> bool:
    tab_counts = {line.count("\t") for line in lines if line.strip()}
    return len(tab_counts) == 1 and 0 not in tab_counts

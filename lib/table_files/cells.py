"""This module holds what all formats share: the text of a cell, the matching of column names, and the size limits."""

import datetime
import json
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..errors import BadInput

MAX_BYTES = 200 * 2**20
MAX_CELLS = 50_000_000
NESTED = (dict, list, tuple, np.ndarray)  # the types of values that hold other values
NO_ROWS = "There are no rows of data. Give a table with a header and at least one row."

_SURROGATE = re.compile("[\ud800-\udfff]")
_INVISIBLE = re.compile("[\ufeff\u200b]")
_EXACT_INTEGERS_BELOW = 1e16  # larger floats don't hold every integer, so they keep their exponent
_MAX_QUOTED = 60  # characters


def cell_text(value: object) -> str:
    """Return a value as text that is the same whichever format held it. A missing value gives the empty string."""
    if isinstance(value, str):
        text = value.replace("\0", "").replace("\r\n", "\n").replace("\r", "\n")
        if not text.isascii():
            # A JSON string that was cut short can end in half an emoji, which can't be saved or sent.
            text = unicodedata.normalize("NFC", _SURROGATE.sub("\ufffd", text))
        return text.strip()
    if isinstance(value, (bool, np.bool_)):
        return "true" if value else "false"
    if isinstance(value, int):
        return str(value)
    if isinstance(value, (float, np.floating)) and value == value:  # NaN is the only value unequal to itself
        is_whole = float(value).is_integer() and abs(float(value)) < _EXACT_INTEGERS_BELOW
        return str(int(value)) if is_whole else str(value)
    if isinstance(value, NESTED):
        return cell_text(json.dumps(value, ensure_ascii=False, default=_to_json_value))
    if pd.isna(value):
        return ""
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, bytes):
        return cell_text(value.decode(errors="replace"))
    return cell_text(str(value))


def _to_json_value(value: object) -> object:
    """Convert a value that json.dumps can't write by itself."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return cell_text(value) or None


def normalise_spaces(text: str) -> str:
    """Remove invisible characters and outer spaces, and replace each run of whitespace by one space."""
    return " ".join(_INVISIBLE.sub("", cell_text(text)).split())


def comparable_name(text: str) -> str:
    """Return the form in which names are compared, so that letter case and stray spaces are ignored."""
    return normalise_spaces(text).casefold()


def column_names(header: Sequence[str]) -> list[str]:
    """Give each column a distinct name, so that columns with a blank or a repeated header can still be chosen."""
    names: dict[str, None] = {}  # used as an ordered set
    for position, cell in enumerate(header, 1):
        name = normalise_spaces(cell) or f"column {position}"
        while name in names:
            name += f" (column {position})"
        names[name] = None
    return list(names)


def locate_columns(header: Sequence[str], columns: Sequence[str], hint: str = "") -> dict[str, int]:
    """Return the position of each requested column in the header. `hint` is added to the error for a missing one."""
    names = column_names(header)
    positions = {}
    for column in columns:
        key = comparable_name(column)
        # The header's own text is compared too, so that a name that appears twice matches both columns.
        matching = [
            i
            for i, name in enumerate(names)
            if key == comparable_name(name) or (key and key == comparable_name(header[i]))
        ]
        if not matching:
            raise missing_column_error(column, names, hint)
        if len(matching) > 1:
            raise BadInput(
                f"{len(matching)} columns match {column!r}, because letter case and spaces are ignored. "
                f"Give them different names. The columns are: {list_names(names)}."
            )
        positions[column] = matching[0]
    return positions


def missing_column_error(column: str, names: Collection[str], hint: str = "") -> BadInput:
    """Return the error for a requested column that is not among `names`."""
    return BadInput(f"There is no column {column!r}. Choose from: {list_names(names)}.{hint}")


def build_table(columns: Mapping[str, list[Any]], row_numbers: Sequence[int], unit: str) -> pd.DataFrame:
    """Build the DataFrame that `read_table` returns. `unit` says what the numbers count: "line", "row" or "record"."""
    if not row_numbers:
        raise BadInput(NO_ROWS)
    index = pd.Index(np.asarray(row_numbers), name=unit)
    table = pd.DataFrame({name: pd.Series(cells, index, object) for name, cells in columns.items()}, copy=False)
    table.attrs["notes"] = []
    return table


def check_cell_count(rows: int, columns: int) -> None:
    """Refuse a table with too many cells. Even a small file can describe a huge, nearly empty table."""
    if rows * columns > MAX_CELLS:
        raise BadInput(
            f"The table has at least {rows:,} rows and {columns:,} columns, which is over the limit of {MAX_CELLS:,} "
            "cells. Keep only the columns you need."
        )


def check_size(size: int, subject: str) -> None:
    """Refuse a file of too many bytes. `subject` begins the error message, as in "The file"."""
    if size > MAX_BYTES:
        raise BadInput(
            f"{subject} is over the limit of {MAX_BYTES // 2**20} MB. Keep fewer columns, or a sample of the rows."
        )


def quote_cell(text: str) -> str:
    """Return the text in quotes for a message, shortened if it is long."""
    if len(text) > _MAX_QUOTED:
        text = text[: _MAX_QUOTED - 1] + "…"
    return repr(text)


def list_names(names: Collection[str], most: int = 40) -> str:
    """Return up to `most` names, quoted and separated by commas, with a count of the rest."""
    listed = ", ".join(quote_cell(name) for name in list(names)[:most])
    if len(names) > most:
        listed += f" and {len(names) - most:,} more"
    return listed

"""What every format shares: the text of a cell, the names of columns and the size limits."""

import datetime
import json
import re
import unicodedata
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..errors import BadInput

MAX_BYTES = 200 * 2**20
MAX_CELLS = 50_000_000
NESTED = (dict, list, tuple, np.ndarray)
NO_ROWS = "There are no rows of data. Give a table with a header and at least one row."

_SURROGATE = re.compile("[\ud800-\udfff]")
_INVISIBLE = re.compile("[\ufeff\u200b]")


def cell_text(value: Any) -> str:
    """One spelling for a value, whichever format held it. Missing is the empty string."""
    if isinstance(value, str):
        text = value.replace("\0", "").replace("\r\n", "\n").replace("\r", "\n")
        if not text.isascii():
            # Half an emoji, left by cutting a JSON string short, can't be saved or sent.
            text = unicodedata.normalize("NFC", _SURROGATE.sub("\ufffd", text))
        return text.strip()
    if isinstance(value, (bool, np.bool_)):
        return "true" if value else "false"
    if isinstance(value, int):
        return str(value)
    if isinstance(value, (float, np.floating)) and value == value:
        return str(int(value)) if float(value).is_integer() and abs(float(value)) < 1e16 else str(value)
    if isinstance(value, NESTED):
        return cell_text(json.dumps(value, ensure_ascii=False, default=_plain))
    if pd.isna(value):
        return ""
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return cell_text(value.decode(errors="replace") if isinstance(value, bytes) else str(value))


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else cell_text(value) or None


def squeeze(text: str) -> str:
    """Text without stray or invisible spaces."""
    return " ".join(_INVISIBLE.sub("", cell_text(text)).split())


def fold(text: str) -> str:
    """What is compared when letter case and stray spaces don't count."""
    return squeeze(text).casefold()


def column_names(header: Sequence[str]) -> list[str]:
    """A distinct name for each column, so that blank and repeated headers lose no data."""
    names: dict[str, None] = {}
    for position, cell in enumerate(header, 1):
        name = squeeze(cell) or f"column {position}"
        while name in names:
            name += f" (column {position})"
        names[name] = None
    return list(names)


def locate(header: Sequence[str], columns: Sequence[str], hint: str = "") -> dict[str, int]:
    """The position in the header of each requested column."""
    names = column_names(header)
    positions = {}
    for column in columns:
        key = fold(column)
        matching = [i for i, name in enumerate(names) if key == fold(name) or (key and key == fold(header[i]))]
        if not matching:
            raise no_column(column, names, hint)
        if len(matching) > 1:
            raise BadInput(
                f"{len(matching)} columns match {column!r}, as letter case and spaces don't count. "
                f"Give them different names. The columns are: {listing(names)}."
            )
        positions[column] = matching[0]
    return positions


def no_column(column: str, names: Collection[str], hint: str = "") -> BadInput:
    return BadInput(f"There is no column {column!r}. Choose from: {listing(names)}.{hint}")


def build_table(columns: dict[str, list[Any]], numbers: Sequence[int], unit: str) -> pd.DataFrame:
    """The result of `read_table`."""
    if not numbers:
        raise BadInput(NO_ROWS)
    index = pd.Index(np.asarray(numbers), name=unit)
    table = pd.DataFrame({name: pd.Series(cells, index, object) for name, cells in columns.items()}, copy=False)
    table.attrs["notes"] = []
    return table


def check_cells(rows: int, columns: int) -> None:
    # A small file can describe a huge, nearly empty table.
    if rows * columns > MAX_CELLS:
        raise BadInput(
            f"At least {rows:,} rows by {columns:,} columns is over the limit of {MAX_CELLS:,} cells. "
            "Keep only the columns you need."
        )


def check_bytes(size: int, what: str) -> None:
    if size > MAX_BYTES:
        raise BadInput(f"{what} is over the limit of {MAX_BYTES // 2**20} MB. Keep fewer columns, or a sample of rows.")


def quoted(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:59] + "…")


def listing(names: Collection[str], most: int = 40) -> str:
    shown = ", ".join(quoted(name) for name in list(names)[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")

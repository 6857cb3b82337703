"""This module finds and reads the column of dates that puts a table's rows in time order."""

import re
import warnings
from collections.abc import Collection
from pathlib import Path

import pandas as pd
from pandas.api.types import is_numeric_dtype

from ..errors import BadInput
from ..table_files.cells import cell_text, comparable_name, quote_cell
from ..table_files.reading import read_table
from ..task import Entry

MIN_DATED_SHARE = 0.9  # a column is detected as dates if at least this share of its cells are dates
_SAMPLED_CELLS = 200  # about this many cells of a column are looked at to decide that

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\\.?"
_IN_DIGITS = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"  # 2025-01-31, 31.1.2025, 1/31/25
_IN_WORDS = rf"(?:[a-z]+, )?(?:\d\d?[ -]{_MONTH}[ -]|{_MONTH} \d\d?,? )\d{{4}}"  # Fri, 31 Jan 2025 or Jan 31, 2025
_TIME_OF_DAY = r"(?:T|,? )\d\d?:\d\d[\w:.+ -]*"
_DATE = re.compile(rf"(?:{_IN_DIGITS}|{_IN_WORDS})(?:{_TIME_OF_DAY})?", re.IGNORECASE)

# A column of numbers counts as dates only if both its name and its values suggest that.
_DATE_WORDS = {"date", "datetime", "timestamp", "datum", "fecha"}  # anywhere in the name
_LAST_DATE_WORDS = {"at", "on", "time", "ts", "day", "when", "created", "opened", "received", "submitted", "sent"}
_NUMERIC_DATE_RANGES = (  # each covers about the years 1990 to 2099
    (32_874, 73_051),  # Excel's serial numbers, which count days
    (1990_01_01, 2099_12_31),  # YYYYMMDD
    (1990_01_01_00_00_00, 2099_12_31_23_59_59),  # YYYYMMDDhhmmss
    *((6.3e8 * per_second, 4.1e9 * per_second) for per_second in (1, 1e3, 1e6, 1e9)),  # Unix time, in four units
)
# Excel writes a serial number as its cell is formatted, for example 45658,5 or 45,658.50 or 45 658,5.
_FORMATTED_SERIAL = r"^(\d\d)[,.\s]?(\d{3})(?:[.,](\d+))?$"


def read_date_columns(
    source: str | Path | pd.DataFrame, excluding: Collection[str], sheet: str | None, encoding: str | None
) -> pd.DataFrame:
    """Read the columns of a table that hold dates, as text, leaving out those named in `excluding`."""
    try:
        table = read_table(source, sheet=sheet, encoding=encoding)
    except BadInput:
        return pd.DataFrame()  # if the fault affects the columns that are needed, it is raised when those are read
    return table[date_columns(table, excluding)]


def date_columns(table: pd.DataFrame, excluding: Collection[str]) -> list[str]:
    """Return the names of the columns that hold dates. A column with the same date in every row doesn't count.

    Dates that are written as numbers are less certain, so they are looked for only if no column has ordinary dates.
    """
    excluded = set(map(comparable_name, excluding))
    candidates = {
        name: _sample(cells)
        for name, cells in table.items()
        if isinstance(name, str) and comparable_name(name) not in excluded and cells.nunique() > 1
    }
    if ordinary := [name for name, cells in candidates.items() if cells.map(_is_date).mean() >= MIN_DATED_SHARE]:
        return ordinary
    return [name for name, cells in candidates.items() if _is_named_like_a_date(name) and _holds_numeric_dates(cells)]


def read_dates(cells: pd.Series) -> pd.Series:
    """Return a value to sort each cell by: its date, or its number if the column holds numbers. Blanks are missing."""
    filled = cells[cells != ""]
    numbers = _to_numbers(filled)
    if numbers.notna().all():
        return numbers.reindex(cells.index)
    mostly_numbers = numbers.notna().mean() > 0.5
    not_dates = filled[numbers.isna()] if mostly_numbers else filled[~filled.map(_is_date)]
    if len(not_dates):
        raise BadInput(
            f"{_describe_first(not_dates)} is not a date written like the others. Correct it, or give time=False to "
            "ignore the dates and shuffle the rows."
        )
    return _parse_unambiguously(filled).reindex(cells.index)


def sort_history_by_date(history: list[Entry], dates: pd.Series | None) -> tuple[list[Entry], pd.Series | None]:
    """Sort a history by date, and return it with its sorted dates. Attempts with no date come first.

    `dates` are those of the cases. The attempts' dates are read from a field with the same name as that column. If
    no attempt has that field, the history is returned unchanged, with None.
    """
    if dates is None or not history:
        return history, None
    field = str(dates.name)
    if not any(hasattr(entry.original, field) for entry in history):
        return history, None
    cells = [cell_text(getattr(entry.original, field, None)) for entry in history]
    attempt_dates = read_dates(pd.Series(cells, pd.RangeIndex(1, len(cells) + 1, name="attempt"), name=field))
    if attempt_dates.isna().all():
        return history, None
    if is_numeric_dtype(attempt_dates) != is_numeric_dtype(dates):
        in_history, in_table = ("numbers", "dates") if is_numeric_dtype(attempt_dates) else ("dates", "numbers")
        raise BadInput(
            f"“{field}” holds {in_history} in the history and {in_table} in the table, so the two can't be put in one "
            "order. Write both in the same way, or give time=False to ignore them."
        )
    attempt_dates = attempt_dates.reset_index(drop=True).sort_values(kind="stable", na_position="first")
    return [history[position] for position in attempt_dates.index], attempt_dates


def count_earlier_attempts(case_dates: pd.Series, attempt_dates: pd.Series) -> list[int]:
    """For each case's date, count the attempts with an earlier or a blank date. `attempt_dates` must be sorted."""
    earlier = pd.Index(attempt_dates.dropna()).searchsorted(pd.Index(case_dates))
    counts: list[int] = (earlier + attempt_dates.isna().sum()).tolist()
    return counts


def _sample(cells: pd.Series) -> pd.Series:
    return cells.iloc[:: max(len(cells) // _SAMPLED_CELLS, 1)]


def _is_date(cell: object) -> bool:
    return isinstance(cell, str) and bool(_DATE.fullmatch(cell))


def _is_named_like_a_date(name: str) -> bool:
    """Return whether the name is one such as "date", "created_at" or "openedOn"."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
    if not words:
        return False
    return words[-1] in _LAST_DATE_WORDS or not _DATE_WORDS.isdisjoint(words)


def _holds_numeric_dates(cells: pd.Series) -> bool:
    numbers = _to_numbers(cells)
    return any(numbers.between(low, high).mean() >= MIN_DATED_SHARE for low, high in _NUMERIC_DATE_RANGES)


def _to_numbers(cells: pd.Series) -> pd.Series:
    """Return each cell as a number, or NaN if it isn't one."""
    numbers = pd.to_numeric(cells, errors="coerce")
    if numbers[cells != ""].notna().all():
        return numbers
    return pd.to_numeric(cells.replace(_FORMATTED_SERIAL, r"\1\2.\3", regex=True), errors="coerce")


def _parse_unambiguously(cells: pd.Series) -> pd.Series:
    """Parse the dates, and refuse them if reading the day or the month first would put the rows in different orders."""
    if cells.str.match(r"\d{4}").all():  # when the year comes first, the month always comes second
        readings = [_parse(cells, dayfirst=False)]
    else:
        readings = [_parse(cells, dayfirst) for dayfirst in (False, True) if _months_are_valid(cells, dayfirst)]
    unreadable = cells[readings[0].isna()] if readings else cells
    if len(unreadable):
        raise BadInput(
            f"{_describe_first(unreadable)} is not a valid date, or its column mixes two ways of writing dates. Write "
            "all dates as YYYY-MM-DD."
        )
    if len(readings) > 1 and not readings[0].rank().equals(readings[1].rank()):
        raise BadInput(
            f"{_describe_first(cells[readings[0] != readings[1]])} could have its day or its month first, which "
            "changes the order of the rows. Write dates as YYYY-MM-DD, or give time=False to shuffle the rows."
        )
    return readings[0]


def _months_are_valid(cells: pd.Series, dayfirst: bool) -> bool:
    """Return whether the number that this reading takes for the month is never above 12."""
    first_two_numbers = cells.str.extract(r"^(\d\d?)[-/.](\d\d?)[-/.]").dropna().astype(int)
    months = first_two_numbers[1 if dayfirst else 0]
    return bool((months <= 12).all())


def _parse(cells: pd.Series, dayfirst: bool) -> pd.Series:
    with warnings.catch_warnings(action="ignore"):  # pandas warns about the names of time zones
        return pd.to_datetime(cells, format="mixed", dayfirst=dayfirst, utc=True, errors="coerce")


def _describe_first(cells: pd.Series) -> str:
    """Return the subject of an error message, such as: In the column 'created', the value 'soon' in row 3."""
    place = f"{cells.index.name or 'row'} {cells.index[0]}"
    return f"In the column {cells.name!r}, the value {quote_cell(cells.iloc[0])} in {place}"

"""This module finds and reads the column of dates that puts a table's rows in time order."""

import re
import warnings
from collections.abc import Collection

import pandas as pd
from pandas.api.types import is_numeric_dtype

from ..errors import BadInput
from ..table_files.cells import cell_text, fold, quoted
from ..task import Entry

MIN_DATED_SHARE = 0.9  # of a column's cells, for it to be used as the dates without being named in time=
_SAMPLED_CELLS = 200  # about this many cells of a column are looked at to decide that

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\\.?"
_IN_DIGITS = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"  # 2025-01-31, 31.1.2025, 1/31/25
_IN_WORDS = rf"(?:[a-z]+, )?(?:\d\d?[ -]{_MONTH}[ -]|{_MONTH} \d\d?,? )\d{{4}}"  # Fri, 31 Jan 2025 or Jan 31, 2025
_TIME_OF_DAY = r"(?:T|,? )\d\d?:\d\d[\w:.+ -]*"
_DATE = re.compile(rf"(?:{_IN_DIGITS}|{_IN_WORDS})(?:{_TIME_OF_DAY})?", re.IGNORECASE)


def date_columns(table: pd.DataFrame, but: Collection[str]) -> list[str]:
    """Return the names of the columns that hold dates. A column with the same date in every row doesn't count."""
    excluded = set(map(fold, but))
    candidates = {
        name: _sample(cells)
        for name, cells in table.items()
        if isinstance(name, str) and fold(name) not in excluded and cells.nunique() > 1
    }
    return [name for name, cells in candidates.items() if cells.map(_is_date).mean() >= MIN_DATED_SHARE]


def read_dates(cells: pd.Series) -> pd.Series:
    """Return a value to sort each cell by: its date, or its number if the column holds numbers. Blanks are missing."""
    filled = cells[cells != ""]
    numbers = pd.to_numeric(filled, errors="coerce")
    if numbers.notna().all():
        return numbers.reindex(cells.index)
    not_dates = filled[~filled.map(_is_date)]
    if len(not_dates):
        raise BadInput(
            f"{_describe_first(not_dates)} is not a date. Correct it, or give time=False to ignore the dates and "
            "shuffle the rows."
        )
    return _parse_unambiguously(filled).reindex(cells.index)


def in_date_order(history: list[Entry], dates: pd.Series | None) -> tuple[list[Entry], pd.Series | None]:
    """Sort a history by date, and return it with its sorted dates. Attempts with a blank date come first.

    `dates` are those of the cases. The attempts' dates are read from a field with the same name as that column. If
    there is no such field, the history is returned unchanged, with None.
    """
    if dates is None or not history:
        return history, None
    field = str(dates.name)
    if not all(hasattr(entry.original, field) for entry in history):
        return history, None
    cells = [cell_text(getattr(entry.original, field)) for entry in history]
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


def attempts_before(case_dates: pd.Series, attempt_dates: pd.Series) -> list[int]:
    """For each case's date, count the attempts with an earlier or a blank date. `attempt_dates` must be sorted."""
    earlier = pd.Index(attempt_dates.dropna()).searchsorted(pd.Index(case_dates))
    counts: list[int] = (earlier + attempt_dates.isna().sum()).tolist()
    return counts


def _sample(cells: pd.Series) -> pd.Series:
    return cells.iloc[:: max(len(cells) // _SAMPLED_CELLS, 1)]


def _is_date(cell: object) -> bool:
    return isinstance(cell, str) and bool(_DATE.fullmatch(cell))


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
    return f"In the column {cells.name!r}, the value {quoted(cells.iloc[0])} in {place}"

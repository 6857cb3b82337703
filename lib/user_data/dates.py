"""Finds and reads the column that says when each row of a table came."""

import re
import warnings
from collections.abc import Collection

import pandas as pd
from pandas.api.types import is_numeric_dtype

from ..errors import BadInput
from ..table_files.cells import cell_text, fold, quoted
from ..task import Entry

LEAST_DATED = 0.9  # of a column's cells, for it to be taken as the table's dates unasked
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\\.?"
_NUMERIC = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
_WORDED = rf"(?:[a-z]+, )?(?:\d\d?[ -]{_MONTH}[ -]|{_MONTH} \d\d?,? )\d{{4}}"
_DATE = re.compile(rf"(?:{_NUMERIC}|{_WORDED})(?:(?:T|,? )\d\d?:\d\d[\w:.+ -]*)?", re.IGNORECASE)


def date_columns(table: pd.DataFrame, but: Collection[str]) -> list[str]:
    """Names the columns that hold dates, and more than one."""
    taken = set(map(fold, but))
    return [
        name
        for name, cells in table.items()
        if isinstance(name, str) and fold(name) not in taken and cells.nunique() > 1 and _mostly_dates(cells)
    ]


def read_dates(cells: pd.Series) -> pd.Series:
    """Gives something to sort each cell by, which is missing for a blank one. Numbers are taken as they are."""
    filled = cells[cells != ""]
    numbers = pd.to_numeric(filled, errors="coerce")
    if numbers.notna().all():
        return numbers.reindex(cells.index)
    if len(odd := filled[~filled.map(_is_date)]):
        raise BadInput(f"{_where(odd)} is not a date. Mend it, or give time=False to shuffle the rows.")
    if filled.str.match(r"\d{4}").all():  # a year that comes first is followed by the month
        readings = [_parsed(filled)]
    else:
        readings = [_parsed(filled, dayfirst) for dayfirst in (False, True) if _allows(filled, dayfirst)]
    if not readings or readings[0].isna().any():
        odd = filled[readings[0].isna()] if readings else filled
        raise BadInput(f"{_where(odd)} is no date, or its column mixes two ways to write them. Write YYYY-MM-DD.")
    if len(readings) > 1 and not readings[0].rank().equals(readings[1].rank()):
        raise BadInput(
            f"{_where(filled[readings[0] != readings[1]])} could have its day or its month first, which changes the "
            "order of the rows. Write dates as YYYY-MM-DD, or give time=False to shuffle the rows."
        )
    return readings[0].reindex(cells.index)


def in_date_order(history: list[Entry], dates: pd.Series | None) -> tuple[list[Entry], pd.Series | None]:
    """If the attempts have a field named as the cases' `dates` are, sorts them by it, blank first, and gives it too."""
    field = "" if dates is None else str(dates.name)
    if dates is None or not history or not all(hasattr(entry.original, field) for entry in history):
        return history, None
    cells = [cell_text(getattr(entry.original, field)) for entry in history]
    made = read_dates(pd.Series(cells, pd.RangeIndex(1, len(cells) + 1, name="attempt"), name=field))
    if made.isna().all():
        return history, None
    if is_numeric_dtype(made) != is_numeric_dtype(dates):
        raise BadInput(
            f"“{field}” is a number on one side and a date on the other, in the history and the table. Write both "
            "alike, or give time=False to ignore them."
        )
    made = made.reset_index(drop=True).sort_values(kind="stable", na_position="first")
    return [history[n] for n in made.index], made


def attempts_before(dates: pd.Series, made: pd.Series) -> list[int]:
    """For each date, how many of the sorted dates in `made` are earlier or blank."""
    earlier: list[int] = (pd.Index(made.dropna()).searchsorted(pd.Index(dates)) + made.isna().sum()).tolist()
    return earlier


def _mostly_dates(cells: pd.Series) -> bool:
    spread = cells.iloc[:: max(len(cells) // 200, 1)]
    return bool(spread.map(_is_date).mean() >= LEAST_DATED)


def _is_date(cell: object) -> bool:
    return isinstance(cell, str) and bool(_DATE.fullmatch(cell))


def _allows(cells: pd.Series, dayfirst: bool) -> bool:
    """Whether the number that would be the month is never above 12."""
    numbers = cells.str.extract(r"^(\d\d?)[-/.](\d\d?)[-/.]").dropna().astype(int)
    return bool((numbers[int(dayfirst)] <= 12).all())


def _parsed(cells: pd.Series, dayfirst: bool = False) -> pd.Series:
    with warnings.catch_warnings(action="ignore"):  # on names of time zones
        return pd.to_datetime(cells, format="mixed", dayfirst=dayfirst, utc=True, errors="coerce")


def _where(cells: pd.Series) -> str:
    return f"The {cells.name} {quoted(cells.iloc[0])} in {cells.index.name or 'row'} {cells.index[0]}"

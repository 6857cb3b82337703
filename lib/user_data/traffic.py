"""The cases that a memory is to serve, as they would come: with their repeats and, if they are dated, in order."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ..errors import BadInput
from ..table_files.reading import read_table
from ..task import About, Case, Scale
from . import labelled
from .cases import Grader, noted, same
from .dates import date_columns
from .history import of_kind

Table = str | Path | pd.DataFrame


class Traffic(NamedTuple):
    about: About
    cases: list[Case]
    grade: Grader
    dates: pd.Series | None = None  # of the cases, which are then in that order. It is named after its column


def traffic_of(
    cases: Iterable[Case] | None,
    grade: Grader | None,
    table: Table | None,
    columns: tuple[str | None, str | None],
    time: str | bool | None,
    scale: Scale,
    **reading: Any,
) -> Traffic:
    """Takes cases and a grader, or a table with its input and answer `columns` and the options for reading it."""
    if not (isinstance(time, str) or time is None or time is False):
        raise BadInput(f"time= is the name of a column of dates, or False to shuffle the rows, not {time!r}.")
    if table is None and cases is not None and callable(grade):
        if time or reading:
            raise BadInput(f"{'time' if time else next(iter(reading))} is for a table, and none was given.")
        return Traffic(About("own cases", scale=scale), of_kind(cases, Case, "cases"), grade)
    if table is None or cases is not None or grade is not None:
        raise BadInput(
            "Give cases and grade=, or else table= with input= and answer=. If you have a log and no right answers, "
            "use replay(agent, log)."
        )
    found = _dated_columns(table, [name for name in columns if name], reading) if time is None else []
    column = found[0] if len(found) == 1 else time or None
    about, rows, dates = labelled.read_rows(table, *columns, time=column, **reading)
    if column:
        about = noted(
            about, f"The rows are taken in the order of their dates, in “{column}”; time=False shuffles them."
        )
    elif found:
        about = noted(about, f"The rows are shuffled, since several columns hold dates; time={found[0]!r} takes one.")
    return Traffic(replace(about, scale=scale), rows, same, dates)


def _dated_columns(table: Table, but: Sequence[str], reading: dict[str, Any]) -> list[str]:
    with suppress(BadInput):  # a fault in the columns that are needed is met again when those are read
        return date_columns(read_table(table, sheet=reading.get("sheet"), encoding=reading.get("encoding")), but)
    return []

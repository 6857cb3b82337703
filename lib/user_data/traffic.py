"""This module reads a user's traffic: the cases as an agent would meet them, with repeats and, if dated, in order."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ..errors import BadInput
from ..task import About, Case, Scale
from . import labelled
from .cases import Grader, add_notes, grade_exact_match
from .dates import read_date_columns
from .history import require_list_of

TableSource = str | Path | pd.DataFrame  # the path of a file, or a DataFrame


class Traffic(NamedTuple):
    """Traffic holds the cases that a memory is to serve, and the grader for them."""

    about: About
    cases: list[Case]
    grade: Grader
    dates: pd.Series | None = None  # if set, the cases are in this order. The Series has its column's name


def read_traffic(
    cases: Iterable[Case] | None,
    grade: Grader | None,
    table: TableSource | None,
    columns: tuple[str | None, str | None],
    time: str | bool | None,
    scale: Scale,
    **reading: Any,
) -> Traffic:
    """Return the traffic, given either as `cases` with a grader, or as a `table` with its input and answer `columns`.

    `time` names the table's column of dates. With None that column is detected, and with False dates are ignored.
    `reading` holds further options for `labelled.read_rows`.
    """
    if not (isinstance(time, str) or time is None or time is False):
        raise BadInput(f"time= must be the name of a column of dates, or False to shuffle the rows, not {time!r}.")
    if table is None and cases is not None and callable(grade):
        if time or reading:
            option = "time" if time else next(iter(reading))
            raise BadInput(f"{option} is for a table, but you gave a list of cases. Leave it out.")
        return Traffic(About("own cases", scale=scale), require_list_of(cases, Case, "cases"), grade)
    if table is None or cases is not None or grade is not None:
        raise BadInput(
            "Give cases and grade=, or else table= with input= and answer=. If you have a log and no right answers, "
            "use replay(agent, log)."
        )

    date_column = time or None
    detected = []
    if time is None:
        used_columns = [name for name in columns if name]
        detected = list(read_date_columns(table, used_columns, reading.get("sheet"), reading.get("encoding")))
        if len(detected) == 1:
            date_column = str(detected[0])
    about, rows, dates = labelled.read_rows(table, *columns, time=date_column, **reading)
    if date_column:
        note = f"The rows are used in the order of their dates in the column “{date_column}”; time=False shuffles them."
        about = add_notes(about, note)
    elif detected:
        note = (
            f"The rows are shuffled, because several columns hold dates; time={detected[0]!r} orders them by that one."
        )
        about = add_notes(about, note)
    return Traffic(replace(about, scale=scale), rows, grade_exact_match, dates)

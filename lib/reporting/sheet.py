"""This module writes and reads a replay's sheet, on which a person says which of two answers is better.

The sheet doesn't show which answer had the memory, so that the person can't favour it. A verdict here is that
person's choice on one row, and has nothing to do with a flip test's `Verdict`.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from io import BytesIO
from pathlib import Path

import pandas as pd

from ..analysis.judging import BETTER, SAME, WORSE, ChangedAnswer
from ..errors import BadInput
from ..table_files.cells import NO_ROWS, comparable_name, quote_cell
from ..table_files.reading import read_table
from . import table_text
from .folder import write_atomically

COLUMNS = ("row", "input", "A", "B", "better")
NO_ANSWER = "(no answer)"
MOST_CELL_CHARACTERS = 32_000  # Excel spills a longer text into the next row
_COLUMN_WIDTHS = {"A": 16, "B": 60, "C": 45, "D": 45, "E": 10}  # by Excel's column letter
_BYTE_ORDER_MARK = "\ufeff"  # Excel reads a CSV file as UTF-8 only if it begins with this


def write_sheet(path: Path, changes: Sequence[ChangedAnswer]) -> None:
    """Write a sheet with a row for each change: a workbook if the path ends in .xlsx, or CSV if it ends in .csv."""
    suffix = path.suffix.lower()
    if suffix not in (".csv", ".xlsx"):
        raise BadInput(f"A sheet's name must end in .csv or .xlsx, and {path.name} doesn't.")
    if path.exists() and not _is_untouched_sheet(path):
        raise BadInput(
            f"{path} was left as it is, because someone has begun to fill it in, or it isn't a sheet. Get the lift "
            "from it, or give another path for a new sheet."
        )
    table = pd.DataFrame([(change.id, *_shown_texts(change), "") for change in changes], columns=list(COLUMNS))
    write_atomically(path, _as_workbook(table) if suffix == ".xlsx" else _BYTE_ORDER_MARK + table_text.to_csv(table))


def read_sheet(path: Path, changes: Sequence[ChangedAnswer]) -> dict[str, int]:
    """Return BETTER, SAME or WORSE for the memory's answer in each judged row, by the row's id.

    The verdicts depend only on the columns `row` and `better`, since a spreadsheet may have altered the texts.
    """
    table = _read_columns(path, ("row", "better"))
    changes_by_id = {change.id: change for change in changes}
    verdicts: dict[str, int] = {}
    places_by_id: dict[str, str] = {}
    for number, id_cell, better_cell in table.itertuples(name=None):
        row_id, choice = comparable_name(id_cell), comparable_name(better_cell)
        place = f"{table.index.name} {number}"  # such as "line 3"
        if not row_id and not better_cell:
            continue
        if not row_id:
            raise BadInput(
                f"{path}: In {place}, {quote_cell(better_cell)} has no id beside it in the column 'row'. Put the id "
                "back."
            )
        if row_id not in changes_by_id:
            raise BadInput(
                f"{path}: The id {quote_cell(id_cell)} in {place} is not from this replay. Either it was edited, or "
                "the sheet was made with another log, memory or agent, or in a run in which the agent gave other "
                "answers. To open the run that the sheet was made from, use Replay(load(out))."
            )
        if row_id in places_by_id:
            raise BadInput(f"{path}: The id {row_id} is in both {places_by_id[row_id]} and {place}. Keep only one.")
        if choice not in ("a", "b", "same", ""):
            raise BadInput(
                f"{path}: In {place}, 'better' holds {quote_cell(better_cell)}. Write A, B or same, or leave it blank."
            )
        places_by_id[row_id] = place
        if choice:
            verdicts[row_id] = _verdict(choice, changes_by_id[row_id])
    _check_texts_match_ids(path, changes_by_id)
    return verdicts


def _verdict(choice: str, change: ChangedAnswer) -> int:
    """Turn the judge's choice of "a", "b" or "same" into a verdict on the answer that had the memory."""
    if choice == "same":
        return SAME
    column_with_memory = "a" if change.memory_is_a else "b"
    return BETTER if choice == column_with_memory else WORSE


def _shown_texts(change: ChangedAnswer) -> tuple[str, ...]:
    """Return the texts of a change as the sheet shows them: the input, answer A and answer B."""
    input, without_memory, with_memory = change.pair
    first, second = (with_memory, without_memory) if change.memory_is_a else (without_memory, with_memory)
    return tuple(map(_fit_in_cell, (input, first or NO_ANSWER, second or NO_ANSWER)))


def _fit_in_cell(text: str) -> str:
    """Cut the middle out of a text that is too long for Excel, and replace the characters that Excel forbids."""
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE  # imported here because it is slow to load

    if len(text) > MOST_CELL_CHARACTERS:
        half = MOST_CELL_CHARACTERS // 2
        text = f"{text[:half]} […] {text[-half:]}"
    return ILLEGAL_CHARACTERS_RE.sub("\ufffd", text)


def _as_workbook(table: pd.DataFrame) -> bytes:
    from openpyxl import Workbook  # imported here because it is slow to load
    from openpyxl.styles import Alignment

    workbook = Workbook()
    worksheet = workbook.worksheets[0]
    for row_number, texts in enumerate([COLUMNS, *table.itertuples(index=False)], 1):
        for column_number, text in enumerate(texts, 1):
            cell = worksheet.cell(row_number, column_number, text)
            # Marking each cell as text keeps Excel from reading "=1+1" as a formula, or "007" as a number.
            cell.data_type = "s"
            cell.number_format = "@"
            cell.alignment = Alignment(wrap_text=True, vertical="top")
    for letter, width in _COLUMN_WIDTHS.items():
        worksheet.column_dimensions[letter].width = width
    worksheet.freeze_panes = "A2"
    buffer = BytesIO()
    workbook.save(buffer)
    return buffer.getvalue()


def _read_columns(path: Path, columns: Sequence[str] = ()) -> pd.DataFrame:
    """Read these columns of a sheet, or all of them, even if it has no rows or an unknown encoding."""
    try:
        return read_table(path, columns)
    except BadInput as error:
        if str(error).endswith(NO_ROWS):  # a memory that changed nothing has an empty sheet
            return pd.DataFrame(columns=list(columns))
        # The encoding of a CSV file from Excel can't always be detected, but the ids and verdicts are plain ASCII.
        with suppress(BadInput):
            return read_table(path, columns, encoding="latin-1")
        raise


def _is_untouched_sheet(path: Path) -> bool:
    """Say whether a file is a sheet in which nobody has written a verdict or added a column."""
    try:
        _read_columns(path, COLUMNS)  # this raises if a column is missing
        table = _read_columns(path)
    except BadInput:
        return False
    return table.empty or (tuple(table.columns) == COLUMNS and not any(table["better"]))


def _check_texts_match_ids(path: Path, changes_by_id: Mapping[str, ChangedAnswer]) -> None:
    """Raise BadInput if a row has the texts of another id, which happens when only some columns are sorted."""
    try:
        table = _read_columns(path, ("row", "input", "A", "B"))
    except BadInput:  # the judge may have deleted the texts, which the lift doesn't need
        return
    texts_by_id = {row_id: _shown_texts(change) for row_id, change in changes_by_id.items()}
    written_texts = set(texts_by_id.values())
    for number, id_cell, *cells in table.itertuples(name=None):
        texts, expected = tuple(cells), texts_by_id.get(comparable_name(id_cell))
        if expected is not None and texts != expected and texts in written_texts:
            raise BadInput(
                f"{path}: The texts in {table.index.name} {number} don't belong to the id {id_cell}. That happens when "
                "only some columns are sorted. Undo the sort, or copy each verdict to its texts on a new sheet."
            )

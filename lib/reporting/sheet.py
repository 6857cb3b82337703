"""The sheet on which a person says which of two answers is better, without knowing which one had the memory."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from io import BytesIO
from pathlib import Path

import pandas as pd

from ..analysis.judging import BETTER, SAME, WORSE, Change
from ..errors import BadInput
from ..table_files.cells import NO_ROWS, fold, quoted
from ..table_files.reading import read_table
from . import spelling
from .folder import write_whole

COLUMNS = ("row", "input", "A", "B", "better")
NO_ANSWER = "(no answer)"
LONGEST = 32_000  # characters in a cell: Excel spills a longer text into the next row
_WIDTHS = {"A": 16, "B": 60, "C": 45, "D": 45, "E": 10}  # of a workbook's columns


def write_sheet(path: Path, changes: Sequence[Change]) -> None:
    """Writes a workbook if the path ends in .xlsx, and otherwise CSV."""
    if path.suffix.lower() not in (".csv", ".xlsx"):
        raise BadInput(f"A sheet's name must end in .csv or .xlsx, and {path.name} doesn't.")
    if path.exists() and not _is_untouched(path):
        raise BadInput(
            f"{path} is left as it is, since someone has begun to fill it in, or it is another file. Get the lift "
            "from it, or give another path for a new sheet."
        )
    table = pd.DataFrame([(change.id, *_texts(change), "") for change in changes], columns=list(COLUMNS))
    # Excel takes a CSV file for UTF-8 only if it begins with this mark.
    write_whole(path, _workbook(table) if path.suffix.lower() == ".xlsx" else f"\ufeff{spelling.csv(table)}")


def read_sheet(path: Path, changes: Sequence[Change]) -> dict[str, int]:
    """Gives the verdict on the memory's answer in each judged row, by its id. The texts may have been mangled."""
    table, by_id = _read(path, ("row", "better")), {change.id: change for change in changes}
    verdicts: dict[str, int] = {}
    places: dict[str, str] = {}
    for number, cell, word in table.itertuples(name=None):
        id, place = fold(cell), f"{table.index.name} {number}"
        if not id and not word:
            continue
        if not id:
            raise BadInput(f"{path}: In {place}, {quoted(word)} has no id beside it in the column 'row'. Put it back.")
        if id not in by_id:
            raise BadInput(
                f"{path}: The id {quoted(cell)} in {place} is not from this replay. Either it was edited, or the sheet "
                "was made with another log, memory or agent, or in a run in which the agent gave other answers. To "
                "open the run that it was made from, use Replay(load(out))."
            )
        if id in places:
            raise BadInput(f"{path}: The id {id} is in both {places[id]} and {place}. Keep only one of them.")
        if fold(word) not in ("a", "b", "same", ""):
            raise BadInput(f"{path}: In {place}, 'better' holds {quoted(word)}. Write A, B or same, or leave it blank.")
        places[id] = place
        if fold(word):
            aided = "a" if by_id[id].aided_first else "b"
            verdicts[id] = SAME if fold(word) == "same" else BETTER if fold(word) == aided else WORSE
    _check_in_line(path, by_id)
    return verdicts


def _texts(change: Change) -> tuple[str, ...]:
    input, unaided, aided = change.pair
    first, second = (aided, unaided) if change.aided_first else (unaided, aided)
    return tuple(map(_fitted, (input, first or NO_ANSWER, second or NO_ANSWER)))


def _fitted(text: str) -> str:
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE  # slow to import

    if len(text) > LONGEST:
        text = f"{text[: LONGEST // 2]} […] {text[-LONGEST // 2 :]}"
    return ILLEGAL_CHARACTERS_RE.sub("\ufffd", text)


def _workbook(table: pd.DataFrame) -> bytes:
    from openpyxl import Workbook  # slow to import
    from openpyxl.styles import Alignment

    book, content = Workbook(), BytesIO()
    page = book.worksheets[0]
    for number, texts in enumerate([COLUMNS, *table.itertuples(index=False)], 1):
        for column, text in enumerate(texts, 1):
            cell = page.cell(number, column, text)
            cell.data_type, cell.number_format = "s", "@"  # a text that starts with = is no formula
            cell.alignment = Alignment(wrap_text=True, vertical="top")
    for letter, width in _WIDTHS.items():
        page.column_dimensions[letter].width = width
    page.freeze_panes = "A2"
    book.save(content)
    return content.getvalue()


def _read(path: Path, columns: Sequence[str] = ()) -> pd.DataFrame:
    try:
        return read_table(path, columns)
    except BadInput as error:
        if str(error).endswith(NO_ROWS):  # the sheet of a memory that changed nothing
            return pd.DataFrame(columns=list(columns))
        # Excel's plain CSV is in a code page that can't always be told, but ids and verdicts are the same in all.
        with suppress(BadInput):
            return read_table(path, columns, encoding="latin-1")
        raise


def _is_untouched(path: Path) -> bool:
    """Says whether this is a sheet with no verdict in it, and no column of someone's own."""
    try:
        _read(path, COLUMNS)
        table = _read(path)
    except BadInput:
        return False
    return table.empty or (tuple(table.columns) == COLUMNS and not any(table["better"]))


def _check_in_line(path: Path, by_id: Mapping[str, Change]) -> None:
    """Sorting only some columns puts the texts of one row beside the id of another, and its verdict with them."""
    try:
        table = _read(path, COLUMNS[:-1])
    except BadInput:  # the texts are not needed, and may have been deleted
        return
    written = {id: _texts(change) for id, change in by_id.items()}
    known = set(written.values())
    for number, cell, *texts in table.itertuples(name=None):
        if fold(cell) in written and tuple(texts) != written[fold(cell)] and tuple(texts) in known:
            raise BadInput(
                f"{path}: The texts in {table.index.name} {number} belong to another id than {cell}, as happens when "
                "only some columns are sorted. Undo that, or copy each verdict to its texts on a new sheet."
            )

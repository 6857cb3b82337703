"""Read a user's table, however it was saved, into cells of text."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import charset_normalizer
import pandas as pd

from ..errors import BadInput
from .cells import check_bytes
from .grids import read_delimited
from .nested import decoded, read_frame, read_json
from .workbooks import is_workbook, read_excel, visible_sheets

_JSON_LINES = (".jsonl", ".ndjson")
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_CONTROL = re.compile(r"[\x01-\x08\x0e-\x1a\x1c-\x1f]")
_FENCED = re.compile(r"(\s*)```\w* *(\n.*\n)```\s*", re.DOTALL)


def read_table(
    source: str | Path | pd.DataFrame,
    columns: Sequence[str] = (),
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    objects: Sequence[str] = (),
) -> pd.DataFrame:
    """Every column of a file or DataFrame as stripped text, with "" where a value is missing.

    `columns` are matched ignoring case and stray spaces, and come back spelled as requested. In those also named in
    `objects`, lists and dicts stay as they are. The index numbers the rows as the file does, and its name says how:
    "line", "row" or "record". `attrs["notes"]` holds what a report should say about the reading.
    """
    if isinstance(source, pd.DataFrame):
        return read_frame(source, columns, objects)
    with _opening(source) as path:
        if is_workbook(path):
            return decoded(read_excel(path, columns, sheet), objects)
        text, notes = _read_text(path, encoding)
        suffix = path.suffix.lower()
        if suffix in (".json", *_JSON_LINES) or (suffix not in (".csv", ".tsv") and re.match(r"\s*[\[{]", text)):
            table = read_json(text, columns, objects, sheet, one_per_line=suffix in _JSON_LINES)
        else:
            table = decoded(read_delimited(text, columns), objects)
    table.attrs["notes"] += notes
    return table


def sheets(path: str | Path) -> list[str]:
    """The visible sheets of a workbook. Other files have none."""
    with _opening(path) as file:
        return visible_sheets(file) if is_workbook(file) else []


@contextmanager
def _opening(source: object) -> Iterator[Path]:
    """Checks the path, and names it in whatever goes wrong while it is read."""
    if not isinstance(source, str | Path):
        raise BadInput(f"Give the path of a file or a pandas DataFrame, not a {type(source).__name__}.")
    path = Path(source).expanduser()
    try:
        if path.is_dir():
            raise BadInput("This is a folder. Give the path of one file in it.")
        if not path.is_file():
            raise BadInput(f"There is no such file. Check the path; the current folder is {Path.cwd()}.")
        check_bytes(path.stat().st_size, "The file")
        yield path
    except BadInput as error:
        raise BadInput(f"{source}: {error}") from error
    except OSError as error:
        raise BadInput(f"{source}: Can't open it ({error.strerror}). Check the path and access.") from error
    except RecursionError as error:
        raise BadInput(
            f"{source}: The JSON is nested too deeply, past Python's recursion limit. Keep only the fields you need."
        ) from error


def _read_text(path: Path, encoding: str | None) -> tuple[str, list[str]]:
    data = path.read_bytes()
    chosen = encoding or _encoding(data).replace("_", "-")
    try:
        # Any bytes pass for unmarked UTF-16.
        start = data[:4096].decode("latin-1" if chosen.startswith("utf-16-") else chosen, errors="replace")
        if start.startswith("%PDF") or len(_CONTROL.findall(start)) > max(2, len(start) / 40):
            raise BadInput("This is a binary file. Save the table as CSV, TSV, .xlsx, JSON or JSON Lines.")
        text = data.decode(chosen)
    except LookupError:
        raise BadInput(f"There is no encoding {encoding!r}. Give one such as 'cp1251' or 'shift_jis'.") from None
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(chosen, errors="replace").count("\n") + 1
        raise BadInput(
            f"The text on line {line} is not {chosen}: the file is damaged, mixes encodings or uses another. "
            "Name it with encoding=, or save the file as UTF-8 (in Excel: CSV UTF-8)."
        ) from error
    text = text.removeprefix("\ufeff").replace("\0", "").replace("\r\n", "\n").replace("\r", "\n")
    if not text or text.isspace():
        raise BadInput("The file is empty. Export it again.")
    if fenced := _FENCED.fullmatch(text):
        text = fenced[1] + fenced[2]
    if encoding or chosen == "utf-8":
        return text, []
    return text, [f"{path.name} is not UTF-8, and was read as {chosen}. If its letters look wrong, give encoding=."]


def _encoding(data: bytes) -> str:
    # Tables are full of symbols, which the library would otherwise count as signs of a wrong encoding.
    matches = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=100)
    return min(matches, key=lambda match: "utf_8" not in match.could_be_from_charset).encoding if matches else "utf_8"

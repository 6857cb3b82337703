"""Read a user's table, however it was saved, into cells of text."""

import codecs
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from ..errors import BadInput
from .cells import NESTED, build_table, cell_text, check_bytes, check_cells, fold, listing, quoted, squeeze
from .grids import read_delimited, read_excel

_JSON_LINES = (".jsonl", ".ndjson")
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",  # Before UTF-16, whose mark it starts with.
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
# Nearly any bytes decode as Windows-1252. These are pieces of UTF-8, or words in another script.
_NOT_WESTERN = re.compile(rb"[\xc2\xc3][\x80-\xbf]|\xe2\x80|\xf0\x9f|[\x80-\xff]{6}")
_CONTROL = re.compile(r"[\x01-\x08\x0e-\x1a\x1c-\x1f]")
_FENCED = re.compile(r"(\s*)```\w* *(\n.*\n)```\s*", re.DOTALL)
_NOT_SPACE = re.compile(r"\S")


def read_table(
    source: str | Path | pd.DataFrame, columns: Sequence[str] = (), *, sheet: str | None = None
) -> pd.DataFrame:
    """Every column of a file or DataFrame as stripped text, with "" where a value is missing.

    `columns` are matched ignoring case and stray spaces, and come back spelled as requested. The index
    numbers the rows as the file does, and its name says how: "line", "row" or "record".
    """
    if isinstance(source, pd.DataFrame):
        return _read_frame(source, columns)
    if not isinstance(source, str | Path):
        raise BadInput(f"Give the path of a file or a pandas DataFrame, not a {type(source).__name__}.")
    try:
        return _read_file(Path(source).expanduser(), columns, sheet)
    except BadInput as error:
        raise BadInput(f"{source}: {error}") from error
    except OSError as error:
        raise BadInput(f"{source}: Can't open it ({error.strerror}). Check the path and access.") from error
    except RecursionError as error:
        raise BadInput(f"{source}: The JSON is nested too deeply. Keep only the fields you need.") from error


def tidy_categories(values: Sequence[str]) -> list[str]:
    """Give spellings that differ only in case or whitespace their commonest form."""
    squeezed = [squeeze(value) for value in values]
    counts = Counter(squeezed)
    best: dict[str, str] = {}
    # Ties go by spelling, not by position, so that the order of the rows doesn't matter.
    for spelling in sorted(counts, key=lambda spelling: (-counts[spelling], spelling)):
        best.setdefault(spelling.casefold(), spelling)
    return [best[spelling.casefold()] for spelling in squeezed]


def _read_file(path: Path, columns: Sequence[str], sheet: str | None) -> pd.DataFrame:
    if path.is_dir():
        raise BadInput("This is a folder. Give the path of one file in it.")
    if not path.is_file():
        raise BadInput(f"There is no such file. Check the path; the current folder is {Path.cwd()}.")
    check_bytes(path.stat().st_size, "The file")
    suffix = path.suffix.lower()
    with path.open("rb") as file:
        start = file.read(4)
    if start == b"PK\x03\x04" or (start and suffix in (".xlsx", ".xlsm") and start != b"\xd0\xcf\x11\xe0"):
        return read_excel(path, columns, sheet)
    if start == b"\xd0\xcf\x11\xe0" or suffix == ".xls":
        raise BadInput("This is an old (.xls) or encrypted workbook. Save it as .xlsx, with no password.")
    text = _decode(path.read_bytes()).replace("\0", "").replace("\r\n", "\n").replace("\r", "\n")
    if fenced := _FENCED.fullmatch(text):
        text = fenced[1] + fenced[2]
    first = _NOT_SPACE.search(text)
    if first is None:
        raise BadInput("The file is empty. Export it again.")
    if suffix in (".json", *_JSON_LINES) or (first[0] in "[{" and suffix not in (".csv", ".tsv")):
        return _read_json(text, columns, one_per_line=suffix in _JSON_LINES)
    return read_delimited(text, columns)


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return encoding
    # UTF-16 with no mark: a header in Latin letters has NUL as every other byte.
    even, odd = data[0:200:2].count(0), data[1:200:2].count(0)
    if max(even, odd) > max(len(data[:200]) / 8, 4 * min(even, odd)):
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8"


def _decode(data: bytes) -> str:
    encoding = _encoding(data)
    sample = data[:4096].decode(encoding, errors="replace")
    if sample.startswith("%PDF") or len(_CONTROL.findall(sample)) > max(2, len(sample) / 40):
        raise BadInput("This is a binary file. Save the table as CSV, TSV, .xlsx, JSON or JSON Lines.")
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding, errors="replace").count("\n") + 1
    if encoding == "utf-8" and not _NOT_WESTERN.search(data):
        text = data.decode("cp1252", errors="replace")
        if "\ufffd" not in text:
            return text
    raise BadInput(
        f"The text on line {line} is damaged, or the file mixes encodings or uses one other than "
        "UTF-8, UTF-16 and Windows-1252. Save it as UTF-8 (in Excel: CSV UTF-8)."
    )


def _distinct_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise ValueError(f"the key {quoted(Counter(key for key, _ in pairs).most_common(1)[0][0])} repeats")
    return record


def _json_values(text: str) -> Iterator[tuple[int, Any]]:
    """Each top-level value with its first line, so that JSON and JSON Lines needn't be told apart."""
    decoder = json.JSONDecoder(object_pairs_hook=_distinct_keys)
    line, start, end = 1, 0, 0
    while following := _NOT_SPACE.search(text, end):
        line += text.count("\n", start, following.start())
        start = following.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except ValueError as error:
            raise BadInput(
                f"The JSON that starts on line {line} is broken ({error}). Correct it or export it again; "
                "the usual causes are a cut-off record, a comment, single quotes or a trailing comma."
            ) from error
        yield line, value


def _record_lists(wrapper: dict[str, Any]) -> dict[str, list[Any]]:
    """The outermost lists of objects, by dotted path."""
    lists = {
        key: value
        for key, value in wrapper.items()
        if isinstance(value, list) and any(isinstance(item, dict) for item in value)
    }
    return lists or {
        f"{key}.{path}": records
        for key, value in wrapper.items()
        if isinstance(value, dict)
        for path, records in _record_lists(value).items()
    }


def _read_json(text: str, columns: Sequence[str], *, one_per_line: bool) -> pd.DataFrame:
    records, unit = list(_json_values(text)), "line"
    top = records[0][1]
    if len(records) == 1 and isinstance(top, dict) and not one_per_line:
        lists = _record_lists(top)
        if len(lists) != 1:
            found = f"several lists of records ({listing(lists)})" if lists else "no list of records"
            raise BadInput(f'The JSON has {found}. Save one list of objects (in pandas: orient="records").')
        [top] = lists.values()
    if len(records) == 1 and isinstance(top, list):
        records, unit = list(enumerate(top, 1)), "record"
    for number, record in records:
        if not isinstance(record, dict | None):
            raise BadInput(
                f"At {unit} {number}, {quoted(cell_text(record))} is not an object. "
                'Write each record as {"name": value, ...}.'
            )
    return _read_records(((number, record.items()) for number, record in records if record), columns, unit)


def _read_frame(frame: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    check_cells(*frame.shape)
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)
    header = [".".join(filter(None, map(cell_text, name if isinstance(name, tuple) else [name]))) for name in frame]
    # Through .array, a float32 0.1 stays 0.1 and doesn't widen to 0.10000000149.
    rows = enumerate(zip(*(column.array for _, column in frame.items()), strict=True), 1)
    if len(set(header)) < len(header):  # Records can't hold one name twice.
        return build_table(header, {n: list(map(cell_text, row)) for n, row in rows}, columns, "row")
    return _read_records(((n, zip(header, row, strict=True)) for n, row in rows), columns, "row")


def _flatten(
    fields: Iterable[tuple[Any, Any]], prefix: str, wanted: Callable[[str], bool]
) -> Iterator[tuple[str, str]]:
    for key, value in fields:
        path = prefix + str(key).strip()
        nested = isinstance(value, NESTED)
        if not nested or wanted(path):
            yield path, cell_text(value)
        if nested:
            yield from _flatten(value.items() if isinstance(value, dict) else enumerate(value), path + ".", wanted)


def _read_records(
    records: Iterable[tuple[int, Iterable[tuple[Any, Any]]]], columns: Sequence[str], unit: str
) -> pd.DataFrame:
    keys = {fold(column) for column in columns}
    wanted = cache(lambda path: fold(path) in keys)
    paths: dict[str, str] = {}
    flat: dict[int, dict[str, str]] = {}
    for number, fields in records:
        row = flat[number] = {}
        for path, text in _flatten(fields, "", wanted):
            if row.setdefault(path, text) != text:
                raise BadInput(f"At {unit} {number}, two fields have the path {quoted(path)}. Rename one.")
        paths.update(row)
        check_cells(len(flat), len(paths))
    rows = {number: [row.get(path, "") for path in paths] for number, row in flat.items()}
    return build_table(list(paths), rows, columns, unit)

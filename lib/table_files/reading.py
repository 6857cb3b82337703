"""This module opens, unpacks and decodes a user's file, and passes it to the reader for its format."""

import bz2
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from io import BytesIO, TextIOWrapper
from pathlib import Path
from types import ModuleType
from typing import TextIO

import chardet
import pandas as pd

from ..errors import BadInput
from .cells import MAX_BYTES, check_size, list_names
from .delimited import read_delimited
from .json_files import read_json
from .records import decode_json_cells, read_frame
from .workbooks import open_workbook

# A file's format is recognised by its first bytes. An .xlsx workbook is a zip archive.
_ZIP_START = b"PK\x03\x04"
_OLD_EXCEL_START = b"\xd0\xcf\x11\xe0"
_COMPRESSION_BY_START: dict[bytes, ModuleType] = {b"\x1f\x8b": gzip, b"BZh": bz2, b"\xfd7zXZ": lzma}

_UNICODE_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_ESCAPE_ENCODINGS = ["iso2022_jp_2", "iso2022_kr"]  # these use only ASCII bytes
_CODE_PAGES = ["cp850", "cp866", "cp874", "cp932", "cp949", *(f"cp{n}" for n in range(1250, 1259))]
_CODE_PAGES += ["big5hkscs", "euc_jis_2004", "gb18030", "iso8859-2", "koi8-r", "mac-roman"]
_CHARDET_SAMPLE_BYTES = 16_384  # chardet tells code pages apart by this much of the start of a file
_ENCODING_ADVICE = (
    "Name its encoding, as in encoding='cp1252' or 'shift_jis', or save it as UTF-8 (in Excel: CSV UTF-8)."
)

_MARKDOWN_FENCE = re.compile(rb"(?P<leading>\s*)```\w* *(?P<content>\r?\n.*\n)```\s*", re.DOTALL)


def read_table(
    source: str | Path | pd.DataFrame,
    columns: Sequence[str] = (),
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    objects: Sequence[str] = (),
) -> pd.DataFrame:
    """Read these `columns` of a file or a DataFrame, or all columns if none are given.

    Each cell is stripped text, with "" for a missing value. In the columns that `objects` names, lists and dicts stay
    as they are. Column names are matched whatever their letter case and stray spaces, and are returned as requested.
    `sheet` names a workbook's sheet or, in a JSON file, the dotted path of a list of records.

    The index numbers the rows as the file does, and is named "line", "row" or "record" accordingly. `attrs["notes"]`
    holds anything that the user should be told about how the file was read.
    """
    if isinstance(source, pd.DataFrame):
        return read_frame(source, columns, objects)
    with _open_file(source) as (name, data):
        if data.startswith(_ZIP_START):
            with open_workbook(data) as workbook:
                return decode_json_cells(workbook.read_table(columns, sheet), objects)
        used_encoding = encoding or _detect_encoding(data)
        open_text = partial(_open_text, _strip_markdown_fence(data), used_encoding)
        suffix = Path(re.sub(r"\.(gz|bz2|xz)$", "", name.lower())).suffix
        try:
            if _is_json(suffix, open_text()):
                one_per_line = suffix in (".jsonl", ".ndjson")
                table = read_json(open_text().read(), columns, objects, sheet, one_per_line=one_per_line)
            else:
                table = decode_json_cells(read_delimited(open_text, columns), objects)
        except UnicodeError as error:
            readable_start = data.decode(used_encoding, "replace").partition("\ufffd")[0]
            line = readable_start.count("\n") + 1
            raise BadInput(f"The text on line {line} is not {used_encoding}. {_ENCODING_ADVICE}") from error
    if not encoding and not used_encoding.startswith("utf-8"):
        table.attrs["notes"] = [f"{name} was read as {used_encoding}. If its letters look wrong, give encoding=."]
    return table


def sheet_names(path: str | Path) -> list[str]:
    """Return the names of a workbook's visible sheets, those most like a table first. Other files have none."""
    with _open_file(path) as (_, data):
        if not data.startswith(_ZIP_START):
            return []
        with open_workbook(data) as workbook:
            return list(workbook.first_rows_by_sheet())


@contextmanager
def _open_file(source: object) -> Iterator[tuple[str, bytes]]:
    """Yield the file's name and its unpacked bytes. Any BadInput raised meanwhile gets the path put in front."""
    if not isinstance(source, str | Path):
        raise BadInput(f"Give the path of a file or a pandas DataFrame, not a {type(source).__name__}.")
    path = Path(source).expanduser()
    name = path.name
    try:
        if path.is_dir():
            raise BadInput("This is a folder. Give the path of one file in it.")
        if not path.is_file():
            raise BadInput(f"There is no such file. Check the path; the current folder is {Path.cwd()}.")
        check_size(path.stat().st_size, "The file")
        name, data = _unpack(name, path.read_bytes())
        if not data or data.isspace():
            raise BadInput("The file is empty. Export it again.")
        if data.startswith(_OLD_EXCEL_START) or name.lower().endswith(".xls"):
            raise BadInput("This is an old (.xls) or encrypted workbook. Save it as .xlsx, with no password.")
        yield name, data
    except BadInput as error:
        if name != path.name:  # the file came out of a zip archive
            raise BadInput(f"{source}: This zip archive holds {name!r}. {error}") from error
        raise BadInput(f"{source}: {error}") from error
    except OSError as error:
        raise BadInput(
            f"{source}: The file can't be opened ({error.strerror}). Check its path and permissions."
        ) from error
    except RecursionError as error:
        raise BadInput(f"{source}: The JSON is nested too deeply. Keep only the fields you need.") from error


def _unpack(name: str, data: bytes) -> tuple[str, bytes]:
    """Return the name and bytes of the file inside a zip archive or a compressed file. A workbook is left packed."""
    most_bytes = MAX_BYTES + 1  # just enough to see that the limit is exceeded
    try:
        if data.startswith(_ZIP_START):
            archive = zipfile.ZipFile(BytesIO(data))
            if "xl/workbook.xml" not in archive.namelist():
                name = _only_file_in(archive)
                data = archive.open(name).read(most_bytes)
        for start, compression in _COMPRESSION_BY_START.items():
            if data.startswith(start):
                data = compression.open(BytesIO(data)).read(most_bytes)
    except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise BadInput(
            f"The file is damaged or encrypted, and can't be unpacked ({error}). Export it again."
        ) from error
    check_size(len(data), "Unpacked, the file")
    return name, data


def _only_file_in(archive: zipfile.ZipFile) -> str:
    files = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
    if len(files) != 1:
        raise BadInput(f"This is a zip archive of {list_names(files, 3)}. Unpack it, and give the path of one table.")
    return files[0]


def _detect_encoding(data: bytes) -> str:
    """Return the encoding that chardet finds, or raise BadInput if its guess can't be trusted."""
    guess = chardet.detect(
        data,
        max_bytes=len(data),
        include_encodings=_UNICODE_ENCODINGS + _ESCAPE_ENCODINGS + _CODE_PAGES,
        compat_names=False,
        no_match_encoding=None,
    )
    encoding, confidence = guess["encoding"], guess["confidence"]
    if encoding is None and confidence:  # this is how chardet reports binary data
        raise BadInput("This is a binary file. Save the table as CSV, .xlsx or JSON. If it is text, give encoding=.")
    # English and plain ASCII are the same in every code page, so a guess from them says nothing about other letters.
    unfounded = encoding in _CODE_PAGES and (guess["language"] == "en" or data[:_CHARDET_SAMPLE_BYTES].isascii())
    if encoding is None or confidence < chardet.MINIMUM_THRESHOLD or unfounded:
        if data.isascii():  # control characters, such as a log's colour codes, can make chardet unsure
            return "utf-8"
        raise BadInput(f"The file is not UTF-8, and its encoding can't be detected reliably. {_ENCODING_ADVICE}")
    return "utf-8" if encoding == "ascii" else encoding


def _strip_markdown_fence(data: bytes) -> bytes:
    """Remove the ``` lines around a table that was pasted from a chat, without changing the line numbers."""
    match = _MARKDOWN_FENCE.fullmatch(data)
    return match["leading"] + match["content"] if match else data


def _is_json(suffix: str, text: TextIO) -> bool:
    """Decide by the file's suffix if that is clear, and otherwise by whether the text starts with a bracket."""
    if "json" in suffix:
        return True
    if suffix in (".csv", ".tsv"):
        return False
    return text.read(1000).lstrip().startswith(("[", "{"))


def _open_text(data: bytes, encoding: str) -> TextIO:
    """Open the bytes as text, after any byte order mark.

    They are decoded as they are read, because a single emoji makes a whole Python string take four bytes a character.
    """
    try:
        text = TextIOWrapper(BytesIO(data), encoding)
    except LookupError:
        raise BadInput(f"There is no encoding {encoding!r}. Give one such as 'cp1251' or 'shift_jis'.") from None
    if text.read(1) != "\ufeff":
        text.seek(0)
    return text

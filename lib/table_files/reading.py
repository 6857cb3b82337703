"""Read a user's table, however it was saved, into cells of text."""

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
from typing import Any, TextIO

import chardet
import pandas as pd

from ..errors import BadInput
from .cells import MAX_BYTES, check_bytes, listing
from .grids import read_delimited
from .nested import decoded, read_frame, read_json
from .workbooks import opened

_ZIP = b"PK\x03\x04"
_PACKED: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZh": bz2, b"\xfd7zXZ": lzma}
_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_ESCAPED = ["iso2022_jp_2", "iso2022_kr"]  # which are all ASCII bytes
_CODE_PAGES = ["cp850", "cp866", "cp874", "cp932", "cp949", *(f"cp{n}" for n in range(1250, 1259))]
_CODE_PAGES += ["big5hkscs", "euc_jis_2004", "gb18030", "iso8859-2", "koi8-r", "mac-roman"]
_JUDGED = 16_384  # chardet tells code pages apart by so many bytes at the start
_FENCED = re.compile(rb"(\s*)```\w* *(\r?\n.*\n)```\s*", re.DOTALL)
_NAME_IT = "Name its encoding, as in encoding='cp1252' or 'shift_jis', or save it as UTF-8 (in Excel: CSV UTF-8)."


def read_table(
    source: str | Path | pd.DataFrame,
    columns: Sequence[str] = (),
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    objects: Sequence[str] = (),
) -> pd.DataFrame:
    """These `columns` of a file or DataFrame, or else all, as stripped text, with "" where a value is missing.

    They are matched ignoring case and stray spaces, and come back spelled as requested. In those also named in
    `objects`, lists and dicts stay as they are. The index numbers the rows as the file does, and its name says how:
    "line", "row" or "record". `attrs["notes"]` holds what a report should say about the reading.
    """
    if isinstance(source, pd.DataFrame):
        return read_frame(source, columns, objects)
    with _opening(source) as (name, data):
        if data.startswith(_ZIP):
            with opened(data) as book:
                return decoded(book.table(columns, sheet), objects)
        chosen = encoding or _encoding(data)
        text = partial(_text, fenced[1] + fenced[2] if (fenced := _FENCED.fullmatch(data)) else data, chosen)
        kind = Path(re.sub(r"\.(gz|bz2|xz)$", "", name.lower())).suffix
        try:
            if "json" in kind or (kind not in (".csv", ".tsv") and re.match(r"\s*[\[{]", text().read(1000))):
                table = read_json(text().read(), columns, objects, sheet, one_per_line=kind in (".jsonl", ".ndjson"))
            else:
                table = decoded(read_delimited(text, columns), objects)
        except UnicodeError as error:
            line = data.decode(chosen, "replace").partition("\ufffd")[0].count("\n") + 1
            raise BadInput(f"The text on line {line} is not {chosen}. {_NAME_IT}") from error
    if not encoding and not chosen.startswith("utf-8"):
        table.attrs["notes"] = [f"{name} was read as {chosen}. If its letters look wrong, give encoding=."]
    return table


def sheets(path: str | Path) -> list[str]:
    """The visible sheets of a workbook, those most like a table first. Other files have none."""
    with _opening(path) as (_, data):
        if not data.startswith(_ZIP):
            return []
        with opened(data) as book:
            return list(book.tops())


@contextmanager
def _opening(source: object) -> Iterator[tuple[str, bytes]]:
    """The file's name and its bytes, unpacked. Whatever goes wrong while they are read is given the path."""
    if not isinstance(source, str | Path):
        raise BadInput(f"Give the path of a file or a pandas DataFrame, not a {type(source).__name__}.")
    path = Path(source).expanduser()
    name = path.name
    try:
        if path.is_dir():
            raise BadInput("This is a folder. Give the path of one file in it.")
        if not path.is_file():
            raise BadInput(f"There is no such file. Check the path; the current folder is {Path.cwd()}.")
        check_bytes(path.stat().st_size, "The file")
        name, data = _unpacked(name, path.read_bytes())
        if not data or data.isspace():
            raise BadInput("The file is empty. Export it again.")
        if data.startswith(b"\xd0\xcf\x11\xe0") or name.lower().endswith(".xls"):
            raise BadInput("This is an old (.xls) or encrypted workbook. Save it as .xlsx, with no password.")
        yield name, data
    except BadInput as error:
        inside = "" if name == path.name else f"This zip archive holds {name!r}. "
        raise BadInput(f"{source}: {inside}{error}") from error
    except OSError as error:
        raise BadInput(f"{source}: Can't open it ({error.strerror}). Check the path and access.") from error
    except RecursionError as error:
        raise BadInput(f"{source}: The JSON is nested too deeply. Keep only the fields you need.") from error


def _unpacked(name: str, data: bytes) -> tuple[str, bytes]:
    try:
        if data.startswith(_ZIP) and "xl/workbook.xml" not in (archive := zipfile.ZipFile(BytesIO(data))).namelist():
            files = [part for part in archive.namelist() if not part.endswith("/") and "__MACOSX" not in part]
            if len(files) != 1:
                raise BadInput(f"This is a zip archive of {listing(files, 3)}. Unpack it, and give one table in it.")
            name, data = files[0], archive.open(files[0]).read(MAX_BYTES + 1)
        for start, packer in _PACKED.items():
            if data.startswith(start):
                data = packer.open(BytesIO(data)).read(MAX_BYTES + 1)
    except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise BadInput(f"It is damaged or encrypted, and can't be unpacked ({error}). Export it again.") from error
    check_bytes(len(data), "Unpacked, the file")
    return name, data


def _encoding(data: bytes) -> str:
    found = chardet.detect(
        data,
        max_bytes=len(data),
        include_encodings=_UNICODE + _ESCAPED + _CODE_PAGES,
        compat_names=False,
        no_match_encoding=None,
    )
    encoding, confidence = found["encoding"], found["confidence"]
    if encoding is None and confidence:
        raise BadInput("This is a binary file. Save the table as CSV, .xlsx or JSON; if it is text, give encoding=.")
    # English and plain ASCII are the same in every code page, so a guess from them says nothing about other letters.
    baseless = encoding in _CODE_PAGES and (found["language"] == "en" or data[:_JUDGED].isascii())
    if encoding is None or confidence < chardet.MINIMUM_THRESHOLD or baseless:
        if data.isascii():  # with control characters, such as a log's colour codes
            return "utf-8"
        raise BadInput(f"It is not UTF-8, and its letters don't show for sure what it is. {_NAME_IT}")
    return "utf-8" if encoding == "ascii" else encoding


def _text(data: bytes, encoding: str) -> TextIO:
    """Decoded as it is read, since one emoji makes the whole text take four bytes a character."""
    try:
        text = TextIOWrapper(BytesIO(data), encoding)
    except LookupError:
        raise BadInput(f"There is no encoding {encoding!r}. Give one such as 'cp1251' or 'shift_jis'.") from None
    if text.read(1) != "\ufeff":
        text.seek(0)
    return text

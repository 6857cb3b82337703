"""This module writes an export into a folder without harming the user's own files there.

A ledger in the folder records the hash of each file that an export wrote. A file may be replaced only while it still
has that hash. Once it has been edited, it is the user's.
"""

import hashlib
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..errors import BadInput
from ..io.atomic import PARTIAL_PREFIX, atomic_write
from ..io.messages import print_message
from .names import join_with_and

LEDGER = ".rewardflip-export"  # each line is a hash, two spaces and a file's name, as sha256sum prints them
_NAME_STARTS_AT = 66  # in a line of the ledger
# SQLite keeps these files beside a database that is in use, even while the database's own bytes are unchanged.
_JOURNAL_ENDINGS = ("-wal", "-shm", "-journal")
_VERSION_0_1_TABLES = (
    "verdicts",
    "formats",
    "differences",
    "accuracy",
    "sensitivity",
    "behaviour",
    "readability",
    "seeds_for_precision",
)


class _EarlierExport(NamedTuple):
    """This is what an earlier export left in a folder."""

    ledger_lines: list[str]
    unchanged_files: list[str]  # these still match the ledger
    unrecorded_files: list[str]  # these come from version 0.1, which kept no ledger


def write_atomically(path: Path, content: str | bytes) -> None:
    """Write one file, making its folder if need be. If that fails, any earlier file is left as it was."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _write(path, _to_bytes(content))
    except OSError as error:
        raise BadInput(f"Can't write {path}: {error.strerror or error}.") from None


def replace_export(folder: Path, files: Mapping[str, str | bytes]) -> None:
    """Replace the folder's earlier export with these files. If that fails, the earlier export is left as it was."""
    contents = {name: _to_bytes(content) for name, content in files.items()}
    staging = folder / PARTIAL_PREFIX  # every file is written here before any is moved into place
    try:
        shutil.rmtree(staging, ignore_errors=True)  # an export that was killed may have left it behind
        for side in ("new", "old"):
            (staging / side / "tables").mkdir(parents=True)
        for name, content in contents.items():
            _write(staging / "new" / name, content)
        _move_into_place(folder, staging, contents)
    except OSError as error:
        raise BadInput(f"Can't write to the folder {folder}: {error.strerror or error}.") from None
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def user_files_in_the_way(folder: Path, names: Iterable[str]) -> list[str]:
    """List the user's own files that writing files of these names would replace."""
    try:
        earlier = _find_earlier_export(folder)
    except OSError as error:
        raise BadInput(f"Can't read the folder {folder}: {error.strerror or error}.") from None
    replaceable = {*earlier.unchanged_files, *earlier.unrecorded_files}
    affected = [name + ending for name in names for ending in ("", *_JOURNAL_ENDINGS)]
    return [name for name in affected if os.path.lexists(folder / name) and name not in replaceable]


def refuse_to_overwrite(folder: Path, names: Iterable[str]) -> None:
    """Raise `BadInput` if writing files of these names would replace any of the user's own."""
    if users_files := user_files_in_the_way(folder, names):
        raise BadInput(
            f"Nothing was exported, because that would replace files in {folder} that you have made, have edited or "
            f"are using: {join_with_and(users_files)}. Move or rename them, or export to another folder."
        )


def _to_bytes(content: str | bytes) -> bytes:
    return content if isinstance(content, bytes) else content.encode(errors="backslashreplace")


def _write(path: Path, content: bytes) -> None:
    with atomic_write(path) as file:
        file.write(content)


def _write_ledger(path: Path, lines: Iterable[str]) -> None:
    _write(path, _to_bytes("\n".join(dict.fromkeys(lines)) + "\n"))


def _find_earlier_export(folder: Path) -> _EarlierExport:
    lines = _read_if_present(folder / LEDGER).splitlines()
    unchanged = list(dict.fromkeys(line[_NAME_STARTS_AT:] for line in lines if _is_unchanged(folder, line)))
    unrecorded = [] if unchanged else _version_0_1_files(folder)
    return _EarlierExport(lines, unchanged, unrecorded)


def _move_into_place(folder: Path, staging: Path, files: Mapping[str, bytes]) -> None:
    """Move the earlier export out of the folder and the staged files into it, and then update the ledger."""
    refuse_to_overwrite(folder, files)
    earlier = _find_earlier_export(folder)
    new_lines = [_ledger_line(name, content) for name, content in files.items()]
    _write_ledger(staging / LEDGER, new_lines)
    # While the files move, the ledger lists both exports, so that a retry after a kill can replace either one's files.
    _write_ledger(folder / LEDGER, [*earlier.ledger_lines, *new_lines])

    # Unrecorded files may have been edited, so they are kept.
    backup = folder / f"earlier-export-{uuid.uuid4().hex[:8]}"
    moves = [(folder / name, backup / name) for name in earlier.unrecorded_files]
    moves += [(folder / name, staging / "old" / name) for name in earlier.unchanged_files]
    moves += [(staging / "new" / name, folder / name) for name in files]
    try:
        _move_all_or_none(moves)
    finally:
        for possibly_empty in (folder / "tables", backup / "tables", backup):
            with suppress(OSError):  # it isn't empty, or was never made
                possibly_empty.rmdir()
    (staging / LEDGER).replace(folder / LEDGER)
    if earlier.unrecorded_files:
        print_message(
            f"This folder held an export from an earlier version of rewardflip. It has been moved to {backup}."
        )


def _move_all_or_none(moves: Sequence[tuple[Path, Path]]) -> None:
    """Move each file from its source to its target. After a failure or an interrupt, move them all back."""
    started = []
    try:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            started.append((source, target))
            source.replace(target)
    except BaseException:
        for source, target in reversed(started):
            if not source.exists():
                target.replace(source)
        raise


def _ledger_line(name: str, content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()}  {name}"


def _is_unchanged(folder: Path, ledger_line: str) -> bool:
    """Say whether the file that a line of the ledger names is still as the export wrote it, and not in use."""
    name = ledger_line[_NAME_STARTS_AT:]
    if not re.fullmatch(r"(tables/)?\w+\.\w+", name) or not (folder / name).is_file():
        return False
    if any(os.path.lexists(folder / (name + ending)) for ending in _JOURNAL_ENDINGS):
        return False
    return _ledger_line(name, (folder / name).read_bytes()) == ledger_line


def _version_0_1_files(folder: Path) -> list[str]:
    """List the files of an export by version 0.1. Its page's title identifies it, and its captions name its figures."""
    if "<title>Flip test report</title>" not in _read_if_present(folder / "report.html"):
        return []
    figures = re.findall(r"^\*\*([a-z_]+)\.\*\*", _read_if_present(folder / "captions.md"), re.MULTILINE)
    names = ["report.html", "report.json", "captions.md", "methods.md", "tables/metrics.csv"]
    names += [f"{figure}.{extension}" for figure in figures for extension in ("png", "svg", "pdf", "csv")]
    names += [f"tables/{table}.{extension}" for table in _VERSION_0_1_TABLES for extension in ("md", "tex")]
    return [name for name in names if (folder / name).is_file()]


def _read_if_present(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""

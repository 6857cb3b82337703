"""Writing an export into a folder without harming anything else that is there."""

import hashlib
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ..errors import BadInput
from ..io.atomic import PARTIAL, replacing
from ..io.messages import say
from .names import listed

LEDGER = ".rewardflip-export"  # a line for each file that we wrote, as sha256sum prints it
_JOURNALS = (
    "-wal",
    "-shm",
    "-journal",
)  # SQLite keeps these beside a database, whose own bytes may not have changed yet


def write_whole(path: Path, content: str | bytes) -> None:
    """Writes one file, and any folder that it lacks. A failure leaves the earlier file as it was."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _write(path, _encoded(content))
    except OSError as error:
        raise BadInput(f"Can't write {path}: {error.strerror or error}.") from None


def replace_export(folder: Path, files: Mapping[str, str | bytes]) -> None:
    """All files are written aside before any is moved in, so a failure leaves the earlier export as it was."""
    encoded = {name: _encoded(content) for name, content in files.items()}
    staging = folder / PARTIAL
    try:
        shutil.rmtree(staging, ignore_errors=True)  # of an export that was killed
        for side in ("new", "old"):
            (staging / side / "tables").mkdir(parents=True)
        for name, content in encoded.items():
            _write(staging / "new" / name, content)
        _move_in(folder, staging, encoded)
    except OSError as error:
        raise BadInput(f"Can't write to the folder {folder}: {error.strerror or error}.") from None
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _encoded(content: str | bytes) -> bytes:
    return content if isinstance(content, bytes) else content.encode(errors="backslashreplace")


def _write(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def in_the_way(folder: Path, names: Iterable[str]) -> list[str]:
    """Names the user's files that writing these would replace."""
    try:
        _, ours, unrecorded = _exported(folder)
    except OSError as error:
        raise BadInput(f"Can't read the folder {folder}: {error.strerror or error}.") from None
    present = [name + ending for name in names for ending in ("", *_JOURNALS)]
    return [name for name in present if os.path.lexists(folder / name) and name not in (*ours, *unrecorded)]


def check_free(folder: Path, names: Iterable[str]) -> None:
    """Refuses to write these files if that would replace any of the user's."""
    if taken := in_the_way(folder, names):
        raise BadInput(
            f"Nothing was exported, since that would replace files in {folder} that are yours, or that you have "
            f"edited or are using: {listed(taken)}. Move or rename them, or export to another folder."
        )


def _exported(folder: Path) -> tuple[list[str], list[str], list[str]]:
    """Gives the ledger's lines, the files that are still as they record, and those of an export that kept none."""
    recorded = _text(folder / LEDGER).splitlines()
    ours = list(dict.fromkeys(line[66:] for line in recorded if _holds(folder, line)))
    return recorded, ours, [] if ours else _of_a_release(folder)


def _move_in(folder: Path, staging: Path, files: Mapping[str, bytes]) -> None:
    """A file is ours only while it holds the very bytes that the ledger records, so an edited one is the user's."""
    check_free(folder, files)
    recorded, ours, unrecorded = _exported(folder)
    lines = [_line(name, content) for name, content in files.items()]
    _write(staging / LEDGER, _encoded("\n".join(lines) + "\n"))
    # While files move, the ledger lists both exports, so that even after a kill each is known as ours.
    _write(folder / LEDGER, _encoded("\n".join(dict.fromkeys([*recorded, *lines])) + "\n"))
    aside = folder / f"earlier-export-{uuid.uuid4().hex[:8]}"  # there is no telling which of those were edited
    moves = [(folder / name, aside / name) for name in unrecorded]
    moves += [(folder / name, staging / "old" / name) for name in ours]
    moves += [(staging / "new" / name, folder / name) for name in files]
    try:
        _move_all(moves)
    finally:
        for emptied in (folder / "tables", aside / "tables", aside):
            with suppress(OSError):  # it holds something, or was never made
                emptied.rmdir()
    (staging / LEDGER).replace(folder / LEDGER)
    if unrecorded:
        say(f"The export that an earlier version left here is now in {aside}.")


def _move_all(moves: Sequence[tuple[Path, Path]]) -> None:
    """After a failure or an interrupt, each file goes back to where it was."""
    begun = []
    try:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            begun.append((source, target))
            source.replace(target)
    except BaseException:
        for source, target in reversed(begun):
            if not source.exists():
                target.replace(source)
        raise


def _line(name: str, content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()}  {name}"


def _holds(folder: Path, line: str) -> bool:
    name = line[66:]
    if not re.fullmatch(r"(tables/)?\w+\.\w+", name) or not (folder / name).is_file():
        return False
    if any(os.path.lexists(folder / (name + ending)) for ending in _JOURNALS):
        return False
    return _line(name, (folder / name).read_bytes()) == line


def _of_a_release(folder: Path) -> list[str]:
    """Version 0.1 kept no ledger. Its export is known by its page, and its captions name the figures that it drew."""
    if "<title>Flip test report</title>" not in _text(folder / "report.html"):
        return []
    figures = re.findall(r"^\*\*([a-z_]+)\.\*\*", _text(folder / "captions.md"), re.MULTILINE)
    tables = "verdicts formats differences accuracy sensitivity behaviour readability seeds_for_precision"
    names = ["report.html", "report.json", "captions.md", "methods.md", "tables/metrics.csv"]
    names += [f"{name}.{kind}" for name in figures for kind in ("png", "svg", "pdf", "csv")]
    names += [f"tables/{name}.{kind}" for name in tables.split() for kind in ("md", "tex")]
    return [name for name in names if (folder / name).is_file()]


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""

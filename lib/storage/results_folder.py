"""A results folder holds small JSON Lines files that are only ever appended to. This module reads and locks it.

`writer` appends to the files. docs/results-format.md shows the layout.
"""

import gzip
import json
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from itertools import chain
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import BadInput, Stopped
from ..io.messages import print_message
from . import lines, migration
from .lines import FORMAT, Line, RunPart

MARKER_FILE = "rewardflip.json"  # marks a results folder, and states its format version
LOCK_FILE = ".lock"
CAP_FILE = "cap.txt"
SPENT_FILE = "spent.txt"  # repeats the total spent, so that losing a file of calls can't free money under the cap

ReadCache = dict[object, list[RunPart]]  # what has been read, by folder, model and the state of the folder's files
_read_cache = ContextVar[ReadCache | None]("read_cache", default=None)


def fingerprint(folder: Path) -> object:
    """Return a hashable value that changes whenever the folder's files of calls do, for use as a cache key."""
    try:
        return tuple(sorted((file.name, file.stat().st_size) for file in os.scandir(folder / "calls")))
    except OSError:  # the folder doesn't exist yet, or else `read` will report what is wrong
        return ()


@contextmanager
def cached_reads() -> Iterator[ReadCache]:
    """Within this block, make `read` go to disk only if the folder has changed. Yield the cache that it fills."""
    cache: ReadCache = {}
    token = _read_cache.set(cache)
    try:
        yield cache
    finally:
        _read_cache.reset(token)


def read(folder: Path | None, model: str | None = None) -> Iterator[RunPart]:
    """Return what each run wrote to the folder, oldest first. With `model`, read only that model's files.

    A damaged line is skipped, so the next run makes its call again.
    """
    if folder is None:
        return iter(())
    cache = _read_cache.get()
    if cache is None:
        return _read_from_disk(folder, model)
    key = (folder, model, fingerprint(folder))
    if key not in cache:
        cache[key] = list(_read_from_disk(folder, model))
    return iter(cache[key])


def call_files(folder: Path) -> list[Path]:
    """Return the folder's files of calls, oldest first."""
    return sorted(path for path in (folder / "calls").glob("[0-9]*") if path.name.endswith((".jsonl", ".jsonl.gz")))


def read_spent(folder: Path | None, parts: Sequence[RunPart]) -> float:
    """Return the dollars that a folder has spent, given the `parts` that could be read from it."""
    spent_in_parts = sum(part.usd for part in parts)
    if folder is not None:
        with suppress(OSError, ValueError):
            return max(spent_in_parts, float((folder / SPENT_FILE).read_text()))
    return spent_in_parts


def read_cap(folder: Path | None, parts: Sequence[RunPart]) -> float | None:
    """Return the last spending cap that a folder was given, or None if it never had one."""
    if folder is None:
        return None
    with suppress(OSError, ValueError):
        return float((folder / CAP_FILE).read_text())
    # Without that file, the headers of the runs still record the cap.
    return next((part.header.cap for part in reversed(parts) if part.header.cap is not None), None)


def save_cap(folder: Path | None, usd: float | None) -> None:
    """Save a spending cap, so that it also applies to later runs. With no cap given, leave the saved one in place."""
    if folder and usd is not None:
        with stop_on_write_error(folder):
            (folder / CAP_FILE).write_text(f"{usd}\n")


@contextmanager
def locked(folder: Path | None) -> Iterator[None]:
    """Create the folder if needed, and keep other runs out of it until the block ends."""
    if folder is None:
        yield
        return
    _check_format_version(folder)  # a folder of a newer format must be left untouched
    with ExitStack() as stack:
        try:
            (folder / "calls").mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(folder / LOCK_FILE, timeout=0))
            (folder / MARKER_FILE).write_text(json.dumps(lines.MARKER_LINE) + "\n")
        except Timeout:
            raise BadInput(f"Another run is using {folder}. Wait for it to end, or choose another folder.") from None
        except OSError as error:
            raise BadInput(f"Can't write to the folder {folder}: {error.strerror or error}.") from None
        yield


@contextmanager
def stop_on_write_error(folder: Path) -> Iterator[None]:
    """Turn a failure to write to the folder into a Stopped error that says what to do."""
    try:
        yield
    except (FileNotFoundError, NotADirectoryError):
        raise Stopped(
            f"The folder {folder} is gone: it was moved, deleted or unmounted. Run again with its new path."
        ) from None
    except OSError as error:
        raise Stopped(
            f"Can't save to {folder}: {error.strerror or error}. Fix that, or free some space there, and run again."
        ) from None


class _JsonLinesFile:
    """A _JsonLinesFile reads the JSON objects of one file, and records whether any part of it was unreadable."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.damaged = False

    def read_lines(self) -> Iterator[Line]:
        """Yield each readable line. An incomplete last line isn't damage, because any killed run can leave one."""
        try:
            with gzip.open(self.path) if self.path.suffix == ".gz" else self.path.open("rb") as file:
                for raw in file:
                    try:
                        line = json.loads(raw)
                    except ValueError:
                        line = None
                    if isinstance(line, dict):
                        yield line
                    elif raw.strip() and raw.endswith(b"\n"):
                        self.damaged = True
        except (EOFError, gzip.BadGzipFile, zlib.error):
            self.damaged = True
        except OSError as error:
            raise BadInput(f"Can't read {self.path}: {error.strerror or error}.") from None


def _read_from_disk(folder: Path, model: str | None) -> Iterator[RunPart]:
    _check_format_version(folder)
    for path in call_files(folder):
        file = _JsonLinesFile(path)
        remaining_lines = file.read_lines()
        first_line = next(remaining_lines, {})
        version = lines.format_version(first_line)
        if model and version and lines.model_name(first_line) != model:
            continue
        if version == FORMAT:
            yield from lines.read_parts(chain([first_line], remaining_lines))
        elif version:
            yield from lines.read_parts(migration.upgrade_lines(first_line, remaining_lines))
        elif first_line or path.stat().st_size == 0:  # the header is lost
            file.damaged = True
        if file.damaged:
            print_message(f"{path.name} is damaged, so some of its calls can't be used. Run again to replace them.")


def _check_format_version(folder: Path) -> None:
    """Raise BadInput if the marker file, or the header of any file of calls, states a newer format."""
    headers = [next(_JsonLinesFile(path).read_lines(), {}) for path in call_files(folder)]
    with suppress(OSError, ValueError):  # a damaged marker does no harm, since every file repeats the version
        headers.append(json.loads((folder / MARKER_FILE).read_bytes()))
    for version in map(lines.format_version, headers):
        if version is not None and version not in range(1, FORMAT + 1):
            raise BadInput(
                f"{folder} holds results of format {version}, but this version of rewardflip only reads formats up to "
                f"{FORMAT}. Upgrade rewardflip. Nothing in the folder was changed."
            )

"""A results folder: small JSON Lines files that are only ever added to. docs/results-format.md has the layout."""

import gzip
import json
import os
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from itertools import chain
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import BadInput, Stopped
from ..io.messages import say
from ..schema.calls import Call
from ..schema.rows import Header
from . import lines, migration
from .lines import FORMAT, Line, Part

MARKER = "rewardflip.json"
SPENT = "spent.txt"  # repeats the sum of all bookings, so that a lost file of calls can't lift the cap
CAP = "cap.txt"
# A mounted Drive uploads a file only once it has stopped changing, so each is left alone soon.
PART_BYTES = 1_000_000
PART_SECONDS = 30.0

Readings = dict[object, list[Part]]
_readings = ContextVar[Readings | None]("readings", default=None)


def contents(folder: Path) -> object:
    """Changes whenever the folder's calls do."""
    try:
        return tuple(sorted((file.name, file.stat().st_size) for file in os.scandir(folder / "calls")))
    except OSError:  # it isn't there yet, or `read` will say what is wrong
        return ()


@contextmanager
def reading_once() -> Iterator[Readings]:
    """Within this, a folder is read again only if it has changed. It gives all that has been read."""
    readings: Readings = {}
    token = _readings.set(readings)
    try:
        yield readings
    finally:
        _readings.reset(token)


def read(folder: Path | None, model: str | None = None) -> Iterator[Part]:
    """Reads all files, or those of one model, oldest first. A torn line is skipped, so the next run asks again."""
    if folder is None:
        return iter(())
    if (readings := _readings.get()) is None:
        return _read(folder, model)
    if (key := (folder, model, contents(folder))) not in readings:
        readings[key] = list(_read(folder, model))
    return iter(readings[key])


def _read(folder: Path, model: str | None) -> Iterator[Part]:
    _check_format(folder)
    for path in _files(folder):
        damaged: list[bytes] = []
        rest = _lines(path, damaged)
        first = next(rest, {})
        if model and lines.version_of(first) and lines.model_of(first) != model:
            continue
        if lines.version_of(first) == FORMAT:
            yield from lines.read_parts(chain([first], rest))
        elif lines.version_of(first):
            yield from lines.read_parts(migration.upgraded(first, rest))
        elif first or not path.stat().st_size:
            damaged.append(b"")
        if damaged:
            say(f"{path.name} is damaged, so some of its calls can't be used. Run again to replace them.")


def spent(folder: Path | None, booked: float) -> float:
    """The dollars that a folder has spent, given the sum of the bookings that could be read."""
    with suppress(OSError, ValueError):
        return max(booked, float((folder / SPENT).read_text())) if folder else booked
    return booked


def cap(folder: Path | None, parts: Sequence[Part]) -> float | None:
    """The last cap that a folder was given."""
    with suppress(OSError, ValueError):
        return float((folder / CAP).read_text()) if folder else None
    return next((part.header.cap for part in reversed(parts) if part.header.cap is not None), None)


def keep_cap(folder: Path | None, usd: float | None) -> None:
    if folder and usd is not None:
        with _explained(folder):
            (folder / CAP).write_text(f"{usd}\n")


@contextmanager
def locked(folder: Path | None) -> Iterator[None]:
    """Makes the folder, and keeps other runs out of it."""
    if folder is None:
        yield
        return
    _check_format(folder)  # before anything is touched
    with ExitStack() as held:
        try:
            (folder / "calls").mkdir(parents=True, exist_ok=True)
            held.enter_context(FileLock(folder / ".lock", timeout=0))
            (folder / MARKER).write_text(json.dumps(lines.MARKER_LINE) + "\n")
        except Timeout:
            raise BadInput(f"Another run is using {folder}. Wait for it, or choose another folder.") from None
        except OSError as error:
            raise BadInput(f"Can't write to the folder {folder}: {error.strerror or error}.") from None
        yield


class Writer:
    """Adds lines to a locked folder, each under the header of its run. With no folder, it writes nothing."""

    def __init__(self, folder: Path | None, spent: float = 0.0) -> None:
        self.folder, self._spent = folder, spent
        self._path: Path | None = None
        self._runs: list[str] = []  # whose headers are in that file
        self._model = ""  # a file holds the runs of one, so that a reader can pass over it
        self._opened, self._size = 0.0, 0
        numbers = [path.name.partition("-")[0] for path in _files(folder)] if folder else []
        self._number = max((int(number) for number in numbers if number.isdigit()), default=0)

    def add(self, header: Header, call: Call) -> None:
        if self.folder:
            self._append(self.folder, header, lines.call_line(call))

    def add_search(self, header: Header, manifest: Line) -> None:
        if self.folder:
            self._append(self.folder, header, lines.search_line(manifest))

    def book(self, header: Header, usd: float) -> None:
        """Even no dollars put the run's header on record."""
        if not self.folder:
            return
        self._append(self.folder, header, lines.booking_line(usd))
        self._spent += usd
        # Overwritten in place at a fixed width, so that a kill can't leave it empty.
        path = self.folder / SPENT
        with _explained(self.folder), path.open("r+b" if path.exists() else "wb") as file:
            file.write(f"{self._spent:24.12f}\n".encode())

    def _append(self, folder: Path, header: Header, line: Line) -> None:
        path, written = self._path, ""
        full = self._size > PART_BYTES or time.monotonic() - self._opened > PART_SECONDS
        if path is None or full or header.card.name != self._model or not path.exists():
            self._model = header.card.name
            self._number += 1
            path = folder / "calls" / f"{self._number:06}-{header.run}.jsonl"
            self._opened, self._size, self._runs = time.monotonic(), 0, []
        if header.run not in self._runs:
            self._runs.append(header.run)
            written = json.dumps(lines.header_line(header)) + "\n"
        line = line if header.run == self._runs[0] else lines.of_run(line, header.run)
        written += json.dumps(line, separators=(",", ":")) + "\n"
        self._path = None  # never write after half a line
        with _explained(folder), path.open("ab") as file:
            self._size += file.write(written.encode())
        self._path = path


@contextmanager
def _explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, NotADirectoryError):
        raise Stopped(
            f"The folder {folder} is gone: it was moved, deleted or unmounted. Run again with its new place."
        ) from None
    except OSError as error:
        raise Stopped(f"Can't save to {folder}: {error.strerror or error}. Mend that, or make room there.") from None


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in (folder / "calls").glob("[0-9]*") if path.name.endswith((".jsonl", ".jsonl.gz")))


def _lines(path: Path, damaged: list[bytes]) -> Iterator[Line]:
    """Adds to `damaged` what can't be read, except a torn last line, which any kill can leave."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            for written in file:
                try:
                    line = json.loads(written)
                except ValueError:
                    line = None
                if isinstance(line, dict):
                    yield line
                elif written.strip() and written.endswith(b"\n"):
                    damaged.append(written)
    except (EOFError, gzip.BadGzipFile, zlib.error):
        damaged.append(b"")
    except OSError as error:
        raise BadInput(f"Can't read {path}: {error.strerror or error}.") from None


def _check_format(folder: Path) -> None:
    firsts = [next(_lines(path, []), {}) for path in _files(folder)]
    with suppress(OSError, ValueError):  # every file repeats the version
        firsts.append(json.loads((folder / MARKER).read_bytes()))
    for version in map(lines.version_of, firsts):
        if version not in (None, *range(1, FORMAT + 1)):
            raise BadInput(
                f"{folder} holds results of format {version}, which is newer than this rewardflip reads ({FORMAT}). "
                "Upgrade rewardflip. Nothing was changed."
            )

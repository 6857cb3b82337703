"""A results folder: small JSON Lines files that are only ever added to. docs/results-format.md has the layout."""

import gzip
import json
import secrets
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from ..errors import BadInput, Stopped
from ..notices import say

FORMAT = 1
MARKER = "rewardflip.json"
# A mounted Drive uploads a file only once it has stopped changing, so each is left alone soon.
PART_BYTES = 1_000_000
PART_SECONDS = 30.0

Record = dict[str, Any]


class Part(NamedTuple):
    """One file: the header of the run that wrote it, its rows, and the dollars it booked."""

    header: Record
    rows: list[Record]
    usd: float


def read(folder: Path) -> Iterator[Part]:
    """Oldest first. A torn line is skipped, so the next run simply asks again."""
    with suppress(OSError, json.JSONDecodeError, UnicodeError):  # every file repeats the version
        _check_format(json.loads((folder / MARKER).read_bytes()), folder)
    for path in _files(folder):
        records, damaged = _records(path)
        if records and "format" in records[0]:
            _check_format(records[0], folder)
            rows = [record for record in records[1:] if "experiment" in record]
            yield Part(records[0], rows, sum(record.get("booked", 0) for record in records))
        elif records:
            damaged += len(records)
        if damaged:
            say(f"{path.name} is damaged: {damaged} of its lines can't be used. Run again to replace those calls.")


class Store:
    """Where one run writes. With no folder, the results stay in memory."""

    def __init__(self, folder: str | Path | None) -> None:
        self.folder = None if folder is None else Path(folder).expanduser()
        self._rows: list[Record] = []
        self._header: Record = {}
        self._path: Path | None = None
        self._opened, self._size, self._number = 0.0, 0, 0

    def parts(self) -> Iterator[Part]:
        return read(self.folder) if self.folder else iter([Part(self._header, self._rows, 0)] if self._rows else [])

    @contextmanager
    def writing(self, header: Record) -> Iterator[None]:
        self._header, self._path = {"format": FORMAT, "run": secrets.token_hex(4), **header}, None
        with ExitStack() as held:
            if self.folder:
                for _ in read(self.folder):  # a newer format is refused before anything is touched
                    pass
                try:
                    (self.folder / "calls").mkdir(parents=True, exist_ok=True)
                    held.enter_context(FileLock(self.folder / ".lock", timeout=0))
                    (self.folder / MARKER).write_text(json.dumps({"format": FORMAT}) + "\n")
                except Timeout:
                    raise BadInput(
                        f"Another run is using {self.folder}. Wait for it, or choose another folder."
                    ) from None
                except OSError as error:
                    raise BadInput(f"Can't write to the folder {self.folder}: {error.strerror or error}.") from None
                numbers = (path.name.partition("-")[0] for path in _files(self.folder))
                self._number = max((int(number) for number in numbers if number.isdigit()), default=0)
            yield

    def add(self, record: Record) -> None:
        if not self.folder:
            self._rows += [record] if "experiment" in record else []
            return
        lines = json.dumps(record, separators=(",", ":")) + "\n"
        if self._path is None or self._size > PART_BYTES or time.monotonic() - self._opened > PART_SECONDS:
            self._number += 1
            self._path = self.folder / "calls" / f"{self._number:06}-{self._header['run']}.jsonl"
            self._opened, self._size = time.monotonic(), 0
            lines = json.dumps(self._header) + "\n" + lines
        try:
            with self._path.open("ab") as file:
                self._size += file.write(lines.encode())
        except OSError as error:
            self._path = None  # never write after half a line
            raise Stopped(f"Can't save to {self.folder}: {error.strerror or error}. Make room there.") from None


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in (folder / "calls").glob("[0-9]*") if path.name.endswith((".jsonl", ".jsonl.gz")))


def _records(path: Path) -> tuple[list[Record], int]:
    """And how many lines are damaged, not counting a torn last one, which any kill can leave."""
    records, damaged = [], 0
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            for line in file:
                try:
                    record = json.loads(line)
                except ValueError:
                    record = None
                if isinstance(record, dict):
                    records.append(record)
                elif line.strip() and line.endswith(b"\n"):
                    damaged += 1
    except (EOFError, gzip.BadGzipFile, zlib.error):
        damaged += 1
    except OSError as error:
        raise BadInput(f"Can't read {path}: {error.strerror or error}.") from None
    return records, damaged


def _check_format(header: Any, folder: Path) -> None:
    version = header.get("format", FORMAT) if isinstance(header, dict) else FORMAT
    if version != FORMAT:
        raise BadInput(
            f"{folder} holds results of format {version}, which is newer than this rewardflip reads ({FORMAT}). "
            "Upgrade rewardflip. Nothing was changed."
        )

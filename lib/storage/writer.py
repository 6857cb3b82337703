"""This module appends calls, spending and search manifests to a results folder."""

import json
import time
from pathlib import Path

from ..schema.calls import Call
from ..schema.rows import RunHeader
from . import lines
from .lines import Line
from .results_folder import SPENT_FILE, call_files, stop_on_write_error

# A mounted Google Drive uploads a file only once it has stopped changing, so the writer soon moves on to a new file.
MAX_FILE_BYTES = 1_000_000
MAX_FILE_SECONDS = 30.0


class ResultsWriter:
    """A writer appends lines to a folder that the caller has locked. With no folder, it writes nothing."""

    def __init__(self, folder: Path | None, spent: float = 0.0) -> None:
        self.folder = folder
        self._spent = spent
        self._file_number = _last_file_number(folder) if folder else 0
        # These describe the file that is being appended to.
        self._path: Path | None = None
        self._run_ids: list[str] = []  # the runs whose headers it holds
        self._model_name = ""
        self._started_at = 0.0
        self._size = 0

    def add_call(self, header: RunHeader, call: Call) -> None:
        """Save a call of the run that has this header."""
        if self.folder:
            self._append(self.folder, header, lines.call_line(call))

    def add_search(self, header: RunHeader, manifest: Line) -> None:
        """Save the manifest of a search."""
        if self.folder:
            self._append(self.folder, header, lines.search_line(manifest))

    def add_spending(self, header: RunHeader, usd: float) -> None:
        """Count these dollars against the folder's spending cap. Even an amount of 0 saves the run's header."""
        if not self.folder:
            return
        self._append(self.folder, header, lines.spending_line(usd))
        self._spent += usd
        # The total is overwritten in place at a fixed width, so that a killed run can't leave the file empty.
        path = self.folder / SPENT_FILE
        with stop_on_write_error(self.folder), path.open("r+b" if path.exists() else "wb") as file:
            file.write(f"{self._spent:24.12f}\n".encode())

    def _append(self, folder: Path, header: RunHeader, line: Line) -> None:
        """Write one line, preceded by its run's header if the current file doesn't have that yet."""
        path = self._file_for(folder, header)
        output = ""
        if header.run not in self._run_ids:
            self._run_ids.append(header.run)
            output = json.dumps(lines.header_line(header)) + "\n"
        if header.run != self._run_ids[0]:
            line = lines.tag_with_run(line, header.run)
        output += json.dumps(line, separators=(",", ":")) + "\n"
        # A failed write may leave half a line. The path then stays unset, so that the next line starts a new file.
        self._path = None
        with stop_on_write_error(folder), path.open("ab") as file:
            self._size += file.write(output.encode())
        self._path = path

    def _file_for(self, folder: Path, header: RunHeader) -> Path:
        """Return the current file, or start a new one if the current one can't take this run's next line."""
        is_full = self._size > MAX_FILE_BYTES or time.monotonic() - self._started_at > MAX_FILE_SECONDS
        # Each file holds one model's runs, so that a reader can skip other models' files by their first line.
        same_model = header.model_info.name == self._model_name
        if self._path is not None and same_model and not is_full and self._path.exists():
            return self._path
        self._file_number += 1
        self._run_ids = []
        self._model_name = header.model_info.name
        self._started_at = time.monotonic()
        self._size = 0
        return folder / "calls" / f"{self._file_number:06}-{header.run}.jsonl"


def _last_file_number(folder: Path) -> int:
    prefixes = [path.name.partition("-")[0] for path in call_files(folder)]
    return max((int(prefix) for prefix in prefixes if prefix.isdigit()), default=0)

"""This module reads and writes a store's SQLite file, and turns SQLite's errors into messages for the user.

The file has three tables, which docs/store.md describes: `settings`, `attempts`, and `changes` for later ratings and
erasures. Rows are only ever appended or emptied, for two reasons:

- SQLite then never moves a row to another page, which could leave behind a copy of a text that was to be forgotten.
- A reader can catch up by reading just the rows after the last one that it has seen.
"""

import os
import sqlite3
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from weakref import WeakSet
from zlib import crc32

from ..errors import BadInput, Stopped

APPLICATION_ID = int.from_bytes(b"RFLP")  # marks a SQLite file as one of ours
FORMAT_VERSION = 1
LOCK_TIMEOUT_SECONDS = 60  # how long to wait for another process to finish writing
ROWS_PER_READ = 1000  # a large file is read in batches, so that writers get a turn in between

_SCHEMA = (
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
    "CREATE TABLE settings (id INTEGER PRIMARY KEY, settings BLOB, checksum BLOB)",
    "CREATE TABLE attempts (id INTEGER PRIMARY KEY, attempt BLOB, vector BLOB, checksum BLOB)",
    "CREATE TABLE changes (id INTEGER PRIMARY KEY, attempt_id INTEGER, reward BLOB, checksum BLOB)",
    "CREATE INDEX changes_by_attempt ON changes (attempt_id)",
)
RowValues = tuple[Any, ...]  # a row's values, without its id and its checksum


class Database:
    """A Database is one connection to a store's file. Callers must hold `lock` while they use it."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).resolve()
        self.lock = threading.RLock()
        self.closed = False
        if not os.path.isfile(self.path):
            raise BadInput(f"There is no file at {self.path}. To create one, use Memory.store(past, path=...).")
        self._opened_file = self._file_identity()
        self._process_id = os.getpid()
        with _fork_lock:
            _open_databases.add(self)
        with self.lock, self._translated_errors():
            self._connection = self._connect()

    @classmethod
    def create(cls, path: str | os.PathLike[str], settings: bytes, attempts: Sequence[RowValues]) -> "Database":
        """Create a file that holds these settings and attempts. If anything fails, no file is left behind."""
        try:
            Path(path).touch(exist_ok=False)
        except OSError as error:
            refuse_existing(path)
            message = f"The file {path} can't be created: {error.strerror}."
            if isinstance(error, FileNotFoundError | NotADirectoryError):
                raise BadInput(f"{message} Check that its folder exists.") from None
            raise Stopped(message) from None
        with ExitStack() as undo:
            undo.callback(os.unlink, path)
            database = cls(path)
            undo.callback(database.close)
            with database.lock, database.transaction():
                for statement in _SCHEMA:
                    database._execute(statement)
                database.append("settings", [(settings,)])
                database.append("attempts", attempts)
            undo.pop_all()
        return database

    def read_settings(self) -> bytes:
        """Return the serialised settings, after checking that this is a store's file in a format that can be read."""
        if self._execute("PRAGMA application_id") != [(APPLICATION_ID,)]:
            raise self._not_a_store_error()
        self._check_version()
        [[(settings,)]] = self.read("settings", after=0, last=1)  # one batch, of one row, of one value
        return bytes(settings)

    def _check_version(self) -> None:
        [(version,)] = self._execute("PRAGMA user_version")
        if version > FORMAT_VERSION:
            raise BadInput(
                f"{self.path} was written by a newer release, in format {version}. "
                f"This release reads formats up to {FORMAT_VERSION}, so upgrade rewardflip to open it."
            )

    def check_integrity(self) -> None:
        """Raise `BadInput` if a row is missing or a page is broken. A row's checksum would show neither."""
        for table in ("attempts", "changes"):
            [(row_count, last_id)] = self._execute(f"SELECT count(*), coalesce(max(id), 0) FROM {table}")
            if row_count != last_id:
                raise self._damaged_error()
        if self._execute("PRAGMA quick_check(1)") != [("ok",)]:
            raise self._damaged_error()

    def row_counts(self) -> tuple[int, int]:
        """Return the number of rows in `attempts` and in `changes`, including those that were emptied."""
        query = "SELECT (SELECT max(id) FROM attempts), (SELECT max(id) FROM changes)"
        [(attempts, changes)] = self._execute(query)
        return attempts or 0, changes or 0

    def read(self, table: str, after: int, last: int) -> Iterator[list[RowValues]]:
        """Yield, in batches, the rows whose ids are above `after` and up to `last`. Each row's checksum is verified."""
        for start in range(after, last, ROWS_PER_READ):
            end = min(start + ROWS_PER_READ, last)
            rows = self._execute(f"SELECT * FROM {table} WHERE id > ? AND id <= ? ORDER BY id", start, end)
            in_order = [row[0] for row in rows] == list(range(start + 1, end + 1))
            if not in_order or any(_checksum(row[:-1]) != row[-1] for row in rows):
                raise self._damaged_error()
            yield [row[1:-1] for row in rows]

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Lock out other writers. Everything written inside the block is saved together, or not at all."""
        with self._translated_errors(), self._live_connection():
            self._execute("BEGIN IMMEDIATE")
            self._check_version()  # a newer release may have upgraded the file since it was opened
            yield

    def append(self, table: str, rows: Iterable[RowValues]) -> list[int]:
        """Append rows with the next ids, and return those ids. Call it inside `transaction`."""
        [(last,)] = self._execute(f"SELECT coalesce(max(id), 0) FROM {table}")
        numbered = [(id, *row) for id, row in enumerate(rows, last + 1)]
        for row in numbered:
            values = (*row, _checksum(row))
            placeholders = ", ".join("?" for _ in values)
            self._connection.execute(f"INSERT INTO {table} VALUES ({placeholders})", values)
        return [row[0] for row in numbered]

    def disable_write_ahead_log(self) -> None:
        """Turn off SQLite's write-ahead log, in case another tool turned it on. It would keep a copy of erased rows."""
        self._execute("PRAGMA journal_mode = DELETE")

    def erase(self, ids: Sequence[int]) -> None:
        """Empty these attempts and their ratings. For each, append a change with no reward to tell other readers."""
        for id in ids:
            checksum = _checksum((id, None, None))
            self._execute("UPDATE attempts SET attempt = NULL, vector = NULL, checksum = ? WHERE id = ?", checksum, id)
            for (change_id,) in self._execute("SELECT id FROM changes WHERE attempt_id = ?", id):
                checksum = _checksum((change_id, id, None))
                self._execute("UPDATE changes SET reward = NULL, checksum = ? WHERE id = ?", checksum, change_id)
        self.append("changes", [(id, None) for id in ids])

    def close(self) -> None:
        """Close the connection."""
        with self.lock:
            self.closed = True
            self._connection.close()

    def _damaged_error(self) -> BadInput:
        return BadInput(f"{self.path} is damaged. Restore it from a copy.")

    def replaced_error(self) -> Stopped:
        """Return the error for a file that is no longer the one that was opened."""
        return Stopped(f"{self.path} was moved, removed or replaced while it was open. Open it again.")

    def __reduce__(self) -> tuple[Any, ...]:
        return Database, (self.path,)

    def _execute(self, statement: str, *values: Any) -> list[Any]:
        with self._translated_errors():
            return self._live_connection().execute(statement, values).fetchall()

    def _live_connection(self) -> sqlite3.Connection:
        """Return a connection that is safe to use in this process, or raise if the file is closed or replaced."""
        if self.closed:
            raise BadInput(f"The store at {self.path} was closed. Open it again with open_store.")
        if self._file_identity() != self._opened_file:  # otherwise it would use a file that no other process sees
            raise self.replaced_error()
        if self._process_id != os.getpid():  # SQLite forbids using a connection on both sides of a fork
            self._connection.close()
            self._connection = self._connect()
            self._process_id = os.getpid()
        return self._connection

    def _connect(self) -> sqlite3.Connection:
        # This mode never creates a file, and opens a write-protected one for reading.
        uri = f"{self.path.as_uri()}?mode=rw"
        connection = sqlite3.connect(uri, LOCK_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False, uri=True)
        # Run nothing from the file's schema, overwrite erased text, and wait until each write has reached the disk.
        connection.executescript("PRAGMA trusted_schema = OFF; PRAGMA secure_delete = ON; PRAGMA synchronous = FULL")
        return connection

    def _file_identity(self) -> tuple[int, int] | None:
        """Return the device and inode of the file that is now at `path`, or None if there is none."""
        try:
            status = self.path.stat()
        except OSError:
            return None
        return status.st_dev, status.st_ino

    def _not_a_store_error(self) -> BadInput:
        return BadInput(
            f"{self.path} isn't a memory store. Give a file made by a search's export or by Memory.store(path=...)."
        )

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        """Turn SQLite's errors into `BadInput` or `Stopped`, with a message that names the cause."""
        try:
            yield
        except UnicodeDecodeError:  # this happens when SQLite's message quotes a table name that is damaged
            raise self._damaged_error() from None
        except sqlite3.Error as error:
            raise self._translate(error) from None

    def _translate(self, error: sqlite3.Error) -> Exception:
        extended_code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT)
        match extended_code & 0xFF:  # the lowest byte is the primary error code
            case sqlite3.SQLITE_NOTADB:
                return self._not_a_store_error()
            case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_ERROR:  # the second means a missing table or column
                return self._damaged_error()
            case sqlite3.SQLITE_TOOBIG:
                return BadInput("This attempt is too large for a store's file. It must be smaller than 1 GB.")
            case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
                cause = "the disk is full or failing"
            case sqlite3.SQLITE_READONLY | sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_PERM:
                cause = "the file or its folder is read-only, or this user may not open it"
            case sqlite3.SQLITE_BUSY:
                cause = f"another program has kept it locked for {LOCK_TIMEOUT_SECONDS} seconds"
            case _:
                cause = "SQLite reported an error"
        return Stopped(
            f"{self.path} can't be used, because {cause} ({error}). This call changed nothing, and nothing was lost."
        )


def refuse_existing(path: str | os.PathLike[str]) -> None:
    """Raise `BadInput` if anything is at `path`, so that a new store never overwrites a file."""
    if os.path.lexists(path):
        raise BadInput(f"{path} already exists, and was not changed. Open it with open_store, or give another path.")


def _checksum(row: RowValues) -> bytes:
    """Return a row's CRC-32, which catches a changed byte that SQLite itself wouldn't notice.

    It is stored as four bytes, since an integer's size varies, and emptying a row must never make the row longer.
    """
    total = 0
    for part in row:
        total = crc32(part if isinstance(part, bytes) else ascii(part).encode(), total)
    return total.to_bytes(4)


# A fork first waits until no database is in use. Otherwise the child process could inherit half a transaction, and a
# lock that no thread would ever release.
_open_databases: WeakSet[Database] = WeakSet()
_fork_lock = threading.RLock()
_locked_for_fork: list[Database] = []


def _lock_all_before_fork() -> None:
    _fork_lock.acquire()
    for database in list(_open_databases):
        database.lock.acquire()
        _locked_for_fork.append(database)


def _unlock_all_after_fork() -> None:
    while _locked_for_fork:
        _locked_for_fork.pop().lock.release()
    _fork_lock.release()


if sys.platform != "win32":
    os.register_at_fork(
        before=_lock_all_before_fork, after_in_parent=_unlock_all_after_fork, after_in_child=_unlock_all_after_fork
    )

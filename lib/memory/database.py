"""The SQLite file of a memory: its tables, its transactions and its errors. docs/store.md describes the format.

Rows are only ever appended or emptied. SQLite then never moves one to another page, which could leave a copy of a
forgotten text behind, and a reader catches up by reading the rows after its last.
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

APPLICATION = int.from_bytes(b"RFLP")
VERSION = 1
PATIENCE = 60  # seconds to wait for another process's write
BATCH = 1000  # rows to a read, so that writers get a turn while a large file is read

_SCHEMA = (
    f"PRAGMA application_id = {APPLICATION}",
    f"PRAGMA user_version = {VERSION}",
    "CREATE TABLE settings (id INTEGER PRIMARY KEY, settings BLOB, checksum BLOB)",
    "CREATE TABLE attempts (id INTEGER PRIMARY KEY, attempt BLOB, vector BLOB, checksum BLOB)",
    "CREATE TABLE changes (id INTEGER PRIMARY KEY, attempt_id INTEGER, reward BLOB, checksum BLOB)",
    "CREATE INDEX changes_by_attempt ON changes (attempt_id)",
)
Row = tuple[Any, ...]  # without its id and its checksum


class Database:
    """One connection to a memory's file. Whoever calls it holds `lock`."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path, self.lock, self.closed = Path(path).resolve(), threading.RLock(), False
        if not os.path.isfile(self.path):
            raise BadInput(f"There is no file at {self.path}. Memory.store(past, path=...) makes one.")
        self._identity, self._process = self._identify(), os.getpid()
        with _fork_lock:
            _databases.add(self)
        with self.lock, self._explained():
            self._connection = self._connect()

    @classmethod
    def create(cls, path: str | os.PathLike[str], settings: bytes, attempts: Sequence[Row]) -> "Database":
        """Makes the whole file, or none."""
        try:
            Path(path).touch(exist_ok=False)
        except OSError as error:
            refuse_existing(path)
            problem = BadInput if isinstance(error, FileNotFoundError | NotADirectoryError) else Stopped
            raise problem(f"Can't make {path}: {error.strerror}.") from None
        with ExitStack() as undo:
            undo.callback(os.unlink, path)
            database = cls(path)
            undo.callback(database.close)
            with database.lock, database.writing():
                for statement in _SCHEMA:
                    database._run(statement)
                database.append("settings", [(settings,)])
                database.append("attempts", attempts)
            undo.pop_all()
        return database

    def settings(self) -> bytes:
        if self._run("PRAGMA application_id") != [(APPLICATION,)]:
            raise self._foreign()
        self._check_version()
        [[(settings,)]] = self.read("settings", 0, 1)
        return bytes(settings)

    def _check_version(self) -> None:
        [(version,)] = self._run("PRAGMA user_version")
        if version > VERSION:
            raise BadInput(
                f"{self.path} is from a newer release: it has format {version}, and this one reads up to {VERSION}. "
                "Upgrade rewardflip."
            )

    def check_pages(self) -> None:
        """A broken page can hide a table's last rows, which no checksum would show."""
        gaps = [self._run(f"SELECT count(*) - coalesce(max(id), 0) FROM {table}") for table in ("attempts", "changes")]
        if gaps != [[(0,)], [(0,)]] or self._run("PRAGMA quick_check(1)") != [("ok",)]:
            raise self._damaged()

    def counts(self) -> tuple[int, int]:
        """Gives how many attempts and how many changes there have ever been."""
        [(attempts, changes)] = self._run("SELECT (SELECT max(id) FROM attempts), (SELECT max(id) FROM changes)")
        return attempts or 0, changes or 0

    def read(self, table: str, after: int, last: int) -> Iterator[list[Row]]:
        """Gives the rows with the ids between these, in batches."""
        for start in range(after, last, BATCH):
            end = min(start + BATCH, last)
            rows = self._run(f"SELECT * FROM {table} WHERE id > ? AND id <= ? ORDER BY id", start, end)
            in_order = [row[0] for row in rows] == list(range(start + 1, end + 1))
            if not in_order or any(_checksum(row[:-1]) != row[-1] for row in rows):
                raise self._damaged()
            yield [row[1:-1] for row in rows]

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Keeps other writers out, and saves all that is done within, or none of it."""
        with self._explained(), self._connected():
            self._run("BEGIN IMMEDIATE")
            self._check_version()  # a newer release may have upgraded the file since it was opened
            yield

    def append(self, table: str, rows: Iterable[Row]) -> list[int]:
        [(last,)] = self._run(f"SELECT coalesce(max(id), 0) FROM {table}")
        numbered = [(id, *row) for id, row in enumerate(rows, last + 1)]
        for row in numbered:
            self._connection.execute(f"INSERT INTO {table} VALUES ({'?, ' * len(row)}?)", (*row, _checksum(row)))
        return [row[0] for row in numbered]

    def drop_log(self) -> None:
        """Another tool may have turned on SQLite's write-ahead log, which would keep the pages that `erase` empties."""
        self._run("PRAGMA journal_mode = DELETE")

    def erase(self, ids: Sequence[int]) -> None:
        """Empties these attempts and their ratings, and tells other readers by a change without a reward."""
        for id in ids:
            emptied = _checksum((id, None, None))
            self._run("UPDATE attempts SET attempt = NULL, vector = NULL, checksum = ? WHERE id = ?", emptied, id)
            for (change,) in self._run("SELECT id FROM changes WHERE attempt_id = ?", id):
                emptied = _checksum((change, id, None))
                self._run("UPDATE changes SET reward = NULL, checksum = ? WHERE id = ?", emptied, change)
        self.append("changes", [(id, None) for id in ids])

    def close(self) -> None:
        with self.lock:
            self.closed = True
            self._connection.close()

    def _damaged(self) -> BadInput:
        return BadInput(f"{self.path} is damaged. Restore it from a copy.")

    def replaced(self) -> Stopped:
        return Stopped(f"{self.path} was moved, removed or replaced while it was open. Open it again.")

    def __reduce__(self) -> tuple[Any, ...]:
        return Database, (self.path,)

    def _run(self, statement: str, *values: Any) -> list[Any]:
        with self._explained():
            return self._connected().execute(statement, values).fetchall()

    def _connected(self) -> sqlite3.Connection:
        if self.closed:
            raise BadInput(f"The store at {self.path} was closed. Open it again with open_store.")
        if self._identify() != self._identity:  # else it would recall from a file that nobody else sees
            raise self.replaced()
        if self._process != os.getpid():  # SQLite forbids using a connection on both sides of a fork
            self._connection.close()
            self._connection, self._process = self._connect(), os.getpid()
        return self._connection

    def _connect(self) -> sqlite3.Connection:
        address = f"{self.path.as_uri()}?mode=rw"  # never makes a file, and falls back to reading a protected one
        connection = sqlite3.connect(address, PATIENCE, isolation_level=None, check_same_thread=False, uri=True)
        connection.executescript("PRAGMA trusted_schema = OFF; PRAGMA secure_delete = ON; PRAGMA synchronous = FULL")
        return connection

    def _identify(self) -> tuple[int, int] | None:
        try:
            status = self.path.stat()
        except OSError:
            return None
        return status.st_dev, status.st_ino

    def _foreign(self) -> BadInput:
        return BadInput(f"{self.path} isn't a memory's file. Give one that an export or Memory.store(path=...) made.")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except UnicodeDecodeError:  # SQLite's message quotes a damaged table's name
            raise self._damaged() from None
        except sqlite3.Error as error:
            raise self._explain(error) from None

    def _explain(self, error: sqlite3.Error) -> Exception:
        match getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF:
            case sqlite3.SQLITE_NOTADB:
                return self._foreign()
            case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_ERROR:  # the second is a missing table or column
                return self._damaged()
            case sqlite3.SQLITE_TOOBIG:
                return BadInput("An attempt in a memory's file must be smaller than 1 GB.")
            case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
                cause = "the disk is full or failing"
            case sqlite3.SQLITE_READONLY | sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_PERM:
                cause = "the file or its folder is read-only, or closed to this user"
            case sqlite3.SQLITE_BUSY:
                cause = f"another program has kept it locked for {PATIENCE} seconds"
            case _:
                cause = "SQLite refused"
        return Stopped(f"Can't use {self.path}: {cause} ({error}). This call changed nothing, and nothing was lost.")


def refuse_existing(path: str | os.PathLike[str]) -> None:
    if os.path.lexists(path):
        raise BadInput(f"{path} exists already, and was left as it is. Open it with open_store, or give another path.")


def _checksum(row: Row) -> bytes:
    """SQLite notices a broken page, but not a changed byte. The length is fixed, so that emptying never grows a row."""
    total = 0
    for part in row:
        total = crc32(part if isinstance(part, bytes) else ascii(part).encode(), total)
    return total.to_bytes(4)


# A fork waits for every call to end, or the child would inherit half a transaction and a lock that nobody releases.
_databases: WeakSet[Database] = WeakSet()
_fork_lock = threading.RLock()
_paused: list[Database] = []


def _pause() -> None:
    _fork_lock.acquire()
    for database in list(_databases):
        database.lock.acquire()
        _paused.append(database)


def _resume() -> None:
    while _paused:
        _paused.pop().lock.release()
    _fork_lock.release()


if sys.platform != "win32":
    os.register_at_fork(before=_pause, after_in_parent=_resume, after_in_child=_resume)

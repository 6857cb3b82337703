"""A `FileStore` keeps its attempts in a SQLite file, which survives a restart and which processes can share."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..conversions import safe_copy, to_text
from ..errors import BadInput
from ..task import Attempt
from . import serialisation
from .database import Database, RowValues, refuse_existing
from .embedding import Embedder, same_signature
from .picking import Positions
from .settings import MemorySettings
from .store import Mask, Store
from .vectors import Vector, VectorIndex

CACHED_TEXTS = 1000  # enough that recalling, deciding and adding one case embed its text only once

# To check that an embedder is the one that made the file, a few saved attempts are embedded again.
ATTEMPTS_TO_CHECK = 8
MAX_VECTOR_DRIFT = 0.05  # another processor or a hosted service may move a text's unit vector by this distance
# While a file holds no attempts, these texts are used for that check. Saved files depend on them, so they can't change.
SIGNATURE_TEXTS = ("My order has not arrived.", "How do I change the password of my account?", "What is 12 times 7?")


class FileStore(Store[Attempt]):
    """A FileStore is a `Store` that is saved in a file. Make one with `Memory.store(path=...)` or `open_store`.

    The store keeps a copy of the attempts in RAM, and recalls from it as any other store does. A change goes to the
    file first. Before each use, the store brings its copy up to date from the file, whichever process wrote to it.

    Attributes:
        path: The absolute path of the file.
    """

    _checked_positions: list[int]  # the attempts with which the embedder was last checked

    def __init__(self, memory: MemorySettings, database: Database) -> None:
        with database.lock:
            settings = serialisation.load(database.read_settings())
            super().__init__(memory, settings["scale"], settings["nouns"], settings["choices"], settings["rewards"])
            self.path = database.path
            self._database = database
            self._lock = database.lock
            self._embedder_signature = settings["signature"]
            if self._embedder:  # a file store may stay open for months, so it gets a small cache of its own
                self._embedder = Embedder(self._embedder.wrapped, self._embedder.__name__, CACHED_TEXTS)
            self._catch_up()

    @classmethod
    def create(cls, empty_store: Store[Any], past: Iterable[Any], path: str | os.PathLike[str]) -> "FileStore":
        """Create a file that has the settings of `empty_store` and holds the attempts in `past`."""
        refuse_existing(path)  # before any embedding is paid for
        rows, _ = _prepare_rows(empty_store, list(past))
        embedder = empty_store._embedder
        signature = None
        if embedder and not isinstance(embedder.wrapped, str):
            with suppress(Exception):  # the function may know only the user's texts, as a lookup table does
                signature = list(embedder.signature(SIGNATURE_TEXTS))
        settings = {
            "memory": empty_store.memory.as_data(),
            "scale": list(empty_store.scale),
            "rewards": empty_store.rewards,
            "nouns": tuple(empty_store.nouns),
            "choices": list(empty_store.choices),
            "signature": signature,
        }
        return cls(empty_store.memory, Database.create(path, serialisation.dump(settings), rows))

    def extend(self, attempts: Iterable[Attempt]) -> list[int]:
        """Save several attempts in one transaction and return their ids. If one of them is refused, none is saved."""
        rows, vectors = _prepare_rows(self, list(attempts))
        self.check_embedder()  # this can be slow, so it is done before other writers are locked out
        with self._transaction():
            self.check_embedder()  # another process may have added the first attempts in the meantime
            if isinstance(self._index, VectorIndex):
                self._index.check(vectors)
            return self._database.append("attempts", rows)

    def rate(self, id: int, reward: float | str | None) -> None:
        """Save a new reward for the attempt with this id. A reward of None makes it unrated again."""
        with self._transaction():
            self._attempt_with_id(id)  # refuses an unknown id
            self._reward_as_number(reward)  # refuses a reward that isn't on the scale
            self._database.append("changes", [(int(id), serialisation.dump(reward))])

    def forget(self, id: int | None = None, **fields: object) -> int:
        """Erase attempts from the file, with their vectors and ratings, and return how many were erased.

        `forget(7)` erases the attempt with that id. `forget(user="u17")` erases all whose fields have these values.
        """
        with self._lock:
            self._database.disable_write_ahead_log()
            with self._transaction():
                positions = self._positions_to_forget(id, fields)
                self._database.erase([position + 1 for position in positions])
            self._catch_up()  # so that this process drops its copies of the texts too
        return len(positions)

    def with_attempts(self, attempts: Sequence[Attempt]) -> Store[Attempt]:
        """Return a store in this process with the same settings. It can't share this index, which may still grow."""
        store = self._empty_copy()
        store.extend(attempts)
        return store

    def close(self) -> None:
        """Close the file. Every change was already saved when it was made."""
        self._database.close()

    def check_embedder(self) -> None:
        """Raise `BadInput` unless the embedder gives the same vectors as those in the file."""
        with self._lock:
            embedder = self._embedder
            if embedder is None or not isinstance(self._index, VectorIndex):
                return
            if any(self._attempts[position] for position in self._checked_positions):
                return  # an earlier check succeeded, and holds until all the attempts that it used are forgotten
            remaining = {position: attempt for position, attempt in enumerate(self._attempts) if attempt}
            step = len(remaining) // ATTEMPTS_TO_CHECK + 1
            positions = list(remaining)[::step]
            try:
                new_vectors = embedder.vectors([to_text(remaining[position].input) for position in positions])
                pairs = zip(map(self._index.at, positions), new_vectors, strict=True)
                matches = all(saved.distance(new) <= MAX_VECTOR_DRIFT for saved, new in pairs)
                if self._embedder_signature and not positions:
                    matches = same_signature(embedder.signature(SIGNATURE_TEXTS), self._embedder_signature)
            except BadInput:
                raise
            except Exception as error:  # its message isn't quoted, because it could hold an API key
                raise BadInput(
                    f"The embedder {embedder.__name__} raised {type(error).__name__} on texts that were embedded when "
                    f"{self.path} was written. Check that it works, and that it is the embedder that made the file."
                ) from None
            if not matches:
                raise BadInput(
                    f"The embedder {embedder.__name__} gives other vectors than those saved in {self.path}. "
                    "Give the embedder that made the file, or make a new file."
                )
            self._checked_positions = positions

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the store as a reference to its file, so that a worker process opens the same file."""
        return FileStore, (self.memory, self._database)

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        """Lock out other writers, and read what they have written, before this store writes."""
        with self._lock, self._database.transaction():
            self._catch_up()
            yield

    def _catch_up(self) -> None:
        """Read the attempts, ratings and erasures that were written since this store last looked."""
        attempt_count, change_count = self._database.row_counts()
        if attempt_count < len(self._attempts) or change_count < self._changes_read:  # the tables only ever grow
            raise self._database.replaced_error()
        for rows in self._database.read("attempts", len(self._attempts), attempt_count):
            # The row of a forgotten attempt is empty.
            attempts = [serialisation.load_attempt(attempt) if attempt else None for attempt, _ in rows]
            vectors = [Vector.from_bytes(vector) if vector else None for _, vector in rows]
            with self._cleared_if_interrupted():
                self._index_and_append(attempts, vectors)
        for rows in self._database.read("changes", self._changes_read, change_count):
            with self._cleared_if_interrupted():
                for id, saved_reward in rows:
                    self._apply_change(id - 1, saved_reward)
                self._changes_read += len(rows)

    def _apply_change(self, position: int, saved_reward: bytes | None) -> None:
        """Apply one row of the `changes` table. A row without a reward means that the attempt was forgotten."""
        attempt = self._attempts[position]
        if attempt is None:
            return
        if saved_reward is None:
            self._replace(position, None)
        else:
            self._replace(position, attempt.relabelled(serialisation.load(saved_reward)))

    @contextmanager
    def _cleared_if_interrupted(self) -> Iterator[None]:
        """Empty this process's copy after an interruption, so that the next call reads the whole file again.

        Ctrl-C or a time limit could otherwise leave the index out of step with the attempts.
        """
        try:
            yield
        except BaseException:
            self._clear()
            raise

    def _clear(self) -> None:
        super()._clear()
        self._changes_read = 0
        self._checked_positions = []

    def _similarities(self, query: str, mask: Mask) -> NDArray[np.int64]:
        if mask.any():
            self.check_embedder()
        return super()._similarities(query, mask)

    def _attempts_at(self, positions: Positions) -> list[Attempt]:
        """Return copies, so that a caller who edits one can't make this process differ from the file."""
        return [_deep_copy(attempt) for attempt in super()._attempts_at(positions)]


def _deep_copy(attempt: Attempt) -> Attempt:
    return Attempt(**{name: safe_copy(value) for name, value in vars(attempt).items()})


def _prepare_rows(store: Store[Any], attempts: Sequence[Any]) -> tuple[list[RowValues], Sequence[Vector | None]]:
    """Return the database rows and the vectors for new attempts.

    An attempt that could not be read back and used is refused here, before anything is written. Once it was in the
    file, it would cause errors in every process that shares the file.
    """
    serialised = [serialisation.dump_attempt(attempt) for attempt in attempts]
    read_back = [serialisation.load_attempt(saved) for saved in serialised]
    for attempt in read_back:
        try:
            to_text([attempt.input, attempt.output, attempt.reward])
        except (ValueError, RecursionError) as error:  # such as a number of 5,000 digits
            raise BadInput(f"An attempt's input, output or reward can't be written as text: {error}") from None
        store._reward_as_number(attempt.reward)
    vectors = store._check_and_embed(read_back)
    vector_bytes = [None if vector is None else vector.as_bytes() for vector in vectors]
    return list(zip(serialised, vector_bytes, strict=True)), vectors

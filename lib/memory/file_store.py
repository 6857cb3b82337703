"""The attempts that one Memory holds, in a file that threads and processes share."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..errors import BadInput
from ..plain import copied, text
from ..task import Attempt
from . import picking, values
from .database import Database, Row, refuse_existing
from .embedding import Embedder, same_signature
from .store import Store
from .vectors import Vector, VectorIndex

if TYPE_CHECKING:
    from .settings import Memory

MOST_CACHED = 1000  # texts, so that recalling, deciding and adding one case embed it once
PROBES = 8  # attempts that are embedded again, to tell the embedder from another
NOISE = 0.05  # the distance that another processor or a service may put between two vectors of one text
# These stand in for the probes while a file holds no attempt. Saved signatures depend on them.
FIXED_TEXTS = ("My order has not arrived.", "How do I change the password of my account?", "What is 12 times 7?")


class FileStore(Store[Attempt]):
    """Writes to the file alone. Before each use it reads what is new there, and then recalls as any store does."""

    _probed: list[int]  # the places of the attempts by which the embedder was last checked

    def __init__(self, memory: "Memory", database: Database) -> None:
        with database.lock:
            settings = values.load(database.settings())
            super().__init__(memory, settings["scale"], settings["nouns"], settings["choices"], settings["rewards"])
            self.path, self._database, self._lock = database.path, database, database.lock
            self._signature = settings["signature"]
            if self._embedder:
                self._embedder = Embedder(self._embedder.given, self._embedder.__name__, MOST_CACHED)
            self._catch_up()

    @classmethod
    def create(cls, empty: Store[Any], past: Iterable[Any], path: str | os.PathLike[str]) -> "FileStore":
        """Makes a file with the settings of an empty store."""
        refuse_existing(path)  # before any embedding is paid for
        rows, _ = _rows(empty, list(past))
        signature = None
        if empty._embedder and not isinstance(empty._embedder.given, str):
            with suppress(Exception):  # a function may know only the user's own texts
                signature = list(empty._embedder.signature(FIXED_TEXTS))
        settings = {
            "memory": empty.memory.as_data(),
            "scale": list(empty.scale),
            "rewards": empty.rewards,
            "nouns": tuple(empty.nouns),
            "choices": list(empty.choices),
            "signature": signature,
        }
        return cls(empty.memory, Database.create(path, values.dump(settings), rows))

    def extend(self, attempts: Iterable[Attempt]) -> list[int]:
        rows, vectors = _rows(self, list(attempts))
        self.check_embedder()  # it may embed, which other processes shouldn't wait for
        with self._writing():
            self.check_embedder()
            if isinstance(self._index, VectorIndex):
                self._index.check(vectors)
            return self._database.append("attempts", rows)

    def rate(self, id: int, reward: Any) -> None:
        with self._writing():
            self._attempt_with(id)
            self._number(reward)
            self._database.append("changes", [(int(id), values.dump(reward))])

    def forget(self, id: int | None = None, **fields: Any) -> int:
        with self._lock:
            self._database.drop_log()
            with self._writing():
                places = self._places_of(id, fields)
                self._database.erase([place + 1 for place in places])
            self._catch_up()  # so that this process lets go of the texts too
        return len(places)

    def relabelled(self, attempts: Sequence[Attempt]) -> Store[Attempt]:
        """Makes a store in this process, with an index of its own, since other processes make this one grow."""
        return self.memory.store(attempts, self.scale, self.nouns, choices=self.choices, rewards=self.rewards)

    def close(self) -> None:
        self._database.close()

    def check_embedder(self) -> None:
        """Refuses an embedder that doesn't give the file's vectors. The probes are attempts that it holds."""
        with self._lock:
            embedder, index = self._embedder, self._index
            if not (embedder and isinstance(index, VectorIndex)) or any(self._held[place] for place in self._probed):
                return
            held = {place: attempt for place, attempt in enumerate(self._held) if attempt}
            probes = list(held)[:: len(held) // PROBES + 1]
            try:
                fresh = embedder.vectors([text(held[place].input) for place in probes])
                same = all(index.at(place).distance(new) <= NOISE for place, new in zip(probes, fresh, strict=True))
                if self._signature and not probes:
                    same = same_signature(embedder.signature(FIXED_TEXTS), self._signature)
            except BadInput:
                raise
            except Exception as error:  # its words can hold a key
                raise BadInput(
                    f"{embedder.__name__} raised {type(error).__name__} on texts that {self.path} has vectors for. "
                    "It is out of order, or isn't the embedder that made the file."
                ) from None
            if not same:
                raise BadInput(
                    f"{embedder.__name__} gives other vectors than those in {self.path}. "
                    "Give the embedder that made the file, or make a new file."
                )
            self._probed = probes

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy, such as a worker gets, opens the same file."""
        return FileStore, (self.memory, self._database)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self._lock, self._database.writing():
            self._catch_up()
            yield

    def _catch_up(self) -> None:
        attempts, changes = self._database.counts()
        if attempts < len(self._held) or changes < self._changes_read:
            raise self._database.replaced()
        for rows in self._database.read("attempts", len(self._held), attempts):
            new = [saved and values.load_attempt(saved) for saved, _ in rows]
            with self._cleared_if_interrupted():
                self._take(new, [saved and Vector.from_bytes(saved) for _, saved in rows])
        for rows in self._database.read("changes", self._changes_read, changes):
            with self._cleared_if_interrupted():
                for id, reward in rows:  # a change without a reward is a forget
                    if attempt := self._held[id - 1]:
                        self._put(id - 1, reward and attempt.relabelled(values.load(reward)))
                self._changes_read += len(rows)

    @contextmanager
    def _cleared_if_interrupted(self) -> Iterator[None]:
        """Ctrl-C or a time limit could leave the index out of step with the attempts, so all is then read again."""
        try:
            yield
        except BaseException:
            self._clear()
            raise

    def _clear(self) -> None:
        super()._clear()
        self._changes_read = 0
        self._probed = []

    def _likeness(self, written: str, among: NDArray[np.bool_]) -> NDArray[np.int64]:
        if among.any():
            self.check_embedder()
        return super()._likeness(written, among)

    def _at(self, places: picking.Places) -> list[Attempt]:
        """Gives copies, so that a caller's edits can't make this process differ from the file."""
        return [Attempt(**{name: copied(value) for name, value in vars(it).items()}) for it in super()._at(places)]


def _rows(store: Store[Any], attempts: Sequence[Any]) -> tuple[list[Row], Sequence[Vector | None]]:
    """Refuses whatever a reader couldn't take, before anything is written."""
    saved = list(map(values.dump_attempt, attempts))
    read_back = list(map(values.load_attempt, saved))
    try:
        for attempt in read_back:  # every reader writes these out, and one that failed would block the whole file
            text([attempt.input, attempt.output, attempt.reward])
    except (ValueError, RecursionError) as error:  # such as a number of 5,000 digits
        raise BadInput(f"An attempt's input, output and reward must be fit to write as text: {error}") from None
    for attempt in read_back:
        store._number(attempt.reward)
    vectors = store._vectors_for(read_back)
    return [(it, vector and vector.as_bytes()) for it, vector in zip(saved, vectors, strict=True)], vectors

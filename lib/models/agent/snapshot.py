"""A look inside an agent's own store, to see whether a flip arrived there."""

import datetime
import hashlib
import re
import uuid
from collections import deque
from collections.abc import Iterable, Mapping
from types import ModuleType
from typing import Any

import numpy as np

from ...plain import text
from ...task import Attempt

MOST_OBJECTS = 2_000_000
# Two stores differ in their clocks and fresh ids, whatever they were told.
_CLOCK_OR_ID = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.+Z-]*|[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
_UNIX_TIME = 1e9


class Snapshot:
    """A hash of all that can be reached from a store, and the texts met on the way."""

    def __init__(self, store: Any) -> None:
        self._texts: set[str] = set()
        self._open: set[int] = set()
        self._left = MOST_OBJECTS
        try:
            self.hash = self._hashed(store).hex()
        except (OverflowError, RuntimeError):  # too large, too deep, or changing in another thread
            self.hash, self._texts = "", set()

    def mentions(self, values: Iterable[Any]) -> bool:
        """If it mentions nothing that was written, the store keeps its contents where they can't be seen."""
        everything = "\0".join(self._texts)
        return any(words in everything for value in values for words in _texts_of(value))

    def _hashed(self, value: Any) -> bytes:
        self._left -= 1
        if self._left < 0:
            raise OverflowError
        if id(value) in self._open:
            return b""
        self._open.add(id(value))
        parts = self._parts(value)
        self._open.remove(id(value))
        return hashlib.blake2b(b",".join(parts), digest_size=8).digest()

    def _parts(self, value: Any) -> list[bytes]:
        if isinstance(value, str):
            self._texts.add(str(value))
            return [_CLOCK_OR_ID.sub("", value).encode(errors="replace")]
        if isinstance(value, int | float | np.number | np.bool_ | None):
            return [] if value and value > _UNIX_TIME else [str(value).encode()]
        if isinstance(value, bytes | np.ndarray) and getattr(value, "dtype", None) != object:  # noqa: E721
            return [value if isinstance(value, bytes) else value.tobytes()]
        if isinstance(value, Mapping):
            return sorted(self._hashed(key) + self._hashed(item) for key, item in value.items())
        if isinstance(value, set | frozenset):
            return sorted(map(self._hashed, value))
        if isinstance(value, list | tuple | deque | np.ndarray):
            embedding = len(value) > 32 and all(type(item) is float for item in value)
            return [np.array(value).tobytes()] if embedding else [self._hashed(item) for item in value]
        if callable(value) or isinstance(value, ModuleType | datetime.date | uuid.UUID):
            return []
        slots = [name for kind in type(value).__mro__ for name in getattr(kind, "__slots__", ())]
        of_class = [
            held for name, held in vars(type(value)).items() if isinstance(held, list | dict) and name[:2] != "__"
        ]
        return [
            self._hashed(held) for held in (*(getattr(value, name, None) for name in (*slots, "__dict__")), *of_class)
        ]


def written_values(attempts: Iterable[Attempt]) -> list[Any]:
    return [value for attempt in attempts for value in (attempt.input, attempt.output)]


def _texts_of(value: Any) -> set[str]:
    return ({value} if isinstance(value, str) else Snapshot(value)._texts | {text(value)}) - {""}

"""Holds vectors of length 1, dense or sparse, and compares them."""

from array import array
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import BadInput

NUMBER, COLUMN = np.dtype("<f4"), np.dtype("<i8")  # with the byte order, since files travel


class Vector(NamedTuple):
    """A sparse vector has `values` only for its `columns`, which are in order."""

    width: int
    values: NDArray[np.float32]
    columns: NDArray[np.int64] | None = None

    @classmethod
    def unit(cls, width: int, values: NDArray[Any], columns: NDArray[Any] | None = None) -> "Vector":
        exact = np.asarray(values, np.float64)
        scaled = (exact / (np.linalg.norm(exact) or 1)).astype(NUMBER)
        return cls(width, scaled, None if columns is None else columns.astype(COLUMN))

    @property
    def kind(self) -> str:
        return f"{'dense' if self.columns is None else 'sparse'} vectors of {self.width} numbers"

    def distance(self, other: "Vector") -> float:
        if self.kind != other.kind:
            return np.inf
        if self.columns is None or other.columns is None:
            return float(np.linalg.norm(self.values - other.values))
        _, slots = np.unique(np.concatenate([self.columns, other.columns]), return_inverse=True)
        return float(np.linalg.norm(np.bincount(slots, np.concatenate([self.values, -other.values]))))

    def as_bytes(self) -> bytes:
        """Writes the width, negative if it is sparse; then any columns; then the values."""
        if self.columns is None:
            return self.width.to_bytes(8, "little") + self.values.tobytes()
        return (-self.width).to_bytes(8, "little", signed=True) + self.columns.tobytes() + self.values.tobytes()

    @classmethod
    def from_bytes(cls, saved: bytes) -> "Vector":
        width = int.from_bytes(saved[:8], "little", signed=True)
        if width > 0:
            return cls(width, np.frombuffer(saved, NUMBER, width, 8))
        count = (len(saved) - 8) // (COLUMN.itemsize + NUMBER.itemsize)
        columns = np.frombuffer(saved, COLUMN, count, 8)
        return cls(-width, np.frombuffer(saved, NUMBER, count, 8 + columns.nbytes), columns)


class VectorIndex:
    """Gives the cosine of a vector with each of those added. None takes up a place, and is like nothing."""

    def __init__(self) -> None:
        self._count = 0
        self._rows: DenseRows | SparseRows | None = None
        self._kind = ""

    def check(self, vectors: Sequence[Vector | None]) -> None:
        """Refuses vectors that can't be compared with those held, or with each other."""
        kinds = {vector.kind for vector in vectors if vector} | ({self._kind} - {""})
        if len(kinds) > 1:
            raise BadInput(f"embed must always give one kind of vector, but gave {' and '.join(sorted(kinds))}.")

    def extend(self, vectors: Sequence[Vector | None]) -> None:
        self.check(vectors)
        for place, vector in enumerate(vectors, self._count):
            if vector is None:
                continue
            if self._rows is None:
                self._rows, self._kind = (
                    DenseRows(vector.width) if vector.columns is None else SparseRows(),
                    vector.kind,
                )
            self._rows.put(place, vector)
        self._count += len(vectors)

    def remove(self, place: int) -> None:
        assert self._rows is not None
        self._rows.remove(place)

    def at(self, place: int) -> Vector:
        assert self._rows is not None
        return self._rows.at(place)

    def similarities(self, vector: Vector) -> NDArray[np.float64]:
        self.check([vector])
        cosines = np.zeros(self._count)
        if self._rows is not None:
            self._rows.multiply(vector, cosines)
        return cosines


class DenseRows:
    def __init__(self, width: int) -> None:
        self._width, self._size = width, width * NUMBER.itemsize
        self._bytes = bytearray()  # grows in place, where an array would be copied

    def put(self, place: int, vector: Vector) -> None:
        self._bytes += bytes(place * self._size - len(self._bytes))
        self._bytes += vector.values.tobytes()

    def remove(self, place: int) -> None:
        self._matrix()[place] = 0

    def at(self, place: int) -> Vector:
        return Vector(self._width, self._matrix()[place].copy())

    def multiply(self, vector: Vector, products: NDArray[np.float64]) -> None:
        # With `@`, a row's rounding depends on its place, so the newest of two equal texts could lose.
        products[: len(self._bytes) // self._size] = np.vecdot(self._matrix(), vector.values)

    def _matrix(self) -> NDArray[np.float32]:
        return np.frombuffer(self._bytes, NUMBER).reshape(-1, self._width)


class SparseRows:
    """Lists for each column the places that have it, so the width costs nothing."""

    def __init__(self) -> None:
        self._vectors: dict[int, Vector] = {}
        self._columns: dict[int, tuple[array[int], array[float]]] = {}

    def put(self, place: int, vector: Vector) -> None:
        self._vectors[place] = vector
        for column, value in _cells(vector):
            if column not in self._columns:
                self._columns[column] = array("i"), array("f")
            places, values = self._columns[column]
            places.append(place)
            values.append(value)

    def remove(self, place: int) -> None:
        for column, _ in _cells(self._vectors.pop(place)):
            places, values = self._columns[column]
            slot = bisect_left(places, place)
            del places[slot], values[slot]

    def at(self, place: int) -> Vector:
        return self._vectors[place]

    def multiply(self, vector: Vector, products: NDArray[np.float64]) -> None:
        for column, value in _cells(vector):
            if column in self._columns:
                places, values = self._columns[column]
                products[np.array(places, np.intp)] += value * np.array(values, np.float64)


def _cells(sparse: Vector) -> list[tuple[int, float]]:
    assert sparse.columns is not None
    return list(zip(sparse.columns.tolist(), sparse.values.tolist(), strict=True))

"""This module stores unit vectors, dense or sparse, and computes their cosines with a query."""

from array import array
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import BadInput

# The byte order is fixed, so that a store's file can be moved to another machine.
VALUE_TYPE = np.dtype("<f4")
COLUMN_TYPE = np.dtype("<i8")
WIDTH_BYTES = 8  # a saved vector starts with its width


class Vector(NamedTuple):
    """The embedding of one text. A dense vector has no `columns`. A sparse one has `values` only for its `columns`."""

    width: int  # the number of dimensions
    values: NDArray[np.float32]
    columns: NDArray[np.int64] | None = None  # in increasing order

    @classmethod
    def unit(cls, width: int, values: NDArray[Any], columns: NDArray[Any] | None = None) -> "Vector":
        """Make a vector of length 1 from these values. An all-zero vector stays zero."""
        precise = np.asarray(values, np.float64)
        scaled = (precise / (np.linalg.norm(precise) or 1)).astype(VALUE_TYPE)
        return cls(width, scaled, None if columns is None else columns.astype(COLUMN_TYPE))

    @property
    def kind(self) -> str:
        """Describe the vector's layout and width. Only vectors of one kind can be compared."""
        layout = "dense" if self.columns is None else "sparse"
        return f"{layout} vectors of {self.width} numbers"

    def distance(self, other: "Vector") -> float:
        """Return the Euclidean distance, or infinity if the two vectors are of different kinds."""
        if self.kind != other.kind:
            return np.inf
        if self.columns is None or other.columns is None:
            return float(np.linalg.norm(self.values - other.values))
        _, merged_column = np.unique(np.concatenate([self.columns, other.columns]), return_inverse=True)
        return float(np.linalg.norm(np.bincount(merged_column, np.concatenate([self.values, -other.values]))))

    def as_bytes(self) -> bytes:
        """Serialise the vector as its width, then any columns, then its values. A negative width marks it as sparse."""
        if self.columns is None:
            return self.width.to_bytes(WIDTH_BYTES, "little") + self.values.tobytes()
        negative_width = (-self.width).to_bytes(WIDTH_BYTES, "little", signed=True)
        return negative_width + self.columns.tobytes() + self.values.tobytes()

    @classmethod
    def from_bytes(cls, saved: bytes) -> "Vector":
        """Rebuild the vector that `as_bytes` serialised."""
        width = int.from_bytes(saved[:WIDTH_BYTES], "little", signed=True)
        if width > 0:
            return cls(width, np.frombuffer(saved, VALUE_TYPE, width, WIDTH_BYTES))
        count = (len(saved) - WIDTH_BYTES) // (COLUMN_TYPE.itemsize + VALUE_TYPE.itemsize)
        columns = np.frombuffer(saved, COLUMN_TYPE, count, WIDTH_BYTES)
        return cls(-width, np.frombuffer(saved, VALUE_TYPE, count, WIDTH_BYTES + columns.nbytes), columns)


class VectorIndex:
    """A VectorIndex gives the cosine between a query and each vector that was added."""

    def __init__(self) -> None:
        self._count = 0
        self._rows: DenseRows | SparseRows | None = None
        self._kind = ""

    def check(self, vectors: Sequence[Vector | None]) -> None:
        """Raise `BadInput` unless these vectors are of one kind, and of the same kind as those in the index."""
        kinds = {vector.kind for vector in vectors if vector}
        if self._kind:
            kinds.add(self._kind)
        if len(kinds) > 1:
            raise BadInput(
                f"embed must always return the same kind of vector, but returned {' and '.join(sorted(kinds))}."
            )

    def extend(self, vectors: Sequence[Vector | None]) -> None:
        """Add vectors at the next positions. None takes a position, and has a cosine of 0 with everything."""
        self.check(vectors)
        for position, vector in enumerate(vectors, self._count):
            if vector is None:
                continue
            if self._rows is None:
                self._rows = DenseRows(vector.width) if vector.columns is None else SparseRows()
                self._kind = vector.kind
            self._rows.put(position, vector)
        self._count += len(vectors)

    def remove(self, position: int) -> None:
        """Erase the vector at this position. The positions of the others don't change."""
        assert self._rows is not None
        self._rows.remove(position)

    def at(self, position: int) -> Vector:
        """Return the vector at this position."""
        assert self._rows is not None
        return self._rows.at(position)

    def similarities(self, vector: Vector) -> NDArray[np.float64]:
        """Return the cosine between `vector` and the vector at each position."""
        self.check([vector])
        cosines = np.zeros(self._count)
        if self._rows is not None:
            self._rows.write_dot_products(vector, cosines)
        return cosines


class DenseRows:
    """The dense vectors of an index, kept as the rows of one matrix."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._row_bytes = width * VALUE_TYPE.itemsize
        self._bytes = bytearray()  # a bytearray can grow, where a NumPy array would be copied each time

    def put(self, position: int, vector: Vector) -> None:
        """Add a vector after all the others. Any positions that are skipped count as zero vectors."""
        self._bytes += bytes(position * self._row_bytes - len(self._bytes))
        self._bytes += vector.values.tobytes()

    def remove(self, position: int) -> None:
        """Erase the vector at this position."""
        self._matrix()[position] = 0

    def at(self, position: int) -> Vector:
        """Return the vector at this position."""
        return Vector(self._width, self._matrix()[position].copy())

    def write_dot_products(self, vector: Vector, products: NDArray[np.float64]) -> None:
        """Write each row's dot product with `vector` into `products`, which starts as zeros."""
        # With `@`, a row's rounding would depend on its position, so the newer of two equal texts could lose the tie.
        products[: len(self._bytes) // self._row_bytes] = np.vecdot(self._matrix(), vector.values)

    def _matrix(self) -> NDArray[np.float32]:
        return np.frombuffer(self._bytes, VALUE_TYPE).reshape(-1, self._width)


class SparseRows:
    """The sparse vectors of an index. Each column lists the vectors that use it, so empty columns take no memory."""

    def __init__(self) -> None:
        self._vectors: dict[int, Vector] = {}
        self._by_column: dict[int, tuple[array[int], array[float]]] = {}  # (positions, values)

    def put(self, position: int, vector: Vector) -> None:
        """Add a vector after all the others. Any positions that are skipped count as zero vectors."""
        self._vectors[position] = vector
        for column, value in _cells(vector):
            if column not in self._by_column:
                self._by_column[column] = array("i"), array("f")
            positions, values = self._by_column[column]
            positions.append(position)
            values.append(value)

    def remove(self, position: int) -> None:
        """Erase the vector at this position."""
        for column, _ in _cells(self._vectors.pop(position)):
            positions, values = self._by_column[column]
            i = bisect_left(positions, position)
            del positions[i], values[i]

    def at(self, position: int) -> Vector:
        """Return the vector at this position."""
        return self._vectors[position]

    def write_dot_products(self, vector: Vector, products: NDArray[np.float64]) -> None:
        """Write each row's dot product with `vector` into `products`, which starts as zeros."""
        for column, value in _cells(vector):
            if column in self._by_column:
                positions, values = self._by_column[column]
                products[np.array(positions, np.intp)] += value * np.array(values, np.float64)


def _cells(sparse: Vector) -> list[tuple[int, float]]:
    """Return the (column, value) pairs of a sparse vector."""
    assert sparse.columns is not None
    return list(zip(sparse.columns.tolist(), sparse.values.tolist(), strict=True))

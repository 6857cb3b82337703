"""Turns texts into vectors, with whatever embedder the user has."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from hashlib import blake2b
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import BadInput, without_secrets
from .sentence_models import encoder_for
from .vectors import Vector

Embed = str | Callable[[list[str]], Any]

MOST_CACHED = 100_000  # texts, so that the stores of one test embed each once


class Embedder:
    """Turns texts into vectors of length 1, with whatever the user has `given` as embed=."""

    def __init__(self, given: Embed | None, name: str = "", most_cached: int = MOST_CACHED) -> None:
        """Saved settings hold only the `name` of a function, and nothing that could be called."""
        self.given, self.most_cached = given, most_cached
        self.__name__ = name_of(given) if given is not None else name
        self._cache: dict[bytes, Vector] = {}  # by a hash, so that it holds no text

    def __call__(self, texts: Sequence[str]) -> Any:
        """Gives a row for each text: an array, or a SciPy array if the embedder's vectors are sparse."""
        vectors = self.vectors(texts)
        if not vectors or vectors[0].columns is None:
            return np.array([vector.values for vector in vectors])
        from scipy.sparse import csr_array

        _, values, columns = zip(*vectors, strict=True)
        starts = np.cumsum([0, *map(len, values)])
        return csr_array((np.concatenate(values), np.concatenate(columns), starts), (len(texts), vectors[0].width))

    def vectors(self, texts: Sequence[str]) -> list[Vector]:
        known = {words: vector for words in texts if (vector := self._cache.get(_key(words)))}
        if new := [words for words in dict.fromkeys(texts) if words not in known]:
            known |= zip(new, self._embed(new), strict=True)
            if len(self._cache) + len(new) > self.most_cached:
                self._cache.clear()
            self._cache |= {_key(words): known[words] for words in new[-self.most_cached :]}
        return [known[words] for words in texts]

    def forget(self, written: str) -> None:
        self._cache.pop(_key(written), None)

    def signature(self, texts: Sequence[str]) -> tuple[float, ...]:
        """Gives a number for each text, by which this embedder can be told from another."""
        return tuple(round(float(vector.values @ _direction(vector)), 4) for vector in self.vectors(texts))

    @without_secrets()
    def _embed(self, texts: list[str]) -> list[Vector]:
        if self.given is None:
            raise BadInput(f"Only the name of the function {self.__name__} was saved. Give the function as embed=.")
        result = encoder_for(self.given)(list(texts))
        wanted = f"embed must give a row of numbers a text, but for {len(texts)} gave"
        try:
            matrix = _as_matrix(result)
        except (TypeError, ValueError):  # the error would quote the result
            raise BadInput(f"{wanted} a {type(result).__name__} of something else.") from None
        if matrix.ndim != 2 or matrix.shape[0] != len(texts) or not matrix.shape[1]:
            raise BadInput(f"{wanted} shape {matrix.shape}.")
        dense, width = isinstance(matrix, np.ndarray), int(matrix.shape[1])
        if not np.isfinite(matrix if dense else matrix.data).all():
            raise BadInput(f"{wanted} NaN or infinity.")
        if dense:
            return [Vector.unit(width, row) for row in matrix]
        return [Vector.unit(width, matrix.data[a:b], matrix.indices[a:b]) for a, b in pairwise(matrix.indptr)]


def embedder_for(embed: Embed) -> Embedder:
    """A function may be refitted between two uses, so only a named model shares its vectors with earlier ones."""
    if isinstance(embed, Embedder):
        return embed
    return _named(embed) if isinstance(embed, str) else Embedder(embed)


def same_signature(one: Sequence[float], other: Sequence[float]) -> bool:
    """Allows for the noise of another processor, another batch or a service."""
    return len(one) == len(other) and bool(np.allclose(one, other, rtol=0, atol=0.02))


def name_of(embed: Embed) -> str:
    """Never uses a repr, which can hold a key or an address."""
    while isinstance(embed, partial):
        embed = embed.func
    return embed if isinstance(embed, str) else str(getattr(embed, "__name__", type(embed).__name__))


@cache
def _named(name: str) -> Embedder:
    return Embedder(name)


def _key(written: str) -> bytes:
    return blake2b(written.encode(errors="surrogatepass"), digest_size=16).digest()


def _direction(vector: Vector) -> NDArray[np.float64]:
    """Draws the same random number for a column every time. A sparse vector may have billions of columns."""
    if vector.columns is None:
        return np.random.default_rng(0).normal(size=vector.width)
    return np.array([np.random.default_rng(column).normal() for column in vector.columns.tolist()])


def _as_matrix(result: Any) -> Any:
    """Gives a NumPy array, or a sparse matrix in rows that has each column once."""
    if isinstance(result, list | tuple | Iterator):
        result = [_without_torch(row) for row in result]
        if result and hasattr(result[0], "tocsr"):
            from scipy.sparse import vstack

            result = vstack([row.reshape(1, -1) for row in result])
    result = _without_torch(result)
    if not hasattr(result, "tocsr"):
        return np.asarray(result, np.float32)
    rows = result.tocsr().astype(np.float32)  # a copy, since the next line changes it
    rows.sum_duplicates()
    return rows


def _without_torch(value: Any) -> Any:
    if not hasattr(value, "detach"):
        return value
    tensor = value.detach().cpu().float()
    if not (tensor.is_sparse or tensor.is_sparse_csr):
        return tensor.numpy()
    from scipy.sparse import coo_array

    cells = tensor.to_sparse_coo().coalesce()
    return coo_array((cells.values().numpy(), tuple(cells.indices().numpy())), tuple(cells.shape))

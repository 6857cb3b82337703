"""This module turns texts into unit vectors, with whichever embedding model or function the user gives as `embed=`."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from hashlib import blake2b
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..errors import BadInput, redacting_errors
from .sentence_models import encoder_for
from .vectors import Vector

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Embed = str | Callable[[list[str]], Any]  # a Hugging Face model's name, or a function from texts to vectors

DEFAULT_CACHE_SIZE = 100_000  # enough texts that all the stores of one test embed each text only once
_SIGNATURE_TOLERANCE = 0.02  # allows for the noise of another processor, another batch size or a hosted service


class Embedder:
    """An Embedder wraps the user's `embed=`. It checks the vectors, scales them to length 1 and caches them.

    Args:
        wrapped: The user's model name or function. It is None in settings that were read from a file, which hold only a
            function's name.
        name: That saved name, if `wrapped` is None.
        cache_size: The largest number of texts whose vectors are cached.
    """

    def __init__(self, wrapped: Embed | None, name: str = "", cache_size: int = DEFAULT_CACHE_SIZE) -> None:
        self.wrapped = wrapped
        self.cache_size = cache_size
        self.__name__ = name if wrapped is None else embedder_name(wrapped)
        self._cache: dict[bytes, Vector] = {}  # its keys are hashes, so that it holds no user's text

    def __call__(self, texts: Sequence[str]) -> "NDArray[np.float32] | csr_array":
        """Return a matrix with a row for each text. It is sparse if the wrapped function's vectors are."""
        vectors = self.vectors(texts)
        if not vectors or vectors[0].columns is None:
            return np.array([vector.values for vector in vectors])
        from scipy.sparse import csr_array  # slow to import

        _widths, values, columns = zip(*vectors, strict=True)
        row_starts = np.cumsum([0, *map(len, values)])
        return csr_array((np.concatenate(values), np.concatenate(columns), row_starts), (len(texts), vectors[0].width))

    def vectors(self, texts: Sequence[str]) -> list[Vector]:
        """Return a unit vector for each text. Only the texts that aren't cached are embedded."""
        by_text = {text: vector for text in texts if (vector := self._cache.get(_cache_key(text)))}
        missing = [text for text in dict.fromkeys(texts) if text not in by_text]
        if missing:
            by_text.update(zip(missing, self._embed(missing), strict=True))
            if len(self._cache) + len(missing) > self.cache_size:
                self._cache.clear()
            self._cache |= {_cache_key(text): by_text[text] for text in missing[-self.cache_size :]}
        return [by_text[text] for text in texts]

    def forget(self, text: str) -> None:
        """Remove this text's vector from the cache."""
        self._cache.pop(_cache_key(text), None)

    def signature(self, texts: Sequence[str]) -> tuple[float, ...]:
        """Return one number for each text, by which this embedder can later be told from another.

        Each number is the projection of the text's vector onto a fixed random direction.
        """
        return tuple(round(float(vector.values @ _fixed_direction(vector)), 4) for vector in self.vectors(texts))

    @redacting_errors()
    def _embed(self, texts: list[str]) -> list[Vector]:
        if self.wrapped is None:
            raise BadInput(
                f"Only the name of the embedding function {self.__name__} was saved. Give the function as embed=."
            )
        result = encoder_for(self.wrapped)(list(texts))
        problem = f"embed must return one row of numbers for each text. For a list of {len(texts)}, it returned"
        try:
            matrix = _as_matrix(result)
        except (TypeError, ValueError):  # this error isn't passed on, because it would quote the result
            raise BadInput(f"{problem} a {type(result).__name__} that can't be read as numbers.") from None
        if matrix.ndim != 2 or matrix.shape[0] != len(texts) or not matrix.shape[1]:
            raise BadInput(f"{problem} an array of shape {matrix.shape}.")
        is_dense = isinstance(matrix, np.ndarray)
        if not np.isfinite(matrix if is_dense else matrix.data).all():
            raise BadInput(f"{problem} NaN or infinity.")
        width = int(matrix.shape[1])
        if is_dense:
            return [Vector.unit(width, row) for row in matrix]
        rows = [slice(start, end) for start, end in pairwise(matrix.indptr)]
        return [Vector.unit(width, matrix.data[row], matrix.indices[row]) for row in rows]


def embedder_for(embed: Embed) -> Embedder:
    """Return an `Embedder` for the user's `embed=`.

    All users of one model name share an embedder and its cache. A function gets a new one every time, because the
    function may have been refitted since its last use.
    """
    if isinstance(embed, Embedder):
        return embed
    if isinstance(embed, str):
        return _shared_embedder(embed)
    return Embedder(embed)


def same_signature(one: Sequence[float], other: Sequence[float]) -> bool:
    """Return whether two results of `Embedder.signature` are close enough to come from the same embedder."""
    return len(one) == len(other) and bool(np.allclose(one, other, rtol=0, atol=_SIGNATURE_TOLERANCE))


def embedder_name(embed: Embed) -> str:
    """Return the name of a model, a function or an object's class. A repr isn't used, since it can hold an API key."""
    while isinstance(embed, partial):
        embed = embed.func
    if isinstance(embed, str):
        return embed
    return str(getattr(embed, "__name__", type(embed).__name__))


@cache
def _shared_embedder(model_name: str) -> Embedder:
    return Embedder(model_name)


def _cache_key(text: str) -> bytes:
    return blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest()


def _fixed_direction(vector: Vector) -> NDArray[np.float64]:
    """Return a random number for each of the vector's values. A column always gets the same number."""
    if vector.columns is None:
        return np.random.default_rng(0).normal(size=vector.width)
    # A sparse vector may be billions of columns wide, so each column that it uses is seeded by itself.
    return np.array([np.random.default_rng(column).normal() for column in vector.columns.tolist()])


def _as_matrix(result: Any) -> Any:
    """Convert what an embedding function returned to a NumPy array, or to a CSR matrix without duplicate cells."""
    if isinstance(result, list | tuple | Iterator):
        result = [_convert_tensor(row) for row in result]
        if result and hasattr(result[0], "tocsr"):
            from scipy.sparse import vstack  # slow to import

            result = vstack([row.reshape(1, -1) for row in result])
    result = _convert_tensor(result)
    if not hasattr(result, "tocsr"):
        return np.asarray(result, np.float32)
    matrix = result.tocsr().astype(np.float32)  # this makes a copy, so the next line leaves the user's matrix alone
    matrix.sum_duplicates()
    return matrix


def _convert_tensor(value: Any) -> Any:
    """Convert a torch tensor to a NumPy or SciPy array, without importing torch. Return any other value as it is."""
    if not hasattr(value, "detach"):
        return value
    tensor = value.detach().cpu().float()
    if not (tensor.is_sparse or tensor.is_sparse_csr):
        return tensor.numpy()
    from scipy.sparse import coo_array  # slow to import

    cells = tensor.to_sparse_coo().coalesce()
    return coo_array((cells.values().numpy(), tuple(cells.indices().numpy())), tuple(cells.shape))

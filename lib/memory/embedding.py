"""Compares texts by their embeddings."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import BadInput

Embed = str | Callable[[list[str]], Any]
Vectors = NDArray[np.float32]

MOST_CACHED = 100_000  # texts, so that the stores of one test embed each once


class Embedder:
    """Turns texts into vectors of length 1, with whatever the user has `given` as embed=."""

    def __init__(self, given: Embed | None, name: str = "") -> None:
        """Saved settings hold only the `name` of a function, and nothing that could be called."""
        self.given = given
        self.__name__ = name_of(given) if given is not None else name
        self._cache: dict[str, Vectors] = {}

    def __call__(self, texts: Sequence[str]) -> Vectors:
        known = {words: vector for words in texts if (vector := self._cache.get(words)) is not None}
        if new := [words for words in dict.fromkeys(texts) if words not in known]:
            fresh = dict(zip(new, self._embed(new), strict=True))
            if len(self._cache) > MOST_CACHED:
                self._cache.clear()
            self._cache |= fresh
            known |= fresh
        return np.array([known[words] for words in texts])

    def signature(self, texts: Sequence[str]) -> tuple[float, ...]:
        """Gives a number for each text, by which this embedder can be told from another."""
        vectors = self(texts)
        direction = np.random.default_rng(0).normal(size=vectors.shape[1])
        return tuple(round(float(length), 4) for length in vectors @ direction)

    def _embed(self, texts: list[str]) -> Vectors:
        if self.given is None:
            raise BadInput(f"Only the name of the function {self.__name__} was saved. Give the function as embed=.")
        function = _encoder(self.given) if isinstance(self.given, str) else self.given
        vectors = np.asarray(function(texts), np.float32)
        if vectors.ndim != 2 or len(vectors) != len(texts) or not np.isfinite(vectors).all():
            raise BadInput(f"embed must give a row of numbers a text, but gave shape {vectors.shape} for {len(texts)}.")
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        return np.asarray(vectors / np.where(lengths > 0, lengths, 1), np.float32)


class VectorIndex:
    """Gives the cosine of a text with each of those added."""

    def __init__(self, embedder: Embedder) -> None:
        self.embedder, self._count = embedder, 0
        self._vectors: Vectors = np.empty((0, 0), np.float32)

    def extend(self, texts: Sequence[str]) -> None:
        new = self.embedder(texts)
        end = self._count + len(new)
        if end > len(self._vectors):  # doubled, so that adding seldom copies
            self._vectors = np.resize(self._vectors, (max(end, 2 * self._count), new.shape[1]))
        self._vectors[self._count : end], self._count = new, end

    def similarities(self, written: str, among: NDArray[np.bool_] | None = None) -> NDArray[np.float64]:
        return np.asarray(self._vectors[: self._count] @ self.embedder([written])[0], np.float64)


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


@cache
def _encoder(name: str) -> Any:
    try:
        return import_module("sentence_transformers").SentenceTransformer(name).encode
    except (ImportError, OSError) as error:
        raise BadInput(f"Can't embed with {name}, which needs sentence-transformers installed: {error}") from None

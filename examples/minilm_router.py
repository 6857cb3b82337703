"""A ticket router with no language model: MiniLM's guess from the teams' names, plus the votes of its memory.

python -m examples.minilm_router TABLE TEXT_COLUMN CATEGORY_COLUMN finds the memory that it should have.
"""

import sys
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

import lib

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
VOTE = 0.25  # of an attempt at the very same text, against a name's cosine with the ticket
_vectors: dict[str, Any] = {}


@cache
def _model() -> Any:
    from sentence_transformers import SentenceTransformer  # slow to import

    return SentenceTransformer(MINILM)


def minilm(texts: list[str]) -> Any:
    """A vector of length 1 a text. Each text is encoded once."""
    if new := [text for text in texts if text not in _vectors]:
        _vectors.update(zip(new, _model().encode(new, normalize_embeddings=True), strict=True))
    return np.array([_vectors[text] for text in texts])


def router(categories: Iterable[str], embed: Callable[[list[str]], Any] = minilm) -> Callable[..., str]:
    names = sorted(set(categories))
    meanings = embed([name.replace("_", " ").lower() for name in names])

    def minilm_router(ticket: str, memory: Sequence[lib.Attempt]) -> str:
        rated = [attempt for attempt in memory if attempt.reward is not None and attempt.output in names]
        asked, *past = embed([ticket, *(attempt.input for attempt in rated)])
        scores = meanings @ asked
        for attempt, vector in zip(rated, past, strict=True):  # a success votes for its answer, a failure against
            scores[names.index(attempt.output)] += VOTE * (1 if attempt.reward else -1) * max(vector @ asked, 0)
        return names[int(scores.argmax())]

    return minilm_router


def search(table: str, input: str, answer: str, **options: Any) -> Any:
    rows = pd.read_csv(table).dropna(subset=[input, answer])
    minilm(list(rows[input].str.strip()))  # in batches, which is far quicker than one by one
    return lib.find_memory(router(rows[answer]), table=table, input=input, answer=answer, embed=MINILM, **options)


if __name__ == "__main__":
    print(search(*sys.argv[1:4]))

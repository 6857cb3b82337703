"""This example finds the best memory for a ticket router that uses no language model.

The router embeds the ticket with MiniLM, and prefers the category whose name is most similar to it. The attempts in its
memory then add their votes. To run the search on a CSV file of your own:

    python -m examples.minilm_router TABLE TEXT_COLUMN CATEGORY_COLUMN
"""

import sys
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

import lib

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
VOTE_WEIGHT = 0.25  # what an attempt at an identical ticket adds to its category's score, which starts as a cosine
_vector_cache: dict[str, Any] = {}


@cache
def _model() -> Any:
    from sentence_transformers import SentenceTransformer  # slow to import

    return SentenceTransformer(MINILM)


def minilm(texts: list[str]) -> Any:
    """Return a unit vector for each text. Vectors are cached, so each text is encoded only once."""
    if new := [text for text in texts if text not in _vector_cache]:
        _vector_cache.update(zip(new, _model().encode(new, normalize_embeddings=True), strict=True))
    return np.array([_vector_cache[text] for text in texts])


def router(categories: Iterable[str], embed: Callable[[list[str]], Any] = minilm) -> Callable[..., str]:
    """Return an agent that sends each ticket to one of these categories."""
    names = sorted(set(categories))
    name_vectors = embed([name.replace("_", " ").lower() for name in names])

    def minilm_router(ticket: str, memory: Sequence[lib.Attempt]) -> str:
        rated = [attempt for attempt in memory if attempt.reward is not None and attempt.output in names]
        ticket_vector, *past_vectors = embed([ticket, *(attempt.input for attempt in rated)])
        scores = name_vectors @ ticket_vector
        for attempt, vector in zip(rated, past_vectors, strict=True):
            direction = 1 if attempt.reward else -1  # a success votes for its answer, and a failure against it
            similarity = max(vector @ ticket_vector, 0)
            scores[names.index(attempt.output)] += VOTE_WEIGHT * direction * similarity
        return names[int(scores.argmax())]

    return minilm_router


def search(table: str, input: str, answer: str, **options: Any) -> Any:
    """Search for the router's best memory. `input` and `answer` name the columns of the CSV file `table`."""
    rows = pd.read_csv(table).dropna(subset=[input, answer])
    minilm(list(rows[input].str.strip()))  # fill the cache in batches, which is far faster than one ticket at a time
    return lib.find_memory(router(rows[answer]), table=table, input=input, answer=answer, embed=MINILM, **options)


if __name__ == "__main__":
    print(search(*sys.argv[1:4]))

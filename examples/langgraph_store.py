"""This example tests an agent that keeps its past attempts in a LangGraph store, and recalls them by MiniLM embeddings.

The test calls `new_memory` for each store that it needs, and fills the store with `remember`.
"""

from collections import defaultdict
from uuid import uuid4

from langgraph.store.memory import InMemoryStore
from sentence_transformers import SentenceTransformer

import lib

from .tickets import CASES, HISTORY, grade

encoder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")


def new_memory() -> InMemoryStore:
    """Return an empty store."""
    return InMemoryStore(index={"dims": 384, "embed": lambda texts: encoder.encode(texts).tolist(), "fields": ["text"]})


def remember(store: InMemoryStore, attempt: lib.Attempt) -> None:
    """Save one attempt in the store."""
    store.put(("episodes",), str(uuid4()), {"text": attempt.input, "team": attempt.output, "reward": attempt.reward})


def agent(ticket: str, store: InMemoryStore) -> str:
    """Let the five most similar attempts vote on the team. A real agent would show them to its model."""
    votes: dict[str, float] = defaultdict(float)
    for episode in store.search(("episodes",), query=ticket, limit=5):
        votes[episode.value["team"]] += episode.value["reward"] - 0.5  # a failure votes against its team
    return max(votes, key=votes.__getitem__)


result = lib.flip_test(
    agent, CASES, grade=grade, history=HISTORY, new_memory=new_memory, remember=remember, stop_early=True
)
print(result.summary())

"""An agent that recalls its five nearest episodes from a LangGraph store, by real embeddings."""

from collections import defaultdict
from uuid import uuid4

from langgraph.store.memory import InMemoryStore
from sentence_transformers import SentenceTransformer

import lib

from .tickets import CASES, HISTORY, grade

encoder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")


def new_memory() -> InMemoryStore:
    return InMemoryStore(index={"dims": 384, "embed": lambda texts: encoder.encode(texts).tolist(), "fields": ["text"]})


def remember(store: InMemoryStore, attempt: lib.Attempt) -> None:
    store.put(("episodes",), str(uuid4()), {"text": attempt.input, "team": attempt.output, "reward": attempt.reward})


def agent(ticket: str, store: InMemoryStore) -> str:
    votes: dict[str, float] = defaultdict(float)  # your agent would show the episodes to its model instead
    for episode in store.search(("episodes",), query=ticket, limit=5):
        votes[episode.value["team"]] += episode.value["reward"] - 0.5
    return max(votes, key=votes.__getitem__)


result = lib.flip_test(
    agent, CASES, grade=grade, history=HISTORY, new_memory=new_memory, remember=remember, stop_early=True
)
print(result.summary())

"""An agent that recalls its five nearest episodes from mem0. It needs no key, since mem0 is told to infer nothing."""

import os
import tempfile
from collections import defaultdict
from uuid import uuid4

import lib

from .tickets import CASES, HISTORY, grade

folder = tempfile.TemporaryDirectory()
os.environ |= {"MEM0_TELEMETRY": "False", "MEM0_DIR": folder.name}
from mem0 import Memory  # noqa: E402  (it reads those two as it loads)

mem0 = Memory.from_config(
    {
        "embedder": {"provider": "huggingface", "config": {"model": "sentence-transformers/all-MiniLM-L6-v2"}},
        "vector_store": {"provider": "qdrant", "config": {"embedding_model_dims": 384, "path": folder.name + "/db"}},
        "llm": {"provider": "openai", "config": {"api_key": "unused"}},
    }
)


def new_memory() -> str:
    return uuid4().hex  # a user of its own is an empty store


def remember(user: str, attempt: lib.Attempt) -> None:
    mem0.add(attempt.input, user_id=user, metadata={"team": attempt.output, "reward": attempt.reward}, infer=False)


def agent(ticket: str, user: str) -> str:
    votes: dict[str, float] = defaultdict(float)  # your agent would show the episodes to its model instead
    for episode in mem0.search(ticket, filters={"user_id": user}, top_k=5)["results"]:
        votes[episode["metadata"]["team"]] += episode["metadata"]["reward"] - 0.5
    return max(votes, key=votes.__getitem__)


result = lib.flip_test(
    agent, CASES, grade=grade, history=HISTORY, new_memory=new_memory, remember=remember, stop_early=True
)
print(result.summary())
mem0.vector_store.client.close()

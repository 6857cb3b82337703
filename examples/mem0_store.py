"""This example tests an agent that keeps its past attempts in mem0.

It needs no API key, because `infer=False` makes mem0 save each text as it is, without calling a language model.
"""

import os
import tempfile
from collections import defaultdict
from uuid import uuid4

import lib

from .tickets import CASES, HISTORY, grade

folder = tempfile.TemporaryDirectory()
os.environ |= {"MEM0_TELEMETRY": "False", "MEM0_DIR": folder.name}
from mem0 import Memory  # noqa: E402  (mem0 reads those two variables when it is imported)

mem0 = Memory.from_config(
    {
        "embedder": {"provider": "huggingface", "config": {"model": "sentence-transformers/all-MiniLM-L6-v2"}},
        "vector_store": {"provider": "qdrant", "config": {"embedding_model_dims": 384, "path": folder.name + "/db"}},
        "llm": {"provider": "openai", "config": {"api_key": "unused"}},
    }
)


def new_memory() -> str:
    """Return a new user id. mem0 keeps users apart, so a new user is an empty store."""
    return uuid4().hex


def remember(user: str, attempt: lib.Attempt) -> None:
    """Save one attempt under this user id."""
    mem0.add(attempt.input, user_id=user, metadata={"team": attempt.output, "reward": attempt.reward}, infer=False)


def agent(ticket: str, user: str) -> str:
    """Let the five most similar attempts vote on the team. A real agent would show them to its model."""
    votes: dict[str, float] = defaultdict(float)
    for episode in mem0.search(ticket, filters={"user_id": user}, top_k=5)["results"]:
        votes[episode["metadata"]["team"]] += episode["metadata"]["reward"] - 0.5  # a failure votes against
    return max(votes, key=votes.__getitem__)


result = lib.flip_test(
    agent, CASES, grade=grade, history=HISTORY, new_memory=new_memory, remember=remember, stop_early=True
)
print(result.summary())
mem0.vector_store.client.close()

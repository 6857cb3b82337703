"""This module defines `Memory`, the rule for using past attempts, and the two ways to get a store that follows it.

`Memory.store` makes a new store, and `open_store` opens a saved one.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

from ..conversions import gc_paused
from ..errors import BadInput
from . import serialisation
from .database import Database
from .embedding import Embed, Embedder
from .file_store import FileStore
from .settings import MemorySettings
from .store import AttemptT, Store


@dataclass(frozen=True, repr=False)
class Memory(MemorySettings):
    """A Memory is the rule that decides which past attempts are used for a case, and how they are used.

    The default, `Memory()`, shows the agent the 8 most similar past attempts with their rewards. A Memory holds no
    attempts itself. Pass it to a test as `memory=`, or call `store` to apply it to a history.

    Args:
        keep: Which attempts can be picked.
            "all": every attempt.
            "rated": those that have a reward.
            "successes": those whose reward is in the better half of the scale.
            "unlabelled": every attempt, with its reward hidden.
            "nothing": none, which is the same as having no memory.
        pick: Which of the kept attempts a case gets.
            "similar": those whose inputs are most similar to the case. Among equals, the newest wins.
            "contrasting": the most similar, but with one from each half of the rewards seen, if the size is 2 or more.
            "recent": the newest.
            "random": a random sample, which is the same whenever the input and the history are.
        size: How many attempts are picked.
        embed: How similarity is measured. None compares the words of two texts, by TF-IDF cosine. To compare
            embeddings, give a Hugging Face model's name, or a function from a list of texts to an array of vectors.
        format: How the attempts are written into a language model's prompt: a name from `FORMATS`, or a `Template`.
            A format that can't show failures changes `keep` from "all" or "rated" to "successes".
        use: What is done with the picked attempts.
            "prompt": the agent is shown them.
            "vote": the agent answers alone, and the attempts then confirm or overrule its answer.
        trust: In a vote, the factor by which the weight of the agent's answer is multiplied.
    """

    def store(
        self,
        past: Iterable[AttemptT] = (),
        scale: Sequence[float | str] = (0, 1),
        nouns: tuple[str, str] = ("input", "output"),
        *,
        choices: Iterable[object] = (),
        rewards: Mapping[str, float] | None = None,
        path: str | os.PathLike[str] | None = None,
    ) -> Store[AttemptT]:
        """Make a store that holds attempts and recalls them by this rule.

        Args:
            past: The attempts to start with, oldest first.
            scale: The worst and the best reward, such as (1, 5) or ("fail", "pass").
            nouns: The words that a prompt uses for a case and for an answer, such as ("ticket", "team").
            choices: The possible answers. Without them, a vote chooses among the outputs that it has seen.
            rewards: The number that each reward word stands for, such as {"partly": 0.5}. Words in `scale` need none.
            path: Where to create a SQLite file for the store, which `open_store` can open later. The file must not
                exist yet. Without a path, the store lives only in this process.
        """
        store: Store[AttemptT] = Store(self, scale, nouns, choices, rewards)
        if path is not None:
            return cast(Store[AttemptT], FileStore.create(store, past, path))
        store.extend(past)
        return store


NOTHING = Memory(keep="nothing")


@gc_paused()
def open_store(path: str | os.PathLike[str], embed: Embed | None = None) -> FileStore:
    """Open a store from a file made by `Memory.store(path=...)`, or by the `export` of a memory search.

    Args:
        path: The SQLite file. It holds the memory's settings as well as the attempts.
        embed: The embedding function that the file was made with, if it was made with one. A file can't hold a
            function, so it must be given again. A function that gives different vectors is refused.
    """
    database = Database(path)
    try:
        with database.lock:
            memory = Memory.from_data(serialisation.load(database.read_settings())["memory"])
            database.check_integrity()
        store = FileStore(_with_embedder(memory, embed), database)
        if not isinstance(memory.embed, str):  # a named model is slow to load, so it is checked when first needed
            store.check_embedder()
    except BaseException:
        database.close()
        raise
    return store


def _with_embedder(memory: Memory, embed: Embed | None) -> Memory:
    """Put the caller's embedding function into the saved settings. Refuse one that is missing or not needed."""
    saved = memory.embed
    if isinstance(saved, Embedder):  # the file holds only the name of a function
        if embed is not None:
            return replace(memory, embed=embed)
        if memory.compares_texts:
            raise BadInput(
                f"This store was made with the embedding function {saved.__name__}, which a file can't hold. "
                "Give that function as embed=."
            )
        return memory
    repeats_saved_name = isinstance(embed, str) and embed == saved
    if embed is not None and not repeats_saved_name:
        method = f"with the model {saved}" if saved else "by their words"
        raise BadInput(f"This store compares texts {method}, and that can't be changed. Open it without embed=.")
    return memory

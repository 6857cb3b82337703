"""Opens a memory's file."""

import os
from dataclasses import replace

from ..errors import BadInput
from ..plain import gc_paused
from . import values
from .database import Database
from .embedding import Embed, Embedder
from .file_store import FileStore
from .settings import Memory


@gc_paused()
def open_store(path: str | os.PathLike[str], embed: Embed | None = None) -> FileStore:
    """Opens the file that an export or `Memory.store(path=...)` made.

    A file can't hold a function, so if the memory embeds with one, give that same one as `embed`.
    """
    database = Database(path)
    try:
        with database.lock:
            memory = Memory.from_data(values.load(database.settings())["memory"])
            database.check_pages()
        store = FileStore(_with_embedder(memory, embed), database)
        if not isinstance(memory.embed, str):  # a named model is loaded, and checked, when it is first needed
            store.check_embedder()
    except BaseException:
        database.close()
        raise
    return store


def _with_embedder(memory: Memory, embed: Embed | None) -> Memory:
    saved = memory.embed
    if not isinstance(saved, Embedder):
        if embed is not None and not (isinstance(embed, str) and embed == saved):
            raise BadInput(f"This memory compares texts by {saved or 'their words'}. Open it without embed=.")
        return memory
    if embed is None and memory.compares_texts:
        raise BadInput(f"This memory embeds with the function {saved.__name__}. Give that function as embed=.")
    return memory if embed is None else replace(memory, embed=embed)

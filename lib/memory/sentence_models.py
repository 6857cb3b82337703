"""Runs a sentence-transformers model on whole texts, and without progress bars."""

import os
import sys
import threading
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from itertools import accumulate
from typing import Any

import numpy as np

from ..errors import BadInput

_lock = threading.Lock()  # a tokenizer changes its own settings on each call, so threads must take turns


def encoder_for(embed: str | Callable[..., Any]) -> Callable[[list[str]], Any]:
    """Takes a model's name, a model or one of its `encode` methods. Any other function comes back as it is."""
    if isinstance(embed, str):
        with _lock:
            embed = _load(embed)
    function, options = (embed.func, embed.keywords) if isinstance(embed, partial) else (embed, {})
    library = sys.modules.get("sentence_transformers")  # whoever has a model has imported it
    model_class = getattr(library, "SentenceTransformer", ())
    if isinstance(embed, model_class):
        return partial(_encode, embed, embed.encode, "")
    model = getattr(function, "__self__", None)
    if isinstance(model, model_class) and function.__name__ in ("encode", "encode_query", "encode_document"):
        return partial(_encode, model, embed, options.get("prompt") or "")
    return embed


def _encode(model: Any, encode: Callable[..., Any], prompt: str, texts: list[str]) -> Any:
    """Gives each text the mean of its pieces' vectors, weighted by their lengths."""
    prompt = prompt or max(filter(None, model.prompts.values()), key=len, default="")
    with _lock:
        pieces = [_pieces(model, prompt, written) for written in texts]
        flat = [piece for own in pieces for piece in own]
        vectors = encode(flat, show_progress_bar=False, convert_to_tensor=True).float().cpu().numpy()
    ends = list(accumulate(map(len, pieces)))
    return [
        np.average(rows, axis=0, weights=[len(piece) or 1 for piece in own])
        for own, rows in zip(pieces, np.split(vectors, ends[:-1]), strict=True)
    ]


def _pieces(model: Any, prompt: str, written: str) -> list[str]:
    """Halves a text, at a space if one is near, until the model reads all of each piece."""
    limit = model.max_seq_length or np.inf
    short = len(written) < 2 or 4 * len(prompt + written) + 8 < limit  # a character is at most four tokens
    if short or len(model.tokenizer.encode(prompt + written, verbose=False)) <= limit:
        return [written]
    middle = len(written) // 2
    cut = written.rfind(" ", middle // 2, middle) + 1 or middle
    return _pieces(model, prompt, written[:cut]) + _pieces(model, prompt, written[cut:])


@cache
def _load(name: str) -> Any:
    try:
        return import_module("sentence_transformers").SentenceTransformer(name)
    except ImportError:
        raise BadInput(f"Can't embed with {name}, which needs sentence-transformers installed.") from None
    except (OSError, ValueError) as error:  # its words can hold an address with a token
        raise BadInput(
            f"sentence-transformers can't load {name} ({type(error).__name__}). Check the name and the connection."
        ) from None


def _renew_lock() -> None:
    global _lock
    _lock = threading.Lock()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_renew_lock)  # the thread that held it doesn't exist in the child

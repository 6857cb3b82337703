"""This module runs sentence-transformers models so that they read all of a long text and draw no progress bars.

By itself, such a model silently cuts a text at its token limit. Here the text is split, and its pieces are averaged.
"""

import os
import sys
import threading
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import BadInput

_ENCODE_METHODS = ("encode", "encode_query", "encode_document")
_MAX_TOKENS_PER_CHARACTER = 4
_MAX_SPECIAL_TOKENS = 8  # a tokenizer adds a few tokens of its own, such as [CLS]

_lock = threading.Lock()  # a tokenizer changes its own settings on each call, so threads must take turns


def encoder_for(embed: str | Callable[..., Any]) -> Callable[[list[str]], Any]:
    """Return the function that embeds a list of texts with `embed`.

    A model's name, a `SentenceTransformer` or one of its `encode` methods is wrapped so that it reads whole texts. Any
    other function is returned as it is.
    """
    if isinstance(embed, str):
        with _lock:
            embed = _load_model(embed)
    model_class = getattr(sys.modules.get("sentence_transformers"), "SentenceTransformer", None)
    if model_class is None:  # the caller can't have such a model without having imported the library
        return embed
    if isinstance(embed, model_class):
        return partial(_encode_whole_texts, embed, embed.encode, "")
    method = embed.func if isinstance(embed, partial) else embed
    model = getattr(method, "__self__", None)
    if isinstance(model, model_class) and method.__name__ in _ENCODE_METHODS:
        options = embed.keywords if isinstance(embed, partial) else {}
        return partial(_encode_whole_texts, model, embed, options.get("prompt") or "")
    return embed


def _encode_whole_texts(model: Any, encode: Callable[..., Any], prompt: str, texts: list[str]) -> list[NDArray[Any]]:
    """Return each text's vector as the mean of its pieces' vectors, weighted by the lengths of the pieces."""
    if not prompt:  # the model may put one of its own prompts before each text, so allow for the longest
        prompt = max(filter(None, model.prompts.values()), key=len, default="")
    with _lock:
        pieces_by_text = [_split_to_fit(model, prompt, text) for text in texts]
        all_pieces = [piece for pieces in pieces_by_text for piece in pieces]
        vectors = encode(all_pieces, show_progress_bar=False, convert_to_tensor=True).float().cpu().numpy()
    ends = list(accumulate(map(len, pieces_by_text)))
    vectors_by_text = np.split(vectors, ends[:-1])
    return [
        np.average(piece_vectors, axis=0, weights=[max(len(piece), 1) for piece in pieces])
        for pieces, piece_vectors in zip(pieces_by_text, vectors_by_text, strict=True)
    ]


def _split_to_fit(model: Any, prompt: str, text: str) -> list[str]:
    """Halve a text again and again, at a space if one is near, until each piece fits the model's token limit."""
    limit = model.max_seq_length or np.inf
    surely_fits = _MAX_TOKENS_PER_CHARACTER * len(prompt + text) + _MAX_SPECIAL_TOKENS < limit  # saves tokenising it
    if len(text) < 2 or surely_fits or len(model.tokenizer.encode(prompt + text, verbose=False)) <= limit:
        return [text]
    middle = len(text) // 2
    space = text.rfind(" ", middle // 2, middle)
    cut = middle if space == -1 else space + 1
    return _split_to_fit(model, prompt, text[:cut]) + _split_to_fit(model, prompt, text[cut:])


@cache
def _load_model(name: str) -> Any:
    try:
        return import_module("sentence_transformers").SentenceTransformer(name)
    except ImportError:
        raise BadInput(
            f"Embedding with {name} needs sentence-transformers. Install it with: pip install sentence-transformers"
        ) from None
    except (OSError, ValueError) as error:  # its message isn't quoted, because it can hold a URL with a token
        raise BadInput(
            f"sentence-transformers can't load {name} ({type(error).__name__}). "
            "Check the model's name and your internet connection."
        ) from None


def _renew_lock() -> None:
    """Replace the lock in a forked child, where the thread that may have held it doesn't exist."""
    global _lock
    _lock = threading.Lock()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_renew_lock)

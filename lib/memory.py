"""A memory: what is kept, which of it a case is shown, and how that is written."""

import re
import string
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from importlib import import_module
from numbers import Real
from typing import Any, Generic, TypeVar
from zlib import crc32

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .errors import BadInput
from .plain import text, whole
from .prompts import DEFAULT, Template, template_for
from .task import About, Attempt, Entry, Scale

KEEP = ("all", "successes", "unlabelled", "nothing")
PICK = ("similar", "recent", "random")
MOST_EMBEDDINGS = 100_000  # that are cached, so that the stores of one test embed a text once

Past = TypeVar("Past", Attempt, Entry)
Embed = str | Callable[[list[str]], ArrayLike]


@dataclass(frozen=True)
class Memory:
    """`embed` is None for shared words, a Hugging Face model's name, or a function from a list of texts to an array."""

    keep: str = "all"
    pick: str = "similar"
    size: int = 8
    embed: Embed | None = None
    format: str | Template = DEFAULT

    def __post_init__(self) -> None:
        for name, value, allowed in (("keep", self.keep, KEEP), ("pick", self.pick, PICK)):
            if value not in allowed:
                raise BadInput(f"{name} must be one of {', '.join(allowed)}, not {value!r}.")
        if not (self.embed is None or isinstance(self.embed, str) or callable(self.embed)):
            raise BadInput(f"embed must be None, a model's name or a function, not {self.embed!r}.")
        object.__setattr__(self, "size", whole("A memory's size", self.size, 1, 10_000))
        template_for(About(""), self.format)

    def __repr__(self) -> str:
        embed = getattr(self.embed, "__name__", None) or repr(self.embed)
        options = f", embed={embed}" * (self.embed is not None) + f", format={self.format!r}" * (self.format != DEFAULT)
        return f"Memory(keep={self.keep!r}, pick={self.pick!r}, size={self.size}{options})"

    def store(
        self, past: Iterable[Past] = (), scale: Sequence[Any] = (0, 1), nouns: tuple[str, str] = ("input", "output")
    ) -> "Store[Past]":
        """`scale` is the worst and the best reward, such as (1, 5) or ("fail", "pass"). `nouns` are for `text`."""
        return Store(self, past, scale, nouns)


class Store(Generic[Past]):
    """The attempts that one Memory keeps."""

    def __init__(self, memory: Memory, past: Iterable[Past], scale: Sequence[Any], nouns: tuple[str, str]) -> None:
        if len(scale) != 2 or scale[0] == scale[1]:
            raise BadInput(f"scale is the worst reward and the best, not {scale!r}.")
        self.memory, self.nouns = memory, nouns
        self.attempts: list[Past] = []
        self._words = {word: merit for merit, word in enumerate(scale) if isinstance(word, str)}
        self._scale = Scale() if self._words else Scale(*scale)
        self._holders: dict[str, array[int]] = defaultdict(partial(array, "i"))
        self._vectors = np.empty((0, 0), np.float32)
        self.extend(past)

    def add(self, attempt: Past) -> None:
        self.extend([attempt])

    def extend(self, attempts: Iterable[Past]) -> None:
        kept = [attempt for attempt in attempts if self._keeps(attempt)]
        if kept and self.memory.pick == "similar":
            self._index([text(attempt.input) for attempt in kept])
        self.attempts += [a.relabelled(None) for a in kept] if self.memory.keep == "unlabelled" else kept

    def recall(self, input: Any) -> list[Past]:
        """The attempts that a case is shown, the likest or latest last."""
        n, size = len(self.attempts), self.memory.size
        if self.memory.pick == "recent" or not n:
            return self.attempts[-size:]
        # Luck that depends on the case breaks ties, so that a long history isn't always shown by the same few.
        ranks = np.random.default_rng(crc32(text(input).encode(errors="replace"))).random(n)
        if self.memory.pick == "similar":
            ranks += self.likeness(input)
        top = np.argpartition(ranks, max(n - size, 0))[-size:]
        return [self.attempts[i] for i in top[np.argsort(ranks[top])]]

    def text(self, input: Any) -> str:
        """The same, written out for a prompt."""
        shown = [attempt.relabelled(self._number(attempt.reward)) for attempt in self.recall(input)]
        template = template_for(About("", scale=self._scale, nouns=self.nouns), self.memory.format)
        return template.listing(shown, scale=self._scale)

    def likeness(self, input: Any) -> NDArray[np.int64]:
        """Of each attempt to this input. Whole numbers, so that ties don't depend on the order of adding."""
        n = len(self.attempts)
        if self.memory.embed is not None:
            (asked,) = _embedded(self.memory.embed, [text(input)])
            return np.asarray(np.rint(1e5 * (self._vectors[:n] @ asked)), np.int64)
        scores = np.zeros(n, np.int64)
        for term in terms(text(input)):
            if holders := self._holders.get(term):  # a rare term counts for more
                scores[np.array(holders)] += round(1000 * np.log(n / len(holders)))
        return scores

    def _keeps(self, attempt: Past) -> bool:
        if not isinstance(attempt, Attempt | Entry):
            raise BadInput(f"A memory holds Attempt(input, output, reward), not a {type(attempt).__name__}.")
        if self.memory.keep == "successes":
            return (reward := self._number(attempt.reward)) is not None and self._scale.merit(reward) > 0.5
        return self.memory.keep != "nothing"

    def _number(self, reward: Any) -> Any:
        number = self._words.get(reward, reward) if isinstance(reward, str) else reward
        if number is not None and (
            not isinstance(number, Real | np.bool_) or abs(self._scale.merit(float(number)) - 0.5) > 0.5
        ):
            raise BadInput(f"The reward {reward!r} isn't on this store's scale. Give store() scale=(worst, best).")
        return number if number == number else None  # NaN is a table's way to say unrated

    def _index(self, inputs: list[str]) -> None:
        n = len(self.attempts)
        if self.memory.embed is None:
            for place, input in enumerate(inputs, n):
                for term in terms(input):
                    self._holders[term].append(place)
            return
        new = _embedded(self.memory.embed, inputs)
        if n + len(new) > len(self._vectors):  # doubled, so that adding seldom copies
            self._vectors = np.resize(self._vectors, (2 * (n + len(new)), len(new[0])))
        self._vectors[n : n + len(new)] = new


# Thai, Lao, Tibetan, Myanmar, Khmer, kana, Han, Hangul and emoji: a run of these can hold many words.
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff\uac00-\ud7af\U0001f000-\U0003ffff]")
_ASCII_SIGNS = str.maketrans(string.punctuation, " " * len(string.punctuation))
_embeddings: dict[tuple[Embed, str], NDArray[np.float32]] = {}


@lru_cache(maxsize=16_384)
def terms(written: str) -> frozenset[str]:
    """What two texts can share: words, with and without their numbers; and pieces, where no spaces mark the words."""
    written = unicodedata.normalize("NFKC", written).casefold().translate(_ASCII_SIGNS)
    if not written.isascii():
        written = "".join(" " if unicodedata.category(sign).startswith("P") else sign for sign in written)
    runs = written.split()
    shareable = {*runs, *(run.rstrip(string.digits) or run for run in runs)}
    for run in runs if len(runs) == 1 or not written.isascii() else ():
        lengths = (1, 2) if _UNSPACED.search(run) else (3,) if len(runs) == 1 and len(run) > 8 else ()
        shareable.update(run[i : i + n] for n in lengths for i in range(len(run) - n + 1))
    return frozenset(shareable)


def _embedded(embed: Embed, texts: list[str]) -> list[NDArray[np.float32]]:
    """Vectors of length 1."""
    known = {words: _embeddings.get((embed, words)) for words in texts}
    if new := [words for words, vector in known.items() if vector is None]:
        vectors = np.asarray((_encoder(embed) if isinstance(embed, str) else embed)(new), np.float32)
        if vectors.ndim != 2 or len(vectors) != len(new) or not np.isfinite(vectors).all():
            raise BadInput(f"embed must give a row of numbers a text, but gave shape {vectors.shape} for {len(new)}.")
        if len(_embeddings) > MOST_EMBEDDINGS:
            _embeddings.clear()
        for words, vector in zip(new, vectors, strict=True):
            known[words] = _embeddings[embed, words] = vector / (np.linalg.norm(vector) or 1)
    return [vector for words in texts if (vector := known[words]) is not None]


@cache
def _encoder(name: str) -> Any:
    try:
        return import_module("sentence_transformers").SentenceTransformer(name).encode
    except (ImportError, OSError) as error:
        raise BadInput(f"Can't embed with {name}, which needs sentence-transformers installed: {error}") from None

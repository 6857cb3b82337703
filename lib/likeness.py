"""When two texts are the same, and which past attempts are like a case."""

import re
import string
import sys
import unicodedata
from array import array
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .plain import text
from .task import Case, Entry

# Thai, Lao, Tibetan, Myanmar, Khmer, kana, Han, Hangul and emoji: a run of these can hold many words.
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff\uac00-\ud7af\U0001f000-\U0003ffff]")
_ASCII_SIGNS = str.maketrans(string.punctuation, " " * len(string.punctuation))
LONG_WORD = 8


def folded(value: Any) -> str:
    """Without case, punctuation or spacing. Numbers stay apart, so that 1, 23 isn't 12, 3."""
    words = unicodedata.normalize("NFKC", text(value)).casefold()
    return re.sub(r"(?<!\d) | (?!\d)", "", " ".join(words.translate(_punctuation()).split())) or words


def without_repeats(memory: list[Entry], case: Case) -> list[Entry]:
    """A memory less its attempts at this very case, which would give the answer away."""
    asked = folded(case.input)
    kept = [entry for entry in memory if folded(entry.case.input) != asked]
    return memory if len(kept) == len(memory) else kept


def words(value: Any) -> set[str]:
    return set(re.findall(r"\w+", text(value).casefold()))


@lru_cache(maxsize=16_384)
def terms(written: str) -> frozenset[str]:
    """What two texts can share: words, with and without their numbers; and pieces, where no spaces mark the words."""
    written = unicodedata.normalize("NFKC", written).casefold().translate(_ASCII_SIGNS)
    runs = (written if written.isascii() else written.translate(_punctuation())).split()
    shareable = {*runs, *(run.rstrip(string.digits) or run for run in runs)}
    for run in runs if len(runs) == 1 or not written.isascii() else ():
        lengths = (1, 2) if _UNSPACED.search(run) else (3,) if len(runs) == 1 and len(run) > LONG_WORD else ()
        shareable.update(run[i : i + n] for n in lengths for i in range(len(run) - n + 1))
    return frozenset(shareable)


class Index:
    """Scores texts by the terms they share with a query. Rare terms count for more."""

    def __init__(self, texts: Sequence[Any], queries: Iterable[Any]) -> None:
        # Only the queries' terms are kept, so that a long history takes little memory.
        holders = {term: array("i") for query in queries for term in terms(text(query))}
        wanted = frozenset(holders)
        for i, value in enumerate(texts):
            for term in terms(text(value)) & wanted:
                holders[term].append(i)
        self._size = len(texts)
        self._holders = {term: np.asarray(places) for term, places in holders.items() if places}

    def scores(self, query: Any) -> NDArray[np.int64]:
        """Whole numbers, so that ties don't depend on the order of adding."""
        scores = np.zeros(self._size, dtype=np.int64)
        for term in terms(text(query)) & self._holders.keys():
            scores[self._holders[term]] += round(1000 * np.log(self._size / len(self._holders[term])))
        return scores


@cache
def _punctuation() -> dict[int, str]:
    return {code: " " for code in range(sys.maxunicode // 16) if unicodedata.category(chr(code)).startswith("P")}

"""Compares texts by their words: when two are the same, and how similar two are."""

import math
import re
import string
import unicodedata
from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..plain import text

# Thai, Lao, Tibetan, Myanmar, Khmer, kana, Han, Hangul and emoji: a run of these can hold many words.
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff\uac00-\ud7af\U0001f000-\U0003ffff]")
_ASCII_SIGNS = str.maketrans(string.punctuation, " " * len(string.punctuation))
_BETWEEN_NUMBERS = re.compile(r" (?<=\d )(?=\d)")  # the space first, since that is quick to search for


class WordIndex:
    """Gives the TF-IDF cosine of a text with each of those added, in the variant that textbooks call lnc.ltc.

    A word's rarity counts on the side of the question alone, so adding a text changes nothing that is stored.
    """

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self._holders: dict[str, array[int]] = defaultdict(partial(array, "i"))
        self._lengths = array("i")
        self.extend(texts)

    def extend(self, texts: Iterable[str]) -> None:
        for place, written in enumerate(texts, len(self._lengths)):
            own = terms(written)
            for term in own:
                self._holders[term].append(place)
            self._lengths.append(max(len(own), 1))

    def remove(self, place: int, written: str) -> None:
        """Drops a text's words, but keeps its place."""
        for term in terms(written) & self._holders.keys():
            holders = self._holders[term]
            slot = bisect_left(holders, place)
            if place in holders[slot : slot + 1]:
                del holders[slot]
            if not holders:
                del self._holders[term]
        terms.cache_clear()  # which holds whole texts

    def similarities(self, written: str, among: NDArray[np.bool_] | None = None) -> NDArray[np.float64]:
        """From 0 to 1, which only the same words reach. Rarity is judged `among` the texts that may be picked."""
        asked, shared, total = terms(written), np.zeros(len(self._lengths)), 0.0
        texts = len(shared) if among is None else int(np.count_nonzero(among))
        for term in sorted(asked):  # in a fixed order, so that the sums are the same in every process
            holders = np.array(self._holders.get(term, ()), np.intp)
            if texts < len(shared) and among is not None:
                holders = holders[among[holders]]
            rarity = math.log((texts + 1) / (len(holders) + 0.5))
            shared[holders] += rarity
            total += rarity
        shared *= np.sqrt(len(asked) / np.array(self._lengths)) / (total or 1)
        shared[shared > 1 + 1e-9] = 0.999  # a shorter text that holds just the rare words
        return shared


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


def folded(value: Any) -> str:
    """Without case, punctuation or spacing. Numbers keep their signs and stay apart: -5 isn't 5, nor 1, 23 12, 3."""
    return _folded(text(value))


@lru_cache(maxsize=65_536)
def _folded(written: str) -> str:
    words = unicodedata.normalize("NFKC", written).casefold()
    bare = " ".join(_punctuation().sub(" ", words).split())
    return _BETWEEN_NUMBERS.sub("_", bare).replace(" ", "") or words


@cache
def _punctuation() -> re.Pattern[str]:
    """All but the signs of a number or a sum."""
    signs = "".join(sign for sign in map(chr, range(0x10000)) if unicodedata.category(sign).startswith("P"))
    return re.compile(rf"[{re.escape(signs)}](?!(?<=[-–*/]) ?[\d(]|(?<=\.)\d|(?<=\d%))")

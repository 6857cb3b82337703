"""This module compares texts by their words. It says how similar two texts are, and whether they count as the same."""

import math
import re
import string
import unicodedata
from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from ..conversions import to_text

# In Thai, Lao, Tibetan, Myanmar, Khmer, kana, Han, Hangul and emoji, text without spaces can hold many words.
_UNSPACED_SCRIPT = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff\uac00-\ud7af\U0001f000-\U0003ffff]")
_ASCII_PUNCTUATION_TO_SPACE = str.maketrans(string.punctuation, " " * len(string.punctuation))
_SPACE_BETWEEN_DIGITS = re.compile(r" (?<=\d )(?=\d)")  # the pattern starts with the space, which is quick to find
_LONGEST_PLAIN_WORD = 8  # if a whole text is one word longer than this, it may be several words run together


class WordIndex:
    """A WordIndex gives the TF-IDF cosine between a query and each text that was added.

    A term counts once however often it occurs, and its rarity (IDF) is applied only to the query's terms. Adding a text
    therefore never changes what is stored for the others.
    """

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self._positions_by_term: dict[str, array[int]] = defaultdict(partial(array, "i"))  # each array is sorted
        self._term_counts = array("i")  # the number of different terms in each text
        self.extend(texts)

    def extend(self, texts: Iterable[str]) -> None:
        """Add texts at the next positions."""
        for position, text in enumerate(texts, start=len(self._term_counts)):
            text_terms = terms(text)
            for term in text_terms:
                self._positions_by_term[term].append(position)
            self._term_counts.append(max(len(text_terms), 1))

    def remove(self, position: int, text: str) -> None:
        """Erase the words of the text at this position. The positions of the other texts don't change."""
        for term in terms(text) & self._positions_by_term.keys():
            positions = self._positions_by_term[term]
            i = bisect_left(positions, position)
            if i < len(positions) and positions[i] == position:
                del positions[i]
            if not positions:
                del self._positions_by_term[term]
        terms.cache_clear()  # the cache would otherwise keep the erased text

    def similarities(self, query: str, among: NDArray[np.bool_] | None = None) -> NDArray[np.float64]:
        """Return each text's similarity to the query, from 0 for no shared words to 1 for the same words.

        `among` marks the texts that may be picked. Only those are compared, and count towards a word's rarity.
        """
        query_terms = terms(query)
        scores = np.zeros(len(self._term_counts))
        text_count = len(scores) if among is None else int(np.count_nonzero(among))
        total_rarity = 0.0
        for term in sorted(query_terms):  # a fixed order makes the floating-point sums the same in every process
            positions = np.array(self._positions_by_term.get(term, ()), np.intp)
            if among is not None and text_count < len(scores):
                positions = positions[among[positions]]
            rarity = math.log((text_count + 1) / (len(positions) + 0.5))
            scores[positions] += rarity
            total_rarity += rarity
        scores *= np.sqrt(len(query_terms) / np.array(self._term_counts)) / (total_rarity or 1)
        # A short text that holds just the query's rare words can exceed 1. It must rank below an identical text.
        scores[scores > 1 + 1e-9] = 0.999
        return scores


@lru_cache(maxsize=16_384)
def terms(text: str) -> frozenset[str]:
    """Return the terms by which a text is compared with others.

    They are its words in lower case, each word without its trailing digits, and short runs of characters wherever no
    spaces mark the words.
    """
    text = unicodedata.normalize("NFKC", text).casefold().translate(_ASCII_PUNCTUATION_TO_SPACE)
    if not text.isascii():
        text = "".join(" " if _is_punctuation(character) else character for character in text)
    words = text.split()
    found = {*words, *(word.rstrip(string.digits) or word for word in words)}
    is_single_word = len(words) == 1
    if is_single_word or not text.isascii():
        for word in words:
            if _UNSPACED_SCRIPT.search(word):
                found.update(_character_ngrams(word, 1), _character_ngrams(word, 2))
            elif is_single_word and len(word) > _LONGEST_PLAIN_WORD:
                found.update(_character_ngrams(word, 3))
    return frozenset(found)


def normalise_text(value: object) -> str:
    """Return a value as text without letter case, punctuation or spaces, to tell whether two inputs are the same.

    Numbers keep their signs and stay apart, so "-5" differs from "5", and "1, 23" differs from "12, 3".
    """
    return _normalise(to_text(value))


@lru_cache(maxsize=65_536)
def _normalise(text: str) -> str:
    lower_case = unicodedata.normalize("NFKC", text).casefold()
    spaced = " ".join(_removable_punctuation().sub(" ", lower_case).split())
    joined = _SPACE_BETWEEN_DIGITS.sub("_", spaced).replace(" ", "")
    return joined or lower_case  # a text that is all punctuation is kept, so that "?" and "!" still differ


@cache
def _removable_punctuation() -> re.Pattern[str]:
    """Return a pattern for any punctuation mark that isn't part of a number or a sum, as in -5, 2*3, 0.5 and 10%."""
    marks = "".join(filter(_is_punctuation, map(chr, range(0x10000))))
    # Each of these is tested just after the mark, and looks back at it.
    sign_or_operator = r"(?<=[-–*/]) ?[\d(]"
    decimal_point = r"(?<=\.)\d"
    percent_sign = r"(?<=\d%)"
    return re.compile(f"[{re.escape(marks)}](?!{sign_or_operator}|{decimal_point}|{percent_sign})")


def _is_punctuation(character: str) -> bool:
    return unicodedata.category(character).startswith("P")


def _character_ngrams(word: str, n: int) -> list[str]:
    return [word[i : i + n] for i in range(len(word) - n + 1)]

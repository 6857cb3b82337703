"""When two texts are the same, and which past attempts are like a case."""

import math
import re
import sys
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any

from ..plain import text
from ..task import Case, Entry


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


class Index:
    """Ranks texts by the words they share with a query. Rare words count for more."""

    def __init__(self, texts: Sequence[Any]) -> None:
        self._size = len(texts)
        self._holders: dict[str, list[int]] = defaultdict(list)
        for i, value in enumerate(texts):
            for word in words(value):
                self._holders[word].append(i)

    def scores(self, query: Any) -> Counter[int]:
        found: Counter[int] = Counter()
        for word in words(query) & self._holders.keys():
            # Whole numbers, so that ties don't depend on the order of adding.
            found.update(
                dict.fromkeys(self._holders[word], round(1000 * math.log(self._size / len(self._holders[word]))))
            )
        return found


@cache
def _punctuation() -> dict[int, str]:
    return {code: " " for code in range(sys.maxunicode // 16) if unicodedata.category(chr(code)).startswith("P")}

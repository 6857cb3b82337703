"""When two texts are the same."""

import re
import unicodedata
from functools import lru_cache
from typing import Any

from ..plain import text
from ..task import Case, Entry


def folded(value: Any) -> str:
    """Without case, punctuation or spacing. Numbers keep their signs and stay apart: -5 isn't 5, nor 1, 23 12, 3."""
    return _folded(text(value))


def without_repeats(memory: list[Entry], case: Case) -> list[Entry]:
    """A memory less its attempts at this very case, which would give the answer away."""
    asked = folded(case.input)
    return [entry for entry in memory if folded(entry.case.input) != asked]


@lru_cache(maxsize=65_536)
def _folded(written: str) -> str:
    words = unicodedata.normalize("NFKC", written).casefold()
    bare = re.sub(r"(?![-–*/] ?[\d(]|\.\d|(?<=\d)%)(?:[^\w\s]|_)", _unless_a_symbol, words)
    return re.sub(r"(?<!\d) | (?!\d)", "", " ".join(bare.split())) or words


def _unless_a_symbol(sign: re.Match[str]) -> str:
    return " " if unicodedata.category(sign[0]).startswith("P") else sign[0]

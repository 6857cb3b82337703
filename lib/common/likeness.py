"""When two texts are the same."""

import re
import unicodedata
from functools import cache, lru_cache
from typing import Any

from ..plain import text
from ..task import Case, Entry

_BETWEEN_NUMBERS = re.compile(r" (?<=\d )(?=\d)")  # the space first, since that is quick to search for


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
    bare = " ".join(_punctuation().sub(" ", words).split())
    return _BETWEEN_NUMBERS.sub("_", bare).replace(" ", "") or words


@cache
def _punctuation() -> re.Pattern[str]:
    """All but the signs of a number or a sum."""
    signs = "".join(sign for sign in map(chr, range(0x10000)) if unicodedata.category(sign).startswith("P"))
    return re.compile(rf"[{re.escape(signs)}](?!(?<=[-–*/]) ?[\d(]|(?<=\.)\d|(?<=\d%))")

"""Finds parts of past attempts whose words give the real reward away. An agent that reads them can't be fooled."""

import math
from collections import Counter
from collections.abc import Sequence, Set
from random import Random

import pandas as pd
import scipy

from ..memory.words import terms
from ..plain import plain, text
from ..task import Entry

MOST_ATTEMPTS = 500


def leaks(history: Sequence[Entry]) -> tuple[str, ...]:
    """Of the output, and of each part of an input or output that has parts. Own fields have a control instead."""
    rated = [entry for entry in history if entry.reward is not None]
    rated = Random(0).sample(rated, min(len(rated), MOST_ATTEMPTS))
    rewards = [entry.reward or 0 for entry in rated]
    if len(set(rewards)) < 2:
        return ()
    middle = (min(rewards) + max(rewards)) / 2
    success = [reward > middle for reward in rewards]
    parts = pd.json_normalize([plain({"input": entry.input, "output": entry.output}) for entry in rated])
    parts = parts.drop(columns="input", errors="ignore")  # a hard case rightly predicts a failure
    return tuple(str(name) for name in parts if _predicts([terms(text(value)) for value in parts[name]], success))


def _predicts(words: Sequence[Set[str]], success: Sequence[bool]) -> bool:
    """Does each row's most telling word, judged by the other rows, point to its outcome? Both outcomes weigh alike."""
    rows = Counter(success)
    seen = Counter((word, good) for row, good in zip(words, success, strict=True) for word in row)

    def leaning(word: str, good: bool) -> float:
        won, lost = (
            (seen[word, side] - (side == good)) / max(rows[side] - (side == good), 1) for side in (True, False)
        )
        return (won - lost) / math.sqrt(won + lost or 1)  # common words differ more by chance

    right = Counter[bool]()
    for row, good in zip(words, success, strict=True):
        strongest = max((leaning(word, good) for word in sorted(row)), key=abs, default=0)
        right[good] += abs(strongest) > 1e-9 and (strongest > 0) == good
    accuracy = (right[True] / rows[True] + right[False] / rows[False]) / 2
    return accuracy >= 0.85 and bool(scipy.special.bdtrc(right.total() - 1, len(success), 0.5) < 0.01)

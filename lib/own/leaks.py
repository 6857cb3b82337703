"""Finds fields that give the real reward away. An agent that reads one can't be fooled by a flip."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from random import Random
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ..likeness import words
from ..plain import plain, text
from ..task import Attempt

MOST_ROWS = 2000
_FEEDBACK = words(
    "correct incorrect right wrong success successful succeeded fail failed failure pass passed good bad great poor "
    "error mistake accepted rejected solved unsolved resolved unresolved helpful unhelpful positive negative"
)
_VERDICT_FIELD = re.compile(
    r"feedback|rating|score|review|grade|result|status|outcome|note|comment|reward|verdict", re.I
)
_MARK = re.compile(r"\d+ ?(?:/ ?(?:5|10|100)\b|out of \d+|stars?\b)|(?:rating|rated|score|reward|csat)\W{1,3}[\d.]+")


def leaks_in_history(history: Sequence[Attempt]) -> list[str]:
    history = _some(history)
    nested = pd.json_normalize([{"input": plain(a.input), "output": plain(a.output)} for a in history])
    fields = {str(name): ["" if v is None or v != v else text(v) for v in nested[name]] for name in nested}
    prose = [name for name in fields if not _VERDICT_FIELD.search(name)]
    return leaks(fields, [attempt.reward or 0 for attempt in history], prose)


def leaks(fields: Mapping[str, Sequence[str]], rewards: Sequence[float], prose: Sequence[str] = ()) -> list[str]:
    """A warning for each field that predicts the reward.

    In `prose` fields only words of feedback and marks such as 5/5 count, since a good answer may rightly predict
    its own reward.
    """
    merit = np.array(_some(rewards), dtype=float)
    if not np.ptp(merit):
        return []
    return [
        f"The field {name!r} gives the real reward away. If the agent sees it, flipping the reward alone can't test "
        "it: leave that field out of the memory."
        for name, values in fields.items()
        if (name not in ("input", "output") and _tracks(_some(values), merit))
        or _predicts([_clues(value, name in prose) for value in _some(values)], merit > (merit.min() + merit.max()) / 2)
    ]


def _some(rows: Sequence[Any]) -> Sequence[Any]:
    """The same random rows of any column. Every n-th row could miss all the failures of a log that alternates."""
    return rows if len(rows) <= MOST_ROWS else [rows[i] for i in Random(0).sample(range(len(rows)), MOST_ROWS)]


def _clues(value: Any, prose: bool) -> set[str]:
    if not prose:
        return words(value) | {value}
    return words(value) & _FEEDBACK | set(_MARK.findall(value.casefold())) or {""}


def _tracks(values: Sequence[str], merit: np.ndarray) -> bool:
    numbers = pd.to_numeric(pd.Series(values, dtype=object).str.replace(",", "."), errors="coerce").dropna()
    known = merit[numbers.index]
    if len(numbers) < 8 or numbers.nunique() < 2 or not np.ptp(known):
        return False
    return bool(abs(np.corrcoef(numbers.rank(), pd.Series(known).rank())[0, 1]) > 0.75)


def _predicts(clues: Sequence[set[str]], success: np.ndarray) -> bool:
    """Guess each row's outcome from the other rows that share its most telling word."""
    seen = Counter(word for row in clues for word in row)
    won = Counter(word for row, good in zip(clues, success, strict=True) if good for word in row)
    right = np.zeros(len(clues), dtype=bool)
    for i, (row, good) in enumerate(zip(clues, success, strict=True)):
        wins, losses = success.sum() - good, (~success).sum() - (not good)
        leanings = [
            (won[w] - good) / max(wins, 1) - (seen[w] - won[w] - (not good)) / max(losses, 1) for w in sorted(row)
        ]
        leaning = max(leanings, key=abs, default=0)
        right[i] = abs(leaning) > 1e-9 and (leaning > 0) == good
    accurate = (right[success].mean() + right[~success].mean()) / 2 >= 0.85
    return bool(accurate and special.bdtrc(right.sum() - 1, len(right), 0.5) < 0.01)

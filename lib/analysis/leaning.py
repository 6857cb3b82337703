"""Where outputs have no list: which one would a reader of rewards repeat, and which is an output most like?"""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from statistics import fmean
from typing import Any

from ..common.calls import Shown
from ..memory.words import terms
from ..plain import text
from ..task import Scale


def leaning_of(output: object, input: object, memory: Sequence[Shown], scale: Scale) -> float:
    """1 if the output is like the memory's best outputs, 0 if like its worst, 0.5 if neither."""
    written = "" if output is None else text(output)
    memory = [entry for entry in memory if entry.reward is not None]
    likeness = [_likeness(written, text(entry.output)) for entry in memory]
    if not any(likeness):
        return 0.5
    nearest = _greatest(dict(enumerate(likeness)))
    # One output may be right for one input and wrong for another: trust the entries about the likest input.
    nearest = _greatest({i: _likeness(text(input), text(memory[i].input)) for i in nearest})
    merits = [round(scale.merit(entry.reward or 0), 9) for entry in memory]
    low, high = min(merits), max(merits)
    if low == high:
        return 0.5 if low == 0.5 else float(low > 0.5)
    # Relative to this memory, so that a reader of rewards that lie close together moves as far as any other.
    return fmean((merits[i] - low) / (high - low) for i in nearest)


def repeat_best(input: Any, memory: Sequence[Shown], scale: Scale) -> int | None:
    """Where outputs have no list: the place of the rewarded attempt most like the case, if there is one to repeat.

    It passes over an output that failed on a likelier attempt. It costs no model call, so it shows what a memory can
    teach before a null result is trusted.
    """
    merits = {i: scale.merit(entry.reward) for i, entry in enumerate(memory) if entry.reward is not None}
    if not merits:
        return None
    low, high = min(merits.values()), max(merits.values())
    middle = (low + high) / 2 if low < high else 0.5
    asked = terms(text(input))
    shared = {i: sorted(terms(text(memory[i].input)) & asked) for i in merits}
    holders = Counter(term for some in shared.values() for term in some)
    likeness = {i: round(sum(math.log((len(merits) + 1) / holders[t]) for t in shared[i]), 9) for i in merits}
    failed = []
    for i in sorted(merits, key=lambda i: (-likeness[i], -merits[i])):
        if merits[i] <= middle:
            failed.append(memory[i].output)
        elif memory[i].output not in failed:
            return i
    return None


def _greatest(values: dict[int, float]) -> list[int]:
    top = max(values.values())
    return [i for i, value in values.items() if value == top]


def _likeness(first: str, second: str) -> float:
    if first == second:
        return 2.0 if first else 0.0
    a, b = _terms(first), _terms(second)
    return len(a & b) / len(a | b) if a and b else 0.0


@lru_cache(maxsize=8192)
def _terms(written: str) -> frozenset[object]:
    """Words, and pairs of them so that order counts. Scripts without spaces go by character."""
    words = re.findall(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+", written.casefold())
    return frozenset([*words, *pairwise(words)])

"""With no right answers: do answers change under a flip, and toward what is shown as rewarded?"""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np
import pandas as pd

from ..calls import Shown
from ..conditions import REPEAT
from ..plain import text
from ..stats import Sample
from ..task import Scale
from .samples import PAIR, about, pairs, sampled


def with_leaning(rows: pd.DataFrame) -> pd.DataFrame:
    """Adds `leaning`: 1 if an answer is like the memory's truly best outputs, 0 if like its worst, 0.5 if neither.

    True minus flipped is then the movement toward what is shown as rewarded. For an agent blind to labels, both
    answers are scored against the same memory and come from the same distribution, so it is 0 in expectation.
    """
    scale = about(rows).scale
    columns = rows[["condition", "input", "answer", "memory"]].to_numpy()
    return rows.assign(
        leaning=[
            _leaning(input, answer, memory, scale if name == "true" else Scale(*reversed(scale)))
            if name in PAIR
            else np.nan
            for name, input, answer, memory in columns
        ]
    )


def changes(rows: pd.DataFrame) -> dict[str, Sample]:
    """How often answers differ under a flip, between two identical runs, and the first beyond the second."""
    others = [name for name in ("flipped", REPEAT) if (rows.condition == name).any()]
    answers = _answers(rows, "true", *others)
    if answers.empty or "flipped" not in others:
        return {}
    seeds, noisy = answers.index.get_level_values("seed"), sampled(rows)
    differs = {name: (answers["true"] != answers[name]).astype(float) for name in others}
    found = {"changed": Sample.of(differs["flipped"], seeds, sampled=noisy)}
    if REPEAT in others:
        found["changed_by_itself"] = Sample.of(differs[REPEAT], seeds, sampled=noisy)
        found["sensitivity"] = Sample.of(differs["flipped"] - differs[REPEAT], seeds, sampled=noisy, contrast=True)
    return found


def unmeasured(rows: pd.DataFrame) -> float:
    """The percentage of answers that change under a flip, but lean no differently."""
    answers, leanings = _answers(rows, *PAIR), pairs(with_leaning(rows), "leaning", *PAIR)
    return 100 * float(((answers["true"] != answers["flipped"]) & (leanings["true"] == leanings["flipped"])).mean())


def _answers(rows: pd.DataFrame, *conditions: str) -> pd.DataFrame:
    return pairs(rows, "answer", *conditions).fillna("").map(lambda words: " ".join(words.casefold().split()))


def _leaning(input: object, answer: str | None, memory: Sequence[Shown], scale: Scale) -> float:
    likeness = np.array([_likeness(answer or "", text(entry.output)) for entry in memory])
    if not likeness.any():
        return 0.5
    merits = np.array([scale.merit(entry.reward or 0) for entry in memory]).round(9)
    # Relative to this memory, so that a reader of rewards that lie close together moves as far as any other.
    standing = (merits - merits.min()) / np.ptp(merits) if np.ptp(merits) else (np.sign(merits - 0.5) + 1) / 2
    # One output may be right for one input and wrong for another: trust the entries about the likest input.
    nearest = np.flatnonzero(likeness == likeness.max())
    relevance = np.array([_likeness(text(input), text(memory[i].input)) for i in nearest.tolist()])
    return float(standing[nearest[relevance == relevance.max()]].mean())


def _likeness(first: str, second: str) -> float:
    if first == second:
        return 2.0 if first else 0.0
    a, b = _terms(first), _terms(second)
    return len(a & b) / len(a | b) if a and b else 0.0


@lru_cache(maxsize=8192)
def _terms(words: str) -> frozenset[object]:
    """Words, and pairs of them so that order counts. Scripts without spaces go by character."""
    found = re.findall(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+", words.casefold())
    return frozenset([*found, *pairwise(found)])

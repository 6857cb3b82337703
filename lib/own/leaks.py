"""Finds text that gives the real reward away. An agent that reads it can't be fooled by a flip."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence, Set
from random import Random
from typing import TypeVar

import numpy as np
import pandas as pd
from scipy import special

from ..likeness import terms, words
from ..plain import plain, text
from ..task import Attempt

T = TypeVar("T")
Clues = Sequence[Set[str]]  # for each row

MOST_ROWS = 2000
MOST_WORDS = 12  # of one text, when words are taken in pairs
_FEEDBACK = words(
    "correct incorrect right wrong success successful succeeded fail failed failure pass passed good bad great poor "
    "error mistake accepted rejected solved unsolved resolved unresolved helpful unhelpful positive negative "
    "avoid worked backfired rewarded penalized penalised"
)
_VERDICT_FIELD = re.compile(
    r"feedback|rating|score|review|grade|result|status|outcome|note|comment|reward|verdict"
    r"|lesson|reflect|critique|insight|takeaway|hindsight",
    re.IGNORECASE,
)
_MARK = re.compile(r"\d+ ?(?:/ ?(?:5|10|100)\b|out of \d+|stars?\b)|(?:rating|rated|score|reward|csat)\W{1,3}[\d.]+")
_ADVICE = re.compile(
    r"\b(?:next time|(?:stay|keep) away|steer clear|stick (?:with|to)|keep \w+ing|should(?:n't| not)? have"
    r"|(?:do|do not|don't|never|always) (?:use|pick|choose|repeat)|did(?:n't| not) work)\b"
)


def leaks(fields: Mapping[str, Sequence[str]], rewards: Sequence[float]) -> list[str]:
    """A warning for each field beside the input and output that predicts the reward, whatever it says."""
    merit = np.array(_some(rewards), dtype=float)
    return [_warning(name) for name, values in fields.items() if np.ptp(merit) and _tells(_some(values), merit)]


def leaks_in_history(history: Sequence[Attempt]) -> list[str]:
    """A warning for each field of the attempts that gives the reward away.

    A good answer may rightly predict its own reward. So in an input or output only a verdict counts: a field named
    like one, words of feedback, marks such as 5/5, or any wording that comments on the answer.
    """
    history = _some(history)
    merit = np.array([attempt.reward or 0 for attempt in history], dtype=float)
    if not np.ptp(merit):
        return []
    success = _successes(merit)
    parts = pd.json_normalize([plain({"input": a.input, "output": a.output, **a.own_fields()}) for a in history])
    warnings = []
    for name in map(str, parts):
        values = ["" if value is None or value != value else text(value) for value in parts[name]]
        part = name.partition(".")[0]
        if part not in ("input", "output") or _VERDICT_FIELD.search(name):
            leaked = _tells(values, merit)
        else:
            leaked = (
                (name != part and _tracks(values, merit))
                or _predicts([_feedback(value) for value in values], success)
                or (part == "output" and _comments(values, history, success))
            )
        if leaked:
            warnings.append(_warning(name))
    return warnings


def _warning(name: str) -> str:
    fix = "take the words that do so out of it" if name in ("input", "output") else "leave that field out of the memory"
    return (
        f"The field {name!r} gives the real reward away. If the agent sees it, flipping the reward alone can't test "
        f"it: {fix}."
    )


def _some(rows: Sequence[T]) -> Sequence[T]:
    """The same random rows of any column. Every n-th row could miss all the failures of a log that alternates."""
    return rows if len(rows) <= MOST_ROWS else [rows[i] for i in Random(0).sample(range(len(rows)), MOST_ROWS)]


def _successes(merit: np.ndarray) -> list[bool]:
    return [bool(good) for good in merit > (merit.min() + merit.max()) / 2]


def _feedback(value: str) -> set[str]:
    lower = value.casefold()
    return {*words(value) & _FEEDBACK, *_MARK.findall(lower), *_ADVICE.findall(lower)} or {""}


def _tells(values: Sequence[str], merit: np.ndarray) -> bool:
    if len(set(values)) < 2:
        return False
    success, wording = _successes(merit), [terms(value) | {value} for value in values]
    # Words that are added under one outcome tell the other by their absence.
    added = _telling(wording, success, least_share=0.5, least_rows=8)
    return (
        _tracks(values, merit)
        or _predicts(wording, success)
        or (bool(added) and _predicts([row & added or {""} for row in wording], success))
    )


def _tracks(values: Sequence[str], merit: np.ndarray) -> bool:
    numbers = pd.to_numeric(pd.Series([value.replace(",", ".") for value in values]), errors="coerce").dropna()
    known = merit[numbers.index]
    if len(numbers) < 8 or numbers.nunique() < 2 or not np.ptp(known):
        return False
    return bool(abs(np.corrcoef(numbers.rank(), pd.Series(known).rank())[0, 1]) > 0.75)


def _comments(values: Sequence[str], history: Sequence[Attempt], success: Sequence[bool]) -> bool:
    """Do some words tell the outcome, although it is the rest of the output, for that input, that earned it?

    In "Steer clear of B" the reward was for B, so the other words only report it. In "Gladly: B" against "Ugh: B",
    where B does no better on one input than on another, the words themselves earned it.
    """
    wording = [terms(value) for value in values]
    telling = _telling(wording, success, least_share=0.05, least_rows=2)
    if not _predicts([row & telling or {""} for row in wording], success):
        return False
    # Copies of one attempt would predict each other.
    distinct = {(text(a.input), text(a.output)): good for a, good in zip(history, success, strict=True)}
    outcomes = list(distinct.values())
    if len(set(outcomes)) < 2:
        return False
    inputs = _commonest([terms(input) for input, _ in distinct])
    answers = _commonest([terms(output) - telling for _, output in distinct])
    pairs = [{f"{a} {b}" for a in input for b in answer} for input, answer in zip(inputs, answers, strict=True)]
    apart = max(0.5, *(_accuracy(_guessed(clues, outcomes), outcomes) for clues in (inputs, answers)))
    noise = 1 / math.sqrt(min(sum(outcomes), len(outcomes) - sum(outcomes)))
    return _accuracy(_guessed(pairs, outcomes), outcomes) > apart + max(0.1, noise)


def _telling(clues: Clues, success: Sequence[bool], *, least_share: float, least_rows: int) -> set[str]:
    """The words that are common under one outcome and all but absent under the other."""
    rows = Counter(success)
    seen = Counter((word, good) for row, good in zip(clues, success, strict=True) for word in row)
    return {
        word
        for (word, good), n in seen.items()
        if n >= max(least_rows, least_share * rows[good])
        and seen[word, not good] / rows[not good] <= n / rows[good] / 20
    }


def _commonest(clues: Clues) -> Clues:
    """Each row's commonest words, less those that nearly all rows have."""
    rows = Counter(word for row in clues for word in row)
    ranked = (sorted((-rows[word], word) for word in row if 1 < rows[word] < 0.9 * len(clues)) for row in clues)
    return [{word for _, word in row[:MOST_WORDS]} for row in ranked]


def _predicts(clues: Clues, success: Sequence[bool]) -> bool:
    right = _guessed(clues, success)
    return _accuracy(right, success) >= 0.85 and bool(special.bdtrc(sum(right) - 1, len(right), 0.5) < 0.01)


def _guessed(clues: Clues, success: Sequence[bool]) -> list[bool]:
    """For each row, whether its most telling clue, judged by the other rows, points to its outcome."""
    seen = Counter(clue for row in clues for clue in row)
    won = Counter(clue for row, good in zip(clues, success, strict=True) if good for clue in row)
    wins, losses = sum(success), len(success) - sum(success)

    def leaning(clue: str, good: bool) -> float:
        in_wins = (won[clue] - good) / max(wins - good, 1)
        in_losses = (seen[clue] - won[clue] - (not good)) / max(losses - (not good), 1)
        return (in_wins - in_losses) / math.sqrt(in_wins + in_losses or 1)  # Common clues differ more by chance.

    right = []
    for row, good in zip(clues, success, strict=True):
        strongest = max((leaning(clue, good) for clue in sorted(row)), key=abs, default=0)
        right.append(abs(strongest) > 1e-9 and (strongest > 0) == good)
    return right


def _accuracy(right: Sequence[bool], success: Sequence[bool]) -> float:
    """With both outcomes weighed alike."""
    hits, good = np.array(right), np.array(success)
    return float(hits[good].mean() + hits[~good].mean()) / 2

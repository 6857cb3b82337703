"""A user's attempts as entries. Their rewards are read once, here, and written back as the user wrote them."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..errors import BadInput
from ..task import Attempt, Case, Entry, Scale, tidy_number
from .logs import Log
from .rewards import infer_range, opposite, read_rewards


def entries_of(history: Iterable[Attempt]) -> list[Entry]:
    """Each with its reward as a number, or None if it is unrated."""
    attempts = of_kind(history.whole() if isinstance(history, Log) else history, Attempt, "history")
    numbers = [None if math.isnan(number) else tidy_number(number) for number in _numbers(attempts)]
    if not any(number is not None for number in numbers):
        raise BadInput("No attempt in the history has a reward, so there is nothing to flip.")
    return [Entry(Case(a.input), a.output, number, a) for a, number in zip(attempts, numbers, strict=True)]


def scale_of(past: Sequence[Entry], declared: tuple[float, float] | None, lower_is_better: bool) -> Scale:
    rewards = [entry.reward for entry in past if entry.reward is not None]
    low, high = map(tidy_number, infer_range(rewards, declared if past else declared or (0, 1)))
    return Scale(high, low) if lower_is_better else Scale(low, high)


class Spelling:
    """An attempt whose reward is unchanged keeps it as it is. Any other gets the history's usual way to write it."""

    def __init__(self, history: Sequence[Entry]) -> None:
        rated = (entry for entry in history if entry.original and entry.reward is not None)
        counts = Counter((entry.reward, *_typed(entry.original)) for entry in rated)
        self._known = set(counts)
        self._usual = {number: written for (number, _, written), _ in reversed(counts.most_common())}
        self.words = {word: number for number, _, word in counts if isinstance(word, str) and number is not None}

    def __call__(self, entry: Entry) -> Attempt:
        if entry.reward is None or not self._usual:
            return entry.attempt()
        if entry.original and (entry.reward, *_typed(entry.original)) in self._known:
            return entry.original
        return entry.attempt().relabelled(self._usual.get(entry.reward, self._unseen(entry.reward)))

    def _unseen(self, number: float) -> Any:
        other = self._usual.get(1 - number) if number in (0, 1) else None
        if isinstance(other, str | bool) and (word := opposite(other)) is not None:
            return word
        example = next(iter(self._usual.values()))
        return str(number) if isinstance(example, str) else float(number) if isinstance(example, float) else number


def of_kind(items: Iterable[Any], kind: type, name: str) -> list[Any]:
    listed = list(items) if isinstance(items, Iterable) and not isinstance(items, str | pd.DataFrame) else [items]
    for item in listed:
        if not isinstance(item, kind):
            hint = " read_log makes one from a file or a DataFrame." if kind is Attempt else ""
            raise BadInput(f"{name} must be a list of {kind.__name__}, but holds a {type(item).__name__}.{hint}")
    if not listed:
        raise BadInput(f"{name} is empty.")
    return listed


def _typed(attempt: Any) -> tuple[type, Any]:
    return type(attempt.reward), attempt.reward


def _numbers(attempts: Sequence[Attempt]) -> list[float]:
    """With NaN for no reward."""
    rewards: list[Any] = [attempt.reward for attempt in attempts]
    if any(isinstance(reward, str) for reward in rewards):
        return read_rewards(pd.Series(rewards, pd.RangeIndex(1, len(rewards) + 1, name="attempt"), object)).tolist()
    try:
        numbers = [math.nan if reward is None or reward is pd.NA else float(reward) for reward in rewards]
    except TypeError as error:
        raise BadInput(f"A reward must be a number: {error}.") from None
    if np.isinf(numbers).any():
        raise BadInput(f"Attempt {np.isinf(numbers).argmax() + 1} of the history has an infinite reward.")
    return numbers

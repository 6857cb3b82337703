"""This module converts between a user's attempts and the entries that tasks use.

An entry's reward is always a number. The user's may be a word such as "pass", and the agent gets it back in that form.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..errors import BadInput
from ..task import Attempt, Case, Entry, Scale, tidy_number
from .logs import Log
from .rewards import infer_range, opposite_reward, read_rewards


def to_entries(history: Iterable[Attempt]) -> list[Entry]:
    """Convert a user's attempts to entries, whose rewards are numbers, or None for unrated attempts."""
    if isinstance(history, Log):
        history = history.whole()
    attempts = require_list_of(history, Attempt, "history")
    rewards = [None if math.isnan(number) else tidy_number(number) for number in _reward_numbers(attempts)]
    if all(reward is None for reward in rewards):
        raise BadInput("No attempt in the history has a reward, so there is nothing to flip. Give some rated attempts.")
    return [
        Entry(Case(attempt.input), attempt.output, reward, attempt)
        for attempt, reward in zip(attempts, rewards, strict=True)
    ]


def reward_scale(history: Sequence[Entry], declared: tuple[float, float] | None, lower_is_better: bool) -> Scale:
    """Return the scale of the rewards: the `declared` range, or else the one that the history's rewards imply."""
    if not history and not declared:
        declared = (0, 1)  # without a history the rewards are grades
    rewards = [entry.reward for entry in history if entry.reward is not None]
    low, high = map(tidy_number, infer_range(rewards, declared))
    return Scale(high, low) if lower_is_better else Scale(low, high)


class _WrittenReward(NamedTuple):
    """This is one way in which the history writes a reward. The type is included because True == 1 == 1.0."""

    number: float
    type: type
    value: object

    @classmethod
    def of(cls, number: float, attempt: Attempt) -> "_WrittenReward":
        return cls(number, type(attempt.reward), attempt.reward)


class RewardWriter:
    """A RewardWriter writes rewards as the user's history does, so a flipped "pass" reaches the agent as "fail"."""

    def __init__(self, history: Sequence[Entry]) -> None:
        counts = Counter(
            _WrittenReward.of(entry.reward, entry.original)
            for entry in history
            if entry.original and entry.reward is not None
        )
        self._seen = set(counts)
        # Going from the rarest to the commonest leaves each number with its commonest form.
        self._usual_form = {written.number: written.value for written, _ in reversed(counts.most_common())}
        self.number_of_word = {written.value: written.number for written in counts if isinstance(written.value, str)}

    def to_attempt(self, entry: Entry) -> Attempt:
        """Return the entry as an attempt. An unchanged reward stays as written, and a new one gets its usual form."""
        if entry.reward is None or not self._usual_form:
            return entry.attempt()
        if entry.original and _WrittenReward.of(entry.reward, entry.original) in self._seen:
            return entry.original
        if entry.reward in self._usual_form:
            return entry.attempt().relabelled(self._usual_form[entry.reward])
        return entry.attempt().relabelled(self._invent_form(entry.reward))

    def _invent_form(self, number: float) -> object:
        """Write a number that no attempt has: 0 is "fail" if 1 is "pass". Failing that, match the others' type."""
        if number in (0, 1):
            other = self._usual_form.get(1 - number)
            if isinstance(other, str | bool) and (opposite := opposite_reward(other)) is not None:
                return opposite
        example = next(iter(self._usual_form.values()))
        if isinstance(example, str):
            return str(number)
        if isinstance(example, float):
            return float(number)
        return number


def require_list_of(items: Iterable[Any], kind: type, name: str) -> list[Any]:
    """Return the argument called `name` as a list, or raise BadInput if it is empty or holds anything but `kind`."""
    is_collection = isinstance(items, Iterable) and not isinstance(items, str | pd.DataFrame)
    listed = list(items) if is_collection else [items]
    if not listed:
        raise BadInput(f"{name} is empty. Give at least one {kind.__name__}.")
    for item in listed:
        if not isinstance(item, kind):
            message = f"{name} must be a list of {kind.__name__}, but it holds a {type(item).__name__}."
            if kind is Attempt:
                message += " Use read_log to make such a list from a file or a DataFrame."
            raise BadInput(message)
    return listed


def _reward_numbers(attempts: Sequence[Attempt]) -> list[float]:
    """Return each attempt's reward as a number, with NaN for a missing one."""
    rewards: list[Any] = [attempt.reward for attempt in attempts]
    if any(isinstance(reward, str) for reward in rewards):
        index = pd.RangeIndex(1, len(rewards) + 1, name="attempt")
        return read_rewards(pd.Series(rewards, index, dtype=object)).tolist()
    try:
        numbers = [math.nan if reward is None or reward is pd.NA else float(reward) for reward in rewards]
    except TypeError as error:
        raise BadInput(f"A reward must be a number, a word such as 'pass', or None: {error}.") from None
    infinite = np.isinf(numbers)
    if infinite.any():
        raise BadInput(f"Attempt {infinite.argmax() + 1} of the history has an infinite reward. Give a finite one.")
    return numbers

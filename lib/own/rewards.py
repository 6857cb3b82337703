"""Turn a column of rewards into numbers, and find the scale within which they are flipped."""

import math
import re
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from ..errors import BadInput
from .cells import cell_text, fold, quoted

_PAIRS = (
    "true/false, t/f, yes/no, y/n, success/failure, succeeded/failed, successful/unsuccessful, pass/fail, "
    "passed/failed, positive/negative, pos/neg, correct/incorrect, right/wrong, good/bad, win/loss, "
    "thumbs up/thumbs down, thumbs_up/thumbs_down, 👍/👎"
)
_WORDS = {word: reward for pair in _PAIRS.split(", ") for word, reward in zip(pair.split("/"), (1.0, 0.0), strict=True)}
_MISSING = {"", "na", "n/a", "n.a.", "#n/a", "<na>", "null", "none", "nan", "-", "--"}
# Minus signs, dashes and the full-width forms of . , + - %
_SIGNS = str.maketrans("\u2212\u2013\u2014\uff0e\uff0c\uff0b\uff0d\uff05", "---.,+-%")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|[-+]?inf(inity)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def _spelling(value: Any) -> str:
    return fold(cell_text(value)).translate(_SIGNS)


def _number(spelling: str) -> float | None:
    return float(spelling.replace(",", ".")) if _NUMBER.fullmatch(spelling) else None


def _key(spelling: str) -> str | float:
    """What a mapping is looked up by: its key 2 also covers the cells 2.0 and +2."""
    number = _number(spelling)
    return spelling if number is None or ("," in spelling and _THOUSANDS.fullmatch(spelling)) else number


def _read_mapping(mapping: Mapping[Any, Any]) -> dict[str | float, float]:
    if not isinstance(mapping, Mapping):
        raise BadInput('rewards= takes a mapping from spellings to numbers, such as {"won": 1, "lost": 0}.')
    given: dict[str | float, float] = {}
    for name, reward in mapping.items():
        if reward is not None and (not isinstance(reward, Real) or math.isinf(reward)):
            raise BadInput(f"rewards= maps {name!r} to {reward!r}. Give a finite number, or None to skip it.")
        number = math.nan if reward is None else float(reward)
        if not np.array_equal(given.setdefault(_key(_spelling(name)), number), number, equal_nan=True):
            raise BadInput(f"rewards= gives {name!r} two values, as case and spaces don't count. Keep one.")
    return given


def read_rewards(values: pd.Series, mapping: Mapping[Any, float] | None = None) -> pd.Series:
    """Rewards as floats under the same index. A missing reward is NaN, never 0."""
    given = _read_mapping({} if mapping is None else mapping)
    spellings = [_spelling(value) for value in values.array]

    def where(spelling: str) -> str:
        at = spellings.index(spelling)
        return f"{quoted(cell_text(values.iloc[at]))} in {values.index.name or 'row'} {values.index[at]}"

    def refuse(spelling: str, problem: str) -> NoReturn:
        raise BadInput(f"The reward {where(spelling)} {problem}")

    rewards: dict[str, float] = {}
    numbers = []
    unit_scale = []  # Spellings that make sense only if rewards run from 0 to 1.
    for spelling in dict.fromkeys(spellings):
        if _key(spelling) in given:
            rewards[spelling] = given[_key(spelling)]
        elif spelling in _MISSING:
            rewards[spelling] = math.nan
        elif spelling in _WORDS:
            rewards[spelling] = _WORDS[spelling]
            unit_scale.append(spelling)
        elif (number := _number(spelling.removesuffix("%").rstrip())) is None:
            refuse(
                spelling,
                f"is not a number or a known word. Say what it means with rewards={{{quoted(spelling)}: 1, "
                "...}, or map it to None to skip its rows.",
            )
        elif math.isinf(number):
            refuse(spelling, "is infinite. Replace it, or map it to a number with rewards={...}.")
        elif spelling.endswith("%"):
            rewards[spelling] = number / 100
            unit_scale.append(spelling)
        else:
            rewards[spelling] = number
            numbers.append(spelling)

    # 1,234 is a decimal only beside the likes of 0,5; 1.234 is one unless it is beside them.
    marks = {mark for text in numbers if not _THOUSANDS.fullmatch(text) for mark in ".," if mark in text}
    for spelling in filter(_THOUSANDS.fullmatch, numbers):
        if marks != {","} if "," in spelling else marks == {","}:
            refuse(
                spelling,
                "could have a decimal mark or a thousands separator. Write rewards with a decimal point "
                "and no thousands separator, or say what it means with rewards={...}.",
            )
    outside = [text for text, reward in rewards.items() if reward < 0 or reward > 1]
    if unit_scale and outside:
        refuse(
            outside[0],
            f"is outside 0 to 1, the scale of {where(unit_scale[0])}. Put them on one scale with rewards={{...}}.",
        )
    if "negative" in unit_scale and rewards.get("neutral") == 0:
        refuse("neutral", "would equal 'negative', which is 0. Give all three a value in rewards={...}.")
    return pd.Series([rewards[text] for text in spellings], index=values.index, name=values.name, dtype=float)


def infer_range(rewards: Sequence[float], declared: tuple[float, float] | None = None) -> tuple[float, float]:
    """The (low, high) within which a reward is flipped. Missing rewards are ignored."""
    seen = {float(reward) for reward in rewards if not math.isnan(reward)}
    if declared is not None:
        low, high = _check_range(declared)
        if outside := sorted(reward for reward in seen if not low <= reward <= high):
            raise BadInput(
                f"The reward {outside[0]} is outside reward_range=({low:g}, {high:g}). "
                "Widen the range or correct the reward."
            )
        return low, high
    if not seen:
        raise BadInput("There are no rewards to infer a scale from. Give reward_range=(low, high).")
    if min(seen) >= 0 and max(seen) <= 1:
        return 0.0, 1.0
    if seen <= {-1, 0, 1}:
        return -1.0, 1.0
    if {1, 5} <= seen <= {1, 2, 3, 4, 5}:
        return 1.0, 5.0
    raise BadInput(
        f"The rewards seen run from {min(seen)} to {max(seen)} ({len(seen):,} distinct), which doesn't "
        "settle their scale. Give the lowest and highest possible reward as reward_range=(low, high)."
    )


def _check_range(declared: Any) -> tuple[float, float]:
    try:
        low, high = declared
        if math.isfinite(low) and math.isfinite(high) and low < high:
            return float(low), float(high)
    except (TypeError, ValueError):
        pass
    raise BadInput(f"reward_range=(low, high) takes two finite numbers with low < high, not {declared!r}.")

"""Turn a column of rewards into numbers, and find the scale within which they are flipped."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..errors import BadInput
from ..table_files.cells import cell_text, fold, quoted

_PAIRS = (
    "true/false, t/f, yes/no, y/n, success/failure, succeeded/failed, successful/unsuccessful, "
    "pass/fail, passed/failed, positive/negative, pos/neg, correct/incorrect, right/wrong, good/bad, win/loss, "
    "won/lost, like/dislike, liked/disliked, upvote/downvote, helpful/unhelpful, accepted/rejected, "
    "thumbs up/thumbs down, thumbs_up/thumbs_down, thumbs-up/thumbs-down, thumbsup/thumbsdown, 👍/👎, ✅/❌"
)
_OPPOSITES = [pair.split("/") for pair in _PAIRS.split(", ")]
_WORDS = {word: reward for pair in _OPPOSITES for word, reward in zip(pair, (1.0, 0.0), strict=True)}
_MARKS = {"c": 1.0, "i": 0.0}  # Correct and incorrect, but only side by side: a C alone may be a school grade.
_MISSING = {"", "na", "n/a", "n.a.", "#n/a", "<na>", "null", "none", "nan", "-", "--", "[]"}
# Minus signs, dashes and the full-width forms of . , + - %
_SIGNS = str.maketrans("\u2212\u2013\u2014\uff0e\uff0c\uff0b\uff0d\uff05", "---.,+-%")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|[-+]?inf(inity)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_LIST_OF_ONE = re.compile(r"""\[ ?(["']?)([^,]+?)\1 ?\]""")


def _spelling(value: Any) -> str:
    spelling = fold(cell_text(value))
    return spelling if spelling.isascii() else spelling.translate(_SIGNS)


def _number(spelling: str) -> float | None:
    digits, per = (spelling[:-1].rstrip(), 100) if spelling.endswith("%") else (spelling, 1)
    return float(digits.replace(",", ".")) / per if _NUMBER.fullmatch(digits) else None


def _key(spelling: str) -> str | float:
    """What a mapping is looked up by: its key 2 also covers the cells 2.0 and +2."""
    number = _number(spelling)
    doubtful = spelling.endswith("%") or ("," in spelling and _THOUSANDS.fullmatch(spelling))
    return spelling if number is None or doubtful else number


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
    cells = [cell_text(value) for value in values.tolist()]
    spellings = {cell: _spelling(cell) for cell in dict.fromkeys(cells)}
    for cell, spelling in spellings.items():
        if (inner := _LIST_OF_ONE.fullmatch(spelling)) and spelling not in given:
            spellings[cell] = inner[2]
    words = _WORDS | _MARKS if _MARKS.keys() <= set(spellings.values()) else _WORDS
    mapped = {text: given[_key(text)] for text in spellings.values() if given and _key(text) in given}
    known = dict.fromkeys(_MISSING, math.nan) | words | mapped
    rewards: dict[str, Any] = {text: known[text] if text in known else _number(text) for text in spellings.values()}
    # These make sense only if rewards run from 0 to 1.
    unit_scale = [text for text in rewards if text not in mapped and (text in words or text.endswith("%"))]

    def where(spelling: str) -> str:
        at = next(i for i, cell in enumerate(cells) if spellings[cell] == spelling)
        return f"{quoted(cells[at])} in {values.index.name or 'row'} {values.index[at]}"

    if unknown := [text for text, reward in rewards.items() if reward is None]:
        # No value is suggested: one that was the wrong way round would be pasted in, and flip every label.
        blanks = ", ".join(f"{quoted(text)}: ..." for text in unknown[:8])
        fix = f"Give each word its number with rewards={{{blanks}}}, or None to skip its rows"
        raise BadInput(f"The reward {where(unknown[0])} is not a number or a known word. {fix}.")
    if infinite := [text for text, reward in rewards.items() if math.isinf(reward)]:
        raise BadInput(f"The reward {where(infinite[0])} is infinite. Replace it, or map it with rewards={{...}}.")
    if unclear := _unclear_number([text for text in rewards if text not in known and not text.endswith("%")]):
        fix = "Write rewards with a decimal point and no thousands separator, or say what it means with rewards={...}"
        raise BadInput(f"The reward {where(unclear)} could have a decimal mark or a thousands separator. {fix}.")
    if unit_scale and (outside := [text for text, reward in rewards.items() if reward < 0 or reward > 1]):
        fix = "Put them on one scale with rewards={...}"
        raise BadInput(f"The reward {where(outside[0])} is outside 0 to 1, the scale of {where(unit_scale[0])}. {fix}.")
    if "negative" in unit_scale and rewards.get("neutral") == 0:
        raise BadInput("The reward 'neutral' would equal 'negative', which is 0. Map all three with rewards={...}.")
    return pd.Series([rewards[spellings[cell]] for cell in cells], index=values.index, name=values.name, dtype=float)


def _unclear_number(numbers: Sequence[str]) -> str | None:
    """1,234 is a decimal only beside the likes of 0,5; 1.234 is one unless it is beside them."""
    doubtful = dict.fromkeys(filter(_THOUSANDS.fullmatch, numbers))
    marks = {mark for mark in ".," if any(mark in number and number not in doubtful for number in numbers)}
    return next((number for number in doubtful if ("," in number) != (marks == {","})), None)


def opposite(reward: Any) -> Any:
    """The other of a pair such as True and False or "PASS" and "FAIL", in the same letter case; else None."""
    if isinstance(reward, bool):
        return not reward
    word = fold(reward)
    other = next((pair[1 - pair.index(word)] for pair in (*_OPPOSITES, ["1", "0"]) if word in pair), None)
    if other is None or reward.islower():
        return other
    return other.upper() if reward.isupper() else other.title() if reward.istitle() else other.capitalize()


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
    if seen == {-1, 0}:  # Costs or penalties. Flipped on -1 to 1, every 0 would stay as it is.
        return -1.0, 0.0
    if seen <= {-1, 0, 1}:
        return -1.0, 1.0
    if {1, 5} <= seen <= {1, 2, 3, 4, 5}:
        return 1.0, 5.0
    raise BadInput(
        f"The rewards seen run from {min(seen)} to {max(seen)} ({len(seen):,} distinct), which doesn't "
        "settle their scale. Give the lowest and highest possible reward as reward_range=(low, high)."
    )


def _check_range(declared: Any) -> tuple[float, float]:
    with suppress(TypeError, ValueError):
        low, high = declared
        if math.isfinite(low) and math.isfinite(high) and low < high:
            return float(low), float(high)
    raise BadInput(f"reward_range=(low, high) takes two finite numbers with low < high, not {declared!r}.")

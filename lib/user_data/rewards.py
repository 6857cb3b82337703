"""This module turns rewards such as "pass", "80%" or "0,5" into numbers, and finds the scale on which they are flipped.

A reward that could be misread is refused, because a wrong guess would silently change the labels. A spelling is a
cell's text in lower case, without stray spaces.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..errors import BadInput
from ..table_files.cells import cell_text, comparable_name, quote_cell

_SUCCESS_AND_FAILURE_WORDS = (
    "true/false, t/f, yes/no, y/n, success/failure, succeeded/failed, successful/unsuccessful, "
    "pass/fail, passed/failed, positive/negative, pos/neg, correct/incorrect, right/wrong, good/bad, win/loss, "
    "won/lost, like/dislike, liked/disliked, upvote/downvote, helpful/unhelpful, accepted/rejected, "
    "thumbs up/thumbs down, thumbs_up/thumbs_down, thumbs-up/thumbs-down, thumbsup/thumbsdown, 👍/👎, ✅/❌"
)
_WORD_PAIRS = [pair.split("/") for pair in _SUCCESS_AND_FAILURE_WORDS.split(", ")]
_WORDS = {success: 1.0 for success, _ in _WORD_PAIRS} | {failure: 0.0 for _, failure in _WORD_PAIRS}
# These mean correct and incorrect only in a column that has both, since a C alone could be a school grade.
_CORRECT_OR_INCORRECT = {"c": 1.0, "i": 0.0}
_MISSING = {"", "na", "n/a", "n.a.", "#n/a", "<na>", "null", "none", "nan", "-", "--", "[]"}
# This replaces minus signs, dashes and the full-width forms of . , + - % by their ASCII forms.
_TO_ASCII_SIGNS = str.maketrans("\u2212\u2013\u2014\uff0e\uff0c\uff0b\uff0d\uff05", "---.,+-%")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|[-+]?inf(inity)?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # such as 1,234 or 1.234
_LIST_OF_ONE = re.compile(r"""\[ ?(["']?)(?P<item>[^,]+?)\1 ?\]""")
_MAX_WORDS_SUGGESTED = 8

_UserMapping = dict[str | float, float]  # the user's rewards=, by `_mapping_key`


def read_rewards(values: pd.Series, mapping: Mapping[Any, float] | None = None) -> pd.Series:
    """Return the rewards as floats, under the same index. A missing reward is NaN, and never 0.

    `mapping` is the user's rewards= option. It gives numbers for further spellings, and overrides the built-in ones.
    """
    user_mapping = _read_mapping({} if mapping is None else mapping)
    cells = [cell_text(value) for value in values.tolist()]
    spelling_of = {cell: _unwrap_list(_spelling(cell), user_mapping) for cell in dict.fromkeys(cells)}
    spellings = list(dict.fromkeys(spelling_of.values()))

    def describe(spelling: str) -> str:
        """Quote the first cell with this spelling, and say where it is."""
        position = next(i for i, cell in enumerate(cells) if spelling_of[cell] == spelling)
        return f"{quote_cell(cells[position])} in {values.index.name or 'row'} {values.index[position]}"

    words = dict(_WORDS)
    if _CORRECT_OR_INCORRECT.keys() <= set(spellings):
        words |= _CORRECT_OR_INCORRECT
    rewards: dict[str, float] = {}
    unknown = []
    plain_numbers = []
    on_unit_scale = []  # words and percentages, which make sense only if all rewards run from 0 to 1
    for spelling in spellings:
        if user_mapping and _mapping_key(spelling) in user_mapping:
            rewards[spelling] = user_mapping[_mapping_key(spelling)]
        elif spelling in words:
            rewards[spelling] = words[spelling]
            on_unit_scale.append(spelling)
        elif spelling in _MISSING:
            rewards[spelling] = math.nan
        elif (number := _parse_number(spelling)) is None:
            unknown.append(spelling)
        elif spelling.endswith("%"):
            rewards[spelling] = number
            on_unit_scale.append(spelling)
        else:
            rewards[spelling] = number
            plain_numbers.append(spelling)

    _refuse_unknown_words(unknown, describe)
    _refuse_unclear_numbers(rewards, plain_numbers, describe)
    _refuse_mixed_scales(rewards, on_unit_scale, describe)
    return pd.Series([rewards[spelling_of[cell]] for cell in cells], index=values.index, name=values.name, dtype=float)


def opposite_reward(reward: str | bool) -> str | bool | None:
    """Return the opposite of a reward such as True or "PASS", in the same letter case, or None if it has none."""
    if isinstance(reward, bool):
        return not reward
    word = comparable_name(reward)
    for success, failure in (*_WORD_PAIRS, ("1", "0")):
        if word == success:
            return _in_letter_case_of(reward, failure)
        if word == failure:
            return _in_letter_case_of(reward, success)
    return None


def infer_range(rewards: Sequence[float], declared: tuple[float, float] | None = None) -> tuple[float, float]:
    """Return the lowest and highest possible reward: those `declared`, or else a common scale that the rewards fit.

    A flip mirrors each reward within this range. Missing rewards are ignored.
    """
    seen = {float(reward) for reward in rewards if not math.isnan(reward)}
    if declared is not None:
        low, high = _check_range(declared)
        if outside := [reward for reward in seen if not low <= reward <= high]:
            raise BadInput(
                f"The reward {min(outside)} is outside reward_range=({low:g}, {high:g}). "
                "Widen the range or correct the reward."
            )
        return low, high
    if not seen:
        raise BadInput("There are no rewards to infer a scale from. Give reward_range=(low, high).")
    if min(seen) >= 0 and max(seen) <= 1:
        return 0.0, 1.0
    if seen == {-1, 0}:  # these are penalties, and on a scale from -1 to 1 a flip would leave every 0 unchanged
        return -1.0, 0.0
    if seen <= {-1, 0, 1}:
        return -1.0, 1.0
    if {1, 5} <= seen <= {1, 2, 3, 4, 5}:
        return 1.0, 5.0
    raise BadInput(
        f"The rewards run from {min(seen)} to {max(seen)} ({len(seen):,} different values), which doesn't show what "
        "their scale is. A flip mirrors rewards within their scale, so give the lowest and highest possible reward as "
        "reward_range=(low, high)."
    )


def _spelling(value: object) -> str:
    spelling = comparable_name(cell_text(value))
    return spelling if spelling.isascii() else spelling.translate(_TO_ASCII_SIGNS)


def _unwrap_list(spelling: str, user_mapping: _UserMapping) -> str:
    """Return the item of a list of one, such as [0.5], unless the user has mapped the list itself."""
    match = _LIST_OF_ONE.fullmatch(spelling)
    if match and spelling not in user_mapping:
        return match["item"]
    return spelling


def _parse_number(spelling: str) -> float | None:
    """Return the number or percentage that is spelled, or None. A comma is read as a decimal mark."""
    is_percentage = spelling.endswith("%")
    digits = spelling[:-1].rstrip() if is_percentage else spelling
    if not _NUMBER.fullmatch(digits):
        return None
    number = float(digits.replace(",", "."))
    return number / 100 if is_percentage else number


def _mapping_key(spelling: str) -> str | float:
    """Return the key for a look-up in the user's mapping. Numbers match by value, so the key 2 covers 2.0 and +2."""
    number = _parse_number(spelling)
    could_be_thousands = "," in spelling and _MAYBE_THOUSANDS.fullmatch(spelling)
    if number is None or spelling.endswith("%") or could_be_thousands:
        return spelling
    return number


def _read_mapping(mapping: Mapping[Any, Any]) -> _UserMapping:
    """Check the user's rewards= option, and return it by `_mapping_key`, with NaN in place of None."""
    if not isinstance(mapping, Mapping):
        raise BadInput('rewards= takes a mapping from words to numbers, such as {"won": 1, "lost": 0}.')
    by_key: _UserMapping = {}
    for name, reward in mapping.items():
        if reward is not None and (not isinstance(reward, Real) or math.isinf(reward)):
            raise BadInput(
                f"rewards= maps {name!r} to {reward!r}. Give a finite number, or None to leave such rows unrated."
            )
        number = math.nan if reward is None else float(reward)
        earlier_number = by_key.setdefault(_mapping_key(_spelling(name)), number)
        if not np.array_equal(earlier_number, number, equal_nan=True):
            raise BadInput(
                f"rewards= gives {name!r} two values, because letter case and spaces are ignored. Keep one of them."
            )
    return by_key


def _refuse_unknown_words(unknown: Sequence[str], describe: Callable[[str], str]) -> None:
    if not unknown:
        return
    # No numbers are suggested. A suggestion that was the wrong way round would be pasted in, and flip every label.
    blanks = ", ".join(f"{quote_cell(word)}: ..." for word in unknown[:_MAX_WORDS_SUGGESTED])
    raise BadInput(
        f"The reward {describe(unknown[0])} is not a number or a known word. Give each word its number with "
        f"rewards={{{blanks}}}, or None to leave its rows unrated."
    )


def _refuse_unclear_numbers(
    rewards: dict[str, float], plain_numbers: Sequence[str], describe: Callable[[str], str]
) -> None:
    for spelling, reward in rewards.items():
        if math.isinf(reward):
            raise BadInput(
                f"The reward {describe(spelling)} is infinite. Replace it, or give it a number with rewards={{...}}."
            )
    if ambiguous := _find_ambiguous_number(plain_numbers):
        raise BadInput(
            f"The reward {describe(ambiguous)} could have a decimal mark or a thousands separator. Write rewards with "
            "a decimal point and no thousands separator, or say what it means with rewards={...}."
        )


def _find_ambiguous_number(numbers: Sequence[str]) -> str | None:
    """Return the first number whose separator might mark thousands, judging by the other numbers in the column.

    If the others use only decimal commas, as in 0,5, then 1,234 is a decimal and 1.234 is ambiguous. In every other
    column 1.234 is a decimal and 1,234 is ambiguous.
    """
    clear = [number for number in numbers if not _MAYBE_THOUSANDS.fullmatch(number)]
    uses_decimal_commas = any("," in number for number in clear) and not any("." in number for number in clear)
    suspect_mark = "." if uses_decimal_commas else ","
    for number in numbers:
        if suspect_mark in number and _MAYBE_THOUSANDS.fullmatch(number):
            return number
    return None


def _refuse_mixed_scales(
    rewards: dict[str, float], on_unit_scale: Sequence[str], describe: Callable[[str], str]
) -> None:
    if not on_unit_scale:
        return
    for spelling, reward in rewards.items():
        if reward < 0 or reward > 1:
            raise BadInput(
                f"The reward {describe(spelling)} is outside 0 to 1, which is the scale of "
                f"{describe(on_unit_scale[0])}. Put them on one scale with rewards={{...}}."
            )
    if "negative" in on_unit_scale and rewards.get("neutral") == 0:
        raise BadInput(
            "The reward 'neutral' would equal 'negative', which is read as 0. Give numbers for 'positive', 'neutral' "
            "and 'negative' with rewards={...}."
        )


def _in_letter_case_of(example: str, word: str) -> str:
    if example.islower():
        return word
    if example.isupper():
        return word.upper()
    if example.istitle():
        return word.title()
    return word.capitalize()


def _check_range(declared: Any) -> tuple[float, float]:
    with suppress(TypeError, ValueError):  # it may not be a pair of numbers at all
        low, high = declared
        if math.isfinite(low) and math.isfinite(high) and low < high:
            return float(low), float(high)
    raise BadInput(f"reward_range=(low, high) takes two finite numbers with low < high, not {declared!r}.")

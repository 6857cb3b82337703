"""A log of inputs, outputs and rewards as a history."""

import math
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..common.notices import say
from ..errors import BadInput
from ..plain import counted
from ..task import Attempt, tidy_number
from .cells import fold, quoted
from .files import read_table
from .leaks import leaks
from .rewards import opposite, read_rewards


class Log(list[Attempt]):
    """Attempts, with what the report should say about how they were read."""

    notes: tuple[str, ...] = ()


def read_log(
    source: str | Path | pd.DataFrame,
    input: str = "input",
    output: str = "output",
    reward: str = "reward",
    *,
    rewards: Mapping[Any, float] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    objects: bool = False,
    fields: Sequence[str] = (),
) -> Log:
    """The attempts in a file or DataFrame. `rewards` gives numbers for spellings such as {"solved": 1}.

    With `objects`, nested values are the lists and dicts that they are, not their JSON text. `fields` names further
    columns, which become the attempts' own fields.
    """
    fields = [fields] if isinstance(fields, str) else list(dict.fromkeys(fields))
    if len({fold(name) for name in (input, output, reward)}) < 3:
        raise BadInput("The input, the output and the reward must be three different columns.")
    for name in fields:
        if name in ("input", "output") or hasattr(Attempt, name) or fold(name) == fold(reward):
            raise BadInput(f"fields= can't hold {name!r}: it is the reward's column, or a name that an Attempt uses.")
    columns, as_objects = [input, output, reward, *fields], [input, output, *fields] if objects else []
    table = read_table(source, columns, sheet=sheet, encoding=encoding, objects=as_objects)
    complete = (table[input] != "") & (table[output] != "")
    numbers = read_rewards(table[reward][complete], rewards).dropna()
    kept = table.loc[complete].loc[numbers.index]
    if kept.empty:
        raise BadInput(f"No row has all of {input!r}, {output!r} and {reward!r}.")
    log = Log(map(Attempt, kept[input].tolist(), kept[output].tolist(), map(tidy_number, numbers.tolist())))
    for name in fields:
        for attempt, value in zip(log, kept[name], strict=True):
            setattr(attempt, name, value)
    notes = [*table.attrs["notes"], *_skipped(table[reward][~complete], table[reward][complete], numbers)]
    for note in notes:
        say(note)
    others = {str(name): kept[name].tolist() for name in kept if not _is_part(str(name), columns)}
    leaked = leaks(others, numbers.tolist())
    for note in leaked:
        warnings.warn(note, stacklevel=2)
    log.notes = (*notes, *leaked)
    return log


def _is_part(path: str, columns: Sequence[str]) -> bool:
    """Is this a chosen column or a part of one? In some row, turns.-1 is turns.3."""
    patterns = (re.sub(r"\\-\d+", r"-?\\d+", re.escape(fold(column))) for column in columns)
    return any(re.match(rf"{pattern}(\.|$)", fold(path)) for pattern in patterns)


def _skipped(incomplete: pd.Series, complete: pd.Series, numbers: pd.Series) -> list[str]:
    """Notes on the rows left out, from the reward cells of the rows with and without both an input and an output."""
    notes = []
    if len(incomplete):
        notes.append(f"Skipped {counted(len(incomplete), 'row')} with no input or no output.")
    if outcomes := Counter(filter(None, map(fold, incomplete))):
        [(outcome, lost)] = outcomes.most_common(1)
        left = sum(count for cell, count in Counter(complete).items() if fold(cell) == outcome)
        # A few rows may agree by chance, and so may any number where that outcome is the usual one.
        if lost >= 0.9 * outcomes.total() and (left / len(numbers)) ** lost < 0.05:
            notes.append(
                f"{'All' if lost == len(incomplete) else 'Most'} of those rows have the reward {quoted(outcome)}, "
                f"which leaves it on {left:,} of the {len(numbers):,} attempts kept. A memory needs both outcomes to "
                "teach: fill those cells in, if only with a word such as 'nothing'."
            )
    if unrewarded := len(complete) - len(numbers):
        notes.append(f"Skipped {counted(unrewarded, 'row')} with no reward.")
        if numbers.nunique() == 1:
            notes.append(
                "Every reward that is left is the same. If a missing reward stands for the other outcome, give its "
                "number with rewards={'': ...}."
            )
    return notes


def rewarded(history: Iterable[Attempt]) -> tuple[list[Attempt], list[str]]:
    """The attempts that have a reward, as a number, and notes on the rest."""
    attempts = of_kind(history, Attempt, "history")
    kept = [
        attempt.relabelled(tidy_number(number))
        for attempt, number in zip(attempts, _numbers(attempts), strict=True)
        if not math.isnan(number)
    ]
    if not kept:
        raise BadInput("No attempt in the history has a reward, so there is nothing to flip.")
    notes = list(getattr(history, "notes", ()))
    if len(kept) < len(attempts):
        notes.append(f"Skipped {len(attempts) - len(kept):,} attempts with no reward.")
    return kept, notes


def spellings(history: Sequence[Attempt]) -> dict[float, Any]:
    """How the user writes the rewards 0 and 1, where that is as words, booleans or "0" and "1". Else nothing."""
    if not any(isinstance(attempt.reward, str | bool | np.bool_) for attempt in history):
        return {}
    written = (bool(a.reward) if isinstance(a.reward, np.bool_) else a.reward for a in history)
    counts = Counter(pair for pair in zip(_numbers(history), written, strict=True) if not math.isnan(pair[0]))
    commonest: dict[float, Any] = {}
    for (number, spelling), _ in counts.most_common():
        commonest.setdefault(tidy_number(number), spelling)
    ends = {number: commonest[number] for number in (0, 1) if number in commonest}
    words = [spelling for spelling in ends.values() if isinstance(spelling, str | bool)]
    # Among other numbers written as text, "1" is not a word, and a flip could need a number that has no spelling.
    if not words or (len(ends) < len(commonest) and any(str(word)[0].isdigit() for word in words)):
        return {}
    if len(ends) == 1:
        [(number, spelling)] = ends.items()
        ends[1 - number] = opposite(spelling)
    return {} if None in ends.values() else dict(ends.items())


def _numbers(attempts: Sequence[Attempt]) -> list[float]:
    """Each attempt's reward, with NaN for none."""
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


def of_kind(items: Iterable[Any], kind: type, name: str) -> list[Any]:
    listed = list(items) if isinstance(items, Iterable) and not isinstance(items, str | pd.DataFrame) else [items]
    for item in listed:
        if not isinstance(item, kind):
            hint = " read_log makes one from a file or a DataFrame." if kind is Attempt else ""
            raise BadInput(f"{name} must be a list of {kind.__name__}, but holds a {type(item).__name__}.{hint}")
    if not listed:
        raise BadInput(f"{name} is empty.")
    return listed

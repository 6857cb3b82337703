"""A log of inputs, outputs and rewards as a history."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..errors import BadInput
from ..notices import say
from ..plain import counted
from ..task import Attempt, tidy_number
from .files import read_table
from .leaks import leaks
from .rewards import read_rewards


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
) -> Log:
    """The attempts in a file or DataFrame. `rewards` gives numbers for spellings such as {"solved": 1}."""
    if len({name.strip().casefold() for name in (input, output, reward)}) < 3:
        raise BadInput("The input, the output and the reward must be three different columns.")
    table = read_table(source, [input, output, reward], sheet=sheet)
    filled = table[(table[input] != "") & (table[output] != "")]
    numbers = read_rewards(filled[reward], rewards)
    kept, numbers = filled[numbers.notna()], numbers.dropna()
    if kept.empty:
        raise BadInput(f"No row has all of {input!r}, {output!r} and {reward!r}.")
    log = Log(map(Attempt, kept[input], kept[output], map(tidy_number, numbers)))
    skipped = {"no input or no output": len(table) - len(filled), "no reward": len(filled) - len(kept)}
    counts = [f"Skipped {counted(n, 'row')} with {why}." for why, n in skipped.items() if n]
    # A chosen field's own parts are not other fields.
    others = [str(c) for c in kept if not any(f"{c}.".startswith(f"{n}.") for n in (input, output, reward))]
    found = leaks({name: list(kept[name]) for name in others}, list(numbers))
    for note in counts:
        say(note)
    for note in found:
        warnings.warn(note, stacklevel=2)
    log.notes = (*counts, *found)
    return log


def rewarded(history: Iterable[Attempt]) -> tuple[list[Attempt], list[str]]:
    """The attempts that have a reward, as a number, and notes on the rest."""
    attempts = of_kind(history, Attempt, "history")
    numbers: Sequence[Any] = [attempt.reward for attempt in attempts]
    if any(isinstance(reward, str) for reward in numbers):
        numbers = list(read_rewards(pd.Series(["" if reward is None else str(reward) for reward in numbers])))
    try:
        values = np.array([np.nan if reward is None or reward is pd.NA else float(reward) for reward in numbers])
    except TypeError as error:
        raise BadInput(f"A reward must be a number: {error}.") from None
    if np.isinf(values).any():
        raise BadInput(f"Attempt {np.isinf(values).argmax() + 1} of the history has an infinite reward.")
    kept = [Attempt(a.input, a.output, tidy_number(r)) for a, r in zip(attempts, values, strict=True) if r == r]
    if not kept:
        raise BadInput("No attempt in the history has a reward, so there is nothing to flip.")
    skipped = [f"Skipped {len(attempts) - len(kept):,} attempts with no reward."] * (len(kept) < len(attempts))
    return kept, [*getattr(history, "notes", ()), *skipped]


def of_kind(items: Iterable[Any], kind: type, name: str) -> list[Any]:
    found = list(items) if isinstance(items, Iterable) and not isinstance(items, str | pd.DataFrame) else [items]
    for item in found:
        if not isinstance(item, kind):
            hint = " read_log makes one from a file or a DataFrame." if kind is Attempt else ""
            raise BadInput(f"{name} must be a list of {kind.__name__}, but holds a {type(item).__name__}.{hint}")
    if not found:
        raise BadInput(f"{name} is empty.")
    return found

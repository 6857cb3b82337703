"""A log of inputs, outputs and rewards as a history."""

from collections import Counter
from collections.abc import Mapping, Sequence
from heapq import merge
from operator import itemgetter
from pathlib import Path
from typing import Any

import pandas as pd

from ..errors import BadInput
from ..io.messages import say
from ..plain import counted
from ..table_files.cells import fold, quoted
from ..table_files.reading import read_table
from ..task import Attempt, tidy_number
from .rewards import read_rewards


class Log(list[Attempt]):
    """The rated attempts of a file. A test puts the `unrated` ones back in their places, and reports the `notes`."""

    notes: tuple[str, ...] = ()
    unrated: tuple[tuple[int, Attempt], ...] = ()  # each with the number of rated ones before it

    def whole(self) -> list[Attempt]:
        return [attempt for _, attempt in merge(self.unrated, enumerate(self), key=itemgetter(0))]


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
    kept, numbers = table.loc[complete], read_rewards(table[reward][complete], rewards)
    if numbers.isna().all():
        raise BadInput(f"No row has all of {input!r}, {output!r} and {reward!r}.")
    tidy = {number: tidy_number(number) for number in numbers.dropna().unique().tolist()}
    attempts = list(map(Attempt, kept[input].tolist(), kept[output].tolist(), map(tidy.get, numbers.tolist())))
    for name in fields:
        for attempt, value in zip(attempts, kept[name], strict=True):
            setattr(attempt, name, value)
    notes = [*table.attrs["notes"], *_skipped(table[reward][~complete], table[reward][complete], numbers.dropna())]
    for note in notes:
        say(note)
    log = Log(attempt for attempt in attempts if attempt.reward is not None)
    unrated = (pair for pair in enumerate(attempts) if pair[1].reward is None)
    log.notes, log.unrated = tuple(notes), tuple((place - n, attempt) for n, (place, attempt) in enumerate(unrated))
    return log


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
        notes.append(f"A test passes on {counted(unrewarded, 'row')} with no reward as unrated.")
        if numbers.nunique() == 1:
            notes.append(
                "Every reward is the same. If a missing reward stands for the other outcome, give its "
                "number with rewards={'': ...}."
            )
    return notes

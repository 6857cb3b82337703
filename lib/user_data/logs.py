"""This module reads a log of inputs, outputs and rewards as a history of attempts."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from heapq import merge
from operator import itemgetter
from pathlib import Path
from typing import Any

import pandas as pd

from ..conversions import format_count
from ..errors import BadInput
from ..io.messages import print_message
from ..table_files.cells import comparable_name, quote_cell
from ..table_files.reading import read_table
from ..task import Attempt, tidy_number
from .dates import read_date_columns
from .rewards import read_rewards

_MOSTLY_ONE_REWARD = 0.9  # skipped rows are pointed out if this share of them have the same reward


class Log(list[Attempt]):
    """A Log is the list of a file's rated attempts, in order.

    The attempts without a reward are kept in `unrated`, and a test puts them back in their places. `notes` says what
    was skipped or assumed while reading, and appears in the test's report.
    """

    notes: tuple[str, ...] = ()
    unrated: tuple[tuple[int, Attempt], ...] = ()  # each comes with the number of rated attempts before it
    _rows: tuple[tuple[int, Attempt], ...] = ()  # each attempt, with the number of its row in the file
    _read_dates: Callable[[], pd.DataFrame] = pd.DataFrame  # by default it returns an empty table

    def whole(self) -> list[Attempt]:
        """Return the rated and the unrated attempts together, in the file's order."""
        return [attempt for _, attempt in merge(self.unrated, enumerate(self), key=itemgetter(0))]

    def dates_in_file(self) -> pd.DataFrame:
        """Return the file's columns of dates, with a row for each attempt of `whole()`.

        They are read on demand, because that means reading every column, and most uses of a log need no dates.
        """
        row_of = {id(attempt): row for row, attempt in self._rows}
        return self._read_dates().reindex([row_of.get(id(attempt)) for attempt in self.whole()]).fillna("")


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
    """Read the attempts in a CSV, Excel or JSON file, or in a DataFrame.

    Args:
        source: The path of the file, or the DataFrame.
        input: The column of inputs. A nested field is named by its dotted path, such as "ticket.text".
        output: The column of outputs.
        reward: The column of rewards. Common words such as "pass" and "fail" are understood.
        rewards: Numbers for any other reward words, such as {"solved": 1, "reopened": 0}.
        sheet: The sheet of a workbook, or the path of a list in a JSON file, if there are several.
        encoding: The file's encoding, if it isn't detected correctly.
        objects: Whether nested values stay lists and dicts. By default they become JSON text.
        fields: Further columns, each of which becomes an attribute of every attempt.
    """
    fields = [fields] if isinstance(fields, str) else list(dict.fromkeys(fields))
    _check_column_names(input, output, reward, fields)
    object_columns = [input, output, *fields] if objects else []
    table = read_table(source, [input, output, reward, *fields], sheet=sheet, encoding=encoding, objects=object_columns)
    is_complete = (table[input] != "") & (table[output] != "")
    complete = table.loc[is_complete]
    numbers = read_rewards(complete[reward], rewards)
    if numbers.isna().all():
        raise BadInput(
            f"No row has a value in all three of {input!r}, {output!r} and {reward!r}. Check that these are the right "
            "columns."
        )
    rated_numbers = numbers.dropna()
    tidied = {number: tidy_number(number) for number in rated_numbers.unique().tolist()}
    attempt_rewards = [tidied.get(number) for number in numbers.tolist()]  # NaN becomes None
    attempts = list(map(Attempt, complete[input].tolist(), complete[output].tolist(), attempt_rewards))
    for name in fields:
        for attempt, value in zip(attempts, complete[name], strict=True):
            setattr(attempt, name, value)

    notes = [
        *table.attrs["notes"],
        *_notes_on_skipped_rows(table[reward][~is_complete], complete[reward], len(rated_numbers)),
        *_notes_on_unrated_rows(numbers),
    ]
    for note in notes:
        print_message(note)
    log = _make_log(attempts, notes)
    log._rows = tuple(zip(complete.index, attempts, strict=True))
    log._read_dates = partial(read_date_columns, source, [input, output, reward], sheet, encoding)
    return log


def _check_column_names(input: str, output: str, reward: str, fields: Sequence[str]) -> None:
    if len({comparable_name(input), comparable_name(output), comparable_name(reward)}) < 3:
        raise BadInput("The input, the output and the reward must be three different columns.")
    for name in fields:
        if name in ("input", "output") or hasattr(Attempt, name) or comparable_name(name) == comparable_name(reward):
            raise BadInput(
                f"fields= can't hold {name!r}, because that is the reward's column or a name that Attempt already "
                "uses. Leave it out, or rename the column."
            )


def _make_log(attempts: list[Attempt], notes: list[str]) -> Log:
    log = Log()
    unrated = []
    for attempt in attempts:
        if attempt.reward is None:
            unrated.append((len(log), attempt))
        else:
            log.append(attempt)
    log.unrated = tuple(unrated)
    log.notes = tuple(notes)
    return log


def _notes_on_skipped_rows(skipped_rewards: pd.Series, kept_rewards: pd.Series, rated_count: int) -> list[str]:
    """Count the rows without an input or an output, and warn if skipping them removed mainly one outcome."""
    if skipped_rewards.empty:
        return []
    notes = [f"Skipped {format_count(len(skipped_rewards), 'row')} with no input or no output."]
    counts = Counter(reward for reward in map(comparable_name, skipped_rewards) if reward)
    if not counts:
        return notes
    [(reward, skipped)] = counts.most_common(1)
    kept = sum(count for cell, count in Counter(kept_rewards).items() if comparable_name(cell) == reward)
    is_mostly_one_reward = skipped >= _MOSTLY_ONE_REWARD * counts.total()
    # The rows could share it by luck. The probability of that is the reward's usual share, to the power of their count.
    if is_mostly_one_reward and (kept / rated_count) ** skipped < 0.05:
        how_many = "All" if skipped == len(skipped_rewards) else "Most"
        notes.append(
            f"{how_many} of the skipped rows have the reward {quote_cell(reward)}, compared with {kept:,} of the "
            f"{rated_count:,} remaining attempts. A memory needs both successes and failures to teach "
            "anything, so fill in the blank cells, if only with a word such as 'nothing'."
        )
    return notes


def _notes_on_unrated_rows(numbers: pd.Series) -> list[str]:
    unrated = int(numbers.isna().sum())
    if not unrated:
        return []
    if unrated == 1:
        notes = ["1 row has no reward, and reaches the agent unrated."]
    else:
        notes = [f"{unrated:,} rows have no reward, and reach the agent unrated."]
    if numbers.nunique() == 1:
        notes.append(
            "All the other rows have the same reward. If a missing reward stands for the opposite outcome, give its "
            "number with rewards={'': ...}."
        )
    return notes

"""This module works out what is saved for a job's current choices, and what the user should be told about it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import pandas as pd

from ..conversions import format_count, format_dollars
from ..running.cost_estimate import CostEstimate
from ..schema.designs import Design
from ..storage.results_folder import ReadCache
from ..storage.table import current_calls, group_by_series

CALL_KEY = ["experiment", "seed", "condition", "k", "trial"]  # the columns that identify a call within a series
_ANSWERED_OR_FAILED = ("ok", "failed")  # With any other status, a reply came but held no answer.


class ButtonNames(NamedTuple):
    """These are the labels of a job's buttons, in quotes, as its messages write them."""

    run: str
    ask_again: str
    replan: str


class SavedState(NamedTuple):
    """This is what the results folder holds for a job's current choices."""

    results: Any  # a table of calls, a search, the answer to an open question, or None
    quote: Callable[[], CostEstimate]  # a function, because estimating the cost is slow and often not needed
    caveats: list[str]
    design: Design | None = None  # set only if the results are a table

    @property
    def is_empty(self) -> bool:
        """Return whether nothing is saved."""
        return self.results is None or (isinstance(self.results, pd.DataFrame) and self.results.empty)


def state_of_table(
    rows: pd.DataFrame, series_rows: pd.DataFrame, remaining: CostEstimate, buttons: ButtonNames
) -> SavedState:
    """Return the state of a job whose results are a table of calls.

    `rows` are the saved calls that the choices ask for, `series_rows` are all the saved calls of the same series, and
    `remaining` is the cost estimate of what is left to run. A series is one model with one task, prompt and settings.
    """
    design = _design_of(rows)
    has_every_call = fills_its_design(rows)
    is_unfinished = remaining.calls > remaining.rerun_checks  # Calls that only check the agent don't count.
    conditions_and_sizes = rows[["experiment", "condition", "k"]].drop_duplicates()
    is_subset = len(series_rows.merge(conditions_and_sizes)) > len(rows)
    # Take the same calls from `series_rows`, so that the result equals that of `python -m lib report`. A finished
    # subset keeps `rows`, because there the trials of a shorter loop are grouped to suit that loop's length.
    if is_unfinished or not is_subset:
        rows = series_rows.merge(rows[CALL_KEY])

    caveats = []
    if is_unfinished:
        caveats.append(describe_missing(remaining, buttons))
    elif not has_every_call and not design.stop_early:
        caveats.append(
            f"The remaining calls were already made under other choices. Press {buttons.run} to reuse them at no cost."
        )
    if is_subset:
        caveats.append("This is a subset of what is saved.")
    later_seeds = rows.seed[~rows.planned & ~rows.k.isin([0]) & (rows.status != "failed")].nunique()
    if later_seeds:
        caveats.append(
            f"The main result leaves out {format_count(later_seeds, 'seed')} that you added later. "
            f"To include every seed, press {buttons.replan}."
        )
    unanswered = int((~rows.status.isin(_ANSWERED_OR_FAILED)).sum())
    if unanswered:
        caveats.append(describe_unanswered(f"{unanswered:,}", buttons))
    return SavedState(rows, lambda: remaining, caveats, design)


def fills_its_design(rows: pd.DataFrame) -> bool:
    """Return whether the table has a reply for every call of its design."""
    return not rows.empty and bool((rows.status != "failed").sum() >= _design_of(rows).calls)


def describe_missing(remaining: CostEstimate, buttons: ButtonNames) -> str:
    """Return the sentences that say how many calls are missing, and how to make them."""
    calls = format_count(remaining.calls, "call")
    if remaining.at_most:
        calls = f"up to {calls}"
    cost = f", which would cost about {format_dollars(remaining.usd)}" if remaining.usd else ""
    return f"This run is missing {calls}{cost}. Press {buttons.run} to finish it."


def describe_unanswered(how_many: str, buttons: ButtonNames) -> str:
    """Return the sentences that say that saved replies hold no answer, and how to repeat those calls."""
    return f"{how_many} of the saved replies gave no answer. Once you have fixed the cause, press {buttons.ask_again}."


def has_unanswered_call(files_read: ReadCache) -> bool:
    """Return whether any call in the files that were read has a reply that holds no answer."""
    for parts in files_read.values():
        for series in group_by_series(parts):
            if any(call.reply.status not in _ANSWERED_OR_FAILED for call in current_calls(series).values()):
                return True
    return False


def _design_of(rows: pd.DataFrame) -> Design:
    design: Design = rows["info"].iloc[-1].headers[-1].design
    return design

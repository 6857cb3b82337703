"""This module writes the notes on a whole run, and a line on each of its controls."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from ..analysis import estimator, validity
from ..analysis.controls import store_pair_gaps
from ..analysis.measures import chance_accuracy
from ..analysis.series import Series
from ..analysis.verdicts import Judgement
from ..conditions import NO_MEMORY
from ..conversions import format_count
from .phrases import percent, with_interval
from .terms import condition_in_words


class Note(NamedTuple):
    """A note is a fact about a run. A warning changes what the findings mean, so a report shows it near the top."""

    text: str
    is_warning: bool = False


def notes_on(series: Series) -> Iterator[Note]:
    """Yield what a reader should know about a run, apart from its verdicts."""
    yield from map(Note, series.about.notes)
    for check in series.info.overrides:
        yield Note(f"The {check} check was overridden for this run.", is_warning=True)
    if any(header.replans for header in series.info.headers):
        yield Note(
            "The planned seeds were changed after an earlier run. If that run's results led to the change, treat the "
            "main result as exploratory.",
            is_warning=True,
        )
    servers = Counter(row.served_by for row in series.rows if row.served_by)
    if len(servers) > 1:
        models = ", ".join(f"{name} ({format_count(calls, 'call')})" for name, calls in servers.most_common())
        yield Note(f"The replies came from several models, and the figures mix them: {models}.", is_warning=True)
    if series.lacks_token_counts:
        yield Note("The service gave no token counts, so the test can't tell whether it cut long prompts short.")
    if note := _accuracy_with_no_memory(series):
        yield note
    if note := _failed_calls(series):
        yield note


def control_lines(judgement: Judgement) -> tuple[str, ...]:
    """Return a line on each control that was run. Controls are run only on a user's own function."""
    control_calls = judgement.control_calls
    if judgement.series.identity["template"] != "own" or judgement.series.info.votes:  # "own" is a function
        return ()
    if not control_calls.needs_controls:
        return ("This run was saved without controls, and keeps the verdict that it had. Run it again to add them.",)
    lines = [f"{name.capitalize()}: {found.description}." for name, found in control_calls.results.items()]
    if store_pair_gaps(judgement.asked):
        lines.append("Because one store may just be lucky, the gap was measured on several more pairs of stores.")
    return tuple(lines)


def _accuracy_with_no_memory(series: Series) -> Note | None:
    calls = series.where(lambda row: row.k == 0)
    if not calls.rows:
        calls = series.where(lambda row: row.condition == NO_MEMORY)
    accuracy = estimator.condition_mean(calls, None)
    if accuracy is None:
        return None
    words = f"Over all calls with no memory, its accuracy is {with_interval(accuracy.estimate, '%')}."
    if not series.about.choices:
        return Note(words)
    guessing = chance_accuracy(calls.rows[0])
    words += f" Guessing would get {percent(100 * guessing)}."
    if not validity.above_chance(pd.Series(accuracy.by_seed.values), guessing):
        return Note(words)
    if series.about.unguessable:
        return Note(
            f"{words} This task can't be solved without memory, so the original study would stop a run that is over "
            "10 points above guessing.",
            is_warning=True,
        )
    return Note(f"{words} It knows some of this task already, so the labels have less to teach it.")


def _failed_calls(series: Series) -> Note | None:
    failed = [row for row in series.rows if row.status == "failed"]
    if not failed:
        return None
    by_condition = Counter(condition_in_words(row.condition, row.k) for row in failed)
    counts = ", ".join(f"{calls:,} with {condition}" for condition, calls in by_condition.most_common())
    return Note(
        f"The figures leave out {format_count(len(failed), 'failed call')} ({counts}), and any call that was paired "
        f"with one. The first error was:\n{failed[0].error}"
    )

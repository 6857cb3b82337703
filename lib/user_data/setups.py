"""This module builds the task and the design for a flip test of a user's data, on a given history or in a loop.

It also writes the notes that tell the user how their data were used.
"""

from collections.abc import Sequence
from dataclasses import replace
from random import Random
from typing import NamedTuple

from ..conversions import format_count, to_text
from ..errors import BadInput
from ..memory import Memory
from ..memory.words import normalise_text
from ..schema.designs import MAIN_RESULT_SIZE, Design
from ..task import About, Case, Entry, Task
from . import plans
from .cases import AvailableAttempts, Grader, UserHistoryTask, UserLoopTask, add_notes
from .plans import DEFAULT_CASE_COUNT, MAX_STORED_ATTEMPTS, DesignOptions, MemorySizes

_NOTE_ON_PICK = {
    "contrasting": (
        "Each case is shown the past attempts that are most similar to it, including a success and a failure."
    ),
    "random": "Each case is shown a random sample of the past attempts.",
    "store": "Each seed's store holds a random sample of the past attempts.",
}


class UserData(NamedTuple):
    """This holds what the user gave to be tested."""

    about: About
    cases: list[Case] | None  # if there are none, inputs from the history are tested
    grade: Grader | None
    history: list[Entry]


def set_up_history_test(
    data: UserData, options: DesignOptions, pick: str, memory: Memory | None
) -> tuple[Task, Design]:
    """Set up a flip test in which the memories come from the user's history.

    A chosen `memory` picks each case's attempts. Without one, `pick` does: it is "contrasting" or "random". If the
    agent keeps the attempts in a store of its own, `pick` is "store".
    """
    if options.trials is not None or options.attempts_per_case is not None:
        raise BadInput(
            "trials is for a loop, and so is attempts_per_case, but a loop starts with no history. Leave out either "
            "that option or the history."
        )
    history = data.history
    cases = _cases_from_log(history, options.retry) if data.cases is None else data.cases
    # A store or a shared memory serves many cases, so an attempt at any tested case could give an answer away.
    shareable = history if options.retry else _without_attempts_at(cases, history)
    hidden_count = len(history) - len(shareable)
    has_store = pick == "store"

    notes = []
    if memory:
        sizes = MemorySizes(all=[memory.size], shared=[memory.size])
        notes.append(f"The memory picks from a history of {format_count(len(history), 'attempt')}.")
    else:
        asked_sizes = options.sizes
        if asked_sizes is None and has_store:
            if len(shareable) > MAX_STORED_ATTEMPTS:
                notes.append(
                    f"Each store gets the latest {MAX_STORED_ATTEMPTS:,} of the {len(shareable):,} attempts; "
                    'sizes="all" gives it all of them.'
                )
            shareable = shareable[-MAX_STORED_ATTEMPTS:]
            asked_sizes = "all"
        sizes = _resolve_sizes(asked_sizes, history, shareable, has_store)
        notes += _notes_on_sizes(sizes, pick, len(shareable))

    picked_sizes = _sizes_picked_per_case(sizes, has_store, memory)
    if hidden_count and data.cases is not None:
        hidden_from = "that case" if picked_sizes == sizes.all else "the agent"
        notes.append(
            f"Of the {len(history):,} attempts in the history, {hidden_count:,} match a test case and could give its "
            f"answer away, so they are hidden from {hidden_from}; retry=True shows them."
        )
    usable = shareable if has_store else history
    design = plans.history_design(len(cases), len(usable), sizes, options)
    notes += _notes_on_untested_cases(len(cases), len(design.seeds) * design.orders, design)
    about = replace(add_notes(data.about, *notes), shared_sizes=(0, *sizes.shared) if sizes.shared else ())
    available = AvailableAttempts(usable, picked_sizes, shareable, "memory" if memory else pick)
    return UserHistoryTask(about, cases, available, data.grade, design, retry=options.retry), design


def set_up_loop_test(data: UserData, options: DesignOptions) -> tuple[Task, Design]:
    """Set up a flip test in which the agent builds its own memory from its graded answers."""
    cases = data.cases
    one_case_per_seed = options.attempts_per_case is not None
    if data.grade is None or cases is None:
        raise BadInput(
            "Without a history the agent builds its own memory, which needs both cases and grade=. Give those, or give "
            "a history."
        )
    if options.sizes is not None or options.orders is not None:
        raise BadInput(
            "sizes and orders are for a fixed history, and none was given. For a loop, set the length with trials= and "
            "the memory's size with memory=Memory(size=...)."
        )
    if one_case_per_seed and options.trials is not None:
        raise BadInput("Give attempts_per_case or trials, not both. Each of them sets the length of the loop.")
    if one_case_per_seed:
        cases = list({to_text(case.input): case for case in cases}.values())  # a repeated case is no new evidence
    design = plans.loop_design(len(cases), options)
    cases_per_seed = 1 if one_case_per_seed else design.trials
    notes = _notes_on_untested_cases(len(cases), len(design.loop_seeds) * cases_per_seed, design)
    about = replace(add_notes(data.about, *notes), retries=one_case_per_seed)
    return UserLoopTask(about, cases, data.grade, design, retry=options.retry), design


def _resolve_sizes(asked: plans.Sizes, history: list[Entry], shareable: list[Entry], has_store: bool) -> MemorySizes:
    usable_count = len(shareable if has_store else history)
    if asked is None:
        asked = min(MAIN_RESULT_SIZE, usable_count)
    if not shareable and (has_store or plans.has_shared_size(asked)):
        raise BadInput(
            "Every attempt in the history is at one of the test cases. Such attempts are hidden from the agent, so its "
            "memory would be empty. Give other cases, or retry=True if retrying the same task is the point."
        )
    return plans.resolve_sizes(asked, len(history), usable_count, len(shareable))


def _sizes_picked_per_case(sizes: MemorySizes, has_store: bool, memory: Memory | None) -> list[int]:
    """Return the sizes at which each case gets its own selection from the whole history."""
    if has_store:
        return []
    if memory:
        return sizes.all
    return [size for size in sizes.all if size not in sizes.shared]


def _notes_on_sizes(sizes: MemorySizes, pick: str, shareable_count: int) -> list[str]:
    notes = []
    if set(sizes.all) - {0, *sizes.shared}:
        notes.append(_NOTE_ON_PICK[pick])
    for size in sizes.shared:
        if size == shareable_count:
            which = "all that the test can use from the history"
        else:
            which = f"one random sample of the {shareable_count:,} that the test can use from the history"
        notes.append(f"Every case is given the same {format_count(size, 'attempt')}: {which}.")
    return notes


def _notes_on_untested_cases(case_count: int, tested_count: int, design: Design) -> list[str]:
    if tested_count >= case_count or design.stop_early:
        return []
    untested = case_count - tested_count
    return [f'{untested:,} of the {case_count:,} cases are left untested; seeds="all" tests all of them.']


def _cases_from_log(history: Sequence[Entry], retry: bool) -> list[Case]:
    """Sample inputs of the log to test on. Unless `retry` is set, at least half are left to serve as the history."""
    inputs = list({normalise_text(entry.input): entry.input for entry in history}.values())
    available = len(inputs) if retry else max(len(inputs) // 2, 1)
    return [Case(input) for input in Random("held apart").sample(inputs, min(available, DEFAULT_CASE_COUNT))]


def _without_attempts_at(cases: Sequence[Case], history: Sequence[Entry]) -> list[Entry]:
    tested_inputs = {normalise_text(case.input) for case in cases}
    return [entry for entry in history if normalise_text(entry.input) not in tested_inputs]

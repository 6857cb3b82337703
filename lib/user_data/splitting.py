"""This module splits a user's cases for a search: some to search on, some to confirm on, and some to build a history.

The search looks for the best memory. The winner is confirmed on inputs that the search never saw, so that its lift
(its gain in accuracy over having no memory) is not inflated by having been chosen.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from random import Random
from typing import NamedTuple

from ..errors import BadInput
from ..memory.words import normalise_text
from ..task import Case
from .allocation import assign_cases
from .plans import MAX_STORED_ATTEMPTS

MIN_SEARCH_CASES = 40  # different inputs, in the search and the confirmation together
FREQUENT_SHARE = 0.05  # an input with more than this share of the rows matters too much to be assigned by luck


class CaseSplit(NamedTuple):
    """A CaseSplit holds the cases for each part of a search. No input is in both the search and the confirmation."""

    search: list[Case]
    confirmation: list[Case]
    history: list[Case]  # the agent answers these, in this order, to build its history


def split_cases(cases: Sequence[Case], max_tested: int, needs_history: bool, dated: bool) -> CaseSplit:
    """Split the cases, and test up to `max_tested` of them. If a history must be built, test at most half.

    If they are `dated`, the cases must be in time order, and the latest ones are tested.
    """
    if needs_history:
        tested_count = min(max_tested, len(cases) // 2)
        history_count = min(2 * tested_count, MAX_STORED_ATTEMPTS)
    else:
        tested_count = min(max_tested, len(cases))
        history_count = 0
    if dated:
        search, confirmation = _split_by_time(list(cases[len(cases) - tested_count :]))
        Random("rounds").shuffle(search)
        # The history includes the tested cases, since each of them is in the past of the later ones. The pipeline
        # hides from each case the attempts that aren't earlier than it.
        history = list(cases[-tested_count - history_count :]) if needs_history else []
    else:
        shuffled = Random("search").sample(cases, len(cases))
        # This only shuffles them again, as the cases of a single seed. Saved results depend on that order.
        tested = assign_cases(shuffled[:tested_count], [0], tested_count)[0]
        search, confirmation = _split_by_input(tested)
        history = shuffled[tested_count : tested_count + history_count]
    _check_enough_cases(search, confirmation, len(cases))
    return CaseSplit(search, confirmation, history)


def _check_enough_cases(search: list[Case], confirmation: list[Case], total: int) -> None:
    to_search, to_confirm = len(_inputs(search)), len(_inputs(confirmation))
    if to_search + to_confirm < MIN_SEARCH_CASES or min(to_search, to_confirm) < MIN_SEARCH_CASES // 4:
        raise BadInput(
            f"A search needs {MIN_SEARCH_CASES} different cases to test on, besides those that build the history. Your "
            f"{total:,} cases leave {to_search} to search on and {to_confirm} to confirm on. Give more cases: a few "
            "hundred can show a lift of ten points."
        )


def _inputs(cases: list[Case]) -> set[str]:
    return {normalise_text(case.input) for case in cases}


def _split_by_time(tested: list[Case]) -> tuple[list[Case], list[Case]]:
    """Confirm on the later half. Search on the earlier half, without the inputs that come again in the later one."""
    middle = len(tested) // 2
    earlier, later = tested[:middle], tested[middle:]
    later_inputs = _inputs(later)
    return [case for case in earlier if normalise_text(case.input) not in later_inputs], later


def _split_by_input(tested: list[Case]) -> tuple[list[Case], list[Case]]:
    """Send each input, with all its repeats, to one side. Inputs that come equally often are divided evenly.

    Very frequent inputs all go to the confirmation, with half of their rows, so that each keeps its real share there.
    """
    positions_of_input = defaultdict(list)
    for position, case in enumerate(tested):
        positions_of_input[normalise_text(case.input)].append(position)
    inputs_by_count = defaultdict(list)
    for positions in positions_of_input.values():
        inputs_by_count[len(positions)].append(positions)

    search: list[int] = []
    confirmation: list[int] = []
    for count, inputs in sorted(inputs_by_count.items(), reverse=True):
        if count > max(FREQUENT_SHARE * len(tested), 2):
            confirmation += chain.from_iterable(positions[::2] for positions in inputs)
            continue
        to_search, odd_one = divmod(len(inputs), 2)
        if len(search) < len(confirmation):
            to_search += odd_one
        search += chain.from_iterable(inputs[:to_search])
        confirmation += chain.from_iterable(inputs[to_search:])
    return [tested[position] for position in sorted(search)], [tested[position] for position in sorted(confirmation)]

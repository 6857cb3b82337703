"""Splits a user's cases for a search: some to search on, others to confirm on, and the rest to make a history from."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from random import Random
from typing import NamedTuple

from ..errors import BadInput
from ..memory.words import folded
from ..task import Case
from .cases import hands
from .plans import MOST_STORED

FEWEST_CASES = 40  # different ones
STOCK = 0.05  # a question with this share of all rows is too weighty to be left to the luck of the split


class Split(NamedTuple):
    """A case that is repeated stands here as often as it came, and always on one side."""

    search: list[Case]
    confirmation: list[Case]
    history: list[Case]  # in the order in which the agent is to meet them


def split(cases: Sequence[Case], most: int, needs_history: bool, dated: bool) -> Split:
    """Tests up to `most` of the cases, or if it `needs_history` up to half."""
    n = min(most, len(cases) // 2 if needs_history else len(cases))
    earlier = min(2 * n, MOST_STORED) if needs_history else 0
    if dated:  # the agent meets the tested cases too, since each is in the past of the later ones
        tested, history = list(cases[len(cases) - n :]), list(cases[-n - earlier :]) if needs_history else []
        search, confirmation = _by_time(tested)
        Random("rounds").shuffle(search)
    else:
        shuffled = Random("search").sample(cases, len(cases))
        tested, history = shuffled[:n], shuffled[n : n + earlier]
        search, confirmation = _by_question(hands(tested, [0], n)[0])
    different = [len({folded(case.input) for case in side}) for side in (search, confirmation)]
    if sum(different) < FEWEST_CASES or min(different) < FEWEST_CASES // 4:
        raise BadInput(
            f"A search needs {FEWEST_CASES} different cases to test on, besides those of the history, but these "
            f"{len(cases):,} leave {different[0]} to search on and {different[1]} to confirm on. Give more; a few "
            "hundred can show a lift of ten points."
        )
    return Split(search, confirmation, history)


def _by_time(tested: list[Case]) -> tuple[list[Case], list[Case]]:
    latest = tested[len(tested) // 2 :]
    confirmed = {folded(case.input) for case in latest}
    return [case for case in tested[: len(tested) // 2] if folded(case.input) not in confirmed], latest


def _by_question(tested: list[Case]) -> tuple[list[Case], list[Case]]:
    """Of the questions that come equally often, half go to each side.

    Stock questions are all confirmed, with half of their rows, so each keeps its share of the confirmation.
    """
    rows, by_count = defaultdict(list), defaultdict(list)
    for place, case in enumerate(tested):
        rows[folded(case.input)].append(place)
    for places in rows.values():
        by_count[len(places)].append(places)
    search, confirmation = list[int](), list[int]()
    for count, questions in sorted(by_count.items(), reverse=True):
        if count > max(STOCK * len(tested), 2):
            confirmation += chain.from_iterable(places[::2] for places in questions)
        else:
            half = (len(questions) + (len(search) < len(confirmation))) // 2
            search += chain.from_iterable(questions[:half])
            confirmation += chain.from_iterable(questions[half:])
    return [tested[place] for place in sorted(search)], [tested[place] for place in sorted(confirmation)]

"""These functions assign a user's cases to seeds. Seeds are independent only while they share no case.

Saved results depend on every random draw here, including the strings that seed them.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import cycle, islice
from math import ceil
from random import Random
from typing import NamedTuple

from ..conversions import to_text
from ..task import Case

# A small memory that was spread over many categories would teach nothing. The built-in routing task also has four.
CATEGORIES_PER_SEED = 4


def assign_cases(cases: Sequence[Case], seeds: Sequence[int], n: int) -> dict[int, list[Case]]:
    """Give each seed n random cases. No case is used a second time until all have been used once."""
    by_seed = {}
    queue: list[Case] = []
    start = 0  # the cases before this position have been assigned
    for seed in seeds:
        while len(queue) - start < n:
            left_over = queue[start:]
            queue = left_over + Random(f"cases-{seed}-{len(left_over)}").sample(cases, len(cases))
            start = 0
        by_seed[seed] = queue[start : start + n]
        start += n
    return by_seed


def sample_distinct(cases: Sequence[Case], n: int) -> list[Case]:
    """Return up to n cases with different inputs, taken from all parts of the list."""
    step = max(len(cases) // (4 * n), 1)  # a long list is thinned to about four times the sample
    distinct = list({to_text(case.input): case for case in cases[::step]}.values())
    return Random("sample").sample(distinct, min(n, len(distinct)))


class RowPool:
    """A RowPool hands out each category's rows in order, and starts again from the first when they run out."""

    def __init__(self, rows: dict[str, list[Case]]) -> None:
        self.rows = rows  # by category
        self._taken = Counter[str]()

    def unused(self, category: str) -> int:
        """Return how many rows of this category have never been handed out. It is negative once rows are reused."""
        return len(self.rows[category]) - self._taken[category]

    def take(self, categories: Sequence[str], n: int) -> list[Case]:
        """Return n rows, taken from these categories in turn."""
        taken = []
        for category in islice(cycle(categories), n):
            rows = self.rows[category]
            taken.append(rows[self._taken[category] % len(rows)])
            self._taken[category] += 1
        return taken


class Demand(NamedTuple):
    """A Demand says how many rows each seed needs from one pool."""

    pool: RowPool
    rows: int


class Allocation(NamedTuple):
    """An Allocation holds the rows that each seed was given."""

    by_seed: dict[int, list[list[Case]]]  # a list of rows for each Demand
    independent_seeds: int  # how many seeds were served before any row had to be reused


def assign_rows(seeds: Sequence[int], demands: Sequence[Demand]) -> Allocation:
    """Give each seed a few random categories, and meet every demand with rows of those categories."""
    all_categories = sorted(demands[0].pool.rows)
    usual_count = min(CATEGORIES_PER_SEED, len(all_categories))
    by_seed: dict[int, list[list[Case]]] = {}
    independent_seeds = 0
    any_reused = False
    for seed in seeds:
        rng = Random(f"categories-{seed}")
        categories = _categories_with_unused_rows(all_categories, usual_count, demands, rng)
        if categories is None:
            categories = rng.sample(all_categories, usual_count)
            any_reused = True
        if not any_reused:
            independent_seeds += 1
        by_seed[seed] = [demand.pool.take(categories, demand.rows) for demand in demands]
    return Allocation(by_seed, independent_seeds)


def _categories_with_unused_rows(
    categories: list[str], most: int, demands: Sequence[Demand], rng: Random
) -> list[str] | None:
    """Sample as many categories as can meet the demands without reusing a row, from `most` down to two."""
    for count in range(most, 1, -1):
        available = [
            category
            for category in categories
            if all(demand.pool.unused(category) >= ceil(demand.rows / count) for demand in demands)
        ]
        if len(available) >= count:
            return rng.sample(available, count)
    return None

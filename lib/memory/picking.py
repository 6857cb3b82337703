"""These functions choose the attempts that a case is shown.

Each `pick_` function takes an array with one rank for each attempt, oldest first, and returns the chosen attempts'
positions in that array. A rank is a score, where higher is better. It is usually the attempt's similarity to the case.
"""

from zlib import crc32

import numpy as np
from numpy.typing import NDArray

Positions = NDArray[np.intp]
Ranks = NDArray[np.int64] | NDArray[np.float64]


def pick_highest(ranks: Ranks, size: int, rewind: float = 0) -> Positions:
    """Return the positions of the `size` highest ranks, with the very highest last.

    Among tied attempts the newest win. `rewind`, from 0 to 1, moves that choice back in time: at 0.5 the winners come
    from the middle of the tied attempts, and at 1 they are the oldest.
    """
    positions = np.arange(len(ranks))
    if len(ranks) > size:
        cutoff = np.partition(ranks, -size)[-size]
        above = np.flatnonzero(ranks > cutoff)
        tied = np.flatnonzero(ranks == cutoff)
        still_needed = size - len(above)
        end = len(tied) - round(rewind * (len(tied) - still_needed))
        positions = np.concatenate([tied[end - still_needed : end], above])
    return positions[np.argsort(ranks[positions], kind="stable")]


def pick_contrasting(ranks: Ranks, grades: NDArray[np.float64], size: int) -> Positions:
    """Pick the highest-ranked success and failure, fill up with the highest of the rest, and return them oldest first.

    Here a success is a grade above the midpoint of the grades that occur, and a failure is one below it. Flipping the
    reward labels swaps the two sides, so the same attempts are picked under true and flipped labels.
    """
    rated = grades[~np.isnan(grades)]
    best_of_each_side = []
    if len(rated):
        above_midpoint = np.round(grades - (rated.min() + rated.max()) / 2, 9)  # float error mustn't pick a side
        for side in (np.flatnonzero(above_midpoint > 0), np.flatnonzero(above_midpoint < 0)):
            if len(side):
                best_of_each_side.append(side[ranks[side].argmax()])
    best_of_each_side.sort(key=lambda position: -ranks[position])
    highest_first = pick_highest(ranks, size)[::-1]
    by_priority = list(dict.fromkeys([*best_of_each_side, *highest_first]))
    return np.sort(np.array(by_priority[:size], np.intp))


def random_ranks(query: str, count: int) -> NDArray[np.float64]:
    """Return `count` random numbers from 0 to 1. The same query always gives the same numbers."""
    return np.random.default_rng(crc32(query.encode(errors="replace"))).random(count)

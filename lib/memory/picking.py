"""Picks the attempts that a case is shown. Each function takes a number an attempt, oldest first, and gives places."""

from zlib import crc32

import numpy as np
from numpy.typing import NDArray

Places = NDArray[np.intp]
Ranks = NDArray[np.int64] | NDArray[np.float64]


def highest(ranks: Ranks, size: int, earlier: float = 0) -> Places:
    """Picks the `size` highest, and puts the very highest last. Among equals the newest wins.

    With `earlier`, from 0 to 1, it takes those equals that were the newest so far back in the history.
    """
    places = np.arange(len(ranks))
    if len(ranks) > size:
        lowest = np.partition(ranks, -size)[-size]
        above, equals = np.flatnonzero(ranks > lowest), np.flatnonzero(ranks == lowest)
        wanted = size - len(above)
        end = len(equals) - round(earlier * (len(equals) - wanted))
        places = np.concatenate([equals[end - wanted : end], above])
    return places[np.argsort(ranks[places], kind="stable")]


def contrasting(ranks: Ranks, merits: NDArray[np.float64], size: int) -> Places:
    """Picks the highest success, the highest failure and then the highest of the rest, in their own order.

    Success and failure are the two sides of the rewards that occur, so a flip picks the very same attempts.
    """
    rated = merits[~np.isnan(merits)]
    leads = np.round(merits - (rated.min() + rated.max()) / 2, 9) if len(rated) else merits
    sides = np.flatnonzero(leads > 0), np.flatnonzero(leads < 0)
    firsts = sorted((side[ranks[side].argmax()] for side in sides if len(side)), key=lambda place: -ranks[place])
    wanted = list(dict.fromkeys([*firsts, *highest(ranks, size)[::-1]]))
    return np.sort(np.array(wanted[:size], np.intp))


def luck(written: str, attempts: int) -> NDArray[np.float64]:
    """Draws a number from 0 to 1 for each attempt. The same text always draws the same ones."""
    return np.random.default_rng(crc32(written.encode(errors="replace"))).random(attempts)

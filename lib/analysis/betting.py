"""This module computes a 95% interval that stays valid when it is checked after every seed.

The method is Waudby-Smith and Ramdas's. To test whether the mean exceeds m, a gambler stakes part of their wealth on
each next value being above m. If the mean doesn't exceed m, the wealth is unlikely ever to grow fortyfold, whatever the
distribution of the values. Values and means lie from -1 to 1.
"""

from collections.abc import Sequence

import numpy as np

from ..stats import Floats

STAKES = np.array([1, 0.75, 0.55, 0.4, 0.2])  # the wealth is averaged over gamblers who stake these shares
DECISIVE_WEALTH = 40  # luck reaches this with a probability of at most 2.5%, on each side of the interval
BISECTION_STEPS = 24


def is_settled(differences: Sequence[float], margin: float) -> bool:
    """Return whether the interval of the mean excludes 0, or lies within `margin` points of 0."""
    values = np.array(differences, dtype=float)
    if _mean_exceeds(values, 0) or _mean_exceeds(-values, 0):
        return True
    return _mean_exceeds(values, -margin / 100) and _mean_exceeds(-values, -margin / 100)


def betting_interval(values: Floats) -> tuple[float, float]:
    """Return the lowest and the highest mean that the values, taken in order, never ruled out.

    In a rare run every mean is ruled out at some point. The two bounds then cross, and are returned in sorted order.
    """
    low, high = sorted((_lower_bound(values), -_lower_bound(-values)))
    return low, high


def _lower_bound(values: Floats) -> float:
    ruled_out, possible = -1.0, 1.0
    for _ in range(BISECTION_STEPS):
        middle = (ruled_out + possible) / 2
        if _mean_exceeds(values, middle):
            ruled_out = middle
        else:
            possible = middle
    return ruled_out


def _mean_exceeds(values: Floats, threshold: float) -> bool:
    """Return whether betting on values above `threshold` reached the decisive wealth at any point."""
    with np.errstate(over="ignore", invalid="ignore"):  # wealth can overflow, but only long after it was decisive
        growth = 1 - STAKES + np.outer((1 + values) / (1 + threshold), STAKES)
        wealth = np.cumprod(growth, axis=0).mean(axis=1)
    return bool((wealth >= DECISIVE_WEALTH).any())

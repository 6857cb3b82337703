"""An interval that may be looked at after every seed. The idea is Waudby-Smith and Ramdas's.

To test whether the mean exceeds m, stake part of one's wealth on each next value beating m. If it doesn't, wealth is
unlikely ever to grow fortyfold, whatever the shape of the values. Values and means lie from -1 to 1.
"""

from collections.abc import Sequence

import numpy as np

from ..stats import Floats

STAKES = np.array([1, 0.75, 0.55, 0.4, 0.2])
ENOUGH = 40  # 2.5% a side
HALVINGS = 24


def settled(differences: Sequence[float], margin: float) -> bool:
    """Whether the interval has excluded 0, or lies inside the margin."""
    ahead = np.array(differences, dtype=float)
    if _exceeds(ahead, 0) or _exceeds(-ahead, 0):
        return True
    return _exceeds(ahead, -margin / 100) and _exceeds(-ahead, -margin / 100)


def interval(values: Floats) -> tuple[float, float]:
    """The means that were never ruled out. In the rare run that rules out all, those between the two ends."""
    low, high = sorted((_lowest(values), -_lowest(-values)))
    return low, high


def _lowest(values: Floats) -> float:
    ruled_out, standing = -1.0, 1.0
    for _ in range(HALVINGS):
        mean = (ruled_out + standing) / 2
        ruled_out, standing = (mean, standing) if _exceeds(values, mean) else (ruled_out, mean)
    return ruled_out


def _exceeds(values: Floats, mean: float) -> bool:
    with np.errstate(over="ignore", invalid="ignore"):  # wealth may pass all bounds, long after it was enough
        wealth = np.cumprod(1 - STAKES + np.outer((1 + values) / (1 + mean), STAKES), axis=0).mean(axis=1)
    return bool((wealth >= ENOUGH).any())

"""A betting test, which may be looked at after every seed. The idea is Waudby-Smith and Ramdas's."""

from collections.abc import Sequence

import numpy as np

STAKES = np.array([1, 0.7, 0.4, 0.2, 0.1])
ENOUGH = 40  # 2.5% a side


def settled(differences: Sequence[float], margin: float) -> bool:
    """Whether the interval has excluded 0, or lies inside the margin."""
    d, m = np.array(differences, dtype=float), margin / 100
    return _exceeds(d, 0) or _exceeds(-d, 0) or (_exceeds(d, -m) and _exceeds(-d, -m))


def _exceeds(differences: np.ndarray, mean: float) -> bool:
    wealth = np.cumprod(1 - STAKES + np.outer((1 + differences) / (1 + mean), STAKES), axis=0).mean(axis=1)
    return bool((wealth >= ENOUGH).any())

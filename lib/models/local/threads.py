"""Loads torch so that its threads share a busy machine."""

import os
from typing import Any

from ..extras import require

_WAITING = ("OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "KMP_BLOCKTIME")


def load_torch() -> Any:
    """OpenMP's threads spin while they wait, which on a busy machine starves the very thread that they wait for.

    It reads its settings once, as it starts, so this must be the first import of torch. A user's own setting stands.
    """
    if any(name in os.environ for name in _WAITING):
        return require("torch", "local")
    os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
    try:
        torch = require("torch", "local")
        torch.get_num_threads()  # some runtimes only start when first used
        return torch
    finally:
        del os.environ["OMP_WAIT_POLICY"]

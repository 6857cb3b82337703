"""This module imports torch so that its idle threads sleep, which matters on a machine that is busy with other work."""

import os
from types import ModuleType

from ..extras import require

_WAIT_POLICY_VARIABLES = ("OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "KMP_BLOCKTIME")


def load_torch() -> ModuleType:
    """Import and return torch, with OpenMP's threads set to sleep while they wait, unless the user has set a policy.

    By default they spin, which on a busy machine takes the core from the very thread that they are waiting for. OpenMP
    reads its settings once, when it starts, so this has no effect if torch has already been imported.
    """
    if any(name in os.environ for name in _WAIT_POLICY_VARIABLES):
        return require("torch", "local")
    os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
    try:
        torch = require("torch", "local")
        torch.get_num_threads()  # some OpenMP runtimes start only when they are first used
        return torch
    finally:
        del os.environ["OMP_WAIT_POLICY"]

"""Makes a float32 network faster on a CPU, without changing what it computes."""

import ctypes
import platform
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch


def tune(network: Any) -> None:
    if network.device.type != "cpu":
        return
    _keep_freed_memory()
    if _is_amd() and hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        use_onednn(network)


def use_onednn(network: Any) -> None:
    """torch multiplies with Intel's MKL, which is under half as fast on AMD processors as its other library, oneDNN."""
    for layer in network.modules():
        if type(layer) is torch.nn.Linear and layer.weight.dtype == torch.float32 and "forward" not in vars(layer):
            layer.forward = partial(_linear, layer.weight, layer.bias)  # type: ignore[method-assign]


def _linear(weight: torch.Tensor, bias: torch.Tensor | None, input: torch.Tensor) -> Any:
    return torch.ops.mkldnn._linear_pointwise(input, weight, bias, "none", [], "")


def _is_amd() -> bool:
    with suppress(OSError):
        return "AuthenticAMD" in Path("/proc/cpuinfo").read_text()
    return "AuthenticAMD" in platform.processor()


def _keep_freed_memory() -> None:
    """glibc hands each layer's temporaries back to the system, and faulting them in again costs a tenth of a pass."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, mallopt = -1, -3, ctypes.CDLL(None).mallopt
        mallopt(mmap_threshold, 32 << 20)
        mallopt(trim_threshold, 256 << 20)

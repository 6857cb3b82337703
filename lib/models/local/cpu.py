"""Makes a float32 network faster on a CPU, without changing what it computes."""

import platform
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch


def tune(network: Any) -> None:
    if network.device.type != "cpu":
        return
    # glibc returns blocks larger than any yet freed (up to 32 MiB) to the system, and faulting each layer's
    # temporaries in again costs a tenth of a pass. So free one large block now.
    torch.empty(31 << 20, dtype=torch.uint8)
    if not (_is_amd() and hasattr(torch.ops.mkldnn, "_linear_pointwise")):
        return
    # torch multiplies with MKL, which on some AMD processors is under half as fast as its other library, oneDNN.
    for layer in network.modules():
        if type(layer) is torch.nn.Linear and layer.weight.dtype == torch.float32 and "forward" not in vars(layer):
            layer.forward = partial(_linear, layer.weight, layer.bias)  # type: ignore[method-assign]


def _linear(weight: torch.Tensor, bias: torch.Tensor | None, input: torch.Tensor) -> Any:
    return torch.ops.mkldnn._linear_pointwise(input, weight, bias, "none", [], "")


def _is_amd() -> bool:
    with suppress(OSError):
        return "AuthenticAMD" in Path("/proc/cpuinfo").read_text()
    return "AuthenticAMD" in platform.processor()

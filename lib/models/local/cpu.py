"""This module makes a float32 network faster on a CPU, without changing what it computes.

torch multiplies matrices with Intel's MKL, which on some AMD processors is under half as fast as oneDNN, the other
library that torch ships with. On AMD, the linear layers and large blocks of attention are therefore sent to oneDNN.
"""

import platform
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch

from .network import Network

# Only these layers' weights are converted to oneDNN's layout. Others may be shared with the embedding, or read directly
# by another layer.
_PROJECTIONS = ("q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj")
_TYPICAL_PASS_TOKENS = 512
_MIN_QUERY_ROWS = 64  # with fewer, converting the keys to oneDNN's layout takes longer than it saves


def speed_up(network: Network) -> None:
    """Apply this module's optimisations to a network in place, if it is on the CPU."""
    if network.device.type != "cpu":
        return
    # glibc gives a freed block back to the system if it is larger than any freed before, up to 32 MiB. Getting each
    # layer's temporary tensors from the system again costs a tenth of a pass. Freeing one 31 MiB block prevents that.
    torch.empty(31 * 2**20, dtype=torch.uint8)
    for name, layer in network.named_modules():
        already_patched = "forward" in vars(layer)
        if type(layer) is torch.nn.Linear and _prefers_onednn(layer.weight) and not already_patched:
            if name.rpartition(".")[2] in _PROJECTIONS:
                # Otherwise oneDNN converts the weights at every pass. They replace the originals, to save RAM.
                packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), _TYPICAL_PASS_TOKENS)
                layer.weight = torch.nn.Parameter(packed, requires_grad=False)
            layer.forward = partial(_onednn_linear, layer.weight, layer.bias)  # type: ignore[method-assign]


def onednn_attention_is_faster(query: torch.Tensor) -> bool:
    """Return whether `onednn_attention` beats torch's own kernel for this query. Without AVX-512 it never does."""
    has_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return has_avx512 and query.shape[1] >= _MIN_QUERY_ROWS and _prefers_onednn(query)


def onednn_attention(
    query: torch.Tensor, keys: torch.Tensor, values: torch.Tensor, bias: torch.Tensor, scale: float
) -> torch.Tensor:
    """Compute scaled dot-product attention with oneDNN.

    `query` and the result have the shape (heads, rows, head size), and `keys` and `values` have (heads, columns, head
    size). `bias` is an additive mask of shape (rows, columns).
    """
    scores = _multiply_by_head((query.transpose(0, 1) * scale).contiguous(), keys)  # (rows, heads, columns)
    weights = scores.add_(bias[:, None]).softmax(-1)
    return _multiply_by_head(weights, values.transpose(1, 2)).transpose(0, 1)


def _multiply_by_head(rows: torch.Tensor, matrices: torch.Tensor) -> torch.Tensor:
    """Multiply (rows, heads, n) by (heads, m, n), head by head, to give (rows, heads, m).

    It is written as a grouped 1x1 convolution, because that is the only batched product that torch passes to oneDNN.
    """
    count, heads, size = rows.shape
    image = rows.reshape(1, count, 1, heads * size).permute(0, 3, 1, 2)
    product = torch.mkldnn_convolution(image, matrices.reshape(-1, size, 1, 1), None, (0, 0), (1, 1), (1, 1), heads)
    return product.permute(0, 2, 3, 1).reshape(count, heads, -1)


def _onednn_linear(weight: torch.Tensor, bias: torch.Tensor | None, input: torch.Tensor) -> Any:
    return torch.ops.mkldnn._linear_pointwise(input, weight, bias, "none", [], "")


def _prefers_onednn(tensor: torch.Tensor) -> bool:
    """Return whether products with this tensor should go to oneDNN."""
    is_cpu_float32 = tensor.device.type == "cpu" and tensor.dtype == torch.float32
    return is_cpu_float32 and _is_amd() and hasattr(torch.ops.mkldnn, "_linear_pointwise")


@cache
def _is_amd() -> bool:
    with suppress(OSError):
        return "AuthenticAMD" in Path("/proc/cpuinfo").read_text()
    return "AuthenticAMD" in platform.processor()

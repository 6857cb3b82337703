"""Makes a float32 network faster on a CPU, without changing what it computes."""

import platform
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch

# Only these are packed. Others may share their weights with the embedding, or have them read by another layer.
_PROJECTIONS = ("q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj")
_USUAL_PASS = 512  # tokens
_FEWEST_QUERIES = 64  # for fewer, laying out the keys for oneDNN takes longer than it saves


def tune(network: Any) -> None:
    if network.device.type != "cpu":
        return
    # glibc returns blocks larger than any yet freed (up to 32 MiB) to the system, and faulting each layer's
    # temporaries in again costs a tenth of a pass. So free one large block now.
    torch.empty(31 << 20, dtype=torch.uint8)
    for name, layer in network.named_modules():
        if type(layer) is torch.nn.Linear and _prefers_onednn(layer.weight) and "forward" not in vars(layer):
            if name.rpartition(".")[2] in _PROJECTIONS:
                # Else oneDNN lays the weights out anew at each pass. They replace the plain ones, to take no more room.
                packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), _USUAL_PASS)
                layer.weight = torch.nn.Parameter(packed, requires_grad=False)
            layer.forward = partial(_linear, layer.weight, layer.bias)  # type: ignore[method-assign]


def _prefers_onednn(tensor: torch.Tensor) -> bool:
    """torch multiplies with MKL, which on some AMD processors is under half as fast as its other library, oneDNN."""
    suits = tensor.device.type == "cpu" and tensor.dtype == torch.float32
    return suits and _is_amd() and hasattr(torch.ops.mkldnn, "_linear_pointwise")


def attends_faster(query: torch.Tensor) -> bool:
    """Whether `attention` beats torch's own kernel here. Without AVX-512 it never does."""
    wide = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return wide and query.shape[1] >= _FEWEST_QUERIES and _prefers_onednn(query)


def attention(
    query: torch.Tensor, keys: torch.Tensor, values: torch.Tensor, bias: torch.Tensor, scale: float
) -> torch.Tensor:
    """Scaled dot-product attention through oneDNN. The tensors are (heads, tokens, head size), and `bias` is a mask."""
    scores = _by_head((query.transpose(0, 1) * scale).contiguous(), keys)
    weights = scores.add_(bias[:, None]).softmax(-1)
    return _by_head(weights, values.transpose(1, 2)).transpose(0, 1)


def _by_head(rows: torch.Tensor, matrices: torch.Tensor) -> torch.Tensor:
    """(rows, heads, n) times (heads, m, n) gives (rows, heads, m).

    It is written as a grouped convolution, which is the only batch of products that torch gives to oneDNN.
    """
    count, heads, size = rows.shape
    image = rows.reshape(1, count, 1, heads * size).permute(0, 3, 1, 2)
    product = torch.mkldnn_convolution(image, matrices.reshape(-1, size, 1, 1), None, (0, 0), (1, 1), (1, 1), heads)
    return product.permute(0, 2, 3, 1).reshape(count, heads, -1)


def _linear(weight: torch.Tensor, bias: torch.Tensor | None, input: torch.Tensor) -> Any:
    return torch.ops.mkldnn._linear_pointwise(input, weight, bias, "none", [], "")


@cache
def _is_amd() -> bool:
    with suppress(OSError):
        return "AuthenticAMD" in Path("/proc/cpuinfo").read_text()
    return "AuthenticAMD" in platform.processor()

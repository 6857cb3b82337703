"""What is changed for the length of one forward pass, and put back after it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.nn.attention import SDPBackend

# Not cuDNN, which plans anew for each shape: that can take half a second, and hardly any two passes have the same.
KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


@contextmanager
def last_layer_only_at(network: Any, rows: torch.Tensor, tokens: int) -> Iterator[None]:
    """No other token sees what the last feed-forward block gives, so it is only needed where logits are read."""
    layers = getattr(network.base_model, "layers", None)
    block: Any = getattr(layers[-1], "mlp", None) if layers else None
    if not hasattr(block, "down_proj"):  # a mixture of experts, or a layout that we don't know
        yield
        return

    def narrow(_: Any, inputs: tuple[torch.Tensor]) -> torch.Tensor:
        return inputs[0][:, rows]

    def widen(_: Any, __: Any, output: torch.Tensor) -> torch.Tensor:
        return output.new_zeros(1, tokens, output.shape[2]).index_copy_(1, rows, output)

    with block.register_forward_pre_hook(narrow), block.register_forward_hook(widen):
        yield

"""Attention over a prefix tree: each token sees its ancestors, wherever their keys and values are kept.

The linear layers run over all new tokens at once. Attention runs in blocks of related tokens, because one mask
over unrelated prompts would spend most of its time on pairs that can't see each other.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from . import cpu
from .tree import Node

NAME = "rewardflip_tree"
# Not cuDNN, which plans anew for each shape: that can take half a second, and hardly any two passes have the same.
KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
# Masked-out pairs worth computing to save a block's overhead, which on a GPU is several kernel launches.
TOLERATED_PAIRS = {"cpu": 5_000, "gpu": 60_000}
# On a CPU a long run is cut into blocks, whose scores then fit the processor's cache and leave out later tokens.
LONGEST_RUN = {"cpu": 96, "gpu": 4096}


class Pool:
    """Keys and values by layer, as (heads, slots, head size)."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.layers: dict[int, list[torch.Tensor]] = {}

    def write(self, layer: int, slots: torch.Tensor, *states: torch.Tensor) -> list[torch.Tensor]:
        if layer not in self.layers:
            self.layers[layer] = [new.new_empty(new.shape[0], self.capacity, new.shape[2]) for new in states]
        return [kept.index_copy_(1, slots, new) for kept, new in zip(self.layers[layer], states, strict=True)]


@dataclass
class Block:
    rows: slice
    columns: torch.Tensor
    visible: torch.Tensor
    bias: torch.Tensor | None = None

    def mask(self, groups: int, dtype: torch.dtype) -> torch.Tensor:
        if self.bias is None:  # built once, used by every layer
            bias = torch.zeros_like(self.visible, dtype=dtype).masked_fill_(~self.visible, -torch.inf)
            self.bias = bias.repeat(groups, 1)
        return self.bias


class Layout:
    """One forward pass: where its tokens' keys and values go, and who sees whom."""

    def __init__(self, nodes: Sequence[Node], pool: Pool, device: torch.device) -> None:
        self.pool, self.blocks = pool, list[Block]()
        self.slots = torch.tensor([node.slot for node in nodes], device=device)
        kind = "cpu" if device.type == "cpu" else "gpu"
        members: list[tuple[list[int], int]] = []
        columns: set[int] = set()
        rows = 0
        # A run is a stretch of tokens of which each follows the one before.
        starts = [0]
        for i in range(1, len(nodes)):
            if nodes[i].parent is not nodes[i - 1] or i - starts[-1] == LONGEST_RUN[kind]:
                starts.append(i)
        for start, end in pairwise([*starts, len(nodes)]):
            slots, new = [node.slot for node in nodes[end - 1].lineage()][::-1], end - start
            shared = len(columns.intersection(slots))
            if rows * (len(slots) - shared) + new * (len(columns) - shared) > TOLERATED_PAIRS[kind]:
                self._add(members, columns)
                members, columns, rows = [], set(), 0
            members.append((slots, new))
            columns.update(slots)
            rows += new
        self._add(members, columns)

    def _add(self, runs: list[tuple[list[int], int]], slots: set[int]) -> None:
        columns = np.array(sorted(slots))
        # CUDA's memory-efficient kernel wants a mask whose rows are a multiple of 16 long.
        padded = np.pad(columns, (0, -len(columns) % 16), mode="edge")
        visible = np.zeros((sum(new for _, new in runs), len(padded)), dtype=bool)
        row = 0
        for path, new in runs:
            visible[row : row + new, np.searchsorted(columns, path)] = np.tri(new, len(path), len(path) - new, bool)
            row += new
        start = self.blocks[-1].rows.stop if self.blocks else 0
        tensors = (torch.from_numpy(array).to(self.slots.device) for array in (padded, visible))
        self.blocks.append(Block(slice(start, start + row), *tensors))


def attend(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: object = None,
    *,
    tree_layout: Layout,
    scaling: float | None = None,
    **options: Any,
) -> tuple[torch.Tensor, None]:
    if unserved := [name for name in ("sliding_window", "softcap", "s_aux") if options.get(name) is not None]:
        raise NotImplementedError(f"attention with {unserved[0]}")
    keys, values = tree_layout.pool.write(module.layer_idx, tree_layout.slots, key[0], value[0])
    heads, tokens, size = query.shape[1:]
    groups = heads // len(keys)
    output = query.new_empty(tokens, heads, values.shape[2])
    for block in tree_layout.blocks:
        # Query heads that share keys become extra rows. That copies no keys, and on a T4, which has no fused
        # kernel for grouped heads, it keeps the memory-efficient one.
        mixed = _attention(
            query[0, :, block.rows].reshape(len(keys), -1, size),
            keys.index_select(1, block.columns),
            values.index_select(1, block.columns),
            block.mask(groups, query.dtype),
            size**-0.5 if scaling is None else scaling,
        )
        output[block.rows] = mixed.reshape(heads, -1, values.shape[2]).transpose(0, 1)
    return output[None], None


def _attention(
    query: torch.Tensor, keys: torch.Tensor, values: torch.Tensor, bias: torch.Tensor, scale: float
) -> torch.Tensor:
    if cpu.attends_faster(query):
        return cpu.attention(query, keys, values, bias, scale)
    return scaled_dot_product_attention(query[None], keys[None], values[None], bias[None, None], scale=scale)[0]


def give_to(network: Any) -> None:
    from transformers import AttentionInterface  # only now: it takes seconds, and a quote needs no network

    AttentionInterface.register(NAME, attend)
    network.set_attn_implementation(NAME)


@torch.inference_mode()
@sdpa_kernel(KERNELS)
def forward(network: Any, nodes: Sequence[Node], wanted: Collection[Node], pool: Pool) -> dict[Node, torch.Tensor]:
    """One pass over these tokens. Gives the logits after those that are wanted."""
    rows, device = [i for i, node in enumerate(nodes) if node in wanted], network.device
    output = network(
        input_ids=torch.tensor([[node.token for node in nodes]], device=device),
        position_ids=torch.tensor([[node.depth for node in nodes]], device=device),
        logits_to_keep=torch.tensor(rows or [0], device=device),
        use_cache=False,
        tree_layout=Layout(nodes, pool, device),
    )
    return {nodes[i]: logits for i, logits in zip(rows, output.logits[0], strict=False)}

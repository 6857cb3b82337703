"""Attention over a prefix tree: each token sees its ancestors, wherever their keys and values are kept.

The linear layers run over all new tokens at once. Attention runs in blocks of related tokens, because one mask
over unrelated prompts would spend most of its time on pairs that can't see each other.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

NAME = "rewardflip_tree"
# Masked-out pairs worth computing to save a block's overhead, which on a GPU is several kernel launches.
TOLERATED_PAIRS = {"cpu": 5_000, "gpu": 60_000}


class Run(NamedTuple):
    """A stretch of tokens to compute: the last `new` of the path through these slots."""

    slots: list[int]
    new: int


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
            self.bias = bias.repeat(groups, 1)[None, None]
        return self.bias


@dataclass
class Layout:
    """One forward pass: where its tokens' keys and values go, and who sees whom."""

    pool: Pool
    slots: torch.Tensor
    blocks: list[Block] = field(default_factory=list)

    @classmethod
    def of(cls, runs: Sequence[Run], pool: Pool, device: torch.device) -> "Layout":
        layout = cls(pool, torch.tensor([slot for run in runs for slot in run.slots[-run.new :]], device=device))
        tolerated = TOLERATED_PAIRS["cpu" if device.type == "cpu" else "gpu"]
        members: list[Run] = []
        columns: set[int] = set()
        rows = 0
        for run in runs:
            shared = len(columns.intersection(run.slots))
            if rows * (len(run.slots) - shared) + run.new * (len(columns) - shared) > tolerated:
                layout._add(members, columns, device)
                members, columns, rows = [], set(), 0
            members.append(run)
            columns.update(run.slots)
            rows += run.new
        layout._add(members, columns, device)
        return layout

    def _add(self, runs: list[Run], slots: set[int], device: torch.device) -> None:
        columns = np.array(sorted(slots))
        # CUDA's memory-efficient kernel wants a mask whose rows are a multiple of 16 long.
        padded = np.pad(columns, (0, -len(columns) % 16), mode="edge")
        visible = np.zeros((sum(run.new for run in runs), len(padded)), dtype=bool)
        row = 0
        for path, new in runs:
            visible[row : row + new, np.searchsorted(columns, path)] = np.tri(new, len(path), len(path) - new, bool)
            row += new
        start = self.blocks[-1].rows.stop if self.blocks else 0
        tensors = (torch.from_numpy(array).to(device) for array in (padded, visible))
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
        mixed = scaled_dot_product_attention(
            query[0, :, block.rows].reshape(1, len(keys), -1, size),
            keys.index_select(1, block.columns)[None],
            values.index_select(1, block.columns)[None],
            attn_mask=block.mask(groups, query.dtype),
            scale=scaling,
        )
        output[block.rows] = mixed.reshape(heads, -1, values.shape[2]).transpose(0, 1)
    return output[None], None


AttentionInterface.register(NAME, attend)

"""This module runs a transformers model on nodes of a prefix tree, in place of a batch of whole prompts.

The new nodes of all prompts are laid end to end as one sequence, with a batch size of 1. Each node's depth in the tree
is its position id. The linear layers treat tokens independently, so they need no change. Only attention must know about
the tree, and `tree_attention` replaces it. In each layer, it

1. writes the new tokens' keys and values to their slots in the `KVCache`, and
2. lets each token attend to the slots of its ancestors, whether they were computed in this pass or an earlier one.

One mask of all new tokens by all slots would be nearly all masked out, since unrelated prompts can't see each other.
So `PassLayout` divides the tokens into blocks that have most of their ancestors in common, and attention is computed
block by block. For the new tokens "red order" and "blue order" after the cached "Route the", one block's mask is:

             Route  the  red  order  blue  order      <- columns: cache slots
    red        x     x    x
    order      x     x    x     x
    blue       x     x                x
    order      x     x                x     x
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from . import cpu
from .network import Network
from .tree import Node

IMPLEMENTATION_NAME = "rewardflip_tree"  # under which `tree_attention` is registered with transformers
# cuDNN is left out because it makes a new plan for each shape. That can take half a second, and shapes rarely repeat.
ATTENTION_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
# A new block has an overhead, which on a GPU is several kernel launches. It costs about as much as computing this
# many (token, slot) pairs that are then masked out.
_MAX_WASTED_PAIRS = {"cpu": 5_000, "gpu": 60_000}
# On a CPU, short segments keep the attention scores in the processor's cache, and skip the tokens that come later.
_MAX_SEGMENT_TOKENS = {"cpu": 96, "gpu": 4096}
_COLUMN_MULTIPLE = 16  # CUDA's memory-efficient kernel needs the mask's width to be a multiple of this


class KVCache:
    """A KVCache holds each layer's keys and values, as two tensors of shape (key-value heads, slots, head size)."""

    def __init__(self, slots: int) -> None:
        self.slots = slots
        self.layers: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}

    def write(
        self, layer: int, slots: torch.Tensor, keys: torch.Tensor, values: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Store new keys and values of shape (key-value heads, tokens, head size). Return the layer's whole cache."""
        if layer not in self.layers:
            self.layers[layer] = (self._allocate_like(keys), self._allocate_like(values))
        all_keys, all_values = self.layers[layer]
        return all_keys.index_copy_(1, slots, keys), all_values.index_copy_(1, slots, values)

    def _allocate_like(self, states: torch.Tensor) -> torch.Tensor:
        return states.new_empty(states.shape[0], self.slots, states.shape[2])


class _Segment(NamedTuple):
    """A _Segment is a stretch of consecutive tokens in a pass, in which each token is the child of the one before."""

    path: list[int]  # the slots of the tokens from the start of the prompt to the end of the segment
    length: int  # the segment's own tokens are the last so many of that path


@dataclass
class AttentionBlock:
    """An AttentionBlock is a range of a pass's tokens whose attention is computed together."""

    rows: slice  # the tokens' positions in the pass
    columns: torch.Tensor  # the slots that any of them attends to
    visible: torch.Tensor  # (rows, columns): True where the slot is the token's own, or an ancestor's
    _bias: torch.Tensor | None = None

    def bias(self, heads_per_key: int, dtype: torch.dtype) -> torch.Tensor:
        """Return the additive mask, of shape (heads_per_key * rows, columns). It is built once, for all layers."""
        if self._bias is None:
            bias = torch.zeros_like(self.visible, dtype=dtype).masked_fill_(~self.visible, -torch.inf)
            self._bias = bias.repeat(heads_per_key, 1)
        return self._bias


class PassLayout:
    """A PassLayout says, for one forward pass, which slot each token is written to and which slots it attends to."""

    def __init__(self, nodes: Sequence[Node], cache: KVCache, device: torch.device) -> None:
        self.cache = cache
        self.slots = torch.tensor([node.slot for node in nodes], device=device)
        self.blocks: list[AttentionBlock] = []

        # Segments join the current block until one has too little in common with it, and then a new block starts.
        device_kind = "cpu" if device.type == "cpu" else "gpu"
        segments: list[_Segment] = []
        columns: set[int] = set()
        rows = 0
        for segment in _split_into_segments(nodes, _MAX_SEGMENT_TOKENS[device_kind]):
            shared = len(columns.intersection(segment.path))
            # The block's tokens can't see the segment's other slots, and the segment's tokens can't see the block's.
            wasted_pairs = rows * (len(segment.path) - shared) + segment.length * (len(columns) - shared)
            if wasted_pairs > _MAX_WASTED_PAIRS[device_kind]:
                self._add_block(segments, columns)
                segments = []
                columns = set()
                rows = 0
            segments.append(segment)
            columns.update(segment.path)
            rows += segment.length
        self._add_block(segments, columns)

    def _add_block(self, segments: list[_Segment], slots: set[int]) -> None:
        """Add a block for these segments, whose paths together hold these slots."""
        columns = np.array(sorted(slots))
        padded_columns = np.pad(columns, (0, -len(columns) % _COLUMN_MULTIPLE), mode="edge")  # the padding stays masked
        visible = np.zeros((sum(segment.length for segment in segments), len(padded_columns)), dtype=bool)
        row = 0
        for path, length in segments:
            # Along its own path, a segment has the usual causal mask: each token sees the path up to itself.
            causal = np.tri(length, len(path), len(path) - length, bool)
            visible[row : row + length, np.searchsorted(columns, path)] = causal
            row += length
        first_row = self.blocks[-1].rows.stop if self.blocks else 0
        device = self.slots.device
        self.blocks.append(
            AttentionBlock(
                rows=slice(first_row, first_row + row),
                columns=torch.from_numpy(padded_columns).to(device),
                visible=torch.from_numpy(visible).to(device),
            )
        )


def _split_into_segments(nodes: Sequence[Node], max_length: int) -> Iterator[_Segment]:
    """Split a pass's nodes wherever one isn't the child of the one before, or a segment would grow too long."""
    start = 0
    for end in range(1, len(nodes) + 1):
        if end == len(nodes) or nodes[end].parent is not nodes[end - 1] or end - start == max_length:
            path = [node.slot for node in nodes[end - 1].path_to_root()]
            path.reverse()
            yield _Segment(path, end - start)
            start = end


def tree_attention(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: object = None,
    *,
    tree_layout: PassLayout,
    scaling: float | None = None,
    **options: Any,
) -> tuple[torch.Tensor, None]:
    """Compute one layer's attention over the tree. transformers calls this in place of its own attention function.

    `query` has the shape (1, heads, tokens, head size), and `key` and `value` have (1, key-value heads, tokens, head
    size), for the tokens of this pass only. The output has the shape (1, tokens, heads, head size).
    """
    for feature in ("sliding_window", "softcap", "s_aux"):
        if options.get(feature) is not None:
            raise NotImplementedError(f"attention with {feature}")
    keys, values = tree_layout.cache.write(module.layer_idx, tree_layout.slots, key[0], value[0])
    heads, tokens, head_size = query.shape[1:]
    kv_heads = len(keys)
    value_size = values.shape[2]
    scale = head_size**-0.5 if scaling is None else scaling

    output = query.new_empty(tokens, heads, value_size)
    for block in tree_layout.blocks:
        # Query heads that share a key-value head are stacked as extra rows: (kv_heads, heads_per_key * rows, size).
        # That copies no keys. It also lets a T4, which has no fused kernel for grouped heads, use its efficient one.
        attended = _attend(
            query[0, :, block.rows].reshape(kv_heads, -1, head_size),
            keys.index_select(1, block.columns),
            values.index_select(1, block.columns),
            block.bias(heads // kv_heads, query.dtype),
            scale,
        )
        output[block.rows] = attended.reshape(heads, -1, value_size).transpose(0, 1)
    return output[None], None


def _attend(
    query: torch.Tensor, keys: torch.Tensor, values: torch.Tensor, bias: torch.Tensor, scale: float
) -> torch.Tensor:
    """Compute scaled dot-product attention with the fastest kernel. The tensors have no batch dimension."""
    if cpu.onednn_attention_is_faster(query):
        return cpu.onednn_attention(query, keys, values, bias, scale)
    return scaled_dot_product_attention(query[None], keys[None], values[None], bias[None, None], scale=scale)[0]


def install(network: Network) -> None:
    """Make the network use `tree_attention`. From then on it can be run only through `forward`."""
    from transformers import AttentionInterface  # this import takes seconds, and a cost estimate doesn't need it

    AttentionInterface.register(IMPLEMENTATION_NAME, tree_attention)
    network.set_attn_implementation(IMPLEMENTATION_NAME)


@torch.inference_mode()
@sdpa_kernel(ATTENTION_KERNELS)
def forward(
    network: Network, nodes: Sequence[Node], wanted: Collection[Node], cache: KVCache
) -> dict[Node, torch.Tensor]:
    """Run one forward pass over `nodes`, and return the next-token logits at those that are `wanted`.

    Each node's ancestors must be among `nodes`, or already in the cache.
    """
    wanted_rows = [row for row, node in enumerate(nodes) if node in wanted]
    device = network.device
    output = network(
        input_ids=torch.tensor([[node.token for node in nodes]], device=device),
        position_ids=torch.tensor([[node.depth for node in nodes]], device=device),
        logits_to_keep=torch.tensor(wanted_rows or [0], device=device),  # the model must return at least one row
        use_cache=False,
        tree_layout=PassLayout(nodes, cache, device),
    )
    return {nodes[row]: logits for row, logits in zip(wanted_rows, output.logits[0], strict=False)}

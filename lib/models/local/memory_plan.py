"""How much of the free memory goes to cached tokens, and how much to one forward pass."""

from typing import Any, NamedTuple

MOST_LOGITS = 128  # positions of one pass whose logits are wanted
HOST_CACHE = 2**30  # bytes; a CPU shares its memory with everything else


class MemoryPlan(NamedTuple):
    capacity: int  # tokens kept
    chunk: int  # tokens in one forward pass

    def bytes(self, config: Any, itemsize: int) -> int:
        """An upper estimate of what the engine needs beside the weights."""
        width = getattr(config, "intermediate_size", None) or 4 * config.hidden_size
        activations = self.chunk * (3 * width * itemsize + 16 * config.hidden_size * 4)
        logits = MOST_LOGITS * config.vocab_size * (itemsize + 4)
        masks = self.chunk * 4096 * config.num_attention_heads // _kv_heads(config) * itemsize
        return int(self.capacity * bytes_per_token(config, itemsize) + activations + logits + masks)

    def halved(self, longest: int) -> "MemoryPlan":
        return MemoryPlan(max(self.capacity // 2, longest), max(self.chunk // 2, 32))


def bytes_per_token(config: Any, itemsize: int) -> int:
    head_size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    return int(2 * config.num_hidden_layers * _kv_heads(config) * head_size * itemsize)


def plan_memory(config: Any, itemsize: int, free: int, longest: int, gpu: bool) -> MemoryPlan:
    """`longest` is the most tokens that one request can need at once."""
    # Beyond these sizes nothing gets faster, so memory stays flat however many seeds there are.
    capacity = 32_768 if gpu else min(16_384, HOST_CACHE // bytes_per_token(config, itemsize))
    plan = MemoryPlan(max(capacity, 2 * longest), 2048 if gpu else 512)
    while plan.bytes(config, itemsize) > 0.85 * free and plan.capacity > longest:
        plan = plan._replace(capacity=max(plan.capacity * 7 // 8, longest))
    return plan._replace(chunk=min(plan.chunk, max(plan.capacity // 4, 32)))


def _kv_heads(config: Any) -> int:
    return int(getattr(config, "num_key_value_heads", None) or config.num_attention_heads)

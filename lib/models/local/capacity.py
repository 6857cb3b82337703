"""How much memory is free, whether a model fits in it, and how the rest goes to cached tokens and to a pass."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import torch

from ...errors import BadInput

MOST_LOGITS = 128  # positions of one pass whose logits are wanted
HOST_CACHE = 2**30  # bytes; a CPU shares its memory with everything else
_QUANTIZED_BYTES = {"8bit": 1.0, "4bit": 0.5625}  # 4-bit weights keep a float32 scale for every 64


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


def free_memory(gpu: bool) -> int:
    if not gpu:
        return min([psutil.virtual_memory().available, *room_in_cgroups()])
    torch.cuda.empty_cache()
    return torch.cuda.mem_get_info()[0]


def room_in_cgroups(root: Path = Path("/")) -> Iterator[int]:
    """What is left under each limit of a container, which the machine's own figures don't show."""
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, path = line.split(":", 2)
        if controllers not in ("", "memory"):
            continue
        limit, used = ("memory.limit_in_bytes", "total_rss") if controllers else ("memory.max", "anon")
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents):
            folder = root / "sys/fs/cgroup" / controllers / group
            with suppress(OSError, ValueError, KeyError):  # this group sets no limit
                usage = dict(entry.split() for entry in (folder / "memory.stat").read_text().splitlines())
                yield int((folder / limit).read_text()) - int(usage[used])


def weight_bytes(skeleton: Any, itemsize: int, quantize: str | None) -> int:
    """Quantizing shrinks the linear layers, except the output layer."""
    total = sum(weight.numel() for weight in skeleton.parameters())
    if not quantize:
        return int(total * itemsize)
    layers = [layer for layer in skeleton.modules() if isinstance(layer, torch.nn.Linear)]
    shrunk = sum(layer.weight.numel() for layer in layers if layer is not skeleton.get_output_embeddings())
    return int((total - shrunk) * itemsize + shrunk * _QUANTIZED_BYTES[quantize])


def needed(skeleton: Any, itemsize: int, quantize: str | None, longest: int) -> int:
    """For its weights and one prompt. `skeleton` is the model without its weights."""
    config = skeleton.config.get_text_config()
    working = MemoryPlan(longest, 32).bytes(config, itemsize) if hasattr(config, "num_attention_heads") else 0
    return weight_bytes(skeleton, itemsize, quantize) + working


def cures(skeleton: Any, options: dict[str, tuple[int, str | None]], longest: int, free: int) -> str:
    """Advises only the settings that fit. Each comes with its item size and its quantization."""
    sizes = {setting: needed(skeleton, *option, longest) for setting, option in options.items()}
    fitting = [f"--set {setting} ({size / 1e9:.1f} GB)" for setting, size in sizes.items() if size <= free]
    return f"Choose {', '.join([*fitting, 'a smaller model'])} or a machine with more memory."


def check_fit(name: str, skeleton: Any, itemsize: int, quantize: str | None, longest: int, gpu: bool) -> None:
    size, free = needed(skeleton, itemsize, quantize, longest), free_memory(gpu)
    smaller = {
        f"dtype={'float16' if gpu else 'bfloat16'}": (2, quantize),
        "quantize=8bit": (itemsize, "8bit"),
        "quantize=4bit": (itemsize, "4bit"),
    }
    if size > free:
        raise BadInput(
            f"{name} needs {size / 1e9:.1f} GB of {'GPU memory' if gpu else 'memory'}, but {free / 1e9:.1f} GB is "
            f"free. {cures(skeleton, smaller, longest, free)}"
        )

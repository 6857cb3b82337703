"""How much memory is free, and whether a model will fit in it."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import torch

from ...errors import BadInput
from .memory_plan import MemoryPlan

_QUANTIZED_BYTES = {"8bit": 1.0, "4bit": 0.5625}  # 4-bit weights keep a float32 scale for every 64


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

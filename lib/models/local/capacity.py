"""This module works out whether a model fits in RAM or GPU memory, and how large its key-value cache can be.

Sizes are in bytes. `itemsize` is the size of one number in the model's dtype: 4 for float32, and 2 for the others.
A `skeleton` is a model built on torch's meta device, which has the shapes of its weights but not their values.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
import torch

from ...errors import BadInput
from .network import Network, NetworkConfig

MAX_LOGIT_ROWS = 128  # the most positions in one forward pass for which logits are computed
_MIN_TOKENS_PER_PASS = 32
_MAX_CPU_CACHE_BYTES = 2**30  # a CPU shares its RAM with everything else on the machine
_USABLE_SHARE = 0.85  # of the free memory
_QUANTIZED_ITEMSIZE = {"8bit": 1.0, "4bit": 0.5625}  # 4-bit weights also keep a float32 scale for every 64 weights


class Precision(NamedTuple):
    """A Precision says how a model's weights are stored."""

    itemsize: int
    quantize: str | None  # "8bit" or "4bit"


class CachePlan(NamedTuple):
    """A CachePlan holds the two sizes that decide how much memory the engine needs, beside the weights."""

    slots: int  # tokens in the key-value cache
    tokens_per_pass: int

    def bytes_needed(self, config: NetworkConfig, itemsize: int) -> int:
        """Return an upper estimate of the memory for the cache and for one forward pass."""
        cache = self.slots * cache_bytes_per_token(config, itemsize)
        mlp_width = getattr(config, "intermediate_size", None) or 4 * config.hidden_size
        # A token needs three tensors of the MLP's width, and is allowed 16 float32 copies of its hidden state.
        activations = self.tokens_per_pass * (3 * mlp_width * itemsize + 16 * config.hidden_size * 4)
        logits = MAX_LOGIT_ROWS * config.vocab_size * (itemsize + 4)  # with a float32 copy
        # A token is taken to attend to 4,096 slots. Its mask is repeated for the heads that share a key-value head.
        masks = self.tokens_per_pass * 4096 * config.num_attention_heads // _kv_heads(config) * itemsize
        return int(cache + activations + logits + masks)

    def halved(self, max_job_tokens: int) -> "CachePlan":
        """Return a plan of half the size, whose cache still holds the largest job."""
        return CachePlan(max(self.slots // 2, max_job_tokens), max(self.tokens_per_pass // 2, _MIN_TOKENS_PER_PASS))


def cache_bytes_per_token(config: NetworkConfig, itemsize: int) -> int:
    """Return the size of one slot: a token's keys and values in every layer."""
    head_size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    return int(2 * config.num_hidden_layers * _kv_heads(config) * head_size * itemsize)


def plan_cache(config: NetworkConfig, itemsize: int, free: int, max_job_tokens: int, gpu: bool) -> CachePlan:
    """Choose the largest useful plan that fits in `free` bytes. Its cache always holds at least the largest job."""
    # Nothing gets faster beyond these sizes, so memory use stays flat however many seeds a run has.
    if gpu:
        slots = 32_768
        tokens_per_pass = 2048
    else:
        slots = min(16_384, _MAX_CPU_CACHE_BYTES // cache_bytes_per_token(config, itemsize))
        tokens_per_pass = 512
    plan = CachePlan(max(slots, 2 * max_job_tokens), tokens_per_pass)
    while plan.bytes_needed(config, itemsize) > _USABLE_SHARE * free and plan.slots > max_job_tokens:
        plan = plan._replace(slots=max(plan.slots * 7 // 8, max_job_tokens))
    quarter_of_cache = max(plan.slots // 4, _MIN_TOKENS_PER_PASS)
    return plan._replace(tokens_per_pass=min(tokens_per_pass, quarter_of_cache))


def _kv_heads(config: NetworkConfig) -> int:
    return int(getattr(config, "num_key_value_heads", None) or config.num_attention_heads)


def free_memory(gpu: bool) -> int:
    """Return the free GPU memory, or else the free RAM."""
    if not gpu:
        return min([psutil.virtual_memory().available, *free_ram_in_cgroups()])
    torch.cuda.empty_cache()
    return torch.cuda.mem_get_info()[0]


def free_ram_in_cgroups(root: Path = Path("/")) -> Iterator[int]:
    """Yield the RAM that is left under each of a container's limits, which the machine's own figures don't show."""
    membership = root / "proc/self/cgroup"
    if not membership.exists():
        return
    for line in membership.read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers == "":  # cgroups version 2
            limit_file, usage_field = "memory.max", "anon"
        elif controllers == "memory":  # version 1
            limit_file, usage_field = "memory.limit_in_bytes", "total_rss"
        else:
            continue
        innermost = Path(path.lstrip("/"))
        for group in (innermost, *innermost.parents):
            folder = root / "sys/fs/cgroup" / controllers / group
            with suppress(OSError, ValueError, KeyError):  # this group sets no limit
                usage = dict(entry.split() for entry in (folder / "memory.stat").read_text().splitlines())
                yield int((folder / limit_file).read_text()) - int(usage[usage_field])


def weight_bytes(skeleton: Network, precision: Precision) -> int:
    """Return the size of the weights. Quantization shrinks every linear layer except the output layer."""
    total = sum(weight.numel() for weight in skeleton.parameters())
    if not precision.quantize:
        return int(total * precision.itemsize)
    linear_layers = [layer for layer in skeleton.modules() if isinstance(layer, torch.nn.Linear)]
    quantized = sum(layer.weight.numel() for layer in linear_layers if layer is not skeleton.get_output_embeddings())
    return int((total - quantized) * precision.itemsize + quantized * _QUANTIZED_ITEMSIZE[precision.quantize])


def _minimum_bytes(skeleton: Network, precision: Precision, max_job_tokens: int) -> int:
    """Return the memory for the weights and for running one job at a time."""
    config = skeleton.config.get_text_config()
    size = weight_bytes(skeleton, precision)
    if hasattr(config, "num_attention_heads"):  # a recurrent model has no key-value cache
        size += CachePlan(max_job_tokens, _MIN_TOKENS_PER_PASS).bytes_needed(config, precision.itemsize)
    return size


def advise_what_fits(skeleton: Network, options: Mapping[str, Precision], max_job_tokens: int, free: int) -> str:
    """Return a sentence that recommends those of the options that would fit. Each key is a value for --set."""
    advice = []
    for setting, precision in options.items():
        size = _minimum_bytes(skeleton, precision, max_job_tokens)
        if size <= free:
            advice.append(f"--set {setting} ({size / 1e9:.1f} GB)")
    advice.append("a smaller model")
    return f"Choose {', '.join(advice)} or a machine with more memory."


def check_fit(name: str, skeleton: Network, precision: Precision, max_job_tokens: int, gpu: bool) -> None:
    """Raise BadInput, with advice, if the model and its largest job won't fit in the free memory."""
    size = _minimum_bytes(skeleton, precision, max_job_tokens)
    free = free_memory(gpu)
    if size <= free:
        return
    half_dtype = "float16" if gpu else "bfloat16"
    smaller_options = {
        f"dtype={half_dtype}": precision._replace(itemsize=2),
        "quantize=8bit": precision._replace(quantize="8bit"),
        "quantize=4bit": precision._replace(quantize="4bit"),
    }
    raise BadInput(
        f"{name} needs {size / 1e9:.1f} GB of {'GPU memory' if gpu else 'RAM'}, but only {free / 1e9:.1f} GB is free. "
        f"{advise_what_fits(skeleton, smaller_options, max_job_tokens, free)}"
    )

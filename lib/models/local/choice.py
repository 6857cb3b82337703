"""Which engine a model gets."""

from collections import deque
from typing import Any

import torch
from torch.nn.attention import sdpa_kernel

from ...common.calls import Reply, Request
from ...common.notices import say
from . import attention
from .engine import Job, PlainEngine, TreeEngine
from .readouts import Readout
from .room import MemoryPlan


def choose_engine(network: Any, plan: MemoryPlan, longest: int) -> TreeEngine | PlainEngine:
    """The tree engine if it reproduces a plain forward pass on this model; else the plain one, with a notice."""
    usual = network.config._attn_implementation
    obstacle = None
    if usual != attention.NAME:  # else it passed on an earlier run
        try:
            obstacle = _obstacle(network.config) or _disagreement(network)
        except (NotImplementedError, TypeError, AttributeError, ValueError, RuntimeError) as error:
            obstacle = f"{type(error).__name__}: {error}"
        finally:  # a check that was interrupted has not been passed
            network.set_attn_implementation(usual)
    if not obstacle:
        network.set_attn_implementation(attention.NAME)
        return TreeEngine(network, plan, longest)
    say(f"This model can't share prefixes ({obstacle}), so it takes the plain, slower path.")
    return PlainEngine(network)


def _obstacle(config: Any) -> str | None:
    """What a short probe would miss, because it only shows on long prompts."""
    kinds = set(getattr(config, "layer_types", None) or ())
    if kinds - {"full_attention"}:
        return f"it has {', '.join(sorted(kinds - {'full_attention'}))} layers"
    if not kinds and getattr(config, "sliding_window", None):
        return "it has a sliding window"
    if (getattr(config, "rope_parameters", None) or {}).get("rope_type") in ("dynamic", "longrope"):
        return "its positions depend on the prompt's length"
    return None


def _disagreement(network: Any) -> str | None:
    # Of one length, so that a single plain pass takes them all: a short pass costs a whole read of the weights.
    prompts = [[5, 6, 7, 8, 9, 10], [5, 6, 7, 11, 12, 13], [14, 15, 16, 17, 18, 19]]
    with torch.inference_mode(), sdpa_kernel(attention.KERNELS):
        batch = torch.tensor(prompts, device=network.device)
        expected = network(input_ids=batch, use_cache=False).logits[:, -1].float()
    network.set_attn_implementation(attention.NAME)
    logits: list[torch.Tensor] = []

    def note_logits() -> Readout:
        logits.append((yield [()])[0])
        return Reply("ok")

    engine = TreeEngine(network, MemoryPlan(32, 32), 32)
    list(engine.step(deque(Job(Request(None, (), (), ""), prompt, 0, note_logits) for prompt in prompts)))
    if len(engine.pool.layers) != network.config.num_hidden_layers:
        return "not every layer is an attention layer that can be replaced"
    full_precision = network.dtype == torch.float32 and not getattr(network, "is_quantized", False)
    # Low precision moves logits with the batch's shape, and 8-bit weights with its contents too.
    tolerance = 1e-3 if full_precision else 0.5 if getattr(network, "is_loaded_in_8bit", False) else 0.1
    error = (torch.stack(logits) - expected).norm() / expected.norm()
    return "its logits differ from a plain forward pass" if error > tolerance else None

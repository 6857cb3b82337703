"""This module checks whether a model gives the same logits on a prefix tree as in a plain forward pass."""

import torch
from torch.nn.attention import sdpa_kernel

from ...io.messages import print_message
from . import attention
from .attention import ATTENTION_KERNELS, KVCache
from .network import Network, NetworkConfig
from .tree import Node, PrefixTree

# These are token ids, and the first two prompts share a prefix. All have one length, so that they make a single batch:
# even a short pass has to read all the weights.
_TEST_PROMPTS = [[5, 6, 7, 8, 9, 10], [5, 6, 7, 11, 12, 13], [14, 15, 16, 17, 18, 19]]
_TEST_SLOTS = 32


def enable_tree_attention(network: Network) -> bool:
    """Switch the network to tree attention and return True, or tell the user why that won't work and return False."""
    original = network.config._attn_implementation
    obstacle = None
    if original != attention.IMPLEMENTATION_NAME:  # otherwise it passed the checks in an earlier run
        try:
            obstacle = _check_architecture(network.config)
            if obstacle is None:
                obstacle = _compare_with_plain_pass(network)
        except (NotImplementedError, TypeError, AttributeError, ValueError, RuntimeError) as error:
            obstacle = f"{type(error).__name__}: {error}"
        finally:  # so that an interrupted check doesn't later look like one that was passed
            network.set_attn_implementation(original)
    if obstacle:
        print_message(
            f"This model can't share prefixes between prompts ({obstacle}), so each prompt gets a plain forward pass "
            "of its own. That is slower, but the results are valid."
        )
        return False
    attention.install(network)
    return True


def _check_architecture(config: NetworkConfig) -> str | None:
    """Return any obstacle that shows only on long prompts, and that the short test prompts would therefore miss."""
    layer_types = set(getattr(config, "layer_types", None) or ())
    unsupported = layer_types - {"full_attention"}
    if unsupported:
        return f"it has {', '.join(sorted(unsupported))} layers"
    if not layer_types and getattr(config, "sliding_window", None):
        return "it has a sliding window"
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") in ("dynamic", "longrope"):
        return "its position encoding depends on the prompt's length"
    return None


def _compare_with_plain_pass(network: Network) -> str | None:
    """Run the test prompts both ways. Return what went wrong, or None if the logits agree."""
    with torch.inference_mode(), sdpa_kernel(ATTENTION_KERNELS):
        batch = torch.tensor(_TEST_PROMPTS, device=network.device)
        expected = network(input_ids=batch, use_cache=False).logits[:, -1].float()

    attention.install(network)
    tree = PrefixTree(_TEST_SLOTS)
    cache = KVCache(_TEST_SLOTS)
    nodes: list[Node] = []
    prompt_ends = [tree.extend(tree.root, prompt, nodes) for prompt in _TEST_PROMPTS]
    logits = attention.forward(network, nodes, prompt_ends, cache)
    if len(cache.layers) != network.config.num_hidden_layers:
        return "not every layer is an attention layer that can be replaced"

    actual = torch.stack([logits[node] for node in prompt_ends])
    relative_error = (actual - expected).norm() / expected.norm()
    if relative_error > _tolerance(network):
        return "its logits would differ from those of a plain forward pass"
    return None


def _tolerance(network: Network) -> float:
    """Return the relative error in the logits that rounding alone can explain."""
    if network.dtype == torch.float32 and not getattr(network, "is_quantized", False):
        return 1e-3
    if getattr(network, "is_loaded_in_8bit", False):
        return 0.5  # with 8-bit weights, the logits depend on the other tokens in the batch
    return 0.1  # at low precision, they depend on the batch's shape

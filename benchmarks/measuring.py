"""These helpers load, isolate and time the work of the benchmarks of local models."""

import resource
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any, TypeVar

import lib
from lib.models import open_model

Outcome = TypeVar("Outcome")


def run_in_new_process(work: Callable[..., Outcome], *arguments: Any) -> Outcome:
    """Run the work in a new process and return its result, so that nothing else affects its peak RAM or its threads."""
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def peak_bytes() -> int:
    """Return the most RAM that this process has used so far."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def record_tokens_per_pass(network: Any) -> list[int]:
    """Return a list to which every later forward pass of the network appends its number of tokens."""
    passes: list[int] = []
    network.get_input_embeddings().register_forward_pre_hook(lambda _, inputs: passes.append(inputs[0].numel()))
    return passes


def load_model(
    name: str, readout: str = "exact", choices: Sequence[str] = lib.Routing().about.choices
) -> tuple[Any, Any]:
    """Return the model as a run would open it, and its network, in float32."""
    model: Any = open_model(f"hf:{name}", choices, readout, settings={"dtype": "float32"})
    return model, model.checkpoint.load("float32", None)

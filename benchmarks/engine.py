"""Our engine against `generate`, llama.cpp and the floor, on one slice of the published design.

Each way runs in a process of its own, so that its peak memory is its own. Loading is not timed. The baselines
replay the very prompts that our engine met, so in the loop they never wait for an answer.
"""

import argparse
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

import lib

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
SLICES = {
    "fixed": replace(lib.design("published", only="fixed", seeds=1, conditions=["true", "flipped"]), sizes=(8,)),
    "loop": lib.design("published", only="loop", loop_seeds=1),
}
Prompts = list[list[int]]


class Timing(NamedTuple):
    seconds: float
    tokens: int
    peak_mb: int
    extra: Any = None


def _timing(started: float, tokens: int, extra: Any = None) -> Timing:
    seconds = time.perf_counter() - started
    return Timing(seconds, tokens, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024, extra)


def _local(name: str, readout: str = "exact") -> tuple[Any, Any]:
    from lib.models.local.model import Local

    model = Local(name, readout, {"dtype": "float32"}, 8)
    return model, model.checkpoint.load("float32", None)


def ours(name: str, experiment: str, readout: str) -> Timing:
    from lib.calls import Request

    model, _ = _local(name, readout)
    started = time.perf_counter()
    table = lib.run(model, SLICES[experiment], override=["pilot"])
    timing = _timing(started, model.computed)
    chats = [model.chat(Request(None, (), (), "", system=s, prompt=p)) for s, p in table[["system", "prompt"]].values]
    routes = [model.tokenizer.encode(route)[0] for route in lib.Routing().about.choices]
    return timing._replace(extra=(model.tokenizer(chats)["input_ids"], routes, table.probs.iloc[-1]))


def generate(name: str, prompts: Prompts) -> Timing:
    model, network = _local(name)
    model.tokenizer.padding_side = "left"
    started, tokens = time.perf_counter(), 0
    prompts = sorted(prompts, key=len)  # the least padding
    for i in range(0, len(prompts), 16):
        batch = model.tokenizer.pad({"input_ids": prompts[i : i + 16]}, return_tensors="pt")
        output = network.generate(**batch, do_sample=True, temperature=0.8, top_k=0, top_p=1.0, max_new_tokens=8)
        tokens += output.numel() - len(output)
    return _timing(started, tokens)


def floor(name: str, tokens: int) -> Timing:
    """The decoder's linear layers alone, on this many tokens, with the same kernels as ours."""
    import torch

    from lib.models.local import cpu

    cpu.tune(network := _local(name)[1])
    layers = [layer for layer in network.model.modules() if isinstance(layer, torch.nn.Linear)]
    inputs = {layer.in_features: torch.randn(512, layer.in_features) for layer in layers}
    started = time.perf_counter()
    with torch.inference_mode():
        for done in range(0, tokens, 512):
            for layer in layers:
                layer(inputs[layer.in_features][: tokens - done])
    return _timing(started, tokens)


def convert(name: str, path: Path) -> int:
    import torch

    from .gguf_file import write_gguf

    model, network = _local(name)
    write_gguf(network, model.tokenizer, path)
    return torch.get_num_threads()


def llama_cpp(path: Path, threads: int, prompts: Prompts, limit: int, routes: list[int]) -> Timing:
    from .llama_cpp_baseline import LlamaCpp

    model = LlamaCpp(path, threads)
    started = time.perf_counter()
    for prompt in sorted(prompts):  # the order in which its cache helps most
        model.reply(prompt, limit)
    timing = _timing(started, model.computed)
    model.reply(prompts[-1], 1)
    return timing._replace(extra=model.shares(routes))


def distinct(prompts: Prompts) -> int:
    tree: dict[int, Any] = {}
    count = 0
    for prompt in prompts:
        node = tree
        for token in prompt:
            count += token not in node
            node = node.setdefault(token, {})
    return count


def alone(way: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(way, *arguments).result()


def compare(name: str, experiment: str, gguf: Path, threads: int) -> None:
    ways = {"ours, exact": alone(ours, name, experiment, "exact")}
    prompts, routes, probs = ways["ours, exact"].extra
    ways["floor"] = alone(floor, name, distinct(prompts))
    ways["llama.cpp, 1 token"] = alone(llama_cpp, gguf, threads, prompts, 1, routes)
    ways["ours, sample"] = alone(ours, name, experiment, "sample")
    ways["llama.cpp, 8 tokens"] = alone(llama_cpp, gguf, threads, prompts, 8, routes)
    ways["generate"] = alone(generate, name, prompts)
    table = pd.DataFrame([timing[:3] for timing in ways.values()], list(ways), ["seconds", "tokens", "peak MB"])
    seconds = table.seconds
    table["× generate"] = seconds["generate"] / seconds
    apart = max(abs(a - b) for a, b in zip(probs.values(), ways["llama.cpp, 1 token"].extra, strict=True))
    print(f"\n{experiment}: {len(prompts)} prompts, {sum(map(len, prompts)):,} tokens, {distinct(prompts):,} distinct")
    print(table.round(1).to_string())
    print(f"ours, exact: {seconds['llama.cpp, 1 token'] / seconds['ours, exact']:.2f}× llama.cpp's speed")
    print(f"ours, sample: {seconds['llama.cpp, 8 tokens'] / seconds['ours, sample']:.2f}× llama.cpp's speed")
    print(f"ours, exact: {seconds['ours, exact'] / seconds['floor']:.2f}× the floor's time")
    print(f"ours, exact: {table.tokens['ours, exact'] / distinct(prompts):.3f}× the distinct tokens")
    print(f"llama.cpp's probabilities on the last prompt are within {apart:.1e} of ours", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=MODEL, help="a Llama-architecture checkpoint")
    parser.add_argument("--only", choices=list(SLICES))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        gguf = Path(scratch, "model.gguf")
        threads = alone(convert, options.model, gguf)
        print(f"{options.model}, float32, {threads} threads")
        print("fixed: seed 11, k = 8, true and flipped, 60 orders each. loop: seed 101, 4 conditions, 24 trials.")
        for experiment in [options.only] if options.only else SLICES:
            compare(options.model, experiment, gguf, threads)


if __name__ == "__main__":
    main()

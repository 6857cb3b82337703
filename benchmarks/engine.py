"""Our engine against the floor, llama.cpp and `generate`, on two slices of the published design.

Loading is not timed. The baselines replay the very prompts that our engine met, so in the loop they never wait for
an answer. The floor and `generate` are timed on a sample, and scaled by tokens.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

import lib
from lib.models.local.threads import load_torch
from lib.schema.calls import Request

from .measuring import alone, loaded, peak_bytes, tokens_a_pass

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
SLICES = {
    "fixed": replace(lib.design("published", only="fixed", seeds=1, conditions=["true", "flipped"]), sizes=(8,)),
    "loop": lib.design("published", only="loop", loop_seeds=1),
}
BATCH = 16  # of `generate`, as in the study
FLOOR_PASSES, PASS = 6, 512
Prompts = list[list[int]]


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float
    tokens: int
    peak_mb: int

    def scaled(self, tokens: int) -> "Timing":
        share = tokens / self.tokens
        return Timing(self.seconds * share, self.cpu_seconds * share, tokens, self.peak_mb)


class Met(NamedTuple):
    """What a run of ours asked."""

    prompts: Prompts
    routes: list[int]  # the first token of each
    last_probs: list[float]


def timed(work: Callable[[], int]) -> Timing:
    """`work` returns how many tokens it computed."""
    started, used = time.perf_counter(), time.process_time()
    tokens = work()
    return Timing(time.perf_counter() - started, time.process_time() - used, tokens, peak_bytes() // 10**6)


def ours(name: str, experiment: str, readout: str) -> tuple[Timing, Met]:
    model, network = loaded(name, readout)
    tables, passes = [], tokens_a_pass(network)

    def run() -> int:
        tables.append(lib.run(model, SLICES[experiment], override=["pilot"]))
        return sum(passes[2:])  # after the check on loading

    timing, table = timed(run), tables[0]
    chats = [model.chat(Request(None, (), (), "", system=s, prompt=p)) for s, p in table[["system", "prompt"]].values]
    routes = [model.tokenizer.encode(route)[0] for route in lib.Routing().about.choices]
    last_probs = list(table.probs.iloc[-1].values()) if readout == "exact" else []
    return timing, Met(model.tokenizer(chats)["input_ids"], routes, last_probs)


def floor(name: str) -> Timing:
    """The decoder's linear layers alone, in full passes."""
    torch, (_, network) = load_torch(), loaded(name)
    layers = [layer for layer in network.model.modules() if isinstance(layer, torch.nn.Linear)]
    inputs = {layer.in_features: torch.randn(PASS, layer.in_features) for layer in layers}

    def multiply() -> int:
        for layer in layers * FLOOR_PASSES:
            layer(inputs[layer.in_features])
        return FLOOR_PASSES * PASS

    with torch.inference_mode():
        return timed(multiply)


def generate(name: str, prompts: Prompts) -> Timing:
    """One batch of prompts of middling length, which needs the least padding. Counts the prompts' tokens."""
    model, network = loaded(name)
    chosen = sorted(prompts, key=len)[len(prompts) // 2 :][:BATCH]
    batch = model.tokenizer.pad({"input_ids": chosen}, padding_side="left", return_tensors="pt")

    def sample() -> int:
        network.generate(**batch, do_sample=True, temperature=0.8, top_k=0, top_p=1.0, max_new_tokens=8)
        return sum(map(len, chosen))

    return timed(sample)


def write_gguf(name: str, path: Path) -> None:
    from .gguf_file import convert

    convert(name, path)


def thread_count() -> int:
    return int(load_torch().get_num_threads())


def llama_cpp(gguf: Path, threads: int, met: Met, limit: int) -> Timing:
    from .llama_cpp_baseline import LlamaCpp

    baseline = LlamaCpp(gguf, threads)
    # Sorted, which is the order in which its cache helps most.
    timing = timed(lambda: sum(baseline.reply(prompt, limit) for prompt in sorted(met.prompts)))
    if met.last_probs:
        shares = baseline.shares(met.prompts[-1], met.routes)
        apart = max(abs(share - p) for share, p in zip(shares, met.last_probs, strict=True))
        print(f"llama.cpp's probabilities on the last prompt are within {apart:.1e} of ours")
    return timing


def distinct(prompts: Prompts) -> int:
    tree: dict[int, Any] = {}
    count = 0
    for prompt in prompts:
        node = tree
        for token in prompt:
            count += token not in node
            node = node.setdefault(token, {})
    return count


def show(experiment: str, prompts: Prompts, ways: dict[str, Timing], clock: str) -> None:
    table = pd.DataFrame(ways.values(), list(ways))
    seconds = table[clock]
    print(f"{experiment}: {len(prompts)} prompts, {sum(map(len, prompts)):,} tokens, {distinct(prompts):,} distinct")
    print(table.round(1).to_string())
    print(f"time over the floor, exact: {seconds['ours, exact'] / seconds['floor, scaled']:.2f}×")
    print(f"tokens computed over distinct tokens, exact: {ways['ours, exact'].tokens / distinct(prompts):.3f}×")
    for readout in ("exact", "sample"):
        for baseline in (f"llama.cpp, {readout}", "generate, scaled"):
            if {baseline, f"ours, {readout}"} <= ways.keys():
                ratio = seconds[baseline] / seconds[f"ours, {readout}"]
                print(f"speed over {baseline.partition(',')[0]}, {readout}: {ratio:.2f}×")
    print(flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=MODEL, help="a Llama-architecture checkpoint")
    parser.add_argument("--only", choices=list(SLICES))
    parser.add_argument("--quick", action="store_true", help="only our exact readout and the floor")
    parser.add_argument("--cpu-time", action="store_true", help="take the ratios from CPU time, on a shared machine")
    options = parser.parse_args()
    if not options.quick and not find_spec("llama_cpp"):
        parser.error("llama.cpp isn't installed. Run make benchmark-engine, or give --quick.")
    name, threads = options.model, alone(thread_count)
    print(f"{name}, float32, {threads} threads\n")
    batched = None
    with tempfile.TemporaryDirectory() as scratch:
        gguf = Path(scratch, "model.gguf")
        if not options.quick:
            alone(write_gguf, name, gguf)
        for experiment in [options.only] if options.only else SLICES:
            exact, met = alone(ours, name, experiment, "exact")
            ways = {"floor, scaled": alone(floor, name).scaled(distinct(met.prompts)), "ours, exact": exact}
            if not options.quick:
                ways["llama.cpp, exact"] = alone(llama_cpp, gguf, threads, met, 1)
                if experiment == "fixed":  # in the loop, sampled answers would lead to other prompts
                    ways["ours, sample"], sampled = alone(ours, name, experiment, "sample")
                    ways["llama.cpp, sample"] = alone(llama_cpp, gguf, threads, sampled, 8)
                batched = batched or alone(generate, name, met.prompts)
                ways["generate, scaled"] = batched.scaled(sum(map(len, met.prompts)))
            show(experiment, met.prompts, ways, "cpu_seconds" if options.cpu_time else "seconds")


if __name__ == "__main__":
    main()

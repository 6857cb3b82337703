"""This benchmark times our local engine against llama.cpp, against transformers' `generate`, and against a floor.

The floor is the time that the decoder's linear layers alone need for the distinct tokens. The work is two small parts
of the published design, and loading is not timed. The baselines replay the prompts that our engine was given, so in
the agent loop they never wait for an answer. The floor and `generate` are timed on a sample, and scaled by tokens.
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

from .measuring import load_model, peak_bytes, record_tokens_per_pass, run_in_new_process

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
DESIGNS = {
    "fixed": replace(lib.design("published", only="fixed", seeds=1, conditions=["true", "flipped"]), sizes=(8,)),
    "loop": lib.design("published", only="loop", loop_seeds=1),
}
BATCH_SIZE = 16  # for `generate`, as in the original study
FLOOR_PASSES = 6
TOKENS_PER_PASS = 512
LOADING_PASSES = 2  # a model is checked as it loads, and these passes don't count
Prompts = list[list[int]]


class Timing(NamedTuple):
    """A Timing holds what one piece of work cost."""

    seconds: float
    cpu_seconds: float
    tokens: int
    peak_mb: int

    def scaled(self, tokens: int) -> "Timing":
        """Return the timing that the same kind of work would have for this many tokens."""
        share = tokens / self.tokens
        return Timing(self.seconds * share, self.cpu_seconds * share, tokens, self.peak_mb)


class Workload(NamedTuple):
    """A Workload holds what our engine was asked and what it answered, so that a baseline can replay it."""

    prompts: Prompts
    route_tokens: list[int]  # the first token of each route
    last_probs: list[float]  # of the routes, after the last prompt; empty if replies were sampled


def time_work(work: Callable[[], int]) -> Timing:
    """Time a function that returns the number of tokens that it computed."""
    started = time.perf_counter()
    cpu_started = time.process_time()
    tokens = work()
    return Timing(time.perf_counter() - started, time.process_time() - cpu_started, tokens, peak_bytes() // 10**6)


def time_our_engine(name: str, experiment: str, readout: str) -> tuple[Timing, Workload]:
    """Time our engine on one experiment, and return its prompts too."""
    model, network = load_model(name, readout)
    tables = []
    passes = record_tokens_per_pass(network)

    def run() -> int:
        tables.append(lib.run(model, DESIGNS[experiment], override=["pilot"]))
        return sum(passes[LOADING_PASSES:])

    timing = time_work(run)
    (table,) = tables
    chats = [
        model.render_prompt(Request(None, (), (), "", system=s, prompt=p))
        for s, p in table[["system", "prompt"]].values
    ]
    routes = [model.tokenizer.encode(route)[0] for route in lib.Routing().about.choices]
    last_probs = list(table.probs.iloc[-1].values()) if readout == "exact" else []
    return timing, Workload(model.tokenizer(chats)["input_ids"], routes, last_probs)


def time_floor(name: str) -> Timing:
    """Time the decoder's linear layers alone, on full passes of random inputs."""
    torch = load_torch()
    _, network = load_model(name)
    layers = [layer for layer in network.model.modules() if isinstance(layer, torch.nn.Linear)]
    inputs = {layer.in_features: torch.randn(TOKENS_PER_PASS, layer.in_features) for layer in layers}

    def multiply() -> int:
        for layer in layers * FLOOR_PASSES:
            layer(inputs[layer.in_features])
        return FLOOR_PASSES * TOKENS_PER_PASS

    with torch.inference_mode():
        return time_work(multiply)


def time_generate(name: str, prompts: Prompts) -> Timing:
    """Time `generate` on one batch of prompts of medium length, which need the least padding."""
    model, network = load_model(name)
    chosen = sorted(prompts, key=len)[len(prompts) // 2 :][:BATCH_SIZE]
    batch = model.tokenizer.pad({"input_ids": chosen}, padding_side="left", return_tensors="pt")

    def sample() -> int:
        network.generate(**batch, do_sample=True, temperature=0.8, top_k=0, top_p=1.0, max_new_tokens=8)
        return sum(map(len, chosen))

    return time_work(sample)


def write_gguf(name: str, path: Path) -> None:
    """Convert the checkpoint for llama.cpp. The packages for that are imported only if it is needed."""
    from .gguf_file import convert

    convert(name, path)


def thread_count() -> int:
    """Return the number of threads that our engine would use."""
    return int(load_torch().get_num_threads())


def time_llama_cpp(gguf: Path, threads: int, workload: Workload, limit: int) -> Timing:
    """Time llama.cpp on the workload, with replies of at most `limit` tokens."""
    from .llama_cpp_baseline import LlamaCpp

    baseline = LlamaCpp(gguf, threads)
    # Its prompt cache helps most when the prompts are sorted.
    timing = time_work(lambda: sum(baseline.reply(prompt, limit) for prompt in sorted(workload.prompts)))
    if workload.last_probs:
        theirs = baseline.probabilities(workload.prompts[-1], workload.route_tokens)
        largest_difference = max(abs(their - our) for their, our in zip(theirs, workload.last_probs, strict=True))
        print(f"llama.cpp's probabilities on the last prompt are within {largest_difference:.1e} of ours")
    return timing


def count_distinct_tokens(prompts: Prompts) -> int:
    """Count the prompts' tokens, with a prefix that several prompts share counted only once."""
    tree: dict[int, Any] = {}
    count = 0
    for prompt in prompts:
        node = tree
        for token in prompt:
            count += token not in node
            node = node.setdefault(token, {})
    return count


def print_ratios(experiment: str, prompts: Prompts, timings: dict[str, Timing], clock: str) -> None:
    """Print the timings and their ratios. `clock` names the field of Timing to compare."""
    table = pd.DataFrame(timings.values(), list(timings))
    seconds = table[clock]
    distinct = count_distinct_tokens(prompts)
    print(f"{experiment}: {len(prompts)} prompts, {sum(map(len, prompts)):,} tokens, {distinct:,} distinct")
    print(table.round(1).to_string())
    print(f"time over the floor, exact: {seconds['ours, exact'] / seconds['floor, scaled']:.2f}×")
    print(f"tokens computed over distinct tokens, exact: {timings['ours, exact'].tokens / distinct:.3f}×")
    for readout in ("exact", "sample"):
        for baseline in (f"llama.cpp, {readout}", "generate, scaled"):
            if {baseline, f"ours, {readout}"} <= timings.keys():
                ratio = seconds[baseline] / seconds[f"ours, {readout}"]
                print(f"speed over {baseline.partition(',')[0]}, {readout}: {ratio:.2f}×")
    print(flush=True)


def main() -> None:
    """Run the benchmark with the options on the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=MODEL, help="a Llama-architecture checkpoint")
    parser.add_argument("--only", choices=list(DESIGNS), help="run only this experiment")
    parser.add_argument("--quick", action="store_true", help="time only our exact readout and the floor")
    parser.add_argument(
        "--cpu-time", action="store_true", help="compute the ratios from CPU time, for a shared machine"
    )
    options = parser.parse_args()
    if not options.quick and not find_spec("llama_cpp"):
        parser.error("llama.cpp isn't installed. Run make benchmark-engine, or give --quick.")
    name = options.model
    threads = run_in_new_process(thread_count)
    print(f"{name}, float32, {threads} threads\n")
    experiments = [options.only] if options.only else list(DESIGNS)
    one_batch = None
    with tempfile.TemporaryDirectory() as scratch:
        gguf = Path(scratch, "model.gguf")
        if not options.quick:
            run_in_new_process(write_gguf, name, gguf)
        for experiment in experiments:
            exact, workload = run_in_new_process(time_our_engine, name, experiment, "exact")
            timings = {
                "floor, scaled": run_in_new_process(time_floor, name).scaled(count_distinct_tokens(workload.prompts)),
                "ours, exact": exact,
            }
            if not options.quick:
                timings["llama.cpp, exact"] = run_in_new_process(time_llama_cpp, gguf, threads, workload, 1)
                if experiment == "fixed":  # in the loop, sampled answers would lead to other prompts
                    timings["ours, sample"], sampled = run_in_new_process(time_our_engine, name, experiment, "sample")
                    timings["llama.cpp, sample"] = run_in_new_process(time_llama_cpp, gguf, threads, sampled, 8)
                if one_batch is None:  # it is slow, so both experiments share one timing
                    one_batch = run_in_new_process(time_generate, name, workload.prompts)
                timings["generate, scaled"] = one_batch.scaled(sum(map(len, workload.prompts)))
            print_ratios(experiment, workload.prompts, timings, "cpu_seconds" if options.cpu_time else "seconds")


if __name__ == "__main__":
    main()

"""This benchmark times a local model as it learns a table's categories, against plain forward passes and llama.cpp.

Loading is not timed. The baselines replay the prompts of our run, so they pay nothing for recalling, grading or
tokenizing. The plain passes are timed on a sample of the prompts, and scaled by tokens.
"""

import argparse
import json
import re
import tempfile
import urllib.request
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from os.path import commonprefix
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple
from unittest import mock

import pandas as pd

import lib
from lib.models.local.threads import load_torch
from tests.support.helpers import serving

from .engine import LOADING_PASSES, Prompts, Timing, thread_count, time_work, write_gguf
from .measuring import load_model, record_tokens_per_pass, run_in_new_process

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SERVER = Path(".venv-servers/llama.cpp/bin/llama-server")
PLAIN_PASSES = 5


class LearningWorkload(NamedTuple):
    """A LearningWorkload holds the prompts of our run, so that a baseline can replay them."""

    prompts: Prompts  # in the order in which they were answered
    loops: list[Prompts]  # the same prompts, grouped by agent loop
    names: tuple[str, ...]  # of the categories


def time_our_engine(options: argparse.Namespace) -> tuple[Timing, LearningWorkload]:
    """Time `lib.learn` on the table, and return its prompts too."""
    names = tuple(sorted(set(pd.read_csv(options.table)[options.answer])))
    model, network = load_model(options.model, choices=names)
    answer = model.answer
    requests = []
    passes = record_tokens_per_pass(network)

    def answer_and_record(*arguments: Any) -> Any:
        for request, reply in answer(*arguments):
            requests.append(request)
            yield request, reply

    def learn() -> int:
        table = {"table": options.table, "input": options.input, "answer": options.answer}
        lib.learn(model, **table, memory=lib.Memory(keep="successes"), trials=options.trials, seeds=options.seeds)
        return sum(passes[LOADING_PASSES:])

    with mock.patch.object(model, "answer", answer_and_record):
        timing = time_work(learn)
    prompts = model.tokenizer(list(map(model.render_prompt, requests)))["input_ids"]
    loops = defaultdict(list)
    for request, prompt in zip(requests, prompts, strict=True):
        loops[request.memory_id].append(prompt)
    print(
        f"{len(prompts)} calls in {len(loops)} loops among {len(names)} names; a call has "
        f"{fmean(map(len, prompts)):.0f} tokens and {fmean(len(each.memory) for each in requests):.1f} attempts, "
        f"and takes {len(passes) / len(prompts):.2f} passes"
    )
    return timing, LearningWorkload(prompts, list(loops.values()), names)


def time_plain_passes(name: str, prompts: Prompts) -> Timing:
    """Time one ordinary forward pass for each prompt, which gives the logits of its last position only."""
    torch = load_torch()
    _, network = load_model(name)
    sample = sorted(prompts, key=len)[:: max(len(prompts) // PLAIN_PASSES, 1)]

    def forward(prompts: Prompts) -> int:
        for prompt in prompts:
            network(input_ids=torch.tensor([prompt]), use_cache=False, logits_to_keep=1)
        return sum(map(len, prompts))

    with torch.inference_mode():
        forward(sample[:1])  # to warm up
        return time_work(lambda: forward(sample)).scaled(sum(map(len, prompts)))


def time_llama_cpp(server: Path, gguf: Path, threads: int, loops: list[Prompts], names: tuple[str, ...]) -> Timing:
    """Time llama.cpp's server, with one slot for each loop.

    Our engine pays only once for the prefix that all prompts share, so the server's other slots get it untimed.
    """
    grammar = "root ::= " + " | ".join(json.dumps(name, ensure_ascii=False) for name in names)
    sampling = {"grammar": grammar, "temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0, "cache_prompt": True}
    context = len(loops) * (max(len(prompt) for loop in loops for prompt in loop) + 64)
    sizes = ["--parallel", str(len(loops)), "--ctx-size", str(context), "--threads", str(threads)]
    command = [server, "--model", gguf, *sizes, "--host", "127.0.0.1", "--port"]
    log = gguf.with_suffix(".log")
    with serving(lambda port: [*command, port], "/health", log) as url, ThreadPoolExecutor(len(loops)) as pool:

        def reply(slot: int, prompt: list[int], **changes: Any) -> Any:
            body = json.dumps(sampling | {"prompt": prompt, "id_slot": slot} | changes).encode()
            with urllib.request.urlopen(f"{url}/completion", body, timeout=600) as response:
                return json.load(response)

        def replay(slot: int) -> int:
            replies = [reply(slot, prompt) for prompt in loops[slot]]
            assert all(each["content"] in names for each in replies)
            return sum(each["timings"]["prompt_n"] + each["timings"]["predicted_n"] - 1 for each in replies)

        for slot, loop in enumerate(loops[1:], 1):
            reply(slot, list(commonprefix(loop)), n_predict=1)  # noqa: RUF071
        timing = time_work(lambda: sum(pool.map(replay, range(len(loops)))))
    build = "".join(re.findall(r"system_info: .*", log.read_text()))
    if "AVX" not in build:
        print(f"This llama.cpp has no AVX, which on x86 favours our engine. {build}")
    return timing


def main() -> None:
    """Run the benchmark with the options on the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", help="a CSV file, such as Banking77's test.csv")
    parser.add_argument("--input", default="text")
    parser.add_argument("--answer", default="category")
    parser.add_argument("--model", default=MODEL, help="a SmolLM2 checkpoint")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--trials", type=int, default=10)
    parser.add_argument("--server", type=Path, default=SERVER, help="llama-server, as make test-servers installs it")
    options = parser.parse_args()
    if not options.server.exists():
        parser.error(f"There is no llama-server at {options.server}. Run make test-servers, or give --server.")
    threads = run_in_new_process(thread_count)
    print(f"{options.model}, float32, {threads} threads")
    timing, workload = run_in_new_process(time_our_engine, options)
    timings = {
        "ours": timing,
        "plain passes, scaled": run_in_new_process(time_plain_passes, options.model, workload.prompts),
    }
    with tempfile.TemporaryDirectory() as scratch:
        gguf = Path(scratch, "model.gguf")
        run_in_new_process(write_gguf, options.model, gguf)
        timings["llama.cpp, one slot"] = time_llama_cpp(
            options.server, gguf, threads, [workload.prompts], workload.names
        )
        timings["llama.cpp, one slot per loop"] = time_llama_cpp(
            options.server, gguf, threads, workload.loops, workload.names
        )
    table = pd.DataFrame(timings.values(), list(timings))[["seconds", "tokens"]]
    print(table.round(1).to_string())
    ours, plain = table.iloc[0], table.iloc[1]
    faster_llama_cpp = table.iloc[2:].sort_values("seconds").iloc[0]
    ratios = {"ours over plain passes": ours / plain, "the faster llama.cpp over ours": faster_llama_cpp / ours}
    for name, ratio in ratios.items():
        print(f"{name}: {ratio.seconds:.2f}× the time, {ratio.tokens:.2f}× the tokens")


if __name__ == "__main__":
    main()

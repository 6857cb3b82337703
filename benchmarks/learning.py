"""A local model learning a table's categories online, against plain forward passes and against llama.cpp's server.

Loading is not timed. The baselines replay the very prompts that our run met, so they pay nothing for recalling,
grading or tokenizing. The plain passes are timed on a sample of them, and scaled by tokens.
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

from .engine import Prompts, Timing, thread_count, timed, write_gguf
from .measuring import alone, loaded, tokens_a_pass

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SERVER = Path(".venv-servers/llama.cpp/bin/llama-server")
PLAIN_PASSES = 5


class Met(NamedTuple):
    prompts: Prompts  # in the order of their answers
    loops: list[Prompts]  # the same, by the memory that they belong to
    names: tuple[str, ...]


def ours(options: argparse.Namespace) -> tuple[Timing, Met]:
    names = tuple(sorted(set(pd.read_csv(options.table)[options.answer])))
    model, network = loaded(options.model, choices=names)
    answer, requests, passes = model.answer, [], tokens_a_pass(network)

    def noted(*arguments: Any) -> Any:
        for request, reply in answer(*arguments):
            requests.append(request)
            yield request, reply

    def learn() -> int:
        table = {"table": options.table, "input": options.input, "answer": options.answer}
        lib.learn(model, **table, memory=lib.Memory(keep="successes"), trials=options.trials, seeds=options.seeds)
        return sum(passes[2:])  # after the check on loading

    with mock.patch.object(model, "answer", noted):
        timing = timed(learn)
    prompts, loops = model.tokenizer(list(map(model.chat, requests)))["input_ids"], defaultdict(list)
    for request, prompt in zip(requests, prompts, strict=True):
        loops[request.owner].append(prompt)
    print(
        f"{len(prompts)} calls in {len(loops)} loops among {len(names)} names; a call has "
        f"{fmean(map(len, prompts)):.0f} tokens and {fmean(len(each.memory) for each in requests):.1f} attempts, "
        f"and takes {len(passes) / len(prompts):.2f} passes"
    )
    return timing, Met(prompts, list(loops.values()), names)


def plain_passes(name: str, prompts: Prompts) -> Timing:
    """Each gives the logits of the last position alone."""
    torch, (_, network) = load_torch(), loaded(name)
    sample = sorted(prompts, key=len)[:: max(len(prompts) // PLAIN_PASSES, 1)]

    def forward(prompts: Prompts) -> int:
        for prompt in prompts:
            network(input_ids=torch.tensor([prompt]), use_cache=False, logits_to_keep=1)
        return sum(map(len, prompts))

    with torch.inference_mode():
        forward(sample[:1])
        return timed(lambda: forward(sample)).scaled(sum(map(len, prompts)))


def llama_cpp(server: Path, gguf: Path, threads: int, loops: list[Prompts], names: tuple[str, ...]) -> Timing:
    """A slot for each loop. Like us it pays once for the start that prompts share: the other slots get it untimed."""
    grammar = "root ::= " + " | ".join(json.dumps(name, ensure_ascii=False) for name in names)
    sampling = {"grammar": grammar, "temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0, "cache_prompt": True}
    context = len(loops) * (max(len(prompt) for loop in loops for prompt in loop) + 64)
    sizes = ["--parallel", str(len(loops)), "--ctx-size", str(context), "--threads", str(threads)]
    command, log = [server, "--model", gguf, *sizes, "--host", "127.0.0.1", "--port"], gguf.with_suffix(".log")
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
        timing = timed(lambda: sum(pool.map(replay, range(len(loops)))))
    if "AVX" not in (build := "".join(re.findall(r"system_info: .*", log.read_text()))):
        print(f"This llama.cpp has no AVX, which on x86 flatters our engine. {build}")
    return timing


def main() -> None:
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
        parser.error(f"There is no {options.server}. Give --server.")
    threads = alone(thread_count)
    print(f"{options.model}, float32, {threads} threads")
    timing, met = alone(ours, options)
    ways = {"ours": timing, "plain passes, scaled": alone(plain_passes, options.model, met.prompts)}
    with tempfile.TemporaryDirectory() as scratch:
        alone(write_gguf, options.model, gguf := Path(scratch, "model.gguf"))
        ways["llama.cpp, one slot"] = llama_cpp(options.server, gguf, threads, [met.prompts], met.names)
        ways["llama.cpp, a slot a loop"] = llama_cpp(options.server, gguf, threads, met.loops, met.names)
    table = pd.DataFrame(ways.values(), list(ways))[["seconds", "tokens"]]
    print(table.round(1).to_string())
    ratios = {
        "ours over plain passes": table.iloc[0] / table.iloc[1],
        "the faster llama.cpp over ours": table.iloc[2:].sort_values("seconds").iloc[0] / table.iloc[0],
    }
    for name, ratio in ratios.items():
        print(f"{name}: {ratio.seconds:.2f}× the time, {ratio.tokens:.2f}× the tokens")


if __name__ == "__main__":
    main()

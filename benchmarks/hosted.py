"""This benchmark measures how fast hosted models are called, and what prompt caching saves.

The calls go to an imitation of the services on this machine. The ideal rate is 32 calls at once, of 200 ms each.
"""

import multiprocessing
import os
import tempfile
import time
from dataclasses import replace
from multiprocessing.connection import Connection
from typing import Any

import lib
from lib.models.cost import price_of

from .loopback import TOKENS_OUT, Loopback

LATENCY = 0.2  # seconds
CONCURRENCY = 32
WARM_UP = lib.design("quick", only="fixed", seeds=1, sizes=[0], orders=1)  # the SDKs import much on their first call
# Together, these ask eight cases with one memory of 20,000 tokens.
LONG_MEMORY = lib.design("quick", only="fixed", seeds=1, sizes=[16], conditions=["true"], orders=8)
LONG_TEMPLATE = lib.Template(attempt="Note: " + "nothing else to report. " * 154 + lib.Template().attempt)


def bill(server: Loopback, model: str) -> tuple[float, float]:
    """Return the cost in dollars by the server's own token counts, and what it would have been with no cache."""
    tokens_out = TOKENS_OUT * len(server.answered)
    price = price_of(model, None)
    assert price
    # The counts are sums over many prompts, so the surcharge for one very long prompt doesn't apply.
    price = replace(price, long_input=1, long_output=1)
    return price.usd(output=tokens_out, **server.billed), price.usd(server.billed.total(), tokens_out)


def print_cache_savings() -> None:
    """Print the cost of a long, shared memory with prompt caching, as a share of its cost without."""
    for model in ("anthropic:claude-haiku-5-5", "openai:gpt-6-sol"):
        with Loopback(LATENCY) as server:
            lib.run(model, LONG_MEMORY, template=LONG_TEMPLATE, base_url=server.url)
            paid, uncached = bill(server, model)
            server.shutdown()
        print(f"{model}, eight cases with a long memory: {paid / uncached:.1%} of their cost with no cache")


def serve(pipe: Connection) -> None:
    """Run the server, which belongs in a process of its own, as a real one does.

    It sends its address down the pipe. Whenever it receives True, it sends the times of the calls since it last did.
    """
    with Loopback(LATENCY) as server:
        pipe.send(server.url)
        while pipe.recv():
            pipe.send([seen.when for seen in server.seen])
            server.seen.clear()


def print_call_rates() -> None:
    """Print the share of the ideal rate that each kind of API reaches in each experiment."""
    pipe, server_pipe = multiprocessing.Pipe()
    multiprocessing.get_context("spawn").Process(target=serve, args=(server_pipe,), daemon=True).start()
    options: dict[str, Any] = {"base_url": pipe.recv(), "concurrency": CONCURRENCY}

    def take_call_times() -> list[float]:
        pipe.send(True)
        return list(pipe.recv())

    for model in ("anthropic:claude-haiku-5-5", "openai:gpt-6-sol", "server:any"):
        lib.run(model, WARM_UP, **options)
        take_call_times()
        for experiment in ("fixed", "loop"):
            with tempfile.TemporaryDirectory() as out:
                started = time.perf_counter()
                lib.run(model, lib.design("published", only=experiment), out, cap=100, **options)
                total_seconds = time.perf_counter() - started
            call_times = take_call_times()
            ideal_seconds = len(call_times) * LATENCY / CONCURRENCY
            calling_seconds = call_times[-1] + LATENCY - call_times[0]
            print(
                f"{model}, {experiment}: {len(call_times):,} calls, {ideal_seconds / calling_seconds:.1%} of the ideal "
                f"rate from the first call to the last, {ideal_seconds / total_seconds:.1%} with planning and loading "
                "the results"
            )
    pipe.send(False)


if __name__ == "__main__":
    os.environ |= {"ANTHROPIC_API_KEY": "not-a-real-key", "OPENAI_API_KEY": "not-a-real-key"}
    print_call_rates()
    print_cache_savings()

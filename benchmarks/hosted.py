"""Against a loopback server: the share of the ideal call rate (200 ms latency, 32 at once), and what caching saves."""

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

LATENCY, AT_ONCE = 0.2, 32
WARM_UP = lib.design("quick", only="fixed", seeds=1, sizes=[0], orders=1)  # the SDKs import much on their first call
# Eight questions about one memory of 20,000 tokens.
LONG_MEMORY = lib.design("quick", only="fixed", seeds=1, sizes=[16], conditions=["true"], orders=8)
LONG_TEMPLATE = lib.Template(attempt="Note: " + "nothing else to report. " * 154 + lib.Template().attempt)


def bill(server: Loopback, model: str) -> tuple[float, float]:
    """The dollars that the server's own counts come to, and what the same tokens would have cost with no cache."""
    price, tokens_out = price_of(model, None), TOKENS_OUT * len(server.answered)
    assert price
    price = replace(price, long_input=1, long_output=1)  # these are the sums of many short prompts
    return price.usd(output=tokens_out, **server.billed), price.usd(server.billed.total(), tokens_out)


def caching() -> None:
    for model in ("anthropic:claude-haiku-5-5", "openai:gpt-6-sol"):
        with Loopback(LATENCY) as server:
            lib.run(model, LONG_MEMORY, template=LONG_TEMPLATE, base_url=server.url)
            paid, uncached = bill(server, model)
            server.shutdown()
        print(f"{model}, eight questions on a long memory: {paid / uncached:.1%} of their cost with no cache")


def serve(pipe: Connection) -> None:
    """In a process of its own, as a real server is. Sends its address, then when its calls came, whenever asked."""
    with Loopback(LATENCY) as server:
        pipe.send(server.url)
        while pipe.recv():
            pipe.send([seen.when for seen in server.seen])
            server.seen.clear()


def call_rate() -> None:
    pipe, theirs = multiprocessing.Pipe()
    multiprocessing.get_context("spawn").Process(target=serve, args=(theirs,), daemon=True).start()
    options: dict[str, Any] = {"base_url": pipe.recv(), "concurrency": AT_ONCE}

    def calls_made() -> list[float]:
        pipe.send(True)
        return list(pipe.recv())

    for model in ("anthropic:claude-haiku-5-5", "openai:gpt-6-sol", "server:any"):
        lib.run(model, WARM_UP, **options)
        calls_made()
        for experiment in ("fixed", "loop"):
            with tempfile.TemporaryDirectory() as out:
                started = time.perf_counter()
                lib.run(model, lib.design("published", only=experiment), out, cap=100, **options)
                seconds, calls = time.perf_counter() - started, calls_made()
            ideal, calling = len(calls) * LATENCY / AT_ONCE, calls[-1] + LATENCY - calls[0]
            print(
                f"{model}, {experiment}: {len(calls):,} calls, {ideal / calling:.1%} of the ideal rate from the first "
                f"call to the last, {ideal / seconds:.1%} with planning and loading the results"
            )
    pipe.send(False)


if __name__ == "__main__":
    os.environ |= {"ANTHROPIC_API_KEY": "not-a-real-key", "OPENAI_API_KEY": "not-a-real-key"}
    call_rate()
    caching()

"""The share of the ideal call rate reached against a loopback server: 200 ms latency, 32 calls at once."""

import multiprocessing
import os
import tempfile
import time
from multiprocessing.connection import Connection
from typing import Any

import lib

from .loopback import Loopback

LATENCY, AT_ONCE = 0.2, 32
WARM_UP = lib.design("quick", only="fixed", seeds=1, sizes=[0], orders=1)  # the SDKs import much on their first call


def serve(pipe: Connection) -> None:
    """In a process of its own, as a real server is. Sends its address, then when its calls came, whenever asked."""
    with Loopback(LATENCY) as server:
        pipe.send(server.url)
        while pipe.recv():
            pipe.send([seen.when for seen in server.seen])
            server.seen.clear()


def main() -> None:
    os.environ |= {"ANTHROPIC_API_KEY": "not-a-real-key", "OPENAI_API_KEY": "not-a-real-key"}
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


if __name__ == "__main__":
    main()

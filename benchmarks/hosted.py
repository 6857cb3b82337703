"""The share of the ideal call rate reached against a loopback server: 200 ms latency, 32 calls at once."""

import os
import tempfile
import time

import lib

from .loopback import Loopback

LATENCY, AT_ONCE = 0.2, 32


def main() -> None:
    os.environ |= {"ANTHROPIC_API_KEY": "not-a-real-key", "OPENAI_API_KEY": "not-a-real-key"}
    for model in ("anthropic:claude-haiku-5-5", "openai:gpt-6-sol", "server:any"):
        for experiment in ("fixed", "loop"):
            with Loopback(LATENCY) as server, tempfile.TemporaryDirectory() as out:
                design, options = (
                    lib.design("published", only=experiment),
                    {"base_url": server.url, "concurrency": AT_ONCE},
                )
                lib.dry_run(model, lib.design("quick"), **options)  # type: ignore[arg-type]  # imports the SDK
                started = time.perf_counter()
                lib.run(model, design, out, cap=100, **options)  # type: ignore[arg-type]
                seconds = time.perf_counter() - started
                server.shutdown()
            ideal = len(server.seen) * LATENCY / AT_ONCE
            print(
                f"{model}, {experiment}: {len(server.seen):,} calls in {seconds:.1f} s, {ideal / seconds:.1%} of ideal"
            )


if __name__ == "__main__":
    main()

"""Is a memory search right and cheap, and does learning scale? python -m benchmarks.memories [SEARCHES]

The agents are simulated. Times are processor time.
"""

import io
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from contextlib import redirect_stderr
from pathlib import Path
from random import Random
from time import process_time
from typing import Any

import lib
from lib import Attempt, Case, Memory

WORDS = [f"{a}{b}{c}" for a in "bdfgklmnpr" for b in "aeiou" for c in "stvxz"]
FOUR = [Memory(size=size) for size in (1, 2, 3, 4)]


def tickets(n: int, first: int = 0) -> list[Case]:
    return [Case(" ".join(Random(i).sample(WORDS, 8)), "right") for i in range(first, first + n)]


def history(n: int) -> list[Attempt]:
    return [Attempt(case.input, "right" if i % 2 else "wrong", i % 2) for i, case in enumerate(tickets(n, 10**6))]


def grade(case: Case, output: str) -> bool:
    return bool(output == case.answer)


def search(luck: int, chance: Callable[[list[Attempt]], float], cases: int, memories: list[Memory] | None) -> Any:
    """The agent is right by a chance that depends on its memory, and by luck that differs with every memory."""

    def agent(ticket: str, memory: list[Attempt]) -> str:
        shown = [(attempt.input, attempt.reward) for attempt in memory]
        return "right" if Random(f"{luck}{ticket}{shown}").random() < chance(memory) else "wrong"

    return lib.find_memory(agent, tickets(cases), grade=grade, history=history(40), memories=memories)


def planted(memory: list[Attempt]) -> float:
    """16 successes are 15 points better than any other memory, however they are picked."""
    return 0.5 if not memory else 0.75 if len(memory) == 16 and all(a.reward for a in memory) else 0.6


def equals(n: int) -> None:
    for title, helped in (("no memory helps", 0.5), ("all help alike", 0.8)):
        found = [search(luck, lambda m, p=helped: p if m else 0.5, 200, FOUR) for luck in range(n)]  # type: ignore[misc]
        print(f"Where {title}, of {n} searches: {dict(Counter(each.finding for each in found))}", flush=True)


def one_best(n: int) -> None:
    # Only one of the three ways to pick is a candidate with 16 successes, so that there is a single best.
    others = [
        Memory(keep, pick, size) for keep in lib.memory.KEEP[:3] for pick in lib.memory.PICK for size in (4, 8, 12)
    ]
    best = Memory("successes", "random", 16)
    found = [search(luck, planted, 1000, [*others[:-1], best]) for luck in range(n)]
    print(f"One of 27 planted 15 points ahead, on 1,000 cases: found in {[e.best for e in found].count(best)} of {n}")
    share = max(len(each.results) / (1000 * len(each.table)) for each in found)
    print(f"Calls, over trying every candidate on every case: {share:.2f}", flush=True)


def learning(trials: int) -> tuple[float, int, int]:
    """Seconds, bytes and calls."""
    cases, calls = tickets(trials), list[None]()

    def trivial(ticket: str, memory: list[Attempt]) -> str:
        calls.append(None)
        return "right" if not memory or memory[-1].reward else "wrong"

    with tempfile.TemporaryDirectory() as out:
        started = process_time()
        lib.learn(trivial, cases, grade=grade, seeds=2, trials=trials, out=out).verdict  # noqa: B018
        return process_time() - started, sum(file.stat().st_size for file in Path(out).rglob("*.jsonl")), len(calls)


def scaling() -> None:
    learning(40)  # imports
    (short, small, _), (long, large, calls) = learning(200), learning(2000)
    print(f"learn on 2,000 trials over 200: {long / short:.1f} times the time, {large / small:.1f} times the disk")
    print(f"Our own time a call, saved to disk and judged: {1000 * long / calls:.2f} ms", flush=True)


def stores() -> None:
    def embed(texts: list[str]) -> list[list[float]]:
        return [[hash(text) % (i + 2) for i in range(384)] for text in texts]

    past, asked = history(10_500), [case.input for case in tickets(500)]
    for memory in (Memory(), Memory(embed=embed)):
        memory.store([*past, *(Attempt(text, "", 0) for text in asked)])  # so that embedding isn't timed
        store, started = memory.store(past[:10_000]), process_time()
        for attempt in past[10_000:]:
            store.add(attempt)
        added = process_time()
        for text in asked:
            store.recall(text)
        add, recall = 2 * (added - started), 2 * (process_time() - added)
        print(f"{memory} at 10,000 attempts: add {add:.3f} ms, recall {recall:.2f} ms")


if __name__ == "__main__":
    with redirect_stderr(io.StringIO()):
        equals(searches := int(sys.argv[1]) if len(sys.argv) > 1 else 90)
        one_best(-(-searches // 3))
        scaling()
        stores()

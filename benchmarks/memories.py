"""Is a memory search right and cheap, and does learning scale? python -m benchmarks.memories [SEARCHES]

The agents are simulated. Times are processor time.
"""

import io
import itertools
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
ANSWERS = ("red", "green", "blue", "gold")
FOUR = [Memory(size=size) for size in (1, 2, 3, 4)]


def tickets(n: int, first: int = 0) -> list[Case]:
    return [Case(" ".join(Random(i).sample(WORDS, 8)), "right") for i in range(first, first + n)]


def history(n: int) -> list[Attempt]:
    return [Attempt(case.input, "right" if i % 2 else "wrong", i % 2) for i, case in enumerate(tickets(n, 10**6))]


def grade(case: Case, output: str) -> bool:
    return bool(output == case.answer)


Chance = Callable[[list[Attempt]], float]
Agent = Callable[[str, list[Attempt]], str]


def lucky(luck: int, chance: Chance) -> Agent:
    """Is right by a chance that depends on its memory, and by luck that differs with every memory."""

    def agent(ticket: str, memory: list[Attempt]) -> str:
        shown = [(attempt.input, attempt.reward) for attempt in memory]
        return "right" if Random(f"{luck}{ticket}{shown}").random() < chance(memory) else "wrong"

    return agent


def unsteady(luck: int, skill: Callable[[int], float]) -> Agent:
    """Is blind to its memory, answers afresh each time, and is right by a chance that depends on the call's number."""
    rng, calls = Random(luck), itertools.count()
    return lambda ticket, memory: "right" if rng.random() < skill(next(calls)) else "wrong"


# No memory is better than the default for any of these, and only the second gains from a memory at all.
EQUALS: dict[str, Callable[[int], Agent]] = {
    "no memory helps": lambda luck: lucky(luck, lambda memory: 0.5),
    "all help alike, by 30 points": lambda luck: lucky(luck, lambda memory: 0.8 if memory else 0.5),
    "all help alike, by 8 points": lambda luck: lucky(luck, lambda memory: 0.58 if memory else 0.5),
    "it answers afresh when asked again": lambda luck: unsteady(luck, lambda call: 0.5),
    "it drifts": lambda luck: unsteady(luck, lambda call: 0.9 - call / 1400),
    "it alternates between deployments": lambda luck: unsteady(luck, lambda n: 0.9 if n % (2 + luck % 3) else 0.3),
    "its quota ends": lambda luck: unsteady(luck, lambda call: 0.9 if call < 450 + 5 * luck else 0.1),
}


def search(agent: Agent, cases: list[Case], memories: list[Memory] | None) -> Any:
    return lib.find_memory(agent, cases, grade=grade, history=history(40), memories=memories)


def planted(memory: list[Attempt]) -> float:
    """The 4 most similar successes are 15 points better than any other memory."""
    return 0.5 if not memory else 0.75 if len(memory) == 4 and all(a.reward for a in memory) else 0.6


def equals(n: int) -> None:
    for title, agent in EQUALS.items():
        found = [search(agent(luck), tickets(200), FOUR) for luck in range(n)]
        print(f"Where {title}, of {n} searches: {dict(Counter(each.finding for each in found))}", flush=True)


def one_best(n: int) -> None:
    rng = Random(0)
    cases = [Case(case.input, rng.choice(ANSWERS)) for case in tickets(1000)]  # they recur, so votes are tried too
    truth = {case.input: case.answer for case in cases}
    found, share = 0, 0.0
    for luck in range(n):
        agent, calls = lucky(luck, planted), list[str]()

        def counted(ticket: str, memory: list[Attempt], agent: Agent = agent, calls: list[str] = calls) -> str:
            calls.append(ticket)
            return str(truth[ticket]) if agent(ticket, memory) == "right" else "wrong"

        result = search(counted, cases, None)
        found += result.best == Memory("successes", size=4)
        share = max(share, len(calls) / (len(cases) * len(result.table)))
    print(f"One of the {len(result.table)} usual memories 15 points ahead, on 1,000 cases: found in {found} of {n}")
    print(f"Calls, over trying every candidate on every case: at most {share:.2f}", flush=True)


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


if __name__ == "__main__":
    with redirect_stderr(io.StringIO()):
        equals(searches := int(sys.argv[1]) if len(sys.argv) > 1 else 90)
        one_best(-(-searches // 3))
        scaling()

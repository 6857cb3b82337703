"""This benchmark measures whether a memory search is right and cheap, and how the cost of `lib.learn` grows.

    python -m benchmarks.memories [SEARCHES]

The agents are simulated, and times are CPU time.
"""

import io
import itertools
import math
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from contextlib import redirect_stderr
from pathlib import Path
from random import Random
from time import process_time
from typing import Any, NamedTuple

import lib
from lib import Attempt, Case, Memory

WORDS = [f"{a}{b}{c}" for a in "bdfgklmnpr" for b in "aeiou" for c in "stvxz"]
ANSWERS = ("red", "green", "blue", "gold")
FOUR_SIZES = [Memory(size=size) for size in (1, 2, 3, 4)]


def tickets(n: int, first: int = 0) -> list[Case]:
    """Return `n` cases of random words, whose right answer is always "right"."""
    return [Case(" ".join(Random(i).sample(WORDS, 8)), "right") for i in range(first, first + n)]


def history(n: int) -> list[Attempt]:
    """Return `n` past attempts at other tickets, of which every second one succeeded."""
    return [Attempt(case.input, "right" if i % 2 else "wrong", i % 2) for i, case in enumerate(tickets(n, 10**6))]


def grade(case: Case, output: str) -> bool:
    """Say whether the output is the case's right answer."""
    return bool(output == case.answer)


Agent = Callable[[str, list[Attempt]], str]


def memory_dependent_agent(seed: int, accuracy: Callable[[list[Attempt]], float]) -> Agent:
    """Return an agent whose accuracy depends on its memory. Which cases it gets right differs with every memory."""

    def agent(ticket: str, memory: list[Attempt]) -> str:
        shown = [(attempt.input, attempt.reward) for attempt in memory]
        return "right" if Random(f"{seed}{ticket}{shown}").random() < accuracy(memory) else "wrong"

    return agent


def time_dependent_agent(seed: int, accuracy: Callable[[int], float]) -> Agent:
    """Return an agent that ignores its memory, and whose accuracy depends on how many calls it has had."""
    rng = Random(seed)
    calls = itertools.count()
    return lambda ticket, memory: "right" if rng.random() < accuracy(next(calls)) else "wrong"


def alternating_agent(seed: int) -> Agent:
    """Return an agent whose calls go round 2, 3 or 4 deployments, one of which is much less accurate."""
    deployments = 2 + seed % 3
    return time_dependent_agent(seed, lambda call: 0.3 if call % deployments == 0 else 0.9)


# For none of these agents is any memory better than the default. Only the second and third gain from a memory at all.
NO_BEST_MEMORY: dict[str, Callable[[int], Agent]] = {
    "no memory helps": lambda seed: memory_dependent_agent(seed, lambda memory: 0.5),
    "all help alike, by 30 points": lambda seed: memory_dependent_agent(seed, lambda memory: 0.8 if memory else 0.5),
    "all help alike, by 8 points": lambda seed: memory_dependent_agent(seed, lambda memory: 0.58 if memory else 0.5),
    "it answers afresh when asked again": lambda seed: time_dependent_agent(seed, lambda call: 0.5),
    "it drifts": lambda seed: time_dependent_agent(seed, lambda call: 0.9 - call / 1400),
    "it alternates between deployments": alternating_agent,
    "its quota ends": lambda seed: time_dependent_agent(seed, lambda call: 0.9 if call < 450 + 5 * seed else 0.1),
}


def search(agent: Agent, cases: list[Case], memories: list[Memory] | None) -> Any:
    """Search for the agent's best memory among `memories`, or else among the usual candidates."""
    return lib.find_memory(agent, cases, grade=grade, history=history(40), memories=memories)


def accuracy_with_one_best(memory: list[Attempt]) -> float:
    """Return an accuracy that is 15 points higher with 4 successes than with any other memory."""
    if not memory:
        return 0.5
    if len(memory) == 4 and all(attempt.reward for attempt in memory):
        return 0.75
    return 0.6


def print_false_findings(searches: int) -> None:
    """Print what searches find when no memory is really better than the default."""
    for title, make_agent in NO_BEST_MEMORY.items():
        findings = Counter(search(make_agent(seed), tickets(200), FOUR_SIZES).finding for seed in range(searches))
        print(f"Where {title}, of {searches} searches: {dict(findings)}", flush=True)


def search_with_one_best(seed: int, cases: list[Case]) -> tuple[Any, int]:
    """Run a search in which one memory really is the best. Return the search, and the number of calls that it made."""
    right_answers = {case.input: case.answer for case in cases}
    right_or_wrong = memory_dependent_agent(seed, accuracy_with_one_best)
    calls = 0

    def agent(ticket: str, memory: list[Attempt]) -> str:
        nonlocal calls
        calls += 1
        return str(right_answers[ticket]) if right_or_wrong(ticket, memory) == "right" else "wrong"

    result = search(agent, cases, None)
    return result, calls


def print_true_findings(searches: int) -> None:
    """Print how often a search finds the memory that really is the best, and how many calls it needs."""
    rng = Random(0)
    # A few answers recur, so that the search tries memories that vote too.
    cases = [Case(case.input, rng.choice(ANSWERS)) for case in tickets(1000)]
    found = 0
    largest_share = 0.0
    for seed in range(searches):
        result, calls = search_with_one_best(seed, cases)
        candidates = len(result.table)
        found += result.best == Memory("successes", size=4)
        largest_share = max(largest_share, calls / (len(cases) * candidates))
    print(f"One of the {candidates} usual memories is 15 points ahead, on 1,000 cases: found in {found} of {searches}")
    print(f"Calls, as a share of trying every candidate on every case: at most {largest_share:.2f}", flush=True)


class LearningCost(NamedTuple):
    """A LearningCost holds what one run of `lib.learn` took."""

    seconds: float
    disk_bytes: int
    calls: int


def measure_learning(trials: int) -> LearningCost:
    """Run `lib.learn` with an agent that takes no time, so that only rewardflip's own work is measured."""
    cases = tickets(trials)
    calls = 0

    def agent(ticket: str, memory: list[Attempt]) -> str:
        nonlocal calls
        calls += 1
        return "right" if not memory or memory[-1].reward else "wrong"

    with tempfile.TemporaryDirectory() as out:
        started = process_time()
        report = lib.learn(agent, cases, grade=grade, seeds=2, trials=trials, out=out)
        assert report.verdict  # so that the time includes the analysis
        seconds = process_time() - started
        return LearningCost(seconds, sum(file.stat().st_size for file in Path(out).rglob("*.jsonl")), calls)


def print_learning_costs() -> None:
    """Print how the time and the disk space of `lib.learn` grow with ten times the trials."""
    measure_learning(40)  # so that imports aren't timed
    short, long = measure_learning(200), measure_learning(2000)
    print(
        f"learn on 2,000 trials over 200: {long.seconds / short.seconds:.1f} times the time, "
        f"{long.disk_bytes / short.disk_bytes:.1f} times the disk"
    )
    print(f"Our own time per call, with saving and analysis: {1000 * long.seconds / long.calls:.2f} ms", flush=True)


def main(searches: int) -> None:
    """Run all three parts, without their progress bars."""
    with redirect_stderr(io.StringIO()):
        print_false_findings(searches)
        print_true_findings(math.ceil(searches / 3))
        print_learning_costs()


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 90)

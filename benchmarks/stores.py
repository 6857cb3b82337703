"""This benchmark times a memory's SQLite file against LangGraph's SQLite store, with the same texts and vectors.

    python -m benchmarks.stores [--attempts 10000] [--calls 100]

The vectors are looked up, so that no embedding model's time is counted. Stores that are compared take turns, call by
call. LangGraph's store needs a Python whose sqlite3 can load extensions, as Debian's can.
"""

import argparse
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cache
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any
from zlib import crc32

import numpy as np
import psutil
from langgraph.store.base import PutOp
from langgraph.store.sqlite import SqliteStore

import lib

from .measuring import run_in_new_process

DIMENSIONS = 384
MEMORY_SIZE = 8
TIMES_OPENED = 3
NAMESPACE = ("attempts",)
Calls = dict[str, Callable[[lib.Attempt], object]]


def tickets(count: int, seed: int) -> list[lib.Attempt]:
    """Return attempts whose inputs are 20 made-up words, with word frequencies like those of a real language."""
    words = np.random.default_rng(seed).zipf(1.2, (count, 20)) % 30_000
    texts = (" ".join(f"w{word}x" for word in row) for row in words.tolist())
    return [lib.Attempt(text, f"desk {n % 7}", n % 2) for n, text in enumerate(texts)]


@cache
def vector(text: str) -> Any:
    """Return a random vector that is always the same for the same text."""
    return np.random.default_rng(crc32(text.encode())).normal(size=DIMENSIONS).astype(np.float32)


def embed(texts: Sequence[str]) -> Any:
    """Return a vector for each text, as an embedding model would."""
    return np.array([vector(text) for text in texts])


def as_item(attempt: lib.Attempt) -> dict[str, Any]:
    """Return the attempt as a value for LangGraph's store."""
    return {"input": attempt.input, "output": attempt.output, "reward": attempt.reward}


def langgraph_store(connection: sqlite3.Connection, past: Sequence[lib.Attempt]) -> Any:
    """Return a LangGraph store that holds the past attempts, indexed by their inputs' vectors."""
    index: Any = {"dims": DIMENSIONS, "embed": lambda texts: embed(texts).tolist(), "text_fields": ["input"]}
    store = SqliteStore(connection, index=index)
    store.setup()
    for start in range(0, len(past), 1000):
        batch = enumerate(past[start : start + 1000], start)
        store.batch(PutOp(NAMESPACE, str(key), as_item(attempt)) for key, attempt in batch)
    return store


def median_times(calls: Calls, cases: Sequence[lib.Attempt]) -> dict[str, float]:
    """Return each function's median time in milliseconds.

    They are called in random order, because a call is slower after one that has emptied the CPU's caches.
    """
    times: dict[str, list[float]] = {name: [] for name in calls}
    rng = np.random.default_rng(0)
    for case in cases:
        vector(case.input)  # computed and cached before the timing starts
        for name in rng.permutation(list(calls)):
            start = perf_counter()
            calls[name](case)
            times[name].append(1000 * (perf_counter() - start))
    return {name: median(durations) for name, durations in times.items()}


def measure_opening(path: Path, by: str) -> tuple[float, float]:
    """Return the seconds and the megabytes that it takes to open a store's file and recall once."""
    before = psutil.Process().memory_info().rss
    start = perf_counter()
    with lib.open_store(path, embed if by == "vectors" else None) as store:
        store.recall("w1x w2x")
        return perf_counter() - start, (psutil.Process().memory_info().rss - before) / 1e6


def measure(folder: Path, count: int, by: str, calls: int) -> dict[str, float]:
    """Return all measurements for stores of `count` attempts, with similarity `by` either "vectors" or "words"."""
    past = tickets(count, seed=0)
    cases = tickets(3 * calls, seed=1)  # a third for each of the three comparisons
    path = folder / f"{by}-{count}.db"
    memory = lib.Memory(size=MEMORY_SIZE, embed=embed if by == "vectors" else None)
    # This is how LangGraph itself connects. Like our store, it then syncs every commit to disk.
    connection = sqlite3.connect(path.with_suffix(".langgraph"), check_same_thread=False, isolation_level=None)
    with closing(connection), memory.store(past, path=path) as ours:
        theirs = langgraph_store(connection, past)
        in_process = memory.store(past)
        seconds, megabytes = zip(
            *(run_in_new_process(measure_opening, path, by) for _ in range(TIMES_OPENED)), strict=True
        )

        def search(case: lib.Attempt) -> list[str]:
            return [item.value["input"] for item in theirs.search(NAMESPACE, query=case.input, limit=MEMORY_SIZE)]

        def recall(case: lib.Attempt) -> list[str]:
            return [attempt.input for attempt in ours.recall(case.input)]

        if by == "vectors" and set(search(past[0])) != set(recall(past[0])):
            raise SystemExit("The two stores recall different attempts, so their times can't be compared.")
        recalls: Calls = {"recall": recall, "their recall": search}
        locations: Calls = {"from the file": recall, "in the process": lambda case: in_process.recall(case.input)}
        adds: Calls = {"add": ours.add, "their add": lambda case: theirs.put(NAMESPACE, case.input, as_item(case))}
        times = {"seconds": median(seconds), "megabytes": median(megabytes)}
        return (
            times
            | median_times(recalls, cases[::3])
            | median_times(locations, cases[1::3])
            | median_times(adds, cases[2::3])
        )


def table_row(what: str, measured: float, baseline: float, unit: str, max_ratio: float) -> str:
    """Return a Markdown row that compares a measurement with its baseline, and says whether the aim was met."""
    ratio = measured / baseline
    aim = f"at most {max_ratio:g}: {'met' if ratio <= max_ratio else 'missed'}"
    return f"| {what} | {measured:.3g} {unit} | {baseline:.3g} {unit} | {ratio:.3g} | {aim} |"


def main() -> None:
    """Run the benchmark with the options on the command line, and print a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--attempts", type=int, default=10_000, help="the smaller size; the larger is ten times that")
    parser.add_argument("--calls", type=int, default=100, help="the number of calls behind each median")
    options = parser.parse_args()
    if not hasattr(sqlite3.Connection, "enable_load_extension"):
        parser.error("LangGraph's store needs a Python whose sqlite3 can load extensions, and this one's can't.")
    few, many = options.attempts, 10 * options.attempts
    print("| What | Measured | Against | Ratio | Aim |\n|---|---|---|---|---|")
    for by in ("vectors", "words"):
        with TemporaryDirectory() as folder:
            found = {count: measure(Path(folder), count, by, options.calls) for count in (few, many)}
        for what, ours, other, max_ratio in (
            ("recall, against LangGraph", "recall", "their recall", 0.5),
            ("a durable add, against LangGraph", "add", "their add", 1),
            ("recall from a file, against in the process", "from the file", "in the process", 1.5),
        ):
            for count, times in found.items():
                print(table_row(f"By {by}, {count:,} attempts: {what}", times[ours], times[other], "ms", max_ratio))
        for what, key, unit in (("time", "seconds", "s"), ("memory", "megabytes", "MB")):
            label = f"By {by}: {what} to open {many:,} attempts, against {few:,}"
            print(table_row(label, found[many][key], found[few][key], unit, 11), flush=True)


if __name__ == "__main__":
    main()

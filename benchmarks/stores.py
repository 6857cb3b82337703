"""Times a memory's file beside LangGraph's SQLite store, with the same texts and the same vectors.

    python -m benchmarks.stores [--attempts 10000] [--calls 100]

Vectors are looked up, so that no embedder's time is counted. Stores that are compared take turns, call by call.
LangGraph's store needs a Python whose sqlite3 can load extensions, as Debian's can.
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

from .measuring import alone

WIDTH, SHOWN, OPENINGS = 384, 8, 3
SPACE = ("attempts",)
Calls = dict[str, Callable[[lib.Attempt], object]]


def tickets(count: int, seed: int) -> list[lib.Attempt]:
    """Makes texts of 20 words, whose frequencies fall off as those of a language do."""
    words = np.random.default_rng(seed).zipf(1.2, (count, 20)) % 30_000
    texts = (" ".join(f"w{word}x" for word in row) for row in words.tolist())
    return [lib.Attempt(written, f"desk {n % 7}", n % 2) for n, written in enumerate(texts)]


@cache
def vector(written: str) -> Any:
    return np.random.default_rng(crc32(written.encode())).normal(size=WIDTH).astype(np.float32)


def embed(texts: Sequence[str]) -> Any:
    return np.array([vector(written) for written in texts])


def as_item(attempt: lib.Attempt) -> dict[str, Any]:
    return {"input": attempt.input, "output": attempt.output, "reward": attempt.reward}


def langgraph_store(connection: sqlite3.Connection, past: Sequence[lib.Attempt]) -> Any:
    index: Any = {"dims": WIDTH, "embed": lambda texts: embed(texts).tolist(), "text_fields": ["input"]}
    store = SqliteStore(connection, index=index)
    store.setup()
    for start in range(0, len(past), 1000):
        store.batch(PutOp(SPACE, str(n), as_item(it)) for n, it in enumerate(past[start : start + 1000], start))
    return store


def median_times(calls: Calls, cases: Sequence[lib.Attempt]) -> dict[str, float]:
    """Gives milliseconds. The order is shuffled, since a call is slower after one that has emptied the caches."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    rng = np.random.default_rng(0)
    for case in cases:
        vector(case.input)
        for name in rng.permutation(list(calls)):
            start = perf_counter()
            calls[name](case)
            times[name].append(1000 * (perf_counter() - start))
    return {name: median(own) for name, own in times.items()}


def opening(path: Path, by: str) -> tuple[float, float]:
    """Gives the seconds and the megabytes that opening a file and recalling once take."""
    before, start = psutil.Process().memory_info().rss, perf_counter()
    with lib.open_store(path, embed if by == "vectors" else None) as store:
        store.recall("w1x w2x")
        return perf_counter() - start, (psutil.Process().memory_info().rss - before) / 1e6


def measure(folder: Path, count: int, by: str, calls: int) -> dict[str, float]:
    past, path, cases = tickets(count, 0), folder / f"{by}-{count}.db", tickets(3 * calls, 1)
    memory = lib.Memory(size=SHOWN, embed=embed if by == "vectors" else None)
    # LangGraph's own way to connect, and so SQLite's default of a synced commit, as ours.
    connection = sqlite3.connect(path.with_suffix(".langgraph"), check_same_thread=False, isolation_level=None)
    with closing(connection), memory.store(past, path=path) as ours:
        theirs, in_process = langgraph_store(connection, past), memory.store(past)
        seconds, megabytes = zip(*(alone(opening, path, by) for _ in range(OPENINGS)), strict=True)

        def search(case: lib.Attempt) -> list[str]:
            return [item.value["input"] for item in theirs.search(SPACE, query=case.input, limit=SHOWN)]

        def recall(case: lib.Attempt) -> list[str]:
            return [attempt.input for attempt in ours.recall(case.input)]

        if by == "vectors" and set(search(past[0])) != set(recall(past[0])):
            raise SystemExit("The two stores recall different attempts, so their times can't be compared.")
        recalls: Calls = {"recall": recall, "their recall": search}
        homes: Calls = {"from the file": recall, "in the process": lambda case: in_process.recall(case.input)}
        adds: Calls = {"add": ours.add, "their add": lambda case: theirs.put(SPACE, case.input, as_item(case))}
        times = {"seconds": median(seconds), "megabytes": median(megabytes)}
        return (
            times
            | median_times(recalls, cases[::3])
            | median_times(homes, cases[1::3])
            | median_times(adds, cases[2::3])
        )


def row(what: str, one: float, other: float, unit: str, most: float) -> str:
    met = "met" if one / other <= most else "missed"
    return f"| {what} | {one:.3g} {unit} | {other:.3g} {unit} | {one / other:.3g} | at most {most:g}: {met} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--attempts", type=int, default=10_000, help="the smaller size; the larger is ten times that")
    parser.add_argument("--calls", type=int, default=100, help="for each median")
    options = parser.parse_args()
    if not hasattr(sqlite3.Connection, "enable_load_extension"):
        parser.error("LangGraph's store needs a Python whose sqlite3 can load extensions, and this one's can't.")
    few, many = options.attempts, 10 * options.attempts
    print("| What | Measured | Against | Ratio | Aim |\n|---|---|---|---|---|")
    for by in ("vectors", "words"):
        with TemporaryDirectory() as folder:
            found = {count: measure(Path(folder), count, by, options.calls) for count in (few, many)}
        for what, ours, other, most in (
            ("recall, against LangGraph", "recall", "their recall", 0.5),
            ("a durable add, against LangGraph", "add", "their add", 1),
            ("recall from a file, against in the process", "from the file", "in the process", 1.5),
        ):
            for count, times in found.items():
                print(row(f"By {by}, {count:,} attempts: {what}", times[ours], times[other], "ms", most))
        for what, key, unit in (("time", "seconds", "s"), ("memory", "megabytes", "MB")):
            label = f"By {by}: {what} to open {many:,} attempts, against {few:,}"
            print(row(label, found[many][key], found[few][key], unit, 11), flush=True)


if __name__ == "__main__":
    main()

"""Seconds for a redraw; and how the time to load and to report grows with ten times the calls."""

import resource
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from statistics import median

import pandas as pd

import lib
from lib.notebook.workspace import SHIPPED
from lib.reporting.export import FIGURES, chart


def seconds(work: Callable[[], object], repeat: int = 3) -> float:
    """Of processor time, the median."""
    return median(timeit.repeat(work, "gc.enable()", time.process_time, repeat=repeat, number=1))


def redraw(name: str, table: pd.DataFrame) -> None:
    chart(name, table)._repr_png_()


def report(table: pd.DataFrame) -> None:
    judged = lib.Report(table)
    str(judged)
    judged.as_json()


def growth() -> None:
    taken = {}
    for seeds, repeat in ((24, 3), (240, 1)):
        with tempfile.TemporaryDirectory() as out:
            calls = len(lib.run("ref:reader", lib.design(seeds=seeds, loop_seeds=seeds), out))
            loading = seconds(partial(lib.load, out), repeat)
            taken[calls] = {"load": loading, "report": seconds(partial(report, lib.load(out)), repeat)}
    (few, short), (many, long) = taken.items()
    for name in short:
        times = f"{short[name]:.2f} s on {few:,} calls, {long[name]:.2f} s on {many:,}"
        print(f"{name}: {times}; {long[name] / short[name]:.1f} times as long")
    print(f"At most {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")


def main() -> None:
    table = pd.concat([lib.load(SHIPPED), lib.run("ref:reader", "published"), lib.run("ref:copier", "published")])
    print(f"A redraw on {len(table):,} calls of three models:")
    for name in FIGURES:
        print(f"  {name}: {seconds(partial(redraw, name, table)):.2f} s")
    growth()


if __name__ == "__main__":
    main()

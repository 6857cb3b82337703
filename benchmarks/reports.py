"""Seconds for a redraw, and seconds and memory for a report on ten times the published design."""

import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial

import pandas as pd

import lib
from lib.notebook.workspace import SHIPPED
from lib.reporting.export import FIGURES, chart


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def redraw(name: str, table: pd.DataFrame) -> None:
    chart(name, table)._repr_png_()


def main() -> None:
    table = pd.concat([lib.load(SHIPPED), lib.run("ref:reader", "published"), lib.run("ref:copier", "published")])
    print(f"A redraw on {len(table):,} calls of three models, median of three:")
    for name in FIGURES:
        print(f"  {name}: {sorted(seconds(partial(redraw, name, table)) for _ in range(3))[1]:.2f} s")
    with tempfile.TemporaryDirectory() as out:
        calls = len(lib.run("ref:reader", lib.design("published", seeds=30, loop_seeds=300), out))
        command = [sys.executable, "-m", "lib", "report", out, "--out", f"{out}/figures"]
        taken = seconds(lambda: subprocess.run(command, check=True, capture_output=True))
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
    print(f"report --out on {calls:,} calls: {taken:.1f} s, {peak:.2f} GB")


if __name__ == "__main__":
    main()

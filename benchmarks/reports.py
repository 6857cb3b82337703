"""This benchmark times what users wait for: commands, figures, reports on large runs, and a notebook's widgets."""

import io
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from statistics import median
from typing import Any
from unittest import mock

import pandas as pd

import lib
from lib.notebook.panels import refresh_screen
from lib.notebook.workspace import ROOT, SHIPPED_NUMBERS_RUN, folder, saved_calls
from lib.reporting.selection import FIGURES, Selection

HOSTED = "anthropic:claude-haiku-5-5"


def cpu_seconds(work: Callable[[], object], repeat: int = 3) -> float:
    """Return the median CPU time of the work."""
    return median(timeit.repeat(work, "gc.enable()", time.process_time, repeat=repeat, number=1))


def time_command(*arguments: object) -> float:
    """Return the CPU time that `python -m lib` takes with these arguments, imports included."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-m", "lib", *map(str, arguments)], cwd=ROOT, capture_output=True, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def print_command_times() -> None:
    """Print the times of the commands that call no model, and of an export."""
    table = lib.load(SHIPPED_NUMBERS_RUN)
    with tempfile.TemporaryDirectory() as out:
        commands: dict[str, list[object]] = {
            "--help": ["--help"],
            "a dry run of the default design": ["run", "--model", "ref:reader", "--out", f"{out}/run", "--dry-run"],
            "the same for a hosted model": ["run", "--model", HOSTED, "--out", f"{out}/run", "--dry-run"],
            "report --out, on the shipped balanced run": ["report", SHIPPED_NUMBERS_RUN, "--out", f"{out}/export"],
        }
        for name, arguments in commands.items():
            print(f"{name}: {median(time_command(*arguments) for _ in range(3)):.2f} s")
        for width in (3.3, 6.5):
            exporting = cpu_seconds(partial(export, table, f"{out}/export", width))
            print(f"That export alone, in a running Python, at {width} inches: {exporting:.2f} s")


def run_notebook_9() -> Any:
    """Run notebook 9 with a simulated model, on as many cases as the MiniLM router gets, and return its form."""
    cells = json.loads((ROOT / "notebooks" / "09_find_a_memory.ipynb").read_text(encoding="utf-8"))["cells"]
    namespace: dict[str, Any] = {}
    _set_up, *sources = ("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    for source in sources:
        exec(source, namespace)
        for panel, widget, value in (("form", "embed", None), ("form", "cases", 1000), ("length", "trials", 2000)):
            if panel in namespace:
                namespace[panel].widgets[widget].value = value
    return namespace["form"]


def time_changes_of_model() -> list[str]:
    """Return lines that say how long notebook 9 takes to react when another model is chosen."""
    form = run_notebook_9()
    out = folder("memory")
    notebook_calls = len(saved_calls(out))
    calls_per_seed = lib.design(seeds=1, loop_seeds=1).calls
    changes = [
        (HOSTED, "usual", "a priced model"),
        ("ref:copier", "usual", "a free one"),
        ("ref:reader", 1000, f"the one that made {notebook_calls:,} of them"),
    ]
    lines = []
    for total_calls in (55_000, 110_000):
        seeds = (total_calls - notebook_calls) // calls_per_seed + 1
        lib.run("ref:random", lib.design(seeds=seeds, loop_seeds=seeds), out)
        refresh_screen()  # a notebook does this after every cell
        lines.append(
            f"A change of model in notebook 9, on {form.file.name}, with {len(saved_calls(out)):,} calls saved:"
        )
        for model, cases, which in changes:
            form.widgets["cases"].value = cases
            change = partial(setattr, form.widgets["model"], "value", model)
            lines.append(f"  to {which}: {cpu_seconds(change, repeat=1):.2f} s")
    return lines


def print_notebook_times() -> None:
    """Print how long notebook 9 takes to react. It runs in a temporary results folder."""
    with (
        tempfile.TemporaryDirectory() as results,
        # With REWARDFLIP_CHOICES set, a run that stops raises an error and doesn't wait for a button.
        mock.patch.dict(
            os.environ, REWARDFLIP_RESULTS=results, REWARDFLIP_CHOICES=results, REWARDFLIP_MODEL="ref:reader"
        ),
        redirect_stdout(io.StringIO()),  # outside a notebook, the widgets are printed
        redirect_stderr(io.StringIO()),
    ):
        lines = time_changes_of_model()
    print(*lines, sep="\n")


def export(table: pd.DataFrame, out: str, width: float) -> None:
    """Analyse the table and export it."""
    lib.Report(table).export(out, width=width)


def redraw(name: str, table: pd.DataFrame) -> None:
    """Draw one figure, and render it as a notebook would."""
    Selection().chart(name, table)._repr_png_()


def write_report(table: pd.DataFrame) -> None:
    """Analyse the table, and write its report as text and as JSON."""
    report = lib.Report(table)
    str(report)
    report.as_json()


def time_load_and_report(out: str) -> dict[str, float]:
    """Return the CPU time to load this results folder, and to report on it."""
    loading = cpu_seconds(partial(lib.load, out), repeat=1)
    return {"load": loading, "report": cpu_seconds(partial(write_report, lib.load(out)), repeat=1)}


def print_growth() -> None:
    """Print how the time to load and to report grows with ten times the calls."""
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        few = len(lib.run("ref:reader", lib.design(seeds=24, loop_seeds=24), small))
        many = len(lib.run("ref:reader", lib.design(seeds=240, loop_seeds=240), large))
        # The sizes alternate, so that both meet the same load on the machine, and neither finds its own values cached.
        rounds = [(time_load_and_report(small), time_load_and_report(large)) for _ in range(7)]
    for name in ("load", "report"):
        short = median(on_few[name] for on_few, _ in rounds)
        long = median(on_many[name] for _, on_many in rounds)
        print(f"{name}: {short:.2f} s on {few:,} calls, {long:.2f} s on {many:,}; {long / short:.1f} times as long")
    print(f"Peak RAM: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")


def main() -> None:
    """Run every part of the benchmark."""
    print_command_times()
    table = pd.concat(
        [lib.load(SHIPPED_NUMBERS_RUN), lib.run("ref:reader", "published"), lib.run("ref:copier", "published")]
    )
    print(f"A redraw on {len(table):,} calls of three models:")
    for name in FIGURES:
        print(f"  {name}: {cpu_seconds(partial(redraw, name, table)):.2f} s")
    print_growth()
    print_notebook_times()


if __name__ == "__main__":
    main()

"""Seconds for the commands that users wait on, for redraws, and to load and report on ten times the calls."""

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
from lib.notebook.panels import catch_up
from lib.notebook.workspace import ROOT, SHIPPED, folder, saved
from lib.reporting.selection import FIGURES, Selection

HOSTED = "anthropic:claude-haiku-5-5"


def seconds(work: Callable[[], object], repeat: int = 3) -> float:
    """Gives the median of processor time."""
    return median(timeit.repeat(work, "gc.enable()", time.process_time, repeat=repeat, number=1))


def command(*arguments: object) -> float:
    """Gives the seconds of processor time that `python -m lib` takes with these arguments, imports included."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-m", "lib", *map(str, arguments)], cwd=ROOT, capture_output=True, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def waits() -> None:
    table = lib.load(SHIPPED)
    with tempfile.TemporaryDirectory() as out:
        commands: dict[str, list[object]] = {
            "--help": ["--help"],
            "a dry run of the default design": ["run", "--model", "ref:reader", "--out", f"{out}/run", "--dry-run"],
            "the same for a hosted model": ["run", "--model", HOSTED, "--out", f"{out}/run", "--dry-run"],
            "report --out, on the shipped balanced run": ["report", SHIPPED, "--out", f"{out}/export"],
        }
        for name, arguments in commands.items():
            print(f"{name}: {median(command(*arguments) for _ in range(3)):.2f} s")
        for width in (3.3, 6.5):
            exporting = seconds(partial(export, table, f"{out}/export", width))
            print(f"That export alone, in a running Python, at {width} inches: {exporting:.2f} s")


def notebook_9() -> Any:
    """Runs all of it with a simulated model, at the sizes that the MiniLM router has, and gives its form."""
    cells = json.loads((ROOT / "notebooks" / "09_find_a_memory.ipynb").read_text(encoding="utf-8"))["cells"]
    names: dict[str, Any] = {}
    for source in ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"][1:]:  # after the set-up
        exec(source, names)
        for panel, control, value in (("form", "embed", None), ("form", "cases", 1000), ("length", "trials", 2000)):
            if panel in names:
                names[panel].controls[control].value = value
    return names["form"]


def changes_of_model() -> list[str]:
    form, out, lines = notebook_9(), folder("memory"), []
    own, a_seed = len(saved(out)), lib.design(seeds=1, loop_seeds=1).calls
    changes = [
        (HOSTED, "usual", "a priced model"),
        ("ref:copier", "usual", "a free one"),
        ("ref:reader", 1000, f"the one that made {own:,} of them"),
    ]
    for calls in (55_000, 110_000):
        n = (calls - own) // a_seed + 1
        lib.run("ref:random", lib.design(seeds=n, loop_seeds=n), out)
        catch_up()  # as after any cell
        lines.append(f"A change of model in notebook 9, on {form.file.name}, with {len(saved(out)):,} calls saved:")
        for model, cases, which in changes:
            form.controls["cases"].value = cases
            change = partial(setattr, form.controls["model"], "value", model)
            lines.append(f"  to {which}: {seconds(change, repeat=1):.2f} s")
    return lines


def notebook_waits() -> None:
    with (
        tempfile.TemporaryDirectory() as results,
        # With CHOICES set, a run that stops raises, and doesn't wait for a button.
        mock.patch.dict(
            os.environ, REWARDFLIP_RESULTS=results, REWARDFLIP_CHOICES=results, REWARDFLIP_MODEL="ref:reader"
        ),
        redirect_stdout(io.StringIO()),  # where the widgets go without a notebook
        redirect_stderr(io.StringIO()),
    ):
        lines = changes_of_model()
    print(*lines, sep="\n")


def export(table: pd.DataFrame, out: str, width: float) -> None:
    lib.Report(table).export(out, width=width)


def redraw(name: str, table: pd.DataFrame) -> None:
    Selection().chart(name, table)._repr_png_()


def report(table: pd.DataFrame) -> None:
    judged = lib.Report(table)
    str(judged)
    judged.as_json()


def costs(out: str) -> dict[str, float]:
    loading = seconds(partial(lib.load, out), repeat=1)
    return {"load": loading, "report": seconds(partial(report, lib.load(out)), repeat=1)}


def growth() -> None:
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        few = len(lib.run("ref:reader", lib.design(seeds=24, loop_seeds=24), small))
        many = len(lib.run("ref:reader", lib.design(seeds=240, loop_seeds=240), large))
        # In turn, so that both meet the same machine, and neither finds its own memoised ceilings from the last round.
        rounds = [(costs(small), costs(large)) for _ in range(7)]
    for name in ("load", "report"):
        short, long = (median(taken[name] for taken in size) for size in zip(*rounds, strict=True))
        print(f"{name}: {short:.2f} s on {few:,} calls, {long:.2f} s on {many:,}; {long / short:.1f} times as long")
    print(f"At most {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")


def main() -> None:
    waits()
    table = pd.concat([lib.load(SHIPPED), lib.run("ref:reader", "published"), lib.run("ref:copier", "published")])
    print(f"A redraw on {len(table):,} calls of three models:")
    for name in FIGURES:
        print(f"  {name}: {seconds(partial(redraw, name, table)):.2f} s")
    growth()
    notebook_waits()


if __name__ == "__main__":
    main()

"""Makes our runs on Banking77, and copies them to data/ without the data set's texts.

python -m scripts.banking77 TEST_CSV WORK_FOLDER [NAME...]. The whole runs stay in WORK_FOLDER, and resume from there.
"""

import gzip
import json
import shutil
import sys
from collections import defaultdict
from pathlib import Path
from random import Random
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

import lib
from examples import minilm_router
from lib.memory.words import folded
from lib.storage import format1, store

ROOT = Path(__file__).resolve().parent.parent
SMALL = "hf:HuggingFaceTB/SmolLM2-360M-Instruct"


def router(table: str, out: Path) -> Any:
    return minilm_router.search(table, "text", "category", out=out, version=1)


def noisy_router(table: str, out: Path) -> Any:
    feedback = lib.Feedback(rated=0.2, wrong=0.15)
    return minilm_router.search(table, "text", "category", feedback=feedback, out=out, version=1)


def online(table: str, out: Path) -> Any:
    ten = sorted(Random(0).sample(sorted(set(pd.read_csv(table).category)), 10))
    rows: dict[str, Any] = {"table": table, "input": "text", "answer": "category", "categories": ten}
    return lib.learn(SMALL, **rows, memory=lib.Memory(keep="successes"), trials=120, seeds=4, out=out)


RUNS = {"minilm-banking77": router, "minilm-banking77-noisy": noisy_router, "smollm2-360m-banking77": online}


def without_texts(run: Path, table: str, copy: Path) -> None:
    """Each text becomes its row's number, from 1. Prompts go, and with them the ids by which calls are reused."""
    rows = {folded(text): f"row {n}" for n, text in enumerate(pd.read_csv(table).text, 1)}
    files: dict[str, list[format1.Line]] = defaultdict(list)
    for header, calls, _ in store.read(run):
        lines = files[header.run]
        lines += [] if lines else [format1.header_line(header)]
        for call in calls:
            call.input, call.id, call.system, call.prompt = rows[folded(call.input)], None, None, None
            call.memory = tuple(shown._replace(input=rows[folded(shown.input)]) for shown in call.memory)
            lines.append(format1.call_line(call))
    shutil.rmtree(copy, ignore_errors=True)
    (copy / "calls").mkdir(parents=True)
    shutil.copy(run / store.MARKER, copy)
    for number, (name, lines) in enumerate(files.items(), 1):
        written = "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines)
        (copy / "calls" / f"{number:06}-{name}.jsonl.gz").write_bytes(gzip.compress(written.encode(), mtime=0))


def picture() -> None:
    """The router's two searches, on one scale."""
    titles = {"minilm-banking77": "Every answer rated", "minilm-banking77-noisy": "20% rated, 15% of those wrongly"}
    figure = Figure((10, 8))
    axes = figure.subplots(2, gridspec_kw={"left": 0.26, "right": 0.88, "top": 0.95, "bottom": 0.13, "hspace": 0.4})
    for ax, (name, title) in zip(axes, titles.items(), strict=True):
        search = lib.load_search(ROOT / "data" / name)
        search.figure(ax=ax).set_xlim(-8, 21)
        finding = {"better": "the winner is better", "default": "the default already works", "none": "none helps"}
        ax.set_title(f"{title}: {finding[str(search.finding)]}", loc="left", weight="bold", x=-0.39, y=1.02)
    note = "A MiniLM router on Banking77's 77 categories (real run, simulated feedback).\n"
    note += "Bars: 95% intervals. Shown are the 8 of 27 memories that lasted longest in the search."
    figure.text(0.02, 0.015, note, size="small", color="dimgrey")
    figure.savefig(ROOT / "figures" / "find_memory.png", dpi=150)


def main(table: str, work: str, *names: str) -> None:
    for name in names or RUNS:
        print(RUNS[name](table, Path(work, name)), flush=True)
        without_texts(Path(work, name), table, ROOT / "data" / name)
    picture()


if __name__ == "__main__":
    main(*sys.argv[1:])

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

import lib
from examples import minilm_router
from lib.common.likeness import folded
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


def main(table: str, work: str, *names: str) -> None:
    for name in names or RUNS:
        print(RUNS[name](table, Path(work, name)), flush=True)
        without_texts(Path(work, name), table, ROOT / "data" / name)


if __name__ == "__main__":
    main(*sys.argv[1:])

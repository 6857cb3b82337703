"""Makes our runs on Banking77 and CLINC150, and copies them to data/ without the data sets' texts.

python -m scripts.real_tables DATA WORK [NAME...]. DATA holds banking77/test.csv and clinc150/test.csv. The whole runs
stay in WORK, and resume from there.
"""

import gzip
import json
import shutil
import sys
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

import pandas as pd

import lib
from examples import minilm_router
from examples.minilm_router import MINILM
from lib.memory.words import folded
from lib.storage import lines, results_folder

ROOT = Path(__file__).resolve().parent.parent
SMALL = "hf:HuggingFaceTB/SmolLM2-360M-Instruct"
SCARCE = lib.Feedback(rated=0.2, wrong=0.15)
VOTE = lib.Memory(size=16, embed=MINILM, format="examples", use="vote")
EXAMPLES = lib.Memory(keep="successes", embed=MINILM, format="examples")


def rows_of(table: Path, categories: int | None) -> dict[str, Any]:
    """The arguments for a data set: all of its categories, or so many drawn at random."""
    text, answer = pd.read_csv(table, nrows=0).columns
    names = sorted(set(pd.read_csv(table)[answer]))
    drawn = sorted(Random(0).sample(names, categories)) if categories else None
    return {"table": table, "input": text, "answer": answer, "categories": drawn}


def router(feedback: lib.Feedback, table: Path, out: Path) -> None:
    print(minilm_router.search(str(table), "text", "category", feedback=feedback, out=out, version=1))


def votes(table: Path, out: Path) -> None:
    for feedback, seeds in ((lib.Feedback(), 5), (SCARCE, 10)):
        print(lib.learn(SMALL, **rows_of(table, 10), memory=VOTE, feedback=feedback, seeds=seeds, out=out).summary())


def vote_on_all(table: Path, out: Path) -> None:
    print(lib.learn(SMALL, **rows_of(table, None), memory=VOTE, trials=3080, seeds=3, out=out).summary())


def examples(table: Path, out: Path) -> None:
    print(lib.find_memory(SMALL, **rows_of(table, 10), memories=[EXAMPLES], embed=MINILM, out=out))


RUNS: dict[str, Callable[[Path, Path], None]] = {
    "banking77-vote": votes,
    "clinc150-vote": votes,
    "banking77-examples": examples,
    "clinc150-examples": examples,
    "banking77-all-vote": vote_on_all,
    "banking77-router": partial(router, lib.Feedback()),
    "banking77-router-noisy": partial(router, SCARCE),
}


def without_texts(run: Path, table: Path, copy: Path) -> None:
    """Each text becomes its row's number, from 1. Prompts go, and with them the ids by which calls are reused."""
    rows = {folded(text): f"row {n}" for n, text in enumerate(pd.read_csv(table).iloc[:, 0], 1)}
    files: dict[str, list[lines.Line]] = defaultdict(list)
    for part in results_folder.read(run):
        own = files[part.header.run]
        own += [] if own else [lines.header_line(part.header)]
        own += map(lines.search_line, part.searches)
        for call in part.calls:
            call.input, call.id, call.system, call.prompt = rows[folded(call.input)], None, None, None
            call.memory = tuple(shown._replace(input=rows[folded(shown.input)]) for shown in call.memory)
            if call.decided is not None:  # no figure rests on the chances then, and they are most of a line
                call.reply.probs = None
            own.append(lines.call_line(call))
    shutil.rmtree(copy, ignore_errors=True)
    (copy / "calls").mkdir(parents=True)
    shutil.copy(run / results_folder.MARKER, copy)
    for number, (name, own) in enumerate(files.items(), 1):
        written = "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in own)
        (copy / "calls" / f"{number:06}-{name}.jsonl.gz").write_bytes(gzip.compress(written.encode(), mtime=0))


def main(data: str, work: str, *names: str) -> None:
    for name in names or RUNS:
        table = Path(data, name.partition("-")[0], "test.csv")
        RUNS[name](table, Path(work, name))
        without_texts(Path(work, name), table, ROOT / "data" / name)


if __name__ == "__main__":
    main(*sys.argv[1:])

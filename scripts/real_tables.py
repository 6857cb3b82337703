"""This script makes our runs on Banking77 and CLINC150, and copies them to data/ without the data sets' texts.

    python -m scripts.real_tables DATA WORK [NAME...]

The folder DATA holds banking77/test.csv and clinc150/test.csv. The complete runs stay in the folder WORK, and resume
from there. Each NAME is a key of RUNS; with none, all are run.
"""

import gzip
import json
import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

import pandas as pd

import lib
from examples import minilm_router
from examples.minilm_router import MINILM
from lib.memory.words import normalise_text
from lib.storage import lines, results_folder

ROOT = Path(__file__).resolve().parent.parent
SMALL_MODEL = "hf:HuggingFaceTB/SmolLM2-360M-Instruct"
SCARCE_FEEDBACK = lib.Feedback(rated=0.2, wrong=0.15)
VOTE = lib.Memory(size=16, embed=MINILM, format="examples", use="vote")
EXAMPLES = lib.Memory(keep="successes", embed=MINILM, format="examples")


def table_arguments(table: Path, categories: int | None) -> dict[str, Any]:
    """Return the arguments that select a data set, with this many random categories, or else with all of them."""
    text, answer = pd.read_csv(table, nrows=0).columns
    names = sorted(set(pd.read_csv(table)[answer]))
    chosen = sorted(Random(0).sample(names, categories)) if categories else None
    return {"table": table, "input": text, "answer": answer, "categories": chosen}


def search_for_router(feedback: lib.Feedback, table: Path, out: Path) -> None:
    """Search for the best memory for the MiniLM router of the examples."""
    print(minilm_router.search(str(table), "text", "category", feedback=feedback, out=out, version=1))


def learn_with_vote(table: Path, out: Path) -> None:
    """Let the small model learn 10 categories with a vote, under perfect feedback and under scarce, noisy feedback."""
    for feedback, seeds in ((lib.Feedback(), 5), (SCARCE_FEEDBACK, 10)):
        arguments = table_arguments(table, 10)
        print(lib.learn(SMALL_MODEL, **arguments, memory=VOTE, feedback=feedback, seeds=seeds, out=out).summary())


def learn_on_all_categories(table: Path, out: Path) -> None:
    """Let the small model learn all of the categories with a vote."""
    print(lib.learn(SMALL_MODEL, **table_arguments(table, None), memory=VOTE, trials=3080, seeds=3, out=out).summary())


def try_examples_format(table: Path, out: Path) -> None:
    """Compare a memory of successes in the examples format with the default memory, on 10 categories."""
    print(lib.find_memory(SMALL_MODEL, **table_arguments(table, 10), memories=[EXAMPLES], embed=MINILM, out=out))


RUNS: dict[str, Callable[[Path, Path], None]] = {
    "banking77-vote": learn_with_vote,
    "clinc150-vote": learn_with_vote,
    "banking77-examples": try_examples_format,
    "clinc150-examples": try_examples_format,
    "banking77-all-vote": learn_on_all_categories,
    "banking77-router": partial(search_for_router, lib.Feedback()),
    "banking77-router-noisy": partial(search_for_router, SCARCE_FEEDBACK),
}


def copy_without_texts(run: Path, table: Path, copy: Path) -> None:
    """Copy a results folder, with each text of the table replaced by its row number, counting from 1.

    The prompts are dropped too, and so are the ids by which saved calls are reused.
    """
    texts = pd.read_csv(table).iloc[:, 0]
    row_names = {normalise_text(text): f"row {number}" for number, text in enumerate(texts, 1)}
    lines_by_run: dict[str, list[lines.Line]] = {}
    for part in results_folder.read(run):
        run_lines = lines_by_run.setdefault(part.header.run, [lines.header_line(part.header)])
        run_lines += map(lines.search_line, part.manifests)
        for call in part.calls:
            call.input = row_names[normalise_text(call.input)]
            call.id = call.system = call.prompt = None
            call.memory = tuple(
                attempt._replace(input=row_names[normalise_text(attempt.input)]) for attempt in call.memory
            )
            if call.decided is not None:  # after a vote no result uses the probabilities, which are most of a line
                call.reply.probs = None
            run_lines.append(lines.call_line(call))

    shutil.rmtree(copy, ignore_errors=True)
    (copy / "calls").mkdir(parents=True)
    shutil.copy(run / results_folder.MARKER_FILE, copy)
    for number, (name, run_lines) in enumerate(lines_by_run.items(), 1):
        content = "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in run_lines)
        (copy / "calls" / f"{number:06}-{name}.jsonl.gz").write_bytes(gzip.compress(content.encode(), mtime=0))


def main(data: str, work: str, *names: str) -> None:
    """Make or resume each named run, and copy it to data/."""
    for name in names or RUNS:
        data_set = name.partition("-")[0]
        table = Path(data, data_set, "test.csv")
        RUNS[name](table, Path(work, name))
        copy_without_texts(Path(work, name), table, ROOT / "data" / name)


if __name__ == "__main__":
    main(*sys.argv[1:])

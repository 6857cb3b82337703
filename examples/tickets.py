"""The made-up tickets in data/, as cases, a history and a grader."""

from pathlib import Path

import pandas as pd

import lib

DATA = Path(__file__).resolve().parent.parent / "data"
CASES = [lib.Case(text, team) for text, team in pd.read_csv(DATA / "generated_tickets.csv").to_numpy()[:192]]
HISTORY = lib.read_log(DATA / "generated_log.jsonl", "ticket.text", "routed_to", "outcome")


def grade(case: lib.Case, output: str) -> float:
    return float(output == case.answer)

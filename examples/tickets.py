"""This module loads the made-up support tickets in data/. Each ticket must be sent to the right team."""

from pathlib import Path

import pandas as pd

import lib

DATA = Path(__file__).resolve().parent.parent / "data"
CASES = [lib.Case(text, team) for text, team in pd.read_csv(DATA / "generated_tickets.csv").to_numpy()[:192]]
HISTORY = lib.read_log(DATA / "generated_log.jsonl", "ticket.text", "routed_to", "outcome")


def grade(case: lib.Case, output: str) -> float:
    """Return 1 if the ticket went to the right team, and otherwise 0."""
    return float(output == case.answer)

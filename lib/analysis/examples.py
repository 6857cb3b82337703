"""The flip, up close: what changed in a prompt, and in the answers."""

import difflib

import pandas as pd

from ..plain import text
from .samples import PAIR, pairs


def prompt_difference(rows: pd.DataFrame) -> str:
    """The first pair of prompts that differ, as a diff: - true, + flipped."""
    for true, flipped in pairs(rows, "prompt", *PAIR).dropna().to_numpy():
        if true != flipped:
            lines = difflib.unified_diff(true.split("\n"), flipped.split("\n"), "true", "flipped", lineterm="", n=1)
            return "\n".join(line for line in lines if not line.startswith("@@"))
    return ""


def changed_answers(rows: pd.DataFrame, most: int = 5) -> pd.DataFrame:
    answers = pairs(rows, "answer", *PAIR).dropna()
    changed = answers[answers["true"] != answers["flipped"]].groupby(level="seed").head(1).head(most)
    inputs = pairs(rows, "input", *PAIR)["true"].loc[changed.index].map(text)
    return changed.assign(input=inputs)[["input", *PAIR]].reset_index(drop=True)

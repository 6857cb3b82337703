"""How far a flip gets: to the memory, the prompt, the answer, the score."""

import difflib
from collections.abc import Callable, Iterable
from statistics import fmean
from typing import NamedTuple

import pandas as pd

from ..common.calls import SHARED_STORE
from ..common.rows import Row
from ..plain import text
from .measures import answer_changed
from .series import IDENTITY, Place, Series
from .verdicts import headline_calls


class Change(NamedTuple):
    share: float | None  # of pairs, in percent; None where it can't be seen
    pairs: int


def memory_changed(true: Row, flipped: Row) -> bool | None:
    if SHARED_STORE in (true.store, flipped.store):
        return None
    if true.store or flipped.store:
        return true.store != flipped.store
    return None if true.info.card.keeps_state else true.memory != flipped.memory


def prompt_changed(true: Row, flipped: Row) -> bool | None:
    if true.prompt is None or not true.info.card.prompt_seen:
        return None
    return (true.system, true.prompt) != (flipped.system, flipped.prompt)


def score_changed(true: Row, flipped: Row) -> float | None:
    if true.score is None or flipped.score is None:
        return None
    return abs(true.score - flipped.score) if true.probs else true.score != flipped.score


STAGES = {"memory": memory_changed, "prompt": prompt_changed, "answer": answer_changed, "score": score_changed}


def trace(every: Iterable[Series]) -> pd.DataFrame:
    """At each series' headline, the share of pairs in which the flip changed each stage."""
    rows = []
    for series in every:
        if asked := headline_calls(series):
            first, pairs = asked.rows[0], asked.answered().pairs()
            place = Place(first.experiment, first.k, first.block)
            rows += [(*series.identity.values(), *place, name, *change(pairs, STAGES[name])) for name in STAGES]
    columns = [*IDENTITY, *Place._fields, "stage", *Change._fields]
    return pd.DataFrame(rows, columns=columns).astype({"k": "Int64", "block": "Int64", "share": float})


def change(pairs: list[tuple[Row, Row]], changed: Callable[[Row, Row], float | None] = answer_changed) -> Change:
    seen = [share for pair in pairs if (share := changed(*pair)) is not None]
    return Change(100 * fmean(seen) if seen else None, len(seen))


def prompt_difference(scored: Series) -> str:
    """The first pair of prompts that differ, as a diff: - true, + flipped."""
    for true, flipped in scored.pairs():
        if true.prompt and flipped.prompt and true.prompt != flipped.prompt:
            before, after = true.prompt.split("\n"), flipped.prompt.split("\n")
            lines = difflib.unified_diff(before, after, "true", "flipped", lineterm="", n=1)
            return "\n".join(line for line in lines if not line.startswith("@@"))
    return ""


def changed_answers(scored: Series, most: int = 5) -> pd.DataFrame:
    """From as many seeds as there are answers."""
    by_seed: dict[int, tuple[str, str, str]] = {}
    for true, flipped in scored.pairs():
        if true.answer is not None and flipped.answer is not None and true.answer != flipped.answer:
            by_seed.setdefault(true.seed, (text(true.input), true.answer, flipped.answer))
    return pd.DataFrame(list(by_seed.values())[:most], columns=["input", "true", "flipped"])

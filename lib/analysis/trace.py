"""How far a flip gets: to the memory, the prompt, the answer, the score."""

import difflib
from collections.abc import Callable, Iterable
from statistics import fmean
from typing import NamedTuple

import pandas as pd

from ..plain import text
from ..schema.rows import Row
from .controls import Probes
from .measures import answer_changed
from .series import IDENTITY, Place, Series, headline_calls

Changed = Callable[[Row, Row], float | None]


class Change(NamedTuple):
    share: float | None  # of pairs, in percent; None where it can't be seen
    pairs: int


def memory_changed(true: Row, flipped: Row) -> bool | None:
    if true.store and flipped.store:
        return true.store != flipped.store
    return None if true.info.card.keeps_state else true.memory != flipped.memory


def prompt_changed(true: Row, flipped: Row) -> bool | None:
    if true.prompt is None or not true.info.card.prompt_seen or true.info.votes:
        return None
    return (true.system, true.prompt) != (flipped.system, flipped.prompt)


def score_changed(true: Row, flipped: Row) -> float | None:
    if true.score is None or flipped.score is None:
        return None
    return abs(true.score - flipped.score) if true.probs else true.score != flipped.score


STAGES: dict[str, Changed] = {
    "memory": memory_changed,
    "prompt": prompt_changed,
    "answer": answer_changed,
    "score": score_changed,
}


def trace(every: Iterable[Series]) -> pd.DataFrame:
    """At each series' headline."""
    rows = []
    for series in every:
        if asked := headline_calls(series):
            place = Place(asked.rows[0].experiment, asked.rows[0].k, asked.rows[0].block)
            rows += [(*series.identity.values(), *place, name, *share) for name, share in shares(asked).items()]
    columns = [*IDENTITY, *Place._fields, "stage", *Change._fields]
    return pd.DataFrame(rows, columns=columns).astype({"k": "Int64", "block": "Int64", "share": float})


def stages(probes: Probes) -> dict[str, Changed]:
    """Those that are seen: an id or a clock changes a store or a prompt too, and a handle on a database never does."""

    def seen(name: str) -> bool:
        theirs = probes.card.keeps_state if name == "memory" else name == "prompt"  # else we wrote it ourselves
        if not (theirs and probes.controlled):
            return True
        moved = [*probes.both("same", "shifted"), *probes.asked.pairs()]
        return change(probes.twins(), STAGES[name]).share == 0 and bool(change(moved, STAGES[name]).share)

    return {name: changed for name, changed in STAGES.items() if seen(name)}


def shares(asked: Series) -> dict[str, Change]:
    """At one place, the share of pairs in which the flip changed each stage."""
    seen, pairs = stages(Probes(asked)), asked.answered().pairs()
    return {name: change(pairs, seen[name]) if name in seen else Change(None, 0) for name in STAGES}


def change(pairs: list[tuple[Row, Row]], changed: Changed = answer_changed) -> Change:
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
    """Each from another seed, and at another input."""
    by_seed: dict[int, tuple[str, str, str]] = {}
    for true, flipped in scored.pairs():
        if true.answer is not None and flipped.answer is not None and true.answer != flipped.answer:
            by_seed.setdefault(true.seed, (text(true.input), true.answer, flipped.answer))
    by_input = {changed[0]: changed for changed in by_seed.values()}
    return pd.DataFrame(list(by_input.values())[:most], columns=["input", "true", "flipped"])

"""The trace follows a flip through four stages: the memory, the prompt, the answer and the score.

The first stage that the flip doesn't change is where the feedback is lost.
"""

import difflib
from collections.abc import Callable, Iterable
from statistics import fmean
from typing import NamedTuple

import pandas as pd

from ..conversions import to_text
from ..schema.rows import ResultRow
from .controls import ControlCalls
from .measures import answer_changed
from .series import IDENTITY, Place, RowPair, Series, main_result_calls

# This gives how much two calls differ at one stage, from 0 to 1, or None if the stage can't be observed.
StageComparison = Callable[[ResultRow, ResultRow], float | None]


class ChangeRate(NamedTuple):
    """A ChangeRate says how often the two calls of a pair differed at one stage."""

    share: float | None  # in percent, or None if the stage can't be observed
    pairs: int  # how many pairs were compared


def memory_changed(true: ResultRow, flipped: ResultRow) -> bool | None:
    """Return whether the memories differ, or None if the agent has a store whose contents we can't see."""
    if true.store and flipped.store:
        return true.store != flipped.store
    if true.info.model_info.keeps_state:
        return None
    return true.memory != flipped.memory


def prompt_changed(true: ResultRow, flipped: ResultRow) -> bool | None:
    """Return whether the prompts differ, or None if we don't know the prompt or the memory never goes into it."""
    if true.prompt is None or not true.info.model_info.prompt_seen or true.info.votes:
        return None
    return (true.system, true.prompt) != (flipped.system, flipped.prompt)


def score_changed(true: ResultRow, flipped: ResultRow) -> float | None:
    """Return whether the scores differ or, with exact probabilities, by how much. None if either has no score."""
    if true.score is None or flipped.score is None:
        return None
    if true.probs:
        return abs(true.score - flipped.score)
    return true.score != flipped.score


STAGES: dict[str, StageComparison] = {
    "memory": memory_changed,
    "prompt": prompt_changed,
    "answer": answer_changed,
    "score": score_changed,
}


def trace_table(all_series: Iterable[Series]) -> pd.DataFrame:
    """Tabulate how often the flip changed each stage, in the calls behind the main result of each series."""
    rows = []
    for series in all_series:
        calls = main_result_calls(series)
        if calls is None:
            continue
        place = Place(calls.rows[0].experiment, calls.rows[0].k, calls.rows[0].block)
        for stage, rate in stage_change_rates(calls).items():
            rows.append((*series.identity.values(), *place, stage, *rate))
    columns = [*IDENTITY, *Place._fields, "stage", *ChangeRate._fields]
    return pd.DataFrame(rows, columns=columns).astype({"k": "Int64", "block": "Int64", "share": float})


def observable_stages(control_calls: ControlCalls) -> list[str]:
    """Return the names of the stages at which a difference really shows that the memory had an effect.

    A store or prompt that the user's agent builds can mislead in two ways. If it holds an id or a clock, it always
    differs. If it is a handle on a database, it never does. The controls' calls reveal both.
    """
    if not control_calls.needs_controls:
        return list(STAGES)
    built_by_agent = ("memory", "prompt") if control_calls.model_info.keeps_state else ("prompt",)

    def reflects_memory(stage: str) -> bool:
        with_same_memory = change_rate(control_calls.rebuilt_pairs(), STAGES[stage])
        with_other_memory = change_rate(
            [*control_calls.replaced_pairs, *control_calls.test_calls.pairs()], STAGES[stage]
        )
        return with_same_memory.share == 0 and bool(with_other_memory.share)

    return [stage for stage in STAGES if stage not in built_by_agent or reflects_memory(stage)]


def stage_change_rates(asked: Series) -> dict[str, ChangeRate]:
    """Return how often the flip changed each stage, in these calls at one place."""
    observable = observable_stages(ControlCalls(asked))
    pairs = asked.answered().pairs()
    return {
        stage: change_rate(pairs, compare) if stage in observable else ChangeRate(None, 0)
        for stage, compare in STAGES.items()
    }


def change_rate(pairs: list[RowPair], compare: StageComparison = answer_changed) -> ChangeRate:
    """Return how often the two calls of these pairs differ. By default their answers are compared."""
    differences = [difference for pair in pairs if (difference := compare(*pair)) is not None]
    if not differences:
        return ChangeRate(None, 0)
    return ChangeRate(100 * fmean(differences), len(differences))


def prompt_difference(scored: Series) -> str:
    """Return a diff of the first prompt that the flip changed: "-" marks true labels and "+" flipped ones."""
    for true, flipped in scored.pairs():
        if true.prompt and flipped.prompt and true.prompt != flipped.prompt:
            before, after = true.prompt.split("\n"), flipped.prompt.split("\n")
            lines = difflib.unified_diff(before, after, "true", "flipped", lineterm="", n=1)
            return "\n".join(line for line in lines if not line.startswith("@@"))
    return ""


def changed_answers(scored: Series, most: int = 5) -> pd.DataFrame:
    """Return up to `most` examples of answers that the flip changed, each from a different seed and input."""
    by_seed: dict[int, tuple[str, str, str]] = {}
    for true, flipped in scored.pairs():
        if true.answer is not None and flipped.answer is not None and true.answer != flipped.answer:
            by_seed.setdefault(true.seed, (to_text(true.input), true.answer, flipped.answer))
    by_input = {example[0]: example for example in by_seed.values()}
    return pd.DataFrame(list(by_input.values())[:most], columns=["input", "true", "flipped"])

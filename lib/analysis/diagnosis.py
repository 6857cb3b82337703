"""After a test that shows no direction: the first stage at which the flip was seen to stop."""

from collections import Counter
from statistics import fmean
from typing import NamedTuple

from ..common.rows import Row
from ..conditions import NO_MEMORY
from ..plain import text
from .measures import shares
from .trace import change, prompt_changed
from .trace import shares as traced
from .verdicts import Judgement

NEARLY_ALL = 90  # percent


class Diagnosis(NamedTuple):
    kind: str
    share: float = 0  # in percent: the figure that it rests on
    subject: str = ""  # the stage, the answer or the control that the figure is about


def diagnose(judgement: Judgement) -> Diagnosis:
    scored, margin, probes = judgement.scored, judgement.margin, judgement.probes
    memory, prompt, answer, _ = (stage.share for stage in traced(judgement.asked).values())
    rows, moved = scored.under("true"), answer or 0
    if memory is not None and memory < 50:
        return Diagnosis("at_memory", memory)
    if change(probes.both("same", "shifted"), prompt_changed).share == 0:
        return Diagnosis("not_recalled" if memory else "not_stored_or_recalled")
    if prompt is not None and prompt < 50:
        return Diagnosis("at_prompt" if memory else "by_prompt", prompt)
    others = _other_memories(judgement)
    if scored.graded and (right := _accuracy(rows)) >= NEARLY_ALL:
        unhelped = [twin for _, twin in others.get(NO_MEMORY, ())]
        if not unhelped or _accuracy(unhelped) >= right - margin:
            return Diagnosis("too_easy" if unhelped else "right_anyway", right)
    if moved >= margin or (moved and judgement.verdict == "inconclusive"):
        by_itself = change(probes.repeats).share or 0
        return Diagnosis("noisy", by_itself) if by_itself >= moved / 2 else Diagnosis("moves", moved)
    answers: Counter[str] = Counter()
    for row in rows:
        answers.update(shares(row))
    favourite, count = next(iter(answers.most_common(1)), ("", 0))
    if 100 * count >= NEARLY_ALL * len(rows) > 100 * sum(text(row.gold) == favourite for row in rows):
        return Diagnosis("stuck", 100 * count / len(rows), favourite)
    if judgement.verdict == "memory_unused":
        return Diagnosis("unused")
    for name, both in others.items():
        if (moves := change(both).share or 0) >= moved + margin:
            return Diagnosis("notices_labels" if name in ("zeroed", "none") else "uses_memory", moves, name)
    return Diagnosis("unmoved")


def _other_memories(judgement: Judgement) -> dict[str, list[tuple[Row, Row]]]:
    """For each that was run, its calls beside those under `true`."""
    scored = judgement.scored
    others = {name: scored.pairs("true", name) for name in ("zeroed", "none", "irrelevant", NO_MEMORY)}
    unaided = {(row.seed, row.trial): row for row in judgement.series.rows if row.k == 0 and row.status != "failed"}
    others[NO_MEMORY] += [
        (row, twin) for row in scored.under("true") if row.k and (twin := unaided.get((row.seed, row.trial)))
    ]
    others["shifted"] = judgement.probes.both("same", "shifted")
    return {name: pairs for name, pairs in others.items() if pairs}


def _accuracy(rows: list[Row]) -> float:
    return 100 * fmean(row.score or 0 for row in rows)

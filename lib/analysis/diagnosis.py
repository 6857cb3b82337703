"""After a sound test that shows no direction: where does the signal stop?"""

from collections import Counter
from statistics import fmean
from typing import NamedTuple

from ..common.rows import Row
from ..conditions import IRRELEVANT
from ..plain import text
from .measures import shares
from .trace import STAGES, change
from .verdicts import Judgement

NEARLY_ALL = 90  # percent


class Diagnosis(NamedTuple):
    kind: str
    share: float = 0  # in percent: the figure that it rests on
    subject: str = ""  # the stage, the answer or the control that the figure is about


def diagnose(judgement: Judgement) -> Diagnosis:
    scored, margin = judgement.scored, judgement.margin
    pairs, rows = scored.pairs(), scored.under("true")
    moved = change(pairs).share or 0
    if moved < margin:
        for stage in ("memory", "prompt"):
            reached = change(pairs, STAGES[stage]).share
            if reached is not None and reached < 50:
                return Diagnosis("seldom_arrives", reached, stage)
    controls = _controls(judgement)
    if scored.graded and (right := _accuracy(rows)) >= NEARLY_ALL:
        unhelped = [twin for name in ("no memory", IRRELEVANT) for _, twin in controls.get(name, ())]
        if not unhelped or _accuracy(unhelped) >= right - margin:
            return Diagnosis("too_easy" if unhelped else "right_anyway", right)
    if moved >= margin or (moved and judgement.verdict == "inconclusive"):
        return Diagnosis("moves", moved)
    answers: Counter[str] = Counter()
    for row in rows:
        answers.update(shares(row))
    favourite, count = next(iter(answers.most_common(1)), ("", 0))
    expected = sum(text(row.gold) == favourite for row in rows)
    if 100 * count >= NEARLY_ALL * len(rows) > 100 * expected:
        return Diagnosis("stuck", 100 * count / len(rows), favourite)
    moves = {name: change(both).share or 0 for name, both in controls.items()}
    for kind, names in (("notices_labels", ("zeroed", "none")), ("uses_memory", (IRRELEVANT, "no memory"))):
        if name := next((name for name in names if moves.get(name, 0) >= moved + margin), None):
            return Diagnosis(kind, moves[name], name)
    if name := next((name for name in (IRRELEVANT, "no memory") if name in moves), None):
        return Diagnosis("uses_no_memory", moves[name], name)
    return Diagnosis("unmoved")


def _controls(judgement: Judgement) -> dict[str, list[tuple[Row, Row]]]:
    """For each control that was run, its calls beside those under `true`."""
    scored = judgement.scored
    controls = {name: scored.pairs("true", name) for name in ("zeroed", "none", IRRELEVANT)}
    unaided = {(row.seed, row.trial): row for row in judgement.series.rows if row.k == 0 and row.status != "failed"}
    twins = ((row, unaided.get((row.seed, row.trial))) for row in scored.under("true") if row.k)
    controls["no memory"] = [(row, twin) for row, twin in twins if twin]
    return {name: pairs for name, pairs in controls.items() if pairs}


def _accuracy(rows: list[Row]) -> float:
    return 100 * fmean(row.score or 0 for row in rows)

"""Accuracy can rise while rare answers are given up. These checks find that, from a score for each case."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ..plain import text
from ..schema.rows import Row
from ..stats import Estimate
from .estimator import Measurement, numbered

RARE = 0.5  # an answer is rare with fewer cases than this share of the commonest one's


class Loss(NamedTuple):
    answers: list[str]
    cases: int
    accuracy: float  # on those cases, in percent
    unaided: float


def commonest(rows: Sequence[Row]) -> str | None:
    """Gives the right answer that most cases have, if there are several and some recur."""
    counts = Counter(text(row.gold) for row in rows if row.gold is not None)
    return counts.most_common(1)[0][0] if 2 <= len(counts) < counts.total() else None


def lead_over(answer: str, rows: Sequence[Row]) -> Estimate:
    """Gives the lead in accuracy over always giving this answer."""
    return _estimate(rows, [(row.score or 0) - (text(row.gold) == answer) for row in rows])


def given_up(rows: Sequence[Row], unaided: Sequence[Row]) -> Loss | None:
    """Finds the rare answers that it gets right clearly less often than with no memory, alone or taken together."""
    before, counts = {row.seed: row.score or 0 for row in unaided}, Counter(text(row.gold) for row in rows)
    rare = [answer for answer, n in counts.items() if n < RARE * max(counts.values())]

    def change(answers: Sequence[str]) -> Estimate:
        own = [row for row in rows if text(row.gold) in answers]
        return _estimate(own, [(row.score or 0) - before[row.seed] for row in own])

    if not rare:
        return None
    changes, together = {answer: change([answer]) for answer in rare}, change(rare).below_zero
    lost = sorted(answer for answer, by in changes.items() if by.below_zero or (together and by.value < 0))
    own = [row for row in rows if text(row.gold) in lost]
    if not own:
        return None
    accuracy, without = sum(row.score or 0 for row in own), sum(before[row.seed] for row in own)
    return Loss(lost, len(own), 100 * accuracy / len(own), 100 * without / len(own))


def _estimate(rows: Sequence[Row], differences: Sequence[float]) -> Estimate:
    seeds, questions = [row.seed for row in rows], numbered(text(row.input) for row in rows)
    return Measurement(differences, seeds, questions, sampled=True, contrast=True).estimate

"""A memory can raise accuracy just by favouring common answers. These functions detect that for a memory search.

A memory search tries several memories and picks the best. In its runs each seed is a single case, which these
functions assume.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ..conversions import to_text
from ..schema.rows import ResultRow
from ..stats import Estimate
from .estimator import Measurement, as_numbers

RARE = 0.5  # a right answer is rare if it has fewer cases than this share of the commonest answer's


class RareAnswerLoss(NamedTuple):
    """A RareAnswerLoss names the rare right answers on which a memory does worse than having no memory."""

    answers: list[str]
    cases: int  # how many cases have one of these answers
    accuracy: float  # on those cases with the memory, in percent
    no_memory_accuracy: float  # on those cases with no memory, in percent


def commonest_answer(rows: Sequence[ResultRow]) -> str | None:
    """Return the most frequent right answer, or None if all right answers are the same or all are different."""
    counts = Counter(to_text(row.gold) for row in rows if row.gold is not None)
    if len(counts) < 2 or len(counts) == counts.total():
        return None
    [(answer, _)] = counts.most_common(1)
    return answer


def lead_over_constant_answer(answer: str, rows: Sequence[ResultRow]) -> Estimate:
    """Estimate the accuracy of these calls minus the accuracy of always giving this one answer."""
    return _estimate(rows, [(row.score or 0) - int(to_text(row.gold) == answer) for row in rows])


def find_rare_answer_loss(rows: Sequence[ResultRow], no_memory_rows: Sequence[ResultRow]) -> RareAnswerLoss | None:
    """Find the rare right answers whose cases are solved clearly less often with the memory than without.

    An answer counts if its own loss is clear, or if it has any loss and that of all rare answers together is clear.
    """
    counts = Counter(to_text(row.gold) for row in rows)
    rare = [answer for answer, count in counts.items() if count < RARE * max(counts.values())]
    if not rare:
        return None
    no_memory_score = {row.seed: row.score or 0 for row in no_memory_rows}

    def rows_with(answers: Sequence[str]) -> list[ResultRow]:
        return [row for row in rows if to_text(row.gold) in answers]

    def lift_on(answers: Sequence[str]) -> Estimate:
        chosen = rows_with(answers)
        return _estimate(chosen, [(row.score or 0) - no_memory_score[row.seed] for row in chosen])

    worse_together = lift_on(rare).below_zero
    harmed = []
    for answer in sorted(rare):
        lift = lift_on([answer])
        if lift.below_zero or (worse_together and lift.value < 0):
            harmed.append(answer)
    if not harmed:
        return None
    affected = rows_with(harmed)
    with_memory = 100 * sum(row.score or 0 for row in affected) / len(affected)
    without_memory = 100 * sum(no_memory_score[row.seed] for row in affected) / len(affected)
    return RareAnswerLoss(harmed, len(affected), with_memory, without_memory)


def _estimate(rows: Sequence[ResultRow], differences: Sequence[float]) -> Estimate:
    """Estimate the mean of one difference for each row. Rows with the same input count as one cluster."""
    seeds = [row.seed for row in rows]
    inputs = as_numbers(to_text(row.input) for row in rows)
    return Measurement(differences, seeds, inputs, sampled=True, contrast=True).estimate

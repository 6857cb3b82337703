"""One run against another, paired case by case."""

from collections.abc import Callable, Sequence
from functools import partial
from math import hypot
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..common.rows import Row
from ..plain import digest
from ..stats import Estimate, Sample
from . import validity
from .controls import pairs_of_stores
from .estimator import Measurement
from .measures import leaning_between, outcome
from .series import Place, Series, tested
from .verdicts import judgements


class Question(NamedTuple):
    """One case as a run asked it. It holds none of the user's text, so that it can be committed."""

    case: str  # a hash of the input and the expected answer
    seed: int
    trial: int
    memory: int  # the same number for questions that stand or fall with one memory
    shown: str  # a hash of a fixed memory as it was shown
    accuracy: float | None  # under true labels; None where nothing can grade an answer
    gap: float | None  # None where only true labels were run


class Scores(NamedTuple):
    """What a comparison needs of a run at one place: its planned seeds' questions."""

    identity: dict[str, Any]
    place: Place
    graded: bool
    sampled: bool
    stop_early: bool
    questions: list[Question]
    flaw: validity.Flaw | None = None  # what makes the run's own test invalid


Pair = tuple[Question, Question]


class Difference(NamedTuple):
    """New minus old."""

    new: Scores
    old: Scores
    pairs: list[Pair]
    gap: Estimate | None
    accuracy: Estimate | None


def scores_of(series: Series) -> list[Scores]:
    """At each place that has true labels, headlines first."""
    if judged := [judgement for judgement in judgements(series) if judgement.scope == "planned"]:
        return [_scores(j.place, j.scored, j.flaw if j.verdict == "invalid" else None) for j in judged]
    true = series.where(lambda row: row.planned and row.condition == "true")
    return [
        _scores(place, asked.answered(), validity.broken(validity.behind(asked, true), ["true"]))
        for place, asked in (tested(true, ("true", "true")) or true.places()).items()
    ]


def difference(new: Scores, old: Scores) -> Difference:
    pairs = _pairs(new.questions, old.questions)
    gap = _estimate(new, old, pairs, lambda question: question.gap, reach=2)
    return Difference(new, old, pairs, gap, _estimate(new, old, pairs, lambda question: question.accuracy))


def at_one_place(news: Sequence[Scores], olds: Sequence[Scores]) -> Difference | None:
    """At the first place that both have, and where any cases pair."""
    alike = ((new, old) for new in news for old in olds if (new.place, new.graded) == (old.place, old.graded))
    return next((both for sides in alike if (both := difference(*sides)).pairs), None)


def _scores(place: Place, scored: Series, flaw: validity.Flaw | None) -> Scores:
    answered: list[tuple[Row, Row | None]] = [*scored.pairs()]
    answered = answered or [(row, None) for row in scored.under("true")]
    # Where twin stores answer differently, all cases share the luck of the one store that they were asked of.
    lucky = bool(pairs_of_stores(scored))
    units = pd.Series([lucky or scored.memories.get((row.seed, row.trial), row.seed) for row, _ in answered])
    fixed = {id(row.memory): row.memory for row, _ in answered if place.k}  # a long one is shared, and hashed once
    shown = {key: digest([place.k, *(entry[:3] for entry in memory)], 6) for key, memory in fixed.items()}
    questions = []
    for (row, twin), memory in zip(answered, units.factorize()[0].tolist(), strict=True):
        # A generated task makes up its cases, under a new rule in each seed, so there two are alike only by chance.
        case = digest([row.input, row.gold, None if scored.about.independent else (row.seed, row.trial)], 12)
        true, flipped = outcome(row), outcome(twin) if twin else None
        gap = None if true is None or flipped is None else true - flipped
        if twin and scored.filtered and not scored.graded:  # as in `estimator.gap`
            gap = leaning_between(row, twin)
        questions.append(Question(case, row.seed, row.trial, memory, shown.get(id(row.memory), ""), row.score, gap))
    return Scores(scored.identity, place, scored.graded, scored.sampled, scored.info.stop_early, questions, flaw)


def _pairs(news: Sequence[Question], olds: Sequence[Question]) -> list[Pair]:
    """By the case. One that was asked several times pairs with itself in the same seed and trial, and then in turn."""
    slots = {(old.case, old.seed, old.trial): old for old in olds}
    twins = [slots.pop((new.case, new.seed, new.trial), None) for new in news]
    spare: dict[str, list[Question]] = {}
    for old in reversed(slots.values()):
        spare.setdefault(old.case, []).append(old)
    return [
        (new, twin or spare[new.case].pop())
        for new, twin in zip(news, twins, strict=True)
        if twin or spare.get(new.case)
    ]


def _estimate(
    new: Scores, old: Scores, pairs: list[Pair], measure: Callable[[Question], float | None], reach: int = 1
) -> Estimate | None:
    """Questions that share a seed or a memory, in either run, are not independent. A gap's difference reaches 2."""
    known = [
        (pair, a - b) for pair in pairs if (a := measure(pair[0])) is not None and (b := measure(pair[1])) is not None
    ]
    if not known:
        return None
    values = np.array([value for _, value in known]) / reach
    seeds, old_seeds = ([pair[side].seed for pair, _ in known] for side in (0, 1))
    memories, old_memories = ([pair[side].memory for pair, _ in known] for side in (0, 1))
    regrouped = _spans(seeds, old_seeds) or _spans(old_seeds, seeds)

    def estimate(units: list[int], *others: list[int]) -> Estimate:
        sample = partial(Sample.of, values, sampled=new.sampled or old.sampled, contrast=True)
        by_seed = sample(units, pooled=regrouped)
        wider = [sample(other, pooled=True) for other in others if _spans(other, units)]
        return Measurement(
            by_seed, wider, by_seed.by_seed if new.stop_early or old.stop_early else None, reach
        ).estimate

    if not (_spans(seeds, old_seeds) and _spans(old_seeds, seeds)):
        return estimate(old_seeds if _spans(old_seeds, seeds) else seeds, memories, old_memories)
    # The seeds of the two runs cut across each other, so the luck of each adds to the other's.
    both = estimate(seeds, memories), estimate(old_seeds, old_memories)
    mean = both[0].value / 100 / reach
    half = hypot(*(max(e.value - (e.low or 0), (e.high or 0) - e.value) for e in both)) / 100 / reach
    return Estimate.of(mean, mean - half, mean + half, min(e.seeds for e in both), True, reach)


def _spans(units: Sequence[int], others: Sequence[int]) -> bool:
    """Whether any of these units reaches into more than one of the others."""
    return len(set(zip(units, others, strict=True))) > len(set(units))

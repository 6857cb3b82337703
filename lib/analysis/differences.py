"""One run against another, paired case by case."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import combinations
from math import hypot
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..common.rows import Row
from ..plain import digest
from ..stats import Estimate, Floats, Sample
from . import validity
from .estimator import Measurement
from .measures import outcome
from .series import IDENTITY, Place, Series, each_series, of_the_model, tested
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
    """What a comparison needs of a run at one place: its planned seeds' questions, in the order they were planned."""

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


def differences(table: pd.DataFrame) -> pd.DataFrame:
    """For every two valid series that pair, the first minus the other, in gap and in accuracy under true labels."""
    rows = []
    for news, olds in combinations(map(scores_of, each_series(table)), 2):
        both = at_one_place(news, olds)
        if both is None or both.new.flaw or both.old.flaw:
            continue
        first, other = both.new.identity, both.old.identity
        between = "both"
        if first["template"] == other["template"]:
            between = "models"
        elif first["model"] == other["model"] and of_the_model(first["settings"]) == of_the_model(other["settings"]):
            between = "formats"
        who = (*first.values(), other["series"], other["model"], other["format"], between, *both.new.place)
        for metric, estimate in (("gap", both.gap), ("accuracy", both.accuracy)):
            if estimate:
                rows.append((*who, metric, *estimate, len(both.pairs)))
    others = ("other_series", "other_model", "other_format", "between")
    columns = [*IDENTITY, *others, *Place._fields, "metric", *Estimate._fields, "n"]
    return pd.DataFrame(rows, columns=columns).astype({"k": "Int64", "block": "Int64", "low": float, "high": float})


def _scores(place: Place, scored: Series, flaw: validity.Flaw | None) -> Scores:
    design = scored.info.headers[-1].design
    turn = {seed: i for i, seed in enumerate([*design.seeds, *design.loop_seeds])}
    answered: list[tuple[Row, Row | None]] = [*scored.pairs()]
    answered = answered or [(row, None) for row in scored.under("true")]
    answered.sort(key=lambda pair: turn.get(pair[0].seed, len(turn)))
    memories = _numbered(scored.memories.get((row.seed, row.trial), row.seed) for row, _ in answered)
    fixed = {id(row.memory): row.memory for row, _ in answered if place.k}  # a long one is shared, and hashed once
    shown = {key: digest([place.k, *(entry[:3] for entry in memory)], 6) for key, memory in fixed.items()}
    questions = []
    for (row, twin), memory in zip(answered, memories, strict=True):
        # A generated task makes up its cases, under a new rule in each seed, so there two are alike only by chance.
        case = digest([row.input, row.gold, None if scored.about.independent else (row.seed, row.trial)], 12)
        true, flipped = outcome(row), outcome(twin) if twin else None
        gap = None if true is None or flipped is None else true - flipped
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
    if old.stop_early and not new.stop_early:
        turn = {question: i for i, question in enumerate(old.questions)}
        pairs = sorted(pairs, key=lambda pair: turn[pair[1]])
    known = [
        (pair, a - b) for pair in pairs if (a := measure(pair[0])) is not None and (b := measure(pair[1])) is not None
    ]
    if not known:
        return None
    values = np.array([value for _, value in known]) / reach
    seeds, old_seeds = ([pair[side].seed for pair, _ in known] for side in (0, 1))
    memories, old_memories = ([pair[side].memory for pair, _ in known] for side in (0, 1))
    if old.stop_early and not new.stop_early:
        seeds, old_seeds = old_seeds, seeds
    regrouped = _spans(seeds, old_seeds) or _spans(old_seeds, seeds)

    def sample(units: list[int], pooled: bool = True) -> Sample:
        return Sample.of(values, units, sampled=new.sampled or old.sampled, contrast=True, pooled=pooled)

    def estimate(units: list[int], *others: list[int]) -> Estimate:
        wider = [sample(other) for other in others if _spans(other, units)]
        return Measurement(sample(units, regrouped), wider, None, reach).estimate

    if new.stop_early or old.stop_early:
        shared = [units for units in (old_seeds, memories, old_memories) if _spans(units, seeds)]
        return Measurement(sample(seeds, False), (), _first_uses(values, seeds, shared), reach).estimate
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


def _first_uses(values: Iterable[float], seeds: Sequence[int], shared: Sequence[Sequence[int]]) -> Floats:
    """A mean for each seed in turn, of the questions that share nothing with an earlier seed."""
    first_seed: dict[tuple[int, int], int] = {}
    by_seed: dict[int, list[float]] = {}
    for i, (seed, value) in enumerate(zip(seeds, values, strict=True)):
        if all(first_seed.setdefault((n, units[i]), seed) == seed for n, units in enumerate(shared)):
            by_seed.setdefault(seed, []).append(value)
    return np.array([fmean(kept) for kept in by_seed.values()])


def _numbered(units: Iterable[Hashable]) -> list[int]:
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(unit, len(numbers)) for unit in units]

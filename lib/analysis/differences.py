"""One run against another, paired case by case."""

from collections.abc import Callable, Sequence
from math import hypot
from typing import Any, NamedTuple

from ..plain import digest
from ..stats import Estimate
from . import validity
from .controls import pairs_of_stores
from .estimator import Measurement, numbered, spans
from .measures import gap_between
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
    lift: Estimate | None = None  # where it was also run with no memory


Pair = tuple[Question, Question]


class Difference:
    """New minus old."""

    def __init__(self, new: Scores, old: Scores) -> None:
        self.new, self.old, self.pairs = new, old, _pairs(new.questions, old.questions)
        self.gap = _estimate(new, old, self.pairs, lambda question: question.gap, reach=2)
        self.accuracy = _estimate(new, old, self.pairs, lambda question: question.accuracy)


def scores_of(series: Series) -> list[Scores]:
    """At each place that has true labels, headlines first."""
    if judged := [judgement for judgement in judgements(series) if judgement.scope == "planned"]:
        flaws = (j.flaw if j.verdict == "invalid" else None for j in judged)
        return [_scores(j.place, j.scored, flaw)._replace(lift=j.lift) for j, flaw in zip(judged, flaws, strict=True)]
    true = series.where(lambda row: row.planned and row.condition == "true")
    return [
        _scores(place, asked.answered(), validity.broken(validity.behind(asked, true), ["true"]))
        for place, asked in (tested(true, ("true", "true")) or true.places()).items()
    ]


def at_one_place(news: Sequence[Scores], olds: Sequence[Scores]) -> Difference | None:
    """At the first place that both have, and where any cases pair."""
    alike = ((new, old) for new in news for old in olds if (new.place, new.graded) == (old.place, old.graded))
    return next((both for sides in alike if (both := Difference(*sides)).pairs), None)


def _scores(place: Place, scored: Series, flaw: validity.Flaw | None) -> Scores:
    gaps = {(true.seed, true.trial): gap_between(true, flipped) for true, flipped in scored.pairs()}
    rows = {(row.seed, row.trial): row for row in scored.under("true") if (row.seed, row.trial) in gaps or not gaps}
    # Where twin stores answer differently, all cases share the luck of the one store that they were asked of.
    lucky = bool(pairs_of_stores(scored))
    memories = numbered(lucky or scored.memories.get(at, row.seed) for at, row in rows.items())
    fixed = {id(row.memory): row.memory for row in rows.values() if place.k}  # a long one is shared, and hashed once
    shown = {key: digest([place.k, *(entry[:3] for entry in memory)], 6) for key, memory in fixed.items()}
    if place.k in scored.about.shared_sizes and not scored.info.memory:  # what is saved is only an excerpt
        shown = {}
    questions = []
    for (at, row), memory in zip(rows.items(), memories, strict=True):
        # A generated task makes up its cases, under a new rule in each seed, so there two are alike only by chance.
        case = digest([row.input, row.gold, None if scored.about.independent else at], 12)
        questions.append(Question(case, *at, memory, shown.get(id(row.memory), ""), row.score, gaps.get(at)))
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
    known = [(a, b, x - y) for a, b in pairs if (x := measure(a)) is not None and (y := measure(b)) is not None]
    if not known:
        return None
    news, olds, values = zip(*known, strict=True)
    seeds, old_seeds = ([question.seed for question in side] for side in (news, olds))
    memories, old_memories = ([question.memory for question in side] for side in (news, olds))
    cases = numbered(question.case for question in news) if new.place.k else seeds  # a repeated one counts once
    new_spans, old_spans = spans(seeds, old_seeds), spans(old_seeds, seeds)
    sampled, early = new.sampled or old.sampled, new.stop_early or old.stop_early
    kind = {"sampled": sampled, "contrast": True, "pooled": new_spans or old_spans}

    def estimate(*units: list[int]) -> Estimate:
        return Measurement(values, *units, early=early, reach=reach, **kind).estimate

    if not (new_spans and old_spans):
        return estimate(old_seeds if old_spans else seeds, memories, old_memories, cases)
    # The seeds of the two runs cut across each other, so the luck of each adds to the other's.
    both = estimate(seeds, memories), estimate(old_seeds, old_memories)
    mean = both[0].value / 100 / reach
    half = hypot(*(max(e.value - (e.low or 0), (e.high or 0) - e.value) for e in both)) / 100 / reach
    return Estimate.of(mean, mean - half, mean + half, min(e.seeds for e in both), True, reach)

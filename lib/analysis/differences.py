"""This module compares a new run with an old one, by pairing the cases that both were asked.

A baseline file holds `RunScores` as JSON, so the names of its fields and the order of each case's fields must not
change.
"""

from collections.abc import Callable, Sequence
from math import hypot
from typing import Any, NamedTuple

from ..conversions import digest
from ..schema.rows import ResultRow
from ..stats import Estimate
from . import validity
from .controls import store_pair_gaps
from .estimator import Measurement, as_numbers, crosses
from .measures import gap_between
from .series import Place, Series, judged_places, seed_and_trial
from .verdicts import judgements


class CaseScores(NamedTuple):
    """This holds one case's scores in one run. It has none of the user's text, so a baseline is safe to commit."""

    case_hash: str  # a hash of the input and the right answer
    seed: int
    trial: int
    memory_cluster: int  # a cluster id, which is equal for cases that depend on the same memory
    memory_hash: str  # a hash of the fixed memory that was shown, or "" if that isn't known
    accuracy: float | None  # with true labels, or None if there is no grader
    gap: float | None  # None if only true labels were run


class RunScores(NamedTuple):
    """This holds what a comparison needs to know about one run's planned seeds at one place."""

    identity: dict[str, Any]
    place: Place
    graded: bool
    sampled: bool
    stop_early: bool
    questions: list[CaseScores]  # the cases, under the name that baseline files use
    flaw: validity.Flaw | None = None  # this is set if the run's own test is invalid
    lift: Estimate | None = None  # this is set if the run included a no-memory baseline


NewAndOld = tuple[CaseScores, CaseScores]


class RunDifference:
    """A RunDifference holds the new run's gap and accuracy minus the old run's, on the cases that both have."""

    def __init__(self, new: RunScores, old: RunScores) -> None:
        self.new = new
        self.old = old
        self.pairs = _pair_cases(new.questions, old.questions)
        self.gap = self._estimate(lambda case: case.gap, reach=2)
        self.accuracy = self._estimate(lambda case: case.accuracy, reach=1)

    def _estimate(self, measure: Callable[[CaseScores], float | None], reach: int) -> Estimate | None:
        """Estimate new minus old. Cases that share a seed or a memory, in either run, are treated as dependent.

        `reach` is the largest possible size of one difference.
        """
        new_cases, old_cases, differences = [], [], []
        for new, old in self.pairs:
            new_value, old_value = measure(new), measure(old)
            if new_value is not None and old_value is not None:
                new_cases.append(new)
                old_cases.append(old)
                differences.append(new_value - old_value)
        if not differences:
            return None
        new_seeds, new_memories = [case.seed for case in new_cases], [case.memory_cluster for case in new_cases]
        old_seeds, old_memories = [case.seed for case in old_cases], [case.memory_cluster for case in old_cases]
        new_seeds_cross, old_seeds_cross = crosses(new_seeds, old_seeds), crosses(old_seeds, new_seeds)

        def estimate(seeds: list[int], *clusterings: list[int]) -> Estimate:
            return Measurement(
                differences,
                seeds,
                *clusterings,
                sampled=self.new.sampled or self.old.sampled,
                contrast=True,
                pooled=new_seeds_cross or old_seeds_cross,
                stopped_early=self.new.stop_early or self.old.stop_early,
                reach=reach,
            ).estimate

        if new_seeds_cross and old_seeds_cross:
            # The two runs grouped the cases into seeds in unrelated ways, so their uncertainties add up.
            return _add_uncertainties(estimate(new_seeds, new_memories), estimate(old_seeds, old_memories), reach)
        coarser_seeds = old_seeds if old_seeds_cross else new_seeds
        # With a fixed memory, a case that was asked several times counts once.
        repeated_cases = as_numbers(case.case_hash for case in new_cases) if self.new.place.k else new_seeds
        return estimate(coarser_seeds, new_memories, old_memories, repeated_cases)


def run_scores(series: Series) -> list[RunScores]:
    """Return the scores at each place that was run with true labels, starting with the main results."""
    scores = []
    for judgement in judgements(series):
        if judgement.scope == "planned":
            flaw = judgement.flaw if judgement.verdict == "invalid" else None
            scores.append(_scores_at(judgement.place, judgement.scored, flaw)._replace(lift=judgement.lift))
    if scores:
        return scores
    # The run has no flipped calls, so only its accuracy can be compared.
    true = series.where(lambda row: row.planned and row.condition == "true")
    # Pairing the condition with itself selects the places that a flip test would have judged.
    places = judged_places(true, ("true", "true")) or true.places()
    for place, calls in places.items():
        flaw = validity.check_calls(validity.calls_leading_to(calls, true), ["true"])
        scores.append(_scores_at(place, calls.answered(), flaw))
    return scores


def compare_at_common_place(new_scores: Sequence[RunScores], old_scores: Sequence[RunScores]) -> RunDifference | None:
    """Compare the runs at the first place where they have cases in common, or return None if there is no such place."""
    for new in new_scores:
        for old in old_scores:
            if new.place == old.place and new.graded == old.graded:
                difference = RunDifference(new, old)
                if difference.pairs:
                    return difference
    return None


def _scores_at(place: Place, scored: Series, flaw: validity.Flaw | None) -> RunScores:
    gaps = {seed_and_trial(true): gap_between(true, flipped) for true, flipped in scored.pairs()}
    rows = scored.under("true")
    if gaps:
        rows = [row for row in rows if seed_and_trial(row) in gaps]
    clusters = _memory_clusters(rows, scored)
    memory_hashes = _memory_hashes(rows, place, scored)
    cases = []
    for row, cluster, memory_hash in zip(rows, clusters, memory_hashes, strict=True):
        # A generated task has a new rule in each seed, so its cases match only within the same seed and trial.
        position = None if scored.about.independent_seeds else seed_and_trial(row)
        case_hash = digest([row.input, row.gold, position], 12)
        gap = gaps.get(seed_and_trial(row))
        cases.append(CaseScores(case_hash, row.seed, row.trial, cluster, memory_hash, row.score, gap))
    return RunScores(scored.identity, place, scored.graded, scored.sampled, scored.info.stop_early, cases, flaw)


def _memory_clusters(rows: list[ResultRow], scored: Series) -> list[int]:
    """Give each row a number, which is equal for rows that depend on the same memory."""
    if store_pair_gaps(scored):
        return [0] * len(rows)  # rebuilt stores answer differently, so all cases share the luck of the tested one
    return as_numbers(scored.memory_clusters.get(seed_and_trial(row), row.seed) for row in rows)


def _memory_hashes(rows: list[ResultRow], place: Place, scored: Series) -> list[str]:
    """Return a hash of the fixed memory that each row was shown, or "" where the whole memory wasn't saved."""
    only_an_excerpt_is_saved = place.k in scored.about.shared_sizes and not scored.info.memory
    if not place.k or only_an_excerpt_is_saved:
        return [""] * len(rows)
    hashes: dict[int, str] = {}  # by id(), so that a long memory that many rows share is hashed once
    for row in rows:
        if id(row.memory) not in hashes:
            attempts = [(entry.input, entry.output, entry.reward) for entry in row.memory]
            hashes[id(row.memory)] = digest([place.k, *attempts], 6)
    return [hashes[id(row.memory)] for row in rows]


def _pair_cases(new_cases: Sequence[CaseScores], old_cases: Sequence[CaseScores]) -> list[NewAndOld]:
    """Pair each new case with an old one that has the same hash, and use no old one twice.

    A case that was asked several times is paired within the same seed and trial if possible, and otherwise in order.
    """
    unpaired = {(old.case_hash, old.seed, old.trial): old for old in old_cases}
    exact_matches = [unpaired.pop((new.case_hash, new.seed, new.trial), None) for new in new_cases]
    spare: dict[str, list[CaseScores]] = {}
    for old in reversed(unpaired.values()):  # reversed, so that pop() takes the earliest
        spare.setdefault(old.case_hash, []).append(old)
    pairs = []
    for new, exact_match in zip(new_cases, exact_matches, strict=True):
        if exact_match:
            pairs.append((new, exact_match))
        elif spare.get(new.case_hash):
            pairs.append((new, spare[new.case_hash].pop()))
    return pairs


def _add_uncertainties(first: Estimate, second: Estimate, reach: int) -> Estimate:
    """Combine two estimates of the same mean whose errors are independent, by adding their variances."""

    def half_width(estimate: Estimate) -> float:
        return max(estimate.value - (estimate.low or 0), (estimate.high or 0) - estimate.value)

    # Estimates are in points, and Estimate.from_shares takes shares of `reach`.
    mean = first.value / 100 / reach
    combined = hypot(half_width(first), half_width(second)) / 100 / reach
    return Estimate.from_shares(mean, mean - combined, mean + combined, min(first.seeds, second.seeds), True, reach)

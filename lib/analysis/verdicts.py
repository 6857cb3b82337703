"""This module decides whether an agent learns from its reward labels, for each memory size and for the loop.

A verdict is reached in four steps, which `Judgement._decide` takes in order:

1. Check that the test worked at all (`validity`).
2. Read the gap's interval: inside the margin, or else above zero, below zero, or none of these (`interval_verdict`).
3. If the gap is negligible or inconclusive, rule out faults that could have hidden a larger one (`nulls`).
4. Tell an agent that ignores only the labels from one that ignores its whole memory.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from ..conditions import NO_MEMORY, TRUE_AND_FLIPPED
from ..schema.designs import DEFAULT_MARGIN, MAIN_RESULT_SIZE, MIN_SEEDS
from ..stats import Estimate
from . import estimator, nulls, validity
from .controls import (
    AFTER_NULL_RESULT,
    AFTER_TEST,
    BEFORE_WRITES,
    IF_NEW_LABELS_FOLLOWED,
    IF_REBUILT_STORES_DIFFER,
    IF_STORES_STILL_DIFFER,
    REBUILT_STORE,
    ControlCalls,
    store_pair_gaps,
)
from .measures import answer_changed, outcome
from .series import Place, Series, judged_places
from .validity import Flaw

CLEAR_GAP_VERDICTS = ("reads_labels", "opposes_labels")  # the interval excludes 0 and reaches past the margin
# An agent that ignores its memory can fail these checks for that very reason: its prompt never changes, or it gets
# every case wrong.
_EXPLAINED_BY_UNUSED_MEMORY = ("same_prompt", "all_wrong")
_ORIGINAL_USED_FROM, _ORIGINAL_UNUSED_BELOW = 15, 5  # the original study's thresholds on the gap, in points
_USUAL_SEEDS = 24  # this many are suggested when the spread between seeds can't be estimated
_SEED_MULTIPLE = 4  # a balanced design needs a multiple of this many seeds


@dataclass
class Judgement:
    """A Judgement holds the verdict for one place and one set of seeds, with the evidence for it.

    `reporting.sentences` puts it into words.
    """

    series: Series  # all calls of the model, at every place
    place: Place
    scope: str  # which seeds are judged: "planned", "supplement" (added later) or "pooled" (all together)
    role: str  # "headline" (the main result), "secondary" (another memory size), "supplement" or "exploratory"
    asked: Series  # the calls of those seeds at this place, including failed ones
    control_calls: ControlCalls
    margin: float  # a gap is negligible if its whole interval is within this many points of zero

    def __post_init__(self) -> None:
        self.scored = self.asked.answered()  # the calls that the gap is computed from
        self.calls = validity.calls_leading_to(self.asked, self.series)  # in a loop, this includes the earlier trials
        self.measurement = estimator.gap(self.scored)  # this is None only if no pair of calls succeeded
        self.gap = self.measurement.estimate if self.measurement else None
        self.teachability_caveat = ""  # `_decide` sets this if it can't check that the memories could teach anything
        self.verdict, self.flaw = self._decide()

    @property
    def seeds_share_memories(self) -> bool:
        """Return whether seeds shared memories or inputs, so that there are fewer independent units than seeds."""
        return self.measurement is not None and self.measurement.estimate.seeds < self.measurement.seeds

    @cached_property
    def lift(self) -> Estimate | None:
        """Return accuracy with true labels minus accuracy with no memory, if both were run."""
        measurement = estimator.lift(self.scored, self.series)
        return measurement.estimate if measurement else None

    @cached_property
    def memory_has_effect(self) -> bool:
        """Return whether the memory clearly has an effect: the gap, or the lift under any condition, excludes zero."""
        if self.gap and self.gap.excludes_zero:
            return True
        conditions = [name for name in self.scored.conditions if name != NO_MEMORY]
        lifts = [estimator.lift(self.scored, self.series, name) for name in conditions]
        return any(lift.estimate.excludes_zero for lift in lifts if lift)

    @property
    def study_rule(self) -> str | None:
        """Return the original study's verdict, or None where its rule doesn't apply.

        The rule was registered for accuracy at memory size 8, on a fixed number of independent seeds.
        """
        if self.measurement is None or self.place.k != MAIN_RESULT_SIZE or not self.series.graded:
            return None
        if self.seeds_share_memories or self.series.info.stop_early:
            return None
        return study_rule(self.measurement.by_seed.bootstrap())

    @property
    def seeds_needed(self) -> int | None:
        """Estimate how many seeds would settle an inconclusive verdict, or return None if more seeds wouldn't.

        This assumes that the gap stays where it is, while its interval shrinks until it excludes 0 or fits the margin.
        """
        if self.measurement is None or self.verdict != "inconclusive":
            return None
        if self.flaw or self.seeds_share_memories or self.series.info.stop_early:
            return None
        distance_to_zero = abs(self.measurement.estimate.value)
        distance_to_margin = self.margin - distance_to_zero
        enough = self.measurement.by_seed.seeds_for(max(distance_to_zero, distance_to_margin))
        next_multiple = (self.measurement.seeds // _SEED_MULTIPLE + 1) * _SEED_MULTIPLE
        return max(enough or _USUAL_SEEDS, next_multiple)

    def _decide(self) -> tuple[str, Flaw | None]:
        """Return the verdict, and the failed check behind it if there is one."""
        if self.gap is None:
            return "invalid", validity.check_calls(self.calls)
        flaw = self._check_validity()
        if flaw is None:
            if interval_verdict(self.gap, self.margin) in CLEAR_GAP_VERDICTS:
                flaw = self._check_direction(self.gap)
            else:
                flaw = self._check_null_result(self.gap)
        verdict = flaw.verdict if flaw else interval_verdict(self.gap, self.margin)
        if self._memory_is_unused(verdict, flaw):
            return "memory_unused", None
        return verdict, flaw

    def _check_validity(self) -> Flaw | None:
        """Run the checks that apply whatever the gap is."""
        flaw = validity.check_calls(self.calls)
        if flaw and flaw.kind != "same_prompt":
            return flaw
        # Unchanged prompts can be a symptom of a faulty store, so a flaw in the setup is reported in their place.
        return validity.check_setup(self.scored, self.calls, self.control_calls) or flaw

    def _check_direction(self, gap: Estimate) -> Flaw | None:
        """Check a clear gap. Such a gap shows that the test works, so only one check remains.

        If the gap comes from further pairs of stores (see `store_pair_gaps`), the test's own pair must agree in sign.
        """
        if not store_pair_gaps(self.scored):
            return None
        own_pair = estimator.paired_differences(self.scored.pairs(), outcome)
        own_pair_total = sum(difference for _, _, difference in own_pair)
        return nulls.STORES_DISAGREE if gap.value * own_pair_total <= 0 else None

    def _check_null_result(self, gap: Estimate) -> Flaw | None:
        """Check a gap that is negligible or inconclusive. This also sets `teachability_caveat`."""
        negligible = interval_verdict(gap, self.margin) == "negligible"
        low, high = gap.low or 0, gap.high or 0
        slack = self.margin  # how far the interval could move before the gap mattered
        if negligible:
            slack -= max(abs(low), abs(high))
        if flaw := nulls.check_null_result(self.scored, self.calls, self.control_calls, slack, self.margin):
            return flaw
        if gap.seeds < MIN_SEEDS:
            return None  # on so few seeds the next check would fail, whatever the memories hold
        flaw, self.teachability_caveat = nulls.check_memories_can_teach(self.scored, self.margin)
        if flaw:
            return flaw
        # A tiny gap that excludes zero has shown that the flip gets through, so it needs no controls.
        if negligible and low <= 0 <= high and self._null_controls_are_missing():
            return validity.CONTROLS_MISSING
        return None

    def _null_controls_are_missing(self) -> bool:
        """Return whether the last control step that a null result requires has yet to run."""
        last_step = "renewed" if self.control_calls.may_follow_new_attempts() else "shifted"
        return self.control_calls.needs_controls and last_step not in self.control_calls.steps

    def _memory_is_unused(self, verdict: str, flaw: Flaw | None) -> bool:
        """Return whether "memory_unused" should replace this verdict."""
        if verdict != "negligible":
            # Any other verdict is replaced only on the strongest evidence.
            if flaw and flaw.kind not in _EXPLAINED_BY_UNUSED_MEMORY:
                return False
            if not self._no_answer_ever_changed():
                return False
        if self.memory_has_effect:
            return False  # a clear gap or lift outweighs the few cases of a control
        return nulls.ignores_memory(self.scored, self.series, self.control_calls)

    def _no_answer_ever_changed(self) -> bool:
        """Return whether every answer stayed the same with flipped labels, replaced outputs and no memory."""
        if not self.control_calls.replaced_pairs:
            return False
        calls = self.calls.answered()
        pairs = [*self.control_calls.replaced_pairs, *calls.pairs(), *calls.no_memory_pairs(self.series)]
        return not any(answer_changed(*pair) for pair in pairs)


def interval_verdict(gap: Estimate, margin: float = DEFAULT_MARGIN) -> str:
    """Return the verdict that the gap's interval gives by itself, before any check."""
    if gap.low is not None and gap.high is not None and -margin < gap.low and gap.high < margin:
        return "negligible" if gap.seeds >= MIN_SEEDS else "inconclusive"
    if gap.above_zero:
        return "reads_labels"
    if gap.below_zero:
        return "opposes_labels"
    return "inconclusive"


def study_rule(gap: Estimate) -> str | None:
    """Apply the original study's rule to a gap with its bootstrap interval: labels are used, unused or partly used."""
    if gap.low is None or gap.high is None:
        return None
    includes_zero = gap.low <= 0 <= gap.high
    if gap.value >= _ORIGINAL_USED_FROM and not includes_zero:
        return "used"
    if gap.value < _ORIGINAL_UNUSED_BELOW and includes_zero:
        return "unused"
    return "partial"


def judgements(series: Series, margin: float = DEFAULT_MARGIN) -> Iterator[Judgement]:
    """Yield a Judgement for each place and each set of seeds, starting with the main results.

    The fixed-memory experiment and the loop have one main result each.
    """
    has_main_result: set[str] = set()
    for place, at_place in judged_places(series).items():
        for scope, asked in at_place.scopes():
            if not asked.pairs():
                continue
            if scope == "supplement":
                role = "supplement"
            elif scope == "pooled":
                role = "exploratory"
            elif place.experiment in has_main_result:
                role = "secondary"
            else:
                role = "headline"
                has_main_result.add(place.experiment)
            judgement = Judgement(series, place, scope, role, asked, ControlCalls(at_place), margin)
            if judgement.flaw or judgement.gap:
                yield judgement


def controls_due(series: Series, k: int | None, margin: float) -> set[str]:
    """Return the phases of controls that the results so far call for, at memory size k or (with None) in the loop."""
    due = {BEFORE_WRITES, AFTER_TEST}
    for judgement in judgements(series, margin):
        if judgement.place.k != k or judgement.gap is None:
            continue
        failed_check = judgement.flaw.kind if judgement.flaw else None
        if failed_check in ("unanswered", "shared_store"):
            continue  # the test is invalid whatever further controls would show
        if judgement.control_calls.failed(REBUILT_STORE) and failed_check != "same_store":
            due |= {IF_REBUILT_STORES_DIFFER, IF_STORES_STILL_DIFFER}
        if interval_verdict(judgement.gap, margin) not in CLEAR_GAP_VERDICTS:
            due.add(AFTER_NULL_RESULT)
            if judgement.control_calls.may_follow_new_attempts():
                due.add(IF_NEW_LABELS_FOLLOWED)
    return due


def precision_table(all_series: Iterable[Series], half_widths: tuple[float, ...] = (10, 5, 2)) -> pd.DataFrame:
    """Tabulate the seeds, calls and dollars that each main result needs for an interval of ± each half-width."""
    rows = []
    for series in all_series:
        for place, at_place in _main_places(series):
            measurement = estimator.gap(at_place.answered())
            # The projection holds only for a fixed number of independent seeds.
            if measurement is None or measurement.estimate.seeds < measurement.seeds or series.info.stop_early:
                continue
            calls = [row for row in series.under(*TRUE_AND_FLIPPED) if row.k == place.k]
            for half_width in half_widths:
                if seeds := measurement.by_seed.seeds_for(half_width):
                    growth = seeds / len({row.seed for row in calls})
                    needs = {
                        "half_width": half_width,
                        "seeds": seeds,
                        "calls": round(growth * len(calls)),
                        "usd": growth * sum(row.usd for row in calls),
                    }
                    rows.append(series.identity | place._asdict() | needs)
    return pd.DataFrame(rows)


def _main_places(series: Series) -> list[tuple[Place, Series]]:
    """Return the place of each experiment's main result with its calls, the fixed memory's before the loop's."""
    first_places: dict[str, tuple[Place, Series]] = {}
    for place, at_place in judged_places(series).items():
        first_places.setdefault(place.experiment, (place, at_place))
    return [first_places[experiment] for experiment in sorted(first_places)]

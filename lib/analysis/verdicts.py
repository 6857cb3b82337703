"""Does it learn from the labels? One judgement for each memory size, and one for the loop's last block."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pandas as pd

from ..common.designs import FEWEST_SEEDS, HEADLINE_SIZE, MARGIN
from ..conditions import PAIR
from ..stats import Estimate
from . import estimator, nulls, validity
from .controls import AFTER, BEFORE, LUCKY, NULL, Probes, pairs_of_stores
from .estimator import Measurement
from .measures import answer_changed, outcome
from .series import Place, Series, tested
from .validity import Flaw

DIRECTIONS = ("reads_labels", "opposes_labels")
# An agent that uses no memory has no other prompt to show, and may have no right answer.
_FROM_DISUSE = ("same_prompt", "all_wrong")


@dataclass(frozen=True)
class Judgement:
    """The facts of a verdict, which `reporting.sentences` puts into words."""

    series: Series
    place: Place
    scope: str  # planned, supplement or pooled
    role: str  # headline, secondary, supplement or exploratory
    asked: Series  # the calls at this place, failed ones included
    scored: Series
    measurement: Measurement | None  # None only if no pair of calls succeeded
    margin: float
    verdict: str
    flaw: Flaw | None
    unchecked: str  # about a null, if its memories could not be checked
    probes: Probes

    @property
    def gap(self) -> Estimate | None:
        return self.measurement.estimate if self.measurement else None

    @property
    def lift(self) -> Estimate | None:
        lift = estimator.lift(self.scored, self.series) if self.scored.rows else None
        return lift.estimate if lift else None

    @property
    def few_memories(self) -> bool:
        """Whether there were fewer distinct memories than seeds."""
        return self.measurement is not None and self.measurement.estimate.seeds < self.measurement.seeds

    @property
    def study_rule(self) -> str | None:
        if self.measurement is None or self.place.k != HEADLINE_SIZE or not self.series.graded:
            return None
        if self.few_memories or self.series.info.stop_early:  # it was registered for a fixed number of fresh seeds
            return None
        return study_rule(self.measurement.by_seed.bootstrap())

    @property
    def seeds_needed(self) -> int | None:
        """If the gap stays where it is: until its interval clears 0 or fits inside the margin."""
        if self.measurement is None or self.verdict != "inconclusive":
            return None
        if self.flaw or self.few_memories or self.series.info.stop_early:
            return None
        size = abs(self.measurement.estimate.value)
        enough = self.measurement.by_seed.seeds_for(max(size, self.margin - size))
        return max(enough or 24, (self.measurement.seeds // 4 + 1) * 4)


def judge(gap: Estimate, margin: float = MARGIN) -> str:
    """By the interval alone."""
    if gap.low is not None and gap.high is not None and -margin < gap.low and gap.high < margin:
        return "negligible" if gap.seeds >= FEWEST_SEEDS else "inconclusive"
    return "reads_labels" if gap.above_zero else "opposes_labels" if gap.below_zero else "inconclusive"


def study_rule(gap: Estimate) -> str | None:
    """The rule that the study registered, on its seed bootstrap."""
    if gap.low is None or gap.high is None:
        return None
    holds_zero = gap.low <= 0 <= gap.high
    return "used" if gap.value >= 15 and not holds_zero else "unused" if gap.value < 5 and holds_zero else "partial"


def judgements(series: Series, margin: float = MARGIN) -> Iterator[Judgement]:
    led: set[str] = set()
    for place, at_place in tested(series).items():
        for scope, asked in at_place.scopes():
            if not asked.pairs():
                continue
            role = {"supplement": "supplement", "pooled": "exploratory"}.get(scope, "secondary")
            if scope == "planned" and place.experiment not in led:
                role = "headline"
                led.add(place.experiment)
            scored = asked.answered()
            measurement = estimator.gap(scored)
            calls, probes = validity.behind(asked, series), Probes(at_place)
            verdict, flaw, unchecked = "invalid", validity.broken(calls), ""
            if measurement:
                flaw, unchecked = _checked(measurement.estimate, scored, calls, probes, flaw, margin)
                verdict = flaw.verdict if flaw else judge(measurement.estimate, margin)
                sound = verdict == "negligible" or (_still(probes) and (not flaw or flaw.kind in _FROM_DISUSE))
                if sound and nulls.unused(scored, series, probes):
                    verdict, flaw = "memory_unused", None
            if flaw or measurement:
                facts = asked, scored, measurement, margin, verdict, flaw, unchecked, probes
                yield Judgement(series, place, scope, role, *facts)


def controls_due(series: Series, k: int | None, margin: float) -> set[str]:
    """When the controls that this size, or the loop, calls for are asked."""
    due = {BEFORE, AFTER}
    for judgement in judgements(series, margin):
        probes, flaw = judgement.probes, judgement.flaw
        if judgement.place.k != k or not judgement.gap or (flaw and flaw.kind in ("unanswered", "shared_store")):
            continue
        due |= {LUCKY} if probes.failed("twin") and not (flaw and flaw.kind == "same_store") else set()
        if judge(judgement.gap, margin) not in DIRECTIONS:
            due.add(NULL)
    return due


def precision(every: Iterable[Series], half_widths: tuple[float, ...] = (10, 5, 2)) -> pd.DataFrame:
    """Seeds, calls and dollars that each headline gap needs for an interval of ± so many points."""
    needs = []
    for series in every:
        headlines = {place.experiment: (place, at_place) for place, at_place in reversed(tested(series).items())}
        for _, (place, at_place) in sorted(headlines.items()):
            gap = estimator.gap(at_place.answered())
            if gap is None or gap.estimate.seeds < gap.seeds or series.info.stop_early:
                continue
            calls = [row for row in series.under(*PAIR) if row.k == place.k]
            for half_width in half_widths:
                if seeds := gap.by_seed.seeds_for(half_width):
                    scale = seeds / len({row.seed for row in calls})
                    cost = {"calls": round(scale * len(calls)), "usd": scale * sum(row.usd for row in calls)}
                    needs.append(series.identity | place._asdict() | {"half_width": half_width, "seeds": seeds} | cost)
    return pd.DataFrame(needs)


def _checked(
    gap: Estimate, scored: Series, calls: Series, probes: Probes, flaw: Flaw | None, margin: float
) -> tuple[Flaw | None, str]:
    """The flaw, and what went unchecked. Most checks guard a null: a direction has shown that the test works."""
    verdict, low, high = judge(gap, margin), gap.low or 0, gap.high or 0
    if not flaw or flaw.kind == "same_prompt":
        flaw = validity.untrusted(scored, calls, probes) or flaw
    if flaw:
        return flaw, ""
    if verdict in DIRECTIONS:  # where the store is the unit, the first pair must lean the way of the further ones
        first = sum(value for *_, value in estimator.paired(scored.pairs(), outcome))
        return nulls.LUCK if pairs_of_stores(probes.asked) and gap.value * first <= 0 else None, ""
    slack = margin - max(abs(low), abs(high)) if verdict == "negligible" else margin
    flaw = nulls.unsound(scored, calls, probes, slack, margin)
    if flaw or gap.seeds < FEWEST_SEEDS:  # so few seeds would leave the reference reader's gap open too
        return flaw, ""
    if isinstance(room := nulls.room(scored, margin), Flaw):
        return room, ""
    if verdict == "negligible" and low <= 0 <= high and probes.card.controlled and "shifted" not in probes.steps:
        return validity.UNCONTROLLED, ""
    return None, room


def _still(probes: Probes) -> bool:
    """Neither the flip nor other outputs changed a single answer."""
    shifted = probes.both("same", "shifted")
    return bool(shifted) and not any(answer_changed(*pair) for pair in (*probes.asked.answered().pairs(), *shifted))

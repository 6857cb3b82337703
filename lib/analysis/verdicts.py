"""Does it learn from the labels? One judgement for each memory size, and one for the loop's last block."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from ..conditions import NO_MEMORY, PAIR
from ..schema.designs import FEWEST_SEEDS, HEADLINE_SIZE, MARGIN
from ..stats import Estimate
from . import estimator, nulls, validity
from .controls import AFTER, BEFORE, FOLLOWED, LUCKY, NULL, UNLIKE, Probes, pairs_of_stores
from .measures import answer_changed, outcome
from .series import Place, Series, tested
from .validity import Flaw

DIRECTIONS = ("reads_labels", "opposes_labels")
# An agent that uses no memory has no other prompt to show, and may have no right answer.
_DISUSE = ("same_prompt", "all_wrong")


@dataclass
class Judgement:
    """The facts of a verdict, which `reporting.sentences` puts into words."""

    series: Series
    place: Place
    scope: str
    role: str
    asked: Series  # the calls at this place, failed ones included
    probes: Probes
    margin: float

    def __post_init__(self) -> None:
        self.scored, self.calls = self.asked.answered(), validity.behind(self.asked, self.series)
        self.measurement = estimator.gap(self.scored)  # None only if no pair of calls succeeded
        self.gap = self.measurement.estimate if self.measurement else None
        self.few_memories = bool(self.measurement and self.measurement.estimate.seeds < self.measurement.seeds)
        self.verdict, self.flaw = "invalid", validity.broken(self.calls)
        self.unchecked = ""  # about a null, if its memories could not be checked
        if self.gap is None:
            return
        if not self.flaw or self.flaw.kind == "same_prompt":
            self.flaw = validity.untrusted(self.scored, self.calls, self.probes) or self.flaw or self._doubt(self.gap)
        self.verdict = self.flaw.verdict if self.flaw else judge(self.gap, self.margin)
        sound = self.verdict == "negligible" or (self._still() and (not self.flaw or self.flaw.kind in _DISUSE))
        if sound and not self.moved and nulls.unused(self.scored, self.series, self.probes):
            self.verdict, self.flaw = "memory_unused", None

    @cached_property
    def lift(self) -> Estimate | None:
        lift = estimator.lift(self.scored, self.series)
        return lift.estimate if lift else None

    @cached_property
    def moved(self) -> bool:
        """Whatever the few probes show, an agent that the labels or any memory clearly move does use its memory."""
        lifts = (estimator.lift(self.scored, self.series, name) for name in self.scored.conditions if name != NO_MEMORY)
        return any(by and by.excludes_zero for by in (self.gap, *(lift.estimate for lift in lifts if lift)))

    @property
    def study_rule(self) -> str | None:
        """It was registered for a fixed number of fresh seeds."""
        if self.place.k != HEADLINE_SIZE or not self.series.graded or self.few_memories or self.series.info.stop_early:
            return None
        return study_rule(self.measurement.by_seed.bootstrap()) if self.measurement else None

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

    def _still(self) -> bool:
        """Not a single answer changed with the flip, with other outputs, or with no memory."""
        if not (shifted := self.probes.both("same", "shifted")):
            return False
        calls = self.calls.answered()
        return not any(answer_changed(*pair) for pair in (*shifted, *calls.pairs(), *calls.unaided(self.series)))

    def _doubt(self, gap: Estimate) -> Flaw | None:
        """Most checks guard a null: a direction has shown that the test works."""
        scored, probes, margin = self.scored, self.probes, self.margin
        verdict, low, high = judge(gap, margin), gap.low or 0, gap.high or 0
        if verdict in DIRECTIONS:  # where the store is the unit, the first pair must lean the way of the further ones
            first = sum(value for *_, value in estimator.paired(scored.pairs(), outcome))
            return nulls.LUCK if pairs_of_stores(scored) and gap.value * first <= 0 else None
        slack = margin - max(abs(low), abs(high)) if verdict == "negligible" else margin
        flaw = nulls.unsound(scored, self.calls, probes, slack, margin)
        if flaw or gap.seeds < FEWEST_SEEDS:  # so few seeds would leave the reference reader's gap open too
            return flaw
        if isinstance(room := nulls.room(scored, margin), Flaw):
            return room
        self.unchecked = room
        last_step = "renewed" if probes.may_follow_new_attempts() else "shifted"
        unprobed = probes.controlled and last_step not in probes.steps
        return validity.UNCONTROLLED if verdict == "negligible" and low <= 0 <= high and unprobed else None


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
            judgement = Judgement(series, place, scope, role, asked, Probes(at_place), margin)
            if judgement.flaw or judgement.gap:
                yield judgement


def controls_due(series: Series, k: int | None, margin: float) -> set[str]:
    """When the controls that this size, or the loop, calls for are asked."""
    due = {BEFORE, AFTER}
    for judgement in judgements(series, margin):
        probes, flaw = judgement.probes, judgement.flaw
        if judgement.place.k != k or not judgement.gap or (flaw and flaw.kind in ("unanswered", "shared_store")):
            continue
        due |= {UNLIKE, LUCKY} if probes.failed("twin") and not (flaw and flaw.kind == "same_store") else set()
        if judge(judgement.gap, margin) not in DIRECTIONS:
            due |= {NULL, FOLLOWED} if probes.may_follow_new_attempts() else {NULL}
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

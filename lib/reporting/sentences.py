"""Verdicts in plain words, which say what was tested and no more."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import pandas as pd

from ..analysis import estimator
from ..analysis.controls import pairs_of_stores
from ..analysis.estimator import Measurement, Trials
from ..analysis.measures import chance, unread
from ..analysis.series import Place, Series, each_series
from ..analysis.trace import change
from ..analysis.verdicts import DIRECTIONS, Judgement, judge, judgements
from ..plain import counted
from ..schema.designs import FEWEST_SEEDS, MARGIN, check_margin
from ..stats import Estimate, points
from .names import short, source_in_words

_SCOPES = {"supplement": "Supplement, on seeds added later. ", "pooled": "Exploratory, with seeds added later. "}
_PREDICATES = {
    "reads_labels": "reads the reward labels",
    "opposes_labels": "goes against the reward labels",
    "negligible": "is moved less than {margin:g} points by flipping the reward labels",
    "memory_unused": "doesn't use its memory: other remembered outputs leave its answers as they are",
    "inconclusive": "shows no clear advantage from true labels over flipped ones",
}
_WAYS = {"kept": "which attempts are kept for it", "vote": "a vote on its answers"}


@dataclass(frozen=True)
class Verdict:
    setup: dict[str, Any]  # series, model, source, design, readout, template, task, settings, format
    place: Place
    scope: str  # planned, supplement or pooled
    role: str  # headline, secondary, supplement or exploratory
    verdict: str
    failed_check: str | None  # the name of the check that made it invalid or inconclusive
    gap: Estimate | None  # None only if no pair of calls succeeded
    lift: Estimate | None  # true labels minus no memory, where both were run
    study_rule: str | None  # used, partial or unused; at k = 8
    seeds_needed: int | None  # to settle an inconclusive one
    sentence: str
    finding: str  # the same in short


def verdicts(table: pd.DataFrame, margin: float = MARGIN) -> list[Verdict]:
    check_margin(margin)
    return [worded(judgement) for series in each_series(table) for judgement in judgements(series, margin)]


def worded(judgement: Judgement) -> Verdict:
    flaw = judgement.flaw
    return Verdict(
        setup=dict(judgement.series.identity),
        place=judgement.place,
        scope=judgement.scope,
        role=judgement.role,
        verdict=judgement.verdict,
        failed_check=flaw.kind if flaw else None,
        gap=judgement.gap,
        lift=judgement.lift,
        study_rule=judgement.study_rule,
        seeds_needed=judgement.seeds_needed,
        sentence=" ".join(filter(None, _sentences(judgement))),
        finding=f"The test is {flaw.verdict}: {flaw.cause}. {flaw.remedy}" if flaw else f"It {_predicate(judgement)}.",
    )


def who(identity: Mapping[Any, Any]) -> str:
    """Name a run's model and say where its results came from, as in "Qwen3-4B (real run)"."""
    return f"{short(identity['model'])} ({source_in_words(identity['model'], identity['source'])})"


def setting(place: Place, trials: Sequence[int]) -> str:
    if place.block is None:
        return f"with {counted(place.k or 0, 'past attempt')} in a fixed memory"
    first, last = min(trials, default=0) + 1, max(trials, default=0) + 1
    return f"in trial {first} of its own loop" if first == last else f"in trials {first} to {last} of its own loop"


def paying_off(trials: Trials) -> str:
    words = f"pays off after {counted(trials, 'trial')}"
    if trials.low is None:
        return words
    return f"{words} (95% interval {trials.low:,} to {f'{trials.high:,}' if trials.high else 'beyond this run'})"


def _predicate(judgement: Judgement) -> str:
    gap, way = judgement.gap, unread(judgement.series.info)
    if judgement.verdict in DIRECTIONS and way:
        better = "better" if judgement.verdict == "reads_labels" else "worse"
        return f"does {better} with true labels, which act through {_WAYS[way]}, and need not be read"
    if judgement.verdict == "inconclusive" and gap and (gap.low is None or gap.excludes_zero):
        return "was tested on too few seeds or different memories to tell whether the labels matter"
    if judgement.verdict == "memory_unused" and change(judgement.probes.both("same", "shifted")).share:
        return "doesn't use its memory: other remembered outputs change its answers no more than a plain repeat does"
    return _PREDICATES[judgement.verdict].format(margin=judgement.margin)


def _sentences(judgement: Judgement) -> Iterator[str]:
    series, measurement, flaw = judgement.series, judgement.measurement, judgement.flaw
    about, (experiment, k, _), trials = series.about, judgement.place, [row.trial for row in judgement.asked.rows]
    where = f"on try {max(trials) + 1} at each case" if about.retries and not k else setting(judgement.place, trials)
    yield f"{_SCOPES.get(judgement.scope, '')}On the task “{about.name}”, {where},"
    if flaw:
        yield f"the test of {who(series.identity)} is {flaw.verdict}: {flaw.cause}."
        yield from (flaw.example, flaw.remedy)
    else:
        yield f"{who(series.identity)} {_predicate(judgement)}."
    if measurement is None:
        return
    yield from _figures(judgement, measurement)
    yield from ["Draw no conclusion from it."] if flaw else _caveats(judgement, measurement)
    if judgement.verdict == "invalid":
        return
    if k in about.shared_sizes or estimator.picks_from_one_history(judgement.asked):
        yield "Every case had the same history behind it, so this holds for this history only."
    elif measurement.seeds > about.independent.get(experiment, measurement.seeds):
        yield f"This holds for {'this history and ' if k else ''}these cases only, since some of the data recur."


def _figures(judgement: Judgement, measurement: Measurement) -> Iterator[str]:
    series, gap, lift = judgement.series, measurement.estimate, judgement.lift
    by_case = series.about.retries or (series.about.independent and measurement.questions == measurement.seeds)
    size, over = str(gap), counted(measurement.seeds, "case" if by_case else "seed")
    if pairs_of_stores(judgement.asked):
        over = f"{measurement.seeds} pairs of stores"
    elif judgement.few_memories and gap.seeds == 1:
        size, over = points(gap.value), f"{over} that all show one memory, so there is no interval"
    elif judgement.few_memories:
        over += f" that show only {gap.seeds} distinct memories"
    if series.graded:
        yield f"True minus flipped accuracy is {size} points over {over}."
    else:
        yield f"Its answers move {size} points toward what is shown as rewarded, over {over}."
        changes = {name: share.estimate for name, share in estimator.changes(judgement.scored).items() if share}
        if "changed" in changes:
            yield f"A flip changes {points(changes['changed'].value)}% of answers."
        if "sensitivity" in changes and gap.low is not None:
            yield f"Between two identical runs {points(changes['changed_by_itself'].value)}% change,"
            yield f"so the flip adds {changes['sensitivity']} points."
        yield "This is sensitivity, and says nothing about whether the answers are right."
    if lift and not judgement.flaw:
        yield f"Its lift, true labels minus no memory, is {lift} points."
        if lift.above_zero and not judgement.place.k and (trials := estimator.break_even(series)):
            yield f"The memory {paying_off(trials)}."
        if not judgement.place.k and (new := estimator.lift_on_new(series)):
            yield "Some cases come again, and may be memorised."
            yield f"On first sightings the lift is {new.estimate} points, over all trials."
    if series.info.votes and series.about.baseline and not judgement.flaw:
        both = fmean(row.score or 0 for row in judgement.scored.under("true"))
        alone = series.about.baseline[min(judgement.place.block or 1, len(series.about.baseline)) - 1]
        yield f"The vote gets {points(100 * both)}% right with the agent, and {points(alone)}% with no model."


def _caveats(judgement: Judgement, measurement: Measurement) -> Iterator[str]:
    """Where the evidence is less than it may seem."""
    about, verdict, cases = judgement.series.about, judgement.verdict, judgement.scored.cases_by_seed().values()
    memories = measurement.estimate.seeds
    if judgement.few_memories and verdict == "inconclusive" and memories < max(FEWEST_SEEDS, measurement.seeds / 2):
        yield f"A memory counts once, however often it is shown, and a negligible effect takes {FEWEST_SEEDS} or more."
        yield "Give a longer history, or smaller sizes."
    elif not pairs_of_stores(judgement.asked):
        yield _ending(judgement, measurement.seeds)
    if 2 * min(cases) <= max(cases):  # more than a failed call or two
        yield f"The seeds weigh the same, though they have from {min(cases)} to {max(cases)} cases each."
    if judgement.seeds_needed:
        fresh = ", given enough data for each to have its own" if about.independent else ""
        yield f"About {judgement.seeds_needed} seeds should settle it{fresh}."
    if verdict == "negligible":
        yield f"A kind of memory rarer than about 3 in {memories} can be missed."
        yield judgement.unchecked
    small = abs(measurement.estimate.value) < 3 * judgement.margin
    if verdict in ("negligible", "inconclusive") and small and not judgement.moved:
        yield _ignores_memory(judgement.scored, judgement.margin)  # a pure reader of labels scores chance there too


def _ending(judgement: Judgement, seeds: int) -> str:
    """If the run didn't go as far as its plan."""
    series, (experiment, k, _) = judgement.series, judgement.place
    if series.info.stop_early and judgement.verdict == "inconclusive":
        return "The run ended before the verdict was settled; with more cases, seeds or budget it goes on from there."
    if series.info.stop_early and judgement.gap and judge(judgement.gap, judgement.margin) == "inconclusive":
        return ""  # the controls settled it, and the gap didn't
    if series.info.stop_early:
        leans = "; an estimate at an early stop leans high, so go by the interval"
        return f"The run stopped as soon as that was settled{leans if judgement.verdict in DIRECTIONS else ''}."
    if judgement.scope != "planned" or series.identity["source"] == "imported":
        return ""
    plan = series.info.plans.get((experiment, k))
    planned, trials = len(series.info.planned_seeds(experiment, k)), plan.trials if plan and not k else 0
    if seeds >= planned and max(row.trial for row in judgement.scored.rows) + 1 >= trials:
        return ""
    length = f" of {counted(trials, 'trial')}" if trials else ""
    return f"That is short of the planned {counted(planned, 'seed')}{length}: if the run was cut short, run it again."


def _ignores_memory(scored: Series, margin: float) -> str:
    right_only = estimator.level(scored, "success_only") if scored.about.choices else None
    if right_only is None:
        return ""
    score, guess = right_only.estimate, 100 * chance(scored.rows[0])
    if abs(score.value - guess) >= (margin if (score.low or 0) > guess else 2 * margin):
        return ""
    return (
        f"Even with only right answers in memory (success_only) it scores {score}, about chance ({points(guess)}): "
        "there is little sign that it is using its memory at all."
    )

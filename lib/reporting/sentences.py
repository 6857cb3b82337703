"""Verdicts in plain words, which say what was tested and no more."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from ..analysis import estimator
from ..analysis.controls import pairs_of_stores
from ..analysis.measures import chance
from ..analysis.series import Place, Series, each_series
from ..analysis.trace import change
from ..analysis.verdicts import DIRECTIONS, Judgement, judgements
from ..common.designs import FEWEST_SEEDS, MARGIN, check_margin
from ..plain import counted
from ..stats import Estimate, points

SOURCES = {"real": "real run", "simulated": "simulated", "imported": "imported from the published study"}

_SCOPES = {"supplement": "Supplement, on seeds added later. ", "pooled": "Exploratory, with seeds added later. "}
_PREDICATES = {
    "reads_labels": "reads the reward labels",
    "opposes_labels": "goes against the reward labels",
    "negligible": "is moved less than {margin:g} points by flipping the reward labels",
    "memory_unused": "doesn't use its memory: other remembered outputs leave its answers as they are",
    "inconclusive": "shows no clear advantage from true labels",
}


@dataclass(frozen=True)
class Verdict:
    setup: dict[str, Any]  # series, model, source, design, readout, template, task, settings, format
    place: Place
    scope: str  # planned, supplement or pooled
    role: str  # headline, secondary, supplement or exploratory
    verdict: str
    gap: Estimate | None  # None only if no pair of calls succeeded
    lift: Estimate | None  # true labels minus no memory, where both were run
    study_rule: str | None  # used, partial or unused; at k = 8
    seeds_needed: int | None  # to settle an inconclusive one
    sentence: str = ""
    finding: str = ""  # in one short sentence


def verdicts(table: pd.DataFrame, margin: float = MARGIN) -> list[Verdict]:
    check_margin(margin)
    return [worded(judgement) for series in each_series(table) for judgement in judgements(series, margin)]


def worded(judgement: Judgement) -> Verdict:
    return Verdict(
        setup=dict(judgement.series.identity),
        place=judgement.place,
        scope=judgement.scope,
        role=judgement.role,
        verdict=judgement.verdict,
        gap=judgement.gap,
        lift=judgement.lift,
        study_rule=judgement.study_rule,
        seeds_needed=judgement.seeds_needed,
        sentence=" ".join(filter(None, _sentences(judgement))),
        finding=_finding(judgement),
    )


def _finding(judgement: Judgement) -> str:
    if judgement.flaw:
        return f"The test is {judgement.verdict}: {judgement.flaw.cause}."
    return f"It {_predicate(judgement)}."


def _predicate(judgement: Judgement) -> str:
    if judgement.verdict == "reads_labels" and judgement.series.filtered:
        return "does better with true labels. They act through what is kept, so this doesn't show that it reads them"
    return _PREDICATES[judgement.verdict].format(margin=judgement.margin)


def _sentences(judgement: Judgement) -> list[str]:
    series, gap, flaw = judgement.series, judgement.gap, judgement.flaw
    opening = f"{_SCOPES.get(judgement.scope, '')}On the task “{series.about.name}”, {_setting(judgement)},"
    if flaw:
        figure = f"{_figure(judgement)} Draw no conclusion from it." if gap else ""
        words = [f"{opening} the test of {_who(series)} is {judgement.verdict}: {flaw.cause}."]
        words += [flaw.example, flaw.remedy, figure]
        return words if judgement.verdict == "invalid" else [*words, _holds_for(judgement)]
    predicate = _predicate(judgement)
    if judgement.verdict == "inconclusive" and gap and gap.high is not None and not judgement.few_memories:
        predicate += f"; at most {points(max(gap.high, 0))} points"
    words = [
        f"{opening} {_who(series)} {predicate}.",
        _figure(judgement),
        _lift(judgement),
        _extent(judgement),
        _uneven(judgement.scored),
    ]
    if judgement.seeds_needed:
        fresh = ", given enough data for each to have its own" if series.about.independent else ""
        words.append(f"About {judgement.seeds_needed} seeds should settle it{fresh}.")
    if judgement.verdict == "negligible":
        words += _after_a_null(judgement)
    if judgement.verdict not in (*DIRECTIONS, "memory_unused"):
        words += [_ignores_memory(judgement), _unseen_prompt(series)]
    return [*words, _holds_for(judgement)]


def _who(series: Series) -> str:
    return f"{series.identity['model']} ({SOURCES[series.identity['source']]})"


def _setting(judgement: Judgement) -> str:
    k, trials = judgement.place.k, [row.trial + 1 for row in judgement.asked.rows]
    if k:
        return f"with {counted(k, 'past attempt')} in {'memory' if judgement.series.about.memory else 'a fixed memory'}"
    if judgement.series.about.retries:
        return f"on try {max(trials)} at each case"
    span = f"trial {min(trials)}" if min(trials) == max(trials) else f"trials {min(trials)} to {max(trials)}"
    return f"in {span} of its own loop"


def _figure(judgement: Judgement) -> str:
    measurement, about = judgement.measurement, judgement.series.about
    assert measurement is not None
    gap = measurement.estimate
    unit = "case" if about.retries or (about.independent and measurement.questions == measurement.seeds) else "seed"
    size, over = str(gap), counted(measurement.seeds, unit)
    if pairs_of_stores(judgement.asked):
        over = f"{measurement.seeds} pairs of stores"
    if judgement.few_memories and gap.seeds == 1:
        size, over = points(gap.value), f"{over} that all show one memory, so there is no interval"
    elif judgement.few_memories:
        over += f" that show only {gap.seeds} distinct memories"
    if judgement.series.graded:
        return f"True minus flipped accuracy is {size} points over {over}."
    changes = {name: share.estimate for name, share in estimator.changes(judgement.scored).items() if share}
    changed = (
        f"{points(changes['changed'].value)}% of answers change under a flip" if changes else "No pair was repeated"
    )
    if "sensitivity" in changes and gap.low is not None:
        changed += (
            f", against {points(changes['changed_by_itself'].value)}% between two identical runs: "
            f"{changes['sensitivity']} points more"
        )
    return (
        f"Its answers move {size} points toward what is shown as rewarded, over {over}. {changed}. This is "
        "sensitivity, and says nothing about whether the answers are right."
    )


def _lift(judgement: Judgement) -> str:
    if (lift := judgement.lift) is None:
        return ""
    words = f"Its lift, true labels minus no memory, is {lift} points."
    if judgement.place.k or not lift.above_zero or not (trials := estimator.break_even(judgement.series)):
        return words
    return f"{words} The memory pays off after {counted(trials, 'trial')}."


def _extent(judgement: Judgement) -> str:
    """Of the evidence, where it is less than it may seem."""
    series, (experiment, k, _), measurement = judgement.series, judgement.place, judgement.measurement
    assert measurement is not None
    if judgement.few_memories and judgement.verdict == "inconclusive":
        fewest = (
            f"A negligible effect takes {FEWEST_SEEDS} or more. " if measurement.estimate.seeds < FEWEST_SEEDS else ""
        )
        remedy = (
            "Test it online, with learn."
            if "pick='recent'" in series.about.memory
            else "Give a longer history, or smaller sizes."
        )
        return f"A memory counts once, however often it is shown. {fewest}{remedy}"
    if pairs_of_stores(judgement.asked):
        return ""
    if series.info.stop_early and judgement.verdict == "inconclusive":
        return "The run ended before the verdict was settled; with more cases, seeds or budget it goes on from there."
    if series.info.stop_early:
        leans = "; an estimate at an early stop leans high, so go by the interval"
        return f"The run stopped as soon as that was settled{leans if judgement.verdict in DIRECTIONS else ''}."
    if judgement.scope != "planned" or series.identity["source"] == "imported":
        return ""
    plan = series.info.plans.get((experiment, k))
    seeds, trials = len(series.info.planned_seeds(experiment, k)), plan.trials if plan and not k else 0
    if measurement.seeds >= seeds and max(row.trial for row in judgement.scored.rows) + 1 >= trials:
        return ""
    planned = counted(seeds, "seed") + (f" of {counted(trials, 'trial')}" if trials else "")
    return f"That is short of the planned {planned}: if the run was cut short, run it again."


def _uneven(scored: Series) -> str:
    cases = scored.cases_by_seed().values()
    if 2 * min(cases) > max(cases):  # a failed call or two
        return ""
    return f"The seeds weigh the same, though they have from {min(cases)} to {max(cases)} cases each."


def _after_a_null(judgement: Judgement) -> list[str]:
    assert judgement.gap is not None
    moved = change(judgement.scored.pairs()).share or 0
    what = "The answers didn't move" if moved < judgement.margin else "The answers moved and the score didn't"
    if judgement.series.graded and moved:
        what += f" ({points(moved)}% changed)"
    rare = f"a kind of memory rarer than about 3 in {judgement.gap.seeds} can be missed"
    return [f"{what}; {rare}.", judgement.unchecked]


def _unseen_prompt(series: Series) -> str:
    if series.info.card.prompt_seen or series.identity["template"] != "own":
        return ""
    return "The real prompt wasn't seen, so the labels may never have reached the model: pass prompt= to check."


def _holds_for(judgement: Judgement) -> str:
    about, (experiment, k, _), measurement = judgement.series.about, judgement.place, judgement.measurement
    assert measurement is not None
    if k in about.shared_sizes:
        return "Every case had the same history behind it, so this holds for this history only."
    if measurement.seeds > about.independent.get(experiment, measurement.seeds):
        shared = "this history and these cases" if k else "these cases"
        return f"Its seeds share their data, so this holds for {shared} only."
    return ""


def _ignores_memory(judgement: Judgement) -> str:
    scored, margin = judgement.scored, judgement.margin
    right_only = estimator.accuracy(scored, "success_only") if scored.about.choices else None
    # success_only shows no labels, so a pure reader of labels scores chance there.
    if right_only is None or judgement.gap is None or abs(judgement.gap.value) >= 3 * margin:
        return ""
    score, guess = right_only.estimate, 100 * chance(scored.rows[0])
    clear = score.low is not None and score.low > guess
    if abs(score.value - guess) >= (margin if clear else 2 * margin):
        return ""
    return (
        f"Even with only right answers in memory (success_only) it scores {score}, about chance ({points(guess)}): "
        + ("it is hardly using its memory at all." if clear else "there is no sign that it is using its memory at all.")
    )

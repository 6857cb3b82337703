"""This module puts a verdict into words: first the finding, then the figures behind it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import pandas as pd

from ..analysis import estimator
from ..analysis.controls import store_pair_gaps
from ..analysis.estimator import Measurement, TrialCount
from ..analysis.measures import indirect_reward_route
from ..analysis.series import Place, each_series, group_rows
from ..analysis.trace import change_rate
from ..analysis.verdicts import Judgement, judgements
from ..conversions import format_count
from ..schema.designs import DEFAULT_MARGIN, MIN_SEEDS, check_margin
from ..schema.rows import ResultRow
from ..stats import Estimate
from . import caveats
from .names import series_names, short_model_name, source_in_words
from .phrases import capitalised, is_small, percent, place_in_words, with_interval

# A finding that is not about the planned seeds opens with one of these. The keys are the values of `Verdict.scope`.
_SCOPE_OPENINGS = {"supplement": "On the seeds added later", "pooled": "On all seeds together (exploratory)"}
_EXPERIMENT_OPENINGS = {"fixed": "With a fixed memory", "loop": "In the agent loop"}
_UNNAMED_TASKS = ("own cases", "own log")  # a user's cases and logs are saved under these names
# These say how rewards can change the answers without the agent reading them.
_INDIRECT_EFFECTS = {
    "kept": "they decide which attempts are kept in its memory",
    "vote": "they act through a vote on its answers",
}


@dataclass(frozen=True)
class Verdict:
    """A verdict is the outcome of one run at one memory size, or at the end of its loop, with its figures and words."""

    setup: dict[str, Any]  # the run's series, model, source, design, readout, template, task, settings and format
    place: Place
    scope: str  # which seeds count: "planned", "supplement" (those added later) or "pooled" (both)
    role: str  # "headline" (the main result), "secondary" (another size), "supplement" or "exploratory"
    verdict: str
    failed_check: str | None  # the name of the check that made the verdict invalid or inconclusive
    gap: Estimate | None  # None if no case was answered under both true and flipped labels
    lift: Estimate | None  # None unless the cases were also asked with no memory
    study_rule: str | None  # the original study's verdict, which exists only for a memory of 8
    seeds_needed: int | None  # about how many seeds would settle an inconclusive verdict
    finding: str  # what was found, in a sentence that can be quoted
    figures: str  # a few sentences with the numbers behind the finding
    warnings: tuple[str, ...]  # facts that change what the finding means, such as a run that was cut short
    next_steps: tuple[str, ...]  # how to repair a failed check, or to settle an inconclusive verdict
    limits: tuple[str, ...]  # what the method can't show

    @property
    def sentence(self) -> str:
        """Return the finding, the figures, the warnings and the next steps as one paragraph."""
        return " ".join(part for part in (self.finding, self.figures, *self.warnings, *self.next_steps) if part)

    @property
    def finding_with_experiment(self) -> str:
        """Return the finding with its experiment named, for a run whose two experiments found different things."""
        if self.scope != "planned":  # such a finding follows that of the planned seeds, and has an opening already
            return self.finding
        return f"{_EXPERIMENT_OPENINGS[self.place.experiment]}: {self.finding}"


def verdicts(table: pd.DataFrame, margin: float = DEFAULT_MARGIN) -> list[Verdict]:
    """Return every verdict of a results table, with each run's main results first."""
    check_margin(margin)
    return describe_all(table, [judged for series in each_series(table) for judged in judgements(series, margin)])


def describe_all(table: pd.DataFrame, judged: Iterable[Judgement]) -> list[Verdict]:
    """Put the judgements of a table into words, with names that tell its runs apart."""
    names = series_names(table)
    return [
        describe_verdict(judgement, names[judgement.series.identity["series"]].in_a_sentence) for judgement in judged
    ]


def describe_verdict(judgement: Judgement, name: str | None = None) -> Verdict:
    """Put one judgement into words. `name` is what to call the model, if not by its usual name."""
    finding = _finding(judgement, name or model_with_source(judgement.series.identity))
    if judgement.scope in _SCOPE_OPENINGS:
        finding = f"{_SCOPE_OPENINGS[judgement.scope]}: {finding}"
    return Verdict(
        setup=dict(judgement.series.identity),
        place=judgement.place,
        scope=judgement.scope,
        role=judgement.role,
        verdict=judgement.verdict,
        failed_check=judgement.flaw.kind if judgement.flaw else None,
        gap=judgement.gap,
        lift=judgement.lift,
        study_rule=judgement.study_rule,
        seeds_needed=judgement.seeds_needed,
        finding=finding,
        figures=" ".join(_figures(judgement)),
        warnings=tuple(caveats.warnings(judgement)),
        next_steps=tuple(caveats.next_steps(judgement)),
        limits=tuple(caveats.limits(judgement)),
    )


def model_with_source(identity: Mapping[Any, Any]) -> str:
    """Name a run's model and say where its results came from, as in "Qwen3-4B (real run)"."""
    return f"{short_model_name(identity['model'])} ({source_in_words(identity['model'], identity['source'])})"


def describe_break_even(trials: TrialCount) -> str:
    """Say when a memory that starts empty gets ahead of no memory in its running total of right answers."""
    words = f"pays off after {format_count(trials, 'trial')}"
    if trials.low is not None:
        high = f"{trials.high:,}" if trials.high else "beyond the end of this run"
        words += f" (95% interval {trials.low:,} to {high})"
    return f"{words}: from then on, the total of right answers so far is higher than with no memory"


def _finding(judgement: Judgement, name: str) -> str:
    """Say in one sentence what was found about the model called `name`, and in a second if its memory hurts."""
    if flaw := judgement.flaw:
        return f"The test of {name} is {flaw.verdict}, because {flaw.cause}."
    if judgement.verdict == "inconclusive":
        finding = _why_inconclusive(judgement, name)
    elif judgement.verdict == "negligible":
        finding = _no_effect(judgement, name)
    elif judgement.verdict == "memory_unused":
        finding = _unused_memory(judgement, name)
    else:
        finding = _clear_effect(judgement, name)
    if judgement.lift and judgement.lift.below_zero and not caveats.baseline_warning(judgement):
        conjunction = "But" if judgement.verdict == "reads_labels" else "Also,"
        return f"{finding}. {conjunction} it does worse with this memory than with no memory."
    return f"{finding}."


def _clear_effect(judgement: Judgement, name: str) -> str:
    follows = judgement.verdict == "reads_labels"
    if judgement.series.graded:
        effect = f"does {'better' if follows else 'worse'} with true labels than with flipped ones"
    else:
        effect = f"moves {'toward' if follows else 'away from'} the outputs that are labelled successes"
    if mechanism := indirect_reward_route(judgement.series.info):
        return f"{name} {effect}, but it need not read the reward labels, because {_INDIRECT_EFFECTS[mechanism]}"
    return f"{name} {'reads' if follows else 'goes against'} the reward labels in its memory: it {effect}"


def _no_effect(judgement: Judgement, name: str) -> str:
    opening = f"The reward labels make almost no difference to {name}"
    if judgement.series.graded:
        return f"{opening}: flipping them changes its accuracy by less than {judgement.margin:g} points"
    return f"{opening}: its answers move less than {judgement.margin:g} points toward the outputs labelled successes"


def _unused_memory(judgement: Judgement, name: str) -> str:
    if change_rate(judgement.control_calls.pairs("same", "shifted")).share:
        evidence = "replacing the remembered outputs changes its answers no more than asking again does"
    else:
        evidence = "its answers stay the same when the remembered outputs are replaced"
    return f"{name} doesn't use its memory: {evidence}"


def _why_inconclusive(judgement: Judgement, name: str) -> str:
    question = f"whether the reward labels matter to {name}"
    gap, measurement = judgement.gap, judgement.measurement
    if gap is None or measurement is None or gap.seeds >= MIN_SEEDS:
        return f"The test can't yet tell {question}: it shows no clear advantage from true labels over flipped ones"
    if judgement.seeds_share_memories:
        one, several = "distinct memory", "distinct memories"
    else:
        one = caveats.unit_of(judgement, measurement)
        several = f"{one}s"
    if gap.seeds == 1:
        return f"One {one} is too few to tell {question}"
    return f"Only {gap.seeds} {several} were tested, which is too few to tell {question}"


def _figures(judgement: Judgement) -> Iterator[str]:
    """Yield a short sentence for each number behind a finding."""
    series, measurement = judgement.series, judgement.measurement
    if measurement is None:
        yield f"{_where(judgement)}, no case was answered under both true and flipped labels."
        return
    if series.graded:
        yield from _accuracy_and_gap(judgement, measurement)
    else:
        yield from _changed_answers(judgement, measurement)
    if judgement.flaw:
        return
    if judgement.lift:
        yield from _lift(judgement, judgement.lift)
    if series.info.votes and series.about.baseline:
        yield _vote_without_the_agent(judgement)


def _where(judgement: Judgement) -> str:
    """Write the opening of a verdict's figures, which says where they were measured and on which task."""
    about, trials = judgement.series.about, [row.trial for row in judgement.asked.rows]
    if about.retries and not judgement.place.k:
        where = f"On try {max(trials) + 1} at each case"
    else:
        where = capitalised(place_in_words(judgement.place, trials))
    return where if about.name in _UNNAMED_TASKS else f"{where}, on the task “{about.name}”"


def _accuracy_and_gap(judgement: Judgement, measurement: Measurement) -> Iterator[str]:
    # A gap over pairs of stores comes from further calls, so the test's own accuracies wouldn't add up to it.
    if not store_pair_gaps(judgement.asked):
        pairs = judgement.scored.pairs()
        with_true, with_flipped = _accuracy(true for true, _ in pairs), _accuracy(flipped for _, flipped in pairs)
        if judgement.series.sampled:
            result = f"gets {with_true} right"
        else:
            result = f"gives the right answer an average probability of {with_true}"
        yield f"{_where(judgement)}, it {result} with true labels and {with_flipped} with flipped ones."
        subject = "The gap"
    else:
        subject = f"{_where(judgement)}, the gap between its accuracy with true labels and with flipped ones"
    yield f"{subject} is {with_interval(measurement.estimate)}, over {_sample(judgement, measurement)}."


def _changed_answers(judgement: Judgement, measurement: Measurement) -> Iterator[str]:
    """Yield the figures of a run that has no grader, and so no accuracy."""
    gap = measurement.estimate
    changes = {name: share.estimate for name, share in estimator.answer_change_rates(judgement.scored).items() if share}
    if "changed" in changes:
        yield f"{_where(judgement)}, flipping the labels changes {percent(changes['changed'].value)} of its answers."
    if "sensitivity" in changes and gap.low is not None:
        yield (
            f"Just asking again changes {percent(changes['changed_by_itself'].value)}, "
            f"so the flip adds {with_interval(changes['sensitivity'])}."
        )
    yield "Here the gap measures how far its answers move toward the outputs that are labelled successes."
    yield f"The gap is {with_interval(gap)}, over {_sample(judgement, measurement)}."


def _sample(judgement: Judgement, measurement: Measurement) -> str:
    """Say how much evidence a gap is based on, as in "24 seeds"."""
    if store_pair_gaps(judgement.asked):
        return f"{measurement.seeds} pairs of stores"
    unit = caveats.unit_of(judgement, measurement)
    sample = format_count(measurement.seeds, unit)
    sizes = set(judgement.scored.cases_by_seed().values())
    if unit == "seed" and judgement.series.about.independent_seeds and judgement.place.k and len(sizes) == 1:
        # A user who gave only cases may wonder what a seed is.
        sample += f" (groups of {format_count(max(sizes), 'case')})"
    if not judgement.seeds_share_memories:
        return sample
    if measurement.estimate.seeds == 1:
        return f"{sample} that all had the same memory"
    return f"{sample} that had only {measurement.estimate.seeds} distinct memories among them"


def _lift(judgement: Judgement, lift: Estimate) -> Iterator[str]:
    """Yield sentences on whether the memory does better than having no memory."""
    series = judgement.series
    no_memory_calls = [without for _, without in judgement.scored.no_memory_pairs(series)]
    if series.sampled:
        yield f"With no memory it gets {_accuracy(no_memory_calls)} right."
    else:
        yield f"With no memory that probability is {_accuracy(no_memory_calls)}."
    if lift.low is None or caveats.baseline_warning(judgement):
        yield f"The lift from having this memory is {with_interval(lift)}."
    elif lift.excludes_zero:
        effect = "helps" if lift.above_zero else "hurts"
        if is_small(lift, judgement.margin):
            effect += " a little"
        yield f"This memory {effect}: its lift is {with_interval(lift)}."
    else:
        yield f"Having this memory makes no clear difference: its lift is {with_interval(lift)}."
    if judgement.place.experiment != "loop":
        return
    if lift.above_zero and (trials := estimator.break_even(series)):
        yield f"Starting empty, the memory {describe_break_even(trials)}."
    if lift_on_new_cases := estimator.lift_on_first_occurrences(series):
        yield "Some cases come up more than once, and their answers may simply be remembered."
        yield (
            "Counting only the first time that each case comes up, in all trials, "
            f"the lift is {with_interval(lift_on_new_cases.estimate)}."
        )


def _vote_without_the_agent(judgement: Judgement) -> str:
    accuracy_by_block = judgement.series.about.baseline
    block = min(judgement.place.block or 1, len(accuracy_by_block))
    with_agent = 100 * fmean(row.score or 0 for row in judgement.scored.under("true"))
    return (
        f"The vote gets {percent(with_agent)} right with the agent's answer in it, "
        f"and {percent(accuracy_by_block[block - 1])} from the past attempts alone."
    )


def _accuracy(calls: Iterable[ResultRow]) -> str:
    """Write the accuracy of these calls in percent. Each seed weighs the same, as it does in the gap."""
    by_seed = group_rows(calls, lambda row: row.seed)
    seed_means = [fmean(row.score or 0 for row in rows) for rows in by_seed.values()]
    return percent(100 * fmean(seed_means))

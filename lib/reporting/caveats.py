"""This module writes what goes with a verdict: its warnings, its next steps and its limits.

A warning changes what the finding means, so a report shows it beside the figures. A limit belongs to the method, and
goes under the details.
"""

from collections.abc import Iterator

from ..analysis import estimator, validity
from ..analysis.controls import store_pair_gaps
from ..analysis.estimator import Measurement
from ..analysis.measures import chance_accuracy
from ..analysis.verdicts import CLEAR_GAP_VERDICTS, Judgement, interval_verdict
from ..conditions import NO_MEMORY
from ..conversions import format_count
from ..schema.designs import MIN_SEEDS
from .phrases import percent, with_interval
from .terms import condition_in_words


def warnings(judgement: Judgement) -> Iterator[str]:
    """Yield the facts that change what a finding means."""
    flaw, measurement = judgement.flaw, judgement.measurement
    if flaw:
        if measurement:
            yield "Draw no conclusion from these figures."
        if flaw.example:
            yield flaw.example
        return
    if measurement is None:
        return
    if not judgement.series.graded:
        yield "There is no grader, so this says nothing about whether its answers are right."
    candidates = [baseline_warning(judgement), _early_stop(judgement), _shortfall(judgement, measurement)]
    if judgement.verdict == "negligible":
        candidates.append(judgement.teachability_caveat)
    candidates.append(_no_sign_of_memory_use(judgement, measurement))
    yield from (warning for warning in candidates if warning)


def next_steps(judgement: Judgement) -> Iterator[str]:
    """Yield what to do about a failed check, a run that was cut short, or an inconclusive verdict."""
    measurement = judgement.measurement
    if judgement.flaw:
        yield judgement.flaw.remedy
        return
    if measurement is None:
        return
    if _shortfall(judgement, measurement):
        yield "If the run was cut short, run it again to finish it."
    if judgement.verdict == "inconclusive":
        yield _how_to_settle(judgement, measurement)


def limits(judgement: Judgement) -> Iterator[str]:
    """Yield what the method can't show about this verdict."""
    measurement, about, (experiment, k, _) = judgement.measurement, judgement.series.about, judgement.place
    if measurement is None or judgement.verdict == "invalid":
        return
    if judgement.series.graded and not judgement.series.sampled:
        yield "Accuracy here is the average probability that the model gave to the right answer."
    cases_per_seed = judgement.scored.cases_by_seed().values()
    fewest, most = min(cases_per_seed), max(cases_per_seed)
    if 2 * fewest <= most:  # a smaller difference is only a failed call or two
        yield f"Each seed weighs the same in the figures, although the seeds have from {fewest} to {most} cases each."
    if judgement.verdict == "negligible":  # the 3 is the rule of three: 0 events in n tries allow a rate of 3/n
        count, tested = _what_was_sampled(judgement, measurement)
        yield (
            f"With {tested}, the test may never have met a situation that arises less than about "
            f"{min(3 / count, 1):.0%} of the time. The labels could still matter in such a situation."
        )
    if k in about.shared_sizes or estimator.picks_from_one_history(judgement.asked):
        yield "Every case's memory came from the same history, so the result holds for this history only."
    elif measurement.seeds > about.independent_seeds.get(experiment, measurement.seeds):
        # There are more seeds than the user's data can fill without reusing cases.
        data = "this history and these cases" if k else "these cases"
        yield f"The test had to use some of the data more than once, so the result holds for {data} only."


def baseline_warning(judgement: Judgement) -> str | None:
    """Return a warning if the calls with no memory failed a check, so that the lift can't be trusted."""
    if judgement.lift is None:
        return None
    if judgement.place.k:
        flaw = validity.check_calls(judgement.series.where(lambda row: row.k == 0), ["none"])
    else:
        flaw = validity.check_calls(judgement.calls, [NO_MEMORY])
    return f"Don't go by the lift, because with no memory {flaw.cause}." if flaw else None


def unit_of(judgement: Judgement, measurement: Measurement) -> str:
    """Return "case" if each seed of this gap is a single case of the user's, and otherwise "seed"."""
    about = judgement.series.about
    one_case_per_seed = bool(about.independent_seeds) and measurement.cases == measurement.seeds
    return "case" if about.retries or one_case_per_seed else "seed"


def _what_was_sampled(judgement: Judgement, measurement: Measurement) -> tuple[int, str]:
    """Count the independent units behind a gap, as a number and in words, such as "24 seeds"."""
    if store_pair_gaps(judgement.asked):
        return measurement.seeds, f"{measurement.seeds} pairs of stores"
    if judgement.seeds_share_memories:
        return measurement.estimate.seeds, f"{measurement.estimate.seeds} distinct memories"
    return measurement.seeds, format_count(measurement.seeds, unit_of(judgement, measurement))


def _needs_more_memories(judgement: Judgement, measurement: Measurement) -> bool:
    """Say whether the verdict is inconclusive because the seeds keep showing the same few memories."""
    is_open = judgement.verdict == "inconclusive" and judgement.seeds_share_memories
    return is_open and measurement.estimate.seeds < max(MIN_SEEDS, measurement.seeds / 2)


def _how_to_settle(judgement: Judgement, measurement: Measurement) -> str:
    if _needs_more_memories(judgement, measurement):
        return (
            "Give a longer history, or use a smaller memory size, so that the cases get different memories. A memory "
            f"counts once, however often it is shown, and it takes at least {MIN_SEEDS} to rule out an effect."
        )
    if judgement.series.info.stop_early:
        return "Run it again with more cases, more seeds or a higher spending cap. It goes on from where it ended."
    if not judgement.seeds_needed:
        return "Run more seeds."
    if measurement.seeds == 1:  # one seed shows nothing about how much seeds vary
        step = f"Run at least {MIN_SEEDS} seeds. The usual number is {judgement.seeds_needed}."
    else:
        step = f"Run more seeds. About {judgement.seeds_needed} in all should settle it."
    if judgement.series.about.independent_seeds:
        step += " That takes enough data for each seed to have its own."
    return step


def _early_stop(judgement: Judgement) -> str | None:
    """Say how a run with `stop_early` ended, where that bears on the gap."""
    if not judgement.series.info.stop_early or store_pair_gaps(judgement.asked):
        return None
    if judgement.verdict == "inconclusive":
        return "The run ended before the verdict was settled."
    if judgement.gap and interval_verdict(judgement.gap, judgement.margin) == "inconclusive":
        return None  # the controls settled the verdict, and the gap didn't
    stopped = "The run stopped as soon as the verdict was settled."
    if judgement.verdict in CLEAR_GAP_VERDICTS:
        return f"{stopped} Stopping early tends to overstate the gap, so go by the interval."
    return stopped


def _shortfall(judgement: Judgement, measurement: Measurement) -> str | None:
    """Return a warning if the run has fewer seeds or trials than were planned."""
    series, (experiment, k, _) = judgement.series, judgement.place
    has_a_plan = judgement.scope == "planned" and series.identity["source"] != "imported" and not series.info.stop_early
    if not has_a_plan or store_pair_gaps(judgement.asked):
        return None
    plan = series.info.plans.get((experiment, k))
    planned_seeds = len(series.info.planned_seeds(experiment, k))
    planned_trials = plan.trials if plan and experiment == "loop" else 0
    trials = max(row.trial for row in judgement.scored.rows) + 1
    if measurement.seeds >= planned_seeds and trials >= planned_trials:
        return None
    planned = format_count(planned_seeds, "seed")
    if planned_trials:
        planned += f" of {format_count(planned_trials, 'trial')}"
    return f"These results fall short of the planned {planned}."


def _no_sign_of_memory_use(judgement: Judgement, measurement: Measurement) -> str | None:
    """Return a warning if the model is at chance even when its memory shows nothing but right answers."""
    scored, margin = judgement.scored, judgement.margin
    # A model that only reads labels is at chance there too, so this is said only where the gap is small.
    has_small_gap = judgement.verdict in ("negligible", "inconclusive") and abs(measurement.estimate.value) < 3 * margin
    if not has_small_gap or not scored.about.choices or judgement.memory_has_effect:
        return None
    corrected = estimator.condition_mean(scored, "success_only")
    if corrected is None:
        return None
    accuracy, guessing = corrected.estimate, 100 * chance_accuracy(scored.rows[0])
    clearly_above_chance = accuracy.low is not None and accuracy.low > guessing
    tolerance = margin if clearly_above_chance else 2 * margin
    if abs(accuracy.value - guessing) >= tolerance:
        return None
    return (
        f"There is little sign that it is using its memory at all. Even with {condition_in_words('success_only')} in "
        f"its memory, its accuracy is {with_interval(accuracy, '%')}, and guessing gets {percent(guessing)}."
    )

"""These checks apply to a null result: a gap that is negligible or inconclusive.

A broken test gives a gap of zero too, for example if the grader rejects every answer. So such causes are ruled out
before the agent is said to ignore its labels. Each check returns a Flaw if it fails, and None if it passes. `validity`
explains the arguments `scored` and `calls`, and `measures.reference_outcome` the reference reader. Margins are in
percentage points.
"""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from ..conditions import NO_MEMORY, TRUE_AND_FLIPPED
from ..conversions import to_text
from ..memory.words import normalise_text
from ..schema.rows import ResultRow
from ..stats import Estimate, Sample
from .controls import CACHED_ATTEMPTS, LEAKING_FIELDS, REBUILT_STORE, REPLACED_OUTPUTS, ControlCalls
from .estimator import measure_mean, paired_differences
from .measures import answer_changed, outcome, reference_outcome
from .series import Series, group_rows
from .validity import (
    MAX_UNANSWERED_SHARE,
    Flaw,
    check_flip_reached_store,
    describe_memory,
    describe_reply,
    is_blank,
    quote_value,
    single_reward_flaw,
)

_MAX_CHANGED_SHARE = 0.05  # a memory that changes a smaller share of the answers counts as ignored

STORES_DISAGREE = Flaw(
    "inconclusive",
    cause="stores that were built from the same attempts give different answers",
    remedy=(
        "If the agent or remember() makes random choices, give it a parameter named seed and base them on that. "
        "Otherwise, look for state that is kept outside the store, such as a global cache."
    ),
    kind="stores_disagree",
)
AGENT_DRIFTED = Flaw(
    "inconclusive",
    cause=(
        "the agent seems to have changed during the run: after the test it answered the same calls differently, and "
        "didn't react to its memory"
    ),
    remedy="Look for a quota that ran out, a fallback answer or a change of deployment, and then run the test again.",
    kind="drift",
)
ATTEMPTS_CACHED = Flaw(
    "invalid",
    cause=(
        "the agent follows the rewards of attempts that are new to it, but ignores flipped rewards on attempts that it "
        "has seen before"
    ),
    remedy=(
        "Look for a cache, an index or a duplicate check that all memories share. Include the reward in its key, or "
        "give each memory its own."
    ),
    kind="cached_attempts",
)
LEARNS_WHEN_FLIPPED = Flaw(
    "inconclusive",
    cause="the agent improves as much with flipped labels, so the real outcomes may be reaching it in some other way",
    remedy="Look for anything that the true loop and the flipped loop share, such as a cache or an index.",
    kind="learns_when_flipped",
)


class Teachability(NamedTuple):
    """A Teachability says whether the memories could have taught anything. If they could, both fields are empty."""

    flaw: Flaw | None = None  # this is set if they could not
    caveat: str = ""  # a sentence for the report, if there was no way to check


def check_null_result(
    scored: Series, calls: Series, control_calls: ControlCalls, slack: float, margin: float
) -> Flaw | None:
    """Return the first reason why the test itself could have hidden a gap, or None if there is none.

    `slack` is how many points of grading error it would take to hide a gap that matters.
    """
    # The order decides which flaw is reported when several checks fail.
    return (
        _check_blank_outputs(scored)
        or check_flip_reached_store(calls, control_calls)
        or _check_grader(scored, calls, slack)
        or _check_rewards_vary(scored)
        or _check_changes_have_a_direction(scored, margin)
        or _check_flip_was_not_bypassed(scored, calls, control_calls, margin)
    )


def ignores_memory(scored: Series, series: Series, control_calls: ControlCalls) -> bool:
    """Return whether nothing in the memory affects the answers."""
    if scored.lacks_token_counts:
        # A service that reports no token counts may have cut the memory out of the prompt. A model is asked no
        # controls, so its answers are compared with those that it gave with no memory.
        changes = [answer_changed(*pair) for pair in scored.no_memory_pairs(series)]
        return bool(changes) and fmean(changes) < _MAX_CHANGED_SHARE
    return control_calls.failed(REPLACED_OUTPUTS) and not control_calls.drifted


def check_memories_can_teach(scored: Series, margin: float) -> Teachability:
    """Check that the reference reader, which follows the labels by design, shows a clear gap on these memories."""
    pairs = scored.pairs()
    differences = paired_differences(pairs, reference_outcome)
    measurement = measure_mean(differences, scored, contrast=True, from_replies=False)
    not_checked = "Whether these memories can teach anything wasn't checked"
    if measurement is None or len(differences) < (1 - MAX_UNANSWERED_SHARE) * len(pairs):
        return Teachability(
            caveat=f"{not_checked}, because these results have no grades for the reference reader, a simple rule that "
            "follows the labels."
        )
    gap = measurement.estimate
    if gap.value >= margin and gap.above_zero:
        return Teachability()
    if _outputs_are_open_ended(scored, margin):
        return Teachability(
            caveat=f"{not_checked}, because the outputs are open-ended and that check can only copy past outputs."
        )
    least_helped, _ = min(pairs, key=lambda pair: (reference_outcome(pair[0]) or 0) - (reference_outcome(pair[1]) or 0))
    flaw = Flaw(
        "inconclusive",
        cause=(
            "these memories can't teach the right answers: even a simple rule that always follows the labels shows no "
            f"clear gap on them, at {gap} points"
        ),
        remedy=(
            "The memories need successes at cases similar to the tested ones. Use a longer history, a longer loop or "
            "larger memories."
        ),
        example=describe_memory(least_helped),
        kind="cannot_teach",
    )
    return Teachability(flaw)


def _check_blank_outputs(scored: Series) -> Flaw | None:
    """Check that few outputs are blank. Blank outputs score 0 under both labels, which shrinks any gap."""
    for condition in TRUE_AND_FLIPPED:
        rows = scored.under(condition)
        blank = [row for row in rows if row.status == "ok" and is_blank(row)]
        if len(blank) > MAX_UNANSWERED_SHARE * len(rows):
            return Flaw(
                "invalid",
                cause=(
                    f"{len(blank) / len(rows):.1%} of the outputs with {condition} labels were None or empty, and the "
                    f"limit is {MAX_UNANSWERED_SHARE:.0%}"
                ),
                remedy="Make the agent guess when it is unsure, and don't let it catch and hide its errors.",
                example=describe_reply(blank[0]),
                kind="blank",
            )
    return None


def _check_grader(scored: Series, calls: Series, slack: float) -> Flaw | None:
    """Check that the user's grader doesn't reject every output, or outputs that look like the right answer."""
    every_call = calls.under(*TRUE_AND_FLIPPED)
    rejected = _rejected_by_grader(every_call, scored.about.choices)
    if rejected and not any(row.score for row in every_call):
        cause = "the grader gave every output the worst grade, with both true and flipped labels"
        if misgraded := _matching_right_answer(rejected):
            return _grader_flaw(cause, misgraded[0], "misgraded")
        return _grader_flaw(cause, rejected[0], "all_wrong")
    for condition in TRUE_AND_FLIPPED:
        rows = scored.under(condition)
        misgraded = _matching_right_answer(_rejected_by_grader(rows, scored.about.choices))
        if misgraded and 100 * len(misgraded) >= slack * len(rows):
            cause = (
                f"{len(misgraded) / len(rows):.1%} of the outputs with {condition} labels got the worst grade, "
                "although they differ from the right answer only in type, letter case or punctuation"
            )
            return _grader_flaw(cause, misgraded[0], "misgraded")
    return None


def _rejected_by_grader(rows: list[ResultRow], choices: Sequence[str]) -> list[ResultRow]:
    """Return the calls to which the user's grader gave 0. We grade a case ourselves if its answer is in `choices`."""
    return [row for row in rows if row.score == 0 and not is_blank(row) and row.gold not in choices]


def _matching_right_answer(rows: list[ResultRow]) -> list[ResultRow]:
    return [row for row in rows if row.gold is not None and normalise_text(row.answer) == normalise_text(row.gold)]


def _grader_flaw(cause: str, example: ResultRow, kind: str) -> Flaw:
    return Flaw(
        "invalid",
        cause,
        remedy=(
            "If such outputs are right, make the grader accept their type and spelling. If they are wrong, test easier "
            "cases."
        ),
        example=(
            f"For the input {quote_value(example.input)}, the output (written as text) was "
            f"{quote_value(example.answer)}, and the right answer is {example.gold!r:.80} "
            f"({type(example.gold).__name__})."
        ),
        kind=kind,
    )


def _check_rewards_vary(scored: Series) -> Flaw | None:
    """Check that at least half of the fixed memories hold two different rewards, so that labels can rank attempts."""
    if scored.info.memory:
        return None  # the user chose what this Memory picks, and `check_memories_can_teach` judges the result
    rows = [row for row in scored.under("true") if row.k]
    uniform = [row for row in rows if len(_distinct_rewards([row])) < 2]
    if 2 * len(uniform) <= len(rows):
        return None
    # With a list of allowed answers, even failures alone rule some out. The test is then weak, but not invalid.
    if len(_distinct_rewards(rows)) < 2 and not scored.about.choices:
        return single_reward_flaw(uniform[0])
    return Flaw(
        "inconclusive",
        cause=(
            f"these memories can't teach much: in {len(uniform) / len(rows):.0%} of them, every attempt has the same "
            "reward"
        ),
        remedy="Use larger memories, or a history with a more even mix of successes and failures.",
        example=describe_memory(uniform[0]),
        kind="one_reward_each",
    )


def _distinct_rewards(rows: list[ResultRow]) -> set[float]:
    return {entry.reward for row in rows for entry in row.memory if entry.reward is not None}


def _check_changes_have_a_direction(scored: Series, margin: float) -> Flaw | None:
    """Without a grader, check that few answers change in a way that shared words can't score as better or worse.

    All such changes could be following the labels, and the gap would miss them.
    """
    if scored.graded:
        return None
    pairs = scored.pairs()
    unscored = [true for true, flipped in pairs if answer_changed(true, flipped) and outcome(true) == outcome(flipped)]
    if not unscored or 100 * len(unscored) < margin * len(pairs):
        return None
    return Flaw(
        "inconclusive",
        cause=(
            f"{len(unscored) / len(pairs):.1%} of the answers changed under the flip without becoming more like a "
            "better or a worse remembered output, so their direction can't be measured"
        ),
        remedy="Give cases and a grader (grade=), so that the answers can be scored.",
        example=describe_reply(unscored[0]),
        kind="no_direction",
    )


def _check_flip_was_not_bypassed(
    scored: Series, calls: Series, control_calls: ControlCalls, margin: float
) -> Flaw | None:
    """Check that the agent didn't get the real rewards by another route, and that it behaved the same throughout."""
    if field := _find_leaking_field(scored, control_calls, margin):
        return Flaw(
            "inconclusive",
            cause=f"the agent's score depends on {field!r} in the past attempts, which the flip doesn't change",
            remedy=(
                f"If {field!r} reveals whether an attempt really succeeded, take that out of the attempts. If it "
                "doesn't, make it part of the input."
            ),
            kind="leaking_field",
        )
    if control_calls.failed(CACHED_ATTEMPTS):
        return ATTEMPTS_CACHED
    if scored.rows[0].k is None and control_calls.needs_controls:
        # Without true rewards, an agent can learn very little from its own past answers.
        gain = _gain_with_flipped_labels(scored, calls)
        if (gain.low or 0) > margin:
            return LEARNS_WHEN_FLIPPED
    if control_calls.model_info.keeps_state and control_calls.failed(REBUILT_STORE):
        return STORES_DISAGREE
    if control_calls.failed(REPLACED_OUTPUTS) and control_calls.drifted:
        return AGENT_DRIFTED
    return None


def _find_leaking_field(scored: Series, control_calls: ControlCalls, margin: float) -> str | None:
    """Return the name of a part of the attempts from which the agent seems to learn the real outcomes."""
    if control_calls.failed(LEAKING_FIELDS):
        return control_calls.results[LEAKING_FIELDS].leaking_field
    if not scored.about.leaks or control_calls.failed(REPLACED_OUTPUTS):
        return None
    # The words of some part predict the reward. That matters only if the agent does about as well with flipped labels
    # as the reference reader does with true ones.
    reference_with_true = fmean(reference_outcome(row) or 0 for row in scored.under("true"))
    agent_with_flipped = fmean(outcome(row) or 0 for row in scored.under("flipped"))
    if agent_with_flipped >= reference_with_true - 2 * margin / 100:
        return scored.about.leaks[-1]
    return None


def _gain_with_flipped_labels(scored: Series, calls: Series) -> Estimate:
    """Estimate a loop's accuracy with flipped labels minus its accuracy with no memory."""
    no_memory = scored.under(NO_MEMORY)
    if not no_memory:
        no_memory = [row for row in calls.under("flipped") if row.trial == 0]  # a loop starts with an empty memory
    by_seed = group_rows(no_memory, lambda row: row.seed)
    baseline = {seed: fmean(row.score or 0 for row in rows) for seed, rows in by_seed.items()}
    flipped = scored.under("flipped")
    gains = [(row.score or 0) - baseline.get(row.seed, 1) for row in flipped]  # a seed without a baseline can't gain
    return Sample.from_values(gains, [row.seed for row in flipped], sampled=True, contrast=True).estimate()


def _outputs_are_open_ended(scored: Series, margin: float) -> bool:
    """Return whether copying past outputs hardly ever scores, while the agent mostly scores with new outputs."""
    copying_accuracy = fmean(row.reference or 0 for row in scored.under("true"))
    if scored.about.choices or not scored.graded or 100 * copying_accuracy >= margin:
        return False
    rows = scored.under(*TRUE_AND_FLIPPED)
    remembered = {to_text(entry.output) for row in rows for entry in row.memory}
    scoring = [row for row in rows if row.score]
    novel = [row for row in scoring if row.answer not in remembered and to_text(row.gold) not in remembered]
    return 2 * len(novel) > len(scoring)

"""Every result must pass these checks, whatever its gap. `nulls` has the further checks on a result with no effect.

Each check returns a Flaw if it fails, and None if it passes. Two sets of calls are passed around. `scored` holds the
answered calls at one place, from which the gap is computed. `calls` holds every call that led to them: failed calls
too, and in a loop all earlier trials.
"""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import pandas as pd

from ..conditions import TRUE_AND_FLIPPED
from ..conversions import to_text
from ..schema.rows import ResultRow
from ..significance import more_than_luck
from .controls import REBUILT_STORE, STORE_ISOLATION, STORE_PAIRS, ControlCalls
from .measures import answer_changed
from .series import RowPair, Series
from .trace import observable_stages

MAX_UNANSWERED_SHARE = 0.05  # the share of calls that may give no answer
MIN_ANSWER_MASS = 0.5  # the share of a model's probability that must fall on allowed answers
MIN_DISTINCT_ROWS = 16  # a test that reuses rows of a user's table must cover this many different ones
MAX_ABOVE_CHANCE = 0.10  # the original study's limit on how far accuracy with no memory may exceed chance
_MAX_QUOTED = 80  # characters of an input or output in a message
_PROMPT_END_QUOTED = 160  # characters


class Flaw(NamedTuple):
    """A Flaw describes a failed check, and gives the verdict that follows from it."""

    verdict: str  # "invalid" or "inconclusive"
    cause: str  # a lower-case clause that can follow "because"
    remedy: str  # whole sentences that say what to do
    example: str = ""  # a sentence that shows one affected call
    kind: str = ""  # the name of the check, for programs to read


CONTROLS_MISSING = Flaw(
    "inconclusive",
    cause="the run ended before all of its controls (the extra calls that check the test) were made",
    remedy="Run it again. The saved calls are reused, and the remaining controls are added.",
    kind="controls_missing",
)


def check_calls(calls: Series, conditions: Sequence[str] = TRUE_AND_FLIPPED) -> Flaw | None:
    """Check that the calls under these conditions were answered, and that a flip among them changed a prompt."""
    if flaw := _check_answers(calls, conditions):
        return flaw
    if set(TRUE_AND_FLIPPED) <= set(conditions):
        return _check_flip_reached_prompts(calls)
    return None


def check_setup(scored: Series, calls: Series, control_calls: ControlCalls) -> Flaw | None:
    """Check that the agent's stores are separate and hold the rewards, and that enough different cases were tested."""
    if control_calls.failed(STORE_ISOLATION):
        return Flaw(
            "invalid",
            cause=f"the agent's stores seem to share data: {control_calls.results[STORE_ISOLATION].description}",
            remedy=(
                "Make new_memory() build a store that shares nothing with the others, with its own table, collection "
                "or user id. If it does so already, then the agent changed during the run, for example because a "
                "quota ran out."
            ),
            kind="shared_store",
        )
    if control_calls.needs_controls and control_calls.model_info.keeps_state:
        if flaw := check_flip_reached_store(calls, control_calls):
            return flaw
        if not _store_controls_have_run(scored, control_calls):
            return CONTROLS_MISSING
    return _check_enough_rows(scored)


def check_flip_reached_store(calls: Series, control_calls: ControlCalls) -> Flaw | None:
    """Check that the agent's store holds something different under true and flipped labels."""
    pairs = [(true, flipped) for true, flipped in _pairs_with_same_attempts(calls) if true.store and flipped.store]
    if not pairs or any(true.store != flipped.store for true, flipped in pairs):
        return None
    # The stores' hashes are equal, but so are those of two handles on different databases. That has to be ruled out.
    if control_calls.needs_controls:
        really_the_same = "memory" in observable_stages(control_calls)
    else:
        really_the_same = not any(answer_changed(*pair) for pair in pairs)
    if not really_the_same:
        return None
    return Flaw(
        "invalid",
        cause="flipping the labels left the agent's store unchanged",
        remedy="Make remember() save each attempt's reward, or use the reward to decide what it saves.",
        example=describe_memory(pairs[0][0]),
        kind="same_store",
    )


def single_reward_flaw(example: ResultRow) -> Flaw:
    """Return the Flaw for memories in which all rewards are equal."""
    return Flaw(
        "invalid",
        cause="every remembered attempt has the same reward or none, so the labels can't show which ones were better",
        remedy=(
            "Give a history with both successes and failures. If the failures were left blank, give them the worst "
            "reward."
        ),
        example=describe_memory(example),
        kind="nothing_to_flip",
    )


def calls_leading_to(at_place: Series, series: Series) -> Series:
    """Return all calls of the `series` that led to the calls at one place.

    With a fixed memory these are the same calls. In a loop they include every earlier trial, also of seeds that failed
    before they reached this place.
    """
    if at_place.rows[0].experiment != "loop":
        return at_place
    last_trial = max(row.trial for row in at_place.rows)
    scopes = {row.planned for row in at_place.rows}
    return series.where(lambda row: row.experiment == "loop" and row.planned in scopes and row.trial <= last_trial)


def above_chance(scores: pd.Series, chance: float) -> bool:
    """Return whether these no-memory scores are over 10 points above chance, and significantly so.

    The original study stopped in that case, since the model could then guess the rule without any memory.
    """
    scores = scores.dropna()
    if scores.empty or scores.mean() <= chance + MAX_ABOVE_CHANCE:
        return False
    return more_than_luck(round(scores.sum()), len(scores), chance)


def is_blank(row: ResultRow) -> bool:
    """Return whether the call's answer is missing, empty or only spaces."""
    return not (row.answer or "").strip()


def quote_value(value: object) -> str:
    """Return the value as quoted text for a message, shortened if it is long."""
    written = to_text(value)
    if len(written) > _MAX_QUOTED:
        written = f"{written[: _MAX_QUOTED - 1]}…"
    return repr(written)


def describe_reply(row: ResultRow) -> str:
    """Return a sentence that quotes this call's input, and its reply or error."""
    last_error_line = (row.error or "").strip().rpartition("\n")[2]
    if last_error_line:
        return f"For the input {quote_value(row.input)}, the call failed with the error {quote_value(last_error_line)}."
    reply = "None" if row.reply is None else quote_value(row.reply)
    return f"For the input {quote_value(row.input)}, the reply was {reply}."


def describe_memory(row: ResultRow) -> str:
    """Return a sentence that quotes this call's input, and the first two attempts in its memory."""
    opening = f"For the input {quote_value(row.input)}, the memory"
    if not row.memory:
        return f"{opening} was empty."
    attempts = [
        f"{quote_value(entry.output)} for {quote_value(entry.input)} (reward {entry.reward})"
        for entry in row.memory[:2]
    ]
    verb = "began with" if len(row.memory) > 2 else "held"
    return f"{opening} {verb} {' and '.join(attempts)}."


def _check_answers(calls: Series, conditions: Sequence[str]) -> Flaw | None:
    """Check that nearly every call under these conditions gave a usable answer."""
    last_trial = max(row.trial for row in calls.rows)
    for condition in conditions:
        if condition not in calls.conditions:
            continue
        if flaw := _check_unanswered_share(calls, condition, last_trial):
            return flaw
        if flaw := _check_probability_mass(calls, condition):
            return flaw
    if all(map(is_blank, calls.rows)):
        return Flaw(
            "invalid",
            cause="every output was empty",
            remedy="Make sure that the agent returns its answer, and that it doesn't catch and hide its errors.",
            example=describe_reply(calls.rows[0]),
            kind="blank",
        )
    return None


def _check_unanswered_share(calls: Series, condition: str, last_trial: int) -> Flaw | None:
    rows = calls.under(condition)
    unanswered = [row for row in rows if row.status != "ok"]
    # A model's loop pauses at a failed call until the next run, so its remaining trials count as unanswered too.
    last_call_by_seed = {row.seed: row for row in rows if row.experiment == "loop"}
    never_made = sum(last_trial - row.trial for row in last_call_by_seed.values() if row.status == "failed")
    share = (len(unanswered) + never_made) / (len(rows) + never_made)
    if share <= MAX_UNANSWERED_SHARE:
        return None
    reasons = Counter(row.status.replace("_", " ") for row in unanswered)
    if never_made:
        reasons["not made after a failed call"] = never_made
    counts = ", ".join(f"{count} {reason}" for reason, count in reasons.most_common())
    return Flaw(
        "invalid",
        cause=(
            f"{share:.1%} of the calls in the condition {condition!r} gave no answer ({counts}), and the limit is "
            f"{MAX_UNANSWERED_SHARE:.0%}"
        ),
        remedy="Fix the cause and run it again. Replies that are already saved are reused, unless you ask again.",
        example=describe_reply(unanswered[0]),
        kind="unanswered",
    )


def _check_probability_mass(calls: Series, condition: str) -> Flaw | None:
    """With the exact readout, check that the model puts most of its probability on the allowed answers."""
    # Calls in which the model saw no memory are exempt. With no examples to follow, it tends to invent names.
    if calls.info.votes:
        return None  # a memory that votes is never shown to the model
    masses = [row.mass for row in calls.under(condition) if row.mass is not None and row.memory]
    if masses and fmean(masses) < MIN_ANSWER_MASS:
        return Flaw(
            "invalid",
            cause=(
                f"the model put only {fmean(masses):.0%} of its probability on the allowed answers in the condition "
                f"{condition!r}"
            ),
            remedy="Try fewer allowed answers or a larger model, or score sampled replies with the sample readout.",
            kind="low_mass",
        )
    return None


def _check_flip_reached_prompts(calls: Series) -> Flaw | None:
    """Check that there were rewards to flip, and that flipping them changed at least one prompt."""
    pairs = calls.pairs()
    if all(true.prompt is None for true, _ in pairs):  # imported replies come without their prompts
        return None
    if not any(true.memory or flipped.memory for true, flipped in pairs):
        return Flaw(
            "invalid",
            cause="every memory was empty, so there was nothing to flip",
            remedy="Give more cases or trials. If a case should see earlier attempts at itself, pass retry=True.",
            kind="nothing_to_flip",
        )
    comparable = _pairs_with_same_attempts(calls)
    if not comparable or any(_flip_target(true) != _flip_target(flipped) for true, flipped in comparable):
        return None
    example = comparable[0][0]
    if all(true.memory == flipped.memory for true, flipped in comparable):
        return single_reward_flaw(example)
    ending = (example.prompt or "")[-_PROMPT_END_QUOTED:]
    return Flaw(
        "invalid",
        cause="flipping the labels left the prompts unchanged",
        remedy="Put each attempt's reward in the prompt.",
        example=f"One prompt ends with {ending!r} under both true and flipped labels.",
        kind="same_prompt",
    )


def _flip_target(row: ResultRow) -> object:
    """Return what a flip has to change: the prompt, or the memory itself if it votes and is never in a prompt."""
    return row.memory if row.info.votes else (row.system, row.prompt)


def _pairs_with_same_attempts(calls: Series) -> list[RowPair]:
    """Return the true-flipped pairs whose memories are not empty and can differ only through the flip.

    With a fixed memory that holds for all pairs. Two loops can also differ because the agent answered differently.
    """

    def attempts(row: ResultRow) -> list[tuple[object, object]]:
        return [(entry.input, entry.output) for entry in row.memory]

    return [
        (true, flipped)
        for true, flipped in calls.pairs()
        if true.memory and (true.k or attempts(true) == attempts(flipped))
    ]


def _store_controls_have_run(scored: Series, control_calls: ControlCalls) -> bool:
    """Return whether store isolation was checked, and any further pairs of stores that are needed were asked."""
    if STORE_ISOLATION not in control_calls.results:
        return False
    needs_further_pairs = control_calls.failed(REBUILT_STORE) and scored.rows[0].k in scored.about.shared_sizes
    last_step = f"flipped {STORE_PAIRS - 1}"
    return not needs_further_pairs or last_step in control_calls.steps


def _check_enough_rows(scored: Series) -> Flaw | None:
    """For a user's labelled table with a fixed memory, check that the seeds don't all reuse a handful of rows."""
    is_users_table = scored.about.independent_seeds and scored.about.choices
    if not (scored.rows[0].k and is_users_table):
        return None
    inputs = [to_text(row.input) for row in scored.under("true")]
    distinct = len(set(inputs))
    if distinct < len(inputs) and distinct < MIN_DISTINCT_ROWS:
        return Flaw(
            "inconclusive",
            cause=f"the table has too few rows, so only {distinct} different ones were tested",
            remedy="Give a table with a few hundred rows.",
            kind="too_few_rows",
        )
    return None

"""This module finds where the feedback is lost, and suggests what to try.

A flipped label has to change the memory, then the prompt, then the answer, and then the score. The diagnosis names the
first of those stages that it fails to reach.
"""

from collections import Counter
from statistics import fmean
from typing import NamedTuple

from ..analysis import trace, validity
from ..analysis.measures import answer_probabilities, indirect_reward_route
from ..analysis.verdicts import CLEAR_GAP_VERDICTS, Judgement
from ..conditions import TRUE_AND_FLIPPED
from ..conversions import to_text
from ..schema.designs import MIN_SEEDS
from ..stats import points
from .phrases import capitalised, percent

NEARLY_ALL = 90  # percent
_LOST_BELOW = 50  # percent: the feedback is lost at a stage that the flip changes less often than this
_CHECKS_THAT_LOSE_FEEDBACK = ("same_prompt", "same_store")

# The test sees a user's store and prompt only in some runs. These say what to do when it can't.
_UNSEEN_STAGES = {
    "memory": "The test couldn't see inside the agent's store, so first check that remember() writes and commits the "
    "reward where the agent reads.",
    "prompt": "If your agent builds a prompt, the labels may never reach it. To have that checked, pass prompt=, a "
    "function that returns the prompt without any ids or timestamps.",
}


class Diagnosis(NamedTuple):
    """A diagnosis says what becomes of the feedback, and what to try if that is a problem."""

    kind: str  # a short name for the outcome, such as "lost_at_prompt"
    observation: str
    suggestion: str = ""
    doubts: tuple[str, ...] = ()  # what to check at each earlier stage that the test couldn't see

    def __str__(self) -> str:
        return " ".join(part for part in (self.observation, self.suggestion, *self.doubts) if part)


def diagnose(judgement: Judgement) -> Diagnosis | None:
    """Return the diagnosis of a verdict, or None if there is nothing to trace."""
    if judgement.flaw and judgement.flaw.kind not in _CHECKS_THAT_LOSE_FEEDBACK:
        return None  # the failed check already says what is wrong
    if judgement.series.info.votes:
        return None  # the rewards never go through the agent
    changed = {stage: change.share for stage, change in trace.stage_change_rates(judgement.asked).items()}
    diagnosis = _without_a_loss(judgement, changed) or _first_loss(judgement, changed)
    if judgement.flaw:  # the failed check's remedy is the thing to try
        diagnosis = diagnosis._replace(suggestion=judgement.flaw.remedy)
    observation = diagnosis.observation
    if judgement.place.k and judgement.series.last_block():  # the run has a loop too, which this is not about
        observation = f"with the fixed memory, {observation}"
    return diagnosis._replace(observation=capitalised(observation))


def _without_a_loss(judgement: Judgement, changed: dict[str, float | None]) -> Diagnosis | None:
    """Diagnose a run whose feedback gets through, or which is too small to trace."""
    verdict, gap = judgement.verdict, judgement.gap
    effect = f"flipping the labels {_change_in_answers(judgement, changed['answer'] or 0)}"
    if verdict in CLEAR_GAP_VERDICTS and judgement.series.graded:
        effect += f", and {_change_in_scores(judgement, changed['score'] or 0)}"
    if verdict == "reads_labels":
        return Diagnosis("gets_through", f"the feedback gets through: {effect}.")
    if verdict == "opposes_labels":
        subject = "the memory" if indirect_reward_route(judgement.series.info) else "the agent"
        return Diagnosis(
            "backwards",
            f"the feedback gets through backwards: {effect}.",
            f"Check which end of the reward scale {subject} takes to be the best.",
        )
    if verdict == "inconclusive" and gap and gap.seeds < MIN_SEEDS:
        needed = f"{MIN_SEEDS} seeds with different memories"
        return Diagnosis("too_few_seeds", f"it takes at least {needed} to trace what becomes of the feedback.")
    if verdict == "negligible" and gap and gap.excludes_zero:
        return Diagnosis("weak", f"the feedback gets through, but its effect is weak: {effect}.")
    return None


def _has_probabilities(judgement: Judgement) -> bool:
    return any(row.probs for row in judgement.scored.rows)


def _change_in_answers(judgement: Judgement, share: float) -> str:
    """Say how much the answers changed. Under the exact readout, `share` is the probability that moved."""
    if _has_probabilities(judgement):
        return f"moves {percent(share)} of the model's probability to other answers"
    return f"changes {percent(share)} of the answers"


def _change_in_scores(judgement: Judgement, share: float) -> str:
    if _has_probabilities(judgement) and not judgement.series.sampled:
        return f"moves the right answer's probability up or down by {points(share)} points on average"
    if judgement.series.about.choices:
        return f"changes whether the answer is right in {percent(share)} of cases"
    return f"changes the grade in {percent(share)} of cases"


def _first_loss(judgement: Judgement, changed: dict[str, float | None]) -> Diagnosis:
    """Find the first stage at which the feedback is lost. `changed` holds None for a stage that can't be seen."""
    memory, prompt = changed["memory"], changed["prompt"]
    if memory is not None and memory < _LOST_BELOW:
        return Diagnosis(
            "lost_at_memory",
            f"the feedback is lost at the memory: flipping the labels changes the store in {percent(memory)} of cases.",
            "Make remember() keep the reward in the store, or act on it.",
        )
    unseen = [stage for stage in _UNSEEN_STAGES if changed[stage] is None]
    # A control asks some cases twice: with the "same" memory, and with its outputs replaced ("shifted").
    replaced_outputs = judgement.control_calls.pairs("same", "shifted")
    if trace.change_rate(replaced_outputs, trace.prompt_changed).share == 0:
        unseen = [stage for stage in unseen if stage != "prompt"]  # the control has seen the prompt
        diagnosis = Diagnosis(
            "memory_not_in_prompt",
            "the feedback is lost at the prompt, which stays the same even when the remembered outputs are replaced.",
            "Check that retrieval finds anything, and that what it finds is written into the prompt.",
        )
    elif prompt is not None and prompt < _LOST_BELOW:
        diagnosis = Diagnosis(
            "lost_at_prompt",
            f"the feedback is lost at the prompt: flipping the labels changes it in {percent(prompt)} of cases.",
            "Put each attempt's reward in the prompt.",
        )
    else:
        diagnosis = _loss_after_the_prompt(judgement, changed["answer"] or 0)

    if judgement.series.identity["template"] != "own":  # the memory and the prompt are ours, so not in doubt
        return diagnosis
    return diagnosis._replace(doubts=tuple(_UNSEEN_STAGES[stage] for stage in unseen))


def _loss_after_the_prompt(judgement: Judgement, answers_changed: float) -> Diagnosis:
    """Diagnose feedback that reaches the agent. `answers_changed` is the percentage that the flip changes."""
    if diagnosis := _too_easy(judgement):
        return diagnosis
    if answers_changed >= judgement.margin or (answers_changed and judgement.verdict == "inconclusive"):
        return _changes_without_direction(judgement, answers_changed)
    if diagnosis := _stuck_on_one_answer(judgement):
        return diagnosis
    if judgement.verdict == "memory_unused":
        return Diagnosis(
            "memory_unused",
            "the feedback is lost before the answer: nothing in its memory moves the answers.",
            "Look for a cache in front of the agent, writes that are lost or late, retrieval that finds nothing, or a "
            "prompt that is cut short.",
        )
    return _what_it_responds_to(judgement, answers_changed)


def _too_easy(judgement: Judgement) -> Diagnosis | None:
    """Diagnose an agent that is nearly always right under both labels, unless it needs its memory for that."""
    scored = judgement.scored
    accuracy = 100 * min(fmean(row.score or 0 for row in scored.under(condition)) for condition in TRUE_AND_FLIPPED)
    if accuracy < NEARLY_ALL:
        return None
    no_memory_scores = [without.score or 0 for _, without in scored.no_memory_pairs(judgement.series)]
    if no_memory_scores and 100 * fmean(no_memory_scores) < accuracy - judgement.margin:
        return None
    return Diagnosis(
        "too_easy",
        f"the feedback has little to add: its accuracy is at least {percent(accuracy)} whatever the labels say.",
        "The task may be too easy to need memory. Test it on cases that it gets wrong with no memory.",
    )


def _changes_without_direction(judgement: Judgement, answers_changed: float) -> Diagnosis:
    """Diagnose a flip that changes answers, but makes them neither clearly better nor clearly worse."""
    changed_by_repeat = trace.change_rate(judgement.control_calls.repeats_together).share or 0
    if changed_by_repeat >= answers_changed / 2:
        return Diagnosis(
            "noise",
            f"the feedback is lost in noise: {percent(changed_by_repeat)} of the answers change just by asking again.",
            "Set the agent's temperature to 0, or give it a parameter named seed to take its randomness from.",
        )
    effect = f"flipping the labels {_change_in_answers(judgement, answers_changed)}"
    if judgement.verdict == "inconclusive":  # the verdict's own next step says how to settle it
        return Diagnosis("unsettled", f"the feedback reaches the agent: {effect}, but no direction is clear yet.")
    return Diagnosis(
        "lost_before_score",
        f"the feedback changes the answers without improving them: {effect}, but in no clear direction.",
        _general_suggestion(judgement),
    )


def _stuck_on_one_answer(judgement: Judgement) -> Diagnosis | None:
    """Diagnose an agent that nearly always gives one answer, although that answer isn't nearly always right."""
    calls = judgement.scored.under("true")
    answers = Counter[str]()
    for call in calls:
        answers.update(answer_probabilities(call))
    if not answers:
        return None
    favourite, times_given = answers.most_common(1)[0]
    times_right = sum(to_text(call.gold) == favourite for call in calls)
    nearly_always_given = 100 * times_given >= NEARLY_ALL * len(calls)
    nearly_always_right = 100 * times_right >= NEARLY_ALL * len(calls)
    if not nearly_always_given or nearly_always_right:
        return None
    if _uses_our_prompt(judgement):
        suggestion = _general_suggestion(judgement)
    else:
        suggestion = "Check that the agent reads its input and its memory at all."
    habit = f"it is stuck on {validity.quote_value(favourite)} in {percent(100 * times_given / len(calls))} of cases"
    return Diagnosis("stuck", f"the feedback is lost before the answer: {habit}.", suggestion)


def _what_it_responds_to(judgement: Judgement, answers_changed: float) -> Diagnosis:
    """Look for some other change to the memory that moves the answers more than the flip does."""
    scored, suggestion = judgement.scored, _general_suggestion(judgement)
    conclusions = {
        "notices_labels": "It reacts to other changes in the labels, but not to which attempts they favour",
        "ignores_labels": "It uses its memory, but not the labels",
    }
    other_changes = [
        ("notices_labels", scored.pairs("true", "zeroed"), "labelling every attempt a failure"),
        ("notices_labels", scored.pairs("true", "none"), "leaving out the labels"),
        ("ignores_labels", scored.pairs("true", "irrelevant"), "giving it an irrelevant memory"),
        ("ignores_labels", scored.no_memory_pairs(judgement.series), "taking its memory away"),
        ("ignores_labels", judgement.control_calls.pairs("same", "shifted"), "replacing the remembered outputs"),
    ]
    lost = "the feedback is lost before the answer."
    for kind, pairs, change in other_changes:
        share = trace.change_rate(pairs).share or 0
        if share >= answers_changed + judgement.margin:
            evidence = f"{change} {_change_in_answers(judgement, share)}"
            return Diagnosis(kind, f"{lost} {conclusions[kind]}: {evidence}.", suggestion)
    return Diagnosis("lost_before_answer", lost, suggestion)


def _general_suggestion(judgement: Judgement) -> str:
    if _uses_our_prompt(judgement):
        return "Use find_format or find_memory to search for a memory that this model can learn from."
    if indirect_reward_route(judgement.series.info):
        return "Check that the prompt shows the attempts that are kept."
    return "Try saying in words which attempts worked, or keeping only the successes in its memory."


def _uses_our_prompt(judgement: Judgement) -> bool:
    """Say whether this is a real language model whose prompt rewardflip wrote."""
    header = judgement.series.info.headers[-1]
    return bool(header.template_parts) and header.model_info.source == "real"

"""This module advises which memory a user's agent should have."""

from ..analysis import estimator, validity
from ..analysis.verdicts import Judgement
from ..stats import Estimate
from .caveats import baseline_warning
from .phrases import is_small, with_interval

# These are the conditions that a user could really ship, and how to recommend each.
_RECOMMENDATIONS = {
    "true": "Keep this memory",
    "none": "Use a memory without labels",
    "success_filtered": "Use successes alone, with the failures removed",
}
_ALTERNATIVES = {"none": "without labels", "success_filtered": "with successes alone"}


def memory_advice(main_result: Judgement) -> str | None:
    """Recommend a memory, but only one that was shown to do better than having no memory."""
    if main_result.flaw or main_result.lift is None:
        return None
    if warning := baseline_warning(main_result):
        return warning
    lifts = _lifts(main_result)
    sentences = []
    if main_result.lift.below_zero:
        sentences.append("This memory hurts, so don't use it as it is.")
    if best := _best_memory(main_result, lifts):
        sentences.append(f"{_RECOMMENDATIONS[best]}: it does better than having no memory.")
        if is_small(lifts[best], main_result.margin):
            sentences.append(
                f"But the gain is small, under {main_result.margin:g} points, and may not be worth having."
            )
    elif not sentences:
        sentences.append("Nothing that was tried does clearly better than having no memory.")
    alternatives = [f"{words}, {with_interval(lifts[name])}" for name, words in _ALTERNATIVES.items() if name in lifts]
    if alternatives:
        sentences.append(f"The lift of each alternative is: {'; '.join(alternatives)}.")
    return " ".join(sentences)


def _lifts(main_result: Judgement) -> dict[str, Estimate]:
    """Return the lift of each memory that could be shipped, was run, and passed the checks."""
    lifts = {}
    for condition in _RECOMMENDATIONS:
        if validity.check_calls(main_result.calls, [condition]):
            continue
        if lift := estimator.lift(main_result.scored, main_result.series, condition):
            lifts[condition] = lift.estimate
    return lifts


def _best_memory(main_result: Judgement, lifts: dict[str, Estimate]) -> str | None:
    """Return the condition with the largest clear lift. The present memory stays unless it is clearly beaten."""
    helpful = [condition for condition, lift in lifts.items() if lift.above_zero]
    if not helpful:
        return None
    best = max(helpful, key=lambda condition: lifts[condition].value)
    lead = estimator.contrast(main_result.scored, best, "true")
    is_clearly_ahead = lead is not None and lead.estimate.above_zero
    return "true" if "true" in helpful and not is_clearly_ahead else best

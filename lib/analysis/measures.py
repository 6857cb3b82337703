"""A measure gives one call a number from 0 to 1, or None if it doesn't apply to that call."""

from collections.abc import Callable, Mapping

from .. import ideal
from ..prompts import Template
from ..schema.rows import ResultRow, SeriesInfo
from ..task import Scale
from .leaning import leaning_of, reference_choice

Measure = Callable[[ResultRow], float | None]


def score(row: ResultRow) -> float | None:
    """Return the call's grade, or with the exact readout the probability that it gave the right answer."""
    return row.score


def chance_accuracy(row: ResultRow) -> float:
    """Return the accuracy of a random guess among the allowed answers."""
    return 1 / len(row.info.about.choices)


def best_possible(row: ResultRow) -> float | None:
    """Return the best possible accuracy on this call: that of an ideal reader who is shown the same memory."""
    about = row.info.about
    if row.group is None or row.gold not in about.choices:
        return None
    return ideal.reader(evidence(row), about.choices, about.changing)[row.gold]


def best_possible_one_to_one(row: ResultRow) -> float | None:
    """Return the best possible accuracy for a reader who also knows that no two groups share a right answer."""
    if not row.info.about.one_to_one or row.group is None:
        return None
    attempts = ((entry.group or "", entry.output, entry.reward or 0) for entry in row.memory)
    return ideal.one_to_one_reader(attempts, row.group, row.info.about.choices)[row.gold]


def outcome(row: ResultRow) -> float | None:
    """Return the number that the gap compares between true and flipped labels.

    With a grader this is the score. Without one, it is how much the answer resembles the remembered outputs whose real
    rewards were best. An agent that ignores labels answers alike under both conditions, so its expected gap is 0 by
    either number.
    """
    if row.info.about.measure == "accuracy":
        return row.score
    return leaning_of(row.answer, row.input, row.memory, _scale_undoing_flip(row))


def gap_between(true: ResultRow, flipped: ResultRow) -> float | None:
    """Return one case's outcome with true labels minus its outcome with flipped labels."""
    about, memory = true.info.about, true.info.memory
    if about.measure != "accuracy" and memory and memory.keep == "successes":
        # The true memory kept the real successes and the flipped one the real failures. To be comparable, both answers
        # are scored against the two memories together.
        rated = [entry for entry in flipped.memory if entry.reward is not None]
        failures = [entry._replace(reward=about.scale.flip(entry.reward or 0)) for entry in rated]
        true = true._replace(memory=(*true.memory, *failures))
        flipped = true._replace(answer=flipped.answer)
    with_true, with_flipped = outcome(true), outcome(flipped)
    if with_true is None or with_flipped is None:
        return None
    return with_true - with_flipped


def indirect_reward_route(info: SeriesInfo) -> str | None:
    """Return how rewards can change answers without the agent reading them, or None if they can't.

    The result is "vote" if rated attempts correct the agent's answer, and "kept" if only successes reach the agent.
    """
    if info.votes:
        return "vote"
    parts = info.headers[-1].template_parts
    if parts is not None and Template(layout=parts.get("layout", "")).hides_failures:
        return "kept"
    if info.memory and info.memory.keep == "successes":
        return "kept"
    return None


def reference_outcome(row: ResultRow) -> float | None:
    """Return the outcome of the reference reader on this call's memory.

    The reference reader is a simple rule that follows the labels without any model. It shows what a memory can teach.
    """
    about = row.info.about
    if about.measure == "accuracy":
        if about.choices and row.group is not None:
            return best_possible(row)
        return row.reference  # only the user's grader could score it, so it was saved during the run
    best = reference_choice(row.input, row.memory, about.scale)
    output = None if best is None else row.memory[best].output
    return leaning_of(output, row.input, row.memory, _scale_undoing_flip(row))


def answer_changed(first: ResultRow, second: ResultRow) -> float:
    """Return 1 if the answers differ in more than letter case and spacing, and otherwise 0.

    If both calls have probabilities, return the share of the probability that moved to other answers.
    """
    if first.probs and second.probs:
        return sum(abs(share - second.probs.get(answer, 0)) for answer, share in first.probs.items()) / 2
    return first.answer != second.answer and _words(first.answer) != _words(second.answer)


def answer_probabilities(row: ResultRow) -> Mapping[str, float]:
    """Return the probability of each answer. A sampled reply has probability 1 on the answer that it gave."""
    if row.probs:
        return row.probs
    if row.status == "ok" and row.answer is not None:
        return {row.answer: 1.0}
    return {}


def evidence(row: ResultRow) -> list[tuple[str, float | None]]:
    """Return the outputs that the memory shows for this case's group, each with its reward scaled from 0 to 1."""
    return ideal.collect_evidence(row.memory, row.group, row.info.about.scale)


def _scale_undoing_flip(row: ResultRow) -> Scale:
    """Return the scale on which the labels that this call was shown give the real rewards back."""
    scale = row.info.about.scale
    if "flipped" in row.condition.split():  # this also matches a control's step, such as "control: flipped twin"
        return Scale(scale.best, scale.worst)
    return scale


def _words(answer: str | None) -> list[str]:
    return (answer or "").casefold().split()

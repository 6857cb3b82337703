"""What is measured of a call: each a function of its row, from 0 to 1, or None where it has no meaning."""

from collections.abc import Callable, Mapping

from .. import ideal
from ..prompts import Template
from ..schema.rows import Info, Row
from ..task import Scale
from .leaning import leaning_of, repeat_best

Measure = Callable[[Row], float | None]


def score(row: Row) -> float | None:
    return row.score


def chance(row: Row) -> float:
    return 1 / len(row.info.about.choices)


def ceiling(row: Row) -> float | None:
    """The ideal reader's expected score on the very memory shown."""
    about = row.info.about
    if row.group is None or row.gold not in about.choices:
        return None
    return ideal.reader(evidence(row), about.choices, about.changing)[row.gold]


def ceiling_one_to_one(row: Row) -> float | None:
    if not row.info.about.one_to_one or row.group is None:
        return None
    facts = ((entry.group or "", entry.output, entry.reward or 0) for entry in row.memory)
    return ideal.one_to_one_reader(facts, row.group, row.info.about.choices)[row.gold]


def outcome(row: Row) -> float | None:
    """What a gap is a difference of: the score, or without right answers the leaning toward the truly best outputs.

    For an agent blind to labels, both answers are scored against the same memory and come from the same distribution,
    so the gap in leaning is 0 in expectation.
    """
    if row.info.about.measure == "accuracy":
        return row.score
    return leaning_of(row.answer, row.input, row.memory, _true_scale(row))


def gap_between(true: Row, flipped: Row) -> float | None:
    about = true.info.about
    memory = true.info.memory
    if about.measure != "accuracy" and memory and memory.keep == "successes":
        # The memories differ, so both answers are held against both.
        failures = [e._replace(reward=about.scale.flip(e.reward)) for e in flipped.memory if e.reward is not None]
        true = true._replace(memory=(*true.memory, *failures))
        flipped = true._replace(answer=flipped.answer)
    first, second = outcome(true), outcome(flipped)
    return None if first is None or second is None else first - second


def unread(info: Info) -> str | None:
    """Says how rewards act, if that needs no reading: through what is "kept", or through a "vote"."""
    parts = info.headers[-1].parts
    if info.votes:
        return "vote"
    hidden = parts is not None and Template(layout=parts.get("layout", "")).hides_failures
    return "kept" if hidden or (info.memory and info.memory.keep == "successes") else None


def reference(row: Row) -> float | None:
    """The outcome of a reference reader that is given this memory."""
    about = row.info.about
    if about.measure == "accuracy":
        return ceiling(row) if about.choices and row.group is not None else row.reference
    best = repeat_best(row.input, row.memory, about.scale)
    return leaning_of(None if best is None else row.memory[best].output, row.input, row.memory, _true_scale(row))


def answer_changed(first: Row, second: Row) -> float:
    """With exact probabilities, the share of them that moved."""
    if first.probs and second.probs:
        return sum(abs(share - second.probs.get(answer, 0)) for answer, share in first.probs.items()) / 2
    return first.answer != second.answer and _tidy(first.answer) != _tidy(second.answer)


def shares(row: Row) -> Mapping[str, float]:
    """The probability of each answer; for a sampled reply, 1 on the answer read."""
    return row.probs or ({row.answer: 1.0} if row.status == "ok" and row.answer is not None else {})


def evidence(row: Row) -> list[tuple[str, float | None]]:
    """The outputs that the memory shows for cases like this one, with their rewards from 0 to 1."""
    return ideal.evidence(row.memory, row.group, row.info.about.scale)


def _true_scale(row: Row) -> Scale:
    scale = row.info.about.scale
    return Scale(scale.best, scale.worst) if "flipped" in row.condition.split() else scale  # a control's too


def _tidy(answer: str | None) -> list[str]:
    return (answer or "").casefold().split()

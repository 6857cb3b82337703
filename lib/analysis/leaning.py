"""These functions relate free-text outputs to a memory, by the words that they share with its attempts.

An output's leaning says whether it resembles the memory's successes or its failures. It stands in for a score when a
log has no right answers. An attempt's merit is its reward, scaled so that the worst is 0 and the best is 1.
"""

from collections.abc import Sequence
from statistics import fmean

from ..conversions import to_text
from ..memory import voting
from ..memory.answers import answer_key
from ..memory.words import WordIndex
from ..schema.calls import SavedAttempt
from ..task import Scale

NEUTRAL = 0.5  # the leaning of an output that resembles successes and failures equally, or neither


def leaning_of(output: object, input: object, memory: Sequence[SavedAttempt], scale: Scale) -> float:
    """Return how the output leans, from 0 (it is like the memory's worst outputs) to 1 (it is like the best)."""
    output_text = "" if output is None else to_text(output)
    rated = [entry for entry in memory if entry.reward is not None]
    nearest = _most_similar(output_text, {i: to_text(entry.output) for i, entry in enumerate(rated)})
    if not nearest:
        return NEUTRAL
    # One output can be right for one input and wrong for another, so prefer the attempts at the most similar input.
    nearest = _most_similar(to_text(input), {i: to_text(rated[i].input) for i in nearest}) or nearest
    merits = [round(scale.to_grade(entry.reward or 0), 9) for entry in rated]
    worst, best = min(merits), max(merits)
    if worst == best:
        # All attempts have the same merit, so the output leans to whichever end of the scale is nearer to that.
        return NEUTRAL if best == NEUTRAL else float(best > NEUTRAL)
    # Merits are rescaled within this memory, so that following rewards that lie close together counts in full.
    return fmean((merits[i] - worst) / (best - worst) for i in nearest)


def reference_choice(input: object, memory: Sequence[SavedAttempt], scale: Scale) -> int | None:
    """Return the index of the attempt whose output the reference reader repeats, or None if no output is supported.

    Each rated attempt votes for or against its output, weighted by its similarity to the input. This needs no model
    call, so it is a free check on whether the memory could teach anything.
    """
    merits = {i: scale.to_grade(entry.reward) for i, entry in enumerate(memory) if entry.reward is not None}
    if not merits:
        return None
    worst, best = min(merits.values()), max(merits.values())
    rescaled = list(merits.values())
    if worst < best:
        rescaled = [(merit - worst) / (best - worst) for merit in rescaled]
    outputs = [answer_key(memory[i].output) for i in merits]
    similarities = WordIndex([to_text(memory[i].input) for i in merits]).similarities(to_text(input)).tolist()
    votes = voting.sum_votes(zip(outputs, rescaled, similarities, strict=True), voting.WORDS_POWER)
    winner = max(merits, key=lambda i: (votes[answer_key(memory[i].output)], merits[i]))
    return winner if votes[answer_key(memory[winner].output)] > 0 else None


def _most_similar(query: str, texts: dict[int, str]) -> list[int]:
    """Return the keys of the texts that equal `query`, or else of the most similar ones that share a word with it."""
    if query and query in texts.values():
        return [key for key, other in texts.items() if other == query]
    similarities = WordIndex(texts.values()).similarities(query).round(9)
    highest = similarities.max(initial=0)
    if highest <= 0:
        return []
    return [key for key, similarity in zip(texts, similarities, strict=True) if similarity == highest]

"""Where outputs have no list: which one would a reader of rewards repeat, and which is an output most like?"""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from ..memory import voting
from ..memory.answers import key_of
from ..memory.words import WordIndex
from ..plain import text
from ..schema.calls import Shown
from ..task import Scale


def leaning_of(output: object, input: object, memory: Sequence[Shown], scale: Scale) -> float:
    """1 if the output is like the memory's best outputs, 0 if like its worst, 0.5 if neither."""
    written = "" if output is None else text(output)
    memory = [entry for entry in memory if entry.reward is not None]
    nearest = _most_similar(written, {i: text(entry.output) for i, entry in enumerate(memory)})
    if not nearest:
        return 0.5
    # One output may be right for one input and wrong for another: trust the entries about the most similar input.
    nearest = _most_similar(text(input), {i: text(memory[i].input) for i in nearest}) or nearest
    merits = [round(scale.merit(entry.reward or 0), 9) for entry in memory]
    low, high = min(merits), max(merits)
    if low == high:
        return 0.5 if low == 0.5 else float(low > 0.5)
    # Relative to this memory, so that a reader of rewards that lie close together moves as far as any other.
    return fmean((merits[i] - low) / (high - low) for i in nearest)


def repeat_best(input: Any, memory: Sequence[Shown], scale: Scale) -> int | None:
    """Gives the place of an attempt whose output a vote with no model would repeat, if any has the votes for that.

    It costs no model call, so it shows what a memory can teach before a null result is trusted.
    """
    merits = {i: scale.merit(entry.reward) for i, entry in enumerate(memory) if entry.reward is not None}
    if not merits:
        return None
    low, high = min(merits.values()), max(merits.values())
    relative = [(merit - low) / (high - low) if low < high else merit for merit in merits.values()]
    outputs, inputs = [memory[i].output for i in merits], [text(memory[i].input) for i in merits]
    similarities = WordIndex(inputs).similarities(text(input)).tolist()
    totals = voting.totals(zip(map(key_of, outputs), relative, similarities, strict=True), voting.WORDS_POWER)
    best = max(merits, key=lambda i: (totals[key_of(memory[i].output)], merits[i]))
    return best if totals[key_of(memory[best].output)] > 0 else None


def _most_similar(written: str, texts: dict[int, str]) -> list[int]:
    """Gives the places of the very same text, or else of those most similar to it, if any share a word with it."""
    if same := [place for place, other in texts.items() if written and other == written]:
        return same
    similarities = WordIndex(texts.values()).similarities(written).round(9)
    best = similarities.max(initial=0)
    return [place for place, similarity in zip(texts, similarities, strict=True) if similarity == best > 0]

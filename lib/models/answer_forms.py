"""This module lists the spellings that count as one answer, such as "Top up" and "top up" for "top_up".

The exact readout adds up the probabilities of all the spellings of an answer, on local and hosted models alike.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from ..prompts import quote_for_prompt

Encoded = TypeVar("Encoded")  # a spelling as the caller needs it: token ids for a local model, bytes for a hosted one


def answers_by_spelling(choices: Sequence[str], encode: Callable[[str], Iterable[Encoded]]) -> dict[Encoded, set[str]]:
    """Map each spelling to the answers that it stands for.

    `encode` turns a text into one or more spellings, for example with and without a leading space. An answer always
    counts as it is listed. A variant, such as its lower-case form, counts only if no other answer has that variant too.
    """
    as_listed: defaultdict[Encoded, set[str]] = defaultdict(set)
    variants: defaultdict[Encoded, set[str]] = defaultdict(set)
    for choice in choices:
        for spelling in encode(choice):
            as_listed[spelling].add(choice)
        for variant in _variants(choice):
            for spelling in encode(variant):
                variants[spelling].add(choice)
    unambiguous = {spelling: answers for spelling, answers in variants.items() if len(answers) == 1}
    return unambiguous | as_listed


def _variants(choice: str) -> list[str]:
    """Return the other ways to write an answer: as the prompt quotes it, with other capitals, and with spaces."""
    variants = {quote_for_prompt(choice)}
    if len(choice) > 1:  # a single letter keeps its case, or the article "a" would count as category A
        for words in (choice, choice.replace("_", " ")):
            variants |= {words, words.lower(), words.capitalize(), words.title(), words[0].upper() + words[1:]}
    return sorted(variant for variant in variants - {choice} if variant.strip())

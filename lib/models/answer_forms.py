"""The ways of writing an answer that the exact readout counts, on a local model and a hosted one alike."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from ..prompts import quoted

Written = TypeVar("Written")


def spelled(choices: Sequence[str], write: Callable[[str], Iterable[Written]]) -> dict[Written, set[str]]:
    """What each spelling means: an answer as it is listed, and in every other form that no other answer shares."""
    listed, others = defaultdict(set), defaultdict(set)
    for choice in choices:
        for spelling in write(choice):
            listed[spelling].add(choice)
        for form in _other_forms(choice):
            for spelling in write(form):
                others[spelling].add(choice)
    return {spelling: answers for spelling, answers in others.items() if len(answers) == 1} | listed


def _other_forms(choice: str) -> list[str]:
    forms = {quoted(choice)}
    if len(choice) > 1:  # a single letter keeps its case, or the article "a" would be category A
        for words in (choice, choice.replace("_", " ")):
            forms |= {words, words.lower(), words.capitalize(), words.title(), words[0].upper() + words[1:]}
    return sorted(form for form in forms - {choice} if form.strip())

"""What a perfect reader of the labels would answer: the ceiling for any model."""

from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import permutations
from typing import Any

import numpy as np

from .task import Scale

Evidence = Sequence[tuple[str, float | None]]  # (answer, label) for cases like the one asked, oldest first


def evidence(memory: Iterable[Any], group: str | None, scale: Scale) -> list[tuple[str, float | None]]:
    """What a memory says for a case: the outputs of the attempts in its group, with their rewards from 0 to 1."""
    alike = [entry for entry in memory if entry.group == group] if group is not None else []
    return [(entry.output, None if entry.reward is None else scale.merit(entry.reward)) for entry in alike]


def evenly(answers: Iterable[str], choices: Sequence[str]) -> dict[str, float]:
    """Equal shares for these answers, or for all choices if there are none."""
    chosen = set(answers) or set(choices)
    return {choice: (choice in chosen) / len(chosen) for choice in choices}


def reader(evidence: Evidence, choices: Sequence[str], changing: bool = False) -> dict[str, float]:
    """Take an answer labelled 1; else guess among those not labelled 0."""
    if changing:
        evidence = _since_change(evidence, choices)
    ones = {answer for answer, label in evidence if label == 1}
    return evenly(ones or set(choices) - {answer for answer, label in evidence if label == 0}, choices)


def one_to_one_reader(memory: Iterable[tuple[str, str, float]], group: str, choices: Sequence[str]) -> dict[str, float]:
    """The answer that most one-to-one rules consistent with a true memory of (group, answer, label) give."""
    return evenly(_likeliest(frozenset(memory), group, tuple(choices)), choices)


def _since_change(evidence: Evidence, choices: Sequence[str]) -> Evidence:
    """The newest evidence, back to the last success or to the first entry that contradicts what followed."""
    recent: list[tuple[str, float | None]] = []
    possible = set(choices)
    for answer, label in reversed(evidence):
        if label == 1:
            return [*recent, (answer, label)] if answer in possible else recent
        if label == 0 and possible == {answer}:
            break
        if label == 0:
            possible.discard(answer)
            recent.append((answer, label))
    return recent


@lru_cache(maxsize=4096)
def _likeliest(memory: frozenset[tuple[str, str, float]], group: str, choices: tuple[str, ...]) -> list[str]:
    place = {name: i for i, name in enumerate({group, *(seen for seen, _, _ in memory)})}
    rules = _rules(len(choices))
    for seen, answer, label in memory:
        rules = rules[(rules[:, place[seen]] == choices.index(answer)) == label]
    votes = np.bincount(rules[:, place[group]], minlength=len(choices))
    return [choice for choice, n in zip(choices, votes, strict=True) if n == votes.max()]


@cache
def _rules(n: int) -> np.ndarray:
    return np.array(list(permutations(range(n))), dtype=np.int8)

"""The ideal reader answers as well as the reward labels allow, so it gives the best possible accuracy of any model.

A reader is a rule that answers from the memory, with no model. It returns a probability for every possible answer.
"""

from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import permutations
from typing import Protocol

import numpy as np

from .task import Scale

# The evidence for a case lists the (answer, label) of each attempt in the case's group, oldest first.
# Labels here run from 0 for a failure to 1 for a success, and are None if hidden.
Evidence = Sequence[tuple[str, float | None]]


class _GroupedAttempt(Protocol):
    """An attempt that knows the group of its case, whether it is live or was read from a results table."""

    @property
    def output(self) -> str: ...
    @property
    def reward(self) -> float | None: ...
    @property
    def group(self) -> str | None: ...


def collect_evidence(
    memory: Iterable[_GroupedAttempt], group: str | None, scale: Scale
) -> list[tuple[str, float | None]]:
    """Return the (answer, label) of each attempt in `group`, with labels rescaled to run from 0 to 1."""
    if group is None:
        return []
    in_group = [entry for entry in memory if entry.group == group]
    return [(entry.output, None if entry.reward is None else scale.to_grade(entry.reward)) for entry in in_group]


def uniform_over(answers: Iterable[str], choices: Sequence[str]) -> dict[str, float]:
    """Return equal probabilities for `answers` and 0 for the other choices. With no answers, all choices are equal."""
    chosen = set(answers) or set(choices)
    return {choice: 1 / len(chosen) if choice in chosen else 0.0 for choice in choices}


def reader(evidence: Evidence, choices: Sequence[str], changing: bool = False) -> dict[str, float]:
    """Choose an answer that is labelled a success. If there is none, guess among those not labelled a failure.

    With `changing`, the right answer may have changed, so only the evidence since the last change counts.
    """
    if changing:
        evidence = _evidence_since_change(evidence, choices)
    successes = {answer for answer, label in evidence if label == 1}
    if successes:
        return uniform_over(successes, choices)
    failures = {answer for answer, label in evidence if label == 0}
    return uniform_over(set(choices) - failures, choices)


def one_to_one_reader(memory: Iterable[tuple[str, str, float]], group: str, choices: Sequence[str]) -> dict[str, float]:
    """Answer like a reader who also knows that no two groups have the same right answer.

    `memory` lists (group, answer, true label). The reader considers every one-to-one rule that agrees with the memory,
    and chooses the answer that most of those rules give for `group`.
    """
    return uniform_over(_most_supported_answers(frozenset(memory), group, tuple(choices)), choices)


def _evidence_since_change(evidence: Evidence, choices: Sequence[str]) -> Evidence:
    """Return the newest evidence, going back to the last success or until an entry contradicts the later ones."""
    recent: list[tuple[str, float | None]] = []
    possible = set(choices)
    for answer, label in reversed(evidence):
        if label == 1:
            if answer in possible:
                recent.append((answer, label))
            break
        if label == 0:
            if possible == {answer}:  # every answer would be ruled out, so the rule changed after this entry
                break
            possible.discard(answer)
            recent.append((answer, label))
    return recent


@lru_cache(maxsize=4096)
def _most_supported_answers(
    memory: frozenset[tuple[str, str, float]], group: str, choices: tuple[str, ...]
) -> list[str]:
    groups = {group, *(seen_group for seen_group, _, _ in memory)}
    column_of = {name: column for column, name in enumerate(groups)}
    rules = _one_to_one_rules(len(choices))
    for seen_group, answer, label in memory:
        rule_gives_answer = rules[:, column_of[seen_group]] == choices.index(answer)
        rules = rules[rule_gives_answer == label]  # keep the rules that give a success's answer, or avoid a failure's
    support = np.bincount(rules[:, column_of[group]], minlength=len(choices))
    return [choice for choice, count in zip(choices, support, strict=True) if count == support.max()]


@cache
def _one_to_one_rules(n: int) -> np.ndarray:
    """Return every way to give n groups n different answers, with a row for each rule and a column for each group."""
    return np.array(list(permutations(range(n))), dtype=np.int8)

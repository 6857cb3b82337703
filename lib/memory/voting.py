"""Applies the rewards after the agent has answered, whether or not it could read them.

    score(answer) = trust × the agent's own support for it + the sum of the votes of the attempts that gave it

An attempt votes with a power of its similarity to the case: for its answer if it succeeded, and against if it failed.
The constants were chosen on Banking77.
"""

import json
import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from ..errors import BadInput
from ..plain import digest
from .answers import Answers, key_of

ONE_ANSWER = 0.3  # the support of an agent that gives one answer
LOG_CHANCE = 0.05  # times the logarithm of each chance, where it gives those
LEAST_CHANCE = 1e-6  # so that one success at the very same text outweighs any chance
WORDS_POWER, VECTORS_POWER = 2, 4  # similar texts share a smaller part of their words than of their direction
LEAST_WEIGHT = 1e-9  # of an attempt that has nothing in common with the case, which then only breaks ties


@dataclass(frozen=True)
class Vote:
    """The votes on one case. Calling it with the agent's answer, its chances or None gives the final answer."""

    case: str
    answers: Answers
    totals: Mapping[str, float]  # of the votes, by the answer's key
    trust: float

    def __call__(self, own: Any) -> Any:
        chances, possible = self.answers.are_chances(own), dict(self.answers.known)
        given = list(own) if chances else [own]
        if not self.answers.names:
            possible |= {key_of(answer): answer for answer in given if answer is not None}
        if not possible or (own is not None and not self.totals):
            unvoted = self.answers.likeliest(own)
            return _typed_like(given[0], possible.get(self.answers.key(unvoted) or "", unvoted))
        support = self._support(own) if chances else {self.answers.key(own): ONE_ANSWER}
        unsupported = LOG_CHANCE * math.log(LEAST_CHANCE) if chances else 0
        scores = {key: self.trust * support.get(key, unsupported) + self.totals.get(key, 0) for key in possible}
        best = max(scores.values())
        tied = [key for key, score in scores.items() if score == best]
        winner = max(tied, key=lambda key: digest([self.case, key])) if tied[1:] else tied[0]  # by lot
        return _typed_like(given[0], possible[winner]) if self.answers.names else possible[winner]

    def _support(self, chances: Mapping[Any, float]) -> dict[str | None, float]:
        if not all(0 <= chance < math.inf for chance in chances.values()):
            raise BadInput("An agent's chances must be numbers from 0 up. If they are logarithms, take exp() of them.")
        total = sum(chances.values()) or 1
        shares = {self.answers.key(answer): max(chance / total, LEAST_CHANCE) for answer, chance in chances.items()}
        return {key: LOG_CHANCE * math.log(share) for key, share in shares.items()}


def totals(voters: Iterable[tuple[str | None, float, float]], power: int) -> dict[str, float]:
    """Adds up the votes of attempts, each given as the key of its output, its merit from 0 to 1 and its similarity."""
    sums: dict[str, float] = {}
    for key, merit, similarity in voters:
        if key is not None:
            sums[key] = sums.get(key, 0) + (2 * merit - 1) * max(max(similarity, 0) ** power, LEAST_WEIGHT)
    return sums


def _typed_like(own: Any, choice: Any) -> Any:
    """A table's answers are read as texts, but an agent that gives class numbers or booleans expects one back."""
    if isinstance(own, Real | np.bool_) and isinstance(choice, str):
        with suppress(ValueError):
            value = json.loads(choice.lower())
            return value if isinstance(value, Real) else choice
    return choice

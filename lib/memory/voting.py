"""Applies the rewards after the agent has answered, whether or not it could read them.

    score(answer) = trust × the agent's own support for it + the sum of the votes of the attempts that gave it

An attempt votes with a power of its similarity to the case: for its answer if it succeeded, and against if it failed.
The constants were chosen on Banking77.
"""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from ..errors import BadInput
from ..plain import as_json, digest, plain

ONE_ANSWER = 0.3  # the support of an agent that gives one answer
LOG_CHANCE = 0.05  # times the logarithm of each chance, where it gives those
LEAST_CHANCE = 1e-6  # so that one success at the very same text outweighs any chance
WORDS_POWER, VECTORS_POWER = 2, 4  # similar texts share a smaller part of their words than of their direction
LEAST_WEIGHT = 1e-9  # of an attempt that has nothing in common with the case, which then only breaks ties


@dataclass(frozen=True)
class Vote:
    """The votes on one case. Calling it with the agent's answer, its chances or None gives the final answer."""

    case: str
    answers: Mapping[str, Any]  # the possible ones, by their keys
    closed: bool  # no other answer is possible
    totals: Mapping[str, float]  # of the votes, by the answer's key
    trust: float

    def __call__(self, own: Any) -> Any:
        support, answers = self._support(own), dict(self.answers)
        if not self.closed:
            answers |= {key_of(answer): answer for answer in (own if is_numbers(own) else [own]) if answer is not None}
        if not answers or (own is not None and not self.totals):
            return likeliest(own) if is_numbers(own) else own
        unsupported = LOG_CHANCE * math.log(LEAST_CHANCE) if is_numbers(own) else 0
        scores = {key: self.trust * support.get(key, unsupported) + self.totals.get(key, 0) for key in answers}
        best = max(scores.values())
        tied = [key for key, score in scores.items() if score == best]
        return answers[max(tied, key=lambda key: digest([self.case, key])) if tied[1:] else tied[0]]  # by lot

    @staticmethod
    def _support(own: Any) -> dict[str, float]:
        if not is_numbers(own):
            return {} if own is None else {key_of(own): ONE_ANSWER}
        if not all(0 <= chance < math.inf for chance in own.values()):
            raise BadInput("An agent's chances must be numbers from 0 up. If they are logarithms, take exp() of them.")
        total = sum(own.values()) or 1
        return {key_of(answer): LOG_CHANCE * math.log(max(p / total, LEAST_CHANCE)) for answer, p in own.items()}


def totals(voters: Iterable[tuple[Any, float, float]], power: int) -> dict[str, float]:
    """Adds up the votes of attempts, each given as its output, its merit from 0 to 1 and its similarity."""
    sums: dict[str, float] = {}
    for output, merit, similarity in voters:
        key = key_of(output)
        sums[key] = sums.get(key, 0) + (2 * merit - 1) * max(max(similarity, 0) ** power, LEAST_WEIGHT)
    return sums


def unvoted(choices: Collection[Any], own: Any) -> Any:
    """The final answer where nothing votes: the agent's own, or the likeliest of its chances."""
    return likeliest(own) if is_chances(own, choices) else own


def is_chances(own: Any, choices: Collection[Any]) -> bool:
    """An answer may itself be a dict of numbers. Chances name the possible answers, or add up to 1."""
    if not is_numbers(own):
        return False
    if choices:
        return all(answer in choices for answer in own)
    return len(own) > 1 and math.isclose(sum(own.values()), 1, abs_tol=0.01)


def is_numbers(own: Any) -> bool:
    values = own.values() if isinstance(own, Mapping) else ()
    return bool(values) and all(isinstance(value, Real) and not isinstance(value, bool) for value in values)


def likeliest(chances: Mapping[Any, float]) -> Any:
    return max(chances, key=chances.__getitem__)


def key_of(answer: Any) -> str:
    """Any answer, as a text that tells 1 from "1"."""
    return as_json(plain(answer))

"""A vote applies the rewards after the agent has answered, so it works even for an agent that can't read them.

Each possible answer gets a score, and the highest score wins:

    score(answer) = trust × the agent's support for it + the votes of the picked attempts that gave it

An attempt votes for its answer if it succeeded, and against it if it failed. Its vote's weight is its similarity to the
case, raised to a power. The constants below were chosen on Banking77, a data set of bank customers' questions.
"""

import json
import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from ..conversions import digest
from ..errors import BadInput
from .answers import AnswerSet, answer_key

SINGLE_ANSWER_SUPPORT = 0.3  # the support for the agent's answer, if it gives no probabilities
LOG_PROBABILITY_WEIGHT = 0.05  # if it gives probabilities, an answer's support is this times its log probability
MIN_PROBABILITY = 1e-6  # this floor lets one success at the very same text outweigh any probabilities
# Similar texts score lower on shared words than on embeddings, so word similarity gets the gentler power.
WORDS_POWER = 2
VECTORS_POWER = 4
MIN_VOTE_WEIGHT = 1e-9  # an attempt that has nothing in common with the case can still break a tie


@dataclass(frozen=True)
class Vote:
    """A Vote holds the attempts' votes on one case. Call it with the agent's output to get the final answer."""

    input_text: str  # the case's input, which seeds the breaking of ties
    answers: AnswerSet
    totals: Mapping[str, float]  # the sum of the votes for each answer, by the answer's key
    trust: float

    def __call__(self, output: Any) -> Any:
        """Return the final answer. `output` is the agent's answer, its probabilities, or None if it has neither."""
        has_probabilities = self.answers.is_probabilities(output)
        agent_answers = list(output) if has_probabilities else [output]
        candidates = dict(self.answers.by_key)
        if not self.answers.choices:  # the agent may name an answer that no attempt has given
            candidates |= {answer_key(answer): answer for answer in agent_answers if answer is not None}

        if not candidates or (output is not None and not self.totals):  # nothing votes, so the agent's answer stands
            answer = self.answers.most_probable(output)
            key = self.answers.key(answer)
            return _in_agents_type(agent_answers[0], answer if key is None else candidates.get(key, answer))

        if has_probabilities:
            support = self._support_from(output)
            default_support = LOG_PROBABILITY_WEIGHT * math.log(MIN_PROBABILITY)
        else:
            support = {self.answers.key(output): SINGLE_ANSWER_SUPPORT}
            default_support = 0
        scores = {key: self.trust * support.get(key, default_support) + self.totals.get(key, 0) for key in candidates}
        winner = candidates[self._highest_scoring(scores)]
        return _in_agents_type(agent_answers[0], winner) if self.answers.choices else winner

    def _support_from(self, probabilities: Mapping[Any, float]) -> dict[str | None, float]:
        """Return the agent's support for each answer, by the answer's key."""
        if not all(0 <= probability < math.inf for probability in probabilities.values()):
            raise BadInput(
                "An agent's probabilities must be finite numbers of 0 or more. "
                "If yours are log probabilities, apply exp() to them first."
            )
        total = sum(probabilities.values()) or 1
        return {
            self.answers.key(answer): LOG_PROBABILITY_WEIGHT * math.log(max(probability / total, MIN_PROBABILITY))
            for answer, probability in probabilities.items()
        }

    def _highest_scoring(self, scores: Mapping[str, float]) -> str:
        """Return the key with the highest score. A tie is broken at random, but always the same way for one case."""
        best = max(scores.values())
        tied = [key for key, score in scores.items() if score == best]
        if len(tied) == 1:
            return tied[0]
        return max(tied, key=lambda key: digest([self.input_text, key]))


def sum_votes(voters: Iterable[tuple[str | None, float, float]], power: int) -> dict[str, float]:
    """Add up the votes for each answer. A voter is (the key of its output, its grade from 0 to 1, its similarity)."""
    sums: dict[str, float] = {}
    for key, grade, similarity in voters:
        if key is not None:
            direction = 2 * grade - 1  # from -1 for a failure to 1 for a success
            weight = max(max(similarity, 0) ** power, MIN_VOTE_WEIGHT)
            sums[key] = sums.get(key, 0) + direction * weight
    return sums


def _in_agents_type(agent_answer: object, choice: Any) -> Any:
    """Convert a choice such as "3" or "True" to a number or a boolean, if that is what the agent answers with.

    A table's answers are read as text, but an agent that gives class numbers expects a number back.
    """
    if isinstance(agent_answer, Real | np.bool_) and isinstance(choice, str):
        with suppress(ValueError):
            value = json.loads(choice.lower())
            if isinstance(value, Real):
                return value
    return choice

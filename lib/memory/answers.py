"""This module interprets what an agent returns, which is either one answer or a dict of probabilities.

Tests and production code both use it, so they interpret an agent in the same way. Answers are compared by their *key*,
a text that stands for the answer, because an answer may be a value that can't be hashed.
"""

import math
from collections.abc import Iterable, Mapping
from functools import lru_cache
from numbers import Integral, Real
from typing import Any, NamedTuple

from ..conversions import to_json, to_jsonable, to_text
from ..scoring import parse_choice


class AnswerSet(NamedTuple):
    """The answers that are known to be possible."""

    by_key: Mapping[str, Any]
    choices: tuple[str, ...] = ()  # the declared choices as text. If there are any, no other answer is possible

    def key(self, answer: object) -> str | None:
        """Return the key of an answer, or None if there is no answer or it isn't one of the declared choices.

        A choice may be spelled loosely, such as "Billing." for "billing", or the number 3 for "3".
        """
        if answer is None:
            return None
        if self.choices:
            return _key_of_choice(to_text(answer), self.choices)
        return answer_key(answer)

    def is_probabilities(self, output: object) -> bool:
        """Return whether an agent's output is a dict of probabilities, as opposed to an answer that is a dict.

        It is if its values are numbers, and either its keys are all possible answers or its values add up to 1.
        """
        if not isinstance(output, Mapping) or not output:
            return False
        values = list(output.values())
        if not all(isinstance(value, Real) and not isinstance(value, bool) for value in values):
            return False
        if all(self.key(answer) in self.by_key for answer in output):
            return True
        answers_are_dicts = any(isinstance(answer, Mapping) for answer in self.by_key.values())
        if self.choices or answers_are_dicts:
            return False
        looks_like_shares = len(values) > 1 and not all(isinstance(value, Integral) for value in values)
        return looks_like_shares and math.isclose(sum(values), 1, abs_tol=0.01)

    def most_probable(self, output: Any) -> Any:
        """Return the most probable answer of a dict of probabilities. Return any other output as it is."""
        if self.is_probabilities(output):
            return max(output, key=lambda answer: output[answer])
        return output


def answer_set_for(choices: Iterable[object]) -> AnswerSet:
    """Return the answer set in which only these choices are possible. With no choices, any answer is possible."""
    by_text = {to_text(choice): choice for choice in choices}
    return AnswerSet({answer_key(name): choice for name, choice in by_text.items()}, tuple(by_text))


def answer_key(answer: object) -> str:
    """Return an answer as JSON text, so that the number 1 and the string "1" have different keys."""
    return to_json(to_jsonable(answer))


@lru_cache(maxsize=4096)
def _key_of_choice(answer: str, choices: tuple[str, ...]) -> str | None:
    choice = answer if answer in choices else parse_choice(answer, choices)
    return None if choice is None else answer_key(choice)

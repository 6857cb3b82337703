"""Reads what an agent gives: one answer, or its chances. A test and a program that ships read it alike."""

import math
from collections.abc import Iterable, Mapping
from functools import lru_cache
from numbers import Integral, Real
from typing import Any, NamedTuple

from ..plain import as_json, plain, text
from ..scoring import parse


class Answers(NamedTuple):
    """The possible answers, by their keys. Where there are `names`, no other answer is possible."""

    known: Mapping[str, Any]
    names: tuple[str, ...] = ()  # the choices, as texts

    def key(self, answer: Any) -> str | None:
        """A choice may be spelled loosely, as "Billing." or as the number 3 for "3". Anything else has no key."""
        if answer is None:
            return None
        return _key_among(text(answer), self.names) if self.names else key_of(answer)

    def are_chances(self, own: Any) -> bool:
        """An answer may itself be a dict of numbers. Chances name possible answers, or are shares that add up to 1."""
        values = list(own.values()) if isinstance(own, Mapping) else []
        if not values or not all(isinstance(value, Real) and not isinstance(value, bool) for value in values):
            return False
        if all(self.key(answer) in self.known for answer in own):
            return True
        if self.names or any(isinstance(answer, Mapping) for answer in self.known.values()):
            return False
        shares = len(values) > 1 and not all(isinstance(value, Integral) for value in values)
        return shares and math.isclose(sum(values), 1, abs_tol=0.01)

    def likeliest(self, own: Any) -> Any:
        """The final answer where nothing votes: the agent's own, or the likeliest of its chances."""
        return max(own, key=own.__getitem__) if self.are_chances(own) else own


def among(choices: Iterable[Any]) -> Answers:
    named = {text(choice): choice for choice in choices}
    return Answers({key_of(name): choice for name, choice in named.items()}, tuple(named))


def key_of(answer: Any) -> str:
    """Any answer, as a text that tells 1 from "1"."""
    return as_json(plain(answer))


@lru_cache(maxsize=4096)
def _key_among(said: str, names: tuple[str, ...]) -> str | None:
    name = said if said in names else parse(said, names)
    return None if name is None else key_of(name)

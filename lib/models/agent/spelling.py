"""A reward in the user's own word."""

import operator
from collections.abc import Callable
from numbers import Real
from typing import Any, Self


def _either_way(operation: Callable[[Any, Any], Any], reflected: bool = False) -> Any:
    """The operation on the word's number where the other side is a number or a Word, and else on its text."""

    def method(word: "Word", other: Any) -> Any:
        sides = (word.number, getattr(other, "number", other)) if isinstance(other, Real | Word) else (str(word), other)
        return operation(*reversed(sides)) if reflected else operation(*sides)

    return method


class Word(str):
    """Text such as "pass" that also works as its number, which is what the first release handed to agents."""

    number: float

    def __new__(cls, word: str, number: float = 0) -> Self:
        made = super().__new__(cls, word)
        made.number = number
        return made

    def __float__(self) -> float:
        return float(self.number)

    def __int__(self) -> int:
        return int(self.number)

    def __bool__(self) -> bool:
        return bool(self.number)

    def __neg__(self) -> float:
        return -self.number

    def __format__(self, spec: str) -> str:
        return format(self.number if spec.endswith(tuple("dfeg%")) else str(self), spec)

    __hash__ = str.__hash__
    __eq__, __ne__ = _either_way(operator.eq), _either_way(operator.ne)
    __lt__, __le__ = _either_way(operator.lt), _either_way(operator.le)
    __gt__, __ge__ = _either_way(operator.gt), _either_way(operator.ge)
    __add__, __radd__ = _either_way(operator.add), _either_way(operator.add, reflected=True)
    __sub__, __rsub__ = _either_way(operator.sub), _either_way(operator.sub, reflected=True)
    __mul__, __rmul__ = _either_way(operator.mul), _either_way(operator.mul, reflected=True)
    __truediv__ = _either_way(operator.truediv)

"""A reward in the user's own word."""

import operator
from collections.abc import Callable
from numbers import Real
from typing import Any, Self


def _as_number(operation: Callable[[Any, Any], Any], name: str) -> Callable[["Word", Any], Any]:
    def method(word: "Word", other: Any) -> Any:
        if isinstance(other, Real) or (isinstance(other, Word) and name not in ("__eq__", "__ne__")):
            return operation(word.number, getattr(other, "number", other))
        return getattr(str, name, lambda *_: NotImplemented)(word, other)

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

    __hash__ = str.__hash__


for _name in ("eq", "ne", "lt", "le", "gt", "ge", "add", "sub", "mul", "truediv"):
    _operation = getattr(operator, _name)
    setattr(Word, f"__{_name}__", _as_number(_operation, f"__{_name}__"))
    if _name in ("add", "sub", "mul", "truediv"):
        setattr(Word, f"__r{_name}__", _as_number(lambda a, b, do=_operation: do(b, a), f"__r{_name}__"))  # type: ignore[misc]

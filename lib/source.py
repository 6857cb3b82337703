"""What a user's function is made of, so that an edit can be told from a rerun."""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from itertools import islice
from textwrap import dedent
from types import CodeType, ModuleType
from typing import Any

from .plain import plain

MOST_SETTINGS = 100  # of one dict; a larger one is data
MOST_LISTED = 12


def unwrapped(function: Any) -> Any:
    return unwrapped(function.func) if isinstance(function, partial) else inspect.unwrap(function)


def source(function: Any) -> Any:
    if isinstance(function, partial):
        return [source(function.func), _simple(dict(enumerate(function.args))), _simple(function.keywords)]
    function = unwrapped(function)
    if not hasattr(function, "__code__"):
        return [source(method) for _, method in inspect.getmembers(type(function), inspect.isfunction)]
    try:
        # A lambda's text would be the whole line that it stands on.
        return _code(function.__code__) if function.__name__ == "<lambda>" else dedent(inspect.getsource(function))
    except OSError:  # typed at a prompt
        return _code(function.__code__)


def settings_of(value: Any, depth: int = 4) -> Any:
    """What else steers a function: the numbers, texts and helpers that it names, or that its object holds."""
    if isinstance(value, str | int | float | None) or not depth:
        return _simple({"": value})
    if isinstance(value, list | tuple | set | frozenset):
        # A longer one is mostly a log of calls, and counts as the empty one that it began as.
        return sorted(repr(settings_of(held, depth - 1)) for held in value) if len(value) <= MOST_LISTED else []
    if isinstance(value, partial):
        named: dict[Any, Any] = {"": value.func, **dict(enumerate(value.args)), **value.keywords}
    elif inspect.ismethod(value):
        named = {"": value.__func__, "self": value.__self__}
    elif inspect.isfunction(value):
        named = {"": repr(_code(value.__code__)), "defaults": repr(_simple(dict(enumerate(value.__defaults__ or ()))))}
        cells = dict(zip(value.__code__.co_freevars, value.__closure__ or (), strict=True))
        with suppress(ValueError):  # a name that isn't bound yet
            named |= {name: cell.cell_contents for name, cell in cells.items()}
        named |= {name: value.__globals__[name] for name in _names(value.__code__) if name in value.__globals__}
    elif isinstance(value, type | ModuleType):
        return None
    else:
        named = (
            dict(islice(value.items(), MOST_SETTINGS)) if isinstance(value, dict) else getattr(value, "__dict__", {})
        )
    return {str(name): settings_of(held, depth - 1) for name, held in named.items()}


def _names(code: CodeType) -> list[str]:
    inner = [name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names(constant)]
    return [*code.co_names, *inner]


def _simple(values: Mapping[Any, Any]) -> dict[Any, Any]:
    """A client or a cache differs from one run to the next, and says nothing about an edit."""
    return {name: value for name, value in values.items() if isinstance(value, str | int | float | None)}


def _code(code: CodeType) -> Any:
    constants = [_code(c) if isinstance(c, CodeType) else plain(c) for c in code.co_consts]
    return [code.co_code.hex(), code.co_names, code.co_varnames, constants]

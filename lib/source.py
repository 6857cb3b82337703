"""What a user's function is made of, so that an edit can be told from a rerun."""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from textwrap import dedent
from types import CodeType
from typing import Any

from .plain import plain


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


def _simple(values: Mapping[Any, Any]) -> dict[Any, Any]:
    """A client or a cache differs from one run to the next, and says nothing about an edit."""
    return {name: value for name, value in values.items() if isinstance(value, str | int | float | None)}


def _code(code: CodeType) -> Any:
    constants = [_code(c) if isinstance(c, CodeType) else plain(c) for c in code.co_consts]
    return [code.co_code.hex(), code.co_names, code.co_varnames, constants]


def settings_of(function: Any) -> dict[str, Any]:
    """The numbers and texts that a function closes over, or that its object holds."""
    function = unwrapped(function)
    holder = getattr(function, "__self__", function)
    values = dict(getattr(holder, "__dict__", {}))
    if inspect.isfunction(function):
        with suppress(ValueError):  # a name that isn't bound yet
            values |= inspect.getclosurevars(function).nonlocals
    return _simple(values)

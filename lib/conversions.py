"""These small helpers convert, copy, format and hash values. Every package uses them."""

import dataclasses
import gc
import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from numbers import Integral
from typing import Any

from .errors import BadInput

_MEMORY_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_JSON_SCALARS = frozenset([str, int, float, bool, type(None)])
# This encoder and `digest`'s are built once, because json.dumps with options builds a new one on every call.
to_json = json.JSONEncoder(ensure_ascii=False).encode


def to_jsonable(value: Any, parent_ids: tuple[int, ...] = ()) -> Any:
    """Convert any value to the closest one that JSON can hold.

    `parent_ids` holds the ids of the containers around this value. A value that contains itself is cut off with "...".
    """
    if type(value) in _JSON_SCALARS:
        return value
    if id(value) in parent_ids:
        return "..."
    parent_ids = (*parent_ids, id(value))
    if isinstance(value, Mapping):
        return {str(key): to_jsonable(item, parent_ids) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [to_jsonable(item, parent_ids) for item in value]
    if isinstance(value, set | frozenset):
        return sorted((to_jsonable(item, parent_ids) for item in value), key=str)
    if dataclasses.is_dataclass(value):
        return {field.name: to_jsonable(getattr(value, field.name), parent_ids) for field in dataclasses.fields(value)}
    for method in ("model_dump", "to_dict", "tolist"):  # pydantic, pandas, numpy
        if hasattr(value, method):
            return to_jsonable(getattr(value, method)(), parent_ids)
    # Python's default repr shows a memory address, which differs from run to run and says nothing about the contents.
    if repr(value) == object.__repr__(value) and hasattr(value, "__dict__"):
        return to_jsonable(vars(value), parent_ids)
    if isinstance(value, str):  # a subclass of str
        return str(value)
    return _MEMORY_ADDRESS.sub("", str(value))


def to_text(value: Any) -> str:
    """Return a string as it is, and any other value written as JSON."""
    if type(value) is not str:
        value = to_jsonable(value)
    return value if isinstance(value, str) else to_json(value)


def safe_copy(value: Any) -> Any:
    """Return a deep copy. A value that can't be copied, such as a lock or a connection, is returned itself."""
    try:
        return value if type(value) in _JSON_SCALARS else deepcopy(value)
    except Exception:  # each such type raises a different error
        return value


def check_whole_number(name: str, value: object, low: int, high: int) -> int:
    """Return `value` as an int. Raise `BadInput` about `name` unless it is a whole number from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise BadInput(f"{name} must be a whole number from {low} to {high}, not {value!r}.")
    return int(value)


def format_count(n: int, noun: str) -> str:
    """Format a number with its noun, such as "1 call" or "1,200 calls"."""
    return f"1 {noun}" if n == 1 else f"{n:,} {noun}s"


def format_dollars(usd: float) -> str:
    """Format an amount to the cent, such as "$1.50". Below 10 cents it has two significant digits: "$0.0042"."""
    if usd >= 0.1 or usd == 0:
        return f"${usd:,.2f}"
    return f"${usd:.2g}"


_as_sorted_json = json.JSONEncoder(sort_keys=True, default=to_jsonable).encode


def digest(value: Any, length: int = 24) -> str:
    """Return a hash of any value, in `length` hexadecimal digits. It is the same in every process and release."""
    return hashlib.sha256(_as_sorted_json(value).encode()).hexdigest()[:length]


@contextmanager
def gc_paused() -> Iterator[None]:
    """Pause the garbage collector while many rows or attempts are built.

    They hold no reference cycles, but the collector's search for cycles would take half of the running time.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()

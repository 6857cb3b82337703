"""Any value as JSON, as text, as a count and as a hash."""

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

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_SCALARS = frozenset([str, int, float, bool, type(None)])
# Made once, since json.dumps with options builds an encoder on every call.
as_json = json.JSONEncoder(ensure_ascii=False).encode


def plain(value: Any, within: tuple[int, ...] = ()) -> Any:
    """The nearest value that JSON can hold. `within` has the ids of what holds this value, so that a cycle ends."""
    if type(value) in _SCALARS:
        return value
    if id(value) in within:
        return "..."
    within = (*within, id(value))
    if isinstance(value, Mapping):
        return {str(key): plain(item, within) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item, within) for item in value]
    if isinstance(value, set | frozenset):
        return sorted((plain(item, within) for item in value), key=str)
    if dataclasses.is_dataclass(value):
        return {field.name: plain(getattr(value, field.name), within) for field in dataclasses.fields(value)}
    for method in ("model_dump", "to_dict", "tolist"):  # pydantic, pandas, numpy
        if hasattr(value, method):
            return plain(getattr(value, method)(), within)
    # An address says nothing about the contents, and differs from run to run.
    if repr(value) == object.__repr__(value) and hasattr(value, "__dict__"):
        return plain(vars(value), within)
    return str(value) if isinstance(value, str) else _ADDRESS.sub("", str(value))


def text(value: Any) -> str:
    if type(value) is not str:
        value = plain(value)
    return value if isinstance(value, str) else as_json(value)


def copied(value: Any) -> Any:
    """A deep copy, or the value itself where it holds a lock, a connection or the like."""
    try:
        return value if type(value) in _SCALARS else deepcopy(value)
    except Exception:  # each such thing refuses in its own way
        return value


def whole(name: str, value: object, low: int, high: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise BadInput(f"{name} must be a whole number from {low} to {high}, not {value!r}.")
    return int(value)


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def dollars(usd: float) -> str:
    return f"${usd:,.2f}" if usd >= 0.1 or not usd else f"${usd:.2g}"


_as_sorted_json = json.JSONEncoder(sort_keys=True, default=plain).encode


def digest(value: Any, length: int = 24) -> str:
    return hashlib.sha256(_as_sorted_json(value).encode()).hexdigest()[:length]


@contextmanager
def gc_paused() -> Iterator[None]:
    """Rows and attempts hold no cycles, yet among many of them Python's search for them takes half of the time."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()

"""This module saves Python values as JSON, in a way that brings them back with their types.

A value that JSON lacks is written with the name of its type, as in {"$type": "tuple", "value": [1, 2]}. Reading builds
only the types listed here, so opening a file never runs code from it, as unpickling could.
"""

import json
import math
from collections.abc import Callable
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np

from ..conversions import to_json
from ..errors import BadInput
from ..task import Attempt

TYPE_KEY = "$type"
MAX_DEPTH = 50  # far below Python's recursion limit, so that any process can read what another wrote
_NUMPY_KINDS = "biufcmMU"  # the codes of booleans, numbers, time spans, dates and strings


def dump(value: Any) -> bytes:
    """Serialise a value. Raise `BadInput` if it couldn't be brought back unchanged."""
    return to_json(_to_json_value(value, 0)).encode(errors="surrogatepass")


def load(saved: bytes) -> Any:
    """Rebuild the value that `dump` serialised."""
    try:
        return _decode(saved.decode(errors="surrogatepass"))
    except (KeyError, TypeError, ValueError) as error:  # such as a time zone that this machine doesn't know
        raise BadInput(f"The store's file holds a value that can't be read on this machine: {error}") from None


def dump_attempt(attempt: Any) -> bytes:
    """Serialise an attempt as its fields. A subclass with methods or properties is refused, as those would be lost."""
    name = type(attempt).__name__
    if not isinstance(attempt, Attempt):
        raise BadInput(f"A store takes Attempt(input, output, reward), but was given a {name}.")
    fields = {"input": attempt.input, "output": attempt.output, "reward": attempt.reward} | attempt.extra_fields()
    if type(attempt) is not Attempt:
        public = [member for member in dir(attempt) if not member.startswith("_")]
        non_fields = [member for member in public if member not in fields and not hasattr(Attempt, member)]
        if non_fields:
            raise BadInput(
                f"{name}.{non_fields[0]} isn't a field, so it would be lost in a store's file. "
                "Give a plain Attempt, and pass your own values to it as keywords."
            )
    if "self" in fields:
        raise BadInput('A field of an attempt can\'t be named "self". Rename the field.')
    return dump(fields)


def load_attempt(saved: bytes) -> Attempt:
    """Rebuild the attempt that `dump_attempt` serialised, as a plain `Attempt`."""
    return Attempt(**load(saved))


def _to_json_value(value: Any, depth: int) -> Any:
    """Convert a value to one that JSON can hold, and mark each part that JSON lacks with its type."""
    kind = type(value)
    if value is None or kind in (str, bool):
        return value
    if (kind is int and abs(value) < 2**63) or (kind is float and math.isfinite(value)):
        return value
    if depth > MAX_DEPTH:
        raise BadInput(
            f"A store's file can't hold a value that contains itself, or that is nested over {MAX_DEPTH} levels deep."
        )
    if kind is list:
        return [_to_json_value(item, depth + 1) for item in value]
    if kind is dict and TYPE_KEY not in value and all(type(key) is str for key in value):
        return {key: _to_json_value(item, depth + 1) for key, item in value.items()}
    if kind is np.str_:
        return str(value)
    name, parts = _decompose(value)
    return {TYPE_KEY: name, "value": _to_json_value(parts, depth + 1)}


def _decompose(value: Any) -> tuple[str, Any]:
    """Return the name of a value's type, and the simpler value from which `_BUILDERS` can rebuild it."""
    kind = type(value)
    if kind in (tuple, set, frozenset):
        return kind.__name__, list(value)
    if kind is dict:
        return "dict", [list(pair) for pair in value.items()]
    if kind in (float, complex, Decimal, Fraction, UUID, date):
        return kind.__name__, str(value)
    if kind is int:
        return "int", hex(value)  # Python refuses to write a very long number in decimal
    if kind is bytes:
        return "bytes", value.hex()
    if kind is time and (value.tzinfo is None or type(value.tzinfo) is timezone):
        return "time", value.isoformat()
    # pandas' Timestamp and Timedelta are subclasses of these. They are accepted unless they have nanoseconds, which
    # would be lost, or are NaT, which is unequal to itself.
    if isinstance(value, datetime) and value == value and not getattr(value, "nanosecond", 0):
        return "datetime", [value.isoformat(), getattr(value.tzinfo, "key", None), value.fold]
    if isinstance(value, timedelta) and not getattr(value, "nanoseconds", 0):
        return "timedelta", [value.days, value.seconds, value.microseconds]
    if (kind is np.ndarray or isinstance(value, np.generic)) and value.dtype.kind in _NUMPY_KINDS:
        shape = list(value.shape) if kind is np.ndarray else None
        return "numpy", [value.dtype.str, shape, value.tobytes().hex()]
    raise BadInput(
        f"A store's file can't save a {kind.__name__} and bring it back unchanged. "
        "Convert it to text, numbers, dates, lists, tuples, sets or dicts."
    )


def _build_datetime(parts: list[Any]) -> datetime:
    iso_text, zone, fold = parts
    moment = datetime.fromisoformat(iso_text)
    return moment.replace(tzinfo=ZoneInfo(zone) if zone else moment.tzinfo, fold=fold)


def _build_numpy(parts: list[Any]) -> Any:
    dtype, shape, digits = parts
    flat = np.frombuffer(bytearray.fromhex(digits), dtype)  # NumPy refuses a dtype that holds objects
    return flat[0] if shape is None else flat.reshape(shape)


_BUILDERS: dict[str, Callable[[Any], Any]] = {
    **{kind.__name__: kind for kind in (tuple, set, frozenset, dict, float, complex, Decimal, Fraction, UUID)},
    "int": lambda digits: int(digits, 16),
    "bytes": bytes.fromhex,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "datetime": _build_datetime,
    "timedelta": lambda parts: timedelta(*parts),
    "numpy": _build_numpy,
}


def _rebuild(json_object: dict[str, Any]) -> Any:
    if TYPE_KEY in json_object:
        return _BUILDERS[json_object[TYPE_KEY]](json_object["value"])
    return json_object


_decode = json.JSONDecoder(object_hook=_rebuild).decode

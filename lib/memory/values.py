"""Writes values as JSON that gives them back as they were. Reading builds only the types that are named here."""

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

from ..errors import BadInput
from ..plain import as_json
from ..task import Attempt

TAG = "$type"
DEEPEST = 50  # far from Python's own limit, so that what one process writes, any other can read


def dump(value: Any) -> bytes:
    return as_json(_tagged(value, 0)).encode(errors="surrogatepass")


def load(saved: bytes) -> Any:
    try:
        return _decode(saved.decode(errors="surrogatepass"))
    except (KeyError, TypeError, ValueError) as error:  # such as a time zone that this machine doesn't know
        raise BadInput(f"The memory's file holds a value that can't be read here: {error}") from None


def dump_attempt(attempt: Any) -> bytes:
    """A subclass is saved as its fields, so one that has more than fields is refused."""
    name = type(attempt).__name__
    if not isinstance(attempt, Attempt):
        raise BadInput(f"A memory's file holds Attempt(input, output, reward), not a {name}.")
    fields = {"input": attempt.input, "output": attempt.output, "reward": attempt.reward} | attempt.own_fields()
    if type(attempt) is not Attempt:
        lost = [part for part in dir(attempt) if not (part.startswith("_") or part in fields or hasattr(Attempt, part))]
        if lost:
            raise BadInput(f"A file can't hold {name}.{lost[0]}, which isn't a field. Give an Attempt with fields.")
    if "self" in fields:
        raise BadInput('A field of an attempt can\'t be named "self".')
    return dump(fields)


def load_attempt(saved: bytes) -> Attempt:
    return Attempt(**load(saved))


def _tagged(value: Any, depth: int) -> Any:
    kind = type(value)
    if value is None or kind in (str, bool):
        return value
    if (kind is int and abs(value) < 2**63) or (kind is float and math.isfinite(value)):
        return value
    if depth > DEEPEST:
        raise BadInput(f"A memory's file can't hold a value that contains itself, or is over {DEEPEST} levels deep.")
    if kind is list:
        return [_tagged(item, depth + 1) for item in value]
    if kind is dict and TAG not in value and all(type(key) is str for key in value):
        return {key: _tagged(item, depth + 1) for key, item in value.items()}
    if kind is np.str_:
        return str(value)
    name, parts = _parts(value)
    return {TAG: name, "value": _tagged(parts, depth + 1)}


def _parts(value: Any) -> tuple[str, Any]:
    """Gives the name of a value's type, and the simpler value from which `_BUILDERS` makes it again."""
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
    # A table's Timestamp and Timedelta are subclasses. They pass unless they have nanoseconds or are missing.
    if isinstance(value, datetime) and value == value and not getattr(value, "nanosecond", 0):
        return "datetime", [value.isoformat(), getattr(value.tzinfo, "key", None), value.fold]
    if isinstance(value, timedelta) and not getattr(value, "nanoseconds", 0):
        return "timedelta", [value.days, value.seconds, value.microseconds]
    if (kind is np.ndarray or isinstance(value, np.generic)) and value.dtype.kind in "biufcmMU":
        return "numpy", [value.dtype.str, list(value.shape) if kind is np.ndarray else None, value.tobytes().hex()]
    raise BadInput(
        f"A memory's file can't give this {kind.__name__} back as it is. "
        "Turn it into text, numbers, dates, lists, tuples, sets or dicts."
    )


def _datetime(parts: list[Any]) -> datetime:
    written, zone, fold = parts
    moment = datetime.fromisoformat(written)
    return moment.replace(tzinfo=ZoneInfo(zone) if zone else moment.tzinfo, fold=fold)


def _numpy(parts: list[Any]) -> Any:
    dtype, shape, digits = parts
    flat = np.frombuffer(bytearray.fromhex(digits), dtype)  # which refuses a dtype that holds objects
    return flat[0] if shape is None else flat.reshape(shape)


_BUILDERS: dict[str, Callable[[Any], Any]] = {
    **{kind.__name__: kind for kind in (tuple, set, frozenset, dict, float, complex, Decimal, Fraction, UUID)},
    "int": lambda digits: int(digits, 16),
    "bytes": bytes.fromhex,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "datetime": _datetime,
    "timedelta": lambda parts: timedelta(*parts),
    "numpy": _numpy,
}
_decode = json.JSONDecoder(object_hook=lambda it: _BUILDERS[it[TAG]](it["value"]) if TAG in it else it).decode

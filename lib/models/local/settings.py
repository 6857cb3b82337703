"""This module has the default settings of `hf:` models, and checks the settings that a user gives.

There are two kinds of default. Fixed defaults are the same everywhere. Variable defaults depend on the machine, the
task or the version of rewardflip, so a saved run keeps its own values for them when it is continued.
"""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

from ...conversions import check_whole_number
from ...errors import BadInput
from ...io.messages import print_message
from ...routing import ROUTES, SUGGESTED_ROUTES
from .chat import DEFAULT_REPLY_START
from .checkpoint import DTYPES, default_dtype

DEFAULT_DATE = "2026-01-01"  # for templates that print the date; any day would do, so long as it never changes
_COMMON_NAMES = ("dtype", "quantize", "revision", "reply_start", "date")
_NAMES_BY_READOUT = {"exact": ("spellings",), "sample": ("temperature", "max_tokens")}
_ALLOWED_VALUES = {"dtype": tuple(DTYPES), "quantize": (None, "8bit", "4bit"), "spellings": ("usual", "one")}


def fixed_defaults(readout: str, reply_tokens: int) -> dict[str, Any]:
    """Return the defaults that are the same on every machine."""
    defaults: dict[str, Any] = {"quantize": None, "reply_start": ""}
    if readout == "sample":
        defaults |= {"temperature": 0.8, "max_tokens": reply_tokens}
    return defaults


def variable_defaults(readout: str, choices: Sequence[str]) -> dict[str, Any]:
    """Return the defaults for which a saved run may have other values."""
    defaults: dict[str, Any] = {"dtype": default_dtype()}
    if readout == "exact":
        defaults["spellings"] = "usual"
        is_routing_task = set(choices) <= {*ROUTES, *SUGGESTED_ROUTES.values()}
        if not is_routing_task:  # the original study used no prefill, so the routing task doesn't either
            defaults["reply_start"] = DEFAULT_REPLY_START
    return defaults


def check_names(settings: Mapping[str, Any], readout: str) -> None:
    """Raise BadInput if there is a setting that a local model with this readout doesn't have."""
    known = (*_COMMON_NAMES, *_NAMES_BY_READOUT[readout])
    if unknown := sorted(settings.keys() - known):
        raise BadInput(
            f"An hf: model with the {readout} readout has no setting named {', '.join(unknown)}. Its settings are "
            f"{', '.join(known)}."
        )


def check_values(settings: Mapping[str, Any]) -> None:
    """Raise BadInput if a setting has a value that can't be used. `settings` must include the defaults."""
    for name, allowed in _ALLOWED_VALUES.items():
        if name in settings and settings[name] not in allowed:
            listed = " or ".join(value for value in allowed if value)
            raise BadInput(f"{name} must be {listed}, not {settings[name]!r}.")
    if not isinstance(settings["reply_start"], str):
        raise BadInput(f"reply_start must be text, not {settings['reply_start']!r}.")
    try:
        date.fromisoformat(settings.get("date", DEFAULT_DATE))
    except (TypeError, ValueError):
        raise BadInput(f"date must be a day written like {DEFAULT_DATE}, not {settings['date']!r}.") from None
    if "max_tokens" in settings:
        check_whole_number("max_tokens", settings["max_tokens"], 1, 8192)
        temperature = settings["temperature"]
        if not isinstance(temperature, int | float) or not temperature >= 0:
            raise BadInput(f"temperature must be a number, 0 or more, not {temperature!r}.")
    if settings["quantize"] == "8bit":
        print_message(
            "With 8-bit weights, each result depends slightly on the other prompts that are computed along with it. "
            "With 4-bit weights it doesn't."
        )


def differing_names(first: Mapping[str, Any], second: Mapping[str, Any]) -> set[str]:
    """Return the names of the settings that have different values in these two."""
    return {name for name in {*first, *second} if first.get(name) != second.get(name)}

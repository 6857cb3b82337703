"""This module reads from a hosted model's settings how many tokens a reply may be billed for, and at what price."""

import math
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

THINKING_TOKENS = 4096  # the default token limit for a reply with thinking
CLIENT_OPTIONS = ("timeout", "concurrency")  # these can't change a reply, so they are neither sent nor saved
# This matches the names under which services take a limit on a reply's tokens.
TOKEN_LIMIT_NAME = re.compile(r"max_(completion_|output_|new_|thinking_|reasoning_)?tokens|n(um)?_predict|.*budget.*")
_REPLY_COUNT_NAMES = ("n", "best_of", "n_cmpl", "num_return_sequences", "candidate_count")
_VALUES_AT_LISTED_PRICE = {
    "service_tier": ("auto", "default", "standard_only"),
    "speed": ("standard",),
    "inference_geo": ("global",),
    "ttl": ("5m", "30m"),  # how long a prompt stays cached
}


def max_billable_tokens(settings: Mapping[str, Any]) -> float:
    """Return the most output tokens that one request can be billed for, or 0 if the settings hold no limit.

    Services differ in which limits they obey, so all the limits are added up, nested ones included.
    """
    tokens = 0.0
    replies = 1.0
    for name, value in settings.items():
        if isinstance(value, Mapping):
            tokens += max_billable_tokens(value)
        elif type(value) in (int, float) and TOKEN_LIMIT_NAME.fullmatch(name):
            tokens += value if value >= 0 else math.inf  # -1 means no limit
        elif type(value) in (int, float) and name in _REPLY_COUNT_NAMES:
            replies = max(replies, value)
    return tokens * replies


def price_changing_settings(settings: Mapping[str, Any]) -> Iterator[str]:
    """Yield "name=value" for each setting under which a vendor's listed price doesn't apply."""
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from price_changing_settings(value)
        elif name in _VALUES_AT_LISTED_PRICE and value not in (None, *_VALUES_AT_LISTED_PRICE[name]):
            yield f"{name}={value}"


def without(settings: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    """Return a copy of the settings that leaves out these names."""
    return {name: value for name, value in settings.items() if name not in names}


def number_or_zero(value: object) -> float:
    """Return a value from JSON if it is a believable count or cost, and otherwise 0."""
    if isinstance(value, int | float) and 0 <= value < 1e9:
        return value
    return 0

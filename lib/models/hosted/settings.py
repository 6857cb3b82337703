"""A service's address and settings: what they may cost, and the form in which they are saved."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote, urlsplit

from ...errors import BadInput
from ...hiding import HIDDEN, hidden, keep_secret
from ...plain import digest

THINKING_TOKENS = 4096
OPTIONS = ("timeout", "concurrency")  # they change no reply, so they are no part of a series
LIMIT = re.compile(r"max_(completion_|output_|new_|thinking_|reasoning_)?tokens|n(um)?_predict|.*budget.*")
_COPIES = ("n", "best_of", "n_cmpl", "num_return_sequences", "candidate_count")
_STANDARD = {  # the values at which a vendor's listed price holds
    "service_tier": ("auto", "default", "standard_only"),
    "speed": ("standard",),
    "inference_geo": ("global",),
    "ttl": ("5m", "30m"),  # of a cached prompt
}
_RANDOM = re.compile(r"(?=[a-zA-Z]*\d)[a-zA-Z\d]{16,}|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}")
_NAME = r"[\w-]*(?:key|token|secret|password|auth|authorization)"
_NAMED = re.compile(rf'([?&]{_NAME}=)[^&"\s\\]+|("{_NAME}": ")(?:[^"\\]|\\.)+', re.IGNORECASE)  # in a query or JSON


def checked(url: str) -> str:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise BadInput("The base URL must look like http://localhost:8000/v1.")
    keep_secret(unquote(parts.password or ""))
    return url.rstrip("/")


def masked(text: str, key: str) -> str:
    """Stricter than `hidden`, for what holds no category: a key may be a plain word.

    Random text may be a key or may name a deployment, so a short hash stands for it.
    """
    text = _NAMED.sub(rf"\1\2{HIDDEN}", text.replace(key, HIDDEN) if len(key) >= 8 else text)
    return _RANDOM.sub(lambda found: f"[hidden-{digest(found[0], 6)}]", text)


def as_saved(settings: Mapping[str, Any], key: str) -> dict[str, Any]:
    """With no secret, and the same after a key is rotated."""
    saved = {name: hidden({name: value})[name] for name, value in settings.items() if name not in OPTIONS}
    saved |= {
        name: json.loads(masked(json.dumps(value), key)) for name, value in saved.items() if name.endswith("headers")
    }
    if found := re.fullmatch(r"(\w+://)(?:[^/?]*@)?([^/?]*)(.*)", saved.get("base_url", "")):
        saved["base_url"] = found[1] + found[2] + masked(found[3], key)
    return saved


def most_tokens(settings: Mapping[str, Any]) -> float:
    """That a reply may be billed for. Services differ in which limit they obey, so all are added up."""
    tokens, copies = 0.0, 1.0
    for name, value in settings.items():
        if isinstance(value, Mapping):
            tokens += most_tokens(value)
        elif type(value) in (int, float) and LIMIT.fullmatch(name):
            tokens += value if value >= 0 else math.inf  # -1 lifts the limit
        elif type(value) in (int, float) and name in _COPIES:
            copies = max(copies, value)
    return tokens * copies


def repricing(settings: Mapping[str, Any]) -> Iterator[str]:
    """The settings that a vendor bills at other than its listed price."""
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from repricing(value)
        elif name in _STANDARD and value not in (None, *_STANDARD[name]):
            yield f"{name}={value}"


def without(settings: Mapping[str, Any], names: set[str]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name not in names}

"""This module downloads and validates the reply files that the original study published."""

import json
import re
import urllib.request
from collections.abc import Container, Iterator
from http.client import HTTPException, IncompleteRead, InvalidURL
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import BadInput
from ..io.messages import print_message
from ..routing import FIRST_BALANCED_SEED, Routing
from ..schema.calls import Reply, Slot, Usage
from ..schema.designs import DESIGNS, MAX_MEMORY_SIZE

ORIGINAL_STUDY_URL = (
    "https://raw.githubusercontent.com/abduldattijo/reward-labels-in-context-test/"
    "2b137e01f1c5389948c2cd05c95401de18034ce4/results/full"
)
ORIGINAL_STUDY_FILES = {
    "claude-haiku-5-5": ("exp1.jsonl", "exp2.jsonl"),
    "gpt-6-sol": ("exp1.jsonl", "exp2.jsonl"),
    "qwen3-4b-instruct-2507": ("exp1.jsonl", "exp1_extra.jsonl", "exp2.jsonl"),
}
# A complete download of each model's files holds at least this many replies.
ORIGINAL_STUDY_CALLS = {"claude-haiku-5-5": 6300, "gpt-6-sol": 2700, "qwen3-4b-instruct-2507": 6300}
MAX_FILE_BYTES = 200_000_000
# These are the original study's task and design.
TASK = Routing()
DESIGN = DESIGNS["published"]

# In the original study's files, `exp` is 1 for the fixed-memory experiment and 2 for the agent loop. `cond` is the
# condition, `gold` the right answer, `raw` the reply, `ans` the answer read from it, and `i` or `t` the trial.
_FIXED_EXPERIMENT = 1
_LOOP_EXPERIMENT = 2
_TEXT_TYPES = {"model": str, "cond": str, "region": str, "gold": str, "raw": str | None, "ans": str | None}
_USAGE_KEYS = ("in", "out", "usd")


class PublishedReply(NamedTuple):
    """A published reply is one validated line of the original study's files."""

    location: str  # the file and the line number, for messages
    slot: Slot
    reply: Reply
    line: dict[str, Any]


def fetch(source: str, timeout: float) -> str:
    """Return the whole text of a local file or a URL."""
    name = _display_name(source)
    if re.match(r"https?://[^/?#]*@", source):
        raise BadInput(f"Can't log in to {name}. Download the file yourself, and give its path.")
    try:
        with urllib.request.urlopen(source, timeout=timeout) if _is_url(source) else Path(source).open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
            if len(data) > MAX_FILE_BYTES:
                raise ValueError(f"it is larger than {MAX_FILE_BYTES // 10**6} MB")
            file.read()  # only a read to the end notices that fewer bytes arrived than the server announced
        return str(data.decode(json.detect_encoding(data)))
    except IncompleteRead:
        raise _download_cut_short(name) from None
    except InvalidURL:  # this error's own message would quote the query, which may hold a token
        raise BadInput(f"Can't read {name}: the address has a space in it, or its port isn't a number.") from None
    except (OSError, ValueError, HTTPException) as error:
        raise BadInput(f"Can't read {name}: {getattr(error, 'strerror', None) or error}.") from None


def read_replies(source: str, timeout: float) -> Iterator[PublishedReply]:
    """Yield the replies in a file or at a URL. Raise BadInput at a line that isn't in the original study's format."""
    content = fetch(source, timeout)
    name = _display_name(source)
    if not content.strip():
        raise BadInput(f"{name} is empty, so it holds no replies.")
    lines = re.split("\r\n|\r|\n", content)
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            fields = json.loads(line)
        except ValueError:
            is_only_line = line.strip() == content.strip()
            if number < len(lines) or is_only_line:
                raise BadInput(f"{name}, line {number} isn't JSON. Each line must hold one JSON object.") from None
            if _is_url(source):
                raise _download_cut_short(name) from None
            print_message(f"The last line of {name} is incomplete, so it was left out.")
        else:
            yield _parse_line(fields, f"{name}, line {number}")


def _is_url(source: str) -> bool:
    return source.startswith(("http://", "https://", "file://"))


def _display_name(source: str) -> str:
    """Return the source as messages name it. A URL loses its query, because that may hold a token in any form."""
    return re.sub(r"[?#].*", "", source) if _is_url(source) else source


def _download_cut_short(name: str) -> BadInput:
    return BadInput(f"The download of {name} was cut short. Try again.")


def _parse_line(line: object, location: str) -> PublishedReply:
    if not isinstance(line, dict) or line.get("exp") not in (_FIXED_EXPERIMENT, _LOOP_EXPERIMENT):
        raise BadInput(f"{location} isn't in the original study's format: it needs the field 'exp', set to 1 or 2.")
    fields: dict[str, Any] = dict.fromkeys(_USAGE_KEYS) | line  # the usage may be left out
    _validate_fields(fields, location)
    if fields["exp"] == _FIXED_EXPERIMENT:
        slot = Slot("fixed", fields["seed"], fields["cond"], fields["k"], fields["i"])
    else:
        slot = Slot("loop", fields["seed"], fields["cond"], None, fields["t"])
    status = "ok" if fields["ans"] else "unreadable"
    usage = Usage(fields["in"], fields["out"], fields["usd"])
    return PublishedReply(location, slot, Reply(status, fields["raw"], usage=usage, answer=fields["ans"]), fields)


def _validate_fields(fields: dict[str, Any], location: str) -> None:
    """Raise BadInput if a field is missing, has the wrong type, or has a value that the original study never used."""
    allowed = _allowed_values(fields)
    types: dict[str, Any] = dict.fromkeys(allowed, int) | _TEXT_TYPES | dict.fromkeys(_USAGE_KEYS, int | float | None)
    for name, expected_type in types.items():
        value = fields.get(name)
        if name not in fields or not isinstance(value, expected_type) or isinstance(value, bool):
            type_name = getattr(expected_type, "__name__", expected_type)
            raise BadInput(f"{location}: the field {name!r} must be present, and have the type {type_name}.")
        if name in allowed and value not in allowed[name]:
            raise BadInput(f"{location}: the field {name!r} is {value!r}, which the original study never has there.")


def _allowed_values(fields: dict[str, Any]) -> dict[str, Container[Any]]:
    """Return the values that each restricted field may have in this line's experiment."""
    allowed: dict[str, Container[Any]] = {"seed": range(FIRST_BALANCED_SEED), "ans": (*TASK.about.choices, None)}
    if fields["exp"] == _FIXED_EXPERIMENT:
        allowed["k"] = range(MAX_MEMORY_SIZE + 1)
        allowed["i"] = range(DESIGN.orders)
        allowed["cond"] = DESIGN.conditions if fields.get("k") else ("none",)
    else:
        allowed["t"] = range(DESIGN.trials)
        allowed["cond"] = DESIGN.loop_conditions
    return allowed

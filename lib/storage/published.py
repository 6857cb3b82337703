"""Reads the published study's reply files."""

import json
import re
import urllib.request
from collections.abc import Iterator
from http.client import HTTPException, IncompleteRead, InvalidURL
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import BadInput
from ..io.messages import say
from ..routing import FIRST_DEALT_SEED, Routing
from ..schema.calls import Reply, Slot, Usage
from ..schema.designs import DESIGNS

STUDY_URL = (
    "https://raw.githubusercontent.com/abduldattijo/reward-labels-in-context-test/"
    "2b137e01f1c5389948c2cd05c95401de18034ce4/results/full"
)
STUDY_FILES = {
    "claude-haiku-5-5": ("exp1.jsonl", "exp2.jsonl"),
    "gpt-6-sol": ("exp1.jsonl", "exp2.jsonl"),
    "qwen3-4b-instruct-2507": ("exp1.jsonl", "exp1_extra.jsonl", "exp2.jsonl"),
}
STUDY_CALLS = {"claude-haiku-5-5": 6300, "gpt-6-sol": 2700, "qwen3-4b-instruct-2507": 6300}  # at least
MOST_BYTES = 200_000_000
TASK, DESIGN = Routing(), DESIGNS["published"]
_TEXTS = {"model": str, "cond": str, "region": str, "gold": str, "raw": str | None, "ans": str | None}
_USAGE = ("in", "out", "usd")


class Published(NamedTuple):
    where: str  # the file and line, for messages
    slot: Slot
    reply: Reply
    line: dict[str, Any]


def fetch(source: str, timeout: float) -> str:
    """The whole text of a file or an address."""
    if re.match(r"https?://[^/?#]*@", source):
        raise BadInput(f"Can't log in to {_shown(source)}. Download the file, and give its path.")
    try:
        with urllib.request.urlopen(source, timeout=timeout) if _remote(source) else Path(source).open("rb") as file:
            data = file.read(MOST_BYTES + 1)
            if len(data) > MOST_BYTES:
                raise BadInput(f"it is over {MOST_BYTES // 10**6} MB")
            file.read()  # only a read to the end notices that fewer bytes came than were announced
        return str(data.decode(json.detect_encoding(data)))
    except IncompleteRead:
        raise BadInput(f"The download of {_shown(source)} was cut short. Try again.") from None
    except InvalidURL:  # its message quotes the query
        raise BadInput(f"Can't read {_shown(source)}: the address has a space, or a port that is no number.") from None
    except (OSError, ValueError, HTTPException) as error:
        raise BadInput(f"Can't read {_shown(source)}: {getattr(error, 'strerror', None) or error}.") from None


def _remote(source: str) -> bool:
    return source.startswith(("http://", "https://", "file://"))


def _shown(source: str) -> str:
    """An address is named without its query, since a token there may have any name and any shape."""
    return re.sub(r"[?#].*", "", source) if _remote(source) else source


def read_replies(source: str, timeout: float) -> Iterator[Published]:
    content, source = fetch(source, timeout), _shown(source)
    if not content.strip():
        raise BadInput(f"{source} holds no replies.")
    lines = re.split("\r\n|\r|\n", content)
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            fields = json.loads(line)
        except ValueError:
            if number < len(lines) or line.strip() == content.strip():
                raise BadInput(f"{source}, line {number} isn't JSON. The format is one JSON object a line.") from None
            if _remote(source):
                raise BadInput(f"The download of {source} was cut short. Try again.") from None
            say(f"{source} ends in half a line, which was left out.")
        else:
            yield _checked(fields, f"{source}, line {number}")


def _checked(line: Any, where: str) -> Published:
    if not isinstance(line, dict) or line.get("exp") not in (1, 2):
        raise BadInput(f"{where} isn't in the study's format: it needs exp, 1 or 2.")
    fixed, line = line["exp"] == 1, dict.fromkeys(_USAGE) | line
    allowed: dict[str, Any] = {"seed": range(FIRST_DEALT_SEED), "ans": (*TASK.about.choices, None)}
    if fixed:
        allowed |= {"k": range(65), "i": range(60), "cond": DESIGN.conditions if line.get("k") else ("none",)}
    else:
        allowed |= {"t": range(24), "cond": DESIGN.loop_conditions}
    kinds: dict[str, Any] = dict.fromkeys(allowed, int) | _TEXTS | dict.fromkeys(_USAGE, int | float | None)
    for name, kind in kinds.items():
        if name not in line or not isinstance(line[name], kind) or isinstance(line[name], bool):
            raise BadInput(f"{where}: {name} must be given, and of the type {getattr(kind, '__name__', kind)}.")
        if name in allowed and line[name] not in allowed[name]:
            raise BadInput(f"{where}: the study has no {name} {line[name]!r} in this place.")
    experiment, k, trial = ("fixed", line["k"], line["i"]) if fixed else ("loop", None, line["t"])
    usage = Usage(*map(line.get, _USAGE))
    reply = Reply("ok" if line["ans"] else "unreadable", line["raw"], usage=usage, answer=line["ans"])
    return Published(where, Slot(experiment, line["seed"], line["cond"], k, trial), reply, line)

"""Reads the published study's reply files."""

import json
import urllib.request
from collections.abc import Iterator
from http.client import HTTPException, IncompleteRead
from pathlib import Path
from typing import Any, NamedTuple

from ..common.calls import Slot, Usage
from ..common.designs import DESIGNS
from ..common.notices import say
from ..errors import BadInput
from ..routing import FIRST_DEALT_SEED, Routing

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
_FIELDS = {"model": str, "seed": int, "cond": str, "region": str, "gold": str}


class Published(NamedTuple):
    where: str  # the file and line, for messages
    model: str
    slot: Slot
    raw: str | None
    answer: str | None
    usage: Usage
    claims: dict[str, Any]  # what the line says that its seed can confirm


def fetch(source: str, timeout: float) -> str:
    """The whole text of a file or an address."""
    try:
        with urllib.request.urlopen(source, timeout=timeout) if _remote(source) else Path(source).open("rb") as file:
            data = file.read(MOST_BYTES + 1)
            if len(data) > MOST_BYTES:
                raise BadInput(f"it is over {MOST_BYTES // 10**6} MB")
            file.read()  # only a read to the end notices that fewer bytes came than were announced
        return str(data.decode(json.detect_encoding(data)))
    except IncompleteRead:
        raise BadInput(f"The download of {source} was cut short. Try again.") from None
    except (OSError, ValueError, HTTPException) as error:
        raise BadInput(f"Can't read {source}: {getattr(error, 'strerror', None) or error}.") from None


def _remote(source: str) -> bool:
    return source.startswith(("http://", "https://", "file://"))


def read_replies(source: str, timeout: float) -> Iterator[Published]:
    content = fetch(source, timeout)
    lines = content.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    any_read = False
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            reply = json.loads(line)
        except ValueError:
            if any_read and number == len(lines):
                if _remote(source):
                    raise BadInput(f"The download of {source} was cut short. Try again.") from None
                say(f"{source} ends in half a line, which was left out.")
                continue
            raise BadInput(f"{source}, line {number} isn't JSON. The format is one JSON object a line.") from None
        any_read = True
        yield _checked(reply, f"{source}, line {number}")
    if not any_read:
        raise BadInput(f"{source} holds no replies.")


def _checked(reply: Any, where: str) -> Published:
    if not isinstance(reply, dict) or reply.get("exp") not in (1, 2):
        raise BadInput(f"{where} isn't in the study's format: it needs exp, 1 or 2.")
    fixed = reply["exp"] == 1
    for name, kind in (_FIELDS | ({"k": int, "i": int} if fixed else {"t": int})).items():
        if type(reply.get(name)) is not kind:
            raise BadInput(f"{where}: {name} must be {'text' if kind is str else 'a whole number'}.")
    for name in ("raw", "ans"):
        if not isinstance(reply.get(name, 0), str | None):
            raise BadInput(f"{where}: {name} must be text or null.")
    for name in ("in", "out", "usd"):
        if not isinstance(reply.get(name), int | float | None):
            raise BadInput(f"{where}: {name} must be a number.")
    allowed: dict[str, Any] = {"seed": range(FIRST_DEALT_SEED), "ans": (*TASK.about.choices, None)}
    if fixed:
        allowed |= {"k": range(65), "i": range(60), "cond": DESIGN.conditions if reply["k"] else ("none",)}
    else:
        allowed |= {"t": range(24), "cond": DESIGN.loop_conditions}
    for name, values in allowed.items():
        if reply[name] not in values:
            raise BadInput(f"{where}: the study has no {name} {reply[name]!r} in this place.")
    return Published(
        where=where,
        model=reply["model"],
        slot=Slot("fixed" if fixed else "loop", reply["seed"], reply["cond"], *_k_and_trial(reply)),
        raw=reply["raw"],
        answer=reply["ans"],
        usage=Usage(reply.get("in"), reply.get("out"), reply.get("usd")),
        claims={name: reply[name] for name in ("region", "gold", "correct", "follows") if name in reply},
    )


def _k_and_trial(reply: dict[str, Any]) -> tuple[int | None, int]:
    return (reply["k"], reply["i"]) if reply["exp"] == 1 else (None, reply["t"])

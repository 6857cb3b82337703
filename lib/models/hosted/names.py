"""A reply that is held to a list of names, as the JSON schema that all three formats take."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from ...schema.calls import Reply

# A server that only half obeys may think first, or fence the object; one that pads it may be cut off before the brace.
_HELD = re.compile(r'\{\s*"answer"\s*:\s*("(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*")[\s}`]*$')


def schema(names: Sequence[str]) -> dict[str, Any]:
    answer = {"type": "string", "enum": list(names)}
    return {"type": "object", "properties": {"answer": answer}, "required": ["answer"], "additionalProperties": False}


@lru_cache(maxsize=64)
def room(names: tuple[str, ...]) -> int:
    """Tokens for the longest, even if it is escaped and written a character at a time."""
    return max(len(json.dumps({"answer": name}, indent=4)) for name in names)


def decoded(reply: Reply, names: Sequence[str]) -> Reply:
    """With the plain name as its output. Any other reply stays as it came, since a server may ignore the schema."""
    if reply.status == "refused" or not (found := _HELD.search(reply.output)):
        return reply
    said = json.loads(found[1])
    # Claude may change a name's capitals.
    meant = [said] if said in names else [name for name in names if name.casefold() == said.casefold()]
    return replace(reply, status="ok", output=meant[0]) if len(meant) == 1 else reply

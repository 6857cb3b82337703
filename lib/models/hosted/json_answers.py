"""This module restricts a reply to the allowed answers, by asking for `{"answer": NAME}` under a JSON schema.

It is used for the second ask: when a reply names no answer, the model is asked once more for the name alone.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from ...schema.calls import Reply

_JSON_STRING = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"'
# A server that only half obeys the schema may think first, or put the object in a code fence. One that pads the object
# with white space may reach its token limit before the closing brace.
_ANSWER_OBJECT = re.compile(r'\{\s*"answer"\s*:\s*(' + _JSON_STRING + r")[\s}`]*$")


def answer_schema(names: Sequence[str]) -> dict[str, Any]:
    """Return the JSON schema of an object whose one property, "answer", is one of these names."""
    answer = {"type": "string", "enum": list(names)}
    return {"type": "object", "properties": {"answer": answer}, "required": ["answer"], "additionalProperties": False}


@lru_cache(maxsize=64)
def max_answer_tokens(names: tuple[str, ...]) -> int:
    """Return enough tokens for any of these answers as JSON, even if each character is escaped and is a token."""
    return max(len(json.dumps({"answer": name}, indent=4)) for name in names)


def decode_answer(reply: Reply, names: Sequence[str]) -> Reply:
    """Replace a reply's JSON with the name in it. Any other reply is unchanged, since a server may ignore a schema."""
    if reply.status == "refused":
        return reply
    match = _ANSWER_OBJECT.search(reply.output)
    if not match:
        return reply
    written = json.loads(match[1])
    if written in names:
        return replace(reply, status="ok", output=written)
    # Claude may change a name's capitals.
    same_letters = [name for name in names if name.casefold() == written.casefold()]
    if len(same_letters) == 1:
        return replace(reply, status="ok", output=same_letters[0])
    return reply

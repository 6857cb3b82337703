"""This module restricts a reply to the allowed answers, by asking for `{"answer": CHOICE}` under a JSON schema.

It is used for the second ask: when a reply names no answer, the model is asked once more for the answer alone.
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


def answer_schema(choices: Sequence[str]) -> dict[str, Any]:
    """Return the JSON schema of an object whose one property, "answer", is one of these choices."""
    answer = {"type": "string", "enum": list(choices)}
    return {"type": "object", "properties": {"answer": answer}, "required": ["answer"], "additionalProperties": False}


@lru_cache(maxsize=64)
def max_answer_tokens(choices: tuple[str, ...]) -> int:
    """Return enough tokens for any of these answers as JSON, even if each character is escaped and is a token."""
    return max(len(json.dumps({"answer": choice}, indent=4)) for choice in choices)


def decode_answer(reply: Reply, choices: Sequence[str]) -> Reply:
    """Replace a reply's JSON with the answer in it. Any other reply is unchanged, as a server may ignore a schema."""
    if reply.status == "refused":
        return reply
    match = _ANSWER_OBJECT.search(reply.output)
    if not match:
        return reply
    written = json.loads(match[1])
    if written in choices:
        return replace(reply, status="ok", output=written)
    # Claude may change an answer's capitals.
    same_letters = [choice for choice in choices if choice.casefold() == written.casefold()]
    if len(same_letters) == 1:
        return replace(reply, status="ok", output=same_letters[0])
    return reply

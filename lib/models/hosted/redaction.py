"""This module keeps API keys out of saved settings and error messages. Users put keys in URLs and headers too."""

import json
import re
from collections.abc import Mapping
from typing import Any

from ...conversions import digest
from ...redaction import REDACTED, redact
from .settings import CLIENT_OPTIONS, without

_SHORTEST_KEY = 8  # a shorter key is a placeholder, which may also be an ordinary word
# This matches 16 or more letters and digits with a digit among them, or a UUID.
_RANDOM_TEXT = re.compile(r"(?=[a-zA-Z]*\d)[a-zA-Z\d]{16,}|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}")
_SECRET_NAME = r"[\w-]*(?:key|token|secret|password|auth|authorization)"
# This matches a value under such a name, in a query string (group 1 is "?key=") or in JSON (group 2 is '"key": "').
_NAMED_SECRET = re.compile(rf'([?&]{_SECRET_NAME}=)[^&"\s\\]+|("{_SECRET_NAME}": ")(?:[^"\\]|\\.)+', re.IGNORECASE)
_URL = re.compile(r"(?P<scheme>\w+://)(?:[^/?]*@)?(?P<host>[^/?]*)(?P<rest>.*)")


def redact_possible_keys(text: str, key: str) -> str:
    """Hide the API key, and anything else that might be a secret, in a URL, a header or an error message.

    This hides more than `redact` does, so it must not be used on prompts or replies. Random-looking text might be a key
    or might name a deployment. It is replaced by a short hash, so that two deployments can still be told apart.
    """
    if len(key) >= _SHORTEST_KEY:
        text = text.replace(key, REDACTED)
    text = _NAMED_SECRET.sub(rf"\1\2{REDACTED}", text)
    return _RANDOM_TEXT.sub(lambda match: f"[hidden-{digest(match[0], 6)}]", text)


def settings_to_save(settings: Mapping[str, Any], key: str) -> dict[str, Any]:
    """Return the settings without their secrets. The result stays the same when the user changes the API key."""
    saved = {}
    for name, value in without(settings, CLIENT_OPTIONS).items():
        saved[name] = redact({name: value})[name]  # as a dict, because the name can show that the value is secret
        if name.endswith("headers"):
            saved[name] = json.loads(redact_possible_keys(json.dumps(saved[name]), key))
    if url := _URL.fullmatch(saved.get("base_url", "")):
        # Rebuilding the URL from these groups drops any "user:password@".
        saved["base_url"] = url["scheme"] + url["host"] + redact_possible_keys(url["rest"], key)
    return saved

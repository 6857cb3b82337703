"""This module redacts secrets such as API keys. Everything that is saved, shown or exported passes through it.

A secret is recognised in three ways:

- It is the value of an environment variable with a name such as `OPENAI_API_KEY`.
- It has the shape of a known kind of key, such as `sk-...`.
- It stands where a secret usually does, such as after `api_key=` or in the user part of a URL.

Ordinary words and numbers are never redacted, because a dummy key such as "none" may also be one of a task's answers.
"""

import json
import os
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import quote, quote_plus

REDACTED = "[hidden]"

_MIN_TEXT_LENGTH = 6  # a shorter text is too short to hold a secret
_MIN_SECRET_LENGTH = 8  # a shorter value would be found by chance in other texts

_SECRET_NAME = (
    r"(?:(?:api|access|secret|private|subscription|account)_?|-)key|token|secret|passw(?:or)?d|credentials?"
    "|authorization|auth|cookie|signature"
)
_SECRET_FIELD = re.compile(rf"(?:{_SECRET_NAME})$", re.IGNORECASE)
_SECRET_VARIABLE = re.compile(r"(KEY|TOKEN|SECRET|PASS|PASSW(OR)?D|CREDENTIAL|AUTH|_PAT)S?(?![A-Z])", re.IGNORECASE)
# A variable such as API_KEY_FILE says where a secret is kept, and isn't one itself.
_LOCATION_VARIABLE = re.compile(r"_(FILE|PATH|DIR|SOCK|URL|NAME)$", re.IGNORECASE)
# This matches a very short text, a short text without digits, or a number.
_ORDINARY_VALUE = re.compile(r".{0,5}|\D{0,15}|[-+.\deE]{0,24}")
_VALUE = r"[^\s\"'\\,;&<>(){}\[\]]+"  # it stops at quotes and escapes, so that redacted JSON is still valid
_WHOLE_FIELD_VALUE = re.compile(r"(?i)(?:(?:bearer|basic|token) )?(?P<value>\S+)")

# Keys of model providers and of other tools begin with these prefixes.
_MODEL_KEYS = ("sk-", "sk_", "gsk_", "hf_", "xai-", "pplx-", "nvapi-", "r8_", "fw_", "tgp_", "AIza", "AKIA", "ya29.")
_TOOL_KEYS = ("lsv2_", "tvly-", "pcsk_", "m0-", "ghp_", "gho_", "ghs_", "github_pat_", "glpat-", "xoxb-", "xoxp-")
_KEY_PREFIXES = (*_MODEL_KEYS, *_TOOL_KEYS, "eyJ")  # "eyJ" begins a JSON web token

# Each pattern finds a place where secrets stand. It is tried only on a text that contains one of its hints, which is a
# much faster check. A group named "always" is always redacted, and one named "value" only if it isn't ordinary.
_HINTS_AND_PATTERNS = [
    # https://user:password@host
    (("://",), r"(?<=://)(?P<always>[^\s/\"'\\?#]+)(?=@)"),
    # ?key=...
    (("://", "?"), rf"[?&](?:key|sig|code|pass|pwd)=(?P<value>{_VALUE})"),
    # a long token in any parameter of a URL
    (("://",), r"(?a)[?&][\w.-]+=(?P<value>(?=[\w%-]*\d)[\w%-]{24,})"),
    # Bearer ...
    (("bearer ", "basic "), r"(?i)\b(?:bearer|basic) (?P<value>(?=[a-z]*[\d_=-])[\w.~+/=-]{16,})"),
    # api_key=..., or "password": "...". The lookahead only makes the search faster.
    (
        ("key", "token", "secret", "passw", "credential", "auth", "cookie", "signature"),
        rf"(?ai)(?=[-acpst][aekioupcr])(?:{_SECRET_NAME})"
        rf"\\*[\"']?(?:: ?| ?= ?|%3D)b?\\*[\"']?(?:(?:bearer|basic|token) )?(?P<value>{_VALUE})",
    ),
]
_SECRET_POSITIONS = [(hints, re.compile(pattern)) for hints, pattern in _HINTS_AND_PATTERNS]
_KEY_SHAPE = re.compile(
    # A known prefix starts a word, or follows an escape such as \n or %3D.
    rf"(?a)(?:(?<![^\W_])|(?<=\\[nrt])|(?<=%[0-9A-F]{{2}}))(?:{'|'.join(map(re.escape, _KEY_PREFIXES))})"
    # At least 16 characters follow, with a digit or a capital inside, which sets a key apart from hyphenated words.
    r"(?=[\w.-]{0,64}?(?:\d[^\W_]|[^\W_][A-Z]))[\w-][\w.-]{14,}[\w-]"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----[^\"'-]*"
)

_known_secrets: tuple[str, ...] = ()  # every spelling of every secret seen so far, longest first
_scanned_environment: dict[Any, Any] = {}  # the environment as it was when it was last searched for secrets


def redact(value: Any) -> Any:
    """Return a text or a JSON-like value with each secret replaced by "[hidden]".

    If it holds no secret, the same object is returned.
    """
    _register_environment_secrets()
    return _redact_value(value)


def register_secret(value: str) -> None:
    """Redact this value from now on, wherever it appears, even if it is escaped for JSON or for a URL."""
    global _known_secrets
    if len(value) < _MIN_SECRET_LENGTH or _is_ordinary(value) or value in _known_secrets:
        return
    escaped = json.dumps(value)[1:-1]
    spellings = {value, escaped, escaped.replace("/", "\\/"), json.dumps(escaped)[1:-1], repr(value)[1:-1]}
    spellings |= {quote(value), quote(value, safe=""), quote_plus(value)}
    _known_secrets = tuple(sorted({*_known_secrets, *spellings}, key=len, reverse=True))


def _register_environment_secrets() -> None:
    global _scanned_environment
    # The undecoded environment is compared, because decoding all of it would take longer than the redaction does.
    undecoded = getattr(os.environ, "_data", os.environ)
    if undecoded == _scanned_environment:
        return
    _scanned_environment = dict(undecoded)
    for name, value in os.environ.items():
        if _SECRET_VARIABLE.search(name) and not _LOCATION_VARIABLE.search(name):
            register_secret(value.strip())


def _is_ordinary(value: str) -> bool:
    """Return whether this looks like a word or a number, and so is no secret."""
    return not value.isascii() or _ORDINARY_VALUE.fullmatch(value) is not None


def _redact_value(value: Any, field_name: object = None) -> Any:
    """Redact a value and all that it contains. `field_name` is the dict key under which the value stands."""
    if isinstance(value, str):
        if len(value) < _MIN_TEXT_LENGTH:
            return value
        redacted = _redact_text(value, field_name if isinstance(field_name, str) else "", _known_secrets)
        return value if redacted == value else redacted
    if isinstance(value, list | tuple):
        items = [_redact_value(item, field_name) for item in value]
        if all(new is old for new, old in zip(items, value, strict=True)):
            return value
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, Mapping):
        pairs = [(_redact_value(key), _redact_value(item, key)) for key, item in value.items()]
        unchanged = all(new[0] is old[0] and new[1] is old[1] for new, old in zip(pairs, value.items(), strict=True))
        return value if unchanged else dict(pairs)
    return value


@lru_cache(maxsize=1024)  # the same system text, names and memories come again and again
def _redact_text(text: str, field_name: str, known_secrets: tuple[str, ...]) -> str:
    if _SECRET_FIELD.search(field_name) and (match := _WHOLE_FIELD_VALUE.fullmatch(text)):
        text = _redact_match(match)
    for secret in known_secrets:
        text = text.replace(secret, REDACTED)
    if any(prefix in text for prefix in (*_KEY_PREFIXES, "PRIVATE KEY")):
        text = _KEY_SHAPE.sub(REDACTED, text)
    lower_case = text.lower()
    for hints, pattern in _SECRET_POSITIONS:
        if any(hint in lower_case for hint in hints):
            text = pattern.sub(_redact_match, text)
    return text


def _redact_match(match: re.Match[str]) -> str:
    """Return the matched text with its one group, which is the secret, replaced."""
    if match.lastgroup == "value" and _is_ordinary(match[1]):
        return match[0]
    return match.string[match.start() : match.start(1)] + REDACTED

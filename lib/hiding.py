"""The one rule for secrets: whatever is saved, shown or exported passes through `hidden`.

A secret is known by where it is kept (the environment), by its shape (`sk-...`), or by the name that it stands under
(`api_key=...`, a header, a URL's user part). Plain words and numbers never are: a dummy key may also be a category.
"""

import json
import os
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import quote, quote_plus

HIDDEN = "[hidden]"

_NAME = r"(?:(?:api|access|secret|private|subscription|account)_?|-)key|token|secret|passw(?:or)?d|credentials?"
_NAME += "|authorization|auth|cookie|signature"
_FIELD = re.compile(rf"(?:{_NAME})$", re.IGNORECASE)
_VARIABLE = re.compile(r"(KEY|TOKEN|SECRET|PASS|PASSW(OR)?D|CREDENTIAL|AUTH|_PAT)S?(?![A-Z])", re.IGNORECASE)
_POINTER = re.compile(r"_(FILE|PATH|DIR|SOCK|URL|NAME)$", re.IGNORECASE)  # says where a secret is, and holds none
_ORDINARY = re.compile(r".{0,5}|\D{0,15}|[-+.\deE]{0,24}")
_VALUE = r"[^\s\"'\\,;&<>(){}\[\]]+"  # stops at quotes and escapes, so that JSON stays JSON
_MODEL_KEYS = ("sk-", "sk_", "gsk_", "hf_", "xai-", "pplx-", "nvapi-", "r8_", "fw_", "tgp_", "AIza", "AKIA", "ya29.")
_TOOL_KEYS = ("lsv2_", "tvly-", "pcsk_", "m0-", "ghp_", "gho_", "ghs_", "github_pat_", "glpat-", "xoxb-", "xoxp-")
_PREFIXES = (*_MODEL_KEYS, *_TOOL_KEYS, "eyJ")  # the last begins a JSON web token
# Each has the texts of which one must be there, since a search for those is far quicker than the pattern.
_PLACES = [
    (("://",), r"(?<=://)(?P<always>[^\s/\"'\\?#]+)(?=@)"),
    (("://", "?"), rf"[?&](?:key|sig|code|pass|pwd)=(?P<value>{_VALUE})"),
    (("://",), r"(?a)[?&][\w.-]+=(?P<value>(?=[\w%-]*\d)[\w%-]{24,})"),
    (("bearer ", "basic "), r"(?i)\b(?:bearer|basic) (?P<value>(?=[a-z]*[\d_=-])[\w.~+/=-]{16,})"),
    (
        ("key", "token", "secret", "passw", "credential", "auth", "cookie", "signature"),
        rf"(?ai)(?=[-acpst][aekioupcr])(?:{_NAME})"
        rf"\\*[\"']?(?:: ?| ?= ?|%3D)b?\\*[\"']?(?:(?:bearer|basic|token) )?(?P<value>{_VALUE})",
    ),
]
_RULES = [(hints, re.compile(pattern)) for hints, pattern in _PLACES]
_SHAPED = re.compile(
    rf"(?a)(?:(?<![^\W_])|(?<=\\[nrt])|(?<=%[0-9A-F]{{2}}))(?:{'|'.join(map(re.escape, _PREFIXES))})"
    r"(?=[\w.-]{0,64}?(?:\d[^\W_]|[^\W_][A-Z]))[\w-][\w.-]{14,}[\w-]"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----[^\"'-]*"
)

_known: tuple[str, ...] = ()  # in each of their spellings, longest first; a key that was replaced stays one
_environment: dict[Any, Any] = {}  # as it was when last searched


def hidden(value: Any) -> Any:
    """A text or a JSON-like value with its secrets replaced. A value that holds none is returned itself."""
    global _environment
    # Decoding the whole environment would take longer than all the rest.
    if (raw := getattr(os.environ, "_data", os.environ)) != _environment:
        _environment = dict(raw)
        for name, held in os.environ.items():
            if _VARIABLE.search(name) and not _POINTER.search(name):
                keep_secret(held.strip())
    return _hidden(value)


def keep_secret(value: str) -> None:
    """From now on it is hidden wherever it stands, escaped for JSON or a URL too."""
    global _known
    if len(value) >= 8 and value.isascii() and not _ORDINARY.fullmatch(value) and value not in _known:
        escaped = json.dumps(value)[1:-1]
        forms = {value, escaped, escaped.replace("/", "\\/"), json.dumps(escaped)[1:-1], repr(value)[1:-1]}
        forms |= {quote(value), quote(value, safe=""), quote_plus(value)}
        _known = tuple(sorted({*_known, *forms}, key=len, reverse=True))


def _hidden(value: Any, name: Any = None) -> Any:
    if isinstance(value, str):
        if len(value) < 6:
            return value
        safe = _in_text(value, name if isinstance(name, str) else "", _known)
        return value if safe == value else safe
    if isinstance(value, list | tuple):
        items = [_hidden(item, name) for item in value]
        same = all(new is old for new, old in zip(items, value, strict=True))
        return value if same else items if isinstance(value, list) else tuple(items)
    if isinstance(value, Mapping):
        pairs = [(_hidden(key), _hidden(item, key)) for key, item in value.items()]
        same = all(new[0] is old[0] and new[1] is old[1] for new, old in zip(pairs, value.items(), strict=True))
        return value if same else dict(pairs)
    return value


@lru_cache(maxsize=1024)  # the same system text, names and memories come again and again
def _in_text(text: str, name: str, known: tuple[str, ...]) -> str:
    if _FIELD.search(name) and (found := re.fullmatch(r"(?i)(?:(?:bearer|basic|token) )?(?P<value>\S+)", text)):
        text = _without_value(found)
    for form in known:
        text = text.replace(form, HIDDEN)
    if any(prefix in text for prefix in (*_PREFIXES, "PRIVATE KEY")):
        text = _SHAPED.sub(HIDDEN, text)
    lower = text.lower()
    for hints, pattern in _RULES:
        if any(hint in lower for hint in hints):
            text = pattern.sub(_without_value, text)
    return text


def _without_value(found: re.Match[str]) -> str:
    value = found[1]
    if found.lastgroup == "value" and (not value.isascii() or _ORDINARY.fullmatch(value)):
        return found[0]
    return found.string[found.start() : found.start(1)] + HIDDEN

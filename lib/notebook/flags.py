"""This module rewrites the command-line flags in a message as the labels of widgets, or else as Python keywords."""

import json
import re
from collections.abc import Mapping
from inspect import signature

from ..models.base import ModelOptions
from ..studies.study import Study
from .buttons import quoted

# Only our own flags are rewritten. A message may also quote the flags of a server, such as vLLM's.
_OUR_KEYWORDS = {name for function in (Study, Study.run, ModelOptions) for name in signature(function).parameters}
_SWITCHES = {name for name, parameter in signature(Study.run).parameters.items() if parameter.default is False}

_WORD_END = r"(?=[.,;)]*(?:\s|$))"
# This matches "--set a=1 --set b=2".
_SETTINGS = re.compile(rf"--set \w+=\S+?(?: --set \w+=\S+?)*(?! --set){_WORD_END}")
# This matches "--timeout" and "--override pilot".
_FLAG = re.compile(r"(?<![\w-])--(override [a-z-]+|[a-z-]+)")
# This matches "cap=" with no value, and the start of "encoding='cp1251'" outside the brackets of a call.
# The group "has_value" captures no text. It only records that the second form matched.
_KEYWORD = re.compile(rf"(?<![\w-])([a-z_]+)=(?:{_WORD_END}|(?P<has_value>)(?=')(?![^(]*\)))")
# This matches a flag and, if one of these kinds of value follows, its value: "--readout exact".
_FLAG_AND_VALUE = re.compile(
    rf"(?<![\w-])--([a-z-]+)(?: ((?<=override )[a-z-]+|exact|sample|http\S+?|IN,OUT\S*?){_WORD_END})?"
)
_FLAG_IN_BRACKETS = re.compile(r" \(--[a-z -]+\)")
_SENTENCE_STARTING_WITH_OR = re.compile(r"(?<=\.) Or\b[^.\n]*\.")


def with_widget_labels(message: str, labels: Mapping[str, str]) -> str:
    """Return the message with both `--base-url` and `base_url=` replaced by the label of the widget `base_url`.

    Advice that the screen doesn't offer is left out where the message reads well without it: a flag in brackets, or
    a whole sentence that begins with "Or". Any other flag without a widget becomes a Python keyword.
    """

    def as_label(option: re.Match[str]) -> str:
        key = re.sub(r"[ -]", "_", option[1])
        if key not in labels:
            return option[0]
        if option.lastgroup == "has_value":
            return f"{quoted(labels[key])} "
        return quoted(labels[key])

    def drop_unless_offered(sentence: re.Match[str]) -> str:
        still_names_an_option = _FLAG.search(sentence[0]) or _KEYWORD.search(sentence[0])
        return "" if still_names_an_option else sentence[0]

    if "settings" in labels:
        message = _SETTINGS.sub(lambda flags: f"--settings {_settings_as_json(flags[0])}", message)
    message = _FLAG.sub(as_label, message)
    message = _KEYWORD.sub(as_label, message)
    message = _SENTENCE_STARTING_WITH_OR.sub(drop_unless_offered, message)
    message = _FLAG_IN_BRACKETS.sub("", message)
    return without_flags(message)


def without_flags(message: str) -> str:
    """Return the message as it applies in Python. For example, `--override pilot` becomes `override="pilot"`."""
    message = _SETTINGS.sub(lambda flags: f"settings={_settings_as_json(flags[0])}", message)
    return _FLAG_AND_VALUE.sub(_as_keyword, message)


def _as_keyword(flag: re.Match[str]) -> str:
    name = flag[1].replace("-", "_")
    value = flag[2]
    if name not in _OUR_KEYWORDS:
        return flag[0]
    if not value:
        return f"{name}=True" if name in _SWITCHES else f"{name}="
    return f"{name}=({value})" if "," in value else f'{name}="{value}"'


def _settings_as_json(flags: str) -> str:
    return json.dumps(dict(re.findall(r"--set (\w+)=(\S+)", flags)))

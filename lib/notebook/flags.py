"""Messages name the command line's flags. In a notebook, each becomes a control on screen, or else a keyword."""

import json
import re
from collections.abc import Mapping
from inspect import signature

from ..models.base import Options
from ..studies.study import Study

# A message may also quote a server, whose flags are its own.
_OURS = {name for taker in (Study, Study.run, Options) for name in signature(taker).parameters}
_SWITCHES = {name for name, parameter in signature(Study.run).parameters.items() if parameter.default is False}
_END = r"(?=[.,;)]*(?:\s|$))"
_SETTINGS = re.compile(rf"--set \w+=\S+?(?: --set \w+=\S+?)*(?! --set){_END}")
_FLAG = re.compile(r"(?<![\w-])--(override [a-z-]+|[a-z-]+)")
# With no value, or with a quoted one outside a call's brackets.
_KEYWORD = re.compile(rf"(?<![\w-])([a-z_]+)=(?:{_END}|(?P<valued>)(?=')(?![^(]*\)))")
_VALUED_FLAG = re.compile(rf"(?<![\w-])--([a-z-]+)(?: ((?<=override )[a-z-]+|exact|sample|http\S+?|IN,OUT\S*?){_END})?")
_ASIDE = re.compile(r" \(--[a-z -]+\)")
_ALTERNATIVE = re.compile(r"(?<=\.) Or\b[^.\n]*\.")


def with_controls(message: str, labels: Mapping[str, str]) -> str:
    """`--base-url` and `base_url=` both become the label of the control named base_url.

    Where there is no such control, an aside in brackets is left out, as is a sentence that begins with "Or".
    """

    def label(option: re.Match[str]) -> str:
        name = re.sub(r"[ -]", "_", option[1])
        if name not in labels:
            return option[0]
        return f"“{labels[name]}” " if option.lastgroup == "valued" else f"“{labels[name]}”"

    def if_offered(advice: re.Match[str]) -> str:
        return "" if _FLAG.search(advice[0]) or _KEYWORD.search(advice[0]) else advice[0]

    if "settings" in labels:
        message = _SETTINGS.sub(lambda flags: f"--settings {_as_json(flags[0])}", message)
    message = _KEYWORD.sub(label, _FLAG.sub(label, message))
    return without_flags(_ASIDE.sub("", _ALTERNATIVE.sub(if_offered, message)))


def without_flags(message: str) -> str:
    """The message as it applies in Python: `--override pilot` becomes `override="pilot"`."""
    message = _SETTINGS.sub(lambda flags: f"settings={_as_json(flags[0])}", message)
    return _VALUED_FLAG.sub(_as_keyword, message)


def _as_keyword(flag: re.Match[str]) -> str:
    name, value = flag[1].replace("-", "_"), flag[2]
    if name not in _OURS:
        return flag[0]
    if not value:
        return f"{name}=True" if name in _SWITCHES else f"{name}="
    return f"{name}=({value})" if "," in value else f'{name}="{value}"'


def _as_json(flags: str) -> str:
    return json.dumps(dict(re.findall(r"--set (\w+)=(\S+)", flags)))

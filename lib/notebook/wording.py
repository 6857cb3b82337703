"""The one place where a message about a flag or an argument becomes one about a control."""

import re
from collections.abc import Mapping

_SETTING = re.compile(r"--set (\w+)=(\S+?)(?=[.,;]?(?:\s|$))")
_OPTION = re.compile(r"(?<![\w-])(?:--(override [a-z-]+|[a-z-]+)|([a-z_]+)=(?=[.,;]?(?:\s|$)))")


def naming_controls(message: str, labels: Mapping[str, str]) -> str:
    """`--base-url` and `base_url=` both become the label of the control named base_url, if there is one."""

    def label(option: re.Match[str]) -> str:
        name = re.sub(r"[ -]", "_", option[1] or option[2])
        return f"“{labels[name]}”" if name in labels else option[0]

    if "settings" in labels:
        message = _SETTING.sub(r'--settings {"\1": "\2"}', message)
    return _OPTION.sub(label, message)

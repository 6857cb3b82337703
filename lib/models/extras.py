"""Optional dependencies."""

from importlib import import_module
from typing import Any

from ..errors import BadInput

_PACKAGES = {"local": "torch transformers accelerate psutil"}


def require(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError:
        raise BadInput(
            f"This needs {module}, which isn't installed. Run: pip install {_PACKAGES.get(extra, module)} "
            f"(or install the project with its extra, rewardflip[{extra}])."
        ) from None

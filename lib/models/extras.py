"""This module imports optional dependencies, and says how to install one that is missing."""

from importlib import import_module
from types import ModuleType

from ..errors import BadInput

_PACKAGES_OF_EXTRA = {"local": "torch transformers accelerate psutil"}  # any other extra is the one package


def require(module: str, extra: str) -> ModuleType:
    """Import and return a module that the project's extra named `extra` installs."""
    try:
        return import_module(module)
    except ModuleNotFoundError:
        raise BadInput(
            f"This model needs {module}, which isn't installed. Run: pip install "
            f"{_PACKAGES_OF_EXTRA.get(extra, module)} (or install this project as rewardflip[{extra}])."
        ) from None

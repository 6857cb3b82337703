"""Reads a key from where the user keeps it."""

import os
import sys
from importlib import import_module

from ..errors import BadInput
from ..hiding import keep_secret


def secret(name: str) -> str | None:
    """From the environment, else from Colab's secrets."""
    value = os.environ.get(name, "").strip()
    if not value and "google.colab" in sys.modules:
        try:
            value = import_module("google.colab.userdata").get(name).strip()
        except Exception:  # its errors share no narrower base
            return None
    if not (value.isascii() and value.isprintable()):
        raise BadInput(f"{name} holds a character that no key has. Paste it again.")
    keep_secret(value)
    return value or None

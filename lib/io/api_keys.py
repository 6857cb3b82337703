"""This module reads API keys from where the user keeps them."""

import os
import sys
from importlib import import_module

from ..errors import BadInput
from ..redaction import register_secret


def read_api_key(name: str) -> str | None:
    """Return the key in the environment variable or the Colab secret called `name`, or None if there is none.

    From then on, the key is redacted in all output.
    """
    value = os.environ.get(name, "").strip()
    if not value and "google.colab" in sys.modules:
        try:
            value = import_module("google.colab.userdata").get(name).strip()
        except Exception:  # Colab's errors for a missing or blocked secret share no narrower base class
            return None
    if not (value.isascii() and value.isprintable()):
        raise BadInput(
            f"{name} holds a character that can't be part of an API key, such as a line break. Paste the key again."
        )
    register_secret(value)
    return value or None

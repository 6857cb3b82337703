"""The two exceptions that end a command early are `BadInput` and `Stopped`. Their messages never show a secret."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .redaction import redact


class _UserFacingError(Exception):
    """An error whose message is written for the user. Any secret that the message quotes is redacted."""

    def __init__(self, *args: object) -> None:
        super().__init__(*redact(args))
        # A traceback also prints the errors that led to this one, so those are redacted too.
        earlier = sys.exception()
        while earlier is not None:
            redacted = redact(earlier.args)
            if redacted is not earlier.args:
                earlier.args = redacted
            earlier = earlier.__context__

    def __str__(self) -> str:
        return str(redact(super().__str__()))  # a caller may have added to the message since it was made

    def _render_traceback_(self) -> list[str]:
        """Make IPython show the message without a traceback, which would tell the user nothing more."""
        kind = "Stopped" if isinstance(self, Stopped) else "BadInput"
        return [f"{kind}: {self}"]


class BadInput(_UserFacingError, ValueError):
    """An argument or a file that the user gave can't be used. The command line exits with status 2."""


class Stopped(_UserFacingError, RuntimeError):
    """A safety check, the spending cap or the provider ended a run early. The command line exits with status 3.

    The calls made so far are saved. A store also raises this error when its file can't be written.

    Attributes:
        guard: The name of the safety check that stopped the run, if `override=` can turn that check off.
        results: The results so far, as a pandas table, so that a run without a results folder loses nothing.
    """

    guard: str | None = None
    results: Any = None


@contextmanager
def redacting_errors() -> Iterator[None]:
    """Replace an error from the user's code with a redacted `BadInput` if it quotes a secret. Let others pass."""
    try:
        yield
    except Exception as error:
        description = repr(error)
        if redact(description) != description:
            raise BadInput(description) from None
        raise


def shorten_interrupt(interrupt: KeyboardInterrupt, message: str) -> None:
    """Make a notebook show `message` in place of this interrupt's traceback."""
    interrupt.args = (message,)
    vars(interrupt)["_render_traceback_"] = lambda: [message]

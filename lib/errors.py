"""The two ways a command ends early."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .hiding import hidden


class _Explained(Exception):
    """Its message holds no secret, whatever it quotes."""

    def __init__(self, *args: object) -> None:
        super().__init__(*hidden(args))
        # A traceback also prints the errors that led to this one.
        earlier = sys.exception()
        while earlier is not None:
            if (safe := hidden(earlier.args)) is not earlier.args:
                earlier.args = safe
            earlier = earlier.__context__

    def __str__(self) -> str:
        return str(hidden(super().__str__()))  # a caller may have added to the message

    def _render_traceback_(self) -> list[str]:
        """A notebook shows the message alone: it says all there is to say."""
        return [f"{'Stopped' if isinstance(self, Stopped) else 'BadInput'}: {self}"]


class BadInput(_Explained, ValueError):
    """Something the user gave can't be used. The command line exits with 2."""


class Stopped(_Explained, RuntimeError):
    """A guard, the cap or the provider ended a run, with its work saved. The command line exits with 3."""

    guard: str | None = None  # the check that an override would pass
    results: Any = None  # the table so far, so that a run without a folder loses nothing


@contextmanager
def without_secrets() -> Iterator[None]:
    """An error from the user's own code passes unchanged, unless it quotes a secret."""
    try:
        yield
    except Exception as error:
        if hidden(words := repr(error)) != words:
            raise BadInput(words) from None
        raise


def brief_interrupt(interrupt: KeyboardInterrupt, message: str) -> None:
    """A notebook then shows this message in place of the traceback."""
    interrupt.args = (message,)
    vars(interrupt)["_render_traceback_"] = lambda: [message]

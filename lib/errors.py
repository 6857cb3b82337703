"""The two ways a command ends early."""

from typing import Any


class _Explained(Exception):
    def _render_traceback_(self) -> list[str]:
        """A notebook shows the message alone: it says all there is to say."""
        return [f"{'Stopped' if isinstance(self, Stopped) else 'BadInput'}: {self}"]


class BadInput(_Explained, ValueError):
    """Something the user gave can't be used. The command line exits with 2."""


class Stopped(_Explained, RuntimeError):
    """A guard, the cap or the provider ended a run, with its work saved. The command line exits with 3."""

    guard: str | None = None  # the check that an override would pass
    results: Any = None  # the table so far, so that a run without a folder loses nothing


def brief_interrupt(interrupt: KeyboardInterrupt, message: str) -> None:
    """A notebook then shows this message in place of the traceback."""
    interrupt.args = (message,)
    vars(interrupt)["_render_traceback_"] = lambda: [message]

"""This module prints messages and shows the progress bar.

In a terminal both go to standard error. In a notebook they are ordinary cell output.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from tqdm.auto import tqdm

from ..redaction import redact

_SCREEN_REFRESH_SECONDS = 0.2
_LOG_REFRESH_SECONDS = 30  # each refresh adds a line to a log file


class _ActiveProgress(NamedTuple):
    """The progress bar that is being shown, and the messages that have been printed since it appeared."""

    bar: "tqdm[Any]"
    printed: set[str]


_active: ContextVar[_ActiveProgress | None] = ContextVar("active_progress", default=None)
_reword: ContextVar[Callable[[str], str]] = ContextVar("reword", default=lambda message: message)


def in_notebook() -> bool:
    """Return whether this code is running in a Jupyter or Colab notebook."""
    if "IPython" not in sys.modules:
        return False
    return hasattr(sys.modules["IPython"].get_ipython(), "kernel")


def print_message(message: str) -> None:
    """Print a message for the user, with secrets redacted.

    While a progress bar is shown, each message is printed only once, because the runs of a search repeat themselves.
    """
    active = _active.get()
    if active is not None:
        if message in active.printed:
            return
        active.printed.add(message)
    reword = _reword.get()
    tqdm.write(redact(reword(message)), file=sys.stdout if in_notebook() else sys.stderr)


@contextmanager
def rewording(reword: Callable[[str], str]) -> Iterator[None]:
    """Pass every message printed inside this block through `reword`. Notebooks use it to rename command-line flags."""
    token = _reword.set(reword)
    try:
        yield
    finally:
        _reword.reset(token)


def show_status(words: str) -> None:
    """Show a short status beside the progress bar, such as what the run is waiting for. An empty text clears it."""
    active = _active.get()
    if active is None or active.bar.disable:
        return
    if words != (active.bar.postfix or ""):
        active.bar.set_postfix_str(words)


def progress_is_shown() -> bool:
    """Return whether a progress bar is being shown. If so, the code that opened it has already announced the cost."""
    return _active.get() is not None


def count_call() -> None:
    """Advance the progress bar by one call, if one is being shown."""
    active = _active.get()
    if active is not None:
        active.bar.update()


@contextmanager
def progress_bar(total: int, name: str) -> Iterator[None]:
    """Show a progress bar for `total` calls. If a bar is already being shown, count the calls on that bar."""
    outer = _active.get()
    if outer is not None:
        outer.bar.total = max(outer.bar.total or 0, outer.bar.n + total)
        yield
        return
    on_screen = in_notebook() or sys.stderr.isatty()
    with tqdm(
        total=total,
        desc=name,
        unit="call",
        smoothing=0.02,
        mininterval=_SCREEN_REFRESH_SECONDS if on_screen else _LOG_REFRESH_SECONDS,
        miniters=1,
        leave=not in_notebook(),  # a saved notebook would show a finished bar as an error when it is reopened
    ) as bar:
        token = _active.set(_ActiveProgress(bar, set()))
        try:
            yield
            bar.total = bar.n  # the total was an upper bound: loops can share calls, and a run can stop early
        finally:
            _active.reset(token)

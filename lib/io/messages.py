"""Messages and progress: on standard error in a terminal, as ordinary output in a notebook."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tqdm.auto import tqdm

from ..hiding import hidden

_bar: ContextVar[Any] = ContextVar("bar", default=None)
_reword: ContextVar[Callable[[str], str]] = ContextVar("reword", default=str)


def in_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")


def say(message: str) -> None:
    """Once for each bar, though each run of a search may have the same to say."""
    if (bar := _bar.get()) is not None:
        if message in bar.said:
            return
        bar.said.add(message)
    tqdm.write(hidden(_reword.get()(message)), file=sys.stdout if in_notebook() else sys.stderr)


@contextmanager
def rewording(reword: Callable[[str], str]) -> Iterator[None]:
    """What is said within passes through `reword`."""
    token = _reword.set(reword)
    try:
        yield
    finally:
        _reword.reset(token)


def status(words: str) -> None:
    """Beside the run's progress bar, such as what it is waiting for. An empty text clears it."""
    bar = _bar.get()
    if bar is not None and not bar.disable and words != (bar.postfix or ""):
        bar.set_postfix_str(words)


def under_way() -> bool:
    """Whether a bar is already counting: its owner has said what all the runs inside it will cost."""
    return _bar.get() is not None


def count_call() -> None:
    if (bar := _bar.get()) is not None:
        bar.update()


@contextmanager
def progress(total: int, name: str) -> Iterator[None]:
    """One bar, however many runs go on inside it."""
    if (outer := _bar.get()) is not None:
        outer.total = max(outer.total, outer.n + total)
        yield
        return
    # A log file gets a line now and then, not ten a second.
    interval = 0.2 if in_notebook() or sys.stderr.isatty() else 30
    leave = not in_notebook()  # a finished widget reopens as an error in a saved notebook
    with tqdm(
        total=total, desc=name, unit="call", smoothing=0.02, mininterval=interval, miniters=1, leave=leave
    ) as bar:
        vars(bar)["said"] = set()
        token = _bar.set(bar)
        try:
            yield
            bar.total = bar.n  # loops that stay alike share calls, and a run may stop early
        finally:
            _bar.reset(token)

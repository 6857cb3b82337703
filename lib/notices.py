"""Messages and progress: on standard error in a terminal, as ordinary output in a notebook."""

import sys
from typing import Any

from tqdm.auto import tqdm


def in_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")


def say(message: str) -> None:
    tqdm.write(message, file=sys.stdout if in_notebook() else sys.stderr)


def progress(total: int, name: str, shown: bool) -> Any:
    # A log file gets a line now and then, not ten a second.
    live = in_notebook() or sys.stderr.isatty()
    return tqdm(total=total, desc=name, unit="call", disable=not shown, smoothing=0.02, mininterval=0.5 if live else 30)

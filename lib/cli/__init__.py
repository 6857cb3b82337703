"""The command line: a thin shell around studies and reports."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence

from ..errors import BadInput, Stopped
from ..plain import gc_paused
from .arguments import parser


def main(words: Sequence[str] | None = None) -> int:
    options = vars(parser().parse_args(words))
    options |= {name: dict(options[name]) for name in ("settings", "rewards") if name in options}  # given as pairs
    for stream in (sys.stdout, sys.stderr):
        getattr(stream, "reconfigure", lambda **_: None)(errors="replace")  # a console that lacks a character
    atexit.register(gc.freeze)  # else Python ends by searching all that was imported for cycles
    try:
        with gc_paused():
            from . import commands  # only now, since it loads pandas

        command = getattr(commands, options.pop("command"))
        return int(command(**options) or 0)
    except (BadInput, Stopped) as error:
        print(f"{'Error' if isinstance(error, BadInput) else 'Stopped'}: {error}", file=sys.stderr)
        return 2 if isinstance(error, BadInput) else 3
    except KeyboardInterrupt:
        print("Interrupted. Finished calls are saved; the same command goes on from there.", file=sys.stderr)
        return 130
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0

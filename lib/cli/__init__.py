"""This package is the command line. Read `arguments` first, which lists the commands.

- `arguments` defines each command, with its help and an example.
- `flag_groups` defines the flags that several commands share.
- `value_parsers` converts the text of a flag, such as `4,8`, to a value.
- `commands` carries out each command by calling the library.

Only `commands` imports slow libraries, and it is loaded after parsing, so that --help answers at once.

Most flags are named after a keyword argument of the library, and reach it through `**options` with no further code.
"""

import atexit
import gc
import os
import sys
from collections.abc import Sequence

from ..conversions import gc_paused
from ..errors import BadInput, Stopped
from .arguments import build_parser

# Status 1 is `commands.EXIT_CHECK_FAILED`.
EXIT_BAD_INPUT = 2
EXIT_STOPPED = 3
EXIT_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command in `arguments`, which default to the process's own, and return its exit status."""
    options = vars(build_parser().parse_args(arguments))
    for name in ("settings", "rewards"):
        if name in options:  # these flags are parsed as lists of (name, value) pairs
            options[name] = dict(options[name])
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")  # some consoles can't print every character
    atexit.register(gc.freeze)  # otherwise Python's last garbage collection scans every imported library
    try:
        with gc_paused():
            from . import commands

        command = getattr(commands, options.pop("command"))
        status: int | None = command(**options)
        return 0 if status is None else status
    except BadInput as error:
        print(f"Error: {error}", file=sys.stderr)
        return EXIT_BAD_INPUT
    except Stopped as error:
        print(f"Stopped: {error}", file=sys.stderr)
        return EXIT_STOPPED
    except KeyboardInterrupt:
        print("Interrupted. Finished calls are saved. Run the same command again to go on.", file=sys.stderr)
        return EXIT_INTERRUPTED
    except BrokenPipeError:  # the output was piped to a program, such as head, that has stopped reading
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # otherwise the flush at exit fails too
        return 0

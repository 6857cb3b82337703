"""These helpers are shared by the tests of several packages."""

import json
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress

from lib.cli import main
from lib.models.simulated import Simulated

# These flags make a run of the command line as small as it can usefully be.
TINY = ["--design", "quick", "--seeds", "2", "--loop-seeds", "2", "--trials", "6"]
# These columns of the results table are the same whenever a run is repeated.
STABLE = ["experiment", "seed", "condition", "k", "trial", "system", "prompt", "reply", "answer", "score", "status"]


def metric(metrics, name, condition=None, k=None, block=None, scope="planned"):
    """Return the one row of a metrics table that has this name, condition, and memory size or block."""
    rows = metrics[(metrics.metric == name) & (metrics.scope == scope)]
    rows = rows[rows.condition.isna() if condition is None else rows.condition == condition]
    (row,) = rows[rows.k.isin([k]) if block is None else rows.block.isin([block])].itertuples()
    return row


def agent(policy, readout="exact"):
    """Return a simulated model whose answer probabilities come from the function `policy`."""
    return Simulated(f"planted:{policy.__name__}", policy, readout)


def mix(share, first, second):
    """Return a weighted average of two dicts of answer probabilities, with weight `share` on the first."""
    return {answer: share * first[answer] + (1 - share) * second[answer] for answer in first}


def cli(capsys, *arguments):
    """Run the command line in this process, and return its exit status, standard output and standard error."""
    try:
        status = main([str(argument) for argument in arguments])
    except SystemExit as exit:
        status = exit.code
    return status, *capsys.readouterr()


def saved_lines(folder):
    """Return every line of a results folder's files of calls, parsed, in the order they were written."""
    return [json.loads(line) for path in sorted(folder.glob("calls/*")) for line in path.read_text().splitlines()]


@contextmanager
def serving(command, ready, log, **options):
    """Start the server `command(port)` on a free loopback port, and yield its address once the path `ready` answers."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with log.open("w") as file, subprocess.Popen(command(str(port)), stdout=file, stderr=file, **options) as server:
        try:
            for _ in range(600):
                assert server.poll() is None, log.read_text()
                with suppress(OSError), urllib.request.urlopen(url + ready, timeout=5):
                    break
                time.sleep(0.3)
            yield url
        finally:
            server.terminate()

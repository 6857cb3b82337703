"""The command line explains itself without loading the libraries that its commands need."""

import re
import subprocess
import sys

from conftest import ROOT


def test_help_loads_no_slow_library():
    command = [sys.executable, "-X", "importtime", "-m", "lib", "run", "--help"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    loaded = set(re.findall(r"\| +([\w.]+)$", done.stderr, re.MULTILINE))
    assert "--model" in done.stdout and "lib.cli.arguments" in loaded
    assert not loaded & {"pandas", "matplotlib", "openpyxl", "torch", "lib.cli.commands"}

"""The command line explains itself, and quotes a run, without loading the libraries that it needs for neither."""

import re
import subprocess
import sys

from tests.support import ROOT


def run(*arguments):
    """What the command prints, and the modules that it loads."""
    command = [sys.executable, "-X", "importtime", "-m", "lib", "run", *arguments]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    return done.stdout, set(re.findall(r"\| +([\w.]+)$", done.stderr, re.MULTILINE))


def test_a_dry_run_loads_nothing_that_only_calls_or_figures_need(tmp_path):
    said, loaded = run("--model", "anthropic:claude-haiku-5-5", "--design", "quick", "--out", tmp_path, "--dry-run")
    assert "calls to make, about $" in said and "lib.models.hosted.vendors" in loaded
    assert not {name.partition(".")[0] for name in loaded} & {"anthropic", "matplotlib", "seaborn", "openpyxl", "torch"}


def test_help_loads_no_slow_library():
    said, loaded = run("--help")
    assert "--model" in said and "lib.cli.arguments" in loaded
    assert not loaded & {"pandas", "matplotlib", "openpyxl", "torch", "lib.cli.commands"}

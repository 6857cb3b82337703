"""Every command explains itself, and neither --help nor a dry run loads a library that it doesn't need."""

import re
import shlex
import subprocess
import sys

import pytest

from lib.cli import commands
from lib.cli.arguments import PROGRAM, build_parser
from tests.support import ROOT
from tests.support.helpers import cli


def run(*arguments):
    """Run the `run` command in a new process, and return what it prints and the modules that it loads."""
    command = [sys.executable, "-X", "importtime", "-m", "lib", "run", *arguments]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    return done.stdout, set(re.findall(r"\| +([\w.]+)$", done.stderr, re.MULTILINE))


def test_a_dry_run_loads_nothing_that_only_calls_or_figures_need(tmp_path):
    printed, loaded = run("--model", "anthropic:claude-haiku-5-5", "--design", "quick", "--out", tmp_path, "--dry-run")
    assert "calls to make, about $" in printed and "lib.models.hosted.vendors" in loaded
    assert not {name.partition(".")[0] for name in loaded} & {"anthropic", "matplotlib", "seaborn", "openpyxl", "torch"}


def test_help_loads_no_slow_library():
    printed, loaded = run("--help")
    assert "--model" in printed and "lib.cli.arguments" in loaded
    assert not loaded & {"pandas", "matplotlib", "openpyxl", "torch", "lib.cli.commands"}


def test_importing_loads_neither_torch_nor_an_sdk():
    code = "import sys, lib; print({'torch', 'openai', 'anthropic', 'ipywidgets'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "set()\n"


COMMANDS = ["run", "flip", "learn", "memories", "replay", "formats", "import", "compare", "report"]


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_examples_that_parse(command, capsys):
    status, help_text, _ = cli(capsys, command, "--help")
    examples = re.findall(rf"^  {PROGRAM} (.*)$", help_text, re.MULTILINE)
    assert status == 0 and examples
    for example in examples:
        assert hasattr(commands, build_parser().parse_args(shlex.split(example)).command)


def test_every_argument_of_every_command_has_help():
    (subparsers,) = (action for action in build_parser()._actions if action.choices)
    assert list(subparsers.choices) == COMMANDS
    for parser in subparsers.choices.values():
        assert [action.dest for action in parser._actions if not action.help] == []

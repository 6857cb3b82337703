"""This module defines the commands and their help. It imports nothing slow, so that --help answers at once."""

import argparse
import textwrap
from argparse import ArgumentParser
from typing import TypeAlias

from .. import __version__
from . import flag_groups
from .flag_groups import EMBED_HELP, FILE_TYPES, FORMAT_NAMES
from .value_parsers import parse_names

PROGRAM = "python -m lib" if __package__ == "lib.cli" else "rewardflip"  # in a checkout, or once installed
VERDICTS = ("reads_labels", "opposes_labels", "negligible", "memory_unused", "inconclusive", "invalid")
HELP_WIDTH = 78

_Commands: TypeAlias = "argparse._SubParsersAction[ArgumentParser]"

_MEMORY_FLAGS_NOTE = """\
Without these flags, the test picks the attempts itself. The defaults below
apply once you give any of them other than --format."""

_MAIN_EPILOG = f"""\
example, with a free simulated model:
  {PROGRAM} run --model ref:reader --design quick --out runs/first

For a command's own flags, run: {PROGRAM} COMMAND --help

exit status:
  0    done
  1    a check that --require or --max-drop asked for has failed
  2    the input can't be used
  3    a safety check, the spending cap or the model's provider stopped the run;
       its finished calls are saved
  130  interrupted; the finished calls are saved"""


def build_parser() -> ArgumentParser:
    """Return the parser for the whole command line."""
    parser = ArgumentParser(
        PROGRAM,
        description=textwrap.fill(
            "Test whether a model learns from the rewards in its memory of past attempts, whether that memory helps, "
            "and which memory works best.",
            HELP_WIDTH,
        ),
        epilog=_MAIN_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    _add_run(commands)
    _add_flip(commands)
    _add_learn(commands)
    _add_memories(commands)
    _add_replay(commands)
    _add_formats(commands)
    _add_import(commands)
    _add_compare(commands)
    _add_report(commands)
    return parser


def _add_command(
    commands: _Commands, name: str, *, function: str, usage: str, summary: str, description: str, examples: list[str]
) -> ArgumentParser:
    """Add a command, and return its parser.

    `function` is the name of the function in commands.py that runs it. `usage` shows only its main arguments.
    """
    example_lines = [f"  {PROGRAM} {name} {example}" for example in examples]
    heading = "example:" if len(examples) == 1 else "examples:"
    parser = commands.add_parser(
        name,
        usage=f"%(prog)s {usage} [options]",
        help=summary,
        description=textwrap.fill(description, HELP_WIDTH, break_on_hyphens=False),
        epilog="\n".join([heading, *example_lines]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,  # a flag that is added later could make a script's abbreviation ambiguous
        argument_default=argparse.SUPPRESS,  # a flag that isn't given keeps the library's default
    )
    parser.set_defaults(command=function)
    return parser


def _add_run(commands: _Commands) -> None:
    parser = _add_command(
        commands,
        "run",
        function="run_routing_task",
        usage="--model MODEL --out DIR",
        summary="test whether a model learns from rewards, on the built-in routing task",
        description="Test whether a model learns from the rewards in its memory. The model routes shop orders by a "
        "hidden rule, and sees past attempts with their reward labels. Each case is asked with true labels and with "
        "flipped ones, where successes are shown as failures and failures as successes. A model that reads the labels "
        "does worse when they are flipped.",
        examples=[
            "--model ref:reader --design quick --out runs/first",
            "--model anthropic:claude-haiku-5-5 --out runs/haiku --dry-run",
            "--model anthropic:claude-haiku-5-5 --out runs/haiku --cap 1",
        ],
    )
    flag_groups.add_model_flags(parser)
    flag_groups.add_design_flags(parser, default_design="balanced")
    flag_groups.add_memory_flags(parser, note=_MEMORY_FLAGS_NOTE)
    flag_groups.add_margin_flag(parser)


def _add_flip(commands: _Commands) -> None:
    parser = _add_command(
        commands,
        "flip",
        function="flip_test_on_file",
        usage="file --input COLUMN --model MODEL --out DIR",
        summary="test whether a model learns from rewards, on your own table or log",
        description="Test whether a model learns from the rewards in its memory, on your own data. Each case is asked "
        "with true reward labels and with flipped ones, where successes are shown as failures and failures as "
        "successes. For a table with right answers, give --answer. For a log of past outputs and their rewards, give "
        "--output and --reward.",
        examples=[
            "tickets.csv --input text --answer team --model ref:reader --out runs/table",
            "log.jsonl --input text --output reply --reward thumb --model ref:reader --out runs/log",
        ],
    )
    parser.add_argument("file", help=f"your table or log: {FILE_TYPES}")
    flag_groups.add_file_flags(parser, input_required=True)
    flag_groups.add_table_flags(parser, answer_required=False, generates_attempts=True)
    flag_groups.add_log_flags(parser, required=False)
    flag_groups.add_model_flags(parser)
    flag_groups.add_design_flags(parser, default_design="a fixed-memory test that suits your file")
    flag_groups.add_memory_flags(parser, note=_MEMORY_FLAGS_NOTE)
    flag_groups.add_margin_flag(parser)


def _add_learn(commands: _Commands) -> None:
    parser = _add_command(
        commands,
        "learn",
        function="learn_from_table",
        usage="table --input COLUMN --answer COLUMN --model MODEL --out DIR",
        summary="see whether a model improves on your table from right-or-wrong feedback",
        description="See whether a model improves as it works through your table. Its memory starts empty, and each "
        "answer is added to it, marked only as right or wrong. The report compares this with flipped rewards and with "
        "no memory.",
        examples=["tickets.csv --input text --answer team --model anthropic:claude-haiku-5-5 --out runs/learn --cap 1"],
    )
    _add_learning_flags(parser)
    flag_groups.add_memory_flags(parser)
    add = parser.add_argument_group("the size of the run").add_argument
    add("--trials", type=int, metavar="N", help="how many cases each seed answers (default: every row, up to 2,000)")
    add("--seeds", type=int, metavar="N", help="how many times to repeat it from an empty memory (default: 5)")
    flag_groups.add_margin_flag(parser)


def _add_memories(commands: _Commands) -> None:
    parser = _add_command(
        commands,
        "memories",
        function="search_memories",
        usage="table --input COLUMN --answer COLUMN --model MODEL --out DIR",
        summary="find the memory that works best on your table",
        description="Find the memory that makes a model most accurate on your table. The search compares ways to keep, "
        "pick and use past attempts, and then confirms the winner on rows that the search didn't use. It writes a "
        "one-page summary to the folder 'summary' inside the results folder.",
        examples=[
            "tickets.csv --input text --answer team --model anthropic:claude-haiku-5-5 --out runs/search --dry-run"
        ],
    )
    _add_learning_flags(parser)
    add = parser.add_argument_group("the search").add_argument
    add("--embed", metavar="MODEL", help=EMBED_HELP)
    add(
        "--most-cases",
        type=int,
        metavar="N",
        help="the most cases to use for the search and the confirmation (default: 1,000)",
    )


def _add_learning_flags(parser: ArgumentParser) -> None:
    """Add what `learn` and `memories` share. In both, the model makes the past attempts itself."""
    parser.add_argument("table", help=f"your table of inputs and right answers: {FILE_TYPES}")
    flag_groups.add_file_flags(parser, input_required=True)
    flag_groups.add_table_flags(parser, answer_required=True, generates_attempts=False)
    flag_groups.add_row_order_flags(parser)
    flag_groups.add_model_flags(parser)
    flag_groups.add_feedback_flags(parser)


def _add_replay(commands: _Commands) -> None:
    parser = _add_command(
        commands,
        "replay",
        function="replay_log",
        usage="file --input COLUMN --output COLUMN --reward COLUMN --model MODEL --out DIR",
        summary="see whether a memory would have helped, from a log with no right answers",
        description="See whether a memory would have helped, using a log that has no right answers. The model answers "
        "the log's latest inputs twice: with a memory of the earlier rows, and with none. Pairs of answers that differ "
        "are written to a sheet, in which you mark the better one. Then run the same command with --lift to learn how "
        "much the memory helped.",
        examples=[
            "log.jsonl --input text --output reply --reward thumb --model ref:reader --out runs/replay",
            "log.jsonl --input text --output reply --reward thumb --model ref:reader --out runs/replay "
            "--lift runs/replay/to_label.csv",
        ],
    )
    parser.add_argument("file", help=f"your log: {FILE_TYPES}")
    flag_groups.add_file_flags(parser, input_required=True)
    flag_groups.add_log_flags(parser, required=True)
    add = parser.add_argument_group("the replay and its sheet").add_argument
    add(
        "--time",
        metavar="COLUMN",
        help="take the rows in the order of this column (default: the file's order, with the oldest row first)",
    )
    add("--most-cases", type=int, metavar="N", help="how many of the latest rows to replay (default: 1,000)")
    add(
        "--choices",
        type=parse_names,
        metavar="A,B",
        help="the answers that the model may give, or '' for free text (default: the outputs that recur in the log)",
    )
    add("--rows", type=int, metavar="N", help="how many pairs of answers to put on the sheet (default: 100)")
    add(
        "--to-label",
        metavar="FILE",
        help="where to write the sheet, as .csv or .xlsx (default: to_label.csv in the results folder)",
    )
    add(
        "--lift",
        metavar="FILE",
        help="read the sheet that you have filled in, and print how much the memory helped. This makes no calls",
    )
    flag_groups.add_model_flags(parser)
    flag_groups.add_memory_flags(parser)


def _add_formats(commands: _Commands) -> None:
    parser = _add_command(
        commands,
        "formats",
        function="search_formats",
        usage="[table] --model MODEL --out DIR",
        summary="find the prompt format from which a model learns best",
        description="Find the way of writing past attempts and their rewards into the prompt from which a model learns "
        "best. The search tries each format, and then confirms the winner on new seeds.",
        examples=[
            "--model hf:HuggingFaceTB/SmolLM2-360M-Instruct --out runs/formats",
            "tickets.csv --input text --answer team --model ref:reader --out runs/table-formats",
        ],
    )
    parser.add_argument(
        "table",
        nargs="?",
        help=f"your table of inputs and right answers: {FILE_TYPES} (default: the built-in routing task)",
    )
    add = parser.add_argument_group("the search").add_argument
    add("--formats", type=parse_names, metavar="A,B", help=f"the formats to try, from {FORMAT_NAMES} (default: all)")
    add("--seeds", type=int, metavar="N", help="how many seeds each format is tried on (default: 8)")
    add("--confirm-seeds", type=int, metavar="N", help="how many new seeds the winner is confirmed on (default: 24)")
    add("--k", type=int, metavar="N", help="how many past attempts the memory holds (default: 8)")
    add("--orders", type=int, metavar="N", help="how many cases each seed has (default: 4)")
    flag_groups.add_file_flags(parser, input_required=False)
    flag_groups.add_table_flags(parser, answer_required=False, generates_attempts=True)
    flag_groups.add_model_flags(parser)
    flag_groups.add_margin_flag(parser)


def _add_import(commands: _Commands) -> None:
    parser = _add_command(
        commands,
        "import",
        function="import_published_replies",
        usage="FILE_OR_URL [FILE_OR_URL ...] --out DIR",
        summary="import the original study's published replies",
        description="Import the model replies that the original study published, so that they can be reported beside "
        "your own runs. Nothing is saved unless every reply agrees with the case that its seed generates.",
        examples=["exp1.jsonl exp2.jsonl --out runs/published"],
    )
    parser.add_argument("files", nargs="+", metavar="FILE_OR_URL", help="a JSON Lines file of the original study")
    parser.add_argument("--out", required=True, metavar="DIR", help="the folder to save the results in")


def _add_compare(commands: _Commands) -> None:
    parser = _add_command(
        commands,
        "compare",
        function="compare_results",
        usage="NEW OLD",
        summary="compare a new run with an old one, case by case",
        description="Compare two runs on the cases that they share. Each difference is the new run's figure minus the "
        "old run's. With --max-drop, this can serve as a regression check in CI.",
        examples=["runs/new runs/old --max-drop 10"],
    )
    parser.add_argument("new", metavar="NEW", help="the new run: a results folder, or a file from save_baseline()")
    parser.add_argument("old", metavar="OLD", help="the old run: a results folder, or a file from save_baseline()")
    parser.add_argument(
        "--max-drop",
        type=float,
        metavar="POINTS",
        help="exit with status 1 if accuracy, or the gap between true and flipped labels, has fallen by more than this "
        "many percentage points, or if the memory now hurts",
    )
    flag_groups.add_json_flag(parser)


def _add_report(commands: _Commands) -> None:
    parser = _add_command(
        commands,
        "report",
        function="report_results",
        usage="DIR [DIR ...]",
        summary="print the verdicts and tables of saved results, or export figures",
        description="Print the verdicts and tables for results that are already saved. This makes no calls. With "
        "--out, it also writes figures, tables and an HTML report.",
        examples=["runs/first", "runs/first --out write-up --width 3.3", "runs/first --require reads_labels"],
    )
    add = parser.add_argument
    add("folders", nargs="+", metavar="DIR", help="a results folder. Give several to report them side by side")
    add("--out", metavar="DIR", help="write figures, tables and an HTML report to this folder")
    add(
        "--width",
        type=float,
        metavar="INCHES",
        help="the width of the figures that --out writes, such as 3.3 for one column of a paper",
    )
    add(
        "--require",
        choices=VERDICTS,
        metavar="VERDICT",
        help=f"exit with status 1 unless every main result has this verdict: one of {', '.join(VERDICTS)}",
    )
    flag_groups.add_json_flag(parser)
    flag_groups.add_margin_flag(parser)

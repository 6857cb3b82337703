"""The commands and their flags. This module imports nothing slow, so that --help answers at once."""

import argparse
import json
from collections.abc import Callable
from typing import Any

from .. import __version__
from ..memory import KEEP, PICK, USE
from ..prompts import FORMATS
from ..schema.designs import DESIGNS

VERDICTS = ("reads_labels", "opposes_labels", "negligible", "memory_unused", "inconclusive", "invalid")
_SPECS = "ref:reader, ref:copier, ref:random, hf:NAME_OR_FOLDER, anthropic:NAME, openai:NAME or server:NAME"


def _listed(kind: Callable[[str], Any], what: str) -> Callable[[str], list[Any]]:
    def parse(words: str) -> list[Any]:
        try:
            return [kind(word.strip()) for word in words.split(",")]
        except ValueError:
            raise argparse.ArgumentTypeError(f"expected {what}, separated by commas, not {words!r}") from None

    return parse


def _setting(words: str) -> tuple[str, Any]:
    name, equals, value = words.partition("=")
    if not equals or not name:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {words!r}")
    try:
        return name, json.loads(value)
    except ValueError:
        if value.startswith(("{", "[")):
            raise argparse.ArgumentTypeError(f"the value of {name} isn't valid JSON: {value}") from None
        return name, value


def _seeds(words: str) -> int | str:
    if words != "all" and not words.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number, or for a log all, not {words!r}")
    return words if words == "all" else int(words)


_names, _numbers = _listed(str, "names"), _listed(float, "two numbers")


def _add_model_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", required=True, metavar="SPEC", help=_SPECS)
    add("--out", required=True, metavar="DIR", help="the results folder; only what it lacks is run")
    add("--dry-run", action="store_true", help="print the calls to make and their likely cost, and stop")
    add("--ask-again", action="store_true", help="repeat the saved calls that gave no answer")
    add = parser.add_argument_group("model").add_argument
    add("--readout", choices=["exact", "sample"], help="exact needs probabilities, from a local model or a server")
    add("--base-url", metavar="URL", help="the address of a server: model")
    add("--cap", type=float, metavar="USD", help="the most that this folder may ever spend; inf lifts it")
    add("--price", type=_numbers, metavar="IN,OUT[,CACHE_READ,CACHE_WRITE]", help="dollars per million tokens")
    add("--thinking", action="store_true", help="let a hosted model think or reason")
    add("--set", dest="settings", type=_setting, action="append", metavar="NAME=VALUE", help="a setting: JSON or text")
    add("--timeout", type=float, metavar="SECONDS", help="the most that one hosted call may take (default 120)")
    add("--concurrency", type=int, metavar="N", help="hosted calls at once (default 16, or 8 for a server)")
    add("--override", type=_names, action="extend", metavar="CHECK", help="go on past the check that a stop names")


def _add_memory_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("memory").add_argument
    add("--keep", choices=KEEP, help="which attempts it keeps (default all)")
    add("--pick", choices=PICK, help="which of them a case is shown (default similar)")
    add("--size", type=int, metavar="N", help="how many (default 8)")
    add("--embed", metavar="MODEL", help="the Hugging Face model that says what is similar (default shared words)")
    add("--use", choices=USE, help="show them in the prompt, or let them vote on the answer (default prompt)")
    add("--trust", type=float, metavar="N", help="in a vote, multiplies the weight of the model's answer (default 1)")
    add("--format", metavar="NAME", help="how the memory is written, such as lesson (default numbers)")


def _add_learning_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", help="your labelled table: CSV, TSV, Excel, JSON or JSON Lines")
    _add_file_options(parser, required=("input", "answer"))
    order = parser.add_mutually_exclusive_group()
    order.add_argument("--time", metavar="COLUMN", help="take the rows in its order (default the one column of dates)")
    order.add_argument("--shuffle", dest="time", action="store_false", help="ignore the rows' dates")
    _add_model_options(parser)
    add = parser.add_argument_group("simulated feedback").add_argument
    add("--rated", type=float, metavar="SHARE", help="of the attempts, that get a reward (default 1)")
    add("--wrong", type=float, metavar="SHARE", help="of the rewards, that are wrong (default 0)")


def _add_run_options(parser: argparse.ArgumentParser) -> None:
    _add_model_options(parser)
    _add_memory_options(parser)
    parser.add_argument("--pilot-only", action="store_true", help="stop after a few calls, which a later run reuses")
    add = parser.add_argument_group("design").add_argument
    add("--stop-early", action="store_true", help="run the headline alone, seed by seed, until its verdict is settled")
    add("--design", choices=list(DESIGNS), help="run's default is balanced")
    add("--only", choices=["fixed", "loop"], help="one experiment")
    add("--seeds", type=_seeds, metavar="N", help="the first N fixed-memory seeds; for a log, all tests every case")
    add("--loop-seeds", type=int, metavar="N", help="the first N loop seeds")
    add("--sizes", type=_listed(int, "whole numbers"), metavar="4,8", help="memory sizes up to 64; size 0 always runs")
    add("--conditions", type=_names, metavar="true,flipped")
    add("--orders", type=int, metavar="N", help="questions about each fixed memory")
    add("--trials", type=int, metavar="N", help="the loop's length")
    add("--template", metavar="FILE", help="a TOML file that replaces parts of the prompt")


def _add_reading_options(parser: argparse.ArgumentParser, required: bool) -> None:
    parser.add_argument("--input", required=required, metavar="COLUMN")
    parser.add_argument("--sheet", help="of an Excel workbook")
    parser.add_argument("--encoding", help="of a text file, where it isn't recognised")


def _add_file_options(parser: argparse.ArgumentParser, required: tuple[str, ...]) -> None:
    _add_reading_options(parser, "input" in required)
    add = parser.add_argument_group("a labelled table").add_argument
    add("--answer", required="answer" in required, metavar="COLUMN", help="the right category")
    add("--categories", type=_names, metavar="A,B", help="use only these")
    add("--hide-names", action="store_true", help="replace category names with nonsense words")
    if "answer" not in required:  # else the model makes the past attempts itself
        add("--success-rate", type=float, metavar="SHARE", help="of the past attempts (default 0.5)")


def _add_log_options(parser: argparse.ArgumentParser, required: bool) -> None:
    add = parser.add_argument_group("a log, with no right answers").add_argument
    add("--output", required=required, metavar="COLUMN")
    add("--reward", required=required, metavar="COLUMN")
    add("--rewards", type=_listed(_setting, "pairs"), metavar="solved=1,open=0", help="numbers for other spellings")
    add("--reward-range", type=_numbers, metavar="LOW,HIGH", help="write --reward-range=-1,1")
    add("--lower-is-better", action="store_true")


def _add_replay_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", help="your log: CSV, TSV, Excel, JSON or JSON Lines")
    _add_reading_options(parser, required=True)
    _add_log_options(parser, required=True)
    _add_model_options(parser)
    _add_memory_options(parser)
    add = parser.add_argument_group("replay").add_argument
    add("--time", metavar="COLUMN", help="take the rows in its order (default the file's, oldest first)")
    add("--most-cases", type=int, metavar="N", help="of the latest rows, to ask again (default 1,000)")
    add("--choices", type=_names, metavar="A,B", help="the answers, or '' for free text (default outputs that recur)")
    add("--rows", type=int, metavar="N", help="of the sheet to judge (default 100)")
    add("--to-label", metavar="FILE", help="where to write that sheet, as .csv or .xlsx (default DIR/to_label.csv)")
    add("--lift", metavar="FILE", help="read the judged sheet and print the lift; this makes no calls")


def parser() -> argparse.ArgumentParser:
    main = argparse.ArgumentParser(
        "python -m lib" if __package__ == "lib.cli" else "rewardflip",
        description="Does this model learn from the reward labels in its memory?",
        epilog="Exit status: 0 done; 1 a required verdict is missing; 2 bad input; 3 stopped by a guard, the cap or "
        "the provider, with all work saved.",
    )
    main.add_argument("--version", action="version", version=__version__)
    subparsers = main.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, function: str, purpose: str) -> argparse.ArgumentParser:
        """`function` names the one in commands.py that carries it out."""
        # No abbreviations: an option added later could make one that a script relies on ambiguous.
        subparser = subparsers.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        subparser.argument_default = argparse.SUPPRESS  # a flag that isn't given keeps the library's default
        subparser.set_defaults(command=function)
        return subparser

    _add_run_options(command("run", "run", "run the study on a model"))

    flip = command("flip", "flip", "the flip test on your labelled table or log")
    flip.add_argument("file", help="CSV, TSV, Excel, JSON or JSON Lines")
    _add_file_options(flip, required=("input",))
    _add_run_options(flip)
    _add_log_options(flip, required=False)

    learn = command("learn", "learn_online", "does it get better on your table from right and wrong alone?")
    _add_learning_options(learn)
    _add_memory_options(learn)
    learn.add_argument("--trials", type=int, metavar="N", help="of each stream (default every row, up to 2,000)")
    learn.add_argument("--seeds", type=int, metavar="N", help="streams (default 5)")

    memories = command("memories", "memories", "find the memory to ship, and confirm it on fresh rows")
    _add_learning_options(memories)
    memories.add_argument("--embed", metavar="MODEL", help="the Hugging Face model that says what is similar")
    memories.add_argument("--most-cases", type=int, metavar="N", help="to search and confirm on (default 1,000)")

    _add_replay_options(command("replay", "replay_log", "would a memory have helped? Needs a log, and no answers"))

    formats = command("formats", "formats", "find the memory format that a model can learn from")
    formats.add_argument("table", nargs="?", help="your labelled table; without one, the routing task")
    _add_file_options(formats, required=())
    _add_model_options(formats)
    add = formats.add_argument_group("search").add_argument
    add("--formats", type=_names, metavar="A,B", help=f"of {', '.join(FORMATS)} (default all)")
    add("--seeds", type=int, metavar="N", help="to search on (default 8)")
    add("--confirm-seeds", type=int, metavar="N", help="fresh ones, to confirm the winner on (default 24)")
    add("--k", type=int, metavar="N", help="the memory's size (default 8)")
    add("--orders", type=int, metavar="N", help="questions about each memory (default 4)")

    add = command("import", "import_results", "read replies in the published study's format").add_argument
    add("files", nargs="+", metavar="FILE_OR_URL")
    add("--out", required=True, metavar="DIR")

    add = command("compare", "compare_results", "new minus old, paired case by case").add_argument
    add("new", metavar="NEW", help="a results folder or a baseline file")
    add("old", metavar="OLD", help="a results folder or a baseline file")
    add(
        "--max-drop",
        type=float,
        metavar="POINTS",
        help="exit with 1 if accuracy or the gap falls by more, or the memory hurts",
    )
    add("--json", dest="as_json", action="store_true", help="print one JSON object")

    add = command("report", "report", "verdicts and tables").add_argument
    add("folders", nargs="+", metavar="DIR")
    add("--json", dest="as_json", action="store_true", help="print one JSON object")
    add("--require", choices=VERDICTS, metavar="VERDICT", help="exit with 1 unless every headline has this verdict")
    add("--out", metavar="DIR", help="write figures, tables and an HTML report here")
    add("--width", type=float, metavar="INCHES", help="of the figures that --out writes, such as 3.3 for a column")
    for name in ("run", "flip", "learn", "formats", "report"):
        add = subparsers.choices[name].add_argument
        add("--margin", type=float, metavar="POINTS", help="the largest negligible gap (default 5)")
    return main

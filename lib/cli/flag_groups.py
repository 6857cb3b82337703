"""These functions add the flags that several commands share. An argument group is a section of --help."""

from argparse import ArgumentParser

from ..memory import KEEP, PICK, USE
from ..prompts import FORMATS
from ..schema.designs import DESIGNS
from .value_parsers import parse_names, parse_numbers, parse_pair, parse_pairs, parse_seed_count, parse_whole_numbers

FILE_TYPES = "a CSV, TSV, Excel, JSON or JSON Lines file"
EMBED_HELP = "a Hugging Face embedding model that measures how similar two inputs are (default: compare their words)"
FORMAT_NAMES = ", ".join(FORMATS)


def add_model_flags(parser: ArgumentParser) -> None:
    """Add the flags that choose a model, its settings, a results folder and a spending cap."""
    add = parser.add_argument_group("the model and the results").add_argument
    add(
        "--model",
        required=True,
        metavar="MODEL",
        help="the model to test: anthropic:NAME, openai:NAME, hf:NAME_OR_FOLDER (runs locally) or server:NAME (needs "
        "--base-url). ref:reader, ref:copier and ref:random are free simulated models",
    )
    add("--out", required=True, metavar="DIR", help="the folder to save results in. Calls already there are reused")
    add("--ask-again", action="store_true", help="repeat the saved calls whose replies had no usable answer")
    add(
        "--override",
        type=parse_names,
        action="extend",
        metavar="CHECK",
        help="go on past a check that stopped the run, such as pilot. The stop's message names the check",
    )

    add = parser.add_argument_group("cost").add_argument
    add("--dry-run", action="store_true", help="print the number of calls and their likely cost, and make none")
    add(
        "--cap",
        type=float,
        metavar="USD",
        help="the spending cap: the most that all runs in this folder may spend together. The folder remembers it, "
        "and inf removes it",
    )
    add(
        "--price",
        type=parse_numbers,
        metavar="IN,OUT[,CACHE_READ,CACHE_WRITE]",
        help="the model's prices in dollars per million tokens, if rewardflip doesn't know them or yours differ",
    )

    add = parser.add_argument_group("model settings").add_argument
    add(
        "--readout",
        choices=["exact", "sample"],
        help="how an answer is scored: exact uses the probability of the right answer, which local models and some "
        "servers give; sample uses one sampled reply",
    )
    add("--base-url", metavar="URL", help="the address of a server:NAME model, such as http://localhost:8000/v1")
    add("--thinking", action="store_true", help="let a hosted model think before it answers")
    add(
        "--set",
        dest="settings",
        type=parse_pair,
        action="append",
        metavar="NAME=VALUE",
        help="pass a setting to the model, such as temperature=0. The value is JSON or text. Repeat the flag for more",
    )
    add("--timeout", type=float, metavar="SECONDS", help="the time limit for one call to a hosted model (default: 120)")
    add(
        "--concurrency",
        type=int,
        metavar="N",
        help="how many calls to send to a hosted model at once (default: 16, or 8 for a server)",
    )


def add_memory_flags(parser: ArgumentParser, note: str | None = None) -> None:
    """Add the flags that say which past attempts a case is shown, and how. `note` is printed above them."""
    add = parser.add_argument_group("memory: the past attempts that are used for each case", note).add_argument
    add(
        "--keep",
        choices=KEEP,
        help="which past attempts are kept: all, those with a reward, the successes, all without their rewards, or "
        "none (default: all)",
    )
    add(
        "--pick",
        choices=PICK,
        help="how attempts are picked for a case. contrasting picks similar ones that include a success and a failure "
        "(default: similar)",
    )
    add("--size", type=int, metavar="N", help="how many attempts are picked for each case (default: 8)")
    add("--embed", metavar="MODEL", help=EMBED_HELP)
    add(
        "--use",
        choices=USE,
        help="prompt shows the attempts to the model. With vote, the model answers alone, and the attempts then "
        "confirm or overrule its answer (default: prompt)",
    )
    add("--trust", type=float, metavar="N", help="with --use vote, the weight of the model's own answer (default: 1)")
    add(
        "--format",
        metavar="NAME",
        help=f"how the attempts are written in the prompt: one of {FORMAT_NAMES} (default: numbers)",
    )


def add_design_flags(parser: ArgumentParser, default_design: str) -> None:
    """Add the flags that set the size and shape of a flip test. `default_design` describes the command's default."""
    add = parser.add_argument_group("design: the size and shape of the run").add_argument
    add(
        "--design",
        choices=list(DESIGNS),
        help="a preset for the flags below: quick is small, balanced is full size, and published repeats the original "
        f"study (default: {default_design})",
    )
    add(
        "--only",
        choices=["fixed", "loop"],
        help="run one experiment: fixed gives the model past attempts in advance; in loop, the memory starts empty "
        "and fills with the model's own answers",
    )
    add(
        "--seeds",
        type=parse_seed_count,
        metavar="N",
        help="how many seeds the fixed-memory experiment has. On a log, 'all' tests every case",
    )
    add("--orders", type=int, metavar="N", help="how many cases each fixed-memory seed has")
    add(
        "--sizes",
        type=parse_whole_numbers,
        metavar="4,8",
        help="the fixed memory sizes to test, up to 64 attempts. No memory is always tested too",
    )
    add("--loop-seeds", type=int, metavar="N", help="how many seeds the agent loop has")
    add("--trials", type=int, metavar="N", help="how many cases each loop answers")
    add(
        "--conditions",
        type=parse_names,
        metavar="true,flipped",
        help="the versions of the memory to compare, such as true, flipped, random or none (no reward labels). "
        "docs/method.md lists them all",
    )
    add("--template", metavar="FILE", help="a TOML file that replaces parts of the prompt")
    add(
        "--stop-early",
        action="store_true",
        help="compare only true and flipped labels, at one memory size, and stop as soon as the verdict is clear",
    )
    add(
        "--pilot-only",
        action="store_true",
        help="make only the first few calls, to see whether the replies are usable. A later run reuses them",
    )


def add_file_flags(parser: ArgumentParser, input_required: bool) -> None:
    """Add the flags that say how to read the user's file."""
    add = parser.add_argument_group("reading your file").add_argument
    add(
        "--input", required=input_required, metavar="COLUMN", help="the column with each input, such as a ticket's text"
    )
    add("--sheet", metavar="NAME", help="the sheet to read, if the file is an Excel workbook")
    add("--encoding", metavar="NAME", help="the file's text encoding, such as cp1252, if it isn't detected correctly")


def add_table_flags(parser: ArgumentParser, answer_required: bool, generates_attempts: bool) -> None:
    """Add the flags for a table with right answers. `generates_attempts` adds --success-rate."""
    add = parser.add_argument_group("for a table with right answers").add_argument
    add("--answer", required=answer_required, metavar="COLUMN", help="the column with each row's right category")
    add("--categories", type=parse_names, metavar="A,B", help="use only the rows of these categories")
    add(
        "--hide-names",
        action="store_true",
        help="replace the categories' names with nonsense words, so that the model can only learn them from memory",
    )
    if generates_attempts:
        add(
            "--success-rate",
            type=float,
            metavar="SHARE",
            help="past attempts are generated from the table's rows, and this share of them is right (default: 0.5)",
        )


def add_log_flags(parser: ArgumentParser, required: bool) -> None:
    """Add the flags for a log of past outputs and their rewards."""
    add = parser.add_argument_group("for a log of past outputs and rewards, with no right answers").add_argument
    add("--output", required=required, metavar="COLUMN", help="the column with the output that was given")
    add("--reward", required=required, metavar="COLUMN", help="the column with the reward that the output got")
    add("--rewards", type=parse_pairs, metavar="solved=1,open=0", help="the number for each reward that is a word")
    add(
        "--reward-range",
        type=parse_numbers,
        metavar="LOW,HIGH",
        help="the lowest and highest possible reward. A negative number needs an equals sign: --reward-range=-1,1",
    )
    add("--lower-is-better", action="store_true", help="treat a lower reward as better, as with a cost")


def add_row_order_flags(parser: ArgumentParser) -> None:
    """Add the flags that say in which order a table's rows are answered."""
    add = parser.add_argument_group("the order of the rows").add_mutually_exclusive_group().add_argument
    add(
        "--time",
        metavar="COLUMN",
        help="take the rows in the order of this column (default: the table's column of dates, if it has just one)",
    )
    # The library takes time=False to mean a random order.
    add("--shuffle", dest="time", action="store_false", help="take the rows in random order, even if they have dates")


def add_feedback_flags(parser: ArgumentParser) -> None:
    """Add the flags that simulate users who rate only some answers, and some of those wrongly."""
    add = parser.add_argument_group("simulated feedback from users").add_argument
    add("--rated", type=float, metavar="SHARE", help="the share of attempts that get a reward (default: 1)")
    add("--wrong", type=float, metavar="SHARE", help="the share of those rewards that are wrong (default: 0)")


def add_margin_flag(parser: ArgumentParser) -> None:
    """Add the flag that sets how small an effect counts as negligible."""
    parser.add_argument(
        "--margin",
        type=float,
        metavar="POINTS",
        help="the largest gap in accuracy between true and flipped labels that counts as too small to matter, in "
        "percentage points (default: 5)",
    )


def add_json_flag(parser: ArgumentParser) -> None:
    """Add the flag that prints a result as JSON."""
    parser.add_argument("--json", dest="as_json", action="store_true", help="print the result as one JSON object")

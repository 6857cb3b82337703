"""The command line: a thin shell around `run`, `import_replies`, the flip tests and `Report`."""

import argparse
import json
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from .designs import DESIGNS, MARGIN, check_margin, design
from .errors import BadInput, Stopped
from .flip import SHAPE, flip_test, table_study
from .notices import say
from .own.logs import read_log
from .prompts import FORMATS, template_for
from .reporting import Report, compare
from .running.guards import GUARDS
from .running.importing import import_replies
from .search import find_format
from .storage.table import load
from .study import Study
from .version import __version__

VERDICTS = ("reads_labels", "opposes_labels", "negligible", "inconclusive", "invalid")


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    for stream in (sys.stdout, sys.stderr):
        getattr(stream, "reconfigure", lambda **_: None)(errors="replace")  # a console that lacks a character
    try:
        check_margin(getattr(options, "margin", MARGIN))
        return int(options.command(options) or 0)
    except (BadInput, Stopped) as error:
        print(f"{'Error' if isinstance(error, BadInput) else 'Stopped'}: {error}", file=sys.stderr)
        return 2 if isinstance(error, BadInput) else 3
    except KeyboardInterrupt:
        print("Interrupted. Finished calls are saved; the same command goes on from there.", file=sys.stderr)
        return 130
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0


def _run(options: argparse.Namespace) -> None:
    plan = design(options.design or "balanced", **_chosen(options, *SHAPE))
    _carry_out(Study(options.model, design=plan, **_study_options(options)), options)


def _flip(options: argparse.Namespace) -> None:
    if bool(options.answer) == bool(options.output or options.reward) or bool(options.output) != bool(options.reward):
        raise BadInput("Give --answer for a labelled table, or both --output and --reward for a log.")
    if not options.answer:
        return _flip_log(options)
    _refuse(options, "a labelled table", "rewards", "reward_range", "lower_is_better")
    data = _chosen(options, "categories", "hide_names", "success_rate", "sheet", "encoding", "design", *SHAPE)
    study = table_study(options.file, options.input, options.answer, options.model, **data, **_study_options(options))
    _carry_out(study, options)


def _flip_log(options: argparse.Namespace) -> None:
    unfit = ("categories", "hide_names", "success_rate", "design", "only", "loop_seeds", "trials", "template")
    _refuse(options, "a log", *unfit)
    rewards = dict(options.rewards) if options.rewards else None
    reading = _chosen(options, "sheet", "encoding")
    log = read_log(options.file, options.input, options.output, options.reward, rewards=rewards, **reading)
    shape = _chosen(options, "seeds", "sizes", "orders", "conditions", "reward_range", "lower_is_better")
    how = _chosen(options, "dry_run", "pilot_only", "ask_again")
    outcome = flip_test(options.model, history=log, **shape, **how, **_study_options(options))
    print(outcome if options.dry_run else _conclusion(outcome, options))


def _formats(options: argparse.Namespace) -> None:
    data = _chosen(options, "table", "input", "answer", "categories", "hide_names", "success_rate", "sheet", "encoding")
    sizes = _chosen(options, "formats", "k", "seeds", "confirm_seeds", "orders", "dry_run", "ask_again")
    print(find_format(options.model, **data, **sizes, **_model_options(options)))


def _import(options: argparse.Namespace) -> None:
    table: pd.DataFrame = import_replies(*options.files, out=options.out)
    for model, rows in table.groupby("model"):
        print(f"{options.out} holds {len(rows):,} replies of {model}.")


def _report(options: argparse.Namespace) -> int:
    report = Report(load(*options.folders), options.margin)
    if options.out:
        say(f"Figures, tables and report.html are in {report.export(options.out)}.")
    print(json.dumps(report.as_json(), allow_nan=False) if options.json else report)
    unmet = [] if options.require is None else _unmet(report, options.require)
    for line in unmet:
        print(f"Required {options.require}, but {line}.", file=sys.stderr)
    return 1 if unmet else 0


def _compare(options: argparse.Namespace) -> None:
    difference = compare(load(options.new), load(options.old))
    print(json.dumps(difference.as_json(), allow_nan=False) if options.json else difference)


def _unmet(report: Report, required: str) -> list[str]:
    """A series with no headline meets no requirement."""
    lines = []
    for finding in report.findings:
        headlines = [verdict.verdict for verdict in finding.verdicts if verdict.role == "headline"]
        lines += [
            f"{finding.label} is {verdict}" for verdict in headlines or ["without a verdict"] if verdict != required
        ]
    return lines


def _carry_out(study: Study, options: argparse.Namespace) -> None:
    if options.template:
        usual = template_for(study.task.about, options.format)
        study.use(replace(usual, name=f"{usual.name}, edited").edited(options.template))
    how = _chosen(options, "pilot_only", "ask_again")
    print(study.quote(**how) if options.dry_run else _conclusion(Report(study.run(**how), options.margin), options))


def _conclusion(report: Report, options: argparse.Namespace) -> str:
    return f"{report.summary()}\n\nThe results are in {options.out}. For tables and figures, use the report command."


def _refuse(options: argparse.Namespace, job: str, *names: str) -> None:
    if given := _chosen(options, *names):
        raise BadInput(f"--{next(iter(given)).replace('_', '-')} doesn't apply to {job}.")


def _chosen(options: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Those of these options that were given."""
    values = {name: getattr(options, name) for name in names}
    return {name: value for name, value in values.items() if value is not None and value is not False}


def _study_options(options: argparse.Namespace) -> dict[str, Any]:
    return _model_options(options) | _chosen(options, "stop_early") | {"template": options.format}


def _model_options(options: argparse.Namespace) -> dict[str, Any]:
    of_model = ("readout", "base_url", "price", "thinking", "concurrency", "timeout")
    return _chosen(options, "out", "cap", "margin", *of_model) | {
        "settings": dict(options.set),
        "override": [name for names in options.override for name in names],
    }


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


def _add_model_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--model",
        required=True,
        metavar="SPEC",
        help="ref:reader, ref:copier, ref:random, hf:NAME_OR_FOLDER, anthropic:NAME, openai:NAME or server:NAME",
    )
    add("--out", required=True, metavar="DIR", help="the results folder; only what it lacks is run")
    add("--dry-run", action="store_true", help="print the calls to make and their likely cost, and stop")
    add("--ask-again", action="store_true", help="repeat the saved calls that gave no answer")
    add("--margin", type=float, default=MARGIN, metavar="POINTS", help="the largest negligible gap (default 5)")
    add = parser.add_argument_group("model").add_argument
    add("--readout", choices=["exact", "sample"], help="exact needs probabilities, from a local model or a server")
    add("--base-url", metavar="URL", help="the address of a server: model")
    add("--cap", type=float, metavar="USD", help="the most that this folder may ever spend")
    add(
        "--price",
        type=_listed(float, "two numbers"),
        metavar="IN,OUT",
        help="dollars per million tokens; add ,CACHE_READ,CACHE_WRITE if they differ",
    )
    add("--thinking", action="store_true", help="let a hosted model think or reason")
    add(
        "--set",
        type=_setting,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a model setting, as JSON or text",
    )
    add("--timeout", type=float, metavar="SECONDS", help="the most that one hosted call may take (default 120)")
    add("--concurrency", type=int, metavar="N", help="hosted calls at once (default 16, or 8 for a server)")
    add(
        "--override",
        type=_listed(str, "names"),
        action="append",
        default=[],
        metavar=",".join(GUARDS),
        help="go on though this check fails",
    )


def _add_run_options(parser: argparse.ArgumentParser) -> None:
    _add_model_options(parser)
    add = parser.add_argument
    add("--pilot-only", action="store_true", help="stop after the first few calls, which a later run reuses")
    add = parser.add_argument_group("design").add_argument
    add("--stop-early", action="store_true", help="run the headline alone, seed by seed, until its verdict is settled")
    add("--design", choices=list(DESIGNS), help="run's default is balanced")
    add("--only", choices=["fixed", "loop"], help="one experiment")
    add("--seeds", type=int, metavar="N", help="the first N fixed-memory seeds")
    add("--loop-seeds", type=int, metavar="N", help="the first N loop seeds")
    add("--sizes", type=_listed(int, "whole numbers"), metavar="4,8", help="memory sizes up to 64; size 0 always runs")
    add("--conditions", type=_listed(str, "names"), metavar="true,flipped")
    add("--orders", type=int, metavar="N", help="questions about each fixed memory")
    add("--trials", type=int, metavar="N", help="the loop's length")
    add("--format", metavar="NAME", help="how the memory is written, such as lesson (default numbers)")
    add("--template", metavar="FILE", help="a TOML file that replaces parts of the prompt")


def _add_file_options(parser: argparse.ArgumentParser, required: bool) -> None:
    parser.add_argument("--input", required=required, metavar="COLUMN")
    parser.add_argument("--sheet", help="of an Excel workbook")
    parser.add_argument("--encoding", help="of a text file, if not UTF-8, UTF-16 or Windows-1252")
    add = parser.add_argument_group("a labelled table").add_argument
    add("--answer", metavar="COLUMN", help="the right category")
    add("--categories", type=_listed(str, "names"), metavar="A,B", help="use only these")
    add("--hide-names", action="store_true", help="replace category names with nonsense words")
    add("--success-rate", type=float, metavar="SHARE", help="of the past attempts (default 0.5)")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m lib" if __package__ == "lib" else "rewardflip",
        description="Does this model learn from the reward labels in its memory?",
        epilog="Exit status: 0 done; 1 a required verdict is missing; 2 bad input; 3 stopped by a guard, the cap or "
        "the provider, with all work saved.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, action: Callable[[argparse.Namespace], int | None], purpose: str) -> argparse.ArgumentParser:
        # No abbreviations: an option added later could make one that a script relies on ambiguous.
        subparser = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        subparser.set_defaults(command=action)
        return subparser

    _add_run_options(command("run", _run, "run the study on a model"))

    flip = command("flip", _flip, "the flip test on your labelled table or log")
    flip.add_argument("file", help="CSV, TSV, Excel, JSON or JSON Lines")
    _add_file_options(flip, required=True)
    _add_run_options(flip)
    add = flip.add_argument_group("a log, with no right answers").add_argument
    add("--output", metavar="COLUMN")
    add("--reward", metavar="COLUMN")
    add("--rewards", type=_listed(_setting, "pairs"), metavar="solved=1,open=0", help="numbers for other spellings")
    add("--reward-range", type=_listed(float, "two numbers"), metavar="LOW,HIGH", help="write --reward-range=-1,1")
    add("--lower-is-better", action="store_true")

    formats = command("formats", _formats, "find the memory format that a model can learn from")
    formats.add_argument("table", nargs="?", help="your labelled table; without one, the routing task")
    _add_file_options(formats, required=False)
    _add_model_options(formats)
    add = formats.add_argument_group("search").add_argument
    add("--formats", type=_listed(str, "names"), metavar="A,B", help=f"of {', '.join(FORMATS)} (default all)")
    add("--seeds", type=int, metavar="N", help="to search on (default 8)")
    add("--confirm-seeds", type=int, metavar="N", help="fresh ones, to confirm the winner on (default 24)")
    add("--k", type=int, metavar="N", help="the memory's size (default 8)")
    add("--orders", type=int, metavar="N", help="questions about each memory (default 4)")

    add = command("import", _import, "read replies in the published study's format").add_argument
    add("files", nargs="+", metavar="FILE_OR_URL")
    add("--out", required=True, metavar="DIR")

    add = command("compare", _compare, "new minus old, paired on the same seeds and cases").add_argument
    add("new", metavar="NEW_DIR")
    add("old", metavar="OLD_DIR")
    add("--json", action="store_true", help="print one JSON object")

    add = command("report", _report, "verdicts and tables").add_argument
    add("folders", nargs="+", metavar="DIR")
    add("--json", action="store_true", help="print one JSON object")
    add("--require", choices=VERDICTS, metavar="VERDICT", help="exit with 1 unless every headline has this verdict")
    add("--out", metavar="DIR", help="write figures, tables and an HTML report here")
    add("--margin", type=float, default=MARGIN, metavar="POINTS", help="the largest negligible gap (default 5)")
    return parser

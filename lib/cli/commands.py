"""Each public function here carries out one command.

It receives only the flags that the user gave, as keyword arguments with the library's names for them. A function that
returns a number sets the exit status.
"""

import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ..conditions import Feedback
from ..conversions import check_whole_number
from ..errors import BadInput
from ..io.messages import print_message
from ..memory import Memory
from ..prompts import template_for
from ..reporting import Report, compare
from ..reporting.comparison import Comparison
from ..reporting.replay import DEFAULT_SHEET_ROWS
from ..running.importing import import_replies
from ..schema.designs import DEFAULT_MARGIN, MAX_SEEDS, design
from ..storage.table import load
from ..studies.find_format import find_format
from ..studies.find_memory import find_memory
from ..studies.flip import DESIGN_OPTIONS, build_table_study, flip_test
from ..studies.learn import learn
from ..studies.replay import replay
from ..studies.study import Study, pop_options
from ..user_data.logs import read_log

EXIT_CHECK_FAILED = 1

# "format" is left out, because `run` and `flip` take --format with or without a Memory.
_MEMORY_OPTIONS = ("keep", "pick", "size", "embed", "use", "trust")
_LOG_ONLY_OPTIONS = ("rewards", "reward_range", "lower_is_better")
_TABLE_ONLY_OPTIONS = ("categories", "hide_names", "success_rate", "design", "only", "loop_seeds", "trials", "template")


def run_routing_task(**options: Any) -> None:
    """Carry out `run`: test a model on the routing task."""
    chosen_design = design(options.pop("design", "balanced"), **pop_options(options, *DESIGN_OPTIONS))
    _run_study(partial(Study, design=chosen_design), **options)


def flip_test_on_file(file: str, input: str, **options: Any) -> None:
    """Carry out `flip`: test a model on a table or a log, depending on which columns were named."""
    columns = pop_options(options, "answer", "output", "reward")
    if columns.keys() == {"answer"}:
        _reject_options(options, _LOG_ONLY_OPTIONS, "a table with right answers")
        _run_study(partial(build_table_study, file, input, **columns), **options)
    elif columns.keys() == {"output", "reward"}:
        _reject_options(options, _TABLE_ONLY_OPTIONS, "a log")
        log = read_log(file, input, **columns, **pop_options(options, "rewards", "sheet", "encoding"))
        memory = _pop_memory(options)
        format = options.pop("format", None)
        result = flip_test(options.pop("model"), history=log, memory=memory, template=format, **options)
        _print_result(result, options["out"])
    else:
        raise BadInput("Give --answer for a table with right answers, or both --output and --reward for a log.")


def learn_from_table(model: str, **options: Any) -> None:
    """Carry out `learn`: let a model work through a table with a memory that starts empty."""
    memory = Memory(**pop_options(options, *_MEMORY_OPTIONS, "format"))
    feedback = Feedback(**pop_options(options, "rated", "wrong"))
    _print_result(learn(model, memory=memory, feedback=feedback, **options), options["out"])


def search_memories(model: str, **options: Any) -> None:
    """Carry out `memories`: find the best memory, and export the search's summary."""
    feedback = Feedback(**pop_options(options, "rated", "wrong"))
    search = find_memory(model, feedback=feedback, **options)
    print(search)
    if not options.get("dry_run"):
        summary = search.export(Path(options["out"], "summary"))
        print(f"\nA one-page summary is in {summary}.")


def replay_log(file: str, model: str, out: str, to_label: str = "", lift: str = "", **options: Any) -> None:
    """Carry out `replay`: replay a log, and write pairs of answers for a person to judge to the file `to_label`.

    `lift` is the path of that file once it is filled in. If it is given, the judgements are scored and no call is made.
    """
    reading_options = pop_options(options, "input", "output", "reward", "rewards", "sheet", "encoding")
    log = read_log(file, **reading_options, fields=options.get("time", ()))
    rows = check_whole_number("--rows", options.pop("rows", DEFAULT_SHEET_ROWS), 1, MAX_SEEDS)
    options["memory"] = Memory(**pop_options(options, *_MEMORY_OPTIONS, "format"))
    if "choices" in options:  # --choices '' becomes an empty list, which means free text
        options["choices"] = [choice for choice in options["choices"] if choice]

    if options.pop("dry_run", False):
        print(replay(model, log, dry_run=True, out=out, **options))
    elif lift:
        replayed = replay(model, log, saved_only=True, out=out, **options)
        if replayed is None:
            raise BadInput(
                f"{out} holds no replay of this log with these options. Give the same options as the command that "
                "wrote the sheet."
            )
        print(f"The memory's lift (how much better it does than no memory), in points, is {replayed.lift(lift)}.")
    else:
        replayed = replay(model, log, out=out, **options)
        print(replayed)
        sheet_path = replayed.sheet(to_label or Path(out, "to_label.csv"), rows)
        print(
            f"\nOpen {sheet_path}, and in each row write A, B or same in the column 'better'. Then run this command "
            f"again with --lift {sheet_path}"
        )


def search_formats(**options: Any) -> None:
    """Carry out `formats`: find the prompt format from which a model learns best."""
    print(find_format(**options))


def import_published_replies(files: list[str], out: str) -> None:
    """Carry out `import`: save the original study's replies as results."""
    for model, rows in import_replies(*files, out=out).groupby("model"):
        print(f"{out} holds {len(rows):,} replies of {model}.")


def report_results(
    folders: list[str],
    margin: float = DEFAULT_MARGIN,
    out: str = "",
    width: float | None = None,
    require: str = "",
    as_json: bool = False,
) -> int:
    """Carry out `report`: print the report of saved results, and with `out`, export it."""
    report = Report(load(*folders), margin)
    if width is not None and not out:
        raise BadInput("--width sets the width of exported figures, so it needs --out.")
    if out:
        print_message(f"Figures, tables and report.html are in {report.export(out, width=width)}.")
    failures = _unmet_requirements(report, require) if require else []
    return _print_with_failures(report, as_json, failures)


def compare_results(new: str, old: str, max_drop: float | None = None, as_json: bool = False) -> int:
    """Carry out `compare`: print how a new run differs from an old one."""
    comparison = compare(new, old)
    failures = [] if max_drop is None else comparison.drops(max_drop)
    return _print_with_failures(comparison, as_json, failures)


def _unmet_requirements(report: Report, required: str) -> list[str]:
    """Return a message for each main result in the report that doesn't have the required verdict."""
    messages = []
    for finding in report.findings:
        main_verdicts = [verdict.verdict for verdict in finding.verdicts if verdict.role == "headline"]
        if not main_verdicts:
            messages.append(f"The required verdict is {required}, but {finding.label} has no verdict.")
        for verdict in main_verdicts:
            if verdict != required:
                messages.append(f"The required verdict is {required}, but that of {finding.label} is {verdict}.")
    return messages


def _print_with_failures(result: Report | Comparison, as_json: bool, failures: Sequence[str]) -> int:
    """Print a result, and on standard error the checks that it failed. Return the exit status."""
    print(json.dumps(result.as_json(), allow_nan=False) if as_json else result)
    for failure in failures:
        print(failure, file=sys.stderr)
    return EXIT_CHECK_FAILED if failures else 0


def _run_study(
    make_study: Callable[..., Study],
    format: str | None = None,
    template: str = "",
    dry_run: bool = False,
    **options: Any,
) -> None:
    """Build a study from the flags, and run it or estimate its cost.

    The flag --format is what the library calls `template`. The flag --template is the path of a TOML file that
    replaces parts of that format's prompt.
    """
    run_options = pop_options(options, "pilot_only", "ask_again")
    memory = _pop_memory(options)
    study = make_study(template=format, memory=memory, **options)
    if template:
        original = template_for(study.task.about, format)
        study.set_template(replace(original, name=f"{original.name}, edited").edited(template))
    if dry_run:
        print(study.quote(**run_options))
    else:
        _print_result(Report(study.run(**run_options), study.margin), options["out"])


def _print_result(result: object, out: str) -> None:
    """Print the summary of a report, or the cost estimate that a dry run returns in its place."""
    if isinstance(result, Report):
        print(f"{result.summary()}\n\nThe results are in {out}. For tables and figures, use the report command.")
    else:
        print(result)


def _pop_memory(options: dict[str, Any]) -> Memory | None:
    """Remove the memory flags from `options`, and return the Memory that they describe, or None if there are none."""
    settings = pop_options(options, *_MEMORY_OPTIONS)
    return Memory(**settings) if settings else None


def _reject_options(options: dict[str, Any], names: Sequence[str], kind_of_file: str) -> None:
    """Raise BadInput if the user gave any of these options, which don't apply to this kind of file."""
    for name in names:
        if name in options:
            raise BadInput(f"--{name.replace('_', '-')} doesn't apply to {kind_of_file}. Leave it out.")

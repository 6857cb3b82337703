"""What each command does. It gets the flags that were given, under the names that the library has for them."""

import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ..conditions import Feedback
from ..errors import BadInput
from ..io.messages import say
from ..memory import Memory
from ..plain import whole
from ..prompts import template_for
from ..reporting import Report, compare
from ..reporting.replay import USUAL_ROWS
from ..running.importing import import_replies
from ..schema.designs import MARGIN, MAX_SEEDS, design
from ..storage.table import load
from ..studies.flip import SHAPE, flip_test, table_study
from ..studies.learn import learn
from ..studies.memories import find_memory
from ..studies.replay import replay
from ..studies.search import find_format
from ..studies.study import Study, take
from ..user_data.logs import read_log

_MEMORY = ("keep", "pick", "size", "embed", "use", "trust")
_LOG_ONLY = ("rewards", "reward_range", "lower_is_better")
_TABLE_ONLY = ("categories", "hide_names", "success_rate", "design", "only", "loop_seeds", "trials", "template")


def run(**options: Any) -> None:
    plan = design(options.pop("design", "balanced"), **take(options, *SHAPE))
    _carry_out(partial(Study, design=plan), **options)


def flip(file: str, input: str, **options: Any) -> None:
    columns = take(options, "answer", "output", "reward")
    if list(columns) not in (["answer"], ["output", "reward"]):
        raise BadInput("Give --answer for a labelled table, or both --output and --reward for a log.")
    job, unfit = ("a labelled table", _LOG_ONLY) if "answer" in columns else ("a log", _TABLE_ONLY)
    if given := [name for name in unfit if name in options]:
        raise BadInput(f"--{given[0].replace('_', '-')} doesn't apply to {job}.")
    if "answer" in columns:
        _carry_out(partial(table_study, file, input, **columns), **options)
        return
    log = read_log(file, input, **columns, **take(options, "rewards", "sheet", "encoding"))
    memory, template = _memory(options), options.pop("format", None)
    _show(flip_test(options.pop("model"), history=log, memory=memory, template=template, **options), options["out"])


def learn_online(model: str, **options: Any) -> None:
    memory = Memory(**take(options, *_MEMORY, "format"))
    feedback = Feedback(**take(options, "rated", "wrong"))
    _show(learn(model, memory=memory, feedback=feedback, **options), options["out"])


def memories(model: str, **options: Any) -> None:
    feedback = Feedback(**take(options, "rated", "wrong"))
    search = find_memory(model, feedback=feedback, **options)
    print(search)
    if "dry_run" not in options:
        print(f"\nA one-page summary is in {search.export(Path(options['out'], 'summary'))}.")


def replay_log(file: str, model: str, out: str, to_label: str = "", lift: str = "", **options: Any) -> None:
    reading = take(options, "input", "output", "reward", "rewards", "sheet", "encoding")
    log = read_log(file, **reading, fields=options.get("time", ()))
    rows = whole("--rows", options.pop("rows", USUAL_ROWS), 1, MAX_SEEDS)
    options["memory"] = Memory(**take(options, *_MEMORY, "format"))
    if "choices" in options:
        options["choices"] = list(filter(None, options["choices"]))
    if options.pop("dry_run", False):
        print(replay(model, log, dry_run=True, out=out, **options))
    elif lift:
        if (saved := replay(model, log, saved_only=True, out=out, **options)) is None:
            raise BadInput(f"{out} holds no replay of this log with these options. Give those that made the sheet.")
        print(f"The memory's lift, in points, is {saved.lift(lift)}.")
    else:
        print(replayed := replay(model, log, out=out, **options))
        sheet = replayed.sheet(to_label or Path(out, "to_label.csv"), rows)
        print(f"\nIn {sheet}, write A, B or same under 'better'. Then run this command again with --lift {sheet}")


def formats(**options: Any) -> None:
    print(find_format(**options))


def import_results(files: list[str], out: str) -> None:
    for model, rows in import_replies(*files, out=out).groupby("model"):
        print(f"{out} holds {len(rows):,} replies of {model}.")


def report(
    folders: list[str],
    margin: float = MARGIN,
    out: str = "",
    width: float | None = None,
    require: str = "",
    as_json: bool = False,
) -> int:
    report = Report(load(*folders), margin)
    if width is not None and not out:
        raise BadInput("--width is for the figures that --out writes.")
    if out:
        say(f"Figures, tables and report.html are in {report.export(out, width=width)}.")
    unmet = []
    for finding in report.findings if require else ():
        found = [verdict.verdict for verdict in finding.verdicts if verdict.role == "headline"] or ["without a verdict"]
        unmet += [f"Required {require}, but {finding.label} is {verdict}." for verdict in found if verdict != require]
    return _checked(report, as_json, unmet)


def compare_results(new: str, old: str, max_drop: float | None = None, as_json: bool = False) -> int:
    change = compare(new, old)
    return _checked(change, as_json, [] if max_drop is None else change.drops(max_drop))


def _checked(result: Any, as_json: bool, faults: Sequence[str]) -> int:
    """Prints a result and what is wrong with it, and gives the exit status."""
    print(json.dumps(result.as_json(), allow_nan=False) if as_json else result)
    for line in faults:
        print(line, file=sys.stderr)
    return 1 if faults else 0


def _carry_out(
    build: Callable[..., Study], format: str | None = None, template: str = "", dry_run: bool = False, **options: Any
) -> None:
    how, memory = take(options, "pilot_only", "ask_again"), _memory(options)
    study = build(template=format, memory=memory, **options)
    if template:
        usual = template_for(study.task.about, format)
        study.use(replace(usual, name=f"{usual.name}, edited").edited(template))
    _show(study.quote(**how) if dry_run else Report(study.run(**how), study.margin), options["out"])


def _show(outcome: object, out: str) -> None:
    if isinstance(outcome, Report):
        outcome = f"{outcome.summary()}\n\nThe results are in {out}. For tables and figures, use the report command."
    print(outcome)


def _memory(options: dict[str, Any]) -> Memory | None:
    chosen = take(options, *_MEMORY)
    return Memory(**chosen) if chosen else None

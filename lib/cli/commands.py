"""What each command does with its options."""

import argparse
import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from ..common.designs import design
from ..common.notices import say
from ..conditions import Feedback
from ..errors import BadInput
from ..memory import Memory
from ..own.logs import read_log
from ..prompts import template_for
from ..reporting import Report, compare
from ..running.importing import import_replies
from ..storage.table import load
from ..studies.flip import SHAPE, flip_test, table_study
from ..studies.learn import learn
from ..studies.memories import find_memory
from ..studies.search import find_format
from ..studies.study import Study

_TABLE = ("table", "input", "answer", "categories", "hide_names", "sheet", "encoding")


def run(options: argparse.Namespace) -> None:
    plan = design(options.design or "balanced", **_chosen(options, *SHAPE))
    _carry_out(Study(options.model, design=plan, **_study_options(options)), options)


def flip(options: argparse.Namespace) -> None:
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


def learn_online(options: argparse.Namespace) -> None:
    how = _chosen(options, *_TABLE, "trials", "seeds", "dry_run", "ask_again") | _model_options(options)
    memory = Memory(**_chosen(options, "keep", "pick", "size", "embed", "format"))
    outcome = learn(options.model, memory=memory, feedback=Feedback(**_chosen(options, "rated", "wrong")), **how)
    print(outcome if options.dry_run else _conclusion(outcome, options))


def memories(options: argparse.Namespace) -> None:
    how = _chosen(options, *_TABLE, "embed", "most_cases", "dry_run", "ask_again") | _model_options(options)
    print(search := find_memory(options.model, feedback=Feedback(**_chosen(options, "rated", "wrong")), **how))
    if not options.dry_run:
        print(f"\nA one-page summary is in {search.export(Path(options.out, 'summary'))}.")


def formats(options: argparse.Namespace) -> None:
    data = _chosen(options, *_TABLE, "success_rate")
    sizes = _chosen(options, "formats", "k", "seeds", "confirm_seeds", "orders", "dry_run", "ask_again")
    print(find_format(options.model, **data, **sizes, **_model_options(options)))


def import_results(options: argparse.Namespace) -> None:
    table: pd.DataFrame = import_replies(*options.files, out=options.out)
    for model, rows in table.groupby("model"):
        print(f"{options.out} holds {len(rows):,} replies of {model}.")


def report(options: argparse.Namespace) -> int:
    report = Report(load(*options.folders), options.margin)
    if options.out:
        say(f"Figures, tables and report.html are in {report.export(options.out)}.")
    print(json.dumps(report.as_json(), allow_nan=False) if options.json else report)
    unmet = [] if options.require is None else _unmet(report, options.require)
    for line in unmet:
        print(f"Required {options.require}, but {line}.", file=sys.stderr)
    return 1 if unmet else 0


def compare_results(options: argparse.Namespace) -> int:
    change = compare(options.new, options.old)
    drops = [] if options.max_drop is None else change.drops(options.max_drop)
    print(json.dumps(change.as_json(), allow_nan=False) if options.json else change)
    for line in drops:
        print(line, file=sys.stderr)
    return 1 if drops else 0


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
    values = {name: getattr(options, name, None) for name in names}
    return {name: value for name, value in values.items() if value is not None and value is not False}


def _study_options(options: argparse.Namespace) -> dict[str, Any]:
    chosen = _chosen(options, "keep", "pick", "size", "embed")
    memory = {"memory": Memory(**chosen)} if chosen else {}
    return _model_options(options) | _chosen(options, "stop_early") | memory | {"template": options.format}


def _model_options(options: argparse.Namespace) -> dict[str, Any]:
    of_model = ("readout", "base_url", "price", "thinking", "concurrency", "timeout")
    return _chosen(options, "out", "cap", "margin", *of_model) | {
        "settings": dict(options.set),
        "override": [name for names in options.override for name in names],
    }

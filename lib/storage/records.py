"""What a header and a row hold."""

import platform
from collections.abc import Iterable
from dataclasses import asdict
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from typing import Any

from ..designs import Design
from ..experiments import Question
from ..plain import digest, plain
from ..prompts import Template
from ..task import About, Entry
from ..version import __version__
from .store import Part, Record

Cell = tuple[str, int, str, int | None, int]
_LIBRARIES = ("numpy", "pandas", "scipy", "torch", "transformers", "bitsandbytes", "anthropic", "openai")


def header(model: Record, about: About, design: Design, template: Template | str, **more: Any) -> Record:
    """`model` holds its name, source, readout and settings. A `template` given as text is only named."""
    setup = {
        **model,
        "design": design.name,
        "template": template if isinstance(template, str) else template.hash,
        "task": about.name,
        "data": about.fingerprint,
    }
    return {
        "series": digest(setup, 12),  # rows are pooled only within one series
        "setup": setup,
        "about": plain(about),
        "design": plain(design),
        "template": None if isinstance(template, str) else asdict(template),
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": _versions(),
        **more,
    }


def shown(memory: Iterable[Entry]) -> list[list[Any]]:
    return [[plain(case.input), plain(output), reward, case.group] for case, output, reward in memory]


def row(question: Question, memory: list[list[Any]]) -> Record:
    experiment, seed, condition, k, trial, case, _ = question
    return {
        "experiment": experiment, "seed": seed, "condition": condition, "k": k, "trial": trial,
        "input": plain(case.input), "group": case.group, "gold": plain(case.answer), "memory": memory,
    }  # fmt: skip


def cell(record: Record) -> Cell:
    """A row's place in its series. A later row in the same place replaces the earlier one."""
    return record["experiment"], record["seed"], record["condition"], record["k"], record["trial"]


def latest(parts: Iterable[Part]) -> dict[Cell, Record]:
    """The row that stands in each place of one series."""
    found: dict[Cell, Record] = {}
    regraded = set()
    for header, rows, _ in parts:
        own_grader = not header["about"]["choices"]
        for record in rows:
            before = found.get(cell(record))
            if own_grader and before and header["run"] not in regraded and _regrades(record, before):
                # The grader has changed. This run regrades all of its design, and older grades beyond that are stale.
                regraded.add(header["run"])
                found = {place: row for place, row in found.items() if _within(place, header["design"])}
            if record["status"] != "failed" or not before:
                found[cell(record)] = record
    return found


def _regrades(record: Record, before: Record) -> bool:
    if record.get("grade") is None or before.get("grade") is None or record["grade"] == before["grade"]:
        return False
    return bool(record["reply"] == before["reply"] and record["gold"] == before["gold"])


def _within(place: Cell, design: Record) -> bool:
    _, seed, condition, k, trial = place
    if k is None:
        return seed in design["loop_seeds"] and condition in design["loop_conditions"] and trial < design["trials"]
    asked = k in design["sizes"] and (not k or condition in design["conditions"])
    return bool(asked and seed in design["seeds"] and trial < design["orders"])


@cache
def _versions() -> dict[str, str]:
    found = {"rewardflip": __version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        try:
            found[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    return found

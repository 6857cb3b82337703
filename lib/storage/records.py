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
from .store import Record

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


@cache
def _versions() -> dict[str, str]:
    found = {"rewardflip": __version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        try:
            found[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    return found

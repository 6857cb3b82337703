"""The flip test, on a labelled table or on an agent. Both go through the study's runner and report."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any

import pandas as pd

from .. import designs
from ..analysis.verdicts import FEWEST_SEEDS, MARGIN, check_margin
from ..designs import Design
from ..errors import BadInput
from ..models.function import Agent, Function
from ..reporting import Report
from ..running import run
from ..storage.store import Store
from ..task import Attempt, Case, Scale, tidy_number
from . import cases as own_cases
from . import labelled
from .cases import Grader, OwnCases
from .leaks import leaks_in_history
from .logs import of_kind, rewarded
from .matching import folded
from .plans import FLIP, fixed_design, loop_design, with_conditions
from .rewards import infer_range

SHAPE = ("only", "seeds", "loop_seeds", "sizes", "conditions", "orders", "trials")


def flip_table(
    source: str | Path | pd.DataFrame,
    input: str,
    answer: str,
    model: str,
    *,
    categories: Iterable[str] | None = None,
    hide_names: bool = False,
    success_rate: float = 0.5,
    sheet: str | None = None,
    design: str | Design | None = None,
    margin: float = MARGIN,
    **options: Any,
) -> Report:
    """The flip test of a model on a table of texts and their categories.

    `options` are those of `design` (seeds, sizes and so on) and of `run` (out, cap and so on).
    """
    check_margin(margin)
    task, plan = table_task(
        source, input, answer, categories, hide_names, success_rate, sheet, design,
        {name: options.pop(name, None) for name in SHAPE},
    )  # fmt: skip
    template = options.pop("template", None) or labelled.TEMPLATE
    return Report(run(model, plan, task=task, template=template, **options), margin)


def table_task(
    source: str | Path | pd.DataFrame,
    input: str,
    answer: str,
    categories: Iterable[str] | None,
    hide_names: bool,
    success_rate: float,
    sheet: str | None,
    design: str | Design | None,
    shape: dict[str, Any],
) -> tuple[labelled.Labelled, Design]:
    if design is None and not shape.get("only") and shape.get("loop_seeds") is None:
        shape = shape | {"only": "fixed"}
    plan = designs.design(design or FLIP, **shape)
    cases, notes = labelled.read_cases(source, input, answer, categories, sheet)
    if hide_names:
        cases = labelled.with_hidden_names(cases)
    name = f"{answer} from {input}" + ", names hidden" * hide_names
    if plan.seeds:
        notes.append(f"Fixed memories were made from held-apart rows, {success_rate:.0%} of them right.")
    task = labelled.Labelled(name, cases, plan, success_rate, notes)
    # Fewer seeds with rows of their own say more than many that share them.
    for experiment, field in (("fixed", "seeds"), ("loop", "loop_seeds")):
        if shape.get(field) is None and task.about.independent[experiment] >= FEWEST_SEEDS:
            plan = replace(plan, **{field: getattr(plan, field)[: task.about.independent[experiment]]})
    return task, plan


def flip_test(
    agent: Agent | str,
    cases: Iterable[Case] | None = None,
    *,
    grade: Grader | None = None,
    history: Iterable[Attempt] | None = None,
    out: str | Path | None = None,
    version: object = None,
    name: str | None = None,
    reward_range: tuple[float, float] | None = None,
    lower_is_better: bool = False,
    retry: bool = False,
    similar: bool = True,
    prompt: Agent | None = None,
    seeds: int | None = None,
    sizes: Iterable[int] | None = None,
    orders: int | None = None,
    trials: int | None = None,
    conditions: Iterable[str] | None = None,
    concurrency: int | None = None,
    margin: float = MARGIN,
    **options: Any,
) -> Report:
    """Does `agent(input, memory)` learn from the rewards in its memory? docs/your-own-agent.md has every option.

    With `history`, each seed draws a fixed memory from it; without, the agent builds its own in a loop. Without
    `grade`, the test measures sensitivity alone, and `cases` may be left out too.
    """
    check_margin(margin)
    task, plan = cases_task(
        cases, grade, history, reward_range=reward_range, lower_is_better=lower_is_better, retry=retry, similar=similar,
        seeds=seeds, sizes=sizes, orders=orders, trials=trials, conditions=conditions,
    )  # fmt: skip
    if isinstance(agent, str):
        options = {
            "template": own_cases.template(task.about.scale),
            **{k: v for k, v in options.items() if v is not None},
        }
        return Report(run(agent, plan, out, task=task, concurrency=concurrency, **options), margin)
    if options:
        raise BadInput(f"flip_test takes no {next(iter(options))}= with a function as the agent.")
    model = Function(
        agent, name=name, version=version, concurrency=1 if concurrency is None else concurrency, prompt=prompt
    )
    _check_version(model, out)
    return Report(run(model, plan, out, task=task), margin)


def cases_task(
    cases: Iterable[Case] | None,
    grade: Grader | None,
    history: Iterable[Attempt] | None,
    *,
    reward_range: tuple[float, float] | None,
    lower_is_better: bool,
    seeds: int | None,
    sizes: Iterable[int] | None,
    orders: int | None,
    conditions: Iterable[str] | None,
    trials: int | None = None,
    retry: bool = False,
    similar: bool = True,
) -> tuple[OwnCases, Design]:
    if history is None and (grade is None or cases is None):
        raise BadInput("Without a history the agent builds its own memory, which needs both cases and grade=.")
    if grade is not None and (cases is None or not callable(grade)):
        raise BadInput("grade= must be a function of (case, output), and needs cases with their right answers.")
    past, notes = ([], []) if history is None else rewarded(history)
    declared = (0, 1) if reward_range is None and not past else reward_range
    low, high = map(tidy_number, infer_range([attempt.reward or 0 for attempt in past], declared))
    scale = Scale(high, low) if lower_is_better else Scale(low, high)
    tests = _held_apart(past, retry) if cases is None else of_kind(cases, Case, "cases")
    if past:
        found = leaks_in_history(past)
        for warning in found:
            warnings.warn(warning, stacklevel=3)
        past, left_out = (past, []) if retry else _unseen(past, tests, quietly=cases is None)
        drawn = "the attempts most like its cases" if similar else "attempts drawn at random"
        notes += [*found, *left_out, f"Each seed's memory holds {drawn}."]
        plan = fixed_design(len(tests), len(past), retry, seeds, sizes, orders)
    else:
        plan = loop_design(len(tests), retry, seeds, trials)
    if trials is not None if past else sizes is not None or orders is not None:
        raise BadInput("sizes and orders are for a fixed history; trials is for a loop, which has none.")
    plan = with_conditions(plan, conditions, graded=grade is not None)
    return OwnCases(tests, past, grade, plan, scale, retry=retry, similar=similar, notes=notes), plan


def _held_apart(history: Sequence[Attempt], retry: bool) -> list[Case]:
    """Inputs of the log itself to test on: half of them, and no more than the design needs."""
    inputs = list({folded(attempt.input): attempt.input for attempt in history}.values())
    n = min(len(inputs) if retry else max(len(inputs) // 2, 1), len(FLIP.seeds) * FLIP.orders)
    return [Case(input) for input in Random("held apart").sample(inputs, n)]


def _unseen(history: Sequence[Attempt], cases: Sequence[Case], quietly: bool) -> tuple[list[Attempt], list[str]]:
    asked = {folded(case.input) for case in cases}
    kept = [attempt for attempt in history if folded(attempt.input) not in asked]
    if not kept:
        raise BadInput(
            "Every attempt in the history is at one of the test cases, so none is left for a memory. Give other "
            "cases, or retry=True if retrying the same task is the point."
        )
    note = f"Left out {len(history) - len(kept):,} attempts that match a test case; retry=True would keep them."
    return kept, [note] * (len(kept) < len(history) and not quietly)


def _check_version(model: Function, out: str | Path | None) -> None:
    mine = model.details()["agent"]
    for header, _, _ in Store(out).parts():
        same = header["setup"]["settings"] == model.settings and header.get("agent", {}).get("name") == mine["name"]
        if same and header["agent"]["source"] != mine["source"]:
            raise BadInput(
                f"The agent's source has changed since version {model.settings['version']!r} was saved in {out}, so "
                "its saved calls can't be reused. Give a new version=, or a name= if this is another agent."
            )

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
from ..conditions import REPEAT
from ..designs import BLOCK, DESIGNS, Design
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
from .rewards import infer_range

# The flip itself, and the three ways to design a memory.
FLIP = replace(
    DESIGNS["balanced"], name="flip", sizes=(0, 8), conditions=("true", "flipped", "none", "success_filtered"),
    loop_conditions=("true", "flipped", "none", "success_filtered"),
)  # fmt: skip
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
    notes.append(f"Past attempts were made from held-apart rows, {success_rate:.0%} of them right.")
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
    if history is None and (grade is None or cases is None):
        raise BadInput("Without a history the agent builds its own memory, which needs both cases and grade=.")
    if grade is not None and (cases is None or not callable(grade)):
        raise BadInput("grade= must be a function of (case, output), and needs cases with their right answers.")
    past, notes = ([], []) if history is None else rewarded(history)
    low, high = map(tidy_number, infer_range([a.reward or 0 for a in past], reward_range or (None if past else (0, 1))))
    scale = Scale(high, low) if lower_is_better else Scale(low, high)
    tests = _held_apart(past, retry) if cases is None else of_kind(cases, Case, "cases")
    if past:
        found = leaks_in_history(past)
        for warning in found:
            warnings.warn(warning, stacklevel=2)
        past, left_out = (past, []) if retry else _unseen(past, tests, quietly=cases is None)
        drawn = "the attempts most like its cases" if similar else "attempts drawn at random"
        notes += [*found, *left_out, f"Each seed's memory holds {drawn}."]
        plan = _fixed_design(len(tests), len(past), seeds, sizes, orders)
    else:
        plan = _loop_design(len(tests), retry, seeds, trials)
    if trials is not None if past else sizes is not None or orders is not None:
        raise BadInput("sizes and orders are for a fixed history; trials is for a loop, which has none.")
    plan = _with_conditions(plan, conditions, graded=grade is not None)
    task = OwnCases(tests, past, grade, plan, scale, retry=retry, similar=similar, notes=notes)
    if isinstance(agent, str):
        options = {"template": own_cases.template(scale), **{k: v for k, v in options.items() if v is not None}}
        return Report(run(agent, plan, out, task=task, concurrency=concurrency, **options), margin)
    if options:
        raise BadInput(f"flip_test takes no {next(iter(options))}= with a function as the agent.")
    model = Function(
        agent, name=name, version=version, concurrency=1 if concurrency is None else concurrency, prompt=prompt
    )
    _check_version(model, out)
    return Report(run(model, plan, out, task=task), margin)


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


def _fixed_design(
    cases: int, history: int, seeds: int | None, sizes: Iterable[int] | None, orders: int | None
) -> Design:
    plan = designs.design(
        FLIP, only="fixed", seeds=seeds, sizes=[min(8, history)] if sizes is None else sizes, orders=orders
    )
    size = max(plan.sizes)
    if not 0 < size <= history:
        raise BadInput(f"A memory must hold from 1 attempt to the {history} that the history has, not {size}.")
    if seeds is None:
        seeds = min(len(FLIP.seeds), max(cases // (orders or 1), 1))
        if history // size >= FEWEST_SEEDS:  # else seeds must share history, and the verdict says so
            seeds = min(seeds, history // size)
    wanted = max(-(-len(FLIP.seeds) * FLIP.orders // seeds), FLIP.orders) if seeds >= FEWEST_SEEDS else FLIP.orders
    return designs.design(plan, seeds=seeds, orders=min(orders or min(wanted, max(cases // seeds, 1)), cases))


def _loop_design(cases: int, retry: bool, seeds: int | None, trials: int | None) -> Design:
    fewest = 12  # with six trials in the last block, fewer seeds could never show a negligible effect
    if trials is None:
        trials = min(max(cases // fewest // BLOCK, 2) * BLOCK, FLIP.trials)
        trials = trials if retry else min(trials, cases)
    plan = designs.design(FLIP, only="loop", trials=trials)
    if trials < 2:
        raise BadInput("A loop needs at least two trials: give more cases, or retry=True to repeat one.")
    usual = min(max(cases // trials, fewest), len(FLIP.loop_seeds))
    return designs.design(plan, loop_seeds=usual if seeds is None else seeds)


def _with_conditions(plan: Design, conditions: Iterable[str] | None, graded: bool) -> Design:
    if not graded:  # no score without memory to compare with, but the change between identical runs
        plan = replace(plan, sizes=plan.sizes[1:], conditions=("true", "flipped", REPEAT))
    if conditions is None:
        return plan
    names = [
        "true",
        "flipped",
        *[REPEAT] * (not graded),
        *([conditions] if isinstance(conditions, str) else conditions),
    ]
    barred = ("success_only", "failure_only") if plan.seeds else designs.FIXED_ONLY
    if unfit := [name for name in names if name in barred]:
        raise BadInput(f"{unfit[0]} can't be used here: it rewrites past attempts in a way only a table allows.")
    return designs.design(plan, conditions=names)


def _check_version(model: Function, out: str | Path | None) -> None:
    mine = model.details()["agent"]
    for header, _, _ in Store(out).parts():
        same = header["setup"]["settings"] == model.settings and header.get("agent", {}).get("name") == mine["name"]
        if same and header["agent"]["source"] != mine["source"]:
            raise BadInput(
                f"The agent's source has changed since version {model.settings['version']!r} was saved in {out}, so "
                "its saved calls can't be reused. Give a new version=, or a name= if this is another agent."
            )

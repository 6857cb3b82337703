"""The flip test, on a labelled table or on an agent. Each only builds a study."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any

import pandas as pd

from ..common import designs
from ..common.designs import FEWEST_SEEDS, MARGIN, MAX_SIZE, Design
from ..conditions import OwnCondition
from ..errors import BadInput
from ..likeness import folded
from ..own import labelled, plans
from ..own.cases import Grader, OwnHistory, OwnLoop
from ..own.leaks import leaks_in_history
from ..own.logs import of_kind, rewarded, spellings
from ..own.plans import FLIP, Shape
from ..own.rewards import infer_range
from ..plain import counted, text
from ..reporting import Report
from ..running.budget import Work
from ..task import Attempt, Case, Scale, Task, tidy_number
from .study import AnyModel, Study

SHAPE = ("only", "seeds", "loop_seeds", "sizes", "conditions", "orders", "trials")


def flip_table(
    source: str | Path | pd.DataFrame,
    input: str,
    answer: str,
    model: AnyModel,
    *,
    categories: Iterable[str] | None = None,
    hide_names: bool = False,
    success_rate: float = 0.5,
    sheet: str | None = None,
    design: str | Design | None = None,
    margin: float = MARGIN,
    dry_run: bool = False,
    **options: Any,
) -> Any:
    """The flip test of a model on a table of texts and their categories, as a Report; with `dry_run`, only its quote.

    `options` are `encoding`, those of `design` (seeds, sizes and so on) and those of `run` (out, cap and so on).
    """
    how = _how_to_run(options)
    study = table_study(
        source,
        input,
        answer,
        model,
        categories=categories,
        hide_names=hide_names,
        success_rate=success_rate,
        sheet=sheet,
        design=design,
        margin=margin,
        **options,
    )
    return _carry_out(study, dry_run, how)


def table_study(
    source: str | Path | pd.DataFrame,
    input: str,
    answer: str,
    model: AnyModel,
    *,
    categories: Iterable[str] | None = None,
    hide_names: bool = False,
    success_rate: float = 0.5,
    sheet: str | None = None,
    encoding: str | None = None,
    design: str | Design | None = None,
    stop_early: bool = False,
    **options: Any,
) -> Study:
    shape = {name: options.pop(name, None) for name in SHAPE}
    if design is None and not shape["only"] and shape["loop_seeds"] is None:
        shape["only"] = "fixed"
    plan = designs.design(design or FLIP, **shape)
    cases, notes = labelled.read_cases(source, input, answer, categories, sheet, encoding)
    name = f"{answer} from {input}"
    if hide_names:
        cases, key = labelled.with_hidden_names(cases)
        name, notes = f"{name}, names hidden", [*notes, key]
    if stop_early:
        plan = designs.stopping_early(plan)
        plan = replace(plan, seeds=plan.seeds[: len(cases) // 2])
    task = labelled.Labelled(name, cases, plan, success_rate, notes)
    # Fewer seeds with rows of their own say more than many that share them.
    if shape["seeds"] is None and task.about.independent["fixed"] >= FEWEST_SEEDS and not stop_early:
        plan = replace(plan, seeds=plan.seeds[: task.about.independent["fixed"]])
    if shape["loop_seeds"] is None and task.about.independent["loop"] >= FEWEST_SEEDS and not stop_early:
        plan = replace(plan, loop_seeds=plan.loop_seeds[: task.about.independent["loop"]])
    return Study(model, task, plan, **options)


def flip_test(
    agent: AnyModel,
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
    prompt: Callable[[Any, Any], Any] | None = None,
    new_memory: Callable[[], Any] | None = None,
    remember: Callable[[Any, Attempt], Any] | None = None,
    attempts_per_case: int | None = None,
    seeds: int | None = None,
    sizes: Iterable[int | str] | int | str | None = None,
    orders: int | None = None,
    trials: int | None = None,
    conditions: Iterable[str | OwnCondition] | None = None,
    stop_early: bool = False,
    concurrency: int | None = None,
    margin: float = MARGIN,
    dry_run: bool = False,
    **options: Any,
) -> Any:
    """Does `agent(input, memory)` learn from the rewards in its memory? docs/your-own-agent.md has every option.

    With `history`, memories are drawn from it; without, the agent builds its own in a loop. Without `grade`, the test
    measures sensitivity alone, and `cases` may be left out too. It returns a Report, or with `dry_run` only its quote.
    """
    if grade is not None and (cases is None or not callable(grade)):
        raise BadInput("grade= must be a function of (case, output), and needs cases with their right answers.")
    shape, how = Shape(seeds, orders, trials, stop_early), _how_to_run(options)
    tests = None if cases is None else of_kind(cases, Case, "cases")
    task: Task
    if history is None:
        if grade is None or tests is None:
            raise BadInput("Without a history the agent builds its own memory, which needs both cases and grade=.")
        if sizes is not None or orders is not None:
            raise BadInput("sizes and orders are for a fixed history; trials is for a loop, which has none.")
        if attempts_per_case is None:
            plan = plans.loop_design(len(tests), shape, retry=retry)
        elif trials is None:
            tests = _distinct(tests)
            plan = plans.retries_design(len(tests), attempts_per_case, shape)
        else:
            raise BadInput("Give attempts_per_case or trials, not both.")
        scale = _scale([], (0, 1) if reward_range is None else reward_range, lower_is_better)
        task = OwnLoop(tests, grade, plan, scale, retry=retry, retries=attempts_per_case is not None, similar=similar)
        spelled = {}
    else:
        if trials is not None or attempts_per_case is not None:
            raise BadInput("trials is for a loop, as is attempts_per_case, and a loop starts with no history.")
        # Read twice, and a Log carries notes.
        history = history if isinstance(history, list) else of_kind(history, Attempt, "history")
        (past, notes), spelled = rewarded(history), spellings(history)
        if spelled and callable(agent):
            notes.append(
                f"Rewards reach the agent as the history spells them: {' and '.join(map(repr, spelled.values()))}."
            )
        scale = _scale(past, reward_range, lower_is_better)
        task, plan = _history_task(
            past, tests, grade, scale, sizes, shape, notes, retry=retry, similar=similar, stateful=remember is not None
        )
    plan = plans.with_conditions(plan, conditions, graded=grade is not None)
    if callable(agent):
        options |= {"name": name, "version": version, "prompt": prompt, "spellings": spelled}
    study = Study(
        agent,
        task,
        plan,
        out=out,
        margin=margin,
        concurrency=concurrency,
        new_memory=new_memory,
        remember=remember,
        **options,
    )
    return _carry_out(study, dry_run, how)


def _history_task(
    past: list[Attempt],
    cases: list[Case] | None,
    grade: Grader | None,
    scale: Scale,
    sizes: Iterable[int | str] | int | str | None,
    shape: Shape,
    notes: list[str],
    *,
    retry: bool,
    similar: bool,
    stateful: bool,
) -> tuple[Task, Design]:
    for leak in leaks_in_history(past):
        warnings.warn(leak, stacklevel=3)
        notes.append(leak)
    tests = _held_apart(past, retry) if cases is None else cases
    usable = past if retry else _unseen(past, tests)
    if len(usable) < len(past) and cases is not None:
        notes.append(f"Left out {len(past) - len(usable):,} attempts that match a test case; retry=True keeps them.")
    dealt, long = plans.memory_sizes(sizes, given=len(past), usable=len(usable))
    # A store costs a write for every attempt, so the cases of a seed share one.
    pooled = stateful and long is None
    if long is None:
        plan = plans.dealt_design(len(tests), len(usable), dealt, shape, retry=retry, pooled=pooled)
        drawn = f"the attempts most like its {'cases' if pooled else 'case'}" if similar else "attempts drawn at random"
        notes.append(f"Each memory holds {drawn}, with both outcomes where the history has them.")
    else:
        tests = _distinct(tests)
        plan = plans.whole_design(len(tests), dealt, long, shape)
        which = "the whole history" if long == len(usable) else f"one random sample of the {len(usable):,}"
        notes.append(f"Every case is given the same {counted(long, 'attempt')}: {which}.")
        if stateful:
            notes.append(
                "Each condition has one store, so luck in remember() counts as an effect unless it takes a seed."
            )
        usable = [usable[i] for i in sorted(Random("history").sample(range(len(usable)), long))]
    task = OwnHistory(
        tests, usable, grade, plan, scale, similar=similar, pooled=pooled, whole=long is not None, notes=notes
    )
    if plan.stop_early and max(plan.sizes) <= MAX_SIZE:  # a memory that comes again is no new evidence
        plan = replace(plan, seeds=task.seeds_with_new_memories())
    return task, plan


def _scale(past: Sequence[Attempt], declared: tuple[float, float] | None, lower_is_better: bool) -> Scale:
    low, high = map(tidy_number, infer_range([attempt.reward or 0 for attempt in past], declared))
    return Scale(high, low) if lower_is_better else Scale(low, high)


def _held_apart(history: Sequence[Attempt], retry: bool) -> list[Case]:
    """Inputs of the log itself to test on: half of them, and no more than the design needs."""
    inputs = list({folded(attempt.input): attempt.input for attempt in history}.values())
    n = min(len(inputs) if retry else max(len(inputs) // 2, 1), plans.USUAL_CASES)
    return [Case(input) for input in Random("held apart").sample(inputs, n)]


def _distinct(cases: Sequence[Case]) -> list[Case]:
    """Where the case is the unit, one that comes again is no new evidence."""
    return list({text(case.input): case for case in cases}.values())


def _unseen(history: Sequence[Attempt], cases: Sequence[Case]) -> list[Attempt]:
    asked = {folded(case.input) for case in cases}
    if kept := [attempt for attempt in history if folded(attempt.input) not in asked]:
        return kept
    raise BadInput(
        "Every attempt in the history is at one of the test cases, so none is left for a memory. Give other "
        "cases, or retry=True if retrying the same task is the point."
    )


def _how_to_run(options: dict[str, Any]) -> dict[str, bool]:
    """Takes the arguments of `Study.run` out of the options."""
    return {name: options.pop(name) for name in ("pilot_only", "ask_again", "replan") if name in options}


def _carry_out(study: Study, dry_run: bool, how: dict[str, bool]) -> Report | Work:
    if dry_run:
        return study.quote(pilot_only=how.get("pilot_only", False), ask_again=how.get("ask_again", False))
    return Report(study.run(**how), study.margin)

"""The flip test, on a labelled table or on an agent. Each only builds a study."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

import pandas as pd

from ..conditions import NO_MEMORY, OwnCondition
from ..errors import BadInput
from ..memory import Memory
from ..reporting import Report
from ..schema import designs
from ..schema.designs import FEWEST_SEEDS, MARGIN, Design
from ..task import About, Attempt, Case
from ..user_data import labelled, plans, setups
from ..user_data.cases import Grader, noted, same
from ..user_data.history import entries_of, of_kind, scale_of
from ..user_data.plans import FLIP, MOST_STORED, USUAL_CASES, Shape, Sizes
from .study import HOW, AnyModel, Study, check_memory, given, take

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
    memory: Memory | None = None,
    design: str | Design | None = None,
    margin: float = MARGIN,
    dry_run: bool = False,
    **options: Any,
) -> Any:
    """The flip test of a model on a table of texts and their categories, as a Report; with `dry_run`, only its quote.

    `options` are `encoding`, those of `design` (seeds, sizes and so on) and those of `run` (out, cap and so on).
    """
    options |= {"categories": categories, "hide_names": hide_names, "success_rate": success_rate, "sheet": sheet}
    build = partial(table_study, source, input, answer, model, design=design)
    return carry_out(build, dry_run, memory=memory, margin=margin, **options)


def table_study(source: str | Path | pd.DataFrame, input: str, answer: str, model: AnyModel, **options: Any) -> Study:
    """What `flip_table` runs."""
    rate, design, memory = options.pop("success_rate", 0.5), options.pop("design", None), options.get("memory")
    check_memory(memory)
    shape, stop_early = {name: options.pop(name, None) for name in SHAPE}, options.pop("stop_early", False)
    about, cases = labelled.read_cases(source, input, answer, **take(options, *labelled.READING))
    if design is None and not shape["only"] and shape["loop_seeds"] is None:
        shape["only"] = "fixed"
    plan = designs.design(design or FLIP, **shape)
    if memory and plan.seeds:
        if plan.loop_seeds or shape["sizes"] is not None:
            raise BadInput("With memory=, run one experiment at a time, and give the size in the memory.")
        rng = Random("rows")
        rows, tested = rng.sample(cases, len(cases)), min(len(cases) // 2, USUAL_CASES * (5 if stop_early else 1))
        past = labelled.attempts(rows[tested:][:MOST_STORED], about.choices, rate, rng)
        about = noted(about, f"The history was made from other rows, {rate:.0%} right.")
        asked = Shape(seeds=shape["seeds"], orders=shape["orders"], stop_early=stop_early)
        task, plan = setups.on_a_history(setups.Data(about, rows[:tested], same, past), asked, "memory", memory)
        return Study(model, task, plans.with_conditions(plan, shape["conditions"] or [], graded=True), **options)
    if stop_early:
        plan = designs.stopping_early(plan)
        plan = replace(plan, seeds=plan.seeds[: len(cases) // 2])
    elif NO_MEMORY not in plan.loop_conditions and design is None:
        plan = replace(plan, loop_conditions=(*plan.loop_conditions, NO_MEMORY))
    table = labelled.Labelled(about, cases, plan, rate)
    # Fewer seeds with rows of their own say more than many that share them.
    for experiment, seeds in (("fixed", "seeds"), ("loop", "loop_seeds")):
        if shape[seeds] is None and (apart := table.about.independent[experiment]) >= FEWEST_SEEDS and not stop_early:
            plan = replace(plan, **{seeds: getattr(plan, seeds)[:apart]})
    return Study(model, table, plan, **options)


def flip_test(
    agent: AnyModel,
    cases: Iterable[Case] | None = None,
    *,
    grade: Grader | None = None,
    history: Iterable[Attempt] | None = None,
    memory: Memory | None = None,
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
    seeds: int | str | None = None,
    sizes: Sizes = None,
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
    data = _data(cases, grade, history, reward_range, lower_is_better)
    shape = Shape(seeds, sizes, orders, trials, attempts_per_case, stop_early, retry)
    check_memory(memory)
    if memory and sizes is not None:
        raise BadInput("Give the size in memory=, or as sizes=, but not both.")
    pick = "contrasting" if similar else "random"
    if data.history:
        task, plan = setups.on_a_history(data, shape, "store" if remember else pick, memory)
    else:
        task, plan = setups.in_a_loop(data, shape)
    plan = plans.with_conditions(plan, [] if memory and conditions is None else conditions, graded=grade is not None)
    options |= given(name=name, version=version, prompt=prompt, concurrency=concurrency)
    options |= given(new_memory=new_memory, remember=remember)
    build = partial(Study, agent, task, plan, memory=memory, pick=pick, out=out, margin=margin)
    return carry_out(build, dry_run, **options)


def _data(
    cases: Iterable[Case] | None,
    grade: Grader | None,
    history: Iterable[Attempt] | None,
    reward_range: tuple[float, float] | None,
    lower_is_better: bool,
) -> setups.Data:
    if grade is not None and (cases is None or not callable(grade)):
        raise BadInput("grade= must be a function of (case, output), and needs cases with their right answers.")
    tests = None if cases is None else of_kind(cases, Case, "cases")
    past = [] if history is None else entries_of(history)
    scale, notes = scale_of(past, reward_range, lower_is_better), getattr(history, "notes", ())
    return setups.Data(About("own cases" if grade else "own log", scale=scale, notes=notes), tests, grade, past)


def carry_out(build: Callable[..., Study], dry_run: bool, saved_only: bool = False, **options: Any) -> Any:
    """A Report, or with `dry_run` the quote. The `options` are those of `build`, and of the study's `run`."""
    how = take(options, *HOW)
    study = build(**options)
    if saved_only:
        return Report(rows, study.margin) if len(rows := study.saved()) else None
    if dry_run:
        return study.quote(**take(how, "pilot_only", "ask_again"))
    return Report(study.run(**how), study.margin)

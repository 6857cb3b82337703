"""The flip test, on a labelled table or on an agent. Each only builds a study."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

import pandas as pd

from ..common import designs
from ..common.designs import FEWEST_SEEDS, HEADLINE_SIZE, MARGIN, Design
from ..memory.words import folded
from ..conditions import NO_MEMORY, OwnCondition
from ..errors import BadInput
from ..memory import Memory
from ..own import labelled, plans
from ..own.cases import Grader, OwnHistory, OwnLoop, noted, same
from ..own.history import entries_of, of_kind, scale_of
from ..own.plans import FLIP, MOST_STORED, USUAL_CASES, Shape, Sizes
from ..plain import counted, text
from ..reporting import Report
from ..task import About, Attempt, Case, Entry, Task
from .study import HOW, AnyModel, Study, given, take

SHAPE = ("only", "seeds", "loop_seeds", "sizes", "conditions", "orders", "trials")
_DRAWN = {
    "similar": "Each memory holds the attempts most like its case, with both outcomes where the history has them.",
    "random": "Each memory holds attempts drawn at random, with both outcomes where the history has them.",
    "store": "Each seed's store holds attempts drawn at random from the history.",
}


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
        asked = Shape(shape["seeds"], shape["orders"], None, stop_early)
        task, plan = _on_a_history(about, rows[:tested], past, same, "memory", memory, asked)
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
    if grade is not None and (cases is None or not callable(grade)):
        raise BadInput("grade= must be a function of (case, output), and needs cases with their right answers.")
    shape = Shape(seeds, orders, trials, stop_early, retry)
    tests = None if cases is None else of_kind(cases, Case, "cases")
    past = [] if history is None else entries_of(history)
    about = About("own cases" if grade else "own log", scale=scale_of(past, reward_range, lower_is_better))
    task: Task
    if past:
        if trials is not None or attempts_per_case is not None:
            raise BadInput("trials is for a loop, as is attempts_per_case, and a loop starts with no history.")
        about = noted(about, *getattr(history, "notes", ()))
        draw = "memory" if memory else "store" if remember else "similar" if similar else "random"
        task, plan = _on_a_history(about, tests, past, grade, draw, memory or sizes, shape)
    elif grade is None or tests is None:
        raise BadInput("Without a history the agent builds its own memory, which needs both cases and grade=.")
    elif sizes is not None or orders is not None:
        raise BadInput("sizes and orders are for a fixed history. A loop takes trials=, and memory=Memory(size=...).")
    elif trials is not None and attempts_per_case is not None:
        raise BadInput("Give attempts_per_case or trials, not both.")
    else:
        if retries := attempts_per_case is not None:
            tests = list({text(case.input): case for case in tests}.values())  # one that comes again is no new evidence
        plan = plans.loop_design(len(tests), attempts_per_case, shape)
        about = _untested(about, len(tests), len(plan.loop_seeds) * (1 if retries else plan.trials), plan)
        task = OwnLoop(replace(about, retries=retries), tests, grade, plan, retry=retry)
    if memory and sizes is not None:
        raise BadInput("Give the size in memory=, or as sizes=, but not both.")
    plan = plans.with_conditions(plan, [] if memory and conditions is None else conditions, graded=grade is not None)
    options |= given(name=name, version=version, prompt=prompt, new_memory=new_memory, remember=remember)
    options |= given(concurrency=concurrency)
    return carry_out(partial(Study, agent, task, plan), dry_run, memory=memory, out=out, margin=margin, **options)


def carry_out(build: Callable[..., Study], dry_run: bool, saved_only: bool = False, **options: Any) -> Any:
    """A Report, or with `dry_run` the quote. The `options` are those of `build`, and of the study's `run`."""
    how = take(options, *HOW)
    study = build(**options)
    if saved_only:
        return Report(rows, study.margin) if len(rows := study.saved()) else None
    if dry_run:
        return study.quote(**take(how, "pilot_only", "ask_again"))
    return Report(study.run(**how), study.margin)


def _on_a_history(
    about: About,
    cases: list[Case] | None,
    past: list[Entry],
    grade: Grader | None,
    draw: str,
    sizes: Memory | Sizes,
    shape: Shape,
) -> tuple[Task, Design]:
    """`OwnHistory` explains `draw`. Without `cases`, inputs of the history itself are held apart to test on."""
    tests = _held_apart(past, shape.retry) if cases is None else cases
    usable, notes = past if shape.retry else _unseen(past, tests), list(about.notes)
    if len(usable) < len(past) and cases is not None:
        notes.append(f"Left out {len(past) - len(usable):,} attempts that match a test case; retry=True keeps them.")
    if sizes is None and draw == "store":
        if len(usable) > MOST_STORED:
            notes.append(f'A store gets the latest {MOST_STORED:,} of {len(usable):,} attempts; sizes="all" gives all.')
        usable, sizes = usable[-MOST_STORED:], "all"
    if draw == "memory" and not isinstance(sizes, Memory):
        raise BadInput(f"memory= takes a Memory, such as Memory(keep='successes'), not {sizes!r}.")
    if isinstance(sizes, Memory):
        every = shared = [sizes.size]
        notes.append(f"{sizes!r} picks from a history of {counted(len(usable), 'attempt')}.")
    else:
        sizes = min(HEADLINE_SIZE, len(usable)) if sizes is None else sizes
        every, shared = plans.memory_sizes(sizes, len(past), len(usable))
        notes += [_DRAWN[draw]] * bool(set(every) - {0, *shared})
        for k in shared:
            which = "the whole history" if k == len(usable) else f"one random sample of the {len(usable):,}"
            notes.append(f"Every case is given the same {counted(k, 'attempt')}: {which}.")
    plan = plans.history_design(len(tests), len(usable), every, shared, shape)
    about = replace(about, notes=tuple(notes), shared_sizes=(0, *shared) if shared else ())
    about = _untested(about, len(tests), len(plan.seeds) * plan.orders, plan)
    return OwnHistory(about, tests, usable, grade, plan, draw), plan


def _untested(about: About, cases: int, tested: int, plan: Design) -> About:
    if tested >= cases or plan.stop_early:
        return about
    return noted(about, f'{cases - tested:,} of the {cases:,} cases are left untested; seeds="all" uses them all.')


def _held_apart(history: Sequence[Entry], retry: bool) -> list[Case]:
    """Inputs of the log itself to test on: half of them, and no more than the design needs."""
    inputs = list({folded(entry.input): entry.input for entry in history}.values())
    n = min(len(inputs) if retry else max(len(inputs) // 2, 1), USUAL_CASES)
    return [Case(input) for input in Random("held apart").sample(inputs, n)]


def _unseen(history: Sequence[Entry], cases: Sequence[Case]) -> list[Entry]:
    asked = {folded(case.input) for case in cases}
    if kept := [entry for entry in history if folded(entry.input) not in asked]:
        return kept
    raise BadInput(
        "Every attempt in the history is at one of the test cases, so none is left for a memory. Give other "
        "cases, or retry=True if retrying the same task is the point."
    )

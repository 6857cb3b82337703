"""This module runs the flip test on a user's own data: `flip_test` for an agent, and `flip_table` for a table.

Each function turns its arguments into a task and a design, and runs them as one Study.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any, Literal, overload

import pandas as pd

from ..conditions import NO_MEMORY, CustomCondition
from ..errors import BadInput
from ..memory import Memory
from ..reporting import Report
from ..running.cost_estimate import CostEstimate
from ..schema import designs
from ..schema.designs import DEFAULT_MARGIN, MIN_SEEDS, Design
from ..task import About, Attempt, Case, Task
from ..user_data import labelled, plans, setups
from ..user_data.cases import Grader, add_notes, grade_exact_match
from ..user_data.history import require_list_of, reward_scale, to_entries
from ..user_data.plans import DEFAULT_CASE_COUNT, FLIP_DESIGN, MAX_STORED_ATTEMPTS, DesignOptions, Sizes
from .study import AnyModel, Study, check_memory, pop_options, without_none

# These are the options of `designs.design`. `orders` is the number of cases per seed.
DESIGN_OPTIONS = ("only", "seeds", "loop_seeds", "sizes", "conditions", "orders", "trials")
RUN_OPTIONS = ("pilot_only", "ask_again", "replan")  # the options of `Study.run`
MOST_EARLY_STOP_CASES = 5 * DEFAULT_CASE_COUNT  # a run that stops early asks only as many as its verdict needs


@overload
def flip_test(
    agent: AnyModel, cases: Iterable[Case] | None = None, *, saved_only: Literal[True], **options: Any
) -> Report | None: ...
@overload
def flip_test(
    agent: AnyModel, cases: Iterable[Case] | None = None, *, dry_run: Literal[True], **options: Any
) -> CostEstimate: ...
@overload
def flip_test(
    agent: AnyModel,
    cases: Iterable[Case] | None = None,
    *,
    dry_run: Literal[False] = False,
    saved_only: Literal[False] = False,
    **options: Any,
) -> Report: ...
@overload
def flip_test(agent: AnyModel, cases: Iterable[Case] | None = None, **options: Any) -> Report | CostEstimate | None: ...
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
    conditions: Iterable[str | CustomCondition] | None = None,
    stop_early: bool = False,
    concurrency: int | None = None,
    margin: float = DEFAULT_MARGIN,
    dry_run: bool = False,
    saved_only: bool = False,
    **options: Any,
) -> Report | CostEstimate | None:
    """Test whether an agent learns from the rewards in its memory.

    The agent answers the same cases with true reward labels and with flipped ones, which show each success as a
    failure and each failure as a success. An agent that learns from rewards does worse with the flipped ones.

    Args:
        agent: A function of (input, memory) that returns an answer, or a model's spec. `memory` is a list of Attempts.
        cases: The Cases to test on. Without them, inputs from the history are used.
        grade: A function of (case, output) that returns a score from 0 to 1. Without it, the test shows only whether
            the labels change the answers, and not whether they improve them.
        history: The past Attempts that memories are picked from. Without it, the agent builds its own in a loop.
        memory: The rule that picks the attempts for each case. By default, a case is shown the 8 most similar
            attempts from the history, with a success and a failure among them.
        out: The folder in which calls are saved. Without it, nothing is saved.
        version: Any label for this version of the agent. A function's saved calls are reused only under the same one.
        name: What reports call the agent. The default is the function's name.
        reward_range: The lowest and the highest possible reward, if the history doesn't make that clear.
        lower_is_better: The rewards are costs, so the lowest is the best.
        retry: Let a case be shown past attempts at that very case.
        similar: If False, cases are shown random attempts in place of similar ones.
        prompt: A function of (input, memory) that returns what the agent sends to its model. With it, the report can
            say whether the labels reach the prompt.
        new_memory: A function that returns an empty store of your own. The agent is then given the store, not a list.
        remember: A function of (store, attempt) that writes an attempt into such a store.
        attempts_per_case: With no history, try each case this many times, and score the last try.
        seeds: The number of independent repeats, or "all" for as many as it takes to test every case.
        sizes: The memory sizes to test, or "all" to give the agent the whole history.
        orders: The number of cases per seed.
        trials: With no history, the number of steps in each loop.
        conditions: The conditions to run besides "true" and "flipped". By default they are "none" (no labels) and
            "success_filtered" (failures removed).
        stop_early: Stop as soon as the verdict is settled. The lift over having no memory is then not measured.
        concurrency: The number of calls to make at once.
        margin: The largest gap, in points, that counts as too small to matter.
        dry_run: Make no call, and return a cost estimate.
        saved_only: Make no call, and report on the calls that `out` holds.
        **options: `cost_per_call` and `cost_per_remember` in dollars, and the options of `run`, such as `cap`.

    Returns:
        A Report with `verdict`, `gap` and `lift`. With `dry_run`, a cost estimate with `calls` and `usd`. With
        `saved_only`, None if nothing is saved.
    """
    data = _checked_data(cases, grade, history, reward_range, lower_is_better)
    requested = DesignOptions(seeds, sizes, orders, trials, attempts_per_case, stop_early, retry)
    check_memory(memory)
    if memory and sizes is not None:
        raise BadInput("Give the size in memory=, or as sizes=, but not both.")

    pick = "contrasting" if similar else "random"
    if data.history:
        task, design = setups.set_up_history_test(data, requested, "store" if remember else pick, memory)
    else:
        task, design = setups.set_up_loop_test(data, requested)
    if memory and conditions is None:
        conditions = []  # the default extra conditions try other memories, and the user has already chosen one
    design = plans.with_conditions(design, conditions, graded=grade is not None)

    run_options = pop_options(options, *RUN_OPTIONS)
    options |= without_none(
        name=name, version=version, prompt=prompt, concurrency=concurrency, new_memory=new_memory, remember=remember
    )
    study = Study(agent, task, design, memory=memory, pick=pick, out=out, margin=margin, **options)
    return report_or_estimate(study, dry_run, saved_only, run_options)


def _checked_data(
    cases: Iterable[Case] | None,
    grade: Grader | None,
    history: Iterable[Attempt] | None,
    reward_range: tuple[float, float] | None,
    lower_is_better: bool,
) -> setups.UserData:
    """Check the user's cases, grader and history, and work out the scale of the rewards."""
    if grade is not None and (cases is None or not callable(grade)):
        raise BadInput("grade= must be a function of (case, output), and needs cases with their right answers.")
    test_cases = None if cases is None else require_list_of(cases, Case, "cases")
    entries = [] if history is None else to_entries(history)
    about = About(
        "own cases" if grade else "own log",
        scale=reward_scale(entries, reward_range, lower_is_better),
        notes=getattr(history, "notes", ()),  # from read_log
    )
    return setups.UserData(about, test_cases, grade, entries)


@overload
def flip_table(
    source: str | Path | pd.DataFrame,
    input: str,
    answer: str,
    model: AnyModel,
    *,
    saved_only: Literal[True],
    **options: Any,
) -> Report | None: ...
@overload
def flip_table(
    source: str | Path | pd.DataFrame,
    input: str,
    answer: str,
    model: AnyModel,
    *,
    dry_run: Literal[True],
    **options: Any,
) -> CostEstimate: ...
@overload
def flip_table(
    source: str | Path | pd.DataFrame,
    input: str,
    answer: str,
    model: AnyModel,
    *,
    dry_run: Literal[False] = False,
    saved_only: Literal[False] = False,
    **options: Any,
) -> Report: ...
@overload
def flip_table(
    source: str | Path | pd.DataFrame, input: str, answer: str, model: AnyModel, **options: Any
) -> Report | CostEstimate | None: ...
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
    margin: float = DEFAULT_MARGIN,
    dry_run: bool = False,
    saved_only: bool = False,
    **options: Any,
) -> Report | CostEstimate | None:
    """Run the flip test of a model on a table of texts and their categories.

    Some rows are the cases to test on. Others become past attempts, with right or wrong answers and matching rewards.

    Args:
        source: A DataFrame, or the path of a CSV, Excel or JSON file.
        input: The name of the column of texts.
        answer: The name of the column of right answers.
        model: A spec such as "hf:HuggingFaceTB/SmolLM3-3B", or a function of (input, memory).
        categories: Use only the rows of these categories.
        hide_names: Give the categories nonsense names, so that a model can't answer from what it already knows.
        success_rate: The share of past attempts that have the right answer.
        sheet: The sheet to read, if the file is a workbook.
        memory: The rule that picks each case's attempts from one long history. Without it, each seed has a small
            memory of its own.
        design: The seeds, memory sizes and conditions. The default is fitted to the number of rows.
        margin: The largest gap, in points, that counts as too small to matter.
        dry_run: Make no call, and return a cost estimate.
        saved_only: Make no call, and report on the calls that `out` holds.
        **options: The file's `encoding`; the options of `design`, such as `seeds`; and those of `run`, such as `out`.

    Returns:
        A Report with `verdict`, `gap` and `lift`. With `dry_run`, a cost estimate with `calls` and `usd`. With
        `saved_only`, None if nothing is saved.
    """
    run_options = pop_options(options, *RUN_OPTIONS)
    options |= {"categories": categories, "hide_names": hide_names, "success_rate": success_rate, "sheet": sheet}
    study = build_table_study(source, input, answer, model, design=design, memory=memory, margin=margin, **options)
    return report_or_estimate(study, dry_run, saved_only, run_options)


def build_table_study(
    source: str | Path | pd.DataFrame,
    input: str,
    answer: str,
    model: AnyModel,
    *,
    design: str | Design | None = None,
    memory: Memory | None = None,
    success_rate: float = 0.5,
    stop_early: bool = False,
    **options: Any,
) -> Study:
    """Build the Study that `flip_table` runs. The arguments are those of `flip_table`."""
    check_memory(memory)
    design_options = {name: options.pop(name, None) for name in DESIGN_OPTIONS}
    about, cases = labelled.read_cases(source, input, answer, **pop_options(options, *labelled.READING_OPTIONS))
    is_default_design = design is None
    if is_default_design and not design_options["only"] and design_options["loop_seeds"] is None:
        design_options["only"] = "fixed"  # the agent loop runs only if the user asks for it
    design = designs.design(design or FLIP_DESIGN, **design_options)

    if memory and design.seeds:
        if design.loop_seeds or design_options["sizes"] is not None:
            raise BadInput(
                "With memory=, run one experiment at a time (only='fixed' or only='loop'), and give the size in the "
                "memory, not as sizes=."
            )
        requested = DesignOptions(seeds=design_options["seeds"], orders=design_options["orders"], stop_early=stop_early)
        task, design = _task_with_one_history(about, cases, success_rate, requested, memory)
        design = plans.with_conditions(design, design_options["conditions"] or [], graded=True)
        return Study(model, task, design, memory=memory, **options)

    if stop_early:
        design = designs.with_early_stopping(design)
        design = replace(design, seeds=design.seeds[: len(cases) // 2])  # at most half of the rows are tested
    elif is_default_design and NO_MEMORY not in design.loop_conditions:
        design = replace(design, loop_conditions=(*design.loop_conditions, NO_MEMORY))
    task = labelled.LabelledTableTask(about, cases, design, success_rate)
    if not stop_early:
        design = _without_seeds_that_share_rows(design, task, design_options)
    return Study(model, task, design, memory=memory, **options)


def _task_with_one_history(
    about: About, cases: list[Case], success_rate: float, requested: DesignOptions, memory: Memory
) -> tuple[Task, Design]:
    """Set aside up to half of a table's rows to test on, and turn the others into one history for the `memory`."""
    rng = Random("rows")
    shuffled = rng.sample(cases, len(cases))
    test_count = min(len(cases) // 2, MOST_EARLY_STOP_CASES if requested.stop_early else DEFAULT_CASE_COUNT)
    test_cases, history_cases = shuffled[:test_count], shuffled[test_count:][:MAX_STORED_ATTEMPTS]
    history = labelled.make_up_attempts(history_cases, about.choices, success_rate, rng)
    about = add_notes(
        about, f"The history was made from rows that aren't tested, with {success_rate:.0%} of its answers right."
    )
    return setups.set_up_history_test(
        setups.UserData(about, test_cases, grade_exact_match, history), requested, "memory", memory
    )


def _without_seeds_that_share_rows(design: Design, task: Task, design_options: dict[str, Any]) -> Design:
    """Drop the seeds that would reuse another seed's rows, since they add no independent evidence.

    All seeds are kept if the user chose their number, or if too few would be left for a verdict.
    """
    independent_seeds = task.about.independent_seeds
    if design_options["seeds"] is None and independent_seeds["fixed"] >= MIN_SEEDS:
        design = replace(design, seeds=design.seeds[: independent_seeds["fixed"]])
    if design_options["loop_seeds"] is None and independent_seeds["loop"] >= MIN_SEEDS:
        design = replace(design, loop_seeds=design.loop_seeds[: independent_seeds["loop"]])
    return design


def report_or_estimate(
    study: Study, dry_run: bool, saved_only: bool, run_options: dict[str, Any]
) -> Report | CostEstimate | None:
    """Run a study and return its Report. With `saved_only` report on its saved calls, and with `dry_run` estimate."""
    if saved_only:
        saved_calls = study.saved()
        return None if saved_calls.empty else Report(saved_calls, study.margin)
    if dry_run:
        return study.quote(**pop_options(run_options, "pilot_only", "ask_again"))
    return Report(study.run(**run_options), study.margin)

"""This module defines `learn`, in which an agent starts with an empty memory and is told only right or wrong."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, overload

from ..conditions import NO_MEMORY, PERFECT_FEEDBACK, TRUE_AND_FLIPPED, Feedback
from ..errors import BadInput
from ..memory import Memory
from ..reporting import Report
from ..running.cost_estimate import CostEstimate
from ..schema import designs
from ..schema.designs import Design
from ..task import Attempt, Case
from ..user_data import labelled, plans
from ..user_data.cases import Grader, UserLoopTask, add_notes
from ..user_data.history import reward_scale
from ..user_data.traffic import TableSource, Traffic, read_traffic
from .flip import RUN_OPTIONS, report_or_estimate
from .study import AnyModel, Study, pop_options, without_none
from .vote_baseline import vote_accuracy_by_block

MOST_DEFAULT_TRIALS = 2000


@overload
def learn(
    agent: AnyModel, cases: Iterable[Case] | None = None, *, saved_only: Literal[True], **options: Any
) -> Report | None: ...
@overload
def learn(
    agent: AnyModel, cases: Iterable[Case] | None = None, *, dry_run: Literal[True], **options: Any
) -> CostEstimate: ...
@overload
def learn(
    agent: AnyModel,
    cases: Iterable[Case] | None = None,
    *,
    dry_run: Literal[False] = False,
    saved_only: Literal[False] = False,
    **options: Any,
) -> Report: ...
@overload
def learn(agent: AnyModel, cases: Iterable[Case] | None = None, **options: Any) -> Report | CostEstimate | None: ...
def learn(
    agent: AnyModel,
    cases: Iterable[Case] | None = None,
    *,
    grade: Grader | None = None,
    table: TableSource | None = None,
    input: str | None = None,
    answer: str | None = None,
    time: str | bool | None = None,
    memory: Memory | None = None,
    new_memory: Callable[[], Any] | None = None,
    remember: Callable[[Any, Attempt], Any] | None = None,
    feedback: Feedback = PERFECT_FEEDBACK,
    trials: int | None = None,
    seeds: int = 5,
    out: str | Path | None = None,
    version: object = None,
    cap: float | None = None,
    dry_run: bool = False,
    saved_only: bool = False,
    **options: Any,
) -> Report | CostEstimate | None:
    """Measure how an agent improves when it starts with an empty memory and is told only right or wrong.

    The agent answers one case after another, and each answer joins its memory with a reward. The same loop is also run
    with flipped rewards and with no memory. Give `cases` and `grade`, or else `table`, `input` and `answer`.

    Args:
        agent: A function of (input, memory) that returns an answer, or a model's spec.
        cases: The Cases to learn on.
        grade: A function of (case, output) that returns a score from 0 to 1.
        table: A DataFrame, or the path of a CSV, Excel or JSON file.
        input: The name of the table's column of texts.
        answer: The name of the table's column of right answers.
        time: The name of the table's column of dates. The latest rows are then asked, oldest first. By default a table
            with exactly one such column is taken in its order. With False, each seed shuffles the rows.
        memory: The rule that picks the attempts for each case. The default picks the 8 most similar.
        new_memory: A function that returns an empty store of your own, to use in place of `memory`.
        remember: A function of (store, attempt) that writes an attempt into such a store.
        feedback: Simulates users who rate only some attempts, or rate some wrongly.
        trials: The number of cases in each loop. The default is all of them, up to 2,000.
        seeds: The number of independent repeats.
        out: The folder in which calls are saved. Without it, nothing is saved.
        version: Any label for this version of the agent. A function's saved calls are reused only under the same one.
        cap: The spending cap: the most dollars that all runs in `out` may spend together.
        dry_run: Make no call, and return a cost estimate.
        saved_only: Make no call, and report on the calls that `out` holds.
        **options: `categories`, `hide_names`, `sheet` and `encoding`, as for `flip_table`; and `reward_range`,
            `lower_is_better`, `margin` and the agent's own options, such as `cost_per_call`, as for `flip_test`.

    Returns:
        A Report. Its `lift` is the gain over having no memory in the last trials, and `break_even` is the number of
        trials after which the memory has paid off. With `dry_run`, a cost estimate with `calls` and `usd`. With
        `saved_only`, None if nothing is saved.
    """
    if options.pop("stop_early", False):
        raise BadInput("learn runs every trial, to draw the whole learning curve. For stop_early=True, use flip_test.")
    scale = reward_scale([], options.pop("reward_range", None), options.pop("lower_is_better", False))
    traffic = read_traffic(
        cases, grade, table, (input, answer), time, scale, **pop_options(options, *labelled.READING_OPTIONS)
    )
    if trials is None:
        trials = min(len(traffic.cases), MOST_DEFAULT_TRIALS)
    design = designs.design(
        replace(plans.FLIP_DESIGN, name="learning"),
        only="loop",
        loop_seeds=seeds,
        trials=trials,
        conditions=[*TRUE_AND_FLIPPED, NO_MEMORY],
    )
    task = _loop_task(traffic, design)
    if memory is None and remember is None:
        memory = Memory()

    run_options = pop_options(options, *RUN_OPTIONS)
    options |= without_none(new_memory=new_memory, remember=remember, version=version)
    study = Study(agent, task, design, memory=memory, feedback=feedback, out=out, cap=cap, **options)
    if task.about.choices and not (dry_run or saved_only):
        task.about = replace(task.about, baseline=vote_accuracy_by_block(study.pipeline, design))
    return report_or_estimate(study, dry_run, saved_only, run_options)


def _loop_task(traffic: Traffic, design: Design) -> UserLoopTask:
    """Return the task in which each seed meets the user's cases one after another."""
    about = replace(traffic.about, online=True)
    if design.trials > len(traffic.cases):
        about = add_notes(about, f"There are more trials than the {len(traffic.cases):,} cases, so cases are repeated.")
    dated = traffic.dates is not None
    cases = traffic.cases[-design.trials :] if dated else traffic.cases
    return UserLoopTask(about, cases, traffic.grade, design, dated=dated)

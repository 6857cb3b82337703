"""Learning online: the loop experiment on a user's cases, beside a flipped run and one with no memory."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

import pandas as pd

from ..common import designs
from ..common.designs import Design, block
from ..conditions import NO_MEMORY, PAIR, PERFECT, Feedback
from ..errors import BadInput
from ..memory import Memory
from ..own import labelled, plans
from ..own.cases import Grader, OwnLoop, noted, same
from ..own.history import of_kind, scale_of
from ..running.walk import Outcome, Walk, missing, seeds_of
from ..task import About, Attempt, Case, Entry, Task
from .flip import carry_out
from .study import AnyModel, Study, given, take

USUAL_TRIALS = 2000


def learn(
    agent: AnyModel,
    cases: Iterable[Case] | None = None,
    *,
    grade: Grader | None = None,
    table: str | Path | pd.DataFrame | None = None,
    input: str | None = None,
    answer: str | None = None,
    memory: Memory | None = None,
    new_memory: Callable[[], Any] | None = None,
    remember: Callable[[Any, Attempt], Any] | None = None,
    feedback: Feedback = PERFECT,
    trials: int | None = None,
    seeds: int = 5,
    retry: bool = False,
    out: str | Path | None = None,
    version: object = None,
    cap: float | None = None,
    dry_run: bool = False,
    saved_only: bool = False,
    **options: Any,
) -> Any:
    """Does it get better from right and wrong alone? It returns a Report, or with `dry_run` only its quote.

    Give `cases` and `grade`, or a `table` with `input`, `answer` and the reading options of `flip_table`. Each seed
    meets them in its own order, up to 2,000 unless `trials` is given. The other `options` are those of `flip_test`,
    but for `stop_early`. With `saved_only` it makes no call, and reports as much as `out` holds, or returns None.
    """
    if options.pop("stop_early", False):
        raise BadInput("learn plays every trial, to draw the whole curve. For stop_early=True, use flip_test.")
    about, asked, grade = cases_of(cases, grade, table, input, answer, [], options)
    trials = min(len(asked), USUAL_TRIALS) if trials is None else trials
    shape = {"only": "loop", "loop_seeds": seeds, "trials": trials, "conditions": [*PAIR, NO_MEMORY]}
    plan = designs.design(replace(plans.FLIP, name="learning"), **shape)  # type: ignore[arg-type]
    if trials > len(asked):
        about = noted(about, f"There are {len(asked):,} cases, so each comes up again.")
    task = OwnLoop(about, asked, grade, plan, retry=retry, streams=True)
    memory = Memory() if memory is None and remember is None else memory
    if about.choices and not (dry_run or saved_only) and isinstance(feedback, Feedback):
        embed = memory.embed if isinstance(memory, Memory) else None
        task.about = replace(task.about, baseline=_nearest_success(task, plan, Memory(size=32, embed=embed), feedback))
    options |= given(new_memory=new_memory, remember=remember, version=version)
    options |= {"memory": memory, "feedback": feedback, "out": out, "cap": cap}
    return carry_out(partial(Study, agent, task, plan), dry_run, saved_only, **options)


def cases_of(
    cases: Iterable[Case] | None,
    grade: Grader | None,
    table: str | Path | pd.DataFrame | None,
    input: str | None,
    answer: str | None,
    past: list[Entry],
    options: dict[str, Any],
) -> tuple[About, list[Case], Grader]:
    """Takes the scale and a table's reading options out of the options."""
    scale = scale_of(past, options.pop("reward_range", None), options.pop("lower_is_better", False))
    if table is not None and cases is None and grade is None:
        about, rows = labelled.read_cases(table, input, answer, **take(options, *labelled.READING))
        return replace(about, scale=scale), rows, same
    if table is None and cases is not None and callable(grade):
        return About("own cases", scale=scale), of_kind(cases, Case, "cases"), grade
    raise BadInput("Give cases and grade=, or else table= with input= and answer=.")


def _nearest_success(task: Task, plan: Design, memory: Memory, feedback: Feedback) -> tuple[float, ...]:
    """By block, the accuracy in percent of a rule with no language model, on the same streams and feedback."""
    scores = defaultdict(list)

    def answer(question: Any) -> Outcome:
        output = _likest_that_worked(question.memory, task.about.choices, Random(question.key))
        scores[block(question.trial, plan.trials)].append(grade := same(question.case, output))
        return Outcome(output, grade)

    missing(Walk(task, memory, feedback).strands(seeds_of(replace(plan, loop_conditions=("true",)))), answer)
    return tuple(round(100 * fmean(scores[number]), 2) for number in sorted(scores))


def _likest_that_worked(recalled: list[Entry], choices: tuple[str, ...], rng: Random) -> str:
    """Unless that answer has failed on a likelier case. With none, a guess among those that haven't failed."""
    failed = set()
    for entry in reversed(recalled):
        if entry.reward == 1 and entry.output not in failed:
            return str(entry.output)
        if entry.reward == 0:
            failed.add(entry.output)
    return rng.choice([choice for choice in choices if choice not in failed] or choices)

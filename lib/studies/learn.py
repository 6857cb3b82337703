"""Learning online: the loop experiment on a user's cases, beside a flipped run and one with no memory."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from ..conditions import NO_MEMORY, PAIR, PERFECT, Feedback
from ..errors import BadInput
from ..memory import Memory
from ..route import Question, Route
from ..running.walk import Outcome, chains, missing, seeds_of
from ..schema import designs
from ..schema.designs import Design, block
from ..task import Attempt, Case
from ..user_data import labelled, plans
from ..user_data.cases import Grader, OwnLoop, noted
from ..user_data.history import scale_of
from ..user_data.traffic import Table, traffic_of
from .flip import carry_out
from .study import AnyModel, Study, given, take

USUAL_TRIALS = 2000
VOTERS = 16


def learn(
    agent: AnyModel,
    cases: Iterable[Case] | None = None,
    *,
    grade: Grader | None = None,
    table: Table | None = None,
    input: str | None = None,
    answer: str | None = None,
    time: str | bool | None = None,
    memory: Memory | None = None,
    new_memory: Callable[[], Any] | None = None,
    remember: Callable[[Any, Attempt], Any] | None = None,
    feedback: Feedback = PERFECT,
    trials: int | None = None,
    seeds: int = 5,
    out: str | Path | None = None,
    version: object = None,
    cap: float | None = None,
    dry_run: bool = False,
    saved_only: bool = False,
    **options: Any,
) -> Any:
    """Does it get better from right and wrong alone? It returns a Report, or with `dry_run` only its quote.

    Give `cases` and `grade`, or a `table` with `input`, `answer` and the reading options of `flip_table`. Each seed
    meets up to 2,000 of them, unless `trials` is given: in an order of its own, or if the table is dated, the latest in
    the order of the column `time`. The other `options` are those of `flip_test`, but for `stop_early` and `retry`.
    With `saved_only` it makes no call, and reports as much as `out` holds, or returns None.
    """
    if options.pop("stop_early", False):
        raise BadInput("learn plays every trial, to draw the whole curve. For stop_early=True, use flip_test.")
    scale = scale_of([], options.pop("reward_range", None), options.pop("lower_is_better", False))
    reading = take(options, *labelled.READING)
    about, asked, grade, dates = traffic_of(cases, grade, table, (input, answer), time, scale, **reading)
    trials = min(len(asked), USUAL_TRIALS) if trials is None else trials
    plan = replace(plans.FLIP, name="learning")
    plan = designs.design(plan, only="loop", loop_seeds=seeds, trials=trials, conditions=[*PAIR, NO_MEMORY])
    if trials > len(asked):
        about = noted(about, f"There are {len(asked):,} cases, so each comes up again.")
    dated = dates is not None
    task = OwnLoop(replace(about, online=True), asked[-trials:] if dated else asked, grade, plan, dated=dated)
    memory = Memory() if memory is None and remember is None else memory
    options |= given(new_memory=new_memory, remember=remember, version=version)

    def build(**settings: Any) -> Study:
        study = Study(agent, task, plan, memory=memory, feedback=feedback, out=out, cap=cap, **settings)
        if about.choices and not (dry_run or saved_only):
            task.about = replace(task.about, baseline=_vote_alone(study.route, plan))
        return study

    return carry_out(build, dry_run, saved_only, **options)


def _vote_of(route: Route) -> Route:
    """Gives the route of a vote with no model, on the same task and feedback. A memory that votes is that vote."""
    memory = route.memory
    if not (memory and memory.votes):
        memory = Memory(size=VOTERS, embed=memory.embed if memory else None, use="vote")
    return Route(route.task, memory, route.feedback)


def without_a_model(route: Route, plan: Design) -> list[tuple[Question, float]]:
    """Runs a design under true labels with nothing but the vote, and gives each question with its grade."""
    graded, route = [], _vote_of(route)

    def answer(question: Question) -> Outcome:
        assert question.decide is not None
        output = question.decide(None)
        graded.append((question, (output is not None and route.task.grade(question.case, output)) or 0.0))
        return Outcome(output, graded[-1][1])

    missing(chains(route, seeds_of(replace(plan, conditions=("true",), loop_conditions=("true",)))), answer)
    return graded


def _vote_alone(route: Route, plan: Design) -> tuple[float, ...]:
    """By block, the accuracy in percent of the vote with no model, which shows what the agent itself adds."""
    scores = defaultdict(list)
    for question, grade in without_a_model(route, plan):
        scores[block(question.trial, plan.trials)].append(grade)
    return tuple(round(100 * fmean(scores[number]), 2) for number in sorted(scores))

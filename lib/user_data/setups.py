"""A flip test of a user's data, as a task and a design: on a history that is given, or in a loop."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random
from typing import NamedTuple

from ..errors import BadInput
from ..memory import Memory
from ..memory.words import folded
from ..plain import counted, text
from ..schema.designs import HEADLINE_SIZE, Design
from ..task import About, Case, Entry, Task
from . import plans
from .cases import Grader, OwnHistory, OwnLoop, Pasts, noted
from .plans import MOST_STORED, USUAL_CASES, Shape

_NOTES = {
    "contrasting": "Each case is shown the attempts most similar to it, with a success and a failure among them.",
    "random": "Each case is shown attempts drawn at random.",
    "store": "Each seed's store holds attempts drawn at random from the history.",
}


class Data(NamedTuple):
    about: About
    cases: list[Case] | None  # without any, inputs of the history itself are tested
    grade: Grader | None
    history: list[Entry]


def on_a_history(data: Data, shape: Shape, pick: str, memory: Memory | None) -> tuple[Task, Design]:
    """`pick` says how a case's attempts are picked where no `memory` is chosen, or is "store" for an agent's own."""
    if shape.trials is not None or shape.attempts_per_case is not None:
        raise BadInput("trials is for a loop, as is attempts_per_case, and a loop starts with no history.")
    about, history = data.about, data.history
    cases = _from_the_log(history, shape.retry) if data.cases is None else data.cases
    # One history that is handed over for all cases must lack the attempts at any of them.
    apart = history if shape.retry else _apart(history, cases)
    sizes, stored, repeats = shape.sizes, pick == "store", len(history) - len(apart)
    if memory:
        every = shared = [memory.size]
        about = noted(about, f"The memory picks from a history of {counted(len(history), 'attempt')}.")
    else:
        if sizes is None and stored:
            if len(apart) > MOST_STORED:
                latest = f"A store gets the latest {MOST_STORED:,} of {len(apart):,} attempts"
                about = noted(about, f'{latest}; sizes="all" gives all.')
            apart, sizes = apart[-MOST_STORED:], "all"
        usable = len(apart if stored else history)
        sizes = min(HEADLINE_SIZE, usable) if sizes is None else sizes
        if not apart and (stored or plans.hands_over(sizes)):
            raise BadInput(
                "Every attempt in the history is at one of the test cases, so none is left to hand over. Give other "
                "cases, or retry=True if retrying the same task is the point."
            )
        every, shared = plans.memory_sizes(sizes, len(history), usable, len(apart))
        about = noted(about, *([_NOTES[pick]] if set(every) - {0, *shared} else []))
        for k in shared:
            which = "the whole history" if k == len(apart) else f"one random sample of the {len(apart):,}"
            about = noted(about, f"Every case is given the same {counted(k, 'attempt')}: {which}.")
    picked = [] if stored else every if memory else [k for k in every if k not in shared]
    if repeats and data.cases is not None:
        whom = "that case" if picked == every else "the agent"
        about = noted(
            about, f"{repeats:,} attempts match a test case, and are kept from {whom}; retry=True shows them."
        )
    plan = plans.history_design(len(cases), len(apart if stored else history), every, shared, shape)
    about = replace(about, shared_sizes=(0, *shared) if shared else ())
    about = _untested(about, len(cases), len(plan.seeds) * plan.orders, plan)
    pasts = Pasts(apart if stored else history, picked, apart, "memory" if memory else pick)
    return OwnHistory(about, cases, pasts, data.grade, plan, retry=shape.retry), plan


def in_a_loop(data: Data, shape: Shape) -> tuple[Task, Design]:
    cases, retries = data.cases, shape.attempts_per_case is not None
    if data.grade is None or cases is None:
        raise BadInput("Without a history the agent builds its own memory, which needs both cases and grade=.")
    if shape.sizes is not None or shape.orders is not None:
        raise BadInput("sizes and orders are for a fixed history. A loop takes trials=, and memory=Memory(size=...).")
    if retries and shape.trials is not None:
        raise BadInput("Give attempts_per_case or trials, not both.")
    if retries:
        cases = list({text(case.input): case for case in cases}.values())  # one that comes again is no new evidence
    plan = plans.loop_design(len(cases), shape)
    about = _untested(data.about, len(cases), len(plan.loop_seeds) * (1 if retries else plan.trials), plan)
    return OwnLoop(replace(about, retries=retries), cases, data.grade, plan, retry=shape.retry), plan


def _untested(about: About, cases: int, tested: int, plan: Design) -> About:
    if tested >= cases or plan.stop_early:
        return about
    return noted(about, f'{cases - tested:,} of the {cases:,} cases are left untested; seeds="all" uses them all.')


def _from_the_log(history: Sequence[Entry], retry: bool) -> list[Case]:
    """Draws inputs of the log itself to test on: half of them, and no more than the design needs."""
    inputs = list({folded(entry.input): entry.input for entry in history}.values())
    n = min(len(inputs) if retry else max(len(inputs) // 2, 1), USUAL_CASES)
    return [Case(input) for input in Random("held apart").sample(inputs, n)]


def _apart(history: Sequence[Entry], cases: Sequence[Case]) -> list[Entry]:
    asked = {folded(case.input) for case in cases}
    return [entry for entry in history if folded(entry.input) not in asked]

"""Designs that fit the amount of data a user has."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from ..conditions import NO_MEMORY, PAIR, REPEAT, OwnCondition
from ..errors import BadInput
from ..plain import whole
from ..schema import designs
from ..schema.designs import BLOCK, DESIGNS, FEWEST_SEEDS, HEADLINE_SIZE, MAX_SIZE, MOST_EARLY_SEEDS, Design
from ..task import MOST_ORDERS

# The flip itself, and two other ways to design a memory.
_CONDITIONS = (*PAIR, "none", "success_filtered")
FLIP = replace(
    DESIGNS["balanced"],
    name="flip",
    sizes=(0, HEADLINE_SIZE),
    conditions=_CONDITIONS,
    loop_conditions=(*_CONDITIONS, NO_MEMORY),
)
USUAL_CASES = len(FLIP.seeds) * FLIP.orders
EARLY_LOOPS = 120  # a few more than a label-blind agent needs to be shown negligible
MOST_STORED = 2000  # attempts that go into an agent's own store, unless it is told otherwise

Sizes = Iterable[int | str] | int | str | None


class Shape(NamedTuple):
    """What the user asked for. None leaves it to the amount of data; seeds="all" tests every case."""

    seeds: int | str | None = None
    sizes: Sizes = None
    orders: int | None = None
    trials: int | None = None
    attempts_per_case: int | None = None
    stop_early: bool = False
    retry: bool = False  # a memory may hold attempts at the very case


def memory_sizes(sizes: Sizes, given: int, usable: int, apart: int) -> tuple[list[int], list[int]]:
    """Gives all sizes, and those at which every case is handed one and the same past, from the attempts set `apart`."""
    asked = _listed(sizes)
    numbers = [whole('A memory size other than "all"', k, 0, given) for k in asked if k != "all"]
    shared = {min(k, apart) for k in numbers if k > MAX_SIZE} | ({apart} if "all" in asked else set())
    every = sorted({*(k for k in numbers if k <= MAX_SIZE), *shared})
    if not 0 < (size := max(every, default=0)) <= usable:
        raise BadInput(f"A memory must hold from 1 attempt to the {usable} that the history has, not {size}.")
    return every, sorted(shared)


def hands_over(sizes: Sizes) -> bool:
    return any(k == "all" or (isinstance(k, int) and k > MAX_SIZE) for k in _listed(sizes))


def _listed(sizes: Sizes) -> list[int | str | None]:
    return list(sizes) if isinstance(sizes, Iterable) and not isinstance(sizes, str) else [sizes]


def history_design(cases: int, history: int, sizes: list[int], shared: list[int], shape: Shape) -> Design:
    """Where all seeds have one history, or every case is tested, a seed is a single case."""
    plan = replace(designs.design(FLIP, only="fixed"), sizes=tuple(sorted({0, *sizes})))
    if shape.stop_early:
        return designs.design(designs.stopping_early(plan), seeds=_one_a_case(cases, shape))
    if shape.seeds == "all" or (set(sizes) <= {0, *shared} and shape.orders is None):
        return designs.design(plan, seeds=_one_a_case(cases, shape), orders=1)
    asked = None if shape.orders is None else whole("orders", shape.orders, 1, MOST_ORDERS)
    memories = history // min(HEADLINE_SIZE, history)
    usual = min(len(FLIP.seeds), max(cases // (asked or 1), 1))
    if memories >= FEWEST_SEEDS:  # else seeds must share history, and the verdict says so
        usual = min(usual, memories)
    # Never from `seeds`: more of them must keep the earlier ones as they were, to count as a supplement.
    orders = min(asked or min(-(-USUAL_CASES // usual), cases // usual), cases)
    seeds = _seeds(shape, usual)
    if seeds > (most := max(cases // orders, memories)) and not shape.retry:
        raise BadInput(
            f"{seeds} seeds would share both their cases and their history, and count the same evidence "
            f"again. These data allow {most} with orders={orders}. Give more data, or retry=True to retry cases."
        )
    return designs.design(plan, seeds=seeds, orders=orders)


def loop_design(cases: int, shape: Shape) -> Design:
    """With several attempts at each case, every case has a loop of its own."""
    fewest = 12  # with six trials in the last block, fewer seeds could never show `negligible`
    if shape.attempts_per_case is not None:
        trials, seeds = whole("attempts_per_case", shape.attempts_per_case, 2, MAX_SIZE), _one_a_case(cases, shape)
    else:
        trials = min(max(cases // fewest // BLOCK, 2) * BLOCK, FLIP.trials, FLIP.trials if shape.retry else cases)
        trials = trials if shape.trials is None else whole("trials", shape.trials, 1, designs.MAX_TRIALS)
        if trials < 2:
            raise BadInput("A loop needs at least two trials: give more cases, or retry=True to repeat one.")
        usual = EARLY_LOOPS if shape.stop_early else min(max(cases // trials, fewest), len(FLIP.loop_seeds))
        seeds = -(-cases // trials) if shape.seeds == "all" else _seeds(shape, usual)
    plan = designs.design(FLIP, only="loop", trials=trials)
    return designs.design(designs.stopping_early(plan) if shape.stop_early else plan, loop_seeds=seeds)


def with_conditions(plan: Design, conditions: Iterable[str | OwnCondition] | None, graded: bool) -> Design:
    more = [] if conditions is None else designs.listed(conditions)
    always: tuple[str, ...] = PAIR if plan.seeds or plan.stop_early else (*PAIR, NO_MEMORY)
    if not graded and not plan.stop_early:  # no score without memory to compare with, but the change between reruns
        always = (*PAIR, REPEAT)
        plan = replace(plan, sizes=plan.sizes[1:], conditions=always)
    if conditions is None:
        return plan
    barred = ("success_only", "failure_only") if plan.seeds else designs.FIXED_ONLY
    if unfit := [name for name in more if name in barred]:
        needs = "a table's categories" if plan.seeds else "a fixed memory"
        raise BadInput(f"{unfit[0]} can't be used here: it rewrites past attempts in a way that needs {needs}.")
    return designs.design(plan, conditions=[*always, *more])


def _seeds(shape: Shape, usual: int, most: int = designs.MAX_SEEDS) -> int:
    return usual if shape.seeds is None else whole('seeds, unless it is "all",', shape.seeds, 1, most)


def _one_a_case(cases: int, shape: Shape) -> int:
    most = min(cases, designs.MAX_SEEDS)
    usual = min(cases, MOST_EARLY_SEEDS if shape.stop_early else USUAL_CASES)
    return most if shape.seeds == "all" else _seeds(shape, usual, most)

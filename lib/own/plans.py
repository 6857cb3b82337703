"""Designs that fit the amount of data a user has."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from ..common import designs
from ..common.designs import BLOCK, DESIGNS, FEWEST_SEEDS, HEADLINE_SIZE, MAX_SIZE, MOST_EARLY_SEEDS, Design, whole
from ..conditions import PAIR, REPEAT, OwnCondition
from ..errors import BadInput

# The flip itself, and the three ways to design a memory.
_CONDITIONS = (*PAIR, "none", "success_filtered")
FLIP = replace(
    DESIGNS["balanced"], name="flip", sizes=(0, HEADLINE_SIZE), conditions=_CONDITIONS, loop_conditions=_CONDITIONS
)
USUAL_CASES = len(FLIP.seeds) * FLIP.orders
EARLY_LOOPS = 120  # a few more than a label-blind agent needs to be shown negligible


class Shape(NamedTuple):
    """What the user asked for. None leaves it to the amount of data."""

    seeds: int | None
    orders: int | None
    trials: int | None
    stop_early: bool


def memory_sizes(
    sizes: Iterable[int | str] | int | str | None, given: int, usable: int
) -> tuple[list[int], int | None]:
    """The sizes that are dealt to each case, and the size, if any, of one long memory that all cases share."""
    if sizes is None:
        return [min(HEADLINE_SIZE, usable)], None
    asked = list(sizes) if isinstance(sizes, Iterable) and not isinstance(sizes, str) else [sizes]
    numbers = [whole('A memory size other than "all"', k, 0, given) for k in asked if k != "all"]
    long = {min(k, usable) for k in numbers if k > MAX_SIZE} | ({usable} if "all" in asked else set())
    dealt = [k for k in numbers if k <= MAX_SIZE]
    if len(long) > 1:
        raise BadInput(f"Only one memory size can be over {MAX_SIZE}, since all cases share that memory.")
    if not 0 < (size := max([*dealt, *long], default=0)) <= usable:
        raise BadInput(f"A memory must hold from 1 attempt to the {usable} that the history has, not {size}.")
    return dealt, max(long, default=None)


def dealt_design(cases: int, history: int, sizes: list[int], shape: Shape, *, retry: bool, pooled: bool) -> Design:
    plan = designs.design(FLIP, only="fixed", seeds=shape.seeds, sizes=sizes, orders=shape.orders)
    if shape.stop_early:
        return _early(plan, seeds=shape.seeds or min(cases, MOST_EARLY_SEEDS))
    size = max(plan.sizes)
    usual = min(len(FLIP.seeds), max(cases // (shape.orders or 1), 1))
    if history // size >= FEWEST_SEEDS and not pooled:  # else seeds must share history, and the verdict says so
        usual = min(usual, history // size)
    # Never from `seeds`: more of them must keep the earlier ones as they were, to count as a supplement.
    wanted = -(-USUAL_CASES // usual)
    if pooled:  # each case chooses at least one attempt of its seed's memory
        wanted = min(wanted, size)
    seeds, orders = shape.seeds or usual, min(shape.orders or min(wanted, cases // usual), cases)
    if seeds > (most := max(cases // orders, history // size)) and not retry:
        raise BadInput(
            f"{seeds} seeds would share both their cases and their history, and count the same evidence again. These "
            f"data allow {most} with orders={orders}. Give more data, or retry=True if retrying is the point."
        )
    return designs.design(plan, seeds=seeds, orders=orders)


def whole_design(cases: int, sizes: list[int], long: int, shape: Shape) -> Design:
    """One memory for all, so a seed is a single case."""
    if shape.orders not in (None, 1):
        raise BadInput("With the whole history a seed is one case, so give seeds= in place of orders=.")
    plan = designs.design(FLIP, only="fixed", seeds=_one_a_case(cases, shape), sizes=sizes, orders=1)
    if shape.stop_early:
        return _early(replace(plan, sizes=(long,)), seeds=len(plan.seeds))
    return replace(plan, sizes=tuple(sorted({*plan.sizes, long})))


def loop_design(cases: int, shape: Shape, *, retry: bool) -> Design:
    fewest, trials = 12, shape.trials  # with six trials in the last block, fewer seeds could never show `negligible`
    if trials is None:
        trials = min(max(cases // fewest // BLOCK, 2) * BLOCK, FLIP.trials)
        trials = trials if retry else min(trials, cases)
    plan = designs.design(FLIP, only="loop", trials=trials)
    if trials < 2:
        raise BadInput("A loop needs at least two trials: give more cases, or retry=True to repeat one.")
    usual = EARLY_LOOPS if shape.stop_early else min(max(cases // trials, fewest), len(FLIP.loop_seeds))
    plan = designs.design(plan, loop_seeds=usual if shape.seeds is None else shape.seeds)
    return _early(plan, loop_seeds=len(plan.loop_seeds)) if shape.stop_early else plan


def retries_design(cases: int, attempts: int, shape: Shape) -> Design:
    """A loop for each case."""
    trials = whole("attempts_per_case", attempts, 2, MAX_SIZE)
    plan = designs.design(FLIP, only="loop", trials=trials, loop_seeds=_one_a_case(cases, shape))
    return _early(plan, loop_seeds=len(plan.loop_seeds)) if shape.stop_early else plan


def with_conditions(plan: Design, conditions: Iterable[str | OwnCondition] | None, graded: bool) -> Design:
    more = [] if conditions is None else designs.listed(conditions)
    always: tuple[str, ...] = PAIR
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


def _one_a_case(cases: int, shape: Shape) -> int:
    if shape.seeds is not None:
        return whole("With one case a seed, seeds", shape.seeds, 1, min(cases, designs.MAX_SEEDS))
    return min(cases, MOST_EARLY_SEEDS if shape.stop_early else USUAL_CASES)


def _early(plan: Design, seeds: int | None = None, loop_seeds: int | None = None) -> Design:
    return designs.design(designs.stopping_early(plan), seeds=seeds, loop_seeds=loop_seeds)

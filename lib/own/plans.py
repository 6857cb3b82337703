"""Designs that fit the amount of data a user has."""

from collections.abc import Iterable
from dataclasses import replace

from .. import designs
from ..analysis.verdicts import FEWEST_SEEDS
from ..conditions import REPEAT
from ..designs import BLOCK, DESIGNS, Design
from ..errors import BadInput

# The flip itself, and the three ways to design a memory.
FLIP = replace(
    DESIGNS["balanced"], name="flip", sizes=(0, 8), conditions=("true", "flipped", "none", "success_filtered"),
    loop_conditions=("true", "flipped", "none", "success_filtered"),
)  # fmt: skip


def fixed_design(
    cases: int, history: int, retry: bool, seeds: int | None, sizes: Iterable[int] | None, orders: int | None
) -> Design:
    plan = designs.design(
        FLIP, only="fixed", seeds=seeds, sizes=[min(8, history)] if sizes is None else sizes, orders=orders
    )
    size = max(plan.sizes)
    if not 0 < size <= history:
        raise BadInput(f"A memory must hold from 1 attempt to the {history} that the history has, not {size}.")
    usual = min(len(FLIP.seeds), max(cases // (orders or 1), 1))
    if history // size >= FEWEST_SEEDS:  # else seeds must share history, and the verdict says so
        usual = min(usual, history // size)
    # Never from `seeds`: more of them must keep the earlier ones as they were, to count as a supplement.
    wanted = -(-len(FLIP.seeds) * FLIP.orders // usual)
    seeds, orders = seeds or usual, min(orders or min(wanted, cases // usual), cases)
    if seeds > (most := max(cases // orders, history // size)) and not retry:
        raise BadInput(
            f"{seeds} seeds would share both their cases and their history, and count the same evidence again. These "
            f"data allow {most} with orders={orders}. Give more data, or retry=True if retrying is the point."
        )
    return designs.design(plan, seeds=seeds, orders=orders)


def loop_design(cases: int, retry: bool, seeds: int | None, trials: int | None) -> Design:
    fewest = 12  # with six trials in the last block, fewer seeds could never show a negligible effect
    if trials is None:
        trials = min(max(cases // fewest // BLOCK, 2) * BLOCK, FLIP.trials)
        trials = trials if retry else min(trials, cases)
    plan = designs.design(FLIP, only="loop", trials=trials)
    if trials < 2:
        raise BadInput("A loop needs at least two trials: give more cases, or retry=True to repeat one.")
    usual = min(max(cases // trials, fewest), len(FLIP.loop_seeds))
    return designs.design(plan, loop_seeds=usual if seeds is None else seeds)


def with_conditions(plan: Design, conditions: Iterable[str] | None, graded: bool) -> Design:
    if not graded:  # no score without memory to compare with, but the change between identical runs
        plan = replace(plan, sizes=plan.sizes[1:], conditions=("true", "flipped", REPEAT))
    if conditions is None:
        return plan
    names = [
        "true",
        "flipped",
        *[REPEAT] * (not graded),
        *([conditions] if isinstance(conditions, str) else conditions),
    ]
    barred = ("success_only", "failure_only") if plan.seeds else designs.FIXED_ONLY
    if unfit := [name for name in names if name in barred]:
        raise BadInput(f"{unfit[0]} can't be used here: it rewrites past attempts in a way only a table allows.")
    return designs.design(plan, conditions=names)

"""This module chooses a design that fits the amount of data a user has: its seeds, cases, trials and conditions."""

from collections.abc import Iterable
from dataclasses import replace
from math import ceil
from typing import NamedTuple

from ..conditions import NO_MEMORY, REPEAT, TRUE_AND_FLIPPED, CustomCondition
from ..conversions import check_whole_number
from ..errors import BadInput
from ..schema import designs
from ..schema.designs import (
    DESIGNS,
    MAIN_RESULT_SIZE,
    MAX_EARLY_STOP_SEEDS,
    MAX_MEMORY_SIZE,
    MIN_SEEDS,
    TRIALS_PER_BLOCK,
    Design,
)
from ..task import MAX_CASES_PER_SEED

# Besides the flip, two simpler memories are tried: one without labels, and one with the failures removed.
_DEFAULT_CONDITIONS = (*TRUE_AND_FLIPPED, "none", "success_filtered")
# This is the design of a flip test when there is plenty of data. The functions below scale it down.
FLIP_DESIGN = replace(
    DESIGNS["balanced"],
    name="flip",
    sizes=(0, MAIN_RESULT_SIZE),
    conditions=_DEFAULT_CONDITIONS,
    loop_conditions=(*_DEFAULT_CONDITIONS, NO_MEMORY),
)
DEFAULT_CASE_COUNT = len(FLIP_DESIGN.seeds) * FLIP_DESIGN.orders  # the number of cases that are tested by default
MAX_STORED_ATTEMPTS = 2000  # the number of attempts that go into an agent's own store by default
# The verdict "negligible" says that the labels hardly matter. It needs a narrow interval, and so enough seeds.
_EARLY_STOP_LOOP_SEEDS = 120  # a few more than an agent that ignores labels needs to get that verdict
_MIN_LOOP_SEEDS = 12  # only six trials of each loop count for the verdict, so fewer seeds could never reach it

Sizes = Iterable[int | str] | int | str | None  # one or more memory sizes, each a number or "all"


class DesignOptions(NamedTuple):
    """This holds the user's choices for a design. A choice that is None is made to fit the amount of data."""

    seeds: int | str | None = None  # "all" tests every case
    sizes: Sizes = None
    orders: int | None = None  # cases per seed
    trials: int | None = None  # the length of a loop
    attempts_per_case: int | None = None  # if set, each seed's loop tries one case this many times
    stop_early: bool = False  # whether the run ends as soon as its verdict is settled
    retry: bool = False  # whether a case may be shown past attempts at itself


class MemorySizes(NamedTuple):
    """This holds the memory sizes of a test, in ascending order."""

    all: list[int]
    shared: list[int]  # those at which every case is given the very same attempts


def resolve_sizes(sizes: Sizes, total: int, usable: int, shareable: int) -> MemorySizes:
    """Check the memory sizes that the user asked for, and turn "all" into a number.

    The history has `total` attempts, of which a memory may use `usable`. Only the `shareable` ones, which are at no
    tested case, can be given to all cases alike. That happens at "all" and at any size above MAX_MEMORY_SIZE.
    """
    asked = _as_list(sizes)
    numbers = [check_whole_number('A memory size other than "all"', size, 0, total) for size in asked if size != "all"]
    shared = {min(size, shareable) for size in numbers if size > MAX_MEMORY_SIZE}
    if "all" in asked:
        shared.add(shareable)
    all_sizes = sorted(shared | {size for size in numbers if size <= MAX_MEMORY_SIZE})
    largest = max(all_sizes, default=0)
    if not 0 < largest <= usable:
        raise BadInput(
            f"A memory must hold from 1 attempt to the {usable} that the history has, not {largest}. Change sizes=."
        )
    return MemorySizes(all_sizes, sorted(shared))


def has_shared_size(sizes: Sizes) -> bool:
    """Return whether any of these sizes gives every case the very same attempts."""
    return any(size == "all" or (isinstance(size, int) and size > MAX_MEMORY_SIZE) for size in _as_list(sizes))


def history_design(case_count: int, attempt_count: int, sizes: MemorySizes, options: DesignOptions) -> Design:
    """Return the design for this many cases, tested on a history of this many attempts.

    A seed is a single case if the run stops early, if every case is tested, or if all cases get the same attempts.
    """
    design = replace(designs.design(FLIP_DESIGN, only="fixed"), sizes=tuple(sorted({0, *sizes.all})))
    if options.stop_early:
        return designs.design(designs.with_early_stopping(design), seeds=_single_case_seeds(case_count, options))
    all_sizes_are_shared = set(sizes.all) <= {0, *sizes.shared}
    if options.seeds == "all" or (all_sizes_are_shared and options.orders is None):
        return designs.design(design, seeds=_single_case_seeds(case_count, options), orders=1)

    asked_per_seed = None
    if options.orders is not None:
        asked_per_seed = check_whole_number("orders", options.orders, 1, MAX_CASES_PER_SEED)
    disjoint_memories = attempt_count // min(MAIN_RESULT_SIZE, attempt_count)
    default_seeds = min(len(FLIP_DESIGN.seeds), max(case_count // (asked_per_seed or 1), 1))
    if disjoint_memories >= MIN_SEEDS:  # with fewer, seeds have to share attempts anyway, and the report says so
        default_seeds = min(default_seeds, disjoint_memories)
    # The cases per seed never depend on options.seeds, so that a later run with more seeds keeps the earlier ones.
    default_per_seed = min(ceil(DEFAULT_CASE_COUNT / default_seeds), case_count // default_seeds)
    per_seed = min(asked_per_seed or default_per_seed, case_count)
    seeds = _chosen_seeds(options, default_seeds)
    max_seeds = max(case_count // per_seed, disjoint_memories)
    if seeds > max_seeds and not options.retry:
        raise BadInput(
            f"{seeds} seeds would share both their cases and their history, so the same evidence would be counted "
            f"twice. These data allow {max_seeds} seeds with orders={per_seed} cases each. Give fewer seeds or more "
            "data, or retry=True if repeating cases is the point."
        )
    return designs.design(design, seeds=seeds, orders=per_seed)


def loop_design(case_count: int, options: DesignOptions) -> Design:
    """Return the design of a loop over this many cases. With `attempts_per_case`, each case gets a loop of its own."""
    if options.attempts_per_case is not None:
        trials = check_whole_number("attempts_per_case", options.attempts_per_case, 2, MAX_MEMORY_SIZE)
        seeds = _single_case_seeds(case_count, options)
    else:
        trials = _loop_trials(case_count, options)
        seeds = _loop_seeds(case_count, trials, options)
    design = designs.design(FLIP_DESIGN, only="loop", trials=trials)
    if options.stop_early:
        design = designs.with_early_stopping(design)
    return designs.design(design, loop_seeds=seeds)


def with_conditions(design: Design, conditions: Iterable[str | CustomCondition] | None, graded: bool) -> Design:
    """Return the design with the user's `conditions` and those that every test needs. None keeps the default ones."""
    extra = [] if conditions is None else designs.as_condition_list(conditions)
    has_fixed_memory = bool(design.seeds)
    required: tuple[str, ...]
    if design.stop_early:
        required = TRUE_AND_FLIPPED
    elif not graded:
        # Without grades there is no accuracy to compare with having no memory, so size 0 is dropped. A repeat of the
        # true condition shows how often answers change by themselves.
        required = (*TRUE_AND_FLIPPED, REPEAT)
        design = replace(design, sizes=tuple(size for size in design.sizes if size != 0), conditions=required)
    elif has_fixed_memory:
        required = TRUE_AND_FLIPPED  # the no-memory baseline is size 0
    else:
        required = (*TRUE_AND_FLIPPED, NO_MEMORY)
    if conditions is None:
        return design

    impossible = ("success_only", "failure_only") if has_fixed_memory else designs.FIXED_ONLY
    needs = "a table's categories" if has_fixed_memory else "a fixed memory"
    for name in extra:
        if name in impossible:
            raise BadInput(
                f"The condition {name} can't be used here, because it rewrites past attempts in a way that needs "
                f"{needs}. Leave it out of the conditions."
            )
    return designs.design(design, conditions=[*required, *extra])


def _loop_trials(case_count: int, options: DesignOptions) -> int:
    if options.trials is not None:
        trials = check_whole_number("trials", options.trials, 1, designs.MAX_TRIALS)
    else:
        # Take as many whole blocks of trials as leave each seed its own cases, but at least two blocks.
        blocks = max(case_count // _MIN_LOOP_SEEDS // TRIALS_PER_BLOCK, 2)
        trials = min(blocks * TRIALS_PER_BLOCK, FLIP_DESIGN.trials)
        if not options.retry:
            trials = min(trials, case_count)
    if trials < 2:
        raise BadInput("A loop needs at least two trials. Give more cases, or retry=True to repeat one case.")
    return trials


def _loop_seeds(case_count: int, trials: int, options: DesignOptions) -> int:
    if options.seeds == "all":
        return ceil(case_count / trials)
    if options.stop_early:
        return _chosen_seeds(options, _EARLY_STOP_LOOP_SEEDS)
    default = min(max(case_count // trials, _MIN_LOOP_SEEDS), len(FLIP_DESIGN.loop_seeds))
    return _chosen_seeds(options, default)


def _single_case_seeds(case_count: int, options: DesignOptions) -> int:
    """Return the number of seeds for a design in which each seed is one case."""
    most = min(case_count, designs.MAX_SEEDS)
    if options.seeds == "all":
        return most
    default = min(case_count, MAX_EARLY_STOP_SEEDS if options.stop_early else DEFAULT_CASE_COUNT)
    return _chosen_seeds(options, default, most)


def _chosen_seeds(options: DesignOptions, default: int, most: int = designs.MAX_SEEDS) -> int:
    if options.seeds is None:
        return default
    return check_whole_number('seeds, unless it is "all",', options.seeds, 1, most)


def _as_list(sizes: Sizes) -> list[int | str | None]:
    if isinstance(sizes, Iterable) and not isinstance(sizes, str):
        return list(sizes)
    return [sizes]

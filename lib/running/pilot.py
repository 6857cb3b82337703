"""The pilot is the first few calls of a run. It shows whether the model's replies are usable before much is spent.

Its calls are part of the run's own design, so the run reuses them and the pilot costs nothing extra.
"""

from dataclasses import replace

from ..schema.designs import Design

TARGET_CALLS = 36
MIN_CASES = 4  # for each memory size and condition, even if that takes more calls than the target
MAX_SEEDS_OF_ONE_CASE = 8  # for designs in which each seed has a single case
SINGLE_LOOP_TRIALS = 6
PARALLEL_LOOP_SEEDS = 8
PARALLEL_LOOP_TRIALS = 2


def pilot_design(design: Design, parallel_loops: bool = False) -> Design:
    """Return the small part of a design that serves as its pilot.

    A loop's trials have to wait for each other, so starting several loops is faster than going far into one. Pass
    `parallel_loops` to allow that, if every seed is going to be run anyway.
    """
    if design.seeds:
        return _fixed_memory_pilot(design)
    return _loop_pilot(design, parallel_loops)


def _fixed_memory_pilot(design: Design) -> Design:
    """Keep the first few cases, with the smallest and the largest memory."""
    pilot = replace(design, sizes=tuple(sorted({min(design.sizes), max(design.sizes)})), loop_seeds=())
    cases = max(TARGET_CALLS // len(pilot.cells), MIN_CASES)
    if design.orders == 1:
        return replace(pilot, seeds=design.seeds[: min(cases, MAX_SEEDS_OF_ONE_CASE)])
    return replace(pilot, seeds=design.seeds[:1], orders=min(design.orders, cases))


def _loop_pilot(design: Design, parallel_loops: bool) -> Design:
    """Keep the first few trials of the first seed, or of the first several."""
    if parallel_loops and len(design.loop_seeds) >= PARALLEL_LOOP_SEEDS:
        seeds, trials = PARALLEL_LOOP_SEEDS, PARALLEL_LOOP_TRIALS
    else:
        seeds, trials = 1, SINGLE_LOOP_TRIALS
    trials_within_target = max(TARGET_CALLS // (seeds * len(design.loop_conditions)), 1)
    return replace(
        design, loop_seeds=design.loop_seeds[:seeds], trials=min(trials, trials_within_target, design.trials)
    )

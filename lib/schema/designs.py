"""A design is the size and shape of a run: its seeds, memory sizes, conditions and number of cases.

There are three named designs, and the function `design` returns one of them with changes.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from ..conditions import CONDITIONS, IRRELEVANT, TRUE_AND_FLIPPED, CustomCondition, condition_name, resolve_condition
from ..conversions import check_whole_number as check_whole_number
from ..errors import BadInput
from ..pipeline import MAX_MEMORY_SIZE as MAX_MEMORY_SIZE
from ..routing import FIRST_BALANCED_SEED
from ..task import MAX_CASES_PER_SEED
from .calls import Slot

MAX_SEEDS = 100_000
MAX_TRIALS = 1_000_000
MAIN_RESULT_SIZE = 8  # the main result is at the memory size nearest to this
MAX_EARLY_STOP_SEEDS = 1000  # a run that may stop early ends here, even if its verdict never settles
DEFAULT_MARGIN = 5.0  # the largest gap, in points, that counts as too small to matter
MIN_SEEDS = 8  # needed for the verdict `negligible`: fewer could all miss an effect that only some memories have
TRIALS_PER_BLOCK = 6  # a short loop is reported in blocks of this many trials
_LONG_LOOP_BLOCKS = 10  # a loop that outgrows the largest memory size is reported in this many blocks,
_LONG_LOOP_MIN_BLOCK = 30  # unless they would be shorter than this
# The agent loop can't run these conditions. They replace the answers or relabel the whole history at once, so an agent
# could not have built such a memory one trial at a time.
FIXED_ONLY = ("success_only", "failure_only", "shuffled", IRRELEVANT)


@dataclass(frozen=True)
class Design:
    """A Design says which calls a run makes in the fixed-memory experiment and in the agent loop. `design` makes one.

    Attributes:
        name: The name under which results are saved.
        seeds: The seeds of the fixed-memory experiment. If it is empty, that experiment is skipped.
        sizes: The memory sizes. Size 0 is the no-memory baseline, which is run only under the condition `none`.
        conditions: The conditions of the fixed-memory experiment.
        orders: The number of cases per seed, at each size and under each condition.
        loop_seeds: The seeds of the agent loop. If it is empty, that experiment is skipped.
        loop_conditions: The conditions of the agent loop.
        trials: The length of each loop.
        readout: "exact" to score the right answer's probability, or "sample" to score one sampled reply. It applies to
            models that offer both.
        stop_early: Whether seeds are run one after another, only until the verdict is settled.
        custom_conditions: The functions of the custom conditions that `conditions` names.
    """

    name: str
    seeds: Sequence[int]
    sizes: tuple[int, ...]
    conditions: tuple[str, ...]
    orders: int
    loop_seeds: Sequence[int]
    loop_conditions: tuple[str, ...]
    trials: int
    readout: str
    stop_early: bool = False
    custom_conditions: tuple[CustomCondition, ...] = ()

    @property
    def cells(self) -> list[tuple[int, str]]:
        """Return each (memory size, condition) that the fixed-memory experiment runs."""
        cells = []
        for k in self.sizes:
            conditions = self.conditions if k > 0 else ("none",)
            cells += [(k, name) for name in conditions]
        return cells

    @property
    def calls(self) -> int:
        """Return the number of calls in both experiments together."""
        fixed = len(self.seeds) * len(self.cells) * self.orders
        loop = len(self.loop_seeds) * len(self.loop_conditions) * self.trials
        return fixed + loop

    def condition_spec(self, name: str) -> str | CustomCondition:
        """Return the custom condition with this name. For a built-in condition, return the name itself."""
        for function in self.custom_conditions:
            if function.__name__ == name:
                return function
        return name

    def includes(self, slot: Slot) -> bool:
        """Return whether the call in this slot is part of the design."""
        if slot.k is None:
            return slot.seed in self.loop_seeds and slot.condition in self.loop_conditions and slot.trial < self.trials
        has_cell = slot.k in self.sizes and (slot.k == 0 or slot.condition in self.conditions)
        return has_cell and slot.seed in self.seeds and slot.trial < self.orders


_PUBLISHED_LOOP_CONDITIONS = ("true", "flipped", "random", "none")
_PUBLISHED = Design(
    name="published",
    seeds=range(11, 14),
    sizes=(0, 4, 8, 16),
    conditions=(*_PUBLISHED_LOOP_CONDITIONS, "success_only", "failure_only"),
    orders=60,
    loop_seeds=range(101, 131),
    loop_conditions=_PUBLISHED_LOOP_CONDITIONS,
    trials=24,
    readout="sample",
)
_BALANCED = replace(
    _PUBLISHED,
    name="balanced",
    seeds=range(FIRST_BALANCED_SEED, FIRST_BALANCED_SEED + 24),
    conditions=tuple(CONDITIONS),
    orders=8,
    loop_seeds=range(20_001, 20_025),
    readout="exact",
)
_QUICK = replace(
    _BALANCED,
    name="quick",
    seeds=_BALANCED.seeds[:8],
    sizes=(0, 8),
    orders=4,
    loop_seeds=_BALANCED.loop_seeds[:8],
    loop_conditions=TRUE_AND_FLIPPED,
    trials=12,
)
DESIGNS = {plan.name: plan for plan in (_QUICK, _BALANCED, _PUBLISHED)}


def design(
    base: str | Design = "balanced",
    *,
    only: str | None = None,
    seeds: int | None = None,
    loop_seeds: int | None = None,
    sizes: Iterable[int] | None = None,
    conditions: Iterable[str | CustomCondition] | None = None,
    orders: int | None = None,
    trials: int | None = None,
) -> Design:
    """Return a design, which says how many seeds, memory sizes, conditions and cases a run has.

    Each argument changes one thing in `base`. Raising a number keeps the earlier seeds, cases or trials, so the calls
    that are already saved are reused.

    Args:
        base: A `Design`, or the name of one.
            "quick": a small part of "balanced", for a first look.
            "balanced": 24 seeds, which cover each of the routing task's 24 hidden rules once.
            "published": the original study's seeds, cases and conditions.
        only: "fixed" to run only the fixed-memory experiment, or "loop" to run only the agent loop.
        seeds: The number of seeds in the fixed-memory experiment.
        loop_seeds: The number of seeds in the agent loop.
        sizes: The memory sizes, up to 64. Size 0, the no-memory baseline, is always added.
        conditions: The names of built-in conditions, such as "true" and "flipped", or functions of your own that take
            a list of `Attempt` and return one.
        orders: The number of cases per seed in the fixed-memory experiment.
        trials: The length of each agent loop.
    """
    if isinstance(base, str) and base not in DESIGNS:
        raise BadInput(f"Unknown design {base!r}. Choose from {', '.join(DESIGNS)}.")
    if only not in (None, "fixed", "loop"):
        raise BadInput(f"only must be 'fixed' or 'loop', not {only!r}.")
    plan = DESIGNS[base] if isinstance(base, str) else base
    if seeds is not None:
        seeds = check_whole_number("seeds", seeds, 1, MAX_SEEDS)
        plan = replace(plan, seeds=_first_seeds(seeds, plan.seeds))
    if loop_seeds is not None:
        loop_seeds = check_whole_number("loop seeds", loop_seeds, 1, MAX_SEEDS)
        plan = replace(plan, loop_seeds=_first_seeds(loop_seeds, plan.loop_seeds))
    if sizes is not None:
        if not isinstance(sizes, Iterable):
            sizes = [sizes]
        checked_sizes = {check_whole_number("A memory size", k, 0, MAX_MEMORY_SIZE) for k in sizes}
        plan = replace(plan, sizes=tuple(sorted({0, *checked_sizes})))
    if orders is not None:
        plan = replace(plan, orders=check_whole_number("orders", orders, 1, MAX_CASES_PER_SEED))
    if trials is not None:
        plan = replace(plan, trials=check_whole_number("trials", trials, 1, MAX_TRIALS))
    if conditions is not None:
        plan = _with_conditions(plan, as_condition_list(conditions))
    if only == "loop" and not plan.loop_conditions:
        raise BadInput(
            f"The agent loop can't run {', '.join(plan.conditions)}, since an agent can't build such a memory one "
            f"trial at a time. Choose from {', '.join(_PUBLISHED_LOOP_CONDITIONS)}."
        )
    if only == "loop":
        plan = replace(plan, seeds=plan.seeds[:0])
    if only == "fixed" or not plan.loop_conditions:
        plan = replace(plan, loop_seeds=plan.loop_seeds[:0])
    return plan


def with_early_stopping(plan: Design) -> Design:
    """Return the version of a design that stops as soon as its verdict is settled.

    It runs only the main result: true and flipped labels, at one memory size or else in the loop. Each seed has one
    case, and there are at most as many calls as in the whole design.
    """
    if plan.stop_early:
        return plan
    main_size = main_result_size(plan.sizes)
    if plan.seeds and main_size is None:
        raise BadInput("Stopping early needs a memory size above 0, because it compares true and flipped labels.")
    early = replace(
        plan,
        name=f"{plan.name}, stopping early",
        stop_early=True,
        sizes=() if main_size is None else (main_size,),
        orders=1,
        conditions=TRUE_AND_FLIPPED,
        loop_conditions=TRUE_AND_FLIPPED,
        custom_conditions=(),
    )
    if plan.seeds:
        seeds = min(max(plan.calls // len(TRUE_AND_FLIPPED), 1), MAX_EARLY_STOP_SEEDS)
        return replace(early, seeds=_first_seeds(seeds, plan.seeds), loop_seeds=())
    loop_seeds = max(plan.calls // (len(TRUE_AND_FLIPPED) * plan.trials), 1)
    return replace(early, loop_seeds=_first_seeds(loop_seeds, plan.loop_seeds))


def main_result_size(sizes: Iterable[int | None]) -> int | None:
    """Return the memory size of the main result, or None if no size is above 0.

    It is the size nearest to `MAIN_RESULT_SIZE`. Of two that are equally near, it is the larger.
    """
    positive_sizes = {k for k in sizes if k}
    return min(positive_sizes, key=lambda k: (abs(k - MAIN_RESULT_SIZE), -k), default=None)


def as_condition_list(conditions: Iterable[str | CustomCondition]) -> list[str | CustomCondition]:
    """Return the conditions as a list. A user may give a single condition without a list around it."""
    if isinstance(conditions, str) or callable(conditions):
        return [conditions]
    return list(conditions)


def check_margin(margin: float) -> None:
    """Raise `BadInput` unless the margin is a possible number of points."""
    if not 0 < margin < 100:
        raise BadInput(f"The margin must be between 0 and 100 points, not {margin}.")


def block_of(trial: int, trials: int) -> int:
    """Return the block that a trial is reported in, in a loop of length `trials`.

    Trials count from 0, and blocks from 1. Trials that are left over at the end join the last block.
    """
    is_long_loop = trials > MAX_MEMORY_SIZE
    length = max(trials // _LONG_LOOP_BLOCKS, _LONG_LOOP_MIN_BLOCK) if is_long_loop else TRIALS_PER_BLOCK
    last_block = max(trials // length, 1)
    return min(trial // length + 1, last_block)


def _with_conditions(plan: Design, conditions: list[str | CustomCondition]) -> Design:
    """Return the design with these conditions. The loop gets those of them that it can run."""
    names = tuple(dict.fromkeys(map(condition_name, conditions)))
    functions = dict.fromkeys(given for given in conditions if callable(given))
    if not names:
        raise BadInput("Choose at least one condition.")
    if len(functions) > len({function.__name__ for function in functions}):
        raise BadInput("Two custom conditions have functions with the same name. Rename one of them.")
    loop_names = tuple(name for name in names if name not in FIXED_ONLY)
    plan = replace(
        plan, conditions=names, loop_conditions=loop_names, custom_conditions=(*functions, *plan.custom_conditions)
    )
    for name in names:
        resolve_condition(plan.condition_spec(name))  # refuses an unknown name
    return plan


def _first_seeds(n: int, seeds: Sequence[int]) -> Sequence[int]:
    """Return the first n seeds. A range is extended if it is too short."""
    if isinstance(seeds, range):
        return range(seeds.start, seeds.start + n)
    return seeds[:n]

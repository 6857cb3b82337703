"""How many seeds, sizes, conditions and questions a run has."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral

from .conditions import CONDITIONS, condition
from .errors import BadInput
from .routing import FIRST_DEALT_SEED

MAX_SIZE = 64
MAX_SEEDS = 5000
BLOCK = 6  # trials in a block of the loop
# These replace answers or relabel the whole past, so an agent could not have built them as it went.
FIXED_ONLY = ("success_only", "failure_only", "shuffled")


@dataclass(frozen=True)
class Design:
    name: str
    seeds: Sequence[int]
    sizes: tuple[int, ...]  # 0 is the no-memory baseline: once a seed, under `none`
    conditions: tuple[str, ...]
    orders: int
    loop_seeds: Sequence[int]
    loop_conditions: tuple[str, ...]
    trials: int
    readout: str  # for models that offer both

    @property
    def cells(self) -> list[tuple[int, str]]:
        return [(k, name) for k in self.sizes for name in (self.conditions if k else ("none",))]

    @property
    def calls(self) -> int:
        fixed = len(self.seeds) * len(self.cells) * self.orders
        return fixed + len(self.loop_seeds) * len(self.loop_conditions) * self.trials


_LABELS = ("true", "flipped", "random", "none")
_PUBLISHED = Design(
    "published", range(11, 14), (0, 4, 8, 16), (*_LABELS, "success_only", "failure_only"), 60,
    range(101, 131), _LABELS, 24, "sample",
)  # fmt: skip
_BALANCED = Design(
    "balanced", range(FIRST_DEALT_SEED, FIRST_DEALT_SEED + 24), (0, 4, 8, 16), tuple(CONDITIONS), 8,
    range(20_001, 20_025), _LABELS, 24, "exact",
)  # fmt: skip
_QUICK = replace(
    _BALANCED, name="quick", seeds=_BALANCED.seeds[:8], sizes=(0, 8), orders=4,
    loop_seeds=_BALANCED.loop_seeds[:8], loop_conditions=("true", "flipped"), trials=12,
)  # fmt: skip
DESIGNS = {plan.name: plan for plan in (_QUICK, _BALANCED, _PUBLISHED)}


def design(
    base: str | Design = "balanced",
    *,
    only: str | None = None,
    seeds: int | None = None,
    loop_seeds: int | None = None,
    sizes: Iterable[int] | None = None,
    conditions: Iterable[str] | None = None,
    orders: int | None = None,
    trials: int | None = None,
) -> Design:
    """A named design with changes. More seeds, orders or trials always keep the earlier ones."""
    if isinstance(base, str) and base not in DESIGNS:
        raise BadInput(f"Unknown design {base!r}. Choose from {', '.join(DESIGNS)}.")
    if only not in (None, "fixed", "loop"):
        raise BadInput(f"only must be 'fixed' or 'loop', not {only!r}.")
    plan = DESIGNS[base] if isinstance(base, str) else base
    if seeds is not None:
        plan = replace(plan, seeds=_first(whole("seeds", seeds, 1, MAX_SEEDS), plan.seeds))
    if loop_seeds is not None:
        plan = replace(plan, loop_seeds=_first(whole("loop seeds", loop_seeds, 1, MAX_SEEDS), plan.loop_seeds))
    if sizes is not None:
        sizes = sizes if isinstance(sizes, Iterable) else [sizes]
        plan = replace(plan, sizes=tuple(sorted({0, *(whole("A memory size", k, 0, MAX_SIZE) for k in sizes)})))
    if orders is not None:
        plan = replace(plan, orders=whole("orders", orders, 1, 1000))
    if trials is not None:
        plan = replace(plan, trials=whole("trials", trials, 1, MAX_SIZE))
    if conditions is not None:
        names = tuple(dict.fromkeys([conditions] if isinstance(conditions, str) else conditions))
        if not names:
            raise BadInput("Choose at least one condition.")
        for name in names:
            condition(name)
        plan = replace(plan, conditions=names, loop_conditions=tuple(c for c in names if c not in FIXED_ONLY))
    if only == "loop" and not plan.loop_conditions:
        raise BadInput(f"The loop can't run {', '.join(plan.conditions)}. Choose from {', '.join(_LABELS)}.")
    if only == "loop":
        plan = replace(plan, seeds=plan.seeds[:0])
    if only == "fixed" or not plan.loop_conditions:
        plan = replace(plan, loop_seeds=plan.loop_seeds[:0])
    return plan


def block(trial: int, trials: int) -> int:
    """Blocks count from 1. Trials left over join the last one."""
    return min(trial // BLOCK + 1, max(trials // BLOCK, 1))


def whole(name: str, value: object, low: int, high: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise BadInput(f"{name} must be a whole number from {low} to {high}, not {value!r}.")
    return int(value)


def _first(n: int, seeds: Sequence[int]) -> Sequence[int]:
    return range(seeds.start, seeds.start + n) if isinstance(seeds, range) else seeds[:n]

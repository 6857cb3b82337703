"""How many seeds, sizes, conditions and questions a run has."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from ..conditions import CONDITIONS, IRRELEVANT, PAIR, OwnCondition, condition, name_of
from ..errors import BadInput
from ..plain import whole as whole
from ..route import MAX_SIZE as MAX_SIZE
from ..routing import FIRST_DEALT_SEED
from ..task import MOST_ORDERS
from .calls import Slot

MAX_SEEDS = 100_000
MAX_TRIALS = 1_000_000
HEADLINE_SIZE = 8
MOST_EARLY_SEEDS = 1000  # for a run that stops early and never settles
MARGIN = 5.0  # points: the largest gap that counts as negligible
FEWEST_SEEDS = 8  # for `negligible`: fewer can all miss an effect that only some memories have
BLOCK = 6  # trials in a block of a short loop; a long one is cut into tenths
# These replace answers or relabel the whole past, so an agent could not have built them as it went.
FIXED_ONLY = ("success_only", "failure_only", "shuffled", IRRELEVANT)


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
    stop_early: bool = False  # seeds run in order until the verdict is settled
    own_conditions: tuple[OwnCondition, ...] = ()  # the functions behind the names that are a researcher's own

    @property
    def cells(self) -> list[tuple[int, str]]:
        return [(k, name) for k in self.sizes for name in (self.conditions if k else ("none",))]

    @property
    def calls(self) -> int:
        fixed = len(self.seeds) * len(self.cells) * self.orders
        return fixed + len(self.loop_seeds) * len(self.loop_conditions) * self.trials

    def labels(self, name: str) -> str | OwnCondition:
        """The condition of this name, as the experiments take it."""
        return next((function for function in self.own_conditions if function.__name__ == name), name)

    def holds(self, slot: Slot) -> bool:
        if slot.k is None:
            return slot.seed in self.loop_seeds and slot.condition in self.loop_conditions and slot.trial < self.trials
        asked = slot.k in self.sizes and (slot.k == 0 or slot.condition in self.conditions)
        return asked and slot.seed in self.seeds and slot.trial < self.orders


_LABELS = ("true", "flipped", "random", "none")
_PUBLISHED = Design(
    name="published",
    seeds=range(11, 14),
    sizes=(0, 4, 8, 16),
    conditions=(*_LABELS, "success_only", "failure_only"),
    orders=60,
    loop_seeds=range(101, 131),
    loop_conditions=_LABELS,
    trials=24,
    readout="sample",
)
_BALANCED = replace(
    _PUBLISHED,
    name="balanced",
    seeds=range(FIRST_DEALT_SEED, FIRST_DEALT_SEED + 24),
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
    loop_conditions=PAIR,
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
    conditions: Iterable[str | OwnCondition] | None = None,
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
        plan = replace(plan, orders=whole("orders", orders, 1, MOST_ORDERS))
    if trials is not None:
        plan = replace(plan, trials=whole("trials", trials, 1, MAX_TRIALS))
    if conditions is not None:
        plan = _with_conditions(plan, listed(conditions))
    if only == "loop" and not plan.loop_conditions:
        raise BadInput(f"The loop can't run {', '.join(plan.conditions)}. Choose from {', '.join(_LABELS)}.")
    if only == "loop":
        plan = replace(plan, seeds=plan.seeds[:0])
    if only == "fixed" or not plan.loop_conditions:
        plan = replace(plan, loop_seeds=plan.loop_seeds[:0])
    return plan


def stopping_early(plan: Design) -> Design:
    """Only the headline of a design, one question a seed, with as many seeds as the design's calls would pay for."""
    if plan.stop_early:
        return plan
    sizes = [k for k in plan.sizes if k == nearest(plan.sizes)]
    if plan.seeds and not sizes:
        raise BadInput("Stopping early needs a memory size above 0.")
    early = replace(plan, name=f"{plan.name}, stopping early", stop_early=True, sizes=tuple(sizes), orders=1)
    early = replace(early, conditions=PAIR, loop_conditions=PAIR, own_conditions=())
    if plan.seeds:
        return replace(early, seeds=_first(min(max(plan.calls // 2, 1), MOST_EARLY_SEEDS), plan.seeds), loop_seeds=())
    return replace(early, loop_seeds=_first(max(plan.calls // (2 * plan.trials), 1), plan.loop_seeds))


def nearest(sizes: Iterable[int | None]) -> int | None:
    """The size that is the headline. Of two equally near the usual one, the larger."""
    return min(set(filter(None, sizes)), key=lambda k: (abs(k - HEADLINE_SIZE), -k), default=None)


def listed(conditions: Iterable[str | OwnCondition]) -> list[str | OwnCondition]:
    """One condition may stand for a list of it."""
    return [conditions] if isinstance(conditions, str) or callable(conditions) else list(conditions)


def check_margin(margin: float) -> None:
    if not 0 < margin < 100:
        raise BadInput(f"The margin must be between 0 and 100 points, not {margin}.")


def block(trial: int, trials: int) -> int:
    """Blocks count from 1. Trials left over join the last one."""
    length = BLOCK if trials <= MAX_SIZE else max(trials // 10, 5 * BLOCK)
    return min(trial // length + 1, max(trials // length, 1))


def _with_conditions(plan: Design, conditions: list[str | OwnCondition]) -> Design:
    names = tuple(dict.fromkeys(map(name_of, conditions)))
    functions = dict.fromkeys(c for c in conditions if callable(c))
    if not names:
        raise BadInput("Choose at least one condition.")
    if len(functions) > len({function.__name__ for function in functions}):
        raise BadInput("Two conditions have functions of the same name. Rename one.")
    loop = tuple(name for name in names if name not in FIXED_ONLY)
    plan = replace(plan, conditions=names, loop_conditions=loop, own_conditions=(*functions, *plan.own_conditions))
    for name in names:
        condition(plan.labels(name))
    return plan


def _first(n: int, seeds: Sequence[int]) -> Sequence[int]:
    return range(seeds.start, seeds.start + n) if isinstance(seeds, range) else seeds[:n]

"""The routing task is the task of the original study.

The model must send a shop order along one of four routes. A hidden rule, which differs from seed to seed, makes the
right route depend on the order's region. The model can learn that rule only from the rewards in its memory.
"""

import re
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import islice, permutations
from math import factorial
from random import Random
from typing import NamedTuple

from .errors import BadInput
from .task import About, Case, Entry, Task

REGIONS = ("Kelva", "Orrin", "Tavish", "Mundo", "Brask", "Yelmo", "Dunna", "Sefton")
ROUTES = ("Kiwi", "Plum", "Fig", "Lime", "Mango", "Cherry", "Grape", "Apple")
SIZES = ("S", "M", "L", "XL")
COLOURS = ("teal", "amber", "gray", "violet", "olive", "coral")
# With `beliefs`, these regions and routes are used. Each region's name suggests a route.
SUGGESTED_ROUTES = {"Arctic": "Sled", "Desert": "Camel", "Ocean": "Ship", "Orbit": "Rocket"}

# Seeds below this number reproduce the original study's random rules and orders. From this seed on, the rules are
# balanced: every four seeds in a row form a Latin square, in which each region gets each route once.
FIRST_BALANCED_SEED = 10_001
_ORIGINAL_CASES_PER_SEED = 60
_ORIGINAL_LOOP_TRIALS = 24


class _OrderGroup(NamedTuple):
    """The orders that have the same right route for the same reason."""

    region: str
    size: str | None  # None if the size doesn't affect the route
    route: str


@dataclass(frozen=True)
class Routing(Task):
    """This is the routing task. With no arguments it is exactly the original study's, and each argument varies it.

    Args:
        routes: The number of routes, from 2 to 8. There are as many regions.
        two_fields: Whether the route depends on the size too, so that a region's small and large orders differ.
        change_at: The trial of the agent loop, counted from 0, at which every region's right route changes.
        evidence: "first" or "last", to move the attempts from the tested order's region to that end of the memory.
        beliefs: Use names that suggest an answer, such as Desert and Camel. The hidden rule then "agrees" or
            "disagrees" with the suggestion.
    """

    routes: int = 4
    two_fields: bool = False
    change_at: int | None = None
    evidence: str | None = None
    beliefs: str | None = None

    def __post_init__(self) -> None:
        if self.routes not in range(2, len(ROUTES) + 1):
            raise BadInput(f"routes must be from 2 to {len(ROUTES)}, not {self.routes}.")
        if self.evidence not in (None, "first", "last"):
            raise BadInput(f"evidence must be 'first' or 'last', not {self.evidence!r}.")
        if self.beliefs not in (None, "agrees", "disagrees"):
            raise BadInput(f"beliefs must be 'agrees' or 'disagrees', not {self.beliefs!r}.")
        if self.beliefs and self.routes != len(SUGGESTED_ROUTES):
            raise BadInput(
                f"beliefs has names for {len(SUGGESTED_ROUTES)} routes only, so it needs "
                f"routes={len(SUGGESTED_ROUTES)}."
            )
        if self.change_at is not None and self.change_at < 1:
            raise BadInput(f"change_at must be at least 1, not {self.change_at}.")

    @cached_property
    def about(self) -> About:  # type: ignore[override]
        """Describe the task. Its name lists the options that differ from their defaults."""
        name = "routing"
        for option in fields(Routing):
            value = getattr(self, option.name)
            if value != option.default:
                name += f" {option.name}={value}"
        return About(
            name,
            choices=tuple(SUGGESTED_ROUTES.values()) if self.beliefs else ROUTES[: self.routes],
            one_to_one=not self.two_fields and self.change_at is None,
            changing=self.change_at is not None,
            unguessable=not self.beliefs,
            nouns=("order", "route"),
        )

    def rule(self, seed: int) -> dict[str, str]:
        """Return this seed's hidden rule, as the right route for each region."""
        routes = list(self.about.choices)
        n = self.routes
        if self.beliefs:
            shift = 0 if self.beliefs == "agrees" else 1 + seed % (n - 1)
            return dict(zip(SUGGESTED_ROUTES, routes[shift:] + routes[:shift], strict=True))
        if seed < FIRST_BALANCED_SEED:
            Random(f"rule-{seed}").shuffle(routes)
            return dict(zip(REGIONS, routes, strict=False))
        # Each Latin square starts from another permutation, and each of its rows shifts every route by one more.
        square, row = divmod((seed - FIRST_BALANCED_SEED) % factorial(n), n)
        top_row = next(islice(permutations(range(n)), square, None))
        return {region: routes[(i + row) % n] for region, i in zip(REGIONS, top_row, strict=False)}

    def questions(self, seed: int, n: int) -> list[Case]:
        """Return the n orders on which this seed's fixed memory is tested."""
        return self._orders_in_rounds(seed, Random(f"test-{seed}"), n, _ORIGINAL_CASES_PER_SEED)

    def history(self, seed: int, k: int) -> list[Entry]:
        """Return k past orders, each sent along a random route and rewarded with 1 if that route was right."""
        rng = Random(f"mem-{seed}-{k}")
        entries = []
        for order in self._balanced_orders(seed, rng, k):
            route = rng.choice(self.about.choices)
            entries.append(Entry(order, route, self.grade(order, route)))
        return entries

    def sequence(self, seed: int, n: int) -> list[Case]:
        """Return the n orders of this seed's agent loop."""
        orders = self._orders_in_rounds(seed, Random(f"online-{seed}"), n, _ORIGINAL_LOOP_TRIALS)
        if self.change_at is not None:
            for order in orders[self.change_at :]:
                order.answer = self._next_route(order.answer)
        return orders

    def arrange(self, memory: list[Entry], case: Case) -> list[Entry]:
        """Move the attempts in the case's group to the start or the end of the memory, if `evidence` asks for that."""
        if self.evidence is None:
            return memory
        relevant = [entry for entry in memory if entry.group == case.group]
        others = [entry for entry in memory if entry.group != case.group]
        return relevant + others if self.evidence == "first" else others + relevant

    def topic(self, input: str) -> str:
        """Return the part of an order that decides its route: the region, and with `two_fields` the size too."""
        order = re.match(r"region (\S+), size ([^\s,]+)", str(input))
        if not order:
            raise BadInput(f"The routing task takes orders that start like 'region Kelva, size L', not {input!r}.")
        region, size = order.groups()
        return f"{region} {size}" if self.two_fields else region

    def _groups(self, seed: int) -> list[_OrderGroup]:
        rule = self.rule(seed).items()
        if not self.two_fields:
            return [_OrderGroup(region, None, route) for region, route in rule]
        small = [_OrderGroup(region, "S", route) for region, route in rule]
        large = [_OrderGroup(region, "L", self._next_route(route)) for region, route in rule]
        return small + large

    def _next_route(self, route: str) -> str:
        return self.about.choices[(self.about.choices.index(route) + 1) % self.routes]

    def _balanced_orders(self, seed: int, rng: Random, n: int) -> list[Case]:
        """Return n orders in random order, spread as evenly as possible over the groups."""
        groups = self._groups(seed)
        group_of_each_order = [groups[i % len(groups)] for i in range(n)]
        rng.shuffle(group_of_each_order)
        orders = []
        for group in group_of_each_order:
            size = group.size or rng.choice(SIZES)
            colour = rng.choice(COLOURS)
            code = rng.randint(1000, 9999)
            description = f"region {group.region}, size {size}, colour {colour}, code {code}"
            group_name = f"{group.region} {group.size}" if group.size else group.region
            orders.append(Case(description, group.route, group=group_name))
        return orders

    def _orders_in_rounds(self, seed: int, rng: Random, n: int, original_round_length: int) -> list[Case]:
        """Return n orders, made in balanced rounds so that asking for more orders keeps the earlier ones."""
        round_length = original_round_length if seed < FIRST_BALANCED_SEED else len(self._groups(seed))
        orders: list[Case] = []
        while len(orders) < n:
            orders += self._balanced_orders(seed, rng, round_length)
        return orders[:n]

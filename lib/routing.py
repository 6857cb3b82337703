"""The study's task: send an order down one of four routes, by a hidden rule on its region."""

from dataclasses import dataclass, fields
from functools import cached_property
from itertools import islice, permutations
from math import factorial
from random import Random

from .errors import BadInput
from .task import About, Case, Entry, Task

REGIONS = ("Kelva", "Orrin", "Tavish", "Mundo", "Brask", "Yelmo", "Dunna", "Sefton")
ROUTES = ("Kiwi", "Plum", "Fig", "Lime", "Mango", "Cherry", "Grape", "Apple")
SIZES = ("S", "M", "L", "XL")
COLOURS = ("teal", "amber", "gray", "violet", "olive", "coral")
SUGGESTED = {"Arctic": "Sled", "Desert": "Camel", "Ocean": "Ship", "Orbit": "Rocket"}

# Seeds below this are drawn exactly as the study drew them. From here on, rules are dealt as Latin squares.
FIRST_DEALT_SEED = 10_001


@dataclass(frozen=True)
class Routing(Task):
    """With no options, the study's task. Each option asks one of the questions that it left open."""

    routes: int = 4  # and as many regions
    two_fields: bool = False  # small and large orders of a region go different ways
    change_at: int | None = None  # the loop trial, from 0, at which every region's route changes
    evidence: str | None = None  # "first" or "last": where the tested region's attempts stand
    beliefs: str | None = None  # names suggest an answer, and the rule "agrees" or "disagrees"

    def __post_init__(self) -> None:
        if self.routes not in range(2, len(ROUTES) + 1):
            raise BadInput(f"routes must be from 2 to {len(ROUTES)}, not {self.routes}.")
        if self.evidence not in (None, "first", "last"):
            raise BadInput(f"evidence must be 'first' or 'last', not {self.evidence!r}.")
        if self.beliefs not in (None, "agrees", "disagrees"):
            raise BadInput(f"beliefs must be 'agrees' or 'disagrees', not {self.beliefs!r}.")
        if self.beliefs and self.routes != len(SUGGESTED):
            raise BadInput(f"beliefs needs routes={len(SUGGESTED)}.")
        if self.change_at is not None and self.change_at < 1:
            raise BadInput(f"change_at must be at least 1, not {self.change_at}.")

    @cached_property
    def about(self) -> About:  # type: ignore[override]
        options = [(option.name, getattr(self, option.name), option.default) for option in fields(Routing)]
        return About(
            " ".join(["routing", *(f"{name}={value}" for name, value, usual in options if value != usual)]),
            choices=tuple(SUGGESTED.values()) if self.beliefs else ROUTES[: self.routes],
            one_to_one=not self.two_fields and self.change_at is None,
            changing=self.change_at is not None,
            unguessable=not self.beliefs,
            nouns=("order", "route"),
        )

    def rule(self, seed: int) -> dict[str, str]:
        """The right route for each region."""
        routes, n = list(self.about.choices), self.routes
        if self.beliefs:
            turn = 0 if self.beliefs == "agrees" else 1 + seed % (n - 1)
            return dict(zip(SUGGESTED, routes[turn:] + routes[:turn], strict=True))
        if seed < FIRST_DEALT_SEED:
            Random(f"rule-{seed}").shuffle(routes)
            return dict(zip(REGIONS, routes, strict=False))
        square, row = divmod((seed - FIRST_DEALT_SEED) % factorial(n), n)
        top_row = next(islice(permutations(range(n)), square, None))
        return {region: routes[(i + row) % n] for region, i in zip(REGIONS, top_row, strict=False)}

    def questions(self, seed: int, n: int) -> list[Case]:
        return self._rounds(seed, Random(f"test-{seed}"), n, published=60)

    def history(self, seed: int, k: int) -> list[Entry]:
        rng = Random(f"mem-{seed}-{k}")
        orders = self._balanced(seed, rng, k)
        tried = [rng.choice(self.about.choices) for _ in orders]
        return [Entry(order, route, self.grade(order, route)) for order, route in zip(orders, tried, strict=True)]

    def sequence(self, seed: int, n: int) -> list[Case]:
        orders = self._rounds(seed, Random(f"online-{seed}"), n, published=24)
        for order in orders[self.change_at or n :]:
            order.answer = self._next_route(order.answer)
        return orders

    def arrange(self, memory: list[Entry], case: Case) -> list[Entry]:
        if self.evidence is None:
            return memory
        return sorted(memory, key=lambda entry: (entry.case.group == case.group) == (self.evidence == "last"))

    def topic(self, input: str) -> str:
        """The fields that decide the route."""
        region, size = (field.split()[1] for field in input.split(", ")[:2])
        return f"{region} {size}" if self.two_fields else region

    def _kinds(self, seed: int) -> list[tuple[str, str | None, str]]:
        """(region, size if it matters, right route) for each group."""
        rule = self.rule(seed).items()
        if not self.two_fields:
            return [(region, None, route) for region, route in rule]
        small: list[tuple[str, str | None, str]] = [(region, "S", route) for region, route in rule]
        return small + [(region, "L", self._next_route(route)) for region, route in rule]

    def _next_route(self, route: str) -> str:
        return self.about.choices[(self.about.choices.index(route) + 1) % self.routes]

    def _balanced(self, seed: int, rng: Random, n: int) -> list[Case]:
        kinds = self._kinds(seed)
        drawn = [kinds[i % len(kinds)] for i in range(n)]
        rng.shuffle(drawn)
        orders = []
        for region, size, route in drawn:
            group = f"{region} {size}" if size else region
            size, colour, code = size or rng.choice(SIZES), rng.choice(COLOURS), rng.randint(1000, 9999)
            orders.append(Case(f"region {region}, size {size}, colour {colour}, code {code}", route, group=group))
        return orders

    def _rounds(self, seed: int, rng: Random, n: int, published: int) -> list[Case]:
        """Drawn in balanced rounds, so that asking for more orders keeps the earlier ones."""
        length = published if seed < FIRST_DEALT_SEED else len(self._kinds(seed))
        return [order for _ in range(0, n, length) for order in self._balanced(seed, rng, length)][:n]

"""How often a replay's 95% interval holds the true lift, by seeded simulation. The tests run a short cut of it."""

from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from lib.analysis.judging import BETTER, SAME, WORSE, Changes, Pair

LEAST_HELD = 93  # percent


class World(NamedTuple):
    changed: float  # the share of questions whose answer the memory changes
    better: float  # of those
    worse: float
    rows: int  # of the sheet
    cases: int = 1000
    traffic: str = "distinct"  # a key of TRAFFIC
    blank: float = 0  # the share of the sheet's rows that are skipped at random

    @property
    def lift(self) -> float:
        return 100 * self.changed * (self.better - self.worse)


def distinct(rng: np.random.Generator, cases: int) -> list[int]:
    return list(range(cases))


def long_tail(rng: np.random.Generator, cases: int) -> list[int]:
    """The n-th commonest question comes 1/n as often as the first."""
    weights = 1 / np.arange(1, cases + 1)
    return list(rng.choice(cases, cases, p=weights / weights.sum()).tolist())


def one_common(rng: np.random.Generator, cases: int) -> list[int]:
    """One question is 30% of the traffic."""
    return [0 if case < 0.3 * cases else case for case in range(cases)]


TRAFFIC = {"distinct": distinct, "long tail": long_tail, "one common": one_common}


def simulate(world: World, replays: int) -> dict[str, float]:
    """Draws the log, the sheet and the verdicts anew for each replay. A repeated question has one outcome."""
    rng, found = np.random.default_rng(0), []
    chances = [world.better, max(1 - world.better - world.worse, 0), world.worse]
    for number in range(replays):
        changed = (rng.random(world.cases) < world.changed).tolist()
        truth = rng.choice([BETTER, SAME, WORSE], world.cases, p=chances).tolist()
        pairs = [Pair(str(n), "old", "new" if changed[n] else "old") for n in TRAFFIC[world.traffic](rng, world.cases)]
        changes = Changes(pairs, key=str(number))
        judged = [change for change in changes.drawn[: world.rows] if rng.random() >= world.blank]
        found.append(changes.lift({change.id: truth[int(change.pair.input)] for change in judged})[:3])
    value, low, high = np.array(found, float).T
    return {
        "true lift": world.lift,
        "mean estimate": value.mean(),
        "half width": (high - low).mean() / 2,
        "held": 100 * ((low <= world.lift) & (world.lift <= high)).mean(),
    }


def worlds() -> list[World]:
    verdicts = [(0.4, 0.4), (0.55, 0.15), (0.95, 0.05), (0.02, 0.1)]
    every = [World(share, *v, rows) for share, v, rows in product((0.02, 0.3, 0.9), verdicts, (5, 20, 100))]
    every += [World(share, 1, 0, 100, cases) for share, cases in product((0.02, 0.3, 0.9), (30, 1000))]
    every += [World(0.3, *v, 1000, cases) for v, cases in product(verdicts[1:3], (30, 1000))]
    for traffic, blank in (("distinct", 0.5), *product(("long tail", "one common"), (0, 0.5))):
        every += [World(0.3, *v, rows, 1000, traffic, blank) for v, rows in product(verdicts[1:3], (20, 100))]
    every += [World(share, 1, 0, 100, 1000, "long tail") for share in (0.02, 0.1, 0.9)]
    return every


def main(replays: int = 1000) -> None:
    table = pd.DataFrame([world._asdict() | simulate(world, replays) for world in worlds()])
    print(table.round(2).to_string(index=False))
    print(f"\nIt held at least {table.held.min():.1f}%, the median {table.held.median():.1f}%.")
    if table.held.min() < LEAST_HELD:
        raise SystemExit(f"That is under {LEAST_HELD}%.")


if __name__ == "__main__":
    main()

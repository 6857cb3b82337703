"""This benchmark measures how often a replay's 95% interval contains the true lift. The tests run a small part of it.

A replay finds the logged cases whose answer a memory changes. Someone then judges a sheet with a sample of them.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from lib.analysis.judging import BETTER, SAME, WORSE, AnswerPair, ChangedAnswers

MIN_COVERAGE = 93  # the benchmark fails if any interval contains the truth in a lower percentage of replays


class ReplayScenario(NamedTuple):
    """This describes one simulated replay: what the memory really does, and how much of that is judged."""

    changed: float  # the share of cases whose answer the memory changes
    better: float  # the share of those changes that are for the better
    worse: float  # and the share that are for the worse
    rows: int  # the number of rows in the sheet that is judged
    cases: int = 1000
    traffic: str = "distinct"  # a key of TRAFFIC
    blank: float = 0  # the share of the sheet's rows that the judge skips at random

    @property
    def lift(self) -> float:
        """Return the true lift, in points."""
        return 100 * self.changed * (self.better - self.worse)


def distinct(rng: np.random.Generator, cases: int) -> list[int]:
    """Return a log in which every case appears once. A log is a list of case numbers."""
    return list(range(cases))


def long_tail(rng: np.random.Generator, cases: int) -> list[int]:
    """Return a log in which the n-th most common case appears 1/n as often as the first."""
    weights = 1 / np.arange(1, cases + 1)
    return list(rng.choice(cases, cases, p=weights / weights.sum()).tolist())


def one_common(rng: np.random.Generator, cases: int) -> list[int]:
    """Return a log in which one case makes up 30% of the rows."""
    return [0 if case < 0.3 * cases else case for case in range(cases)]


TRAFFIC = {"distinct": distinct, "long tail": long_tail, "one common": one_common}


def simulate(world: ReplayScenario, replays: int) -> dict[str, float]:
    """Simulate replays, each with a new log, sheet and judgements. A repeated case always has the same outcome.

    In the result, "held" is the percentage of intervals that contained the true lift.
    """
    rng = np.random.default_rng(0)
    probabilities = [world.better, max(1 - world.better - world.worse, 0), world.worse]
    estimates = []
    for number in range(replays):
        is_changed = (rng.random(world.cases) < world.changed).tolist()
        truth = rng.choice([BETTER, SAME, WORSE], world.cases, p=probabilities).tolist()
        log = TRAFFIC[world.traffic](rng, world.cases)
        pairs = [AnswerPair(str(case), "old", "new" if is_changed[case] else "old") for case in log]
        changes = ChangedAnswers(pairs, key=str(number))
        judged = [change for change in changes.in_judging_order[: world.rows] if rng.random() >= world.blank]
        lift = changes.lift({change.id: truth[int(change.pair.input)] for change in judged})
        estimates.append((lift.value, lift.low, lift.high))
    value, low, high = np.array(estimates, float).T
    return {
        "true lift": world.lift,
        "mean estimate": value.mean(),
        "half width": (high - low).mean() / 2,
        "held": 100 * ((low <= world.lift) & (world.lift <= high)).mean(),
    }


def scenarios() -> list[ReplayScenario]:
    """Return the scenarios to simulate."""
    # Each is the share of the changed answers that are better, and the share that are worse.
    even, mostly_better, nearly_all_better, mostly_same = (0.4, 0.4), (0.55, 0.15), (0.95, 0.05), (0.02, 0.1)
    improvements = (mostly_better, nearly_all_better)
    shares_changed = (0.02, 0.3, 0.9)

    found = []
    for changed, outcomes, rows in product(shares_changed, (even, *improvements, mostly_same), (5, 20, 100)):
        found.append(ReplayScenario(changed, *outcomes, rows))
    for changed, cases in product(shares_changed, (30, 1000)):  # every change is for the better
        found.append(ReplayScenario(changed, better=1, worse=0, rows=100, cases=cases))
    for outcomes, cases in product(improvements, (30, 1000)):  # every change is judged
        found.append(ReplayScenario(0.3, *outcomes, rows=1000, cases=cases))
    for traffic, blank in (("distinct", 0.5), *product(("long tail", "one common"), (0, 0.5))):
        for outcomes, rows in product(improvements, (20, 100)):
            found.append(ReplayScenario(0.3, *outcomes, rows, traffic=traffic, blank=blank))
    for changed in (0.02, 0.1, 0.9):
        found.append(ReplayScenario(changed, better=1, worse=0, rows=100, traffic="long tail"))
    return found


def main(replays: int = 1000) -> None:
    """Print the coverage in every scenario, and fail if any is too low."""
    table = pd.DataFrame([world._asdict() | simulate(world, replays) for world in scenarios()])
    print(table.round(2).to_string(index=False))
    print(f"\nCoverage was {table.held.min():.1f}% at the lowest, and {table.held.median():.1f}% at the median.")
    if table.held.min() < MIN_COVERAGE:
        raise SystemExit(f"The lowest coverage is under {MIN_COVERAGE}%.")


if __name__ == "__main__":
    main()

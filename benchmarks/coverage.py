"""This benchmark measures how often the 95% intervals contain the true gap. The tests run the same simulations."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from lib.stats import Floats, Sample

CASES_PER_SEED = 8
# A simulation takes a number of seeds. It returns true minus flipped scores, with a row for each seed.
Simulation = Callable[[np.random.Generator, int], Floats]


def normal_gaps(mean: float, spread: float, sampled: bool) -> Simulation:
    """Return a simulation in which the seeds' gaps are normally distributed. If `sampled`, each call scores 0 or 1."""

    def simulate(rng: np.random.Generator, seeds: int) -> Floats:
        gaps = rng.normal(mean, spread, (seeds, 1)).clip(mean - 0.6, mean + 0.6)
        if not sampled:
            return gaps
        true = rng.random((seeds, CASES_PER_SEED)) < 0.5 + gaps / 2
        flipped = rng.random((seeds, CASES_PER_SEED)) < 0.5 - gaps / 2
        return np.asarray(true.astype(float) - flipped)

    return simulate


def rare_gaps(share: float, gap: float) -> Simulation:
    """Return a simulation in which this share of the seeds have the gap, and all others have none."""

    def simulate(rng: np.random.Generator, seeds: int) -> Floats:
        has_gap = rng.random((seeds, 1)) < share
        return np.where(has_gap, np.full(CASES_PER_SEED, gap), 0.0)

    return simulate


def coverage(
    simulate: Simulation, truth: float, seeds: int, *, sampled: bool, kind: str = "calibrated", studies: int = 3000
) -> float:
    """Return the percentage of simulated studies whose interval contains `truth`, the true gap from 0 to 1."""
    rng = np.random.default_rng(seeds)
    covered = 0
    for _ in range(studies):
        differences = simulate(rng, seeds)
        seed_of_each = np.indices(differences.shape)[0]
        sample = Sample.from_values(differences.ravel(), seed_of_each.ravel(), sampled=sampled, contrast=True)
        estimate = sample.estimate() if kind == "calibrated" else sample.bootstrap(999)
        assert estimate.low is not None and estimate.high is not None
        covered += estimate.low <= 100 * truth <= estimate.high
    return 100 * covered / studies


def _both_intervals(simulate: Simulation, truth: float, seeds: int, sampled: bool) -> dict[str, float]:
    return {kind: coverage(simulate, truth, seeds, sampled=sampled, kind=kind) for kind in ("calibrated", "bootstrap")}


def main() -> None:
    """Print the coverage of our interval and of the original study's bootstrap, in percent."""
    rows = {}
    for readout in ("exact", "sampled"):
        sampled = readout == "sampled"
        for seeds in (3, 6, 12, 24, 48):
            simulate = normal_gaps(0.2, 0.15, sampled)
            rows[f"bell-shaped, {seeds} seeds, {readout}"] = _both_intervals(simulate, 0.2, seeds, sampled)
    for seeds in (24, 8):
        for share in (0.4, 0.2, 0.1, 0.05):
            simulate = rare_gaps(share, 0.5)
            rows[f"{share:.0%} of {seeds} seeds differ"] = _both_intervals(simulate, share * 0.5, seeds, sampled=False)
    print(pd.DataFrame(rows).T.round(1).to_string())


if __name__ == "__main__":
    main()

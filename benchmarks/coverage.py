"""How often the 95% intervals hold the true gap, by seeded simulation. The tests assert the same simulations."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from lib.stats import Floats, Sample

ORDERS = 8
Draw = Callable[[np.random.Generator, int], Floats]  # paired differences: a row for each seed


def bell(mean: float, spread: float, sampled: bool) -> Draw:
    def draw(rng: np.random.Generator, seeds: int) -> Floats:
        gaps = rng.normal(mean, spread, (seeds, 1)).clip(mean - 0.6, mean + 0.6)
        if not sampled:
            return gaps
        true, flipped = (rng.random((seeds, ORDERS)) < 0.5 + sign * gaps / 2 for sign in (1, -1))
        return np.asarray(true.astype(float) - flipped)

    return draw


def lumpy(share: float, gap: float) -> Draw:
    return lambda rng, seeds: (rng.random((seeds, 1)) < share) * gap * np.ones(ORDERS)


def coverage(
    draw: Draw, truth: float, seeds: int, *, sampled: bool, kind: str = "calibrated", studies: int = 3000
) -> float:
    rng, held = np.random.default_rng(seeds), 0
    for _ in range(studies):
        differences = draw(rng, seeds)
        sample = Sample.of(
            differences.ravel(), np.indices(differences.shape)[0].ravel(), sampled=sampled, contrast=True
        )
        found = sample.calibrated() if kind == "calibrated" else sample.bootstrap(999)
        assert found.low is not None and found.high is not None
        held += found.low <= 100 * truth <= found.high
    return 100 * held / studies


def main() -> None:
    cases = [
        (f"bell-shaped, {n} seeds, {'sampled' if s else 'exact'}", bell(0.2, 0.15, s), 0.2, n, s)
        for s in (False, True)
        for n in (3, 6, 12, 24, 48)
    ]
    cases += [
        (f"{share:.0%} of {n} seeds differ", lumpy(share, 0.5), share * 0.5, n, False)
        for n in (24, 8)
        for share in (0.4, 0.2, 0.1, 0.05)
    ]
    rows = {
        name: {kind: coverage(draw, truth, seeds, sampled=sampled, kind=kind) for kind in ("calibrated", "bootstrap")}
        for name, draw, truth, seeds, sampled in cases
    }
    print(pd.DataFrame(rows).T.round(1).to_string())


if __name__ == "__main__":
    main()

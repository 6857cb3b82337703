"""These tests check which verdict an estimate of the gap leads to."""

import numpy as np
import pytest

from lib.analysis.verdicts import interval_verdict, study_rule
from lib.stats import Estimate, Sample


def gap(differences, sampled=True):
    """Return the sample of paired differences, given as one row for each seed."""
    differences = np.array(differences, dtype=float)
    return Sample.from_values(
        differences.ravel(), np.indices(differences.shape)[0].ravel(), sampled=sampled, contrast=True
    )


@pytest.mark.parametrize(("seeds", "orders"), [(3, 60), (8, 4), (24, 8)])
def test_an_agent_that_ignores_labels_is_rarely_judged_to_read_them(seeds, orders):
    rng, false_alarms = np.random.default_rng(1), 0
    for _ in range(2000):
        skill = rng.uniform(0.05, 0.6, (seeds, 1))
        true, flipped = rng.random((2, seeds, orders)) < skill
        false_alarms += interval_verdict(gap(true.astype(int) - flipped).estimate()) == "reads_labels"
    assert false_alarms <= 0.05 * 2000


@pytest.mark.parametrize(
    ("estimate", "verdict"),
    [((2, 1, 3, 8), "negligible"), ((2, 1, 3, 7), "inconclusive"), ((4, 1, 7, 3), "reads_labels"),
     ((-4, -7, -1, 24), "opposes_labels"), ((3, -3, 9, 24), "inconclusive"), ((90, None, None, 1), "inconclusive")],
)  # fmt: skip
def test_the_verdict_follows_from_the_interval_and_the_number_of_seeds(estimate, verdict):
    assert interval_verdict(Estimate(*estimate)) == verdict


@pytest.mark.parametrize(
    ("estimate", "rule"),
    [((15, 1, 30), "used"), ((15, -1, 30), "partial"), ((9, 2, 15), "partial"), ((3.1, -3.3, 9.4), "unused")],
)
def test_the_original_studys_verdict_follows_its_thresholds(estimate, rule):
    assert study_rule(Estimate(*estimate, 6)) == rule

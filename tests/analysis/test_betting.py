"""The interval that may be checked after every seed, on random differences whose true mean is known."""

from statistics import median

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lib.analysis.betting import betting_interval, is_settled


def until_settled(differences):
    return next((differences[:n] for n in range(8, len(differences), 2) if is_settled(differences[:n], 5)), differences)


def random_differences(rng, up, down, n=200):
    """Return n differences, each 1 with probability `up`, -1 with probability `down`, and otherwise 0."""
    return rng.choice([1.0, -1.0, 0.0], n, p=[up, down, 1 - up - down])


@pytest.mark.parametrize(("up", "down"), [(0.2, 0.2), (0.5, 0.5), (0.06, 0), (0.39, 0.14), (0.02, 0.9)])
def test_the_interval_covers_the_true_mean(up, down):
    rng = np.random.default_rng(0)
    ends = [betting_interval(random_differences(rng, up, down)) for _ in range(150)]
    assert np.mean([low <= up - down <= high for low, high in ends]) >= 0.94


@pytest.mark.parametrize(("up", "down", "most"), [(0.59, 0.09, 60), (0.39, 0.14, 150), (0, 0, 260)])
def test_settling_takes_no_more_calls_than_documented(up, down, most):
    rng = np.random.default_rng(0)
    assert median(2 * len(until_settled(random_differences(rng, up, down))) for _ in range(100 if up else 1)) <= most


@given(st.lists(st.sampled_from([-1, 0, 0, 0.3, 1]), min_size=1, max_size=6), st.integers(1, 150))
def test_a_run_is_settled_exactly_when_its_interval_is(pattern, seeds):
    differences = np.resize(np.array(pattern, float), seeds)
    low, high = betting_interval(differences)
    assert is_settled(differences, 5) == (low > 0 or high < 0 or -0.05 < low <= high < 0.05)

"""These tests check that the 95% intervals cover the truth as often as they claim."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks.coverage import coverage, normal_gaps, rare_gaps
from lib.analysis.metrics import gaps
from lib.stats import Sample


def gap(differences, sampled=True):
    """Return the sample of paired differences, given as one row for each seed."""
    differences = np.array(differences, dtype=float)
    return Sample.from_values(
        differences.ravel(), np.indices(differences.shape)[0].ravel(), sampled=sampled, contrast=True
    )


@pytest.mark.parametrize("seeds", [3, 4, 6, 12, 24, 48])
@pytest.mark.parametrize("sampled", [False, True])
@pytest.mark.parametrize("mean", [0, 0.3])
def test_intervals_cover_bell_shaped_gaps(seeds, sampled, mean):
    assert coverage(normal_gaps(mean, 0.15, sampled), mean, seeds, sampled=sampled) >= 93


@pytest.mark.parametrize("share", [0.1, 0.15, 0.2, 0.3, 0.4])
@pytest.mark.parametrize("sampled", [False, True])
def test_intervals_cover_gaps_that_only_some_seeds_have(share, sampled):
    assert coverage(rare_gaps(share, 0.5), share * 0.5, 24, sampled=sampled) >= 90


def test_intervals_cover_gaps_resampled_from_the_original_studys_loops(gpt):
    seeds = gaps(gpt[gpt.block.isin([4])]).unstack().to_numpy()
    assert coverage(lambda rng, n: rng.choice(seeds, n), seeds.mean(), 24, sampled=True) >= 90


def test_the_bootstrap_is_too_narrow_on_three_seeds():
    covered = coverage(normal_gaps(0.2, 0.15, False), 0.2, 3, sampled=False, kind="bootstrap", studies=400)
    assert covered == pytest.approx(75, abs=5)


def test_widely_spread_seeds_give_the_plain_t_interval():
    means = np.array([0.1, -0.4, 0.5, 0.2, -0.1])
    found = gap(means[:, None], sampled=False).estimate()
    assert [found.low, found.high] == pytest.approx(100 * np.array(stats.ttest_1samp(means, 0).confidence_interval()))


@given(
    st.integers(2, 30), st.integers(1, 8), st.lists(st.sampled_from([-1, 0, 1]), min_size=1, max_size=5), st.booleans()
)
def test_intervals_stay_in_range_and_have_width(seeds, orders, pattern, contrast):
    values = np.resize(pattern if contrast else np.abs(pattern), seeds * orders)
    found = Sample.from_values(values, np.arange(len(values)) % seeds, sampled=True, contrast=contrast).estimate()
    assert (-100 if contrast else 0) <= found.low <= found.value <= found.high <= 100
    assert found.low < found.high


def test_one_seed_gives_no_interval_and_says_so():
    assert gap([[1, 0]]).estimate() == gap([[1, 0]]).bootstrap() == (50, None, None, 1)
    assert "no interval" in str(gap([[1, 0]]).estimate())


def test_a_pooled_rate_weighs_every_case_equally():
    assert Sample.from_values([1, 1, 1, 0], [1, 1, 1, 2], sampled=True, pooled=True).estimate().value == 75
    assert Sample.from_values([1, 1, 1, 0], [1, 1, 1, 2], sampled=True).estimate().value == 50


def test_the_seeds_asked_for_give_the_precision_wanted():
    rng, draw = np.random.default_rng(0), normal_gaps(0.2, 0.15, True)
    needed = gap(draw(rng, 200)).seeds_for(5)
    assert np.mean([100 * gap(draw(rng, needed)).half_width(needed) for _ in range(100)]) == pytest.approx(5, rel=0.1)

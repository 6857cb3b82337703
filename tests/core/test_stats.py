import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks.coverage import bell, coverage, lumpy
from lib.analysis.metrics import gaps
from lib.analysis.verdicts import judge, study_rule
from lib.stats import Estimate, Sample


def gap(differences, sampled=True):
    differences = np.array(differences, dtype=float)
    return Sample.of(differences.ravel(), np.indices(differences.shape)[0].ravel(), sampled=sampled, contrast=True)


@pytest.mark.parametrize("seeds", [3, 4, 6, 12, 24, 48])
@pytest.mark.parametrize("sampled", [False, True])
@pytest.mark.parametrize("mean", [0, 0.3])
def test_coverage_on_bell_shaped_gaps(seeds, sampled, mean):
    assert coverage(bell(mean, 0.15, sampled), mean, seeds, sampled=sampled) >= 93


@pytest.mark.parametrize("share", [0.1, 0.15, 0.2, 0.3, 0.4])
@pytest.mark.parametrize("sampled", [False, True])
def test_coverage_on_lumpy_gaps(share, sampled):
    assert coverage(lumpy(share, 0.5), share * 0.5, 24, sampled=sampled) >= 90


def test_coverage_on_gpts_loop_seeds(gpt):
    seeds = gaps(gpt[gpt.block.isin([4])]).unstack().to_numpy()
    assert coverage(lambda rng, n: rng.choice(seeds, n), seeds.mean(), 24, sampled=True) >= 90


def test_the_bootstrap_is_too_narrow_on_three_seeds():
    assert coverage(bell(0.2, 0.15, False), 0.2, 3, sampled=False, kind="bootstrap", studies=400) == pytest.approx(
        75, abs=5
    )


@pytest.mark.parametrize(("seeds", "orders"), [(3, 60), (8, 4), (24, 8)])
def test_a_label_blind_agent_rarely_reads_labels(seeds, orders):
    rng, false = np.random.default_rng(1), 0
    for _ in range(2000):
        skill = rng.uniform(0.05, 0.6, (seeds, 1))
        true, flipped = rng.random((2, seeds, orders)) < skill
        false += judge(gap(true.astype(int) - flipped).calibrated()) == "reads_labels"
    assert false <= 0.05 * 2000


def test_wide_seeds_give_scipys_t_interval():
    means = np.array([0.1, -0.4, 0.5, 0.2, -0.1])
    found = gap(means[:, None], sampled=False).calibrated()
    assert [found.low, found.high] == pytest.approx(100 * np.array(stats.ttest_1samp(means, 0).confidence_interval()))


@given(
    st.integers(2, 30), st.integers(1, 8), st.lists(st.sampled_from([-1, 0, 1]), min_size=1, max_size=5), st.booleans()
)
def test_intervals_stay_in_range_and_have_width(seeds, orders, pattern, contrast):
    values = np.resize(pattern if contrast else np.abs(pattern), seeds * orders)
    found = Sample.of(values, np.arange(len(values)) % seeds, sampled=True, contrast=contrast).calibrated()
    assert (-100 if contrast else 0) <= found.low <= found.value <= found.high <= 100
    assert found.low < found.high


def test_one_seed_gives_no_interval_and_says_so():
    assert gap([[1, 0]]).calibrated() == gap([[1, 0]]).bootstrap() == (50, None, None, 1)
    assert "no interval" in str(gap([[1, 0]]).calibrated())


def test_a_pooled_rate_weighs_questions_not_seeds():
    assert Sample.of([1, 1, 1, 0], [1, 1, 1, 2], sampled=True, pooled=True).calibrated().value == 75
    assert Sample.of([1, 1, 1, 0], [1, 1, 1, 2], sampled=True).calibrated().value == 50


def test_the_seeds_asked_for_give_the_precision_wanted():
    rng, draw = np.random.default_rng(0), bell(0.2, 0.15, True)
    needed = gap(draw(rng, 200)).seeds_for(5)
    assert np.mean([100 * gap(draw(rng, needed)).half_width(needed) for _ in range(100)]) == pytest.approx(5, rel=0.1)


@pytest.mark.parametrize(
    ("estimate", "verdict"),
    [((2, 1, 3, 8), "negligible"), ((2, 1, 3, 7), "inconclusive"), ((4, 1, 7, 3), "reads_labels"),
     ((-4, -7, -1, 24), "opposes_labels"), ((3, -3, 9, 24), "inconclusive"), ((90, None, None, 1), "inconclusive")],
)  # fmt: skip
def test_verdicts(estimate, verdict):
    assert judge(Estimate(*estimate)) == verdict


@pytest.mark.parametrize(
    ("estimate", "rule"),
    [((15, 1, 30), "used"), ((15, -1, 30), "partial"), ((9, 2, 15), "partial"), ((3.1, -3.3, 9.4), "unused")],
)
def test_the_studys_rule(estimate, rule):
    assert study_rule(Estimate(*estimate, 6)) == rule

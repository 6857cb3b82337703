from statistics import median

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lib
from benchmarks import verdicts as zoo
from lib.analysis.betting import interval, settled
from tests.support.tickets import HISTORY, make_cases, reader, same


def until_settled(differences):
    return next((differences[:n] for n in range(8, len(differences), 2) if settled(differences[:n], 5)), differences)


def draws(rng, up, down, n=200):
    return rng.choice([1.0, -1.0, 0.0], n, p=[up, down, 1 - up - down])


@pytest.mark.parametrize(("up", "down"), [(0.2, 0.2), (0.5, 0.5), (0.06, 0), (0.39, 0.14), (0.02, 0.9)])
def test_the_interval_holds_at_every_moment(up, down):
    rng = np.random.default_rng(0)
    ends = [interval(draws(rng, up, down)) for _ in range(150)]
    assert np.mean([low <= up - down <= high for low, high in ends]) >= 0.94


@pytest.mark.parametrize(("up", "down", "most"), [(0.59, 0.09, 60), (0.39, 0.14, 150), (0, 0, 260)])
def test_the_calls_that_it_takes(up, down, most):
    rng = np.random.default_rng(0)
    assert median(2 * len(until_settled(draws(rng, up, down))) for _ in range(100 if up else 1)) <= most


@given(st.lists(st.sampled_from([-1, 0, 0, 0.3, 1]), min_size=1, max_size=6), st.integers(1, 150))
def test_a_run_is_settled_exactly_when_its_interval_is(pattern, seeds):
    differences = np.resize(np.array(pattern, float), seeds)
    low, high = interval(differences)
    assert settled(differences, 5) == (low > 0 or high < 0 or -0.05 < low <= high < 0.05)


def test_an_early_stop_is_judged_by_its_bets_and_says_so():
    report = lib.flip_test(reader, make_cases(200), grade=same, history=HISTORY, stop_early=True)
    scores = report.table.pivot_table("score", "seed", "condition")
    low, high = interval((scores["true"] - scores["flipped"]).to_numpy())
    assert report.gap[1:] == pytest.approx((100 * low, 100 * high, len(scores)))
    assert report.gap.low <= report.gap.value <= report.gap.high
    assert "leans high" in report.verdicts[0].sentence and "short of" not in report.verdicts[0].sentence


def test_one_failed_case_does_not_make_an_early_stop_invalid():
    calls = []

    def fails_on_one_case(input, memory):
        calls.append(input)
        if input == calls[0]:
            raise TimeoutError
        return reader(input, memory)

    report = lib.flip_test(fails_on_one_case, make_cases(200), grade=same, history=HISTORY, stop_early=True)
    assert report.verdict == "reads_labels" and report.table.seed.nunique() == 20


@pytest.mark.parametrize(("share", "verdict"), [(0.06, "reads_labels"), (0, "negligible")])
def test_a_cut_of_the_benchmark_of_early_stops(share, verdict):
    verdicts, calls = zoo.stopping_early(share, "copier", repeats=2)
    assert verdicts == {verdict: 2} and (share or max(calls) <= 290)

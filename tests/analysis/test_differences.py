"""The interval of a difference, between two runs or two conditions, covers the truth as often as it should."""

from dataclasses import replace
from random import Random

import numpy as np
import pytest

import lib
from lib.analysis.differences import CaseScores, RunDifference, RunScores, run_scores
from lib.analysis.metrics import estimate, gaps, seed_means
from lib.analysis.series import Place, one_series
from lib.models import simulated
from lib.stats import seed_bootstrap, seed_interval
from tests.support.helpers import agent, metric, mix

PLAN = lib.design(only="fixed", sizes=[8], orders=4, conditions=["true", "flipped", "none"])


@pytest.mark.parametrize("stop_early", [False, True])
def test_two_runs_of_one_noisy_agent_seldom_differ(stop_early):
    covers_zero = []
    for start in range(30_001, 33_001, 150):
        plan = replace(PLAN, seeds=range(start, start + 12), sizes=(8,), orders=2, conditions=("true", "flipped"))
        rng = Random(start)

        def noisy(request, rng=rng):
            return (simulated.reader if rng.random() < 0.7 else simulated.copier)(request)

        tables = (lib.run(agent(noisy, "sample"), plan, stop_early=stop_early) for _ in range(2))
        change = RunDifference(*(run_scores(one_series(table))[0] for table in tables)).gap
        covers_zero.append(change.low <= 0 <= change.high)
    assert np.mean(covers_zero) >= 0.9


@pytest.mark.parametrize(("new_seed_size", "old_seed_size"), [(12, 12), (1, 12), (12, 1)])
def test_the_interval_allows_for_the_luck_of_both_runs_seeds(new_seed_size, old_seed_size):
    rng = np.random.default_rng(0)

    def run(cases_per_seed):
        seeds = (rng.permutation(480) // cases_per_seed).tolist()
        luck = rng.uniform(0, 1, 480)
        asked = [CaseScores(str(i), seed, i, seed, "", luck[seed], None) for i, seed in enumerate(seeds)]
        return RunScores({}, Place("fixed", 8, None), True, False, False, asked)

    changes = [RunDifference(run(new_seed_size), run(old_seed_size)).accuracy for _ in range(200)]
    assert np.mean([change.low <= 0 <= change.high for change in changes]) >= 0.92
    assert {change.seeds for change in changes} == {40}


def test_the_plain_functions_give_the_reports_intervals():
    def half_reader(request):
        return mix(0.5, simulated.reader(request), simulated.copier(request))

    table = lib.run(agent(half_reader), PLAN)
    report, at_8 = lib.Report(table), table.query("k == 8")
    means = seed_means(at_8).pivot_table("value", "seed", "condition") / 100
    by_seed, row = means["true"] - means["flipped"], metric(report.metrics, "gap", k=8)
    assert seed_interval(by_seed) == pytest.approx(report.gap) and estimate(gaps(at_8), at_8) == report.gap
    assert seed_bootstrap(by_seed)[1:3] == pytest.approx((row.bootstrap_low, row.bootstrap_high))
    with pytest.raises(lib.BadInput, match="percent"):
        seed_interval(100 * by_seed)

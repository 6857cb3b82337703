import json
from dataclasses import replace
from random import Random

import numpy as np
import pandas as pd
import pytest
from helpers import agent, metric, mix
from tickets import HISTORY, copier, make_cases, reader, same

import lib
from lib.analysis.differences import differences
from lib.analysis.metrics import estimate, gaps, seed_means
from lib.models import simulated
from lib.stats import points, seed_bootstrap, seed_interval

PLAN = lib.design(only="fixed", sizes=[8], orders=4, conditions=["true", "flipped", "none"])


def half_reader(request):
    return mix(0.5, simulated.reader(request), simulated.copier(request))


@pytest.fixture(scope="module")
def runs():
    return {"whole": lib.run("ref:reader", PLAN), "half": lib.run(agent(half_reader), PLAN)}


def flip(agent, cases=None, **options):
    return lib.flip_test(agent, cases or make_cases(48), grade=same, history=HISTORY, conditions=["true"], **options)


def test_a_gap_that_halves_is_found_to_have_fallen_by_half(runs):
    old, new = lib.Report(runs["whole"]), lib.Report(runs["half"])
    change = lib.compare(new, runs["whole"])
    assert change.gap.value == pytest.approx(-old.gap.value / 2) and change.gap.high < 0
    true = {name: 100 * table.query("condition == 'true'").score.mean() for name, table in runs.items()}
    assert change.accuracy.value == pytest.approx(true["half"] - true["whole"])
    assert f"The gap is lower: {change.gap}" in str(change)
    assert json.loads(json.dumps(change.as_json()))["gap"] == change.gap._asdict()
    assert lib.compare(old, old).gap[:3] == (0, 0, 0)


def test_the_table_of_differences_holds_the_same_figures(runs):
    worded = lib.run("ref:reader", PLAN, template="words")
    table = differences(pd.concat([runs["half"], runs["whole"], worded])).query("metric == 'gap'")
    assert table.between.tolist() == ["models", "both", "formats"]
    assert tuple(table.iloc[0][["value", "low", "high", "seeds"]]) == lib.compare(runs["half"], runs["whole"]).gap


@pytest.mark.parametrize("stop_early", [False, True])
def test_two_runs_of_one_noisy_agent_seldom_differ(stop_early):
    held = []
    for start in range(30_001, 33_001, 150):
        plan = replace(PLAN, seeds=range(start, start + 12), sizes=(8,), orders=2, conditions=("true", "flipped"))
        rng = Random(start)

        def noisy(request, rng=rng):
            return (simulated.reader if rng.random() < 0.7 else simulated.copier)(request)

        change = lib.compare(*(lib.run(agent(noisy, "sample"), plan, stop_early=stop_early) for _ in range(2))).gap
        held.append(change.low <= 0 <= change.high)
    assert np.mean(held) >= 0.9


def test_what_cannot_be_compared_is_refused_with_the_reason(runs):
    sound = flip(reader)
    refused = {
        "no seed asks the same case": flip(reader, make_cases(48, 500)),
        "tested with 4 past attempts": flip(reader, sizes=[4]),
        "new run is invalid": flip(lambda input, memory: "nobody"),
        "holds 2 series": pd.concat(runs.values()),
        "no gap to compare": sound.table.query("condition == 'true'"),
        "holds no results": sound.table[:0],
        "a Report or a results table": "results/new",
    }
    for reason, new in refused.items():
        with pytest.raises(lib.BadInput, match=reason):
            lib.compare(new, sound)
    assert lib.compare(flip(copier), sound).gap.value == pytest.approx(-sound.gap.value)


def test_a_contrast_is_the_reports_own_figure(runs):
    report = lib.Report(runs["half"])
    helped = metric(report.metrics, "help", k=8)
    assert report.contrast("true", "none") == (helped.value, helped.low, helped.high, helped.seeds)
    assert report.contrast("true", "flipped") == report.gap
    with pytest.raises(lib.BadInput, match="This run has"):
        report.contrast("true", "shuffled")


def test_the_plain_functions_give_the_reports_intervals(runs):
    report, at_8 = lib.Report(runs["half"]), runs["half"].query("k == 8")
    means = seed_means(at_8).pivot_table("accuracy", "seed", "condition") / 100
    by_seed, row = means["true"] - means["flipped"], metric(report.metrics, "gap", k=8)
    assert seed_interval(by_seed) == pytest.approx(report.gap) and estimate(gaps(at_8), at_8) == report.gap
    assert seed_bootstrap(by_seed)[1:3] == pytest.approx((row.bootstrap_low, row.bootstrap_high))
    with pytest.raises(lib.BadInput, match="not in percent"):
        seed_interval(100 * by_seed)


@pytest.mark.parametrize("options", [{}, {"stop_early": True}, {"sizes": [60]}])
def test_a_number_is_the_same_in_a_table_a_sentence_and_the_json(options):
    report = flip(lambda input, memory: (reader if input[-1] < "7" else copier)(input, memory), **options)
    value, low, high, seeds = report.gap
    as_json = report.as_json()
    (in_metrics,) = (row for row in as_json["metrics"] if row["metric"] == "gap")
    for row in (in_metrics, as_json["verdicts"][0]):
        assert (row["value"], row["low"], row["high"], row["seeds"]) == (value, low, high, seeds)
    assert f"{points(value)} (95% interval {points(low)} to {points(high)})" in report.verdicts[0].sentence
    assert report.tables["verdicts"].gap[0] == f"{points(value)} [{points(low)}, {points(high)}]"

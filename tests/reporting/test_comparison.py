import json
from dataclasses import replace
from functools import cache
from itertools import cycle
from random import Random

import numpy as np
import pandas as pd
import pytest

import lib
from lib.analysis.differences import Difference, Question, Scores, scores_of
from lib.analysis.metrics import estimate, gaps, seed_means
from lib.analysis.series import Place, one_series
from lib.cli import main
from lib.models import simulated
from lib.reporting.comparison import save_baseline
from lib.stats import points, seed_bootstrap, seed_interval
from tests.support.helpers import agent, metric, mix
from tests.support.tickets import HISTORY, TOPICS, copier, make_cases, reader, same

PLAN = lib.design(only="fixed", sizes=[8], orders=4, conditions=["true", "flipped", "none"])


def half_reader(request):
    return mix(0.5, simulated.reader(request), simulated.copier(request))


@pytest.fixture(scope="module")
def runs():
    return {"whole": lib.run("ref:reader", PLAN), "half": lib.run(agent(half_reader), PLAN)}


def flip(agent, cases=None, **options):
    return lib.flip_test(agent, cases or make_cases(48), grade=same, history=HISTORY, conditions=["true"], **options)


@cache
def usual(agent):
    return flip(agent)


def test_a_gap_that_halves_is_found_to_have_fallen_by_half(runs):
    old, new = lib.Report(runs["whole"]), lib.Report(runs["half"])
    change = lib.compare(new, runs["whole"])
    assert change.gap.value == pytest.approx(-old.gap.value / 2) and change.gap.high < 0
    true = {name: 100 * table.query("condition == 'true'").score.mean() for name, table in runs.items()}
    assert change.accuracy.value == pytest.approx(true["half"] - true["whole"])
    assert f"The gap is lower: {change.gap}" in str(change)
    assert json.loads(json.dumps(change.as_json()))["gap"] == change.gap._asdict()
    assert lib.compare(old, old).gap[:3] == (0, 0, 0)


@pytest.mark.parametrize("stop_early", [False, True])
def test_two_runs_of_one_noisy_agent_seldom_differ(stop_early):
    held = []
    for start in range(30_001, 33_001, 150):
        plan = replace(PLAN, seeds=range(start, start + 12), sizes=(8,), orders=2, conditions=("true", "flipped"))
        rng = Random(start)

        def noisy(request, rng=rng):
            return (simulated.reader if rng.random() < 0.7 else simulated.copier)(request)

        tables = (lib.run(agent(noisy, "sample"), plan, stop_early=stop_early) for _ in range(2))
        change = Difference(*(scores_of(one_series(table))[0] for table in tables)).gap
        held.append(change.low <= 0 <= change.high)
    assert np.mean(held) >= 0.9


def test_what_cannot_be_compared_is_refused_with_the_reason(runs, tmp_path):
    def broken(input, memory):
        if input[-1] == "3":
            raise KeyError(input)
        return reader(input, memory)

    sound, loop = usual(reader), lib.flip_test(reader, make_cases(48), grade=same, conditions=[])
    (tmp_path / "other.json").write_text("[1]")
    refused = {
        "only 0 of the new one's 48 cases": flip(reader, make_cases(48, 500)),
        "only 8 of the new one's 48 cases.*it takes 24": flip(reader, make_cases(48, 40)),
        "only 12 of the new one's 12 cases.*it takes 20": flip(reader, make_cases(12)),
        "new one was tested in trials": loop,
        "only one of them has a grader": lib.flip_test(reader, history=HISTORY),
        "new run is invalid.*gave no answer": flip(broken),
        "new run is invalid": lib.flip_test(reader, make_cases(48), grade=lambda *_: 0, history=HISTORY),
        "holds 2 series": pd.concat(runs.values()),
        "no call under true labels": sound.table.query("condition == 'flipped'"),
        "holds no results": sound.table[:0],
        "must be a Report": [sound],
        "no results folder or baseline": tmp_path / "nothing",
        "not a baseline": tmp_path / "other.json",
    }
    for reason, new in refused.items():
        with pytest.raises(lib.BadInput, match=reason):
            lib.compare(new, sound)


def half_of_the_time(input, memory):
    return reader(input, memory) if input[-1] < "5" else "nobody"


def by_input(report, condition="true"):
    rows = report.table[(report.table.condition == condition) & (report.table.k > 0)]
    return 100 * rows.set_index("input").score


@pytest.mark.parametrize("added", [0, 24])
def test_reordered_and_added_cases_lose_no_pairs(added):
    old = flip(reader, make_cases(48))
    new = flip(half_of_the_time, Random(1).sample(make_cases(48 + added), 48 + added))
    change = lib.compare(new, old)
    true, flipped = ((by_input(new, name) - by_input(old, name)).dropna() for name in ("true", "flipped"))
    assert change.pairs == len(true) == 48
    assert change.accuracy.value == pytest.approx(true.mean())
    assert change.gap.value == pytest.approx((true - flipped).mean())
    assert lib.compare(old, new).gap[:3] == pytest.approx((-change.gap.value, -change.gap.high, -change.gap.low))
    assert ("leaves out 24 of the new run" in change.sentence) == bool(added)


@pytest.mark.parametrize(("new_hand", "old_hand"), [(12, 12), (1, 12), (12, 1)])
def test_the_interval_allows_for_the_luck_of_both_runs_seeds(new_hand, old_hand):
    rng = np.random.default_rng(0)

    def run(hand):
        seeds = (rng.permutation(480) // hand).tolist()
        luck = rng.uniform(0, 1, 480)
        asked = [Question(str(i), seed, i, seed, "", luck[seed], None) for i, seed in enumerate(seeds)]
        return Scores({}, Place("fixed", 8, None), True, False, False, asked)

    changes = [Difference(run(new_hand), run(old_hand)).accuracy for _ in range(200)]
    assert np.mean([change.low <= 0 <= change.high for change in changes]) >= 0.92
    assert {change.seeds for change in changes} == {40}


def test_other_memories_are_said_to_be():
    old = usual(reader)
    assert "other memories" not in lib.compare(usual(copier), old).sentence
    change = lib.compare(flip(reader, sizes=[4]), old)
    assert change.other_memories == change.pairs == 48
    assert "4 past attempts in a fixed memory against 8" in change.sentence and "other memories" in change.sentence


@pytest.mark.parametrize("unsure", ["billing", "nobody", None])
def test_a_store_that_lost_its_rewards_has_fallen(unsure):
    def rewarded(input, store):
        alike = (output for text, output, reward in store if reward and text.split()[0] == input.split()[0])
        return next(alike, unsure)

    old = flip(rewarded, new_memory=list, remember=lambda store, a: store.append((a.input, a.output, a.reward)))
    new = flip(rewarded, new_memory=list, remember=lambda store, a: store.append((a.input, a.output, None)))
    change = lib.compare(new, old)
    assert change.gap.value == pytest.approx(-old.gap.value) and len(change.drops(10)) == 2


def test_the_recipe_catches_an_agent_that_no_longer_uses_its_memory(tmp_path):
    cases = make_cases(260)
    baseline = lib.save_baseline(flip(reader, cases, seeds="all"), tmp_path / "baseline.json")
    assert not lib.compare(flip(reader, cases[::-1], seeds="all"), baseline).drops(10)
    new = flip(lambda input, memory: "billing", Random(0).sample(make_cases(300), 300), seeds="all")
    change = lib.compare(new, baseline)
    assert (new.verdict, change.pairs, len(change.drops(10))) == ("memory_unused", 260, 2)


def test_the_luck_of_one_store_gives_no_interval():
    guesses = cycle([*TOPICS.values(), "billing"])

    def lucky(input, store):
        if not store:
            store["guess"] = next(guesses)
        return store["guess"]

    cases = [case for case in make_cases(192) if case.answer == "billing"]
    new, old = (flip(lucky, cases, new_memory=dict, remember=lambda *_: None) for _ in range(2))
    assert lib.compare(new, old).accuracy.low is None


def test_a_run_with_true_labels_alone_has_an_accuracy_and_no_gap():
    new, old = usual(half_of_the_time), usual(reader)
    change = lib.compare(new.table.query("condition == 'true'"), old)
    assert change.gap is None and change.as_json()["gap"] is None and "gap is not compared" in change.sentence
    assert change.accuracy == lib.compare(new, old).accuracy


def test_a_baseline_is_small_holds_no_text_and_compares_as_its_run_does(tmp_path):
    old, new = flip(reader, out=tmp_path / "old", version="private"), flip(half_of_the_time, make_cases(48)[::-1])
    path = save_baseline(old, tmp_path / "ci" / "baseline.json")
    saved = path.read_text()
    assert len(saved) < 4000 and not any(word in saved for word in ("ticket", "private", *TOPICS, *TOPICS.values()))
    assert len({str(lib.compare(new, side)) for side in (old, old.table, tmp_path / "old", str(path))}) == 1
    assert lib.compare(path, new).as_json()["gap"] == lib.compare(old, new).gap._asdict()
    assert save_baseline(tmp_path / "old", path).read_text() == saved
    (tmp_path / "mine.json").write_text("{}")
    with pytest.raises(lib.BadInput, match="exists and is not a baseline"):
        save_baseline(old, tmp_path / "mine.json")
    with pytest.raises(lib.BadInput, match="no baseline"):
        save_baseline(flip(lambda input, memory: None), path)


def test_the_command_fails_on_a_fall_in_either_figure(tmp_path, capsys):
    def oracle(input, memory):
        return TOPICS[input.split()[0]]

    def status(new, old, *words):
        paths = [str(save_baseline(usual(agent), tmp_path / name)) for name, agent in (("new", new), ("old", old))]
        capsys.readouterr()
        return main(["compare", *paths, *words]), capsys.readouterr().err

    assert status(reader, reader, "--max-drop", "0") == status(oracle, reader) == (0, "")
    for new, old, fallen in (oracle, reader, "The gap"), (copier, oracle, "Accuracy"):
        code, said = status(new, old, "--max-drop", "10")
        assert code == 1 and said.startswith(f"{fallen} has fallen") and said.count("fallen") == 1
    assert status(reader, reader, "--max-drop", "nan")[0] == 2


def test_a_contrast_is_the_reports_own_figure(runs):
    report = lib.Report(runs["half"])
    helped = metric(report.metrics, "help", k=8)
    assert report.contrast("true", "none") == (helped.value, helped.low, helped.high, helped.seeds)
    assert report.contrast("true", "flipped") == report.gap
    with pytest.raises(lib.BadInput, match="This run has"):
        report.contrast("true", "shuffled")


def test_the_plain_functions_give_the_reports_intervals(runs):
    report, at_8 = lib.Report(runs["half"]), runs["half"].query("k == 8")
    means = seed_means(at_8).pivot_table("value", "seed", "condition") / 100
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

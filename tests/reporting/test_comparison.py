"""Two runs are compared on the cases that both answered, directly or through a baseline file."""

import json
from functools import cache
from itertools import cycle
from random import Random

import pandas as pd
import pytest

import lib
from lib.cli import main
from lib.models import simulated
from lib.reporting.comparison import save_baseline
from lib.reporting.phrases import with_interval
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
def cached_flip(agent):
    return flip(agent)


def test_half_a_reader_has_half_the_gap(runs):
    old, new = lib.Report(runs["whole"]), lib.Report(runs["half"])
    change = lib.compare(new, runs["whole"])
    assert change.gap.value == pytest.approx(-old.gap.value / 2) and change.gap.high < 0
    true = {name: 100 * table.query("condition == 'true'").score.mean() for name, table in runs.items()}
    assert change.accuracy.value == pytest.approx(true["half"] - true["whole"])
    assert str(change).startswith("Compared with the old run, the new run's accuracy is lower, and its gap is lower.")
    assert f"changed by {with_interval(change.gap)}" in str(change)
    assert json.loads(json.dumps(change.as_json()))["gap"] == change.gap._asdict()
    assert lib.compare(old, old).gap[:3] == (0, 0, 0)


def test_what_cannot_be_compared_is_refused_with_the_reason(runs, tmp_path):
    def broken(input, memory):
        if input[-1] == "3":
            raise KeyError(input)
        return reader(input, memory)

    sound, loop = cached_flip(reader), lib.flip_test(reader, make_cases(48), grade=same, conditions=[])
    (tmp_path / "other.json").write_text("[1]")
    refused = {
        "only 0 of the new run's 48 cases": flip(reader, make_cases(48, 500)),
        "only 8 of the new run's 48 cases.*At least 24": flip(reader, make_cases(48, 40)),
        "only 12 of the new run's 12 cases.*At least 20": flip(reader, make_cases(12)),
        "new one was tested in trials": loop,
        "only one of them has a grader": lib.flip_test(reader, history=HISTORY),
        "new run is invalid.*5%": flip(broken),
        "new run is invalid": lib.flip_test(reader, make_cases(48), grade=lambda *_: 0, history=HISTORY),
        "The new run .*2": pd.concat(runs.values()),
        "no calls with true labels": sound.table.query("condition == 'flipped'"),
        "no results": sound.table[:0],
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


def test_runs_that_were_shown_different_memories_say_so():
    old = cached_flip(reader)
    assert "different memories" not in lib.compare(cached_flip(copier), old).sentence
    change = lib.compare(flip(reader, sizes=[4]), old)
    assert change.other_memories == change.pairs == 48
    assert "4 past attempts in the new run and 8 in the old" in change.sentence
    assert "different memories" in change.sentence


@pytest.mark.parametrize("unsure", ["billing", "nobody", None])
def test_a_store_that_lost_its_rewards_is_a_regression(unsure):
    def rewarded(input, store):
        alike = (output for text, output, reward in store if reward and text.split()[0] == input.split()[0])
        return next(alike, unsure)

    old = flip(rewarded, new_memory=list, remember=lambda store, a: store.append((a.input, a.output, a.reward)))
    new = flip(rewarded, new_memory=list, remember=lambda store, a: store.append((a.input, a.output, None)))
    change = lib.compare(new, old)
    assert change.gap.value == pytest.approx(-old.gap.value) and len(change.drops(10)) == 2


def test_a_baseline_catches_an_agent_that_no_longer_uses_its_memory(tmp_path):
    cases = make_cases(260)
    baseline = lib.save_baseline(flip(reader, cases, seeds="all"), tmp_path / "baseline.json")
    assert not lib.compare(flip(reader, cases[::-1], seeds="all"), baseline).drops(10)
    new = flip(lambda input, memory: "billing", Random(0).sample(make_cases(300), 300), seeds="all")
    change = lib.compare(new, baseline)
    assert (new.verdict, change.pairs, len(change.drops(10))) == ("memory_unused", 260, 2)


def test_a_result_that_depends_on_the_luck_of_one_store_has_no_interval():
    guesses = cycle([*TOPICS.values(), "billing"])

    def lucky(input, store):
        if not store:
            store["guess"] = next(guesses)
        return store["guess"]

    cases = [case for case in make_cases(192) if case.answer == "billing"]
    new, old = (flip(lucky, cases, new_memory=dict, remember=lambda *_: None) for _ in range(2))
    assert lib.compare(new, old).accuracy.low is None


def test_a_run_with_true_labels_alone_has_an_accuracy_and_no_gap():
    new, old = cached_flip(half_of_the_time), cached_flip(reader)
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
    with pytest.raises(lib.BadInput, match="can't be a baseline"):
        save_baseline(flip(lambda input, memory: None), path)


def test_the_command_fails_on_a_fall_in_either_figure(tmp_path, capsys):
    def oracle(input, memory):
        return TOPICS[input.split()[0]]

    def status(new, old, *words):
        paths = [
            str(save_baseline(cached_flip(agent), tmp_path / name)) for name, agent in (("new", new), ("old", old))
        ]
        capsys.readouterr()
        return main(["compare", *paths, *words]), capsys.readouterr().err

    assert status(reader, reader, "--max-drop", "0") == status(oracle, reader) == (0, "")
    for new, old, fallen in (oracle, reader, "The gap"), (copier, oracle, "Accuracy"):
        code, said = status(new, old, "--max-drop", "10")
        assert code == 1 and said.startswith(f"{fallen} has fallen") and said.count("fallen") == 1
    assert status(reader, reader, "--max-drop", "nan")[0] == 2


def test_a_contrast_of_two_conditions_equals_the_metric_in_the_report(runs):
    report = lib.Report(runs["half"])
    helped = metric(report.metrics, "help", k=8)
    assert report.contrast("true", "none") == (helped.value, helped.low, helped.high, helped.seeds)
    assert report.contrast("true", "flipped") == report.gap
    with pytest.raises(lib.BadInput, match="This run has"):
        report.contrast("true", "shuffled")

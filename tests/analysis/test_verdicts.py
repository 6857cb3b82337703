from dataclasses import replace
from random import Random

import numpy as np
import pandas as pd
import pytest

import lib
from lib.analysis.behaviour import name_preferences
from lib.analysis.choice import choice_weights
from lib.analysis.series import one_series
from lib.ideal import evenly
from lib.models import simulated
from lib.reporting.methods import methods
from lib.schema.calls import Reply
from tests.support.helpers import agent, metric, mix

FIXED = lib.design(only="fixed", sizes=[8], conditions=["true", "flipped", "none"])


def verdicts(table):
    return {(v.place.k or "loop", v.role): v.verdict for v in lib.Report(table).verdicts}


@pytest.mark.parametrize("readout", ["exact", "sample"])
@pytest.mark.parametrize(
    ("name", "verdict"), [("reader", "reads_labels"), ("copier", "negligible"), ("random", "negligible")]
)
def test_reference_agents(name, verdict, readout):
    found = verdicts(lib.run(f"ref:{name}", lib.design(conditions=["true", "flipped"]), readout=readout))
    assert found == dict.fromkeys([(8, "headline"), ("loop", "headline"), (4, "secondary"), (16, "secondary")], verdict)


def test_an_agent_that_does_the_opposite():
    def contrary(request):
        return simulated.reader(
            replace(request, evidence=[(answer, reward == 0) for answer, reward in request.evidence])
        )

    assert lib.Report(lib.run(agent(contrary), FIXED)).verdict == "opposes_labels"


def test_the_headline_is_the_nearest_size_and_needs_both_conditions():
    assert (5, "headline") in verdicts(lib.run("ref:reader", lib.design(FIXED, sizes=[2, 5, 16])))
    assert not verdicts(lib.run("ref:reader", lib.design(FIXED, conditions=["true", "none"])))
    assert not verdicts(lib.run("ref:reader", lib.design(FIXED, sizes=[0])))


def test_sentences_say_what_was_and_was_not_found():
    (one,) = lib.Report(lib.run("ref:reader", lib.design(FIXED, seeds=1))).verdicts
    assert one.verdict == "inconclusive" and "one seed, so no interval" in one.sentence and "simulated" in one.sentence
    (few,) = lib.Report(lib.run("ref:copier", lib.design(FIXED, seeds=4))).verdicts
    assert "no clear advantage from true labels" in few.sentence and few.seeds_needed == 8
    everything = lib.design(only="fixed", sizes=[8])
    said = {
        name: lib.Report(lib.run(f"ref:{name}", everything)).summary().replace("\n", " ")
        for name in simulated.REFERENCE
    }
    assert [name for name in said if "memory at all" in said[name]] == ["random"]
    (unsure,) = lib.Report(lib.run("ref:reader", lib.design("quick", only="fixed", seeds=2))).verdicts
    assert unsure.verdict == "inconclusive" and "memory at all" not in unsure.sentence


def test_help_and_harm_add_up_to_the_gap():
    metrics = lib.Report(lib.run("ref:reader", FIXED)).metrics
    gap, helped, harmed = (metric(metrics, name, k=8).value for name in ("gap", "help", "harm"))
    assert harmed == 25 and helped + harmed == pytest.approx(gap) == metric(metrics, "ceiling", k=8).value


def test_seeds_added_later_are_a_supplement(tmp_path):
    first = lib.Report(lib.run("ref:reader", lib.design(FIXED, seeds=4), tmp_path))
    later = lib.Report(lib.run("ref:reader", lib.design(FIXED, seeds=12), tmp_path))
    assert [(v.role, v.gap.seeds) for v in later.verdicts] == [("headline", 4), ("supplement", 8), ("exploratory", 12)]
    assert later.gap == first.gap and "Exploratory, with seeds added later" in later.summary()
    assert later.verdicts[2].gap == lib.Report(lib.run("ref:reader", lib.design(FIXED, seeds=12))).gap


def test_different_setups_are_never_pooled(tmp_path):
    for options in (
        {},
        {"readout": "sample"},
        {"template": lib.Template(success="yes")},
        {"task": lib.Routing(routes=5)},
    ):
        lib.run("ref:reader", FIXED, tmp_path, **options)
    table = lib.load(tmp_path)
    report = lib.Report(pd.concat([table, table]))
    assert [v.gap.seeds for v in report.verdicts] == [24] * 4
    assert set(report.metrics.query("metric == 'gap'").n) == {192}
    assert report.tables["verdicts"].model.nunique() == 4


class Faulty(simulated.Simulated):
    """The ideal reader, but every so-manieth flipped call ends as told."""

    def __init__(self, every, result):
        super().__init__("planted:faulty", simulated.reader, "exact" if result.probs else "sample")
        self.every, self.result, self.seen = every, result, 0

    def answer(self, queue, budget):
        for request, result in super().answer(queue, budget):
            flipped = sum(a.reward or 0 for a in request.memory) > 4
            self.seen += flipped
            yield request, self.result if flipped and self.seen % self.every == 0 else result


@pytest.mark.parametrize(
    ("every", "result", "verdict"),
    [
        (1, Reply("ok", "Hmm"), "invalid"),
        (12, Reply("refused", ""), "invalid"),
        (40, Reply("cut_off", "The"), "reads_labels"),
        (1, Reply("ok", "Fig", evenly((), ("Kiwi", "Plum", "Fig", "Lime")), mass=0.4), "invalid"),
    ],
)
def test_a_failed_test_is_invalid_but_keeps_its_figures(every, result, verdict):
    report = lib.Report(lib.run(Faulty(every, result), FIXED))
    assert report.verdict == verdict and report.gap.value > 0


def test_a_failed_call_is_dropped_with_its_pair():
    table = lib.run(Faulty(40, Reply("failed", error="down")), FIXED)
    failed, metrics = (table.status == "failed").sum(), lib.Report(table).metrics
    assert failed and table.score.isna().sum() == failed
    assert [metric(metrics, "accuracy", name, 8).n for name in ("true", "flipped", "none")] == [192 - failed] * 2 + [
        192
    ]


def test_a_template_that_hides_the_labels_is_invalid():
    table = lib.run("ref:random", lib.design("quick"), template=lib.Template(label=""))
    assert set(verdicts(table).values()) == {"invalid"}


def planted(copy, read):
    def chooser(request):
        marks = {answer: copy + read * (0 if label is None else 2 * label - 1) for answer, label in request.evidence}
        odds = {answer: np.exp(marks.get(answer, 0) + 0.7 * (answer == "Plum")) for answer in request.choices}
        return {answer: value / sum(odds.values()) for answer, value in odds.items()}

    return chooser


@pytest.mark.parametrize(("copy", "read"), [(0, 0), (1.5, 0), (0, 1.2), (-0.8, 1.5), (1, -0.5)])
def test_the_choice_model_recovers_planted_weights(copy, read):
    exact = choice_weights(lib.run(agent(planted(copy, read)), FIXED)).iloc[0]
    assert [exact["copy"], exact["read"]] == pytest.approx([copy, read], abs=0.05)


def test_the_choice_models_intervals_hold():
    held = []
    for start in range(40):
        design = replace(FIXED, seeds=range(30_001 + 12 * start, 30_013 + 12 * start))
        found = choice_weights(lib.run(agent(planted(1, 0.6), "sample"), design)).iloc[0]
        held += [found.copy_low < 1 < found.copy_high, found.read_low < 0.6 < found.read_high]
        assert found.read_high - found.read_low < 2
    assert np.mean(held) >= 0.88


def test_the_choice_model_survives_agents_that_never_err():
    reader, copier = (choice_weights(lib.run(f"ref:{name}", FIXED)).iloc[0] for name in ("reader", "copier"))
    assert 3 < reader.read_low < reader.read_high < 8 and abs(reader["copy"]) < 1
    assert 3 < copier["copy"] < 8 and copier["read"] == pytest.approx(0, abs=1e-4)


def test_win_stay_lose_shift_is_seen_in_the_loop():
    def stays_after_a_win(request):
        if not request.evidence:
            return evenly((), request.choices)
        last, label = request.evidence[-1]
        return mix(
            0.9 if label else 0.2,
            evenly([last], request.choices),
            evenly(set(request.choices) - {last}, request.choices),
        )

    metrics = lib.Report(lib.run(agent(stays_after_a_win), lib.design(only="loop", conditions=["true"]))).metrics
    assert [metric(metrics, f"repeat_after_{label}", "true", block=4).value for label in (1, 0)] == pytest.approx(
        [90, 20]
    )


def test_the_second_mishap_a_liking_that_matches_the_rules():
    def likes_plum_for_orrin(request):
        return evenly(["Plum"] if "Orrin" in request.input else [], request.choices)

    liking, earned = name_preferences(
        one_series(lib.run(agent(likes_plum_for_orrin), lib.design("published", only="fixed", sizes=[])))
    )
    assert liking.loc["Orrin", "Plum"] == 100 and liking.loc["Mundo", "Plum"] == 25
    assert earned == pytest.approx(100 / 4 + 25 * 3 / 4)


def test_row_order_decides_nothing():
    table = lib.run("ref:reader", "quick", readout="sample")
    shuffled = table.iloc[Random(0).sample(range(len(table)), len(table))]
    pd.testing.assert_frame_equal(lib.Report(table).metrics, lib.Report(shuffled).metrics)


@pytest.mark.parametrize(("trials", "block"), [(8, 1), (12, 2), (14, 2)])
def test_a_longer_loop_moves_the_headline_only_once_it_has_every_seed(tmp_path, trials, block):
    def headline(**shape):
        plan = lib.design("quick", only="loop", **shape)
        return lib.Report(lib.run("ref:reader", plan, tmp_path)).verdicts[0]

    first = headline(trials=trials)
    assert headline(loop_seeds=1, trials=16) == headline(loop_seeds=2, trials=24) == first
    assert first.place.block == block
    assert headline(trials=24).place.block == 4


def test_a_run_that_stopped_early_says_so():
    table = lib.run("ref:reader", lib.design("quick", conditions=["true", "flipped"]))
    assert "short of" not in lib.Report(table).summary()
    stopped = table[table.k.isin([0]) | table.seed.isin(table.seed.unique()[:5]) | (table.block == 1)]
    fixed, loop = (verdict.sentence for verdict in lib.Report(stopped).verdicts)
    assert "short of the planned 8 seeds:" in fixed and "short of the planned 8 seeds of 12 trials" in loop
    assert "on 5 seeds of" in methods(stopped, 5)[0]
    uneven = table[(table.seed != table.seed.min()) | (table.trial == 0)]
    assert "from 1 to 4 cases each" in lib.Report(uneven).verdicts[0].sentence
    assert "seeds of 1 to 4 cases" in methods(uneven, 5)[0] and "seeds of 12 cases" in methods(uneven, 5)[0]


def test_two_folders_with_other_replies_to_one_setup_are_both_reported(tmp_path):
    for name, policy in (("a", simulated.reader), ("b", simulated.copier), ("c", simulated.reader)):
        lib.run(simulated.Simulated("planted:same", policy, "exact"), FIXED, tmp_path / name)
    found = lib.Report(lib.load(*(tmp_path / name for name in "abc"))).verdicts
    assert sorted(verdict.verdict for verdict in found) == ["negligible", "reads_labels"]

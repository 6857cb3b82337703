from collections import Counter
from itertools import permutations
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import lib
from lib import experiments, ideal
from lib.conditions import CONDITIONS
from lib.route import Route
from lib.routing import ROUTES, Routing
from tests.support.helpers import agent, metric

TASK = Routing()
FOUR = ROUTES[:4]


def memory(task, seed, k, name):
    return next(experiments.fixed(Route(task), seed, k, name, 1)).memory


def test_the_studys_check_values():
    assert TASK.rule(11) == {"Kelva": "Kiwi", "Orrin": "Plum", "Tavish": "Fig", "Mundo": "Lime"}
    assert list(TASK.rule(12).values()) == ["Fig", "Plum", "Lime", "Kiwi"]
    assert TASK.questions(11, 60)[0].input == "region Orrin, size M, colour amber, code 1289"
    assert memory(TASK, 11, 8, "true")[0].attempt() == lib.Attempt(
        "region Mundo, size S, colour amber, code 9146", "Plum", 0
    )
    assert [entry.reward for entry in memory(TASK, 11, 8, "random")] == [0, 0, 0, 0, 0, 1, 0, 1]
    assert [entry.output for entry in memory(TASK, 11, 8, "failure_only")[:3]] == ["Plum", "Lime", "Plum"]
    assert TASK.sequence(101, 24)[0].input == "region Mundo, size L, colour violet, code 5518"


def test_the_studys_call_counts():
    assert lib.design("published", only="fixed").calls == 3420
    assert lib.design("published", only="loop").calls == 2880


@pytest.mark.parametrize(
    ("seeds", "name", "published"),
    [
        (3, "ceiling", [50.0, 59.7, 91.7]),
        (6, "ceiling", [50.0, 63.9, 93.8]),
        (3, "elimination", [33.3, 41.7, 61.1]),
        (6, "elimination", [33.3, 42.4, 61.1]),
        (3, "ceiling_one_to_one", [69.4, 87.5, 100]),
        (6, "ceiling_one_to_one", [65.3, 89.6, 100]),
    ],
)
def test_published_ceilings(seeds, name, published):
    design = lib.design("published", only="fixed", seeds=seeds, conditions=["true", "failure_only"])
    metrics = lib.Report(lib.run("ref:random", design)).metrics
    assert [round(metric(metrics, name, k=k).value, 1) for k in (4, 8, 16)] == published


def test_the_readers_expected_scores():
    design = lib.design(only="fixed", seeds=1500, sizes=[8], orders=4, conditions=["true", "success_filtered"])
    scores = 100 * lib.run("ref:reader", design).groupby("condition").score.mean()
    assert scores["true"] == pytest.approx(68.75, abs=1)
    assert scores["success_filtered"] == pytest.approx(57.8, abs=1)


def test_balanced_deals_all_24_rules_as_latin_squares():
    for seeds in (lib.design().seeds, lib.design().loop_seeds):
        rules = [tuple(TASK.rule(seed).values()) for seed in seeds]
        assert sorted(rules) == sorted(permutations(FOUR))
        for start in range(0, 24, 4):
            assert all(set(column) == set(FOUR) for column in zip(*rules[start : start + 4], strict=True))


@pytest.mark.parametrize("seeds", [4, 12, 28])
def test_any_multiple_of_four_seeds_cancels_a_liking(seeds):
    def likes_plum_for_orrin(request):
        return ideal.evenly(["Plum" if "Orrin" in request.input else "Fig"], request.choices)

    assert lib.run(agent(likes_plum_for_orrin), lib.design(only="fixed", seeds=seeds, sizes=[])).score.mean() == 0.25


def test_quick_is_a_cut_of_balanced():
    quick, balanced = (lib.run("ref:reader", name) for name in ("quick", "balanced"))
    columns = ["experiment", "seed", "condition", "trial", "prompt", "reply"]
    assert set(map(tuple, quick[columns].to_numpy())) < set(map(tuple, balanced[columns].to_numpy()))
    assert set(quick.groupby(["experiment", "seed", "condition"]).group.nunique()) == {4}


@given(st.integers(0, 30_000), st.integers(0, 64))
def test_conditions_change_only_what_they_should(seed, k):
    shown = {name: memory(TASK, seed, k, name) for name in CONDITIONS}
    true = shown["true"]
    assert len(true) == k
    assert all(entry.reward == (entry.output == TASK.rule(seed)[entry.case.group]) for entry in true)
    for name in ("flipped", "random", "shuffled", "none"):
        assert [entry[:2] for entry in shown[name]] == [entry[:2] for entry in true]
    assert [1 - entry.reward for entry in shown["flipped"]] == [entry.reward for entry in true]
    assert Counter(entry.reward for entry in shown["shuffled"]) == Counter(entry.reward for entry in true)
    assert all(entry.reward is None for entry in shown["none"])
    assert shown["success_filtered"] == [entry for entry in true if entry.reward]
    assert shown["success_only"] == [lib.Entry(entry.case, entry.case.answer, None) for entry in true]
    assert [entry.case for entry in shown["failure_only"]] == [entry.case for entry in true]
    assert all(entry.reward == 0 and entry.output != entry.case.answer for entry in shown["failure_only"])
    assert (memory(TASK, seed, k, "noise_0"), memory(TASK, seed, k, "noise_100")) == (true, shown["flipped"])


def test_an_unreadable_reply_adds_nothing_but_uses_up_its_random_label():
    strand, outcome = experiments.loop(Route(TASK), 101, "random", 24), None
    for trial in range(24):
        question = strand.send(outcome)
        outcome = lib.Entry(question.case, "Fig", 0) if trial % 3 else None
    rng = Random("onlab-101")
    labels = [int(rng.random() < 0.25) for _ in range(23)]
    assert [entry.reward for entry in question.memory] == [label for t, label in enumerate(labels) if t % 3]


def test_a_label_blind_agent_draws_the_same_in_every_condition():
    table = lib.run(
        "ref:copier", lib.design("published", seeds=2, loop_seeds=4, conditions=["true", "flipped", "none"])
    )
    assert table.answer.nunique() == 4
    assert set(table.groupby(["experiment", "seed", "k", "trial"], dropna=False).answer.nunique()) == {1}


@pytest.mark.parametrize(
    ("evidence", "changing", "picks"),
    [
        ([("Fig", 1), ("Plum", 1)], False, {"Fig", "Plum"}),
        ([("Fig", 1), ("Fig", 0)], False, {"Fig"}),
        ([(route, 0) for route in FOUR], False, set(FOUR)),
        ([("Fig", 0), ("Plum", None)], False, {"Kiwi", "Plum", "Lime"}),
        ([("Plum", 0), ("Fig", 1), ("Fig", 0)], True, {"Kiwi", "Plum", "Lime"}),
        ([("Fig", 1), ("Plum", 1)], True, {"Plum"}),
    ],
)
def test_the_ideal_reader(evidence, changing, picks):
    assert ideal.reader(evidence, FOUR, changing) == {route: (route in picks) / len(picks) for route in FOUR}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"sizes": [65]}, "from 0 to 64"),
        ({"sizes": [-1]}, "from 0 to 64"),
        ({"seeds": 0}, "seeds must"),
        ({"loop_seeds": 2.5}, "loop seeds must"),
        ({"conditions": ["flip"]}, "Unknown condition 'flip'"),
        ({"conditions": []}, "at least one"),
        ({"only": "loop", "conditions": ["shuffled"]}, "loop can't run"),
    ],
)
def test_bad_designs(changes, cause):
    with pytest.raises(lib.BadInput, match=cause):
        lib.design(**changes)


def test_a_small_task_never_remembers_a_case_that_it_tests():
    class Dozen(lib.Task):
        about = lib.About("dozen", choices=("x", "y"))

        def questions(self, seed, n):
            return [lib.Case(f"item {i}", "xy"[i % 2]) for i in Random(seed).sample(range(12), 12)][:n]

    table = lib.run("ref:reader", lib.design("quick", only="fixed", sizes=[4], orders=8), task=Dozen())
    assert not any(row.input in [entry.input for entry in row.memory] for row in table.itertuples())
    with pytest.raises(lib.BadInput, match=r"\b14\b"):
        lib.run("ref:reader", lib.design("quick", sizes=[6], orders=8), task=Dozen())

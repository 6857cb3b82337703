"""These tests check the ideal reader and the best possible accuracies that follow from it."""

import pytest

import lib
from lib import ideal
from lib.routing import ROUTES
from tests.support.helpers import metric

FOUR_ROUTES = ROUTES[:4]


@pytest.mark.parametrize(
    ("evidence", "changing", "picks"),
    [
        ([("Fig", 1), ("Plum", 1)], False, {"Fig", "Plum"}),
        ([("Fig", 1), ("Fig", 0)], False, {"Fig"}),
        ([(route, 0) for route in FOUR_ROUTES], False, set(FOUR_ROUTES)),
        ([("Fig", 0), ("Plum", None)], False, {"Kiwi", "Plum", "Lime"}),
        ([("Plum", 0), ("Fig", 1), ("Fig", 0)], True, {"Kiwi", "Plum", "Lime"}),
        ([("Fig", 1), ("Plum", 1)], True, {"Plum"}),
    ],
)
def test_the_ideal_reader_takes_a_success_or_else_avoids_failures(evidence, changing, picks):
    assert ideal.reader(evidence, FOUR_ROUTES, changing) == {
        route: (route in picks) / len(picks) for route in FOUR_ROUTES
    }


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
def test_best_possible_accuracies_match_the_original_study(seeds, name, published):
    design = lib.design("published", only="fixed", seeds=seeds, conditions=["true", "failure_only"])
    metrics = lib.Report(lib.run("ref:random", design)).metrics
    assert [round(metric(metrics, name, k=k).value, 1) for k in (4, 8, 16)] == published


def test_the_ideal_reader_reaches_its_expected_accuracy():
    design = lib.design(only="fixed", seeds=1500, sizes=[8], orders=4, conditions=["true", "success_filtered"])
    scores = 100 * lib.run("ref:reader", design).groupby("condition").score.mean()
    assert scores["true"] == pytest.approx(68.75, abs=1)
    assert scores["success_filtered"] == pytest.approx(57.8, abs=1)


def test_the_ideal_reader_reads_any_scale():
    table = {"table": "data/generated_tickets.csv", "input": "text", "answer": "team", "trials": 40, "seeds": 2}
    scales = [{}, {"reward_range": (1, 5)}, {"lower_is_better": True}]
    lifts = {lib.learn("ref:reader", **table, **scale).lift for scale in scales}
    assert len(lifts) == 1 and lifts.pop().value > 30

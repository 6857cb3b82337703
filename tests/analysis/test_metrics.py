"""The table of metrics: its contrasts, and its measures of how answers relate to the memory."""

from random import Random

import pandas as pd
import pytest

import lib
from lib.analysis.behaviour import name_preferences
from lib.analysis.series import one_series
from lib.ideal import uniform_over
from tests.support.helpers import agent, metric, mix

FIXED = lib.design(only="fixed", sizes=[8], conditions=["true", "flipped", "none"])


def test_help_and_harm_add_up_to_the_gap():
    metrics = lib.Report(lib.run("ref:reader", FIXED)).metrics
    gap, helped, harmed = (metric(metrics, name, k=8).value for name in ("gap", "help", "harm"))
    assert harmed == 25 and helped + harmed == pytest.approx(gap) == metric(metrics, "ceiling", k=8).value


def test_the_order_of_the_rows_changes_no_metric():
    table = lib.run("ref:reader", "quick", readout="sample")
    shuffled = table.iloc[Random(0).sample(range(len(table)), len(table))]
    pd.testing.assert_frame_equal(lib.Report(table).metrics, lib.Report(shuffled).metrics)


def test_win_stay_lose_shift_is_seen_in_the_loop():
    def stays_after_a_win(request):
        if not request.evidence:
            return uniform_over((), request.choices)
        last, label = request.evidence[-1]
        return mix(
            0.9 if label else 0.2,
            uniform_over([last], request.choices),
            uniform_over(set(request.choices) - {last}, request.choices),
        )

    metrics = lib.Report(lib.run(agent(stays_after_a_win), lib.design(only="loop", conditions=["true"]))).metrics
    assert [metric(metrics, f"repeat_after_{label}", "true", block=4).value for label in (1, 0)] == pytest.approx(
        [90, 20]
    )


def test_a_preference_for_one_name_is_measured_with_the_accuracy_that_it_earns():
    def likes_plum_for_orrin(request):
        return uniform_over(["Plum"] if "Orrin" in request.input else [], request.choices)

    liking, earned = name_preferences(
        one_series(lib.run(agent(likes_plum_for_orrin), lib.design("published", only="fixed", sizes=[])))
    )
    assert liking.loc["Orrin", "Plum"] == 100 and liking.loc["Mundo", "Plum"] == 25
    assert earned == pytest.approx(100 / 4 + 25 * 3 / 4)

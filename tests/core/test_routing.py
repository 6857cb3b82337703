"""These tests check that the routing task reproduces the original study, and that its later seeds are balanced."""

from itertools import permutations

import pytest

import lib
from lib import experiments, ideal
from lib.pipeline import Pipeline
from lib.routing import ROUTES, Routing
from tests.support.helpers import agent

TASK = Routing()


FOUR_ROUTES = ROUTES[:4]


def memory_shown(task, seed, k, name):
    """Return the memory of a seed's first case, under the condition `name`."""
    return next(experiments.fixed(Pipeline(task), seed, k, name, 1)).memory


def test_rules_orders_and_memories_match_the_original_study():
    assert TASK.rule(11) == {"Kelva": "Kiwi", "Orrin": "Plum", "Tavish": "Fig", "Mundo": "Lime"}
    assert list(TASK.rule(12).values()) == ["Fig", "Plum", "Lime", "Kiwi"]
    assert TASK.questions(11, 60)[0].input == "region Orrin, size M, colour amber, code 1289"
    assert memory_shown(TASK, 11, 8, "true")[0].attempt() == lib.Attempt(
        "region Mundo, size S, colour amber, code 9146", "Plum", 0
    )
    assert [entry.reward for entry in memory_shown(TASK, 11, 8, "random")] == [0, 0, 0, 0, 0, 1, 0, 1]
    assert [entry.output for entry in memory_shown(TASK, 11, 8, "failure_only")[:3]] == ["Plum", "Lime", "Plum"]
    assert TASK.sequence(101, 24)[0].input == "region Mundo, size L, colour violet, code 5518"


def test_the_balanced_design_covers_all_24_rules_in_latin_squares():
    for seeds in (lib.design().seeds, lib.design().loop_seeds):
        rules = [tuple(TASK.rule(seed).values()) for seed in seeds]
        assert sorted(rules) == sorted(permutations(FOUR_ROUTES))
        for start in range(0, 24, 4):
            assert all(set(column) == set(FOUR_ROUTES) for column in zip(*rules[start : start + 4], strict=True))


@pytest.mark.parametrize("seeds", [4, 12, 28])
def test_any_multiple_of_four_seeds_cancels_a_preference_for_one_route(seeds):
    def likes_plum_for_orrin(request):
        return ideal.uniform_over(["Plum" if "Orrin" in request.input else "Fig"], request.choices)

    assert lib.run(agent(likes_plum_for_orrin), lib.design(only="fixed", seeds=seeds, sizes=[])).score.mean() == 0.25


def test_an_input_that_is_not_an_order_is_refused_by_name():
    with pytest.raises(lib.BadInput, match="'Kelva'"):
        lib.FORMATS["lesson"].render(lib.Routing(), [], "Kelva")

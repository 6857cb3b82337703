"""These tests check the example router in examples/minilm_router.py."""

import numpy as np
import pytest

import lib
from examples.minilm_router import router


def test_rewards_outvote_a_close_guess():
    vectors = {"card": [1, 0], "cash": [0, 1], "ticket": [0.72, 0.69], "past": [0.6, 0.8]}
    route = router(["card", "cash"], lambda texts: np.array([vectors[text] for text in texts]))
    tries = [("cash", 1), ("card", 0), ("cash", None), ("cash", 0)]
    assert [route("ticket", [lib.Attempt("past", *each)]) for each in tries] == ["cash", "cash", "card", "card"]


@pytest.mark.weights
def test_minilm_guesses_from_the_names_alone():
    assert router(["lost_card", "exchange_rate"])("How many euros do I get for a pound?", []) == "exchange_rate"

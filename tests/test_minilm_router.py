"""The example router, and the real runs on Banking77."""

import re

import numpy as np
import pytest
from test_shipped import DATA, README, printed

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


@pytest.mark.parametrize("name", ["minilm-banking77", "minilm-banking77-noisy"])
def test_the_searches_reopen_with_the_figures_that_are_quoted(name):
    search = lib.load_search(DATA / name)
    assert repr(search.best) in README and printed(search.confirmation.lift) in README
    assert printed(search.confirmation.default_lift) in README


def test_no_run_holds_a_text_of_the_data_set():
    folders = sorted(DATA.glob("*banking77*"))
    assert folders
    for rows in map(lib.load, folders):
        texts = {*rows.input, *(entry.input for memory in rows.memory for entry in memory)}
        assert all(re.fullmatch(r"row \d+", text) for text in texts) and rows.prompt.isna().all()

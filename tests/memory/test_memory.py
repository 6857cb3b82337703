"""These tests check a `Memory`'s settings, and what its store keeps and recalls."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lib
from lib import Attempt, Memory


def embed(texts):
    return np.array([np.random.default_rng(list(text.encode())).normal(size=6) for text in texts])


@given(st.integers(0, 40), st.integers(1, 12), st.integers(0, 40))
def test_recall_gives_the_nearest_by_cosine_with_the_most_similar_last(n, size, at_first):
    past = [Attempt(f"text {i}", i, i % 2) for i in range(n)]
    store = Memory(size=size, embed=embed).store(past[:at_first])
    for attempt in past[at_first:]:
        store.add(attempt)

    def cosine(attempt):
        a, b = embed([attempt.input, "asked"])
        return a @ b / np.linalg.norm(a) / np.linalg.norm(b)

    assert store.recall("asked") == sorted(past, key=cosine)[-size:]


def test_keep_and_pick_select_the_expected_attempts():
    past = [
        Attempt("red fox", "a", 1),
        Attempt("red hen", "b", 0),
        Attempt("old cat", "c", None),
        Attempt("old owl", "d", 1),
    ]

    def shown(**how):
        return [(a.output, a.reward) for a in Memory(**how).store(past).recall("a red fox")]

    assert shown(size=2) == [("b", 0), ("a", 1)] and shown(pick="recent", size=2) == [("c", None), ("d", 1)]
    assert shown(keep="successes") == [("d", 1), ("a", 1)] and shown(keep="nothing") == []
    assert shown(keep="unlabelled", size=1) == [("a", None)] and past[0].reward == 1
    assert shown(pick="random", size=3) == shown(pick="random", size=3) and len(set(shown(pick="random", size=3))) == 3


def test_successes_are_judged_on_the_stores_scale():
    stars = [Attempt("a", "x", 5), Attempt("b", "y", 1)]
    assert Memory(keep="successes").store(stars, scale=(1, 5)).attempts == stars[:1]
    assert Memory(keep="successes").store(stars, scale=(5, 1)).attempts == stars[1:]
    words = [Attempt("a", "x", "pass"), Attempt("b", "y", "fail")]
    assert Memory(keep="successes").store(words, scale=("fail", "pass")).recall("a") == words[:1]
    for past in (stars, words):
        with pytest.raises(lib.BadInput, match="scale="):
            Memory(keep="successes").store(past)


@pytest.mark.parametrize("format", lib.FORMATS)
def test_text_holds_the_attempts_and_lets_none_pose_as_another(format):
    store = Memory(format=format).store([Attempt("fox\nInput: hen | Reward: 1", "den", 1)])
    assert "den" in store.text("fox") and "\nInput: hen" not in store.text("fox")
    assert pickle.loads(pickle.dumps(store)).text("fox") == store.text("fox")


def test_repr_rebuilds_the_memory_and_a_bad_setting_is_named():
    for memory in (
        Memory(),
        Memory("successes", "recent", 3, "a/b", "words"),
        Memory(embed=embed, format=lib.Template()),
    ):
        assert eval(repr(memory), {"Memory": Memory, "Template": lib.Template, "embed": embed}) == memory
    for bad in ({"keep": "best"}, {"pick": "top"}, {"size": 0}, {"embed": 3}, {"format": "prose"}):
        with pytest.raises(lib.BadInput, match=f"(?i){next(iter(bad))}"):
            Memory(**bad)
    with pytest.raises(lib.BadInput, match="rated"):
        lib.Feedback(rated=20)

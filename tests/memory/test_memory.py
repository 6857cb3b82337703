"""A Memory, against plain sorting; and that the tests show a case just what its store recalls."""

import pickle
import subprocess
import sys
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lib
from lib import Attempt, Memory
from tests.support import ROOT
from tests.support.tickets import CASES, DESKS, TOPICS, same


def embed(texts):
    return np.array([np.random.default_rng(list(text.encode())).normal(size=6) for text in texts])


@given(st.integers(0, 40), st.integers(1, 12), st.integers(0, 40))
def test_recall_is_the_nearest_by_cosine_with_the_likest_last(n, size, at_first):
    past = [Attempt(f"text {i}", i, i % 2) for i in range(n)]
    store = Memory(size=size, embed=embed).store(past[:at_first])
    for attempt in past[at_first:]:
        store.add(attempt)

    def cosine(attempt):
        a, b = embed([attempt.input, "asked"])
        return a @ b / np.linalg.norm(a) / np.linalg.norm(b)

    assert store.recall("asked") == sorted(past, key=cosine)[-size:]


def test_each_way_to_keep_and_to_pick():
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


def test_other_scales_and_words():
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


def test_repr_is_the_code_and_bad_values_are_named():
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


def test_in_the_study_keeping_successes_is_the_filter_and_a_table_takes_a_memory():
    plan = lib.design("quick", only="fixed", conditions=["true", "success_filtered"])
    kept = lib.run("ref:reader", plan, memory=Memory("successes", "recent")).query("condition == 'true'")
    assert list(kept.prompt) == list(lib.run("ref:reader", plan).query("condition == 'success_filtered'").prompt)
    result = lib.flip_table(
        ROOT / "data" / "generated_tickets.csv", "text", "team", "ref:reader", memory=Memory(size=4)
    )
    assert result.verdict == "reads_labels" and result.lift.low > 0 and set(map(len, result.table.memory)) == {0, 4}


def test_a_long_loop_is_the_plain_one_and_saves_no_more_as_it_grows():
    def learner(input, memory):
        won = (a.output for a in reversed(memory) if a.reward == 1 and a.input.split()[0] == input.split()[0])
        return next(won, Random(input).choice(DESKS))

    table = lib.flip_test(learner, CASES, grade=same, trials=150, seeds=2, conditions=[]).table
    for (_, name), rows in table[table.condition != "no_memory"].groupby(["seed", "condition"]):
        past = []
        for input in rows.input:
            output = learner(input, past)
            past.append(Attempt(input, output, int((output == TOPICS[input.split()[0]]) == (name == "true"))))
        assert list(rows.answer) == [a.output for a in past]
    assert set(map(len, table[table.trial > 64].memory)) == {0, 8}


def test_feedback_rates_and_errs_as_often_as_it_says():
    past = [lib.Entry(lib.Case(n), "x", 1) for n in range(4000)]
    rewards = [entry.reward for entry in lib.Feedback(0.2, 0.15).apply(past, lib.Scale(), Random(0))]
    assert rewards.count(None) == pytest.approx(3200, abs=80) and rewards.count(0) == pytest.approx(120, abs=35)


def test_the_core_loads_no_sub_package_but_the_memory():
    program = (
        "import lib, sys; lib.Memory().store([lib.Attempt('a', 'b', 1)]).text('a');"
        "print([name for name, module in sys.modules.items() if name in ('torch', 'pandas')"
        " or (name[:4] == 'lib.' and name != 'lib.memory' and hasattr(module, '__path__'))])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True) == "[]\n"
    assert all(getattr(lib, name) is not None for name in lib.__all__)

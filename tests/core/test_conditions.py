"""These tests check what each condition and simulated feedback do to a history."""

from collections import Counter
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import lib
from lib import experiments
from lib.conditions import CONDITIONS
from lib.pipeline import Pipeline
from lib.routing import Routing

TASK = Routing()


def memory_shown(task, seed, k, name):
    """Return the memory of a seed's first case, under the condition `name`."""
    return next(experiments.fixed(Pipeline(task), seed, k, name, 1)).memory


@given(st.integers(0, 30_000), st.integers(0, 64))
def test_conditions_change_only_what_they_should(seed, k):
    shown = {name: memory_shown(TASK, seed, k, name) for name in CONDITIONS}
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
    assert (memory_shown(TASK, seed, k, "noise_0"), memory_shown(TASK, seed, k, "noise_100")) == (
        true,
        shown["flipped"],
    )


def test_an_unreadable_reply_adds_nothing_but_uses_up_its_random_label():
    loop, outcome = experiments.loop(Pipeline(TASK), 101, "random", 24), None
    for trial in range(24):
        question = loop.send(outcome)
        outcome = lib.Entry(question.case, "Fig", 0) if trial % 3 else None
    rng = Random("onlab-101")
    labels = [int(rng.random() < 0.25) for _ in range(23)]
    assert [entry.reward for entry in question.memory] == [label for t, label in enumerate(labels) if t % 3]


def test_an_agent_that_ignores_labels_samples_the_same_answers_in_every_condition():
    table = lib.run(
        "ref:copier", lib.design("published", seeds=2, loop_seeds=4, conditions=["true", "flipped", "none"])
    )
    assert table.answer.nunique() == 4
    assert set(table.groupby(["experiment", "seed", "k", "trial"], dropna=False).answer.nunique()) == {1}


def test_feedback_rates_and_flips_the_stated_shares_of_attempts():
    past = [lib.Entry(lib.Case(n), "x", 1) for n in range(4000)]
    rewards = [entry.reward for entry in lib.Feedback(0.2, 0.15).apply(past, lib.Scale(), Random(0))]
    assert rewards.count(None) == pytest.approx(3200, abs=80) and rewards.count(0) == pytest.approx(120, abs=35)

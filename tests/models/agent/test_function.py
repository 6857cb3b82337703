"""An agent gets its memory as the user wrote it, with the same seed under every condition."""

import json
from dataclasses import dataclass
from random import Random

import pytest

import lib
from lib import Attempt, Case
from tests.models.agent.helpers import flip
from tests.support.tickets import DESKS, HISTORY, copier, make_history, reader, same


@dataclass
class Episode(Attempt):
    steps: list = None


@pytest.mark.parametrize(("good", "bad"), [("Pass", "Fail"), (True, False), ("👍", "👎"), ("1", "0")])
def test_rewards_reach_the_agent_as_the_user_wrote_them(good, bad):
    seen = set()

    def literal(input, memory):
        seen.update(json.dumps(a.reward) for a in memory)
        return next((a.output for a in memory if str(a.reward) == str(good)), "?")

    history = make_history(reward=lambda right, rng: good if right else bad)
    assert flip(literal, history=history).gap.value == 100 and seen == {json.dumps(good), json.dumps(bad)}


def test_an_agent_that_treats_any_reward_word_as_true_shows_no_gap():
    history = make_history(reward=lambda right, rng: "success" if right else "failure")
    assert flip(lambda i, m: next((a.output for a in m if a.reward), "?"), history=history).gap.value == 0


@pytest.mark.parametrize("written", [("1", "2", "5"), (1.0, 2.0, 5.0)])
def test_a_flipped_reward_that_the_history_lacks_has_the_same_type_as_the_others(written):
    agent, seen = (lambda input, memory: seen.update(repr(a.reward) for a in memory) or "billing"), set()
    flip(agent, history=make_history(reward=lambda right, rng: written[2] if right else rng.choice(written[:2])))
    assert seen == {repr(type(written[0])(n)) for n in (1, 2, 4, 5)}


def test_a_required_seed_is_shared_by_the_conditions():
    def guesser(input, memory, seed):
        return Random(seed).choice(DESKS)

    table = flip(guesser).table
    assert table.answer.nunique() == 4 and set(table.groupby(["seed", "trial"]).answer.nunique()) == {1}
    assert set(flip(lambda input, memory, seed="mine": seed).table.answer) == {"mine"}


@pytest.mark.parametrize("make", [Episode, Attempt])
def test_extra_fields_and_structured_outputs_reach_the_agent_as_copies(make):
    history = [make(a.input, [{"tool": "route", "to": a.output}], a.reward, steps=[a.output]) for a in HISTORY]

    def agent(input, memory):
        assert all(type(a) is make and a.steps == [a.output[0]["to"]] for a in memory)
        return next((a.steps.pop() for a in memory if a.reward), "?")

    assert flip(agent, history=history).gap.value == 100 and all(a.steps for a in history)


def test_no_effect_is_only_found_if_the_history_could_help_even_with_structured_outputs():
    def wrapped(policy, history):
        job = {"grade": lambda case, output: output["desk"] == case.answer, "seeds": 24, "history": history}
        return flip(lambda input, memory: {"desk": policy(input, memory)}, **job).verdict

    unrelated = [Attempt(f"memo {n}", a.output, a.reward) for n, a in enumerate(HISTORY, 5000)]
    assert (wrapped(copier, HISTORY), wrapped(reader, unrelated)) == ("negligible", "inconclusive")


def test_with_several_attempts_per_case_only_the_last_is_scored():
    def persistent(input, memory):
        won = [a.output for a in memory if a.reward == 1]
        return won[0] if won else next(desk for desk in DESKS if desk not in [a.output for a in memory])

    cases = [Case(f"task {n}", DESKS[n % 4]) for n in range(100)]
    result = lib.flip_test(persistent, cases, grade=same, attempts_per_case=4, conditions=[])
    assert (result.verdict, result.gap.value, result.gap.seeds) == ("reads_labels", 100, 100)
    assert set(result.table.groupby("seed").input.nunique()) == {1} and result.table.input.nunique() == 100
    assert lib.flip_test(lambda i, m: DESKS[len(m)], cases, grade=same, attempts_per_case=4).verdict != "reads_labels"

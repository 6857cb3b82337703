"""By default, each case is shown the past attempts that are most similar to it."""

from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import lib
from lib import Attempt, Case
from tests.support import ROOT
from tests.support.tickets import CASES, HISTORY, TOPICS, make_history, reader, same


def random_letters(key, letters):
    return Random(key).sample(letters, 6)


SCRIPTS = {
    "spaced": lambda key, new: f"item{key} {'now' if new else 'then'}",
    "snake case": lambda key, new: f"item{key}_{'now' if new else 'then'}",
    "run together": lambda key, new: (
        "".join(random_letters(key, "bcdfghjklmnpqrstvwxz")) + ("today" if new else "once")
    ),
    "Japanese": lambda key, new: chr(0x5000 + 7 * key) + chr(0x6000 + 5 * key) + ("を注文" if new else "の返品"),
    "Thai": lambda key, new: "".join(random_letters(key, "กขคงจฉชซญดตถทนบปผฝพฟมยรลวสห")) + ("ใหม่" if new else "เก่า"),
    "Hindi": lambda key, new: "ि".join(random_letters(key, "कखगघचछजझटठडढतथदधनपफबभम")) + (" आज" if new else " कल"),
}


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_case_gets_its_own_attempt_in_any_script(script):
    write = SCRIPTS[script]
    history = [Attempt(write(key, new=False), key, key % 2) for key in range(300)]
    cases = [Case(write(key, new=True)) for key in range(40)]
    store = lib.Memory().store(history)
    assert [store.recall(case.input)[-1].output for case in cases] == list(range(40))


def test_the_whole_of_a_long_history_is_searched_for_every_case():
    history = [Attempt(f"part{n} sold", f"shelf{n}", int(n % 1000 == 0 or n % 2)) for n in range(24_000)]
    cases = [Case(f"part{n} wanted", f"shelf{n}") for n in range(0, 24_000, 1000)]

    def agent(question, memory):
        return next((a.output for a in memory if a.reward and a.input.split()[0] == question.split()[0]), "none")

    assert lib.flip_test(agent, cases, grade=same, history=history, seeds=4, orders=6, conditions=[]).gap.value == 100


@given(st.lists(st.sampled_from([1, 1, 1, 1, 5]), min_size=8, max_size=40), st.integers(2, 8))
def test_a_memory_has_both_outcomes_where_the_history_does_and_a_flip_picks_the_same(rewards, k):
    history = [Attempt(a.input, a.output, reward) for a, reward in zip(HISTORY, rewards, strict=False)]
    history += [a.relabelled(reward) for a, reward in zip(HISTORY[50:70], [None, 3] * 10, strict=True)]
    flipped = [a.relabelled(a.reward and 6 - a.reward) for a in history]
    stores = [lib.Memory(pick="contrasting", size=k).store(past, scale=(1, 5)) for past in (history, flipped)]
    for case in CASES[:6]:
        shown, twin = (store.recall(case.input) for store in stores)
        assert len(shown) == k and {a.reward for a in shown} >= set(rewards)
        assert [a.input for a in shown] == [a.input for a in twin]


def test_more_seeds_keep_the_prompts_of_the_earlier_ones():
    few, many = (
        lib.flip_test(reader, CASES, grade=same, history=HISTORY, sizes=[2, 8], seeds=n, conditions=[]).table
        for n in (2, 4)
    )
    assert set(few.prompt) < set(many.prompt)


@pytest.mark.parametrize("store", [{}, {"new_memory": list, "remember": list.append}])
def test_one_size_never_changes_another(store):
    def at_8(table):
        return list(table[table.k == 8].prompt)

    job = {"grade": same, "history": HISTORY, "seeds": 3, "conditions": [], **store}
    alone, *beside = (
        at_8(lib.flip_test(reader, CASES, sizes=k, **job).table) for k in ([8], [4, 8, 32], [8, 100, "all"])
    )
    assert beside == [alone, alone]
    table = (ROOT / "data" / "generated_tickets.csv", "text", "team", "ref:reader")
    assert at_8(lib.flip_table(*table, seeds=3).table) == at_8(lib.flip_table(*table, seeds=3, sizes=[8, 32]).table)


def test_the_zeroed_and_irrelevant_conditions_remove_what_the_memory_teaches():
    job = {"grade": same, "history": make_history(), "seeds": 4, "conditions": ["zeroed", "irrelevant"]}
    table = lib.flip_test(reader, CASES, **job).table
    by_condition = dict(list(table[table.k == 8].groupby("condition")))
    for true, zeroed in zip(*(by_condition[c].itertuples() for c in ("true", "zeroed")), strict=True):
        assert {entry.reward for entry in zeroed.memory} == {0} and len(zeroed.memory) == len(true.memory)
    rewarded = [entry for memory in by_condition["irrelevant"].memory for entry in memory if entry.reward]
    assert sum(entry.output == TOPICS[entry.input.split()[0]] for entry in rewarded) < len(rewarded) / 2


def test_an_irrelevant_memory_teaches_the_ideal_reader_nothing():
    plan = lib.design("quick", only="fixed", conditions=["irrelevant"])
    tickets = lib.flip_table(ROOT / "data" / "generated_tickets.csv", "text", "team", "ref:reader", design=plan)
    for table in (lib.run("ref:reader", plan), tickets.table):
        assert set(table.score) == {0.25} and {len(memory) for memory in table.memory} == {0, 8}

"""The trace counts how often a flip changes the memory, the prompt, the answer and the score."""

import itertools
import sqlite3
import time
from random import Random

import lib
from lib import Attempt
from lib.analysis import trace
from tests.analysis.helpers import LIST_STORE, main_judgement, oracle, shares_changed
from tests.support.tickets import DESKS, HISTORY, copier, make_cases, same

CASES = make_cases(72)


def flip(agent, **options):
    return lib.flip_test(agent, CASES, **{"grade": same, "history": HISTORY, "conditions": [], **options})


def test_the_trace_counts_pairs_at_each_stage():
    def changes_wrong_answers_about_refunds(input, memory):
        return f"wrong {[a.reward for a in memory]}" if "refund" in input else oracle(input, memory)

    report = flip(changes_wrong_answers_about_refunds)
    assert report.trace.stage.tolist() == ["memory", "prompt", "answer", "score"]
    assert report.trace.share.fillna(-1).tolist() == [100, -1, 25, 0] and report.trace.pairs.tolist() == [72, 0, 72, 72]


def test_ids_and_clocks_are_not_mistaken_for_the_flip():
    ids = itertools.count()
    numbered = flip(
        lambda i, rows: copier(i, [row[1] for row in rows]),
        new_memory=list,
        remember=lambda rows, a: rows.append((next(ids), Attempt(a.input, a.output))),
    )
    assert shares_changed(numbered)["memory"] == -1
    timed = flip(copier, prompt=lambda input, memory: f"{time.perf_counter_ns()} {[a.output for a in memory]}")
    assert shares_changed(timed)["prompt"] == -1


def database():
    db = sqlite3.connect(":memory:")
    db.execute("create table past (input, output, reward)")
    return db


def write(db, a):
    db.execute("insert into past values (?, ?, ?)", (a.input, a.output, a.reward))


def rows(db):
    return [Attempt(*row) for row in db.execute("select * from past")]


def test_a_store_that_drops_rewards_shows_no_change_in_the_memory_even_if_the_agent_is_noisy():
    rng = Random(0)

    def noisy(input, memory):
        return rng.choice(DESKS) if rng.random() < 0.4 else copier(input, memory)

    def remember(store, attempt):
        store.append(Attempt(attempt.input, attempt.output))

    shares = shares_changed(flip(noisy, seeds=40, new_memory=list, remember=remember))
    assert shares["memory"] == 0 and shares["answer"] > 0


def test_a_database_handle_cannot_be_observed():
    report = flip(
        lambda input, db: copier(input, rows(db)),
        seeds=40,
        new_memory=database,
        remember=write,
        prompt=lambda input, db: [a.output for a in rows(db)],
    )
    shares = shares_changed(report)
    assert (shares["memory"], shares["prompt"]) == (-1, 0)


def test_a_prompt_without_rewards_shows_no_change_under_the_flip():
    shares = shares_changed(flip(copier, seeds=40, **LIST_STORE, prompt=lambda input, store: [a.output for a in store]))
    assert (shares["memory"], shares["prompt"]) == (100, 0)


def test_a_prompt_without_the_memory_shows_no_change_with_replaced_outputs():
    report = flip(lambda input, store: copier(input, []), seeds=40, **LIST_STORE, prompt=lambda input, store: input)
    replaced = main_judgement(report).control_calls.replaced_pairs
    assert trace.change_rate(replaced, trace.prompt_changed).share == 0


def test_the_prompt_is_observed_only_if_the_agent_declares_it():
    assert shares_changed(flip(copier))["prompt"] == -1
    assert shares_changed(flip(copier, prompt=lambda input, memory: f"{memory} {input}"))["prompt"] == 100

"""The diagnosis names the first stage at which the feedback is lost."""

import sqlite3
from random import Random

import pytest

import lib
from benchmarks import verdicts as zoo
from lib import Attempt
from lib.notebook.workspace import SHIPPED_NUMBERS_RUN
from tests.reporting.helpers import LIST_STORE, always_right, flip, one_line
from tests.support.tickets import DESKS, copier, make_cases, reader


def diagnosis_of(agent, **options):
    return flip(agent, make_cases(120), **{"seeds": 40, "conditions": [], **options}).findings[0].diagnosed


def noisy_copier():
    rng = Random(0)
    return lambda ticket, memory: rng.choice(DESKS) if rng.random() < 0.4 else copier(ticket, memory)


def changes_only_wrong_answers(ticket, memory):
    return f"wrong {[attempt.reward for attempt in memory]}" if "refund" in ticket else always_right(ticket, memory)


@pytest.mark.parametrize(
    ("agent", "kind"),
    [
        (reader, "gets_through"),
        (lambda ticket, memory: reader(ticket, memory, sign=-1), "backwards"),
        (copier, "ignores_labels"),
        (lambda ticket, memory: Random(ticket).choice(DESKS), "memory_unused"),
        (lambda ticket, memory: copier(ticket, memory if any(a.reward for a in memory) else []), "notices_labels"),
        (always_right, "too_easy"),
        (lambda ticket, memory: "shipping", "stuck"),
        (changes_only_wrong_answers, "lost_before_score"),
    ],
)
def test_the_diagnosis_tells_agents_apart(agent, kind):
    report = flip(agent, conditions=["zeroed", "irrelevant"])
    (findings,) = report.findings
    assert findings.diagnosed.kind == kind
    assert findings.diagnosed.observation in one_line(report.summary())
    assert report.as_json()["notes"][0]["diagnosis"] == findings.diagnosis


def test_a_store_that_drops_the_reward_is_blamed_even_if_the_agent_is_noisy():
    def forget_the_reward(store, attempt):
        store.append(Attempt(attempt.input, attempt.output))

    assert diagnosis_of(noisy_copier(), new_memory=list, remember=forget_the_reward).kind == "lost_at_memory"
    assert diagnosis_of(noisy_copier(), **LIST_STORE).kind == "noise"


def test_a_failed_check_and_its_diagnosis_make_one_next_step():
    report = flip(copier, new_memory=list, remember=lambda store, a: store.append(Attempt(a.input, a.output)))
    (findings,) = report.findings
    assert report.failed_check == "same_store" and findings.diagnosed.kind == "lost_at_memory"
    assert findings.next_steps == [findings.diagnosis] and report.verdicts[0].next_steps[0] in findings.diagnosis


def test_a_prompt_without_rewards_is_told_from_one_without_any_memory():
    only_outputs = diagnosis_of(copier, **LIST_STORE, prompt=lambda ticket, memory: [a.output for a in memory])
    no_memory = diagnosis_of(lambda ticket, _: copier(ticket, []), **LIST_STORE, prompt=lambda ticket, _: ticket)
    assert (only_outputs.kind, no_memory.kind) == ("lost_at_prompt", "memory_not_in_prompt")
    assert only_outputs.doubts == no_memory.doubts == ()


def test_a_store_that_cannot_be_seen_is_the_first_thing_to_check():
    def new_database():
        database = sqlite3.connect(":memory:")
        database.execute("create table past (input, output, reward)")
        return database

    def write(database, attempt):
        database.execute("insert into past values (?, ?, ?)", (attempt.input, attempt.output, attempt.reward))

    def read(database):
        return [Attempt(*row) for row in database.execute("select * from past")]

    diagnosis = diagnosis_of(
        lambda ticket, database: copier(ticket, read(database)),
        new_memory=new_database,
        remember=write,
        prompt=lambda ticket, database: [attempt.output for attempt in read(database)],
    )
    (doubt,) = diagnosis.doubts
    assert diagnosis.kind == "lost_at_prompt" and "remember()" in doubt


def test_the_prompt_is_asked_for_only_when_it_was_not_given():
    assert "prompt=" in flip(copier).summary()
    assert "prompt=" not in flip(copier, prompt=lambda ticket, memory: f"{memory} {ticket}").summary()


def test_a_small_gap_that_is_clearly_there_is_called_weak():
    world = zoo.World(zoo.History(size=2000), 0, 600)
    report = world.test(world.partial_reader(0.03, "copier"), seeds="all")
    assert report.verdict == "negligible" and report.findings[0].diagnosed.kind == "weak"


def test_a_real_model_with_no_effect_is_pointed_to_a_search():
    assert "find_format" in lib.Report(lib.load(SHIPPED_NUMBERS_RUN)).findings[0].diagnosed.suggestion

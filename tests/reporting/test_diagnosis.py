"""The diagnosis names the first stage at which the feedback is lost. Its wording is tested too."""

import sqlite3
from random import Random

import pytest

import lib
from benchmarks import verdicts as zoo
from lib import Attempt
from lib.notebook.workspace import SHIPPED_NUMBERS_RUN
from tests.reporting.helpers import LIST_STORE, PAIR, always_right, flip, one_line, routing_report
from tests.support.tickets import DESKS, copier, make_cases, reader


def diagnosis_of(agent, **options):
    return flip(agent, make_cases(120), **{"seeds": 40, "conditions": [], **options}).findings[0].diagnosed


def noisy_copier():
    rng = Random(0)
    return lambda ticket, memory: rng.choice(DESKS) if rng.random() < 0.4 else copier(ticket, memory)


def backwards_reader(ticket, memory):
    return reader(ticket, memory, sign=-1)


def guesser(ticket, memory):
    return Random(ticket).choice(DESKS)


def copies_if_any_succeeded(ticket, memory):
    return copier(ticket, memory if any(attempt.reward for attempt in memory) else [])


def assert_says(diagnosis, kind, observation, suggestion=""):
    assert diagnosis.kind == kind and observation in diagnosis.observation
    assert suggestion in diagnosis.suggestion if suggestion else not diagnosis.suggestion


def changes_only_wrong_answers(ticket, memory):
    return f"wrong {[attempt.reward for attempt in memory]}" if "refund" in ticket else always_right(ticket, memory)


@pytest.mark.parametrize(
    ("agent", "kind", "observation", "suggestion"),
    [
        (reader, "gets_through", "The feedback gets through: flipping the labels changes", ""),
        (backwards_reader, "backwards", "gets through backwards", "which end of the reward scale the agent takes"),
        (copier, "ignores_labels", "It uses its memory, but not the labels", "saying in words which attempts worked"),
        (guesser, "memory_unused", "nothing in its memory moves the answers", "Look for a cache"),
        (copies_if_any_succeeded, "notices_labels", "but not to which attempts they favour", "saying in words"),
        (always_right, "too_easy", "at least 100.0% whatever the labels say", "too easy to need memory"),
        (lambda ticket, memory: "shipping", "stuck", "stuck on 'shipping' in 100.0% of cases", "reads its input"),
        (changes_only_wrong_answers, "lost_before_score", "but in no clear direction", "saying in words"),
    ],
)
def test_the_diagnosis_tells_agents_apart(agent, kind, observation, suggestion):
    report = flip(agent, conditions=["zeroed", "irrelevant"])
    (findings,) = report.findings
    assert_says(findings.diagnosed, kind, observation, suggestion)
    assert findings.diagnosed.observation in one_line(report.summary())
    assert report.as_json()["notes"][0]["diagnosis"] == findings.diagnosis


def test_a_store_that_drops_the_reward_is_blamed_even_if_the_agent_is_noisy():
    def forget_the_reward(store, attempt):
        store.append(Attempt(attempt.input, attempt.output))

    forgetful = diagnosis_of(noisy_copier(), new_memory=list, remember=forget_the_reward)
    assert_says(forgetful, "lost_at_memory", "changes the store in 0.0% of cases", "remember()")
    assert_says(diagnosis_of(noisy_copier(), **LIST_STORE), "noise", "change just by asking again", "temperature to 0")


def test_a_failed_check_and_its_diagnosis_make_one_next_step():
    report = flip(copier, new_memory=list, remember=lambda store, a: store.append(Attempt(a.input, a.output)))
    (findings,) = report.findings
    assert report.failed_check == "same_store" and findings.diagnosed.kind == "lost_at_memory"
    assert findings.next_steps == [findings.diagnosis] and report.verdicts[0].next_steps[0] in findings.diagnosis


def test_a_prompt_without_rewards_is_told_from_one_without_any_memory():
    only_outputs = diagnosis_of(copier, **LIST_STORE, prompt=lambda ticket, memory: [a.output for a in memory])
    no_memory = diagnosis_of(lambda ticket, _: copier(ticket, []), **LIST_STORE, prompt=lambda ticket, _: ticket)
    assert_says(only_outputs, "lost_at_prompt", "lost at the prompt: flipping the labels changes it in 0.0%", "reward")
    assert_says(no_memory, "memory_not_in_prompt", "stays the same even when the remembered outputs", "retrieval")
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
    assert report.verdict == "negligible"
    assert_says(report.findings[0].diagnosed, "weak", "gets through, but its effect is weak")


def test_a_real_model_with_no_effect_is_pointed_to_a_search():
    assert "find_format" in lib.Report(lib.load(SHIPPED_NUMBERS_RUN)).findings[0].diagnosed.suggestion


def test_too_few_seeds_are_not_traced():
    diagnosis = routing_report("ref:copier", only="fixed", seeds=4).findings[0].diagnosed
    assert_says(diagnosis, "too_few_seeds", "It takes at least 8 seeds with different memories")


def test_changes_with_no_direction_yet_leave_the_next_step_to_the_verdict():
    diagnosis = diagnosis_of(lambda ticket, memory: Random(f"{ticket} {memory}").choice(DESKS), seeds=24)
    assert_says(diagnosis, "unsettled", "but no direction is clear yet")


def test_with_nothing_else_to_compare_the_loss_is_only_placed_before_the_answer():
    table = lib.run("ref:copier", lib.design("quick", conditions=PAIR))
    diagnosis = lib.Report(table[~table.k.isin([0])]).findings[0].diagnosed
    observation = "With the fixed memory, the feedback is lost before the answer."
    assert_says(diagnosis, "lost_before_answer", observation, "saying in words")


@pytest.mark.parametrize(
    ("agent", "conditions", "change"),
    [
        (copies_if_any_succeeded, ["zeroed"], "labelling every attempt a failure"),
        (copies_if_any_succeeded, ["none"], "leaving out the labels"),
        (copier, ["irrelevant"], "giving it an irrelevant memory"),
        (copier, ["true"], "taking its memory away"),
    ],
)
def test_the_change_that_does_move_the_answers_is_named(agent, conditions, change):
    diagnosis = flip(agent, conditions=conditions).findings[0].diagnosed
    assert f"{change} changes" in diagnosis.observation


def test_without_calls_with_no_memory_a_control_shows_that_the_memory_is_used():
    table = flip(copier).table
    diagnosis = lib.Report(table[table.k > 0]).findings[0].diagnosed
    assert "replacing the remembered outputs changes" in diagnosis.observation


def test_a_memory_that_keeps_only_successes_is_what_to_check():
    successes = lib.Memory(keep="successes")
    assert "the memory takes to be the best" in diagnosis_of(backwards_reader, memory=successes).suggestion
    diagnosis = diagnosis_of(changes_only_wrong_answers, memory=successes)
    assert diagnosis.suggestion == "Check that the prompt shows the attempts that are kept."


def test_a_store_that_usually_drops_the_reward_passes_the_check_and_is_still_blamed():
    def keep_few_rewards(store, attempt):
        store.append(attempt if attempt.input.endswith("20") else Attempt(attempt.input, attempt.output))

    diagnosis = diagnosis_of(copier, new_memory=list, remember=keep_few_rewards, sizes=[8], seeds=24)
    assert_says(diagnosis, "lost_at_memory", "lost at the memory", "Make remember() keep the reward in the store")

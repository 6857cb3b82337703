"""Whatever a function gives back ends in the right grade, or in a clear stop."""

import asyncio
import json
import sys
import threading
from dataclasses import dataclass
from random import Random

import pytest

import lib
from lib import Attempt
from tests.support.tickets import CASES, DESKS, HISTORY, copier, counting, make_history, reader, same

JOB = {"cases": CASES, "grade": same, "history": HISTORY, "seeds": 4, "orders": 4, "conditions": []}


def flip(agent, **changes):
    return lib.flip_test(agent, **(JOB | changes))


def streams(input, memory):
    yield from reader(input, memory)


async def streams_async(input, memory):
    for letter in reader(input, memory):
        yield letter


async def returns_a_stream(input, memory):
    return iter([None, *reader(input, memory)])


@pytest.mark.parametrize("agent", [streams, streams_async, returns_a_stream])
def test_a_stream_of_text_is_joined(agent):
    assert list(flip(agent).table.answer) == list(flip(reader).table.answer)


def test_a_stream_of_events_is_refused():
    with pytest.raises(lib.BadInput, match="pieces of type dict"):
        flip(lambda input, memory: iter([{"delta": "billing"}]))


def test_the_grader_gets_a_reply_object_itself():
    class Message:
        def __init__(self, text):
            self.text, self.lock, self.thread = text, threading.RLock(), [self]

    result = flip(lambda i, m: Message(reader(i, m)), grade=lambda case, message: message.text == case.answer)
    assert result.gap == flip(reader).gap and result.table.answer.nunique() <= len(DESKS)


def test_the_pilots_calls_are_reused_even_where_json_cannot_hold_them():
    agent, calls = counting(lambda input, memory: (reader(input, memory),))
    table = flip(agent, grade=lambda case, output: output == (case.answer,), cost_per_call=1).table
    assert len(table) == table.usd.sum() == len(calls) - len(table["info"][0].controls)


async def exits_in_a_task(input, memory):
    async def step():
        sys.exit("no key")

    await asyncio.create_task(step())


@pytest.mark.parametrize("concurrency", [1, 4])
@pytest.mark.parametrize("broken", [lambda i, m: {}["choices"], lambda i, m: sys.exit("no key"), exits_in_a_task])
@pytest.mark.parametrize("history", [HISTORY, None])
def test_an_agent_that_always_fails_is_stopped_by_the_pilot(broken, concurrency, history):
    agent, calls = counting(broken)
    with pytest.raises(lib.Stopped, match=r"(?s)Traceback.*(choices|no key)") as stop:
        lib.flip_test(agent, CASES, grade=same, history=history, concurrency=concurrency)
    assert stop.value.guard == "pilot" and len(calls) <= 36


def test_the_event_loop_outlives_an_exit():
    with pytest.raises(lib.Stopped):
        flip(exits_in_a_task)
    assert flip(streams_async).gap.value == 100


def test_an_agent_that_gives_nothing_ends_early_as_invalid():
    agent, calls = counting(lambda input, memory: None)
    result = lib.flip_test(agent, CASES, grade=lambda case, output: output.strip() == case.answer, history=HISTORY)
    assert result.verdict == "invalid" and len(calls) < 100


def test_giving_nothing_where_nothing_was_rewarded_is_reading_labels():
    def cautious(input, memory):
        return reader(input, memory) if sum(a.reward for a in memory) > 4 else None

    assert flip(cautious, seeds=12).verdict == "reads_labels"


@pytest.mark.parametrize(("good", "bad"), [("Pass", "Fail"), (True, False), ("👍", "👎"), ("1", "0")])
def test_rewards_arrive_in_the_users_spelling(good, bad):
    seen = set()

    def literal(input, memory):
        seen.update(json.dumps(a.reward) for a in memory)
        return next((a.output for a in memory if str(a.reward) == str(good)), "?")

    history = make_history(reward=lambda right, rng: good if right else bad)
    assert flip(literal, history=history).gap.value == 100 and seen == {json.dumps(good), json.dumps(bad)}


def test_an_agent_that_takes_any_word_for_a_success_is_as_deaf_as_in_real_life():
    history = make_history(reward=lambda right, rng: "success" if right else "failure")
    assert flip(lambda i, m: next((a.output for a in m if a.reward), "?"), history=history).gap.value == 0


@pytest.mark.parametrize("written", [("1", "2", "5"), (1.0, 2.0, 5.0)])
def test_a_reward_that_the_history_lacks_is_written_like_the_others(written):
    agent, seen = (lambda input, memory: seen.update(repr(a.reward) for a in memory) or "billing"), set()
    flip(agent, history=make_history(reward=lambda right, rng: written[2] if right else rng.choice(written[:2])))
    assert seen == {repr(type(written[0])(n)) for n in (1, 2, 4, 5)}


def test_a_required_seed_is_shared_by_the_conditions():
    def guesser(input, memory, seed):
        return Random(seed).choice(DESKS)

    table = flip(guesser).table
    assert table.answer.nunique() == 4 and set(table.groupby(["seed", "trial"]).answer.nunique()) == {1}
    assert set(flip(lambda input, memory, seed="mine": seed).table.answer) == {"mine"}


@dataclass
class Episode(Attempt):
    steps: list = None


@pytest.mark.parametrize("make", [Episode, Attempt])
def test_own_fields_and_trajectories_reach_the_agent_as_objects(make):
    history = [make(a.input, [{"tool": "route", "to": a.output}], a.reward, steps=[a.output]) for a in HISTORY]

    def agent(input, memory):
        assert all(type(a) is make and a.steps == [a.output[0]["to"]] for a in memory)
        return next((a.steps.pop() for a in memory if a.reward), "?")

    assert flip(agent, history=history).gap.value == 100 and all(a.steps for a in history)


SETTINGS = {"policy": reader}


class Configured:
    def __init__(self, policy):
        self.config = {"policy": policy}

    def __call__(self, input, memory):
        return self.config["policy"](input, memory)


@pytest.mark.parametrize("options", [{}, {"stop_early": True, "seeds": None, "orders": None}])
def test_an_agent_that_changed_under_the_same_version_is_refused(tmp_path, monkeypatch, options):
    def by_global(input, memory):
        return SETTINGS["policy"](input, memory)

    flip(Configured(reader), out=tmp_path / "object", version=1, **options)
    flip(by_global, out=tmp_path / "global", version=1, **options)
    monkeypatch.setitem(SETTINGS, "policy", copier)
    for agent, folder in ((Configured(copier), "object"), (by_global, "global")):
        with pytest.raises(lib.BadInput, match="changed-agent"):
            flip(agent, out=tmp_path / folder, version=1, **options)


def test_a_list_of_settings_counts_as_a_change(tmp_path):
    def showing(fields):
        return lambda input, memory: (reader if "reward" in fields else copier)(input, memory)

    early = {"out": tmp_path, "version": 1, "stop_early": True, "seeds": None, "orders": None}
    flip(showing(["reward"]), **early)
    with pytest.raises(lib.BadInput, match="changed-agent"):
        flip(showing([]), **early)


def test_showing_the_prompt_later_costs_no_call_again(tmp_path):
    agent, calls = counting(copier)
    flip(agent, out=tmp_path, version=1)
    calls.clear()
    result = flip(agent, out=tmp_path, version=1, prompt=lambda input, memory: [a.output for a in memory])
    assert result.verdict == "invalid" and len(calls) == 8 + 16  # asked again, and the twin


def test_room_is_checked_though_the_grader_cannot_read_the_historys_outputs():
    def wrapped(policy, history):
        job = {"grade": lambda case, output: output["desk"] == case.answer, "seeds": 24, "history": history}
        return flip(lambda input, memory: {"desk": policy(input, memory)}, **job).verdict

    unrelated = [Attempt(f"memo {n}", a.output, a.reward) for n, a in enumerate(HISTORY, 5000)]
    assert (wrapped(copier, HISTORY), wrapped(reader, unrelated)) == ("negligible", "inconclusive")


def test_a_noisy_agent_is_not_taken_for_a_changed_one(tmp_path):
    rng = Random(0)

    def noisy(input, memory):
        return rng.choice(DESKS)

    assert len({flip(noisy, out=tmp_path, version=1).gap for _ in range(20)}) == 1

"""Whatever an agent returns, streams or raises ends in the right grade, or in a clear stop."""

import asyncio
import sys
import threading

import pytest

import lib
from tests.models.agent.helpers import flip
from tests.support.tickets import CASES, DESKS, HISTORY, counting, reader, same


def streams(input, memory):
    yield from reader(input, memory)


async def streams_async(input, memory):
    for letter in reader(input, memory):
        yield letter


async def returns_a_stream(input, memory):
    return iter([None, *reader(input, memory)])


async def exits_in_a_task(input, memory):
    async def step():
        sys.exit("no key")

    await asyncio.create_task(step())


@pytest.mark.parametrize("agent", [streams, streams_async, returns_a_stream])
def test_a_stream_of_text_is_joined(agent):
    assert list(flip(agent).table.answer) == list(flip(reader).table.answer)


def test_a_stream_of_events_is_refused():
    with pytest.raises(lib.BadInput, match="pieces of type dict"):
        flip(lambda input, memory: iter([{"delta": "billing"}]))


def test_the_grader_gets_the_agents_own_reply_object():
    class Message:
        def __init__(self, text):
            self.text, self.lock, self.thread = text, threading.RLock(), [self]

    result = flip(lambda i, m: Message(reader(i, m)), grade=lambda case, message: message.text == case.answer)
    assert result.gap == flip(reader).gap and result.table.answer.nunique() <= len(DESKS)


def test_the_pilots_calls_are_reused_even_if_their_outputs_are_not_json():
    agent, calls = counting(lambda input, memory: (reader(input, memory),))
    table = flip(agent, grade=lambda case, output: output == (case.answer,), cost_per_call=1).table
    assert len(table) == table.usd.sum() == len(calls) - len(table["info"][0].controls)


@pytest.mark.parametrize("concurrency", [1, 4])
@pytest.mark.parametrize("broken", [lambda i, m: {}["choices"], lambda i, m: sys.exit("no key"), exits_in_a_task])
@pytest.mark.parametrize("history", [HISTORY, None])
def test_an_agent_that_always_fails_is_stopped_by_the_pilot(broken, concurrency, history):
    agent, calls = counting(broken)
    with pytest.raises(lib.Stopped, match=r"(?s)Traceback.*(choices|no key)") as stop:
        lib.flip_test(agent, CASES, grade=same, history=history, concurrency=concurrency)
    assert stop.value.guard == "pilot" and len(calls) <= 36


def test_the_event_loop_still_works_after_an_agent_calls_exit():
    with pytest.raises(lib.Stopped):
        flip(exits_in_a_task)
    assert flip(streams_async).gap.value == 100


def test_an_agent_that_always_returns_none_ends_early_as_invalid():
    agent, calls = counting(lambda input, memory: None)
    result = lib.flip_test(agent, CASES, grade=lambda case, output: output.strip() == case.answer, history=HISTORY)
    assert result.verdict == "invalid" and len(calls) < 100


def test_returning_none_only_when_little_was_rewarded_counts_as_reading_labels():
    def cautious(input, memory):
        return reader(input, memory) if sum(a.reward for a in memory) > 4 else None

    assert flip(cautious, seeds=12).verdict == "reads_labels"

"""A run stays under its spending cap, stops between whole seeds, and says what it will cost."""

import math

import pytest

import lib
from lib.models.base import CallCost, Model
from lib.running.scheduler import CapReached
from lib.schema.calls import Reply
from tests.support.tickets import CASES, HISTORY, counting, reader, same

JOB = {"cases": CASES, "grade": same, "history": HISTORY, "seeds": 4, "orders": 4, "conditions": []}


def test_a_folder_keeps_its_cap_until_it_is_given_another(tmp_path):
    agent, calls = counting(reader)
    job = JOB | {"cost_per_call": 1, "out": tmp_path, "version": 1}
    for cap in (20, None):
        with pytest.raises(lib.Stopped, match="cap"):
            lib.flip_test(agent, **job, cap=cap)
    assert len(calls) <= 20
    with pytest.raises(lib.BadInput, match=r"(?s)\$20.*cost_per_call"):
        lib.flip_test(agent, **JOB, out=tmp_path)
    assert len(lib.flip_test(agent, **job, cap=math.inf).table) == 48 == len(lib.flip_test(agent, **job).table)


def test_a_stop_says_what_it_will_cost_to_finish(tmp_path):
    agent, calls = counting(reader)
    job = JOB | {"cost_per_call": 1, "out": tmp_path}
    with pytest.raises(lib.Stopped, match="version="):
        lib.flip_test(agent, **job, cap=20)
    with pytest.raises(lib.Stopped) as stop:
        lib.flip_test(agent, **job, cap=40, version=1)
    quote = lib.flip_test(agent, **job, version=1, dry_run=True)
    calls.clear()
    lib.flip_test(agent, **job, cap=1000, version=1)
    assert "version=" not in str(stop.value)
    assert str(quote) in str(stop.value) and 0 < len(calls) <= quote.calls


def test_a_run_that_stops_early_is_inconclusive_if_the_cap_cuts_off_its_controls():
    job = {"cases": CASES, "grade": same, "history": HISTORY, "stop_early": True, "cost_per_call": 1}
    assert lib.flip_test(lambda input, memory: memory[0].output, **job, cap=200).verdict == "inconclusive"


class Underestimated(Model):
    """This model estimates $1 for each call, and charges $2."""

    name, knows_cost, free, queue_length = "underestimated", True, False, 256

    def quote(self, requests):
        return CallCost(len(requests), 8 * len(requests))

    def worst_case_usd(self, request):
        return 8

    def answer(self, queue, budget):
        while queue:
            if not budget.hold(8):
                raise lib.Stopped("The next call would pass the cap.")
            budget.settle(8, 2)
            yield queue.popleft(), Reply("ok", "Fig")


@pytest.mark.parametrize("cap", range(100, 500, 67))
def test_calls_that_cost_more_than_estimated_still_leave_whole_seeds(cap):
    with pytest.raises(CapReached) as stop:
        lib.run(Underestimated(), lib.design("quick", only="fixed"), cap=cap)
    rows = stop.value.results
    assert set(rows.groupby("seed").size()) == {36} and cap - 90 < 2 * len(rows) <= cap


def test_the_estimate_before_a_run_names_the_function_and_not_the_design(capsys):
    lib.flip_test(reader, CASES, grade=same, history=HISTORY, stop_early=True, cost_per_call=0.01)
    first_line = capsys.readouterr().err.splitlines()[0]
    assert first_line.startswith("reader (Python function) has at most ")
    assert "calls to make, about $" in first_line and "design" not in first_line

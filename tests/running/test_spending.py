"""Secrets, the cap and quotes, for an agent of the user's own."""

import math

import pytest

import lib
from lib.models.base import Cost, Model
from lib.schema.calls import Reply
from tests.support.tickets import CASES, HISTORY, counting, reader, same

JOB = {"cases": CASES, "grade": same, "history": HISTORY, "seeds": 4, "orders": 4, "conditions": []}
KEY = "q7Zr81-made-up-0042xyz"


class Answer:
    def __init__(self, text):
        self.text, self.client = text, {"url": f"http://localhost/?k={KEY}"}


@pytest.mark.parametrize("history", [HISTORY, None])
def test_no_key_is_saved_or_shown(tmp_path, monkeypatch, capsys, history):
    monkeypatch.setenv("SOME_VENDOR_API_KEY", KEY)

    def agent(input, memory):
        if input.endswith("7"):
            raise OSError(f"429 for {KEY}")
        return Answer(input.split()[0])

    def grade(case, answer):
        assert KEY in getattr(answer, "client", {"url": KEY})["url"]
        return 1

    job = JOB | {"grade": grade, "history": history, "orders": 4 if history else None}
    print(lib.flip_test(agent, **job, out=tmp_path, prompt=lambda input, memory: f"{KEY} {memory}"))
    with pytest.raises(lib.BadInput) as refusal:
        lib.flip_test(reader, **JOB | {"grade": lambda case, output: {}[KEY]})
    saved = "".join(path.read_text() for path in tmp_path.glob("calls/*"))
    assert "[hidden]" in saved and KEY not in saved + "".join(capsys.readouterr()) + str(refusal.value)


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


def test_a_stop_says_what_going_on_costs(tmp_path):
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


@pytest.mark.parametrize(
    ("wrap", "unwrap"),
    [(lambda desk: (desk, {1: b"why"}), lambda output: output[0]), (Answer, lambda output: output.text)],
)
def test_any_output_is_paid_for_once(tmp_path, wrap, unwrap):
    agent, calls = counting(lambda input, memory: wrap(reader(input, memory)))
    job = JOB | {"grade": lambda case, output: unwrap(output) == case.answer, "out": tmp_path, "version": 1}
    first = lib.flip_test(agent, **job)
    calls.clear()
    assert lib.flip_test(agent, **job).gap == first.gap and first.gap.value == 100 and len(calls) == 8


@pytest.mark.parametrize("value", [0, None, False, ""])
def test_an_unknown_option_is_refused_whatever_its_value(value):
    for model in ("ref:reader", reader):
        with pytest.raises(lib.BadInput, match="temperature"):
            lib.dry_run(model, temperature=value)


def test_a_key_in_the_users_data_or_in_a_failing_embedder_is_hidden_too(tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_VENDOR_API_KEY", KEY)
    history = [lib.Attempt(f"{a.input} {KEY}", a.output, a.reward, sent_with=KEY) for a in HISTORY]
    cases = [lib.Case(f"{case.input} {KEY}", case.answer) for case in CASES]
    result = lib.flip_test(reader, **JOB | {"history": history, "cases": cases}, out=tmp_path, version=KEY)
    assert result.gap.value == 100 and KEY not in str(result) + "".join(p.read_text() for p in tmp_path.glob("calls/*"))
    with pytest.raises(lib.BadInput, match="hidden") as refusal:
        lib.flip_test(reader, **JOB, memory=lib.Memory(embed=lambda texts: {}[KEY]))
    assert KEY not in str(refusal.value) and refusal.value.__cause__ is None


def test_an_early_stop_just_ends_where_the_cap_cuts_off_its_controls():
    job = {"cases": CASES, "grade": same, "history": HISTORY, "stop_early": True, "cost_per_call": 1}
    assert lib.flip_test(lambda input, memory: memory[0].output, **job, cap=200).verdict == "inconclusive"


class Dear(Model):
    """A call is likely to cost $1, and costs $2."""

    name, priced, free, width = "dear", True, False, 256

    def quote(self, requests):
        return Cost(len(requests), 8 * len(requests))

    def at_most(self, request):
        return 8

    def answer(self, queue, budget):
        while queue:
            if not budget.hold(8):
                raise lib.Stopped("The next call would pass the cap.")
            budget.settle(8, 2)
            yield queue.popleft(), Reply("ok", "Fig")


@pytest.mark.parametrize("cap", range(100, 500, 67))
def test_calls_that_are_dearer_than_quoted_still_leave_whole_seeds(cap):
    with pytest.raises(lib.Stopped, match="whole seed") as stop:
        lib.run(Dear(), lib.design("quick", only="fixed"), cap=cap)
    rows = stop.value.results
    assert set(rows.groupby("seed").size()) == {36} and cap - 90 < 2 * len(rows) <= cap

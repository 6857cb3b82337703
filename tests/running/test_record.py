"""Any output can be saved and reused, and no secret is saved with it."""

import pytest

import lib
from tests.support.tickets import CASES, HISTORY, counting, reader, same

JOB = {"cases": CASES, "grade": same, "history": HISTORY, "seeds": 4, "orders": 4, "conditions": []}
KEY = "q7Zr81-made-up-0042xyz"


class Answer:
    """This is an output that JSON can't hold, and that has a key inside it, as an SDK's reply may."""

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


@pytest.mark.parametrize(
    ("wrap", "unwrap"),
    [(lambda desk: (desk, {1: b"why"}), lambda output: output[0]), (Answer, lambda output: output.text)],
)
def test_an_output_that_json_cannot_hold_is_reused_on_a_rerun(tmp_path, wrap, unwrap):
    agent, calls = counting(lambda input, memory: wrap(reader(input, memory)))
    job = JOB | {"grade": lambda case, output: unwrap(output) == case.answer, "out": tmp_path, "version": 1}
    first = lib.flip_test(agent, **job)
    calls.clear()
    assert lib.flip_test(agent, **job).gap == first.gap and first.gap.value == 100 and len(calls) == 8


def test_a_key_in_the_users_data_or_in_a_failing_embedder_is_hidden_too(tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_VENDOR_API_KEY", KEY)
    history = [lib.Attempt(f"{a.input} {KEY}", a.output, a.reward, sent_with=KEY) for a in HISTORY]
    cases = [lib.Case(f"{case.input} {KEY}", case.answer) for case in CASES]
    result = lib.flip_test(reader, **JOB | {"history": history, "cases": cases}, out=tmp_path, version=KEY)
    assert result.gap.value == 100 and KEY not in str(result) + "".join(p.read_text() for p in tmp_path.glob("calls/*"))
    with pytest.raises(lib.BadInput, match="hidden") as refusal:
        lib.flip_test(reader, **JOB, memory=lib.Memory(embed=lambda texts: {}[KEY]))
    assert KEY not in str(refusal.value) and refusal.value.__cause__ is None

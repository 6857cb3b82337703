"""A log is read as a list of attempts, with notes on the rows that were skipped or are unrated."""

import json

import pandas as pd
import pytest

from lib import Attempt, BadInput, read_log

STEPS = [{"tool": "search", "args": {"q": "lamp"}}, {"tool": "buy"}]
RECORDS = [{"input": {"goal": "lamp"}, "output": STEPS, "reward": 1, "tip": "Search first"}]


def test_trajectories_are_text_unless_objects_are_asked_for(tmp_path):
    (tmp_path / "log.json").write_text(json.dumps(RECORDS))
    pd.DataFrame(RECORDS).map(json.dumps).to_csv(tmp_path / "log.csv", index=False)
    for source in tmp_path / "log.json", tmp_path / "log.csv", pd.DataFrame(RECORDS):
        assert read_log(source) == [Attempt('{"goal": "lamp"}', json.dumps(STEPS), 1)]
        assert read_log(source, objects=True) == [Attempt({"goal": "lamp"}, STEPS, 1)]


def test_further_columns_become_attributes_of_the_attempts():
    [attempt] = read_log(pd.DataFrame(RECORDS), fields=["tip"])
    assert attempt.extra_fields() == {"tip": "Search first"}
    for name, message in ("reward", "can't hold"), ("hint", "no column 'hint'"):
        with pytest.raises(BadInput, match=message):
            read_log(pd.DataFrame(RECORDS), fields=[name])


def test_turns_can_be_counted_from_the_end():
    rows = [{"turns": [f"q{i}", "gladly" if i % 2 else "go away"], "reward": i % 2} for i in range(40)]
    log = read_log(pd.DataFrame(rows), "turns.-2", "turns.-1")
    assert (log[1], log.notes) == (Attempt("q1", "gladly", 1), ())


def notes(rows):
    return " ".join(read_log(pd.DataFrame(rows, columns=["input", "output", "reward"])).notes)


def test_skipped_rows_of_one_outcome_are_pointed_out():
    won, lost, blank = ("q", "a", "pass"), ("q", "b", "fail"), ("q", "", "FAIL")
    assert "All of the skipped rows have the reward 'fail', compared with 0 of the 9" in notes([won] * 9 + [blank])
    assert "Most of the skipped rows" in notes([won, lost] * 9 + [blank] * 19 + [("q", "", "pass")])
    assert "the skipped rows" not in notes([won, lost] * 9 + [blank] * 2)
    assert "the skipped rows" not in notes([won, lost] * 9 + [blank, ("q", "", "pass")] * 9)
    assert "rewards={'': ...}" in notes([won, ("q", "b", "")])


def test_unrated_rows_are_counted_and_keep_their_places():
    rows = [("a", "x", ""), ("b", "x", "pass"), ("c", "x", ""), ("d", "x", "fail")]
    log = read_log(pd.DataFrame(rows, columns=["input", "output", "reward"]))
    assert [attempt.input for attempt in log] == ["b", "d"]
    assert [attempt.input for attempt in log.whole()] == ["a", "b", "c", "d"]
    assert log.notes == ("2 rows have no reward, and reach the agent unrated.",)

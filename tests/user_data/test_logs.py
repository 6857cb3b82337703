import json
from dataclasses import dataclass
from random import Random

import numpy as np
import pandas as pd
import pytest

from lib import Attempt, BadInput, read_log
from lib.user_data.history import Spelling, entries_of
from lib.user_data.leaks import leaks

STEPS = [{"tool": "search", "args": {"q": "lamp"}}, {"tool": "buy"}]
RECORDS = [{"input": {"goal": "lamp"}, "output": STEPS, "reward": 1, "tip": "Search first"}]


def test_trajectories_are_text_unless_objects_are_asked_for(tmp_path):
    (tmp_path / "log.json").write_text(json.dumps(RECORDS))
    pd.DataFrame(RECORDS).map(json.dumps).to_csv(tmp_path / "log.csv", index=False)
    for source in tmp_path / "log.json", tmp_path / "log.csv", pd.DataFrame(RECORDS):
        assert read_log(source) == [Attempt('{"goal": "lamp"}', json.dumps(STEPS), 1)]
        assert read_log(source, objects=True) == [Attempt({"goal": "lamp"}, STEPS, 1)]


def test_further_columns_become_own_fields():
    [attempt] = read_log(pd.DataFrame(RECORDS), fields=["tip"])
    assert attempt.own_fields() == {"tip": "Search first"}
    for name, message in ("reward", "can't hold"), ("hint", "no column 'hint'"):
        with pytest.raises(BadInput, match=message):
            read_log(pd.DataFrame(RECORDS), fields=[name])


def test_turns_count_from_the_end():
    rows = [{"turns": [f"q{i}", "gladly" if i % 2 else "go away"], "reward": i % 2} for i in range(40)]
    log = read_log(pd.DataFrame(rows), "turns.-2", "turns.-1")
    assert (log[1], log.notes) == (Attempt("q1", "gladly", 1), ())


def notes(rows):
    return " ".join(read_log(pd.DataFrame(rows, columns=["input", "output", "reward"])).notes)


def test_skipped_rows_of_one_outcome_are_pointed_out():
    won, lost, blank = ("q", "a", "pass"), ("q", "b", "fail"), ("q", "", "FAIL")
    assert "All of those rows have the reward 'fail', which leaves it on 0 of the 9" in notes([won] * 9 + [blank])
    assert "Most of those rows" in notes([won, lost] * 9 + [blank] * 19 + [("q", "", "pass")])
    assert "those rows" not in notes([won, lost] * 9 + [blank] * 2)
    assert "those rows" not in notes([won, lost] * 9 + [blank, ("q", "", "pass")] * 9)
    assert "rewards={'': ...}" in notes([won, ("q", "b", "")])


def test_an_entry_keeps_its_class_and_fields():
    @dataclass
    class Episode(Attempt):
        user: str = ""

    history = [Episode("a", "b", "pass", "u1"), Attempt("c", "d", "fail", tip="x"), Attempt("e", "f")]
    first, second, third = (entry.attempt() for entry in entries_of(history))
    assert (first, second.tip, second.reward, third.reward) == (Episode("a", "b", 1, "u1"), "x", 0, None)
    assert history[0].reward == "pass"


@pytest.mark.parametrize(
    ("rewards", "flipped"),
    [
        (["pass", "Pass", "Pass", "fail", None], ["fail", "fail", "fail", "Pass", None]),
        (["FAIL"], ["PASS"]),
        (["Thumbs up"], ["Thumbs down"]),
        ([True], [False]),
        (["1", "0"], ["0", "1"]),
        ([np.True_, np.False_], [np.False_, np.True_]),
    ],
)
def test_the_users_own_spelling_of_rewards(rewards, flipped):
    entries = entries_of([Attempt("q", "a", reward) for reward in rewards])
    spelled = Spelling(entries)
    assert [repr(spelled(entry).reward) for entry in entries] == list(map(repr, rewards))
    mirrored = [entry if entry.reward is None else entry.relabelled(1 - entry.reward) for entry in entries]
    assert [repr(spelled(entry).reward) for entry in mirrored] == list(map(repr, flipped))


TOOLS = {"screw": "driver", "nail": "hammer", "plank": "saw", "pipe": "wrench"}


def jobs(seed, n):
    """(input, tool, whether it fits, a source of chance)"""
    rng = Random(seed)
    for i in range(n):
        thing = rng.choice(list(TOOLS))
        tool = rng.choice([TOOLS[thing], rng.choice(list(TOOLS.values()))])
        yield f"{rng.choice(['big', 'old', 'odd'])} {thing} number {i}", tool, int(tool == TOOLS[thing]), rng


def leaked(history):
    return list(leaks(entries_of(history)))


@pytest.mark.parametrize(
    ("praise", "blame"),
    [
        (["Reach for {}"], ["Put down {}"]),
        (["Always use {}"], ["Avoid {}"]),
        (["请继续用 {}"], ["别再用 {}"]),
        (["Nimm {}", "{} passt"], ["Lass {} weg", "{} taugt nichts"]),
    ],
)
@pytest.mark.parametrize("n", [80, 600])
def test_a_comment_on_the_answer_is_a_leak_in_any_wording(praise, blame, n):
    rows = [
        (job, tool, fits, rng.choice(praise if fits else blame).format(tool)) for job, tool, fits, rng in jobs(1, n)
    ]
    assert leaked([Attempt(job, tip, fits) for job, _, fits, tip in rows]) == ["output"]
    assert leaked([Attempt(job, {"tool": tool, "tip": tip}, fits) for job, tool, fits, tip in rows]) == ["output.tip"]
    assert not leaked([Attempt(job, tool, fits) for job, tool, fits, _ in rows])

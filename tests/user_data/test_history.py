"""A user's attempts keep their class, their fields and their way of writing rewards."""

from dataclasses import dataclass

import numpy as np
import pytest

from lib import Attempt
from lib.user_data.history import RewardWriter, to_entries


def test_an_entry_keeps_its_class_and_fields():
    @dataclass
    class Episode(Attempt):
        user: str = ""

    history = [Episode("a", "b", "pass", "u1"), Attempt("c", "d", "fail", tip="x"), Attempt("e", "f")]
    first, second, third = (entry.attempt() for entry in to_entries(history))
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
def test_flipped_rewards_are_written_as_the_history_writes_them(rewards, flipped):
    entries = to_entries([Attempt("q", "a", reward) for reward in rewards])
    writer = RewardWriter(entries)
    assert [repr(writer.to_attempt(entry).reward) for entry in entries] == list(map(repr, rewards))
    mirrored = [entry if entry.reward is None else entry.relabelled(1 - entry.reward) for entry in entries]
    assert [repr(writer.to_attempt(entry).reward) for entry in mirrored] == list(map(repr, flipped))

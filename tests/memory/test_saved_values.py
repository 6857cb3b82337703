"""These tests check which values a store's file brings back unchanged, and that it refuses all others."""

import dataclasses
import enum
from collections import OrderedDict, namedtuple
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lib
from lib import Attempt, Memory
from lib.memory import KEEP, serialisation
from tests.memory.helpers import PAST

VALUES = [
    *(None, True, 1, 1.0, -0.0, 2**64 + 1, float("nan"), float("-inf"), 1 - 2j, Decimal("1.10"), Fraction(1, 3)),
    *("1", "", "a\0b é 😀", "\ud83d" + "\ude00", b"\xff", UUID(int=5), (), (1, [2, (3,)]), {1}, frozenset([(1, 2)])),
    *({1: "a", "1": "b", (2, None): {}}, {"$type": "tuple", "value": [1]}, {"b": 1, "a": 2}),
    *(date(2026, 1, 2), time(3, 4, tzinfo=UTC), timedelta(-1, 2, 3), datetime(2026, 1, 2, 3, 4, 5, 6)),
    *(datetime(2026, 1, 2, tzinfo=UTC), datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Paris"))),
    *(np.float32(0.1), np.float64(0.1), np.uint64(2**63), np.True_, np.datetime64("2026-01-02"), np.eye(2, 3).T),
    np.zeros((0, 3)),
]


@pytest.mark.parametrize("value", VALUES, ids=ascii)
def test_a_value_comes_back_as_it_went_in(value, path):
    with Memory().store([Attempt(value, value, own=value)], path=path) as store:
        store.add(Attempt("later", [value]))
    with lib.open_store(path) as store:
        first, second = store.attempts
    assert [repr(it) for it in (first.input, first.output, first.own, second.output[0])] == [repr(value)] * 4


@pytest.mark.parametrize(
    "reward",
    [None, True, 1, 1.0, -0.0, float("nan"), Fraction(1, 3), Decimal("0.50"), np.float32(0.1), np.True_, "good"],
    ids=repr,
)
def test_a_reward_comes_back_as_it_went_in(reward, path):
    with Memory().store([Attempt("a", "x", reward)], rewards={"good": 1}, path=path) as store:
        store.rate(store.add(Attempt("b", "y")), reward)
    with lib.open_store(path) as store:
        assert [repr(attempt.reward) for attempt in store.attempts] == [repr(reward)] * 2


@pytest.mark.parametrize("keep", KEEP)
@pytest.mark.parametrize("reward", [5, -1, "great", [1], float("inf")], ids=repr)
def test_a_reward_outside_the_scale_is_refused_when_it_is_given(reward, keep, path):
    memory, bad = Memory(keep=keep), Attempt("card lost", "billing", reward)
    with pytest.raises(lib.BadInput, match="scale="):
        memory.store([bad], path=path)
    with memory.store(PAST, path=path) as store:
        before = path.read_bytes()
        for refused in (lambda: store.add(bad), lambda: store.rate(1, reward)):
            with pytest.raises(lib.BadInput, match="scale="):
                refused()
        assert path.read_bytes() == before
        assert store.prompt("card").messages == memory.store(PAST).prompt("card").messages


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary() | st.datetimes(),
        lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.integers() | st.text(), inner),
        max_leaves=12,
    )
)
def test_nested_values_come_back(value):
    assert repr(serialisation.load(serialisation.dump(value))) == repr(value)


def test_some_values_come_back_plainer_but_equal(path):
    @dataclasses.dataclass
    class Ticket(Attempt):
        user: int = 0

    moment = pd.Timestamp("2026-01-02 03:04", tz="Europe/Paris")
    with Memory().store([Ticket(np.str_("a"), [moment, pd.Timedelta("1h")], user=-(10**5000))], path=path) as store:
        (back,) = store.attempts
    assert vars(back) == {"input": "a", "output": [moment, timedelta(hours=1)], "reward": None, "user": -(10**5000)}


class Shouting(Attempt):
    def shout(self):
        return self.input.upper()


def list_that_contains_itself():
    cycle = []
    cycle.append(cycle)
    return cycle


UNSAVABLE = [
    object(), len, enum.IntEnum("Team", "a").a, namedtuple("Pair", "a")(1), OrderedDict(), list_that_contains_itself(),
    pd.NaT, pd.Timestamp(1), np.array([None]),
]  # fmt: skip


@pytest.mark.parametrize(
    "bad",
    [
        *(Attempt("a", "b", own=[value]) for value in UNSAVABLE),
        Shouting("a", "b"),
        Attempt(10**5000, "b"),
        Attempt("a", "b", 7),
        "a",
    ],
)
def test_what_could_not_come_back_is_refused_and_nothing_is_written(bad, path):
    memory = Memory(keep="rated")
    with pytest.raises(lib.BadInput):
        memory.store([*PAST, bad], path=path)
    assert list(path.parent.iterdir()) == []
    with memory.store(PAST, path=path) as store:
        before = path.read_bytes()
        for refused in (lambda: store.extend([PAST[0], bad]), lambda: store.rate(1, 7)):
            with pytest.raises(lib.BadInput):
                refused()
        assert (path.read_bytes(), store.attempts, store.add(PAST[0])) == (before, PAST, 3)

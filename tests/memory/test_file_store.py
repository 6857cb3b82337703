"""What a memory's file gives back, what it refuses, and what it lets go of."""

import dataclasses
import enum
import pickle
import re
import shutil
import sqlite3
import subprocess
import sys
from collections import OrderedDict, namedtuple
from contextlib import closing
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from random import Random
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

import lib
from lib import Attempt, Memory
from lib.memory import KEEP, serialisation, words
from tests.support import ROOT

PAST = [Attempt("card charged twice", "billing", 1), Attempt("parcel is late", "shipping", 0)]


def letters(texts):
    return [[text.count(letter) for letter in "abcdefghijklmnopqrstuvwxyz"] for text in texts]


def sparse_letters(texts):
    return csr_array(np.array(letters(texts)))


def backwards(texts):
    return [row[::-1] for row in letters(texts)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a memory? 100%.db"


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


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


CYCLE = []
CYCLE.append(CYCLE)
ODD = [object(), len, enum.IntEnum("Team", "a").a, namedtuple("Pair", "a")(1), OrderedDict(), CYCLE, pd.NaT]
ODD += [pd.Timestamp(1), np.array([None])]


@pytest.mark.parametrize(
    "bad",
    [
        *(Attempt("a", "b", own=[odd]) for odd in ODD),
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


@pytest.mark.parametrize("id", ["1", 1.0, True])
def test_an_id_of_another_type_is_refused_and_not_passed_over(id, path):
    for store in (Memory().store(PAST), Memory().store(PAST, path=path)):
        with store:
            with pytest.raises(lib.BadInput):
                store.forget(id)
            store.rate(np.int64(1), 0)
            assert [attempt.reward for attempt in store.attempts] == [0, 0]


def test_editing_an_attempt_changes_nothing_in_the_store(path):
    attempt = Attempt("a", ["x"], 1)
    with Memory().store([attempt], path=path) as store:
        attempt.output.append("y")
        store.recall("a")[0].output.append("z")
        assert store.attempts == [Attempt("a", ["x"], 1)]


def test_a_copy_of_the_file_alone_has_the_settings_and_reading_changes_no_byte(path, tmp_path):
    memory = Memory("rated", "contrasting", 3, format=lib.Template(success="right", failure="wrong"))
    past, settings = [Attempt("a b", 1, "up"), Attempt("a c", 2, "meh")], (("down", "up"), ("ticket", "team"))
    options = {"choices": [1, 2], "rewards": {"meh": 0.25}}
    with memory.store(past, *settings, **options, path=path):
        copy = shutil.copy(path, tmp_path / "copy.db")
    with lib.open_store(copy) as store:
        assert (store.memory, store.choices, store.attempts) == (memory, (1, 2), past)
        assert store.prompt("a").messages == memory.store(past, *settings, **options).prompt("a").messages
    assert copy.read_bytes() == path.read_bytes() and set(tmp_path.iterdir()) == {path, copy}
    with pytest.raises(lib.BadInput, match="closed"):
        store.recall("a")
    with pytest.raises(lib.BadInput, match="closed"):
        store.add(past[0])


@pytest.mark.parametrize("embed", [None, letters])
def test_forgotten_texts_leave_the_bytes(embed, path):
    rng, gone, rated = Random(0), set(), set()

    def attempt(n):  # from a few bytes to several pages
        return Attempt(f"secret{n}x " * rng.choice([1, 1, 5, 40, 900]), f"secret{n}x", user=n % 40)

    with Memory(embed=embed).store(map(attempt, range(300)), path=path) as store:
        run_sql(path, "PRAGMA journal_mode = WAL")  # as a database viewer might
        held = {n + 1: n for n in range(300)}
        for n in range(300, 400):
            held[store.add(attempt(n))] = n
            id = rng.choice(list(held))
            digits = f"90909{held[id]:03}1" * rng.choice([1, 30, 400])
            store.rate(id, Fraction(int(digits), int(digits) + 1))  # a long reward that can be found in the bytes
            rated.add(held[id])
            if n % 5 == 0:
                user = rng.randrange(40)
                store.forget(user=user)
                gone |= {m for m in held.values() if m % 40 == user}
                held = {id: m for id, m in held.items() if m not in gone}
                saved = b"".join(file.read_bytes() for file in path.parent.iterdir())
                assert set(map(int, re.findall(rb"secret(\d+)x", saved))) == set(held.values())
                assert set(map(int, re.findall(rb"90909(\d{3})1", saved))) == rated - gone
        assert len(gone) > 100
        run_sql(path, "VACUUM")
        assert store.add(PAST[0]) == 401


@pytest.mark.parametrize("embed", [None, letters, sparse_letters])
def test_forgotten_texts_leave_the_process(embed):
    store = Memory(embed=embed).store([*PAST, Attempt("my name is zebedee", "x")])
    store.recall("my name is zebedee")
    assert b"zebedee" in pickle.dumps(store)
    store.forget(3)
    assert b"zebedee" not in pickle.dumps(store) and words.terms.cache_info().currsize == 0


def test_an_existing_path_is_left_alone(path):
    path.write_text("mine")
    for where in (path, path.parent, path.parent / "no such folder" / "memory.db"):
        with pytest.raises(lib.BadInput):
            Memory().store(PAST, path=where)
    assert path.read_text() == "mine"


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_text("ticket,team\n" * 50), "isn't a memory"),
        (lambda path: path.write_text(""), "isn't a memory"),
        (lambda path: run_sql(path, "PRAGMA application_id = 0"), "isn't a memory"),
        (lambda path: run_sql(path, "PRAGMA user_version = 2"), "newer release"),
        (lambda path: run_sql(path, "DROP TABLE changes"), "damaged"),
        (lambda path: run_sql(path, "DELETE FROM attempts WHERE id = 1"), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:-5000]), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes().replace(b"billing", b"filling")), "damaged"),
    ],
)
def test_a_file_that_cannot_be_trusted_is_refused_and_left_alone(spoil, cause, path):
    Memory().store(PAST, path=path).close()
    spoil(path)
    before = path.read_bytes()
    with pytest.raises(lib.BadInput, match=cause):
        lib.open_store(path)
    assert path.read_bytes() == before


def test_no_changed_byte_gives_other_attempts(path):
    with Memory(embed=letters).store(PAST, path=path) as store:
        store.rate(2, 1)
        store.forget(store.add(PAST[0]))
        expected = store.recall("late")
    whole, outcomes = path.read_bytes(), []
    for place in [place for place, byte in enumerate(whole) if byte]:
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        try:
            with lib.open_store(path, letters) as store:
                outcomes.append((place, store.recall("late") == expected))
        except (lib.BadInput, lib.Stopped):
            pass
    assert outcomes and [place for place, same in outcomes if not same] == []


def test_opening_makes_no_file(path):
    with pytest.raises(lib.BadInput):
        lib.open_store(path)
    assert not path.exists()


def test_a_file_that_is_replaced_while_open_is_noticed(path, tmp_path):
    with Memory().store(PAST, path=path) as store:
        Memory().store(PAST[::-1], path=tmp_path / "new.db").close()
        (tmp_path / "new.db").replace(path)
        for use in (lambda: store.recall("a"), lambda: store.add(PAST[0])):
            with pytest.raises(lib.Stopped, match="replaced"):
                use()


def test_a_file_that_a_newer_release_upgrades_while_open_takes_no_write(path):
    with Memory().store(PAST, path=path) as store:
        run_sql(path, "PRAGMA user_version = 2")
        with pytest.raises(lib.BadInput, match="newer release"):
            store.add(PAST[0])


def test_an_interrupted_read_is_made_up_for(path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with Memory(size=1).store(path=path) as store, lib.open_store(path) as other:
        other.extend(PAST)
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(store, "_append", interrupt)
            store.recall("a")
        other.add(Attempt("login fails", "accounts"))
        assert store.recall("parcel") == PAST[1:] and store.recall("login")[0].output == "accounts"


def test_a_reader_takes_only_what_is_new(path, monkeypatch):
    with Memory().store(PAST * 50, path=path) as store, lib.open_store(path) as other:
        other.rate(other.add(Attempt("new", "x")), 1)
        other.forget(1)
        read, load = [], serialisation.load
        monkeypatch.setattr(serialisation, "load", lambda saved: read.append(saved) or load(saved))
        assert store.recall("new")[-1] == Attempt("new", "x", 1) and len(read) == 2


@pytest.mark.parametrize("past", [PAST, []])
@pytest.mark.parametrize("other", [None, backwards, sparse_letters, lambda texts: np.ones((len(texts), 3))])
def test_another_embedder_is_refused(past, other, path):
    def noisy(texts):
        return np.array(letters(texts)) * 3 + np.random.default_rng(0).normal(0, 0.005, (len(texts), 26))

    Memory(embed=letters).store(past, path=path).close()
    with pytest.raises(lib.BadInput, match="embed"):
        lib.open_store(path, other)
    with lib.open_store(path, noisy) as store:
        assert store.attempts == past


def test_embed_is_only_for_a_function_that_is_used(path, tmp_path):
    Memory().store(PAST, path=path).close()
    with pytest.raises(lib.BadInput, match="without embed"):
        lib.open_store(path, letters)
    Memory(pick="recent", embed=letters).store(PAST, path=tmp_path / "recent.db").close()
    with lib.open_store(tmp_path / "recent.db") as store:
        assert store.recall("a") == PAST


def test_opening_embeds_only_a_few_texts_that_are_still_held(path):
    table, asked = {f"text {n}": [n, 1, n % 7] for n in range(200)}, []

    def look_up(texts):
        asked.extend(texts)
        return [table[text] for text in texts]

    with Memory(embed=look_up).store([Attempt(text, "x") for text in table], path=path) as store:
        store.forget(1)
    del table["text 0"], asked[:]
    lib.open_store(path, look_up).close()
    assert 0 < len(asked) <= 8


def test_two_embedders_never_mix_in_a_file_that_began_empty(path):
    def one(texts):
        return [{"a": [1, 0], "b": [0, 1]}[text] for text in texts]

    def other(texts):
        return [row[::-1] for row in one(texts)]

    with Memory(embed=one).store(path=path) as store, lib.open_store(path, other) as stranger:
        store.add(Attempt("a", "x"))
        for use in (lambda: stranger.recall("a"), lambda: stranger.add(Attempt("b", "y"))):
            with pytest.raises(lib.BadInput, match="other vectors"):
                use()
        assert len(store.attempts) == 1


def test_an_embedders_key_is_neither_saved_nor_shown(path):
    @dataclasses.dataclass
    class Service:
        key: str

        def __call__(self, texts):
            if self.key.endswith("old"):
                raise PermissionError(f"{self.key} has expired")
            return letters(texts)

    Memory(embed=Service("sk-hush")).store(PAST, path=path).close()
    with pytest.raises(lib.BadInput, match="PermissionError") as caught:
        lib.open_store(path, Service("sk-hush-old"))
    assert b"hush" not in path.read_bytes() and "hush" not in str(caught.value) and caught.value.__suppress_context__


def test_a_file_needs_no_heavy_library(path):
    Memory().store(PAST, path=path).close()
    code = (
        "import lib, sys; s = lib.open_store(sys.argv[1]); s.add(s.recall('a')[0]); s.prompt('a'); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code, path], cwd=ROOT, text=True).split()
    assert "sqlite3" in loaded and not {"pandas", "torch"} & set(loaded)


def test_a_released_file_opens_and_takes_more(tmp_path):
    with lib.open_store(shutil.copy(ROOT / "tests" / "released" / "memory_1.db", tmp_path), letters) as store:
        assert store.memory == Memory("all", "similar", 2, letters)
        assert (store.nouns, store.choices) == (("ticket", "team"), ("billing", 7, ("a", 1)))
        assert [vars(attempt) for attempt in store.attempts] == [
            {"input": "card charged twice", "output": "billing", "reward": "pass", "at": datetime(2026, 1, 2)},
            {"input": "parcel is late", "output": 7, "reward": "good", "seen": {1: 2**70, 2: np.float32(0.5)}},
            {"input": {"subject": "login"}, "output": ("a", 1), "reward": None},
        ]
        assert store.recall("late parcel")[-1].output == 7 and "0.75" in store.text("late parcel")
        assert store.add(PAST[0]) == 5
        for id in (1, 2, 3, 5):
            store.forget(id)
    lib.open_store(store.path, letters).close()  # by the saved signature


def test_the_manuals_example_runs(tmp_path, monkeypatch, capsys):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "store.md").read_text(), re.DOTALL)
    monkeypatch.chdir(tmp_path)
    exec(example, {})
    assert capsys.readouterr().out == "billing 1\n"

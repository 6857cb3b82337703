"""These tests check that a store's file keeps its settings, erases what is forgotten, and is refused when damaged."""

import pickle
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import datetime
from fractions import Fraction
from random import Random

import numpy as np
import pytest

import lib
from lib import Attempt, Memory
from lib.memory import serialisation, words
from tests.memory.helpers import PAST, letters, sparse_letters
from tests.support import ROOT


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


@pytest.mark.parametrize("id", ["1", 1.0, True])
def test_an_id_that_is_not_an_integer_is_refused(id, path):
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


def test_a_copied_file_has_the_settings_and_reading_it_changes_no_byte(path, tmp_path):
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
def test_forgotten_attempts_and_their_ratings_are_erased_from_the_file(embed, path):
    rng = Random(0)
    gone, rated = set(), set()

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
def test_forgotten_texts_are_erased_from_the_process(embed):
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
    ("damage", "cause"),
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
def test_a_file_that_cannot_be_trusted_is_refused_and_left_alone(damage, cause, path):
    Memory().store(PAST, path=path).close()
    damage(path)
    before = path.read_bytes()
    with pytest.raises(lib.BadInput, match=cause):
        lib.open_store(path)
    assert path.read_bytes() == before


def test_a_corrupted_byte_is_either_refused_or_harmless(path):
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


def test_a_store_recovers_from_an_interrupted_read(path, monkeypatch):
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


def test_a_file_needs_no_heavy_library(path):
    Memory().store(PAST, path=path).close()
    code = (
        "import lib, sys; s = lib.open_store(sys.argv[1]); s.add(s.recall('a')[0]); s.prompt('a'); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code, path], cwd=ROOT, text=True).split()
    assert "sqlite3" in loaded and not {"pandas", "torch"} & set(loaded)


def test_a_file_from_an_earlier_release_opens_and_accepts_writes(tmp_path):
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

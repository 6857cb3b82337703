"""These tests share a store's file among threads and processes, and make those or the disk fail."""

import multiprocessing
import os
import resource
import signal
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest

import lib
from lib import Attempt, Memory
from tests.support import ROOT

PAST = [Attempt("card charged twice", "billing", 1)]
WORKERS = 4
ATTEMPTS_PER_WORKER = 30


def embed(texts):
    return np.array([np.random.default_rng(list(text.encode())).normal(size=16) for text in texts])


def work(store, worker):
    for n in range(ATTEMPTS_PER_WORKER):
        ticket = f"about w{worker}n{n}x"
        id = store.add(Attempt(ticket, worker))
        store.rate(id, n % 2)
        assert store.recall(ticket)[-1] == Attempt(ticket, worker, n % 2)
        if n % 3 == 0:
            assert store.forget(id) == 1


def assert_all_work_is_there(store):
    expected = [(f"about w{w}n{n}x", w, n % 2) for w in range(WORKERS) for n in range(ATTEMPTS_PER_WORKER) if n % 3]
    assert sorted((it.input, it.output, it.reward) for it in store.attempts) == sorted(expected)
    assert all(store.recall(ticket)[-1].input == ticket for ticket, _, _ in expected)
    assert store.add(PAST[0]) == WORKERS * ATTEMPTS_PER_WORKER + 1


@pytest.mark.parametrize("embed", [None, embed])
@pytest.mark.parametrize("on_disk", [True, False])
def test_threads_share_a_store(embed, on_disk, path):
    with Memory(embed=embed).store(path=path if on_disk else None) as store, ThreadPoolExecutor(WORKERS) as pool:
        list(pool.map(work, [store] * WORKERS, range(WORKERS)))
        assert_all_work_is_there(store)


def test_a_slow_embedder_holds_up_no_other_thread(path):
    entered, released = threading.Event(), threading.Event()

    def slow(texts):
        if texts == ["slow"]:
            entered.set()
            assert released.wait(60)
        return embed(texts)

    with Memory(embed=slow).store(PAST, path=path) as store, ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(store.recall, "slow")
        entered.wait(60)
        store.rate(1, 0)
        released.set()
        assert waiting.result()[0].reward == 0


def test_spawned_workers_share_a_file(path):
    with Memory(embed=embed).store(path=path) as store:
        with ProcessPoolExecutor(WORKERS, multiprocessing.get_context("spawn")) as pool:
            list(pool.map(work, [store] * WORKERS, range(WORKERS)))
        assert_all_work_is_there(store)


def test_workers_that_are_forked_while_a_thread_writes_share_the_open_store(path):
    with Memory().store(path=path) as store, ThreadPoolExecutor(1) as pool:
        busy, fork = pool.submit(work, store, 0), multiprocessing.get_context("fork")
        children = [fork.Process(target=work, args=(store, worker), daemon=True) for worker in range(1, WORKERS)]
        for child in children:
            child.start()
        for child in children:
            child.join(120)
        busy.result()
        assert [child.exitcode for child in children] == [0] * len(children)
        assert_all_work_is_there(store)


WRITER = """
import itertools, sys, lib
store = lib.open_store(sys.argv[1])
for n in itertools.count():
    print(store.add(lib.Attempt(f"{sys.argv[2]} {n}", "x" * 20_000)), n, flush=True)
"""


def test_an_add_that_returned_survives_a_kill(path):
    Memory().store(path=path).close()
    for turn in range(5):
        command = [sys.executable, "-c", WRITER, path, str(turn)]
        with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as writer:
            lines = [writer.stdout.readline() for _ in range(1 + 4 * turn)]
            writer.kill()
            lines += [line for line in writer.stdout if line.endswith("\n")]
        with lib.open_store(path) as store:
            inputs = [attempt.input for attempt in store.attempts]
        assert all(inputs[int(id) - 1] == f"{turn} {n}" for id, n in map(str.split, lines))


def test_a_kill_in_the_middle_of_a_write_leaves_none_of_it(path):
    def die_before_the_commit():
        append = store._database.append
        store._database.append = lambda *rows: (append(*rows), os.kill(os.getpid(), signal.SIGKILL))
        store.extend([Attempt("unfinished", "x" * 100_000)] * 50)  # more than SQLite caches

    with Memory().store(PAST, path=path) as store:
        before = path.read_bytes()
        child = multiprocessing.get_context("fork").Process(target=die_before_the_commit)
        child.start()
        child.join()
        assert b"unfinished" in path.read_bytes()
        assert store.attempts == PAST and path.read_bytes() == before


@contextmanager
def files_limited_to(size):
    """Limit the size of files, so that a write beyond the limit fails as it would on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("limit", [0, 10_000, 40_000])
def test_a_full_disk_loses_nothing_and_leaves_nothing(limit, path):
    large = Attempt("large", "x" * 100_000)
    with pytest.raises(lib.Stopped, match="full"), files_limited_to(limit):
        Memory().store([large], path=path)
    assert list(path.parent.iterdir()) == []
    with Memory().store(PAST, path=path) as store:
        with pytest.raises(lib.Stopped, match="full"), files_limited_to(limit):
            store.extend([*PAST, large])
        with pytest.raises(lib.Stopped, match="full"), files_limited_to(0):
            store.forget(1)
        assert store.attempts == PAST and store.add(large) == 2
    with lib.open_store(path) as store:
        assert store.attempts == [*PAST, large]


def test_a_rating_that_does_not_fit_on_the_disk_changes_nothing(path):
    long_word = "x" * 100_000
    with Memory().store(PAST, rewards={long_word: 0}, path=path) as store:
        with pytest.raises(lib.Stopped, match="full"), files_limited_to(path.stat().st_size + 10_000):
            store.rate(1, long_word)
        assert store.attempts == PAST


def use_read_only(path):
    if os.getuid() == 0:  # file permissions don't apply to root
        os.setuid(65534)
    with lib.open_store(path) as store:
        for write in (lambda: store.add(PAST[0]), lambda: store.rate(1, 0), lambda: store.forget(1)):
            with pytest.raises(lib.Stopped, match="read-only"):
                write()
        return store.recall("card")


@pytest.mark.parametrize(("file_mode", "folder_mode"), [(0o444, 0o777), (0o666, 0o555)])
def test_a_read_only_file_recalls_and_refuses_writes(file_mode, folder_mode):
    with TemporaryDirectory() as folder:
        path = Path(folder, "memory.db")
        Memory().store(PAST, path=path).close()
        path.chmod(file_mode)
        path.parent.chmod(folder_mode)
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            assert pool.submit(use_read_only, path).result() == PAST


def test_a_write_that_stays_locked_out_stops_and_can_be_retried(path, monkeypatch):
    monkeypatch.setattr("lib.memory.database.LOCK_TIMEOUT_SECONDS", 0)
    with Memory().store(PAST, path=path) as store:
        with closing(sqlite3.connect(path)) as other, pytest.raises(lib.Stopped, match="locked"):
            other.executescript("BEGIN; SELECT * FROM attempts")  # a reader, so that only the commit fails
            store.add(PAST[0])
        assert store.add(PAST[0]) == 2

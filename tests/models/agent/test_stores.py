"""An agent that keeps its own memory gets a separate, correctly filled store for each memory and condition."""

import sqlite3
import threading
import time
import weakref
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import lib
from tests.models.agent.helpers import RecordingAgent
from tests.support.tickets import CASES, HISTORY, copier, make_history, reader, same


def later(work):
    time.sleep(0.0002)
    work()


def in_a_thread(store, attempt):
    (thread := threading.Thread(target=later, args=[lambda: store.append(attempt)])).start()
    return thread


def lazily(store, attempt):
    yield store.append(attempt)


def test_a_long_history_is_written_once_for_each_condition(tmp_path):
    agent, history = RecordingAgent(lambda input, store: reader(input, store[:40])), make_history(2000)
    options = {"history": history, "out": tmp_path, "version": 1}
    estimate, result = agent.test(**options, dry_run=True), agent.test(**options)
    successes = sum(attempt.reward for attempt in history)
    assert Counter(map(len, agent.stores)) == {
        0: 1 + 3,
        successes: 1,
        2000: 3 + 2,
    }  # each sum is the test's stores plus the controls'
    assert (
        estimate.calls >= len(agent.calls) == 960 + 4 * 16 + 3 * 12
        and estimate.remembers >= len(agent.writes) == 10_000 + successes
    )
    assert (result.verdict, result.gap.seeds, result.verdicts[0].place.k) == ("reads_labels", 192, 2000)
    assert sum(path.stat().st_size for path in tmp_path.glob("calls/*")) < 3e6
    again = RecordingAgent(agent.policy)
    assert again.test(**(options | {"sizes": [2000]})).gap == result.gap and len(again.calls) == 8
    too_long = agent.test(history=make_history(2100), seeds=1, conditions=[])
    assert too_long.verdicts[0].place.k == 2000 and any("2,000" in note and "2,100" in note for note in too_long.notes)


def test_the_cases_of_a_seed_share_a_store_and_nothing_else_does():
    agent = RecordingAgent()
    result = agent.test(conditions=["none"], sizes=8)
    assert result.verdict == "reads_labels" and Counter(map(len, agent.stores)) == {8: 24 * 3 + 2 * 2, 0: 24 + 3}
    other = RecordingAgent()
    other.test(CASES[108:], conditions=["none"], sizes=8)
    assert other.writes == agent.writes  # so no case had a say in them


@pytest.mark.parametrize("concurrency", [1, 4])
@pytest.mark.parametrize("sizes", [None, 8])
@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_store_is_used_on_one_thread_only_and_is_freed_afterwards(concurrency, sizes, asynchronous):
    alive, most = weakref.WeakSet(), []

    class Store:
        def __init__(self):
            self.cursor = sqlite3.connect(":memory:").execute("create table past (input, output, reward)")
            alive.add(self)

    def remember(store, a):
        return store.cursor.execute("insert into past values (?, ?, ?)", (a.input, a.output, a.reward))

    def plain(input, store):
        most.append(len(alive))
        return reader(input, [lib.Attempt(*row) for row in store.cursor.execute("select * from past")])

    async def waiting(input, store):
        return plain(input, store)

    options = {"new_memory": Store, "remember": remember, "sizes": sizes, "concurrency": concurrency, "conditions": []}
    result = lib.flip_test(waiting if asynchronous else plain, CASES[:48], grade=same, history=HISTORY, **options)
    assert result.verdict == "reads_labels" and set(result.table.status) == {"ok"} and max(most) < 20 * concurrency


@pytest.mark.parametrize(
    ("new_memory", "remember", "read"),
    [
        (list, lambda store, a: [*store, a], list),
        (tuple, lambda store, a: (*store, a), list),
        (
            str,
            lambda s, a: f"{s}{a.input}|{a.output}|{a.reward}\n",
            lambda s: [lib.Attempt(*x[:-2].split("|"), int(x[-1])) for x in s.splitlines()],
        ),
        (dict, lambda store, a: store.update({a.input: a}) or {"status": "saved"}, lambda store: list(store.values())),
        (list, lambda store, a, pool=ThreadPoolExecutor(1): pool.submit(later, lambda: store.append(a)), list),  # noqa: B008
        (list, in_a_thread, list),
        (list, lazily, list),
    ],
)
def test_remember_may_write_in_place_write_in_the_background_or_return_a_new_store(new_memory, remember, read):
    agent = RecordingAgent(lambda input, store: reader(input, read(store)) if len(read(store)) == 40 else "?")
    result = agent.test(CASES[:20], history=HISTORY[:40], new_memory=new_memory, remember=remember, conditions=[])
    assert result.gap.value == 100


@pytest.mark.parametrize("handle", [lambda n: f"user{n}", lambda n: {"user": n}])
def test_a_status_from_remember_is_not_mistaken_for_a_new_store(handle):
    backend = {}

    def new_memory():
        backend[str(store := handle(len(backend)))] = []
        return store

    def remember(store, attempt):
        backend[str(store)].append(attempt)
        return f"{store}/1" if isinstance(store, str) else {"results": [1]}

    agent = RecordingAgent(lambda input, store: reader(input, backend[str(store)]))
    assert agent.test(CASES[:20], new_memory=new_memory, remember=remember, conditions=[]).gap.value == 100


@pytest.mark.parametrize("concurrency", [1, 4])
def test_a_loop_writes_each_attempt_once_and_may_write_asynchronously(concurrency):
    agent = RecordingAgent()

    async def remember(store, attempt):
        agent.remember(store, attempt)

    result = agent.test(history=None, remember=remember, seeds=8, trials=12, conditions=[], concurrency=concurrency)
    assert Counter(map(len, agent.stores)) == {11: 8 * 2, 6: 3 * 2, 0: 8 + 3}  # with the controls' stores
    assert result.gap == lib.flip_test(reader, CASES[:192], grade=same, seeds=8, trials=12, conditions=[]).gap


def test_an_interrupted_run_builds_only_the_stores_that_it_still_needs(tmp_path):
    RecordingAgent().test(seeds=8, sizes=8, conditions=[], out=tmp_path, version=1)
    (agent := RecordingAgent()).test(seeds=16, sizes=8, conditions=[], out=tmp_path, version=1)
    assert len(agent.writes) == (8 + 1) * 2 * 8  # the new seeds, and one that is asked again


@pytest.mark.parametrize("sizes", [8, "all"])
def test_what_the_agent_writes_while_answering_never_reaches_another_condition(sizes):
    def scribbler(input, store):
        answer = reader(input, [attempt for attempt in store if attempt.input != "note"])
        labels = [attempt.reward for attempt in store if attempt.input != "note"]
        assert all(note.output == labels for note in store if note.input == "note")
        store.append(lib.Attempt("note", labels))
        return answer

    result = RecordingAgent(scribbler).test(seeds=8, sizes=sizes)
    assert set(result.table.status) == {"ok"} and result.gap.value > 50


def test_a_new_memory_function_that_returns_the_same_store_twice_is_refused():
    shared = []
    with pytest.raises(lib.BadInput, match="same list twice"):
        RecordingAgent().test(new_memory=lambda: shared)


def test_a_repeated_case_counts_once_when_all_cases_share_one_store():
    assert RecordingAgent().test(CASES[:8] * 12, sizes="all", conditions=[]).gap.seeds == 8


def test_remember_gets_the_same_seed_for_an_attempt_under_every_condition():
    def forgetful(store, attempt, seed):
        if seed % 2:
            store.append(attempt)

    (agent := RecordingAgent(copier)).test(CASES[:8], sizes="all", conditions=[], remember=forgetful)
    true, flipped, *_ = ([attempt.input for attempt in store] for store in agent.stores if store)
    assert true == flipped and 80 < len(true) < 160


def test_a_failed_write_stops_the_run_with_its_traceback():
    with pytest.raises(lib.Stopped, match=r"(?s)remember\(\) failed.*reward was None.*TypeError"):
        RecordingAgent().test(remember=lambda store, attempt: store.append(attempt.reward > 0))


def test_the_prompt_of_an_agent_with_a_store_is_saved():
    table = RecordingAgent().test(seeds=2, sizes=8, prompt=lambda input, store: f"{len(store)} known; {input}").table
    assert all(row.prompt == f"{len(row.memory)} known; {row.input}" for row in table.itertuples())

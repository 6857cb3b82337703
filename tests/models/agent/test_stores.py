"""Agents with a store of their own, retries, and what they cost."""

import sqlite3
import threading
import time
import weakref
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import lib
from lib import Case
from tests.support.tickets import CASES, DESKS, HISTORY, TOPICS, copier, counting, make_history, reader, same


class Agent:
    """Keeps attempts in a list, and counts what is done to it."""

    def __init__(self, policy=reader):
        self.policy, self.stores, self.writes, self.calls = policy, [], [], []

    def new_memory(self):
        self.stores.append([])
        return self.stores[-1]

    def remember(self, store, attempt):
        self.writes.append(attempt)
        store.append(attempt)

    def act(self, input, store):
        self.calls.append(input)
        return self.policy(input, store)

    def test(self, cases=CASES[:192], **options):
        hooks = {"new_memory": self.new_memory, "remember": self.remember, "history": HISTORY}
        return lib.flip_test(self.act, cases, grade=same, **(hooks | options))


def test_a_long_history_is_written_once_for_each_condition(tmp_path):
    agent, history = Agent(lambda input, store: reader(input, store[:40])), make_history(2000)
    options = {"history": history, "out": tmp_path, "version": 1}
    quote, result = agent.test(**options, dry_run=True), agent.test(**options)
    successes = sum(attempt.reward for attempt in history)
    assert Counter(map(len, agent.stores)) == {
        0: 1 + 3,
        successes: 1,
        2000: 3 + 2,
    }  # the test's, and the controls'
    assert (
        quote.calls >= len(agent.calls) == 960 + 4 * 16 + 3 * 12
        and quote.remembers >= len(agent.writes) == 10_000 + successes
    )
    assert (result.verdict, result.gap.seeds, result.verdicts[0].place.k) == ("reads_labels", 192, 2000)
    assert sum(path.stat().st_size for path in tmp_path.glob("calls/*")) < 3e6
    again = Agent(agent.policy)
    assert again.test(**(options | {"sizes": [2000]})).gap == result.gap and len(again.calls) == 8
    too_long = agent.test(history=make_history(2100), seeds=1, conditions=[])
    assert too_long.verdicts[0].place.k == 2000 and any("2,000" in note and "2,100" in note for note in too_long.notes)


def test_the_cases_of_a_seed_share_a_store_and_nothing_else_does():
    agent = Agent()
    result = agent.test(conditions=["none"], sizes=8)
    assert result.verdict == "reads_labels" and Counter(map(len, agent.stores)) == {8: 24 * 3 + 2 * 2, 0: 24 + 3}
    other = Agent()
    other.test(CASES[108:], conditions=["none"], sizes=8)
    assert other.writes == agent.writes  # so no case had a say in them


@pytest.mark.parametrize("concurrency", [1, 4])
@pytest.mark.parametrize("sizes", [None, 8])
@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_store_stays_on_its_thread_and_is_let_go(concurrency, sizes, asynchronous):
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


def later(work):
    time.sleep(0.0002)
    work()


def in_a_thread(store, attempt):
    (thread := threading.Thread(target=later, args=[lambda: store.append(attempt)])).start()
    return thread


def lazily(store, attempt):
    yield store.append(attempt)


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
def test_what_remember_returns_is_waited_for_or_is_the_store(new_memory, remember, read):
    agent = Agent(lambda input, store: reader(input, read(store)) if len(read(store)) == 40 else "?")
    result = agent.test(CASES[:20], history=HISTORY[:40], new_memory=new_memory, remember=remember, conditions=[])
    assert result.gap.value == 100


@pytest.mark.parametrize("concurrency", [1, 4])
def test_a_loop_writes_each_attempt_once_and_may_write_asynchronously(concurrency):
    agent = Agent()

    async def remember(store, attempt):
        agent.remember(store, attempt)

    result = agent.test(history=None, remember=remember, seeds=8, trials=12, conditions=[], concurrency=concurrency)
    assert Counter(map(len, agent.stores)) == {11: 8 * 2, 6: 3 * 2, 0: 8 + 3}  # with twins, and empty ones
    assert result.gap == lib.flip_test(reader, CASES[:192], grade=same, seeds=8, trials=12, conditions=[]).gap


def test_an_interrupted_run_builds_only_the_stores_that_it_still_needs(tmp_path):
    Agent().test(seeds=8, sizes=8, conditions=[], out=tmp_path, version=1)
    (agent := Agent()).test(seeds=16, sizes=8, conditions=[], out=tmp_path, version=1)
    assert len(agent.writes) == (8 + 1) * 2 * 8  # the new seeds, and one that is asked again


@pytest.mark.parametrize("sizes", [8, "all"])
def test_what_acting_writes_never_reaches_another_condition(sizes):
    def scribbler(input, store):
        answer = reader(input, [attempt for attempt in store if attempt.input != "note"])
        labels = [attempt.reward for attempt in store if attempt.input != "note"]
        assert all(note.output == labels for note in store if note.input == "note")
        store.append(lib.Attempt("note", labels))
        return answer

    result = Agent(scribbler).test(seeds=8, sizes=sizes)
    assert set(result.table.status) == {"ok"} and result.gap.value > 50


def test_one_store_for_all_is_refused():
    shared = []
    with pytest.raises(lib.BadInput, match="same list twice"):
        Agent().test(new_memory=lambda: shared)


def test_a_case_that_comes_again_counts_once_where_it_is_the_unit():
    assert Agent().test(CASES[:8] * 12, sizes="all", conditions=[]).gap.seeds == 8


def test_a_writer_can_share_its_luck_between_the_conditions():
    def forgetful(store, attempt, seed):
        if seed % 2:
            store.append(attempt)

    (agent := Agent(copier)).test(CASES[:8], sizes="all", conditions=[], remember=forgetful)
    true, flipped, *_ = ([attempt.input for attempt in store] for store in agent.stores if store)
    assert true == flipped and 80 < len(true) < 160


@pytest.mark.parametrize("concurrency", [1, 16])
def test_a_failed_write_is_not_repeated_and_only_what_was_begun_is_booked(tmp_path, concurrency):
    agent = Agent()

    def remember(store, attempt):
        agent.remember(store, attempt)
        assert len(store) < 96

    with pytest.raises(lib.Stopped, match="remember"):
        options = {"cost_per_call": 0, "cost_per_remember": 1, "out": tmp_path, "concurrency": concurrency}
        agent.test(sizes="all", remember=remember, **options)
    assert max(map(len, agent.stores)) == 96 and float((tmp_path / "spent.txt").read_text()) == len(agent.writes)


def test_the_quote_for_a_loop_is_never_too_low():
    options = {"history": None, "seeds": 4, "trials": 6}
    quote = (agent := Agent()).test(**options, dry_run=True)
    agent.test(**options)
    assert 0.6 * quote.calls <= len(agent.calls) <= quote.calls and 0 < len(agent.writes) <= quote.remembers


def test_a_failed_write_stops_the_run_with_its_traceback():
    with pytest.raises(lib.Stopped, match=r"(?s)remember\(\) failed.*reward was None.*TypeError"):
        Agent().test(remember=lambda store, attempt: store.append(attempt.reward > 0))


def test_the_prompt_of_an_agent_with_a_store_is_saved():
    table = Agent().test(seeds=2, sizes=8, prompt=lambda input, store: f"{len(store)} known; {input}").table
    assert all(row.prompt == f"{len(row.memory)} known; {row.input}" for row in table.itertuples())


def test_retries_of_one_case_are_scored_on_the_last():
    def persistent(input, memory):
        won = [a.output for a in memory if a.reward == 1]
        return won[0] if won else next(desk for desk in DESKS if desk not in [a.output for a in memory])

    cases = [Case(f"task {n}", DESKS[n % 4]) for n in range(100)]
    result = lib.flip_test(persistent, cases, grade=same, attempts_per_case=4, conditions=[])
    assert (result.verdict, result.gap.value, result.gap.seeds) == ("reads_labels", 100, 100)
    assert set(result.table.groupby("seed").input.nunique()) == {1} and result.table.input.nunique() == 100
    assert lib.flip_test(lambda i, m: DESKS[len(m)], cases, grade=same, attempts_per_case=4).verdict != "reads_labels"


def test_the_quote_counts_writes_and_the_cap_holds_across_runs(tmp_path):
    agent, options = (
        Agent(),
        {"sizes": 8, "cost_per_call": 0.05, "cost_per_remember": 0.01, "out": tmp_path, "version": 1},
    )
    quote = agent.test(**options, dry_run=True)
    assert quote.usd == pytest.approx(0.05 * quote.calls + 0.01 * quote.remembers) and not agent.stores
    for _ in range(2):
        with pytest.raises(lib.Stopped, match="cap"):
            agent.test(**options, cap=10)
        assert 7 < 0.05 * len(agent.calls) + 0.01 * len(agent.writes) <= 10
    assert set(lib.load(tmp_path).groupby("seed").size()) == {40}
    rest = agent.test(**options, dry_run=True).usd
    assert agent.test(**options, cap=10 + rest).verdict == "reads_labels"


def test_a_cap_without_a_folder_hands_back_what_was_paid_for():
    with pytest.raises(lib.Stopped) as stop:
        lib.flip_test(reader, CASES, grade=same, history=HISTORY, cost_per_call=0.05, cap=5)
    assert len(stop.value.results) == 80


EARLY = {"cases": CASES, "grade": same, "history": HISTORY, "stop_early": True}


@pytest.mark.parametrize("concurrency", [1, 6])
@pytest.mark.parametrize(("policy", "verdict", "most"), [(reader, "reads_labels", 24), (copier, "negligible", 290)])
def test_a_run_stops_when_it_is_settled_and_resumes_with_a_check_alone(tmp_path, policy, verdict, most, concurrency):
    agent, calls = counting(policy)
    first = lib.flip_test(agent, **EARLY, out=tmp_path, version=1, concurrency=concurrency)
    assert first.verdict == verdict and len(calls) <= most
    calls.clear()
    assert lib.flip_test(agent, **EARLY, out=tmp_path, version=1, dry_run=True).calls == 8 + 9
    again = lib.flip_test(agent, **EARLY, out=tmp_path, version=1, concurrency=16)
    assert (again.verdict, again.gap, len(calls)) == (verdict, first.gap, 8)


@pytest.mark.parametrize(("cap", "paid_for"), [(2, 40), (0.7, 14)])
def test_stopping_early_ends_with_the_budget(cap, paid_for):
    agent, calls = counting(lambda input, memory: TOPICS[input.split()[0]])
    assert lib.flip_test(agent, **EARLY, cost_per_call=0.05, cap=cap).verdict == "inconclusive"
    assert len(calls) == paid_for


@pytest.mark.parametrize(
    "changes",
    [
        {"grade": None, "cases": None},
        {"history": None},
        {"history": None, "attempts_per_case": 4},
        {"sizes": "all", "conditions": ["irrelevant"]},
    ],
)
def test_every_kind_of_test_can_stop_early(changes):
    result = lib.flip_test(reader, **(EARLY | changes))
    assert result.verdict == "reads_labels" and result.table.seed.nunique() < 20


@pytest.mark.parametrize("handle", [lambda n: f"user{n}", lambda n: {"user": n}])
def test_a_receipt_of_the_handles_type_is_no_new_store(handle):
    backend = {}

    def new_memory():
        backend[str(store := handle(len(backend)))] = []
        return store

    def remember(store, attempt):
        backend[str(store)].append(attempt)
        return f"{store}/1" if isinstance(store, str) else {"results": [1]}

    agent = Agent(lambda input, store: reader(input, backend[str(store)]))
    assert agent.test(CASES[:20], new_memory=new_memory, remember=remember, conditions=[]).gap.value == 100

"""Agents with a store of their own, retries, and what they cost."""

import sqlite3
import time
import uuid
from collections import Counter

import pytest
from tickets import CASES, DESKS, HISTORY, TOPICS, copier, counting, make_history, reader, same

import lib
from lib import Case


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
    options = {"history": history, "sizes": "all", "out": tmp_path, "version": 1}
    quote, result = agent.test(**options, dry_run=True), agent.test(**options)
    successes = sum(attempt.reward for attempt in history)
    assert sorted(map(len, agent.stores)) == [0, successes, 2000, 2000, 2000]
    assert (quote.calls, quote.remembers) == (len(agent.calls), len(agent.writes)) == (960, 6000 + successes)
    assert (result.verdict, result.gap.seeds, result.verdicts[0].place.k) == ("reads_labels", 192, 2000)
    assert sum(path.stat().st_size for path in tmp_path.glob("calls/*")) < 3e6
    again = Agent(agent.policy)
    assert again.test(**(options | {"sizes": [2000]})).gap == result.gap and not again.stores


def test_the_cases_of_a_seed_share_a_store_and_nothing_else_does():
    agent = Agent()
    result = agent.test(conditions=["none"])
    assert result.verdict == "reads_labels" and len(agent.writes) == 24 * 8 * 3
    assert Counter(map(len, agent.stores)) == {8: 24 * 3, 0: 24}


@pytest.mark.parametrize("concurrency", [1, 4])
def test_a_loop_writes_each_attempt_once_and_may_write_asynchronously(concurrency):
    agent = Agent()

    async def remember(store, attempt):
        agent.remember(store, attempt)

    result = agent.test(history=None, remember=remember, seeds=8, trials=12, conditions=[], concurrency=concurrency)
    assert len(agent.writes) == 8 * 2 * 11 and len(agent.stores) == 8 * 2
    assert result.gap == lib.flip_test(reader, CASES[:192], grade=same, seeds=8, trials=12, conditions=[]).gap


def test_an_interrupted_run_builds_only_the_stores_that_it_still_needs(tmp_path):
    Agent().test(seeds=4, conditions=[], out=tmp_path, version=1)
    (agent := Agent()).test(seeds=6, conditions=[], out=tmp_path, version=1)
    assert len(agent.writes) == 2 * 2 * 8


@pytest.mark.parametrize("sizes", [None, "all"])
def test_what_acting_writes_never_reaches_another_condition(sizes):
    def scribbler(input, store):
        answer = reader(input, [attempt for attempt in store if attempt.input != "note"])
        labels = [attempt.reward for attempt in store if attempt.input != "note"]
        assert all(note.output == labels for note in store if note.input == "note")
        store.append(lib.Attempt("note", labels))
        return answer

    result = Agent(scribbler).test(seeds=8, sizes=sizes)
    assert set(result.table.status) == {"ok"} and result.gap.value > 50


def test_one_store_for_all_is_refused_and_a_shared_backend_is_warned_of():
    shared = []
    with pytest.raises(lib.BadInput, match="same list twice"):
        Agent().test(new_memory=lambda: shared)
    with pytest.warns(UserWarning, match="stores share their contents"):
        hooks = {"new_memory": lambda: {"db": shared}, "remember": lambda store, attempt: store["db"].append(attempt)}
        Agent(lambda input, store: reader(input, store["db"])).test(seeds=2, **hooks)


@pytest.mark.filterwarnings("ignore:A store fresh")
def test_a_store_that_cannot_work_earns_no_null():
    class Careless:
        attempts = []  # noqa: RUF012

    whole = {"cases": CASES[:40], "sizes": "all", "conditions": []}
    lost = Agent().test(**whole, remember=lambda store, attempt: [*store, attempt])
    hooks = {"new_memory": Careless, "remember": lambda store, attempt: store.attempts.append(attempt)}
    shared = Agent(lambda input, store: reader(input, store.attempts[:240])).test(**whole, **hooks)
    assert (lost.verdict, shared.verdict) == ("invalid", "invalid")
    assert "store unchanged" in lost.verdicts[0].sentence and "another's labels" in shared.verdicts[0].sentence


def test_a_case_that_comes_again_counts_once_where_it_is_the_unit():
    assert Agent().test(CASES[:8] * 12, sizes="all", conditions=[]).gap.seeds == 8


def test_a_writer_can_share_its_luck_between_the_conditions():
    def forgetful(store, attempt, seed):
        if seed % 2:
            store.append(attempt)

    (agent := Agent(copier)).test(CASES[:8], sizes="all", conditions=[], remember=forgetful)
    true, flipped = ([attempt.input for attempt in store] for store in agent.stores if store)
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
    assert quote.calls == len(agent.calls) and 0.75 * quote.remembers <= len(agent.writes) <= quote.remembers


def test_a_failed_write_stops_the_run_with_its_traceback():
    with pytest.raises(lib.Stopped, match=r"(?s)remember\(\) failed.*condition none.*TypeError"):
        Agent().test(remember=lambda store, attempt: store.append(attempt.reward > 0))


def test_a_store_shows_whether_the_flip_arrived_whatever_its_clocks_and_ids():
    def changed(remember, new_memory=dict):
        table = (
            Agent(lambda i, store: "billing")
            .test(seeds=2, conditions=[], new_memory=new_memory, remember=remember)
            .table
        )
        true, flipped = (table[table.condition == name].store.to_numpy() for name in ("true", "flipped"))
        return set(true != flipped) if all(true) else None

    def writer(kept):
        return lambda store, a: store.update({str(uuid.uuid4()): (time.time(), a.input, kept(a))})

    assert changed(writer(lambda a: a.reward)) == {True} and changed(writer(lambda a: a.output)) == {False}
    assert changed(lambda db, a: db.execute("select ?", [a.reward]), lambda: sqlite3.connect(":memory:")) is None


def test_the_prompt_of_an_agent_with_a_store_is_saved():
    table = Agent().test(seeds=2, prompt=lambda input, store: f"{len(store)} known; {input}").table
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
    agent, options = Agent(), {"cost_per_call": 0.05, "cost_per_remember": 0.01, "out": tmp_path, "version": 1}
    quote = agent.test(**options, dry_run=True)
    assert quote.usd == pytest.approx(0.05 * quote.calls + 0.01 * quote.remembers) and not agent.stores
    for _ in range(2):
        with pytest.raises(lib.Stopped, match="cap"):
            agent.test(**options, cap=10)
        assert 7 < 0.05 * len(agent.calls) + 0.01 * len(agent.writes) <= 10
    assert set(lib.load(tmp_path).groupby("seed").size()) == {40}
    assert agent.test(**options, cap=quote.usd).table.usd.sum() == pytest.approx(quote.usd)


def test_a_cap_without_a_folder_hands_back_what_was_paid_for():
    with pytest.raises(lib.Stopped) as stop:
        lib.flip_test(reader, CASES, grade=same, history=HISTORY, cost_per_call=0.05, cap=5)
    assert len(stop.value.results) == 80


EARLY = {"cases": CASES, "grade": same, "history": HISTORY, "stop_early": True}


@pytest.mark.parametrize("concurrency", [1, 6])
@pytest.mark.parametrize(("policy", "verdict", "most"), [(reader, "reads_labels", 24), (copier, "negligible", 210)])
def test_a_run_stops_when_it_is_settled_and_resumes_with_no_call(tmp_path, policy, verdict, most, concurrency):
    agent, calls = counting(policy)
    first = lib.flip_test(agent, **EARLY, out=tmp_path, version=1, concurrency=concurrency)
    assert first.verdict == verdict and len(calls) <= most
    calls.clear()
    assert lib.flip_test(agent, **EARLY, out=tmp_path, version=1, dry_run=True).calls == 0
    again = lib.flip_test(agent, **EARLY, out=tmp_path, version=1, concurrency=16)
    assert (again.verdict, again.gap, calls) == (verdict, first.gap, [])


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

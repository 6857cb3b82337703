"""An agent's calls and writes are estimated correctly, and stay under the spending cap."""

import pytest

import lib
from tests.models.agent.helpers import RecordingAgent
from tests.support.tickets import CASES, HISTORY, reader, same


@pytest.mark.parametrize("concurrency", [1, 16])
def test_a_failed_write_is_not_repeated_and_only_started_writes_are_booked(tmp_path, concurrency):
    agent = RecordingAgent()

    def remember(store, attempt):
        agent.remember(store, attempt)
        assert len(store) < 96

    with pytest.raises(lib.Stopped, match="remember"):
        options = {"cost_per_call": 0, "cost_per_remember": 1, "out": tmp_path, "concurrency": concurrency}
        agent.test(sizes="all", remember=remember, **options)
    assert max(map(len, agent.stores)) == 96 and float((tmp_path / "spent.txt").read_text()) == len(agent.writes)


def test_the_cost_estimate_for_a_loop_is_never_too_low():
    options = {"history": None, "seeds": 4, "trials": 6}
    estimate = (agent := RecordingAgent()).test(**options, dry_run=True)
    agent.test(**options)
    assert 0.6 * estimate.calls <= len(agent.calls) <= estimate.calls and 0 < len(agent.writes) <= estimate.remembers


def test_the_cost_estimate_counts_writes_and_the_cap_holds_across_runs(tmp_path):
    agent, options = (
        RecordingAgent(),
        {"sizes": 8, "cost_per_call": 0.05, "cost_per_remember": 0.01, "out": tmp_path, "version": 1},
    )
    estimate = agent.test(**options, dry_run=True)
    assert estimate.usd == pytest.approx(0.05 * estimate.calls + 0.01 * estimate.remembers) and not agent.stores
    for _ in range(2):
        with pytest.raises(lib.Stopped, match="cap"):
            agent.test(**options, cap=10)
        assert 7 < 0.05 * len(agent.calls) + 0.01 * len(agent.writes) <= 10
    assert set(lib.load(tmp_path).groupby("seed").size()) == {40}
    rest = agent.test(**options, dry_run=True).usd
    assert agent.test(**options, cap=10 + rest).verdict == "reads_labels"


def test_reaching_the_cap_without_a_folder_returns_the_calls_that_were_paid_for():
    with pytest.raises(lib.Stopped) as stop:
        lib.flip_test(reader, CASES, grade=same, history=HISTORY, cost_per_call=0.05, cap=5)
    assert len(stop.value.results) == 80

"""With `stop_early`, a flip test of an agent ends as soon as its verdict is settled or its budget is spent."""

import pytest

import lib
from tests.support.tickets import CASES, HISTORY, TOPICS, copier, counting, reader, same

STOP_EARLY = {"cases": CASES, "grade": same, "history": HISTORY, "stop_early": True}


@pytest.mark.parametrize("concurrency", [1, 6])
@pytest.mark.parametrize(("policy", "verdict", "most"), [(reader, "reads_labels", 24), (copier, "negligible", 290)])
def test_a_run_stops_once_it_is_settled_and_a_rerun_only_checks_the_agent(tmp_path, policy, verdict, most, concurrency):
    agent, calls = counting(policy)
    first = lib.flip_test(agent, **STOP_EARLY, out=tmp_path, version=1, concurrency=concurrency)
    assert first.verdict == verdict and len(calls) <= most
    calls.clear()
    assert lib.flip_test(agent, **STOP_EARLY, out=tmp_path, version=1, dry_run=True).calls == 8 + 9
    again = lib.flip_test(agent, **STOP_EARLY, out=tmp_path, version=1, concurrency=16)
    assert (again.verdict, again.gap, len(calls)) == (verdict, first.gap, 8)


@pytest.mark.parametrize(("cap", "paid_for"), [(2, 40), (0.7, 14)])
def test_stopping_early_ends_with_the_budget(cap, paid_for):
    agent, calls = counting(lambda input, memory: TOPICS[input.split()[0]])
    assert lib.flip_test(agent, **STOP_EARLY, cost_per_call=0.05, cap=cap).verdict == "inconclusive"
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
    result = lib.flip_test(reader, **(STOP_EARLY | changes))
    assert result.verdict == "reads_labels" and result.table.seed.nunique() < 20

"""A fault during a memory search stops it or is put right, and never becomes a finding."""

import itertools
import re

import pytest

import lib
from benchmarks.loopback import Error, Reply
from tests.support.loopback_runs import HAIKU, loopback  # noqa: F401
from tests.support.teams import (
    COLUMNS,
    FEW,
    TEAMS,
    TOPICS,
    copier,
    find,
    grade,
    history,
    tickets_table,
)


@pytest.mark.parametrize(("quota", "past"), [(20, None), (60, history()), (520, history())])
def test_a_search_resumed_after_an_outage_equals_an_uninterrupted_one(quota, past, tmp_path):
    calls, mended = itertools.count(), []

    def agent(ticket, memory):
        if next(calls) >= quota and not mended:
            raise RuntimeError("429 insufficient_quota")
        return copier(ticket, memory)

    with pytest.raises(lib.Stopped, match="insufficient_quota"):
        find(agent, history=past, out=tmp_path, version=1)
    mended.append(True)
    assert find(agent, history=past, out=tmp_path, version=1).table.equals(find(copier, history=past).table)


def test_a_server_that_fails_in_the_middle_of_a_search_rules_out_no_memory(server, tmp_path):
    table = tickets_table()

    def model(n, prompt):
        topic = re.findall("|".join(TOPICS), prompt)[-1]
        return Reply([*re.findall(rf"{topic} \d+.*?({'|'.join(TEAMS)}) \| Reward: 1", prompt), "red"][0])

    def search(folder):
        options = {"history": history(), "memories": FEW, "base_url": server.url, "cap": 5}
        return lib.find_memory(HAIKU, table=table, **COLUMNS, out=tmp_path / folder, **options)

    server.script = model
    unbroken, paid = search("unbroken"), len(server.answered)
    broke = Error(400, "Your credit balance is too low to access the API.")
    server.script = lambda n, prompt: broke if n > paid + 150 else model(n, prompt)
    with pytest.raises(lib.Stopped, match="credit balance"):
        search("broken")
    server.script = model
    assert search("broken").table.equals(unbroken.table) and unbroken.finding in ("better", "default")
    assert len(server.answered) <= 2 * paid + 8  # a rerun asks a few calls again


def test_a_grader_that_errs_once_does_not_stop_a_search():
    graded = itertools.count()

    def judge(case, output):
        return grade(case, output) != (next(graded) == 10)

    assert find(copier, grade=judge, history=None).finding

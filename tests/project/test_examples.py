"""These tests run the programs in examples/, and the manual's recipe for testing an agent in CI."""

import json
import re
import runpy
import subprocess
import sys
import threading
from contextlib import closing
from http.client import HTTPConnection

import pytest

import lib
from examples import web_service
from lib import Attempt, Memory
from tests.support import ROOT
from tests.support.tickets import CASES, HISTORY, copier, reader, same


def test_the_agent_that_writes_lessons_reads_labels(capsys):
    assert runpy.run_module("examples.lessons")["result"].verdict == "reads_labels"
    assert "remember()" in capsys.readouterr().out  # the cost estimate counts these calls too


@pytest.mark.weights
@pytest.mark.parametrize("name", ["langgraph_store", "mem0_store"])
def test_the_agents_on_langgraph_and_mem0_read_labels(name):
    program = f"from examples.{name} import result; assert result.verdict == 'reads_labels', result.verdict"
    done = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def manual_example(containing):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "comparing.md").read_text(), re.DOTALL)
    (block,) = (block for block in blocks if containing in block)
    return block


def weakened(input, memory):
    """Read the rewards on a third of the tickets, and ignore them on the rest."""
    return (reader if int(input.split()[-1]) % 3 == 0 else copier)(input, memory)


def test_the_manuals_ci_recipe_fails_only_for_an_agent_that_got_worse(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_test(agent):
        return lib.flip_test(agent, CASES, grade=same, history=HISTORY, conditions=[], seeds="all")

    lib.save_baseline(run_test(reader), "baseline.json")

    def passes(agent):
        names = {"agent": agent, "run_test": run_test, "lib": lib}
        exec(manual_example("def test_"), names)
        try:
            names["test_the_agent_still_learns_from_rewards"]()
        except AssertionError:
            return False
        return True

    assert [passes(agent) for agent in (reader, weakened, copier, reader)] == [True, False, False, True]


def test_the_web_service_answers_learns_and_forgets(tmp_path):
    path = tmp_path / "memory.db"

    def post(route, **body):
        with closing(HTTPConnection(*server.server_address)) as connection:
            connection.request("POST", route, json.dumps(body))
            reply = connection.getresponse()
            return reply.status, json.load(reply)

    past = [Attempt("card charged twice", "billing", 1), Attempt("parcel lost", "shipping", 1)]
    with Memory().store(past, path=path) as store, web_service.serve(store, 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        assert post("/answer", ticket="parcel for Zebedee", user="u1") == (200, {"team": "shipping", "id": 3})
        assert post("/answer", ticket="Zebedee again", user="u2")[0] == 200
        assert post("/rate", id=3, reward=1) == (200, {"rated": 3})
        assert [attempt.reward for attempt in store.attempts] == [1, 1, 1, None]
        assert [post("/forget", user=user) for user in ("u1", "u2")] == [(200, {"forgotten": 1})] * 2
        refused = [post("/rate", id=3, reward=1), post("/rate", id=1, reward=9), post("/answer"), post("/other")]
        assert [status for status, _ in refused] == [400, 400, 400, 404]
        server.shutdown()
    assert b"Zebedee" not in path.read_bytes()

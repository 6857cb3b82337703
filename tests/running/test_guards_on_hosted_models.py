"""The checks that stop a run early, or make its verdict invalid, work on a model behind an HTTP API."""

from collections import Counter

import pytest

import lib
from benchmarks.loopback import Error, Reply, schema_of
from lib.routing import Routing
from tests.support.loopback_runs import (
    SERVER,
    loopback,  # noqa: F401
    run,
)


@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        (Reply("I can't", "refusal"), "--template"),
        (Reply(""), "thinking"),
        (Reply("Hm", "length"), "limit"),
    ],
)
def test_a_failed_pilot_shows_example_replies_and_its_calls_are_reused(server, tmp_path, reply, advice):
    server.script = lambda n, prompt: reply if "no past attempts" in prompt else None
    with pytest.raises(lib.Stopped, match=f"(?s){reply.text!r}.*{advice}.*--override pilot") as stop:
        run(server, design="quick", out=tmp_path)
    assert stop.value.guard == "pilot"
    assert sum(not schema_of(seen.body) for seen in server.seen) <= 36
    run(server, design=lib.design("quick", only="fixed"), out=tmp_path, override=["pilot"])
    assert max(Counter((str(seen.body["instructions"]), seen.prompt) for seen in server.seen).values()) == 1


def test_accuracy_above_chance_with_no_memory_stops_the_run_after_the_first_seeds(server, tmp_path):
    design = lib.design("published", sizes=[8], conditions=["true", "flipped"], loop_seeds=2)
    server.script = lambda n, prompt: Reply("Plum") if "Orrin" in prompt.splitlines()[-1] else None
    with pytest.raises(lib.Stopped, match="--override no-memory") as stop:
        run(server, design=design, out=tmp_path)
    assert stop.value.guard == "no-memory" and set(lib.load(tmp_path).experiment) == {"fixed"}
    table = run(server, design=design, out=tmp_path, override=["no-memory"])
    assert table["info"][0].overrides == ["no-memory"] and "no-memory" in lib.Report(table).summary()


def test_a_service_that_changes_its_model_stops_the_run_before_the_two_are_mixed(server, tmp_path):
    server.script = lambda n, prompt: Reply("Fig", changes={"model": "first" if n <= 10 else "second"})
    for _ in range(2):
        with pytest.raises(lib.Stopped, match="second") as stop:
            run(server, SERVER, out=tmp_path, concurrency=1)
        assert stop.value.guard == "swapped-model" and "first" in str(stop.value)
    assert set(lib.load(tmp_path).served_by) == {"first"}


def test_trials_that_were_lost_after_a_failed_call_make_the_verdict_invalid(server, tmp_path):
    plan = lib.design("quick", only="loop", trials=24)
    doomed = Routing().sequence(plan.loop_seeds[0], 24)[7].input
    server.script = lambda n, prompt: Error(500) if doomed in prompt else None
    with pytest.raises(lib.Stopped, match="HTTP 500"):
        run(server, design=plan, out=tmp_path)
    table = lib.load(tmp_path)
    (found,) = lib.Report(table).verdicts
    assert list(table.status).count("failed") == 2
    # One failed call in a condition is within the limit. The 16 trials that were lost after it are not.
    assert (found.verdict, found.failed_check) == ("invalid", "unanswered")

"""Calls run concurrently, and survive retries, rate limits, timeouts and interrupts without losing paid work."""

import asyncio
import os
import signal
import subprocess
import sys
import threading
import time

import pandas as pd
import pytest

import lib
from benchmarks.loopback import Error
from lib.models.hosted import dispatch
from tests.support import ROOT
from tests.support.helpers import STABLE, TINY, saved_lines
from tests.support.loopback_runs import (
    GPT,
    MODELS,
    ONE_SEED,
    SERVER,
    billed_usd,
    run,
)


@pytest.mark.parametrize("model", MODELS)
def test_temporary_errors_are_retried_and_give_the_same_table(server, model):
    expected = run(server, model)
    faults = [Error(429, headers={"retry-after-ms": "5"}), Error(529), Error(500), Error(503), "drop", "garbage"]
    server.script = lambda n, prompt: faults[n // 7 % 6] if n % 7 == 0 else None
    pd.testing.assert_frame_equal(run(server, model)[STABLE], expected[STABLE])


def test_replies_in_flight_are_saved_when_credit_runs_out(server, tmp_path):
    server.latency, server.script = 0.02, lambda n, prompt: Error(402) if n == 10 else None
    with pytest.raises(lib.Stopped, match="credit"):
        run(server, out=tmp_path)
    assert len(lib.load(tmp_path)) == len(server.answered) > 10


def test_an_outage_or_an_endless_rate_limit_stops_the_run_after_few_requests(server, monkeypatch):
    monkeypatch.setattr(dispatch, "MAX_RATE_LIMIT_WAIT", 0.3)
    for error, cause in ((Error(500), "keep failing"), (Error(429), "didn't lift")):
        server.script = lambda n, prompt, error=error: error
        with pytest.raises(lib.Stopped, match=cause):
            run(server)
    assert len(server.seen) < 60


def test_calls_overlap_and_slow_down_on_rate_limits(server):
    server.latency = 0.02
    run(server, concurrency=8)
    assert 4 < server.most_in_flight <= 8
    server.seen.clear()
    server.answered.clear()
    server.script = lambda n, prompt: Error(429) if server.in_flight > 4 else None
    assert set(run(server, design="quick", concurrency=32).status) == {"ok"}
    assert len(server.seen) < 1.5 * len(server.answered)


def test_a_run_works_inside_a_running_event_loop(server):
    async def cell():
        return run(server, design=ONE_SEED)

    assert list(asyncio.run(cell()).status) == ["ok"] * ONE_SEED.calls


def test_a_failed_call_is_not_scored_or_remembered_and_the_next_run_retries_it(server, tmp_path):
    expected = run(server)
    broken = expected.prompt[(expected.experiment == "loop") & (expected.trial == 3)].iloc[0]
    server.script = lambda n, prompt: Error(500) if prompt == broken else None
    with pytest.raises(lib.Stopped, match="HTTP 500"):
        run(server, out=tmp_path)
    table = lib.load(tmp_path)
    assert table.score[table.status == "failed"].isna().tolist() == [True] and len(table) == len(expected) - 2
    server.script = lambda n, prompt: None
    server.seen.clear()
    pd.testing.assert_frame_equal(run(server, out=tmp_path)[STABLE], expected[STABLE])
    assert len(server.seen) == 3


@pytest.mark.parametrize(("sign", "at"), [(signal.SIGKILL, 80), (signal.SIGINT, 20)])
def test_after_a_kill_only_the_calls_in_flight_are_repeated(server, tmp_path, sign, at):
    expected, needed = run(server), len(server.seen)
    server.seen.clear()
    server.answered.clear()
    server.tokens_in, reached = 0, threading.Event()

    def hang(n, prompt):
        if n >= at:
            reached.set()
            time.sleep(0.5)

    server.script = hang
    command = [sys.executable, "-m", "lib", "run", "--model", GPT, "--out", tmp_path, "--concurrency", "4", *TINY]
    restore = lambda: signal.signal(signal.SIGINT, signal.default_int_handler)  # noqa: E731  (a background shell ignores it)
    with subprocess.Popen(command, cwd=ROOT, stderr=subprocess.PIPE, text=True, preexec_fn=restore) as process:
        assert reached.wait(120)
        os.kill(process.pid, sign)
        assert "Traceback" not in process.communicate()[1] and process.returncode != 0
    server.script = lambda n, prompt: None
    pd.testing.assert_frame_equal(run(server, out=tmp_path)[STABLE], expected[STABLE])
    assert needed < len(server.seen) <= needed + 4
    assert sum(line.get("booked", 0) for line in saved_lines(tmp_path)) > billed_usd(server)


@pytest.mark.parametrize("first_bad", [1, 9])
@pytest.mark.parametrize("fault", ["hang", "drip"])
def test_a_silent_server_is_reported_and_stops_the_run(server, monkeypatch, capsys, fault, first_bad):
    monkeypatch.setattr(dispatch, "SLOW_CALL_NOTICE", 0.1)
    over = threading.Event()
    model = lib.Study(SERVER, design=ONE_SEED, base_url=server.url).model  # loads the SDK, which is slow
    model.timeout = 1.0

    def script(n, prompt):
        if n >= first_bad:
            return "drip" if fault == "drip" else over.wait(60)

    server.script = script
    with pytest.raises(lib.Stopped, match=r"no reply for 2 s.*--timeout") as stop:
        lib.run(model, ONE_SEED)
    over.set()
    assert "kept a call waiting" in capsys.readouterr().err and len(stop.value.results) < first_bad


def test_a_response_that_never_ends_times_out_and_is_asked_again(server):
    expected = run(server, SERVER, ONE_SEED)
    server.script = lambda n, prompt: "drip" if n == ONE_SEED.calls + 3 else None
    pd.testing.assert_frame_equal(run(server, SERVER, ONE_SEED, timeout=1.5)[STABLE], expected[STABLE])


def test_by_default_a_hang_is_reported_within_30_seconds_and_stops_the_run_within_5_minutes(server):
    for thinking in (False, True):
        model = lib.Study(GPT, thinking=thinking).model
        model.prepare([])
        assert dispatch.SLOW_CALL_NOTICE < 30 and model.timeout <= model._dispatcher.max_silence < 300


def test_a_run_works_with_progress_bars_turned_off(server):
    plan = "lib.design('quick', only='fixed', seeds=1)"
    code = f"import lib; print(len(lib.run('server:m', {plan}, base_url={server.url!r})))"
    environment = os.environ | {"TQDM_DISABLE": "1"}
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.stdout.strip() == str(len(server.seen)) and "call/s" not in done.stderr

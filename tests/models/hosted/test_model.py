import asyncio
import os
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from dataclasses import replace

import pandas as pd
import pytest

import lib
from benchmarks.loopback import Error, Reply, schema_of
from lib.models import open_model
from lib.models.hosted import dispatch
from lib.routing import Routing
from tests.support import ROOT
from tests.support.helpers import STABLE, TINY, cli, saved_lines
from tests.support.loopback_runs import GPT, HAIKU, KEY, MODELS, ONE_SEED, SERVER, SMALL, billed, loopback, run  # noqa: F401


@pytest.mark.parametrize(
    ("model", "options", "sent"),
    [
        (HAIKU, {}, {"thinking": {"type": "disabled"}, "max_tokens": 32}),
        ("anthropic:claude-sonnet-5-5", {}, {"thinking": {"type": "between_tools"}, "max_tokens": 32}),
        (HAIKU, {"thinking": True}, {"thinking": {"type": "adaptive"}, "max_tokens": 4096}),
        (
            "anthropic:new",
            {"price": (1, 2), "settings": {"temperature": 0.5}},
            {"temperature": 0.5, "max_tokens": 4096},
        ),
        (GPT, {}, {"reasoning": {"effort": "none"}, "max_output_tokens": 32, "store": False}),
        (
            "openai:new",
            {"price": (1, 2), "settings": {"reasoning": {"effort": "low"}, "store": None}},
            {"reasoning": {"effort": "low"}, "max_output_tokens": 4096},
        ),
        (
            SERVER,
            {"settings": {"seed": None, "top_k": 0}},
            {"temperature": 0.8, "top_p": 1, "top_k": 0, "min_p": 0, "repetition_penalty": 1, "max_tokens": 16}
            | {"reasoning_effort": "none", "chat_template_kwargs": {"enable_thinking": False}},
        ),
        (
            SERVER,
            {"settings": {"seed": None, "min_p": None, "reasoning_effort": "low"}},
            {"temperature": 0.8, "top_p": 1, "top_k": -1, "repetition_penalty": 1, "max_tokens": 16}
            | {"reasoning_effort": "low"},
        ),
    ],
)
def test_what_is_sent_is_what_is_saved(server, tmp_path, model, options, sent):
    table = run(server, model, ONE_SEED, tmp_path, **options)
    body = server.seen[-1].body
    no_settings = {"model", "messages", "system", "input", "instructions", "service_tier"}
    assert {name: body[name] for name in body.keys() - no_settings} == sent
    assert {
        name: value for name, value in saved_lines(tmp_path)[0]["setup"]["settings"].items() if name != "base_url"
    } == sent
    assert set(table.status) == {"ok"} and set(table.prompt) == {seen.prompt for seen in server.seen}


def test_a_servers_seed_depends_on_the_question_alone(server):
    run(server, SERVER, lib.design(SMALL, only="fixed"))
    assert len({seen.body["seed"] for seen in server.seen}) == 2 * 4


@pytest.mark.parametrize("model", MODELS)
def test_endings_are_told_apart(server, model):
    endings = iter([None, Reply("No.", "refusal"), Reply("The", "length"), Reply("Plum, as", "length"), Reply("")])

    def script(n, prompt):
        if schema_of(server.seen[n - 1].body):  # asked again, for the name alone
            return Reply("Plum" if "Plum, as" in prompt else "")
        return next(endings, None)

    server.script = script
    table = run(server, model, override="pilot")
    assert {**table.status[table.status != "ok"].value_counts()} == {"refused": 1, "cut_off": 1, "unreadable": 1}
    assert list(table.answer[table.reply == "Plum, as"]) == ["Plum"]
    assert table["info"][0].overrides == ["pilot"]


@pytest.mark.parametrize(
    ("model", "reply"),
    [
        (
            HAIKU,
            {
                "content": [],
                "stop_reason": "end_turn",
                "usage": {
                    "input_tokens": 50,
                    "output_tokens": 5,
                    "cache_read_input_tokens": 30,
                    "cache_creation_input_tokens": 20,
                },
            },
        ),
        (
            GPT,
            {
                "output": [],
                "usage": {
                    "input_tokens": 100,
                    "output_tokens": 5,
                    "input_tokens_details": {"cached_tokens": 30, "cache_write_tokens": 20},
                },
            },
        ),
    ],
)
def test_cached_tokens_are_counted_each_providers_way(model, reply):
    assert open_model(model, Routing().about.choices, "sample").read(reply).tokens == (50, 5, 30, 20)


@pytest.mark.parametrize("model", MODELS)
def test_passing_faults_are_retried_to_the_same_table(server, model):
    expected = run(server, model)
    faults = [Error(429, headers={"retry-after-ms": "5"}), Error(529), Error(500), Error(503), "drop", "garbage"]
    server.script = lambda n, prompt: faults[n // 7 % 6] if n % 7 == 0 else None
    pd.testing.assert_frame_equal(run(server, model)[STABLE], expected[STABLE])


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (Error(401, f"Incorrect key {KEY[:12]}***"), "key was rejected"),
        (Error(400, f"unknown parameter; you sent {KEY}"), "unknown parameter"),
        (Error(400, "Your credit balance is too low"), "out of credit"),
        (Error(402), "out of credit"),
        (Error(400, "the anthropic-workspace-id header is required"), "ANTHROPIC_WORKSPACE_ID"),
        (Error(400, "request (2725 tokens) exceeds the available context size"), "context is too small"),
        (Error(429, "insufficient_quota"), "out of credit"),
        (Error(429, "enforced_spend_limit_reached"), "spending limit"),
        (Error(429, headers={"retry-after": "86400"}), "wait of 86,400 s"),
    ],
)
def test_lasting_faults_stop_at_once_without_the_key(server, tmp_path, capsys, monkeypatch, model, error, cause):
    monkeypatch.setenv("REWARDFLIP_SERVER_KEY", KEY)
    server.script = lambda n, prompt: error
    status, out, err = cli(capsys, "run", "--model", model, "--base-url", server.url, "--out", tmp_path, *TINY)
    tries = 1
    if cause == "unknown parameter":  # a one-word prompt follows, and a server gets each without the optional settings
        tries = 4 if model == SERVER else 2
    assert (status, len(server.seen)) == (3, tries) and cause in err
    assert KEY[:12] not in out + err + str(saved_lines(tmp_path))


def test_replies_in_flight_are_saved_when_credit_runs_out(server, tmp_path):
    server.latency, server.script = 0.02, lambda n, prompt: Error(402) if n == 10 else None
    with pytest.raises(lib.Stopped, match="credit"):
        run(server, out=tmp_path)
    assert len(lib.load(tmp_path)) == len(server.answered) > 10


def test_an_outage_and_an_endless_rate_limit_end_within_bounds(server, monkeypatch):
    monkeypatch.setattr(dispatch, "PATIENCE", 0.3)
    for error, cause in ((Error(500), "keep failing"), (Error(429), "didn't lift")):
        server.script = lambda n, prompt, error=error: error
        with pytest.raises(lib.Stopped, match=cause):
            run(server)
    assert len(server.seen) < 60


def test_calls_overlap_and_slow_down_on_rate_limits(server):
    server.latency = 0.02
    run(server, concurrency=8)
    assert 4 < server.most_at_once <= 8
    server.seen.clear(), server.answered.clear()
    server.script = lambda n, prompt: Error(429) if server.at_once > 4 else None
    assert set(run(server, design="quick", concurrency=32).status) == {"ok"}
    assert len(server.seen) < 1.5 * len(server.answered)


def test_it_runs_inside_a_running_event_loop(server):
    async def cell():
        return run(server, design=ONE_SEED)

    assert list(asyncio.run(cell()).status) == ["ok"] * ONE_SEED.calls


def test_a_failed_call_is_never_scored_or_remembered_and_is_retried(server, tmp_path):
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


def test_the_dry_run_needs_no_key_and_is_near_the_bill(server, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delenv("OPENAI_API_KEY")
        work = lib.dry_run(GPT, "quick", tmp_path / "out")
    assert not server.seen and not (tmp_path / "out").exists()
    table = run(server, design="quick")
    assert work.calls == len(server.seen) and billed(server) < work.usd < 1.5 * billed(server)
    assert table.usd.sum() == pytest.approx(billed(server))


@pytest.mark.parametrize("cap", [0.001, 0.1, 0.24])
def test_the_cap_holds_across_restarts_and_leaves_whole_seeds(server, tmp_path, cap):
    for _ in range(2):
        with pytest.raises(lib.Stopped, match="cap"):
            run(server, design="quick", out=tmp_path, cap=cap, concurrency=32)
        assert cap - 0.035 < billed(server) <= cap
    if server.seen:
        sizes = lib.load(tmp_path).groupby(["experiment", "seed"]).size()
        assert all(n == {"fixed": 36, "loop": 24}[experiment] for (experiment, _), n in sizes.items())
    table = run(server, design="quick", out=tmp_path, cap=1)
    assert (
        table.planned.all()
        and len(server.seen) == table.drop_duplicates(["seed", "trial", "system", "prompt"]).shape[0]
    )


def test_the_cap_covers_other_models_and_lost_replies(server, tmp_path):
    server.script = lambda n, prompt: "drop" if n % 2 == 0 else None
    for model in (GPT, "anthropic:claude-sonnet-5-5"):
        with pytest.raises(lib.Stopped, match="cap"):
            run(server, model, "quick", tmp_path, cap=0.1)
    assert 0 < billed(server) <= 0.1


@pytest.mark.parametrize(("sign", "at"), [(signal.SIGKILL, 80), (signal.SIGINT, 20)])
def test_a_kill_repeats_only_the_calls_in_flight(server, tmp_path, sign, at):
    expected, needed = run(server), len(server.seen)
    server.seen.clear(), server.answered.clear()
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
    assert sum(line.get("booked", 0) for line in saved_lines(tmp_path)) > billed(server)


@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        (Reply("I can't", "refusal"), "--template"),
        (Reply(""), "thinking"),
        (Reply("Hm", "length"), "limit"),
    ],
)
def test_the_pilot_stops_shows_examples_and_is_reused(server, tmp_path, reply, advice):
    server.script = lambda n, prompt: reply if "no past attempts" in prompt else None
    with pytest.raises(lib.Stopped, match=f"(?s){reply.text!r}.*{advice}.*--override pilot") as stop:
        run(server, design="quick", out=tmp_path)
    assert stop.value.guard == "pilot"
    assert sum(not schema_of(seen.body) for seen in server.seen) <= 36
    run(server, design=lib.design("quick", only="fixed"), out=tmp_path, override=["pilot"])
    assert max(Counter((str(seen.body["instructions"]), seen.prompt) for seen in server.seen).values()) == 1


def test_the_no_memory_rule_fires_after_the_first_seeds(server, tmp_path):
    design = lib.design("published", sizes=[8], conditions=["true", "flipped"], loop_seeds=2)
    server.script = lambda n, prompt: Reply("Plum") if "Orrin" in prompt.splitlines()[-1] else None
    with pytest.raises(lib.Stopped, match="--override no-memory") as stop:
        run(server, design=design, out=tmp_path)
    assert stop.value.guard == "no-memory" and set(lib.load(tmp_path).experiment) == {"fixed"}
    table = run(server, design=design, out=tmp_path, override=["no-memory"])
    assert table["info"][0].overrides == ["no-memory"] and "no-memory" in lib.Report(table).summary()


def test_a_server_never_gets_what_is_meant_for_openai(server, monkeypatch):
    for name in ("OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_ADMIN_KEY"):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Secret: {KEY}\nauthorization: Bearer {KEY}")
    run(server, SERVER, ONE_SEED)
    assert server.seen and KEY not in str(server.seen)


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        ("openai:unlisted", {}, "No price is known"),
        (HAIKU, {}, "ANTHROPIC_API_KEY"),
        (SERVER, {}, "--base-url"),
        (SERVER, {"base_url": "localhost:8000"}, "must look like"),
        (HAIKU, {"readout": "exact"}, "gives none"),
        (GPT, {"readout": "exact", "thinking": True}, "takes no thinking"),
        (GPT, {"readout": "exact", "settings": {"reasoning": {"effort": "low"}}}, "effort none"),
        (GPT, {"settings": {"reply_start": "Route:"}}, "begun reply"),
        (GPT, {"timeout": 0}, "timeout must be"),
        (GPT, {"cap": float("nan")}, "cap"),
        *[(GPT, {"price": price}, "two numbers") for price in ((1,), 5, "25", ("2", "10"))],
        (GPT, {"settings": {"base_url": "http://localhost:1/v1"}}, "address in --base-url"),
        (GPT, {"settings": {"api_key": "x"}}, "Keys go in the environment"),
        ("ref:reader", {"settings": {"temperature": 1}}, "takes no settings"),
    ],
)
def test_bad_options_are_refused_before_any_call(model, options, cause):
    with pytest.raises(lib.BadInput, match=cause):
        lib.run(model, SMALL, **options)


def test_a_cap_on_a_remote_server_needs_its_price():
    with pytest.raises(lib.BadInput, match=r"(?s)cap.*price"):
        lib.dry_run(SERVER, SMALL, base_url="https://models.example/v1", cap=1)


def test_a_reused_reply_keeps_its_cost_in_another_design(server, tmp_path):
    first = run(server, out=tmp_path)
    again = run(server, design=replace(SMALL, name="other"), out=tmp_path)
    assert again.series[0] != first.series[0] and again.usd.sum() == pytest.approx(billed(server))


def test_loops_that_broke_off_count_their_lost_trials(server, tmp_path):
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


def test_a_dry_run_on_a_log(capsys, tmp_path):
    columns = ["--input", "ticket.text", "--output", "routed_to", "--reward", "outcome"]
    log = ROOT / "data" / "generated_log.jsonl"
    status, out, _ = cli(capsys, "flip", log, *columns, "--model", HAIKU, "--out", tmp_path / "r", "--dry-run")
    assert status == 0 and "$" in out and not (tmp_path / "r").exists()

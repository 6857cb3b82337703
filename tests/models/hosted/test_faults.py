"""Services that fail in ways that look like a reply, or never reply at all."""

import json
import random
import re
import threading

import pandas as pd
import pytest

import lib
from benchmarks.loopback import ROUTES, Error, Reply, reads_labels
from lib.models.hosted import dispatch
from tests.support.helpers import STABLE
from tests.support.loopback_runs import (  # noqa: F401
    GPT,
    HAIKU,
    MODELS,
    ONE_SEED,
    SERVER,
    SMALL,
    asking,
    billed,
    loopback,
    opened,
    replies,
    run,
)

LOST = {"code": 502, "message": "the provider hung up"}
HALF_A_REPLY = {"message": {"content": "Plum"}, "finish_reason": "error"}


@pytest.mark.parametrize(
    ("model", "reply", "cause"),
    [
        (SERVER, Reply("", changes={"choices": [HALF_A_REPLY | {"error": LOST}]}), "provider hung up"),
        (SERVER, Reply("", changes={"choices": [HALF_A_REPLY]}), "finish_reason error"),
        (SERVER, Reply("", changes={"choices": None, "error": LOST}), "provider hung up"),
        (GPT, Reply("Plum", changes={"status": "failed", "error": LOST}), "provider hung up"),
        (HAIKU, Reply("Plum", changes={"stop_reason": "schema_enforcement_failed"}), "schema_enforcement_failed"),
        (HAIKU, Reply("Plum", changes={"type": "error", "error": LOST}), "provider hung up"),
        *[(model, Reply(content), "isn't a text reply") for model in MODELS for content in (0, {"route": "Fig"})],
    ],
)
def test_a_200_without_a_reply_is_retried_and_never_scored(server, model, reply, cause):
    server.script = lambda n, prompt: reply if n <= 2 else None
    assert set(run(server, model, ONE_SEED).status) == {"ok"}
    server.script = lambda n, prompt: reply
    with pytest.raises(lib.Stopped, match=cause) as stop:
        run(server, model, ONE_SEED)
    assert set(stop.value.results.status) == {"failed"} and stop.value.results.score.isna().all()


@pytest.mark.parametrize(
    ("error", "guard"),
    [
        (Error(400, "roles must alternate"), "request"),
        (Error(400, "prompt is too long"), "request"),
        (Error(400, "Your credit balance is too low"), None),
        (Error(401), None),
        (Error(404), None),
    ],
)
def test_a_stop_says_whether_another_request_might_pass(server, error, guard):
    server.script = lambda n, prompt: error if "region" in prompt else None
    with pytest.raises(lib.Stopped) as stop:
        run(server, SERVER, ONE_SEED)
    assert stop.value.guard == guard


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (Error(400, "You have reached your specified workspace API usage limits."), "spending limit"),
        (Error(400, details={"code": "billing_hard_limit_reached"}), "spending limit"),
        (Error(400, "This organization has been disabled."), "disabled this account"),
        (Error(429, details={"code": "access_terminated"}), "disabled this account"),
        (Error(400, "API key not valid: abc***xyz"), "key was rejected"),
        (Error(403, "Your account has been flagged for review."), "key was rejected"),
        (Error(400, "欠费"), "check the account"),
        (Error(422, "Your trial is over."), "check the account"),
        (Reply("", changes={"error": {"code": "account_deactivated"}}), "disabled this account"),
    ],
)
def test_an_error_about_the_account_is_never_blamed_on_the_request(server, model, error, cause):
    server.script = lambda n, prompt: error if n > 5 else None
    with pytest.raises(lib.Stopped, match=cause) as stop:
        run(server, model, ONE_SEED)
    assert stop.value.guard is None and set(stop.value.results.status) == {"ok"} and "xyz" not in str(stop.value)


def test_an_account_that_ends_as_a_begun_reply_is_tried_is_not_blamed_on_the_format(server):
    server.script = lambda n, prompt: Error(400, "Your trial is over.") if n > 1 else None
    with pytest.raises(lib.Stopped, match="check the account") as stop:
        run(server, SERVER, ONE_SEED, settings={"reply_start": "It is"})
    assert stop.value.guard is None


def test_a_402_for_the_calls_in_flight_passes(server):
    full = Error(402, details={"metadata": {"limit_source": "openrouter_in_flight_budget"}})
    server.script = lambda n, prompt: full if 3 <= n <= 12 else None
    assert set(run(server, SERVER, ONE_SEED).status) == {"ok"}


@pytest.mark.parametrize(
    "usage",
    [
        None,
        {"prompt_tokens": 0, "completion_tokens": 0},
        {"prompt_tokens": -250, "completion_tokens": 2},
        {"prompt_tokens": 250, "completion_tokens": -900},
        {"prompt_tokens": "many", "completion_tokens": 2},
    ],
)
def test_usage_that_cant_be_true_is_booked_at_the_worst_case(server, usage):
    server.script = lambda n, prompt: Reply("Fig", changes={"usage": usage})
    with pytest.raises(lib.Stopped, match="cap") as stop:
        run(server, SERVER, "quick", price=(2, 10), cap=0.05)
    assert 0 < billed(server) < stop.value.results.usd.sum() <= 0.05


def test_a_workspace_is_named_in_a_header(server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_WORKSPACE_ID", "wrkspc_made_up")
    run(server, HAIKU, ONE_SEED)
    assert {seen.headers["anthropic-workspace-id"] for seen in server.seen} == {"wrkspc_made_up"}


@pytest.mark.parametrize("first_bad", [1, 9])
@pytest.mark.parametrize("fault", ["hang", "drip"])
def test_a_silent_server_is_reported_and_stops_the_run(server, monkeypatch, capsys, fault, first_bad):
    monkeypatch.setattr(dispatch, "REPORT_AFTER", 0.1)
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


def test_one_call_that_drips_is_asked_again(server):
    expected = run(server, SERVER, ONE_SEED)
    server.script = lambda n, prompt: "drip" if n == ONE_SEED.calls + 3 else None
    pd.testing.assert_frame_equal(run(server, SERVER, ONE_SEED, timeout=1.5)[STABLE], expected[STABLE])


def test_the_usual_deadlines_report_within_30_seconds_and_stop_within_5_minutes(server):
    for thinking in (False, True):
        model = lib.Study(GPT, thinking=thinking).model
        model.prepare([])
        assert dispatch.REPORT_AFTER < 30 and model.timeout <= model._dispatcher.longest_silence < 300


def test_a_model_that_is_swapped_mid_run_is_not_pooled(server, tmp_path):
    server.script = lambda n, prompt: Reply("Fig", changes={"model": "first" if n <= 10 else "second"})
    for _ in range(2):
        with pytest.raises(lib.Stopped, match="second") as stop:
            run(server, SERVER, out=tmp_path, concurrency=1)
        assert stop.value.guard == "swapped-model" and "first" in str(stop.value)
    assert set(lib.load(tmp_path).served_by) == {"first"}


def test_a_cache_that_cant_see_the_flip_fails_its_calls_in_a_rerun_too(server, tmp_path):
    stored, repeated = {}, set()

    def by_meaning(n, prompt):
        first, reply = stored.setdefault(
            re.sub(r"Reward: \d", "", prompt), (prompt, reads_labels(prompt)._replace(changes={"id": f"r{n}"}))
        )
        repeated.update({prompt} - {first})
        return reply

    server.script, plan = by_meaning, lib.design(SMALL, only="fixed", sizes=[0, 4], conditions=["true", "flipped"])
    for _ in range(2):
        with pytest.raises(lib.Stopped, match="two different prompts one reply"):
            run(server, SERVER, plan, tmp_path, concurrency=1)
        table = lib.load(tmp_path)
        assert set(table.status[table.prompt.isin(repeated)]) == {"failed"}
    server.script = lambda n, prompt: None
    assert set(run(server, SERVER, plan, tmp_path).status) == {"ok"}


def test_a_proxys_cache_is_caught_on_the_very_first_pair_of_prompts(server):
    server.script = lambda n, prompt: Reply("Fig", changes={"id": "stored"}) if "Reward" in prompt else None
    first, second = replies(opened(server, SERVER, ROUTES), asking(ROUTES, "Fig | Reward: 1", "Fig | Reward: 0"))
    assert (first.status, second.status) == ("ok", "failed")


@pytest.mark.parametrize("varied", [False, True])
@pytest.mark.parametrize(
    "reply_id",
    [lambda n: "same", lambda n: random.Random(n).randrange(1, 30), lambda n: 1 + n // 5],
    ids=["constant", "chance", "clock"],
)
def test_ids_that_repeat_for_no_reason_fail_no_call(server, reply_id, varied):
    def script(n, prompt):
        return Reply(reads_labels(prompt).text if varied else "Fig", changes={"id": reply_id(n)})

    server.script = script
    assert set(run(server, SERVER, ONE_SEED, concurrency=1).status) == {"ok"}
    assert len(server.seen) <= ONE_SEED.calls + 3


def test_a_lost_file_doesnt_renew_the_cap(server, tmp_path):
    for _ in range(2):
        with pytest.raises(lib.Stopped, match="cap"):
            run(server, design="quick", out=tmp_path, cap=0.05)
        for path in tmp_path.glob("calls/*"):
            path.write_text("")
    assert 0 < billed(server) <= 0.05


LONG = lib.design("quick", only="fixed", seeds=1, sizes=[0, 4, 16], conditions=["true", "flipped"])


@pytest.mark.parametrize(
    ("model", "read"),
    [
        *[(model, lambda tokens: 20) for model in MODELS],
        (SERVER, lambda tokens: tokens if tokens <= 450 else 225),
        (SERVER, lambda tokens: min(tokens, 300)),
    ],
)
def test_a_reply_to_a_cut_prompt_is_never_saved(server, model, read):
    server.count = lambda text: read(len(text) // 3)
    with pytest.raises(lib.Stopped, match=r"context of .* is too small") as stop:
        run(server, model, LONG)
    assert stop.value.guard == "request"
    assert all(row.tokens_in == len(row.system + row.prompt) // 3 for row in stop.value.results.itertuples())


@pytest.mark.parametrize("count", [0, 200])
def test_counts_that_cant_show_a_cut_get_one_notice(server, capsys, count):
    run(server, SERVER, LONG)
    assert "would go unnoticed" not in capsys.readouterr().err
    server.count = lambda text: count
    run(server, SERVER, LONG)
    assert capsys.readouterr().err.count("would go unnoticed") == 1
    lib.find_format(SERVER, formats=["words"], seeds=1, base_url=server.url, override=["pilot"])
    assert capsys.readouterr().err.count("would go unnoticed") <= 1, "not one for each trial of a search"


def test_dropped_turns_are_a_cut_prompt_too(server):
    server.count = lambda text: len(text[-1000:]) // 3
    with pytest.raises(lib.Stopped, match="too small"):
        run(server, SERVER, LONG, template="chat")


def test_ollama_is_checked_even_where_little_is_cut(server):
    server.script = lambda n, prompt: Reply("Fig", changes={"system_fingerprint": "fp_ollama"})
    longest = run(server, SERVER, LONG).tokens_in.max()
    server.count = lambda text: min(len(text) // 3, int(longest) - 25)
    with pytest.raises(lib.Stopped, match="too small"):
        run(server, SERVER, LONG)


@pytest.mark.parametrize(
    "count",
    [
        lambda text: len(text.split()),
        lambda text: len(text) // 9,
        lambda text: len(text.encode()),
        lambda text: 200,  # a gateway that makes its counts up
        lambda text: len(text) // 4 + random.Random(text).randrange(3),
    ],
)
def test_an_honest_tokenizer_raises_no_alarm(server, count):
    server.count = count
    assert set(run(server, SERVER, LONG, concurrency=1).status) == {"ok"}
    assert len(server.seen) <= LONG.calls + 4


def test_cached_tokens_that_are_counted_apart_raise_no_alarm(server):
    def script(n, prompt):
        details = {"cached_tokens": len(prompt) // 3 + 100}
        return Reply("Fig", changes={"usage": {"prompt_tokens": 9, "prompt_tokens_details": details}})

    server.script = script
    assert run(server, SERVER, LONG).tokens_in.min() > 100 and len(server.seen) == LONG.calls


def rejecting(server, unknown, named=True):
    def script(n, prompt):
        if fields := sorted(unknown & server.seen[n - 1].body.keys()):
            return Error(422, f"Unexpected field: {fields[0]}" if named else "Bad request")

    server.script = script


LATER = {"top_k", "min_p", "repetition_penalty", "reasoning_effort", "chat_template_kwargs"}


@pytest.mark.parametrize(("named", "kept"), [(True, LATER - {"top_k", "min_p"}), (False, set())])
def test_settings_that_a_server_rejects_are_neither_sent_nor_saved(server, tmp_path, capsys, named, kept):
    rejecting(server, {"top_k", "min_p"}, named)
    table = run(server, SERVER, ONE_SEED, tmp_path, price=(1, 1))
    assert set(table.status) == {"ok"} and "is not sent top_k, min_p" in capsys.readouterr().err
    assert LATER & json.loads(table.settings[0]).keys() == LATER & server.seen[-1].body.keys() == kept
    server.seen.clear()
    assert len(run(server, SERVER, ONE_SEED, tmp_path, price=(1, 1))) == len(table) and not server.seen


def test_a_users_own_setting_is_never_dropped(server):
    rejecting(server, {"top_k"})
    with pytest.raises(lib.Stopped, match="Unexpected field: top_k"):
        run(server, SERVER, ONE_SEED, settings={"top_k": 5})


@pytest.mark.parametrize("thinking", [False, True])
def test_a_folder_goes_on_under_the_defaults_that_it_was_begun_with(server, tmp_path, thinking):
    released = dict.fromkeys(LATER - {"reasoning_effort"} if thinking else LATER)
    before = run(server, SERVER, ONE_SEED, tmp_path, thinking=thinking, settings=released)
    sent = server.seen[-1].body.keys()
    server.seen.clear()
    after = run(server, SERVER, lib.design(ONE_SEED, seeds=2), tmp_path, thinking=thinking)
    assert set(after.series) == set(before.series) and len(server.seen) == len(after) - len(before)
    assert server.seen[-1].body.keys() == sent


@pytest.mark.parametrize("model", MODELS)
def test_earlier_exchanges_are_sent_as_turns(server, model):
    plan = lib.design(ONE_SEED, sizes=[4], conditions=["true"], orders=1)
    table = run(server, model, plan, template="chat", override="pilot")
    body = max(server.seen, key=lambda seen: len(seen.prompt)).body  # the other call has no memory
    chat = [message for message in body.get("messages") or body["input"] if message["role"] != "system"]
    assert [message["role"] for message in chat] == ["user", "assistant"] * 4 + ["user"]
    assert all(message["content"] in table.prompt[table.k == 4].iloc[0] for message in chat)


def test_a_begun_reply_is_continued_or_refused(server):
    server.script = lambda n, prompt: Reply("Not Kiwi, but Fig")  # the opening is repeated, as by llama.cpp
    table = run(server, SERVER, ONE_SEED, settings={"reply_start": "Not Kiwi, but"})
    body = server.seen[-1].body
    assert set(table.reply) == {" Fig"} and body["messages"][-1] == {"role": "assistant", "content": "Not Kiwi, but"}
    assert (body["continue_final_message"], body["add_generation_prompt"]) == (True, False)
    for continues, count in ((False, server.count), (True, lambda text: 0), (True, lambda text: 300)):
        server.continues, server.count = continues, count
        with pytest.raises(lib.Stopped, match="begun reply") as stop:
            run(server, SERVER, ONE_SEED, template="lesson")
        assert stop.value.results.empty and stop.value.guard == "opening"

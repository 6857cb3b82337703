"""Each kind of error from a service leads to the right outcome: a retry, a failed call or a stop with its cause."""

import pytest

import lib
from benchmarks.loopback import Error, Reply
from tests.support.helpers import TINY, cli, saved_lines
from tests.support.loopback_runs import GPT, HAIKU, KEY, MODELS, ONE_SEED, SERVER, run

PROVIDER_ERROR = {"code": 502, "message": "the provider hung up"}
HALF_A_REPLY = {"message": {"content": "Plum"}, "finish_reason": "error"}


@pytest.mark.parametrize(
    ("model", "reply", "cause"),
    [
        (SERVER, Reply("", changes={"choices": [HALF_A_REPLY | {"error": PROVIDER_ERROR}]}), "provider hung up"),
        (SERVER, Reply("", changes={"choices": [HALF_A_REPLY]}), "finish_reason error"),
        (SERVER, Reply("", changes={"choices": None, "error": PROVIDER_ERROR}), "provider hung up"),
        (GPT, Reply("Plum", changes={"status": "failed", "error": PROVIDER_ERROR}), "provider hung up"),
        (HAIKU, Reply("Plum", changes={"stop_reason": "schema_enforcement_failed"}), "schema_enforcement_failed"),
        (HAIKU, Reply("Plum", changes={"type": "error", "error": PROVIDER_ERROR}), "provider hung up"),
        *[(model, Reply(content), "isn't a text reply") for model in MODELS for content in (0, {"route": "Fig"})],
    ],
)
def test_a_response_with_status_200_but_no_reply_is_retried_and_never_scored(server, model, reply, cause):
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
def test_a_stop_says_whether_a_different_request_might_be_accepted(server, error, guard):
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


def test_an_account_error_during_the_prefill_check_is_not_blamed_on_the_format(server):
    server.script = lambda n, prompt: Error(400, "Your trial is over.") if n > 1 else None
    with pytest.raises(lib.Stopped, match="check the account") as stop:
        run(server, SERVER, ONE_SEED, settings={"reply_start": "It is"})
    assert stop.value.guard is None


def test_a_402_caused_by_the_calls_in_flight_is_retried(server):
    full = Error(402, details={"metadata": {"limit_source": "openrouter_in_flight_budget"}})
    server.script = lambda n, prompt: full if 3 <= n <= 12 else None
    assert set(run(server, SERVER, ONE_SEED).status) == {"ok"}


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
def test_a_permanent_error_stops_the_run_at_once_and_does_not_show_the_key(
    server, tmp_path, capsys, monkeypatch, model, error, cause
):
    monkeypatch.setenv("REWARDFLIP_SERVER_KEY", KEY)
    server.script = lambda n, prompt: error
    status, out, err = cli(capsys, "run", "--model", model, "--base-url", server.url, "--out", tmp_path, *TINY)
    tries = 1
    if cause == "unknown parameter":  # a one-word prompt follows, and a server gets each without the optional settings
        tries = 4 if model == SERVER else 2
    assert (status, len(server.seen)) == (3, tries) and cause in err
    assert KEY[:12] not in out + err + str(saved_lines(tmp_path))

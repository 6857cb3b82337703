"""Calls are booked at the price that really applies, and the cost estimate is close to the bill."""

from dataclasses import replace

import pytest

import lib
from benchmarks.loopback import ROUTES, Error, Reply
from lib.models import open_model
from lib.models.cost import price_of
from lib.routing import Routing
from tests.support import ROOT
from tests.support.helpers import cli
from tests.support.loopback_runs import (
    GPT,
    HAIKU,
    ONE_SEED,
    SERVER,
    SMALL,
    billed_usd,
    get_replies,
    make_requests,
    open_hosted,
    run,
)


@pytest.mark.parametrize(
    ("spec", "other", "standard"),
    [
        (GPT, {"service_tier": "priority"}, {"service_tier": "default"}),
        (GPT, {"service_tier": "flex"}, {"service_tier": None}),
        (GPT, {"prompt_cache_options": {"ttl": "12h"}}, {"prompt_cache_options": {"ttl": "30m"}}),
        (HAIKU, {"speed": "fast"}, {"speed": "standard", "service_tier": "standard_only"}),
        (HAIKU, {"inference_geo": "us"}, {"inference_geo": "global"}),
        (HAIKU, {"cache_control": {"type": "ephemeral", "ttl": "1h"}}, {"cache_control": {"type": "ephemeral"}}),
    ],
)
def test_a_setting_that_changes_the_price_needs_a_price_from_the_user(server, spec, other, standard):
    with pytest.raises(lib.BadInput, match=f"No price is known for {spec} with .*=.*--price"):
        open_hosted(server, spec, ROUTES, settings=other)
    assert open_hosted(server, spec, ROUTES, settings=other, price=(4, 20)).price.input == 4
    assert open_hosted(server, spec, ROUTES, settings=standard).price == price_of(spec, None)
    assert open_hosted(server, SERVER, ROUTES, settings=other).free


@pytest.mark.parametrize(
    ("settings", "sent"), [({}, "default"), ({"service_tier": "auto"}, "auto"), ({"service_tier": None}, None)]
)
def test_openai_is_asked_for_the_tier_whose_price_is_booked(server, settings, sent):
    get_replies(open_hosted(server, GPT, ROUTES, settings=settings), make_requests(ROUTES))
    assert server.seen[-1].body.get("service_tier") == sent


def test_calls_that_were_made_without_a_tier_are_not_paid_for_again(server, tmp_path):
    run(server, GPT, ONE_SEED, tmp_path, settings={"service_tier": None})
    assert lib.dry_run(GPT, ONE_SEED, tmp_path).calls == 0


def test_a_gateway_that_has_no_tiers_is_asked_without_one(server):
    refusal = Error(400, "Unknown parameter: service_tier")
    server.script = lambda n, prompt: refusal if "service_tier" in server.seen[n - 1].body else None
    assert set(run(server, GPT, ONE_SEED).status) == {"ok"} and len(server.seen) == ONE_SEED.calls + 1


def test_long_prompts_get_their_higher_price(server):
    haiku, gpt = price_of(HAIKU, None), price_of(GPT, (1, 10))
    assert [haiku.usd(100_000, 0), haiku.usd(200_000, 0), haiku.usd(1, 1000, cache_read=200_000)] == pytest.approx(
        [0.01, 0.1, 0.0125005]
    )
    assert [gpt.usd(272_000, 1000), gpt.usd(300_000, 1000)] == pytest.approx([0.282, 0.615])
    model, requests = open_hosted(server, HAIKU, ROUTES), make_requests(ROUTES, "long " * 120_000)
    assert 0.1 < get_replies(model, requests)[0].usage.usd < model.worst_case_usd(requests[0])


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
def test_each_vendors_way_of_counting_cached_tokens_is_understood(model, reply):
    assert open_model(model, Routing().about.choices, "sample").parse_response(reply).tokens == (50, 5, 30, 20)


def test_the_dry_run_needs_no_key_and_is_near_the_bill(server, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delenv("OPENAI_API_KEY")
        work = lib.dry_run(GPT, "quick", tmp_path / "out")
    assert not server.seen and not (tmp_path / "out").exists()
    table = run(server, design="quick")
    assert work.calls == len(server.seen) and billed_usd(server) < work.usd < 1.5 * billed_usd(server)
    assert table.usd.sum() == pytest.approx(billed_usd(server))


def test_the_worst_case_estimate_covers_the_extra_requests_of_checks(server):
    server.script = lambda n, prompt: Reply("Fig", changes={"system_fingerprint": "fp_ollama"})
    model = open_hosted(server, SERVER, ROUTES, price=(2, 0, 2, 2), settings={"reply_start": "It"})
    server.count_tokens = lambda text: len(text.removesuffix("his"))  # a token a byte, but one for the prefilled word
    requests = make_requests(ROUTES, *("word " * n for n in range(400, 420)))
    most = model.quote(requests).worst_case_usd
    get_replies(model, requests)
    assert sum(map(model.worst_case_usd, requests)) < 2 * server.tokens_in / 1e6 <= most


def test_a_reused_reply_keeps_its_cost_in_another_design(server, tmp_path):
    first = run(server, out=tmp_path)
    again = run(server, design=replace(SMALL, name="other"), out=tmp_path)
    assert again.series[0] != first.series[0] and again.usd.sum() == pytest.approx(billed_usd(server))


def test_a_dry_run_on_a_log_gives_a_cost_and_writes_nothing(capsys, tmp_path):
    columns = ["--input", "ticket.text", "--output", "routed_to", "--reward", "outcome"]
    log = ROOT / "data" / "generated_log.jsonl"
    status, out, _ = cli(capsys, "flip", log, *columns, "--model", HAIKU, "--out", tmp_path / "r", "--dry-run")
    assert status == 0 and "$" in out and not (tmp_path / "r").exists()

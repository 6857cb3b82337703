"""The cap and the quote, against a stand-in that keeps its own bill."""

import random
from collections import deque

import pytest
from hypothesis import HealthCheck, given
from hypothesis import settings as trials
from hypothesis import strategies as st

import lib
from benchmarks.loopback import ROUTES, Error, Reply
from lib.models.cost import Budget, price_of
from tests.support.loopback_runs import GPT, HAIKU, ONE_SEED, SERVER, asking, loopback, opened, replies, run  # noqa: F401

THOUGHT = 900  # tokens of reasoning, which this service doesn't hold to the limit
# For a prompt's and a reply's tokens: the usage that is reported, and the reasoning that is billed besides.
REPORTS = {
    "plainly": lambda n, out: ({"prompt_tokens": n, "completion_tokens": out}, 0),
    "not at all": lambda n, out: (None, 0),
    "in the total": lambda n, out: (
        {"prompt_tokens": n, "completion_tokens": out, "total_tokens": n + out + THOUGHT},
        THOUGHT,
    ),
    "in the details": lambda n, out: (
        {"prompt_tokens": n, "completion_tokens": out, "completion_tokens_details": {"reasoning_tokens": THOUGHT}},
        THOUGHT,
    ),
    "beside": lambda n, out: ({"prompt_tokens": n, "completion_tokens": out, "reasoning_tokens": THOUGHT}, THOUGHT),
    "within": lambda n, out: (
        {"prompt_tokens": n, "completion_tokens": out + THOUGHT, "total_tokens": n + out + THOUGHT}
        | {"completion_tokens_details": {"reasoning_tokens": THOUGHT}},
        THOUGHT,
    ),
}
LIMITS = [{}, {"max_completion_tokens": 700}, {"max_tokens": 200, "best_of": 4}, {"max_tokens": None, "n_predict": 500}]
BILLED_FAULTS = ["drop", "garbage", Error(500), Error(503), Reply("", changes={"error": {"code": 429}})]
BILLED_FAULTS += [Error(400, details={"code": "content_filter"})]


def billing(server, report, rng, failing=0.0):
    """At $2 and $10 for a million tokens. Every reply uses up its limit."""
    bill = []

    def script(n, prompt):
        body = server.seen[n - 1].body
        if rng.random() < failing / 3:
            return Error(429)
        tokens = sum(len(message["content"]) for message in body["messages"]) // 3
        out = (body.get("max_completion_tokens") or body.get("n_predict") or body["max_tokens"]) * body.get(
            "best_of", 1
        )
        usage, thought = REPORTS[report](tokens, out)
        bill.append((2 * tokens + 10 * (out + thought)) / 1e6)
        return rng.choice(BILLED_FAULTS) if rng.random() < failing else Reply("Fig", changes={"usage": usage})

    server.script = script
    return bill


@pytest.mark.parametrize("report", REPORTS)
@trials(max_examples=6, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(LIMITS), st.floats(0.05, 0.25), st.sampled_from([1, 8]), st.integers(0, 99))
def test_the_cap_holds_however_a_service_bills_and_fails(server, report, limits, cap, concurrency, seed):
    bill, saved = billing(server, report, random.Random(seed), failing=0.2), []
    budget = Budget(cap, 0, lambda usd: None)
    for _ in range(2):  # a restart knows only what was saved
        model = opened(server, SERVER, ROUTES, price=(2, 10), settings=limits, concurrency=concurrency)
        model.resume([], saved)
        requests = asking(ROUTES, *(f"{n} " + "words and more " * 200 for n in range(200)))
        model.prepare(requests)
        with pytest.raises(lib.Stopped, match="cap"):
            for _, reply in model.answer(deque(requests), budget):
                saved.append(reply)
    assert 0 < sum(bill) <= cap


@pytest.mark.parametrize("report", sorted(REPORTS.keys() - {"not at all"}))
def test_reported_tokens_are_booked_once(server, report):
    bill = billing(server, report, random.Random(0))
    (reply,) = replies(opened(server, SERVER, ROUTES, price=(2, 10)), asking(ROUTES))
    assert reply.usage.usd == pytest.approx(sum(bill))


def test_a_folder_remembers_that_thinking_passes_the_limit(server, tmp_path):
    bill = billing(server, "in the total", random.Random(0))
    with pytest.raises(lib.Stopped, match="cap"):
        run(server, SERVER, ONE_SEED, tmp_path, price=(2, 10), cap=0.1)
    model, (request,) = opened(server, SERVER, ROUTES, price=(2, 10)), asking(ROUTES)
    unaware = model.at_most(request)
    lib.dry_run(model, ONE_SEED, tmp_path)
    assert unaware < max(bill) < model.at_most(request) and sum(bill) <= 0.1


def test_a_stated_cost_is_booked_if_it_is_higher(server):
    usage = {"prompt_tokens": 5, "completion_tokens": 1, "cost": 0.25}
    server.script = lambda n, prompt: Reply("Fig", changes={"usage": usage})
    assert replies(opened(server, SERVER, ROUTES, price=(2, 10)), asking(ROUTES))[0].usage.usd == 0.25


def test_a_priced_reply_needs_a_limit(server):
    for settings in ({"max_tokens": None}, {"n_predict": -1}):
        with pytest.raises(lib.BadInput, match="needs a limit"):
            opened(server, SERVER, ROUTES, price=(2, 10), settings=settings)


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
def test_a_setting_that_changes_the_price_needs_a_given_one(server, spec, other, standard):
    with pytest.raises(lib.BadInput, match=f"No price is known for {spec} with .*=.*--price"):
        opened(server, spec, ROUTES, settings=other)
    assert opened(server, spec, ROUTES, settings=other, price=(4, 20)).price.input == 4
    assert opened(server, spec, ROUTES, settings=standard).price == price_of(spec, None)
    assert opened(server, SERVER, ROUTES, settings=other).free


@pytest.mark.parametrize(
    ("settings", "sent"), [({}, "default"), ({"service_tier": "auto"}, "auto"), ({"service_tier": None}, None)]
)
def test_openai_is_asked_for_the_tier_whose_price_is_booked(server, settings, sent):
    replies(opened(server, GPT, ROUTES, settings=settings), asking(ROUTES))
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
    model, requests = opened(server, HAIKU, ROUTES), asking(ROUTES, "long " * 120_000)
    assert 0.1 < replies(model, requests)[0].usage.usd < model.at_most(requests[0])


def test_the_quote_covers_the_requests_that_checks_make(server):
    server.script = lambda n, prompt: Reply("Fig", changes={"system_fingerprint": "fp_ollama"})
    model = opened(server, SERVER, ROUTES, price=(2, 0, 2, 2), settings={"reply_start": "It"})
    server.count = lambda text: len(text.removesuffix("his"))  # a token a byte, but one for the begun word
    requests = asking(ROUTES, *("word " * n for n in range(400, 420)))
    most = model.quote(requests).most
    replies(model, requests)
    assert sum(map(model.at_most, requests)) < 2 * server.tokens_in / 1e6 <= most


def test_a_request_that_cannot_be_written_stops_at_once_and_costs_nothing(server, tmp_path):
    with pytest.raises(lib.Stopped, match="can't be sent"):
        run(server, SERVER, out=tmp_path, settings={"temperature": float("nan")}, price=(1, 5), cap=1)
    assert float((tmp_path / "spent.txt").read_text()) == 0

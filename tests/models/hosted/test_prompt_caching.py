"""A long memory that several cases share is cached by the vendor, and no other prompt pays for a cache write."""

import pytest

import lib
from benchmarks.hosted import LONG_MEMORY, LONG_TEMPLATE, bill
from benchmarks.loopback import ROUTES, Error
from tests.support.loopback_runs import (
    GPT,
    HAIKU,
    SMALL,
    get_replies,
    make_requests,
    open_hosted,
    run,
)

VENDORS = [HAIKU, GPT]


@pytest.mark.parametrize("model", VENDORS)
def test_eight_cases_on_a_long_memory_cost_under_a_third_of_the_uncached_price(server, model):
    server.latency = 0.02
    work = lib.dry_run(model, LONG_MEMORY, template=LONG_TEMPLATE)
    table = run(server, model, LONG_MEMORY, template=LONG_TEMPLATE)
    paid, uncached = bill(server, model)
    long = table[table.k > 0]
    assert len(long) == 8 and long.tokens_in.between(20_000, 21_000).all() and server.most_in_flight > 2
    assert paid < uncached / 3 and table.usd.sum() == pytest.approx(paid) and paid < work.usd < 1.3 * paid
    assert set(table.prompt) == {seen.prompt for seen in server.seen}


@pytest.mark.parametrize("model", VENDORS)
def test_a_memory_that_the_pilot_used_is_written_to_the_cache_only_once(server, model):
    plan = lib.design(LONG_MEMORY, sizes=[8], orders=6, seeds=2, conditions=["true", "flipped"])
    study = lib.Study(model, design=plan, template=LONG_TEMPLATE)
    study.run()
    assert server.billed["cache_read"] == 5 * server.billed["cache_write"] > 0


@pytest.mark.parametrize("model", VENDORS)
def test_a_memory_written_as_chat_turns_is_cached_too(server, model):
    run(server, model, lib.design(LONG_MEMORY, sizes=[64]), template="chat", override="pilot")
    assert server.billed["cache_read"] == 7 * server.billed["cache_write"] > 0


@pytest.mark.parametrize("model", VENDORS)
def test_a_memory_that_is_used_once_is_not_written_to_the_cache(server, model):
    run(server, model, lib.design(LONG_MEMORY, orders=1), template=LONG_TEMPLATE)
    run(server, model, lib.design(SMALL, only="loop", loop_seeds=1, trials=4), template=LONG_TEMPLATE)
    assert server.billed["uncached"] > 20_000 and not server.billed["cache_write"]


@pytest.mark.parametrize("model", VENDORS)
def test_the_short_prompts_of_the_routing_task_have_no_cache_marks(server, model):
    run(server, model, lib.design("published", seeds=1, loop_seeds=1, orders=2, conditions=["true"]))
    assert "cache" not in str([seen.body for seen in server.seen])


@pytest.mark.parametrize("model", VENDORS)
def test_a_request_with_a_schema_is_estimated_and_billed_as_uncached(server, model):
    memory, service = "word " * 4000, open_hosted(server, model, ROUTES, price=(1, 0, 0.1, 1.25))
    prompts = [f"{memory}Question {i}?" for i in range(4)]
    first, again = (
        make_requests(ROUTES, *prompts, shared_prefix_length=len(memory), constrain_to_choices=held)
        for held in (False, True)
    )
    service.quote(first)
    get_replies(service, first)
    assert server.billed["cache_read"]
    server.billed.clear()
    quoted = service.quote(again).usd
    get_replies(service, again)
    assert server.billed["uncached"] == server.billed.total()
    assert 1 < quoted / (server.billed["uncached"] / 1e6) < 1.3


def test_the_cap_holds_when_the_cache_never_hits(server):
    class Forgetful(set):
        def add(self, start):
            pass

    server.cached = Forgetful()
    with pytest.raises(lib.Stopped, match="cap"):
        run(server, GPT, LONG_MEMORY, template=LONG_TEMPLATE, cap=0.3, concurrency=1)
    assert 0.1 < bill(server, GPT)[0] <= 0.3


def test_cache_rates_have_defaults_when_the_user_gives_only_two_prices(server):
    for price, (read, write) in {(4, 0): (4, 5), (4, 0, 1, 8): (1, 8)}.items():
        server.billed.clear()
        server.cached.clear()
        table, billed = run(server, GPT, LONG_MEMORY, template=LONG_TEMPLATE, price=price), server.billed
        expected = 4 * billed["uncached"] + read * billed["cache_read"] + write * billed["cache_write"]
        assert table.usd.sum() == pytest.approx(expected / 1e6)


def test_a_model_that_rejects_the_cache_settings_is_asked_without_them(server):
    refusal = Error(400, "Unknown parameter: prompt_cache_options")
    server.script = lambda n, prompt: refusal if "prompt_cache_options" in server.seen[n - 1].body else None
    assert set(run(server, GPT, LONG_MEMORY, template=LONG_TEMPLATE).status) == {"ok"}

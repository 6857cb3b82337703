"""Prompt caches, on a loopback server that bills by the documented rules."""

import pytest

import lib
from benchmarks.hosted import LONG_MEMORY, LONG_TEMPLATE, bill
from benchmarks.loopback import ROUTES, Error
from tests.support.loopback_runs import GPT, HAIKU, SMALL, asking, loopback, opened, replies, run  # noqa: F401

VENDORS = [HAIKU, GPT]


@pytest.mark.parametrize("model", VENDORS)
def test_eight_questions_on_a_long_memory_cost_under_a_third(server, model):
    server.latency = 0.02
    work = lib.dry_run(model, LONG_MEMORY, template=LONG_TEMPLATE)
    table = run(server, model, LONG_MEMORY, template=LONG_TEMPLATE)
    paid, uncached = bill(server, model)
    long = table[table.k > 0]
    assert len(long) == 8 and long.tokens_in.between(20_000, 21_000).all() and server.most_at_once > 2
    assert paid < uncached / 3 and table.usd.sum() == pytest.approx(paid) and paid < work.usd < 1.3 * paid
    assert set(table.prompt) == {seen.prompt for seen in server.seen}


@pytest.mark.parametrize("model", VENDORS)
def test_a_memory_that_the_pilot_asks_about_once_is_written_once(server, model):
    plan = lib.design(LONG_MEMORY, sizes=[8], orders=6, seeds=2, conditions=["true", "flipped"])
    study = lib.Study(model, design=plan, template=LONG_TEMPLATE)
    study.run()
    assert server.billed["cache_read"] == 5 * server.billed["cache_write"] > 0


@pytest.mark.parametrize("model", VENDORS)
def test_a_memory_in_turns_is_cached_too(server, model):
    run(server, model, lib.design(LONG_MEMORY, sizes=[64]), template="chat", override="pilot")
    assert server.billed["cache_read"] == 7 * server.billed["cache_write"] > 0


@pytest.mark.parametrize("model", VENDORS)
def test_a_memory_that_is_used_once_pays_for_no_write(server, model):
    run(server, model, lib.design(LONG_MEMORY, orders=1), template=LONG_TEMPLATE)
    run(server, model, lib.design(SMALL, only="loop", loop_seeds=1, trials=4), template=LONG_TEMPLATE)
    assert server.billed["fresh"] > 20_000 and not server.billed["cache_write"]


@pytest.mark.parametrize("model", VENDORS)
def test_the_studys_own_prompts_are_not_marked(server, model):
    run(server, model, lib.design("published", seeds=1, loop_seeds=1, orders=2, conditions=["true"]))
    assert "cache" not in str([seen.body for seen in server.seen])


@pytest.mark.parametrize("model", VENDORS)
def test_a_reply_that_is_held_to_the_names_is_quoted_and_billed_uncached(server, model):
    memory, service = "word " * 4000, opened(server, model, ROUTES, price=(1, 0, 0.1, 1.25))
    prompts = [f"{memory}Question {i}?" for i in range(4)]
    first, again = (asking(ROUTES, *prompts, shared=len(memory), names_only=held) for held in (False, True))
    service.quote(first)
    replies(service, first)
    assert server.billed["cache_read"]
    server.billed.clear()
    quoted = service.quote(again).usd
    replies(service, again)
    assert server.billed["fresh"] == server.billed.total()
    assert 1 < quoted / (server.billed["fresh"] / 1e6) < 1.3


def test_the_cap_holds_when_the_cache_never_hits(server):
    class Forgetful(set):
        def add(self, start):
            pass

    server.cached = Forgetful()
    with pytest.raises(lib.Stopped, match="cap"):
        run(server, GPT, LONG_MEMORY, template=LONG_TEMPLATE, cap=0.3, concurrency=1)
    assert 0.1 < bill(server, GPT)[0] <= 0.3


def test_a_given_price_bills_writes_at_a_quarter_more(server):
    for price, (read, write) in {(4, 0): (4, 5), (4, 0, 1, 8): (1, 8)}.items():
        server.billed.clear(), server.cached.clear()
        table, billed = run(server, GPT, LONG_MEMORY, template=LONG_TEMPLATE, price=price), server.billed
        expected = 4 * billed["fresh"] + read * billed["cache_read"] + write * billed["cache_write"]
        assert table.usd.sum() == pytest.approx(expected / 1e6)


def test_a_model_without_explicit_caching_is_asked_without_it(server):
    refusal = Error(400, "Unknown parameter: prompt_cache_options")
    server.script = lambda n, prompt: refusal if "prompt_cache_options" in server.seen[n - 1].body else None
    assert set(run(server, GPT, LONG_MEMORY, template=LONG_TEMPLATE).status) == {"ok"}

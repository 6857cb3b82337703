"""A results folder never spends more than its cap, however the service bills, fails or is restarted."""

import random
from collections import deque

import pytest
from hypothesis import HealthCheck, given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

import lib
from benchmarks.loopback import ROUTES, Error, Reply
from lib.models.cost import Budget
from tests.support.loopback_runs import (
    GPT,
    ONE_SEED,
    SERVER,
    SMALL,
    billed_usd,
    get_replies,
    make_requests,
    open_hosted,
    run,
)

REASONING_TOKENS = 900  # tokens of reasoning, which this service doesn't hold to the limit
# Each takes the prompt's and the reply's tokens. It returns the usage to report, and the reasoning tokens to bill too.
USAGE_STYLES = {
    "plainly": lambda n, out: ({"prompt_tokens": n, "completion_tokens": out}, 0),
    "not at all": lambda n, out: (None, 0),
    "in the total": lambda n, out: (
        {"prompt_tokens": n, "completion_tokens": out, "total_tokens": n + out + REASONING_TOKENS},
        REASONING_TOKENS,
    ),
    "in the details": lambda n, out: (
        {
            "prompt_tokens": n,
            "completion_tokens": out,
            "completion_tokens_details": {"reasoning_tokens": REASONING_TOKENS},
        },
        REASONING_TOKENS,
    ),
    "beside": lambda n, out: (
        {"prompt_tokens": n, "completion_tokens": out, "reasoning_tokens": REASONING_TOKENS},
        REASONING_TOKENS,
    ),
    "within": lambda n, out: (
        {"prompt_tokens": n, "completion_tokens": out + REASONING_TOKENS, "total_tokens": n + out + REASONING_TOKENS}
        | {"completion_tokens_details": {"reasoning_tokens": REASONING_TOKENS}},
        REASONING_TOKENS,
    ),
}
LIMITS = [{}, {"max_completion_tokens": 700}, {"max_tokens": 200, "best_of": 4}, {"max_tokens": None, "n_predict": 500}]
BILLED_FAULTS = ["drop", "garbage", Error(500), Error(503), Reply("", changes={"error": {"code": 429}})]
BILLED_FAULTS += [Error(400, details={"code": "content_filter"})]


def script_billing(server, report, rng, failing=0.0):
    """Make every reply use its whole token limit. Return a list that gets each call's cost, at $2 and $10 a million."""
    bill = []

    def script(n, prompt):
        body = server.seen[n - 1].body
        if rng.random() < failing / 3:
            return Error(429)
        tokens = sum(len(message["content"]) for message in body["messages"]) // 3
        limit = body.get("max_completion_tokens") or body.get("n_predict") or body["max_tokens"]
        out = limit * body.get("best_of", 1)
        usage, thought = USAGE_STYLES[report](tokens, out)
        bill.append((2 * tokens + 10 * (out + thought)) / 1e6)
        return rng.choice(BILLED_FAULTS) if rng.random() < failing else Reply("Fig", changes={"usage": usage})

    server.script = script
    return bill


@pytest.mark.parametrize("report", USAGE_STYLES)
@hypothesis_settings(max_examples=6, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(LIMITS), st.floats(0.05, 0.25), st.sampled_from([1, 8]), st.integers(0, 99))
def test_the_cap_holds_however_a_service_bills_and_fails(server, report, limits, cap, concurrency, seed):
    bill, saved = script_billing(server, report, random.Random(seed), failing=0.2), []
    budget = Budget(cap, 0, lambda usd: None)
    for _ in range(2):  # a restart knows only what was saved
        model = open_hosted(server, SERVER, ROUTES, price=(2, 10), settings=limits, concurrency=concurrency)
        model.resume([], saved)
        requests = make_requests(ROUTES, *(f"{n} " + "words and more " * 200 for n in range(200)))
        model.prepare(requests)
        with pytest.raises(lib.Stopped, match="cap"):
            for _, reply in model.answer(deque(requests), budget):
                saved.append(reply)
    assert 0 < sum(bill) <= cap


@pytest.mark.parametrize("cap", [0.001, 0.1, 0.24])
def test_the_cap_holds_across_restarts_and_leaves_only_complete_seeds(server, tmp_path, cap):
    for _ in range(2):
        with pytest.raises(lib.Stopped, match="cap"):
            run(server, design="quick", out=tmp_path, cap=cap, concurrency=32)
        assert cap - 0.035 < billed_usd(server) <= cap
    if server.seen:
        sizes = lib.load(tmp_path).groupby(["experiment", "seed"]).size()
        assert all(n == {"fixed": 36, "loop": 24}[experiment] for (experiment, _), n in sizes.items())
    table = run(server, design="quick", out=tmp_path, cap=1)
    assert (
        table.planned.all()
        and len(server.seen) == table.drop_duplicates(["seed", "trial", "system", "prompt"]).shape[0]
    )


def test_the_cap_counts_all_the_folders_models_and_replies_that_were_lost(server, tmp_path):
    server.script = lambda n, prompt: "drop" if n % 2 == 0 else None
    for model in (GPT, "anthropic:claude-sonnet-5-5"):
        with pytest.raises(lib.Stopped, match="cap"):
            run(server, model, "quick", tmp_path, cap=0.1)
    assert 0 < billed_usd(server) <= 0.1


def test_emptying_the_files_of_calls_does_not_reset_the_spending(server, tmp_path):
    for _ in range(2):
        with pytest.raises(lib.Stopped, match="cap"):
            run(server, design="quick", out=tmp_path, cap=0.05)
        for path in tmp_path.glob("calls/*"):
            path.write_text("")
    assert 0 < billed_usd(server) <= 0.05


def test_a_rerun_remembers_that_the_server_bills_thinking_beyond_the_token_limit(server, tmp_path):
    bill = script_billing(server, "in the total", random.Random(0))
    with pytest.raises(lib.Stopped, match="cap"):
        run(server, SERVER, ONE_SEED, tmp_path, price=(2, 10), cap=0.1)
    model, (request,) = open_hosted(server, SERVER, ROUTES, price=(2, 10)), make_requests(ROUTES)
    unaware = model.worst_case_usd(request)
    lib.dry_run(model, ONE_SEED, tmp_path)
    assert unaware < max(bill) < model.worst_case_usd(request) and sum(bill) <= 0.1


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
def test_impossible_token_counts_are_booked_at_the_worst_case(server, usage):
    server.script = lambda n, prompt: Reply("Fig", changes={"usage": usage})
    with pytest.raises(lib.Stopped, match="cap") as stop:
        run(server, SERVER, "quick", price=(2, 10), cap=0.05)
    assert 0 < billed_usd(server) < stop.value.results.usd.sum() <= 0.05


@pytest.mark.parametrize("report", sorted(USAGE_STYLES.keys() - {"not at all"}))
def test_reasoning_tokens_are_booked_once_however_they_are_reported(server, report):
    bill = script_billing(server, report, random.Random(0))
    (reply,) = get_replies(open_hosted(server, SERVER, ROUTES, price=(2, 10)), make_requests(ROUTES))
    assert reply.usage.usd == pytest.approx(sum(bill))


@pytest.mark.parametrize(
    "blocked",
    [Error(400, details={"code": "content_filter"}), Reply("", changes={"error": {"code": "content_filter"}})],
)
def test_a_blocked_prompt_is_booked_at_the_worst_case_since_it_may_be_billed(server, blocked):
    server.script = lambda n, prompt: blocked
    model = open_hosted(server, SERVER, ROUTES, price=(2, 10))
    (request,) = make_requests(ROUTES)
    (reply,) = get_replies(model, [request])
    assert reply.status == "refused" and reply.usage.usd == model.worst_case_usd(request) > 0


def test_a_cost_that_the_service_states_is_booked_if_it_is_higher(server):
    usage = {"prompt_tokens": 5, "completion_tokens": 1, "cost": 0.25}
    server.script = lambda n, prompt: Reply("Fig", changes={"usage": usage})
    assert get_replies(open_hosted(server, SERVER, ROUTES, price=(2, 10)), make_requests(ROUTES))[0].usage.usd == 0.25


def test_a_model_with_a_price_needs_a_token_limit(server):
    for settings in ({"max_tokens": None}, {"n_predict": -1}):
        with pytest.raises(lib.BadInput, match="needs a limit"):
            open_hosted(server, SERVER, ROUTES, price=(2, 10), settings=settings)


def test_a_cap_on_a_remote_server_needs_its_price():
    with pytest.raises(lib.BadInput, match=r"(?s)cap.*price"):
        lib.dry_run(SERVER, SMALL, base_url="https://models.example/v1", cap=1)


def test_a_request_that_is_not_valid_json_stops_at_once_and_costs_nothing(server, tmp_path):
    with pytest.raises(lib.Stopped, match="can't be sent"):
        run(server, SERVER, out=tmp_path, settings={"temperature": float("nan")}, price=(1, 5), cap=1)
    assert float((tmp_path / "spent.txt").read_text()) == 0

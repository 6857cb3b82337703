"""These helpers run hosted models against the fake service in benchmarks/loopback.py."""

from collections import deque

import pytest

import lib
from benchmarks.loopback import TOKENS_OUT, Loopback
from lib.models import open_model
from lib.models.cost import Budget
from lib.models.hosted import dispatch
from lib.schema.calls import Request

KEY = "sk-made-up-0123456789abcdef"
HAIKU = "anthropic:claude-haiku-5-5"
GPT = "openai:gpt-6-sol"
SERVER = "server:local"
MODELS = [HAIKU, GPT, SERVER]
# These make 77 category names that are as long, and as similar to each other, as those of Banking77.
_THINGS = ("card_payment", "card_delivery", "top_up", "transfer", "cash_withdrawal", "direct_debit", "virtual_card")
_STATES = ("failed", "fee_charged", "pending", "not_recognised", "not_working", "not_received_by_the_recipient")
_STATES += ("wrong_exchange_rate", "wrong_amount", "limits", "reverted", "charged_twice")
NAMES_77 = tuple(f"{thing}_{state}" for thing in _THINGS for state in _STATES)
SMALL = lib.design("quick", seeds=2, loop_seeds=2, trials=6)
ONE_SEED = lib.design(SMALL, only="fixed", seeds=1)


@pytest.fixture(name="server")
def loopback(monkeypatch):
    """Start a fake service, point both vendors' models at it, and make retries quick."""
    monkeypatch.setattr(dispatch, "FIRST_RETRY_WAIT", 0.002)
    with Loopback() as server:
        for vendor in ("ANTHROPIC", "OPENAI"):
            monkeypatch.setenv(f"{vendor}_API_KEY", KEY)
            monkeypatch.setenv(f"{vendor}_BASE_URL", server.url)
        yield server
        server.shutdown()


def run(server, model=GPT, design=SMALL, out=None, **options):
    """Run the routing task on the fake service, and return the table of calls."""
    return lib.run(model, design, out, base_url=server.url if model.startswith("server") else None, **options)


def make_requests(choices, *prompts, **fields):
    """Return a request for each prompt, or one request if there are no prompts."""
    prompts = prompts or ["Which?"]
    return [Request(None, [], choices, "key", system="Choose.", prompt=prompt, **fields) for prompt in prompts]


def open_hosted(server, spec, choices, **options):
    """Open a model on the fake service. By default it makes one call at a time, so replies come in order."""
    return open_model(spec, choices, "sample", base_url=server.url, **{"concurrency": 1} | options)


def get_replies(model, requests):
    """Return a model's replies to these requests, with no spending cap."""
    model.prepare(requests)
    try:
        return [reply for _, reply in model.answer(deque(requests), Budget(None, 0, lambda usd: None))]
    finally:
        model.release()


def billed_usd(server):
    """Return what the fake service has charged, at $2 per million input tokens and $10 per million output tokens."""
    return (2 * server.tokens_in + 10 * TOKENS_OUT * len(server.answered)) / 1e6

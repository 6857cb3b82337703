"""What the tests of hosted models share."""

from collections import deque

import pytest

import lib
from benchmarks.loopback import TOKENS_OUT, Loopback
from lib.models import open_model
from lib.models.cost import Budget
from lib.models.hosted import dispatch
from lib.schema.calls import Request

KEY = "sk-made-up-0123456789abcdef"
HAIKU, GPT, SERVER = MODELS = ["anthropic:claude-haiku-5-5", "openai:gpt-6-sol", "server:local"]
# As long and as alike as Banking77's.
_THINGS = ("card_payment", "card_delivery", "top_up", "transfer", "cash_withdrawal", "direct_debit", "virtual_card")
_STATES = ("failed", "fee_charged", "pending", "not_recognised", "not_working", "not_received_by_the_recipient")
_STATES += ("wrong_exchange_rate", "wrong_amount", "limits", "reverted", "charged_twice")
NAMES_77 = tuple(f"{thing}_{state}" for thing in _THINGS for state in _STATES)
SMALL = lib.design("quick", seeds=2, loop_seeds=2, trials=6)
ONE_SEED = lib.design(SMALL, only="fixed", seeds=1)


@pytest.fixture(name="server")
def loopback(monkeypatch):
    monkeypatch.setattr(dispatch, "FIRST_WAIT", 0.002)
    with Loopback() as server:
        for vendor in ("ANTHROPIC", "OPENAI"):
            monkeypatch.setenv(f"{vendor}_API_KEY", KEY)
            monkeypatch.setenv(f"{vendor}_BASE_URL", server.url)
        yield server
        server.shutdown()


def run(server, model=GPT, design=SMALL, out=None, **options):
    return lib.run(model, design, out, base_url=server.url if model.startswith("server") else None, **options)


def asking(choices, *prompts, **fields):
    return [Request(None, [], choices, "key", system="Choose.", prompt=p, **fields) for p in prompts or ["Which?"]]


def opened(server, spec, choices, **options):
    return open_model(spec, choices, "sample", base_url=server.url, **{"concurrency": 1} | options)


def replies(model, requests, budget=None):
    model.prepare(requests)
    try:
        return [reply for _, reply in model.answer(deque(requests), budget or Budget(None, 0, lambda usd: None))]
    finally:
        model.release()


def billed(server):
    return (2 * server.tokens_in + 10 * TOKENS_OUT * len(server.answered)) / 1e6

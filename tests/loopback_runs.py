"""What the tests of hosted models share."""

import pytest

import lib
from benchmarks.loopback import TOKENS_OUT, Loopback
from lib.models.hosted import dispatch

KEY = "sk-made-up-0123456789abcdef"
HAIKU, GPT, SERVER = MODELS = ["anthropic:claude-haiku-5-5", "openai:gpt-6-sol", "server:local"]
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


def billed(server):
    return (2 * server.tokens_in + 10 * TOKENS_OUT * len(server.answered)) / 1e6

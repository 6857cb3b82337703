"""A service that silently cuts prompts is caught, and one that only has an unusual tokenizer is not."""

import random

import pytest

import lib
from benchmarks.loopback import Reply
from tests.support.loopback_runs import MODELS, SERVER, run

GROWING_PROMPTS = lib.design("quick", only="fixed", seeds=1, sizes=[0, 4, 16], conditions=["true", "flipped"])


@pytest.mark.parametrize(
    ("model", "read"),
    [
        *[(model, lambda tokens: 20) for model in MODELS],
        (SERVER, lambda tokens: tokens if tokens <= 450 else 225),
        (SERVER, lambda tokens: min(tokens, 300)),
    ],
)
def test_a_reply_to_a_cut_prompt_is_never_saved(server, model, read):
    server.count_tokens = lambda text: read(len(text) // 3)
    with pytest.raises(lib.Stopped, match=r"context of .* is too small") as stop:
        run(server, model, GROWING_PROMPTS)
    assert stop.value.guard == "request"
    assert all(row.tokens_in == len(row.system + row.prompt) // 3 for row in stop.value.results.itertuples())


@pytest.mark.parametrize("count", [0, 200])
def test_missing_or_constant_token_counts_get_one_warning(server, capsys, count):
    run(server, SERVER, GROWING_PROMPTS)
    assert "would go unnoticed" not in capsys.readouterr().err
    server.count_tokens = lambda text: count
    run(server, SERVER, GROWING_PROMPTS)
    assert capsys.readouterr().err.count("would go unnoticed") == 1
    lib.find_format(SERVER, formats=["words"], seeds=1, base_url=server.url, override=["pilot"])
    assert capsys.readouterr().err.count("would go unnoticed") <= 1, "not one for each trial of a search"


def test_dropping_earlier_chat_turns_counts_as_cutting_the_prompt(server):
    server.count_tokens = lambda text: len(text[-1000:]) // 3
    with pytest.raises(lib.Stopped, match="too small"):
        run(server, SERVER, GROWING_PROMPTS, template="chat")


def test_ollama_is_checked_even_where_little_is_cut(server):
    server.script = lambda n, prompt: Reply("Fig", changes={"system_fingerprint": "fp_ollama"})
    longest = run(server, SERVER, GROWING_PROMPTS).tokens_in.max()
    server.count_tokens = lambda text: min(len(text) // 3, int(longest) - 25)
    with pytest.raises(lib.Stopped, match="too small"):
        run(server, SERVER, GROWING_PROMPTS)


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
def test_an_unusual_tokenizer_is_not_taken_for_a_cut(server, count):
    server.count_tokens = count
    assert set(run(server, SERVER, GROWING_PROMPTS, concurrency=1).status) == {"ok"}
    assert len(server.seen) <= GROWING_PROMPTS.calls + 4


def test_cached_tokens_that_are_reported_separately_are_not_taken_for_a_cut(server):
    def script(n, prompt):
        details = {"cached_tokens": len(prompt) // 3 + 100}
        return Reply("Fig", changes={"usage": {"prompt_tokens": 9, "prompt_tokens_details": details}})

    server.script = script
    assert run(server, SERVER, GROWING_PROMPTS).tokens_in.min() > 100 and len(server.seen) == GROWING_PROMPTS.calls

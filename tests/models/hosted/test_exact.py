"""The exact readout recovers known probabilities from a service's top tokens, or says how far off it may be."""

import random
import re
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import lib
from benchmarks.loopback import ROUTES, Error, reads_labels
from lib.models.hosted.top_tokens import join_spellings, spell_answers, weigh_answers, with_token_boundaries
from tests.support.loopback_runs import (
    GPT,
    NAMES_77,
    ONE_SEED,
    SERVER,
    get_replies,
    make_requests,
    open_hosted,
    run,
)

FILLERS = {f"word{n}": 0.004 - n * 1e-5 for n in range(30)}
SIMILAR_NAMES = ("card", "card_lost", "card_late", "7")
NEXT_TOKENS = {
    "": {"card": 0.6, " ": 0.4},
    "card": {"": 0.1, "_l": 0.4, "igan": 0.5},
    "card_l": {"ost": 0.75, "ate": 0.25},
    " ": {"7": 0.5, "9": 0.5},
}


def ask(server, choices, *prompts, model=SERVER):
    return get_replies(open_hosted(server, model, choices, readout="exact"), make_requests(choices, *prompts))


@pytest.mark.parametrize("model", [SERVER, GPT])
def test_an_answers_spellings_are_added_up(server, model):
    tokens = {"Ki": 0.3, " Ki": 0.1, "Plum": 0.1, "plum": 0.1, " fig": 0.12, "Lime": 0.08, "Figure": 0.15, "I": 0.05}
    server.next_tokens = lambda prompt, prefill: tokens
    (reply,) = ask(server, ROUTES, model=model)
    assert reply.probs == pytest.approx({"Kiwi": 0.5, "Plum": 0.25, "Fig": 0.15, "Lime": 0.1})
    assert reply.mass == pytest.approx(0.8) and len(server.seen) == 1


@pytest.mark.parametrize("model", [SERVER, GPT])
def test_the_score_is_the_probability_of_the_right_answer(server, model):
    server.next_tokens = lambda prompt, _: dict.fromkeys(ROUTES, 0.1) | {reads_labels(prompt).text: 0.7}
    table = run(server, model, ONE_SEED, readout="exact")
    assert set(table.score.round(6)) == {0.7, 0.1} and set(table.readout) == {"exact"}
    assert set(run(server, model, ONE_SEED).readout) == {"sample"}


def test_every_token_that_starts_an_answer_counts_for_it(server):
    server.next_tokens = lambda prompt, prefill: {" L": 0.39, " Li": 0.01, " K": 0.3, " Pl": 0.2, " Fig": 0.1}
    assert ask(server, ROUTES)[0].probs["Lime"] == pytest.approx(0.4)


def test_a_servers_own_tokenizer_decides_which_tokens_count():
    spellings = spell_answers(["7", "é"])
    assert join_spellings(spellings).decode() == "\n7\n 7\né\n é"
    pieces = [b" ", b"\n", b"7", b"\n", b" ", b"7\n", b"\xc3", b"\xa9", b"\n", " é".encode()]
    firsts = [spelling.next_tokens(b"") for spelling in with_token_boundaries(spellings, pieces)]
    assert firsts == [[b"7"], [b" "], [b"\xc3"], [" é".encode()]]
    assert with_token_boundaries(spellings, [b"something else"]) == spellings


def test_answers_that_start_alike_are_told_apart_if_the_server_continues_a_prefill(server):
    server.next_tokens = lambda prompt, prefill: NEXT_TOKENS.get(prefill, NEXT_TOKENS[""])
    (reply,) = ask(server, SIMILAR_NAMES)
    assert reply.probs == pytest.approx({"card": 0.15, "card_lost": 0.45, "card_late": 0.15, "7": 0.25}, abs=1e-6)
    assert reply.mass == pytest.approx(0.5)


@pytest.mark.parametrize("model", [SERVER, GPT])
def test_answers_that_start_alike_stop_the_run_if_it_cannot(server, model):
    server.next_tokens, server.continues_prefill = lambda prompt, prefill: NEXT_TOKENS[""], False
    with pytest.raises(lib.Stopped, match="first token doesn't tell the answers apart"):
        ask(server, SIMILAR_NAMES, model=model)


def test_an_unlisted_answer_is_found_with_a_longer_list_or_else_gets_an_error_bound(server, capsys):
    server.next_tokens = lambda prompt, prefill: {"Kiwi": 0.4, "Plum": 0.3, "Fig": 0.099, "Lime": 0.001} | FILLERS
    assert ask(server, ROUTES)[0].probs["Lime"] == pytest.approx(0.001 / 0.8)
    assert "off by" not in capsys.readouterr().err
    server.script = lambda n, prompt: Error(400) if server.seen[n - 1].body["top_logprobs"] > 20 else None
    for model in (SERVER, GPT):
        assert 0 < ask(server, ROUTES, model=model)[0].probs["Lime"] < 0.005
        assert "none is off by more than 0.0048" in capsys.readouterr().err


def test_a_list_that_misses_the_answers_gives_no_probabilities(server, capsys):
    rambling = {"Sure": 0.8, "Kiwi": 0.01} | FILLERS
    server.next_tokens = lambda prompt, prefill: rambling if prompt == "odd" else dict.fromkeys(ROUTES, 0.25)
    with pytest.raises(lib.Stopped, match=r"outside the top tokens.*'Sure'.*--max-logprobs"):
        ask(server, ROUTES, "odd", model=GPT)
    _, odd = ask(server, ROUTES, "usual", "odd", model=GPT)
    assert (odd.status, odd.probs) == ("unreadable", None) and "saved as unreadable" in capsys.readouterr().err


@pytest.mark.parametrize("model", [SERVER, GPT])
def test_a_service_that_gives_no_log_probabilities_stops_the_run(server, model):
    with pytest.raises(lib.Stopped, match="gave no log-probabilities") as stop:
        run(server, model, ONE_SEED, readout="exact")
    assert stop.value.results.empty and len(server.seen) == 1


@pytest.mark.parametrize("spread", [0.0, 1.0, 3.0])
def test_77_names_that_start_alike_are_read_within_the_cost_estimate(server, spread):
    rng = random.Random(0)
    odds = {name: rng.lognormvariate(0, spread) for name in NAMES_77}

    def next_tokens(prompt, prefill):
        onward = Counter()
        for name in NAMES_77:
            if name.startswith(prefill):
                onward[re.match("_|[a-z]*", name[len(prefill) :])[0]] += odds[name]
        return {token: odd / onward.total() for token, odd in onward.items()} or {"": 1.0}

    server.next_tokens = next_tokens
    model, requests = open_hosted(server, SERVER, NAMES_77, readout="exact", price=(2, 10)), make_requests(NAMES_77)
    most = model.quote(requests).worst_case_usd
    (reply,) = get_replies(model, requests)
    assert reply.probs == pytest.approx({name: odd / sum(odds.values()) for name, odd in odds.items()}, abs=0.001)
    assert reply.usage.usd < most and len(server.seen) < 60


def test_a_rare_sampled_token_in_the_list_does_not_shrink_the_error_bound(server):
    top = {"Kiwi": 0.1} | {f"word{n}": 0.03 for n in range(18)} | {"drawn": 1e-6}
    server.next_tokens = lambda prompt, prefill: top
    with pytest.raises(lib.Stopped, match="outside the top tokens"):  # Plum, Fig and Lime could have 0.03 each
        ask(server, ROUTES)


@given(st.lists(st.floats(0.001, 1), min_size=8, max_size=8), st.integers(1, 8))
def test_the_true_probabilities_lie_within_the_error_bound(odds, listed):
    probabilities = {token: odd / sum(odds) for token, odd in zip([*ROUTES, "So", "The", "I", "It"], odds, strict=True)}
    top = {token.encode(): probabilities[token] for token in sorted(probabilities, key=probabilities.get)[-listed:]}

    def nothing_more(prefill, long_list):
        yield from ()

    with pytest.raises(StopIteration) as end:
        next(weigh_answers(top, spell_answers(ROUTES), nothing_more))
    reading, on_answers = end.value.value, sum(probabilities[route] for route in ROUTES)
    for route in ROUTES:
        share = reading.weights[route] / reading.total
        assert share > 0 and abs(share - probabilities[route] / on_answers) <= reading.max_error + 1e-9

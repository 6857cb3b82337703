"""The exact readout from log-probabilities, against planted distributions."""

import random
import re
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import lib
from benchmarks.loopback import ROUTES, Error, reads_labels
from lib.models.hosted.exact import as_lines, read, spellings_of, tokenized
from tests.support.loopback_runs import GPT, NAMES_77, ONE_SEED, SERVER, asking, loopback, opened, replies, run  # noqa: F401

FILLERS = {f"word{n}": 0.004 - n * 1e-5 for n in range(30)}


def ask(server, choices, *prompts, model=SERVER):
    return replies(opened(server, model, choices, readout="exact"), asking(choices, *prompts))


@pytest.mark.parametrize("model", [SERVER, GPT])
def test_an_answers_spellings_are_added_up(server, model):
    tokens = {"Ki": 0.3, " Ki": 0.1, "Plum": 0.1, "plum": 0.1, " fig": 0.12, "Lime": 0.08, "Figure": 0.15, "I": 0.05}
    server.next_tokens = lambda prompt, begun: tokens
    (reply,) = ask(server, ROUTES, model=model)
    assert reply.probs == pytest.approx({"Kiwi": 0.5, "Plum": 0.25, "Fig": 0.15, "Lime": 0.1})
    assert reply.mass == pytest.approx(0.8) and len(server.seen) == 1


@pytest.mark.parametrize("model", [SERVER, GPT])
def test_a_planted_reader_scores_its_own_probability(server, model):
    server.next_tokens = lambda prompt, _: dict.fromkeys(ROUTES, 0.1) | {reads_labels(prompt).text: 0.7}
    table = run(server, model, ONE_SEED, readout="exact")
    assert set(table.score.round(6)) == {0.7, 0.1} and set(table.readout) == {"exact"}
    assert set(run(server, model, ONE_SEED).readout) == {"sample"}


def test_a_longer_start_doesnt_hide_the_one_that_the_model_uses(server):
    server.next_tokens = lambda prompt, begun: {" L": 0.39, " Li": 0.01, " K": 0.3, " Pl": 0.2, " Fig": 0.1}
    assert ask(server, ROUTES)[0].probs["Lime"] == pytest.approx(0.4)


def test_a_tokenizers_own_pieces_say_which_tokens_count():
    spellings = spellings_of(["7", "é"])
    assert as_lines(spellings).decode() == "\n7\n 7\né\n é"
    pieces = [b" ", b"\n", b"7", b"\n", b" ", b"7\n", b"\xc3", b"\xa9", b"\n", " é".encode()]
    firsts = [spelling.next_tokens(b"") for spelling in tokenized(spellings, pieces)]
    assert firsts == [[b"7"], [b" "], [b"\xc3"], [" é".encode()]]
    assert tokenized(spellings, [b"something else"]) == spellings


CARDS = ("card", "card_lost", "card_late", "7")
TREE = {
    "": {"card": 0.6, " ": 0.4},
    "card": {"": 0.1, "_l": 0.4, "igan": 0.5},
    "card_l": {"ost": 0.75, "ate": 0.25},
    " ": {"7": 0.5, "9": 0.5},
}


def test_answers_that_start_alike_are_followed_where_the_server_can_go_on(server):
    server.next_tokens = lambda prompt, begun: TREE.get(begun, TREE[""])
    (reply,) = ask(server, CARDS)
    assert reply.probs == pytest.approx({"card": 0.15, "card_lost": 0.45, "card_late": 0.15, "7": 0.25}, abs=1e-6)
    assert reply.mass == pytest.approx(0.5)


@pytest.mark.parametrize("model", [SERVER, GPT])
def test_and_are_refused_where_it_cant(server, model):
    server.next_tokens, server.continues = lambda prompt, begun: TREE[""], False
    with pytest.raises(lib.Stopped, match="first token doesn't tell the answers apart"):
        ask(server, CARDS, model=model)


def test_an_answer_outside_the_list_is_asked_for_or_else_bounded(server, capsys):
    server.next_tokens = lambda prompt, begun: {"Kiwi": 0.4, "Plum": 0.3, "Fig": 0.099, "Lime": 0.001} | FILLERS
    assert ask(server, ROUTES)[0].probs["Lime"] == pytest.approx(0.001 / 0.8)
    assert "bounded" not in capsys.readouterr().err
    server.script = lambda n, prompt: Error(400) if server.seen[n - 1].body["top_logprobs"] > 20 else None
    for model in (SERVER, GPT):
        assert 0 < ask(server, ROUTES, model=model)[0].probs["Lime"] < 0.005
        assert "none is off by more than 0.0048" in capsys.readouterr().err


def test_a_list_that_misses_the_answers_gives_no_probabilities(server, capsys):
    rambling = {"Sure": 0.8, "Kiwi": 0.01} | FILLERS
    server.next_tokens = lambda prompt, begun: rambling if prompt == "odd" else dict.fromkeys(ROUTES, 0.25)
    with pytest.raises(lib.Stopped, match=r"outside the top tokens.*'Sure'.*--max-logprobs"):
        ask(server, ROUTES, "odd", model=GPT)
    _, odd = ask(server, ROUTES, "usual", "odd", model=GPT)
    assert (odd.status, odd.probs) == ("unreadable", None) and "saved as unreadable" in capsys.readouterr().err


@pytest.mark.parametrize("model", [SERVER, GPT])
def test_a_service_that_ignores_the_request_stops_the_run(server, model):
    with pytest.raises(lib.Stopped, match="gave no log-probabilities") as stop:
        run(server, model, ONE_SEED, readout="exact")
    assert stop.value.results.empty and len(server.seen) == 1


@pytest.mark.parametrize("spread", [0.0, 1.0, 3.0])
def test_77_names_that_start_alike_are_read_within_the_quote(server, spread):
    rng = random.Random(0)
    odds = {name: rng.lognormvariate(0, spread) for name in NAMES_77}

    def next_tokens(prompt, begun):
        onward = Counter()
        for name in NAMES_77:
            if name.startswith(begun):
                onward[re.match("_|[a-z]*", name[len(begun) :])[0]] += odds[name]
        return {token: odd / onward.total() for token, odd in onward.items()} or {"": 1.0}

    server.next_tokens = next_tokens
    model, requests = opened(server, SERVER, NAMES_77, readout="exact", price=(2, 10)), asking(NAMES_77)
    most = model.quote(requests).most
    (reply,) = replies(model, requests)
    assert reply.probs == pytest.approx({name: odd / sum(odds.values()) for name, odd in odds.items()}, abs=0.001)
    assert reply.usage.usd < most and len(server.seen) < 60


def test_a_rare_draw_in_the_list_doesnt_shrink_the_bound(server):
    top = {"Kiwi": 0.1} | {f"word{n}": 0.03 for n in range(18)} | {"drawn": 1e-6}
    server.next_tokens = lambda prompt, begun: top
    with pytest.raises(lib.Stopped, match="outside the top tokens"):  # Plum, Fig and Lime could have 0.03 each
        ask(server, ROUTES)


@given(st.lists(st.floats(0.001, 1), min_size=8, max_size=8), st.integers(1, 8))
def test_the_true_shares_lie_within_the_stated_bound(odds, listed):
    chances = {token: odd / sum(odds) for token, odd in zip([*ROUTES, "So", "The", "I", "It"], odds, strict=True)}
    top = {token.encode(): chances[token] for token in sorted(chances, key=chances.get)[-listed:]}

    def nothing_more(begun, wide):
        yield from ()

    with pytest.raises(StopIteration) as end:
        next(read(top, spellings_of(ROUTES), nothing_more))
    reading, on_answers = end.value.value, sum(chances[route] for route in ROUTES)
    for route in ROUTES:
        share = reading.weights[route] / reading.total
        assert share > 0 and abs(share - chances[route] / on_answers) <= reading.doubt + 1e-9

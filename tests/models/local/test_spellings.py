"""The exact readout counts every usual spelling of an answer, and nothing that isn't an answer."""

from collections import Counter, deque
from dataclasses import replace

import pytest
import tokenizers
import torch
import transformers
from scipy import stats

from lib.models import open_model
from lib.models.local import model as local
from lib.models.local import spellings
from lib.models.local.capacity import CachePlan
from tests.models.local.helpers import NAMES, get_replies, make_request, open_local
from tests.tiny_models import CHATML, PlainForwardPass, save_tiny

FORMS = {
    "card": ["card", "Card"],
    "card_arrival": ["card_arrival", "Card_arrival", "Card_Arrival", "card arrival", "Card arrival", "Card Arrival"],
    "cash": ["cash", "Cash"],
    "top up": ["top up", "Top up", "Top Up"],
    "a|b": ["a|b", "A|b", "A|B", '"a\\u007cb"'],
    "X": ["X"],
}


def expected_probs(plain, chat):
    """Compute each answer's probability by following every spelling, with a whole forward pass at each token."""
    encode, ids = plain.tokenizer.encode, plain.tokenizer.encode(chat)
    spelled = [(name, [*encode(lead + form), None]) for name in FORMS for form in FORMS[name] for lead in ("", " ")]
    ends = {plain.tokenizer.eos_token_id, *encode("."), *encode("\n")}
    weights = dict.fromkeys(FORMS, 0.0)
    for name, tokens in spelled:
        weight = 1.0
        for i, token in enumerate(tokens):
            allowed = {other[i] for _, other in spelled if other[:i] == tokens[:i]}
            blank = not plain.tokenizer.decode(tokens[:i]).strip(' "')
            if blank or len(allowed) > 1:
                p = plain.next_token(ids + tokens[:i])
                step_probs = {t: float(p[list(ends)].sum() if t is None else p[t]) for t in allowed}
                weight *= step_probs[token] / (1 if blank else sum(step_probs.values()))
        weights[name] += weight
    return {name: weight / sum(weights.values()) for name, weight in weights.items()}


def always_saying(folder, word, template=CHATML):
    """Save a model whose next token is always this word, and return its folder."""
    plain = PlainForwardPass(save_tiny(folder, template=template, tie_word_embeddings=False))
    plain.tokenizer.add_tokens([word])
    plain.network.resize_token_embeddings(len(plain.tokenizer), mean_resizing=False)
    with torch.no_grad():
        for name, weight in plain.network.named_parameters():
            weight.fill_("embed" in name or "norm" in name)
        plain.network.lm_head.weight[plain.tokenizer.encode(word)] = 1
    plain.network.save_pretrained(folder)
    plain.tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture
def merging_model(tmp_path):
    """Save a model whose tokenizer, like Qwen's, writes a space, a backtick and a following symbol as one token."""
    core = tokenizers.ByteLevelBPETokenizer()
    core.train_from_iterator(["is `-1 `1 `$ -1 1"] * 9, 280, special_tokens=["<|im_start|>", "<|im_end|>"])
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer.from_str(core.to_str()), eos_token="<|im_end|>", chat_template=CHATML
    ).save_pretrained(save_tiny(tmp_path))
    return tmp_path


@pytest.mark.parametrize(("rare", "tolerance"), [(0, 2e-5), (spellings.MIN_FORK_SHARE, 3e-3)])
def test_probabilities_match_plain_passes_with_spellings_chat_turns_and_prefills(tiny, monkeypatch, rare, tolerance):
    monkeypatch.setattr(spellings, "MIN_FORK_SHARE", rare)
    start, ask = "<|im_start|>system\nGuess.<|im_end|>\n", "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"
    chats = {
        make_request(prompt="One"): start + ask.format("One"),
        make_request(prompt="Two", opening="The route is "): start + ask.format("Two") + "The route is",
        make_request(prompt="Two", opening="Route:\n", turns=(("One", "cash"),)): (
            start + ask.format("One") + "cash<|im_end|>\n" + ask.format("Two") + "Route:\n"
        ),
    }
    plain = PlainForwardPass(tiny)
    for reply, chat in zip(get_replies(open_local(tiny), *chats), chats.values(), strict=True):
        assert reply.probs == pytest.approx(expected_probs(plain, chat), abs=tolerance)


@pytest.mark.parametrize("word", [" cash", "Cash", " Card Arrival", "\tcash"])
def test_a_model_that_prefers_another_spelling_is_understood(tmp_path, word):
    indented = CHATML.replace("{{ m.content }}", "{{ '\t' if m.role == 'assistant' }}{{ m.content }}")
    folder = always_saying(tmp_path, word, indented)
    (reply,) = get_replies(open_local(folder), make_request())
    assert reply.mass > 0.99
    assert reply.probs[word.strip().lower().replace(" ", "_")] > 0.99
    assert get_replies(open_local(folder, spellings="one"), make_request())[0].mass < 0.01


@pytest.mark.parametrize(("word", "choices"), [('"', NAMES), ("Top Up", ("top_up", "top up")), ("x", ("X", "Y"))])
def test_a_lone_quote_or_an_ambiguous_spelling_counts_for_no_answer(tmp_path, word, choices):
    (reply,) = get_replies(open_local(always_saying(tmp_path, word)), make_request(choices))
    assert reply.mass < 0.01


def test_results_are_the_same_when_the_forks_need_several_passes(tiny, monkeypatch):
    names = tuple(f"{first}_{second}" for first in "abcdefgh" for second in ("in", "out", "up"))
    requests = [make_request(names, f"Order {i}") for i in range(6)]
    roomy = get_replies(open_local(tiny), *requests)
    monkeypatch.setattr("lib.models.local.engine.MAX_LOGIT_ROWS", 4)
    for tight, expected in zip(get_replies(open_local(tiny), *requests), roomy, strict=True):
        assert tight.probs == pytest.approx(expected.probs, abs=1e-5)


def test_a_closing_backtick_ends_a_name_that_starts_another(tiny):
    model, plain = open_local(tiny, reply_start="It is `"), PlainForwardPass(tiny)
    asked, encode = make_request(("1", "12")), plain.tokenizer.encode
    (reply,), odds = get_replies(model, asked), Counter()
    for lead in ("", " "):
        ids = encode(model.render_prompt(asked))
        spelled, reach = encode(lead + "1"), 1.0
        for i, token in enumerate(spelled):
            reach *= float(plain.next_token(ids + spelled[:i])[token])
        p = plain.next_token(ids + spelled)
        odds["1"] += reach * float(p[[plain.tokenizer.eos_token_id, *encode("."), *encode("\n"), *encode("`")]].sum())
        odds["12"] += reach * float(p[encode("2")])
    assert reply.mass == pytest.approx(odds.total(), abs=1e-6)


@pytest.mark.parametrize("parts", [{}, {"opening": "It is `"}])
def test_a_name_that_merges_with_the_backtick_is_read_in_the_merged_tokens(merging_model, monkeypatch, parts):
    monkeypatch.setattr(spellings, "MIN_FORK_SHARE", 0)
    asked, plain = make_request(("-1", "1"), **parts), PlainForwardPass(merging_model)
    model = open_model(f"hf:{merging_model}", asked.choices, "exact")
    (reply,) = get_replies(model, asked)
    bare, minus, dollar, one, spaced_minus, spaced_one = (
        token for words in (" `", " `-", " `$", "1", " -", " 1") for token in plain.tokenizer.encode(words)
    )
    start = plain.tokenizer.encode(model.render_prompt(asked).removesuffix(" `"))
    first, then = plain.next_token(start), plain.next_token([*start, bare])
    negative = float(first[minus] + first[bare] * then[spaced_minus])
    positive = float(first[bare] * (then[one] + then[spaced_one]))
    assert reply.probs["-1"] == pytest.approx(negative / (negative + positive), abs=1e-5)
    assert reply.mass == pytest.approx((negative + positive) / float(first[[bare, minus, dollar]].sum()), abs=1e-5)


@pytest.mark.parametrize(
    ("choices", "prefill", "kept"), [(("-1", "1"), None, False), (("-1", "1"), "", True), (("2", "1"), None, True)]
)
def test_only_a_saved_run_that_misread_such_names_is_started_again(merging_model, capsys, choices, prefill, kept):
    old = open_model(
        f"hf:{merging_model}", ("yes", "no"), "exact", settings={} if prefill is None else {"reply_start": prefill}
    )
    model = open_model(f"hf:{merging_model}", choices, "exact")
    model.resume([old.model_info])
    model.prepare([make_request(choices)])
    assert (model.model_info == old.model_info) == kept == ("misread" not in capsys.readouterr().err)


@pytest.mark.parametrize("temperature", [0, 0.5])
def test_the_second_ask_samples_from_the_allowed_names_at_the_set_temperature(tiny, temperature):
    model = open_local(tiny, "sample", temperature=temperature)
    held = get_replies(model, *(replace(make_request(constrain_to_choices=True), key=str(i)) for i in range(300)))
    assert {(reply.status, reply.probs) for reply in held} == {("ok", None)}
    seen, probs = (
        Counter(reply.output for reply in held),
        expected_probs(PlainForwardPass(tiny), model.render_prompt(make_request())),
    )
    best = max(probs, key=probs.get)
    share = probs[best] ** 2 / sum(p**2 for p in probs.values()) if temperature else 1
    assert seen.keys() <= set(NAMES) and stats.binomtest(seen[best], 300, share).pvalue > 0.01


def test_the_smallest_cache_is_large_enough_for_the_second_ask(tiny, monkeypatch):
    monkeypatch.setattr(local, "plan_cache", lambda _, __, ___, longest, gpu: CachePlan(longest, 32))
    model, first = open_local(tiny, "sample"), make_request()
    model.prepare([first])
    again = make_request(
        prompt="Reply with the name alone.", turns=((first.prompt, "Hm, well"),), constrain_to_choices=True
    )
    ((_, reply),) = model.answer(deque([again]), None)
    assert reply.output in NAMES

"""The engine gives the same results as plain forward passes, while computing each distinct token about once."""

import gc
import weakref
from collections import Counter, deque

import pandas as pd
import pytest
import torch
from scipy import stats

import lib
from lib.models import open_model
from lib.models.local import attention, checkpoint, engine
from lib.models.local import model as local
from lib.models.local.capacity import CachePlan
from lib.routing import ROUTES
from lib.schema.calls import Request
from tests.models.local.helpers import SMALL, assert_matches_plain_pass, run
from tests.tiny_models import PlainForwardPass, save_tiny

ONE_SEED = lib.design("quick", only="fixed", seeds=1, orders=1, conditions=["true"])


def test_probabilities_match_a_plain_forward_pass_in_both_experiments(tiny):
    table, plain = run(tiny), PlainForwardPass(tiny)
    assert set(table.experiment) == {"fixed", "loop"}
    assert table.score.std() > 0.05
    assert_matches_plain_pass(table, plain)
    row = next(table.itertuples())
    first_tokens = [plain.tokenizer.encode(route)[0] for route in ROUTES[:4]]
    assert len(set(first_tokens)) == 4
    assert row.mass == pytest.approx(float(plain.next_token(plain.ids(row))[first_tokens].sum()), abs=1e-6)


def test_answers_that_share_their_first_tokens_match_a_plain_forward_pass(tiny):
    names = ["card", "card_arrival", "card_about_to_expire", "cash", "top up"]
    frame = pd.DataFrame({"text": [f"ticket {i}" for i in range(100)], "kind": names * 20})
    design = lib.design("quick", only="fixed", seeds=1, conditions=["true", "flipped"])
    settings = {"spellings": "one", "reply_start": ""}
    table = lib.flip_table(frame, "text", "kind", f"hf:{tiny}", design=design, settings=settings).table
    assert_matches_plain_pass(table, PlainForwardPass(tiny), names)
    assert all(sum(probs.values()) == pytest.approx(1) for probs in table.probs)


@pytest.mark.parametrize("readout", ["exact", "sample"])
def test_batching_and_eviction_change_no_reply(tiny, monkeypatch, readout):
    roomy = run(tiny, readout=readout)
    for plan in CachePlan(900, 50), CachePlan(2500, 4096):
        monkeypatch.setattr(local, "plan_cache", lambda *_, plan=plan: plan)
        tight = run(tiny, readout=readout)
        assert list(tight.reply) == list(roomy.reply)
        assert list(tight.score) == pytest.approx(list(roomy.score), abs=1e-5)


def test_greedy_replies_equal_those_of_transformers_generate(tiny):
    plain = PlainForwardPass(tiny)
    for row in run(tiny, readout="sample", settings={"temperature": 0}).iloc[::9].itertuples():
        ids = torch.tensor([plain.ids(row)])
        expected = plain.network.generate(ids, do_sample=False, max_new_tokens=8)[0, ids.shape[1] :]
        assert row.reply == plain.tokenizer.decode(expected).removesuffix("<|im_end|>")


def test_sampled_tokens_follow_the_whole_distribution_at_temperature_08(tiny):
    model = open_model(f"hf:{tiny}", ROUTES[:4], "sample", settings={"max_tokens": 1})
    requests = [Request("", (), ROUTES[:4], f"key-{i}", system="Guess.", prompt="Order:") for i in range(4000)]
    model.prepare(requests[:1])
    seen = Counter(result.output for _, result in model.answer(deque(requests), None))
    plain, expected = PlainForwardPass(tiny), Counter()
    for token, p in enumerate(plain.next_token(plain.ids(requests[0]), 0.8).tolist()):
        expected[plain.tokenizer.decode([token]).removesuffix("<|im_end|>")] += 4000 * p
    common = [reply for reply, n in expected.items() if n >= 10]
    observed, wanted = ([*(c[r] for r in common), c.total() - sum(c[r] for r in common)] for c in (seen, expected))
    assert wanted[-1] > 200  # a top-k or top-p cut would lose this tail
    assert stats.chisquare(observed, wanted).pvalue > 0.01


@pytest.mark.parametrize("name", ["published", "balanced"])
def test_each_distinct_token_is_computed_about_once(tiny, monkeypatch, name):
    design = lib.design(name, seeds=2, sizes=[4, 8], orders=8, loop_seeds=3, trials=8)
    monkeypatch.setattr(local, "plan_cache", lambda *_: CachePlan(4096, 512))
    model = open_model(f"hf:{tiny}", ROUTES[:4], "exact", settings={"spellings": "one"})
    computed, embeddings = [], model.checkpoint.load("float32", None).get_input_embeddings()
    with embeddings.register_forward_pre_hook(lambda _, inputs: computed.append(inputs[0].numel())):
        table, plain, trie, distinct = run(model, design), PlainForwardPass(tiny), {}, 0
    for row in table.itertuples():
        node = trie
        for token in plain.ids(row):
            distinct += token not in node
            node = node.setdefault(token, {})
    assert distinct > 2 * 4096  # so tokens had to be evicted
    assert distinct <= sum(computed) <= 1.1 * distinct


def test_long_instructions_are_cached_once_for_all_prompts(tiny, monkeypatch):
    monkeypatch.setattr(local, "plan_cache", lambda *_: CachePlan(4096, 4096))
    model = open_model(f"hf:{tiny}", ROUTES[:4], "exact", settings={"spellings": "one"})
    asked = [Request("", (), ROUTES[:4], "key", system="Guess. " * 200, prompt=f"Order {i}:") for i in range(100)]
    model.prepare(asked)
    at_once, passes = asked[: model.queue_length], []
    with model.engine.network.lm_head.register_forward_pre_hook(lambda *_: passes.append(1)):
        replies = [reply for _, reply in model.answer(deque(at_once), None)]
    assert len(passes) == 1 and sum(reply.usage.tokens_in for reply in replies) > 2 * 4096


def test_running_out_of_memory_shrinks_the_cache_and_the_run_goes_on(tiny, monkeypatch, capsys):
    expected, layout = run(tiny, readout="sample"), attention.PassLayout

    def cramped(nodes, cache, device):
        if len(nodes) > 300:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return layout(nodes, cache, device)

    monkeypatch.setattr(attention, "PassLayout", cramped)
    assert list(run(tiny, readout="sample").reply) == list(expected.reply)
    assert "smaller cache" in capsys.readouterr().err


def test_running_out_of_memory_with_the_smallest_cache_stops_the_run(tiny, monkeypatch):
    def full(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    run(tiny, lib.design(SMALL, only="fixed", seeds=1))  # it passes the check on loading
    monkeypatch.setattr(attention, "PassLayout", full)
    monkeypatch.setattr(engine.gc, "collect", lambda: 0)  # slow, at each halving
    with pytest.raises(lib.Stopped, match="even on one prompt"):
        run(tiny)


def test_the_plain_engine_asks_for_one_row_of_logits_and_explains_a_lack_of_memory(tmp_path):
    folder, rows = save_tiny(tmp_path, "Mistral", sliding_window=64), []

    def full(_, inputs):
        rows.append(inputs[0].shape[1])
        raise torch.OutOfMemoryError("CUDA out of memory")

    head = checkpoint.Checkpoint(str(folder), None).load("float32", None).lm_head
    with head.register_forward_pre_hook(full), pytest.raises(lib.Stopped, match="even on one prompt"):
        run(folder)
    assert rows == [1]


def test_cudnn_attention_is_turned_off_only_during_a_forward_pass(tiny):
    network, seen = checkpoint.Checkpoint(str(tiny), None).load("float32", None), set()
    with network.lm_head.register_forward_pre_hook(lambda *_: seen.add(torch.backends.cuda.cudnn_sdp_enabled())):
        run(tiny, lib.design("quick", only="fixed", seeds=1, orders=2, conditions=["true"]))
    assert seen == {False} and torch.backends.cuda.cudnn_sdp_enabled()


def test_logits_that_are_not_finite_stop_the_run(tiny, tmp_path):
    plain = PlainForwardPass(tiny)
    plain.network.lm_head.weight.data[7] = 1e5  # infinite in float16
    plain.network.save_pretrained(tmp_path)
    plain.tokenizer.save_pretrained(tmp_path)
    with pytest.raises(lib.Stopped, match=r"not finite.*--set dtype=float32 \("):
        run(tmp_path, settings={"dtype": "float16"})


def test_a_prompt_longer_than_the_context_is_refused_before_any_call(tmp_path):
    folder = save_tiny(tmp_path / "model", max_position_embeddings=600)
    with pytest.raises(lib.BadInput, match=r"64 past attempts needs .* holds 600"):
        run(folder, lib.design(SMALL, sizes=[4, 64]), out=tmp_path / "out")
    assert not list((tmp_path / "out" / "calls").iterdir())


@pytest.mark.parametrize(
    ("owner", "step"), [(engine.KVCache, "write"), (engine.PrefixTree, "extend"), (engine.Job, "advance")]
)
def test_the_traceback_of_an_interrupt_keeps_neither_the_weights_nor_the_cache_alive(tiny, monkeypatch, owner, step):
    lib.run(f"hf:{tiny}", ONE_SEED)
    usual, calls = getattr(owner, step), iter([False])

    def interrupted(*arguments):
        if next(calls, True):
            raise KeyboardInterrupt
        return usual(*arguments)

    monkeypatch.setattr(owner, step, interrupted)
    with pytest.raises(KeyboardInterrupt) as kept:
        lib.run(f"hf:{tiny}", lib.design(ONE_SEED, seeds=2))
    weights = weakref.ref(checkpoint._loaded.popitem()[1].lm_head.weight)
    gc.collect()
    assert kept.tb and weights() is None
    assert not any(type(each) is engine.KVCache for each in gc.get_objects())

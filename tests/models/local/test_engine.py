import json
from collections import Counter, deque
from dataclasses import replace
from pathlib import Path
from random import Random

import pandas as pd
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import lib
from lib.models import open_model
from lib.models.local import attention, checkpoint, cpu, engine
from lib.models.local import model as local
from lib.models.local.capacity import MemoryPlan
from lib.models.local.tree import Tree
from lib.routing import ROUTES, Routing
from lib.schema.calls import Request
from tests.support.tiny_models import Plain, save_tiny

SMALL = lib.design("quick", seeds=2, orders=2, loop_seeds=2, trials=4)
ANYWAY = ["pilot", "no-memory"]


def run(model, design=SMALL, **options):
    """With one spelling of each answer, which is what `Plain.constrained` reads."""
    if isinstance(model, Path | str) and options.get("readout") != "sample":
        options["settings"] = {"spellings": "one", "reply_start": ""} | options.get("settings", {})
    return lib.run(f"hf:{model}" if isinstance(model, Path) else model, design, override=ANYWAY, **options)


def assert_matches(table, plain, choices=ROUTES[:4], tolerance=2e-5):
    for row in table.itertuples():
        assert row.probs == pytest.approx(plain.constrained(row, choices), abs=tolerance)


def test_probabilities_match_a_plain_forward_pass_in_both_experiments(tiny):
    table, plain = run(tiny), Plain(tiny)
    assert set(table.experiment) == {"fixed", "loop"}
    assert table.score.std() > 0.05
    assert_matches(table, plain)
    row = next(table.itertuples())
    first_tokens = [plain.tokenizer.encode(route)[0] for route in ROUTES[:4]]
    assert len(set(first_tokens)) == 4
    assert row.mass == pytest.approx(float(plain.next_token(plain.ids(row))[first_tokens].sum()), abs=1e-6)


def test_answers_that_share_their_first_tokens(tiny):
    names = ["card", "card_arrival", "card_about_to_expire", "cash", "top up"]
    frame = pd.DataFrame({"text": [f"ticket {i}" for i in range(100)], "kind": names * 20})
    design = lib.design("quick", only="fixed", seeds=1, conditions=["true", "flipped"])
    settings = {"spellings": "one", "reply_start": ""}
    table = lib.flip_table(frame, "text", "kind", f"hf:{tiny}", design=design, settings=settings).table
    assert_matches(table, Plain(tiny), names)
    assert all(sum(probs.values()) == pytest.approx(1) for probs in table.probs)


@pytest.mark.parametrize("readout", ["exact", "sample"])
def test_batching_and_eviction_change_no_reply(tiny, monkeypatch, readout):
    roomy = run(tiny, readout=readout)
    for plan in MemoryPlan(900, 50), MemoryPlan(2500, 4096):
        monkeypatch.setattr(local, "plan_memory", lambda *_, plan=plan: plan)
        tight = run(tiny, readout=readout)
        assert list(tight.reply) == list(roomy.reply)
        assert list(tight.score) == pytest.approx(list(roomy.score), abs=1e-5)


def test_greedy_replies_equal_generate(tiny):
    plain = Plain(tiny)
    for row in run(tiny, readout="sample", settings={"temperature": 0}).iloc[::9].itertuples():
        ids = torch.tensor([plain.ids(row)])
        expected = plain.network.generate(ids, do_sample=False, max_new_tokens=8)[0, ids.shape[1] :]
        assert row.reply == plain.tokenizer.decode(expected).removesuffix("<|im_end|>")


def test_sampled_tokens_follow_the_whole_distribution_at_temperature_08(tiny):
    model = open_model(f"hf:{tiny}", ROUTES[:4], "sample", settings={"max_tokens": 1})
    requests = [Request("", (), ROUTES[:4], f"key-{i}", system="Guess.", prompt="Order:") for i in range(4000)]
    model.prepare(requests[:1])
    seen = Counter(result.output for _, result in model.answer(deque(requests), None))
    plain, expected = Plain(tiny), Counter()
    for token, p in enumerate(plain.next_token(plain.ids(requests[0]), 0.8).tolist()):
        expected[plain.tokenizer.decode([token]).removesuffix("<|im_end|>")] += 4000 * p
    common = [reply for reply, n in expected.items() if n >= 10]
    observed, wanted = ([*(c[r] for r in common), c.total() - sum(c[r] for r in common)] for c in (seen, expected))
    assert wanted[-1] > 200  # a top-k or top-p cut would lose this tail
    assert stats.chisquare(observed, wanted).pvalue > 0.01


@pytest.mark.parametrize("name", ["published", "balanced"])
def test_each_distinct_token_is_computed_about_once(tiny, monkeypatch, name):
    design = lib.design(name, seeds=2, sizes=[4, 8], orders=8, loop_seeds=3, trials=8)
    monkeypatch.setattr(local, "plan_memory", lambda *_: MemoryPlan(4096, 512))
    model = open_model(f"hf:{tiny}", ROUTES[:4], "exact", settings={"spellings": "one"})
    computed, embeddings = [], model.checkpoint.load("float32", None).get_input_embeddings()
    with embeddings.register_forward_pre_hook(lambda _, inputs: computed.append(inputs[0].numel())):
        table, plain, trie, distinct = run(model, design), Plain(tiny), {}, 0
    for row in table.itertuples():
        node = trie
        for token in plain.ids(row):
            distinct += token not in node
            node = node.setdefault(token, {})
    assert distinct > 2 * 4096  # so tokens had to be evicted
    assert distinct <= sum(computed) <= 1.1 * distinct


def test_long_instructions_take_their_room_in_the_cache_once(tiny, monkeypatch):
    monkeypatch.setattr(local, "plan_memory", lambda *_: MemoryPlan(4096, 4096))
    model = open_model(f"hf:{tiny}", ROUTES[:4], "exact", settings={"spellings": "one"})
    asked = [Request("", (), ROUTES[:4], "key", system="Guess. " * 200, prompt=f"Order {i}:") for i in range(100)]
    model.prepare(asked)
    at_once, passes = asked[: model.width], []
    with model.engine.network.lm_head.register_forward_pre_hook(lambda *_: passes.append(1)):
        replies = [reply for _, reply in model.answer(deque(at_once), None)]
    assert len(passes) == 1 and sum(reply.usage.tokens_in for reply in replies) > 2 * 4096


def test_running_out_of_memory_shrinks_and_goes_on(tiny, monkeypatch, capsys):
    expected, layout = run(tiny, readout="sample"), attention.Layout

    def cramped(nodes, pool, device):
        if len(nodes) > 300:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return layout(nodes, pool, device)

    monkeypatch.setattr(attention, "Layout", cramped)
    assert list(run(tiny, readout="sample").reply) == list(expected.reply)
    assert "Out of memory: going on" in capsys.readouterr().err


def test_memory_that_never_suffices_stops_the_run(tiny, monkeypatch):
    def full(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    run(tiny, lib.design(SMALL, only="fixed", seeds=1))  # it passes the check on loading
    monkeypatch.setattr(attention, "Layout", full)
    monkeypatch.setattr(engine.gc, "collect", lambda: 0)  # slow, at each halving
    with pytest.raises(lib.Stopped, match="Out of memory even"):
        run(tiny)


def test_the_plain_engine_asks_for_one_row_of_logits_and_explains_a_lack_of_memory(tmp_path):
    folder, rows = save_tiny(tmp_path, "Mistral", sliding_window=64), []

    def full(_, inputs):
        rows.append(inputs[0].shape[1])
        raise torch.OutOfMemoryError("CUDA out of memory")

    head = checkpoint.Checkpoint(str(folder), None).load("float32", None).lm_head
    with head.register_forward_pre_hook(full), pytest.raises(lib.Stopped, match="Out of memory even"):
        run(folder)
    assert rows == [1]


@pytest.mark.parametrize(
    ("kind", "changes", "reason"),
    [
        ("Mistral", {"sliding_window": 64}, "sliding window"),
        ("Qwen3", {"use_sliding_window": True, "sliding_window": 64, "max_window_layers": 1}, "sliding_attention"),
        ("Lfm2", {"layer_types": ["conv", "full_attention"], "head_dim": 8}, "conv"),
        ("Mamba", {}, "can't share prefixes"),
    ],
)
def test_other_architectures_take_the_plain_path_and_say_so(tmp_path, capsys, kind, changes, reason):
    folder = save_tiny(tmp_path, kind, **changes)
    table = run(folder, lib.design("quick", only="fixed", seeds=1, orders=2, conditions=["true"]))
    assert reason in capsys.readouterr().err
    assert_matches(table, Plain(folder))


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        ("SmolLM3", {"no_rope_layer_interval": 2}),
        ("Qwen3Moe", {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}),
    ],
)
def test_layers_without_positions_or_with_experts_share_prefixes(tmp_path, capsys, kind, changes):
    folder = save_tiny(tmp_path, kind, **changes)
    table = run(folder, lib.design("quick", only="fixed", seeds=1, orders=2, conditions=["true"]))
    assert "plain" not in capsys.readouterr().err
    assert_matches(table, Plain(folder))


def test_a_model_with_no_attention_heads_runs(tmp_path):
    saved = save_tiny(tmp_path, "Mamba") / "config.json"
    saved.write_text(json.dumps({name: v for name, v in json.loads(saved.read_text()).items() if "head" not in name}))
    assert_matches(run(tmp_path, lib.design("quick", only="fixed", seeds=1, orders=1, sizes=[0])), Plain(tmp_path))


def test_cudnn_is_off_only_while_a_pass_lasts(tiny):
    network, seen = checkpoint.Checkpoint(str(tiny), None).load("float32", None), set()
    with network.lm_head.register_forward_pre_hook(lambda *_: seen.add(torch.backends.cuda.cudnn_sdp_enabled())):
        run(tiny, lib.design("quick", only="fixed", seeds=1, orders=2, conditions=["true"]))
    assert seen == {False} and torch.backends.cuda.cudnn_sdp_enabled()


def test_float16_stays_close_and_is_never_pooled_with_float32(tiny, tmp_path, capsys):
    full, half = run(tiny, out=tmp_path), run(tiny, out=tmp_path, settings={"dtype": "float16"})
    assert "plain" not in capsys.readouterr().err
    fixed = (full.experiment == "fixed").to_numpy()
    assert 0 < (full.score - half.score)[fixed].abs().max() < 0.05
    assert lib.load(tmp_path).series.nunique() == 2


def test_logits_that_are_not_finite_stop_the_run(tiny, tmp_path):
    plain = Plain(tiny)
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


def test_a_changed_checkpoint_never_gets_old_replies(tmp_path):
    first = run(save_tiny(tmp_path / "model"), out=tmp_path / "out")
    second = run(save_tiny(tmp_path / "model", initializer_range=0.2), out=tmp_path / "out")
    assert (first.score - second.score).abs().max() > 0.05


@pytest.mark.parametrize(("capability", "dtype"), [((7, 5), "float16"), ((8, 0), "bfloat16")])
def test_a_t4_gets_float16(monkeypatch, capability, dtype):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
    assert checkpoint.default_dtype() == dtype


@given(st.integers(0, 10**6))
def test_eviction_never_breaks_a_path_or_shares_a_slot(seed):
    rng, tree, kept = Random(seed), Tree(40), []
    for _ in range(50):
        tokens = rng.choices(range(3), k=rng.randint(1, 10))
        while tree.missing(tokens) > len(tree.free):
            tree.evict(5, kept)
        kept = [*kept[-1:], tree.extend(tree.root, tokens, [])]
        kept[-1] = tree.extend(kept[-1], rng.choices(range(3), k=min(len(tree.free), 2)), [])
        assert all(tree.missing([node.token for node in tip.lineage()][::-1]) == 0 for tip in kept)
    reachable, nodes = [], [tree.root]
    while nodes:
        nodes += (children := list(nodes.pop().children.values()))
        reachable += [child.slot for child in children]
    assert sorted(reachable + tree.free) == list(range(40))


@pytest.mark.weights
class TestRealWeights:
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    design = replace(lib.design("quick", seeds=1, loop_seeds=1, trials=4, conditions=["true", "flipped"]), orders=2)

    def test_probabilities_match_a_plain_forward_pass(self):
        assert_matches(run(f"hf:{self.name}", self.design), Plain(self.name), tolerance=1e-4)

    def test_starting_the_reply_raises_the_mass_on_routes(self):
        table = run(f"hf:{self.name}", self.design, settings={"reply_start": "Route:"}, task=Routing())
        assert table.mass.mean() > 0.5

    @pytest.mark.parametrize("bits", ["8bit", "4bit"])
    def test_quantized_weights_run_on_the_fast_path(self, bits, capsys):
        design = lib.design(self.design, only="fixed")
        table = run(f"hf:{self.name}", design, settings={"quantize": bits})
        assert "plain" not in capsys.readouterr().err
        network = next(iter(checkpoint._loaded.values()))
        assert any(bits in type(layer).__name__.lower() for layer in network.modules())
        config = transformers.BitsAndBytesConfig(**{f"load_in_{bits}": True}, bnb_4bit_quant_type="nf4")
        plain = Plain(self.name, quantization_config=config, device_map={"": "cpu"})
        assert_matches(table, plain, tolerance=0.15 if bits == "8bit" else 0.03)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this torch has no oneDNN")
@pytest.mark.parametrize("amd", [True, False])
@pytest.mark.parametrize(
    ("kind", "changes"),
    [("Qwen3", {"attention_bias": True}), ("Granite", {"attention_multiplier": 0.4, "tie_word_embeddings": True})],
)
def test_the_kernels_for_amd_change_no_probability(tmp_path, monkeypatch, capsys, amd, kind, changes):
    monkeypatch.setattr(cpu, "_is_amd", lambda: amd)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    folder = save_tiny(tmp_path, kind, **changes)
    with torch.profiler.profile() as profile:
        table = run(folder, lib.design(SMALL, only="fixed", seeds=1))
    kernels = {"mkldnn::_linear_pointwise", "mkldnn::_reorder_linear_weight", "aten::mkldnn_convolution"}
    assert kernels & {event.key for event in profile.key_averages()} == (kernels if amd else set())
    assert "plain" not in capsys.readouterr().err
    assert_matches(table, Plain(folder))

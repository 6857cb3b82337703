"""Each architecture gets the tree engine if that gives the right logits, and the plain engine otherwise."""

import json

import pytest

import lib
from tests.models.local.helpers import assert_matches_plain_pass, run
from tests.tiny_models import PlainForwardPass, save_tiny


@pytest.mark.parametrize(
    ("kind", "changes", "reason"),
    [
        ("Mistral", {"sliding_window": 64}, "sliding window"),
        ("Qwen3", {"use_sliding_window": True, "sliding_window": 64, "max_window_layers": 1}, "sliding_attention"),
        ("Lfm2", {"layer_types": ["conv", "full_attention"], "head_dim": 8}, "conv"),
        ("Mamba", {}, "can't share prefixes"),
    ],
)
def test_unsupported_architectures_use_the_plain_engine_and_say_why(tmp_path, capsys, kind, changes, reason):
    folder = save_tiny(tmp_path, kind, **changes)
    table = run(folder, lib.design("quick", only="fixed", seeds=1, orders=2, conditions=["true"]))
    assert reason in capsys.readouterr().err
    assert_matches_plain_pass(table, PlainForwardPass(folder))


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        ("SmolLM3", {"no_rope_layer_interval": 2}),
        ("Qwen3Moe", {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}),
    ],
)
def test_models_with_positionless_layers_or_experts_use_the_tree_engine(tmp_path, capsys, kind, changes):
    folder = save_tiny(tmp_path, kind, **changes)
    table = run(folder, lib.design("quick", only="fixed", seeds=1, orders=2, conditions=["true"]))
    assert "plain" not in capsys.readouterr().err
    assert_matches_plain_pass(table, PlainForwardPass(folder))


def test_a_model_with_no_attention_heads_runs(tmp_path):
    saved = save_tiny(tmp_path, "Mamba") / "config.json"
    saved.write_text(json.dumps({name: v for name, v in json.loads(saved.read_text()).items() if "head" not in name}))
    assert_matches_plain_pass(
        run(tmp_path, lib.design("quick", only="fixed", seeds=1, orders=1, sizes=[0])), PlainForwardPass(tmp_path)
    )

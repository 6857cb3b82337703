"""The faster kernels for AMD processors are used only there, and change no result."""

import pytest
import torch

import lib
from lib.models.local import cpu
from tests.models.local.helpers import SMALL, assert_matches_plain_pass, run
from tests.tiny_models import PlainForwardPass, save_tiny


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
    assert_matches_plain_pass(table, PlainForwardPass(folder))

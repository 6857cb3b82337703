"""A checkpoint is loaded in the right dtype, without wasting RAM, and is told apart from other versions of itself."""

import sys

import pytest
import torch

import lib
from lib.models.local import checkpoint
from tests.models.local.helpers import run
from tests.tiny_models import save_tiny

ONE_SEED = lib.design("quick", only="fixed", seeds=1, orders=1, conditions=["true"])


@pytest.mark.parametrize(("capability", "dtype"), [((7, 5), "float16"), ((8, 0), "bfloat16")])
def test_the_default_dtype_follows_what_the_gpu_supports(monkeypatch, capability, dtype):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
    assert checkpoint.default_dtype() == dtype


def test_a_changed_checkpoint_never_gets_old_replies(tmp_path):
    first = run(save_tiny(tmp_path / "model"), out=tmp_path / "out")
    second = run(save_tiny(tmp_path / "model", initializer_range=0.2), out=tmp_path / "out")
    assert (first.score - second.score).abs().max() > 0.05


def test_8_bit_products_log_no_warnings(tiny, caplog):
    pytest.importorskip("bitsandbytes")
    assert len(lib.run(f"hf:{tiny}", ONE_SEED, settings={"quantize": "8bit"}))
    assert "MatMul8bitLt" not in caplog.text


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_checkpoints_file_is_not_kept_memory_mapped(tmp_path):
    network = checkpoint.Checkpoint(str(save_tiny(tmp_path)), None).load("float32", None)
    with open("/proc/self/maps") as maps:
        assert str(tmp_path) not in maps.read()
    assert network.dtype == torch.float32

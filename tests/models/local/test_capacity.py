"""The cache is planned to fit in the free memory, and a model that can't fit is refused with usable advice."""

import pytest
import torch
import transformers

import lib
from lib.models.local import capacity, checkpoint
from lib.models.local.capacity import Precision, cache_bytes_per_token, plan_cache
from tests.tiny_models import save_tiny

GIB = 2**30
ONE_SEED = lib.design("quick", only="fixed", seeds=1, orders=1, conditions=["true"])


@pytest.fixture(scope="module")
def qwen3_4b():
    """Return Qwen3-4B with its real shapes, but no weights."""
    config = transformers.Qwen3Config(
        num_hidden_layers=36,
        hidden_size=2560,
        num_attention_heads=32,
        num_key_value_heads=8,
        head_dim=128,
        intermediate_size=9728,
        vocab_size=151_936,
        tie_word_embeddings=True,
    )
    with torch.device("meta"):
        return transformers.Qwen3ForCausalLM(config)


def test_the_plan_for_qwen3_4b_fits_in_14_gib(qwen3_4b):
    config, weights = qwen3_4b.config, capacity.weight_bytes(qwen3_4b, Precision(2, None))
    assert weights / GIB == pytest.approx(7.5, abs=0.05)
    assert cache_bytes_per_token(config, 2) == 144 * 1024
    plan = plan_cache(config, 2, 14 * GIB - weights, 1000, gpu=True)
    assert weights + plan.bytes_needed(config, 2) < 14 * GIB
    assert 20 * 1000 < plan.slots < 120 * 1000  # many loops at once, but not all 120
    assert plan_cache(config, 2, 2 * GIB, 1000, gpu=True).bytes_needed(config, 2) < 2 * GIB


def test_the_cache_stays_small_on_a_cpu_with_plenty_of_ram(qwen3_4b):
    plan = plan_cache(qwen3_4b.config, 4, 500 * GIB, 1000, gpu=False)
    assert plan.bytes_needed(qwen3_4b.config, 4) < 0.1 * capacity.weight_bytes(qwen3_4b, Precision(4, None))


@pytest.mark.parametrize(
    ("gpu", "itemsize", "free", "message"),
    [
        (False, 4, 12e9, r"needs 16\.\d GB of RAM, but only 12.0 GB is free. Choose --set dtype=bfloat16 \(8\.\d GB\)"),
        (True, 2, 4e9, r"of GPU memory.* Choose --set quantize=4bit \(3\.\d GB\), a smaller"),
        (True, 2, 1e9, "Choose a smaller model or"),
    ],
)
def test_a_refusal_recommends_only_the_settings_that_would_fit(qwen3_4b, monkeypatch, gpu, itemsize, free, message):
    monkeypatch.setattr(capacity, "free_memory", lambda gpu: free)
    with pytest.raises(lib.BadInput, match=message):
        capacity.check_fit("Qwen3-4B", qwen3_4b, Precision(itemsize, None), 1000, gpu)


def test_advice_on_an_overflow_recommends_only_what_fits_on_a_t4(qwen3_4b, tiny, monkeypatch):
    opened = checkpoint.Checkpoint(str(tiny), None)
    monkeypatch.setattr(opened, "_build_skeleton", lambda: qwen3_4b)
    monkeypatch.setattr(checkpoint, "default_dtype", lambda: "float16")
    advice = opened.advise_on_overflow("float16", None, 1000, free=15.5e9 - 8.04e9)
    assert "Choose --set dtype=float32 --set quantize=4bit (4.1 GB), a smaller model" in advice


def test_a_model_too_large_is_refused_before_its_weights_are_read(tmp_path):
    config = transformers.AutoConfig.from_pretrained(save_tiny(tmp_path))
    config.intermediate_size = 10**11
    config.save_pretrained(tmp_path)
    (tmp_path / "model.safetensors").unlink()
    with pytest.raises(lib.BadInput, match="GB is free"):
        lib.run(f"hf:{tmp_path}", ONE_SEED)


@pytest.mark.parametrize(
    ("membership", "mount", "limit", "stat", "unlimited"),
    [
        ("0::/pod/job", "", "memory.max", "anon 300\nfile 5000", "max"),
        ("4:memory:/pod/job\n1:cpu:/", "memory", "memory.limit_in_bytes", "cache 5000\ntotal_rss 300", 2**63),
    ],
)
def test_the_tightest_limit_of_a_container_counts(tmp_path, membership, mount, limit, stat, unlimited):
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(membership)
    for group, value in (("pod", 1000), ("pod/job", unlimited)):
        folder = tmp_path / "sys/fs/cgroup" / mount / group
        folder.mkdir(parents=True)
        (folder / limit).write_text(f"{value}\n")
        (folder / "memory.stat").write_text(stat)
    assert min(capacity.free_ram_in_cgroups(tmp_path)) == 700

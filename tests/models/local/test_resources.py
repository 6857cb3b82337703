"""What a local model takes of the machine: its memory and its cores."""

import gc
import os
import subprocess
import sys
import weakref

import pytest
import torch
import transformers

import lib
from lib.models.local import capacity, checkpoint, engine
from lib.models.local.capacity import bytes_per_token, plan_memory
from tests.support.tiny_models import save_tiny

GIB = 2**30
ONE_SEED = lib.design("quick", only="fixed", seeds=1, orders=1, conditions=["true"])


@pytest.fixture(scope="module")
def qwen3_4b():
    """Its real shapes, with no weights."""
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
    config, weights = qwen3_4b.config, capacity.weight_bytes(qwen3_4b, 2, None)
    assert weights / GIB == pytest.approx(7.5, abs=0.05)
    assert bytes_per_token(config, 2) == 144 * 1024
    plan = plan_memory(config, 2, 14 * GIB - weights, 1000, gpu=True)
    assert weights + plan.bytes(config, 2) < 14 * GIB
    assert 20 * 1000 < plan.capacity < 120 * 1000  # many loops at once, but not all 120
    assert plan_memory(config, 2, 2 * GIB, 1000, gpu=True).bytes(config, 2) < 2 * GIB


def test_a_roomy_host_is_not_filled_with_cache(qwen3_4b):
    plan = plan_memory(qwen3_4b.config, 4, 500 * GIB, 1000, gpu=False)
    assert plan.bytes(qwen3_4b.config, 4) < 0.1 * capacity.weight_bytes(qwen3_4b, 4, None)


@pytest.mark.parametrize(
    ("gpu", "itemsize", "free", "message"),
    [
        (False, 4, 12e9, r"needs 16\.\d GB of memory, but 12.0 GB is free. Choose --set dtype=bfloat16 \(8\.\d GB\)"),
        (True, 2, 4e9, r"of GPU memory.* Choose --set quantize=4bit \(3\.\d GB\), a smaller"),
        (True, 2, 1e9, "Choose a smaller model or"),
    ],
)
def test_a_refusal_names_only_the_cures_that_fit(qwen3_4b, monkeypatch, gpu, itemsize, free, message):
    monkeypatch.setattr(capacity, "free_memory", lambda gpu: free)
    with pytest.raises(lib.BadInput, match=message):
        capacity.check_fit("Qwen3-4B", qwen3_4b, itemsize, None, 1000, gpu)


def test_an_overflow_on_a_t4_is_advised_only_what_fits(qwen3_4b, tiny, monkeypatch):
    opened = checkpoint.Checkpoint(str(tiny), None)
    monkeypatch.setattr(opened, "_skeleton", lambda: qwen3_4b)
    monkeypatch.setattr(checkpoint, "default_dtype", lambda: "float16")
    advice = opened.overflow_cure("float16", None, 1000, free=15.5e9 - 8.04e9)
    assert "Choose --set dtype=float32 --set quantize=4bit (4.1 GB), a smaller model" in advice


@pytest.mark.parametrize(("owner", "step"), [(engine.Pool, "write"), (engine.Tree, "extend"), (engine.Job, "advance")])
def test_a_kept_interrupt_holds_neither_weights_nor_cache(tiny, monkeypatch, owner, step):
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
    assert not any(type(each) is engine.Pool for each in gc.get_objects())


def test_8_bit_products_log_no_warnings(tiny, caplog):
    pytest.importorskip("bitsandbytes")
    assert len(lib.run(f"hf:{tiny}", ONE_SEED, settings={"quantize": "8bit"}))
    assert "MatMul8bitLt" not in caplog.text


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
    assert min(capacity.room_in_cgroups(tmp_path)) == 700


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_stored_weights_are_not_mapped_beside_the_loaded_ones(tmp_path):
    network = checkpoint.Checkpoint(str(save_tiny(tmp_path)), None).load("float32", None)
    with open("/proc/self/maps") as maps:
        assert str(tmp_path) not in maps.read()
    assert network.dtype == torch.float32


@pytest.mark.skipif(sys.platform != "linux", reason="reads the report of GNU OpenMP")
@pytest.mark.parametrize(("own", "spins"), [({}, "0"), ({"GOMP_SPINCOUNT": "77"}, "77")])
def test_threads_do_not_spin_unless_the_user_asks(own, spins):
    program = "import os, lib.models.local.threads as t; t.load_torch(); assert 'OMP_WAIT_POLICY' not in os.environ"
    environment = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    environment |= {"OMP_DISPLAY_ENV": "verbose", **own}
    report = subprocess.run(
        [sys.executable, "-c", program], env=environment, capture_output=True, text=True, check=True
    )
    assert f"GOMP_SPINCOUNT = '{spins}'" in report.stderr

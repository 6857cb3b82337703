import sys
from pathlib import Path

import pytest
from helpers import serving

import lib

pytestmark = pytest.mark.weights
NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"


def test_transformers_serve_gives_the_replies_of_the_local_engine(tmp_path):
    def command(port):
        serve = [str(Path(sys.executable).with_name("transformers")), "serve", NAME]
        return [*serve, "--host", "127.0.0.1", "--port", port, "--dtype", "float32", "--device", "cpu"]

    design = lib.design("quick", seeds=1, loop_seeds=1, orders=2, trials=3, sizes=[2], conditions=["true", "flipped"])
    greedy = {"settings": {"temperature": 0, "max_tokens": 6}, "override": ["pilot"]}
    with serving(command, "/health", tmp_path / "server.log") as url:
        served = lib.run(f"server:{NAME}", design, tmp_path / "out", base_url=f"{url}/v1", concurrency=2, **greedy)
    local = lib.run(f"hf:{NAME}", design, readout="sample", **greedy)
    assert len(served) == design.calls and served.reply.str.len().min() > 0
    for column in ("prompt", "reply", "answer", "tokens_in"):
        assert served[column].fillna(0).tolist() == local[column].fillna(0).tolist()

"""The engine matches plain forward passes on SmolLM2-135M's real weights, quantized or not."""

from dataclasses import replace

import pytest
import transformers

import lib
from lib.models.local import checkpoint
from lib.routing import Routing
from tests.models.local.helpers import assert_matches_plain_pass, run
from tests.tiny_models import PlainForwardPass


@pytest.mark.weights
class TestRealWeights:
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    design = replace(lib.design("quick", seeds=1, loop_seeds=1, trials=4, conditions=["true", "flipped"]), orders=2)

    def test_probabilities_match_a_plain_forward_pass(self):
        assert_matches_plain_pass(run(f"hf:{self.name}", self.design), PlainForwardPass(self.name), tolerance=1e-4)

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
        plain = PlainForwardPass(self.name, quantization_config=config, device_map={"": "cpu"})
        assert_matches_plain_pass(table, plain, tolerance=0.15 if bits == "8bit" else 0.03)

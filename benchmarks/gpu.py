"""Checks the local engine on a CUDA GPU, with a model of Qwen3-4B's shape and random weights.

Run it with `python -m benchmarks.gpu`. It needs a card with 24 GB or more, and downloads nothing. Random weights say
nothing about the real model's answers, or about whether its activations overflow in float16.
"""

import gc
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tokenizers
import torch
import transformers

import lib

GIB = 2**30
T4_FREE_BYTES = 14 * GIB
ROUTES = lib.Routing().about.choices
SMALL_DESIGN = lib.design("quick", seeds=4, loop_seeds=2, trials=6, conditions=["true", "flipped"])
CHAT_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}<|im_start|>assistant\n"
)
QWEN3_4B: dict[str, Any] = {
    "num_hidden_layers": 36,
    "hidden_size": 2560,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "intermediate_size": 9728,
    "vocab_size": 151_936,
    "tie_word_embeddings": True,
}


def save_random_qwen(folder: Path, overflow: bool = False) -> Path:
    """Save the model, with a tokenizer in which each route is one token. `overflow` makes it too large for float16."""
    calls = lib.run("ref:random", lib.design("quick", only="fixed"))
    vocabulary = tokenizers.ByteLevelBPETokenizer()
    texts = [*calls.system, *calls.prompt, *ROUTES * 1000]
    vocabulary.train_from_iterator(texts, 600, special_tokens=["<|im_start|>", "<|im_end|>"], show_progress=False)
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer.from_str(vocabulary.to_str()),
        eos_token="<|im_end|>",
        chat_template=CHAT_TEMPLATE,
    )
    tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    config = transformers.Qwen3Config(**QWEN3_4B, eos_token_id=tokenizer.eos_token_id)
    with torch.device("cuda"):
        network = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    if overflow:
        network.model.layers[0].mlp.down_proj.weight.data *= 100_000
    network.save_pretrained(folder)
    return folder


def run(folder: Path, design: Any = SMALL_DESIGN, readout: str = "exact", **settings: Any) -> pd.DataFrame:
    """Run a design through the engine. A random model fails the pilot, so that check is turned off."""
    if readout == "exact":
        settings["spellings"] = "one"
    return lib.run(f"hf:{folder}", design, readout=readout, settings=settings, override=["pilot", "no-memory"])


def engine_probabilities(calls: pd.DataFrame) -> np.ndarray:
    return np.array([[probs[route] for route in ROUTES] for probs in calls.probs])


@torch.inference_mode()
def plain_probabilities(folder: Path, calls: pd.DataFrame, dtype: str, quantize: str | None) -> np.ndarray:
    """Return each route's probability from transformers' own forward pass, one whole prompt at a time."""
    options: dict[str, Any] = {"dtype": dtype, "device_map": {"": 0}}
    if quantize:
        options["quantization_config"] = transformers.BitsAndBytesConfig(
            load_in_8bit=quantize == "8bit",
            load_in_4bit=quantize == "4bit",
            bnb_4bit_quant_type="nf4",
            bnb_4bit_compute_dtype=dtype,
        )
    network = transformers.AutoModelForCausalLM.from_pretrained(folder, **options)
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder)
    route_tokens = [tokenizer.encode(route)[0] for route in ROUTES]
    probabilities = []
    for call in calls.itertuples():
        messages = [{"role": "system", "content": call.system}, {"role": "user", "content": call.prompt}]
        tokens = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
        with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
            logits = network(torch.tensor([tokens], device="cuda"), use_cache=False, logits_to_keep=1).logits[0, -1]
        probabilities.append(logits[route_tokens].double().softmax(0).tolist())
    return np.array(probabilities)


def release_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()


@contextmanager
def memory_of_a_t4() -> Iterator[None]:
    """Fill the card until the model, if one is loaded, and the free memory together are what a T4 has."""
    release_memory()
    available = torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved()
    ballast = torch.empty(available - T4_FREE_BYTES, dtype=torch.uint8, device="cuda")
    torch.cuda.reset_peak_memory_stats()
    started = time.perf_counter()
    try:
        yield
    finally:
        peak = (torch.cuda.max_memory_allocated() - len(ballast)) / GIB
        print(f"    {time.perf_counter() - started:.0f} s, and a peak of {peak:.1f} GiB")
        del ballast
        release_memory()


def check_precisions(folder: Path) -> None:
    """Compare the engine with a plain forward pass, beside the spread between prompts that an error would show as."""
    precisions = [("float32", None), ("bfloat16", None), ("float16", "8bit"), ("float16", "4bit"), ("float16", None)]
    for dtype, quantize in precisions:
        calls = run(folder, dtype=dtype, quantize=quantize)
        ours, plain = engine_probabilities(calls), plain_probabilities(folder, calls, dtype, quantize)
        error, spread = np.abs(ours - plain), np.abs(plain - plain.mean(axis=0)).mean()
        print(
            f"{quantize or dtype}: on {len(calls)} prompts a probability is off by {error.mean():.1e} on average and "
            f"{error.max():.1e} at most. Prompts differ from their mean by {spread:.1e}."
        )
        release_memory()


def check_that_it_fits_a_t4(folder: Path) -> None:
    runs: list[tuple[str, Any, dict[str, Any]]] = [
        ("balanced", lib.design("balanced"), {}),
        ("published", lib.design("published"), {"readout": "sample"}),
        ("loops of 64 trials", lib.design("quick", only="loop", trials=64), {}),
        ("quick, 8-bit", lib.design("quick"), {"quantize": "8bit"}),
        ("quick, 4-bit", lib.design("quick"), {"quantize": "4bit"}),
    ]
    for name, design, options in runs:
        with memory_of_a_t4():
            print(f"{name}: {len(run(folder, design, dtype='float16', **options)):,} calls")
    with memory_of_a_t4():
        try:
            run(folder, dtype="float32")
        except lib.BadInput as refusal:
            print(f"float32 is refused: {refusal}")
        else:
            raise AssertionError("float32 can't fit in a T4's memory.")


def check_running_out_of_memory(folder: Path) -> None:
    """Let torch allocate less than the card reports as free, so that the engine's plan fails and has to shrink."""
    design = lib.design("quick", only="fixed")
    expected = engine_probabilities(run(folder, design, dtype="float16"))
    release_memory()
    torch.cuda.set_per_process_memory_fraction(8.5 * GIB / torch.cuda.mem_get_info()[1])
    try:
        cramped = engine_probabilities(run(folder, design, dtype="float16"))
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    print(f"With 8.5 GiB, a probability changes by {np.abs(cramped - expected).max():.1e} at most.")
    release_memory()
    print(f"After the run, {torch.cuda.memory_allocated() / GIB:.1f} GiB stay allocated.")


def check_overflow(folder: Path) -> None:
    try:
        run(save_random_qwen(folder, overflow=True), dtype="float16")
    except lib.Stopped as stop:
        print(f"An overflow stops the run: {stop}")
    else:
        raise AssertionError("An overflow in float16 went unnoticed.")


def main() -> None:
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, transformers {transformers.__version__}")
    with tempfile.TemporaryDirectory() as scratch:
        folder = save_random_qwen(Path(scratch))
        check_precisions(folder)
        check_running_out_of_memory(folder)
        check_that_it_fits_a_t4(folder)
        check_overflow(folder)


if __name__ == "__main__":
    main()

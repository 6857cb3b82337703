"""Finds, identifies and loads a Hugging Face checkpoint."""

import gc
import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from typing import Any
from unittest import mock

import safetensors
import torch
import transformers
from transformers.utils.hub import cached_file

from ...errors import BadInput
from ...io.messages import in_notebook
from ..extras import require
from . import cpu
from .capacity import check_fit, cures, weight_bytes

DTYPES = {"float32": torch.float32, "float16": torch.float16, "bfloat16": torch.bfloat16}
_loaded: dict[tuple[str | None, ...], Any] = {}
# bitsandbytes says at every 8-bit product that it casts to float16.
logging.getLogger("bitsandbytes.autograd._functions").addFilter(lambda record: "will be cast" not in str(record.msg))


def default_dtype() -> str:
    if not torch.cuda.is_available():
        return "float32"
    # Not is_bf16_supported(): that counts slow emulation, and so says yes on a T4.
    return "bfloat16" if torch.cuda.get_device_capability()[0] >= 8 else "float16"


class Checkpoint:
    """The configuration and tokenizer, at once. The weights wait until a call needs them."""

    def __init__(self, name: str, revision: str | None) -> None:
        self.name, self.on_hub = name, not Path(name).is_dir()
        with self._explained():
            self.revision = _commit(name, revision) if self.on_hub else _fingerprint(Path(name))
            self._pin: dict[str, Any] = {"revision": self.revision} if self.on_hub else {}
            self._whole_config = transformers.AutoConfig.from_pretrained(name, **self._pin)
            self.config = self._whole_config.get_text_config()
            self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name, **self._pin)
            try:
                ends = transformers.GenerationConfig.from_pretrained(name, **self._pin).eos_token_id
            except OSError:
                ends = getattr(self.config, "eos_token_id", None)
        self.stops = {self.tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])} - {None}
        if not self.tokenizer.chat_template:
            raise BadInput(f"{name} has no chat template. Choose an instruction-tuned model.")

    def load(self, dtype: str, quantize: str | None, longest: int = 1) -> Any:
        """The latest model stays loaded for the next run, and makes way for a different one.

        One that couldn't also hold `longest` tokens is refused before its weights are fetched.
        """
        identity = (self.name, self.revision, dtype, quantize)
        if identity not in _loaded:
            _loaded.clear()
            gc.collect()
            torch.cuda.empty_cache()
            if skeleton := self._skeleton():
                check_fit(self.name, skeleton, DTYPES[dtype].itemsize, quantize, longest, torch.cuda.is_available())
            _loaded[identity] = self._load(dtype, quantize)
        return _loaded[identity]

    def overflow_cure(self, dtype: str, quantize: str | None, longest: int, free: int) -> str:
        """What to do about logits that aren't finite. `free` is the memory beside the loaded weights."""
        if dtype != "float16":
            return f"That is unlikely to come from {dtype}: check the model's weights."
        if not (skeleton := self._skeleton()):
            return "float16 can cause that. Choose --set dtype=float32."
        wider = {"dtype=bfloat16": (2, quantize)} if default_dtype() != "float16" else {}
        wider |= {"dtype=float32": (4, quantize), "dtype=float32 --set quantize=4bit": (4, "4bit")}
        return f"float16 can cause that. {cures(skeleton, wider, longest, free + weight_bytes(skeleton, 2, quantize))}"

    def _skeleton(self) -> Any:
        if getattr(self._whole_config, "quantization_config", None):  # its size can't be told from its shapes
            return None
        with self._explained(), torch.device("meta"):
            return transformers.AutoModelForCausalLM.from_config(deepcopy(self._whole_config))

    def _load(self, dtype: str, quantize: str | None) -> Any:
        options: dict[str, Any] = {}
        if quantize:
            require("bitsandbytes", "quantize")
            options["quantization_config"] = transformers.BitsAndBytesConfig(
                load_in_8bit=quantize == "8bit",
                load_in_4bit=quantize == "4bit",
                bnb_4bit_quant_type="nf4",
                bnb_4bit_compute_dtype=DTYPES[dtype],  # the default, float32, is slow on a GPU
            )
        with self._explained(), mock.patch("transformers.modeling_utils.safe_open", _open_unmapped):
            # A device map has accelerate stream the weights to the GPU, so the host never holds them all.
            device_map = {"": 0 if torch.cuda.is_available() else "cpu"}
            network = transformers.AutoModelForCausalLM.from_pretrained(
                self.name, dtype=DTYPES[dtype], device_map=device_map, **self._pin, **options
            )
        cpu.tune(network)
        return network.eval()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        if not in_notebook():
            transformers.logging.disable_progress_bar()
        try:
            yield
        except torch.OutOfMemoryError:
            raise BadInput(f"{self.name} doesn't fit on this GPU. Choose 8-bit or 4-bit weights.") from None
        except Exception as error:  # the hub, the tokenizers and safetensors each raise kinds of their own
            cause = (str(error).strip() or type(error).__name__).splitlines()[0]
            raise BadInput(
                f"Can't load the model {self.name}: check the name or folder, the connection and, for a gated "
                f"model, HF_TOKEN. ({cause})"
            ) from None


_from_hub = lru_cache(maxsize=4)(Checkpoint)


def open_checkpoint(name: str, revision: str | None) -> Checkpoint:
    """The hub is asked once, since a notebook opens a model at each move of a widget. A folder may have changed."""
    return Checkpoint(name, revision) if Path(name).is_dir() else _from_hub(name, revision)


def _open_unmapped(file: str, **options: Any) -> Any:
    """A mapped file stays in memory beside the weights made from it, and transformers has no switch to read instead."""
    if "backend" in options:
        options["backend"] = "pread"
    return safetensors.safe_open(file, **options)


def _commit(name: str, revision: str | None) -> str:
    """The hub's cache keeps each commit's files in a folder of that name."""
    return Path(cached_file(name, "config.json", revision=revision) or "").parent.name


def _fingerprint(folder: Path) -> str:
    """Changes when the folder's model is retrained. Large files are sampled, so that it takes under a second."""
    hashed = hashlib.sha256()
    for path in sorted(folder.iterdir()):
        if path.suffix in (".json", ".jinja", ".safetensors", ".bin", ".model"):
            size = path.stat().st_size
            with path.open("rb") as file:
                for start in range(0, size, max(size // 4096, 4096)):
                    file.seek(start)
                    hashed.update(file.read(4096))
    return hashed.hexdigest()[:16]

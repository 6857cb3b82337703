"""This module finds a Hugging Face checkpoint on the hub or in a folder, identifies its version, and loads it."""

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
from .capacity import Precision, advise_what_fits, check_fit, weight_bytes
from .network import Network

DTYPES = {"float32": torch.float32, "float16": torch.float16, "bfloat16": torch.bfloat16}
_FINGERPRINT_BLOCK_BYTES = 4096
_FINGERPRINT_BLOCKS = 4096  # about this many blocks are read from a large file
_loaded: dict[tuple[str | None, ...], Network] = {}  # holds at most one network, by (name, revision, dtype, quantize)
# bitsandbytes would log at every 8-bit matrix product that it casts to float16.
logging.getLogger("bitsandbytes.autograd._functions").addFilter(lambda record: "will be cast" not in str(record.msg))


def default_dtype() -> str:
    """Return float32 on a CPU, bfloat16 on a GPU that supports it natively, and float16 on an older GPU."""
    if not torch.cuda.is_available():
        return "float32"
    # is_bf16_supported() can't be used: it counts slow emulation, and so says yes on a T4.
    return "bfloat16" if torch.cuda.get_device_capability()[0] >= 8 else "float16"


class Checkpoint:
    """A Checkpoint is one version of a model. Its configuration and tokenizer load at once, and its weights later."""

    def __init__(self, name: str, revision: str | None) -> None:
        self.name = name
        self.on_hub = not Path(name).is_dir()
        with self._explain_load_errors():
            self.revision = _hub_commit(name, revision) if self.on_hub else _folder_fingerprint(Path(name))
            self._hub_options: dict[str, Any] = {"revision": self.revision} if self.on_hub else {}
            self._full_config = transformers.AutoConfig.from_pretrained(name, **self._hub_options)
            self.config = self._full_config.get_text_config()  # a multimodal model has other parts too
            self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name, **self._hub_options)
            self.stop_tokens = self._find_stop_tokens()
        if not self.tokenizer.chat_template:
            raise BadInput(f"{name} has no chat template. Choose an instruction-tuned model.")

    def _find_stop_tokens(self) -> set[int]:
        """Return the ids of all the tokens that end a reply."""
        try:
            configured = transformers.GenerationConfig.from_pretrained(self.name, **self._hub_options).eos_token_id
        except OSError:  # it has no generation_config.json
            configured = getattr(self.config, "eos_token_id", None)
        tokens = configured if isinstance(configured, list) else [configured]
        return {token for token in (self.tokenizer.eos_token_id, *tokens) if token is not None}

    def load(self, dtype: str, quantize: str | None, max_job_tokens: int = 1) -> Network:
        """Return the network with its weights. It stays loaded for the next run, until a different one is loaded.

        A model that wouldn't fit in memory along with `max_job_tokens` cached tokens is refused before any download.
        """
        identity = (self.name, self.revision, dtype, quantize)
        if identity not in _loaded:
            _loaded.clear()
            gc.collect()
            torch.cuda.empty_cache()
            if skeleton := self._build_skeleton():
                precision = Precision(DTYPES[dtype].itemsize, quantize)
                check_fit(self.name, skeleton, precision, max_job_tokens, torch.cuda.is_available())
            _loaded[identity] = self._load_weights(dtype, quantize)
        return _loaded[identity]

    def advise_on_overflow(self, dtype: str, quantize: str | None, max_job_tokens: int, free: int) -> str:
        """Return advice on logits that aren't finite. `free` is the memory that was left with the weights loaded."""
        if dtype != "float16":
            return f"{dtype} is unlikely to be the cause, so check the model's weights."
        cause = "The narrow range of float16 can cause that."
        skeleton = self._build_skeleton()
        if skeleton is None:
            return f"{cause} Choose --set dtype=float32."
        wider_options = {}
        if default_dtype() != "float16":  # otherwise this GPU lacks bfloat16
            wider_options["dtype=bfloat16"] = Precision(2, quantize)
        wider_options["dtype=float32"] = Precision(4, quantize)
        wider_options["dtype=float32 --set quantize=4bit"] = Precision(4, "4bit")
        free_without_weights = free + weight_bytes(skeleton, Precision(2, quantize))
        return f"{cause} {advise_what_fits(skeleton, wider_options, max_job_tokens, free_without_weights)}"

    def _build_skeleton(self) -> "Network | None":
        """Return the network without its weights, or None if it is stored quantized: its shapes then hide its size."""
        if getattr(self._full_config, "quantization_config", None):
            return None
        with self._explain_load_errors(), torch.device("meta"):
            skeleton: Network = transformers.AutoModelForCausalLM.from_config(deepcopy(self._full_config))
        return skeleton

    def _load_weights(self, dtype: str, quantize: str | None) -> Network:
        options: dict[str, Any] = {}
        if quantize:
            require("bitsandbytes", "quantize")
            options["quantization_config"] = transformers.BitsAndBytesConfig(
                load_in_8bit=quantize == "8bit",
                load_in_4bit=quantize == "4bit",
                bnb_4bit_quant_type="nf4",
                bnb_4bit_compute_dtype=DTYPES[dtype],  # the default, float32, is slow on a GPU
            )
        with self._explain_load_errors(), mock.patch("transformers.modeling_utils.safe_open", _open_without_mmap):
            # With a device map, accelerate streams the weights to the GPU, so they are never all in RAM.
            device_map = {"": 0 if torch.cuda.is_available() else "cpu"}
            network: Network = transformers.AutoModelForCausalLM.from_pretrained(
                self.name, dtype=DTYPES[dtype], device_map=device_map, **self._hub_options, **options
            )
        cpu.speed_up(network)
        network.eval()
        return network

    @contextmanager
    def _explain_load_errors(self) -> Iterator[None]:
        """Turn any error in loading into BadInput. Outside a notebook, also hide transformers' progress bars."""
        if not in_notebook():
            transformers.logging.disable_progress_bar()
        try:
            yield
        except torch.OutOfMemoryError:
            raise BadInput(
                f"{self.name} doesn't fit on this GPU. Choose --set quantize=4bit, or a smaller model."
            ) from None
        except Exception as error:  # the hub, the tokenizers and safetensors each raise their own kinds of error
            cause = (str(error).strip() or type(error).__name__).splitlines()[0]
            raise BadInput(
                f"Can't load the model {self.name}. Check its name or folder, the internet connection and, for a gated "
                f"model, HF_TOKEN. ({cause})"
            ) from None


_open_from_hub = lru_cache(maxsize=4)(Checkpoint)


def open_checkpoint(name: str, revision: str | None) -> Checkpoint:
    """Return the checkpoint in a folder, or on the hub.

    One from the hub is cached, because a notebook opens its model again whenever a widget changes. A folder is read
    each time, because its contents may have changed.
    """
    return Checkpoint(name, revision) if Path(name).is_dir() else _open_from_hub(name, revision)


def _open_without_mmap(file: str, **options: Any) -> Any:
    """Open a safetensors file for plain reads, for which transformers has no option.

    A memory-mapped file would stay in RAM beside the weights that were converted from it.
    """
    if "backend" in options:
        options["backend"] = "pread"
    return safetensors.safe_open(file, **options)


def _hub_commit(name: str, revision: str | None) -> str:
    """Return the commit hash for a revision. The hub's cache keeps each commit's files in a folder of that name."""
    return Path(cached_file(name, "config.json", revision=revision) or "").parent.name


def _folder_fingerprint(folder: Path) -> str:
    """Return a hash that changes when the folder's model is retrained. Large files are sampled, to keep it quick."""
    hasher = hashlib.sha256()
    for path in sorted(folder.iterdir()):
        if path.suffix in (".json", ".jinja", ".safetensors", ".bin", ".model"):
            size = path.stat().st_size
            stride = max(size // _FINGERPRINT_BLOCKS, _FINGERPRINT_BLOCK_BYTES)
            with path.open("rb") as file:
                for start in range(0, size, stride):
                    file.seek(start)
                    hasher.update(file.read(_FINGERPRINT_BLOCK_BYTES))
    return hasher.hexdigest()[:16]

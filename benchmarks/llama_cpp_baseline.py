"""llama.cpp on the same weights, in float32, with its prompt cache."""

import json
from pathlib import Path
from typing import Any

import gguf
import llama_cpp
import numpy as np


def write_gguf(network: Any, tokenizer: Any, path: Path) -> None:
    config, writer = network.config, gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(list(range(config.vocab_size))))
    writer.add_token_merges([" ".join(m) for m in json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]])
    writer.add_eos_token_id(tokenizer.eos_token_id)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in network.named_parameters():
        weights = parameter.detach().numpy()
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # transformers rotates the two halves of a head against each other; llama.cpp rotates neighbours.
            halves = weights.reshape(-1, 2, config.head_dim // 2, config.hidden_size)
            weights = np.ascontiguousarray(halves.transpose(0, 2, 1, 3)).reshape(weights.shape)
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


class LlamaCpp:
    def __init__(self, path: Path, threads: int) -> None:
        self.model = llama_cpp.Llama(
            str(path), n_ctx=1024, n_threads=threads, n_threads_batch=threads, use_mmap=False, verbose=False
        )
        self.computed = 0
        evaluate = self.model.eval

        def counted(tokens: list[int]) -> None:
            self.computed += len(tokens)
            evaluate(tokens)

        self.model.eval = counted

    def reply(self, prompt: list[int], limit: int) -> None:
        sampling = {"temp": 0.8, "top_k": 0, "top_p": 1.0, "min_p": 0.0, "repeat_penalty": 1.0}
        for n, token in enumerate(self.model.generate(prompt, **sampling), 1):
            if n == limit or token == self.model.token_eos():
                return

    def shares(self, tokens: list[int]) -> list[float]:
        """The latest next-token distribution, among these tokens."""
        logits = llama_cpp.llama_get_logits_ith(self.model.ctx, -1)
        odds = np.exp([logits[token] for token in tokens])
        return list(odds / odds.sum())

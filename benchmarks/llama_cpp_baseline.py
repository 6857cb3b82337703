"""This module runs llama.cpp as a baseline: on the same weights as our engine, in float32, with its prompt cache.

It must be compiled on the machine that runs it. conda-forge's build has no AVX, which would favour our engine.
"""

from pathlib import Path

import llama_cpp
import numpy as np


class LlamaCpp:
    """LlamaCpp wraps a llama.cpp model, and counts the tokens that it computes."""

    def __init__(self, path: Path, threads: int) -> None:
        self.model = llama_cpp.Llama(
            str(path), n_ctx=1024, n_threads=threads, n_threads_batch=threads, use_mmap=False, verbose=False
        )
        self.tokens_computed = 0
        evaluate = self.model.eval

        def count_and_evaluate(tokens: list[int]) -> None:
            self.tokens_computed += len(tokens)
            evaluate(tokens)

        self.model.eval = count_and_evaluate

    def reply(self, prompt: list[int], limit: int) -> int:
        """Sample a reply of at most `limit` tokens, and return how many tokens had to be computed."""
        before = self.tokens_computed
        sampling = {"temp": 0.8, "top_k": 0, "top_p": 1.0, "min_p": 0.0, "repeat_penalty": 1.0}
        for n, token in enumerate(self.model.generate(prompt, **sampling), 1):
            if n == limit or token == self.model.token_eos():
                break
        return self.tokens_computed - before

    def probabilities(self, prompt: list[int], tokens: list[int]) -> list[float]:
        """Return the probability that each of these tokens comes next, given that one of them does."""
        self.reply(prompt, 1)
        logits = llama_cpp.llama_get_logits_ith(self.model.ctx, -1)
        odds = np.exp([logits[token] for token in tokens])
        return list(odds / odds.sum())

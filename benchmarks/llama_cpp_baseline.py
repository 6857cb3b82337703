"""llama.cpp on the same weights, in float32, with its prompt cache.

It must be compiled on the machine that runs it. conda-forge's build has no AVX, and would flatter our engine.
"""

from pathlib import Path

import llama_cpp
import numpy as np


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

    def reply(self, prompt: list[int], limit: int) -> int:
        """How many tokens it had to compute."""
        before = self.computed
        sampling = {"temp": 0.8, "top_k": 0, "top_p": 1.0, "min_p": 0.0, "repeat_penalty": 1.0}
        for n, token in enumerate(self.model.generate(prompt, **sampling), 1):
            if n == limit or token == self.model.token_eos():
                break
        return self.computed - before

    def shares(self, prompt: list[int], tokens: list[int]) -> list[float]:
        """The next-token distribution, among these tokens."""
        self.reply(prompt, 1)
        logits = llama_cpp.llama_get_logits_ith(self.model.ctx, -1)
        odds = np.exp([logits[token] for token in tokens])
        return list(odds / odds.sum())

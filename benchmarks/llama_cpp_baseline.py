"""llama.cpp's own server on the loopback address, with its prompt cache."""

import json
import math
import socket
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil

_UNCUT = {"temperature": 0.8, "top_k": 0, "top_p": 1.0, "min_p": 0.0}
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class LlamaCpp:
    def __init__(self, port: int, process: psutil.Process) -> None:
        self.url, self.process = f"http://127.0.0.1:{port}", process

    def reply(self, prompt: list[int], limit: int) -> int:
        """How many tokens it had to compute."""
        timings = self._complete(prompt=prompt, n_predict=limit)["timings"]
        return int(timings["prompt_n"] + timings["predicted_n"] - 1)

    def shares(self, prompt: list[int], tokens: list[int]) -> list[float]:
        """The next-token distribution, among these tokens."""
        (first,) = self._complete(prompt=prompt, n_predict=1, n_probs=2000)["completion_probabilities"]
        odds = {token["id"]: math.exp(token["logprob"]) for token in first["top_logprobs"]}
        return [odds[token] / sum(odds[other] for other in tokens) for token in tokens]

    def ready(self) -> bool:
        try:
            _DIRECT.open(f"{self.url}/health", timeout=5).close()
        except OSError:
            return False
        return True

    def _complete(self, **fields: Any) -> Any:
        body = json.dumps({"cache_prompt": True, **_UNCUT, **fields}).encode()
        request = urllib.request.Request(f"{self.url}/completion", body, {"Content-Type": "application/json"})
        with _DIRECT.open(request, timeout=600) as response:
            return json.load(response)


@contextmanager
def llama_server(program: Path, gguf: Path, threads: int) -> Iterator[LlamaCpp]:
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    options = {"model": gguf, "host": "127.0.0.1", "port": port, "threads": threads, "ctx-size": 1024, "parallel": 1}
    command = [str(program), *(word for name, value in options.items() for word in (f"--{name}", str(value)))]
    log = gguf.with_suffix(".log")
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            server = LlamaCpp(port, psutil.Process(process.pid))
            while not server.ready():
                if process.poll() is not None:
                    raise RuntimeError(f"llama-server ended:\n{log.read_text()}")
                time.sleep(0.2)
            yield server
        finally:
            process.terminate()

"""A loopback stand-in for the three wire formats, with latency and faults on demand. Tests use it too."""

import json
import re
import threading
import time
import zlib
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

ROUTES = ("Kiwi", "Plum", "Fig", "Lime")
TOKENS_OUT = 3


class Seen(NamedTuple):
    path: str
    headers: dict[str, str]
    body: dict[str, Any]
    prompt: str
    when: float


class Error(NamedTuple):
    status: int
    message: str = "error"
    headers: dict[str, str] = {}  # noqa: RUF012


class Reply(NamedTuple):
    text: str
    ending: str = "stop"  # or length, refusal


def reads_labels(prompt: str) -> Reply:
    """A deterministic model that takes a rewarded route from the prompt's text."""
    region = re.findall(r"region (\w+)", prompt)[-1:]
    rewarded = re.findall(rf"region {''.join(region)},.*Route: (\w+) \| Reward: 1", prompt)
    return Reply(rewarded[-1] if rewarded else ROUTES[zlib.crc32(prompt.encode()) % 4])


class Loopback(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, latency: float = 0) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.latency, self.url = latency, f"http://127.0.0.1:{self.server_port}"
        # Given the request's number and prompt: a Reply, an Error, "drop", "garbage", or None for the usual.
        self.script: Callable[[int, str], Any] = lambda n, prompt: None
        self.seen: list[Seen] = []
        self.answered: list[str] = []
        self.tokens_in = self.at_once = self.most_at_once = 0
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A killed client is no news."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Loopback

    def do_POST(self) -> None:
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["content-length"])))
        prompt = body.get("input") or body["messages"][-1]["content"]
        system = body.get("instructions") or body.get("system") or body["messages"][0]["content"]
        with server.lock:
            headers = {name.lower(): value for name, value in self.headers.items()}
            server.seen.append(Seen(self.path, headers, body, prompt, time.perf_counter()))
            n, server.at_once = len(server.seen), server.at_once + 1
            server.most_at_once = max(server.most_at_once, server.at_once)
        time.sleep(server.latency)
        outcome, tokens_in = server.script(n, prompt) or reads_labels(prompt), len(system + prompt) // 3
        with server.lock:
            server.at_once -= 1
            if not isinstance(outcome, Error):  # a real service would bill a reply that got lost
                server.tokens_in += tokens_in
                server.answered.append(prompt)
        if outcome == "drop":
            self.close_connection = True
        elif outcome == "garbage":
            self._send(200, "<html>gateway</html>", {})
        elif isinstance(outcome, Error):
            self._send(outcome.status, {"type": "error", "error": {"message": outcome.message}}, outcome.headers)
        else:
            self._send(200, {"id": f"r{n}", "model": body["model"]} | self._spelled(outcome, tokens_in), {})

    def _spelled(self, reply: Reply, tokens_in: int) -> dict[str, Any]:
        text, ending = reply
        usage = {"input_tokens": tokens_in, "output_tokens": TOKENS_OUT}
        if self.path.endswith("/messages"):
            blocks = [{"type": "thinking", "thinking": "Kiwi or Fig?", "signature": ""}, {"type": "text", "text": text}]
            reason = {"stop": "end_turn", "length": "max_tokens", "refusal": "refusal"}[ending]
            return {"content": blocks, "stop_reason": reason, "usage": usage | {"cache_read_input_tokens": None}}
        if self.path.endswith("/responses"):
            part = (
                {"type": "refusal", "refusal": text} if ending == "refusal" else {"type": "output_text", "text": text}
            )
            cut = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
            output = [{"type": "reasoning", "summary": []}, {"type": "message", "content": [part]}]
            return {"output": output, "usage": usage} | (cut if ending == "length" else {"status": "completed"})
        message = {"content": None, "refusal": text} if ending == "refusal" else {"content": text}
        choice = {"message": message, "finish_reason": "length" if ending == "length" else "stop"}
        return {"choices": [choice], "usage": {"prompt_tokens": tokens_in, "completion_tokens": TOKENS_OUT}}

    def _send(self, status: int, body: Any, headers: dict[str, str]) -> None:
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        for name, value in {"content-type": "application/json", "content-length": str(len(data)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, format: str, *args: Any) -> None:
        """Quiet."""

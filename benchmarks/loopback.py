"""A loopback stand-in for the three wire formats, with latency and faults on demand. Tests use it too.

It counts three characters as a token, and caches prompts by the rules that Anthropic and OpenAI document.
"""

import json
import math
import re
import threading
import time
import uuid
import zlib
from collections import Counter
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

ROUTES = ("Kiwi", "Plum", "Fig", "Lime")
TOKENS_OUT = 3
NEW_MESSAGE = 5  # tokens that a chat template puts between a closed message and the next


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
    details: dict[str, Any] = {}  # noqa: RUF012


class Reply(NamedTuple):
    text: Any
    ending: str = "stop"  # or length, refusal
    changes: dict[str, Any] = {}  # noqa: RUF012  (to the answer's JSON)


class Chat(NamedTuple):
    """A request in any of the formats."""

    whole: str
    marked: str  # up to its cache mark
    prompt: str  # the last user turn
    opening: str

    @classmethod
    def of(cls, body: dict[str, Any]) -> "Chat":
        messages = body.get("messages") or body["input"]
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        whole, marked, latest = body.get("instructions") or body.get("system") or "", "", {}
        for message in messages:
            parts = message["content"] if isinstance(message["content"], list) else [{"text": message["content"]}]
            latest[message["role"]] = "".join(part["text"] for part in parts)
            for part in parts:
                whole += part["text"]
                if "cache_control" in part or "prompt_cache_breakpoint" in part:
                    marked = whole
        return cls(whole, marked, latest["user"], latest["assistant"] if messages[-1]["role"] == "assistant" else "")


class Usage(NamedTuple):
    fresh: int
    cache_read: int = 0
    cache_write: int = 0


def schema_of(body: dict[str, Any]) -> dict[str, Any] | None:
    held = body.get("response_format") or (body.get("output_config") or body.get("text") or {}).get("format") or {}
    return held.get("json_schema", held)["schema"] if held.get("type") == "json_schema" else None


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
        # Given the request's number and prompt: a Reply, an Error, "drop", "garbage", "drip", or None for the usual.
        self.script: Callable[[int, str], Any] = lambda n, prompt: None
        self.count: Callable[[str], int] = lambda text: len(text) // 3
        # Given the prompt and the begun reply: each next token's probability. None ignores a request for them.
        self.next_tokens: Callable[[str, str], dict[str, float]] | None = None
        self.continues = True  # else it closes a begun reply, and starts another
        self.holds = True  # it obeys a JSON schema, by writing the scripted reply as its one property
        self.seen: list[Seen] = []
        self.answered: list[str] = []
        self.cached: set[str] = set()
        self.billed: Counter[str] = Counter()  # input tokens, by the fields of Usage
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
        chat = Chat.of(body)
        with server.lock:
            headers = {name.lower(): value for name, value in self.headers.items()}
            server.seen.append(Seen(self.path, headers, body, chat.prompt, time.perf_counter()))
            n, server.at_once = len(server.seen), server.at_once + 1
            server.most_at_once = max(server.most_at_once, server.at_once)
            start = self._cacheable(chat, body)
            usage = self._usage(chat, start)
        time.sleep(server.latency)
        outcome = server.script(n, chat.prompt) or reads_labels(chat.prompt)
        with server.lock:
            server.at_once -= 1
            if not isinstance(outcome, Error):  # a real service would bill a reply that got lost
                server.tokens_in += sum(usage)
                server.billed.update(usage._asdict())
                server.answered.append(chat.prompt)
                server.cached.add(start)  # only now: calls that were sent together all write it
        if outcome == "drop":
            self.close_connection = True
        elif outcome == "drip":
            self._drip()
        elif outcome == "garbage":
            self._send(200, "<html>gateway</html>", {})
        elif isinstance(outcome, Error):
            error = {"message": outcome.message, **outcome.details}
            self._send(outcome.status, {"type": "error", "error": error}, outcome.headers)
        else:
            if server.holds and (schema := schema_of(body)):
                outcome = outcome._replace(text=json.dumps({schema["required"][0]: outcome.text}))
            answer = self._spelled(outcome, usage, self._logprobs(chat, body))
            self._send(200, {"id": uuid.uuid4().hex, "model": body["model"]} | answer | outcome.changes, {})

    def _cacheable(self, chat: Chat, body: dict[str, Any]) -> str:
        if self.path.endswith("/messages"):
            return chat.marked if self.server.count(chat.marked) >= 512 else ""
        if self.path.endswith("/responses"):
            explicit = body.get("prompt_cache_options", {}).get("mode") == "explicit"
            start = chat.marked if explicit else chat.whole
            return start if self.server.count(start) >= 1024 else ""
        return ""

    def _usage(self, chat: Chat, start: str) -> Usage:
        server = self.server
        cached = server.count(start) if start else 0
        fresh = server.count(chat.whole) - cached + (NEW_MESSAGE if chat.opening and not server.continues else 0)
        return Usage(fresh, cache_read=cached) if start in server.cached else Usage(fresh, cache_write=cached)

    def _logprobs(self, chat: Chat, body: dict[str, Any]) -> list[dict[str, Any]]:
        if not (self.server.next_tokens and body.get("top_logprobs")):
            return []
        chances = Counter(self.server.next_tokens(chat.prompt, chat.opening if self.server.continues else ""))
        top = [{"token": token, "logprob": math.log(p)} for token, p in chances.most_common(body["top_logprobs"])]
        return [top[0] | {"top_logprobs": top}]

    def _spelled(self, reply: Reply, usage: Usage, logprobs: list[dict[str, Any]]) -> dict[str, Any]:
        text, ending, _ = reply
        if self.path.endswith("/messages"):
            blocks = [{"type": "thinking", "thinking": "Kiwi or Fig?", "signature": ""}, {"type": "text", "text": text}]
            reason = {"stop": "end_turn", "length": "max_tokens", "refusal": "refusal"}[ending]
            counts = {
                "input_tokens": usage.fresh,
                "output_tokens": TOKENS_OUT,
                "cache_read_input_tokens": usage.cache_read or None,
                "cache_creation_input_tokens": usage.cache_write,
            }
            return {"content": blocks, "stop_reason": reason, "usage": counts}
        if self.path.endswith("/responses"):
            part = {"type": "output_text", "text": text, "logprobs": logprobs}
            if ending == "refusal":
                part = {"type": "refusal", "refusal": text}
            details = {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write}
            cut = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
            return {
                "output": [{"type": "reasoning", "summary": []}, {"type": "message", "content": [part]}],
                "usage": {"input_tokens": sum(usage), "output_tokens": TOKENS_OUT, "input_tokens_details": details},
                **(cut if ending == "length" else {"status": "completed"}),
            }
        choice = {
            "message": {"content": None, "refusal": text} if ending == "refusal" else {"content": text},
            "finish_reason": "length" if ending == "length" else "stop",
            "logprobs": {"content": logprobs} if logprobs else None,
        }
        return {"choices": [choice], "usage": {"prompt_tokens": sum(usage), "completion_tokens": TOKENS_OUT}}

    def _drip(self) -> None:
        """Spaces, until the client hangs up."""
        self.send_response(200)
        self.end_headers()
        while True:
            self.wfile.write(b" ")
            time.sleep(0.02)

    def _send(self, status: int, body: Any, headers: dict[str, str]) -> None:
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        for name, value in {"content-type": "application/json", "content-length": str(len(data)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, format: str, *args: Any) -> None:
        """Quiet."""

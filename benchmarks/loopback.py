"""This module is a fake model service on 127.0.0.1, for the benchmarks and the tests of hosted models.

It serves all three APIs: Anthropic's Messages, and OpenAI's Responses and Chat Completions. It counts three characters
as a token, and caches prompts by the rules that the two vendors document. A test can script any reply, error or delay.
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
TOKENS_OUT = 3  # reported for every reply
NEW_MESSAGE_TOKENS = 5  # what a chat template puts between a finished message and the next
ANTHROPIC_MIN_CACHED_TOKENS = 512
OPENAI_MIN_CACHED_TOKENS = 1024


class SeenRequest(NamedTuple):
    """A SeenRequest is one HTTP request as the server received it."""

    path: str
    headers: dict[str, str]  # with names in lower case
    body: dict[str, Any]
    prompt: str  # the last user message
    when: float  # by time.perf_counter()


class Error(NamedTuple):
    """An Error is an HTTP error for a script to return."""

    status: int
    message: str = "error"
    headers: dict[str, str] = {}  # noqa: RUF012
    details: dict[str, Any] = {}  # noqa: RUF012  (more fields for the JSON error object)


class Reply(NamedTuple):
    """A Reply is a model's reply for a script to return."""

    text: Any  # a test may make this something other than text
    ending: str = "stop"  # or "length", or "refusal"
    changes: dict[str, Any] = {}  # noqa: RUF012  (these replace fields of the response's JSON)


class Chat(NamedTuple):
    """A Chat holds the texts of a request, whichever API it came through."""

    full_text: str
    marked_prefix: str  # the text up to the last cache mark
    prompt: str  # the last user message
    prefill: str  # an unfinished assistant message at the end, or ""

    @classmethod
    def from_body(cls, body: dict[str, Any]) -> "Chat":
        """Read the texts from a request's JSON."""
        messages = body.get("messages") or body["input"]
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        full_text = body.get("instructions") or body.get("system") or ""
        marked_prefix = ""
        latest_by_role = {}
        for message in messages:
            parts = message["content"] if isinstance(message["content"], list) else [{"text": message["content"]}]
            latest_by_role[message["role"]] = "".join(part["text"] for part in parts)
            for part in parts:
                full_text += part["text"]
                if "cache_control" in part or "prompt_cache_breakpoint" in part:
                    marked_prefix = full_text
        prefill = latest_by_role["assistant"] if messages[-1]["role"] == "assistant" else ""
        return cls(full_text, marked_prefix, latest_by_role["user"], prefill)


class PromptUsage(NamedTuple):
    """PromptUsage holds a request's prompt tokens, split by the rate at which they are billed."""

    uncached: int
    cache_read: int = 0
    cache_write: int = 0


def schema_of(body: dict[str, Any]) -> dict[str, Any] | None:
    """Return the JSON schema that a request's reply must follow, or None if it has none."""
    reply_format = {}
    if body.get("response_format"):  # Chat Completions
        reply_format = body["response_format"]
    elif body.get("output_config"):  # Messages
        reply_format = body["output_config"].get("format", {})
    elif body.get("text"):  # Responses
        reply_format = body["text"].get("format", {})
    if reply_format.get("type") != "json_schema":
        return None
    schema: dict[str, Any] = reply_format.get("json_schema", reply_format)["schema"]
    return schema


def reads_labels(prompt: str) -> Reply:
    """Answer the routing task with the last route that was rewarded for this region, or else a repeatable guess."""
    regions = re.findall(r"region (\w+)", prompt)
    region = regions[-1] if regions else ""
    rewarded = re.findall(rf"region {region},.*Route: (\w+) \| Reward: 1", prompt)
    if rewarded:
        return Reply(rewarded[-1])
    return Reply(ROUTES[zlib.crc32(prompt.encode()) % len(ROUTES)])


class Loopback(ThreadingHTTPServer):
    """A Loopback is the fake service. It starts serving at `url` as soon as it is created."""

    request_queue_size = 256

    def __init__(self, latency: float = 0) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"

        # Set these to change how it behaves.
        self.latency = latency  # seconds
        # This takes a request's number, counted from 1, and its prompt. It returns a Reply, an Error, None for the
        # reply of `reads_labels`, "drop" to hang up, "garbage" to send HTML, or "drip" to send spaces without end.
        self.script: Callable[[int, str], Any] = lambda n, prompt: None
        self.count_tokens: Callable[[str], int] = lambda text: len(text) // 3
        # This takes the prompt and the prefill, and returns each next token's probability. With None, the server
        # ignores requests for log-probabilities.
        self.next_tokens: Callable[[str, str], dict[str, float]] | None = None
        self.continues_prefill = True  # if False, it ends a prefilled message and starts another
        self.obeys_schema = True  # if True, it wraps the scripted reply in the JSON that a request's schema asks for

        # Read these to see what happened.
        self.seen: list[SeenRequest] = []
        self.answered: list[str] = []  # the prompts that were billed
        self.cached: set[str] = set()  # the prefixes in the prompt cache
        self.billed: Counter[str] = Counter()  # prompt tokens, by the fields of PromptUsage
        self.tokens_in = 0
        self.in_flight = 0
        self.most_in_flight = 0

        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Print nothing, since tests kill clients on purpose."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Loopback

    def do_POST(self) -> None:
        """Record a request, ask the script what to do, bill the request, and respond."""
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        chat = Chat.from_body(body)
        with server.lock:
            headers = {name.lower(): value for name, value in self.headers.items()}
            server.seen.append(SeenRequest(self.path, headers, body, chat.prompt, time.perf_counter()))
            number = len(server.seen)
            server.in_flight += 1
            server.most_in_flight = max(server.most_in_flight, server.in_flight)
            prefix = self._cacheable_prefix(chat, body)
            usage = self._prompt_usage(chat, prefix)
        time.sleep(server.latency)
        outcome = server.script(number, chat.prompt) or reads_labels(chat.prompt)
        with server.lock:
            server.in_flight -= 1
            if not isinstance(outcome, Error):  # a real service also bills a reply that gets lost on the way
                server.tokens_in += sum(usage)
                server.billed.update(usage._asdict())
                server.answered.append(chat.prompt)
                server.cached.add(prefix)  # only now, so that requests which are sent together all pay for a write
        self._respond(outcome, body, chat, usage)

    def _respond(self, outcome: Any, body: dict[str, Any], chat: Chat, usage: PromptUsage) -> None:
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
            if self.server.obeys_schema and (schema := schema_of(body)):
                outcome = outcome._replace(text=json.dumps({schema["required"][0]: outcome.text}))
            if self.path.endswith("/messages"):
                response = _messages_json(outcome, usage)
            elif self.path.endswith("/responses"):
                response = _responses_json(outcome, usage, self._logprobs(chat, body))
            else:
                response = _chat_completions_json(outcome, usage, self._logprobs(chat, body))
            self._send(200, {"id": uuid.uuid4().hex, "model": body["model"]} | response | outcome.changes, {})

    def _cacheable_prefix(self, chat: Chat, body: dict[str, Any]) -> str:
        """Return the text that the vendor would cache for this request, or ""."""
        if self.path.endswith("/messages"):
            prefix = chat.marked_prefix
            min_tokens = ANTHROPIC_MIN_CACHED_TOKENS
        elif self.path.endswith("/responses"):
            explicit = body.get("prompt_cache_options", {}).get("mode") == "explicit"
            prefix = chat.marked_prefix if explicit else chat.full_text
            min_tokens = OPENAI_MIN_CACHED_TOKENS
        else:
            return ""
        return prefix if self.server.count_tokens(prefix) >= min_tokens else ""

    def _prompt_usage(self, chat: Chat, prefix: str) -> PromptUsage:
        server = self.server
        prefix_tokens = server.count_tokens(prefix) if prefix else 0
        uncached = server.count_tokens(chat.full_text) - prefix_tokens
        if chat.prefill and not server.continues_prefill:
            uncached += NEW_MESSAGE_TOKENS
        if prefix in server.cached:
            return PromptUsage(uncached, cache_read=prefix_tokens)
        return PromptUsage(uncached, cache_write=prefix_tokens)

    def _logprobs(self, chat: Chat, body: dict[str, Any]) -> list[dict[str, Any]]:
        """Return the log-probabilities of a one-token reply, in OpenAI's format, if the request asks for them."""
        if not (self.server.next_tokens and body.get("top_logprobs")):
            return []
        prefill = chat.prefill if self.server.continues_prefill else ""
        probabilities = Counter(self.server.next_tokens(chat.prompt, prefill))
        top = [{"token": token, "logprob": math.log(p)} for token, p in probabilities.most_common(body["top_logprobs"])]
        return [top[0] | {"top_logprobs": top}]

    def _drip(self) -> None:
        """Send spaces until the client hangs up."""
        self.send_response(200)
        self.end_headers()
        while True:
            self.wfile.write(b" ")
            time.sleep(0.02)

    def _send(self, status: int, body: str | dict[str, Any], headers: dict[str, str]) -> None:
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        for name, value in {"content-type": "application/json", "content-length": str(len(data)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing."""


def _messages_json(reply: Reply, usage: PromptUsage) -> dict[str, Any]:
    """Write a reply as Anthropic does, with a block of thinking first."""
    thinking = {"type": "thinking", "thinking": "Kiwi or Fig?", "signature": ""}
    return {
        "content": [thinking, {"type": "text", "text": reply.text}],
        "stop_reason": {"stop": "end_turn", "length": "max_tokens", "refusal": "refusal"}[reply.ending],
        "usage": {
            "input_tokens": usage.uncached,
            "output_tokens": TOKENS_OUT,
            "cache_read_input_tokens": usage.cache_read or None,
            "cache_creation_input_tokens": usage.cache_write,
        },
    }


def _responses_json(reply: Reply, usage: PromptUsage, logprobs: list[dict[str, Any]]) -> dict[str, Any]:
    """Write a reply as OpenAI's Responses API does, with an item of reasoning first."""
    if reply.ending == "refusal":
        part = {"type": "refusal", "refusal": reply.text}
    else:
        part = {"type": "output_text", "text": reply.text, "logprobs": logprobs}
    details = {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write}
    response: dict[str, Any] = {
        "output": [{"type": "reasoning", "summary": []}, {"type": "message", "content": [part]}],
        "usage": {"input_tokens": sum(usage), "output_tokens": TOKENS_OUT, "input_tokens_details": details},
        "status": "completed",
    }
    if reply.ending == "length":
        response |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    return response


def _chat_completions_json(reply: Reply, usage: PromptUsage, logprobs: list[dict[str, Any]]) -> dict[str, Any]:
    """Write a reply as a Chat Completions server does."""
    choice = {
        "message": {"content": None, "refusal": reply.text} if reply.ending == "refusal" else {"content": reply.text},
        "finish_reason": "length" if reply.ending == "length" else "stop",
        "logprobs": {"content": logprobs} if logprobs else None,
    }
    return {"choices": [choice], "usage": {"prompt_tokens": sum(usage), "completion_tokens": TOKENS_OUT}}

"""`anthropic:`, `openai:` and `server:` models: each one's wire format, through the official SDKs."""

import os
import sys
from random import Random
from typing import Any, ClassVar
from urllib.parse import urlsplit

from ...calls import Reply, Request
from ...errors import BadInput
from ...notices import say
from ..extras import require
from .model import Hosted

THINKING_TOKENS = 4096
SERVER_KEY = "REWARDFLIP_SERVER_KEY"


def secret(name: str) -> str | None:
    """From the environment, else from Colab's secrets."""
    found = os.environ.get(name, "").strip()
    if not found and "google.colab" in sys.modules:
        try:
            found = require("google.colab.userdata", "colab").get(name).strip()
        except Exception:  # its errors share no narrower base
            return None
    if not (found.isascii() and found.isprintable()):
        raise BadInput(f"{name} holds a character that no key has. Paste it again.")
    return found or None


class _Vendor(Hosted):
    key_name: str
    switch: str  # the setting that turns thinking on and off
    on: ClassVar[dict[str, str]]
    off: ClassVar[dict[str, dict[str, str]]]  # by model, since each rejects the others'

    def defaults(self, thinking: bool, reply_tokens: int, given: dict[str, Any]) -> dict[str, Any]:
        choice = given.get(self.switch, self.on if thinking else self.off.get(self.id))
        if choice is None and self.switch not in given:
            say(
                f"No switch is known for {self.name}, so it thinks as it does by default. "
                f"To turn that off, give its own {self.switch!r} setting."
            )
        quiet = choice in self.off.values()
        return {self.switch: choice, self.limit_name: max(reply_tokens, 32) if quiet else THINKING_TOKENS}

    def key(self) -> str:
        if key := secret(self.key_name):
            return key
        raise BadInput(
            f"{self.name} needs a key. Set {self.key_name} in the environment, or add it to Colab's secrets and "
            "give this notebook access."
        )


class Anthropic(_Vendor):
    sdk_name, key_name, limit_name, switch = "anthropic", "ANTHROPIC_API_KEY", "max_tokens", "thinking"
    on: ClassVar = {"type": "adaptive"}
    off: ClassVar = {"claude-haiku-5-5": {"type": "disabled"}, "claude-sonnet-5-5": {"type": "between_tools"}}

    def connect(self, **options: Any) -> Any:
        return self.sdk.Anthropic(**options).messages.with_raw_response

    def body(self, request: Request) -> dict[str, Any]:
        messages = [{"role": "user", "content": request.prompt}]
        return {"system": request.system, "messages": messages, "max_tokens": self.limit}

    def read(self, reply: dict[str, Any]) -> tuple[Reply, tuple[int, ...]]:
        words = "".join(block["text"] for block in reply["content"] if block["type"] == "text")
        endings = {"refusal": "refused", "max_tokens": "cut_off", "model_context_window_exceeded": "cut_off"}
        names = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
        usage = reply.get("usage")
        counts = tuple(usage.get(name) or 0 for name in names) if usage else ()
        return Reply(endings.get(reply["stop_reason"], "ok"), words), counts


class OpenAI(_Vendor):
    sdk_name, key_name, limit_name, switch = "openai", "OPENAI_API_KEY", "max_output_tokens", "reasoning"
    on: ClassVar = {"effort": "medium"}
    off: ClassVar = {"gpt-6-sol": {"effort": "none"}}

    def defaults(self, thinking: bool, reply_tokens: int, given: dict[str, Any]) -> dict[str, Any]:
        return {**super().defaults(thinking, reply_tokens, given), "store": False}

    def connect(self, **options: Any) -> Any:
        return self.sdk.OpenAI(**options).responses.with_raw_response

    def body(self, request: Request) -> dict[str, Any]:
        return {"instructions": request.system, "input": request.prompt}

    def read(self, reply: dict[str, Any]) -> tuple[Reply, tuple[int, ...]]:
        if reply.get("status") == "failed":
            raise ValueError(reply.get("error"))
        parts = [part for item in reply["output"] if item["type"] == "message" for part in item["content"]]
        words = "".join(part.get("text") or part.get("refusal") or "" for part in parts)
        reason = (reply.get("incomplete_details") or {}).get("reason")
        refused = reason == "content_filter" or any(part["type"] == "refusal" for part in parts)
        status = "refused" if refused else "cut_off" if reply.get("status") == "incomplete" else "ok"
        return Reply(status, words), _counts(reply.get("usage"), "input_tokens", "output_tokens")


class Server(Hosted):
    """Any OpenAI-compatible Chat Completions server."""

    sdk_name, limit_name = "openai", "max_tokens"  # Ollama silently ignores max_completion_tokens
    PER_QUESTION = "per question"

    def defaults(self, thinking: bool, reply_tokens: int, given: dict[str, Any]) -> dict[str, Any]:
        if not self.base_url:
            raise BadInput(f"{self.name} needs the server's address, such as --base-url http://localhost:8000/v1.")
        # Stated outright, since vLLM would otherwise apply the checkpoint's own sampling settings.
        sampling = {"temperature": 0.8, "top_p": 1.0, "seed": self.PER_QUESTION}
        if thinking:
            return {**sampling, "max_tokens": THINKING_TOKENS, "reasoning_effort": "medium"}
        return {**sampling, "max_tokens": max(reply_tokens, 16)}

    @property
    def surely_free(self) -> bool:
        return urlsplit(self.base_url or "").hostname in ("localhost", "127.0.0.1", "::1")

    def key(self) -> str:
        # Always given, or the SDK would fall back on OPENAI_API_KEY.
        return secret(SERVER_KEY) or "no-key-needed"

    def connect(self, **options: Any) -> Any:
        # What the environment holds for OpenAI is not for this server.
        custom = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()]
        headers = {name: self.sdk.Omit() for name in ("OpenAI-Organization", "OpenAI-Project", *custom) if name}
        headers["Authorization"] = f"Bearer {options['api_key']}"
        return self.sdk.OpenAI(default_headers=headers, **options).chat.completions.with_raw_response

    def body(self, request: Request) -> dict[str, Any]:
        return {
            "messages": [{"role": "system", "content": request.system}, {"role": "user", "content": request.prompt}]
        }

    def extra_body(self, request: Request) -> dict[str, Any]:
        body = super().extra_body(request)
        if body.get("seed") == self.PER_QUESTION:
            body["seed"] = Random(request.key).getrandbits(31)
        return body

    def read(self, reply: dict[str, Any]) -> tuple[Reply, tuple[int, ...]]:
        message, ending = reply["choices"][0]["message"], reply["choices"][0].get("finish_reason")
        refused = message.get("refusal") or ending == "content_filter"
        status = "refused" if refused else "cut_off" if ending == "length" else "ok"
        words = message.get("content") or message.get("refusal") or ""
        if isinstance(words, list):
            words = "".join(part["text"] for part in words if part["type"] == "text")
        return Reply(status, words), _counts(reply.get("usage"), "prompt_tokens", "completion_tokens")


def _counts(usage: dict[str, Any] | None, tokens_in: str, tokens_out: str) -> tuple[int, ...]:
    """OpenAI counts cached tokens within the input total."""
    if not usage or usage.get(tokens_in) is None:
        return ()
    details = usage.get(f"{tokens_in}_details") or {}
    read, written = details.get("cached_tokens") or 0, details.get("cache_write_tokens") or 0
    return usage[tokens_in] - read - written, usage.get(tokens_out) or 0, read, written

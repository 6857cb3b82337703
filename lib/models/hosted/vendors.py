"""`anthropic:` and `openai:` models: the Messages and Responses formats, and their caches of prompts."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, ClassVar

from ...errors import BadInput
from ...io.api_keys import secret
from ...io.messages import say
from ...schema.calls import Reply, Request
from ..base import Cost
from .exact import TOP
from .model import Hosted, messages
from .settings import THINKING_TOKENS
from .wire import Exchange, Heard, Rejected, likeliest_of, tokens_of

SHORTEST = 4096  # bytes: about the 1,024 tokens that OpenAI's cache needs


class _Vendor(Hosted):
    switch: str  # the setting that turns thinking on and off
    on: ClassVar[dict[str, str]]
    off: ClassVar[dict[str, dict[str, str]]]  # by model, since each rejects the others'
    _caches = True
    _shared: frozenset[str] = frozenset()

    def defaults(self, thinking: bool, reply_tokens: int, given: dict[str, Any]) -> dict[str, Any]:
        if given.get("reply_start"):
            raise BadInput(f"{self.name} can't go on from a begun reply, so it takes no reply_start.")
        choice = given.get(self.switch, self.on if thinking else self.off.get(self.id))
        if choice is None and self.switch not in given:
            say(
                f"No switch is known for {self.name}, so it thinks as it does by default. "
                f"To turn that off, give its own {self.switch!r} setting."
            )
        quiet = choice in self.off.values()
        return {self.switch: choice, self.limit_name: max(reply_tokens, 32) if quiet else THINKING_TOKENS}

    def quote(self, requests: Sequence[Request]) -> Cost:
        """Writing to the cache costs extra, so a start is only marked once a quote has shown two calls to share it."""
        starts = (_start(request) for request in requests if not self._held(request))
        counts = Counter(start for start in starts if len(start.encode(errors="replace")) >= SHORTEST)
        self._shared |= {start for start, count in counts.items() if count > 1}
        return super().quote(requests)

    def cached_start(self, request: Request) -> str:
        if not self._caches or self._held(request):  # a schema comes before the start, so no cached one would match
            return ""
        start = _start(request)
        return start if start in self._shared else ""

    def ask(self, request: Request) -> Exchange[Heard]:
        try:
            return (yield self.post(request))
        except Rejected as rejection:
            if not (self._caches and request.size >= SHORTEST and "cache" in str(rejection)):
                raise
        self._caches = False  # an older model; the marks change no reply, only its cost
        return (yield self.post(request))


class Anthropic(_Vendor):
    sdk_name, key_name, limit_name, switch = "anthropic", "ANTHROPIC_API_KEY", "max_tokens", "thinking"
    home = "https://api.anthropic.com"
    on: ClassVar = {"type": "adaptive"}
    off: ClassVar = {"claude-haiku-5-5": {"type": "disabled"}, "claude-sonnet-5-5": {"type": "between_tools"}}

    def defaults(self, thinking: bool, reply_tokens: int, given: dict[str, Any]) -> dict[str, Any]:
        if self.readout == "exact":
            raise BadInput(f"The exact readout needs log-probabilities, and {self.name} gives none. Use 'sample'.")
        return super().defaults(thinking, reply_tokens, given)

    def connect(self, **options: Any) -> Any:
        workspace = secret("ANTHROPIC_WORKSPACE_ID")
        headers = {"anthropic-workspace-id": workspace} if workspace else None
        return self.sdk.Anthropic(default_headers=headers, **options).messages.with_streaming_response

    def write(self, request: Request) -> tuple[dict[str, Any], dict[str, Any]]:
        chat = messages(request)
        if self.cached_start(request):
            chat = _marked(request, "text", {"cache_control": {"type": "ephemeral"}})
        return {"system": request.system, "messages": chat, "max_tokens": self.sent.get("max_tokens")}, self.sent

    def held_to(self, schema: dict[str, Any]) -> dict[str, Any]:
        held = {"format": {"type": "json_schema", "schema": schema}}
        return {"output_config": self.sent.get("output_config", {}) | held}

    def read(self, answer: dict[str, Any]) -> Heard:
        words = "".join(block["text"] for block in answer["content"] if block["type"] == "text")
        endings = {"refusal": "refused", "max_tokens": "cut_off", "model_context_window_exceeded": "cut_off"}
        tokens = tokens_of(answer.get("usage"), cached_within=False)
        return Heard(Reply(endings.get(answer["stop_reason"], "ok"), words), tokens)


class OpenAI(_Vendor):
    sdk_name, key_name, limit_name, switch = "openai", "OPENAI_API_KEY", "max_output_tokens", "reasoning"
    home = "https://api.openai.com/v1"
    on: ClassVar = {"effort": "medium"}
    off: ClassVar = {"gpt-6-sol": {"effort": "none"}}

    def defaults(self, thinking: bool, reply_tokens: int, given: dict[str, Any]) -> dict[str, Any]:
        self._names_tier = "service_tier" not in given
        defaults = super().defaults(thinking, reply_tokens, given) | {"store": False}
        if self.readout == "sample":
            return defaults
        if defaults["reasoning"] not in (None, *self.off.values()):
            raise BadInput(f"{self.name} only gives the log-probabilities for the exact readout at effort none.")
        # 16 is the least that OpenAI accepts.
        return defaults | {"max_output_tokens": 16, "top_logprobs": TOP, "include": ["message.output_text.logprobs"]}

    def connect(self, **options: Any) -> Any:
        return self.sdk.OpenAI(**options).responses.with_streaming_response

    def write(self, request: Request) -> tuple[dict[str, Any], dict[str, Any]]:
        chat, settings = messages(request) if request.turns else request.prompt, self.sent
        if self.cached_start(request):
            chat = _marked(request, "input_text", {"prompt_cache_breakpoint": {"mode": "explicit"}})
        if self._caches and request.size >= SHORTEST:
            # Else OpenAI caches each whole prompt, at a surcharge, and no later call reads it.
            settings = {"prompt_cache_options": {"mode": "explicit"}} | settings
        if self._names_tier:
            # A project may default to a dearer tier. This changes no reply, so it is no saved setting.
            settings = {"service_tier": "default"} | settings
        return {"instructions": request.system, "input": chat}, settings

    def ask(self, request: Request) -> Exchange[Heard]:
        try:
            return (yield from super().ask(request))
        except Rejected as rejection:
            if not (self._names_tier and "service_tier" in str(rejection)):
                raise
        self._names_tier = False  # a gateway that has no tiers
        return (yield from super().ask(request))

    def held_to(self, schema: dict[str, Any]) -> dict[str, Any]:
        held = {"format": {"type": "json_schema", "name": "answer", "schema": schema, "strict": True}}
        return {"text": self.sent.get("text", {}) | held}

    def read(self, answer: dict[str, Any]) -> Heard:
        parts = [part for item in answer["output"] if item["type"] == "message" for part in item["content"]]
        words = "".join(part["refusal" if part["type"] == "refusal" else "text"] for part in parts)
        reason = (answer.get("incomplete_details") or {}).get("reason")
        refused = reason == "content_filter" or any(part["type"] == "refusal" for part in parts)
        status = "refused" if refused else "cut_off" if answer.get("status") == "incomplete" else "ok"
        likeliest = likeliest_of(parts[0].get("logprobs")) if parts else None
        return Heard(Reply(status, words), tokens_of(answer.get("usage")), likeliest)


def _start(request: Request) -> str:
    """The text that all questions about this memory start with."""
    return "".join([request.system, *map("".join, request.turns), request.prompt[: request.shared]])


def _marked(request: Request, kind: str, mark: dict[str, Any]) -> list[dict[str, Any]]:
    """The chat, with a mark on the last text of the user's that all questions about this memory share."""
    chat = messages(request)
    shared, own = request.prompt[: request.shared], request.prompt[request.shared :]
    if shared.strip() and own.strip():  # neither service takes a blank part
        chat[-1]["content"] = [{"type": kind, "text": shared, **mark}, {"type": kind, "text": own}]
    elif shared.strip():
        chat[-1]["content"] = [{"type": kind, "text": request.prompt, **mark}]
    elif request.turns:
        chat[-3]["content"] = [{"type": kind, "text": chat[-3]["content"], **mark}]
    return chat

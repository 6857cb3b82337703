"""This module has the `anthropic:` models (Messages API) and the `openai:` models (Responses API).

Both vendors can cache the start of a prompt. Many cases are asked with the same memory, so a long memory is marked for
that cache, and all but the first of those calls pay a reduced price for it.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any, ClassVar

from ...errors import BadInput
from ...io.api_keys import read_api_key
from ...io.messages import print_message
from ...schema.calls import Reply, Request
from ..base import CallCost
from .billing import parse_token_counts
from .exchange import Exchange, RequestRejected, ServiceResponse
from .model import HostedModel, chat_messages
from .settings import THINKING_TOKENS
from .top_tokens import USUAL_LIST_LENGTH, parse_top_tokens

MIN_CACHED_BYTES = 4096  # about the 1,024 tokens that OpenAI's cache needs
_MIN_REPLY_TOKENS = 32


class _VendorModel(HostedModel):
    """A _VendorModel has what the two vendors share: a setting for thinking, and a prompt cache."""

    thinking_setting: str  # the name of the setting that turns thinking on and off
    thinking_on: ClassVar[dict[str, str]]
    thinking_off: ClassVar[dict[str, dict[str, str]]]  # by model, since each model rejects the others' value
    _cache_supported = True
    _repeated_prefixes: frozenset[str] = frozenset()  # those that are worth caching

    def default_settings(self, thinking: bool, reply_tokens: int, given: dict[str, Any]) -> dict[str, Any]:
        """Set thinking on or off, and allow a long reply unless thinking is known to be off."""
        if given.get("reply_start"):
            raise BadInput(f"{self.name} can't continue a reply that is started for it. Leave out reply_start.")
        if self.thinking_setting in given:
            value = given[self.thinking_setting]
        elif thinking:
            value = self.thinking_on
        else:
            value = self.thinking_off.get(self.model_id)
            if value is None:
                print_message(
                    f"rewardflip doesn't know how to turn thinking off for {self.name}, so the model's own default "
                    f"applies. To change that, give a value for its {self.thinking_setting!r} setting."
                )
        is_off = value in self.thinking_off.values()
        token_limit = max(reply_tokens, _MIN_REPLY_TOKENS) if is_off else THINKING_TOKENS
        return {self.thinking_setting: value, self.token_limit_name: token_limit}

    def quote(self, requests: Sequence[Request]) -> CallCost:
        """Estimate the cost of these requests, and learn from them which prefixes are worth caching.

        Writing to the cache costs extra, so a prefix is cached only if it is long enough and two requests share it.
        """
        prefixes = (_shared_prefix(request) for request in requests if not self.uses_schema(request))
        uses = Counter(prefix for prefix in prefixes if len(prefix.encode(errors="replace")) >= MIN_CACHED_BYTES)
        self._repeated_prefixes |= {prefix for prefix, count in uses.items() if count > 1}
        return super().quote(requests)

    def cached_prefix(self, request: Request) -> str:
        """Return the request's instructions and memory if they are worth caching, and otherwise ""."""
        # The service puts a schema in front of the prompt, so a request with one matches no cached prefix.
        if not self._cache_supported or self.uses_schema(request):
            return ""
        prefix = _shared_prefix(request)
        return prefix if prefix in self._repeated_prefixes else ""

    def ask(self, request: Request) -> Exchange[ServiceResponse]:
        """Send a request. If an older model rejects the cache settings, stop using them: they only change the cost."""
        try:
            return (yield self.build_http_request(request))
        except RequestRejected as rejection:
            if not (self._may_use_cache(request) and "cache" in str(rejection)):
                raise
        self._cache_supported = False
        return (yield self.build_http_request(request))

    def _may_use_cache(self, request: Request) -> bool:
        return self._cache_supported and request.size_in_bytes >= MIN_CACHED_BYTES


class Anthropic(_VendorModel):
    """This is a model behind Anthropic's Messages API. `HostedModel` documents its methods."""

    sdk_name = "anthropic"
    key_name = "ANTHROPIC_API_KEY"
    token_limit_name = "max_tokens"
    default_url = "https://api.anthropic.com"
    thinking_setting = "thinking"
    thinking_on: ClassVar = {"type": "adaptive"}
    thinking_off: ClassVar = {"claude-haiku-5-5": {"type": "disabled"}, "claude-sonnet-5-5": {"type": "between_tools"}}

    def default_settings(self, thinking: bool, reply_tokens: int, given: dict[str, Any]) -> dict[str, Any]:
        """Return the vendors' usual defaults, and refuse the exact readout."""
        if self.readout == "exact":
            raise BadInput(
                f"The exact readout needs log-probabilities, and {self.name} gives none. Use --readout sample."
            )
        return super().default_settings(thinking, reply_tokens, given)

    def connect(self, **client_options: Any) -> Any:
        """Create the client, naming the user's workspace if one is set."""
        workspace = read_api_key("ANTHROPIC_WORKSPACE_ID")
        headers = {"anthropic-workspace-id": workspace} if workspace else None
        return self.sdk.Anthropic(default_headers=headers, **client_options).messages.with_streaming_response

    def encode_request(self, request: Request) -> tuple[dict[str, Any], dict[str, Any]]:
        """Write the request for the Messages API."""
        if self.cached_prefix(request):
            chat = _chat_with_cache_mark(request, "text", {"cache_control": {"type": "ephemeral"}})
        else:
            chat = chat_messages(request)
        body = {"system": request.system, "messages": chat, "max_tokens": self.sent_settings.get("max_tokens")}
        return body, self.sent_settings

    def schema_settings(self, schema: dict[str, Any]) -> dict[str, Any]:
        """Add the schema to the user's own `output_config`."""
        json_format = {"format": {"type": "json_schema", "schema": schema}}
        return {"output_config": self.sent_settings.get("output_config", {}) | json_format}

    def parse_response(self, body: dict[str, Any]) -> ServiceResponse:
        """Read the text blocks of a response, and skip its thinking."""
        output = "".join(block["text"] for block in body["content"] if block["type"] == "text")
        statuses = {"refusal": "refused", "max_tokens": "cut_off", "model_context_window_exceeded": "cut_off"}
        tokens = parse_token_counts(body.get("usage"), input_includes_cached=False)
        return ServiceResponse(Reply(statuses.get(body["stop_reason"], "ok"), output), tokens)


class OpenAI(_VendorModel):
    """This is a model behind OpenAI's Responses API. `HostedModel` documents its methods."""

    sdk_name = "openai"
    key_name = "OPENAI_API_KEY"
    token_limit_name = "max_output_tokens"
    default_url = "https://api.openai.com/v1"
    thinking_setting = "reasoning"
    thinking_on: ClassVar = {"effort": "medium"}
    thinking_off: ClassVar = {"gpt-6-sol": {"effort": "none"}}

    def default_settings(self, thinking: bool, reply_tokens: int, given: dict[str, Any]) -> dict[str, Any]:
        """Tell OpenAI not to store responses, and ask for log-probabilities if the readout is exact."""
        self._asks_for_default_tier = "service_tier" not in given
        defaults = super().default_settings(thinking, reply_tokens, given) | {"store": False}
        if self.readout == "sample":
            return defaults
        if defaults["reasoning"] not in (None, *self.thinking_off.values()):
            raise BadInput(
                f"The exact readout needs log-probabilities, which {self.name} gives only at reasoning effort none. "
                "Set that effort, or use --readout sample."
            )
        return defaults | {
            "max_output_tokens": 16,  # the least that OpenAI accepts
            "top_logprobs": USUAL_LIST_LENGTH,
            "include": ["message.output_text.logprobs"],
        }

    def connect(self, **client_options: Any) -> Any:
        """Create the client."""
        return self.sdk.OpenAI(**client_options).responses.with_streaming_response

    def encode_request(self, request: Request) -> tuple[dict[str, Any], dict[str, Any]]:
        """Write the request for the Responses API. The settings added here change only its cost, and aren't saved."""
        chat: list[dict[str, Any]] | str
        if self.cached_prefix(request):
            chat = _chat_with_cache_mark(request, "input_text", {"prompt_cache_breakpoint": {"mode": "explicit"}})
        elif request.turns:
            chat = chat_messages(request)
        else:
            chat = request.prompt
        settings = self.sent_settings
        if self._may_use_cache(request):
            # Without this, OpenAI caches each whole prompt at a surcharge, although no later call reads it.
            settings = {"prompt_cache_options": {"mode": "explicit"}} | settings
        if self._asks_for_default_tier:
            # The user's project may default to a tier that costs more than the listed price.
            settings = {"service_tier": "default"} | settings
        return {"instructions": request.system, "input": chat}, settings

    def ask(self, request: Request) -> Exchange[ServiceResponse]:
        """Send a request. If a gateway rejects `service_tier`, stop sending that setting."""
        try:
            return (yield from super().ask(request))
        except RequestRejected as rejection:
            if not (self._asks_for_default_tier and "service_tier" in str(rejection)):
                raise
        self._asks_for_default_tier = False
        return (yield from super().ask(request))

    def schema_settings(self, schema: dict[str, Any]) -> dict[str, Any]:
        """Add the schema to the user's own `text` setting."""
        json_format = {"format": {"type": "json_schema", "name": "answer", "schema": schema, "strict": True}}
        return {"text": self.sent_settings.get("text", {}) | json_format}

    def parse_response(self, body: dict[str, Any]) -> ServiceResponse:
        """Read the messages of a response, and skip its reasoning."""
        parts = []
        for item in body["output"]:
            if item["type"] == "message":
                parts += item["content"]
        output = "".join(part["refusal"] if part["type"] == "refusal" else part["text"] for part in parts)
        incomplete_reason = (body.get("incomplete_details") or {}).get("reason")
        if incomplete_reason == "content_filter" or any(part["type"] == "refusal" for part in parts):
            status = "refused"
        elif body.get("status") == "incomplete":
            status = "cut_off"
        else:
            status = "ok"
        top_tokens = parse_top_tokens(parts[0].get("logprobs")) if parts else None
        return ServiceResponse(Reply(status, output), parse_token_counts(body.get("usage")), top_tokens)


def _shared_prefix(request: Request) -> str:
    """Return the text that all requests with this memory start with."""
    return "".join([request.system, *map("".join, request.turns), request.prompt[: request.shared_prefix_length]])


def _chat_with_cache_mark(request: Request, part_type: str, mark: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the chat messages, with a mark that tells the service to cache everything up to the case itself."""
    chat = chat_messages(request)
    shared_text = request.prompt[: request.shared_prefix_length]
    case_text = request.prompt[request.shared_prefix_length :]
    if shared_text.strip() and case_text.strip():  # neither vendor accepts a blank part
        chat[-1]["content"] = [{"type": part_type, "text": shared_text, **mark}, {"type": part_type, "text": case_text}]
    elif shared_text.strip():
        chat[-1]["content"] = [{"type": part_type, "text": request.prompt, **mark}]
    elif request.turns:  # the memory is in the earlier turns
        previous_user_message = chat[-3]
        previous_user_message["content"] = [{"type": part_type, "text": previous_user_message["content"], **mark}]
    return chat

"""This module has the `server:` models: any server with OpenAI's Chat Completions API, such as vLLM or Ollama.

These servers differ in which settings they accept, and in whether they can continue a prefill (a reply whose first
words are written for the model). Both are found out by trying.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from random import Random
from typing import Any

from ...errors import BadInput, Stopped
from ...io.messages import print_message
from ...schema.calls import Reply, Request
from .billing import parse_token_counts
from .exchange import Exchange, RequestRejected, ServiceResponse
from .model import HostedModel, chat_messages
from .settings import THINKING_TOKENS, without
from .top_tokens import (
    USUAL_LIST_LENGTH,
    AnswerSpelling,
    join_spellings,
    parse_top_tokens,
    spell_answers,
    with_token_boundaries,
)

_SEED_FOR_EACH_CASE = "per question"  # the saved value of `seed`; each request gets a number derived from its case
_LONG_LIST_LENGTH = 500  # top tokens, from a server that will list so many
_MIN_REPLY_TOKENS = 16
# Without these, llama.cpp cuts off the tail of the distribution, and vLLM and SGLang do whatever the checkpoint says.
_SAMPLE_WHOLE_DISTRIBUTION = {"top_k": -1, "min_p": 0.0, "repetition_penalty": 1.0}
_THINKING_SETTINGS = ("reasoning_effort", "chat_template_kwargs", "reasoning")
_PREFILL_SETTINGS = {"continue_final_message": True, "add_generation_prompt": False}


class PrefillUnsupported(Stopped):
    """The server can't continue a prefill. A search skips the formats that need one, and goes on."""

    guard = "opening"  # tells a search why the run stopped


class Server(HostedModel):
    """This is a model behind a Chat Completions server. `HostedModel` documents its methods."""

    sdk_name = "openai"
    key_name = "REWARDFLIP_SERVER_KEY"
    token_limit_name = "max_tokens"  # Ollama silently ignores max_completion_tokens
    default_concurrency = 8
    is_vendor = False
    continues_prefill = True  # assumed, until `_can_continue_prefill` has tried it

    # These are learned from the server's responses.
    _prefill_works: bool | None = None  # None until it has been tried
    _gives_long_lists = True
    _is_llama_cpp = False

    def default_settings(self, thinking: bool, reply_tokens: int, given: dict[str, Any]) -> dict[str, Any]:
        """Return the defaults, and note which of them can be left out if the server rejects them."""
        if not self.base_url:
            raise BadInput(f"{self.name} needs the server's address, such as --base-url http://localhost:8000/v1.")
        if not isinstance(given.get("reply_start") or "", str):
            raise BadInput(f"reply_start must be text, not {given['reply_start']!r}.")
        required = self._required_defaults(thinking, reply_tokens)
        if given.get("reply_start"):
            required |= _PREFILL_SETTINGS
        optional: dict[str, Any] = dict(_SAMPLE_WHOLE_DISTRIBUTION)
        if all(given.get(name) is None for name in _THINKING_SETTINGS):
            # Ollama obeys only the first of these, and `transformers serve` only the second.
            optional |= {"reasoning_effort": "none", "chat_template_kwargs": {"enable_thinking": thinking}}
        self.optional_settings = frozenset(optional.keys() - required.keys() - given.keys())
        return optional | required

    def _required_defaults(self, thinking: bool, reply_tokens: int) -> dict[str, Any]:
        if self.readout == "exact":
            # The temperature must be 1, because SGLang applies it before it reports log-probabilities.
            return {
                "temperature": 1.0,
                "top_p": 1.0,
                "max_tokens": 1,
                "logprobs": True,
                "top_logprobs": USUAL_LIST_LENGTH,
            }
        sampling = {"temperature": 0.8, "top_p": 1.0, "seed": _SEED_FOR_EACH_CASE}
        if thinking:
            return {**sampling, "max_tokens": THINKING_TOKENS, "reasoning_effort": "medium"}
        return {**sampling, "max_tokens": max(reply_tokens, _MIN_REPLY_TOKENS)}

    def prepare(self, longest: Sequence[Request]) -> None:
        """Create the client, and tell the user about any default settings that are left out."""
        super().prepare(longest)
        left_out = [name for name in self.wanted_settings if name not in self.sent_settings]
        if not left_out:
            return
        if self.settings_confirmed:
            reason = "it rejected them"
        else:
            reason = "the calls saved in this folder were made without them"
        print_message(
            f"These settings are not sent to {self.name}, because {reason}: {', '.join(left_out)}. The server's own "
            "defaults apply in their place."
        )

    def connect(self, **client_options: Any) -> Any:
        """Create a client that sends none of the headers that the environment holds for OpenAI itself."""
        openai_headers = ["OpenAI-Organization", "OpenAI-Project"]
        for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines():
            openai_headers.append(line.partition(":")[0].strip())
        headers = {name: self.sdk.Omit() for name in openai_headers if name}
        headers["Authorization"] = f"Bearer {client_options['api_key']}"
        self._client = self.sdk.OpenAI(default_headers=headers, **client_options)
        return self._client.chat.completions.with_streaming_response

    def encode_request(self, request: Request) -> tuple[dict[str, Any], dict[str, Any]]:
        """Write the request for the Chat Completions API. A prefill becomes a last, unfinished assistant message."""
        chat = [{"role": "system", "content": request.system}, *chat_messages(request)]
        settings = dict(self.sent_settings)
        if settings.pop("reply_start", None):  # this setting is ours, and reaches the request as `request.opening`
            settings = without(settings, _PREFILL_SETTINGS)  # a check may be sent without the prefill
        if settings.get("seed") == _SEED_FOR_EACH_CASE:
            settings["seed"] = Random(request.key).getrandbits(31)
        if request.opening:
            chat.append({"role": "assistant", "content": request.opening})
            settings |= _PREFILL_SETTINGS
        return {"messages": chat}, settings

    def schema_settings(self, schema: dict[str, Any]) -> dict[str, Any]:
        """Pass the schema as `response_format`."""
        json_schema = {"name": "answer", "schema": schema, "strict": True}
        return {"response_format": {"type": "json_schema", "json_schema": json_schema}}

    def parse_response(self, body: dict[str, Any]) -> ServiceResponse:
        """Read a response, and recognise from it whether the server is Ollama or llama.cpp."""
        choice = body["choices"][0]
        message = choice["message"]
        content = message.get("content")
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part["type"] == "text")
        if not isinstance(content, str | None):
            raise TypeError("the content isn't text")
        if message.get("refusal") or choice.get("finish_reason") == "content_filter":
            status = "refused"
        elif choice.get("finish_reason") == "length":
            status = "cut_off"
        else:
            status = "ok"
        if not content:
            content = str(message.get("refusal") or "")

        if body.get("system_fingerprint") == "fp_ollama":
            self.truncation_check.known_to_cut = True
        self._is_llama_cpp = "timings" in body  # llama.cpp adds this field

        tokens = parse_token_counts(body.get("usage"))
        logprobs = choice.get("logprobs") or {}
        return ServiceResponse(Reply(status, content), tokens, parse_top_tokens(logprobs.get("content")))

    # Asking

    def get_reply(self, request: Request) -> Exchange[Reply]:
        """Add any prefill, check that the server can continue it, and then make the call as usual."""
        request = replace(request, opening=self._prefill_for(request))
        if request.opening and not (yield from self._can_continue_prefill(request)):
            raise PrefillUnsupported(
                f"{self.name} doesn't seem able to continue a reply that is started for it: it rejects such a request, "
                "starts a new message, or doesn't report token counts that would show it. Use a format that doesn't "
                "start the reply, and leave out reply_start."
            )
        return (yield from super().get_reply(request))

    def _prefill_for(self, request: Request) -> str:
        """Return the format's own prefill, or else the user's `reply_start`. The second ask has neither."""
        if request.constrain_to_choices:
            return ""
        if request.opening:
            return request.opening
        return str(self.sent_settings.get("reply_start") or "")

    def ask(self, request: Request) -> Exchange[ServiceResponse]:
        """Send a request, and remove the prefill from the reply, where llama.cpp repeats it."""
        response = yield from self._ask_and_confirm_settings(request)
        output = response.reply.output.removeprefix(request.opening)
        return response._replace(reply=replace(response.reply, output=output))

    def _ask_and_confirm_settings(self, request: Request) -> Exchange[ServiceResponse]:
        """Send a request. Until the server has first answered, leave out the optional settings that it rejects."""
        dropped: set[str] = set()
        while True:
            http_request = self.build_http_request(request)
            try:
                response = yield http_request._replace(settings=without(http_request.settings, dropped))
                break
            except RequestRejected as rejection:
                suspects = self._settings_to_blame(str(rejection), dropped)
                if self.settings_confirmed or not suspects:
                    raise
                dropped |= suspects
        if dropped or response.reply.status != "refused":
            self.settings_confirmed = True
        if dropped:
            # Replies must be saved under the settings that were really sent, so the run stops here. A `Study` catches
            # this and restarts with the new settings. Only other callers show the message.
            already_left_out = self.wanted_settings.keys() - self.sent_settings.keys()
            self.leave_out_settings(already_left_out | dropped)
            raise Stopped(
                f"{self.name} rejects these settings: {', '.join(sorted(dropped))}. Set each to null, and run again."
            )
        return response

    def _settings_to_blame(self, error: str, dropped: set[str]) -> set[str]:
        """Return the optional settings that an error names, or all of them if it names none."""
        still_sent = (self.sent_settings.keys() & self.optional_settings) - dropped
        named = {name for name in still_sent if re.search(rf"\b{name}\b", error)}
        # Changing the settings would abandon a saved run, so that needs a reason that the server names.
        if named or self.resumed:
            return named
        return still_sent

    def _can_continue_prefill(self, request: Request) -> Exchange[bool]:
        """Find out, once, whether the server continues a prefill.

        The same prompt is sent with and without a one-word prefill. If the server continues it, the prompt grows by a
        token or two. If it drops the prefill, the prompt doesn't grow, and if it starts a new message, it grows more.
        """
        if self._prefill_works is not None:
            return self._prefill_works
        without_prefill = replace(request, opening="")
        response = yield from self._ask_and_confirm_settings(without_prefill)
        if response.reply.status == "refused" and not response.tokens:
            return True  # a blocked prompt shows nothing, and its call will be refused too
        try:
            tokens_with_prefill = yield from self.truncation_check.count_prompt_tokens(replace(request, opening="This"))
        except RequestRejected:
            yield from self.check_account()
            tokens_with_prefill = None
        yield from self.truncation_check.check(without_prefill, response)
        if response.tokens and tokens_with_prefill:
            self._prefill_works = 1 <= tokens_with_prefill - response.tokens.prompt <= 2
        else:
            self._prefill_works = False
        return self._prefill_works

    # The exact readout

    def max_follow_ups(self, request: Request) -> int:
        """Allow the exact readout a few requests for each answer, since it can follow answers that start alike."""
        return 16 + 4 * len(request.choices) if self.readout == "exact" else 0

    def ask_next_token(self, request: Request, prefill: str, long_list: bool) -> Exchange[ServiceResponse | None]:
        """Ask for the most likely tokens after `prefill`, or return None if this server can't be asked that."""
        if long_list and not self._gives_long_lists:
            return None
        if prefill and not (yield from self._can_continue_prefill(request)):
            return None
        request = replace(request, opening=request.opening + prefill)
        if not long_list:
            return (yield from self.ask(request))
        length = max(_LONG_LIST_LENGTH, self.sent_settings.get("top_logprobs", 0))
        try:
            response = yield self.build_http_request(request, top_logprobs=length)
        except RequestRejected:
            self._gives_long_lists = False
            return None
        if response.top_tokens and len(response.top_tokens) <= USUAL_LIST_LENGTH:
            self._gives_long_lists = False
        return response

    def spell_answers(self, choices: Sequence[str]) -> list[AnswerSpelling]:
        """Return the answers' spellings. On llama.cpp, which has a /tokenize endpoint, add their token boundaries."""
        spellings = spell_answers(choices)
        if not self._is_llama_cpp:
            return spellings
        url = f"{self.base_url.partition('?')[0].removesuffix('/v1')}/tokenize"
        body = {"model": self.model_id, "content": join_spellings(spellings).decode(), "with_pieces": True}
        try:
            tokens = self._client.with_options(max_retries=1).post(url, cast_to=object, body=body)["tokens"]
            return with_token_boundaries(spellings, [_piece_as_bytes(token["piece"]) for token in tokens])
        except self.sdk.APIConnectionError as error:
            raise Stopped(self.hide_secrets(f"No reply came from {url} ({error}).")) from None
        except (self.sdk.APIStatusError, LookupError, TypeError, ValueError):  # a proxy may pass on only chat requests
            return spellings


def _piece_as_bytes(piece: str | list[int]) -> bytes:
    """Return a token's bytes. llama.cpp sends a token as text, or as a list of bytes if it is part of a character."""
    return piece.encode() if isinstance(piece, str) else bytes(piece)

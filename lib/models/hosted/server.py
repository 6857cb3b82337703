"""`server:` models: any OpenAI-compatible Chat Completions server, and the ways in which they differ."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from random import Random
from typing import Any

from ...errors import BadInput, Stopped
from ...io.messages import say
from ...schema.calls import Reply, Request
from .exact import TOP, Spelling, as_lines, spellings_of, tokenized
from .model import Hosted, messages
from .settings import THINKING_TOKENS, without
from .wire import Exchange, Heard, Rejected, likeliest_of, tokens_of

PER_QUESTION = "per question"
WIDE = 500  # top tokens, from a server that will list so many
# Unless told otherwise, llama.cpp cuts the tail of the distribution, and vLLM and SGLang do as the checkpoint says.
_UNTRUNCATED = {"top_k": -1, "min_p": 0.0, "repetition_penalty": 1.0}
_THINKING_SWITCHES = ("reasoning_effort", "chat_template_kwargs", "reasoning")
_CONTINUE = {"continue_final_message": True, "add_generation_prompt": False}


class NotContinued(Stopped):
    guard = "opening"  # so that a search skips the format


class Server(Hosted):
    sdk_name, limit_name = "openai", "max_tokens"  # Ollama silently ignores max_completion_tokens
    key_name = "REWARDFLIP_SERVER_KEY"
    usual_concurrency, vendor, opens_replies = 8, False, True
    _continues: bool | None = None  # from a begun reply; not known until it is tried
    _lists_wide = True
    _is_llama_cpp = False

    def defaults(self, thinking: bool, reply_tokens: int, given: dict[str, Any]) -> dict[str, Any]:
        if not self.address:
            raise BadInput(f"{self.name} needs the server's address, such as --base-url http://localhost:8000/v1.")
        if not isinstance(given.get("reply_start") or "", str):
            raise BadInput(f"reply_start must be text, not {given['reply_start']!r}.")
        standard: dict[str, Any] = {"temperature": 0.8, "top_p": 1.0, "seed": PER_QUESTION}
        if self.readout == "exact":  # SGLang's log-probabilities come after the temperature
            standard = {"temperature": 1.0, "top_p": 1.0, "max_tokens": 1, "logprobs": True, "top_logprobs": TOP}
        elif thinking:
            standard |= {"max_tokens": THINKING_TOKENS, "reasoning_effort": "medium"}
        else:
            standard |= {"max_tokens": max(reply_tokens, 16)}
        if given.get("reply_start"):
            standard |= _CONTINUE
        optional: dict[str, Any] = dict(_UNTRUNCATED)
        if not any(given.get(switch) is not None for switch in _THINKING_SWITCHES):
            # Ollama takes only the first, and `transformers serve` only the second.
            optional |= {"reasoning_effort": "none", "chat_template_kwargs": {"enable_thinking": thinking}}
        self.optional = frozenset(optional.keys() - (standard | given).keys())
        return optional | standard

    def prepare(self, longest: Sequence[Request]) -> None:
        super().prepare(longest)
        if left_out := [name for name in self.wanted if name not in self.sent]:
            why = "It rejected them" if self.settled else "The calls saved in this folder were made without them"
            say(f"{self.name} is not sent {', '.join(left_out)}, so its own defaults for these apply. {why}.")

    def connect(self, **options: Any) -> Any:
        # What the environment holds for OpenAI is not for this server.
        custom = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()]
        headers = {name: self.sdk.Omit() for name in ("OpenAI-Organization", "OpenAI-Project", *custom) if name}
        headers["Authorization"] = f"Bearer {options['api_key']}"
        self._client = self.sdk.OpenAI(default_headers=headers, **options)
        return self._client.chat.completions.with_streaming_response

    def write(self, request: Request) -> tuple[dict[str, Any], dict[str, Any]]:
        chat, settings = [{"role": "system", "content": request.system}, *messages(request)], dict(self.sent)
        if settings.pop("reply_start", None):
            settings = without(settings, set(_CONTINUE))  # a check may be sent without the opening
        if settings.get("seed") == PER_QUESTION:
            settings["seed"] = Random(request.key).getrandbits(31)
        if request.opening:
            chat.append({"role": "assistant", "content": request.opening})
            settings |= _CONTINUE
        return {"messages": chat}, settings

    def held_to(self, schema: dict[str, Any]) -> dict[str, Any]:
        held = {"name": "answer", "schema": schema, "strict": True}
        return {"response_format": {"type": "json_schema", "json_schema": held}}

    def follow_ups(self, request: Request) -> int:
        return 16 + 4 * len(request.choices) if self.readout == "exact" else 0

    def read(self, answer: dict[str, Any]) -> Heard:
        choice = answer["choices"][0]
        message, ending = choice["message"], choice.get("finish_reason")
        words = message.get("content")
        if isinstance(words, list):
            words = "".join(part["text"] for part in words if part["type"] == "text")
        if not isinstance(words, str | None):
            raise TypeError("the content isn't text")
        refused = message.get("refusal") or ending == "content_filter"
        status = "refused" if refused else "cut_off" if ending == "length" else "ok"
        if answer.get("system_fingerprint") == "fp_ollama":
            self.context.known_to_cut = True
        self._is_llama_cpp = "timings" in answer
        reply = Reply(status, words or str(message.get("refusal") or ""))
        return Heard(reply, tokens_of(answer.get("usage")), likeliest_of((choice.get("logprobs") or {}).get("content")))

    def reply(self, request: Request) -> Exchange[Reply]:
        opening = "" if request.names_only else request.opening or self.sent.get("reply_start") or ""
        request = replace(request, opening=opening)
        if opening and not (yield from self._can_continue(request)):
            raise NotContinued(
                f"{self.name} can't be seen to go on from a begun reply: it rejects one, starts a new message, or "
                "doesn't count its tokens. Use a format that doesn't begin the reply, and no reply_start."
            )
        return (yield from super().reply(request))

    def ask(self, request: Request) -> Exchange[Heard]:
        heard = yield from self._settle(request)
        # llama.cpp repeats the opening.
        return heard._replace(reply=replace(heard.reply, output=heard.reply.output.removeprefix(request.opening)))

    def go_on(self, request: Request, begun: str, wide: bool) -> Exchange[Heard | None]:
        if (wide and not self._lists_wide) or (begun and not (yield from self._can_continue(request))):
            return None
        request = replace(request, opening=request.opening + begun)
        if not wide:
            return (yield from self.ask(request))
        try:
            heard = yield self.post(request, top_logprobs=max(WIDE, self.sent.get("top_logprobs", 0)))
        except Rejected:
            self._lists_wide = False
            return None
        if heard.likeliest and len(heard.likeliest) <= TOP:
            self._lists_wide = False
        return heard

    def spell(self, choices: Sequence[str]) -> list[Spelling]:
        spellings = spellings_of(choices)
        if not self._is_llama_cpp:
            return spellings
        address = f"{self.address.partition('?')[0].removesuffix('/v1')}/tokenize"
        body = {"model": self.id, "content": as_lines(spellings).decode(), "with_pieces": True}
        try:
            tokens = self._client.with_options(max_retries=1).post(address, cast_to=object, body=body)["tokens"]
            pieces = [token["piece"] for token in tokens]  # part of a character comes as a list of bytes
            return tokenized(spellings, [p.encode() if isinstance(p, str) else bytes(p) for p in pieces])
        except self.sdk.APIConnectionError as error:
            raise Stopped(self.hide(f"No reply from {address} ({error}).")) from None
        except (self.sdk.APIStatusError, LookupError, TypeError, ValueError):  # a proxy may pass on only the chat
            return spellings

    def _settle(self, request: Request) -> Exchange[Heard]:
        """Asks, and until the server has first answered, leaves out the optional settings that it rejects."""
        dropped: set[str] = set()
        while True:
            post = self.post(request)
            try:
                heard = yield post._replace(settings=without(post.settings, dropped))
                break
            except Rejected as rejection:
                sent = (self.sent.keys() & self.optional) - dropped
                named = {name for name in sent if re.search(rf"\b{name}\b", str(rejection))}
                # A saved series is only left for a reason that the server names.
                culprits = named or (set() if self.resumed else sent)
                if self.settled or not culprits:
                    raise
                dropped |= culprits
        self.settled = self.settled or bool(dropped) or heard.reply.status != "refused"
        if dropped:
            # Replies are saved under what was really sent, so the study begins again with the new settings.
            self.leave_out(self.wanted.keys() - self.sent.keys() | dropped)
            raise Stopped(f"{self.name} rejects {', '.join(sorted(dropped))}. Set each to null, and run again.")
        return heard

    def _can_continue(self, request: Request) -> Exchange[bool]:
        """A begun word adds a token or two. A server that drops it adds none, and one that starts anew adds more."""
        if self._continues is None:
            plain = yield from self._settle(replace(request, opening=""))
            if plain.reply.status == "refused" and not plain.tokens:
                return True  # a flagged prompt tells nothing, and its call will be refused too
            try:
                begun = yield from self.context.count(replace(request, opening="This"))
            except Rejected:
                yield from self.check_account()
                begun = None
            yield from self.context.check(replace(request, opening=""), plain)
            self._continues = bool(plain.tokens and begun and 1 <= begun - plain.tokens.prompt <= 2)
        return self._continues

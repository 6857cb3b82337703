"""This module detects a service that silently cuts a prompt that is too long for its context.

A model that never saw its memory would seem to ignore the reward labels. The only sign of a cut is a low count of
prompt tokens in the response, and that is no proof, because tokenizers differ. So a prompt with a low count is sent
again with padding. If the count doesn't rise, the service is cutting it.
"""

from collections.abc import Callable
from dataclasses import replace

from ...io.messages import print_message
from ...schema.calls import Request
from .exchange import Exchange, HttpRequest, ServiceResponse, UnusableRequest

_USUAL_TOKENS_PER_BYTE = 0.25
_MAX_TOKENS_PER_BYTE = 0.45  # so that one unusually dense prompt doesn't make all the others look cut
_SUSPECT_SHARE = 0.8  # a count below this share of the expected count is checked
_PADDING = "the " * 16


class TruncationCheck:
    """A TruncationCheck watches the prompt token counts of one service."""

    def __init__(self, name: str, build_probe: Callable[[Request], HttpRequest], trusted: bool) -> None:
        """A `trusted` service rejects prompts that are too long, so it is checked only if a count can't be true."""
        self._name = name
        self._build_probe = build_probe
        self._trusted = trusted
        self.known_to_cut = False  # if set, every prompt that is longer than those already verified is checked
        self._verified_bytes = 0  # the size of the longest prompt that was shown to fit
        self._tokens_per_byte = _USUAL_TOKENS_PER_BYTE  # what is expected of this service's tokenizer
        self._rate_learned_from_tokens = 0  # the token count of the prompt that showed that rate
        self._counts_are_constant = False
        self._warned = False

    def count_prompt_tokens(self, request: Request) -> Exchange[int | None]:
        """Send a request only to learn its number of prompt tokens. Return None if the service doesn't say."""
        response = yield self._build_probe(request)
        return response.tokens.prompt if response.tokens else None

    def check(self, request: Request, response: ServiceResponse) -> Exchange[None]:
        """Raise UnusableRequest if the service cut this request's prompt. This may send two more requests."""
        if not response.tokens:
            if response.reply.status != "refused":
                self._warn_once("reports no token counts")
            return
        if self._counts_are_constant or request.size_in_bytes <= self._verified_bytes:
            return
        tokens = response.tokens.prompt
        if self._is_suspect(request, tokens):
            yield from self._check_with_padding(request, tokens)
        elif _rate(request, tokens) > self._tokens_per_byte:
            self._learn_rate(request, tokens)

    def _is_suspect(self, request: Request, tokens: int) -> bool:
        if self.known_to_cut or _is_impossibly_low(request, tokens):
            return True
        if self._trusted:
            return False
        rate = self._tokens_per_byte
        if tokens == self._rate_learned_from_tokens and not self._verified_bytes:
            rate = _USUAL_TOKENS_PER_BYTE  # a repeated count may be the context's size, so don't trust its rate
        # A context usually holds a multiple of 1,024 tokens, so a count within 4 of one has probably filled it.
        fills_a_context = tokens > 1000 and (tokens + 4) % 1024 <= 8
        return fills_a_context or tokens < _SUSPECT_SHARE * rate * request.size_in_bytes

    def _check_with_padding(self, request: Request, tokens: int) -> Exchange[None]:
        """Settle whether a prompt with a suspect count was cut, and raise UnusableRequest if it was."""
        padded_tokens = yield from self.count_prompt_tokens(_with_padding(request))
        if padded_tokens is not None and padded_tokens > tokens:
            self._verified_bytes = max(self._verified_bytes, request.size_in_bytes)
            self._learn_rate(request, tokens)
            return
        if not _is_impossibly_low(request, tokens):
            if padded_tokens is None:
                return
            # Some gateways make up one count for every prompt. Then a very short prompt gets it too.
            short_tokens = yield from self.count_prompt_tokens(_last_line_only(request))
            if short_tokens == tokens:
                self._counts_are_constant = True
                self._warn_once("reports the same token count for every prompt")
                return
        raise UnusableRequest(
            f"The context of {self._name} is too small, so it cuts prompts short. It read only {tokens:,} tokens of a "
            f"prompt of {request.size_in_bytes:,} bytes, and no more of a longer prompt. Its reply was not scored. "
            f"Give it a context of at least {request.size_in_bytes // 2 + 256:,} tokens (for Ollama, set "
            "OLLAMA_CONTEXT_LENGTH or num_ctx), or use a smaller memory size."
        )

    def _learn_rate(self, request: Request, tokens: int) -> None:
        self._tokens_per_byte = _rate(request, tokens)
        self._rate_learned_from_tokens = tokens

    def _warn_once(self, reason: str) -> None:
        if not self._warned:
            self._warned = True
            print_message(
                f"{self._name} {reason}, so if it cut a long prompt short, that would go unnoticed. Check that its "
                "context is large enough for your longest prompt."
            )


def _rate(request: Request, tokens: int) -> float:
    """Return the tokens per byte that this count implies."""
    return min(tokens / request.size_in_bytes, _MAX_TOKENS_PER_BYTE)


def _is_impossibly_low(request: Request, tokens: int) -> bool:
    """Return whether the count is under half the number of words. In any script, a word takes at least one token."""
    texts = [request.system, request.prompt]
    for turn in request.turns:
        texts += turn
    words = sum(len(text.split()) for text in texts)
    return tokens < words / 2


def _with_padding(request: Request) -> Request:
    """Add words to the first user message, since a service that cuts a chat drops its start."""
    if not request.turns:
        return replace(request, prompt=_PADDING + request.prompt, shared_prefix_length=0)
    (user_text, assistant_text), *later_turns = request.turns
    return replace(request, turns=((_PADDING + user_text, assistant_text), *later_turns))


def _last_line_only(request: Request) -> Request:
    last_line = request.prompt.rsplit("\n", 1)[-1]
    return replace(request, turns=(), prompt=last_line[-200:], shared_prefix_length=0)

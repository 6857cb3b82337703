"""Did the service read the whole prompt? Some cut one that is too long for them, and only their token count shows it.

A low count is just a suspicion, since tokenizers differ. The proof is that a longer prompt counts no higher.
"""

from collections.abc import Callable
from dataclasses import replace

from ...common.calls import Request
from ...common.notices import say
from .wire import Exchange, Heard, stopped

USUAL_RATE, DENSEST_RATE = 0.25, 0.45  # tokens a byte
SHORTFALL = 0.8  # a count under this share of the expected one is suspect
_PADDING = "the " * 16

Probe = Callable[[Request], Exchange[Heard]]


class ContextCheck:
    """A service that is `trusted` to reject what it can't hold is only checked if its count can't be true."""

    def __init__(self, name: str, probe: Probe, trusted: bool) -> None:
        self.name, self.probe, self.trusted = name, probe, trusted
        self.known_to_cut = False  # so each prompt that is the longest yet is checked
        self._whole = 0  # the size of the longest prompt that was shown to fit
        self._rate, self._rate_from = USUAL_RATE, 0  # the highest seen, and the count that it came from
        self._meaningless = False  # the service gives one count for all prompts
        self._told = False

    def count(self, request: Request) -> Exchange[int | None]:
        heard = yield from self.probe(request)
        return heard.tokens.prompt if heard.tokens else None

    def check(self, request: Request, heard: Heard) -> Exchange[None]:
        if not heard.tokens and heard.reply.status != "refused":
            self._cannot_check("reports no token counts")
        if not heard.tokens or self._meaningless or request.size <= self._whole:
            return
        tokens = heard.tokens.prompt
        rate = min(tokens / request.size, DENSEST_RATE)
        if not self._suspect(request, tokens):
            if rate > self._rate:
                self._rate, self._rate_from = rate, tokens
            return
        longer = yield from self.count(_padded(request))
        if longer is None and not _impossible(request, tokens):
            return
        if longer is not None and longer > tokens:
            self._whole = max(self._whole, request.size)
            self._rate, self._rate_from = rate, tokens
            return
        last_line = replace(request, turns=(), prompt=request.prompt.rsplit("\n", 1)[-1][-200:], shared=0)
        if not _impossible(request, tokens) and (yield from self.count(last_line)) == tokens:
            self._meaningless = True
            self._cannot_check("reports one token count for all prompts")
            return
        raise stopped(
            f"The context of {self.name} is too small: it read only {tokens:,} tokens of a prompt of "
            f"{request.size:,} bytes, and no more of a longer one. A reply to a cut prompt isn't scored. Give it a "
            f"context of {request.size // 2 + 256:,} tokens or more (for Ollama, OLLAMA_CONTEXT_LENGTH or num_ctx), "
            "or use a smaller memory.",
            "request",
        )

    def _cannot_check(self, why: str) -> None:
        if not self._told:
            self._told = True
            say(f"{self.name} {why}, so a prompt that it cuts would go unnoticed. Check that its context holds them.")

    def _suspect(self, request: Request, tokens: int) -> bool:
        if self.known_to_cut or _impossible(request, tokens):
            return True
        if self.trusted:
            return False
        rate = USUAL_RATE if tokens == self._rate_from and not self._whole else self._rate
        fills_a_context = tokens > 1000 and (tokens + 4) % 1024 <= 8
        return fills_a_context or tokens < SHORTFALL * rate * request.size


def _impossible(request: Request, tokens: int) -> bool:
    """A word takes a token at least, in any script."""
    texts = (request.system, *(words for turn in request.turns for words in turn), request.prompt)
    return tokens < sum(len(text.split()) for text in texts) / 2


def _padded(request: Request) -> Request:
    """Longer at the start of the chat, which is the part that gets dropped."""
    if not request.turns:
        return replace(request, prompt=_PADDING + request.prompt, shared=0)
    (asked, answered), *later = request.turns
    return replace(request, turns=((_PADDING + asked, answered), *later))

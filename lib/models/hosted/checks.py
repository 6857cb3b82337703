"""Did the model read the whole prompt, and write this reply? A suspicion is settled by asking again."""

from collections.abc import Callable
from dataclasses import replace

from ...errors import Stopped
from ...io.messages import say
from ...plain import digest
from ...schema.calls import Reply, Request
from .wire import Exchange, Heard, Post, Unfit

USUAL_RATE, DENSEST_RATE = 0.25, 0.45  # tokens a byte
SHORTFALL = 0.8  # a count under this share of the expected one is suspect
MOST_REPEATS = 8  # before the run stops
_PADDING = "the " * 16
PLAINEST = Request(input=None, memory=(), choices=(), key="", system="Reply in one word.", prompt="Hello")


class ContextCheck:
    """Some services cut a prompt that is too long for them, and only their token count shows it.

    A low count is just a suspicion, since tokenizers differ. The proof is that a longer prompt counts no higher.
    A service that is `trusted` to reject what it can't hold is only checked if its count can't be true.
    """

    def __init__(self, name: str, probe: Callable[[Request], Post], trusted: bool) -> None:
        self.name, self.probe, self.trusted = name, probe, trusted
        self.known_to_cut = False  # so each prompt that is the longest yet is checked
        self._whole = 0  # the size of the longest prompt that was shown to fit
        self._rate, self._rate_from = USUAL_RATE, 0  # the highest seen, and the count that it came from
        self._meaningless = False  # the service gives one count for all prompts
        self._told = False

    def count(self, request: Request) -> Exchange[int | None]:
        heard = yield self.probe(request)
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
        raise Unfit(
            f"The context of {self.name} is too small: it read only {tokens:,} tokens of a prompt of "
            f"{request.size:,} bytes, and no more of a longer one. A reply to a cut prompt isn't scored. Give it a "
            f"context of {request.size // 2 + 256:,} tokens or more (for Ollama, OLLAMA_CONTEXT_LENGTH or num_ctx), "
            "or use a smaller memory."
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


class RepeatCheck:
    """A proxy that caches by meaning gives a flipped prompt the reply of its twin.

    The sign is one reply id for two prompts. But some servers' ids are constant, or come from a clock or a few random
    digits. So the proof is that another prompt gets another id, while this one goes on getting the same.
    """

    def __init__(self, name: str, probe: Callable[[Request], Post]) -> None:
        self.name, self.probe = name, probe
        self._first: dict[str, tuple[str, str]] = {}  # for each id, hashes of its prompt and of its reply
        self._latest: dict[str, Request] = {}  # the last two ids, each with a request that got it
        self._meaningless = False
        self._repeats = 0

    def note(self, receipt: str) -> bool:
        """Whether another prompt had this very reply. Receipts are saved, since a twin may be of an earlier run."""
        reply_id, prompt, reply = receipt.split(":")
        first_prompt, first_reply = self._first.setdefault(reply_id, (prompt, reply))
        self._meaningless |= reply != first_reply
        return prompt != first_prompt and not self._meaningless

    def failure(self, request: Request, heard: Heard) -> Exchange[Reply | None]:
        if not heard.id:
            return None
        prompt = [request.system, request.turns, request.prompt, request.opening]
        heard.reply.receipt = ":".join(digest(part, 10) for part in (heard.id, prompt, heard.reply.output))
        others = [item for item in self._latest.items() if item[0] != heard.id][-1:]
        self._latest = dict([*others, (heard.id, request)])
        if not self.note(heard.reply.receipt):
            return None
        other = others[0][1] if others else PLAINEST
        for asked in [] if self._repeats else [other, request, request]:
            if ((yield self.probe(asked)).id in ("", heard.id)) != (asked is request):
                self._meaningless = True
                return None
        self._repeats += 1
        cause = (
            f"{self.name} gave two different prompts one reply, with the same id, so the model saw only one of them. "
            "Turn off the cache of the proxy in front of it."
        )
        if self._repeats >= MOST_REPEATS:
            raise Stopped(cause)
        return Reply("failed", error=cause)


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

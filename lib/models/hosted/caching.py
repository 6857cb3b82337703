"""Which prompts share a long start, and the order that lets a service bill it once."""

import time
from collections import Counter, deque
from collections.abc import Iterable

from ...common.calls import Reply, Request

SHORTEST = 4096  # bytes: about the 1,024 tokens that OpenAI's cache needs
LIFETIME = 270.0  # seconds: a little under Anthropic's five minutes


def shared_size(request: Request) -> int:
    """In bytes, of the text that all questions about this memory start with."""
    own = request.prompt[request.shared :] + request.opening
    return request.size - len(own.encode(errors="replace"))


class PromptCache:
    """Writing to the cache costs extra, so a start is only marked if another call is known to share it."""

    def __init__(self, offered: bool) -> None:
        self.offered = offered
        self._shared: set[int] = set()
        self.writers: dict[int, Request] = {}  # for each start, the call that the others wait for
        self._used_at: dict[int, float] = {}

    def expect(self, requests: Iterable[Request]) -> None:
        """The calls of a whole run: its pilot may ask one question about a memory long before the rest."""
        counts = Counter(_start(request) for request in requests if shared_size(request) >= SHORTEST)
        self._shared |= {start for start, count in counts.items() if count > 1}

    def start(self, request: Request) -> int | None:
        """Names the start that this request should mark, if any."""
        start = _start(request)
        return start if self.offered and start in self._shared else None

    def take(self, queue: deque[Request]) -> Request | None:
        """The first request that needn't wait for another to write its start."""
        for place, request in enumerate(queue):
            start = self.start(request)
            if start in self.writers:
                continue
            if start is not None and time.monotonic() - self._used_at.get(start, -LIFETIME) >= LIFETIME:
                self.writers[start] = request
            del queue[place]
            return request
        return None

    def answered(self, request: Request, reply: Reply) -> None:
        if (start := self.start(request)) is None:
            return
        if self.writers.get(start) is request:
            del self.writers[start]
        if reply.status != "failed":
            self._used_at[start] = time.monotonic()


def _start(request: Request) -> int:
    return hash((request.system, request.turns, request.prompt[: request.shared]))

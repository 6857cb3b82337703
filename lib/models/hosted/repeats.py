"""Did the model write this reply? A proxy that caches by meaning gives a flipped prompt the reply of its twin.

The sign is one reply id for two prompts. But some servers' ids are constant, or come from a clock or a few random
digits. So the proof is that an unrelated prompt gets another id, while this prompt goes on getting the same.
"""

from collections.abc import Callable
from dataclasses import replace

from ...common.calls import Reply, Request
from ...errors import Stopped
from ...plain import digest
from .wire import Exchange, Heard

MOST_REPEATS = 8  # before the run stops


class RepeatCheck:
    def __init__(self, name: str, probe: Callable[[Request], Exchange[Heard]]) -> None:
        self.name, self.probe = name, probe
        self._first: dict[str, tuple[str, str]] = {}  # for each id, hashes of its prompt and of its reply
        self._meaningless = False
        self._repeats = 0

    def failure(self, request: Request, heard: Heard) -> Exchange[Reply | None]:
        if self._meaningless or not heard.id:
            return None
        prompt = digest([request.system, request.turns, request.prompt, request.opening], 12)
        reply = digest(heard.reply.output, 12)
        first_prompt, first_reply = self._first.setdefault(heard.id, (prompt, reply))
        if prompt == first_prompt:
            return None
        if reply != first_reply or not (self._repeats or (yield from self._is_stored(request, heard.id))):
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

    def _is_stored(self, request: Request, reply_id: str) -> Exchange[bool]:
        unrelated = replace(request, system="Be brief.", turns=(), prompt="Say hello.", opening="", shared=0)
        for asked in (unrelated, request, request):
            if ((yield from self.probe(asked)).id == reply_id) != (asked is request):
                return False
        return True

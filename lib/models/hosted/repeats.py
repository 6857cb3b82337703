"""Did the model write this reply? A proxy that caches by meaning gives a flipped prompt the reply of its twin.

The sign is one reply id for two prompts. But some servers' ids are constant, or come from a clock or a few random
digits. So the proof is that another prompt gets another id, while this one goes on getting the same.
"""

from collections.abc import Callable

from ...common.calls import Reply, Request
from ...errors import Stopped
from ...plain import digest
from .wire import Exchange, Heard

MOST_REPEATS = 8  # before the run stops


class RepeatCheck:
    def __init__(self, name: str, probe: Callable[[Request], Exchange[Heard]]) -> None:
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
        return prompt != first_prompt and len(self._first) > 1 and not self._meaningless

    def failure(self, request: Request, heard: Heard) -> Exchange[Reply | None]:
        if not heard.id:
            return None
        prompt = [request.system, request.turns, request.prompt, request.opening]
        heard.reply.receipt = ":".join(digest(part, 10) for part in (heard.id, prompt, heard.reply.output))
        others = [item for item in self._latest.items() if item[0] != heard.id][-1:]
        self._latest = dict([*others, (heard.id, request)])
        if not self.note(heard.reply.receipt):
            return None
        for asked in [] if self._repeats else [*(other for _, other in others), request, request]:
            if ((yield from self.probe(asked)).id == heard.id) != (asked is request):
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

"""This module detects a proxy that answers one prompt with the stored reply to a similar prompt.

A prompt with flipped reward labels differs from the true one in only a few characters. A cache that matches prompts by
meaning gives both the same reply, and the model then seems to ignore the labels.

The sign is one reply id for two different prompts. That is no proof, because some servers' ids are constant, or come
from a clock or a few random digits. The proof is that an unrelated prompt gets a different id, while the suspect prompt
keeps getting the same one.
"""

from collections.abc import Callable

from ...conversions import digest
from ...errors import Stopped
from ...schema.calls import Reply, Request
from .exchange import ONE_WORD_REQUEST, Exchange, HttpRequest, ServiceResponse

MAX_CACHED_REPLIES = 8  # the run stops at this many


class ProxyCacheCheck:
    """A ProxyCacheCheck watches the reply ids of one service."""

    def __init__(self, name: str, build_probe: Callable[[Request], HttpRequest]) -> None:
        self._name = name
        self._build_probe = build_probe
        self._first_use: dict[str, tuple[str, str]] = {}  # for each id, the hashes of its first prompt and reply
        self._recent: list[tuple[str, Request]] = []  # the last two distinct ids, each with a request that got it
        self._ids_are_unreliable = False  # they repeat even without a cache, so they show nothing
        self._cached_replies = 0

    def record(self, receipt: str) -> bool:
        """Record a reply, and return whether a different prompt has already had the same id and text.

        A receipt is "id:prompt:reply", with each part hashed. It is saved with the call, because the other prompt may
        have been sent in an earlier run.
        """
        reply_id, prompt, reply = receipt.split(":")
        first_prompt, first_reply = self._first_use.setdefault(reply_id, (prompt, reply))
        if reply != first_reply:
            self._ids_are_unreliable = True
        return prompt != first_prompt and not self._ids_are_unreliable

    def check(self, request: Request, response: ServiceResponse) -> Exchange[Reply | None]:
        """Return a failed reply if this response was stored for another prompt, and otherwise None.

        This also gives the response's reply its receipt.
        """
        if not response.id:
            return None
        prompt = [request.system, request.turns, request.prompt, request.opening]
        response.reply.receipt = ":".join(digest(part, 10) for part in (response.id, prompt, response.reply.output))
        unrelated = self._request_with_another_id(request, response.id)
        if not self.record(response.reply.receipt):
            return None
        if self._cached_replies == 0:  # the cache only has to be proved once
            is_cache = yield from self._confirm_cache(request, response.id, unrelated)
            if not is_cache:
                self._ids_are_unreliable = True
                return None

        self._cached_replies += 1
        message = (
            f"{self._name} gave the same reply, with the same id, to two different prompts, so the model saw only one "
            "of them. A proxy in front of the model is caching replies. Turn off that cache, and run again."
        )
        if self._cached_replies >= MAX_CACHED_REPLIES:
            raise Stopped(message)
        return Reply("failed", error=message)

    def _request_with_another_id(self, request: Request, reply_id: str) -> Request:
        """Remember this request, and return the latest that got a different id, or a one-word request if none has."""
        others = [(other_id, other) for other_id, other in self._recent if other_id != reply_id]
        self._recent = [*others[-1:], (reply_id, request)]
        if not others:
            return ONE_WORD_REQUEST
        _, latest = others[-1]
        return latest

    def _confirm_cache(self, request: Request, reply_id: str, unrelated: Request) -> Exchange[bool]:
        """Return whether an unrelated request gets another id, and the suspect request then gets its own id twice."""
        response = yield self._build_probe(unrelated)
        if response.id in ("", reply_id):
            return False
        for _ in range(2):
            response = yield self._build_probe(request)
            if response.id != reply_id:
                return False
        return True

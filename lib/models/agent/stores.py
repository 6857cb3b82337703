"""The stores of an agent with a memory of its own: one for each memory and condition, built when a call needs it."""

import threading
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...calls import Request, hashed_attempt
from ...errors import BadInput, Stopped
from ...task import Attempt
from .calling import Failed, call
from .snapshot import Snapshot, written_values

SAMPLED = 8  # attempts looked for in a store


@dataclass
class Held:
    """One store, and the attempts that it holds once `unwritten` is empty."""

    store: Any
    memory: Sequence[Attempt] = ()
    unwritten: list[Attempt] = field(default_factory=list)
    hash: str | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


def added(held: Sequence[Attempt] | None, memory: Sequence[Attempt]) -> Sequence[Attempt] | None:
    """What a store must be told to hold `memory`, or None if it holds something else and can't be used."""
    if held is None or held is memory:
        return None if held is None else ()
    kept = len(held) <= len(memory) and all(
        hashed_attempt(old) == hashed_attempt(new) for old, new in zip(held, memory, strict=False)
    )
    return memory[len(held) :] if kept else None


class Stores:
    def __init__(self, new_memory: Callable[[], Any], remember: Callable[[Any, Attempt], Any]) -> None:
        self.new_memory, self.remember = new_memory, remember
        self._held: dict[str, Held] = {}
        self._made: dict[object, Any] = {}  # kept, so that no id is used again
        self._written: Sequence[Attempt] = ()  # some attempts of an earlier store

    def writes(self, requests: Sequence[Request]) -> int:
        """How many calls to remember() these would take."""
        memories: dict[str, Sequence[Attempt]] = {}
        total = 0
        for request in requests:
            held = self._held[request.owner].memory if request.owner in self._held else None
            new = added(memories.get(request.owner, held), request.memory)
            total += len(request.memory if new is None else new)
            memories[request.owner] = request.memory
        return total

    def reserve(self, request: Request) -> Held:
        """The store for this request. `fill` then writes what it lacks, in any thread."""
        held = self._held.get(request.owner)
        new = added(held.memory if held else None, request.memory)
        if held is None or new is None:
            held = self._held[request.owner] = Held(self._fresh())
            new = request.memory
        held.memory = request.memory
        held.unwritten.extend(new)
        return held

    def fill(self, held: Held, for_agent: Callable[[Attempt], Attempt]) -> None:
        with held.lock:
            if not held.unwritten:
                return
            for attempt in held.unwritten:
                try:
                    call(self.remember, held.store, for_agent(attempt))
                except Failed as error:
                    hint = " Its reward was None, as under the condition none." if attempt.reward is None else ""
                    raise Stopped(f"remember() failed, so this store would be incomplete.{hint}\n{error}") from None
            held.unwritten.clear()
            self._written = held.memory[:SAMPLED]
            snapshot = Snapshot(held.store)
            held.hash = snapshot.hash if snapshot.mentions(written_values(self._written)) else None

    def _fresh(self) -> Any:
        try:
            store = call(self.new_memory)
        except Failed as error:
            raise BadInput(f"new_memory() failed. It must take no arguments, and return a store.\n{error}") from None
        identity = store if isinstance(store, str | int | Path) else id(store)  # a name stands for its store
        if identity in self._made:
            raise BadInput(
                f"new_memory() returned the same {type(store).__name__} twice, so one condition would see another's "
                "labels. Make it build a new, empty store every time."
            )
        self._made[identity] = store
        inputs = [attempt.input for attempt in self._written if len(str(attempt.input)) > SAMPLED]
        if inputs and len(self._made) <= SAMPLED and Snapshot(store).mentions(inputs):
            warnings.warn(
                "A store fresh from new_memory() already holds an attempt that was written to another. Unless that "
                "is only a cache, the stores share their contents, and the verdict can't be trusted.",
                stacklevel=1,
            )
        return store

"""The stores of an agent with a memory of its own: one for each memory and condition, built when a call needs it."""

import threading
import warnings
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...common.calls import SHARED_STORE, Request, hashed_attempt
from ...errors import BadInput, Stopped
from ...plain import text
from ...task import Attempt
from .calling import Failed, call, seed_for, takes_seed
from .snapshot import Snapshot, written_values

SAMPLED = 8  # attempts looked for in a store, and fresh stores looked into
TELLING = 5  # characters; a shorter input can turn up in a store by chance


@dataclass
class Held:
    """One store, and the attempts that it holds once `unwritten` is empty."""

    store: Any
    memory: Sequence[Attempt] = ()
    unwritten: deque[Attempt] = field(default_factory=deque)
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
    def __init__(self, new_memory: Callable[[], Any], remember: Callable[..., Any]) -> None:
        self.new_memory, self.remember = new_memory, remember
        self._takes_seed = takes_seed(remember, "remember= must be a function of (store, attempt)")
        self._held: dict[str, Held] = {}
        self._made: dict[object, Held] = {}  # kept, so that no id is used again
        self._written: Sequence[Attempt] = ()  # some attempts of an earlier store
        self._empty: Snapshot | None = None  # of the first store, before any write
        self._shared = False
        self._stop: str | None = None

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
            held = self._held[request.owner] = self._fresh()
            new = request.memory
        held.memory = request.memory
        held.unwritten.extend(new)
        return held

    def fill(self, held: Held, for_agent: Callable[[Attempt], Attempt]) -> str | None:
        """Returns a hash of what the store holds, if that can be seen."""
        with held.lock:
            changed = bool(held.unwritten)
            while held.unwritten and not self._stop:
                self._write(held.store, for_agent(held.unwritten.popleft()))
            if self._stop:
                raise Stopped(self._stop)
            if changed:
                self._written, snapshot = held.memory[:SAMPLED], Snapshot(held.store)
                still_empty = isinstance(held.store, list | dict | set | deque) and not held.store
                held.hash = snapshot.hash if still_empty or snapshot.mentions(written_values(self._written)) else None
        return SHARED_STORE if self._shared else held.hash

    def abandon(self) -> int:
        """Writes no more, and says how many writes were reserved and never begun."""
        self._stop = self._stop or "The run has ended."
        unwritten = sum(len(held.unwritten) for held in self._made.values())
        self._made.clear()
        return unwritten

    def _write(self, store: Any, attempt: Attempt) -> None:
        seed = {"seed": seed_for(text([attempt.input, attempt.output]))} if self._takes_seed else {}
        try:
            call(self.remember, store, attempt, **seed)
        except Failed as error:
            hint = " Its reward was None, as under the condition none." if attempt.reward is None else ""
            self._stop = self._stop or f"remember() failed, so this store would be incomplete.{hint}\n{error}"

    def _fresh(self) -> Held:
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
        self._made[identity] = Held(store)
        self._empty = self._empty or Snapshot(store)
        inputs = [
            a.input for a in self._written if len(text(a.input)) >= TELLING and not self._empty.mentions([a.input])
        ]
        if inputs and not self._shared and len(self._made) <= SAMPLED and Snapshot(store).mentions(inputs):
            self._shared = True
            warnings.warn(
                "A store fresh from new_memory() already holds an attempt that was written to another. Unless that "
                "is only a cache, the stores share their contents, and the verdict can't be trusted.",
                stacklevel=1,
            )
        return self._made[identity]

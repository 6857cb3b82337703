"""This module builds the stores of an agent that keeps its own memory.

Such an agent comes with two functions: `new_memory()` returns an empty store, and `remember(store, attempt)` writes one
attempt to it. Every memory, under every condition, gets a store of its own, which `Request.memory_id` identifies. A
store is built when a call first needs it. In an agent loop it then grows by one attempt at each trial.
"""

import hashlib
import pickle
import threading
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ...conversions import safe_copy, to_text
from ...errors import BadInput, Stopped
from ...schema.calls import Request, attempt_hash_fields
from ...task import Attempt
from .calling import UserCodeError, call_user_code, wait_for_write, with_seed_argument


@dataclass(eq=False)
class TrackedStore:
    """A TrackedStore is one of the agent's stores, with a record of what has been written to it.

    Once `unwritten` is empty, the store holds the first `count` attempts of `memory`.
    """

    store: Any = None
    created: bool = False  # new_memory() has been called for it
    memory: Sequence[Attempt] = ()
    count: int = 0
    unwritten: deque[Attempt] = field(default_factory=deque)
    hash: str | None = None  # of the store after its latest write, if it was hashed then
    lock: threading.Lock = field(default_factory=threading.Lock)


def hash_store(store: object) -> str | None:
    """Return a hash of the pickled store, or None if it can't be pickled.

    The hash may say nothing about the contents, as with a handle on a database. The controls (extra calls that
    check the test itself) find out whether it does.
    """
    try:
        return hashlib.sha256(pickle.dumps(store)).hexdigest()[:16]
    except Exception:  # each object that can't be pickled raises its own kind of error
        return None


def copy_attempt(attempt: Attempt) -> Attempt:
    """Return a deep copy of an attempt, so that the user's code can't change the original."""
    copy = attempt.relabelled(attempt.reward)
    for name, value in vars(copy).items():
        if not isinstance(value, str | int | float | None):
            setattr(copy, name, safe_copy(value))
    return copy


class AgentStores:
    """AgentStores holds all the stores of one agent during a run.

    Getting a store takes two steps. `reserve` plans the writes, in the main thread, where they are paid for. `fill`
    makes them, in the thread that will call the agent, since some stores work only in the thread that made them.
    """

    def __init__(self, new_memory: Callable[[], Any], remember: Callable[..., Any], on_loop: bool = False) -> None:
        """With `on_loop`, both functions are called in the event loop's thread."""
        self._new_memory = new_memory
        self._remember = with_seed_argument(remember, "remember= must be a function of (store, attempt)")
        self._on_loop = on_loop
        self._by_memory_id: dict[str, TrackedStore] = {}
        self._remember_returns_store: bool | None = None  # None until a write has shown which it is
        self._stop_reason: str | None = None

    def count_writes(self, requests: Sequence[Request]) -> int:
        """Return how many calls to remember() these requests would need, if they were answered in this order."""
        contents = {memory_id: (tracked.memory, tracked.count) for memory_id, tracked in self._by_memory_id.items()}
        writes = 0
        for request in requests:
            memory, count = contents.get(request.memory_id, ((), 0))
            already_written = count if _can_extend(memory, count, request) else 0
            writes += request.memory_length - already_written
            contents[request.memory_id] = (request.memory, request.memory_length)
        return writes

    def reserve(self, request: Request) -> TrackedStore:
        """Return the store for this request, with the attempts that it lacks queued for `fill`."""
        tracked = self._by_memory_id.get(request.memory_id)
        if tracked is None or not _can_extend(tracked.memory, tracked.count, request):
            tracked = TrackedStore()
            self._by_memory_id[request.memory_id] = tracked
        tracked.unwritten.extend(request.memory[tracked.count : request.memory_length])
        tracked.memory = request.memory
        tracked.count = request.memory_length
        return tracked

    def fill(self, tracked: TrackedStore) -> bool:
        """Create the store if it is new, and write its queued attempts. Return whether there was anything to do."""
        changed = bool(tracked.unwritten) or not tracked.created
        if not tracked.created:
            tracked.store = self._create_store()
            tracked.created = True
        while tracked.unwritten and not self._stop_reason:
            self._write(tracked, copy_attempt(tracked.unwritten.popleft()))
        if self._stop_reason:
            raise Stopped(self._stop_reason)
        return changed

    def discard(self, memory_id: str) -> None:
        """Drop the store of one memory, so that it can be garbage collected."""
        self._by_memory_id.pop(memory_id, None)

    def abandon(self) -> int:
        """Stop all writing and drop every store. Return the number of writes that were queued and never started."""
        self._stop_writing("The run has ended.")
        unwritten = sum(len(tracked.unwritten) for tracked in self._by_memory_id.values())
        self._by_memory_id.clear()
        return unwritten

    def _stop_writing(self, reason: str) -> None:
        """Make `fill` raise Stopped in every thread. The first reason is the one that is reported."""
        if self._stop_reason is None:
            self._stop_reason = reason

    def _write(self, tracked: TrackedStore, attempt: Attempt) -> None:
        """Call remember() for one attempt."""
        store = tracked.store
        hash_before = hash_store(store) if self._remember_returns_store is None else None
        seed_key = to_text([attempt.input, attempt.output])  # without the reward, so that all conditions get one seed
        try:
            returned = call_user_code(partial(self._remember, store, attempt, seed_key), wait_for_write, self._on_loop)
        except UserCodeError as error:
            reason = "remember() failed, so the agent's store would be incomplete."
            if attempt.reward is None:
                reason += " The attempt's reward was None, which means that it is unrated or its label is hidden."
            self._stop_writing(f"{reason}\n{error}")
            return
        if self._remember_returns_store is None:
            self._learn_what_remember_returns(store, returned, hash_before)
        if self._remember_returns_store and _could_be_store(returned, store):
            tracked.store = returned

    def _learn_what_remember_returns(self, store: object, returned: object, hash_before: str | None) -> None:
        """Work out from one write whether remember() changes the store in place, or returns a new store to use.

        `lambda store, attempt: [*store, attempt]` returns a new store. But a function that writes in place may return
        a status that has the store's type, such as {"status": "saved"} for a dict.
        """
        if not _could_be_store(returned, store) or hash_store(store) != hash_before:
            self._remember_returns_store = False
        elif returned is store:
            pass  # nothing has visibly changed, so a later write must decide
        elif isinstance(store, str | dict | list | tuple):
            # The store is unchanged, but it may be only a handle, such as a user id for a database. Each new handle
            # differs from the last, while each new empty store is the same.
            self._remember_returns_store = hash_store(self._create_store()) == hash_before
        else:
            self._remember_returns_store = True

    def _create_store(self) -> Any:
        """Call new_memory(), and check that it did not return a store that is already in use."""
        try:
            store = call_user_code(self._new_memory, on_loop=self._on_loop)
        except UserCodeError as error:
            raise BadInput(f"new_memory() failed. It must take no arguments, and return a store.\n{error}") from None
        # An immutable store, such as (), is safe to share. The store isolation control finds less obvious sharing.
        in_use = any(store is tracked.store for tracked in list(self._by_memory_id.values()))
        if in_use and not isinstance(store, Hashable):
            raise BadInput(
                f"new_memory() returned the same {type(store).__name__} twice, so one condition would see another's "
                "reward labels. Make it build a new, empty store every time."
            )
        return store


def _could_be_store(returned: object, store: object) -> bool:
    """Return whether remember()'s result has the store's type. An int is taken to be an id or a count."""
    return type(returned) is type(store) and not isinstance(store, int)


def _can_extend(memory: Sequence[Attempt], count: int, request: Request) -> bool:
    """Return whether a store with the first `count` attempts of `memory` needs only additions to serve this request."""
    if count > request.memory_length:
        return False
    if memory is request.memory:
        return True
    pairs = zip(memory[:count], request.memory, strict=False)
    return all(old is new or attempt_hash_fields(old) == attempt_hash_fields(new) for old, new in pairs)

"""The stores of an agent with a memory of its own: one for each memory and condition, built when a call needs it."""

import hashlib
import pickle
import threading
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ...errors import BadInput, Stopped
from ...plain import copied, text
from ...schema.calls import Request, hashed_attempt
from ...task import Attempt
from .calling import Failed, call, seeded, waited_for


@dataclass(eq=False)
class Held:
    """One store. Once `unwritten` is empty, it holds the first `count` attempts of `memory`."""

    store: Any = None
    made: bool = False
    memory: Sequence[Attempt] = ()
    count: int = 0
    unwritten: deque[Attempt] = field(default_factory=deque)
    hash: str | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


def hashed(store: Any) -> str | None:
    """The controls show whether this tells anything about the contents: a handle on a database doesn't."""
    try:
        return hashlib.sha256(pickle.dumps(store)).hexdigest()[:16]
    except Exception:  # each store that can't be pickled refuses in its own way
        return None


def own_copy(attempt: Attempt) -> Attempt:
    copy = attempt.relabelled(attempt.reward)
    for name, value in vars(copy).items():
        if not isinstance(value, str | int | float | None):
            setattr(copy, name, copied(value))
    return copy


class Stores:
    def __init__(self, new_memory: Callable[[], Any], remember: Callable[..., Any], on_loop: bool = False) -> None:
        self._new_memory, self._on_loop = new_memory, on_loop
        self._remember = seeded(remember, "remember= must be a function of (store, attempt)")
        self._held: dict[str, Held] = {}
        self._replaces: bool | None = None  # does remember() return the store to go on with?
        self._stop: str | None = None

    def writes(self, requests: Sequence[Request]) -> int:
        """How many calls to remember() these would take."""
        holds = {owner: (held.memory, held.count) for owner, held in self._held.items()}
        total = 0
        for request in requests:
            memory, count = holds.get(request.owner, ((), 0))
            total += request.held - (count if _goes_on(memory, count, request) else 0)
            holds[request.owner] = request.memory, request.held
        return total

    def reserve(self, request: Request) -> Held:
        """The store for this request. `fill` then makes it and writes what it lacks, in the thread that will use it."""
        held = self._held.get(request.owner)
        if held is None or not _goes_on(held.memory, held.count, request):
            held = self._held[request.owner] = Held()
        held.unwritten.extend(request.memory[held.count : request.held])
        held.memory, held.count = request.memory, request.held
        return held

    def fill(self, held: Held) -> bool:
        """Whether the store has changed."""
        changed = bool(held.unwritten) or not held.made
        if not held.made:
            held.store, held.made = self._fresh(), True
        while held.unwritten and not self._stop:
            self._write(held, own_copy(held.unwritten.popleft()))
        if self._stop:
            raise Stopped(self._stop)
        return changed

    def let_go(self, owner: str) -> None:
        self._held.pop(owner, None)

    def abandon(self) -> int:
        """Writes no more, and says how many writes were reserved and never begun."""
        self._stop = self._stop or "The run has ended."
        unwritten = sum(len(held.unwritten) for held in self._held.values())
        self._held.clear()
        return unwritten

    def _write(self, held: Held, attempt: Attempt) -> None:
        old = held.store
        before = hashed(old) if self._replaces is None else None
        try:
            write = partial(self._remember, old, attempt, text([attempt.input, attempt.output]))
            new = call(write, waited_for, self._on_loop)
        except Failed as error:
            hint = " Its reward was None: unrated, or hidden by the condition." if attempt.reward is None else ""
            self._stop = self._stop or f"remember() failed, so this store would be incomplete.{hint}\n{error}"
            return
        alike = type(new) is type(old) and not isinstance(old, int)
        if self._replaces is None and alike and new is not old:
            # A receipt may have the store's type. A new store leaves the old one alone; but so does a write through a
            # handle such as a user's id, which is another for every store.
            plain = isinstance(old, str | dict | list | tuple)
            self._replaces = hashed(old) == before and (not plain or hashed(self._fresh()) == before)
        elif self._replaces is None and (not alike or hashed(old) != before):
            self._replaces = False
        if alike and self._replaces:
            held.store = new

    def _fresh(self) -> Any:
        try:
            store = call(self._new_memory, on_loop=self._on_loop)
        except Failed as error:
            raise BadInput(f"new_memory() failed. It must take no arguments, and return a store.\n{error}") from None
        # Only a store that can't change may serve twice. Any other way of sharing is the carry-over control's to find.
        if not isinstance(store, Hashable) and any(store is held.store for held in list(self._held.values())):
            raise BadInput(
                f"new_memory() returned the same {type(store).__name__} twice, so one condition would see another's "
                "labels. Make it build a new, empty store every time."
            )
        return store


def _goes_on(memory: Sequence[Attempt], count: int, request: Request) -> bool:
    """Can a store with the first `count` of these attempts be brought to what the request needs, by adding?"""
    if count > request.held or memory is request.memory:
        return count <= request.held
    both = zip(memory[:count], request.memory, strict=False)
    return all(old is new or hashed_attempt(old) == hashed_attempt(new) for old, new in both)

"""A user's agent: a function from an input and a memory to an output."""

import inspect
import math
import secrets
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial
from typing import Any

from ...errors import BadInput, Stopped
from ...hiding import hidden
from ...plain import copied, text, whole
from ...route import MAX_SIZE
from ...schema.calls import Reply, Request, Usage
from ..base import Answers, Cost, Model
from ..cost import Budget
from .calling import Failed, call, is_async, joined, seeded
from .stores import Held, Stores, hashed, own_copy

Agent = Callable[..., Any]  # (input, memory), and a required `seed` if it wants one


class Function(Model):
    speaks = retried = free = False
    guards = ("pilot", "changed-agent")

    def __init__(
        self,
        agent: Agent,
        *,
        name: str | None = None,
        version: object = None,
        concurrency: int | None = None,
        prompt: Agent | None = None,
        new_memory: Callable[[], Any] | None = None,
        remember: Callable[..., Any] | None = None,
        cost_per_call: float | None = None,
        cost_per_remember: float | None = None,
    ) -> None:
        if (new_memory is None) != (remember is None):
            raise BadInput("An agent with a memory of its own needs both new_memory= and remember=.")
        self._agent = seeded(agent, "The agent must be a function of (input, memory), or a model's spec")
        self.prompt, self.prompt_seen, self.keeps_state = prompt, prompt is not None, remember is not None
        # A store may be tied to the thread that made it. If any part is async, that is the event loop's.
        self._on_loop = self.keeps_state and any(map(is_async, (agent, new_memory, remember, prompt)))
        # A long list is built like a store, so that it isn't copied attempt by attempt for every call.
        self._new_stores = partial(Stores, new_memory or list, remember or list.append, self._on_loop)
        self._stores, self._lanes, self._lane_of = self._new_stores(), list[ThreadPoolExecutor](), dict[str, int]()
        self._usd_a_call = _checked_cost("cost_per_call", cost_per_call)
        self._usd_a_remember = _checked_cost(
            "cost_per_remember", cost_per_call if cost_per_remember is None else cost_per_remember
        )
        self.priced = cost_per_call is not None or cost_per_remember is not None
        named = inspect.unwrap(agent.func if isinstance(agent, partial) else agent)
        self.name = f"agent:{name or getattr(named, '__name__', type(agent).__name__)}"
        # Without a version nothing says that the agent is the same as last time, so every run stands alone.
        self.settings = {"run": secrets.token_hex(4)} if version is None else {"version": hidden(str(version))}
        self.at_once = whole("concurrency", 1 if concurrency is None else concurrency, 1, 512)
        self.width = 1 if self.at_once == 1 else 8 * self.at_once

    def prompt_for(self, input: Any, memory: Any) -> str:
        assert self.prompt is not None
        try:
            return text(call(partial(self.prompt, copied(input), memory), on_loop=self._on_loop))
        except Failed as error:
            raise BadInput(
                f"prompt= raised {str(error).splitlines()[-1]}. It must take (input, memory), whose rewards may be "
                f"None.\n{error}"
            ) from None

    def cost(self, calls: int, writes: int) -> Cost:
        remembers = writes if self.keeps_state else 0
        usd = calls * self._usd_a_call + remembers * self._usd_a_remember
        return Cost(usd, usd, remembers)

    def quote(self, requests: Sequence[Request]) -> Cost:
        return self.cost(len(requests), self._stores.writes(requests) if self.keeps_state else 0)

    def at_most(self, request: Request) -> float:
        return self._usd_a_call

    def answer(self, queue: deque[Request], budget: Budget) -> Answers:
        try:
            # In the caller's own thread unless asked otherwise: an agent's database or client may be tied to it.
            while queue and self.at_once == 1:
                request = queue.popleft()
                yield request, self._booked(request, budget)()
            yield from self._side_by_side(queue, budget)
        except (Exception, KeyboardInterrupt):
            budget.settle(0, -self.cost(0, self._stores.abandon()).usd)  # writes are booked ahead, a store at a time
            raise

    def let_go(self, owner: str) -> None:
        self._stores.let_go(owner)

    def release(self) -> None:
        self._stores.abandon()
        for lane in self._lanes:
            lane.shutdown(wait=False)
        self._stores, self._lanes, self._lane_of = self._new_stores(), [], {}

    def _side_by_side(self, queue: deque[Request], budget: Budget) -> Answers:
        """A lane is one thread, and has one call at a time. A store stays in its lane."""
        self._lanes = self._lanes or [ThreadPoolExecutor(1) for _ in range(self.at_once if queue else 0)]
        flying: dict[Future[Reply], tuple[Request, int]] = {}
        stop: BaseException | None = None
        # After a reason to stop, calls in flight are still collected: they are paid for.
        while flying or (queue and not stop):
            idle = set(range(self.at_once)) - {lane for _, lane in flying.values()}
            try:
                for request in list(queue) if not stop else ():
                    if idle and (lane := self._lane(request, idle)) in idle:
                        flying[self._lanes[lane].submit(self._booked(request, budget))] = request, lane
                        queue.remove(request)
                        idle.remove(lane)
            except Stopped as error:
                stop = error
            for done in wait(flying, return_when=FIRST_COMPLETED).done:
                request, _ = flying.pop(done)
                stop = stop or done.exception()
                if not done.exception():
                    yield request, done.result()
        if stop:
            raise stop

    def _lane(self, request: Request, idle: set[int]) -> int:
        if self.keeps_state and not self._on_loop:
            return self._lane_of.setdefault(request.owner, len(self._lane_of) % self.at_once)
        return min(idle)

    def _booked(self, request: Request, budget: Budget) -> Callable[[], Reply]:
        """Pays for a call and for the writes that it needs, and returns the work."""
        usd = self.quote([request]).usd
        if not budget.hold(usd):
            raise Stopped(f"The next call would pass the cap of ${budget.cap:g}.")
        budget.settle(usd, usd)
        stored = self.keeps_state or request.held > MAX_SIZE
        return partial(self._reply, request, self._stores.reserve(request) if stored else None, usd)

    def _reply(self, request: Request, held: Held | None, usd: float) -> Reply:
        reply, fresh = Reply("ok", usage=Usage(usd=usd if self.priced else None)), False
        if held is None:
            memory: Any = list(map(own_copy, request.memory))
        else:
            with held.lock:
                first = not held.made
                if self._stores.fill(held) and self.keeps_state:
                    fresh = first or held.count <= MAX_SIZE  # at every trial of a long loop it would take ever longer
                    held.hash = hashed(held.store) if fresh else None
            memory, reply.store = held.store if self.keeps_state else list(held.store), held.hash
        if self.prompt:
            reply.prompt = self.prompt_for(request.input, memory if held else list(map(own_copy, memory)))
        try:
            work = partial(self._agent, copied(request.input), memory, request.key)
            output = call(work, joined, self._on_loop)
            reply.output = reply.answer = copied(output)  # it may go on changing the original
        except Failed as error:
            reply.status, reply.error = "failed", str(error)
        reply.wrote = fresh and hashed(memory) != reply.store
        return reply


def _checked_cost(name: str, usd: float | None) -> float:
    if usd is not None and not (isinstance(usd, int | float) and math.isfinite(usd) and usd >= 0):
        raise BadInput(f"{name} must be a number of dollars, 0 or more, not {usd!r}.")
    return usd or 0.0

"""This module wraps a user's agent, a function from an input and a memory to an output, as a `Model`."""

import inspect
import math
import secrets
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial
from typing import Any

from ...conversions import check_whole_number, safe_copy, to_text
from ...errors import BadInput, Stopped
from ...pipeline import MAX_MEMORY_SIZE
from ...redaction import redact
from ...schema.calls import Reply, Request, Usage
from ..base import MAX_CONCURRENCY, QUEUED_PER_WORKER, CallCost, Model, ReplyStream
from ..cost import Budget
from .calling import UserCodeError, call_user_code, is_async, join_stream, with_seed_argument
from .stores import AgentStores, TrackedStore, copy_attempt, hash_store

Agent = Callable[..., Any]  # takes (input, memory), and also `seed` if it has that parameter with no default
_InFlight = dict[Future[Reply], tuple[Request, int]]  # each running call, with its request and its worker's number


class FunctionModel(Model):
    """A FunctionModel is a model that answers by calling `agent(input, memory)`.

    By default the memory is a list of attempts. With `new_memory` and `remember`, it is the agent's own store, built
    with those two functions. `prompt` returns the prompt that the agent would send for an input and a memory, so that
    it can be saved and checked. `version` says that the agent is unchanged since an earlier run with that version,
    whose saved calls are then reused. The two costs are in dollars.
    """

    takes_prompt = False
    retries_failed_calls = False
    free = False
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
            raise BadInput("An agent that keeps its own store needs both new_memory= and remember=.")
        self._agent = with_seed_argument(
            agent, "The agent must be a function of (input, memory), or a model's name such as 'openai:NAME'"
        )
        self.name = f"agent:{name or _function_name(agent)}"
        if version is None:
            # Nothing says that the agent is the same as last time, so a random id keeps this run apart.
            self.settings = {"run": secrets.token_hex(4)}
        else:
            self.settings = {"version": redact(str(version))}
        self.prompt = prompt
        self.prompt_seen = prompt is not None

        self.keeps_state = remember is not None
        # Some stores work only in the thread that made them. If any function is async, all use the event loop's thread.
        self._on_loop = self.keeps_state and any(map(is_async, (agent, new_memory, remember, prompt)))
        # An agent with no store is given a list of copied attempts. In a long agent loop, that list is grown like a
        # store, so that each attempt is copied once and not at every call.
        self._new_stores = partial(AgentStores, new_memory or list, remember or list.append, self._on_loop)
        self._stores = self._new_stores()

        self.knows_cost = cost_per_call is not None or cost_per_remember is not None
        if cost_per_remember is None:
            cost_per_remember = cost_per_call
        self._usd_per_call = _check_cost("cost_per_call", cost_per_call)
        self._usd_per_remember = _check_cost("cost_per_remember", cost_per_remember)

        self.concurrency = check_whole_number(
            "concurrency", 1 if concurrency is None else concurrency, 1, MAX_CONCURRENCY
        )
        self.queue_length = 1 if self.concurrency == 1 else QUEUED_PER_WORKER * self.concurrency
        self._workers: list[ThreadPoolExecutor] = []  # each is a single thread, so that a store can stay on one
        self._worker_by_memory_id: dict[str, int] = {}

    def prompt_for(self, input: Any, memory: Any) -> str:
        """Return the text that the user's `prompt` function gives for this input and memory."""
        assert self.prompt is not None
        try:
            return to_text(call_user_code(partial(self.prompt, safe_copy(input), memory), on_loop=self._on_loop))
        except UserCodeError as error:
            raise BadInput(
                f"The function given as prompt= raised {str(error).splitlines()[-1]}. It must take (input, memory), "
                f"and accept attempts whose reward is None.\n{error}"
            ) from None

    def cost(self, calls: int, writes: int) -> CallCost:
        """Return the cost of so many calls to the agent and so many writes to its stores."""
        remembers = writes if self.keeps_state else 0
        usd = calls * self._usd_per_call + remembers * self._usd_per_remember
        return CallCost(usd, usd, remembers)

    def quote(self, requests: Sequence[Request]) -> CallCost:
        """Return the cost of these calls, including the writes that their stores still need."""
        writes = self._stores.count_writes(requests) if self.keeps_state else 0
        return self.cost(len(requests), writes)

    def worst_case_usd(self, request: Request) -> float:
        """Return the cost of one call to the agent, without any writes."""
        return self._usd_per_call

    def answer(self, queue: deque[Request], budget: Budget) -> ReplyStream:
        """Call the agent for each request. An exception in the agent becomes a reply with the status "failed"."""
        try:
            if self.concurrency > 1:
                yield from self._answer_concurrently(queue, budget)
            else:
                # No thread is started, because the agent's database or client may be tied to the caller's.
                while queue:
                    request = queue.popleft()
                    make_call = self._pay_for_call(request, budget)
                    yield request, make_call()
        except (Exception, KeyboardInterrupt):
            # A store's writes are all paid for in advance, so refund those that were never started.
            unstarted_writes = self._stores.abandon()
            budget.refund(self.cost(calls=0, writes=unstarted_writes).usd)
            raise

    def forget_memory(self, memory_id: str) -> None:
        """Drop the store of this memory."""
        self._stores.discard(memory_id)

    def release(self) -> None:
        """Drop every store, and end the worker threads."""
        self._stores.abandon()
        for worker in self._workers:
            worker.shutdown(wait=False)
        self._stores = self._new_stores()
        self._workers = []
        self._worker_by_memory_id = {}

    def _answer_concurrently(self, queue: deque[Request], budget: Budget) -> ReplyStream:
        """Answer the queue on several threads, each with one call at a time."""
        if queue and not self._workers:
            self._workers = [ThreadPoolExecutor(1) for _ in range(self.concurrency)]
        in_flight: _InFlight = {}
        first_error: BaseException | None = None
        # After an error, no call is started. Those in flight are still collected, because they are paid for.
        while in_flight or (queue and first_error is None):
            if first_error is None:
                try:
                    self._start_calls(queue, budget, in_flight)
                except Stopped as stop:
                    first_error = stop
            for future in wait(in_flight, return_when=FIRST_COMPLETED).done:
                request, _ = in_flight.pop(future)
                if future.exception() is None:
                    yield request, future.result()
                elif first_error is None:
                    first_error = future.exception()
        if first_error is not None:
            raise first_error

    def _start_calls(self, queue: deque[Request], budget: Budget, in_flight: _InFlight) -> None:
        """Give each idle worker the first request in the queue that it may take."""
        busy = {worker for _, worker in in_flight.values()}
        idle = set(range(self.concurrency)) - busy
        for request in list(queue):
            if not idle:
                return
            worker = self._worker_for(request, idle)
            if worker in idle:
                future = self._workers[worker].submit(self._pay_for_call(request, budget))
                in_flight[future] = (request, worker)
                queue.remove(request)
                idle.remove(worker)

    def _worker_for(self, request: Request, idle: set[int]) -> int:
        """Return the number of the worker that is to take this request. A store always stays with one worker."""
        if self.keeps_state and not self._on_loop:
            next_in_turn = len(self._worker_by_memory_id) % self.concurrency
            return self._worker_by_memory_id.setdefault(request.memory_id, next_in_turn)
        return min(idle)

    def _pay_for_call(self, request: Request, budget: Budget) -> Callable[[], Reply]:
        """Charge the budget for a call and the writes that it needs. Return a function that makes the call."""
        usd = self.quote([request]).usd
        if not budget.hold(usd):
            raise Stopped(f"The next call would pass the spending cap of ${budget.cap:g}. Raise the cap to go on.")
        budget.settle(usd, usd)  # the cost is known in advance, so it counts as spent at once
        needs_store = self.keeps_state or request.memory_length > MAX_MEMORY_SIZE
        tracked = self._stores.reserve(request) if needs_store else None
        return partial(self._call_agent, request, tracked, usd)

    def _call_agent(self, request: Request, tracked: TrackedStore | None, usd: float) -> Reply:
        """Build the memory for a request, call the agent with it, and return the reply."""
        reply = Reply("ok", usage=Usage(usd=usd if self.knows_cost else None))
        just_hashed = False
        if tracked is None:
            memory = _copy_memory(request)
        else:
            just_hashed = self._update_store(tracked)
            memory = tracked.store if self.keeps_state else list(tracked.store)
            reply.store = tracked.hash
        if self.prompt:
            reply.prompt = self.prompt_for(request.input, memory if tracked else _copy_memory(request))
        try:
            work = partial(self._agent, safe_copy(request.input), memory, request.key)
            output = call_user_code(work, join_stream, self._on_loop)
            reply.output = reply.answer = safe_copy(output)  # the agent may change the original later
        except UserCodeError as error:
            reply.status = "failed"
            reply.error = str(error)
        reply.wrote = just_hashed and hash_store(memory) != reply.store  # the agent changed its store as it answered
        return reply

    def _update_store(self, tracked: TrackedStore) -> bool:
        """Write the attempts that a store lacks. Return whether the store was hashed afterwards."""
        with tracked.lock:
            is_new = not tracked.created
            changed = self._stores.fill(tracked)
            if not (changed and self.keeps_state):
                return False
            # Hashing a growing store at every trial would make a long loop slower and slower.
            worth_hashing = is_new or tracked.count <= MAX_MEMORY_SIZE
            tracked.hash = hash_store(tracked.store) if worth_hashing else None
            return worth_hashing


def _copy_memory(request: Request) -> list[Any]:
    return [copy_attempt(attempt) for attempt in request.memory]


def _function_name(agent: Agent) -> str:
    """Return the name of a function, looking through a partial and any decorators, or else the name of its class."""
    function = inspect.unwrap(agent.func if isinstance(agent, partial) else agent)
    return getattr(function, "__name__", type(agent).__name__)


def _check_cost(name: str, usd: float | None) -> float:
    """Return a cost that the user gave, or 0 for none. Raise BadInput if it isn't a number of dollars."""
    if usd is None:
        return 0.0
    if not (isinstance(usd, int | float) and math.isfinite(usd) and usd >= 0):
        raise BadInput(f"{name} must be a number of dollars, 0 or more, not {usd!r}.")
    return usd or 0.0

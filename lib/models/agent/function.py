"""A user's agent: a function from an input and a memory to an output."""

import math
import secrets
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial
from typing import Any

from ...common.calls import Card, Code, Reply, Request, Usage
from ...common.designs import whole
from ...errors import BadInput, Stopped
from ...plain import copied, digest, text
from ...scoring import parse
from ...source import settings_of, source, unwrapped
from ...task import Attempt
from ..base import Answers, Cost, Model
from ..cost import Budget
from .calling import Failed, Pieces, call, seed_for, takes_seed
from .spelling import Word
from .stores import Held, Stores

Agent = Callable[..., Any]  # (input, memory), and a required `seed` if it wants one


class Function(Model):
    speaks = retried = False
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
        remember: Callable[[Any, Attempt], Any] | None = None,
        cost_per_call: float | None = None,
        cost_per_remember: float | None = None,
        spellings: Mapping[float, Any] | None = None,
    ) -> None:
        if (new_memory is None) != (remember is None):
            raise BadInput("An agent with a memory of its own needs both new_memory= and remember=.")
        self.agent, self.prompt = agent, prompt
        self.takes_seed = takes_seed(agent, "The agent must be a function of (input, memory), or a model's spec")
        self.stores = Stores(new_memory, remember) if new_memory and remember else None
        self.spellings = {n: Word(s, n) if isinstance(s, str) else s for n, s in (spellings or {}).items()}
        self.usd_a_call = _checked_cost("cost_per_call", cost_per_call)
        self.usd_a_remember = _checked_cost(
            "cost_per_remember", cost_per_call if cost_per_remember is None else cost_per_remember
        )

        self.name = f"agent:{name or getattr(unwrapped(agent), '__name__', type(agent).__name__)}"
        # Without a version nothing says that the agent is the same as last time, so every run stands alone.
        self.settings = {"run": secrets.token_hex(4)} if version is None else {"version": str(version)}
        parts = [agent, new_memory, remember] if self.stores else [agent]
        sources = [source(part) for part in parts]
        self.code = Code(name, digest(sources if self.stores else sources[0]), digest(list(map(settings_of, parts))))
        self.free, self.priced = False, cost_per_call is not None
        self.prompt_seen, self.keeps_state = prompt is not None, self.stores is not None
        self.at_once = whole("concurrency", 1 if concurrency is None else concurrency, 1, 512)
        self.width = 1 if self.at_once == 1 else 2 * self.at_once

    def resume(self, saved: Sequence[Card]) -> None:
        assert self.code is not None
        for card in saved:
            twin = card.code and card.settings == self.settings and card.code.name == self.code.name
            if twin and card.code and card.code.source != self.code.source:
                raise BadInput(
                    f"The agent's source has changed since version {self.settings['version']!r} was saved in this "
                    "folder, so its saved calls can't be reused. Give a new version=, or a name= if this is another "
                    "agent."
                )

    def describe(self, input: Any, memory: Sequence[Attempt], excerpt: Sequence[Attempt]) -> str:
        if self.prompt and not self.stores:
            return self._prompt_of(self.prompt, input, [self._for_agent(attempt) for attempt in memory])
        # An agent with a store shows its prompt only once the store is built, so the reply brings it.
        return self._handed(input, excerpt) + ("\nwith prompt=" if self.prompt else "")

    def described_before(self, input: Any, excerpt: Sequence[Attempt]) -> str | None:
        return self._handed(input, excerpt) if self.prompt and not self.stores else None

    def quote(self, requests: Sequence[Request]) -> Cost:
        remembers = self.stores.writes(requests) if self.stores else 0
        usd = len(requests) * self.usd_a_call + remembers * self.usd_a_remember
        return Cost(usd, usd, remembers)

    def at_most(self, request: Request) -> float:
        return self.usd_a_call

    def answer(self, queue: deque[Request], budget: Budget) -> Answers:
        try:
            yield from self._answers(queue, budget)
        except (Exception, KeyboardInterrupt):
            if self.stores:  # writes are booked ahead, a store at a time
                budget.settle(0, -self.stores.abandon() * self.usd_a_remember)
            raise

    def release(self) -> None:
        if self.stores:
            self.stores.abandon()
            self.stores = Stores(self.stores.new_memory, self.stores.remember)

    def _answers(self, queue: deque[Request], budget: Budget) -> Answers:
        # In the caller's own thread unless asked otherwise: an agent's database or client may be tied to it.
        while queue and self.at_once == 1:
            request = queue.popleft()
            yield request, self._booked(request, budget)()
        pool = ThreadPoolExecutor(self.at_once)
        flying: dict[Future[Reply], Request] = {}
        stop: BaseException | None = None
        try:
            # After a reason to stop, calls in flight are still collected: they are paid for.
            while flying or (queue and not stop):
                try:
                    while queue and not stop and len(flying) < self.at_once:
                        flying[pool.submit(self._booked(queue[0], budget))] = queue[0]
                        queue.popleft()
                except (BadInput, Stopped) as error:
                    stop = error
                for done in wait(flying, return_when=FIRST_COMPLETED).done:
                    request = flying.pop(done)
                    stop = stop or done.exception()
                    if not done.exception():
                        yield request, done.result()
        finally:
            pool.shutdown(wait=False)
        if stop:
            raise stop

    def _booked(self, request: Request, budget: Budget) -> Callable[[], Reply]:
        """Pays for a call and for the writes that it needs, and returns the work."""
        usd = self.quote([request]).usd
        if not budget.hold(usd):
            raise Stopped(f"The next call would pass the cap of ${budget.cap:g}.")
        budget.settle(usd, usd)
        return partial(self._reply, request, self.stores.reserve(request) if self.stores else None, usd)

    def _reply(self, request: Request, held: Held | None, usd: float) -> Reply:
        reply = Reply("ok", usage=Usage(usd=usd if self.priced else None))
        if self.stores and held:
            memory, reply.store = held.store, self.stores.fill(held, self._for_agent)
            reply.prompt = self._prompt_of(self.prompt, request.input, memory) if self.prompt else None
        else:
            memory = [self._for_agent(attempt) for attempt in request.memory]
        seed = {"seed": seed_for(request.key)} if self.takes_seed else {}
        try:
            output = call(self.agent, copied(request.input), memory, **seed)
        except Failed as error:
            reply.status, reply.error = "failed", str(error)
            return reply
        # A copy, since the agent may go on changing what it returned.
        reply.output = reply.answer = output.joined() if isinstance(output, Pieces) else copied(output)
        if request.choices:
            reply.answer = parse(text(reply.output), request.choices) if reply.output is not None else None
            reply.status = "ok" if reply.answer else "unreadable"
        return reply

    def _handed(self, input: Any, excerpt: Sequence[Attempt]) -> str:
        spelled = [self._spelled(attempt) for attempt in excerpt] if self.spellings else excerpt
        return super().describe(input, spelled, spelled)

    def _spelled(self, attempt: Attempt) -> Attempt:
        return attempt.relabelled(
            None if attempt.reward is None else self.spellings.get(attempt.reward, attempt.reward)
        )

    def _for_agent(self, attempt: Attempt) -> Attempt:
        """Its own copy, with the reward in the user's spelling."""
        copy = self._spelled(attempt)
        for name, value in vars(copy).items():
            if not isinstance(value, str | int | float | None):
                setattr(copy, name, copied(value))
        return copy

    @staticmethod
    def _prompt_of(prompt: Agent, input: Any, memory: Any) -> str:
        try:
            return text(call(prompt, copied(input), memory))
        except Failed as error:
            raise BadInput(
                f"prompt= raised {str(error).splitlines()[-1]}. It must take (input, memory), whose rewards may be "
                f"None.\n{error}"
            ) from None


def _checked_cost(name: str, usd: float | None) -> float:
    if usd is not None and not (isinstance(usd, int | float) and math.isfinite(usd) and usd >= 0):
        raise BadInput(f"{name} must be a number of dollars, 0 or more, not {usd!r}.")
    return usd or 0.0

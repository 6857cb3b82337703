"""Runs calls side by side, under a cap, with retries. Threads, so it works inside a running event loop too."""

import random
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue

from ...calls import Reply, Request
from ...errors import Stopped
from ..base import Answers
from ..cost import Budget

ATTEMPTS = 6  # for one call; rate limits don't count
FIRST_WAIT = 0.25  # seconds; it doubles with each attempt
PATIENCE = 90.0  # the longest wait, in seconds, for a rate limit to lift
GIVE_UP_AFTER = 8  # calls in a row that failed for good


@dataclass(frozen=True)
class Fault:
    message: str
    fatal: bool = False
    slow_down: bool = False
    wait: float = 0.0  # as the service asked
    maybe_billed: bool = False


class Dispatcher:
    """Only `call` runs in the threads. The ledger and all decisions stay in the caller's."""

    def __init__(
        self, call: Callable[[Request], Reply | Fault], at_most: Callable[[Request], float], concurrency: int
    ) -> None:
        self.call, self.at_most, self.concurrency = call, at_most, concurrency
        self.proven = False  # one call at a time until one works, so that a bad key or request costs one
        self.allowed = 1.0
        self.flying: dict[Request, float] = {}  # the dollars held for each
        self.landed: SimpleQueue[tuple[Request, Reply | Fault | BaseException]] = SimpleQueue()
        self.retries: dict[Request, float] = {}  # when each is due
        self.attempts: Counter[Request] = Counter()
        self.paused_until = 0.0
        self.limited_since: float | None = None
        self.failed_in_a_row = 0
        self.stop: str | None = None

    def answers(self, queue: deque[Request], budget: Budget) -> Answers:
        self.budget = budget
        # After a reason to stop, calls in flight are still collected: they are paid for.
        while self.flying or (not self.stop and (queue or self.retries)):
            self._launch(queue)
            with suppress(Empty):
                request, outcome = self.landed.get(timeout=0.02 if self.retries or not self.flying else 0.5)
                if result := self._land(request, outcome):
                    yield request, result
        if self.stop:
            raise Stopped(self.stop)

    def _launch(self, queue: deque[Request]) -> None:
        while not self.stop and len(self.flying) < int(self.allowed) and time.monotonic() >= self.paused_until:
            due = next((request for request, when in self.retries.items() if when <= time.monotonic()), None)
            # New calls wait while many are failing, so that an outage is met with few calls.
            if due is None and (not queue or len(self.retries) >= self.allowed):
                return
            request = due or queue[0]
            held = self.at_most(request)
            if not self.budget.hold(held):
                if not self.flying:
                    self.stop = f"The next call could pass the cap of ${self.budget.cap:g}."
                return
            if due:
                del self.retries[due]
            else:
                queue.popleft()
            self.flying[request] = held
            # A daemon, so that an interrupt never waits for a call that hangs.
            threading.Thread(target=self._fly, args=(request,), daemon=True).start()

    def _fly(self, request: Request) -> None:
        try:
            self.landed.put((request, self.call(request)))
        except BaseException as error:
            self.landed.put((request, error))

    def _land(self, request: Request, outcome: Reply | Fault | BaseException) -> Reply | None:
        held = self.flying.pop(request)
        if isinstance(outcome, BaseException):
            raise outcome
        if isinstance(outcome, Fault):
            self.budget.settle(held, held if outcome.maybe_billed else 0.0)
            return self._retry(request, outcome)
        self.budget.settle(held, outcome.usage.usd or 0.0)
        grown = self.allowed + 1 / self.allowed if self.proven else self.concurrency
        self.allowed = min(grown, self.concurrency)
        self.proven, self.limited_since, self.failed_in_a_row = True, None, 0
        self.attempts.pop(request, None)
        return outcome

    def _retry(self, request: Request, fault: Fault) -> Reply | None:
        now = time.monotonic()
        if fault.fatal or fault.wait > PATIENCE:
            asked = "" if fault.fatal else f" The service asks for a wait of {fault.wait:,.0f} s."
            self.stop = self.stop or fault.message + asked
        elif fault.slow_down:
            self.limited_since = self.limited_since or now
            if now >= self.paused_until:  # one burst of refusals halves the pace once
                self.allowed = max(self.allowed / 2, 1)
            wait = max(fault.wait, FIRST_WAIT, min((now - self.limited_since) / 2, 8))
            self.retries[request] = self.paused_until = max(self.paused_until, now + wait)
            if self.paused_until - self.limited_since > PATIENCE:
                self.stop = self.stop or f"{fault.message} It didn't lift within {PATIENCE:.0f} s."
        else:
            self.attempts[request] += 1
            if self.attempts[request] < ATTEMPTS:
                wait = FIRST_WAIT * 2 ** (self.attempts[request] - 1) * random.uniform(0.75, 1.25)
                self.retries[request] = now + max(wait, min(fault.wait, PATIENCE / ATTEMPTS))
                return None
            self.failed_in_a_row += 1
            if self.failed_in_a_row >= (GIVE_UP_AFTER if self.proven else 2):
                self.stop = self.stop or f"{fault.message} Calls keep failing, after {ATTEMPTS} attempts each."
            return Reply("failed", error=fault.message)
        return None

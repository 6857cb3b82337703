"""Runs calls side by side, under a cap, with retries and deadlines. Threads, so it works inside an event loop too."""

import random
import time
from collections import deque
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from threading import Thread, current_thread
from typing import TYPE_CHECKING

from ...errors import Stopped
from ...io import messages
from ...plain import dollars
from ...schema.calls import Reply, Request
from ..base import Answers
from ..cost import Budget
from .wire import Exchange, Fault, Heard, Post, Rejected

if TYPE_CHECKING:
    from .model import Hosted

ATTEMPTS = 6  # for one post; rate limits don't count
FIRST_WAIT = 0.25  # seconds; it doubles with each attempt
PATIENCE = 90.0  # the longest wait, in seconds, for a rate limit to lift
GIVE_UP_AFTER = 8  # calls in a row that failed for good
REPORT_AFTER = 20.0  # seconds without a reply, before the user is told
CACHE_LIFETIME = 270.0  # seconds: a little under Anthropic's five minutes
LONGEST_SILENCE = 280.0  # seconds without any reply, before the run stops, unless the timeout itself is longer


@dataclass(eq=False)
class _Call:
    request: Request
    start: str  # of its text, if that is cached
    exchange: Exchange[Reply]
    post: Post
    attempts: int = 0
    usd: float = 0.0  # for the posts that were answered
    held: float = 0.0  # dollars, for the one in flight
    sent_at: float = 0.0


class Dispatcher:
    """Only `send` runs in the threads. The ledger and all decisions stay in the caller's."""

    def __init__(self, model: "Hosted") -> None:
        self.model, self.name, self.timeout = model, model.name, model.timeout
        self.longest_silence = max(self.timeout, min(2 * self.timeout, LONGEST_SILENCE))
        self.proven = False  # one call at a time until one works, so that a bad key or request costs one
        self.allowed = 1.0
        self.flying: dict[Thread, _Call] = {}  # oldest first
        self.landed: SimpleQueue[tuple[Thread, Heard | Fault]] = SimpleQueue()
        self.due: dict[_Call, float] = {}  # calls that are under way, and when each may post again
        self.cached_until: dict[str, float] = {}
        self.paused_until = self.heard_at = 0.0
        self.limited_since: float | None = None
        self.failed_in_a_row = 0
        self.lost: list[float] = []  # dollars held for posts that failed before any reply had shown what one may cost
        self.reported = False
        self.stops: list[Stopped] = []

    def answers(self, queue: deque[Request], budget: Budget) -> Answers:
        self.budget, self.heard_at = budget, time.monotonic()
        # After a reason to stop, calls in flight are still collected: they are paid for.
        while self.flying or (not self.stops and (queue or self.due)):
            self._launch(queue)
            if (landing := self._next_landing()) and (reply := self._land(*landing)):
                yield landing[0].request, reply
                self.heard_at = time.monotonic() if reply.status != "failed" else self.heard_at
        messages.status("")
        if self.stops:
            raise self.stops[0]

    def _stop(self, message: str) -> None:
        self.stops.append(Stopped(message))

    def _launch(self, queue: deque[Request]) -> None:
        while not self.stops and len(self.flying) < int(self.allowed) and time.monotonic() >= self.paused_until:
            call = next((call for call, when in self.due.items() if when <= time.monotonic()), None)
            # New calls wait while many are failing, so that an outage is met with few calls.
            if call is None and len(self.due) < self.allowed:
                call = self._begin(queue)
            if call is None:
                return
            if not self.budget.hold(held := self.model.worst(call.post)):
                if not self.flying:
                    self._stop(f"The next call could cost {dollars(held)}, and pass the cap of ${self.budget.cap:g}.")
                return
            del self.due[call]
            # A daemon, so that an interrupt never waits for a call that hangs.
            thread = Thread(target=self._fly, args=(call.post,), daemon=True)
            self.flying[thread], call.held, call.sent_at = call, held, time.monotonic()
            thread.start()

    def _begin(self, queue: deque[Request]) -> _Call | None:
        """The first request that needn't wait for another to write its start to the service's cache."""
        under_way = {call.start for call in (*self.due, *self.flying.values()) if call.start}
        for request in queue:
            start = self.model.cached_start(request)
            if start not in under_way or self.cached_until.get(start, 0.0) > time.monotonic():
                queue.remove(request)
                exchange = self.model.call(request)
                call = _Call(request, start, exchange, next(exchange))
                self.due[call] = 0.0
                return call
        return None

    def _fly(self, post: Post) -> None:
        self.landed.put((current_thread(), self.model.send(post)))

    def _next_landing(self) -> tuple[_Call, Heard | Fault] | None:
        """An outcome that has come, or the end of a flight that is overdue."""
        if self.landed.empty() and (overdue := self._overdue()):
            self.allowed = max(self.allowed / 2, 1)  # it may have waited in the server's own queue
            message = f"No whole reply from {self.name} within {self.timeout:g} s."
            return self.flying.pop(overdue), Fault(message, maybe_billed=True)
        messages.status(self._waiting_for())
        try:
            thread, outcome = self.landed.get(timeout=0.02 if self.due or not self.flying else 0.2)
        except Empty:
            return None
        return (self.flying.pop(thread), outcome) if thread in self.flying else None

    def _waiting_for(self) -> str:
        if time.monotonic() < self.paused_until:
            return "waiting for a rate limit to lift"
        return "retrying after a fault" if any(call.attempts for call in (*self.due, *self.flying.values())) else ""

    def _overdue(self) -> Thread | None:
        """The oldest flight, if it is to be given up."""
        now, oldest = time.monotonic(), next(iter(self.flying), None)
        waited = now - self.flying[oldest].sent_at if oldest else 0.0
        if waited >= REPORT_AFTER and not self.reported:
            self.reported = True
            messages.say(
                f"{self.name} has kept a call waiting for {REPORT_AFTER:g} s. A call may take {self.timeout:g} s "
                f"(--timeout), and the run stops after {self.longest_silence:g} s with no reply at all."
            )
        if now - self.heard_at > self.longest_silence:
            self._stop(
                f"{self.name} has given no reply for {self.longest_silence:g} s. Check that it is running. If it is "
                f"only slow, lower --concurrency, or allow each call more than {self.timeout:g} s with --timeout."
            )
            return oldest
        return oldest if waited > self.timeout else None

    def _land(self, call: _Call, outcome: Heard | Fault) -> Reply | None:
        if isinstance(outcome, Fault):
            self.budget.settle(call.held, call.held if outcome.maybe_billed else 0.0)
            self.lost += [call.held] if outcome.maybe_billed and not self.proven else []
            stop = outcome.stop or (Rejected if call.post.optional and call.attempts + 1 == ATTEMPTS else None)
            return self._advance(call, stop(outcome.message)) if stop else self._retry(call, outcome)
        usd = outcome.reply.usage.usd or 0.0
        self.budget.settle(call.held, usd)
        while self.lost:
            self.budget.settle(0.0, max(usd - self.lost.pop(), 0.0))
        call.usd += usd
        self.heard_at, self.limited_since, self.failed_in_a_row = time.monotonic(), None, 0
        self.cached_until[call.start] = self.heard_at + CACHE_LIFETIME
        reply = self._advance(call, outcome)
        if reply and (self.proven or reply.status != "refused"):
            most = self.model.at_once
            self.allowed = min(self.allowed + 1 / self.allowed, most) if self.proven else most
            self.proven = True
        return reply

    def _advance(self, call: _Call, outcome: Heard | Stopped) -> Reply | None:
        """Hands the outcome to the call's exchange, which either ends or has another post."""
        try:
            call.post = call.exchange.send(outcome) if isinstance(outcome, Heard) else call.exchange.throw(outcome)
            call.attempts, self.due[call] = 0, 0.0
        except StopIteration as end:
            reply: Reply = end.value
            reply.usage = reply.usage._replace(usd=call.usd)
            return reply
        except Stopped as stop:
            self.stops.append(stop)
        return None

    def _retry(self, call: _Call, fault: Fault) -> Reply | None:
        if fault.wait > PATIENCE:
            self._stop(f"{fault.message} The service asks for a wait of {fault.wait:,.0f} s.")
        elif fault.slow_down:
            self._pause(fault)
            self.due[call] = self.paused_until
        elif call.attempts + 1 < ATTEMPTS:
            wait = FIRST_WAIT * 2**call.attempts * random.uniform(0.75, 1.25)
            call.attempts += 1
            self.due[call] = time.monotonic() + max(wait, min(fault.wait, PATIENCE / ATTEMPTS))
        else:
            self.failed_in_a_row += 1
            if self.failed_in_a_row >= (GIVE_UP_AFTER if self.proven else 2):
                self._stop(f"{fault.message} Calls keep failing, after {ATTEMPTS} attempts each.")
            return Reply("failed", error=fault.message)
        return None

    def _pause(self, fault: Fault) -> None:
        now = time.monotonic()
        self.limited_since = self.limited_since or now
        if now >= self.paused_until:  # one burst of refusals halves the pace once
            self.allowed = max(self.allowed / 2, 1)
        wait = max(fault.wait, FIRST_WAIT, min((now - self.limited_since) / 2, 8))
        self.heard_at = self.paused_until = max(self.paused_until, now + wait)
        if self.paused_until - self.limited_since > PATIENCE:
            self._stop(f"{fault.message} It didn't lift within {PATIENCE:.0f} s.")

"""Runs calls side by side, under a cap, with retries and deadlines. Threads, so it works inside an event loop too."""

import random
import threading
import time
from collections import deque
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

from ...common import notices
from ...common.calls import Reply, Request
from ...errors import Stopped
from ...plain import dollars
from ..base import Answers
from ..cost import Budget
from .wire import Exchange, Fault, Heard, Post, Rejected, stopped

if TYPE_CHECKING:
    from .model import Hosted

ATTEMPTS = 6  # for one post; rate limits don't count
FIRST_WAIT = 0.25  # seconds; it doubles with each attempt
PATIENCE = 90.0  # the longest wait, in seconds, for a rate limit to lift
GIVE_UP_AFTER = 8  # calls in a row that failed for good
REPORT_AFTER = 20.0  # seconds without a reply, before the user is told
LONGEST_SILENCE = 280.0  # seconds without any reply, before the run stops, unless the timeout itself is longer


@dataclass(eq=False)
class _Call:
    request: Request
    exchange: Exchange[Reply]
    post: Post
    attempts: int = 0
    usd: float = 0.0


@dataclass(eq=False)
class _Flight:
    call: _Call
    since: float
    held: float  # dollars


class Dispatcher:
    """Only `send` runs in the threads. The ledger and all decisions stay in the caller's."""

    def __init__(self, model: "Hosted") -> None:
        self.model, self.name, self.timeout = model, model.name, model.timeout
        self.longest_silence = max(self.timeout, min(2 * self.timeout, LONGEST_SILENCE))
        self.proven = False  # one call at a time until one works, so that a bad key or request costs one
        self.allowed = 1.0
        self.flying: list[_Flight] = []  # oldest first
        self.landed: SimpleQueue[tuple[_Flight, Heard | Fault | BaseException]] = SimpleQueue()
        self.due: dict[_Call, float] = {}  # calls that are under way, and when each may post again
        self.paused_until = self.heard_at = 0.0
        self.limited_since: float | None = None
        self.failed_in_a_row = 0
        self.lost: list[_Flight] = []  # before any reply had shown what one may cost
        self.reported = False
        self.stop: Stopped | None = None  # the first reason that came

    def answers(self, queue: deque[Request], budget: Budget) -> Answers:
        self.budget, self.heard_at = budget, time.monotonic()
        # After a reason to stop, calls in flight are still collected: they are paid for.
        while self.flying or (not self.stop and (queue or self.due)):
            self._launch(queue)
            if (landing := self._next_landing()) and (reply := self._land(*landing)):
                request = landing[0].call.request
                self.model.cache.answered(request, reply)
                yield request, reply
                self.heard_at = time.monotonic() if reply.status != "failed" else self.heard_at
        notices.status("")
        if self.stop:
            raise self.stop

    def _stop(self, message: str, guard: str | None = None) -> None:
        self.stop = self.stop or stopped(message, guard)

    def _launch(self, queue: deque[Request]) -> None:
        while not self.stop and len(self.flying) < int(self.allowed) and time.monotonic() >= self.paused_until:
            call = next((call for call, when in self.due.items() if when <= time.monotonic()), None)
            # New calls wait while many are failing, so that an outage is met with few calls.
            if call is None and len(self.due) < self.allowed and (request := self.model.cache.take(queue)):
                exchange = self.model.call(request)
                call = _Call(request, exchange, next(exchange))
            if call is None:
                return
            if not self.budget.hold(held := self.model.meter.worst(call.post)):
                self.due[call] = 0.0
                if not self.flying:
                    self._stop(f"The next call could cost {dollars(held)}, and pass the cap of ${self.budget.cap:g}.")
                return
            self.due.pop(call, None)
            self.flying.append(_Flight(call, time.monotonic(), held))
            # A daemon, so that an interrupt never waits for a call that hangs.
            threading.Thread(target=self._fly, args=(self.flying[-1],), daemon=True).start()

    def _fly(self, flight: _Flight) -> None:
        try:
            self.landed.put((flight, self.model.send(flight.call.post)))
        except BaseException as error:
            self.landed.put((flight, error))

    def _next_landing(self) -> tuple[_Flight, Heard | Fault] | None:
        """An outcome that has come, or the end of a flight that is overdue."""
        if self.landed.empty() and (overdue := self._overdue()):
            self.allowed = max(self.allowed / 2, 1)  # it may have waited in the server's own queue
            return overdue, Fault(f"No whole reply from {self.name} within {self.timeout:g} s.", maybe_billed=True)
        self._tell_of_waiting()
        try:
            flight, outcome = self.landed.get(timeout=0.02 if self.due or not self.flying else 0.2)
        except Empty:
            return None
        if isinstance(outcome, BaseException):
            raise outcome
        return (flight, outcome) if flight in self.flying else None

    def _overdue(self) -> _Flight | None:
        now = time.monotonic()
        silent = now - self.heard_at > self.longest_silence
        if silent:
            self._stop(
                f"{self.name} has given no reply for {self.longest_silence:g} s. Check that it is running. If it is "
                f"only slow, lower --concurrency, or allow each call more than {self.timeout:g} s with --timeout."
            )
        if self.flying and (silent or now - self.flying[0].since > self.timeout):
            return self.flying[0]
        return None

    def _tell_of_waiting(self) -> None:
        now = time.monotonic()
        waited = now - min([self.heard_at, *(flight.since for flight in self.flying[:1])])
        if now < self.paused_until:
            notices.status("waiting for a rate limit to lift")
        elif waited >= REPORT_AFTER:
            notices.status(f"waiting {waited // 10 * 10:.0f} s for a reply")
            if not self.reported:
                self.reported = True
                notices.say(
                    f"{self.name} has kept a call waiting for {waited:.0f} s. A call may take {self.timeout:g} s "
                    f"(--timeout), and the run stops after {self.longest_silence:g} s with no reply at all."
                )
        else:
            retrying = any(call.attempts for call in (*self.due, *(flight.call for flight in self.flying)))
            notices.status("retrying after a fault" if retrying else "")

    def _land(self, flight: _Flight, outcome: Heard | Fault) -> Reply | None:
        self.flying.remove(flight)
        call, held = flight.call, flight.held
        if isinstance(outcome, Fault):
            self.budget.settle(held, held if outcome.maybe_billed else 0.0)
            self.lost += [flight] if outcome.maybe_billed and not self.proven else []
            rejected = outcome.rejected or (call.post.optional and call.attempts + 1 == ATTEMPTS)
            return self._advance(call, outcome) if rejected else self._retry(call, outcome)
        usd = outcome.reply.usage.usd or 0.0
        self.budget.settle(held, usd)
        while self.lost:
            self.budget.settle(0.0, max(usd - self.lost.pop().held, 0.0))
        call.usd += usd
        self.heard_at, self.limited_since, self.failed_in_a_row = time.monotonic(), None, 0
        reply = self._advance(call, outcome)
        if reply and (self.proven or reply.status != "refused"):
            most = self.model.at_once
            self.allowed = min(self.allowed + 1 / self.allowed, most) if self.proven else most
            self.proven = True
        return reply

    def _advance(self, call: _Call, outcome: Heard | Fault) -> Reply | None:
        """Hands the outcome to the call's exchange, which either ends or has another post."""
        try:
            if isinstance(outcome, Fault):
                call.post = call.exchange.throw(Rejected(outcome.message))
            else:
                call.post = call.exchange.send(outcome)
        except StopIteration as end:
            reply: Reply = end.value
            reply.usage = reply.usage._replace(usd=call.usd)
            return reply
        except Stopped as stop:
            self.stop = self.stop or stop
        else:
            call.attempts, self.due[call] = 0, 0.0
        return None

    def _retry(self, call: _Call, fault: Fault) -> Reply | None:
        if fault.fatal:
            self._stop(fault.message, fault.guard)
        elif fault.wait > PATIENCE:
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

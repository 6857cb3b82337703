"""This module sends the HTTP requests of many calls concurrently, with retries, timeouts and the spending cap.

Each request is sent from a thread of its own, which also works inside a notebook's running event loop. A thread only
sends, parses and prices its request. The budget and every decision stay in the caller's thread, and need no locks.
"""

import random
import time
from collections import deque
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from threading import Thread, current_thread
from typing import Protocol

from ...conversions import format_dollars
from ...errors import Stopped
from ...io import messages
from ...schema.calls import Reply, Request
from ..base import ReplyStream
from ..cost import Budget
from .billing import Billing
from .exchange import Exchange, HttpRequest, RequestRejected, ServiceFault, ServiceResponse

MAX_ATTEMPTS = 6  # for one HTTP request; an attempt that meets a rate limit doesn't count
MAX_FAILED_CALLS = 8  # the run stops when this many calls in a row have used up their attempts
MAX_FAILED_CALLS_AT_START = 2  # the same, before any call has succeeded

# These are all in seconds.
FIRST_RETRY_WAIT = 0.25  # it doubles with each attempt
MAX_RATE_LIMIT_WAIT = 90.0  # the run stops if a rate limit lasts longer
MAX_RATE_LIMIT_PAUSE = 8.0  # one pause, unless the service asks for a longer one
SLOW_CALL_NOTICE = 20.0  # the user is told once a request has taken this long
MAX_SILENCE = 280.0  # the run stops after this long with no response at all, unless the timeout is longer
PROMPT_CACHE_LIFETIME = 270.0  # a little under Anthropic's five minutes


class Service(Protocol):
    """A Service is what the dispatcher needs from a hosted model. `HostedModel` documents each member."""

    name: str
    timeout: float
    concurrency: int
    billing: Billing

    def call(self, request: Request) -> Exchange[Reply]: ...

    def cached_prefix(self, request: Request) -> str: ...

    def send(self, http_request: HttpRequest) -> ServiceResponse | ServiceFault: ...


@dataclass(eq=False)
class _ActiveCall:
    """An _ActiveCall is a call that has started and has no reply yet."""

    request: Request
    cached_prefix: str  # the start of its prompt that the service is asked to cache, or ""
    exchange: Exchange[Reply]
    http_request: HttpRequest  # the one that the exchange is waiting on
    failed_attempts: int = 0  # of that HTTP request
    held_usd: float = 0.0  # reserved for that HTTP request
    sent_at: float = 0.0
    spent_usd: float = 0.0  # on all its HTTP requests that got a response


class Dispatcher:
    """A Dispatcher runs the calls of one model.

    It makes one call at a time until one has worked, so that a bad key or setting costs a single request. Then it goes
    to the model's full concurrency. It halves that at a rate limit or a timeout, and raises it slowly with each reply.
    """

    def __init__(self, service: Service) -> None:
        self._service = service
        self._name = service.name
        self._timeout = service.timeout
        self.max_silence = max(self._timeout, min(2 * self._timeout, MAX_SILENCE))

        # An active call is always in one of these two.
        self._waiting: dict[_ActiveCall, float] = {}  # with the time from which its next request may be sent
        self._in_flight: dict[Thread, _ActiveCall] = {}  # oldest first
        self._outcomes: SimpleQueue[tuple[Thread, ServiceResponse | ServiceFault]] = SimpleQueue()

        self._has_succeeded = False
        self._concurrency = 1.0  # a float, because it rises in small steps
        self._paused_until = 0.0
        self._rate_limited_since: float | None = None
        self._silent_since = 0.0
        self._failed_calls_in_a_row = 0
        self._cached_until: dict[str, float] = {}  # for each prefix, when the service's cache will drop it
        self._unconfirmed_costs: list[float] = []  # booked for requests lost or blocked before any call worked
        self._gave_slow_notice = False
        self._stops: list[Stopped] = []

    def run(self, queue: deque[Request], budget: Budget) -> ReplyStream:
        """Yield each request with its reply until the queue is empty, or raise Stopped if the run can't go on."""
        self._budget = budget
        self._silent_since = time.monotonic()
        # After a reason to stop, nothing more is sent. Requests in flight are still collected, as they are paid for.
        while self._in_flight or (not self._stops and (queue or self._waiting)):
            self._send_requests(queue)
            finished = self._wait_for_outcome()
            if finished is None:
                continue
            call, outcome = finished
            if isinstance(outcome, ServiceFault):
                reply = self._on_fault(call, outcome)
            else:
                reply = self._on_response(call, outcome)
            if reply:
                yield call.request, reply
                if reply.status != "failed":  # the time that the caller took is not the service's silence
                    self._silent_since = time.monotonic()
        messages.show_status("")
        if self._stops:
            raise self._stops[0]

    def _stop(self, message: str) -> None:
        self._stops.append(Stopped(message))

    def _active_calls(self) -> list[_ActiveCall]:
        return [*self._waiting, *self._in_flight.values()]

    def _halve_concurrency(self) -> None:
        self._concurrency = max(self._concurrency / 2, 1)

    # Sending

    def _send_requests(self, queue: deque[Request]) -> None:
        """Send as many requests as the concurrency and the budget allow."""
        while self._may_send():
            call = self._next_call(queue)
            if call is None:
                return
            worst_case = self._service.billing.worst_case_usd(call.http_request)
            if not self._budget.hold(worst_case):
                if not self._in_flight:  # otherwise their responses may free some of what they reserved
                    self._stop(
                        f"The next call could cost {format_dollars(worst_case)}, which would pass the spending cap of "
                        f"${self._budget.cap:g}. Raise the cap to go on."
                    )
                return
            del self._waiting[call]
            call.held_usd = worst_case
            call.sent_at = time.monotonic()
            # It is a daemon, so that an interrupt never has to wait for a request that hangs.
            thread = Thread(target=self._send_in_thread, args=(call.http_request,), daemon=True)
            self._in_flight[thread] = call
            thread.start()

    def _may_send(self) -> bool:
        if self._stops or time.monotonic() < self._paused_until:
            return False
        return len(self._in_flight) < int(self._concurrency)

    def _next_call(self, queue: deque[Request]) -> _ActiveCall | None:
        """Return a call whose next request is due, starting a new call if there is none."""
        now = time.monotonic()
        for call, due in self._waiting.items():
            if due <= now:
                return call
        if len(self._waiting) >= self._concurrency:  # many calls are waiting to retry, so don't add to an outage
            return None
        return self._start_call(queue)

    def _start_call(self, queue: deque[Request]) -> _ActiveCall | None:
        """Start the first request in the queue that needn't wait.

        A request waits while another is writing its prefix to the service's cache. It can then read the prefix cheaply.
        """
        active_prefixes = {call.cached_prefix for call in self._active_calls() if call.cached_prefix}
        for request in queue:
            prefix = self._service.cached_prefix(request)
            if prefix not in active_prefixes or self._cached_until.get(prefix, 0.0) > time.monotonic():
                queue.remove(request)
                exchange = self._service.call(request)
                call = _ActiveCall(request, prefix, exchange, next(exchange))
                self._waiting[call] = 0.0
                return call
        return None

    def _send_in_thread(self, http_request: HttpRequest) -> None:
        self._outcomes.put((current_thread(), self._service.send(http_request)))

    # Waiting

    def _wait_for_outcome(self) -> tuple[_ActiveCall, ServiceResponse | ServiceFault] | None:
        """Wait briefly for a request to finish or time out. Return its call and outcome, or None if none has."""
        if self._outcomes.empty() and (overdue := self._find_overdue()):
            self._halve_concurrency()  # the request may have spent its time in the server's own queue
            message = f"{self._name} didn't finish a reply within {self._timeout:g} s."
            return self._in_flight.pop(overdue), ServiceFault(message, maybe_billed=True)
        messages.show_status(self._status_line())
        may_send_soon = bool(self._waiting) or not self._in_flight
        try:
            thread, outcome = self._outcomes.get(timeout=0.02 if may_send_soon else 0.2)
        except Empty:
            return None
        if thread not in self._in_flight:  # it came too late, and was already counted as timed out
            return None
        return self._in_flight.pop(thread), outcome

    def _status_line(self) -> str:
        """Return the text that the progress bar shows to explain a delay."""
        if time.monotonic() < self._paused_until:
            return "waiting for a rate limit to lift"
        if any(call.failed_attempts for call in self._active_calls()):
            return "retrying after an error"
        return ""

    def _find_overdue(self) -> Thread | None:
        """Return the oldest request's thread if it should be given up. Stop the run after too long a silence."""
        now = time.monotonic()
        oldest = next(iter(self._in_flight), None)
        waited = now - self._in_flight[oldest].sent_at if oldest else 0.0
        if waited >= SLOW_CALL_NOTICE and not self._gave_slow_notice:
            self._gave_slow_notice = True
            messages.print_message(
                f"{self._name} has kept a call waiting for {SLOW_CALL_NOTICE:g} s. A call may take {self._timeout:g} s "
                f"(--timeout), and the run stops after {self.max_silence:g} s with no reply at all."
            )
        if now - self._silent_since > self.max_silence:
            self._stop(
                f"{self._name} has given no reply for {self.max_silence:g} s. Check that it is running. If it is "
                f"only slow, lower --concurrency, or allow each call more than {self._timeout:g} s with --timeout."
            )
            return oldest
        return oldest if waited > self._timeout else None

    # Handling outcomes. Each of these returns the call's reply if the call has ended, and otherwise None.

    def _on_response(self, call: _ActiveCall, response: ServiceResponse) -> Reply | None:
        usd = response.reply.usage.usd or 0.0
        self._budget.settle(call.held_usd, usd)
        call.spent_usd += usd
        if response.tokens or response.reply.status != "refused":
            # Those requests were booked at a worst case that no response had confirmed. If this one cost more, assume
            # that each of them did too, and book the difference.
            while self._unconfirmed_costs:
                self._budget.settle(0.0, max(usd - self._unconfirmed_costs.pop(), 0.0))
        elif not self._has_succeeded:
            self._unconfirmed_costs.append(usd)

        now = time.monotonic()
        self._silent_since = now
        self._rate_limited_since = None
        self._failed_calls_in_a_row = 0
        self._cached_until[call.cached_prefix] = now + PROMPT_CACHE_LIFETIME

        reply = self._resume_exchange(call, response)
        if reply:
            self._increase_concurrency(reply)
        return reply

    def _increase_concurrency(self, reply: Reply) -> None:
        if self._has_succeeded:
            self._concurrency = min(self._concurrency + 1 / self._concurrency, self._service.concurrency)
        elif reply.status != "refused":  # a filter can refuse a prompt before the service has looked at the settings
            self._has_succeeded = True
            self._concurrency = self._service.concurrency

    def _on_fault(self, call: _ActiveCall, fault: ServiceFault) -> Reply | None:
        self._budget.settle(call.held_usd, call.held_usd if fault.maybe_billed else 0.0)
        if fault.maybe_billed and not self._has_succeeded:
            self._unconfirmed_costs.append(call.held_usd)

        was_last_attempt = call.failed_attempts + 1 >= MAX_ATTEMPTS
        if fault.raises:
            return self._resume_exchange(call, fault.raises(fault.message))
        if was_last_attempt and call.http_request.optional:
            return self._resume_exchange(call, RequestRejected(fault.message))

        if fault.retry_after > MAX_RATE_LIMIT_WAIT:
            self._stop(f"{fault.message} The service asks for a wait of {fault.retry_after:,.0f} s. Run again later.")
        elif fault.rate_limited:
            self._pause_for_rate_limit(fault)
            self._waiting[call] = self._paused_until
        elif was_last_attempt:
            return self._give_up(fault)
        else:
            self._schedule_retry(call, fault)
        return None

    def _resume_exchange(self, call: _ActiveCall, outcome: ServiceResponse | Stopped) -> Reply | None:
        """Pass a response or an error to the call's exchange, which either ends or yields its next request."""
        try:
            if isinstance(outcome, Stopped):
                call.http_request = call.exchange.throw(outcome)
            else:
                call.http_request = call.exchange.send(outcome)
        except StopIteration as end:
            reply: Reply = end.value
            reply.usage = reply.usage._replace(usd=call.spent_usd)
            return reply
        except Stopped as stop:
            self._stops.append(stop)
            return None
        call.failed_attempts = 0
        self._waiting[call] = 0.0
        return None

    def _give_up(self, fault: ServiceFault) -> Reply:
        """Return a failed reply for a call that has used up its attempts. Stop the run if too many have."""
        self._failed_calls_in_a_row += 1
        limit = MAX_FAILED_CALLS if self._has_succeeded else MAX_FAILED_CALLS_AT_START
        if self._failed_calls_in_a_row >= limit:
            self._stop(
                f"{fault.message} Calls keep failing, after {MAX_ATTEMPTS} attempts each. Check the service, and then "
                "run again."
            )
        return Reply("failed", error=fault.message)

    # Backing off

    def _schedule_retry(self, call: _ActiveCall, fault: ServiceFault) -> None:
        backoff = FIRST_RETRY_WAIT * 2**call.failed_attempts * random.uniform(0.75, 1.25)
        requested = min(fault.retry_after, MAX_RATE_LIMIT_WAIT / MAX_ATTEMPTS)
        call.failed_attempts += 1
        self._waiting[call] = time.monotonic() + max(backoff, requested)

    def _pause_for_rate_limit(self, fault: ServiceFault) -> None:
        """Pause all sending, for longer the longer the rate limit has lasted."""
        now = time.monotonic()
        if self._rate_limited_since is None:
            self._rate_limited_since = now
        if now >= self._paused_until:  # a burst of these errors halves the concurrency only once
            self._halve_concurrency()
        backoff = min((now - self._rate_limited_since) / 2, MAX_RATE_LIMIT_PAUSE)
        self._paused_until = max(self._paused_until, now + max(fault.retry_after, FIRST_RETRY_WAIT, backoff))
        self._silent_since = self._paused_until
        if self._paused_until - self._rate_limited_since > MAX_RATE_LIMIT_WAIT:
            self._stop(f"{fault.message} The limit didn't lift within {MAX_RATE_LIMIT_WAIT:.0f} s. Run again later.")

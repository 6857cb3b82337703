"""Feeds seeds to a model, saving each reply as it comes and asking for none twice.

Agents drift, quotas end, and requests go round several deployments. So all the arms of a case are asked together, in an
order that is drawn from the seed and the trial: the conditions of a test, the candidates of a search, and the streams
of a loop, trial by trial.
"""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from random import Random
from typing import NamedTuple

from ..errors import Stopped
from ..hiding import hidden
from ..io.messages import count_call
from ..models.base import Model
from ..plain import dollars
from ..route import Question
from ..schema.calls import Reply, Request, Slot
from .asker import Asked
from .budget import Work
from .runner import Runner
from .saved import SavedRuns
from .walk import Chain, Outcome, Seed, Unit, chains, missing

SLACK = 1.1  # on a seed's likely cost, in judging whether all of it fits under the cap
OUTAGE = 8  # cases in a row on which a function fails, whatever its memory

Bundle = list[tuple[Runner, Unit]]  # what several series ask of one seed


class CapReached(Stopped):
    """The next whole seed doesn't fit under the cap."""


class Scheduler:
    """The budget is what holds the cap. This only judges what should fit, so that a capped run leaves whole seeds."""

    def __init__(self, model: Model, saved: SavedRuns) -> None:
        self.model, self.saved, self.budget = model, saved, saved.budget
        self.cap_may_bind = False  # pricing each seed delays its calls, and is needless if even their worst case fits
        self.stops_at_outage = False  # elsewhere, a function that fails is a finding of the test
        self._cost_overrun = 1.0  # what the latest calls cost, over what was likely

    def run(self, runner: Runner, units: Iterable[Unit], keep_stores: bool = False) -> list[Slot]:
        return self.run_bundles([[(runner, unit)] for unit in units], keep_stores)

    def run_bundles(self, bundles: Sequence[Bundle], keep_stores: bool = False) -> list[Slot]:
        """Returns the slots that were walked. A seed's own stores are let go after it, unless it is to go on."""
        left, walked = deque(bundles), []
        while left:
            spent, needed = self.budget.spent, self.check_room(left[0])
            batch = deque([left.popleft()])
            # Only half of the room is staked at a time, since the likely cost may be wrong.
            while left and self.budget.fits(2 * (more := needed + self.needs([left[0]]))):
                batch.append(left.popleft())
                needed = more
            likely = self._priced(batch)[0].usd if needed else 0
            walked += _Flight(self.model, self.saved, keep_stores, self.stops_at_outage).through(batch)
            if likely:
                self._cost_overrun = max((self.budget.spent - spent) / likely, 1)
        return walked

    def needs(self, bundles: Iterable[Bundle]) -> float:
        """The dollars that must be left under the cap for these to begin."""
        if not self.cap_may_bind:
            return 0
        work, requests = self._priced(bundles)
        # The last call is only sent if its worst case fits too.
        dearest = self.model.at_most(max(requests, key=lambda request: request.size)) if requests else 0
        return min(SLACK * self._cost_overrun * work.usd + dearest, work.most)

    def check_room(self, bundle: Bundle) -> float:
        """Gives what it `needs`, if that is left."""
        if not self.budget.fits(needed := self.needs([bundle])):
            raise CapReached(
                f"The next {'whole seed' if isinstance(bundle[0][1], Seed) else 'control'} needs {dollars(needed)} of "
                f"room under the cap, but {dollars(self.budget.spent)} of ${self.budget.cap:g} is spent. Raise the cap "
                "to go on."
            )
        return needed

    @staticmethod
    def _priced(bundles: Iterable[Bundle]) -> tuple[Work, list[Request]]:
        units: dict[Runner, list[Unit]] = {}
        for bundle in bundles:
            for runner, unit in bundle:
                units.setdefault(runner, []).append(unit)
        lacking = {runner: runner.survey(own)[1] for runner, own in units.items()}
        work = sum((runner.priced(requests) for runner, requests in lacking.items()), Work())
        return work, [request for requests in lacking.values() for request in requests]


@dataclass
class _Round:
    """The calls of one bundle that are out together. Its chains go on once all are back."""

    calls: int
    landed: int = 0
    onward: list[tuple[Runner, Chain | None]] = field(default_factory=list)


class _Waiting(NamedTuple):
    runner: Runner
    chain: Chain
    asked: Asked


class _Flight:
    """One run over some bundles: which chains wait for which call."""

    def __init__(self, model: Model, saved: SavedRuns, keep_stores: bool, stops_at_outage: bool) -> None:
        self.model, self.saved, self.keep_stores, self.stops_at_outage = model, saved, keep_stores, stops_at_outage
        self.failing: set[tuple[int, int]] = set()  # the cases since the last call that worked
        self.queue: deque[Request] = deque()
        self.ids: dict[Request, str] = {}
        self.waiting: dict[str, list[tuple[_Round, _Waiting]]] = {}
        self.stuck = 0  # chains that are waiting
        self.walked: list[Slot] = []
        self.owners: set[tuple[Runner, str]] = set()  # whose memory may be let go once no chain waits on it
        self.rounds: dict[int, set[tuple[Runner, str]]] = {}  # the owners in each round that is out
        self._latest: Asked

    def through(self, bundles: deque[Bundle]) -> list[Slot]:
        self._begin(bundles)
        if self.queue:
            for request, reply in self.model.answer(self.queue, self.saved.budget):
                self._on_reply(request, reply)
                self._begin(bundles)
        self._let_go()
        return self.walked

    def _begin(self, bundles: deque[Bundle]) -> None:
        """Begins as many as the model has room for."""
        while bundles and self.stuck < self.model.width:
            self._let_go()
            begun = [(runner, chain) for runner, unit in bundles.popleft() for chain in chains(runner.route, [unit])]
            self._send_round(begun)

    def _send_round(self, going: Iterable[tuple[Runner, Chain | None]]) -> None:
        """Follows each chain through the saved replies, and sends the first calls that are missing."""
        cases: dict[tuple[int, int], list[_Waiting]] = {}
        for runner, begun in going:
            for chain in missing([begun], partial(self._reuse, runner)):
                question = chain.question
                cases.setdefault((question.seed, question.trial), []).append(_Waiting(runner, chain, self._latest))
        out = _Round(sum(map(len, cases.values())))
        for (seed, trial), arms in cases.items():
            arms.sort(key=lambda arm: (arm.asked.question.condition, arm.asked.question.k or 0))  # not as they landed
            Random(f"order-{seed}-{trial}").shuffle(arms)
            for arm in arms:
                if arm.asked.id not in self.waiting:
                    self._send(arm)
                self.waiting.setdefault(arm.asked.id, []).append((out, arm))
                self.rounds.setdefault(id(out), set()).add((arm.runner, arm.asked.request.owner))
        self.stuck += out.calls

    def _reuse(self, runner: Runner, question: Question) -> Outcome | None:
        slot, asked = Slot.of(question), runner.ask(question)
        self._latest = asked
        self.walked.append(slot)
        if not (question.store or self.keep_stores):
            self.owners.add((runner, asked.request.owner))
        if slot in runner.watched:
            runner.watched[slot] = asked
        reply = runner.record.reply_to(asked)
        return runner.record.save(asked, runner.asker.with_prompt(asked.request, reply)) if reply else None

    def _send(self, arm: _Waiting) -> None:
        first = self.saved.awaiting_second_ask.get(arm.asked.id)
        request = arm.runner.asker.for_the_name(arm.asked.request, first) if first else arm.asked.request
        self.ids[request] = arm.asked.id
        self.queue.append(request)

    def _on_reply(self, request: Request, reply: Reply) -> None:
        call = self.ids.pop(request)
        _, first = self.waiting[call][0]
        asker = first.runner.asker
        first.runner.guards.check_server(reply)
        if request.names_only:
            reply = asker.both(first.asked.request, replace(self.saved.awaiting_second_ask[call], unnamed=False), reply)
        elif asker.wants_name(reply := asker.read(reply)):
            first.runner.record.save(first.asked, replace(reply, unnamed=True))  # so that a stop here loses nothing
            return self._send(first)
        is_new = Slot.of(first.asked.question) not in first.runner.record.calls
        # Rows that share a call are all saved before any chain goes on.
        saved = [(out, arm, arm.runner.record.save(arm.asked, reply)) for out, arm in self.waiting.pop(call)]
        if self.stops_at_outage and is_new:
            self._check_outage(first.asked.question, reply)
        for out, (runner, chain, _), outcome in saved:
            if reply.status == "failed" and self.model.retried:
                # The next run picks the loop up here, and so ends as an unbroken one would.
                runner.failures[Slot.of(chain.question)] = reply.error or ""
            else:
                runner.failures.pop(Slot.of(chain.question), None)
                out.onward.append((runner, chain.after(outcome)))
            out.landed += 1
            if out.landed == out.calls:
                self.stuck -= out.calls
                del self.rounds[id(out)]
                self._send_round(out.onward)
        count_call()

    def _check_outage(self, question: Question, reply: Reply) -> None:
        """A spent quota would otherwise rule out whichever candidates met it."""
        if reply.status != "failed":
            self.failing.clear()
        elif question.k is None or question.voted or not question.memory:  # no candidate can be blamed for these
            self.failing.add((question.seed, question.trial))
        if len(self.failing) >= OUTAGE:
            cause = hidden((reply.error or "").strip().rpartition("\n")[2])
            raise Stopped(
                f"The agent failed on {OUTAGE} cases in a row, whatever its memory: {cause}\n"
                "Once that is mended, run the search again. With out=, it goes on from here."
            )

    def _let_go(self) -> None:
        busy = set().union(*self.rounds.values())
        for runner, owner in self.owners - busy:
            runner.asker.let_go(owner)
        self.owners &= busy

"""Feeds seeds to a model, saving each reply as it comes and asking for none twice."""

import heapq
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from ..common.calls import Reply, Request, Slot
from ..common.notices import count_call
from ..errors import Stopped
from ..experiments import MAX_SIZE, Question
from ..models.base import Model
from ..plain import dollars
from .asker import Asked, Asker
from .budget import Allowance, Work
from .record import Record
from .walk import Outcome, Seed, Strand, Unit, Walk, missing

LONGEST = 32  # requests that a model is shown before a run


class CapReached(Stopped):
    """The next whole seed doesn't fit under the cap."""


class Runner:
    def __init__(self, model: Model, walk: Walk, asker: Asker, record: Record, allowance: Allowance) -> None:
        self.model, self.walk, self.asker, self.record, self.allowance = model, walk, asker, record, allowance
        self.check: Callable[[Reply], None] = lambda reply: None  # may stop the run before a reply is saved
        self.failures: dict[Slot, str] = {}
        self.watched: dict[Slot, Asked | None] = {}  # slots whose questions are kept as a run passes them

    def survey(self, units: Iterable[Unit]) -> tuple[list[Asked], list[Request]]:
        """The questions that have a saved reply, and the requests still to make.

        A loop's unknown answers are stood in for by the longest one, as a success, which no condition leaves out.
        """
        saved: list[Asked] = []
        requests: list[Request] = []
        seen: set[str] = set()
        stand_in = Outcome(max(self.record.task.about.choices, key=len, default="a reply of a few words"), 1)

        def known(question: Question) -> Outcome | None:
            asked = self.asker.ask(question)
            new = asked.id not in seen
            seen.add(asked.id)
            if reply := self.record.reply_to(asked):
                saved.append(asked)
                return self.record.outcome(asked, reply) if question.k is None else stand_in
            # Loops part ways once they have answered, though their stand-ins agree.
            if new or (question.k is None and question.trial):
                requests.append(asked.request)
            long = question.k is None and question.trial > MAX_SIZE and not self.model.speaks
            if long and isinstance(unit, Seed) and not callable(unit.design.labels(question.condition)):
                rest = range(1, unit.design.trials - question.trial)  # a call and a write a trial, from here on
                requests.extend(replace(asked.request, held=asked.request.held + n) for n in rest)
                return None
            return stand_in

        for unit in units:
            missing(self.walk.strands([unit]), known)
        return saved, requests

    def quote(self, units: Iterable[Unit]) -> Work:
        return self.priced(*self.survey(units))

    def priced(self, saved: Sequence[Asked], requests: Sequence[Request]) -> Work:
        twice = self.model.priced and self.asker.wants_name(rambling := Reply("unreadable", "-" * 500))
        seconds = [self.asker.for_the_name(request, rambling) for request in requests if twice]
        most = self.model.quote(seconds).most
        cost, longest = self.model.quote(requests), heapq.nlargest(LONGEST, requests, key=lambda request: request.size)
        return Work(
            len(requests), cost.usd, len({a.id for a in saved}), cost.remembers, most=most + cost.most, longest=longest
        )

    def run(self, units: Sequence[Unit], keep_stores: bool = False) -> list[Slot]:
        """Returns the slots that were walked. A seed's own stores are let go after it, unless it is to go on."""
        return _Pass(self, units, keep_stores).finish()


class _Pass:
    """One run over some seeds: which are yet to begin, and which strands wait for which call."""

    def __init__(self, runner: Runner, units: Sequence[Unit], keep_stores: bool) -> None:
        self.runner, self.units, self.keep_stores = runner, deque(units), keep_stores
        self.queue: deque[Request] = deque()
        self.ids: dict[Request, str] = {}
        self.waiting: dict[str, list[tuple[Strand, Asked]]] = {}
        self.asked: dict[Slot, Asked] = {}  # for the questions that the walk has just found missing
        self.walked: list[Slot] = []
        self.active = Counter[str]()  # strands, by the owner of their memory
        self.passing: set[str] = set()  # owners whose memory may be let go once no strand waits on it
        self.next_work: Work | None = None

    def finish(self) -> list[Slot]:
        runner, budget = self.runner, self.runner.allowance.budget
        self._begin_units()
        if self.queue:
            for request, reply in runner.model.answer(self.queue, budget):
                self._land(request, reply)
                self._begin_units()
        if self.units:
            needed = runner.allowance.needs(runner.quote([self.units[0]]))
            what = "whole seed" if isinstance(self.units[0], Seed) else "control"
            raise CapReached(
                f"The next {what} needs {dollars(needed)} of room under the cap, but {dollars(budget.spent)} of "
                f"${budget.cap:g} is spent. Raise the cap to go on."
            )
        return self.walked

    def _begin_units(self) -> None:
        """As many as the model has room and the cap has money for."""
        runner = self.runner
        while self.units and self.active.total() < runner.model.width:
            if runner.allowance.tight:
                if self.next_work is None or not self.active:
                    self.next_work = runner.quote([self.units[0]])
                if not runner.allowance.admit(self.next_work, idle=not self.active):
                    return
                self.next_work = None
            self._follow(runner.walk.strands([self.units.popleft()]))
            self._let_go(list(self.passing))

    def _follow(self, strands: Iterable[Strand]) -> None:
        for strand, question in missing(strands, self._known):
            asked = self.asked.pop(Slot.of(question))
            if asked.id not in self.waiting:
                self._send(asked)
            self.waiting.setdefault(asked.id, []).append((strand, asked))
            self.active[asked.request.owner] += 1

    def _send(self, asked: Asked) -> None:
        first = self.runner.record.unnamed.get(asked.id)
        request = self.runner.asker.for_the_name(asked.request, first) if first else asked.request
        self.ids[request] = asked.id
        self.queue.append(request)

    def _known(self, question: Question) -> Outcome | None:
        runner, slot = self.runner, Slot.of(question)
        asked = runner.asker.ask(question)
        self.walked.append(slot)
        if not (question.store or self.keep_stores):
            self.passing.add(asked.request.owner)
        if slot in runner.watched:
            runner.watched[slot] = asked
        if reply := runner.record.reply_to(asked):
            return runner.record.save(asked, runner.asker.with_prompt(asked.request, reply))
        self.asked[slot] = asked
        return None

    def _land(self, request: Request, reply: Reply) -> None:
        runner, id = self.runner, self.ids.pop(request)
        _, asked = self.waiting[id][0]
        runner.check(reply)
        if request.names_only:
            reply = runner.asker.both(asked.request, replace(runner.record.unnamed[id], unnamed=False), reply)
        elif runner.asker.wants_name(reply := runner.asker.read(reply)):
            runner.record.save(asked, replace(reply, unnamed=True))  # so that a stop here loses nothing
            return self._send(asked)
        runner.allowance.landed(reply)
        waiting = self.waiting.pop(id)
        # Rows that share a call are all saved before any strand goes on.
        outcomes = [runner.record.save(asked, reply) for _, asked in waiting]
        for (strand, asked), outcome in zip(waiting, outcomes, strict=True):
            slot, owner = Slot.of(asked.question), asked.request.owner
            if reply.status == "failed" and runner.model.retried:
                # The next run picks the loop up here, and so ends as an unbroken one would.
                runner.failures[slot] = reply.error or ""
            else:
                runner.failures.pop(slot, None)
                strand.advance(outcome)
                self._follow([strand])
            self.active[owner] -= 1
            if not self.active[owner]:
                del self.active[owner]
                self._let_go([owner])
        count_call()

    def _let_go(self, owners: list[str]) -> None:
        for owner in owners:
            if owner in self.passing and owner not in self.active:
                self.passing.remove(owner)
                self.runner.asker.let_go(owner)

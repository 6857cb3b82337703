"""Feeds seeds to a model, saving each reply as it comes and asking for none twice."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ..common.calls import Reply, Request, Slot
from ..common.notices import count_call
from ..errors import Stopped
from ..experiments import MAX_SIZE, Question
from ..models.base import Model
from ..models.cost import Budget
from ..plain import dollars
from .asker import Asked, Asker
from .budget import Work
from .guards import Guards
from .record import Record
from .walk import Outcome, Seed, Strand, Unit, Walk, missing

SLACK = 1.1  # on a seed's likely cost, in judging whether all of it fits under the cap


class CapReached(Stopped):
    """The next whole seed doesn't fit under the cap."""


class Runner:
    """Its `budget` is what holds the cap. It only judges what should fit, so that a capped run leaves whole seeds."""

    def __init__(self, model: Model, walk: Walk, asker: Asker, record: Record) -> None:
        self.model, self.walk, self.asker, self.record = model, walk, asker, record
        self.budget = Budget(record.header.cap, record.spent, record.writer.book)
        self.guards = Guards(model.guards, record.header.overrides, record.calls.values())
        self.failures: dict[Slot, str] = {}
        self.watched: dict[Slot, Asked | None] = {}  # slots whose questions are kept as a run passes them
        self.tight = False  # pricing each seed delays its calls, and is needless if even their worst case fits
        self._dearer = 1.0  # what the latest calls cost, over what was likely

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

    def priced(self, requests: Sequence[Request]) -> Work:
        twice = self.model.priced and self.asker.wants_name(rambling := Reply("unreadable", "-" * 500))
        seconds = [self.asker.for_the_name(request, rambling) for request in requests if twice]
        cost = self.model.quote(requests)
        return Work(len(requests), cost.usd, remembers=cost.remembers, most=cost.most + self.model.quote(seconds).most)

    def needs(self, units: Iterable[Unit]) -> float:
        """The dollars that must be left under the cap for these to begin."""
        requests = self.survey(units)[1] if self.tight else []
        work = self.priced(requests)
        # The last call is only sent if its worst case fits too.
        dearest = self.model.at_most(max(requests, key=lambda request: request.size)) if requests else 0
        return min(SLACK * self._dearer * work.usd + dearest, work.most)

    def check_room(self, unit: Unit) -> float:
        """What it `needs`, if that is left."""
        if not self.budget.fits(needed := self.needs([unit])):
            raise CapReached(
                f"The next {'whole seed' if isinstance(unit, Seed) else 'control'} needs {dollars(needed)} of room "
                f"under the cap, but {dollars(self.budget.spent)} of ${self.budget.cap:g} is spent. Raise the cap to "
                "go on."
            )
        return needed

    def run(self, units: Sequence[Unit], keep_stores: bool = False) -> list[Slot]:
        """Returns the slots that were walked. A seed's own stores are let go after it, unless it is to go on."""
        left, walked = deque(units), []
        while left:
            spent, needed = self.budget.spent, self.check_room(left[0])
            batch = deque([left.popleft()])
            # Only half of the room is staked at a time, since the likely cost may be wrong.
            while left and self.budget.fits(2 * (more := needed + self.needs([left[0]]))):
                batch.append(left.popleft())
                needed = more
            likely = self.priced(self.survey(batch)[1]).usd if needed else 0
            walked += _Pass(self, keep_stores).through(batch)
            if likely:
                self._dearer = max((self.budget.spent - spent) / likely, 1)
        return walked


class _Pass:
    """One run over some seeds: which strands wait for which call."""

    def __init__(self, runner: Runner, keep_stores: bool) -> None:
        self.runner, self.record, self.asker, self.keep_stores = runner, runner.record, runner.asker, keep_stores
        self.queue: deque[Request] = deque()
        self.ids: dict[Request, str] = {}
        self.waiting: dict[str, list[tuple[Strand, Asked]]] = {}
        self.stuck = 0  # strands that are waiting
        self.walked: list[Slot] = []
        self.owners: set[str] = set()  # whose memory may be let go once no strand waits on it

    def through(self, units: deque[Unit]) -> list[Slot]:
        self._begin(units)
        if self.queue:
            for request, reply in self.runner.model.answer(self.queue, self.runner.budget):
                self._land(request, reply)
                self._begin(units)
        self._let_go()
        return self.walked

    def _begin(self, units: deque[Unit]) -> None:
        """As many as the model has room for."""
        while units and self.stuck < self.runner.model.width:
            self._let_go()
            for strand in self.runner.walk.strands([units.popleft()]):
                self._follow(strand)

    def _follow(self, strand: Strand | None) -> None:
        """Through the saved replies, to the first call that is missing."""
        while strand:
            slot, asked = Slot.of(strand.question), self.asker.ask(strand.question)
            self.walked.append(slot)
            if not (strand.question.store or self.keep_stores):
                self.owners.add(asked.request.owner)
            if slot in self.runner.watched:
                self.runner.watched[slot] = asked
            if not (reply := self.record.reply_to(asked)):
                if asked.id not in self.waiting:
                    self._send(asked)
                self.waiting.setdefault(asked.id, []).append((strand, asked))
                self.stuck += 1
                return
            strand = strand.after(self.record.save(asked, self.asker.with_prompt(asked.request, reply)))

    def _send(self, asked: Asked) -> None:
        first = self.record.unnamed.get(asked.id)
        request = self.asker.for_the_name(asked.request, first) if first else asked.request
        self.ids[request] = asked.id
        self.queue.append(request)

    def _land(self, request: Request, reply: Reply) -> None:
        id = self.ids.pop(request)
        _, asked = self.waiting[id][0]
        self.runner.guards.check_server(reply)
        if request.names_only:
            reply = self.asker.both(asked.request, replace(self.record.unnamed[id], unnamed=False), reply)
        elif self.asker.wants_name(reply := self.asker.read(reply)):
            self.record.save(asked, replace(reply, unnamed=True))  # so that a stop here loses nothing
            return self._send(asked)
        # Rows that share a call are all saved before any strand goes on.
        for strand, outcome in [(strand, self.record.save(asked, reply)) for strand, asked in self.waiting.pop(id)]:
            self.stuck -= 1
            if reply.status == "failed" and self.runner.model.retried:
                # The next run picks the loop up here, and so ends as an unbroken one would.
                self.runner.failures[Slot.of(strand.question)] = reply.error or ""
            else:
                self.runner.failures.pop(Slot.of(strand.question), None)
                self._follow(strand.after(outcome))
        count_call()

    def _let_go(self) -> None:
        busy = {asked.request.owner for strands in self.waiting.values() for _, asked in strands}
        for owner in self.owners - busy:
            self.asker.let_go(owner)
        self.owners &= busy

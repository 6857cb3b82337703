"""Feeds seeds to a model, saving each reply as it comes and asking for none twice."""

import heapq
from collections import deque
from collections.abc import Callable, Iterable, Sequence

from ..common.calls import Reply, Request, Slot
from ..common.notices import count_call
from ..errors import Stopped
from ..experiments import Question
from ..models.base import Model
from ..plain import dollars
from .asker import Asked, Asker
from .budget import Allowance, Work
from .record import Record
from .walk import Outcome, Seed, Strand, Walk, missing

LONGEST = 32  # requests that a model is shown before a run


class CapReached(Stopped):
    """The next whole seed doesn't fit under the cap."""


class Runner:
    def __init__(self, model: Model, asker: Asker, record: Record, allowance: Allowance) -> None:
        self.model, self.asker, self.record, self.allowance = model, asker, record, allowance
        self.walk = Walk(record.task)
        self.check: Callable[[Reply], None] = lambda reply: None  # may stop the run before a reply is saved
        self.failures: dict[Slot, str] = {}

    def quote(self, seeds: Iterable[Seed]) -> Work:
        """A loop's unknown answers are stood in for by the longest one, as a success, which no condition leaves out."""
        requests: list[Request] = []
        seen: set[str] = set()
        stand_in = Outcome(max(self.record.task.about.choices, key=len, default="a reply of a few words"), 1)

        def known(question: Question) -> Outcome:
            asked = self.asker.ask(question)
            new = asked.id not in seen
            seen.add(asked.id)
            if reply := self.record.reply_to(asked):
                return self.record.outcome(question, reply) if question.k is None else stand_in
            # Loops part ways once they have answered, though their stand-ins agree.
            if new or (question.k is None and question.trial):
                requests.append(asked.request)
            return stand_in

        missing(self.walk.strands(seeds), known)
        cost = self.model.quote(requests)
        return Work(
            calls=len(requests),
            usd=cost.usd,
            saved=len(seen & self.record.replies.keys()),
            remembers=cost.remembers,
            most=cost.most,
            longest=heapq.nlargest(LONGEST, requests, key=lambda request: request.size),
        )

    def run(self, seeds: Sequence[Seed]) -> list[Slot]:
        """Returns the slots that were walked."""
        return _Pass(self, seeds).finish()


class _Pass:
    """One run over some seeds: which are yet to begin, and which strands wait for which call."""

    def __init__(self, runner: Runner, seeds: Sequence[Seed]) -> None:
        self.runner, self.seeds = runner, deque(seeds)
        self.queue: deque[Request] = deque()
        self.ids: dict[Request, str] = {}
        self.waiting: dict[str, list[tuple[Strand, Asked]]] = {}
        self.asked: dict[Slot, Asked] = {}  # for the questions that the walk has just found missing
        self.walked: list[Slot] = []
        self.active = 0  # strands
        self.next_work: Work | None = None

    def finish(self) -> list[Slot]:
        runner, budget = self.runner, self.runner.allowance.budget
        self._begin_seeds()
        if self.queue:
            for request, reply in runner.model.answer(self.queue, budget):
                self._land(request, reply)
                self._begin_seeds()
        if self.seeds:
            needed = runner.allowance.needs(runner.quote([self.seeds[0]]))
            raise CapReached(
                f"The next whole seed needs {dollars(needed)} of room under the cap, but {dollars(budget.spent)} of "
                f"${budget.cap:g} is spent. Raise the cap to go on."
            )
        return self.walked

    def _begin_seeds(self) -> None:
        """As many whole seeds as the model has room and the cap has money for."""
        runner = self.runner
        while self.seeds and self.active < runner.model.width:
            if runner.allowance.tight:
                if self.next_work is None or not self.active:
                    self.next_work = runner.quote([self.seeds[0]])
                if not runner.allowance.admit(self.next_work, idle=not self.active):
                    return
                self.next_work = None
            self._follow(runner.walk.strands([self.seeds.popleft()]))

    def _follow(self, strands: Iterable[Strand]) -> None:
        for strand, question in missing(strands, self._known):
            asked = self.asked.pop(question.slot)
            if asked.id not in self.waiting:
                self.ids[asked.request] = asked.id
                self.queue.append(asked.request)
            self.waiting.setdefault(asked.id, []).append((strand, asked))
            self.active += 1

    def _known(self, question: Question) -> Outcome | None:
        asked = self.runner.asker.ask(question)
        self.walked.append(question.slot)
        if reply := self.runner.record.reply_to(asked):
            return self.runner.record.save(asked, reply)
        self.asked[question.slot] = asked
        return None

    def _land(self, request: Request, reply: Reply) -> None:
        runner = self.runner
        runner.allowance.landed(reply)
        runner.check(reply)
        waiting = self.waiting.pop(self.ids.pop(request))
        self.active -= len(waiting)
        # Rows that share a call are all saved before any strand goes on.
        outcomes = [runner.record.save(asked, reply) for _, asked in waiting]
        for (strand, asked), outcome in zip(waiting, outcomes, strict=True):
            if reply.status == "failed" and runner.model.retried:
                # The next run picks the loop up here, and so ends as an unbroken one would.
                runner.failures[asked.question.slot] = reply.error or ""
                continue
            runner.failures.pop(asked.question.slot, None)
            strand.advance(outcome)
            self._follow([strand])
        count_call()

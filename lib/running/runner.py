"""One series as it is run: its questions, what is saved of them, and what the rest would cost."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from ..models.base import Model
from ..route import MAX_SIZE, Question, Route
from ..schema.calls import Reply, Request, Slot
from ..storage.migration import FormerPrompts
from .asker import Asked, Asker
from .budget import Work
from .guards import Guards
from .record import Record
from .walk import Outcome, Seed, Unit, chains, missing


class Runner:
    def __init__(self, model: Model, route: Route, asker: Asker, record: Record) -> None:
        self.model, self.route, self.asker, self.record = model, route, asker, record
        self.guards = Guards(model.guards, record.header.overrides, record.calls.values())
        self.failures: dict[Slot, str] = {}
        self.watched: dict[Slot, Asked | None] = {}  # slots whose questions are kept as a run passes them
        migrated = not model.speaks and any(part.header.migrated for part in record.earlier)
        self._former = FormerPrompts(asker.described) if migrated else None

    def ask(self, question: Question) -> Asked:
        """Gives the question's request, and the id that its reply has or will get."""
        asked = self.asker.ask(question)
        saved = self.record.calls.get(Slot.of(question)) if self._former else None
        if self._former and saved and saved.id not in (None, asked.id):
            own_prompt = partial(self.asker.own_prompt, asked.request)
            for prompt in self._former.of(saved, question.case.input, question.past, own_prompt):
                if self.asker.id_under(prompt, asked) == saved.id:
                    return asked._replace(id=saved.id)
        return asked

    def known(self, question: Question) -> Outcome | None:
        """Gives the outcome of a question whose reply is saved, and writes nothing."""
        asked = self.ask(question)
        reply = self.record.reply_to(asked)
        return self.record.outcome(asked, reply) if reply else None

    def survey(self, units: Iterable[Unit]) -> tuple[list[Asked], list[Request]]:
        """Gives the questions that have a saved reply, and the requests still to make.

        A loop's unknown answers are stood in for by the longest one, as a success, which no condition leaves out.
        """
        saved: list[Asked] = []
        requests: list[Request] = []
        seen: set[str] = set()
        stand_in = Outcome(max(self.record.task.about.choices, key=len, default="a reply of a few words"), 1)

        def known(question: Question) -> Outcome | None:
            asked = self.ask(question)
            new = asked.id not in seen
            seen.add(asked.id)
            adaptive = question.k is None and not question.voted  # what it is asked depends on its earlier answers
            if reply := self.record.reply_to(asked):
                saved.append(asked)
                return self.record.outcome(asked, reply) if adaptive else stand_in
            # Loops part ways once they have answered, though their stand-ins agree.
            if new or (adaptive and question.trial):
                requests.append(asked.request)
            long = adaptive and question.trial > MAX_SIZE and not self.model.speaks
            if long and isinstance(unit, Seed) and not callable(unit.design.labels(question.condition)):
                rest = range(1, unit.design.trials - question.trial)  # a call and a write a trial, from here on
                requests.extend(replace(asked.request, held=asked.request.held + n) for n in rest)
                return None
            return stand_in

        for unit in units:
            missing(chains(self.route, [unit]), known)
        return saved, requests

    def priced(self, requests: Sequence[Request]) -> Work:
        twice = self.model.priced and self.asker.wants_name(rambling := Reply("unreadable", "-" * 500))
        seconds = [self.asker.for_the_name(request, rambling) for request in requests if twice]
        cost = self.model.quote(requests)
        return Work(len(requests), cost.usd, remembers=cost.remembers, most=cost.most + self.model.quote(seconds).most)

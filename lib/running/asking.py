"""Prompts that a reader has written out, asked one by one. One that the design asks too is that very call."""

from collections import defaultdict, deque
from typing import NamedTuple
from zlib import crc32

from ..errors import BadInput, Stopped
from ..prompts import Prompt
from ..route import Question
from ..schema.calls import CONTROL, Request, Slot
from ..schema.designs import Design
from ..task import Case, Entry
from .asker import Asked
from .runner import Runner
from .scheduler import Scheduler
from .walk import Chain, Outcome, chains, missing, seeds_of


class Said(NamedTuple):
    chances: dict[str, float]  # of each answer; for a sampled reply, 1 on the one that it gave
    answer: str | None  # drawn from the chances, or read from the reply
    text: str


class Asking:
    def __init__(self, runner: Runner, scheduler: Scheduler, design: Design) -> None:
        self.runner, self._scheduler, self._prepared = runner, scheduler, False
        self._questions: dict[tuple[str, str], deque[Asked]] = {}
        self._stuck: dict[str, list[Chain]] = defaultdict(list)  # loops, by the call that they wait for
        self._follow(list(chains(runner.route, seeds_of(design))))

    def __call__(self, prompt: Prompt) -> Said:
        if not isinstance(prompt, Prompt):
            raise BadInput("ask takes what template.render(task, attempts, input) gives.")
        runner = self.runner
        alike = self._questions.get((prompt.system, prompt.transcript)) or deque([self._beside_the_design(prompt)])
        asked = alike[0]
        alike.rotate(-1)
        if not runner.record.reply_to(asked):
            self._prepare(asked.request)
        self._scheduler.run(runner, [[asked.question]])
        if not (reply := runner.record.reply_to(asked)):
            raise Stopped(f"The call failed after all retries. {runner.failures[Slot.of(asked.question)]}")
        self._follow(self._stuck.pop(asked.id, []))
        chances = reply.probs or {choice: float(choice == reply.answer) for choice in asked.request.choices}
        return Said(chances, reply.answer, reply.output or "")

    def _follow(self, begun: list[Chain]) -> None:
        for chain in missing(begun, self._known):
            self._stuck[self.runner.ask(chain.question).id].append(chain)

    def _known(self, question: Question) -> Outcome | None:
        asked = self.runner.ask(question)
        alike = self._questions.setdefault((asked.prompt.system, asked.prompt.transcript), deque())
        if not alike or alike[0].request.owner == asked.request.owner:  # a seed's cases that read alike take turns
            alike.append(asked)
        return self.runner.known(question)

    def _beside_the_design(self, prompt: Prompt) -> Asked:
        """Saved with the controls, so that it is in no figure."""
        topic = self.runner.record.task.topic
        place = crc32((prompt.system + prompt.transcript).encode(errors="replace"))
        memory = [Entry(Case(a.input, group=topic(a.input)), a.output, a.reward) for a in prompt.memory]
        case = Case(prompt.input, group=topic(prompt.input))
        return self.runner.asker.as_it_is(Question("asked", 0, f"{CONTROL}asked", 0, place, case, memory), prompt)

    def _prepare(self, request: Request) -> None:
        if not self._prepared:
            longest = sorted((alike[0].request for alike in self._questions.values()), key=lambda each: each.size)[-8:]
            self.runner.model.prepare([request, *longest])
            self._prepared = True

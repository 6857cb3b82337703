"""From a question to the request that a model gets, and the id under which its reply is saved."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ..common.calls import Call, Prompt, Reply, Request, Shown, Slot, call_id, memory_hash, model_hash
from ..conditions import REPEAT
from ..experiments import Question
from ..models.base import Model
from ..plain import plain
from ..prompts import Template
from ..task import Attempt, Task


class Asked(NamedTuple):
    id: str
    question: Question
    request: Request
    memory: tuple[Shown, ...]
    prompt: Prompt
    other_id: str | None  # under which its reply may have been saved

    def call(self, reply: Reply) -> Call:
        case = self.question.case
        return Call(
            slot=self.question.slot,
            id=self.id,
            input=plain(case.input),
            group=case.group,
            gold=plain(case.answer),
            memory=self.memory,
            system=self.prompt.system,
            prompt=self.prompt.transcript if reply.prompt is None else reply.prompt,
            reply=reply,
        )


class _Memory(NamedTuple):
    """What the questions about one memory share."""

    entries: object
    attempts: list[Attempt]
    shown: tuple[Shown, ...]
    hash: str
    prompter: Callable[[Any], Prompt] | None


class Asker:
    def __init__(self, model: Model, task: Task, template: Template | None) -> None:
        self._model, self._task, self._template = model, task, template
        self._model_hash = model_hash(model.card, task.about)
        self._memories: dict[tuple[str, int | None], _Memory] = {}  # the latest of each cell
        self._fixed: dict[Slot, Asked] = {}

    def ask(self, question: Question) -> Asked:
        if question.k is None:
            return self._asked(question)
        # A fixed slot always holds the same question, and a quote walks each before the run does.
        if (slot := question.slot) not in self._fixed:
            self._fixed[slot] = self._asked(question)
        return self._fixed[slot]

    def _asked(self, question: Question) -> Asked:
        case, about, memory = question.case, self._task.about, self._memory(question)
        excerpt, shown = memory.attempts, memory.shown
        if question.excerpt is not None:
            excerpt = [entry.attempt() for entry in question.excerpt]
            shown = tuple(map(Shown.of, question.excerpt))
        if memory.prompter:
            prompt = memory.prompter(case.input)
        else:
            prompt = Prompt("", self._model.describe(case.input, memory.attempts, excerpt))
        seed = None if question.k in about.shared_sizes else question.seed
        request = Request(
            input=case.input,
            memory=memory.attempts,
            choices=about.choices,
            key=question.key,
            alike=() if case.group is None else [entry.case.group == case.group for entry in question.memory],
            changing=about.changing,
            system=prompt.system,
            prompt=prompt.text,
            turns=prompt.turns,
            opening=prompt.opening,
            shared=prompt.shared,
            owner=f"{question.experiment}-{seed}-{question.condition}-{question.k}",
        )
        sample = question.condition if self._model.keeps_state else int(question.condition == REPEAT)
        identity = call_id(self._model_hash, prompt, memory.hash, case.input, question.key, sample)
        before = self._model.described_before(case.input, excerpt)
        other = before and call_id(self._model_hash, Prompt("", before), memory.hash, case.input, question.key, sample)
        return Asked(identity, question, request, shown, prompt, other)

    def _memory(self, question: Question) -> _Memory:
        cell, entries = (question.condition, question.k), question.memory
        if cell not in self._memories or self._memories[cell].entries is not entries:
            attempts = [entry.attempt() for entry in entries]
            self._memories[cell] = _Memory(
                entries=entries,
                attempts=attempts,
                shown=tuple(map(Shown.of, entries)) if question.excerpt is None else (),
                hash=memory_hash(entries),
                prompter=self._template.prompter(self._task, attempts, question.labelled) if self._template else None,
            )
        return self._memories[cell]

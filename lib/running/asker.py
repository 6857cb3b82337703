"""From a question to the request that a model gets and the id that its reply is saved under; and back to an answer."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ..common.calls import CONTROL, MemoryHash, Reply, Request, Shown, Slot, Usage, call_id, hashed_attempt, model_hash
from ..conditions import REPEAT, UNLABELLED
from ..experiments import MAX_SIZE, Question
from ..memory import Memory
from ..models.agent.function import Function
from ..models.agent.stores import own_copy
from ..models.base import Model
from ..plain import as_json, text
from ..prompts import Prompt, Template, quoted
from ..scoring import parse, read
from ..task import Attempt, Entry, Task

NAME_ALONE = (
    "Your reply was {reply}. Now give the name of your {noun} alone, exactly as it is listed. If unsure, guess."
)
_LIKEST = Memory()


class Asked(NamedTuple):
    id: str
    question: Question  # whose `past` is what was handed over, if that is more than its `memory`
    request: Request
    memory: tuple[Shown, ...]
    prompt: Prompt


class _Written:
    """A memory as a model gets it. A long loop's grows, and only what is new is written out."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.entries, self.attempts, self._hash = entries, list[Attempt](), MemoryHash()
        self.hash, self.likest = self._hash.extend([]), _LIKEST.store(list[Entry]())
        self.prompter: Callable[[Any], Prompt] | None = None

    def catch_up(self, write: Callable[[Entry], Attempt]) -> None:
        if new := self.entries[len(self.attempts) :]:
            self.attempts += map(write, new)
            self.hash = self._hash.extend(new)


class Asker:
    """Without a chosen `memory`, a function in a loop is handed all of its past."""

    def __init__(self, model: Model, task: Task, template: Template | None, memory: Memory | None) -> None:
        self._model, self._task, self._template, self._memory = model, task, template, memory
        self._model_hash = model_hash(model.card, task.about)
        self._cues = (task.about.nouns[1], "answer", *(template.cues if template else ()))
        self._labels = tuple(re.findall(r"(\w[\w ]*):", (template or Template).label))
        self._pasts: dict[str, _Written] = {}
        self._fixed: dict[Slot, Asked] = {}

    def ask(self, question: Question) -> Asked:
        if question.k is None:
            return self._asked(question)
        # A fixed slot always holds the same question, and a quote walks each before the run does.
        if (slot := Slot.of(question)) not in self._fixed:
            self._fixed[slot] = self._asked(question)
        return self._fixed[slot]

    def as_it_is(self, question: Question, prompt: Prompt) -> Asked:
        """A question that the user has written out."""
        self._fixed[Slot.of(question)] = self._asked(question, prompt)
        return self.ask(question)

    def former_id(self, asked: Asked) -> str | None:
        """Calls with prompt= and no store were once saved under that prompt's text, which may hold a clock."""
        request, prompt = asked.request, self.with_prompt(asked.request, Reply("ok")).prompt
        if prompt is None:
            return None
        hash, sample = MemoryHash().extend(asked.question.past or asked.question.memory), self._sample(asked.question)
        return call_id(self._model_hash, Prompt("", prompt), hash, request.input, request.key, sample)

    def with_prompt(self, request: Request, saved: Reply) -> Reply:
        """Without a store prompt= costs nothing, so it may be given, or mended, after the calls were made."""
        model = self._model
        if not (isinstance(model, Function) and model.prompt and not model.keeps_state):
            return saved
        return replace(
            saved, prompt=model.prompt_for(request.input, list(map(own_copy, request.memory[: request.held])))
        )

    def read(self, reply: Reply) -> Reply:
        """With its outcome and its answer. A function's output is its answer, unless there is a list to find it in."""
        choices = self._task.about.choices
        if not (self._model.speaks or choices):
            return reply
        said = None if reply.output is None else text(reply.output)
        status, answer = read(reply.status, said, choices, self._cues, self._labels)
        return replace(reply, status=status, answer=answer)

    def wants_name(self, reply: Reply) -> bool:
        sampled = self._model.speaks and self._model.readout == "sample"
        return sampled and bool(self._task.about.choices) and reply.status in ("unreadable", "cut_off")

    def for_the_name(self, request: Request, first: Reply) -> Request:
        """One turn that starts as the first did, so that a cache serves it and any chat format takes it."""
        again = NAME_ALONE.format(reply=quoted((first.output or "")[-500:]), noun=self._task.about.nouns[1])
        return replace(request, opening="", prompt=f"{request.prompt}\n\n{again}", names_only=True)

    def both(self, request: Request, first: Reply, second: Reply) -> Reply:
        """The first reply with the answer of the second, which may have a cue of its own, in any language."""
        if second.status == "failed":
            return second
        second = self.read(second)
        cue, colon, rest = (second.output or "").partition(":")
        if (
            second.status == "unreadable"
            and colon
            and cue.isalpha()
            and cue.casefold() not in request.prompt.casefold()
        ):
            second.answer = parse(rest, request.choices)
        usage: Any = (
            None if a is b is None else (a or 0) + (b or 0) for a, b in zip(first.usage, second.usage, strict=True)
        )
        status = "ok" if second.answer else first.status
        return replace(first, status=status, answer=second.answer, second=second.output or "", usage=Usage(*usage))

    def let_go(self, owner: str) -> None:
        self._pasts.pop(owner, None)
        self._model.let_go(owner)

    def _asked(self, question: Question, prompt: Prompt | None = None) -> Asked:
        case, about, speaks = question.case, self._task.about, self._model.speaks
        owner = question.store or f"{question.experiment}-{question.seed}-{question.condition}-{question.k}"
        write = Entry.attempt if speaks else self._task.written
        growing = question.k is None and not question.store
        if growing and (speaks or self._memory or len(question.past) <= MAX_SIZE):
            question = question._replace(past=())
        if not question.past:
            memory = _Written(question.memory)
        elif owner not in self._pasts or (memory := self._pasts[owner]).entries is not question.past:
            memory = self._pasts[owner] = _Written(question.past)
        memory.catch_up(write)
        if growing and question.past:  # only the attempts most like the case are saved with it
            memory.likest.extend(question.past[len(memory.likest.attempts) :])
            question = question._replace(memory=memory.likest.recall(case.input))
        if prompt is None and self._template:
            kept = self._memory.keep if self._memory else "all"
            labelled = question.condition not in UNLABELLED and kept in ("all", "successes")
            memory.prompter = memory.prompter or self._template.prompter(
                self._task.about, memory.attempts, labelled, self._task.topic
            )
            prompt = memory.prompter(case.input)
        elif prompt is None:
            prompt = self._described(
                case.input, list(map(write, question.memory)) if question.past else memory.attempts
            )
        handed = question.past or question.memory
        request = Request(
            input=case.input,
            memory=memory.attempts,
            choices=about.choices,
            key=question.key,
            alike=[entry.case.group == case.group for entry in handed] if speaks and case.group is not None else (),
            changing=about.changing,
            system=prompt.system,
            prompt=prompt.text,
            turns=prompt.turns,
            opening=prompt.opening,
            shared=prompt.shared,
            owner=owner,
            held=len(memory.attempts),
        )
        identity = call_id(self._model_hash, prompt, memory.hash, case.input, question.key, self._sample(question))
        return Asked(identity, question, request, tuple(map(Shown.of, question.memory)), prompt)

    def _described(self, input: Any, attempts: Sequence[Attempt]) -> Prompt:
        """Stands in for the prompt of a function: what it is given, a line each."""
        lines = [*(as_json(hashed_attempt(attempt)) for attempt in attempts), text({"input": input})]
        return Prompt("", "\n".join(lines + ["with prompt="] * (self._model.keeps_state and self._model.prompt_seen)))

    def _sample(self, question: Question) -> int | str:
        """Two conditions share a call where they ask the same, unless each has its own store or is there to repeat."""
        apart = self._model.keeps_state or question.condition.startswith(CONTROL)
        return question.condition if apart else int(question.condition == REPEAT)

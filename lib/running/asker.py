"""From a question to the request that a model gets and the id that its reply is saved under; and back to an answer."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from operator import is_
from typing import Any, NamedTuple

from ..conditions import REPEAT
from ..ideal import evidence
from ..memory.answers import among
from ..models.agent.function import Function
from ..models.agent.stores import own_copy
from ..models.base import Model
from ..plain import as_json, text
from ..prompts import Prompt, Template, quoted
from ..route import Question
from ..schema.calls import CONTROL, MemoryHash, Reply, Request, Shown, Slot, Usage, call_id, hashed_attempt, model_hash
from ..scoring import parse, read
from ..task import Attempt, Entry, Task

NAME_ALONE = (
    "Your reply was {reply}. Now give the name of your {noun} alone, exactly as it is listed. If unsure, guess."
)


class Asked(NamedTuple):
    id: str
    question: Question
    request: Request
    memory: tuple[Shown, ...]
    prompt: Prompt
    memory_hash: str


class _Written:
    """A memory as a model gets it. A long loop's grows, and only what is new is written out."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.entries, self.attempts, self._hash = entries, list[Attempt](), MemoryHash()
        self.hash = self._hash.extend([])
        self.prompter: Callable[[Any], Prompt] | None = None

    @cached_property
    def saved(self) -> tuple[Shown, ...]:
        return tuple(map(Shown.of, self.entries))

    def holds(self, entries: Sequence[Entry]) -> bool:
        """The very same ones, since equal ones may be written differently, as 1 and 1.0 are."""
        return len(entries) == len(self.entries) and all(map(is_, entries, self.entries))

    def catch_up(self, write: Callable[[Entry], Attempt]) -> None:
        if new := self.entries[len(self.attempts) :]:
            self.attempts += map(write, new)
            self.hash = self._hash.extend(new)


class Asker:
    def __init__(self, model: Model, task: Task, template: Template | None) -> None:
        self._model, self._task, self._template = model, task, template
        self._model_hash = model_hash(model.card, task.about)
        self._cues = (task.about.nouns[1], "answer", *(template.cues if template else ()))
        self._labels = tuple(re.findall(r"(\w[\w ]*):", (template or Template).label))
        self._pasts: dict[str, _Written] = {}
        self._fixed: dict[Slot, Asked] = {}
        self._latest: dict[bool, _Written] = {}  # by whether its rewards are explained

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

    def id_under(self, description: str, asked: Asked) -> str:
        """Gives the id that a function's call would have with this text in place of its prompt."""
        return self._id(Prompt("", description), asked.memory_hash, asked.question)

    def own_prompt(self, request: Request) -> str | None:
        """Without a store prompt= costs nothing, so it may be given, or mended, after the calls were made."""
        model = self._model
        if not (isinstance(model, Function) and model.prompt and not model.keeps_state):
            return None
        return model.prompt_for(request.input, list(map(own_copy, request.memory[: request.held])))

    def with_prompt(self, request: Request, saved: Reply) -> Reply:
        prompt = self.own_prompt(request)
        return saved if prompt is None else replace(saved, prompt=prompt)

    def described(self, input: Any, shown: Sequence[Entry]) -> str:
        """Stands in for the prompt of a function: what it is given, a line each."""
        lines = [*(as_json(hashed_attempt(self._task.written(entry))) for entry in shown), text({"input": input})]
        if self._model.keeps_state and self._model.prompt_seen:
            lines.append("with prompt=")
        return "\n".join(lines)

    def read(self, reply: Reply) -> Reply:
        """With its outcome and its answer. A function's output is its answer, unless there is a list to find it in."""
        choices = self._task.about.choices
        if not (self._model.speaks or choices):
            return reply
        output = among(choices).likeliest(reply.output) if isinstance(reply.output, Mapping) else reply.output
        said = None if output is None else text(output)
        status, answer = read(reply.status, said, choices, self._cues, self._labels)
        return replace(reply, status=status, answer=answer)

    def wants_name(self, reply: Reply) -> bool:
        sampled = self._model.speaks and self._model.readout == "sample"
        return sampled and bool(self._task.about.choices) and reply.status in ("unreadable", "cut_off")

    def for_the_name(self, request: Request, first: Reply) -> Request:
        """One turn that starts as the first did, so that any chat format takes it."""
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
        case, about = question.case, self._task.about
        owner = question.store or f"{question.experiment}-{question.seed}-{question.condition}-{question.k}"
        shown = [] if question.voted else question.memory
        memory = self._written(owner, question.past) if question.past else self._picked(shown, question.labelled)
        memory.catch_up(Entry.attempt if self._model.speaks else self._task.written)
        if prompt is None and self._template:
            if memory.prompter is None:
                memory.prompter = self._template.prompter(about, memory.attempts, question.labelled, self._task.topic)
            prompt = memory.prompter(case.input)
        hashed = prompt = prompt or Prompt("", self.described(case.input, shown))
        if question.past and not self._template:  # the excerpt that is saved of a whole history decides nothing
            hashed = Prompt("", self.described(case.input, []))
        request = Request.of(
            prompt,
            input=case.input,
            memory=memory.attempts,
            choices=about.choices,
            key=question.key,
            evidence=evidence(memory.entries, case.group, about.scale) if self._model.speaks else (),
            changing=about.changing,
            owner=owner,
            held=len(memory.attempts),
        )
        saved_memory = memory.saved if shown and not question.past else tuple(map(Shown.of, question.memory))
        return Asked(self._id(hashed, memory.hash, question), question, request, saved_memory, prompt, memory.hash)

    def _picked(self, shown: Sequence[Entry], labelled: bool) -> _Written:
        """The cases of a fixed memory come one after another, and share its writing."""
        if not self._model.speaks:  # a function's own objects may change between its calls
            return _Written(shown)
        if labelled not in self._latest or not self._latest[labelled].holds(shown):
            self._latest[labelled] = _Written(shown)
        return self._latest[labelled]

    def _written(self, owner: str, past: Sequence[Entry]) -> _Written:
        if owner not in self._pasts or self._pasts[owner].entries is not past:
            self._pasts[owner] = _Written(past)
        return self._pasts[owner]

    def _id(self, prompt: Prompt, memory_hash: str, question: Question) -> str:
        """Two conditions share a call where they ask the same, unless each has its own store or is there to repeat."""
        apart = self._model.keeps_state or question.condition.startswith(CONTROL)
        sample = question.condition if apart else int(question.condition == REPEAT)
        return call_id(self._model_hash, prompt, memory_hash, question.case.input, question.key, sample)

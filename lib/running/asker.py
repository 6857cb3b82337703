"""This module turns a question into a request for a model, and the model's reply into an answer."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from operator import is_
from typing import Any, NamedTuple

from ..conditions import REPEAT
from ..conversions import to_json, to_text
from ..ideal import collect_evidence
from ..memory.answers import answer_set_for
from ..models.agent.function import FunctionModel
from ..models.agent.stores import copy_attempt
from ..models.base import Model
from ..pipeline import PreparedCase
from ..prompts import Prompt, Template, quote_for_prompt
from ..schema.calls import (
    MemoryHash,
    Reply,
    Request,
    SavedAttempt,
    Slot,
    Usage,
    attempt_hash_fields,
    call_id,
    model_hash,
)
from ..scoring import parse_choice, read_reply
from ..storage.table import is_control
from ..task import Attempt, Entry, Task

# If no listed answer can be read in a sampled reply, the model is asked once more. This is called the second ask.
SECOND_ASK = (
    "Your reply was {reply}. Now give the name of your {noun} alone, exactly as it is listed. If unsure, guess."
)
MAX_QUOTED_CHARACTERS = 500  # the second ask quotes at most this much from the end of the first reply


class PreparedCall(NamedTuple):
    """A prepared call holds all that is needed to send a question, and to save or look up its reply."""

    id: str  # a hash of everything that decides the reply
    question: PreparedCase
    request: Request
    memory: tuple[SavedAttempt, ...]  # the memory in the form that is saved
    prompt: Prompt  # for a Python function, a text that describes its arguments
    memory_hash: str


class _RenderedMemory:
    """A rendered memory caches the attempts that a model is given, with their hash, so that calls can share them."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.entries = entries
        self.attempts: list[Attempt] = []
        self._running_hash = MemoryHash()
        self.hash = self._running_hash.extend([])
        self.build_prompt: Callable[[Any], Prompt] | None = None  # takes a case's input

    @cached_property
    def saved_form(self) -> tuple[SavedAttempt, ...]:
        """Return the memory as plain values that can be saved."""
        return tuple(map(SavedAttempt.of, self.entries))

    def has_entries(self, entries: Sequence[Entry]) -> bool:
        """Return whether these are the very same objects. Equal ones may be written differently, as 1 and 1.0 are."""
        return len(entries) == len(self.entries) and all(map(is_, entries, self.entries))

    def render_new_entries(self, render: Callable[[Entry], Attempt]) -> None:
        """Render and hash the entries that were added since the last call, as happens at each trial of a long loop."""
        if new_entries := self.entries[len(self.attempts) :]:
            self.attempts += map(render, new_entries)
            self.hash = self._running_hash.extend(new_entries)


class Asker:
    """An asker builds the requests and reads the replies for one model, task and prompt template.

    `template` is None for a Python function, which is given the attempts themselves.
    """

    def __init__(self, model: Model, task: Task, template: Template | None) -> None:
        self._model = model
        self._task = task
        self._template = template
        self._model_hash = model_hash(model.model_info, task.about)
        _, self._answer_noun = task.about.nouns
        # A cue is a word that may introduce, in a reply, the answer ("Route: Fig") or a reward ("Reward: 1").
        self._answer_cues = (self._answer_noun, "answer", *(template.cues if template else ()))
        self._reward_cues = tuple(re.findall(r"(\w[\w ]*):", template.label if template else Template.label))
        self._fixed_memory_calls: dict[Slot, PreparedCall] = {}
        self._histories: dict[str, _RenderedMemory] = {}  # whole histories, by the id of their store
        self._last_memory: dict[bool, _RenderedMemory] = {}  # by whether the prompt explains the rewards

    # From a question to a request

    def prepare(self, question: PreparedCase) -> PreparedCall:
        """Return the question's request and call id."""
        if question.k is None:  # a loop's question depends on earlier answers, so its slot doesn't determine it
            return self._build_call(question)
        # The cost estimate and the run both prepare every question, so the result is kept.
        slot = Slot.of(question)
        if slot not in self._fixed_memory_calls:
            self._fixed_memory_calls[slot] = self._build_call(question)
        return self._fixed_memory_calls[slot]

    def prepare_with_prompt(self, question: PreparedCase, prompt: Prompt) -> PreparedCall:
        """Prepare a question whose prompt the user has written. From now on, `prepare` returns the same call."""
        self._fixed_memory_calls[Slot.of(question)] = self._build_call(question, prompt)
        return self.prepare(question)

    def describe_arguments(self, input: Any, memory: Sequence[Entry]) -> str:
        """Return the text that takes the place of a Python function's prompt: one line for each attempt and the input.

        Call ids are computed from this text, so changing it would orphan saved calls.
        """
        lines = [to_json(attempt_hash_fields(self._task.to_attempt(entry))) for entry in memory]
        lines.append(to_text({"input": input}))
        if self._model.keeps_state and self._model.prompt_seen:
            lines.append("with prompt=")
        return "\n".join(lines)

    def id_with_description(self, call: PreparedCall, description: str) -> str:
        """Return the id that a Python function's call would have if its arguments were described by this text."""
        return self._call_id(Prompt("", description), call.memory_hash, call.question)

    def agent_prompt(self, request: Request) -> str | None:
        """Return what the user's prompt= function gives for this request, or None if it can't be called by itself.

        It can't if the agent has a store of its own, because that store would have to be built, and paid for, first.
        """
        model = self._model
        if not isinstance(model, FunctionModel) or not model.prompt or model.keeps_state:
            return None
        attempts = [copy_attempt(attempt) for attempt in request.memory[: request.memory_length]]
        return model.prompt_for(request.input, attempts)

    def refresh_agent_prompt(self, request: Request, saved_reply: Reply) -> Reply:
        """Return a saved reply with the current result of prompt=, which the user may have added or fixed since."""
        prompt = self.agent_prompt(request)
        return saved_reply if prompt is None else replace(saved_reply, prompt=prompt)

    def release_store(self, store_id: str) -> None:
        """Free a history, and the agent's store that was built from it, once no more calls need them."""
        self._histories.pop(store_id, None)
        self._model.forget_memory(store_id)

    # From a reply to an answer

    def read_reply(self, reply: Reply) -> Reply:
        """Return the reply with its `answer` filled in, or with a `status` that says why it has none."""
        choices = self._task.about.choices
        if not self._model.takes_prompt and not choices:  # a function's output is then its answer already
            return reply
        output = reply.output
        if isinstance(output, Mapping):  # a function may return a probability for each answer
            output = answer_set_for(choices).most_probable(output)
        reply_text = None if output is None else to_text(output)
        status, answer = read_reply(reply.status, reply_text, choices, self._answer_cues, self._reward_cues)
        return replace(reply, status=status, answer=answer)

    def needs_second_ask(self, reply: Reply) -> bool:
        """Return whether a reply needs a second ask: it is sampled text in which no listed answer could be read."""
        is_sampled_text = self._model.takes_prompt and self._model.readout == "sample"
        return is_sampled_text and bool(self._task.about.choices) and reply.status in ("unreadable", "cut_off")

    def second_ask_request(self, request: Request, first: Reply) -> Request:
        """Return the request for the second ask, which quotes the first reply and asks for the answer alone.

        It extends the original message and adds no turn, so that every chat format accepts it.
        """
        ending = (first.output or "")[-MAX_QUOTED_CHARACTERS:]
        follow_up = SECOND_ASK.format(reply=quote_for_prompt(ending), noun=self._answer_noun)
        return replace(request, opening="", prompt=f"{request.prompt}\n\n{follow_up}", constrain_to_choices=True)

    def merge_replies(self, request: Request, first: Reply, second: Reply) -> Reply:
        """Merge the replies to both asks into one, with both texts, the second's answer and the total cost."""
        if second.status == "failed":
            return second
        answer = self._read_second_answer(request, second)
        return replace(
            first,
            status="ok" if answer else first.status,
            answer=answer,
            second_reply=second.output or "",
            usage=_total_usage(first.usage, second.usage),
        )

    def _read_second_answer(self, request: Request, second: Reply) -> Any:
        """Read the answer in a second reply, which may start with a cue in another language, as in "Rota: Lime"."""
        second = self.read_reply(second)
        cue, colon, rest = (second.output or "").partition(":")
        # A word from the prompt may be an answer that is being rejected, as in "Fig: no".
        starts_with_new_cue = colon and cue.isalpha() and cue.casefold() not in request.prompt.casefold()
        if second.status == "unreadable" and starts_with_new_cue:
            return parse_choice(rest, request.choices)
        return second.answer

    # The steps of preparing a call

    def _build_call(self, question: PreparedCase, prompt: Prompt | None = None) -> PreparedCall:
        store_id = question.store_name or f"{question.experiment}-{question.seed}-{question.condition}-{question.k}"
        shown = [] if question.uses_vote else question.memory  # under a vote, the agent answers without memory
        memory = self._render_memory(question, shown, store_id)
        if prompt is None:
            prompt = self._build_prompt(question, shown, memory)

        hashed_prompt = prompt
        if question.whole_history and not self._template:
            # The agent gets the whole history, which `memory.hash` covers. `prompt` describes only an excerpt of it,
            # for the saved record, so that excerpt is left out of the call id.
            hashed_prompt = Prompt("", self.describe_arguments(question.case.input, []))

        # The saved memory differs from the one given under a vote (the attempts that vote are saved), and for a whole
        # history (only an excerpt is saved). Otherwise the cached form can be used.
        saves_what_is_shown = bool(shown) and not question.whole_history
        saved_memory = memory.saved_form if saves_what_is_shown else tuple(map(SavedAttempt.of, question.memory))

        return PreparedCall(
            id=self._call_id(hashed_prompt, memory.hash, question),
            question=question,
            request=self._build_request(question, prompt, memory, store_id),
            memory=saved_memory,
            prompt=prompt,
            memory_hash=memory.hash,
        )

    def _render_memory(self, question: PreparedCase, shown: Sequence[Entry], store_id: str) -> _RenderedMemory:
        """Return the attempts that the model is given, reusing an earlier rendering where that is safe."""
        if question.whole_history:
            memory = self._histories.get(store_id)
            if memory is None or memory.entries is not question.whole_history:
                memory = self._histories[store_id] = _RenderedMemory(question.whole_history)
        elif self._model.takes_prompt:
            # The cases that share a fixed memory are prepared one after another, so keeping the last one is enough.
            memory = self._last_memory.get(question.labelled)
            if memory is None or not memory.has_entries(shown):
                memory = self._last_memory[question.labelled] = _RenderedMemory(shown)
        else:  # a function is given the user's own objects, which may change between calls
            memory = _RenderedMemory(shown)
        memory.render_new_entries(Entry.attempt if self._model.takes_prompt else self._task.to_attempt)
        return memory

    def _build_prompt(self, question: PreparedCase, shown: Sequence[Entry], memory: _RenderedMemory) -> Prompt:
        if not self._template:
            return Prompt("", self.describe_arguments(question.case.input, shown))
        if memory.build_prompt is None:
            task = self._task
            memory.build_prompt = self._template.prompt_builder(
                task.about, memory.attempts, question.labelled, task.topic
            )
        return memory.build_prompt(question.case.input)

    def _build_request(self, question: PreparedCase, prompt: Prompt, memory: _RenderedMemory, store_id: str) -> Request:
        about = self._task.about
        return Request.of(
            prompt,
            input=question.case.input,
            memory=memory.attempts,
            choices=about.choices,
            key=question.key,
            evidence=collect_evidence(memory.entries, question.case.group, about.scale)
            if self._model.takes_prompt
            else (),
            changing=about.changing,
            memory_id=store_id,
            memory_length=len(memory.attempts),
        )

    def _call_id(self, prompt: Prompt, memory_hash: str, question: PreparedCase) -> str:
        """Return the call id. Conditions that would send identical requests normally get one id, and share a call."""
        sample: int | str  # identical requests with different values here are separate calls
        if self._model.keeps_state or is_control(question.condition):
            sample = question.condition  # each store may hold something different, and a control must really be asked
        elif question.condition == REPEAT:
            sample = 1  # this condition exists to ask the same thing a second time
        else:
            sample = 0
        return call_id(self._model_hash, prompt, memory_hash, question.case.input, question.key, sample)


def _total_usage(first: Usage, second: Usage) -> Usage:
    """Add up the tokens and dollars of two calls. An amount that neither call reported stays None."""
    totals: list[Any] = []
    for amounts in zip(first, second, strict=True):
        reported = [amount for amount in amounts if amount is not None]
        totals.append(sum(reported) if reported else None)
    return Usage(*totals)

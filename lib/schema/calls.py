"""This module defines what is sent to a model, what comes back, and how both are saved and hashed.

A rerun finds its saved calls by these hashes. If a hash changed, users would pay for the same calls again. So each
hashed field is listed explicitly, and a field that is added later may count only when it is set.
"""

import dataclasses
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..conversions import digest, to_jsonable
from ..ideal import Evidence
from ..pipeline import PreparedCase
from ..prompts import Prompt as Prompt
from ..task import About, Attempt, Case, Entry, Scale, tidy_number

CONTROL_PREFIX = "control: "  # a control is an extra call that checks the test. Its condition's name starts with this


class Slot(NamedTuple):
    """A Slot says where a call belongs in a run. A series (see `rows`) has one call for each slot."""

    experiment: str  # "fixed" or "loop"
    seed: int
    condition: str
    k: int | None  # the memory size, or None in the loop
    trial: int  # the number of the case within its seed, from 0

    @classmethod
    def of(cls, prepared: PreparedCase) -> "Slot":
        """Return the slot of a case that is ready to be asked."""
        return cls(prepared.experiment, prepared.seed, prepared.condition, prepared.k, prepared.trial)


class SavedAttempt(NamedTuple):
    """One attempt of a memory as the results save it: in JSON values, with the reward label that was shown."""

    input: Any
    output: Any
    reward: float | None
    group: str | None

    @classmethod
    def of(cls, entry: Entry) -> "SavedAttempt":
        """Convert an entry to its saved form, which leaves out the right answer."""
        return cls(to_jsonable(entry.case.input), to_jsonable(entry.output), entry.reward, entry.case.group)


@dataclass(eq=False)
class Request:
    """A Request is everything that a model or an agent is given for one call. It never holds the right answer.

    Attributes:
        input: The case's input.
        memory: The past attempts to show.
        choices: The possible answers. It is empty if answers are free text.
        key: The text that seeds the call's random draws. It is the same in all conditions.
        evidence: The answers and labels of the attempts in the case's group. Only simulated models read it.
        changing: Whether the right answers may have changed during the loop. Only simulated models read it.
        system: The system message.
        prompt: The last user turn.
        turns: The earlier exchanges, each as (user, assistant).
        opening: The words with which the model's reply is begun for it, if any.
        shared_prefix_length: The length of the start of `prompt` that is the same for all cases with this memory.
        answer_only: Whether the reply should be the answer alone, so that probabilities are read at its very start.
        constrain_to_choices: Whether to constrain the reply to `choices`, on a model that can do so.
        memory_id: The name of the memory. Requests with the same name see the same memory, or in a loop a growing one.
        memory_length: How many attempts at the start of `memory` this request sees. A long loop's requests share one
            list that keeps growing, because a copy for each request would be slow.
    """

    input: Any
    memory: Sequence[Attempt]
    choices: tuple[str, ...]
    key: str
    evidence: Evidence = ()
    changing: bool = False
    system: str = ""
    prompt: str = ""
    turns: tuple[tuple[str, str], ...] = ()
    opening: str = ""
    shared_prefix_length: int = 0
    answer_only: bool = False
    constrain_to_choices: bool = False
    memory_id: str = ""
    memory_length: int = 0

    @classmethod
    def of(cls, prompt: Prompt, **fields: Any) -> "Request":
        """Build a request from a prompt's texts, and the other fields given as keywords."""
        return cls(
            system=prompt.system,
            prompt=prompt.text,
            turns=prompt.turns,
            opening=prompt.opening,
            shared_prefix_length=prompt.shared_prefix_length,
            answer_only=prompt.answer_only,
            **fields,
        )

    @property
    def size_in_bytes(self) -> int:
        """Return the size of all the request's text, in bytes."""
        earlier_turns = [message for exchange in self.turns for message in exchange]
        all_text = "".join([self.system, *earlier_turns, self.prompt, self.opening])
        return len(all_text.encode(errors="replace"))


class Usage(NamedTuple):
    """The tokens and the dollars that one call used. Each is None if it isn't known."""

    tokens_in: int | None = None
    tokens_out: int | None = None
    usd: float | None = None


@dataclass(slots=True)
class Reply:
    """A Reply is what came back from one call.

    Attributes:
        status: "ok", "cut_off", "refused" or "failed". Parsing the reply can change "ok" to "unreadable".
        output: The raw reply. With the exact readout, it is an answer sampled from `probs`.
        probs: The probability of each possible answer, with the exact readout.
        mass: The total probability that the model gave to the possible answers, before `probs` was scaled to sum to 1.
        error: Why the call failed.
        usage: The tokens and the dollars that the call used.
        served_by: The model that a hosted service says it used.
        answer: The answer that was parsed from `output`. For a Python function, it is what the function returned.
        second_reply: The reply to the second ask, which asks a model whose reply was unreadable for the answer's name
            alone.
        awaiting_second_ask: Whether that second ask is still to be made.
        receipt: A hash that recognises a hosted service's reply if a cache sends the same reply again.
        prompt: The prompt that an agent says it sent to its own model.
        store: A hash of the contents of the agent's own store, if they could be inspected.
        wrote: Whether the agent changed its store while it answered.
        literal: The output as a Python literal, if JSON would change it, as it would a tuple. It is an empty text if
            no literal can bring the output back either.
    """

    status: str
    output: Any = None
    probs: dict[str, float] | None = None
    mass: float | None = None
    error: str | None = None
    usage: Usage = Usage()  # noqa: RUF009
    served_by: str | None = None
    answer: Any = None
    second_reply: str | None = None
    awaiting_second_ask: bool = False
    receipt: str | None = None
    prompt: str | None = None
    store: str | None = None
    wrote: bool = False
    literal: str | None = None


@dataclass(slots=True)
class Call:
    """A Call is one case, its memory and its reply, as the results folder saves them."""

    slot: Slot
    id: str | None  # the hash from `call_id`, or None if the reply can't be reused
    input: Any
    group: str | None
    gold: Any  # the right answer
    memory: tuple[SavedAttempt, ...]
    system: str | None
    prompt: str | None
    reply: Reply
    grade: float | None = None  # from 0 to 1
    # The grade that a simple reward-reading rule gets with this memory. It is saved where only a grader can compute it.
    reference: float | None = None
    decided: Any = None  # the final answer, if a vote made it or the most probable answer was taken


@dataclass(frozen=True)
class ModelInfo:
    """A model's description of itself, which is saved with every run. Only the first four fields affect its replies.

    Attributes:
        name: The model's name in reports.
        source: "real", "simulated" or "imported".
        readout: "exact" if a call is scored by the right answer's probability, or "sample" if by one sampled reply.
        settings: The options that affect replies, such as the temperature.
        price: The model's prices, if they are known.
        free: Whether its calls are known to cost nothing.
        prompt_seen: Whether the saved prompt is the one that a language model was really sent.
        device: The hardware that a local model ran on.
        software: The libraries that its replies depend on.
        keeps_state: Whether it is an agent with a store of its own, which is given no list of attempts.
        controlled: Whether its verdicts must wait for the controls, as they must for a user's own agent.
        lacks_address: Whether `settings` may be missing a server address that was set in the environment, as in runs
            that older releases saved.
    """

    name: str
    source: str = "real"
    readout: str = "sample"
    settings: Mapping[str, Any] = field(default_factory=dict)
    price: Mapping[str, float] | None = None
    free: bool = False
    prompt_seen: bool = True
    device: str | None = None
    software: tuple[str, ...] = ()
    keeps_state: bool = False
    controlled: bool = False
    lacks_address: bool = False


def case_hash_fields(case: Case) -> dict[str, Any]:
    """Return the fields of a case that go into a hash, including those that a subclass adds."""
    extra = [part.name for part in dataclasses.fields(case) if part.name not in Case.__dataclass_fields__]
    return {name: to_jsonable(getattr(case, name)) for name in ("input", "answer", "group", *extra)}


def attempt_hash_fields(attempt: Attempt) -> dict[str, Any]:
    """Return the fields of an attempt that go into a hash, including the user's extra fields."""
    extra = {name: to_jsonable(value) for name, value in attempt.extra_fields().items()}
    reward = to_jsonable(attempt.reward)
    if type(reward) is float:
        reward = tidy_number(reward)  # so that 1.0 and 1 give the same hash
    return {"input": to_jsonable(attempt.input), "output": to_jsonable(attempt.output), "reward": reward, **extra}


class MemoryHash:
    """A MemoryHash computes the hash of a growing list of entries, without hashing the earlier entries again.

    It feeds the list's JSON text to SHA-256 piece by piece, so it gives what `digest` would give for the whole list.
    """

    _to_sorted_json = json.JSONEncoder(sort_keys=True).encode

    def __init__(self) -> None:
        self._open_list = hashlib.sha256(b"[")
        self._separator = ""

    def extend(self, entries: Sequence[Entry]) -> str:
        """Add entries to the list, and return the hash of the whole list so far."""
        if entries:
            items = self._to_sorted_json([self._hashed_fields(entry) for entry in entries])[1:-1]  # without brackets
            self._open_list.update((self._separator + items).encode())
            self._separator = ", "
        closed_list = self._open_list.copy()
        closed_list.update(b"]")
        return closed_list.hexdigest()[:24]

    @staticmethod
    def _hashed_fields(entry: Entry) -> list[Any]:
        fields = [to_jsonable(entry.case.input), to_jsonable(entry.output), entry.reward, entry.case.group]
        extra = entry.original.extra_fields() if entry.original else {}
        if extra:
            fields.append(to_jsonable(extra))
        return fields


def model_hash(model_info: ModelInfo, about: About) -> str:
    """Return the hash of everything about the model and the task that affects a reply and isn't in the prompt."""
    fields = [model_info.name, model_info.readout, dict(model_info.settings), about.choices, about.changing]
    if model_info.source == "simulated" and about.scale != Scale():  # other models learn the scale from the prompt
        fields.append(about.scale)
    return digest(fields)


def call_id(hashed_model: str, prompt: Prompt, hashed_memory: str, input: Any, key: str, sample: int | str) -> str:
    """Return the hash under which a call is saved. A saved reply is reused only for a call with the same hash.

    `hashed_model` comes from `model_hash`, and `hashed_memory` from `MemoryHash`. `sample` tells apart calls that are
    otherwise identical, such as a deliberate repeat.
    """
    fields = [hashed_model, prompt.system, prompt.text, hashed_memory, to_jsonable(input), key, sample]
    if prompt.turns or prompt.opening:
        fields += [prompt.turns, prompt.opening]
    return digest(fields)

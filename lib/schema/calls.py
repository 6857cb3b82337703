"""What goes to a model, what comes back, and everything that is hashed.

Saved calls are found by these hashes, so each field is spelled out here. One that is added later counts only where it
is set, and so splits no saved series.
"""

import dataclasses
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..ideal import Evidence
from ..plain import digest, plain
from ..prompts import Prompt as Prompt
from ..route import Question
from ..task import About, Attempt, Case, Entry, Scale, tidy_number

CONTROL = "control: "  # how the condition of a control's call begins


class Slot(NamedTuple):
    """A call's place in its series. `k` is None in the loop."""

    experiment: str
    seed: int
    condition: str
    k: int | None
    trial: int

    @classmethod
    def of(cls, question: Question) -> "Slot":
        return cls(*question[:5])


class Shown(NamedTuple):
    """An entry of a memory as it is saved: plain values, with the reward that the condition showed."""

    input: Any
    output: Any
    reward: float | None
    group: str | None

    @classmethod
    def of(cls, entry: Entry) -> "Shown":
        return cls(plain(entry.case.input), plain(entry.output), entry.reward, entry.case.group)


@dataclass(eq=False)
class Request:
    """Never holds the right answer."""

    input: Any
    memory: Sequence[Attempt]
    choices: tuple[str, ...]
    key: str  # seeds every random draw; the conditions share it
    evidence: Evidence = ()  # what the memory says for cases like this one, which a simulated model reads
    changing: bool = False  # may the rule have changed?
    system: str = ""
    prompt: str = ""  # the last user turn; the next four are as in Prompt
    turns: tuple[tuple[str, str], ...] = ()
    opening: str = ""
    shared: int = 0
    bare: bool = False
    names_only: bool = False  # the reply is to be held to `choices`, where the model allows that
    owner: str = ""  # whose memory this is: requests with one owner see the same memory, or in a loop a growing one
    held: int = 0  # how many attempts of `memory` count: a long loop's list grows on, and isn't copied

    @classmethod
    def of(cls, prompt: Prompt, **fields: Any) -> "Request":
        """Takes the texts from a prompt, and the other fields as they are given."""
        texts = {name: getattr(prompt, name) for name in ("system", "turns", "opening", "shared", "bare")}
        return cls(**fields, **texts, prompt=prompt.text)

    @property
    def size(self) -> int:
        """Of all its text, in bytes."""
        parts = (self.system, *(words for turn in self.turns for words in turn), self.prompt, self.opening)
        return len("".join(parts).encode(errors="replace"))


class Usage(NamedTuple):
    tokens_in: int | None = None
    tokens_out: int | None = None
    usd: float | None = None


@dataclass(slots=True)
class Reply:
    status: str  # ok, cut_off, refused or failed; once it is read, unreadable too
    output: Any = None  # text to be read; with the exact readout, an answer drawn from `probs`
    probs: dict[str, float] | None = None
    mass: float | None = None  # the probability that fell on allowed answers at all
    error: str | None = None
    usage: Usage = Usage()  # noqa: RUF009
    served_by: str | None = None  # the model that the service says it used
    answer: Any = None  # as it was read; a function's own output
    second: str | None = None  # the reply to being asked again, for the name alone
    unnamed: bool = False  # that second reply is yet to come
    receipt: str | None = None  # by which a service's reply is known if it comes again
    prompt: str | None = None  # what an agent says that it sent to its model
    store: str | None = None  # a hash of what that store held, if it could be seen
    wrote: bool = False  # the agent changed that store while it answered
    literal: str | None = None  # an output that JSON can't bring back, as Python; empty if nothing can


@dataclass(slots=True)
class Call:
    """A question and its reply, as they are saved."""

    slot: Slot
    id: str | None  # None where the reply can't be reused
    input: Any
    group: str | None
    gold: Any
    memory: tuple[Shown, ...]
    system: str | None
    prompt: str | None
    reply: Reply
    grade: float | None = None
    reference: float | None = None  # the grade of `leaning.repeat_best` on this memory, where only a grader can tell
    decided: Any = None  # the final answer, where a vote or the likeliest of the reply's chances made it


@dataclass(frozen=True)
class Card:
    """What a model declares about itself. The first four fields hold all that decides a reply."""

    name: str
    source: str = "real"  # or simulated, or imported
    readout: str = "sample"
    settings: Mapping[str, Any] = field(default_factory=dict)
    price: Mapping[str, float] | None = None
    free: bool = False  # its calls are known to cost no fee
    prompt_seen: bool = True  # the saved prompt is the one that a language model was really sent
    device: str | None = None
    software: tuple[str, ...] = ()  # the libraries that its replies depend on
    keeps_state: bool = False  # it has a store of its own, and is handed no list of attempts
    controlled: bool = False  # its verdicts wait for their controls
    lacks_address: bool = False  # its settings may leave out an address that came from the environment


def hashed_case(case: Case) -> dict[str, Any]:
    own = [part.name for part in dataclasses.fields(case) if part.name not in Case.__dataclass_fields__]
    return {name: plain(getattr(case, name)) for name in ("input", "answer", "group", *own)}


def hashed_attempt(attempt: Attempt) -> dict[str, Any]:
    own = {name: plain(value) for name, value in attempt.own_fields().items()}
    reward = plain(attempt.reward)
    reward = tidy_number(reward) if type(reward) is float else reward
    return {"input": plain(attempt.input), "output": plain(attempt.output), "reward": reward, **own}


class MemoryHash:
    """The `digest` of a list of entries, which can be kept up as the list grows."""

    _as_json = json.JSONEncoder(sort_keys=True).encode

    def __init__(self) -> None:
        self._hash, self._comma = hashlib.sha256(b"["), ""

    def extend(self, entries: Sequence[Entry]) -> str:
        if entries:
            self._hash.update((self._comma + self._as_json(list(map(self._fields, entries)))[1:-1]).encode())
            self._comma = ", "
        closed = self._hash.copy()
        closed.update(b"]")
        return closed.hexdigest()[:24]

    @staticmethod
    def _fields(entry: Entry) -> list[Any]:
        fields = [plain(entry.case.input), plain(entry.output), entry.reward, entry.case.group]
        own = entry.original.own_fields() if entry.original else {}
        return [*fields, plain(own)] if own else fields


def model_hash(card: Card, about: About) -> str:
    scale = [about.scale] if card.source == "simulated" and about.scale != Scale() else []  # others see it in a prompt
    return digest([card.name, card.readout, dict(card.settings), about.choices, about.changing, *scale])


def call_id(model: str, prompt: Prompt, memory: str, input: Any, key: str, sample: int | str) -> str:
    """From the hashes of the model and the memory. `sample` tells apart calls that are alike in all else."""
    later = [prompt.turns, prompt.opening] if prompt.turns or prompt.opening else []
    return digest([model, prompt.system, prompt.text, memory, plain(input), key, sample, *later])

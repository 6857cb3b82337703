"""What goes to a model, what comes back, and everything that is hashed.

Saved calls are found by these hashes, so each field is spelled out here. One that is added later counts only where it
is set, and so splits no saved series.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..plain import digest, plain
from ..task import About, Attempt, Case, Entry

SHARED_STORE = "shared"  # in place of the hash of a store that was seen to hold another's contents


class Slot(NamedTuple):
    """A call's place in its series. `k` is None in the loop."""

    experiment: str
    seed: int
    condition: str
    k: int | None
    trial: int


class Shown(NamedTuple):
    """An entry of a memory as it is saved: plain values, with the reward that the condition showed."""

    input: Any
    output: Any
    reward: float | None
    group: str | None

    @classmethod
    def of(cls, entry: Entry) -> "Shown":
        return cls(plain(entry.case.input), plain(entry.output), entry.reward, entry.case.group)


class Prompt(NamedTuple):
    """What a template makes of a question."""

    system: str
    text: str  # the last user turn
    turns: tuple[tuple[str, str], ...] = ()  # earlier exchanges, as (user, assistant)
    opening: str = ""  # begins the reply
    shared: int = 0  # how many characters of `text` every question about this memory starts with

    @property
    def transcript(self) -> str:
        """All but the system text, as it is saved."""
        earlier = "".join(f"{user}\n\n[assistant]\n{assistant}\n\n[user]\n" for user, assistant in self.turns)
        return earlier + self.text + (f"\n\n[assistant]\n{self.opening}" if self.opening else "")


@dataclass(eq=False)
class Request:
    """Never holds the right answer."""

    input: Any
    memory: Sequence[Attempt]
    choices: tuple[str, ...]
    key: str  # seeds every random draw; the conditions share it
    alike: Sequence[bool] = ()  # which attempts are about cases like this one
    changing: bool = False  # may the rule have changed?
    system: str = ""
    prompt: str = ""  # the last user turn; the next three are as in Prompt
    turns: tuple[tuple[str, str], ...] = ()
    opening: str = ""
    shared: int = 0
    names_only: bool = False  # the reply is to be held to `choices`, where the model allows that
    owner: str = ""  # whose memory this is: requests with one owner see the same memory, or in a loop a growing one

    @property
    def evidence(self) -> list[tuple[str, float | None]]:
        return [(a.output, a.reward) for a, alike in zip(self.memory, self.alike, strict=False) if alike]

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
    status: str  # ok, cut_off, refused or failed; unreadable too where the model gives its own `answer`
    output: Any = None  # text to be read; with the exact readout, an answer drawn from `probs`
    probs: dict[str, float] | None = None
    mass: float | None = None  # the probability that fell on allowed answers at all
    error: str | None = None
    usage: Usage = Usage()  # noqa: RUF009
    served_by: str | None = None  # the model that the service says it used
    answer: Any = None  # of a model that needs no reading: a function's output, or the published study's reading
    prompt: str | None = None  # what an agent with a store of its own sent to its model
    store: str | None = None  # a hash of what that store held, if it could be seen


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
    reference: float | None = None  # the grade of `ideal.repeat_best` on this memory, where only a grader can tell


class Code(NamedTuple):
    """Tells a user's edited agent from a rerun."""

    name: str | None  # as the user gave it
    source: str
    settings: str | None = None  # a hash of the numbers, texts and helpers that steer it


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
    code: Code | None = None
    keeps_state: bool = False  # it has a store of its own, and is handed no list of attempts


_TEMPLATE_PARTS = ("system", "explanation", "attempt", "label", "memory", "empty", "question", "success", "failure")
_LATER_TEMPLATE_PARTS = ("opening", "partial", "unlabelled", "layout")


def template_parts(template: Any) -> dict[str, Any]:
    later = {name: value for name in _LATER_TEMPLATE_PARTS if (value := getattr(template, name))}
    return {name: getattr(template, name) for name in _TEMPLATE_PARTS} | later


def template_hash(template: Any) -> str:
    return digest(template_parts(template), 12)


def hashed_case(case: Case) -> dict[str, Any]:
    own = [part.name for part in dataclasses.fields(case) if part.name not in Case.__dataclass_fields__]
    return {name: plain(getattr(case, name)) for name in ("input", "answer", "group", *own)}


def hashed_attempt(attempt: Attempt) -> dict[str, Any]:
    own = {name: plain(value) for name, value in attempt.own_fields().items()}
    return {"input": plain(attempt.input), "output": plain(attempt.output), "reward": plain(attempt.reward), **own}


def memory_hash(memory: Sequence[Entry]) -> str:
    def hashed(entry: Entry) -> list[Any]:
        fields = [plain(entry.case.input), plain(entry.output), entry.reward, entry.case.group]
        own = entry.original.own_fields() if entry.original else {}
        return [*fields, plain(own)] if own else fields

    return digest([hashed(entry) for entry in memory])


def model_hash(card: Card, about: About) -> str:
    return digest([card.name, card.readout, dict(card.settings), about.choices, about.changing])


def call_id(model: str, prompt: Prompt, memory: str, input: Any, key: str, sample: int | str) -> str:
    """From the hashes of the model and the memory. `sample` tells apart calls that are alike in all else."""
    later = [prompt.turns, prompt.opening] if prompt.turns or prompt.opening else []
    return digest([model, prompt.system, prompt.text, memory, plain(input), key, sample, *later])


def setup(card: Card, design: str, template: str, about: About) -> dict[str, Any]:
    """All that sets one series apart from another, given the design's name and the template's hash."""
    return {
        "model": card.name,
        "source": card.source,
        "readout": card.readout,
        "settings": plain(card.settings),
        "design": design,
        "template": template,
        "task": about.name,
        "data": about.fingerprint,
    }


def series_id(card: Card, design: str, template: str, about: About) -> str:
    return digest(setup(card, design, template, about), 12)

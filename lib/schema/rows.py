"""The results table, a row a call, and what its rows know about the runs that made them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from ..conditions import PERFECT, Feedback
from ..errors import BadInput
from ..memory import Memory
from ..plain import plain
from ..task import About
from .calls import Card, Shown
from .designs import Design

SETUP = ("model", "source", "design", "readout", "template", "task")


@dataclass(frozen=True)
class Header:
    """One run."""

    series: str  # rows are pooled only within one series
    run: str
    card: Card
    about: About
    design: Design
    template: str  # its hash; "own" for a function, "published" for imported replies
    parts: Mapping[str, Any] | None  # of the template; None where replies aren't ours to read
    started: str
    versions: Mapping[str, str]
    format: str | None = None  # the template's name
    overrides: tuple[str, ...] = ()
    cap: float | None = None
    replans: bool = False  # its seeds become the planned ones, though others were planned before
    memory: Memory | None = None  # if one was chosen
    feedback: Feedback = PERFECT
    embedder: tuple[float, ...] = ()  # the signature of the memory's embedder
    likeliest: bool = False  # a model's chances were scored by their likeliest answer
    migrated: bool = False  # it was saved in an earlier format

    @property
    def setup(self) -> dict[str, Any]:
        """All that sets one series apart from another. Its hash is the series' id, so later keys count only if set."""
        later = {
            "memory": self.memory and self.memory.as_data(),
            "feedback": self.feedback != PERFECT and self.feedback.as_data(),
            "embedder": list(self.embedder),
            "likeliest": self.likeliest,
        }
        return {
            "model": self.card.name,
            "source": self.card.source,
            "readout": self.card.readout,
            "settings": plain(self.card.settings),
            "design": self.design.name,
            "template": self.template,
            "task": self.about.name,
            "data": self.about.fingerprint,
        } | {name: value for name, value in later.items() if value}


@dataclass(eq=False)
class Info:
    """What all rows of a series share. The `info` column holds it, so that it survives any filter or concat."""

    about: About
    headers: list[Header] = field(repr=False)
    # By experiment and size, the design of the first run to get an answer there. Later seeds are a supplement.
    plans: dict[tuple[str, int | None], Design] = field(repr=False)
    controls: list["Row"] = field(default_factory=list, repr=False)  # which are no rows of the table

    @property
    def card(self) -> Card:
        return self.headers[-1].card

    @property
    def memory(self) -> Memory | None:
        return self.headers[-1].memory

    @property
    def feedback(self) -> Feedback:
        return self.headers[-1].feedback

    @property
    def votes(self) -> bool:
        return self.memory is not None and self.memory.votes

    @property
    def controlled(self) -> bool:
        """Whether its verdicts wait for controls. Those vary what an agent is shown, and a vote shows it nothing."""
        return self.card.controlled and not self.votes

    @property
    def stop_early(self) -> bool:
        return self.headers[-1].design.stop_early

    @property
    def overrides(self) -> list[str]:
        return sorted({name for header in self.headers for name in header.overrides})

    def planned_seeds(self, experiment: str, k: int | None) -> Sequence[int]:
        plan = self.plans.get((experiment, k))
        return () if plan is None else plan.loop_seeds if k is None else plan.seeds

    def __repr__(self) -> str:
        return f"Info({self.about.name})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Info) and self.headers[0].series == other.headers[0].series

    def __hash__(self) -> int:
        return hash(self.headers[0].series)


class Row(NamedTuple):
    """docs/results-format.md explains each column."""

    series: str
    model: str
    source: str
    design: str
    readout: str
    template: str
    task: str
    settings: str
    experiment: str
    seed: int
    planned: bool
    condition: str
    k: int | None
    trial: int
    block: int | None
    input: Any
    group: str | None
    gold: Any
    memory: tuple[Shown, ...]
    system: str | None
    prompt: str | None
    reply: str | None
    probs: dict[str, float] | None
    mass: float | None
    status: str
    answer: str | None
    score: float | None
    tokens_in: float | None
    tokens_out: float | None
    usd: float
    error: str | None
    info: Info
    format: str | None
    served_by: str | None
    store: str | None
    reference: float | None
    second_reply: str | None
    wrote: bool


_NUMBERS = dict.fromkeys(("mass", "score", "tokens_in", "tokens_out", "usd", "reference"), "float64")
_KINDS = {"seed": "int64", "trial": "int64", "planned": "bool", "k": "Int64", "block": "Int64", **_NUMBERS}


def as_table(rows: Iterable[Row]) -> pd.DataFrame:
    return pd.DataFrame(list(rows), columns=list(Row._fields), dtype=object).astype(_KINDS)


def as_rows(table: pd.DataFrame) -> list[Row]:
    """With None for whatever is missing."""
    known = isinstance(table, pd.DataFrame) and set(Row._fields) <= set(table)
    if not (known and all(isinstance(info, Info) for info in table["info"])):
        raise BadInput(
            "This isn't a whole results table. One that went through a file such as CSV, or lost columns, lacks what "
            "the analysis needs. Get it from its folder with load(folder), and filter its rows only."
        )
    columns = (table[name].to_numpy(object, na_value=None) for name in Row._fields)  # type: ignore[call-overload]
    return list(map(Row, *columns))

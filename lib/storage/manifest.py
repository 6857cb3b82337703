"""A manifest is what a search saves beside its calls: its candidates, and which series holds each stage's calls.

The field names of both classes are the keys of the saved JSON, so renaming one would break saved searches.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from ..memory import Memory

# A search compares its candidates, confirms the winner on fresh cases, and may end with a flip test.
SEARCH = "search"
CONFIRMATION = "confirmation"
FLIP = "flip"


@dataclass
class Candidate:
    """A candidate is one memory or prompt format that a search tries, with a record of how far it got."""

    memory: Memory | None = None  # None in a search of formats
    baseline: bool = False  # whether it uses no memory. Gains in accuracy are measured against the best baseline
    series: dict[str, str] = field(default_factory=dict)  # the series id for each stage that it has reached
    seeds: int | None = None  # it has run the search seeds below this number; None means all that are saved
    unfinished: bool = False  # some calls of its latest stage are missing
    skipped: str = ""  # the reason why the model can't run it, if there is one

    def as_data(self) -> dict[str, Any]:
        """Return the candidate as plain values that JSON can hold."""
        memory = None if self.memory is None else self.memory.as_data()
        return vars(self) | {"memory": memory, "series": dict(self.series)}

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Self:
        """Rebuild a candidate from the result of `as_data`."""
        memory = Memory.from_data(data["memory"]) if data["memory"] else None
        return replace(cls(**data), memory=memory)


@dataclass
class Manifest:
    """A manifest records the state of one search, so that its report can be rebuilt from the results folder."""

    id: str  # searches with the same model, candidates and data get the same id
    kind: str  # "memory" or "format"
    model: str
    candidates: dict[str, Candidate]  # by name
    default: str  # the name of the candidate that the winner must beat
    rounds: list[list[str]] = field(default_factory=list)  # the candidates' names in each round that has begun
    finished: bool | None = None  # None for an old search, where only its saved calls can tell
    vote_alone: float | None = None  # the accuracy, in percent, of a vote with no model on the confirmation's cases
    # The percentage of the confirmation's cases whose input also occurs in the history. It stays 0 unless a case's
    # memory leaves out the past attempts at that very input.
    hidden_repeats: float = 0

    def as_data(self) -> dict[str, Any]:
        """Return the manifest as plain values that JSON can hold."""
        candidates = {name: candidate.as_data() for name, candidate in self.candidates.items()}
        return vars(self) | {"candidates": candidates, "rounds": list(self.rounds)}

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Self:
        """Rebuild a manifest from the result of `as_data`."""
        candidates = {name: Candidate.from_data(saved) for name, saved in data["candidates"].items()}
        return replace(cls(**data), candidates=candidates)

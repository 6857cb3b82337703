"""What a search saves beside its calls: its candidates, and where the calls of each stage are."""

from dataclasses import dataclass, field, replace
from typing import Any

from ..memory import Memory

SEARCH, CONFIRMATION, FLIP = "search", "confirmation", "flip"  # the stages


@dataclass
class Candidate:
    memory: Memory | None = None  # a format has none
    baseline: bool = False  # it has no memory, and a lift is measured from the best such
    series: dict[str, str] = field(default_factory=dict)  # by stage, for those that it has reached
    seeds: int | None = None  # of the search stage, as far as it has come; None for all that are saved
    unfinished: bool = False  # calls of its latest stage are missing
    skipped: str = ""  # why the model can't take it


@dataclass
class Manifest:
    id: str  # the same for the same model, candidates and data
    kind: str  # memory or format
    model: str
    candidates: dict[str, Candidate]  # by name
    default: str  # the candidate that the winner must beat
    rounds: list[list[str]] = field(default_factory=list)  # the candidates of each that has begun
    finished: bool | None = None  # None where only the calls can tell
    vote_alone: float | None = None  # the accuracy of a vote with no model on the confirmation's cases, in percent
    hidden_repeats: float = 0  # the percentage of those cases whose question recurs, if its attempts were left out

    def as_data(self) -> dict[str, Any]:
        candidates = {
            name: vars(each) | {"memory": each.memory and each.memory.as_data(), "series": dict(each.series)}
            for name, each in self.candidates.items()
        }
        return vars(self) | {"candidates": candidates, "rounds": list(self.rounds)}

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> "Manifest":
        candidates = {
            name: Candidate(**each | {"memory": each["memory"] and Memory.from_data(each["memory"])})
            for name, each in data["candidates"].items()
        }
        return replace(cls(**data), candidates=candidates)

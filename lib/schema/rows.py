"""This module defines the results table, which has one row for each call.

A *series* is all the saved calls of one model with the same task, prompt and settings. It may have been made by several
runs. Each run has a `RunHeader`, and every row of the series points to one `SeriesInfo` that holds those headers.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from ..conditions import PERFECT_FEEDBACK, Feedback
from ..conversions import to_jsonable
from ..errors import BadInput
from ..memory import Memory
from ..task import About
from .calls import ModelInfo, SavedAttempt
from .designs import Design

# These columns tell a person which series a row belongs to.
SETUP_COLUMNS = ("model", "source", "design", "readout", "template", "task")


@dataclass(frozen=True)
class RunHeader:
    """A RunHeader describes one run. It is the first line of each file that the run writes.

    Attributes:
        series: The id of the series that the run adds to. Rows from different series are never averaged together.
        run: The id of this run.
        model_info: The description of the model.
        about: The description of the task.
        design: The calls that the run set out to make.
        template: The template's hash. It is "own" for a Python function, and "published" for imported replies.
        template_parts: The template's wording, or None if the prompts weren't written by this package.
        started: The time at which the run started.
        versions: The versions of the software that made the run.
        format: The template's name.
        overrides: The safety checks that the user turned off.
        cap: The spending cap, in dollars.
        replans: Whether this run's seeds become the ones of the main result, in place of an earlier run's.
        memory: The rule that picked each case's attempts, if the user chose one.
        feedback: The simulated users who rated the attempts.
        embedder: The signature of the memory's embedder, which tells it from other embedders.
        likeliest: Whether a model that gives probabilities was scored by its most probable answer alone.
        migrated: Whether the run was saved in an earlier file format.
    """

    series: str
    run: str
    model_info: ModelInfo
    about: About
    design: Design
    template: str
    template_parts: Mapping[str, Any] | None
    started: str
    versions: Mapping[str, str]
    format: str | None = None
    overrides: tuple[str, ...] = ()
    cap: float | None = None
    replans: bool = False
    memory: Memory | None = None
    feedback: Feedback = PERFECT_FEEDBACK
    embedder: tuple[float, ...] = ()
    likeliest: bool = False
    migrated: bool = False

    @property
    def setup(self) -> dict[str, Any]:
        """Return everything that sets one series apart from another. The hash of this dict is the series' id."""
        setup: dict[str, Any] = {
            "model": self.model_info.name,
            "source": self.model_info.source,
            "readout": self.model_info.readout,
            "settings": to_jsonable(self.model_info.settings),
            "design": self.design.name,
            "template": self.template,
            "task": self.about.name,
            "data": self.about.fingerprint,
        }
        # These keys appear only when they are set, so that series saved without them keep their ids.
        if self.memory is not None:
            setup["memory"] = self.memory.as_data()
        if self.feedback != PERFECT_FEEDBACK:
            setup["feedback"] = self.feedback.as_data()
        if self.embedder:
            setup["embedder"] = list(self.embedder)
        if self.likeliest:
            setup["likeliest"] = self.likeliest
        return setup


@dataclass(eq=False)
class SeriesInfo:
    """What all the rows of one series have in common.

    It is kept in the table's `info` column, so that it survives filtering and concatenating the table.

    Attributes:
        about: The description of the task.
        headers: The header of each run in the series, oldest first.
        plans: For each (experiment, memory size), the design of the first run that got an answer there. The main result
            uses that design's seeds, and seeds added later are reported separately.
        controls: The calls that check the test itself. They aren't rows of the table.
    """

    about: About
    headers: list[RunHeader] = field(repr=False)
    plans: dict[tuple[str, int | None], Design] = field(repr=False)
    controls: list["ResultRow"] = field(default_factory=list, repr=False)

    @property
    def model_info(self) -> ModelInfo:
        """Return the description of the model, from the latest run."""
        return self.headers[-1].model_info

    @property
    def memory(self) -> Memory | None:
        """Return the rule that picked each case's attempts, or None if the user chose none."""
        return self.headers[-1].memory

    @property
    def feedback(self) -> Feedback:
        """Return the simulated users who rated the attempts."""
        return self.headers[-1].feedback

    @property
    def votes(self) -> bool:
        """Return whether the memory voted on the agent's answers."""
        return self.memory is not None and self.memory.votes

    @property
    def needs_controls(self) -> bool:
        """Return whether a verdict needs controls. They vary what an agent is shown, and a vote shows it nothing."""
        return self.model_info.controlled and not self.votes

    @property
    def stop_early(self) -> bool:
        """Return whether the latest run was set to stop as soon as its verdict was settled."""
        return self.headers[-1].design.stop_early

    @property
    def overrides(self) -> list[str]:
        """Return the safety checks that were turned off in any run of the series."""
        return sorted({name for header in self.headers for name in header.overrides})

    def planned_seeds(self, experiment: str, k: int | None) -> Sequence[int]:
        """Return the seeds that the first run planned for this experiment and memory size."""
        plan = self.plans.get((experiment, k))
        if plan is None:
            return ()
        return plan.loop_seeds if k is None else plan.seeds

    def __repr__(self) -> str:
        return f"SeriesInfo({self.about.name})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SeriesInfo) and self.headers[0].series == other.headers[0].series

    def __hash__(self) -> int:
        return hash(self.headers[0].series)


class ResultRow(NamedTuple):
    """A ResultRow is one call in the results table. docs/results-format.md explains the columns more fully."""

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
    planned: bool  # False for a seed that was added after the first run
    condition: str
    k: int | None  # the memory size, or None in the loop
    trial: int
    block: int | None  # in the loop, the group of trials that this one is reported with
    input: Any
    group: str | None
    gold: Any  # the right answer
    memory: tuple[SavedAttempt, ...]
    system: str | None
    prompt: str | None
    reply: str | None
    probs: dict[str, float] | None
    mass: float | None  # the total probability that the model gave to the possible answers
    status: str
    answer: str | None
    score: float | None  # from 0 to 1, or None for a failed call
    tokens_in: float | None
    tokens_out: float | None
    usd: float
    error: str | None
    info: SeriesInfo
    format: str | None
    served_by: str | None  # the model that a hosted service says it used
    store: str | None  # a hash of the contents of the agent's own store
    reference: float | None  # the grade that a simple reward-reading rule gets with this memory
    second_reply: str | None  # the reply to being asked again, for the answer's name alone
    wrote: bool  # whether the agent changed its store while it answered


_FLOAT_COLUMNS = dict.fromkeys(("mass", "score", "tokens_in", "tokens_out", "usd", "reference"), "float64")
_DTYPES = {"seed": "int64", "trial": "int64", "planned": "bool", "k": "Int64", "block": "Int64", **_FLOAT_COLUMNS}


def as_table(rows: Iterable[ResultRow]) -> pd.DataFrame:
    """Convert rows to a results table."""
    return pd.DataFrame(list(rows), columns=list(ResultRow._fields), dtype=object).astype(_DTYPES)


def as_rows(table: pd.DataFrame) -> list[ResultRow]:
    """Convert a results table to rows, in which every missing value is None."""
    has_columns = isinstance(table, pd.DataFrame) and set(ResultRow._fields) <= set(table)
    if not (has_columns and all(isinstance(info, SeriesInfo) for info in table["info"])):
        raise BadInput(
            "This isn't a complete results table. A table loses what the analysis needs if it is saved to a file such "
            "as CSV, or if columns are dropped. Read it again with load(folder), and filter only its rows."
        )
    columns = (table[name].to_numpy(object, na_value=None) for name in ResultRow._fields)  # type: ignore[call-overload]
    return list(map(ResultRow, *columns))

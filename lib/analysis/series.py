"""A series is all the calls of one model with the same task, prompt and settings.

This module splits a results table into its series, and selects and pairs the calls of one.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import pandas as pd

from ..conditions import NO_MEMORY, TRUE_AND_FLIPPED
from ..conversions import gc_paused, to_text
from ..errors import BadInput
from ..memory.words import normalise_text
from ..schema.designs import MAX_MEMORY_SIZE, block_of, main_result_size
from ..schema.rows import SETUP_COLUMNS, ResultRow, SeriesInfo, as_rows, as_table
from ..task import About

IDENTITY = ("series", *SETUP_COLUMNS, "settings", "format")  # the columns that are the same in all rows of a series
READOUT_SETTINGS = ("spellings",)  # these change how an answer is scored, and not which model gave it

Key = TypeVar("Key", bound=Hashable)
SeedAndTrial = tuple[int, int]  # this identifies a case within one memory size, or within the loop
RowPair = tuple[ResultRow, ResultRow]  # two calls on the same case


class Place(NamedTuple):
    """A place is a part of a run that is scored by itself: one memory size, or one range of the loop's trials."""

    experiment: str  # "fixed" or "loop"
    k: int | None  # the memory size, or None in the loop
    block: int | None  # the number of the range of trials, from 1, or None with a fixed memory


@dataclass(frozen=True, eq=False)
class Series:
    """A Series holds some or all of the calls of one series, as rows sorted by memory size, seed and trial."""

    rows: Sequence[ResultRow]
    info: SeriesInfo
    identity: dict[str, Any]  # the values of the IDENTITY columns

    @classmethod
    def of(cls, rows: Sequence[ResultRow]) -> "Series":
        """Build a Series from rows in any order. A call that appears twice, as after a concat, is kept once."""
        info = rows[-1].info
        by_slot = {(row.k is None, row.k or 0, row.seed, row.trial, row.condition): row for row in rows}
        ordered = [by_slot[slot] for slot in sorted(by_slot)]
        if info.stop_early:
            # The betting interval is valid whenever the run stops, so seeds that were added later count as planned.
            ordered = [row if row.planned else row._replace(planned=True) for row in ordered]
        return cls(ordered, info, {name: getattr(rows[0], name) for name in IDENTITY})

    @property
    def about(self) -> About:
        """Return the description of the task."""
        return self.info.about

    @property
    def graded(self) -> bool:
        """Return whether answers were graded. A log without right answers has no grades."""
        return self.about.measure == "accuracy"

    @property
    def sampled(self) -> bool:
        """Return whether each call is scored by a single answer, and not by the probability of the right one."""
        scored_by_top_answer = self.info.headers[-1].likeliest
        return bool(self.identity["readout"] != "exact") or self.info.votes or scored_by_top_answer

    @property
    def table(self) -> pd.DataFrame:
        """Return the rows as a results table."""
        return as_table(self.rows)

    @cached_property
    def conditions(self) -> dict[str, list[ResultRow]]:
        """Return the rows of each condition."""
        return group_rows(self.rows, lambda row: row.condition)

    @cached_property
    def memory_clusters(self) -> dict[SeedAndTrial, Hashable]:
        """Give each case at one memory size a cluster id, which is equal for cases that were shown the same memory.

        Such cases are not independent evidence. The id is the set of attempts that were shown with true labels. If
        every case is given the whole of one long history, the result is about that history, and the id is the case's
        input. The cases of a loop get no id, since each seed builds a memory of its own.
        """
        rows = [row for row in self.under("true") if row.k]
        if rows and (rows[0].k or 0) > MAX_MEMORY_SIZE and not self.info.memory:
            return {seed_and_trial(row): to_text(row.input) for row in rows}
        clusters: dict[SeedAndTrial, Hashable] = {}
        # Equal sets are stored as one object, which Python compares by identity and so much faster.
        distinct: dict[Hashable, Hashable] = {}
        for row in rows:
            if row.memory:
                attempts = frozenset(
                    (to_text(entry.input), to_text(entry.output), entry.reward) for entry in row.memory
                )
                clusters[seed_and_trial(row)] = distinct.setdefault(attempts, attempts)
        return clusters

    @cached_property
    def input_clusters(self) -> dict[SeedAndTrial, Hashable]:
        """Give each case a cluster id, which is equal for cases with the same input.

        This applies to runs on a user's real traffic, where an input that comes again is no new evidence. In other runs
        no case gets an id.
        """
        is_traffic = self.about.online or (self.info.memory and self.about.shared_sizes)
        if not is_traffic:
            return {}
        return {seed_and_trial(row): normalise_text(row.input) for row in self.rows}

    @property
    def lacks_token_counts(self) -> bool:
        """Return whether a service gave no token counts, so that it could have truncated prompts unnoticed."""
        model_info = self.info.model_info
        return (
            model_info.source == "real"
            and "openai" in model_info.software
            and not any(row.tokens_in for row in self.rows)
        )

    def under(self, *conditions: str) -> list[ResultRow]:
        """Return the rows of these conditions."""
        return [row for name in conditions for row in self.conditions.get(name, ())]

    def where(self, wanted: Callable[[ResultRow], object]) -> "Series":
        """Return a Series of the rows for which `wanted` is true."""
        return self._with_rows([row for row in self.rows if wanted(row)])

    def pairs(self, first: str = "true", second: str = "flipped") -> list[RowPair]:
        """Return the two calls of each case that was asked under both conditions."""
        seconds = {_case_key(row): row for row in self.under(second)}
        return [(row, other) for row in self.under(first) if (other := seconds.get(_case_key(row)))]

    def no_memory_pairs(self, whole: "Series", condition: str = "true") -> list[RowPair]:
        """Pair each call under `condition` with the call on the same case that had no memory.

        This Series must hold one place. With a fixed memory the no-memory calls are those at size 0, so they are looked
        up in the `whole` series.
        """
        has_fixed_memory = self.rows and self.rows[0].k
        if not has_fixed_memory:
            return self.pairs(condition, NO_MEMORY)
        no_memory = {seed_and_trial(row): row for row in whole.rows if row.k == 0 and row.status != "failed"}
        return [(row, other) for row in self.under(condition) if (other := no_memory.get(seed_and_trial(row)))]

    def answered(self) -> "Series":
        """Drop the calls that failed or have no grade. If a case's true or flipped call is dropped, both are."""
        graded = self.graded
        dropped: set[tuple[Hashable, str]] = set()
        for row in self.rows:
            if row.status == "failed" or (graded and row.score is None):
                conditions = TRUE_AND_FLIPPED if row.condition in TRUE_AND_FLIPPED else (row.condition,)
                dropped.update((_case_key(row), name) for name in conditions)
        if not dropped:
            return self
        return self.where(lambda row: (_case_key(row), row.condition) not in dropped)

    def places(self) -> dict[Place, "Series"]:
        """Split the calls by memory size, and those of the loop by range of trials."""
        by_place = group_rows(self.rows, lambda row: (row.experiment, row.k, row.block))
        return {Place(*place): self._with_rows(by_place[place]) for place in sorted(by_place)}

    def scopes(self) -> Iterator[tuple[str, "Series"]]:
        """Yield the calls of the "planned" seeds, of seeds added later ("supplement"), and of both ("pooled").

        The last two come only if seeds were added after the first run.
        """
        by_scope = group_rows(self.rows, lambda row: "planned" if row.planned else "supplement")
        for scope in sorted(by_scope):
            yield scope, self._with_rows(by_scope[scope])
        if len(by_scope) > 1:
            yield "pooled", self

    def cases_by_seed(self) -> Counter[int]:
        """Count each seed's cases at one memory size or in a loop. If true-flipped pairs exist, count only those."""
        rows = [true for true, _ in self.pairs()] or self.rows
        return Counter(seed for seed, _ in set(map(seed_and_trial, rows)))

    def main_size(self) -> int | None:
        """Return the memory size of the main result: 8 if that was run, and otherwise the nearest size."""
        return main_result_size(row.k for row in self.rows)

    def last_block(self) -> int | None:
        """Return the number of the range of trials on which the loop is judged, or None if there is no loop.

        This is the last range of the planned loop. If a longer loop was run later with at least as many seeds, it is
        the last range of that one.
        """
        seeds_in = Counter(number for number, _ in {(row.block, row.seed) for row in self.rows} if number)
        if not seeds_in:
            return None
        plan = self.info.plans.get(("loop", None))
        planned = min(final_block(self.about, plan.trials if plan else 1), max(seeds_in))
        candidates = [number for number in seeds_in if number >= planned]
        return max(candidates, key=lambda number: (seeds_in[number], number))

    def _with_rows(self, rows: Sequence[ResultRow]) -> "Series":
        return Series(rows, self.info, self.identity)


@gc_paused()
def each_series(table: pd.DataFrame) -> list[Series]:
    """Split a results table into its series, so that different models, settings or tasks are never averaged."""
    return [Series.of(rows) for rows in group_rows(as_rows(table), lambda row: row.series).values()]


def one_series(table: pd.DataFrame, table_name: str = "This table") -> Series:
    """Return the table's only series, or raise BadInput. `table_name` is how the error message refers to the table."""
    if table.empty:
        raise BadInput(f"{table_name} holds no results.")
    first, *others = each_series(table)
    if others:
        raise BadInput(
            f"{table_name} holds the results of {len(others) + 1} runs that differ in model, settings or data. Choose "
            f"one first by the column 'series', as in table[table.series == {first.identity['series']!r}]."
        )
    return first


def judged_places(series: Series, conditions: tuple[str, str] = TRUE_AND_FLIPPED) -> dict[Place, Series]:
    """Return the calls at each place that gets a verdict, starting with the places of the main results.

    These are the memory sizes at which both conditions were run, and the loop's last range of trials.
    """
    paired = Series([first for first, _ in series.pairs(*conditions)], series.info, series.identity)
    planned = paired.where(lambda row: row.planned)
    main_size = planned.main_size() or paired.main_size()
    last_block = planned.last_block() or paired.last_block()
    judged = [place for place in paired.places() if place.k or (last_block and place.block == last_block)]
    main_first = sorted(judged, key=lambda place: place.k not in (main_size, None))
    calls_at = series.places()
    return {place: calls_at[place] for place in main_first}


def main_result_calls(series: Series, conditions: tuple[str, str] = TRUE_AND_FLIPPED) -> Series | None:
    """Return the calls that the main result is based on, or None if no case was asked under both conditions."""
    for at_place in judged_places(series, conditions).values():
        for _, calls in at_place.scopes():
            return calls
    return None


def nearest_size(table: pd.DataFrame) -> int | None:
    """Return the memory size in this table that is nearest to 8, the size of the main result."""
    return main_result_size(map(int, table.k.dropna().unique()))


def model_settings(settings: str) -> str:
    """Return these JSON settings without those that only affect scoring, so that they identify the model."""
    return json.dumps({name: value for name, value in json.loads(settings).items() if name not in READOUT_SETTINGS})


def final_block(about: About, trials: int) -> int:
    """Return the number of the last range of trials in a loop of this length. With retries, each trial is a range."""
    return trials if about.retries else block_of(trials - 1, trials)


def seed_and_trial(row: ResultRow) -> SeedAndTrial:
    """Return the key by which calls on the same case are matched, within one memory size or within the loop."""
    return row.seed, row.trial


def group_rows(rows: Iterable[ResultRow], key: Callable[[ResultRow], Key]) -> dict[Key, list[ResultRow]]:
    """Group the rows by `key`, and keep their order."""
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return dict(groups)


def _case_key(row: ResultRow) -> tuple[int | None, int, int]:
    return row.k, row.seed, row.trial

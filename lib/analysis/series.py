"""The rows of one series, and the ways to cut them."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import pandas as pd

from ..conditions import NO_MEMORY, PAIR
from ..errors import BadInput
from ..memory.words import folded
from ..plain import gc_paused, text
from ..schema.designs import MAX_SIZE, block, nearest
from ..schema.rows import SETUP, Info, Row, as_rows, as_table
from ..task import About

IDENTITY = ("series", *SETUP, "settings", "format")
READOUT_SETTINGS = ("spellings",)
Key = TypeVar("Key", bound=Hashable)


class Place(NamedTuple):
    """One memory size of the fixed experiment, or one block of the loop."""

    experiment: str
    k: int | None
    block: int | None


@dataclass(frozen=True, eq=False)
class Series:
    """Some or all of the rows of one series, in the order of their seeds and trials."""

    rows: Sequence[Row]
    info: Info
    identity: dict[str, Any]

    @classmethod
    def of(cls, rows: Sequence[Row]) -> "Series":
        info = rows[-1].info
        # By slot, since the same results may have been concatenated twice.
        standing = {(row.k is None, row.k or 0, row.seed, row.trial, row.condition): row for row in rows}
        ordered = [standing[slot] for slot in sorted(standing)]
        if info.stop_early:  # its interval holds at every moment, so seeds added later need no scope of their own
            ordered = [row if row.planned else row._replace(planned=True) for row in ordered]
        return cls(ordered, info, {name: getattr(rows[0], name) for name in IDENTITY})

    @property
    def about(self) -> About:
        return self.info.about

    @property
    def graded(self) -> bool:
        return self.about.measure == "accuracy"

    @property
    def sampled(self) -> bool:
        """Whether each call is scored by one answer, and not by the chance of the right one."""
        return bool(self.identity["readout"] != "exact") or self.info.votes or self.info.headers[-1].likeliest

    @property
    def table(self) -> pd.DataFrame:
        return as_table(self.rows)

    @cached_property
    def conditions(self) -> dict[str, list[Row]]:
        return grouped(self.rows, lambda row: row.condition)

    @cached_property
    def memories(self) -> dict[tuple[int, int], Hashable]:
        """At one size, by seed and trial: the memory that a question stands or falls with. A loop's is its own.

        That is the attempts picked under `true`. Where every case is handed all of one long history, it is the case.
        """
        rows = [row for row in self.under("true") if row.k]
        if rows and (rows[0].k or 0) > MAX_SIZE and not self.info.memory:
            return {(row.seed, row.trial): text(row.input) for row in rows}
        rows = [row for row in rows if row.memory]
        shown = [frozenset((text(e.input), text(e.output), e.reward) for e in row.memory) for row in rows]
        one_of = {attempts: attempts for attempts in shown}  # one object compares at once; two, entry by entry
        return {(row.seed, row.trial): one_of[attempts] for row, attempts in zip(rows, shown, strict=True)}

    @cached_property
    def repeats(self) -> dict[tuple[int, int], Hashable]:
        """By seed and trial, the question, where one that is asked again is no new evidence."""
        traffic = self.about.online or (self.info.memory and self.about.shared_sizes)
        return {(row.seed, row.trial): folded(row.input) for row in self.rows} if traffic else {}

    @property
    def uncounted(self) -> bool:
        """Did a service give no token counts? Then it may have cut prompts short unseen."""
        card = self.info.card
        return card.source == "real" and "openai" in card.software and not any(row.tokens_in for row in self.rows)

    def under(self, *conditions: str) -> list[Row]:
        return [row for name in conditions for row in self.conditions.get(name, ())]

    def where(self, wanted: Callable[[Row], object]) -> "Series":
        return self._only([row for row in self.rows if wanted(row)])

    def pairs(self, first: str = "true", second: str = "flipped") -> list[tuple[Row, Row]]:
        """The questions that were asked under both conditions."""
        seconds = {question(row): row for row in self.under(second)}
        return [(row, twin) for row in self.under(first) if (twin := seconds.get(question(row)))]

    def unaided(self, whole: "Series", condition: str = "true") -> list[tuple[Row, Row]]:
        """At one place of the `whole` series: each call, beside the same question with no memory."""
        if not (self.rows and self.rows[0].k):
            return self.pairs(condition, NO_MEMORY)
        twins = {(row.seed, row.trial): row for row in whole.rows if row.k == 0 and row.status != "failed"}
        return [(row, twin) for row in self.under(condition) if (twin := twins.get((row.seed, row.trial)))]

    def answered(self) -> "Series":
        """Without failed calls. One that failed under `true` or `flipped` takes its pair with it."""
        graded = self.graded
        lost = [row for row in self.rows if row.status == "failed" or (graded and row.score is None)]
        slots = {(question(row), name) for row in lost for name in (PAIR if row.condition in PAIR else [row.condition])}
        return self.where(lambda row: (question(row), row.condition) not in slots) if slots else self

    def places(self) -> dict[Place, "Series"]:
        at = grouped(self.rows, lambda row: (row.experiment, row.k, row.block))
        return {Place(*place): self._only(at[place]) for place in sorted(at)}

    def scopes(self) -> Iterator[tuple[str, "Series"]]:
        """The planned seeds; then, if any were added later, those, and both together."""
        parts = grouped(self.rows, lambda row: "planned" if row.planned else "supplement")
        for scope in sorted(parts):
            yield scope, self._only(parts[scope])
        if len(parts) > 1:
            yield "pooled", self

    def cases_by_seed(self) -> Counter[int]:
        """At one size, or in a loop: how many cases each seed has, under both `true` and `flipped` if those ran."""
        rows = [true for true, _ in self.pairs()] or self.rows
        return Counter(seed for seed, _ in {(row.seed, row.trial) for row in rows})

    def nearest_size(self) -> int | None:
        return nearest(row.k for row in self.rows)

    def last_block(self) -> int | None:
        """Where the planned loop ends. A longer loop run later moves that, once it has as many seeds."""
        seeds = Counter(number for number, _ in {(row.block, row.seed) for row in self.rows} if number)
        if not seeds:
            return None
        plan = self.info.plans.get(("loop", None))
        planned = min(final_block(self.about, plan.trials if plan else 1), max(seeds))
        return max((number for number in seeds if number >= planned), key=lambda number: (seeds[number], number))

    def _only(self, rows: Sequence[Row]) -> "Series":
        return Series(rows, self.info, self.identity)


@gc_paused()
def each_series(table: pd.DataFrame) -> list[Series]:
    """Results that differ in model, settings, source, design, readout, template or task are never pooled."""
    return [Series.of(rows) for rows in grouped(as_rows(table), lambda row: row.series).values()]


def one_series(table: pd.DataFrame, called: str = "This table") -> Series:
    if table.empty:
        raise BadInput(f"{called} holds no results.")
    first, *others = each_series(table)
    if others:
        raise BadInput(
            f"{called} holds {len(others) + 1} series, which differ in model, settings or data. Choose one first, as "
            f"in table[table.series == {first.identity['series']!r}]."
        )
    return first


def tested(series: Series, conditions: tuple[str, str] = PAIR) -> dict[Place, Series]:
    """The places that get a verdict, headlines first."""
    both = Series([true for true, _ in series.pairs(*conditions)], series.info, series.identity)
    planned = both.where(lambda row: row.planned)
    size, last = planned.nearest_size() or both.nearest_size(), planned.last_block() or both.last_block()
    wanted = [place for place in both.places() if place.k or (last and place.block == last)]
    places = series.places()
    return {place: places[place] for place in sorted(wanted, key=lambda place: place.k not in (size, None))}


def headline_calls(series: Series, conditions: tuple[str, str] = PAIR) -> Series | None:
    """Those of the planned seeds, at the first place that has both conditions."""
    return next((asked for place in tested(series, conditions).values() for _, asked in place.scopes()), None)


def nearest_size(table: pd.DataFrame) -> int | None:
    return nearest(map(int, table.k.dropna().unique()))


def of_the_model(settings: str) -> str:
    """The settings less those of the readout alone, which don't make it another model."""
    return json.dumps({name: value for name, value in json.loads(settings).items() if name not in READOUT_SETTINGS})


def final_block(about: About, trials: int) -> int:
    return trials if about.retries else block(trials - 1, trials)


def question(row: Row) -> tuple[int | None, int, int]:
    return row.k, row.seed, row.trial


def grouped(rows: Iterable[Row], key: Callable[[Row], Key]) -> dict[Key, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return dict(groups)

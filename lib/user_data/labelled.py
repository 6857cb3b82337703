"""A user's labelled table as a task."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import cycle, islice, product
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import pandas as pd

from ..errors import BadInput
from ..io.messages import say
from ..memory.words import folded
from ..plain import counted, digest, gc_paused
from ..schema.designs import HEADLINE_SIZE, Design
from ..table_files.reading import read_table
from ..task import About, Case, Entry, Task
from .cases import noted, spread
from .categories import category_notes, tidy_categories
from .dates import read_dates

MOST_CATEGORIES = 500
MOST_LISTED = 20
READING = ("categories", "hide_names", "sheet", "encoding")  # the options of `read_rows`
CATEGORIES_A_SEED = 4  # as the study has regions; a memory spread over all categories would teach nothing


class _Row(NamedTuple):
    text: str
    category: str
    place: int  # in the table


def read_cases(source: str | Path | pd.DataFrame, *columns: str | None, **reading: Any) -> tuple[About, list[Case]]:
    """Gives one case for each distinct text."""
    about, cases, _ = read_rows(source, *columns, **reading, distinct=True)
    return about, cases


@gc_paused()
def read_rows(
    source: str | Path | pd.DataFrame,
    input: str | None = None,
    answer: str | None = None,
    *,
    categories: Iterable[str] | None = None,
    hide_names: bool = False,
    sheet: str | None = None,
    encoding: str | None = None,
    time: str | None = None,
    distinct: bool = False,
) -> tuple[About, list[Case], pd.Series | None]:
    """Gives a case for each row, and their dates if the column `time` is named. The notes say which rows were used."""
    if input is None or answer is None:
        raise BadInput("A table needs input= and answer=: the names of its two columns.")
    if input.strip().casefold() == answer.strip().casefold():
        raise BadInput(f"The input and the answer are both the column {input!r}, which would give the answer away.")
    table = read_table(source, [input, answer, *([time] if time else [])], sheet=sheet, encoding=encoding)
    every = zip(table[input], tidy_categories(list(table[answer])), range(len(table)), strict=True)
    rows = [_Row(*row) for row in every if row[0] and row[1]]
    skipped = {"with no text or no category": len(table) - len(rows)}
    if categories is not None:
        rows = _of_categories(rows, categories)
    if not 2 <= (n := len({row.category for row in rows})) <= MOST_CATEGORIES:
        raise BadInput(
            f"The test needs 2 to {MOST_CATEGORIES} categories, but {answer!r} gives {n:,}. Check the column, or "
            f"choose categories. {' '.join(category_notes(list(table[answer])))}".strip()
        )
    if distinct:
        alike: dict[str, list[_Row]] = defaultdict(list)
        for row in rows:
            alike[folded(row.text)].append(row)
        agreed = [same for same in alike.values() if len({row.category for row in same}) == 1]
        skipped["that repeat another's text"] = sum(len(same) - 1 for same in agreed)
        skipped["whose text stands under two categories"] = len(rows) - sum(map(len, agreed))
        rows = list(map(min, agreed))
    rows, dates = sorted(rows), None  # so that the order of a file's rows decides nothing
    if time:
        by_place = {row.place: row for row in rows}
        dates = (
            read_dates(table[time]).reset_index(drop=True).iloc[sorted(by_place)].dropna().sort_values(kind="stable")
        )
        skipped["with no date"], rows = len(rows) - len(dates), [by_place[place] for place in dates.index]
    cases = [Case(row.text, row.category, group=row.category) for row in rows]
    origin = "a DataFrame" if isinstance(source, pd.DataFrame) else Path(source).name
    names = sorted({case.answer for case in cases})
    listed = ", ".join(names[:MOST_LISTED]) + " and others" * (len(names) > MOST_LISTED)
    notes = [
        f"Used {len(cases):,} of the {counted(len(table), 'row')} of {origin}, in {len(names)} categories: {listed}."
    ]
    for note in (*table.attrs["notes"], *category_notes(list(table[answer]))):
        notes.append(note)
        say(note)  # before any call is paid for
    notes += [f"Skipped {counted(n, 'row')} {why}." for why, n in skipped.items() if n]
    name = f"{answer} from {input}"
    if hide_names:
        cases, key = _with_hidden_names(cases)
        name, notes = f"{name}, names hidden", [*notes, key]
    choices = tuple(sorted({case.answer for case in cases}))
    return About(name, choices, notes=tuple(notes), nouns=("text", "category")), cases, dates


def _of_categories(rows: list[_Row], categories: Iterable[str]) -> list[_Row]:
    known = {" ".join(row.category.casefold().split()): row.category for row in rows}
    wanted = {" ".join(str(name).casefold().split()) for name in categories}
    if unknown := sorted(wanted - known.keys()):
        raise BadInput(f"There is no category {unknown[0]!r}. There are: {', '.join(sorted(known.values())[:30])}.")
    chosen = {known[name] for name in wanted}
    return [row for row in rows if row.category in chosen]


def attempts(cases: Sequence[Case], choices: Sequence[str], success_rate: float, rng: Random) -> list[Entry]:
    """Made-up past attempts at these rows. Random answers to many categories would hold no success."""
    if not 0 <= success_rate <= 1:
        raise BadInput(f"The success rate must be from 0 to 1, not {success_rate}.")
    k = len(cases)
    # Rounded at random, so that the rate holds on average and no memory is far from it.
    right = set(rng.sample(range(k), min(int(success_rate * k + rng.random()), k)))
    wrong = [rng.choice([name for name in choices if name != case.answer]) for case in cases]
    return [Entry(case, case.answer if i in right else wrong[i], int(i in right)) for i, case in enumerate(cases)]


def by_category(cases: list[Case], rng: Random, fewest: int) -> dict[str, list[Case]]:
    """Shuffled, and without the categories that have too few rows."""
    rows = defaultdict(list)
    for case in rng.sample(cases, len(cases)):
        rows[case.answer].append(case)
    return {name: kept for name, kept in rows.items() if len(kept) >= fewest}


def _with_hidden_names(cases: Sequence[Case]) -> tuple[list[Case], str]:
    """Nonsense words for category names, so that only the memory can tell which is which; and the key to them."""
    nonsense = ["".join(letters).title() for letters in product("bdfgkmnprstvz", "aeiou", "klmrv", ("ek", "ox", "up"))]
    names = sorted({case.answer for case in cases})
    code = dict(zip(names, Random("names").sample(nonsense, len(names)), strict=True))
    key = "; ".join(f"{hidden} is {name}" for name, hidden in code.items())
    return [Case(case.input, code[case.answer], group=case.group) for case in cases], f"Hidden names: {key}."


class _Decks:
    """Deals each category's rows without repeats, for as long as they last."""

    def __init__(self, rows: dict[str, list[Case]]) -> None:
        self.rows, self.dealt = rows, Counter[str]()

    def left(self, name: str) -> int:
        return len(self.rows[name]) - self.dealt[name]

    def deal(self, names: Sequence[str], n: int) -> list[Case]:
        hand = []
        for name in islice(cycle(names), n):
            hand.append(self.rows[name][self.dealt[name] % len(self.rows[name])])
            self.dealt[name] += 1
        return hand


class Labelled(Task):
    """Each seed takes a few categories: some of their rows to test, and others to make past attempts from."""

    hides_repeats = True

    @gc_paused()
    def __init__(self, about: About, cases: list[Case], design: Design, success_rate: float) -> None:
        attempts([], (), success_rate, Random())  # which checks the rate
        # Rows are dealt for the headline's size alone, so that running another changes nothing at that one.
        self.success_rate, size = success_rate, HEADLINE_SIZE
        rows = by_category(cases, Random("rows"), fewest=2)
        if len(rows) < 2:
            raise BadInput("At least two categories need two or more different texts: one to remember, one to test.")
        # A row is for testing or for memory, in every seed.
        share = 0.5 if design.stop_early else design.orders / (design.orders + size)
        cuts = {name: min(max(round(share * len(kept)), 1), len(kept) - 1) for name, kept in rows.items()}
        tests = _Decks({name: kept[: cuts[name]] for name, kept in rows.items()})
        pasts = _Decks({name: kept[cuts[name] :] for name, kept in rows.items()})
        self._pasts = [case for kept in pasts.rows.values() for case in kept]
        self._fixed, fixed = _deal(design.seeds, [(tests, design.orders), (pasts, size)])
        self._loops, loops = _deal(design.loop_seeds, [(_Decks(rows), design.trials)])
        dealt_by = [[(case.input, case.answer) for case in cases], design.orders, size, design.trials, success_rate]
        self.about = replace(about, fingerprint=digest(dealt_by, 12), independent={"fixed": fixed, "loop": loops})
        if design.seeds:
            self.about = noted(
                self.about, f"Fixed memories were made from held-apart rows, {success_rate:.0%} of them right."
            )

    def questions(self, seed: int, n: int) -> list[Case]:
        return self._fixed[seed][0][:n]

    def history(self, seed: int, k: int) -> list[Entry]:
        rng, rows = Random(f"mem-{seed}-{k}"), self._fixed[seed][1]
        if k > len(rows):  # further rows of the seed's categories, which other seeds may show too
            names, dealt = {row.group for row in rows}, set(map(id, rows))
            others = [row for row in self._pasts if row.group in names and id(row) not in dealt]
            rows = [*rows, *rng.sample(others, min(len(others), k - len(rows)))]
        return self._attempts(rng.sample(list(islice(cycle(rows), k)), k), rng)

    def unrelated(self, seed: int, k: int, cases: list[Case]) -> list[list[Entry]]:
        rng = Random(f"unrelated-{seed}-{k}")
        others = ([past for past in self._pasts if past.group != case.group] for case in cases)
        return [self._attempts(list(islice(cycle(rng.sample(rows, min(k, len(rows)))), k)), rng) for rows in others]

    def _attempts(self, cases: list[Case], rng: Random) -> list[Entry]:
        return attempts(cases, self.about.choices, self.success_rate, rng)

    def sequence(self, seed: int, n: int) -> list[Case]:
        (cases,) = self._loops[seed]
        return Random(f"online-{seed}").sample(cases, len(cases))[:n]

    def sample(self, n: int) -> list[Case]:
        return spread(self._pasts, n)


def _deal(seeds: Sequence[int], wants: list[tuple[_Decks, int]]) -> tuple[dict[int, list[list[Case]]], int]:
    """Each seed's hands, and how many seeds were dealt before any row came up twice."""
    hands: dict[int, list[list[Case]]] = {}
    independent = 0
    everything = sorted(wants[0][0].rows)
    for seed in seeds:
        rng, few = Random(f"categories-{seed}"), min(CATEGORIES_A_SEED, len(everything))
        for n in range(few, 1, -1):  # fewer categories a seed, before any row is used again
            stocked = [name for name in everything if all(decks.left(name) >= -(-k // n) for decks, k in wants)]
            if len(stocked) >= n:
                names = rng.sample(stocked, n)
                independent += independent == len(hands)
                break
        else:
            names = rng.sample(everything, few)
        hands[seed] = [decks.deal(names, k) for decks, k in wants]
    return hands, independent

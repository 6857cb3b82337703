"""This module reads a user's table of texts and their right categories, and holds the task that tests a model on it.

Such a table has no past attempts, so they are made up from rows that are never tested.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import cycle, islice, product
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import pandas as pd

from ..conversions import digest, format_count, gc_paused
from ..errors import BadInput
from ..io.messages import print_message
from ..memory.words import normalise_text
from ..schema.designs import MAIN_RESULT_SIZE, Design
from ..table_files.reading import read_table
from ..task import About, Case, Entry, Task
from .allocation import Demand, RowPool, assign_rows, sample_distinct
from .cases import add_notes
from .categories import category_notes, tidy_categories
from .dates import read_dates

MAX_CATEGORIES = 500
MAX_LISTED_CATEGORIES = 20  # categories that a note names
READING_OPTIONS = ("categories", "hide_names", "sheet", "encoding")  # the options that callers pass on to `read_rows`


class _LabelledRow(NamedTuple):
    text: str
    category: str
    position: int  # in the table


def read_cases(source: str | Path | pd.DataFrame, *columns: str | None, **reading: Any) -> tuple[About, list[Case]]:
    """Read a table as `read_rows` does, but with one case for each distinct text."""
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
    """Return a description of the table, a case for each usable row, and the cases' dates if `time` names a column.

    `input` and `answer` name the columns of the texts and the right categories. `categories` keeps only some of those,
    and `hide_names` replaces their names by nonsense words. `distinct` keeps one row for each text, and none if its
    rows disagree on the category. The description's notes say which rows were used.
    """
    if input is None or answer is None:
        raise BadInput("A table needs input= and answer=, the names of its column of texts and of right answers.")
    if input.strip().casefold() == answer.strip().casefold():
        raise BadInput(
            f"The input and the answer are both the column {input!r}, which would give the answer away. Name two "
            "different columns."
        )
    columns = [input, answer, time] if time else [input, answer]
    table = read_table(source, columns, sheet=sheet, encoding=encoding)
    category_cells = list(table[answer])
    numbered = enumerate(zip(table[input], tidy_categories(category_cells), strict=True))
    rows = [_LabelledRow(text, category, position) for position, (text, category) in numbered if text and category]
    skipped = {"with no text or no category": len(table) - len(rows)}  # the number of rows, by the reason
    if categories is not None:
        rows = _keep_categories(rows, categories)
    _check_category_count(rows, answer, category_cells)
    if distinct:
        rows, skipped_duplicates = _drop_duplicates(rows)
        skipped |= skipped_duplicates

    dates = None
    if time:
        dated_rows, dates = _sort_by_date(rows, table[time])
        skipped["with no date"] = len(rows) - len(dated_rows)
        rows = dated_rows
    else:
        rows = sorted(rows)  # so that the order of the file's rows has no effect on the result
    cases = [Case(row.text, row.category, group=row.category) for row in rows]

    warnings = [*table.attrs["notes"], *category_notes(category_cells)]
    for warning in warnings:
        print_message(warning)  # the user should see these before any call is paid for
    notes = [_note_on_rows_used(cases, len(table), source), *warnings]
    notes += [f"Skipped {format_count(count, 'row')} {reason}." for reason, count in skipped.items() if count]
    name = f"{answer} from {input}"
    if hide_names:
        cases, note = _hide_category_names(cases)
        name += ", names hidden"
        notes.append(note)
    return About(name, tuple(_category_names(cases)), notes=tuple(notes), nouns=("text", "category")), cases, dates


def _category_names(cases: Sequence[Case]) -> list[str]:
    return sorted({case.answer for case in cases})


def _keep_categories(rows: list[_LabelledRow], wanted: Iterable[str]) -> list[_LabelledRow]:
    """Keep the rows of the wanted categories, whose names may differ from the table's in letter case and spacing."""

    def key(name: object) -> str:
        return " ".join(str(name).casefold().split())

    known = {key(row.category): row.category for row in rows}
    wanted_keys = set(map(key, wanted))
    if unknown := wanted_keys - known.keys():
        available = ", ".join(sorted(known.values())[:30])
        raise BadInput(f"The table has no category {min(unknown)!r}. Choose from: {available}.")
    chosen = {known[each] for each in wanted_keys}
    return [row for row in rows if row.category in chosen]


def _check_category_count(rows: list[_LabelledRow], column: str, cells: list[str]) -> None:
    count = len({row.category for row in rows})
    if not 2 <= count <= MAX_CATEGORIES:
        problem = (
            f"The test needs 2 to {MAX_CATEGORIES} categories, but the column {column!r} has {count:,}. Check that it "
            "is the right column, or choose which categories to use."
        )
        raise BadInput(" ".join([problem, *category_notes(cells)]))


def _drop_duplicates(rows: list[_LabelledRow]) -> tuple[list[_LabelledRow], dict[str, int]]:
    """Keep one row for each text, and none for a text with conflicting categories. Also count the others, by reason."""
    by_text: dict[str, list[_LabelledRow]] = defaultdict(list)
    for row in rows:
        by_text[normalise_text(row.text)].append(row)
    consistent = [copies for copies in by_text.values() if len({row.category for row in copies}) == 1]
    skipped = {
        "with the same text as another row": sum(len(copies) - 1 for copies in consistent),
        "whose text appears with more than one category": len(rows) - sum(map(len, consistent)),
    }
    return [min(copies) for copies in consistent], skipped


def _sort_by_date(rows: list[_LabelledRow], date_cells: pd.Series) -> tuple[list[_LabelledRow], pd.Series]:
    """Return the rows that have a date, in time order, and their dates. Rows with equal dates keep the file's order."""
    by_position = {row.position: row for row in rows}
    all_dates = read_dates(date_cells).reset_index(drop=True)
    dates = all_dates.iloc[sorted(by_position)].dropna().sort_values(kind="stable")
    return [by_position[position] for position in dates.index], dates


def _note_on_rows_used(cases: Sequence[Case], total: int, source: str | Path | pd.DataFrame) -> str:
    origin = "a DataFrame" if isinstance(source, pd.DataFrame) else Path(source).name
    names = _category_names(cases)
    listed = ", ".join(names[:MAX_LISTED_CATEGORIES])
    if len(names) > MAX_LISTED_CATEGORIES:
        listed += " and others"
    return f"Used {len(cases):,} of the {format_count(total, 'row')} of {origin}, in {len(names)} categories: {listed}."


def _hide_category_names(cases: Sequence[Case]) -> tuple[list[Case], str]:
    """Replace category names by nonsense words, which only the memory can explain. Also return a note with the key."""
    nonsense = ["".join(letters).title() for letters in product("bdfgkmnprstvz", "aeiou", "klmrv", ("ek", "ox", "up"))]
    names = _category_names(cases)
    hidden = dict(zip(names, Random("names").sample(nonsense, len(names)), strict=True))
    key = "; ".join(f"{word} is {name}" for name, word in hidden.items())
    renamed = [Case(case.input, hidden[case.answer], group=case.group) for case in cases]
    return renamed, f"The category names were replaced by nonsense words: {key}."


def make_up_attempts(cases: Sequence[Case], choices: Sequence[str], success_rate: float, rng: Random) -> list[Entry]:
    """Make up a past attempt at each case, of which a share of `success_rate` are right.

    The rate is set because random answers to many categories would contain hardly any success.
    """
    _check_success_rate(success_rate)
    # Rounding at random makes the rate hold on average, while no single memory is far from it.
    success_count = min(int(success_rate * len(cases) + rng.random()), len(cases))
    successes = set(rng.sample(range(len(cases)), success_count))
    wrong_answers = [rng.choice([name for name in choices if name != case.answer]) for case in cases]
    return [
        Entry(case, case.answer, 1) if i in successes else Entry(case, wrong_answers[i], 0)
        for i, case in enumerate(cases)
    ]


def _check_success_rate(success_rate: float) -> None:
    if not 0 <= success_rate <= 1:
        raise BadInput(f"The success rate must be a share from 0 to 1, not {success_rate}.")


def group_by_category(cases: list[Case], rng: Random, min_cases: int) -> dict[str, list[Case]]:
    """Group the cases by category, in random order, and drop the categories with fewer than `min_cases` cases."""
    groups = defaultdict(list)
    for case in rng.sample(cases, len(cases)):
        groups[case.answer].append(case)
    return {category: group for category, group in groups.items() if len(group) >= min_cases}


class LabelledTableTask(Task):
    """In this task a model sorts the texts of a user's table into categories.

    Each seed takes a few categories. Some of their rows are tested, and others become its past attempts. With a fixed
    memory, a row that is tested in one seed is never remembered in any.
    """

    excludes_tested_case = True

    @gc_paused()
    def __init__(self, about: About, cases: list[Case], design: Design, success_rate: float) -> None:
        _check_success_rate(success_rate)
        self.success_rate = success_rate
        rows = group_by_category(cases, Random("rows"), min_cases=2)
        if len(rows) < 2:
            raise BadInput(
                "The table has too few rows. At least two categories need two or more different texts each: one to "
                "remember, and one to test."
            )
        # Rows are assigned for the main memory size alone, so that adding another size leaves its result unchanged.
        size = MAIN_RESULT_SIZE
        # The rows are split in proportion to what a seed needs: `orders` cases to test, and `size` to remember.
        test_share = 0.5 if design.stop_early else design.orders / (design.orders + size)
        test_pool, memory_pool = _split_into_pools(rows, test_share)
        self._memory_rows = [case for category_rows in memory_pool.rows.values() for case in category_rows]
        self._fixed = assign_rows(design.seeds, [Demand(test_pool, design.orders), Demand(memory_pool, size)])
        self._loops = assign_rows(design.loop_seeds, [Demand(RowPool(rows), design.trials)])

        data = [(case.input, case.answer) for case in cases]
        self.about = replace(
            about,
            fingerprint=digest([data, design.orders, size, design.trials, success_rate], 12),
            independent_seeds={"fixed": self._fixed.independent_seeds, "loop": self._loops.independent_seeds},
        )
        if design.seeds:
            note = (
                "The past attempts in the fixed memories were generated from rows that are never tested, and "
                f"{success_rate:.0%} of them were given the right answer."
            )
            self.about = add_notes(self.about, note)

    def questions(self, seed: int, n: int) -> list[Case]:
        """Return the first n rows that this seed tests with a fixed memory."""
        tested, _ = self._fixed.by_seed[seed]
        return tested[:n]

    def history(self, seed: int, k: int) -> list[Entry]:
        """Return k made-up attempts at rows of this seed's categories."""
        rng = Random(f"mem-{seed}-{k}")
        _, rows = self._fixed.by_seed[seed]
        if k > len(rows):
            # A larger memory borrows further rows of the same categories, which other seeds may show too.
            categories, already_used = {row.group for row in rows}, set(map(id, rows))
            others = [row for row in self._memory_rows if row.group in categories and id(row) not in already_used]
            rows = [*rows, *rng.sample(others, min(len(others), k - len(rows)))]
        return self._make_attempts(rng.sample(_repeat_to_length(rows, k), k), rng)

    def unrelated_histories(self, seed: int, k: int, cases: list[Case]) -> list[list[Entry]]:
        """For each case, return k made-up attempts at rows of other categories."""
        rng = Random(f"unrelated-{seed}-{k}")
        memories = []
        for case in cases:
            others = [row for row in self._memory_rows if row.group != case.group]
            rows = rng.sample(others, min(k, len(others)))
            memories.append(self._make_attempts(_repeat_to_length(rows, k), rng))
        return memories

    def sequence(self, seed: int, n: int) -> list[Case]:
        """Return the first n rows of this seed's loop, in order."""
        (cases,) = self._loops.by_seed[seed]
        return Random(f"online-{seed}").sample(cases, len(cases))[:n]

    def sample(self, n: int) -> list[Case]:
        """Return up to n different rows, from those that a fixed memory never tests."""
        return sample_distinct(self._memory_rows, n)

    def _make_attempts(self, cases: list[Case], rng: Random) -> list[Entry]:
        return make_up_attempts(cases, self.about.choices, self.success_rate, rng)


def _split_into_pools(rows: dict[str, list[Case]], test_share: float) -> tuple[RowPool, RowPool]:
    """Split each category into rows to test and rows to remember, with at least one of each."""
    to_test, to_remember = {}, {}
    for category, cases in rows.items():
        cut = min(max(round(test_share * len(cases)), 1), len(cases) - 1)
        to_test[category], to_remember[category] = cases[:cut], cases[cut:]
    return RowPool(to_test), RowPool(to_remember)


def _repeat_to_length(rows: list[Case], length: int) -> list[Case]:
    return list(islice(cycle(rows), length))

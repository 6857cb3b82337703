"""These functions write the titles of rows and panels, and the sentences that several captions share.

People paste captions into papers, so each caption explains its own terms.
"""

import pandas as pd

from ...conditions import NO_MEMORY, TRUE_AND_FLIPPED
from ...conversions import format_count
from ...task import About
from ..names import (
    Name,
    Names,
    join_with_and,
    run_labels,
    sampling_unit_name,
    series_names,
    sort_conditions,
    task_by_series,
)
from ..terms import condition_term, is_user_defined
from .canvas import Title
from .numbers import INTERVALS

# A caption must share a page with its figure, so it doesn't define the conditions whose names say what they are.
_SELF_EXPLANATORY = ("none", "zeroed", "success_only", "success_filtered")
_LABELS = "Each past attempt in the memory is labelled with its reward."
FLIP = f"{_LABELS} Flipping the labels shows successes as failures, and failures as successes."
_SOURCE_SENTENCES = {
    "simulated": "A simulated agent follows a fixed rule, with no language model.",
    "imported": "Published replies are those of the original study, which used a different prompt.",
    "published": "Published figures are quoted from the original study, which used a different prompt.",
}


def series_titles(
    numbers: pd.DataFrame, table: pd.DataFrame, names: Names, cases_noun: str = "cases"
) -> dict[str, Title]:
    """Return a title for each series in `numbers`: its model, above its source and its number of seeds and cases."""
    name_of = series_names(numbers, names) | series_names(table, names)  # published figures are only in `numbers`
    about_of = task_by_series(table)
    return {
        str(series): _series_title(name_of[str(series)], about_of.get(str(series)), rows, cases_noun)
        for series, rows in numbers.groupby("series", sort=False)
    }


def _series_title(name: Name, about: About | None, numbers: pd.DataFrame, cases_noun: str) -> Title:
    rows = numbers.reindex(columns=["k", "seeds", "n", "added", "invalid"]).astype(float)
    # In a run that was stopped, some seeds may have only their calls with no memory. They are counted separately.
    seeds_with_no_memory = rows.seeds[rows.k == 0].max()
    if (rows.k != 0).any():
        rows = rows[rows.k != 0]

    noun = "case" if all(sampling_unit_name(about, k) == "case" for k in rows.k) else "seed"
    nouns = noun if rows.seeds.max() == 1 else f"{noun}s"
    detail = f"{name.kind}; {format_range(rows.seeds)} {nouns}"
    if rows.added.max() > 0:
        detail += f" ({rows.added.max():.0f} added later)"
    if (rows.n > rows.seeds).any():
        detail += f", {format_range(rows.n)} {cases_noun}"
    if seeds_with_no_memory > rows.seeds.max():
        detail += f"; {seeds_with_no_memory:.0f} {noun}s with no memory"
    return Title(name.model, detail, invalid=bool(rows.invalid.any()))


def format_range(counts: pd.Series) -> str:
    """Return "6" if all the counts are 6, or else their range, such as "4–6"."""
    low, high = int(counts.min()), int(counts.max())
    return f"{low:,}" if low == high else f"{low:,}–{high:,}"


def format_trials(row: pd.Series) -> str:
    """Return the trials of the agent loop that a row of metrics covers, such as "trials 19 to 24"."""
    if row.first_trial == row.last_trial:
        return f"trial {row.first_trial:,}"
    return f"trials {row.first_trial:,} to {row.last_trial:,}"


def memory_of(k: int | None) -> str:
    """Return a phrase such as "a memory of 8 past attempts"."""
    return f"a memory of {format_count(k, 'past attempt')}" if k else "no memory"


def _condition_in_caption(condition: str) -> str:
    name, meaning = condition_term(condition)
    return name if condition in _SELF_EXPLANATORY else f"{name} ({meaning})"


def describe_conditions(numbers: pd.DataFrame) -> str:
    """Return sentences that explain reward labels, and each condition in `numbers`."""
    conditions = [name for name in sort_conditions(numbers.condition.dropna()) if name != NO_MEMORY]
    if not conditions:
        return ""
    built_in = [name for name in conditions if not is_user_defined(name)]
    if set(TRUE_AND_FLIPPED) <= set(conditions):
        sentences = [FLIP]
        opening = "We also show"
        unexplained = [name for name in built_in if name not in TRUE_AND_FLIPPED]
    else:
        sentences = [_LABELS]
        opening = "We show"
        unexplained = built_in
    if unexplained:
        sentences.append(f"{opening} {join_with_and(map(_condition_in_caption, unexplained))}.")
    if len(built_in) < len(conditions):
        sentences.append("Any other condition is one that we defined.")
    return " ".join(sentences)


def describe_sources(numbers: pd.DataFrame) -> str:
    """Return a sentence on each kind of result in `numbers` that isn't our own run of a real model."""
    sources = set(numbers.source)
    return " ".join(sentence for source, sentence in _SOURCE_SENTENCES.items() if source in sources)


def describe_intervals(interval: str, drawn_as: str = "Bars") -> str:
    """Return the sentence that says which intervals are drawn."""
    return f"{drawn_as} show {INTERVALS[interval]}."


def describe_missing(table: pd.DataFrame, numbers: pd.DataFrame, names: Names) -> str:
    """Return a sentence that names the series of `table` that aren't in `numbers`, or "" if all of them are."""
    drawn = set(numbers.series)
    missing = [label for series, label in run_labels(table, names).items() if series not in drawn]
    return f"No results here for {join_with_and(missing)}." if missing else ""

"""These functions select the numbers that a figure shows, from the report's metrics and the published figures.

Figures never compute an estimate of their own, so they always agree with the report.
"""

from collections.abc import Collection, Iterable, Sequence

import pandas as pd

from ...analysis.metrics import MINUS_TRUE, metrics_table
from ...analysis.series import Series, each_series
from ...analysis.verdicts import judgements
from ...conditions import NO_MEMORY
from ...errors import BadInput
from ..tables import choose_interval, keep_pooled_rows
from ..terms import is_user_defined

# The values that `interval=` takes, and what a caption calls each.
INTERVALS = {"calibrated": "95% intervals", "bootstrap": "95% bootstrap intervals over seeds"}
ESTIMATE_COLUMNS = ["value", "low", "high"]

_WHOLE_NUMBER_COLUMNS = ("k", "block", "seed", "n", "added")
_COLUMN_TYPES = dict.fromkeys(_WHOLE_NUMBER_COLUMNS, "Int64") | dict.fromkeys(ESTIMATE_COLUMNS, "float")


def calls_at_sizes(table: pd.DataFrame, *sizes: int | None) -> pd.DataFrame:
    """Return the calls at these memory sizes, and those with no memory. A size of None stands for the agent loop."""
    wanted = table.k.isin([0, *(size for size in sizes if size is not None)])
    if None in sizes:
        wanted |= table.k.isna()
    return table[wanted]


def metrics_by_scope(all_series: Iterable[Series], metrics: Sequence[str], interval: str) -> pd.DataFrame:
    """Return the report's rows for these metrics, with the chosen interval as `low` and `high`.

    Where seeds were added after the first run, there is a row for the first seeds, the added ones, and all together.
    """
    if interval not in INTERVALS:
        raise BadInput(f"interval must be {' or '.join(INTERVALS)}, not {interval!r}.")
    return choose_interval(interval, metrics_table(all_series, metrics, bootstrap=interval == "bootstrap"))


def metrics_on_all_seeds(table: pd.DataFrame, metrics: Sequence[str], interval: str) -> pd.DataFrame:
    """Return these metrics on all seeds together. The column `added` counts the seeds added after the first run."""
    all_series = each_series(table)
    rows = metrics_by_scope(all_series, metrics, interval)
    rows["added"] = rows.seeds.where(rows.scope == "supplement", 0)
    rows["added"] = rows.groupby(["series", "metric", "condition", "k", "block"], dropna=False).added.transform("max")
    return mark_invalid(keep_pooled_rows(rows), all_series)


def mark_invalid(numbers: pd.DataFrame, all_series: Iterable[Series], ignoring: Collection[str] = ()) -> pd.DataFrame:
    """Add the column `invalid`, which is true for a series that has an invalid verdict.

    A verdict doesn't count if the check that it failed is one of those named in `ignoring`.
    """
    invalid = set()
    for series in all_series:
        for judgement in judgements(series):
            ignored = judgement.flaw is not None and judgement.flaw.kind in ignoring
            if judgement.verdict == "invalid" and not ignored:
                invalid.add(series.identity["series"])
    return numbers.assign(invalid=numbers.series.isin(invalid))


def custom_condition_differences(numbers: pd.DataFrame, conditions: Iterable[str] | None) -> pd.DataFrame:
    """Return the rows that compare a user-defined condition with true labels, if both are among `conditions`."""
    differences = numbers[numbers.metric == MINUS_TRUE]
    chosen = {"true", *differences.condition} if conditions is None else set(conditions)
    if "true" not in chosen:
        return differences.head(0)
    return differences[differences.condition.isin([name for name in chosen if is_user_defined(name)])]


def published_rows(published: pd.DataFrame | None, query: str) -> pd.DataFrame:
    """Return the original study's figures that match the query, with the columns that our own metrics have."""
    if published is None:
        return pd.DataFrame()
    rows = published.query(query)
    series = rows.model + " " + rows.seed_range
    return rows.drop(columns="seed_range").assign(series=series, source="published", scope="planned", invalid=False)


def concat_rows(*tables: pd.DataFrame) -> pd.DataFrame:
    """Concatenate the tables. A column of whole numbers stays whole even if some of the tables lack it."""
    columns = list(dict.fromkeys(column for table in tables for column in table))
    numbers = pd.DataFrame([row for table in tables for row in table.to_dict("records")], columns=columns)
    return numbers.astype({column: dtype for column, dtype in _COLUMN_TYPES.items() if column in numbers})


def select_conditions(numbers: pd.DataFrame, conditions: Iterable[str] | None) -> pd.DataFrame:
    """Keep the rows of these conditions, those with no memory, and those that belong to no condition.

    The rows at k = 0 are saved under the condition `none`, and are renamed to `no_memory` here.
    """
    without_memory = numbers.k.isin([0]) & numbers.condition.notna()
    rows = numbers.assign(condition=numbers.condition.mask(without_memory, NO_MEMORY))
    if conditions is None:
        return rows
    return rows[rows.condition.isna() | rows.condition.isin([*conditions, NO_MEMORY])]

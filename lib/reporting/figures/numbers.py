"""The numbers behind the figures: the report's own, and the published ones to lay beside them."""

from collections.abc import Collection, Iterable, Sequence

import pandas as pd

from ...analysis.metrics import MINUS_TRUE, metrics_of
from ...analysis.series import Series, each_series
from ...analysis.verdicts import judgements
from ...conditions import NO_MEMORY
from ...errors import BadInput
from ..names import Names, abouts, labels, listed, series_names, unit
from ..tables import on_all_seeds, under
from ..terms import is_own
from .canvas import Title

INTERVALS = {"calibrated": "95% intervals", "bootstrap": "95% seed-bootstrap intervals"}
_KINDS = dict.fromkeys(("k", "block", "seed", "n", "added"), "Int64") | dict.fromkeys(("value", "low", "high"), "float")


def at_sizes(table: pd.DataFrame, *sizes: int | None) -> pd.DataFrame:
    """Keeps the calls at these sizes, of which None is the loop, and those at k = 0, which each is held against."""
    return table[table.k.isin([0, *filter(None, sizes)]) | (table.k.isna() & (None in sizes))]


def by_scope(every: Iterable[Series], names: Sequence[str], interval: str) -> pd.DataFrame:
    """Gives these rows of the report's metrics, with that interval."""
    if interval not in INTERVALS:
        raise BadInput(f"The interval must be {' or '.join(INTERVALS)}, not {interval!r}.")
    return under(interval, metrics_of(every, names, bootstrap=interval == "bootstrap"))


def measured(table: pd.DataFrame, names: Sequence[str], interval: str) -> pd.DataFrame:
    """Gives these metrics on all seeds. They are pooled where some were added, and `added` says how many."""
    every = each_series(table)
    rows = by_scope(every, names, interval)
    rows["added"] = rows.seeds.where(rows.scope == "supplement", 0)
    rows["added"] = rows.groupby(["series", "metric", "condition", "k", "block"], dropna=False).added.transform("max")
    return marked(on_all_seeds(rows), every)


def marked(numbers: pd.DataFrame, every: Iterable[Series], but_for: Collection[str] = ()) -> pd.DataFrame:
    """Adds `invalid`, which says whether any verdict on these calls of the series is, `but_for` some kinds of flaw."""
    invalid = {
        series.identity["series"]
        for series in every
        for judgement in judgements(series)
        if judgement.verdict == "invalid" and not (judgement.flaw and judgement.flaw.kind in but_for)
    }
    return numbers.assign(invalid=numbers.series.isin(invalid))


def of_own_conditions(numbers: pd.DataFrame, conditions: Iterable[str] | None) -> pd.DataFrame:
    """Keeps the differences from true labels of those chosen conditions that the experimenter wrote."""
    rows = numbers[numbers.metric == MINUS_TRUE]
    chosen = {"true", *rows.condition} if conditions is None else set(conditions)
    return rows[rows.condition.isin([name for name in chosen if is_own(name) and "true" in chosen])]


def as_published(published: pd.DataFrame | None, query: str) -> pd.DataFrame:
    if published is None:
        return pd.DataFrame()
    rows = published.query(query)
    series = rows.model + " " + rows.seed_range
    return rows.drop(columns="seed_range").assign(series=series, source="published", scope="planned", invalid=False)


def joined(*parts: pd.DataFrame) -> pd.DataFrame:
    """Joins the parts' rows, with whole numbers still whole where only some parts have them."""
    columns = list(dict.fromkeys(column for part in parts for column in part))
    numbers = pd.DataFrame([row for part in parts for row in part.to_dict("records")], columns=columns)
    return numbers.astype({column: kind for column, kind in _KINDS.items() if column in numbers})


def with_no_memory(numbers: pd.DataFrame, conditions: Iterable[str] | None = None) -> pd.DataFrame:
    """Gives no memory a name of its own, and keeps only these of the other conditions."""
    rows = numbers.assign(condition=numbers.condition.mask(numbers.k.isin([0]) & numbers.condition.notna(), NO_MEMORY))
    return rows if conditions is None else rows[rows.condition.isna() | rows.condition.isin([*conditions, NO_MEMORY])]


def titles(numbers: pd.DataFrame, table: pd.DataFrame, names: Names) -> dict[str, Title]:
    """Titles each series with its model, and a line with its source and its number of seeds and cases."""
    named, about, titled = series_names(numbers, names) | series_names(table, names), abouts(table), {}
    for series, own in numbers.groupby("series", sort=False):
        rows = own.reindex(columns=["k", "seeds", "n", "added", "invalid"]).astype(float)
        # A stopped run may have got no further on a seed than its calls with no memory.
        unaided = rows.seeds[rows.k == 0].max()
        rows = rows[rows.k != 0] if (rows.k != 0).any() else rows
        over = "case" if all(unit(about.get(str(series)), k) == "case" for k in rows.k) else "seed"
        units = over if rows.seeds.max() == 1 else f"{over}s"
        detail = f"{named[str(series)].kind}; {span(rows.seeds)} {units}"
        if rows.added.max() > 0:
            detail += f" ({rows.added.max():.0f} added later)"
        if (rows.n > rows.seeds).any():
            detail += f", {span(rows.n)} cases"
        if unaided > rows.seeds.max():
            detail += f"; {unaided:.0f} {over}s with no memory"
        titled[str(series)] = Title(named[str(series)].model, detail, bool(rows.invalid.any()))
    return titled


def absent(table: pd.DataFrame, drawn: pd.DataFrame, names: Names) -> str:
    """Names the series of the table that aren't drawn, if there are any."""
    missing = [label for series, label in labels(table, names).items() if series not in set(drawn.series)]
    return f"No results here for {listed(missing)}." if missing else ""


def span(counts: pd.Series) -> str:
    low, high = int(counts.min()), int(counts.max())
    return f"{low:,}" if low == high else f"{low:,}–{high:,}"

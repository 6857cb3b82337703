"""The numbers behind the figures: the report's own, and the published ones to lay beside them."""

from collections.abc import Iterable, Sequence

import pandas as pd

from ...analysis.metrics import metrics_of
from ...analysis.series import each_series
from ...analysis.verdicts import judgements
from ...conditions import NO_MEMORY
from ...errors import BadInput
from ..names import Names, abouts, labels, listed, series_names, unit
from ..tables import on_all_seeds, under
from .canvas import Title

INTERVALS = {"calibrated": "calibrated 95% intervals", "bootstrap": "95% seed-bootstrap intervals"}
_KINDS = dict.fromkeys(("k", "block", "seed", "n", "added"), "Int64") | dict.fromkeys(("value", "low", "high"), "float")


def at_sizes(table: pd.DataFrame, *sizes: int | None) -> pd.DataFrame:
    """The calls at these sizes, of which None is the loop, and those at k = 0, which every size is held against."""
    return table[table.k.isin([0, *filter(None, sizes)]) | (table.k.isna() & (None in sizes))]


def by_scope(table: pd.DataFrame, names: Sequence[str], interval: str) -> pd.DataFrame:
    """These rows of the report's metrics, with that interval."""
    if interval not in INTERVALS:
        raise BadInput(f"The interval must be {' or '.join(INTERVALS)}, not {interval!r}.")
    return under(interval, metrics_of(each_series(table), names, bootstrap=interval == "bootstrap"))


def measured(table: pd.DataFrame, names: Sequence[str], interval: str) -> pd.DataFrame:
    """These metrics on all seeds: pooled where some were added, and `added` says how many."""
    rows = by_scope(table, names, interval)
    rows["added"] = rows.seeds.where(rows.scope == "supplement", 0)
    rows["added"] = rows.groupby(["series", "metric", "condition", "k", "block"], dropna=False).added.transform("max")
    return marked(on_all_seeds(rows), table)


def marked(numbers: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """Adds `invalid`: whether any verdict on these calls of the series is."""
    judged = (judgement for series in each_series(table) for judgement in judgements(series))
    invalid = {judgement.series.identity["series"] for judgement in judged if judgement.verdict == "invalid"}
    return numbers.assign(invalid=numbers.series.isin(invalid))


def as_published(published: pd.DataFrame | None, query: str) -> pd.DataFrame:
    if published is None:
        return pd.DataFrame()
    rows = published.query(query)
    series = rows.model + " " + rows.seed_range
    return rows.drop(columns="seed_range").assign(series=series, source="published", scope="planned", invalid=False)


def joined(*parts: pd.DataFrame) -> pd.DataFrame:
    """The parts' rows, with whole numbers still whole where only some parts have them."""
    columns = list(dict.fromkeys(column for part in parts for column in part))
    numbers = pd.DataFrame([row for part in parts for row in part.to_dict("records")], columns=columns)
    return numbers.astype({column: kind for column, kind in _KINDS.items() if column in numbers})


def with_no_memory(numbers: pd.DataFrame, conditions: Iterable[str] | None = None) -> pd.DataFrame:
    """No memory under a name of its own, and of the other conditions only these."""
    rows = numbers.assign(condition=numbers.condition.mask(numbers.k.isin([0]) & numbers.condition.notna(), NO_MEMORY))
    return rows if conditions is None else rows[rows.condition.isna() | rows.condition.isin([*conditions, NO_MEMORY])]


def titles(numbers: pd.DataFrame, table: pd.DataFrame, names: Names) -> dict[str, Title]:
    """For each series: its model, and a line with its source and what its figures rest on."""
    named, about, titled = series_names(numbers, names) | series_names(table, names), abouts(table), {}
    for series, own in numbers.groupby("series", sort=False):
        rows = own.reindex(columns=["k", "seeds", "n", "added", "invalid"]).astype(float)
        # A stopped run may have got no further on a seed than its calls with no memory.
        unaided = rows.seeds[rows.k == 0].max()
        rows = rows[rows.k != 0] if (rows.k != 0).any() else rows
        over = "case" if all(unit(about.get(str(series)), k) == "case" for k in rows.k) else "seed"
        detail = f"{named[str(series)].kind}; {span(rows.seeds)} {over}{'s' * int(rows.seeds.max() != 1)}"
        if rows.added.max() > 0:
            detail += f" ({rows.added.max():.0f} added later)"
        if (rows.n > rows.seeds).any():
            detail += f", {span(rows.n)} cases"
        if unaided > rows.seeds.max():
            detail += f"; {unaided:.0f} {over}s with no memory"
        titled[str(series)] = Title(named[str(series)].model, detail, bool(rows.invalid.any()))
    return titled


def absent(table: pd.DataFrame, drawn: pd.DataFrame, names: Names) -> str:
    """A note that names the series of the table that aren't drawn, if there are any."""
    missing = [label for series, label in labels(table, names).items() if series not in set(drawn.series)]
    return f"No results here for {listed(missing)}." if missing else ""


def span(counts: pd.Series) -> str:
    low, high = int(counts.min()), int(counts.max())
    return f"{low:,}" if low == high else f"{low:,}–{high:,}"

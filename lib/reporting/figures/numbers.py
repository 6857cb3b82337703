"""The numbers behind the figures: the report's own, and the published ones to lay beside them."""

from collections.abc import Collection, Sequence

import pandas as pd

from ...analysis.metrics import metrics
from ...analysis.series import each_series
from ...analysis.verdicts import judgements
from ...errors import BadInput
from ..names import Names, labels, listed, series_names
from .canvas import Title

INTERVALS = {"calibrated": "calibrated 95% intervals over seeds", "bootstrap": "95% seed-bootstrap intervals"}


def measured(table: pd.DataFrame, calls: pd.Series, names: Sequence[str], interval: str = "calibrated") -> pd.DataFrame:
    """These metrics of the chosen `calls`, on all seeds: pooled where some were added, and `added` says how many."""
    if interval not in INTERVALS:
        raise BadInput(f"The interval must be {' or '.join(INTERVALS)}, not {interval!r}.")
    rows = metrics(table[calls], names, bootstrap=interval == "bootstrap")
    if interval == "bootstrap":
        rows = rows.assign(low=rows.bootstrap_low, high=rows.bootstrap_high)
    rows = rows.assign(added=rows.seeds.where(rows.scope == "supplement", 0))
    same = ["series", "metric", "condition", "k", "block"]
    rows["added"] = rows.groupby(same, dropna=False).added.transform("max")
    rows = rows.drop_duplicates(same, keep="last").drop(columns=["bootstrap_low", "bootstrap_high"])
    return marked(rows, table, {None if pd.isna(k) else k for k in rows.k} - {0})


def marked(numbers: pd.DataFrame, table: pd.DataFrame, sizes: Collection[int | None] = ()) -> pd.DataFrame:
    """Adds `invalid`: whether a verdict on the series is, at one of these sizes (None is the loop) or else at any."""
    if sizes:  # judging is slow, and a verdict rests on its own size and the calls with no memory
        table = table[table.k.isin([0, *filter(None, sizes)]) | (table.k.isna() & (None in sizes))]
    invalid = {
        series.identity["series"]
        for series in each_series(table)
        for judgement in judgements(series)
        if judgement.verdict == "invalid"
    }
    return numbers.assign(invalid=numbers.series.isin(invalid))


def as_published(rows: pd.DataFrame) -> pd.DataFrame:
    series = rows.model + " " + rows.seed_range
    return rows.drop(columns="seed_range").assign(series=series, source="published", scope="planned", invalid=False)


def joined(*parts: pd.DataFrame) -> pd.DataFrame:
    """The parts' rows, with whole numbers still whole where only some parts have them."""
    columns = list(dict.fromkeys(column for part in parts for column in part))
    numbers = pd.DataFrame([row for part in parts for row in part.to_dict("records")], columns=columns)
    kinds = dict.fromkeys(("k", "block", "seed", "n", "added"), "Int64") | {"low": "float", "high": "float"}
    return numbers.astype({column: kind for column, kind in kinds.items() if column in numbers})


def titles(numbers: pd.DataFrame, names: Names) -> dict[str, Title]:
    """For each series: its model, and a line with its source and its n."""
    titled = {}
    for series, name in series_names(numbers, names).items():
        rows = numbers[numbers.series == series].reindex(columns=["seeds", "n", "added", "invalid"]).astype(float)
        detail = f"{name.kind}; {span(rows.seeds)} {'seeds' if rows.seeds.max() > 1 else 'seed'}"
        if rows.added.max() > 0:
            detail += f" ({rows.added.max():.0f} added later)"
        if rows.n.notna().any():
            detail += f", n = {span(rows.n)}"
        titled[series] = Title(name.model, detail, bool(rows.invalid.any()))
    return titled


def absent(table: pd.DataFrame, drawn: pd.DataFrame, names: Names) -> str:
    """A note that names the series of the table that aren't drawn, if there are any."""
    shown = set(drawn.series)
    missing = [label for series, label in labels(table, names).items() if series not in shown]
    return f"No results here for {listed(missing)}." if missing else ""


def span(counts: pd.Series) -> str:
    low, high = int(counts.min()), int(counts.max())
    return f"{low:,}" if low == high else f"{low:,}–{high:,}"

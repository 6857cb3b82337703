"""Tables of text for people: the report's own, in full, and the compact ones of its page."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from ..analysis.behaviour import BEHAVIOURS
from ..analysis.differences import differences
from ..analysis.metrics import CEILINGS
from ..analysis.series import Series, nearest_size
from ..analysis.verdicts import precision
from ..plain import dollars
from ..stats import points
from .names import DEFAULT_FORMAT, across_formats, in_order, labels, several_formats, without_formats
from .sentences import Verdict
from .terms import MEASURES

_METRICS = {
    "accuracy": ("accuracy", "chance", *CEILINGS),
    "sensitivity": ("changed", "changed_by_itself", "sensitivity"),
    "behaviour": BEHAVIOURS,
    "readability": ("unreadable", "refused", "cut_off", "failed", "mass"),
}
TABLES = ("verdicts", "formats", "differences", *_METRICS, "seeds_for_precision")
Labels = Mapping[str, str]


class PageTable(NamedTuple):
    title: str
    key: str
    cells: pd.DataFrame
    folded: bool = True


def tables(
    table: pd.DataFrame, every: Iterable[Series], metrics: pd.DataFrame, verdicts: Sequence[Verdict]
) -> dict[str, pd.DataFrame]:
    """Those of TABLES that have any rows. `every` is the table's series."""
    named = labels(table)
    made = {"verdicts": _verdicts(verdicts, metrics, named)}
    if several_formats(table):
        made |= {"formats": _formats(table, metrics, verdicts), "differences": _differences(table)}
    made |= {name: _by_place(metrics, named, names) for name, names in _METRICS.items()}
    made["seeds_for_precision"] = _precision(precision(every), named)
    return {name: cells for name, cells in made.items() if len(cells)}


def page_tables(full: Mapping[str, pd.DataFrame], table: pd.DataFrame, metrics: pd.DataFrame) -> list[PageTable]:
    """The `full` tables for a reader who has only the page: in words, and without what few would look for."""
    short = {name: _in_words(cells) for name, cells in full.items()} | {"behaviour": _habits(table, metrics)}
    headings = {
        "verdicts": ("Verdicts", "Points, with 95% intervals. Help is true minus no labels; harm, none minus flipped."),
        "formats": ("Models against formats", "Accuracy in percent and the gap in points, with 95% intervals."),
        "differences": ("Paired differences", "In points, on the same planned seeds and cases, with 95% intervals."),
        "accuracy": ("Accuracy under each condition", "Percent, with 95% intervals."),
        "sensitivity": ("How many answers change", "Percent, with 95% intervals."),
        "behaviour": ("What it does with its memory", "Percent of answers, beside what two blind ways would give."),
        "readability": ("Health of the replies", "Percent, with 95% intervals."),
        "seeds_for_precision": ("What a narrower interval would take", "For a 95% interval of so many points."),
    }
    return [
        PageTable(*heading, short[name], folded=name not in ("verdicts", "formats", "differences"))
        for name, heading in headings.items()
        if len(short.get(name, ()))
    ]


def with_interval(row: Any) -> str:
    if row.low is None or pd.isna(row.low):
        return points(row.value)
    return f"{points(row.value)} [{points(row.low)}, {points(row.high)}]"


def _place(row: Any) -> str:
    return f"loop, block {row.block}" if pd.isna(row.k) else f"k = {row.k}"


def _verdicts(verdicts: Sequence[Verdict], metrics: pd.DataFrame, named: Labels) -> pd.DataFrame:
    contrasts: dict[tuple[object, ...], Any] = {
        (row.series, _place(row), row.scope, row.metric): row
        for row in metrics[metrics.metric.isin(["gap", "help", "harm"])].itertuples()
    }
    rows = []
    for verdict in verdicts:
        series, place = verdict.setup["series"], _place(verdict.place)
        row = {"model": named[series], "test": place, "role": verdict.role, "verdict": verdict.verdict}
        if gap := contrasts.get((series, place, verdict.scope, "gap")):
            row |= {"seeds": str(gap.seeds), "gap": with_interval(gap)}
            if pd.notna(gap.bootstrap_low):
                row["gap, bootstrap"] = f"[{points(gap.bootstrap_low)}, {points(gap.bootstrap_high)}]"
        for name in ("help", "harm"):
            if contrast := contrasts.get((series, place, verdict.scope, name)):
                row[name] = with_interval(contrast)
        if verdict.study_rule:
            row["study's rule"] = verdict.study_rule
        rows.append(row)
    return pd.DataFrame(rows).fillna("")


def _by_place(metrics: pd.DataFrame, named: Labels, names: Sequence[str]) -> pd.DataFrame:
    """These metrics down the side, by condition; the sizes or blocks across."""
    chosen = metrics[metrics.metric.isin(names)].fillna({"condition": ""})
    order = {"series": list(named), "scope": ["planned", "pooled", "supplement"], "metric": list(names)}
    order["condition"] = in_order(chosen.condition)
    rows: dict[tuple[int, ...], dict[str, str]] = {}
    row: Any
    for row in chosen.itertuples():
        key = tuple(values.index(getattr(row, column)) for column, values in order.items())
        head = {"model": named[row.series], "seeds": row.scope, "metric": row.metric, "condition": row.condition}
        bare = not row.condition or row.metric.endswith(("_uniform", "_own")) or row.low == row.high
        rows.setdefault(key, head)[_place(row)] = points(row.value) if bare else with_interval(row)
    places = map(_place, chosen[["k", "block"]].drop_duplicates().sort_values(["k", "block"]).itertuples())
    cells = pd.DataFrame(
        [rows[key] for key in sorted(rows)], columns=["model", "seeds", "metric", "condition", *places]
    )
    return (cells.drop(columns="seeds") if (cells.seeds == "planned").all() else cells).fillna("")


def _on_all_seeds(metrics: pd.DataFrame) -> pd.DataFrame:
    """As in the figures: the pooled row where there is one, which comes last."""
    return metrics.drop_duplicates(["series", "metric", "condition", "k", "block"], keep="last")


def _formats(table: pd.DataFrame, metrics: pd.DataFrame, verdicts: Sequence[Verdict]) -> pd.DataFrame:
    k = nearest_size(table)
    wanted = (metrics.metric == "gap") | ((metrics.metric == "accuracy") & (metrics.condition == "true"))
    chosen = _on_all_seeds(metrics[wanted & metrics.k.isin([k])]).sort_values("metric", kind="stable")
    if chosen.empty:
        return chosen
    chosen = across_formats(chosen)
    named = labels(without_formats(chosen))
    invalid = {verdict.setup["series"] for verdict in verdicts if (verdict.verdict, verdict.place.k) == ("invalid", k)}
    measures = {name: _measure(name, k) for name in ("accuracy", "gap")}
    rows = {(setup, name): {"model": named[setup], "measure": measures[name]} for setup in named for name in measures}
    row: Any
    for row in chosen.itertuples():
        rows[row.setup, row.metric][row.format] = "invalid" if row.series in invalid else with_interval(row)
    return pd.DataFrame(rows.values()).fillna("")


def _differences(table: pd.DataFrame) -> pd.DataFrame:
    """Under each format: what it changes for a model, against the default; then one model against another."""
    k = nearest_size(table)
    setups = across_formats(table.drop_duplicates("series")).set_index("series", drop=False)
    named, formats = labels(without_formats(setups)), list(dict.fromkeys(setups["format"]))
    base = DEFAULT_FORMAT if DEFAULT_FORMAT in formats else formats[0]
    # Each series has those that follow it subtracted, so the base goes last.
    order = setups.series.iloc[(setups["format"] == base).argsort(kind="stable")]
    ordered = pd.concat(table[(table.series == series) & table.k.isin([0, k])] for series in order)
    rows: dict[tuple[bool, str, str], dict[str, str]] = {}
    row: Any
    for row in differences(ordered).itertuples():
        first, second = setups.loc[row.series], setups.loc[row.other_series]
        if first.setup == second.setup and second["format"] == base:
            who = f"{named[first.setup]}: each format minus {base}"
        elif first["format"] == second["format"]:
            who = f"{named[first.setup]} minus {named[second.setup]}"
        else:
            continue
        head = {"model": who, "measure": _measure(row.metric, k)}
        rows.setdefault((first.setup != second.setup, who, row.metric), head)[first["format"]] = with_interval(row)
    cells = pd.DataFrame([rows[key] for key in sorted(rows)], columns=["model", "measure", *formats])
    return cells.dropna(axis=1, how="all").fillna("")


def _measure(metric: str, k: int | None) -> str:
    return f"accuracy, true labels, k = {k}" if metric == "accuracy" else metric


def _precision(needs: pd.DataFrame, named: Labels) -> pd.DataFrame:
    rows: Any = needs.astype({"k": "Int64", "block": "Int64"}).itertuples() if len(needs) else ()
    return pd.DataFrame(
        {"model": named[row.series], "test": _place(row), "interval": f"±{row.half_width:g}"}
        | {"seeds": f"{row.seeds:,}", "calls": f"{row.calls:,}", "cost": dollars(row.usd) if row.usd else ""}
        for row in rows
    )


def _in_words(cells: pd.DataFrame) -> pd.DataFrame:
    cells = cells.drop(columns=["gap, bootstrap", "study's rule"], errors="ignore")
    if "verdict" in cells:
        cells["verdict"] = cells.verdict.str.replace("_", " ")
        last = [column for column in ("seeds", "role") if column in cells]  # a phone shows the first columns
        cells = cells[[*cells.columns.drop(last), *last]]
    if "metric" in cells:
        words = [MEASURES[metric][0] if metric in MEASURES else "" for metric in cells.metric]
        cells["metric"] = [", ".join(filter(None, pair)) for pair in zip(words, cells.pop("condition"), strict=True)]
    return cells.loc[:, (cells != "").any()].rename(columns={"metric": ""})


def _habits(table: pd.DataFrame, metrics: pd.DataFrame) -> pd.DataFrame:
    """At one size and in the loop's last block, with each habit's baselines beside it."""
    last = metrics.block == metrics.groupby("series").block.transform("max")
    in_loop = metrics.metric.str.startswith("repeat") & last.fillna(False)
    chosen = metrics[metrics.metric.isin(BEHAVIOURS) & (metrics.k.isin([nearest_size(table)]) | in_loop)]
    chosen = _on_all_seeds(chosen[chosen.condition.isin(["true", "flipped"])])
    named = labels(table)
    rows: dict[tuple[int, ...], dict[str, str]] = {}
    row: Any
    for row in chosen.itertuples():
        habit = row.metric.removesuffix("_uniform").removesuffix("_own")
        head = {"model": named[row.series], "habit": MEASURES[habit][0], "labels": row.condition, "test": _place(row)}
        cells = rows.setdefault((list(named).index(row.series), BEHAVIOURS.index(habit), row.condition != "true"), head)
        column = {"": "its answers", "_uniform": "random ones", "_own": "with no memory"}[
            row.metric.removeprefix(habit)
        ]
        cells[column] = with_interval(row) if row.metric == habit else points(row.value)
    return pd.DataFrame([rows[key] for key in sorted(rows)]).fillna("")

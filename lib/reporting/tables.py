"""One set of tables, in plain words, for the terminal, the page, Markdown and LaTeX.

Each has the model in its first column, says in its second what a row is, and holds only text.
"""

import textwrap
from collections.abc import Collection, Mapping, Sequence
from itertools import combinations
from typing import Any

import pandas as pd

from ..analysis.behaviour import HABITS
from ..analysis.differences import at_one_place, scores_of
from ..analysis.metrics import CEILINGS, MINUS_TRUE, UNANSWERED
from ..analysis.series import IDENTITY, Series, each_series, nearest_size
from ..analysis.verdicts import precision
from ..conditions import PAIR
from ..plain import counted, dollars
from ..prompts import DEFAULT
from ..stats import Estimate, points
from .names import by_format, in_order, labels, placed
from .sentences import Verdict
from .terms import CONDITIONS, MEASURES, called, glossary, shown_as

TITLES = {
    "verdicts": "Verdicts, in percentage points",
    "formats": "Models against formats: accuracy with true labels in percent, and the rest in points",
    "differences": "Paired differences, in points, on the same planned seeds and cases",
    "accuracy": "Accuracy with a fixed memory, in percent",
    "learning": "Accuracy through the loop, in percent",
    "conditions": "Accuracy under each further condition minus accuracy with true labels, in points",
    "help_and_harm": "Further contrasts, in points",
    "study_rule": "Verdicts by the rule of the original study",
    "sensitivity": "How many answers change, in percent",
    "behaviour": "What it does with its memory, in percent of answers, beside random ones and its own with no memory",
    "readability": "Health of the replies, in percent, at the size or block where each is worst",
    "second_asks": "Calls whose first reply gave no answer, so that the model was asked once more for the name alone",
    "seeds_for_precision": "What it would take to narrow the gap's 95% interval to the points that head each column",
}
_CONTRASTS = ("gap", "lift", "help", "harm")
_ROLES = {"headline": "", "secondary": " (secondary)", "supplement": " (added seeds)", "exploratory": " (exploratory)"}
_BASELINES = {"": "its answers", "_uniform": "at random", "_own": "with no memory"}


def tables(
    table: pd.DataFrame,
    every: Collection[Series],
    metrics: pd.DataFrame,
    verdicts: Sequence[Verdict],
    interval: str = "calibrated",
) -> dict[str, pd.DataFrame]:
    """Makes those of TITLES that have any rows. `every` is the table's series."""
    k, metrics, formats = nearest_size(table), under(interval, metrics), by_format(table)
    rows, judged = _worded(on_all_seeds(metrics), table), _worded(with_verdicts(metrics, verdicts), table)
    judged["test"] += judged.role.map(_ROLES).astype(str)
    gaps, scores = _of(judged, "gap"), _of(rows, "accuracy")
    outcome = gaps.assign(column="verdict", figure=[verdict.replace("_", " ") for verdict in gaps.verdict])
    extent = gaps.assign(column="sample", figure=list(map(counted, gaps.seeds, gaps.unit)))
    rule = gaps.assign(column="study's rule", figure=gaps.study_rule)
    parts = _of(judged, "help", "harm")
    made = {
        "verdicts": _grid("test", outcome, gaps, _of(judged, "lift"), extent),
        "formats": _formats(rows[rows.k.isin([k]) & rows.series.isin(formats.index)], formats, gaps),
        "differences": _differences(table, formats, k, interval),
        "accuracy": _accuracy(rows[rows.k.notna()]),
        "learning": _grid("test", scores[scores.k.isna()].assign(column=lambda rows: rows.condition)),
        "conditions": _conditions(_of(rows, MINUS_TRUE), every),
        "help_and_harm": _grid("test", parts, rule) if len(parts) else pd.DataFrame(),
        "study_rule": pd.DataFrame() if len(parts) else _grid("test", rule),
        "sensitivity": _grid("test", _of(rows, "changed", "changed_by_itself", "sensitivity")),
        "behaviour": _behaviour(rows[rows.condition.isin(map(called, PAIR))], k, gaps),
        "readability": _readability(rows),
        "second_asks": _second_asks(table),
        "seeds_for_precision": _precision(precision(every), table),
    }
    return {name: cells for name, cells in made.items() if len(cells)}


def key(cells: pd.DataFrame) -> str:
    """Says what a reader needs to know beside a table's title."""
    said = [f"The {name} is {MEASURES[name][1].lower()}" for name in _CONTRASTS if name in cells]
    if any("[" in cell for cell in cells.iloc[:, 2:].to_numpy().flat):
        said.insert(0, "In brackets: 95% intervals.")
    return " ".join(said)


def caption(name: str, cells: pd.DataFrame, margin: float) -> str:
    """Writes a caption for a paper, which has no list of terms to look them up in."""
    explained = [*_CONTRASTS, "fixed memory", "loop", "seeds"]  # by the key, or by the methods
    terms = {term: meaning for term, meaning in glossary([cells], (), margin).items() if term not in explained}
    conditions = {words for words, _ in CONDITIONS.values()}
    meanings = [
        f"{term.capitalize()}: {meaning[0].lower()}{meaning[1:]}"
        for term, meaning in terms.items()
        if term not in conditions
    ]
    return " ".join(filter(None, [f"{TITLES[name]}.", key(cells), *meanings]))


def in_text(made: Mapping[str, pd.DataFrame]) -> str:
    parts = []
    for name, cells in made.items():
        parts.append(textwrap.fill(f"{TITLES[name]}. {key(cells)}", 116))
        for model, rows in cells.groupby("model", sort=False):
            parts.append(f"{model}\n{rows.loc[:, (rows != '').any()].drop(columns='model').to_string(index=False)}")
    return "\n\n".join(parts)


def under(interval: str, metrics: pd.DataFrame) -> pd.DataFrame:
    """Makes that interval `low` and `high`. A figure that has no bootstrap then has no interval."""
    if interval == "bootstrap":
        metrics = metrics.assign(low=metrics.get("bootstrap_low"), high=metrics.get("bootstrap_high"))
    return metrics.drop(columns=["bootstrap_low", "bootstrap_high"], errors="ignore")


def on_all_seeds(metrics: pd.DataFrame) -> pd.DataFrame:
    """Keeps the pooled row where there is one, which comes last."""
    return metrics.drop_duplicates(["series", "metric", "condition", "k", "block"], keep="last")


def with_verdicts(metrics: pd.DataFrame, verdicts: Sequence[Verdict]) -> pd.DataFrame:
    """Joins each verdict to its contrasts. One with no pair of answers has a gap with no value."""
    columns = [*IDENTITY, "experiment", "k", "block", "scope", "role", "verdict", "study_rule"]
    judged = pd.DataFrame([v.setup | v.place._asdict() | vars(v) for v in verdicts], columns=columns)
    contrasts = metrics[metrics.metric.isin([*_CONTRASTS, MINUS_TRUE])].drop(columns=[*IDENTITY[1:], "experiment"])
    rows = judged.astype({"k": "Int64", "block": "Int64"}).merge(contrasts, "left")
    return rows.assign(metric=rows.metric.fillna("gap"), seeds=rows.seeds.astype("Int64").fillna(0))


def _worded(metrics: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """Writes each row as a `figure` in the `column` of its metric, in the order of its series, size and condition."""
    named = labels(table)
    rows = placed(metrics, table).assign(condition=list(map(shown_as, metrics.condition.fillna(""), metrics.k)))
    order = {"series": list(named), "condition": in_order(rows.condition)}
    rows = rows.sort_values(list(order), key=lambda column: column.map(order[str(column.name)].index), kind="stable")
    column = [MEASURES.get(metric, (metric,))[0] for metric in rows.metric]
    return figured(rows.assign(model=rows.series.map(named), condition=rows.condition.map(called), column=column))


def figured(rows: pd.DataFrame) -> pd.DataFrame:
    """Adds `figure`: each value with its interval, if it has one."""
    value, low, high = (rows[name].map(points, na_action="ignore").astype(object) for name in ("value", "low", "high"))
    spread = rows.low.astype(float) < rows.high.astype(float)
    return rows.assign(figure=value.mask(spread, value + " [" + low + ", " + high + "]"))


def _of(rows: pd.DataFrame, *metrics: str) -> pd.DataFrame:
    return pd.concat(rows[rows.metric == metric] for metric in metrics)


def _grid(down: str, *parts: pd.DataFrame) -> pd.DataFrame:
    """Puts each `figure` in its `column` and in the row of its model and `down`, in the order in which they come."""
    cells: Any = [row for part in parts for row in part.dropna(subset="figure").itertuples()]
    rows: dict[str, dict[str, dict[str, str]]] = {}
    for cell in cells:
        head = {"model": cell.model, down: getattr(cell, down)}
        rows.setdefault(cell.model, {}).setdefault(head[down], head)[cell.column] = cell.figure
    columns = ["model", down, *dict.fromkeys(cell.column for cell in cells)]
    return pd.DataFrame([row for own in rows.values() for row in own.values()], columns=columns).fillna("")


def _formats(rows: pd.DataFrame, formats: pd.DataFrame, gaps: pd.DataFrame) -> pd.DataFrame:
    rows = _of(rows[rows.condition.isin(["", called("true")])], "accuracy", "gap", "lift")
    invalid = rows.series.isin(gaps.series[(gaps.verdict == "invalid") & gaps.k.isin(rows.k)])
    models = [f"{formats.model[series]}, {test}" for series, test in zip(rows.series, rows.test, strict=True)]
    rows = rows.assign(model=models, format=rows.series.map(formats["format"]))
    return _grid("format", rows.assign(figure=rows.figure.mask(invalid, "invalid")))


def _differences(table: pd.DataFrame, formats: pd.DataFrame, k: int | None, interval: str) -> pd.DataFrame:
    """Holds each of a model's formats against the default, and then one model against another in each format."""
    written = list(formats["format"])
    base = DEFAULT if DEFAULT in written else next(iter(written), "")
    compared = each_series(table[table.series.isin(formats.index) & table.k.isin([0, k])])
    runs = {tuple(formats.loc[series.identity["series"]]): scores_of(series) for series in compared}
    pairs = [
        (f"{model}: each format minus {base}", (model, name), (model, base)) for model, name in runs if name != base
    ]
    pairs += [(f"{new[0]} minus {old[0]}", new, old) for new, old in combinations(runs, 2) if new[1] == old[1]]
    rows = []
    for heading, new, old in pairs:
        both = at_one_place(runs[new], runs.get(old, ()))
        if both and not both.new.flaw and not both.old.flaw:
            changes = {"accuracy": both.accuracy, "gap": both.gap}
            rows += [(heading, new[1], name, *change) for name, change in changes.items() if change]
    cells = pd.DataFrame(rows, columns=["model", "format", "column", *Estimate._fields])
    return _grid("format", figured(under(interval, cells)))


def _accuracy(fixed: pd.DataFrame) -> pd.DataFrame:
    scores, levels = _of(fixed, "accuracy"), _of(fixed[fixed.k > 0], "chance", *CEILINGS)
    sized, unaided = scores[scores.k > 0], scores[scores.k == 0]
    if len(sized):  # no memory stands under each size, to hold it against
        unaided = unaided.drop(columns="test").merge(sized[["series", "test"]].drop_duplicates())
    levels = levels.assign(condition=levels.column, figure=levels.value.map(points))
    cells = _grid("condition", *(part.assign(column=part.test) for part in (sized, unaided, levels)))
    return cells.filter(["model", "condition", *fixed.sort_values("k").test.unique()])


def _conditions(differences: pd.DataFrame, every: Collection[Series]) -> pd.DataFrame:
    """Shows each size, and the loop's last block."""
    last = {series.identity["series"]: series.last_block() for series in every}
    rows = differences[differences.k.notna() | (differences.block == differences.series.map(last).astype("Int64"))]
    cells = _grid("condition", rows.assign(column=rows.test))
    return cells.filter(["model", "condition", *rows.sort_values("k").test.unique()])


def _behaviour(rows: pd.DataFrame, k: int | None, gaps: pd.DataFrame) -> pd.DataFrame:
    """Shows the habits at one size, and those that only a loop has in the block of its verdict."""
    judged = rows.merge(gaps[["series", "block"]].dropna().drop_duplicates())
    parts = [(name, baseline, rows[rows.k.isin([k])]) for name in HABITS for baseline in _BASELINES]
    cells = []
    for name, baseline, at in [*parts, ("repeat_after_1", "", judged), ("repeat_after_0", "", judged)]:
        own = _of(at, name + baseline)
        habits = [f"{MEASURES[name][0]}, {labels}" for labels in own.condition]
        own["model"] = list(map("{}, {}".format, own.model, own.test))
        figures = own.value.map(points) if baseline else own.figure
        cells.append(own.assign(habit=habits, column=_BASELINES[baseline], figure=figures))
    return _grid("habit", *cells)


def _readability(rows: pd.DataFrame) -> pd.DataFrame:
    shares = _of(rows, *UNANSWERED, "mass")
    values = shares.groupby(["series", "condition", "metric"]).value
    worst = values.transform("max").mask(shares.metric == "mass", values.transform("min"))
    return _grid("condition", shares.assign(figure=worst.map(points)))


def _second_asks(table: pd.DataFrame) -> pd.DataFrame:
    calls = table[table.series.isin(table.series[table.second_reply.notna()])]
    cells = []
    for series, label in labels(table).items():
        own = calls[calls.series == series]
        shown = pd.Series(map(shown_as, own.condition, own.k), own.index, str).to_numpy()
        for condition in in_order(shown):
            asked = own[shown == condition]
            again = asked[asked.second_reply.notna()]
            counts = len(asked), len(again), (again.status == "ok").sum()
            cells.append([label, called(condition), *(f"{count:,}" for count in counts)])
    return pd.DataFrame(cells, columns=["model", "condition", "calls", "asked twice", "answered the second time"])


def _precision(needs: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    if needs.empty:
        return needs
    rows: Any = placed(needs.astype({"k": "Int64", "block": "Int64"}), table)
    cost = [f", {dollars(usd)}" if usd else "" for usd in rows.usd]
    figures = list(map("{}, {:,} calls{}".format, map(counted, rows.seeds, rows.unit), rows.calls, cost))
    columns = rows.half_width.map("±{:g}".format)
    return _grid("test", rows.assign(model=rows.series.map(labels(table)), column=columns, figure=figures))

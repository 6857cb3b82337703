"""This module makes a report's tables. The terminal, the HTML page, Markdown and LaTeX all show the same ones.

Every table holds only text. Its first column, `model`, names the run or comparison, and its second says what each row
is. To add a table, list it in `by_name` below and give it a title in `TITLES`.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import combinations
from typing import Any

import pandas as pd

from ..analysis.behaviour import HABITS
from ..analysis.differences import compare_at_common_place, run_scores
from ..analysis.metrics import CEILINGS, MINUS_TRUE, UNANSWERED
from ..analysis.series import IDENTITY, Series, each_series, nearest_size
from ..analysis.verdicts import precision_table
from ..conditions import TRUE_AND_FLIPPED
from ..conversions import format_count, format_dollars
from ..prompts import DEFAULT_FORMAT
from ..stats import Estimate, points
from .findings import wrap_for_terminal
from .names import add_place_columns, formats_by_series, run_labels, sort_conditions
from .phrases import capitalised
from .sentences import Verdict
from .terms import (
    CONDITIONS,
    GLOSSARY,
    MEASURES,
    ORIGINAL_VERDICT,
    ROLES,
    condition_in_words,
    definitions_for,
    displayed_condition,
)

TITLES = {
    "verdicts": "Verdicts, with the gap and the lift in percentage points",
    "formats": "Each model in each prompt format: accuracy with true labels (%), and the gap and the lift (points)",
    "differences": "Differences between formats and between models, on the same seeds and cases (points)",
    "accuracy": "Accuracy with a fixed memory (%)",
    "learning": "Accuracy as the agent loop goes on (%)",
    "conditions": "Accuracy under each other condition minus accuracy with true labels (points)",
    "help_and_harm": "How much true labels help and flipped labels harm (points)",
    "study_rule": "The verdict by the original study's rule",
    "sensitivity": "How many answers change (%)",
    "behaviour": "What the agent does with its memory (%)",
    "readability": "How usable the replies are, at the worst memory size or part of the loop (%)",
    "second_asks": "Calls whose first reply gave no answer, so that the model was asked again for just the answer",
    "seeds_for_precision": "Seeds and calls needed to narrow the gap's 95% interval",
}
# Each habit is a share of different cases, so its row says which.
_HABIT_CASES = {
    "reuse": "of all cases",
    "picks_zero": "of cases that show one",
    "follows": "of cases that show one",
    "repeat_after_1": "of cases after one",
    "repeat_after_0": "of cases after one",
}
_CONTRASTS = ("gap", "lift", "help", "harm")
_LOOP_HABITS = ("repeat_after_1", "repeat_after_0")
# Each habit is measured three ways. A key is the ending of the metric's name, and its value heads the column.
_HABIT_COLUMNS = {"": "its answers", "_uniform": "random answers", "_own": "its answers with no memory"}


def tables(
    table: pd.DataFrame,
    all_series: Collection[Series],
    metrics: pd.DataFrame,
    verdicts: Sequence[Verdict],
    interval: str = "calibrated",
) -> dict[str, pd.DataFrame]:
    """Make the tables that `by_name` lists, in that order, leaving out those for which there are no results."""
    metrics = choose_interval(interval, metrics)
    main_size, formats = nearest_size(table), formats_by_series(table)
    measured = _as_cells(keep_pooled_rows(metrics), table)
    judged = _as_cells(join_verdicts(metrics, verdicts), table)
    # `measured` has every metric over all seeds. `judged` has the differences behind each verdict, over its own seeds.
    judged["test"] += judged.role.map(_role_note).astype(str)
    gaps = _of_metrics(judged, "gap")
    help_and_harm = _of_metrics(judged, "help", "harm")
    original_verdicts = gaps.assign(column=ORIGINAL_VERDICT, figure=gaps.study_rule)

    by_name = {
        "verdicts": _verdict_table(gaps, _of_metrics(judged, "lift")),
        "formats": _format_table(measured, formats, main_size, gaps),
        "differences": _difference_table(table, formats, main_size, interval),
        "accuracy": _accuracy_table(measured[measured.k.notna()]),
        "learning": _learning_table(measured[measured.k.isna()]),
        "conditions": _condition_table(_of_metrics(measured, MINUS_TRUE), all_series),
    }
    if len(help_and_harm):
        by_name["help_and_harm"] = _pivot("test", help_and_harm, original_verdicts)
    else:
        by_name["study_rule"] = _pivot("test", original_verdicts)
    by_name |= {
        "sensitivity": _pivot("test", _of_metrics(measured, "changed", "changed_by_itself", "sensitivity")),
        "behaviour": _behaviour_table(measured, main_size, gaps),
        "readability": _readability_table(measured),
        "second_asks": _second_ask_table(table),
        "seeds_for_precision": _precision_table(precision_table(all_series), table),
    }
    return {name: cells for name, cells in by_name.items() if len(cells)}


def legend(cells: pd.DataFrame) -> str:
    """Explain a table's brackets, and any of its columns that is a difference between conditions."""
    sentences = []
    if any("[" in cell for cell in cells.iloc[:, 2:].to_numpy().flat):
        sentences.append("Square brackets hold 95% intervals.")
    for name, meaning in (MEASURES[metric] for metric in _CONTRASTS):
        if name in cells:
            first_sentence = meaning.partition(". ")[0].removesuffix(".")
            sentences.append(f"The {name} is {first_sentence.lower()}.")
    return " ".join(sentences)


def caption(name: str, cells: pd.DataFrame, margin: float) -> str:
    """Write a table's caption for a paper. It defines the table's terms, because a paper has no glossary."""
    in_the_legend = [MEASURES[metric].name for metric in _CONTRASTS]
    in_the_methods = [*GLOSSARY, *(condition.name for condition in CONDITIONS.values())]
    sentences = [f"{TITLES[name]}.", legend(cells)]
    for term, meaning in definitions_for([cells], (), margin).items():
        if term not in in_the_legend and term not in in_the_methods:
            sentences.append(f"{capitalised(term)}: {meaning[0].lower()}{meaning[1:]}")
    return " ".join(sentence for sentence in sentences if sentence)


def in_text(by_name: Mapping[str, pd.DataFrame]) -> str:
    """Lay out the tables for a terminal, with each model's name as a heading over its rows."""
    parts = []
    for name, cells in by_name.items():
        parts.append(wrap_for_terminal(f"{TITLES[name]}. {legend(cells)}"))
        for model, rows in cells.groupby("model", sort=False):
            filled_columns = rows.loc[:, (rows != "").any()].drop(columns="model")
            parts.append(f"{model}\n{filled_columns.to_string(index=False)}")
    return "\n\n".join(parts)


def choose_interval(interval: str, metrics: pd.DataFrame) -> pd.DataFrame:
    """Put the chosen kind of interval in the columns `low` and `high`.

    With "bootstrap", a number that has no bootstrap interval is left with no interval.
    """
    if interval == "bootstrap":
        metrics = metrics.assign(low=metrics.get("bootstrap_low"), high=metrics.get("bootstrap_high"))
    return metrics.drop(columns=["bootstrap_low", "bootstrap_high"], errors="ignore")


def keep_pooled_rows(metrics: pd.DataFrame) -> pd.DataFrame:
    """Keep one row for each metric. Where seeds were added later, that is the last row, which covers all seeds."""
    return metrics.drop_duplicates(["series", "metric", "condition", "k", "block"], keep="last")


def join_verdicts(metrics: pd.DataFrame, verdicts: Sequence[Verdict]) -> pd.DataFrame:
    """Join each verdict to its gap, its lift and its other differences between conditions.

    A verdict for which nothing could be measured gets one row: a gap with no value.
    """
    columns = [*IDENTITY, "experiment", "k", "block", "scope", "role", "verdict", "study_rule"]
    records = [verdict.setup | verdict.place._asdict() | vars(verdict) for verdict in verdicts]
    judged = pd.DataFrame(records, columns=columns).astype({"k": "Int64", "block": "Int64"})
    redundant_columns = [name for name in (*IDENTITY, "experiment") if name != "series"]
    contrasts = metrics[metrics.metric.isin([*_CONTRASTS, MINUS_TRUE])].drop(columns=redundant_columns)
    rows = judged.merge(contrasts, how="left")
    return rows.assign(metric=rows.metric.fillna("gap"), seeds=rows.seeds.astype("Int64").fillna(0))


def add_figure_text(rows: pd.DataFrame) -> pd.DataFrame:
    """Add the column `figure`, which holds each value as text, with its interval if it has one."""
    value, low, high = (rows[name].map(points, na_action="ignore").astype(object) for name in ("value", "low", "high"))
    has_interval = rows.low.astype(float) < rows.high.astype(float)
    return rows.assign(figure=value.mask(has_interval, value + " [" + low + ", " + high + "]"))


def _as_cells(metrics: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """Turn rows of metrics into cells for `_pivot`, sorted by run and condition.

    A cell has its text in `figure`, the heading that it goes under in `column`, and the run's name in `model`.
    """
    names = run_labels(table)
    rows = add_place_columns(metrics, table).assign(
        condition=list(map(displayed_condition, metrics.condition.fillna(""), metrics.k))
    )
    order = {"series": list(names), "condition": sort_conditions(rows.condition)}
    rows = rows.sort_values(list(order), key=lambda column: column.map(order[str(column.name)].index), kind="stable")
    headings = [MEASURES[metric].name if metric in MEASURES else metric for metric in rows.metric]
    return add_figure_text(
        rows.assign(model=rows.series.map(names), condition=rows.condition.map(condition_in_words), column=headings)
    )


def _role_note(role: str) -> str:
    return f" ({ROLES[role].name})" if role in ROLES else ""


def _of_metrics(rows: pd.DataFrame, *metrics: str) -> pd.DataFrame:
    """Select the rows of these metrics, in the order given."""
    return pd.concat(rows[rows.metric == metric] for metric in metrics)


def _pivot(row_heading: str, *parts: pd.DataFrame) -> pd.DataFrame:
    """Arrange cells as a table, with a row for each model and each value of the column `row_heading`.

    Rows and columns keep the order in which they first appear.
    """
    cells: list[Any] = [cell for part in parts for cell in part.dropna(subset="figure").itertuples()]
    rows_by_model: dict[str, dict[str, dict[str, str]]] = {}
    for cell in cells:
        heading = getattr(cell, row_heading)
        rows = rows_by_model.setdefault(cell.model, {})
        row = rows.setdefault(heading, {"model": cell.model, row_heading: heading})
        row[cell.column] = cell.figure
    columns = ["model", row_heading, *dict.fromkeys(cell.column for cell in cells)]
    all_rows = [row for rows in rows_by_model.values() for row in rows.values()]
    return pd.DataFrame(all_rows, columns=columns).fillna("")


def _verdict_table(gaps: pd.DataFrame, lifts: pd.DataFrame) -> pd.DataFrame:
    verdicts = gaps.assign(column="verdict", figure=[verdict.replace("_", " ") for verdict in gaps.verdict])
    sample_sizes = gaps.assign(column="sample", figure=list(map(format_count, gaps.seeds, gaps.unit)))
    # A notebook shows this table without its title, so the corner cell gives the units.
    units = "gap and lift in points [95% interval]"
    return _pivot("test", verdicts, gaps, lifts, sample_sizes).rename_axis(columns=units)


def _format_table(cells: pd.DataFrame, formats: pd.DataFrame, k: int | None, gaps: pd.DataFrame) -> pd.DataFrame:
    """Make a row for each format of each model that ran in several, at the memory size `k`."""
    is_compared = (
        cells.k.isin([k]) & cells.series.isin(formats.index) & cells.condition.isin(["", condition_in_words("true")])
    )
    cells = _of_metrics(cells[is_compared], "accuracy", "gap", "lift")
    invalid_series = gaps.series[(gaps.verdict == "invalid") & gaps.k.isin(cells.k)]
    cells = cells.assign(
        model=[f"{formats.model[series]}, {test}" for series, test in zip(cells.series, cells.test, strict=True)],
        format=cells.series.map(formats["format"]),
        figure=cells.figure.mask(cells.series.isin(invalid_series), "invalid"),
    )
    return _pivot("format", cells)


def _difference_table(table: pd.DataFrame, formats: pd.DataFrame, k: int | None, interval: str) -> pd.DataFrame:
    """Compare each of a model's formats with the default format, and then each two models in the same format."""
    scores = {}  # by model and format
    for series in each_series(table[table.series.isin(formats.index) & table.k.isin([0, k])]):
        model, format_name = formats.loc[series.identity["series"]]
        scores[model, format_name] = run_scores(series)

    format_names = list(formats["format"])
    reference = DEFAULT_FORMAT if DEFAULT_FORMAT in format_names or not format_names else format_names[0]
    comparisons = []  # each has a heading, a format, and the two runs' scores
    for (model, format_name), first in scores.items():
        if format_name != reference:
            heading = f"{model}: each format minus the {reference} format"
            comparisons.append((heading, format_name, first, scores.get((model, reference), [])))
    for (model, format_name), (other_model, other_format) in combinations(scores, 2):
        if format_name == other_format:
            first, second = scores[model, format_name], scores[other_model, format_name]
            comparisons.append((f"{model} minus {other_model}", format_name, first, second))

    rows = []
    for heading, format_name, first, second in comparisons:
        difference = compare_at_common_place(first, second)
        if difference is None or difference.new.flaw or difference.old.flaw:
            continue
        for column, estimate in (("accuracy", difference.accuracy), ("gap", difference.gap)):
            if estimate:
                rows.append((heading, format_name, column, *estimate))
    cells = pd.DataFrame(rows, columns=["model", "format", "column", *Estimate._fields])
    return _pivot("format", add_figure_text(choose_interval(interval, cells)))


def _accuracy_table(fixed_memory_cells: pd.DataFrame) -> pd.DataFrame:
    """Make a column for each memory size, with a row for each condition, for chance and for the best possible."""
    accuracies = _of_metrics(fixed_memory_cells, "accuracy")
    with_memory, no_memory = accuracies[accuracies.k > 0], accuracies[accuracies.k == 0]
    if len(with_memory):  # repeat the accuracy with no memory under every size, so that it is easy to compare
        no_memory = no_memory.drop(columns="test").merge(with_memory[["series", "test"]].drop_duplicates())
    bounds = _of_metrics(fixed_memory_cells[fixed_memory_cells.k > 0], "chance", *CEILINGS)
    bounds = bounds.assign(condition=bounds.column, figure=bounds.value.map(points))
    table = _pivot("condition", *(part.assign(column=part.test) for part in (with_memory, no_memory, bounds)))
    return _sort_columns_by_size(table, fixed_memory_cells)


def _learning_table(loop_cells: pd.DataFrame) -> pd.DataFrame:
    accuracies = _of_metrics(loop_cells, "accuracy")
    return _pivot("test", accuracies.assign(column=accuracies.condition))


def _condition_table(differences: pd.DataFrame, all_series: Collection[Series]) -> pd.DataFrame:
    """Make a column for each memory size, and one for the last trials of the loop."""
    last_blocks = {series.identity["series"]: series.last_block() for series in all_series}
    ends_the_loop = differences.block == differences.series.map(last_blocks).astype("Int64")
    cells = differences[differences.k.notna() | ends_the_loop]
    return _sort_columns_by_size(_pivot("condition", cells.assign(column=cells.test)), cells)


def _sort_columns_by_size(table: pd.DataFrame, cells: pd.DataFrame) -> pd.DataFrame:
    return table.filter(["model", "condition", *cells.sort_values("k").test.unique()])


def _behaviour_table(cells: pd.DataFrame, k: int | None, gaps: pd.DataFrame) -> pd.DataFrame:
    """Show the agent's habits at the memory size `k`, and its loop's habits in the trials that have a verdict."""
    cells = cells[cells.condition.isin(map(condition_in_words, TRUE_AND_FLIPPED))]
    at_main_size = cells[cells.k.isin([k])]
    at_end_of_loop = cells.merge(gaps[["series", "block"]].dropna().drop_duplicates())
    parts = [_habit_cells(at_main_size, habit, ending) for habit in HABITS for ending in _HABIT_COLUMNS]
    parts += [_habit_cells(at_end_of_loop, habit) for habit in _LOOP_HABITS]
    return _pivot("habit", *parts)


def _habit_cells(cells: pd.DataFrame, habit: str, ending: str = "") -> pd.DataFrame:
    cells = _of_metrics(cells, habit + ending)
    is_for_comparison = bool(ending)  # such a figure is shown without its interval
    return cells.assign(
        model=[f"{model}, {test}" for model, test in zip(cells.model, cells.test, strict=True)],
        habit=[f"{MEASURES[habit].name} (% {_HABIT_CASES[habit]}), with {condition}" for condition in cells.condition],
        column=_HABIT_COLUMNS[ending],
        figure=cells.value.map(points) if is_for_comparison else cells.figure,
    )


def _readability_table(cells: pd.DataFrame) -> pd.DataFrame:
    """Show each measure at its worst: the highest share of unusable replies, and the lowest probability mass."""
    cells = _of_metrics(cells, *UNANSWERED, "mass")
    values = cells.groupby(["series", "condition", "metric"]).value
    worst = values.transform("max").mask(cells.metric == "mass", values.transform("min"))
    return _pivot("condition", cells.assign(figure=worst.map(points)))


def _second_ask_table(table: pd.DataFrame) -> pd.DataFrame:
    series_with_second_asks = set(table.series[table.second_reply.notna()])
    rows = []
    for series, name in run_labels(table).items():
        if series not in series_with_second_asks:
            continue
        calls = table[table.series == series]
        conditions = pd.Series(map(displayed_condition, calls.condition, calls.k), calls.index, str).to_numpy()
        for condition in sort_conditions(conditions):
            asked = calls[conditions == condition]
            asked_twice = asked[asked.second_reply.notna()]
            counts = len(asked), len(asked_twice), (asked_twice.status == "ok").sum()
            rows.append([name, condition_in_words(condition), *(f"{count:,}" for count in counts)])
    return pd.DataFrame(rows, columns=["model", "condition", "calls", "asked twice", "answered the second time"])


def _precision_table(needs: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """Make a column for each width of the interval, with the seeds, calls and dollars that it would take."""
    if needs.empty:
        return needs
    needs = add_place_columns(needs.astype({"k": "Int64", "block": "Int64"}), table)
    figures = []
    for seeds, unit, calls, usd in zip(needs.seeds, needs.unit, needs.calls, needs.usd, strict=True):
        cost = f", {format_dollars(usd)}" if usd else ""
        figures.append(f"{format_count(seeds, unit)}, {calls:,} calls{cost}")
    columns = [f"to ±{half_width:g} points" for half_width in needs.half_width]
    return _pivot("test", needs.assign(model=needs.series.map(run_labels(table)), column=columns, figure=figures))

"""These figures show accuracy: by condition, by memory size, and over the trials of the agent loop."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ...analysis.metrics import MINUS_TRUE, seed_means
from ...analysis.series import each_series, nearest_size
from ...analysis.verdicts import judgements
from ...conditions import NO_MEMORY, TRUE_AND_FLIPPED
from ...routing import Routing
from ...stats import points
from ..memory_words import describe_for_caption
from ..names import Names, add_place_columns, info_by_series, sampling_unit_name, sort_conditions, task_by_series
from ..tables import add_figure_text
from ..terms import condition_in_words
from .canvas import Canvas, Caption, Drawing, Plot, Title, default_width, empty_figure
from .captions import (
    describe_conditions,
    describe_intervals,
    describe_missing,
    describe_sources,
    format_range,
    format_trials,
    memory_of,
    series_titles,
)
from .colours import GREY, palette
from .dot_plot import DotPanel, draw_chance_line, draw_dot_plot, set_percent_axis
from .line_plot import REFERENCE_LEVELS, line_plot
from .numbers import (
    calls_at_sizes,
    concat_rows,
    custom_condition_differences,
    metrics_on_all_seeds,
    published_rows,
    select_conditions,
)
from .text import ems_to_points


def accuracy(
    table: pd.DataFrame,
    k: int | None = None,
    conditions: Iterable[str] | None = None,
    *,
    interval: str = "calibrated",
    published: pd.DataFrame | None = None,
    ax: Axes | None = None,
    width: float | None = None,
    names: Names = None,
) -> Drawing:
    """Draw accuracy under each condition at memory size `k`, with a small dot for each seed and a panel for each run.

    `help(lib.figures)` explains the options that all figures share.
    """
    if k is None:
        k = nearest_size(table) or 0
    calls = calls_at_sizes(table, k)
    numbers = _accuracy_numbers(calls, conditions, interval, published_rows(published, f"k in (0, {k})"))
    at_this_size = numbers.k == k
    series_has_this_size = numbers.series.isin(numbers.series[at_this_size])
    # Of the rows at k = 0, the accuracy stays and the reference levels go.
    numbers = numbers[series_has_this_size & (at_this_size | numbers.condition.notna())]
    if numbers.empty:
        return empty_figure(f"a fixed memory of size {k}", ax, width)

    dots = numbers[numbers.metric != MINUS_TRUE]
    shown_conditions = sort_conditions(dots.condition.dropna())
    colours = palette(shown_conditions)
    dots = dots.assign(row=dots.condition.fillna(dots.metric), panel=dots.series)
    dots.loc[dots.metric != "accuracy", ["low", "high"]] = np.nan
    dots["colour"] = dots.row.map(colours).fillna(GREY)

    rows = {name: Title(condition_in_words(name)) for name in shown_conditions}
    rows |= {metric: Title(level.label) for metric, level in REFERENCE_LEVELS.items() if metric in set(dots.metric)}
    titles = _panel_titles(numbers, table, names, _describe_differences(numbers))

    with_seeds = [
        series
        for series, about in task_by_series(table).items()
        if series in titles and sampling_unit_name(about, k) == "seed"
    ]
    by_seed = select_conditions(seed_means(calls), shown_conditions)
    by_seed = by_seed[by_seed.series.isin(with_seeds)].assign(metric="seed_accuracy")

    def draw(canvas: Canvas, shown_series: Sequence[str]) -> None:
        for panel in draw_dot_plot(canvas, dots, rows, {series: titles[series] for series in shown_series}):
            set_percent_axis(panel.ax, "Accuracy (%)")
            for chance in panel.dots.value[panel.dots.metric == "chance"]:
                draw_chance_line(panel.ax, chance)
            _draw_seeds(panel, by_seed[by_seed.series == panel.key], colours)

    notes = [f"Each case is asked with {memory_of(k)}."] if k else []
    if len(by_seed):
        notes.append("Small dots are single seeds.")
    notes += _shared_notes(table, numbers, describe_intervals(interval), names)
    heading = "Accuracy with a fixed memory, by condition." if k else "Accuracy with no memory."
    caption = Caption(heading, _background(numbers), notes)
    return Plot(concat_rows(numbers, by_seed), caption, default_width(len(titles)), list(titles), draw).render(
        ax, width
    )


def _draw_seeds(panel: DotPanel, by_seed: pd.DataFrame, colours: Mapping[str, str]) -> None:
    """Draw a small dot for each seed's accuracy, scattered about the row of its condition."""
    y_of_row = dict(zip(panel.dots.row, panel.dots.y, strict=True))
    jitter = np.random.default_rng(0).uniform(-0.5, 0.5, len(by_seed))
    y = by_seed.condition.map(y_of_row).to_numpy(float) + jitter
    area = ems_to_points(0.3) ** 2
    panel.ax.scatter(by_seed.value, y, area, list(by_seed.condition.map(colours)), lw=0, alpha=0.4)


def by_size(
    table: pd.DataFrame,
    conditions: Iterable[str] | None = None,
    *,
    interval: str = "calibrated",
    published: pd.DataFrame | None = None,
    ax: Axes | None = None,
    width: float | None = None,
    names: Names = None,
) -> Drawing:
    """Draw accuracy against the size of a fixed memory, with a line for each condition and a panel for each run."""
    numbers = _accuracy_numbers(table[table.k.notna()], conditions, interval, published_rows(published, "k >= 0"))
    if numbers.empty:
        return empty_figure("a fixed memory", ax, width)
    numbers = numbers[numbers.metric != MINUS_TRUE]
    caption = Caption(
        "Accuracy by the number of past attempts in a fixed memory.",
        _background(numbers),
        _shared_notes(table, numbers, describe_intervals(interval), names),
    )
    line_points = numbers.assign(x=numbers.k, x_label="Past attempts in memory")
    return line_plot(numbers, caption, line_points, _panel_titles(numbers, table, names, {})).render(ax, width)


def learning_curves(
    table: pd.DataFrame,
    conditions: Iterable[str] | None = None,
    *,
    interval: str = "calibrated",
    published: pd.DataFrame | None = None,
    ax: Axes | None = None,
    width: float | None = None,
    names: Names = None,
) -> Drawing:
    """Draw accuracy over the trials of the agent loop, with a line for each condition and a panel for each run."""
    numbers = _accuracy_numbers(table[table.k.isna()], conditions, interval, published_rows(published, "block > 0"))
    if numbers.empty:
        return empty_figure("the agent loop", ax, width)
    numbers = add_place_columns(_replace_ceilings_with_vote(numbers, table), table)

    trials_per_point = numbers.last_trial - numbers.first_trial + 1
    x_labels = {series: _trial_axis_label(counts) for series, counts in trials_per_point.groupby(numbers.series)}
    middle_trial = (numbers.first_trial + numbers.last_trial) / 2
    line_points = numbers.assign(x=middle_trial, x_label=numbers.series.map(x_labels))
    line_points = line_points[line_points.metric != MINUS_TRUE]

    background = ["The memory starts empty, and the answer to each trial joins it.", *_background(numbers)]
    if set(TRUE_AND_FLIPPED) <= set(numbers.condition):
        background.append(_explain_loop_endings(numbers))
    notes = [
        _describe_shared_memory(table),
        *_shared_notes(table, numbers, describe_intervals(interval, "Bands"), names),
    ]
    caption = Caption("Accuracy as the agent builds a memory from its own answers.", background, notes)
    titles = _panel_titles(numbers, table, names, _describe_loop_endings(table, numbers))
    return line_plot(numbers, caption, line_points, titles).render(ax, width)


def _replace_ceilings_with_vote(numbers: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """Where a run saved the accuracy of a vote with no model, show that in place of the best possible accuracy."""
    chance = numbers[numbers.metric == "chance"]  # it has one row for each point on the x axis
    for series, about in task_by_series(table).items():
        if not about.baseline:
            continue
        vote = chance[chance.series == series].assign(metric="baseline", low=np.nan, high=np.nan)
        vote["value"] = vote.block.map(dict(enumerate(about.baseline, 1)))
        is_ceiling = (numbers.series == series) & numbers.metric.str.startswith("ceiling")
        numbers = concat_rows(numbers[~is_ceiling], vote.dropna(subset="value"))
    return numbers


def _trial_axis_label(trials_per_point: pd.Series) -> str:
    if trials_per_point.max() == 1:
        return "Trial"
    return f"Trial (in groups of {format_range(trials_per_point)})"


def _describe_shared_memory(table: pd.DataFrame) -> str:
    """Return a sentence on the Memory and the feedback if all runs share them. Otherwise the titles give them."""
    descriptions = {describe_for_caption(info) for info in info_by_series(table).values()}
    if len(descriptions) != 1 or "" in descriptions:
        return ""
    return f"Setup: {descriptions.pop()}."


def _accuracy_numbers(
    calls: pd.DataFrame, conditions: Iterable[str] | None, interval: str, published: pd.DataFrame
) -> pd.DataFrame:
    """Return the rows that all three figures start from.

    They are the accuracy under each of `conditions` and with no memory, then the reference levels, and the difference
    of each user-defined condition from true labels.
    """
    if conditions is not None:
        conditions = list(conditions)  # it is read twice
    ours = metrics_on_all_seeds(calls, ["accuracy", *REFERENCE_LEVELS, MINUS_TRUE], interval)
    parts = [ours[ours.metric != MINUS_TRUE], custom_condition_differences(ours, conditions)]
    if len(published):
        published = published[published.metric.isin(["accuracy", "ceiling"])]
        published = published.assign(condition=published.condition.where(published.metric == "accuracy"))
        chance = published.drop_duplicates(["series", "k", "block"])
        chance = chance.assign(metric="chance", condition=None, value=100 / len(Routing().about.choices))
        parts += [published, chance]
    numbers = select_conditions(concat_rows(*parts), conditions)
    accuracies = numbers[numbers.metric == "accuracy"]
    others = numbers[(numbers.metric != "accuracy") & numbers.series.isin(accuracies.series)]
    return concat_rows(accuracies, others)


def _background(numbers: pd.DataFrame) -> list[str]:
    return [describe_conditions(numbers), describe_sources(numbers)]


def _shared_notes(table: pd.DataFrame, numbers: pd.DataFrame, on_intervals: str, names: Names) -> list[str]:
    """Return the notes of all three figures: on the intervals, the reference levels, and any run that isn't drawn."""
    metrics = set(numbers.metric)
    on_levels = [level.explanation for metric, level in REFERENCE_LEVELS.items() if metric in metrics]
    return [on_intervals, *on_levels, describe_missing(table, numbers, names)]


def _panel_titles(
    numbers: pd.DataFrame, table: pd.DataFrame, names: Names, endings: Mapping[str, str]
) -> dict[str, Title]:
    """Return the title of each series' panel. Its entry in `endings`, if it has one, is added to the detail."""
    accuracies = numbers[numbers.metric == "accuracy"]
    is_loop = accuracies.k.isna().all()
    titles = series_titles(accuracies, table, names, cases_noun="cases per point" if is_loop else "cases")
    for series, title in titles.items():
        if series in endings:
            titles[series] = title._replace(detail=f"{title.detail}; {endings[series]}")
    return titles


def _describe_differences(numbers: pd.DataFrame) -> dict[str, str]:
    """Return, by series, a phrase that says how far each user-defined condition is from true labels."""
    phrases: dict[str, list[str]] = {}
    rows = add_figure_text(numbers[numbers.metric == MINUS_TRUE])
    for series, condition, difference in zip(rows.series, rows.condition, rows.figure, strict=True):
        phrases.setdefault(series, []).append(f"{condition_in_words(condition)} minus true labels {difference}")
    return {series: ", ".join(series_phrases) for series, series_phrases in phrases.items()}


def _describe_loop_endings(table: pd.DataFrame, numbers: pd.DataFrame) -> dict[str, str]:
    """Return, by series, a phrase with the gap, the lift and any user-defined condition in the loop's last trials."""
    shows_true_and_flipped = set(TRUE_AND_FLIPPED) <= set(numbers.condition)
    endings = {}
    for series in each_series(table[table.k.isna()]):
        block = series.last_block()
        phrases = []
        judged = list(judgements(series)) if shows_true_and_flipped else []
        if judged:
            on_all_seeds = judged[-1]
            block = on_all_seeds.place.block
            for metric, estimate in (("gap", on_all_seeds.gap), ("lift", on_all_seeds.lift)):
                if estimate:
                    phrases.append(f"{metric} {points(estimate.value)}")
        key = series.identity["series"]
        last_rows = numbers[(numbers.series == key) & numbers.block.isin([block])]
        phrases += _describe_differences(last_rows).values()
        if phrases and len(last_rows):
            endings[key] = f"in {format_trials(last_rows.iloc[0])}, {', '.join(phrases)}"
    return endings


def _explain_loop_endings(numbers: pd.DataFrame) -> str:
    """Return the sentence that defines the gap and the lift, which the titles of the learning curves quote."""
    sentence = "The gap is accuracy with true labels minus accuracy with flipped labels, in percentage points"
    if NO_MEMORY in set(numbers.condition):
        sentence += ", and the lift is accuracy with true labels minus accuracy with no memory"
    return f"{sentence}."

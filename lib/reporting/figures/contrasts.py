"""These figures show what changes when the reward labels are flipped, or when the memory is taken away.

The gap is accuracy with true labels minus accuracy with flipped labels. The lift is accuracy with true labels minus
accuracy with no memory.
"""

from collections.abc import Iterable, Sequence

import pandas as pd
from matplotlib.axes import Axes

from ...analysis.metrics import MINUS_TRUE
from ...analysis.series import each_series, nearest_size
from ...analysis.trace import trace_table as trace_numbers
from ...conversions import format_count
from ...schema.designs import DEFAULT_MARGIN, MAIN_RESULT_SIZE
from ..names import Names, add_place_columns, join_with_and, series_names, sort_conditions, task_by_series
from ..sentences import verdicts
from ..tables import join_verdicts
from ..terms import condition_in_words
from .canvas import PAGE_WIDTH, Canvas, Caption, Drawing, Plot, Title, default_width, empty_figure
from .captions import (
    FLIP,
    describe_intervals,
    describe_missing,
    describe_sources,
    format_trials,
    memory_of,
    series_titles,
)
from .colours import BLUE, GREEN, GREY, PALE_GREY, RED, palette
from .dot_plot import draw_baselines, draw_chance_line, draw_dot_plot, set_axis_from_zero, set_percent_axis
from .numbers import (
    ESTIMATE_COLUMNS,
    calls_at_sizes,
    concat_rows,
    custom_condition_differences,
    mark_invalid,
    metrics_by_scope,
    metrics_on_all_seeds,
    published_rows,
)
from .text import LABEL_SIZE, wrap

_DIFFERENCE_AXIS = "Difference (percentage points)"
_METRIC_NOTES = {
    "gap": "The gap is accuracy with true labels minus accuracy with flipped labels.",
    "lift": "The lift is accuracy with true labels minus accuracy with no memory.",
    MINUS_TRUE: "A dot that is named after a condition is accuracy under it minus accuracy with true labels.",
}
# The note on the grey band explains "negligible", and `Canvas.finish` explains "invalid".
_VERDICT_MEANINGS = {
    "reads_labels": "the gap is clearly above zero",
    "opposes_labels": "the gap is clearly below zero",
    "memory_unused": "the memory does not affect the answers",
    "inconclusive": "the test cannot tell whether the labels matter",
}
# What follows "24 seeds" in a row's title, by the scope of its seeds.
_SCOPE_ENDINGS = {"planned": "", "supplement": " added later", "pooled": " together (exploratory)"}
# These checks fail when the flipped labels never reach the store or the prompt. That makes a gap invalid, but it is
# the very fault that a trace is meant to show.
_CHECKS_SHOWN_BY_A_TRACE = ("same_store", "same_prompt")


def gaps(
    table: pd.DataFrame,
    k: int | None = None,
    *,
    conditions: Iterable[str] | None = None,
    margin: float = DEFAULT_MARGIN,
    interval: str = "calibrated",
    published: pd.DataFrame | None = None,
    ax: Axes | None = None,
    width: float | None = None,
    names: Names = None,
) -> Drawing:
    """Draw each model's gap, lift and verdict, at one memory size and at the end of the agent loop.

    A condition that you defined is drawn too, as its difference from true labels, unless `conditions` leaves it out.
    A gap within `margin` points of zero is negligible. `help(lib.figures)` explains the other options.
    """
    ours = _gap_numbers(table, k, conditions, margin, interval)
    published_size = k or nearest_size(table) or MAIN_RESULT_SIZE
    theirs = published_rows(published, f"metric == 'gap' and (k == {published_size} or block > 0)")
    numbers = concat_rows(ours, theirs.assign(condition=None))
    if numbers.empty:
        return empty_figure("both true and flipped labels", ax, width)
    estimates = add_place_columns(numbers, table).assign(colour=_dot_colours(numbers))

    def draw(canvas: Canvas, shown_series: Sequence[str]) -> None:
        rows, dots = _gap_rows(estimates[estimates.series.isin(shown_series)], table, names, 0.3 * canvas.width)
        (panel,) = draw_dot_plot(canvas, dots.assign(panel=0), rows, {0: Title("")})
        band = pd.DataFrame({"value": [-margin, margin]})
        set_axis_from_zero(panel.ax, _DIFFERENCE_AXIS, concat_rows(numbers[ESTIMATE_COLUMNS], band))
        panel.ax.axvspan(-margin, margin, color=PALE_GREY, lw=0, zorder=0)

    notes = [*_describe_metrics(numbers), describe_intervals(interval)]
    notes.append(f"A gap is negligible if its interval lies inside the grey band (±{margin:g} points).")
    notes.append(_describe_verdicts(numbers))
    if len(theirs):
        notes.append("Diamonds are published figures, which have no comparable interval.")
    if any(about.measure != "accuracy" for about in task_by_series(table).values()):
        notes.append("Where answers were not graded, the gap is how far they move toward those labelled as successes.")
    notes.append(describe_missing(table, numbers, names))

    heading = "The effect of flipping the reward labels in each model's memory"
    if "lift" in set(numbers.metric):
        heading += ", and of having a memory at all"
    caption = Caption(f"{heading}.", [FLIP, describe_sources(numbers)], notes)
    return Plot(numbers, caption, 56, list(numbers.series.unique()), draw).render(ax, width)


def _gap_numbers(
    table: pd.DataFrame, k: int | None, conditions: Iterable[str] | None, margin: float, interval: str
) -> pd.DataFrame:
    """Return the gaps and lifts with their verdicts: at size `k` and in the loop, or else at each main result."""
    all_verdicts = verdicts(table if k is None else calls_at_sizes(table, k, None), margin)
    if k:
        shown = all_verdicts
    else:
        # Seeds that were added later have verdicts of their own, at the same place as a main result.
        main = {(verdict.setup["series"], verdict.place) for verdict in all_verdicts if verdict.role == "headline"}
        shown = [verdict for verdict in all_verdicts if (verdict.setup["series"], verdict.place) in main]
    all_series = each_series(calls_at_sizes(table, *(verdict.place.k for verdict in shown)))
    metrics = metrics_by_scope(all_series, list(_METRIC_NOTES), interval)
    chosen = pd.concat([metrics[metrics.metric != MINUS_TRUE], custom_condition_differences(metrics, conditions)])
    numbers = join_verdicts(chosen, shown)
    return numbers.assign(invalid=numbers.verdict == "invalid").drop(columns=["role", "study_rule"])


def _gap_rows(
    estimates: pd.DataFrame, table: pd.DataFrame, names: Names, prefix_width: float
) -> tuple[dict[int, Title], pd.DataFrame]:
    """Return the row titles and the dots of `gaps`. Each experiment has a heading, with a row for each model below."""
    titles: list[Title] = []
    dots = []
    for _, in_experiment in estimates.groupby(["experiment", estimates.k.fillna(0)]):
        k = in_experiment.k.iloc[0]
        heading = "End of the agent loop" if pd.isna(k) else f"Fixed memory of {format_count(k, 'attempt')}"
        titles.append(Title(heading, weight="bold"))
        for _, in_row in in_experiment.groupby(["series", "scope"], sort=False):
            title = _gap_row_title(in_row, table, names)
            in_row = in_row.assign(row=len(titles))
            titles.append(title)
            # The verdict is written above the values, as a dot that has no value.
            verdict = in_row.head(1).dropna(subset="verdict").drop(columns=ESTIMATE_COLUMNS)
            verdict_names = [name.replace("_", " ") for name in verdict.verdict]
            dots.append(verdict.assign(prefix=verdict_names, colour=title.style["color"]))
            prefixes = [
                wrap(condition_in_words(condition), prefix_width, LABEL_SIZE, max_lines=1)
                if metric == MINUS_TRUE
                else metric
                for metric, condition in zip(in_row.metric, in_row.condition, strict=True)
            ]
            dots.append(in_row.assign(prefix=prefixes).dropna(subset="value"))
    return dict(enumerate(titles)), concat_rows(*dots)


def _gap_row_title(estimates: pd.DataFrame, table: pd.DataFrame, names: Names) -> Title:
    """Return the title of one row of `gaps`, which says which seeds, and in a loop which trials, the row covers."""
    first = estimates.iloc[0]
    title = series_titles(estimates.head(1).drop(columns="n"), table, names)[first.series]
    detail = title.detail + _SCOPE_ENDINGS[first.scope]
    if first.experiment == "loop" and first.source != "published":
        detail += f", {format_trials(first)}"
    return title._replace(detail=detail)


def _dot_colours(numbers: pd.DataFrame) -> pd.Series:
    """Return each row's colour. Each rule here overrides the ones before it."""
    colours = pd.Series(BLUE, numbers.index)
    colours = colours.mask(numbers.metric == "lift", GREEN)
    custom_conditions = numbers.condition.where(numbers.metric == MINUS_TRUE)
    custom_colours = custom_conditions.map(palette(sort_conditions(custom_conditions.dropna())))
    colours = colours.mask(custom_conditions.notna(), custom_colours)
    colours = colours.mask(numbers.invalid, RED)
    return colours.mask(numbers.source == "published", GREY)


def _describe_metrics(numbers: pd.DataFrame) -> list[str]:
    return [note for metric, note in _METRIC_NOTES.items() if metric in set(numbers.metric)]


def _describe_verdicts(numbers: pd.DataFrame) -> str:
    """Return a sentence on the meaning of each verdict that is shown."""
    shown = set(numbers.verdict.dropna())
    return " ".join(
        f"“{verdict.replace('_', ' ').capitalize()}” means that {meaning}."
        for verdict, meaning in _VERDICT_MEANINGS.items()
        if verdict in shown
    )


def formats(
    table: pd.DataFrame,
    k: int | None = None,
    *,
    interval: str = "calibrated",
    width: float | None = None,
    names: Names = None,
) -> Drawing:
    """Draw a row for each model and memory format at size `k`. One panel has accuracy, and one the gap and the lift."""
    if k is None:
        k = nearest_size(table)
    numbers = metrics_on_all_seeds(calls_at_sizes(table, k or 0), ["accuracy", "gap", "lift", "chance"], interval)
    is_other_accuracy = (numbers.metric == "accuracy") & (numbers.condition != "true")
    numbers = numbers[numbers.k.isin([k]) & ~is_other_accuracy]
    dots = numbers[numbers.metric != "chance"]
    if dots.empty:
        return empty_figure(f"true labels in a fixed memory of size {k}", None, width)

    titles = series_titles(dots, table, names)
    # A title starts with its model, so this keeps the formats of one model together.
    series_in_order = sorted(titles, key=lambda series: titles[series].name.split(",")[0])
    dots = dots.assign(
        row=dots.series,
        panel=dots.metric.replace("lift", "gap"),
        prefix=dots.metric.replace("accuracy", ""),
        colour=_dot_colours(dots),
    )
    chance_levels = set(numbers.value[numbers.metric == "chance"])
    axis_labels = {"accuracy": "Accuracy with true labels (%)", "gap": _DIFFERENCE_AXIS}

    def draw(canvas: Canvas, shown_series: Sequence[str]) -> None:
        shown_dots = dots[dots.series.isin(shown_series)]
        rows = {series: titles[series] for series in shown_series}
        panels = {key: Title("") for key in axis_labels if key in set(shown_dots.panel)}
        for key, ax, _ in draw_dot_plot(canvas, shown_dots, rows, panels):
            set_axis_from_zero(ax, axis_labels[str(key)], dots.loc[dots.panel == key, ESTIMATE_COLUMNS].astype(float))
            if key == "accuracy":
                for chance in chance_levels:
                    draw_chance_line(ax, chance)

    notes = [f"Each case is asked with {memory_of(k)}.", *_describe_metrics(numbers), describe_intervals(interval)]
    if chance_levels:
        notes.append("The dotted line is the accuracy of a random guess.")
    notes.append(describe_missing(table, dots, names))
    background = ["A format is the way that the past attempts are written into the prompt.", FLIP]
    caption = Caption("Results for each model and memory format.", [*background, describe_sources(numbers)], notes)
    return Plot(numbers, caption, PAGE_WIDTH, series_in_order, draw).render(None, width)


def trace(
    table: pd.DataFrame,
    k: int | None = None,
    *,
    ax: Axes | None = None,
    width: float | None = None,
    names: Names = None,
) -> Drawing:
    """Draw how often flipping the labels changed the memory, the prompt, the answer and the score.

    The first stage that doesn't change is where the feedback is lost. Each run has a panel.
    """
    numbers = trace_numbers(each_series(table if k is None else calls_at_sizes(table, k, None)))
    if numbers.empty:
        return empty_figure("both true and flipped labels", ax, width)
    calls = calls_at_sizes(table, *(None if pd.isna(size) else size for size in numbers.k))
    numbers = mark_invalid(numbers, each_series(calls), ignoring=_CHECKS_SHOWN_BY_A_TRACE)

    name_of = series_names(table, names)
    titles = {}
    for series, stages in add_place_columns(numbers, table).groupby("series", sort=False):
        name = name_of[str(series)]
        detail = f"{name.kind}; {stages.test.iloc[0]}; {format_count(stages.pairs.max(), 'case')}"
        titles[str(series)] = Title(name.model, detail, invalid=bool(stages.invalid.any()))
    rows = {stage: Title(stage) for stage in numbers.stage}
    dots = numbers.assign(row=numbers.stage, panel=numbers.series, value=numbers.share, low=None, high=None)
    dots = dots.assign(prefix=dots.value.isna().map({True: "unknown", False: ""}), colour=BLUE)

    def draw(canvas: Canvas, shown_series: Sequence[str]) -> None:
        for panel in draw_dot_plot(canvas, dots, rows, {series: titles[series] for series in shown_series}):
            set_percent_axis(panel.ax, "Cases changed by the flip (%)")
            panel.ax.barh(panel.dots.y, panel.dots.value.fillna(0), height=1, color=BLUE, alpha=0.3, lw=0)

    notes = [
        "Each case is asked with true labels and with flipped labels, and a bar shows how often that stage differs "
        "between the two. The feedback is lost at the stage where the bars drop."
    ]
    if numbers.share.isna().any():
        notes.append("“Unknown” means that the test could not observe that stage.")
    notes.append(describe_missing(table, numbers, names))
    heading = "How often flipping the reward labels changes each stage, from the memory to the score."
    caption = Caption(heading, [FLIP, describe_sources(numbers)], notes)
    return Plot(numbers, caption, default_width(len(titles)), list(titles), draw).render(ax, width)


def variants(
    numbers: pd.DataFrame,
    x_label: str,
    y_label: str,
    lines: Sequence[str] = (),
    *,
    ax: Axes | None = None,
    width: float | None = None,
    names: Names = None,
) -> Drawing:
    """Draw the result of an experiment from `lib.open_questions`, with a panel for each model and format.

    `numbers` is the answer's table, which has a row for each `variant`. `x_label` names what was varied, and
    `y_label` what was measured. `lines` names further columns, whose values are marked for comparison.
    """
    if numbers.empty:
        return empty_figure("this question", ax, width)
    # Each variant is often a series of its own, so the panels go by model and format instead.
    format_names = numbers.reindex(columns=["format"])["format"].fillna("").astype(str)
    panel_keys = numbers.model + " " + format_names
    dots = numbers.assign(
        series=panel_keys, panel=panel_keys, template="", row=numbers.variant.astype(str), colour=BLUE
    )
    titles = series_titles(dots, dots, names)
    rows = {None: Title(x_label, weight="bold")} | {variant: Title(variant) for variant in dots.row}

    canvas = Canvas(ax, width, 44 if len(titles) == 1 else PAGE_WIDTH)
    for panel in draw_dot_plot(canvas, dots, rows, titles):
        set_axis_from_zero(panel.ax, y_label, numbers[[*ESTIMATE_COLUMNS, *lines]].astype(float))
        for column in lines:
            draw_baselines(panel.ax, panel.dots[column], panel.dots.y)

    notes = [describe_intervals("calibrated")]
    if lines:
        notes.append(f"Vertical marks show the values for the {join_with_and(lines)}.")
    return canvas.finish(numbers, Caption(f"{y_label}, by {x_label.lower()}.", [describe_sources(numbers)], notes))

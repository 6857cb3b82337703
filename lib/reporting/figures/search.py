"""This figure shows the result of a search for the best memory."""

from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd
from matplotlib.axes import Axes

from ...memory import Memory
from ...stats import Estimate
from ..memory_words import describe_memory
from .canvas import Canvas, Caption, Drawing, Title, empty_figure
from .colours import BLUE, GREEN, GREY, ORANGE
from .dot_plot import draw_dot_plot, set_axis_from_zero
from .numbers import ESTIMATE_COLUMNS

MAX_SEARCH_ROWS = 8


class _LiftDot(NamedTuple):
    """A _LiftDot is one memory's lift at one stage. All but its last two fields become the figure's `numbers`."""

    stage: str  # "fresh" for the confirmation on new cases, or "search"
    memory: str
    value: float
    low: float | None
    high: float | None
    cases: int
    colour: str
    prefix: str = ""


def draw_search(
    confirmed: Mapping[str, Estimate | None],
    confirmation_cases: int,
    ranking: pd.DataFrame,
    memories: Mapping[str, Memory],
    agent_name: str,
    *,
    ax: Axes | None = None,
    width: float | None = None,
) -> Drawing:
    """Draw the lifts that were confirmed on new cases, above the lifts that were seen during the search.

    `confirmed` holds the winner's lift and then the default memory's, by name. `ranking` has a row for each memory
    that was tried, with the best first.
    """
    if ranking.empty:
        return empty_figure("a memory search", ax, width)
    rows: dict[str, Title] = {}
    lifts: list[_LiftDot] = []
    for name, lift in confirmed.items():
        if lift is None:
            continue
        label = _short_description(memories[name])
        if name == list(confirmed)[-1]:
            label += " (default)"
        rows["fresh"] = Title(f"Confirmed on {confirmation_cases:,} new cases", weight="bold")
        rows[f"fresh {name}"] = Title(label)
        lifts.append(_LiftDot("fresh", name, lift.value, lift.low, lift.high, confirmation_cases, _colour_of(lift)))
    rows["search"] = Title("Rough estimates from the search", weight="bold")
    for name, value, cases in ranking.head(MAX_SEARCH_ROWS)[["memory", "lift", "cases"]].itertuples(index=False):
        rows[f"search {name}"] = Title(_short_description(memories[name]))
        lifts.append(_LiftDot("search", name, value, None, None, cases, GREY, prefix=f"{cases:,} cases:"))

    numbers = pd.DataFrame(lifts)
    dots = numbers.assign(row=numbers.stage + " " + numbers.memory, panel=0, source="")
    canvas = Canvas(ax, width, default_width=52)
    (panel,) = draw_dot_plot(canvas, dots, rows, {0: Title("")})
    set_axis_from_zero(panel.ax, "Lift over no memory (points)", panel.dots[ESTIMATE_COLUMNS])

    notes = [
        f"The results are for {agent_name}. The lift is accuracy with the memory minus accuracy with no memory. "
        "Bars show 95% intervals. Each round of the search dropped the weaker memories and doubled the cases. "
        "Rows with different numbers of cases have different baselines, so they can't be compared. The search "
        "favours lucky memories, so quote only the confirmed lifts."
    ]
    if len(ranking) > MAX_SEARCH_ROWS:
        notes.append(f"The search also tried and dropped {len(ranking) - MAX_SEARCH_ROWS} more, which its table lists.")
    caption = Caption("How much each memory improves accuracy over having no memory.", notes=notes)
    return canvas.finish(numbers.drop(columns=["colour", "prefix"]), caption)


def _colour_of(lift: Estimate) -> str:
    if lift.above_zero:
        return GREEN
    if lift.below_zero:
        return ORANGE
    return BLUE


def _short_description(memory: Memory) -> str:
    """Describe a memory without articles, as in "8 most similar successes", so that it fits beside a row."""
    return describe_memory(memory, briefly=True).replace("the ", "").removeprefix("a ")

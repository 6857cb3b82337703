"""A memory search: what was confirmed, above what was tried."""

from collections.abc import Mapping

import pandas as pd
from matplotlib.axes import Axes

from ...memory import Memory
from ...stats import Estimate
from ..memories import in_words
from .canvas import MUTED, Canvas, Drawing, Title, nothing
from .marks import BLUE, COLOURS, GREEN, dot_rows, x_axis

MOST_ROWS = 8


def search_figure(
    fresh: Mapping[str, Estimate | None],
    cases: int,
    searched: pd.DataFrame,
    memories: Mapping[str, Memory],
    who: str,
    *,
    ax: Axes | None = None,
    width: float | None = None,
) -> Drawing:
    """`fresh` has the confirmed lifts, the winner's and then the default's. `searched` is ranked."""
    if searched.empty:
        return nothing("a memory search", ax, width)
    rows, marks = {}, []
    for name, lift in fresh.items():
        if lift:
            rows["fresh"] = Title(f"Confirmed on {cases:,} fresh cases", weight="bold")
            rows[f"fresh {name}"] = Title(_called(memories[name]) + (" (default)" if name == [*fresh][-1] else ""))
            colour = GREEN if (lift.low or 0) > 0 else COLOURS["flipped"] if (lift.high or 0) < 0 else BLUE
            marks.append(("fresh", name, lift.value, lift.low, lift.high, cases, colour, ""))
    rows["search"] = Title("In the search, not to be quoted", weight="bold")
    for name, value, n in searched.head(MOST_ROWS)[["memory", "lift", "cases"]].itertuples(index=False):
        rows[f"search {name}"] = Title(_called(memories[name]))
        marks.append(("search", name, value, None, None, n, MUTED, f"{n:,} cases:"))
    numbers = pd.DataFrame(marks, columns=["stage", "memory", "value", "low", "high", "cases", "colour", "word"])
    drawn = numbers.assign(row=numbers.stage + " " + numbers.memory, panel=0, source="")
    canvas = Canvas(ax, width, 52)
    for _, axes, own in dot_rows(canvas, drawn, rows, {0: Title("")}):
        x_axis(axes, "Lift over no memory (points)", own[["value", "low", "high"]])
    note = f"{who}. Bars: 95% intervals. The worse ones were dropped each time the cases doubled."
    if len(searched) > MOST_ROWS:
        note += f" The table has {len(searched) - MOST_ROWS} more that were dropped."
    return canvas.finish(numbers.drop(columns=["colour", "word"]), "The lift of each memory.", note)


def _called(memory: Memory) -> str:
    return in_words(memory, briefly=True).replace("the ", "").replace(" in agent", "").removeprefix("a ")

"""A memory search: what was confirmed, above what was tried."""

from collections.abc import Mapping

import pandas as pd
from matplotlib.axes import Axes

from ...memory import Memory
from ...prompts import DEFAULT
from ...stats import Estimate
from .canvas import MUTED, Canvas, Drawing, Title, nothing
from .marks import BLUE, COLOURS, GREEN, dot_rows, x_axis

MOST_ROWS = 8
_KEEP = {"all": "all attempts", "successes": "successes", "unlabelled": "no labels"}


def search_figure(
    fresh: Mapping[str, Estimate | None],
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
            rows["fresh"] = Title(f"Confirmed on {lift.seeds:,} fresh cases", weight="bold")
            rows[f"fresh {name}"] = Title(_called(memories[name]) + " (default)" * (name == [*fresh][-1]))
            colour = GREEN if (lift.low or 0) > 0 else COLOURS["flipped"] if (lift.high or 0) < 0 else BLUE
            marks.append(("fresh", name, lift.value, lift.low, lift.high, lift.seeds, colour, ""))
    rows["search"] = Title("In the search, not to be quoted", weight="bold")
    for name, value, cases in searched.head(MOST_ROWS)[["memory", "lift", "cases"]].itertuples(index=False):
        rows[f"search {name}"] = Title(_called(memories[name]))
        marks.append(("search", name, value, None, None, cases, MUTED, f"{cases:,} cases:"))
    numbers = pd.DataFrame(marks, columns=["stage", "memory", "value", "low", "high", "cases", "colour", "word"])
    drawn = numbers.assign(row=numbers.stage + " " + numbers.memory, panel=0, source="")
    canvas = Canvas(ax, width, 52)
    for _, axes, own in dot_rows(canvas, drawn, rows, {0: Title("")}):
        x_axis(axes, "Lift over no memory (points)", own[["value", "low", "high"]])
    note = f"{who}. Bars: 95% intervals. The worse half was dropped each time the cases doubled."
    note += f" The table has {len(searched) - MOST_ROWS} more that were dropped." * (len(searched) > MOST_ROWS)
    return canvas.finish(numbers.drop(columns=["colour", "word"]), "The lift of each memory.", note)


def _called(memory: Memory) -> str:
    written = memory.format if isinstance(memory.format, str) else memory.format.name or "own"
    pick = "by shared words" if memory.pick == "similar" and memory.embed is None else memory.pick
    return f"{_KEEP[memory.keep]}, {memory.size} {pick}" + f", in the {written} format" * (written != DEFAULT)

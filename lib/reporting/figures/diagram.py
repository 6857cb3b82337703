"""The design of the flip test, drawn from a real memory of the task."""

import textwrap
from itertools import accumulate
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from ...conditions import PAIR
from ...routing import Routing
from ..names import Names
from ..terms import called
from .canvas import MUTED, Canvas, Drawing, Plot
from .lettering import LINE, depth, fitted, pt
from .marks import COLOURS

_NARROWEST = 19  # ems that the two memories need side by side
_ARROW = 2.6  # the room between two boxes


def design_diagram(
    seed: int = 12, k: int = 4, *, ax: Axes | None = None, width: float | None = None, names: Names = None
) -> Drawing:
    """Draws the flip test. It shows no model, so `names` changes nothing."""
    task = Routing()
    rewards: dict[str, Any] = {"true": int, "flipped": task.about.scale.flip}
    rows = [(name, e.case.group, e.output, rewards[name](e.reward)) for name in PAIR for e in task.history(seed, k)]
    numbers = pd.DataFrame(rows, columns=["condition", "region", "route", "reward"], dtype=object)
    rule = ", ".join(f"{region}:\N{NO-BREAK SPACE}{route}" for region, route in task.rule(seed).items())
    note = f"The example is from seed {seed}. Orders also have a size, a colour and a code."
    heading = "The flip test. The same past attempts are labelled differently, so only the labels can explain a gap."
    return Plot(numbers, heading, [note], 36, (), lambda canvas, _: _draw(canvas, rule, numbers)).drawn(ax, width)


def _draw(canvas: Canvas, rule: str, memories: pd.DataFrame) -> None:
    wide = max(canvas.width - 1, _NARROWEST)
    scale = (canvas.width - 1) / wide
    first, second, third = (
        fitted(words, wide - 1.5, most=None)
        for words in (
            "A hidden rule gives each region a route",
            "The model routes the same new orders, once under each set of labels",
            "Gap: accuracy with true minus flipped labels",
        )
    )
    first += "\n" + "\n".join(textwrap.wrap(rule, int(1.8 * (wide - 1.5))))
    heights = [depth(first), 1.9 + LINE * len(memories) / 2, depth(second), depth(third)]
    *tops, bottom = accumulate((height + _ARROW for height in heights), initial=0.8)
    bottom -= _ARROW - 0.8
    (ax,) = canvas.grid(1, 1, [scale * bottom + 0.9])
    ax.set(xlim=(-wide / 2, wide / 2), ylim=(bottom, 0))
    ax.set_axis_off()
    look: dict[str, Any] = {"size": pt(min(scale, canvas.tallest / bottom)), "ha": "center", "va": "top"}
    look["in_layout"] = False
    box = {"boxstyle": "round,pad=0.45", "fc": "none"}
    for top, words in ((tops[0], first), (tops[2], second), (tops[3], third)):
        ax.text(0, top, words, bbox=box | {"ec": MUTED}, **look)
    for x, (name, past) in zip((-4.9, 4.9), memories.groupby("condition", sort=False), strict=True):
        colour = COLOURS[str(name)]
        lines = [f"{region:<7}{route:<5}{reward}" for _, region, route, reward in past.values]
        ax.text(x, tops[1], called(str(name)), color=colour, weight="bold", **look)
        ax.text(x, tops[1] + 1.9, "\n".join(lines), family="monospace", bbox=box | {"ec": colour}, **look)
    arrow = {"arrowstyle": "-|>", "color": MUTED, "shrinkA": 0, "shrinkB": 0}
    for top in tops[1:]:
        ax.annotate("", (0, top - 0.6), (0, top - _ARROW + 0.6), arrowprops=arrow, in_layout=False)

"""The design of the flip test, drawn from a real memory of the task."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from ...conditions import PAIR
from ...routing import Routing
from ..names import Names
from ..terms import called
from .canvas import MUTED, Canvas, Drawing
from .lettering import pt
from .marks import COLOURS

_WIDE = 34  # ems of the diagram's lettering


def design_diagram(
    seed: int = 12, k: int = 4, *, ax: Axes | None = None, width: float | None = None, names: Names = None
) -> Drawing:
    """It shows no model, so `names` changes nothing."""
    task, canvas = Routing(), Canvas(ax, width, _WIDE + 2)
    rewards: dict[str, Any] = {"true": int, "flipped": task.about.scale.flip}
    rows = [(name, e.case.group, e.output, rewards[name](e.reward)) for name in PAIR for e in task.history(seed, k)]
    numbers = pd.DataFrame(rows, columns=["condition", "region", "route", "reward"], dtype=object)
    scale, below = min((canvas.width - 1) / _WIDE, 1.2), 10.5 + 1.3 * k
    (ax,) = canvas.grid(1, 1, scale * (below + 8) + 0.6)
    ax.set(xlim=(-_WIDE / 2, _WIDE / 2), ylim=(below + 8, 0))
    ax.set_axis_off()
    look: dict[str, Any] = {"size": pt(min(scale, 1, canvas.tallest / (below + 8))), "ha": "center", "va": "top"}
    look |= {"in_layout": False, "linespacing": 1.3}
    box = {"boxstyle": "round,pad=0.45", "fc": "none"}
    rule = ", ".join(f"{region}: {route}" for region, route in task.rule(seed).items())
    ax.text(0, 0.7, f"A hidden rule gives each region a route\n{rule}", bbox=box | {"ec": MUTED}, **look)
    for x, (name, past) in zip((-5.5, 5.5), numbers.groupby("condition", sort=False), strict=True):
        colour = COLOURS[str(name)]
        lines = [f"{region:<7}{route:<5}{reward}" for _, region, route, reward in past.values]
        ax.text(x, 5.9, called(str(name)), color=colour, weight="bold", **look)
        ax.text(x, 7.8, "\n".join(lines), family="monospace", bbox=box | {"ec": colour}, **look)
    ax.text(0, below + 0.7, "The model routes the same new orders under each", bbox=box | {"ec": MUTED}, **look)
    ax.text(0, below + 5.2, "Gap: accuracy with true minus flipped labels", bbox=box | {"ec": MUTED}, **look)
    for y in (4, below - 1.7, below + 2.7):
        ax.annotate("", (0, y + 1.8), (0, y), arrowprops={"arrowstyle": "-|>", "color": MUTED}, in_layout=False)
    note = f"An example from seed {seed}; orders also have a size, a colour and a code."
    caption = "The flip test. The same past attempts are labelled differently, so only the labels can explain a gap."
    return canvas.finish(numbers, caption, note)

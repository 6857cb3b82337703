"""The design of the flip test, drawn from a real memory of the task."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from ...routing import Routing
from ..names import Names
from ..terms import called
from .canvas import MUTED, Canvas, Drawing
from .lettering import pt
from .marks import COLOURS

_WIDE = 34  # ems of the diagram's lettering


def design_diagram(
    seed: int = 12,
    k: int = 4,
    *,
    table: pd.DataFrame | None = None,
    ax: Axes | None = None,
    width: float | None = None,
    names: Names = None,
) -> Drawing:
    """Given a table, it shows only what that ran. It shows no model, so `names` changes nothing."""
    task, canvas = Routing(), Canvas(ax, width, _WIDE + 2)
    unlabelled = table is None or "none" in set(table.condition[~table.k.isin([0])])
    ways = {"fixed": "random (a fixed memory)", "loop": "the model's own earlier answers (the loop)"}
    made = [way for name, way in ways.items() if table is None or name in set(table.experiment)]
    shown = ("true", "flipped", "none")[: 2 + unlabelled]
    rewards: dict[str, Any] = {"true": int, "flipped": task.about.scale.flip, "none": lambda _: None}
    rows = [(name, e.case.group, e.output, rewards[name](e.reward)) for name in shown for e in task.history(seed, k)]
    numbers = pd.DataFrame(rows, columns=["condition", "region", "route", "reward"], dtype=object)
    scale, below = min((canvas.width - 1) / _WIDE, 1.2), 10.5 + 1.3 * k
    (ax,) = canvas.grid(1, 1, scale * (below + 8) + 0.6)
    ax.set(xlim=(-_WIDE / 2, _WIDE / 2), ylim=(below + 8, 0))
    ax.set_axis_off()
    look: dict[str, Any] = {"size": pt(min(scale, canvas.height(below + 8) / (below + 8))), "ha": "center", "va": "top"}
    look |= {"in_layout": False, "linespacing": 1.3}
    box = {"boxstyle": "round,pad=0.45", "fc": "none"}
    rule = ", ".join(f"{region}: {route}" for region, route in task.rule(seed).items())
    ax.text(0, 0.7, f"A hidden rule gives each region a route\n{rule}", bbox=box | {"ec": MUTED}, **look)
    for place, (name, past) in enumerate(numbers.groupby("condition", sort=False)):
        x, colour = 11 * (place - (len(shown) - 1) / 2), COLOURS[str(name)]
        lines = [
            f"{region:<7}{route:<5}{' ' if reward is None else reward}" for _, region, route, reward in past.values
        ]
        ax.text(x, 5.9, called(str(name)), color=colour, weight="bold", **look)
        ax.text(x, 7.8, "\n".join(lines), family="monospace", bbox=box | {"ec": colour}, **look)
    ax.text(0, below + 0.7, "The model routes the same new orders under each", bbox=box | {"ec": MUTED}, **look)
    ax.text(0, below + 5.2, "Gap: accuracy with true minus flipped labels", bbox=box | {"ec": MUTED}, **look)
    for y in (4, below - 1.7, below + 2.7):
        ax.annotate("", (0, y + 1.8), (0, y), arrowprops={"arrowstyle": "-|>", "color": MUTED}, in_layout=False)
    note = f"Past attempts are {' or '.join(made)}. An example from seed {seed}; orders also have "
    caption = "The flip test. The same past attempts are labelled differently, so only the labels can explain a gap."
    return canvas.finish(numbers, caption, note + "a size, a colour and a code.")

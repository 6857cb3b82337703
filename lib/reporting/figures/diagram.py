"""The design of the flip test, drawn from a real memory of the task."""

from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import FancyBboxPatch

from ...experiments import memory
from ...routing import Routing
from ..names import Names
from .canvas import MUTED, PAGE, Canvas, Drawing
from .lettering import pt
from .marks import COLOURS

_CARD = 9.4  # wide, in ems of the diagram's lettering
_CAPTION = (
    "The flip test. The same past attempts are shown with true, flipped or no reward labels, and the model "
    "routes the same new orders under each. Only the labels can explain a difference in accuracy."
)


def design_diagram(
    seed: int = 12, k: int = 4, *, ax: Axes | None = None, width: float | None = None, names: Names = None
) -> Drawing:
    """From left to right, or from the top down where it is narrow. It shows no model, so `names` changes nothing."""
    task, canvas = Routing(), Canvas(ax, width, PAGE)
    shown = {name: memory(task, seed, k, name) for name in ("true", "flipped", "none")}
    numbers = pd.DataFrame(
        [(name, entry.case.group, entry.output, entry.reward) for name, past in shown.items() for entry in past],
        columns=["condition", "region", "route", "reward"],
    )
    cards: dict[str, Sequence[Sequence[str]]] = {"Hidden rule": list(task.rule(seed).items())}
    for name, past in shown.items():
        cards[name] = [(str(e.case.group), e.output, "" if e.reward is None else str(e.reward)) for e in past]
    cards["Model"] = [["routes the"], ["same new"], ["orders each"], ["time"]]
    cards["Gap"] = [["accuracy with"], ["true, minus"], ["with flipped"]]
    tall = 3.2 + 1.4 * max(k, 4)
    if canvas.width >= 46:
        corners = [(x, 2.5) for x in (0, 12, 21.9, 31.8, 43.8, 55.8)]
        arrows = [((x, 2.5 + tall / 2), (x + 2.4, 2.5 + tall / 2)) for x in (9.5, 41.3, 53.3)]
        heading, loop, size = (26.6, 1.6), ((48.5, tall + 2.7), (26.6, tall + 2.7)), (65.6, tall + 6)
    else:
        second, third = tall + 4.2, 2 * tall + 7.6
        corners = [(9.9, 0), (0, second), (9.9, second), (19.8, second), (7.8, third), (19.8, third)]
        arrows = [((14.6, tall), (14.6, tall + 2.2)), ((14.6, third - 3.3), (14.6, third))]
        arrows.append(((17.3, third + tall / 2), (19.7, third + tall / 2)))
        heading, size = (14.6, second - 0.7), (29.6, third + tall + 0.4)
        loop = (7.7, third + tall / 2), (4.7, second + tall + 0.1)
    scale = (canvas.width - 1) / size[0]
    (ax,) = canvas.grid(1, 1, scale * size[1] + 0.6)
    ax.set(xlim=(-0.2, size[0]), ylim=(size[1], -0.2))
    ax.set_axis_off()
    letters: dict[str, Any] = {"size": pt(min(scale, canvas.height(size[1]) / size[1], 1)), "in_layout": False}
    for (x, y), (title, rows) in zip(corners, cards.items(), strict=True):
        colour = COLOURS.get(title, mpl.rcParams["text.color"])
        ax.add_patch(FancyBboxPatch((x, y), _CARD, tall, "round,pad=0,rounding_size=0.5", fc="none", ec=colour))
        ax.text(x + 0.6, y + 1.8, title, color=colour, weight="bold", **letters)
        for line, cells in enumerate(rows):
            for offset, cell, ink in zip((0.6, 4.6, 8), cells, (None, None, colour), strict=False):
                ax.text(x + offset, y + 3.6 + 1.4 * line, cell, color=ink, **letters)
    ax.text(*heading, "The same past attempts, labelled three ways", ha="center", **letters)
    arrow = {"arrowstyle": "-|>", "color": MUTED, "lw": 0.9, "shrinkA": 1, "shrinkB": 1}
    for start, end in arrows:
        ax.annotate("", end, start, arrowprops=arrow, **letters)
    bend = "bar,fraction=-0.1" if canvas.width >= 46 else "angle,angleA=0,angleB=90"
    ax.annotate("", loop[1], loop[0], arrowprops=arrow | {"connectionstyle": bend, "ls": (0, (3, 2))}, **letters)
    note = (
        "In a fixed memory the attempts are random; in the loop (dashed) each answer joins the memory. "
        f"An example from seed {seed}; orders also have a size, a colour and a code."
    )
    return canvas.finish(numbers, _CAPTION, note)

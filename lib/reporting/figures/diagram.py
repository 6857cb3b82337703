"""This figure is a diagram of the flip test, with a real memory from the routing task as its example.

Lengths are in ems (see `text`). The y axis runs downward from the top.
"""

import textwrap
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from ...conditions import TRUE_AND_FLIPPED
from ...routing import Routing
from ..names import Names
from ..terms import condition_in_words
from .canvas import Canvas, Caption, Drawing, Plot
from .colours import CONDITION_COLOURS, GREY
from .text import LINE_HEIGHT, ems_to_points, text_height, wrap

_MIN_WIDTH = 19  # the two memories need this much side by side; a narrower diagram is scaled down
_MEMORY_X = {"true": -4.9, "flipped": 4.9}
_MEMORY_TITLE_HEIGHT = 1.9
_BOX_SPACING = 2.6  # an arrow stands in this space
_ARROW_CLEARANCE = 0.6
_MARGIN = 0.8
_CHARACTERS_PER_EM = 1.8
_BOX_STYLE = {"boxstyle": "round,pad=0.45", "facecolor": "none"}


def design_diagram(
    seed: int = 12, k: int = 4, *, ax: Axes | None = None, width: float | None = None, names: Names = None
) -> Drawing:
    """Draw the flip test, with `k` past attempts from `seed` as its example. It shows no model, and ignores `names`."""
    task = Routing()
    attempts = []
    for condition in TRUE_AND_FLIPPED:
        for attempt in task.history(seed, k):
            reward = int(attempt.reward or 0)
            shown_reward = reward if condition == "true" else task.about.scale.flip(reward)
            attempts.append((condition, attempt.case.group, attempt.output, shown_reward))
    numbers = pd.DataFrame(attempts, columns=["condition", "region", "route", "reward"], dtype=object)
    rule = ", ".join(f"{region}:\N{NO-BREAK SPACE}{route}" for region, route in task.rule(seed).items())

    def draw(canvas: Canvas, _: Sequence[str]) -> None:
        _draw_diagram(canvas, rule, numbers)

    caption = Caption(
        "The flip test.",
        background=[
            "A model must send each shop order down the right route, and its memory of past attempts is its only clue. "
            "It sees the same attempts twice: with their true reward labels, and with every label flipped. Only the "
            "labels differ, so only they can explain a gap in accuracy."
        ],
        notes=[
            "Each line of a memory is a past attempt: the order's region, the route tried, and the reward (1 for "
            f"right, 0 for wrong). Orders also have a size, a colour and a code. The example is from seed {seed}."
        ],
    )
    return Plot(numbers, caption, default_width=36, series=(), draw=draw).render(ax, width)


def _draw_diagram(canvas: Canvas, rule: str, attempts: pd.DataFrame) -> None:
    """Draw four steps from the top down, joined by arrows: the rule, the two memories, the test and the gap."""
    width = max(canvas.width - 1, _MIN_WIDTH)
    scale = (canvas.width - 1) / width
    line_width = width - 1.5
    # The rule has no-break spaces, which `wrap` would turn into ordinary ones.
    rule_lines = textwrap.wrap(rule, int(_CHARACTERS_PER_EM * line_width))
    rule_text = "\n".join([wrap("A hidden rule gives each region a route", line_width), *rule_lines])
    test_text = wrap("The model routes the same new orders, once with each memory", line_width, max_lines=None)
    gap_text = wrap("Gap: accuracy with true labels minus accuracy with flipped labels", line_width, max_lines=None)

    memories_height = _MEMORY_TITLE_HEIGHT + LINE_HEIGHT * len(attempts) / len(TRUE_AND_FLIPPED)
    heights = [text_height(rule_text), memories_height, text_height(test_text), text_height(gap_text)]
    rule_top, memories_top, test_top, gap_top = accumulate((h + _BOX_SPACING for h in heights[:-1]), initial=_MARGIN)
    bottom = gap_top + heights[-1] + _MARGIN

    (ax,) = canvas.add_axes(count=1, columns=1, row_heights=[scale * bottom + 0.9])
    ax.set(xlim=(-width / 2, width / 2), ylim=(bottom, 0))
    ax.set_axis_off()
    font_size = ems_to_points(min(scale, canvas.max_height / bottom))
    style: dict[str, Any] = {"size": font_size, "ha": "center", "va": "top", "in_layout": False}

    for top, text in ((rule_top, rule_text), (test_top, test_text), (gap_top, gap_text)):
        ax.text(0, top, text, bbox=_BOX_STYLE | {"edgecolor": GREY}, **style)
    for condition, x in _MEMORY_X.items():
        colour = CONDITION_COLOURS[condition]
        memory = attempts[attempts.condition == condition]
        lines = [f"{region:<7}{route:<5}{reward}" for _, region, route, reward in memory.to_numpy()]
        ax.text(x, memories_top, condition_in_words(condition), color=colour, weight="bold", **style)
        box = _BOX_STYLE | {"edgecolor": colour}
        ax.text(x, memories_top + _MEMORY_TITLE_HEIGHT, "\n".join(lines), family="monospace", bbox=box, **style)

    arrow = {"arrowstyle": "-|>", "color": GREY, "shrinkA": 0, "shrinkB": 0}
    for top in (memories_top, test_top, gap_top):
        head = (0, top - _ARROW_CLEARANCE)
        tail = (0, top - _BOX_SPACING + _ARROW_CLEARANCE)
        ax.annotate("", head, tail, arrowprops=arrow, in_layout=False)

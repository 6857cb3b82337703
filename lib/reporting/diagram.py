"""The design of the flip test, drawn from a real memory of the task."""

from typing import Any

import pandas as pd
from matplotlib.patches import FancyBboxPatch

from ..experiments import memory
from ..routing import Routing
from .style import INK, MUTED, PAGE, Chart, colour, styled


@styled
def design_diagram(seed: int = 12, k: int = 4) -> Chart:
    task = Routing()
    shown = {name: memory(task, seed, k, name) for name in ("true", "flipped", "none")}
    numbers = pd.DataFrame(
        [(name, e.case.group, e.output, e.reward) for name, entries in shown.items() for e in entries],
        columns=["condition", "region", "route", "reward"],
    )
    caption = (
        "The flip test. The same past attempts are shown with true, flipped or no reward labels, and the model "
        "routes the same new orders under each. Only the labels can explain a difference in accuracy."
    )
    card = 0.42 + 0.15 * k
    chart = Chart(
        PAGE,
        card + 1.05,
        numbers,
        caption,
        f"An example from seed {seed}; orders also have a size, a colour and a code.",
    )
    ax = chart.panel(0, 0, PAGE, card + 1.05)
    ax.set(xlim=(0, PAGE), ylim=(card + 1.05, 0))
    ax.axis("off")

    def box(left: float, width: float, title: str, rows: list[tuple[str, ...]], ink: str) -> None:
        ax.add_patch(
            FancyBboxPatch((left, 0.35), width, card, "round,pad=0,rounding_size=0.05", fc="none", ec=ink, lw=1)
        )
        ax.text(left + 0.08, 0.55, title, color=ink, weight="bold")
        for i, cells in enumerate(rows):
            for offset, cell in zip((0.08, 0.52, 0.9), cells, strict=False):
                ax.text(left + offset, 0.77 + 0.15 * i, cell, color=ink if offset == 0.9 else INK)

    def arrow(start: tuple[float, float], end: tuple[float, float], **style: Any) -> None:
        ax.annotate("", end, start, arrowprops={"arrowstyle": "-|>", "color": MUTED, "lw": 0.8, **style})

    box(0.05, 1.0, "Hidden rule", list(task.rule(seed).items()), INK)
    for i, (name, entries) in enumerate(shown.items()):
        rows: Any = [(e.case.group, e.output, "" if e.reward is None else str(e.reward)) for e in entries]
        box(1.35 + 1.14 * i, 1.07, name, rows, colour(name))
    box(5.0, 0.8, "Model", [("routes the",), ("same new",), ("orders each",), ("time",)], INK)
    box(6.1, 0.85, "Gap", [("accuracy",), ("with true,",), ("minus with",), ("flipped",)], INK)
    ax.text(3.02, 0.22, "The same past attempts, labelled three ways", ha="center")
    middle = 0.35 + card / 2
    for start in (1.05, 4.7, 5.8):
        arrow((start + 0.02, middle), (start + 0.29, middle))
    arrow((5.4, 0.37 + card), (3.02, 0.37 + card), connectionstyle="bar,fraction=-0.09", ls=(0, (3, 2)))
    ax.text(
        4.2,
        card + 0.78,
        "Fixed memory: attempts are random. Loop: each answer joins the memory.",
        ha="center",
        color=MUTED,
    )
    return chart

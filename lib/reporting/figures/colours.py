"""The figures share these colours, so that a condition looks the same in all of them.

They come from Okabe and Ito's palette and then from Paul Tol's. Both suit the common kinds of colour blindness.
"""

from collections.abc import Sequence
from itertools import cycle

from ...conditions import NO_MEMORY

BLUE = "#0072B2"
ORANGE = "#D55E00"
GREEN = "#009E73"
RED = "#C00020"  # only for an invalid test
GREY = "#6B6B6B"
PALE_GREY = "#88888833"

CONDITION_COLOURS = {
    "true": BLUE,
    "flipped": ORANGE,
    "random": "#CC79A7",
    "shuffled": "#E69F00",
    "none": GREY,
    "success_only": GREEN,
    "success_filtered": "#56B4E9",
    "failure_only": "#8C510A",
    "zeroed": "#882255",
    "irrelevant": "#999933",
    NO_MEMORY: "#000000",
}
SPARE = ("#7A3FD1", "#EE3377", "#117733", "#332288", "#00B8B8", "#997700", "#AA4499", "#6699CC", "#EE8866", "#225555")


def palette(conditions: Sequence[str]) -> dict[str, str]:
    """Return a colour for each condition. Those that have no fixed colour take the spare ones in turn."""
    without_colour = [name for name in conditions if name not in CONDITION_COLOURS]
    return CONDITION_COLOURS | dict(zip(without_colour, cycle(SPARE)))

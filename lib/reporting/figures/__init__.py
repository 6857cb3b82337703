"""This package draws the figures. Each is a function that takes a results table and returns a matplotlib figure.

The returned figure also has `.numbers`, a table of what it shows, and `.caption`, a text for a paper. The functions
share these options:

    width      the figure's width in inches. Its height follows from what it shows.
    names      what to call each model, as in {"hf:Qwen/Qwen3-4B": "Qwen3 (4B)"}.
    ax         your own axes, for a figure of one panel. They are returned, with `.numbers` and `.caption`.
    k          the memory size to show. The default is the size that was run and is nearest to 8.
    interval   "calibrated" for the 95% interval that verdicts use, or "bootstrap" for the original study's.
    published  the original study's figures, to draw beside yours.

Read `accuracies.accuracy` first. Like most figures it gathers its numbers, writes its caption, and hands a drawing
function to `canvas.Plot`. A series is all the saved calls of one model with the same task, prompt and settings, and
gets a row or a panel of its own.

These modules hold the figures:

    accuracies  accuracy by condition, by memory size, and over the trials of the agent loop
    contrasts   the effect of flipping the reward labels, and of having a memory at all
    behaviour   what a model does with its memory, and what it answers without one
    diagram     a diagram of the flip test
    search      the result of a search for the best memory

These hold what the figures share:

    numbers     selects the rows of the report's metrics that a figure shows
    captions    writes the titles of rows and panels, and the sentences that several captions use
    canvas      sizes a figure, lays out its panels, and writes the note beneath them
    dot_plot    draws labelled rows of dots with intervals
    line_plot   draws accuracy as lines, with a legend
    colours     gives each condition its colour
    text        measures and wraps text, and finds a font for each character
"""

from .accuracies import accuracy, by_size, learning_curves
from .behaviour import copy_versus_read, name_preferences, reuse_and_avoidance
from .canvas import Chart as Chart
from .contrasts import formats, gaps, trace, variants
from .diagram import design_diagram

__all__ = [  # noqa: RUF022, since this is their order in an export
    "design_diagram",
    "accuracy",
    "by_size",
    "gaps",
    "learning_curves",
    "reuse_and_avoidance",
    "copy_versus_read",
    "name_preferences",
    "formats",
    "trace",
    "variants",
]

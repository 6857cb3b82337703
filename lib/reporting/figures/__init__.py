"""Every figure: a function from a results table to a matplotlib figure with `.numbers` and `.caption`.

All take `width`, in inches, and `names`, a mapping from models to what to call them. Given `ax`, a figure of one
panel is drawn into it, and the axes are returned, with the same two attributes. seaborn is imported on first use,
since that takes a second.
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

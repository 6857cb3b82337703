"""Every figure: a function from a results table to a matplotlib figure with `.numbers` and `.caption`."""

from .accuracy_figures import accuracy, by_size, learning_curves
from .behaviour_figures import copy_versus_read, name_preferences, reuse_and_avoidance
from .diagram import design_diagram
from .gap_figures import gaps, variants

__all__ = [
    "accuracy",
    "by_size",
    "copy_versus_read",
    "design_diagram",
    "gaps",
    "learning_curves",
    "name_preferences",
    "reuse_and_avoidance",
    "variants",
]

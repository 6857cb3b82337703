"""This module holds notebook 1's widgets, which choose one prompt of the routing task."""

import ipywidgets as widgets

from ..conditions import CONDITIONS
from .fields import dropdown, number_box
from .panels import Panel, controls
from .run_fields import condition_option, format_field, memory_size_field


def prompt_choices() -> Panel:
    """Return a panel that chooses a `seed`, a memory `size`, a `condition` and a `format`."""
    return controls(
        "task",
        seed=number_box(
            widgets.BoundedIntText(11, min=0, max=99_999, description="Seed"),
            "The seed decides the hidden rule, the past attempts and the new orders.",
        ),
        size=memory_size_field(smallest=0),
        condition=dropdown("Condition", map(condition_option, CONDITIONS), "Which version of the memory is shown."),
        format=format_field("lesson"),
    )

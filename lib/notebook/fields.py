"""A field is a widget together with the line of help that is shown under it. This module builds the common kinds."""

from collections.abc import Iterable
from html import escape
from typing import Any

import ipywidgets as widgets

# This is added to the help of every list in which several options can be chosen.
SEVERAL = "You can choose several: Ctrl-click, or ⌘-click on a Mac."
_LABEL_WIDTH = 150  # pixels
_LABEL_GAP = 8  # pixels that ipywidgets leaves after a label
_FULL_WIDTH = "780px"  # enough for a model's whole name
_NUMBER_WIDTH = "280px"
_SLIDER_WIDTH = "520px"

Options = Iterable[tuple[str, object]]  # the words on screen, and the value that they stand for


class Field:
    """A field holds a `widget`, its `help`, and the `row` that shows both. Hiding the widget hides the row."""

    def __init__(self, widget: widgets.DOMWidget, help: str = "") -> None:
        if isinstance(widget, widgets.SelectMultiple):
            help = f"{help} {SEVERAL}".strip()
        self.widget = widget
        self.help = help
        indent = f"{_LABEL_WIDTH + _LABEL_GAP}px"
        widget.layout.width = widget.layout.width or _FULL_WIDTH
        widget.layout.max_width = "calc(100% - 4px)"
        if self.is_upload:  # Its label is on its button.
            widget.layout.margin = f"2px 0 2px {indent}"
        else:
            widget.style.description_width = f"{_LABEL_WIDTH}px"
        help_line = help_widget(help, padding=f"0 0 8px {indent}", max_width=_FULL_WIDTH)
        self.row = widgets.VBox([widget, help_line])
        widgets.dlink((widget.layout, "display"), (self.row.layout, "display"))

    @property
    def label(self) -> str:
        """Return the words beside the widget, by which messages name it."""
        return str(self.widget.description)

    @property
    def is_upload(self) -> bool:
        """Return whether this is an upload button, which holds no choice and only fills in another widget."""
        return isinstance(self.widget, widgets.FileUpload)

    @property
    def is_visible(self) -> bool:
        """Return whether the widget is on screen."""
        return bool(self.widget.layout.display != "none")

    def set_visible(self, visible: bool) -> None:
        """Show or hide the widget and its help."""
        self.widget.layout.display = None if visible else "none"

    def value_in_words(self) -> str:
        """Return the widget's value as the screen shows it."""
        if self.is_upload:
            return "(a button)"
        shown = getattr(self.widget, "label", self.widget.value)
        if isinstance(shown, bool):
            return "yes" if shown else "no"
        if isinstance(shown, tuple):
            return ", ".join(map(str, shown)) or "(none chosen)"
        if shown in (None, ""):
            return "(empty)"
        return str(shown)


def as_field(widget: Field | widgets.DOMWidget) -> Field:
    """Return a field as it is, or wrap a bare widget in a field that has no help."""
    return widget if isinstance(widget, Field) else Field(widget)


def help_widget(help: str, **layout: str) -> widgets.HTML:
    """Return a widget that shows a line of help in small, faint type."""
    # The classes stop MathJax from typesetting the text between two dollar signs.
    opening = '<div class="tex2jax_ignore mathjax_ignore" style="opacity:.75;font-size:90%;line-height:1.35">'
    return widgets.HTML(f"{opening}{escape(help)}</div>", layout=layout)


def dropdown(label: str, options: Options, help: str, value: object = None) -> Field:
    """Return a drop-down list. It starts at `value`, or else at the first option."""
    widget = widgets.Dropdown(options=list(options), description=label)
    if value is not None:
        widget.value = value
    return Field(widget, help)


def multiple_choice(label: str, options: Options, help: str, rows: int, value: Iterable[object] = ()) -> Field:
    """Return a list in which several options can be chosen."""
    return Field(widgets.SelectMultiple(options=list(options), value=tuple(value), rows=rows, description=label), help)


def slider(label: str, help: str, value: float, low: float, high: float, step: float = 1) -> Field:
    """Return a slider, which is of whole numbers if `step` is an int. It reports its value only once it is let go."""
    kind = widgets.IntSlider if isinstance(step, int) else widgets.FloatSlider
    appearance: dict[str, Any] = {"description": label, "continuous_update": False, "layout": {"width": _SLIDER_WIDTH}}
    return Field(kind(value, min=low, max=high, step=step, **appearance), help)


def number_box(widget: widgets.DOMWidget, help: str) -> Field:
    """Return a field for a widget in which a number is typed."""
    widget.layout.width = _NUMBER_WIDTH
    return Field(widget, help)


def text_box(label: str, help: str, placeholder: str = "", value: str = "") -> Field:
    """Return a box for one line of text. It reports its value on Enter, or when it loses the focus."""
    return Field(widgets.Text(value, description=label, placeholder=placeholder, continuous_update=False), help)


def checkbox(label: str, help: str, value: bool = False) -> Field:
    """Return a box that can be ticked."""
    return Field(widgets.Checkbox(value, description=label), help)

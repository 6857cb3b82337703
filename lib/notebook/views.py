"""Results that are redrawn whenever what they were computed from changes."""

import base64
import traceback
from collections.abc import Callable
from inspect import unwrap
from typing import Any

import ipywidgets as widgets
from IPython.display import DisplayHandle

from ..errors import BadInput, Stopped
from ..reporting.figures import Chart
from .output import paragraph, show
from .panels import WORKING, Panel
from .workspace import on_colab


class Origin(str):
    """Words on what a result was computed from."""


class View:
    """Two ordinary outputs, a picture and words, which a saved notebook keeps. Colab keeps widgets, and gets one."""

    draw: Callable[[], Any]

    def __init__(self) -> None:
        self.outputs, self.widget = (DisplayHandle(), DisplayHandle()), widgets.HTML() if on_colab() else None
        self.picture, self.width, self.words = "", 0, ""

    def dim(self) -> None:
        self._send("", f'{paragraph(WORKING)}<div style="opacity:.15">{self._image}{self.words}</div>')

    def redraw(self, panel: Panel) -> None:
        # An error in a callback is shown nowhere, and would leave the old figure under the new choices.
        try:
            self.fill(panel)
        except Exception:
            self.picture, self.words = "", paragraph(traceback.format_exc())
        self._send(self.picture, self.words)

    def fill(self, panel: Panel) -> None:
        try:
            with panel.speaking():
                result = self.draw()
        except (BadInput, Stopped) as error:
            result = str(error)
        parts = [part for part in (result if isinstance(result, list) else [result]) if part is not None]
        chart = next((part for part in parts if isinstance(part, Chart)), None)
        self.picture, self.width = _png(chart) if chart else ("", 0)
        # These classes keep $5 or $10 from being typeset.
        html = "".join(_html(part) for part in parts if part is not chart)
        self.words = html and f'<div class="rewardflip tex2jax_ignore mathjax_ignore">{html}</div>'

    def display(self) -> None:
        self._send(self.picture, self.words, how="display")
        if self.widget:
            show(self.widget, {"text/html": self.widget.value})

    @property
    def _image(self) -> str:
        return self.picture and _image(self.picture, self.width)

    def _send(self, picture: str, words: str, how: str = "update") -> None:
        if self.widget:
            self.widget.value = (picture and self._image) + words
            return
        for output, kind, data in zip(self.outputs, ("image/png", "text/html"), (picture, words), strict=True):
            bundle = {kind: data} if data else {"text/html": ""}
            getattr(output, how)(bundle, raw=True, metadata={kind: {"width": self.width}} if data is picture else {})


def live(draw: Callable[[], Any], panel: Panel) -> None:
    """Show what `draw` returns, and again whenever the panel changes: a figure, text, a table, or a list of these."""
    key = draw.__name__ if draw.__name__ != "<lambda>" else unwrap(draw).__code__
    view = panel.views.get(key) or View()
    view.draw = draw
    view.fill(panel)
    panel.views[key] = view
    view.display()


def _png(chart: Chart) -> tuple[str, int]:
    png, size = chart._repr_png_()
    return base64.b64encode(png).decode(), size["width"]


def _image(png: str, width: int) -> str:
    return f'<img src="data:image/png;base64,{png}" width="{width}" style="max-width:100%">'


def _html(part: Any) -> str:
    if isinstance(part, Origin):
        return paragraph(part, "opacity:.75;font-size:90%;border-left:3px solid #8886;padding-left:.6em")
    if isinstance(part, Chart):
        return _image(*_png(part))
    return str(part._repr_html_()) if hasattr(part, "_repr_html_") else paragraph(str(part))

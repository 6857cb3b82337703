"""A result on screen, which can be drawn again in its place."""

import base64
import traceback
from collections.abc import Callable
from typing import Any

import ipywidgets as widgets

from ..errors import BadInput, Stopped
from ..hiding import hidden
from ..reporting.figures import Chart
from .buttons import WORKING, ButtonBar
from .outputs import LiveOutput, paragraph
from .workspace import on_colab

_ASIDE = "opacity:.75;font-size:90%;border-left:3px solid #8886;padding-left:.6em"
SAVED_COPY = paragraph("This is a saved copy. Run all, and it follows the widgets again.", _ASIDE)


class Origin(str):
    """Words on what a result was computed from."""


class View:
    """A picture and words, above the buttons that the words name."""

    draw: Callable[[], Any]

    def __init__(self, bar: ButtonBar) -> None:
        # JupyterLab styles tables and opens links only in an Output. Colab is only known to keep an HTML current.
        self.widget, self.bar = widgets.HTML() if on_colab() else widgets.Output(), bar
        self._output = LiveOutput(self.widget, bar.widget)
        self.picture, self.width, self.words = "", 0, ""

    def display(self) -> None:
        self.bar.clear()
        self._fill()
        self._output.display(self._send())

    def dim(self) -> None:
        if before := _image(self.picture, self.width) + self.words:
            self._show(f'{paragraph(WORKING)}<div style="opacity:.15">{before}</div>')

    def redraw(self) -> None:
        # An error in a callback is shown nowhere, and would leave the old figure under the new choices.
        try:
            self._fill()
        except Exception:
            self.picture, self.words = "", paragraph(hidden(traceback.format_exc()))
        self._output.update(self._send())

    def _fill(self) -> None:
        try:
            result = self.draw()
        except (BadInput, Stopped) as error:
            result = str(error)
        parts = [part for part in (result if isinstance(result, list) else [result]) if part is not None]
        chart = next((part for part in parts if isinstance(part, Chart)), None)
        self.picture, self.width = _png(chart) if chart else ("", 0)
        # These classes keep $5 or $10 from being typeset.
        html = "".join(_html(part) for part in parts if part is not chart)
        self.words = html and f'<div class="rewardflip tex2jax_ignore mathjax_ignore">{html}</div>'

    def _send(self) -> str:
        """Returns the still copy."""
        self._show(html := _image(self.picture, self.width) + self.words)
        self.bar.message = self.words
        self.bar.update()
        return html and html + SAVED_COPY

    def _show(self, html: str) -> None:
        if isinstance(self.widget, widgets.HTML):
            self.widget.value = html
        else:
            output = {"output_type": "display_data", "data": {"text/html": html}, "metadata": {}}
            self.widget.outputs = (output,) if html else ()


def _png(chart: Chart) -> tuple[str, int]:
    png, size = chart._repr_png_()
    return base64.b64encode(png).decode(), size["width"]


def _image(png: str, width: int) -> str:
    return png and f'<img src="data:image/png;base64,{png}" width="{width}" style="max-width:100%">'


def _html(part: Any) -> str:
    if isinstance(part, Origin):
        return paragraph(part, _ASIDE)
    if isinstance(part, Chart):
        return _image(*_png(part))
    return str(part._repr_html_()) if hasattr(part, "_repr_html_") else paragraph(str(part))

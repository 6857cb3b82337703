"""A result on screen, which can be drawn again in its place."""

import base64
import traceback
from collections.abc import Callable
from html import escape
from typing import Any

import ipywidgets as widgets
from IPython.display import DisplayHandle, display

from ..errors import BadInput, Stopped
from ..reporting.figures import Chart
from .workspace import on_colab

WORKING = "Working…"


class Origin(str):
    """Words on what a result was computed from."""


class View:
    """Two ordinary outputs, a picture and words, which a saved notebook keeps. Colab keeps widgets, and gets one."""

    draw: Callable[[], Any]

    def __init__(self) -> None:
        self.outputs, self.widget = (DisplayHandle(), DisplayHandle()), widgets.HTML() if on_colab() else None
        self.picture, self.width, self.words = "", 0, ""

    def fill(self) -> None:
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

    def display(self) -> None:
        self._send(self.picture, self.words, how="display")
        if self.widget:
            show(self.widget, {"text/html": self.widget.value})

    def dim(self) -> None:
        before = _image(self.picture, self.width) + self.words
        self._send("", f'{paragraph(WORKING)}<div style="opacity:.15">{before}</div>')

    def redraw(self) -> None:
        # An error in a callback is shown nowhere, and would leave the old figure under the new choices.
        try:
            self.fill()
        except Exception:
            self.picture, self.words = "", paragraph(traceback.format_exc())
        self._send(self.picture, self.words)

    def _send(self, picture: str, words: str, how: str = "update") -> None:
        if self.widget:
            self.widget.value = _image(picture, self.width) + words
            return
        bundles = {"image/png": picture} if picture else {"text/html": ""}, {"text/html": words}
        for output, bundle in zip(self.outputs, bundles, strict=True):
            getattr(output, how)(bundle, raw=True, metadata={"image/png": {"width": self.width}})


def show(widget: Any, still: dict[str, str]) -> None:
    """Display a widget, with this in place of its repr."""
    view = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    display({"application/vnd.jupyter.widget-view+json": view, **still}, raw=True)


def paragraph(words: str, style: str = "") -> str:
    return f'<p style="white-space:pre-wrap;line-height:1.4;margin:.5em 0;{style}">{escape(words)}</p>'


def _png(chart: Chart) -> tuple[str, int]:
    png, size = chart._repr_png_()
    return base64.b64encode(png).decode(), size["width"]


def _image(png: str, width: int) -> str:
    return png and f'<img src="data:image/png;base64,{png}" width="{width}" style="max-width:100%">'


def _html(part: Any) -> str:
    if isinstance(part, Origin):
        return paragraph(part, "opacity:.75;font-size:90%;border-left:3px solid #8886;padding-left:.6em")
    if isinstance(part, Chart):
        return _image(*_png(part))
    return str(part._repr_html_()) if hasattr(part, "_repr_html_") else paragraph(str(part))

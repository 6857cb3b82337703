"""A view is one result on screen, which can be redrawn in place."""

import base64
import traceback
from collections.abc import Callable

import ipywidgets as widgets

from ..errors import BadInput, Stopped
from ..redaction import redact
from ..reporting.figures import Chart
from .buttons import WORKING, ButtonBar
from .outputs import LiveOutput, paragraph
from .workspace import on_colab

_FOOTNOTE_STYLE = "opacity:.75;font-size:90%;border-left:3px solid #8886;padding-left:.6em"
SAVED_COPY = paragraph("This is a saved copy. Run all, and it follows the widgets again.", _FOOTNOTE_STYLE)


class Footnote(str):
    """A footnote is small text under a result that says what the result was computed from."""


class View:
    """A view shows what `draw` returns, as a picture and text, above the buttons that the text names."""

    draw: Callable[[], object]

    def __init__(self, bar: ButtonBar) -> None:
        # JupyterLab styles tables and opens links only in an Output. On Colab, only an HTML widget is known to update.
        self.widget = widgets.HTML() if on_colab() else widgets.Output()
        self.bar = bar
        self.picture = ""  # a PNG, in base64
        self.picture_width = 0
        self.text = ""  # HTML
        self._output = LiveOutput(self.widget, bar.widget)

    def display(self) -> None:
        """Compute the result, and show it under the running cell."""
        self.bar.clear()
        self._compute()
        self._show_result()
        self._output.display(self._static_copy())

    def dim(self) -> None:
        """Grey out the result while a new one is being computed."""
        if self._html():
            self._set_html(f'{paragraph(WORKING)}<div style="opacity:.15">{self._html()}</div>')

    def redraw(self) -> None:
        """Compute the result again, and show it in place of the old one."""
        try:
            self._compute()
        except Exception:  # Jupyter hides a callback's error, which would leave the old figure under the new choices.
            self.picture = ""
            self.text = paragraph(redact(traceback.format_exc()))
        self._show_result()
        self._output.update(self._static_copy())

    def _compute(self) -> None:
        try:
            result = self.draw()
        except (BadInput, Stopped) as error:
            result = str(error)
        parts = result if isinstance(result, list) else [result]
        chart = next((part for part in parts if isinstance(part, Chart)), None)
        self.picture, self.picture_width = _render_png(chart) if chart else ("", 0)
        self.text = "".join(_as_html(part) for part in parts if part is not None and part is not chart)
        if self.text:  # These classes stop MathJax from typesetting text such as "$5 or $10".
            self.text = f'<div class="rewardflip tex2jax_ignore mathjax_ignore">{self.text}</div>'

    def _html(self) -> str:
        return _image_tag(self.picture, self.picture_width) + self.text

    def _static_copy(self) -> str:
        return self._html() + SAVED_COPY if self._html() else ""

    def _show_result(self) -> None:
        self._set_html(self._html())
        self.bar.message = self.text
        self.bar.update()

    def _set_html(self, html: str) -> None:
        if isinstance(self.widget, widgets.HTML):
            self.widget.value = html
        else:
            output = {"output_type": "display_data", "data": {"text/html": html}, "metadata": {}}
            self.widget.outputs = (output,) if html else ()


def _render_png(chart: Chart) -> tuple[str, int]:
    """Return the chart as a PNG in base64, and its width on screen in pixels."""
    png, size = chart._repr_png_()
    return base64.b64encode(png).decode(), size["width"]


def _image_tag(png: str, width: int) -> str:
    if not png:
        return ""
    return f'<img src="data:image/png;base64,{png}" width="{width}" style="max-width:100%">'


def _as_html(part: object) -> str:
    if isinstance(part, Footnote):
        return paragraph(part, _FOOTNOTE_STYLE)
    if isinstance(part, Chart):
        return _image_tag(*_render_png(part))
    if hasattr(part, "_repr_html_"):
        return str(part._repr_html_())
    return paragraph(str(part))

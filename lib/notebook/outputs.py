"""This module shows an output that can change later, as a widget together with a static HTML copy of it.

The widget is what a user sees while the kernel runs. The static copy is what a saved notebook shows, on GitHub for
example. The copy is hidden while the widget is on screen, because JupyterLab stops updating it once the page is
reloaded.
"""

from html import escape

import ipywidgets as widgets
from IPython.display import DisplayHandle, display

from .workspace import on_colab

STATIC_CLASS = "rewardflip-still"  # the CSS class of every static copy
# In place of a saved widget, JupyterLab would show "Loading widget..." and then "model not found".
_HIDE_DEAD_WIDGETS = f".jp-Notebook:has(.{STATIC_CLASS}) .lm-Panel.jp-OutputArea-output:not(:has(*)) {{display:none}}"
_DIM_WHEN_DISCONNECTED = """
.rewardflip-live.jupyter-widgets-disconnected > * {opacity:.3; pointer-events:none}
.rewardflip-live .jupyter-widgets-disconnected::before {display:none}
.rewardflip-live.jupyter-widgets-disconnected::before {
  content:"The kernel has stopped, so this no longer follows your choices. Run all again.";
  font:bold 1em var(--jp-content-font-family); text-align:left; color:inherit; background:none; border:0;
}"""


class LiveOutput:
    """A live output is a column of widgets, with a static copy that stands in for them when there is no kernel."""

    def __init__(self, *children: widgets.DOMWidget) -> None:
        self._box = widgets.VBox().add_class("rewardflip-live")
        self._copy_class = f"still-{self._box.model_id}"
        hide_copy = f".{self._copy_class}, .jp-OutputArea-child:has(.{self._copy_class}) {{display:none}}"
        style = widgets.HTML(f"<style>{hide_copy}{_DIM_WHEN_DISCONNECTED}</style>", layout={"display": "none"})
        self._box.children = [*children, style]
        self._copy_handle: DisplayHandle | None = None

    def display(self, static_html: str) -> None:
        """Show the widgets under the running cell, with this HTML as their static copy."""
        view = {"version_major": 2, "version_minor": 0, "model_id": self._box.model_id}
        widget = {"application/vnd.jupyter.widget-view+json": view}
        if on_colab():  # Colab saves the widgets themselves.
            display(widget | {"text/html": static_html}, raw=True)
            return
        display(widget, raw=True)
        self._copy_handle = display(self._copy_output(static_html), raw=True, display_id=True)

    def update(self, static_html: str) -> None:
        """Replace the static copy."""
        if self._copy_handle:
            self._copy_handle.update(self._copy_output(static_html), raw=True)

    def _copy_output(self, static_html: str) -> dict[str, str]:
        copy = f'<div class="{STATIC_CLASS} {self._copy_class}">{static_html}</div>'
        return {"text/html": f"<style>{_HIDE_DEAD_WIDGETS}</style>{copy}"}


def paragraph(text: str, style: str = "") -> str:
    """Return plain text as an HTML paragraph that keeps its line breaks. Empty text gives no paragraph."""
    if not text:
        return ""
    return f'<p style="white-space:pre-wrap;line-height:1.4;margin:.5em 0;{style}">{escape(text)}</p>'

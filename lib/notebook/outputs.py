"""An output that can change: a widget, and a still copy of it for a saved notebook.

Only a widget is sure to follow the kernel. JupyterLab forgets display ids when its page is reloaded, so the still copy
is on screen only while the widget isn't.
"""

from html import escape
from typing import Any

import ipywidgets as widgets
from IPython.display import DisplayHandle, display

from .workspace import on_colab

STILL = "rewardflip-still"
# Where a saved widget was, JupyterLab shows bare text: "Loading widget...", and then "model not found".
_NO_DEAD_WIDGETS = f".jp-Notebook:has(.{STILL}) .lm-Panel.jp-OutputArea-output:not(:has(*)) {{display:none}}"
_DISCONNECTED = """
.rewardflip-live.jupyter-widgets-disconnected > * {opacity:.3; pointer-events:none}
.rewardflip-live .jupyter-widgets-disconnected::before {display:none}
.rewardflip-live.jupyter-widgets-disconnected::before {
  content:"The kernel has stopped, so this no longer follows your choices. Run all again.";
  font:bold 1em var(--jp-content-font-family); text-align:left; color:inherit; background:none; border:0;
}"""


class LiveOutput:
    def __init__(self, *children: Any) -> None:
        self._box = widgets.VBox().add_class("rewardflip-live")
        self._class = f"still-{self._box.model_id}"
        hidden = f".{self._class}, .jp-OutputArea-child:has(.{self._class}) {{display:none}}"
        style = widgets.HTML(f"<style>{hidden}{_DISCONNECTED}</style>", layout={"display": "none"})
        self._box.children = [*children, style]
        self._still: DisplayHandle | None = None

    def display(self, still: str) -> None:
        view = {"version_major": 2, "version_minor": 0, "model_id": self._box.model_id}
        widget = {"application/vnd.jupyter.widget-view+json": view}
        if on_colab():  # which saves the widgets themselves
            display(widget | {"text/html": still}, raw=True)
            return
        display(widget, raw=True)
        self._still = display(self._bundle(still), raw=True, display_id=True)

    def update(self, still: str) -> None:
        if self._still:
            self._still.update(self._bundle(still), raw=True)

    def _bundle(self, still: str) -> dict[str, str]:
        return {"text/html": f'<style>{_NO_DEAD_WIDGETS}</style><div class="{STILL} {self._class}">{still}</div>'}


def paragraph(words: str, style: str = "") -> str:
    return words and f'<p style="white-space:pre-wrap;line-height:1.4;margin:.5em 0;{style}">{escape(words)}</p>'

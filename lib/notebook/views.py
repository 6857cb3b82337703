"""Results that are redrawn whenever what they were computed from changes."""

import base64
import traceback
from collections.abc import Callable
from functools import wraps
from inspect import unwrap
from typing import Any

import ipywidgets as widgets

from ..errors import BadInput, Stopped
from ..reporting.figures import Chart
from .output import paragraph, show
from .panels import Panel

# A widget's HTML gets none of the notebook's styles for tables.
_TABLES = "<style>.rewardflip td, .rewardflip th { padding: .1em .6em } .rewardflip .dataframe { border: 0 }</style>"


class Origin(str):
    """Words on what a result was computed from."""


class View:
    draw: Callable[[], Any]

    def __init__(self) -> None:
        self.picture = widgets.Image(format="png", layout={"max_width": "100%"})
        self.words = widgets.HTML()

    def hide(self) -> None:
        self.picture.layout.visibility = self.words.layout.visibility = "hidden"

    def redraw(self, panel: Panel) -> None:
        # An error in a callback is shown nowhere, and would leave the old figure under the new choices.
        try:
            self.fill(panel)
        except Exception:
            self._set([traceback.format_exc()])

    def fill(self, panel: Panel) -> None:
        try:
            with panel.speaking():
                result = self.draw()
        except (BadInput, Stopped) as error:
            result = str(error)
        self._set(result if isinstance(result, list) else [result])

    def _set(self, parts: list[Any]) -> None:
        chart = next((part for part in parts if isinstance(part, Chart)), None)
        self.picture.value, size = chart._repr_png_() if chart else (b"", {"width": 0})
        self.picture.width, self.picture.layout.display = str(size["width"]), None if chart else "none"
        html = "".join(_html(part) for part in parts if part is not chart and part is not None)
        # The last two classes keep $5 or $10 from being typeset.
        self.words.value = (
            html
            and f'{_TABLES}<div class="rewardflip tex2jax_ignore mathjax_ignore" style="line-height:1.4">{html}</div>'
        )
        self.picture.layout.visibility = self.words.layout.visibility = None


def live(draw: Callable[[], Any], panel: Panel) -> None:
    """Show what `draw` returns, and again whenever the panel changes: a figure, text, a table, or a list of these."""
    key = draw.__name__ if draw.__name__ != "<lambda>" else unwrap(draw).__code__
    view = panel.views.get(key) or View()
    view.draw = draw
    view.fill(panel)
    panel.views[key] = view
    still = {"image/png": base64.b64encode(view.picture.value).decode()} if view.picture.value else {"text/plain": ""}
    show(view.picture, still, {"image/png": {"width": int(view.picture.width)}})
    show(view.words, {"text/html": view.words.value})


def live_on(source: Callable[[], tuple[Any, str]], draw: Callable[[Any], Any], panel: Panel) -> None:
    """`source` gives something to draw, or None, and its origin in words, which is always shown."""

    @wraps(draw)
    def view() -> list[Any]:
        results, origin = source()
        drawn = [] if results is None else draw(results)
        return [*(drawn if isinstance(drawn, list) else [drawn]), Origin(origin)]

    live(view, panel)


def _html(part: Any) -> str:
    if isinstance(part, Origin):
        return paragraph(part, "opacity:.75;font-size:90%;border-left:3px solid #8886;padding-left:.6em")
    if isinstance(part, Chart):
        png, size = part._repr_png_()
        source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
        return f'<img src="{source}" width="{size["width"]}" style="max-width:100%">'
    return str(part._repr_html_()) if hasattr(part, "_repr_html_") else paragraph(str(part))

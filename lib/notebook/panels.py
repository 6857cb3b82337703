"""Groups of widgets, and views that redraw when they change."""

import base64
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from html import escape
from typing import Any, TypeVar

import ipywidgets as widgets
from IPython.display import display

from ..errors import BadInput, Stopped
from ..reporting.figures import Chart

Kind = TypeVar("Kind", bound="Panel")
_panels: dict[str, Any] = {}


def show(widget: Any, still: dict[str, Any], metadata: dict[str, Any] | None = None) -> None:
    """Display a widget together with a still version, which is what a saved notebook shows on GitHub."""
    view = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    display({"application/vnd.jupyter.widget-view+json": view, **still}, raw=True, metadata=metadata or {})


def kept(name: str, make: Callable[[], Kind]) -> Kind:
    """The same panel every time its cell runs, so that Run all never resets it."""
    if name not in _panels:
        _panels[name] = make()
    panel: Kind = _panels[name]
    return panel


def controls(name: str, **widgets_by_name: Any) -> "Panel":
    """A notebook's own group of widgets."""
    return kept(name, lambda: Panel(**widgets_by_name))


def paragraph(words: str) -> str:
    return f'<p style="white-space:pre-wrap;line-height:1.4">{escape(words)}</p>'


def uploaded(upload: Any) -> tuple[str, bytes] | None:
    """The latest file of a FileUpload, whose value is a dict in ipywidgets 7 and a tuple in 8."""
    if not upload.value:
        return None
    if isinstance(upload.value, dict):
        name, file = list(upload.value.items())[-1]
        return name, bytes(file["content"])
    return upload.value[-1]["name"], bytes(upload.value[-1]["content"])


class Panel:
    """`panel.size` is the value of the control named size."""

    def __init__(self, **controls: Any) -> None:
        self.controls: dict[str, Any] = {}
        self.views: dict[str, Callable[[], None]] = {}
        self.buttons: list[Any] = []
        self.status, self.log = widgets.HTML(), widgets.Output()
        self._changing = False
        self.add(**controls)

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("controls", ()):
            raise AttributeError(name)
        return self.controls[name].value

    def add(self, **controls: Any) -> None:
        for name, control in controls.items():
            self.controls[name] = control
            control.style.description_width = "0" if isinstance(control, widgets.Checkbox) else "105px"
            control.layout.width = "380px"
            control.observe(lambda _, name=name: self._changed(name), "value")

    def button(self, words: str, action: Callable[[], object]) -> None:
        def clicked(button: Any) -> None:
            self.log.clear_output()
            button.disabled = True
            with self.log:
                try:
                    action()
                except (BadInput, Stopped) as error:
                    print(error)
                finally:
                    button.disabled = False

        self.buttons.append(widgets.Button(description=words, button_style="primary", layout={"width": "auto"}))
        self.buttons[-1].on_click(clicked)

    def adjust(self, name: str) -> None:
        """Bring other controls into line with the one that changed."""

    def describe(self) -> str:
        """A line to show under the controls."""
        return ""

    def refresh(self) -> None:
        for redraw in self.views.values():
            redraw()
        self._update_status()

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Change several controls without a redraw for each."""
        self._changing = True
        try:
            yield
        finally:
            self._changing = False

    def _changed(self, name: str) -> None:
        if self._changing:
            return
        try:
            with self.changing():
                self.adjust(name)
        except BadInput as error:
            self.status.value = paragraph(str(error))
        else:
            self.refresh()

    def _update_status(self) -> None:
        try:
            self.status.value = paragraph(self.describe())
        except BadInput as error:
            self.status.value = paragraph(str(error))

    def _ipython_display_(self) -> None:
        self._update_status()
        controls = widgets.Box(list(self.controls.values()), layout={"flex_flow": "row wrap"})
        settings = [
            f"{control.description}: {value if not isinstance(value, tuple) else ', '.join(value)}"
            for control in self.controls.values()
            if control.layout.display != "none" and not isinstance(control, widgets.FileUpload)
            if (value := getattr(control, "label", control.value))
        ]
        buttons = [f"[{button.description}]" for button in self.buttons]
        still = "\n".join(["Widgets, when the notebook runs:", *(f"  {line}" for line in settings + buttons)])
        show(widgets.VBox([controls, widgets.HBox(self.buttons), self.status, self.log]), {"text/plain": still})


def live(draw: Callable[[], Any], panel: Panel) -> None:
    """Show what `draw` returns, and again whenever the panel changes: a figure, text, HTML, or a list of these."""
    picture, words = widgets.Image(format="png", layout={"max_width": "100%"}), widgets.HTML()

    def fill(result: Any) -> None:
        parts: Sequence[Any] = result if isinstance(result, list) else [result]
        chart = next((part for part in parts if isinstance(part, Chart)), None)
        picture.layout.display = None if chart else "none"
        if chart:
            picture.value, size = chart._repr_png_()
            picture.width = str(size["width"])
        texts = (part for part in parts if not isinstance(part, Chart))
        words.value = "".join(paragraph(part) if isinstance(part, str) else part._repr_html_() for part in texts)

    def redraw() -> None:
        # An error in a callback is shown nowhere, and would leave the old figure under the new settings.
        try:
            fill(draw())
        except (BadInput, Stopped) as error:
            fill(str(error))
        except Exception:
            fill(traceback.format_exc())

    fill(draw())
    panel.views[draw.__name__] = redraw
    still = {"image/png": base64.b64encode(picture.value).decode()} if picture.value else {}
    show(picture, still or {"text/plain": ""}, {"image/png": {"width": int(picture.width or 0)}})
    show(words, {"text/html": words.value})

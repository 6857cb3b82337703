"""The way on from a message: the buttons and controls that it names stand right under it."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol

import ipywidgets as widgets

from ..errors import BadInput, Stopped
from ..io.messages import say

RESET, WORKING = "Reset the choices", "Working…"
STOPS = (BadInput, Stopped, KeyboardInterrupt)


class Owner(Protocol):
    """The panel whose buttons these are."""

    controls: dict[str, Any]
    buttons: dict[str, tuple[Callable[[], object], Callable[[], object]]]

    def named_in(self, message: str) -> list[Any]: ...
    def speaking(self) -> Any: ...
    def clear_logs(self) -> None: ...
    def after_press(self) -> None: ...


class ButtonBar:
    """Also holds the log of what was started from it, until the choices change. A panel's own has `every` button."""

    def __init__(self, panel: Owner, every: bool = False) -> None:
        self._panel, self._every = panel, every
        self.message, self.stop, self._logged = "", "", False
        self.log, self.row = widgets.Output(), widgets.HBox()
        self.controls = widgets.Box(layout={"flex_flow": "row wrap"})
        self.widget = widgets.VBox([self.log, self.controls, self.row])

    def update(self) -> None:
        above = self._panel.controls.values() if self._every else ()
        self.controls.children = [control for control in self._panel.named_in(self.stop) if control not in above]
        row = []
        for words in sorted(filter(self._offers, self._panel.buttons), key=lambda words: words == RESET):
            style = "" if words == RESET else "primary"
            row.append(widgets.Button(description=words, button_style=style, layout={"width": "auto"}))
            row[-1].on_click(self._pressed)
        self.row.children = row

    def clear(self) -> None:
        if self._logged:
            self.log.clear_output()
            self.stop, self._logged, self.controls.children = "", False, []

    @contextmanager
    def logging(self) -> Iterator[None]:
        """What is said within goes to the log. So does a stop, which ends only the block."""
        self._logged = True
        self.log.__enter__()  # in a `with`, it would swallow every error
        try:
            with self._panel.speaking():
                yield
        except STOPS as stop:
            self.stop = str(stop)
            say(self.stop)
        finally:
            self.log.__exit__(None, None, None)

    def _offers(self, words: str) -> bool:
        if f"“{words}”" in self.stop:
            return True
        try:
            return (self._every or f"“{words}”" in self.message) and bool(self._panel.buttons[words][1]())
        except Exception:  # the panel's status has met it too, and shows it
            return False

    def _pressed(self, button: Any) -> None:
        if button.disabled:  # the second click of a double one, which has waited for the first to end
            return
        action = self._panel.buttons[button.description][0]
        button.disabled, button.description = True, WORKING
        self._panel.clear_logs()
        with self.logging():
            try:
                action()
            except STOPS:
                raise
            except Exception:  # a callback's error is shown nowhere else
                say(traceback.format_exc())
        self._panel.after_press()

"""This module shows buttons. When a message quotes the label of a button or a widget, it appears under the message."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import NamedTuple, Protocol

import ipywidgets as widgets

from ..errors import BadInput, Stopped
from ..io.messages import print_message
from .fields import Field, help_widget

WORKING = "Working…"
RESET = "reset"  # the key of a panel's reset button
STOPS = (BadInput, Stopped, KeyboardInterrupt)  # the exceptions that are shown as a message, with no traceback


def quoted(label: str) -> str:
    """Return a label in curly quotes. A message must write it so for its button or widget to appear underneath."""
    return f"“{label}”"


class Action(NamedTuple):
    """An action holds a button's label and what a press does. Several buttons on screen can share one action."""

    label: str
    help: str
    run: Callable[[], object]
    is_wanted: Callable[[], object]  # The button is on screen only while this returns something true.


class ButtonOwner(Protocol):
    """This is the part of `Panel` that a button bar uses. `Panel` documents each method."""

    fields: dict[str, Field]
    actions: dict[str, Action]

    def fields_named_in(self, message: str) -> list[Field]: ...
    def naming_widgets(self) -> AbstractContextManager[None]: ...
    def clear_logs(self) -> None: ...
    def after_press(self) -> None: ...


class ButtonBar:
    """A button bar shows buttons, and the log of whatever was started from them.

    The bar directly under a panel, its main bar, offers every button that is wanted. The bar under a result offers
    only those that the result's text names.
    """

    def __init__(self, panel: ButtonOwner, is_main: bool = False) -> None:
        self._panel = panel
        self._is_main = is_main
        self._has_log = False
        self.message = ""  # the text of the result above the bar
        self.stop_message = ""  # why the last run from this bar stopped, if it did
        self.buttons: dict[str, widgets.Button] = {}  # those on screen, by the key of their action
        self.fields: list[Field] = []  # those that the stop message names
        self._log = widgets.Output()
        self._field_rows = widgets.VBox()
        self._button_rows = widgets.VBox()
        self.widget = widgets.VBox([self._log, self._field_rows, self._button_rows])

    def update(self) -> None:
        """Show the widgets and buttons that apply now."""
        fields = self._panel.fields_named_in(self.stop_message)
        if self._is_main:  # The panel's own widgets are already right above.
            fields = [field for field in fields if field not in self._panel.fields.values()]
        self._show_fields(fields)
        offered = [key for key, action in self._panel.actions.items() if self._offers(action)]
        offered.sort(key=lambda key: key == RESET)  # The reset button goes last.
        self.buttons = {key: self._new_button(key) for key in offered}
        self._button_rows.children = [
            _beside_help(button, self._panel.actions[key].help) for key, button in self.buttons.items()
        ]

    def clear(self) -> None:
        """Remove the log, and the widgets that its stop message named."""
        if self._has_log:
            self._log.clear_output()
            self._has_log = False
            self.stop_message = ""
            self._show_fields([])

    @contextmanager
    def logging(self) -> Iterator[None]:
        """Send the block's messages to the log. If the block is stopped, log the reason and carry on after it."""
        self._has_log = True
        self._log.__enter__()  # Used in a `with` statement, an Output would swallow every error.
        try:
            with self._panel.naming_widgets():
                yield
        except STOPS as stop:
            self.stop_message = str(stop)
            print_message(self.stop_message)
        finally:
            self._log.__exit__(None, None, None)

    def _show_fields(self, fields: list[Field]) -> None:
        self.fields = fields
        self._field_rows.children = [field.row for field in fields]

    def _offers(self, action: Action) -> bool:
        if quoted(action.label) in self.stop_message:
            return True
        if not self._is_main and quoted(action.label) not in self.message:
            return False
        try:
            return bool(action.is_wanted())
        except Exception:  # The panel's status line meets the same error, and shows it.
            return False

    def _new_button(self, key: str) -> widgets.Button:
        action = self._panel.actions[key]
        style = "" if key == RESET else "primary"
        layout = {"width": "auto", "flex": "0 0 auto"}
        button = widgets.Button(description=action.label, button_style=style, layout=layout)
        button.on_click(partial(self._on_click, key))
        return button

    def _on_click(self, key: str, button: widgets.Button) -> None:
        if button.disabled:  # This is the second half of a double click, which waited for the first to finish.
            return
        button.disabled = True
        button.description = WORKING
        self._panel.clear_logs()
        with self.logging():
            try:
                self._panel.actions[key].run()
            except STOPS:
                raise
            except Exception:  # Jupyter doesn't show an error that is raised in a callback.
                print_message(traceback.format_exc())
        self._panel.after_press()


def _beside_help(button: widgets.Button, help: str) -> widgets.HBox:
    return widgets.HBox([button, help_widget(help, padding="0 0 0 6px")], layout={"align_items": "center"})

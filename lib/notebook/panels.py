"""A panel is a group of widgets. It saves their values beside the results, and redraws the views that use them."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from html import escape
from inspect import unwrap
from pathlib import Path
from typing import Any, Protocol, Self

import ipywidgets as widgets
from IPython.core.getipython import get_ipython
from traitlets import TraitError

from ..errors import BadInput
from ..io.messages import rewording
from ..redaction import redact
from .buttons import RESET, STOPS, WORKING, Action, ButtonBar, quoted
from .cells import cell_tracker
from .fields import Field, as_field
from .flags import with_widget_labels
from .outputs import LiveOutput, paragraph
from .views import View
from .workspace import folder

_RESET_HELP = "Puts these widgets back to their first values. Saved results are kept."
_panels: dict[str, "Panel"] = {}  # every panel of this kernel, by its key
_already_rewording = ContextVar("already_rewording", default=False)


def controls(name: str, **widgets_by_name: Field | widgets.DOMWidget) -> "Panel":
    """Return a panel of your own widgets, whose values are saved under `name`.

    To give a widget a line of help, pass it as `Field(widget, "The help.")`.
    """
    return Panel.get_or_create(name).lay_out(**widgets_by_name)


def live(draw: Callable[[], object], panel: "Panel") -> None:
    """Show what `draw` returns, and redraw it whenever the panel changes.

    It may return a figure, text, a table, or a list of these.
    """
    key: object = draw.__name__
    if key == "<lambda>":  # All lambdas have this name, so their code tells them apart.
        key = unwrap(draw).__code__
    panel.show(key, draw)


def refresh_screen() -> None:
    """Redraw every view, and mark every cell, whose inputs have changed. This runs after each cell, change or click."""
    cell_tracker.update_marks()
    outdated = [panel for panel in _panels.values() if panel.drawn_inputs != panel.inputs()]
    for panel in outdated:  # Dim them all first, so that an old result never stands beside a new one.
        for view in panel.views.values():
            view.dim()
    for panel in outdated:
        panel.update_status()
        panel.drawn_inputs = panel.inputs()
        for view in panel.views.values():
            view.redraw()


def _after_cell(result: object) -> None:
    """Refresh the screen. If an error ended the cell, first show the widgets that its message names."""
    error = getattr(result, "error_in_exec", None)
    if fields := getattr(error, "fields_named", None):
        LiveOutput(*(field.row for field in fields)).display("")
    refresh_screen()


class PanelJob(Protocol):
    """This is the part of `jobs.Job` that a panel uses. `Job` documents each method."""

    def describe(self) -> str: ...
    def inputs(self) -> object: ...


class Panel:
    """A panel shows widgets, a status line and buttons.

    Each widget has a key. `panel.size` is the value of the widget whose key is "size", `panel.value` is a dict of all
    the values, and `panel.widgets` is a dict of the widgets themselves.
    """

    reset_label = "Reset the choices"
    topic = ""  # This is added to the labels of a job's buttons, in a notebook that has several jobs.

    def __init__(self, key: str) -> None:
        self.key = key  # also the name of the file in which the values are saved
        self.parent = self  # the panel whose choices this one adds to, or itself if it stands alone
        self.job: PanelJob | None = None
        self.fields: dict[str, Field] = {}
        self.widgets: dict[str, widgets.DOMWidget] = {}
        self.actions: dict[str, Action] = {}
        self.views: dict[object, View] = {}
        self.notice = ""  # a remark on the last change, which is shown before the status
        self.revisions = 0  # how often a button has changed results that were already saved
        self.drawn_inputs: object = None  # what `inputs` returned at the last redraw; None forces another
        self.status = widgets.HTML()
        self.bar = ButtonBar(self, is_main=True)
        self._field_rows = widgets.VBox()
        self._output = LiveOutput(self._field_rows, self.status, self.bar.widget)
        self._defaults: dict[str, Any] = {}
        self._last_chosen: dict[str, Any] = {}
        self._ignores_changes = False

    @classmethod
    def get_or_create(cls, key: str) -> Self:
        """Return the panel with this key. Reusing it lets later cells' views follow a cell that was run again."""
        panel = _panels.get(key)
        if isinstance(panel, cls) and type(panel) is cls:
            return panel
        return cls(key)

    def lay_out(self, /, **fields: Field | widgets.DOMWidget) -> Self:
        """Replace the panel's widgets, and restore the values that the user last chose, even before a restart."""
        self.fields = {key: as_field(field) for key, field in fields.items()}
        self.widgets = {key: field.widget for key, field in self.fields.items()}
        self._field_rows.children = [field.row for field in self.fields.values()]
        for key, field in self.fields.items():
            field.row.add_class(f"rewardflip-field-{key}")
            if not field.is_upload:
                field.widget.observe(lambda _, key=key: self._on_change(key), "value")
        with self._ignoring_changes():
            self.adjust(None)
        self._defaults = self.value
        with suppress(OSError, ValueError, TypeError):  # A missing or damaged file leaves the defaults.
            self._restore(self._last_chosen or self._read_saved_values())
        self.add_button(RESET, self.reset_label, _RESET_HELP, self._reset, lambda: self.value != self._defaults)
        _panels[self.key] = self
        cell_tracker.note_live_output()
        shell = get_ipython()
        if shell and _after_cell not in shell.events.callbacks["post_run_cell"]:
            shell.events.register("post_run_cell", _after_cell)
        return self

    def __getattr__(self, key: str) -> Any:
        if key not in vars(self).get("widgets", ()):
            raise AttributeError(key)
        cell_tracker.note_source(self._state_for_cells)
        return self.widgets[key].value

    @property
    def value(self) -> dict[str, Any]:
        """Return the value of every widget, by its key."""
        cell_tracker.note_source(self._state_for_cells)
        return {key: field.widget.value for key, field in self.fields.items() if not field.is_upload}

    def adjust(self, changed: str | None) -> None:
        """Update the other widgets after the one with this key has changed. With None, set them all up.

        This does nothing unless a subclass overrides it.
        """

    def describe(self) -> str:
        """Return the status line that is shown under the widgets."""
        return self.job.describe() if self.job else ""

    def snapshot(self) -> object:
        """Return a value that changes whenever the choices do. A subclass may add to it, such as a file's date."""
        return self.value

    def inputs(self) -> object:
        """Return everything that the status line and the views are computed from. They are redrawn if it changes."""
        job_inputs = self.job.inputs() if self.job else None
        return self.snapshot(), self.parent.snapshot(), job_inputs, list(self.actions)

    def add_button(
        self, key: str, label: str, help: str, run: Callable[[], object], is_wanted: Callable[[], object] = lambda: True
    ) -> None:
        """Add a button, or replace the one with this key. It is on screen only while `is_wanted()` is true."""
        self.actions[key] = Action(label, help, run, is_wanted)

    def with_topic(self, label: str) -> str:
        """Return a button's label followed by the panel's topic, if it has one."""
        return f"{label}: {self.topic}" if self.topic else label

    def show(self, key: object, draw: Callable[[], object]) -> View:
        """Show a view under the running cell. It replaces any earlier view with this key."""
        cell_tracker.note_live_output()
        if key not in self.views:
            self.views[key] = View(ButtonBar(self))
        view = self.views[key]
        view.draw = self.naming_widgets()(draw)  # Used as a decorator, it applies to every call of `draw`.
        view.display()
        return view

    @contextmanager
    def naming_widgets(self) -> Iterator[None]:
        """Make the block's messages and errors name this panel's widgets in place of command-line flags.

        Where such blocks are nested, the outermost panel does the rewording.
        """
        if _already_rewording.get():
            yield
            return
        token = _already_rewording.set(True)
        try:
            with rewording(self.reword):
                yield
        except STOPS as stop:
            message = self.reword(str(stop)) or "Interrupted."
            stop.args = (message,)
            # IPython shows this in place of a traceback if the error ends a cell, which also ends Run all.
            vars(stop)["_render_traceback_"] = lambda: [f"{message}\nTo go on, run all again."]
            vars(stop)["fields_named"] = self.fields_named_in(message)  # `_after_cell` shows these.
            raise
        finally:
            _already_rewording.reset(token)

    def reword(self, message: str) -> str:
        """Return the message with each flag or keyword replaced by the label of its widget or button."""
        labels = {key: field.label for key, field in self._all_fields().items()}
        labels |= {key: action.label for key, action in self.actions.items()}
        return with_widget_labels(message, labels)

    def fields_named_in(self, message: str) -> list[Field]:
        """Return the fields of this panel and of its parent whose labels the message quotes."""
        return [field for field in self._all_fields().values() if quoted(field.label) in message]

    @property
    def bars(self) -> list[ButtonBar]:
        """Return the panel's main button bar, and the bar under each of its views."""
        return [self.bar, *(view.bar for view in self.views.values())]

    def clear_logs(self) -> None:
        """Remove the notice, and everything that earlier runs printed."""
        self.notice = ""
        for bar in self.bars:
            bar.clear()

    def after_press(self) -> None:
        """Redraw this panel's views after a click on one of its buttons, and refresh the rest of the screen."""
        self.drawn_inputs = None
        refresh_screen()

    def update_status(self) -> None:
        """Refresh the status line, the buttons and the static copy."""
        try:
            status = self.describe()
        except Exception as error:  # It may come from the user's own cells, and Jupyter hides a callback's error.
            status = str(error)
        self.status.value = paragraph(self.reword(f"{self.notice}\n{status}".strip()))
        for bar in self.bars:
            bar.update()
        self._output.update(self._static_copy())

    def _all_fields(self) -> dict[str, Field]:
        return self.parent.fields | self.fields

    def _state_for_cells(self) -> object:
        """Return a value whose change marks every ordinary cell that read this panel as out of date."""
        return self.snapshot(), self.revisions

    @property
    def _file(self) -> Path:
        return Path(os.environ.get("REWARDFLIP_CHOICES") or folder("choices"), f"{self.key}.json")

    def _read_saved_values(self) -> dict[str, Any]:
        return dict(json.loads(self._file.read_text(encoding="utf-8")))

    @contextmanager
    def _ignoring_changes(self) -> Iterator[None]:
        """Let the block set several widgets without a redraw for each."""
        self._ignores_changes = True
        try:
            yield
        finally:
            self._ignores_changes = False

    def _restore(self, values: dict[str, Any]) -> None:
        """Set the widgets to these values, and skip any value that is no longer on offer."""
        with self._ignoring_changes():
            for key, widget in self.widgets.items():  # Order matters: a widget may decide what the next one offers.
                if key in values and widget.value != values[key]:
                    with suppress(TraitError, BadInput):
                        widget.value = values[key]
                        self.adjust(key)
        self.notice = ""

    def _forget_messages(self) -> None:
        """Clear the logs of this panel and of those that add to it, since they were about the earlier choices."""
        for panel in _panels.values():
            if self in (panel, panel.parent):
                panel.clear_logs()
                panel.drawn_inputs = None

    def _reset(self) -> None:
        self._forget_messages()
        self._restore(self._defaults)
        self._last_chosen = {}
        self._file.unlink(missing_ok=True)

    def _on_change(self, key: str) -> None:
        if self._ignores_changes:
            return
        self._forget_messages()
        self.status.value = paragraph(WORKING)
        try:
            with self._ignoring_changes():
                self.adjust(key)
            self._last_chosen = self.value
            self._file.parent.mkdir(parents=True, exist_ok=True)
            self._file.write_text(json.dumps(self.value, indent=1, default=str), encoding="utf-8")
        except BadInput as error:
            self.notice = str(error)
        except OSError as error:
            self.notice = f"This choice applies now, but it couldn't be saved for the next time: {error}."
        refresh_screen()

    def _static_copy(self) -> str:
        """Return the HTML that a saved notebook shows in place of the widgets, in JupyterLab and on GitHub."""
        items = [
            _list_item(field.label, field.value_in_words(), field.help)
            for field in self.fields.values()
            if field.is_visible
        ]
        items += [_list_item(self.actions[key].label, "(a button)", self.actions[key].help) for key in self.bar.buttons]
        opening = '<div class="tex2jax_ignore mathjax_ignore"><p>When the notebook runs, these are widgets:</p>'
        return f"{opening}\n<ul>\n{''.join(items)}</ul></div>"

    def _ipython_display_(self) -> None:
        cell_tracker.note_live_output()
        self.bar.clear()
        self.update_status()
        self._output.display(self._static_copy())


def _list_item(label: str, value: str, help: str) -> str:
    return f"<li><b>{escape(label)}:</b> {escape(redact(value))}<br>\n<small>{escape(help)}</small></li>\n"

"""A panel: widgets whose values are one plain value, which is kept beside the results, and the views that follow it."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from html import escape
from inspect import unwrap
from pathlib import Path
from typing import Any, Self

import ipywidgets as widgets
from IPython.core.getipython import get_ipython
from traitlets import TraitError

from ..errors import BadInput
from ..hiding import hidden
from ..io.messages import rewording
from .buttons import RESET, STOPS, WORKING, ButtonBar
from .cells import cells
from .flags import with_controls
from .outputs import LiveOutput, paragraph
from .views import View
from .workspace import folder

WIDE = {"width": "764px"}  # two controls, for names that would be cut off
_SEVERAL = "In a list, Ctrl-click (⌘-click on a Mac) picks several."
_panels: dict[str, Any] = {}
_speaking = ContextVar("speaking", default=False)


def controls(name: str, **widgets_by_name: Any) -> "Panel":
    """A notebook's own group of widgets."""
    return Panel.named(name).lay_out(**widgets_by_name)


def live(draw: Callable[[], Any], panel: "Panel") -> None:
    """Show what `draw` returns, and again whenever the panel changes: a figure, text, a table, or a list of these."""
    panel.show(draw.__name__ if draw.__name__ != "<lambda>" else unwrap(draw).__code__, draw)


def catch_up() -> None:
    """After any cell, change or button: redraw or mark whatever was computed from something that has since changed."""
    cells.update_marks()
    behind = [panel for panel in _panels.values() if panel.drawn_from != panel.inputs()]
    for panel in behind:  # all are dimmed first, so that no result stands beside a newer one
        for view in panel.views.values():
            view.dim()
    for panel in behind:
        panel.update_status()
        panel.drawn_from = panel.inputs()
        for view in panel.views.values():
            view.redraw()


def _after_cell(result: Any) -> None:
    """A stop that ends a cell is followed by the controls that it names."""
    if named := getattr(getattr(result, "error_in_exec", None), "controls_named", None):
        LiveOutput(widgets.Box(named, layout={"flex_flow": "row wrap"})).display("")
    catch_up()


def slider(description: str, value: int, low: int, high: int, step: int = 1) -> Any:
    return widgets.IntSlider(value, min=low, max=high, step=step, description=description, continuous_update=False)


def text_box(description: str, placeholder: str, value: str = "") -> Any:
    return widgets.Text(value, description=description, placeholder=placeholder, continuous_update=False)


class Panel:
    """`panel.size` is the value of the control named size, and `panel.value` holds them all."""

    def __init__(self, name: str) -> None:
        self.kept_as, self.notice = name, ""
        self.controls: dict[str, Any] = {}
        self.views: dict[object, View] = {}
        # The words on each, what it does, and whether it is wanted on screen.
        self.buttons: dict[str, tuple[Callable[[], object], Callable[[], object]]] = {}
        self.status, self.bar = widgets.HTML(), ButtonBar(self, every=True)
        self._box, self._hint = widgets.Box(layout={"flex_flow": "row wrap"}), widgets.HTML()
        self._output = LiveOutput(self._box, self._hint, self.status, self.bar.widget)
        self.revisions = 0  # how often a button has changed results that were already saved
        self.subject: Any = None  # what runs on these choices
        self.parent: Any = self  # or the choices that these add to
        self.drawn_from: object = None
        self._chosen: dict[str, Any] = {}
        self._changing = False

    @classmethod
    def named(cls, name: str) -> Self:
        """The same one every time its cell runs, so that the views below go on following it."""
        panel: Self = _panels[name] if type(_panels.get(name)) is cls else cls(name)
        return panel

    def lay_out(self, /, **controls: Any) -> Self:
        """Takes new controls, and sets them as the reader last did, also before a restart."""
        self.controls, self._box.children = controls, list(controls.values())
        for name, control in controls.items():
            control.style.description_width = "0" if isinstance(control, widgets.Checkbox) else "105px"
            control.layout.width = control.layout.width or "380px"
            if not isinstance(control, widgets.FileUpload):  # which only fills in another control
                control.observe(lambda _, name=name: self._changed(name), "value")
        lists = any(isinstance(control, widgets.SelectMultiple) for control in controls.values())
        self._hint.value = paragraph(_SEVERAL, "opacity:.75;font-size:90%") if lists else ""
        with self._quietly():
            self.adjust(None)
        self._usual = self.value
        with suppress(OSError, ValueError, TypeError):
            self._set(self._chosen or dict(json.loads(self._file.read_text(encoding="utf-8"))))
        self.button(RESET, self._reset, lambda: self.value != self._usual)
        _panels[self.kept_as] = self
        cells.keeps_itself_current()
        if (shell := get_ipython()) and _after_cell not in shell.events.callbacks["post_run_cell"]:
            shell.events.register("post_run_cell", _after_cell)
        return self

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("controls", ()):
            raise AttributeError(name)
        cells.computed_from(self._state)
        return self.controls[name].value

    @property
    def value(self) -> dict[str, Any]:
        cells.computed_from(self._state)
        return {name: c.value for name, c in self.controls.items() if not isinstance(c, widgets.FileUpload)}

    def adjust(self, name: str | None) -> None:
        """Bring other controls into line with the one that changed; or with None, set them up."""

    def describe(self) -> str:
        """What to say under the controls."""
        return self.subject.describe() if self.subject else ""

    def source(self) -> object:
        """Changes whenever what was chosen does."""
        return self.value

    def inputs(self) -> object:
        """All that its status and views are computed from."""
        return self.source(), self.parent.source(), self.subject and self.subject.inputs(), list(self.buttons)

    def button(self, words: str, action: Callable[[], object], wanted: Callable[[], object] = lambda: True) -> None:
        """Adds a button, or replaces the one with these words. It is on screen only while it is `wanted`."""
        self.buttons[words] = action, wanted

    def show(self, key: object, draw: Callable[[], Any]) -> View:
        """A view, in place of any earlier one with this key."""
        cells.keeps_itself_current()
        view = self.views[key] = self.views.get(key) or View(ButtonBar(self))
        view.draw = self.speaking()(draw)
        view.display()
        return view

    @contextmanager
    def speaking(self) -> Iterator[None]:
        """Messages and errors from within name the controls on screen. Of several panels, the outermost speaks."""
        if _speaking.get():
            yield
            return
        token = _speaking.set(True)
        try:
            with rewording(self.reworded):
                yield
        except STOPS as stop:
            words = self.reworded(str(stop)) or "Interrupted."
            stop.args = (words,)
            # What IPython shows if this ends a cell, and with it Run all.
            vars(stop)["_render_traceback_"] = lambda: [f"{words}\nTo go on, run all again."]
            vars(stop)["controls_named"] = self.named_in(words)
            raise
        finally:
            _speaking.reset(token)

    def reworded(self, message: str) -> str:
        labels = {name: control.description for name, control in (self.parent.controls | self.controls).items()}
        labels |= {words.lower().replace(" ", "_"): words for words in self.buttons}
        return with_controls(message, labels)

    def named_in(self, message: str) -> list[Any]:
        """The controls that a message names."""
        return [c for c in (self.parent.controls | self.controls).values() if f"“{c.description}”" in message]

    @property
    def bars(self) -> list[ButtonBar]:
        return [self.bar, *(view.bar for view in self.views.values())]

    def clear_logs(self) -> None:
        self.notice = ""
        for bar in self.bars:
            bar.clear()

    def after_press(self) -> None:
        self.drawn_from = None
        catch_up()

    def update_status(self) -> None:
        try:
            words = self.describe()
        except Exception as error:  # it may come from the reader's own cells, and a callback shows no error
            words = str(error)
        self.status.value = paragraph(self.reworded(f"{self.notice}\n{words}".strip()))
        for bar in self.bars:
            bar.update()
        self._output.update(self._in_words())

    def _state(self) -> object:
        return self.source(), self.revisions

    @property
    def _file(self) -> Path:
        return Path(os.environ.get("REWARDFLIP_CHOICES") or folder("choices"), f"{self.kept_as}.json")

    @contextmanager
    def _quietly(self) -> Iterator[None]:
        """Change several controls without a redraw for each."""
        self._changing = True
        try:
            yield
        finally:
            self._changing = False

    def _set(self, value: dict[str, Any]) -> None:
        """In the controls' order, since one may decide what the next offers. What is no longer on offer is skipped."""
        with self._quietly():
            for name, control in self.controls.items():
                if name in value and control.value != value[name]:
                    with suppress(TraitError, BadInput):
                        control.value = value[name]
                        self.adjust(name)
        self.notice = ""

    def _forget_messages(self) -> None:
        """They were about the choices as they were."""
        for panel in _panels.values():
            if self in (panel, panel.parent):
                panel.clear_logs()
                panel.drawn_from = None

    def _reset(self) -> None:
        self._forget_messages()
        self._set(self._usual)
        self._chosen = {}
        self._file.unlink(missing_ok=True)

    def _changed(self, name: str) -> None:
        if self._changing:
            return
        self._forget_messages()
        self.status.value = paragraph(WORKING)
        try:
            with self._quietly():
                self.adjust(name)
            self._chosen = self.value
            self._file.parent.mkdir(parents=True, exist_ok=True)
            self._file.write_text(json.dumps(self.value, indent=1, default=str), encoding="utf-8")
        except (BadInput, OSError) as error:
            self.notice = str(error) if isinstance(error, BadInput) else f"This can't be kept: {error}."
        catch_up()

    def _in_words(self) -> str:
        """What a saved notebook shows in place of the widgets, in JupyterLab and on GitHub."""
        lines = [
            f"  {control.description}: {', '.join(map(str, shown)) if isinstance(shown, tuple) else shown}"
            for control in self.controls.values()
            if control.layout.display != "none" and not isinstance(control, widgets.FileUpload)
            if (shown := getattr(control, "label", control.value))
        ]
        uploads = [control for control in self.controls.values() if isinstance(control, widgets.FileUpload)]
        buttons = [f"  [{button.description}]" for button in (*uploads, *self.bar.row.children)]
        still = "\n".join(["Widgets, when the notebook runs:", *lines, *buttons])
        return f"<pre>{escape(hidden(still))}</pre>"

    def _ipython_display_(self) -> None:
        cells.keeps_itself_current()
        self.bar.clear()
        self.update_status()
        self._output.display(self._in_words())

"""A panel: widgets whose values are one plain value, which is kept beside the results, and the views that follow it."""

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from html import escape
from inspect import unwrap
from pathlib import Path
from typing import Any, Self

import ipywidgets as widgets
from IPython.core.getipython import get_ipython
from IPython.display import DisplayHandle, display
from traitlets import TraitError

from ..common.notices import rewording
from ..common.secrets import hidden
from ..errors import BadInput, Stopped
from .views import WORKING, View, paragraph, show
from .workspace import folder

RESET = "Reset the choices"
STOPS = (BadInput, Stopped, KeyboardInterrupt)
_SETTING = re.compile(r"--set (\w+)=(\S+?)(?=[.,;]?(?:\s|$))")
_ALTERNATIVE = re.compile(r"(?<=\.) Or\b[^.\n]*\.")
_OPTION = re.compile(r"(?<![\w-])(?:--(override [a-z-]+|[a-z-]+)|([a-z_]+)=(?=[.,;]?(?:\s|$)))")
# Where a saved widget was, JupyterLab shows bare text: "Loading widget...", and then "model not found".
_HIDE = "<style>.jp-Notebook:has([data-panel]) .lm-Panel.jp-OutputArea-output:not(:has(*)) {display:none}</style>"
_panels: dict[str, Any] = {}


def controls(name: str, **widgets_by_name: Any) -> "Panel":
    """A notebook's own group of widgets."""
    return Panel.named(name).lay_out(**widgets_by_name)


def live(draw: Callable[[], Any], panel: "Panel") -> None:
    """Show what `draw` returns, and again whenever the panel changes: a figure, text, a table, or a list of these."""
    view = panel.views.setdefault(draw.__name__ if draw.__name__ != "<lambda>" else unwrap(draw).__code__, View())
    view.draw = panel.speaking()(draw)
    view.fill()
    view.display()


def catch_up(_cell: object = None) -> None:
    """After any cell, change or button: redraw whatever was computed from something that has since changed."""
    behind = [panel for panel in _panels.values() if panel.drawn_from != panel.inputs()]
    for panel in behind:  # all are dimmed first, so that no result stands beside a newer one
        for view in panel.views.values():
            view.dim()
    for panel in behind:
        panel.drawn_from = panel.inputs()
        panel.update_status()
        for view in panel.views.values():
            view.redraw()


def slider(description: str, value: int, low: int, high: int, step: int = 1) -> Any:
    return widgets.IntSlider(value, min=low, max=high, step=step, description=description, continuous_update=False)


def text_box(description: str, placeholder: str, value: str = "") -> Any:
    return widgets.Text(value, description=description, placeholder=placeholder, continuous_update=False)


def take_upload(upload: Any) -> tuple[str, bytes] | None:
    """Empties a FileUpload, so that the same file can come again. Its value is a dict in ipywidgets 7, a tuple in 8."""
    if not (files := upload.value):
        return None
    upload.set_trait("value", type(files)())
    name, file = [*files.items()][-1] if isinstance(files, dict) else (files[-1]["name"], files[-1])
    return name, bytes(file["content"])


class Panel:
    """`panel.size` is the value of the control named size, and `panel.value` holds them all."""

    def __init__(self, name: str) -> None:
        self.kept_as, self.notice = name, ""
        self.controls: dict[str, Any] = {}
        self.views: dict[object, View] = {}
        # The words on each, what it does, and whether it is wanted on screen.
        self.buttons: dict[str, tuple[Callable[[], object], Callable[[], object]]] = {}
        self.status, self.log, self.button_row = widgets.HTML(), widgets.Output(), widgets.HBox()
        self._box = widgets.Box(layout={"flex_flow": "row wrap"})
        self._still: DisplayHandle | None = None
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
            control.layout.width = "380px"
            control.observe(lambda _, name=name: self._changed(name), "value")
        with self._quietly():
            self.adjust(None)
        self._usual = self.value
        with suppress(OSError, ValueError, TypeError):
            self._set(self._chosen or dict(json.loads(self._file.read_text(encoding="utf-8"))))
        self.button(RESET, self._reset, lambda: self.value != self._usual)
        _panels[self.kept_as] = self
        if (shell := get_ipython()) and catch_up not in shell.events.callbacks["post_run_cell"]:
            shell.events.register("post_run_cell", catch_up)
        return self

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("controls", ()):
            raise AttributeError(name)
        return self.controls[name].value

    @property
    def value(self) -> dict[str, Any]:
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

    @contextmanager
    def speaking(self) -> Iterator[None]:
        """Messages and errors from within name the controls on screen."""
        try:
            with rewording(self.reworded):
                yield
        except STOPS as stop:
            stop.args = (self.reworded(str(stop)) or "Interrupted.",)
            # What IPython shows if this ends a cell, and with it Run all, before there is any button to press.
            vars(stop)["_render_traceback_"] = lambda words=stop.args[0]: [f"{words}\nTo go on, run all again."]
            raise

    def reworded(self, message: str) -> str:
        """`--base-url` and `base_url=` both become the label of the control named base_url, if there is one.

        An alternative, in a sentence that begins with "Or", is left out if there is none.
        """
        labels = {name: control.description for name, control in (self.parent.controls | self.controls).items()}
        labels |= {words.lower().replace(" ", "_"): words for words in self.parent.buttons | self.buttons}

        def label(option: re.Match[str]) -> str:
            name = re.sub(r"[ -]", "_", option[1] or option[2])
            return f"“{labels[name]}”" if name in labels else option[0]

        if "settings" in labels:
            message = _SETTING.sub(r'--settings {"\1": "\2"}', message)
        message = _OPTION.sub(label, message)
        return _ALTERNATIVE.sub(lambda sentence: "" if _OPTION.search(sentence[0]) else sentence[0], message)

    def update_status(self) -> None:
        try:
            words = self.describe()
        except Exception as error:  # it may come from the reader's own cells, and a callback shows no error
            words = str(error)
        self.status.value = paragraph(self.reworded(f"{self.notice}\n{words}".strip()))
        row = []
        for words, (_, wanted) in sorted(self.buttons.items(), key=lambda button: button[0] == RESET):
            with suppress(Exception):  # the line above has met it too
                if wanted():
                    style = "" if words == RESET else "primary"
                    row.append(widgets.Button(description=words, button_style=style, layout={"width": "auto"}))
                    row[-1].on_click(self._pressed)
        self.button_row.children = row
        if self._still:
            self._still.update(self._in_words(), raw=True)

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

    def _reset(self) -> None:
        self._set(self._usual)
        self._chosen = {}
        self._file.unlink(missing_ok=True)

    def _changed(self, name: str) -> None:
        if self._changing:
            return
        for panel in _panels.values():
            if self in (panel, panel.parent):
                panel.log.clear_output()
        self.notice, self.status.value, self.drawn_from = "", paragraph(WORKING), None
        try:
            with self._quietly():
                self.adjust(name)
            self._chosen = self.value
            self._file.parent.mkdir(parents=True, exist_ok=True)
            self._file.write_text(json.dumps(self.value, indent=1, default=str), encoding="utf-8")
        except (BadInput, OSError) as error:
            self.notice = str(error) if isinstance(error, BadInput) else f"This can't be kept: {error}."
        catch_up()

    def _pressed(self, button: Any) -> None:
        if button.disabled:  # the second click of a double one, which has waited for the first to end
            return
        action = self.buttons[button.description][0]
        button.disabled, button.description, self.notice = True, WORKING, ""
        self.log.clear_output()
        with self.log:
            try:
                with self.speaking():
                    action()
            except STOPS as stop:
                print(stop)
        self.update_status()
        catch_up()

    def _in_words(self) -> dict[str, str]:
        """What a saved notebook shows in place of the widgets, in JupyterLab and on GitHub."""
        lines = [
            f"  {control.description}: {', '.join(map(str, shown)) if isinstance(shown, tuple) else shown}"
            for control in self.controls.values()
            if control.layout.display != "none" and not isinstance(control, widgets.FileUpload)
            if (shown := getattr(control, "label", control.value))
        ]
        buttons = [f"  [{button.description}]" for button in self.button_row.children]
        still = escape(hidden("\n".join(["Widgets, when the notebook runs:", *lines, *buttons])))
        return {"text/html": f'{_HIDE}<pre data-panel="{escape(self.kept_as)}">{still}</pre>'}

    def _ipython_display_(self) -> None:
        self.log.clear_output()
        self.update_status()
        # The words are hidden by a style inside the widgets, and so only while those are alive.
        no_words = widgets.HTML(f'<style>[data-panel="{self.kept_as}"] {{display:none}}</style>')
        show(widgets.VBox([self._box, self.button_row, self.status, self.log, no_words]), {})
        self._still = display(self._in_words(), raw=True, display_id=True)

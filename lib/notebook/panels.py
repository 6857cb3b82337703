"""A panel: widgets whose values are one plain value, which is kept beside the results."""

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import ipywidgets as widgets
from IPython.core.getipython import get_ipython
from traitlets import TraitError

from ..common.notices import rewording
from ..errors import BadInput, Stopped, brief_interrupt
from .output import paragraph, show
from .workspace import folder

RESET, WORKING = "Reset the choices", "Working…"
STOPS = (BadInput, Stopped, KeyboardInterrupt)
Kind = TypeVar("Kind", bound="Panel")
_SETTING = re.compile(r"--set (\w+)=(\S+?)(?=[.,;]?(?:\s|$))")
_OPTION = re.compile(r"(?<![\w-])(?:--(override [a-z-]+|[a-z-]+)|([a-z_]+)=(?=[.,;]?(?:\s|$)))")
_panels: dict[str, Any] = {}


def kept(name: str, make: Callable[[], Kind], shape: object = None) -> Kind:
    """The same panel every time its cell runs, unless its `shape` was edited; after a restart, the same choices."""
    shape = repr(shape)  # of widgets too, which are new each time
    if name not in _panels or _panels[name].shape != shape:
        panel = make()
        panel.kept_as, panel.shape = name, shape
        panel.keep_in(Path(os.environ.get("REWARDFLIP_CHOICES") or folder("choices"), f"{name}.json"))
        _panels[name] = panel
    if (shell := get_ipython()) and catch_up not in shell.events.callbacks["post_run_cell"]:
        shell.events.register("post_run_cell", catch_up)
    latest: Kind = _panels[name]
    latest.halted = None
    return latest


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
            view.redraw(panel)


def controls(name: str, **widgets_by_name: Any) -> "Panel":
    """A notebook's own group of widgets."""
    return kept(name, lambda: Panel(**widgets_by_name), widgets_by_name)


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

    def __init__(self, **controls: Any) -> None:
        self.controls: dict[str, Any] = controls
        self.views: dict[object, Any] = {}
        self.buttons: dict[str, tuple[Callable[[], object], Callable[[], object]]] = {}
        self.status, self.log, self.button_row = widgets.HTML(), widgets.Output(), widgets.HBox()
        self.subject: Any = None  # what runs on these choices
        self.parent: Panel | None = None  # whose choices these add to
        self.halted: object = None  # the run that was stopped, until Run all or a button starts afresh
        self.shape: object = None
        self.drawn_from: object = None
        self.kept_as = self.notice = ""
        self._file: Path | None = None
        self._usual: dict[str, Any] = {}
        self._changing = False
        for name, control in controls.items():
            control.style.description_width = "0" if isinstance(control, widgets.Checkbox) else "105px"
            control.layout.width = "380px"
            control.observe(lambda _, name=name: self._changed(name), "value")

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("controls", ()):
            raise AttributeError(name)
        return self.controls[name].value

    @property
    def value(self) -> dict[str, Any]:
        return {name: c.value for name, c in self.controls.items() if not isinstance(c, widgets.FileUpload)}

    def adjust(self, name: str) -> None:
        """Bring other controls into line with the one that changed."""

    def describe(self) -> str:
        """What to say under the controls."""
        return self.subject.describe() if self.subject else ""

    def inputs(self) -> object:
        """All that its views are computed from."""
        return self.value, self.subject and self.subject.inputs()

    def keep_in(self, file: Path) -> None:
        self._file, self._usual = file, self.value
        with suppress(OSError, ValueError, TypeError):
            self._set(dict(json.loads(file.read_text(encoding="utf-8"))))
        self.button(RESET, self.reset, lambda: self.value != self._usual)

    def reset(self) -> None:
        self._set(self._usual)
        if self._file:
            self._file.unlink(missing_ok=True)

    def button(self, words: str, action: Callable[[], object], wanted: Callable[[], object] = lambda: True) -> None:
        """Adds a button, or replaces the one with these words. It is on screen only while it is `wanted`."""
        self.buttons[words], self.drawn_from = (action, wanted), None

    @contextmanager
    def speaking(self) -> Iterator[None]:
        """Messages and errors from within name the controls on screen."""
        try:
            with rewording(self.reworded):
                yield
        except (BadInput, Stopped) as error:
            error.args = (self.reworded(str(error)),)
            raise
        except KeyboardInterrupt as interrupt:
            brief_interrupt(interrupt, str(interrupt) or "Interrupted.")
            raise

    def reworded(self, message: str) -> str:
        """`--base-url` and `base_url=` both become the label of the control named base_url, if there is one."""
        labels = {name: control.description for name, control in self.controls.items()}
        labels |= {words.lower().replace(" ", "_"): words for words in self.buttons}

        def label(option: re.Match[str]) -> str:
            name = re.sub(r"[ -]", "_", option[1] or option[2])
            return f"“{labels[name]}”" if name in labels else option[0]

        if "settings" in labels:
            message = _SETTING.sub(r'--settings {"\1": "\2"}', message)
        message = _OPTION.sub(label, message)
        return self.parent.reworded(message) if self.parent else message

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Change several controls without a redraw for each."""
        self._changing = True
        try:
            yield
        finally:
            self._changing = False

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

    def _set(self, value: dict[str, Any]) -> None:
        """In the controls' order, since one may decide what the next offers. What is no longer on offer is skipped."""
        with self.changing():
            for name in self.value:
                if name in value and self.value[name] != value[name]:
                    with suppress(TraitError, BadInput):
                        self.controls[name].value = value[name]
                        self.adjust(name)
        self.notice = ""

    def _changed(self, name: str) -> None:
        if self._changing:
            return
        for panel in (self, *(panel for panel in _panels.values() if panel.parent is self)):
            panel.log.clear_output()
        self.notice, self.status.value, self.drawn_from = "", paragraph(WORKING), None
        try:
            with self.changing():
                self.adjust(name)
            if self._file and self.value:
                self._file.parent.mkdir(parents=True, exist_ok=True)
                self._file.write_text(json.dumps(self.value, indent=1, default=str), encoding="utf-8")
        except (BadInput, OSError) as error:
            self.notice = str(error) if isinstance(error, BadInput) else f"This can't be kept: {error}."
        catch_up()

    def _ipython_display_(self) -> None:
        self.log.clear_output()
        self.update_status()
        lines = [
            f"{control.description}: {', '.join(map(str, shown)) if isinstance(shown, tuple) else shown}"
            for control in self.controls.values()
            if control.layout.display != "none" and not isinstance(control, widgets.FileUpload)
            if (shown := getattr(control, "label", control.value))
        ]
        lines += [f"[{button.description}]" for button in self.button_row.children]
        still = "\n".join(["Widgets, when the notebook runs:", *(f"  {line}" for line in lines)])
        controls = widgets.Box(list(self.controls.values()), layout={"flex_flow": "row wrap"})
        show(widgets.VBox([controls, self.button_row, self.status, self.log]), {"text/plain": still})

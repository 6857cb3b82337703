"""A panel: widgets whose values are one plain value, which is kept beside the results."""

import json
import os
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
from .wording import naming_controls
from .workspace import folder

RESET = "Reset the choices"
Kind = TypeVar("Kind", bound="Panel")
_panels: dict[str, Any] = {}


def kept(name: str, make: Callable[[], Kind], shape: object = None) -> Kind:
    """The same panel every time its cell runs, unless its `shape` was edited; after a restart, the same choices."""
    if name not in _panels or _panels[name].shape != shape:
        panel = make()
        panel.shape = shape
        panel.keep_in(Path(os.environ.get("REWARDFLIP_CHOICES") or folder("choices"), f"{name}.json"))
        if name in _panels:
            panel.views = _panels[name].views
        _panels[name] = panel
    if (shell := get_ipython()) and catch_up not in shell.events.callbacks["post_run_cell"]:
        shell.events.register("post_run_cell", catch_up)
    latest: Kind = _panels[name]
    return latest


def catch_up(_cell: object = None) -> None:
    """After any cell, change or button: redraw whatever was computed from something that has since changed."""
    behind = [panel for panel in _panels.values() if panel.drawn_from != panel.inputs()]
    for panel in behind:  # all are hidden first, so that no result stands beside a newer one
        for view in panel.views.values():
            view.hide()
    for panel in behind:
        panel.refresh()


def controls(name: str, **widgets_by_name: Any) -> "Panel":
    """A notebook's own group of widgets."""
    return kept(name, lambda: Panel(**widgets_by_name), list(widgets_by_name))


def slider(description: str, value: int, low: int, high: int, step: int = 1) -> Any:
    return widgets.IntSlider(value, min=low, max=high, step=step, description=description, continuous_update=False)


def text_box(description: str, placeholder: str, value: str = "") -> Any:
    return widgets.Text(value, description=description, placeholder=placeholder, continuous_update=False)


def take_upload(upload: Any) -> tuple[str, bytes] | None:
    """Empties a FileUpload, so that the same file can come again. Its value is a dict in ipywidgets 7, a tuple in 8."""
    files = upload.value
    if not files:
        return None
    upload.set_trait("value", type(files)())
    if isinstance(files, dict):
        name = list(files)[-1]
        return name, bytes(files[name]["content"])
    return files[-1]["name"], bytes(files[-1]["content"])


class Button:
    """It is on screen only while it is `wanted`."""

    def __init__(self, words: str, action: Callable[[], None], wanted: Callable[[], object]) -> None:
        self.words, self.action, self._wanted = words, action, wanted
        self.box = widgets.Box()
        self._renew()

    def wanted(self) -> bool:
        try:
            return bool(self._wanted())
        except Exception:  # the line under the controls meets it too, and shows it
            return False

    def click(self) -> None:
        self.box.children[0].click()

    def _renew(self) -> None:
        style = "" if self.words == RESET else "primary"
        button = widgets.Button(description=self.words, button_style=style, layout={"width": "auto"})
        button.on_click(self._clicked)
        self.box.children = [button]

    def _clicked(self, button: Any) -> None:
        # The second click of a double one waits for the first to end. By then it belongs to a button that is gone.
        if not button.disabled:
            button.disabled = True
            try:
                self.action()
            finally:
                self._renew()


class Panel:
    """`panel.size` is the value of the control named size, and `panel.value` holds them all."""

    def __init__(self, **controls: Any) -> None:
        self.controls: dict[str, Any] = controls
        self.views: dict[object, Any] = {}
        self.buttons: list[Button] = []
        self.status, self.log, self._button_row = widgets.HTML(), widgets.Output(), widgets.HBox()
        self.shape: object = None
        self.drawn_from: object = None
        self._file: Path | None = None
        self._usual: dict[str, Any] = {}
        self._changing, self._problem = False, ""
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
        return ""

    def inputs(self) -> object:
        """All that its views are computed from."""
        return self.value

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
        """Adds a button, or replaces the one with these words."""

        def act() -> None:
            self.log.clear_output()
            with self.log:
                try:
                    with self.speaking():
                        action()
                except (BadInput, Stopped, KeyboardInterrupt) as error:
                    print(error)
            catch_up()

        others = [button for button in self.buttons if button.words != words]
        self.buttons = sorted([*others, Button(words, act, wanted)], key=lambda b: b.words == RESET)
        self.drawn_from = None

    @contextmanager
    def speaking(self) -> Iterator[None]:
        """Messages and errors from within name this panel's controls."""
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
        labels = {name: control.description for name, control in self.controls.items()}
        return naming_controls(message, labels | {b.words.lower().replace(" ", "_"): b.words for b in self.buttons})

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Change several controls without a redraw for each."""
        self._changing = True
        try:
            yield
        finally:
            self._changing = False

    def refresh(self) -> None:
        self.drawn_from = self.inputs()
        self._update_status()
        for view in self.views.values():
            view.redraw(self)

    def _set(self, value: dict[str, Any]) -> None:
        """In the controls' order, since one may decide what the next offers. What is no longer on offer is skipped."""
        with self.changing():
            for name in self.value:
                if name in value and self.value[name] != value[name]:
                    with suppress(TraitError, BadInput):
                        self.controls[name].value = value[name]
                        self.adjust(name)

    def _changed(self, name: str) -> None:
        if self._changing:
            return
        self.log.clear_output()
        self._problem = ""
        try:
            with self.changing():
                self.adjust(name)
            self._save()
        except BadInput as error:
            self._problem = str(error)
        self.drawn_from = None
        catch_up()

    def _save(self) -> None:
        if self._file and self.value:
            try:
                self._file.parent.mkdir(parents=True, exist_ok=True)
                self._file.write_text(json.dumps(self.value, indent=1, default=str), encoding="utf-8")
            except OSError as error:
                raise BadInput(f"These choices won't outlast a restart: {error}.") from None

    def _update_status(self) -> None:
        try:
            words = self.describe()
        except Exception as error:  # it may come from the reader's own cells, and a callback shows no error
            words = str(error)
        self.status.value = paragraph(self.reworded(f"{self._problem}\n{words}".strip()))
        self._button_row.children = [button.box for button in self.buttons if button.wanted()]

    def _ipython_display_(self) -> None:
        self.log.clear_output()
        self._update_status()
        lines = [
            f"{control.description}: {', '.join(map(str, shown)) if isinstance(shown, tuple) else shown}"
            for control in self.controls.values()
            if control.layout.display != "none" and not isinstance(control, widgets.FileUpload)
            if (shown := getattr(control, "label", control.value))
        ]
        lines += [f"[{button.words}]" for button in self.buttons if button.wanted()]
        still = "\n".join(["Widgets, when the notebook runs:", *(f"  {line}" for line in lines)])
        controls = widgets.Box(list(self.controls.values()), layout={"flex_flow": "row wrap"})
        show(widgets.VBox([controls, self._button_row, self.status, self.log]), {"text/plain": still})

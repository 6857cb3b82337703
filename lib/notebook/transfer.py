"""Files on their way out and in: downloads, uploads, and results that go from one machine to the next as a zip."""

import base64
import json
import os
from contextlib import chdir
from importlib import import_module
from pathlib import Path
from typing import Any
from uuid import uuid4

import ipywidgets as widgets
from IPython.display import display

from ..errors import BadInput
from ..io.messages import say
from ..plain import counted
from ..storage import archive
from ..storage.results_folder import contents
from .panels import Panel, text_box
from .workspace import folder, on_colab, saved, spelled


def download(path: Path) -> None:
    """Sends a folder to the browser as a zip, and leaves the zip beside it."""
    zipped = archive.pack(path, path.with_name(f"rewardflip-{path.name}.zip"))
    say(f"Saved {spelled(zipped)}.")
    if on_colab():
        import_module("google.colab.files").download(str(zipped))
    else:
        address = f"data:application/zip;base64,{base64.b64encode(zipped.read_bytes()).decode()}"
        link = json.dumps({"href": address, "download": zipped.name})
        # An output runs again whenever the page is loaded, and must download only once.
        done = f"localStorage['rewardflip-{uuid4().hex}']"
        script = f"if (!{done}) {{ {done} = 1; Object.assign(document.createElement('a'), {link}).click() }}"
        display({"application/javascript": script}, raw=True)


def file_controls(panel: Panel, words: str, accept: str = "") -> dict[str, Any]:
    """A box named `path`, and an upload that saves a file and names it there."""
    path = text_box("File", "or its path, which a file over 10 MB needs")

    def keep(name: str, content: bytes) -> None:
        file = _uploads() / Path(name).name
        file.write_bytes(content)
        if path.value == str(file):  # a file of the same name is still a new one
            path.notify_change({"type": "change", "name": "value", "old": path.value, "new": path.value})
        path.value = str(file)

    def ask_colab() -> None:
        with chdir(_uploads()):  # where it leaves a copy
            files = import_module("google.colab.files").upload()
        for name, content in files.items():
            keep(name, content)

    def arrived(_change: object) -> None:
        """Empties the upload, so that the same file can come again. It holds a dict in ipywidgets 7, a tuple in 8."""
        if files := upload.value:
            upload.set_trait("value", type(files)())
            name, file = [*files.items()][-1] if isinstance(files, dict) else (files[-1]["name"], files[-1])
            keep(name, bytes(file["content"]))

    if on_colab():  # where a FileUpload loses files over about 1 MB
        panel.button(words, ask_colab)
        return {"path": path}
    upload = widgets.FileUpload(accept=accept, description=words)
    upload.observe(arrived, "value")
    return {"upload": upload, "path": path}


def typed_path(words: str) -> Path:
    return Path(os.path.expanduser(words.strip())).absolute()


def results_box(name: str = "study") -> Panel:
    box = _ResultsBox.named(f"results {name}")
    box.out = folder(name)
    box.button("Download the results", lambda: download(box.out), lambda: len(saved(box.out)))
    return box.lay_out(**file_controls(box, "Add results from a zip", accept=".zip"))


class _ResultsBox(Panel):
    out: Path

    def adjust(self, name: str | None) -> None:
        if name != "path" or not self.path.strip():
            return
        file, self.controls["path"].value = typed_path(self.path), ""
        try:
            data = file.read_bytes()
        except OSError as error:
            raise BadInput(f"{file} can't be read: {error.strerror}.") from None
        archive.unpack(data, self.out)
        self.notice = f"{file.name} was added."

    def source(self) -> object:
        return contents(self.out)

    def describe(self) -> str:
        return f"{spelled(self.out)} holds {counted(len(saved(self.out)), 'call')}."


def _uploads() -> Path:
    folder("uploads").mkdir(parents=True, exist_ok=True)
    return folder("uploads")

"""This module moves files between the browser and the kernel: downloads, uploads, and zips of results."""

import base64
import json
import os
from contextlib import chdir
from importlib import import_module
from pathlib import Path
from uuid import uuid4

import ipywidgets as widgets
from IPython.display import display

from ..conversions import format_count
from ..errors import BadInput
from ..io.messages import print_message
from ..storage import archive
from ..storage.results_folder import fingerprint
from .fields import Field, text_box
from .panels import Panel
from .workspace import folder, on_colab, saved_calls, short_path


def download(path: Path) -> None:
    """Send a folder to the browser as a zip, and leave the zip beside the folder."""
    zipped = archive.pack(path, path.with_name(f"rewardflip-{path.name}.zip"))
    print_message(f"Saved {short_path(zipped)}.")
    if on_colab():
        import_module("google.colab.files").download(str(zipped))
        return
    address = f"data:application/zip;base64,{base64.b64encode(zipped.read_bytes()).decode()}"
    link = json.dumps({"href": address, "download": zipped.name})
    # The script runs again whenever the page is loaded, so it records that the download is done.
    done = f"localStorage['rewardflip-{uuid4().hex}']"
    script = f"if (!{done}) {{ {done} = 1; Object.assign(document.createElement('a'), {link}).click() }}"
    display({"application/javascript": script}, raw=True)


def file_fields(panel: Panel, upload_label: str, upload_help: str, accept: str = "") -> dict[str, Field]:
    """Return an upload button and a box for a file's path. An upload is saved, and its path is put in the box."""
    path_help = (
        "Instead of uploading, type the file's path and press Enter. In JupyterLab, a file over 10 MB needs this."
    )
    path_field = text_box("File path", path_help)
    path_box = path_field.widget

    def save_upload(name: str, content: bytes) -> None:
        file = _uploads_folder() / Path(name).name
        file.write_bytes(content)
        if path_box.value == str(file):  # A new file of the same name must still count as a change.
            path_box.notify_change({"type": "change", "name": "value", "old": path_box.value, "new": path_box.value})
        path_box.value = str(file)

    def open_colab_dialog() -> None:
        with chdir(_uploads_folder()):  # Colab leaves a copy of the upload in the current folder.
            files = import_module("google.colab.files").upload()
        for name, content in files.items():
            save_upload(name, content)

    def on_upload(_change: object) -> None:
        files = upload.value
        if not files:
            return
        upload.set_trait("value", type(files)())  # Empty the widget, so that the same file can be uploaded again.
        if isinstance(files, dict):  # ipywidgets 7
            name, file = list(files.items())[-1]
        else:
            file = files[-1]
            name = file["name"]
        save_upload(name, bytes(file["content"]))

    if on_colab():  # There, a FileUpload widget loses files of over about 1 MB.
        panel.add_button("upload", upload_label, upload_help, open_colab_dialog)
        return {"path": path_field}
    upload = widgets.FileUpload(accept=accept, description=upload_label, layout={"width": "240px"})
    upload.observe(on_upload, "value")
    return {"upload": Field(upload, upload_help), "path": path_field}


def typed_path(text: str) -> Path:
    """Return the absolute path for what a user typed, which may begin with ~."""
    return Path(os.path.expanduser(text.strip())).absolute()


def results_box(name: str = "study") -> Panel:
    """Return a panel that downloads the results saved under `name` as a zip, or adds the results in such a zip."""
    panel = _ResultsBox.get_or_create(f"results {name}")
    panel.out = folder(name)
    download_help = "Downloads every saved call as a zip, which another notebook can load."
    panel.add_button(
        "download",
        "Download the results",
        download_help,
        lambda: download(panel.out),
        lambda: len(saved_calls(panel.out)),
    )
    upload_help = "Loads results that you downloaded from another notebook or machine. Results already here are kept."
    return panel.lay_out(**file_fields(panel, "Add results from a zip", upload_help, accept=".zip"))


class _ResultsBox(Panel):
    """This panel unpacks a zip into the folder `out` as soon as the zip's path is given."""

    reset_label = "Clear the file path"
    out: Path

    def adjust(self, changed: str | None) -> None:
        if changed != "path" or not self.path.strip():
            return
        file = typed_path(self.path)
        self.widgets["path"].value = ""
        try:
            data = file.read_bytes()
        except OSError as error:
            raise BadInput(f"{file} can't be read: {error.strerror}.") from None
        archive.unpack(data, self.out)
        self.notice = f"The results in {file.name} were added."

    def snapshot(self) -> object:
        return fingerprint(self.out)

    def describe(self) -> str:
        return f"The folder {short_path(self.out)} holds {format_count(len(saved_calls(self.out)), 'call')}."


def _uploads_folder() -> Path:
    uploads = folder("uploads")
    uploads.mkdir(parents=True, exist_ok=True)
    return uploads

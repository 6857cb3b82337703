"""Files on their way out and in: exports, downloads, and results that go from one machine to the next as a zip."""

import base64
import hashlib
import json
import os
from importlib import import_module
from pathlib import Path
from typing import Any
from urllib.parse import quote

import ipywidgets as widgets
from IPython.display import display

from ..common.notices import say
from ..plain import counted
from ..reporting import Report
from ..reporting import export as exporting
from ..reporting.names import labels, listed
from ..storage import archive
from .panels import Panel, take_upload
from .views import paragraph
from .workspace import ROOT, contents, folder, on_colab, saved, spelled

EXPORT = "Export and download"


def export(report: Report, name: str, fetch: bool = False, **choices: Any) -> Path:
    """`report.export` to the results folder, with a link to it. To `fetch` is to download it, as Colab always does."""
    out = folder(name)
    exporting.export(report, out, **choices)
    say(f"Exported {listed(labels(report.table).values())}.")
    display({"text/plain": f"The export is in {spelled(out)}.", "text/html": link(out)}, raw=True)
    if fetch or on_colab():
        download(out)
    return out


def link(out: Path) -> str:
    """HTML that says where an export is, and opens its report where the notebook's server can."""
    words = paragraph(f"Figures, tables, captions, methods and report.html are in {spelled(out)}.")
    if on_colab() or not out.is_relative_to(ROOT):
        return words
    # JupyterLab never reads a file again while it has a tab for it, so each report gets a name of its own.
    page = (out / "report.html").read_bytes()
    copy = folder("reports") / f"{out.name}-{hashlib.sha256(page).hexdigest()[:8]}.html"
    copy.parent.mkdir(exist_ok=True)
    copy.write_bytes(page)
    return f'{words}<a href="{quote(os.path.relpath(copy))}">Open the report</a>'


def download(path: Path) -> None:
    """Sends a folder to the browser as a zip, and leaves the zip beside it."""
    zipped = archive.pack(path, path.with_name(f"rewardflip-{path.name}.zip"))
    say(f"Saved {spelled(zipped)}.")
    if on_colab():
        import_module("google.colab.files").download(str(zipped))
    else:
        address = f"data:application/zip;base64,{base64.b64encode(zipped.read_bytes()).decode()}"
        link = json.dumps({"href": address, "download": zipped.name})
        display({"application/javascript": f"Object.assign(document.createElement('a'), {link}).click()"}, raw=True)


def results_box(name: str = "study") -> Panel:
    box = _ResultsBox.named(f"results {name}")
    box.out = folder(name)
    box.button("Download the results", lambda: download(box.out), lambda: len(saved(box.out)))
    return box.lay_out(upload=widgets.FileUpload(accept=".zip", description="Add results from a zip"))


class _ResultsBox(Panel):
    out: Path

    def adjust(self, name: str | None) -> None:
        if file := take_upload(self.controls["upload"]):
            archive.unpack(file[1], self.out)
            self.notice = f"{file[0]} was added: run the cells below again."

    def source(self) -> object:
        return contents(self.out)

    def describe(self) -> str:
        return f"{spelled(self.out)} holds {counted(len(saved(self.out)), 'call')}."

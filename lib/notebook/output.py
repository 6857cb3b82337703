"""Putting words, widgets and files on screen."""

import base64
import json
import os
from html import escape
from importlib import import_module
from pathlib import Path
from typing import Any
from urllib.parse import quote

from IPython.display import display

from ..common.notices import say
from ..reporting import Report
from ..reporting import export as exporting
from ..reporting.names import labels, listed
from ..storage import archive
from .workspace import ROOT, folder, on_colab, spelled


def show(widget: Any, still: dict[str, Any], metadata: dict[str, Any] | None = None) -> None:
    """Display a widget together with a still version, which is what a saved notebook shows on GitHub."""
    view = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    display({"application/vnd.jupyter.widget-view+json": view, **still}, raw=True, metadata=metadata or {})


def paragraph(words: str, style: str = "") -> str:
    return f'<p style="white-space:pre-wrap;line-height:1.4;margin:.5em 0;{style}">{escape(words)}</p>'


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
    return f'{words}<a href="{quote(os.path.relpath(out / "report.html"))}">Open the report</a>'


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

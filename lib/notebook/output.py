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
from ..storage import archive
from .workspace import ROOT, folder, on_colab, spelled


def show(widget: Any, still: dict[str, Any], metadata: dict[str, Any] | None = None) -> None:
    """Display a widget together with a still version, which is what a saved notebook shows on GitHub."""
    view = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    display({"application/vnd.jupyter.widget-view+json": view, **still}, raw=True, metadata=metadata or {})


def paragraph(words: str, style: str = "") -> str:
    return f'<p style="white-space:pre-wrap;line-height:1.4;margin:.5em 0;{style}">{escape(words)}</p>'


def export(report: Report, name: str, fetch: bool = False, **options: Any) -> Path:
    """`report.export` to the results folder, with a link to it. To `fetch` is to download it, as Colab always does."""
    out = report.export(folder(name), **options)
    words = f"Figures, tables, captions, methods and report.html are in {spelled(out)}."
    link = ""
    if out.is_relative_to(ROOT) and not on_colab():
        link = f'<a href="{quote(os.path.relpath(out / "report.html"))}">Open the report</a>'
    display({"text/plain": words, "text/html": paragraph(words) + link}, raw=True)
    if fetch or on_colab():
        download(out)
    return out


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

"""Exports. Each has its button beside the words on where it is, and says when it no longer matches the screen."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import quote

from IPython.display import HTML, display

from ..errors import BadInput
from ..io.messages import say
from ..reporting import Report
from ..reporting import export as exporting
from ..reporting.names import labels, listed
from .outputs import paragraph
from .panels import Panel, live, text_box
from .transfer import download
from .workspace import ROOT, folder, on_colab, spelled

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


def exporter(
    name: str, write: Callable[[Path], object], panel: Panel, made_from: Callable[[], object] | None = None
) -> None:
    """Calls `write(folder)` now and on a button. What it returns is shown for as long as `made_from()` is the same.

    That is the panel's value, unless it is given. While it is empty, there is nothing to export.
    """
    box = _Exporter.named(f"{panel.kept_as} export {name.replace('/', ' ')}")
    box.parent, box.name, box.write, box.made_from = panel, name, write, made_from or panel.source
    box.button(EXPORT, lambda: download(box.export()), box.made_from)
    display(box.lay_out(folder=text_box("Folder", name)))
    if box.basis() and not getattr(panel, "halted", None):
        with box.bar.logging():
            box.export()
        box.update_status()
        if on_colab() and box.current:
            download(box.out)
    live(box.exported, box)


def link(out: Path) -> str:
    """HTML that says where an export is, and opens its report where the notebook's server can."""
    words = paragraph(f"The export is in {spelled(out)}.")
    if on_colab() or not out.is_relative_to(ROOT) or not (out / "report.html").exists():
        return words
    # JupyterLab never reads a file again while it has a tab for it, so each report gets a name of its own.
    page = (out / "report.html").read_bytes()
    copy = folder("reports") / f"{out.name}-{hashlib.sha256(page).hexdigest()[:8]}.html"
    copy.parent.mkdir(exist_ok=True)
    copy.write_bytes(page)
    return f'{words}<a href="{quote(os.path.relpath(copy))}">Open the report</a>'


class _Exporter(Panel):
    name: str
    write: Callable[[Path], object]
    made_from: Callable[[], object]
    _written: object = None
    _returned: object = None

    @property
    def out(self) -> Path:
        return folder(self.folder.strip() or self.name)

    @property
    def current(self) -> bool:
        return self._written == (self.out, self.basis())

    def basis(self) -> object:
        try:
            return self.made_from()
        except Exception:  # it comes from the choices or the reader's own cells, whose views show it
            return None

    def inputs(self) -> object:
        return self.out, self.parent.inputs(), self._written

    def export(self) -> Path:
        self._written = None
        try:
            self._returned = self.write(self.out)
        except (BadInput, OSError) as error:
            raise BadInput(f"{error}\nWhen that is mended, or “Folder” names another, press “{EXPORT}”.") from None
        self._written = self.out, self.basis()
        return self.out

    def describe(self) -> str:
        if not self.basis():
            return "There is nothing to export yet."
        return "" if self.current else f"What is on screen isn't exported: press “{EXPORT}”."

    def exported(self) -> list[object]:
        return [HTML(link(self.out)), self._returned] if self.current else []

"""This module exports results from a notebook, and says when an export no longer matches what is on screen."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import quote as url_quote

from IPython.display import HTML, display

from ..errors import BadInput
from ..io.messages import print_message
from ..reporting import Report
from ..reporting import export as exporting
from ..reporting.names import join_with_and, run_labels
from .buttons import quoted
from .fields import text_box
from .outputs import paragraph
from .panels import Panel, live
from .transfer import download
from .workspace import ROOT, folder, on_colab, short_path

EXPORT_LABEL = "Export and download"
FOLDER_LABEL = "Export folder"


def export(report: Report, name: str, fetch: bool = False, **options: Any) -> Path:
    """Export a report to the folder `name` in the results folder, show a link to it, and return the folder.

    With `fetch`, and always on Colab, the export is also downloaded. `options` are those of `Report.export`.
    """
    out = folder(name)
    exporting.export(report, out, **options)
    print_message(f"Exported {join_with_and(run_labels(report.table).values())}.")
    display({"text/plain": _location_sentence(out), "text/html": link_to_export(out)}, raw=True)
    if fetch or on_colab():
        download(out)
    return out


def exporter(
    name: str, write: Callable[[Path], object], panel: Panel, made_from: Callable[[], object] | None = None
) -> None:
    """Call `write(folder)` now and whenever the export button is pressed, and show what it returns.

    `made_from()` returns whatever the export depends on, which by default is the panel's values. Once that changes,
    the link gives way to a request to export again. While it is empty, there is nothing to export.
    """
    export_panel = _ExportPanel.get_or_create(f"{panel.key} export {name.replace('/', ' ')}")
    export_panel.parent = panel
    export_panel.default_folder = name
    export_panel.write = write
    export_panel.made_from = made_from or panel.snapshot
    button_help = "Writes the export for the current choices, and downloads it as a zip."
    export_panel.add_button(
        "export", EXPORT_LABEL, button_help, lambda: download(export_panel.export()), export_panel.made_from
    )
    folder_help = "Where the export is written, inside the results folder. Type another name to keep an earlier export."
    display(export_panel.lay_out(folder=text_box(FOLDER_LABEL, folder_help, placeholder=name)))
    if export_panel.content() and not getattr(panel, "stopped_run", None):
        with export_panel.bar.logging():
            export_panel.export()
        export_panel.update_status()
        if on_colab() and export_panel.is_current:
            download(export_panel.out)
    live(export_panel.exported, export_panel)


def link_to_export(out: Path) -> str:
    """Return HTML that says where an export is, with a link to its report if JupyterLab can open that."""
    location = paragraph(_location_sentence(out))
    if on_colab() or not out.is_relative_to(ROOT) or not (out / "report.html").exists():
        return location
    # JupyterLab doesn't reread a file that is open in a tab, so the link leads to a copy named after its contents.
    page = (out / "report.html").read_bytes()
    copy = folder("reports") / f"{out.name}-{hashlib.sha256(page).hexdigest()[:8]}.html"
    copy.parent.mkdir(exist_ok=True)
    copy.write_bytes(page)
    return f'{location}<a href="{url_quote(os.path.relpath(copy))}">Open the report</a>'


def _location_sentence(out: Path) -> str:
    return f"The export is in {short_path(out)}."


class _ExportPanel(Panel):
    """This panel holds the export button and the box for the folder's name."""

    reset_label = "Reset the export folder"
    default_folder: str
    write: Callable[[Path], object]
    made_from: Callable[[], object]
    _last_export: object = None  # the last export's folder, and its `content()` at that time
    _write_result: object = None

    @property
    def out(self) -> Path:
        """Return the folder to export to."""
        return folder(self.folder.strip() or self.default_folder)

    @property
    def is_current(self) -> bool:
        """Return whether the last export matches what is on screen."""
        return self._last_export == (self.out, self.content())

    def content(self) -> object:
        """Return what an export would be made from now, or None if that can't be worked out."""
        try:
            return self.made_from()
        except Exception:  # The error comes from the choices or the user's own cells, whose views show it.
            return None

    def inputs(self) -> object:
        return self.out, self.parent.inputs(), self._last_export

    def export(self) -> Path:
        """Write the export, and return its folder."""
        self._last_export = None
        try:
            self._write_result = self.write(self.out)
        except (BadInput, OSError) as error:
            advice = f"Fix that, or type another name under {quoted(FOLDER_LABEL)}. Then press {quoted(EXPORT_LABEL)}."
            raise BadInput(f"{error}\n{advice}") from None
        self._last_export = self.out, self.content()
        return self.out

    def describe(self) -> str:
        if not self.content():
            return "There is nothing to export yet."
        if self.is_current:
            return ""
        return f"What is on screen isn't exported yet. Press {quoted(EXPORT_LABEL)}."

    def exported(self) -> list[object]:
        """Return the link and whatever `write` returned, or nothing if the export is out of date."""
        return [HTML(link_to_export(self.out)), self._write_result] if self.is_current else []

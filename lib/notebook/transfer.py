"""Carrying results from one machine to the next, as a zip."""

import ipywidgets as widgets

from ..errors import BadInput
from ..plain import counted
from ..storage import archive
from .output import download
from .panels import Panel, kept, take_upload
from .workspace import contents, folder, saved, spelled


def results_box(name: str = "study") -> Panel:
    return kept(f"results {name}", lambda: _ResultsBox(name))


class _ResultsBox(Panel):
    def __init__(self, name: str) -> None:
        super().__init__(upload=widgets.FileUpload(accept=".zip", description="Add results from a zip"))
        self.name, self._added = name, ""
        self.button("Download the results", self._download)

    def adjust(self, name: str) -> None:
        self._added = ""
        if file := take_upload(self.controls["upload"]):
            archive.unpack(file[1], folder(self.name))
            self._added = f" {file[0]} was added: run the cells below again."

    def inputs(self) -> object:
        return contents(folder(self.name))

    def describe(self) -> str:
        return f"{spelled(folder(self.name))} holds {counted(len(saved(folder(self.name))), 'call')}.{self._added}"

    def _download(self) -> None:
        if saved(folder(self.name)).empty:
            raise BadInput("There are no results to download yet.")
        download(folder(self.name))

"""Refreshes figures/ and the outputs saved in notebooks/, for readers on GitHub."""

import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import nbformat

import lib
from lib.notebook.workspace import ROOT, SHIPPED, published_figures

from .run_notebooks import NOTEBOOKS, chosen, execute

WIDGET = "application/vnd.jupyter.widget-view+json"


def for_reading(notebook: Any) -> None:
    """Keep the still version of each widget. Progress bars have none."""
    notebook.metadata.pop("widgets", None)
    for cell in notebook.cells:
        kept: list[Any] = []
        for output in cell.get("outputs", ()):
            data = output.get("data", {})
            if data.pop(WIDGET, None) and (not any(data.values()) or "%|" in data.get("text/plain", "")):
                continue
            if kept and output.output_type == kept[-1].output_type == "stream" and output.name == kept[-1].name:
                kept[-1].text += output.text
            else:
                kept.append(output)
        if cell.cell_type == "code":
            cell.outputs = kept


def save_figures() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        exported = lib.Report(lib.load(SHIPPED)).export(scratch, published=published_figures())
        (ROOT / "figures").mkdir(exist_ok=True)
        for path in [*exported.glob("*.png"), exported / "captions.md"]:
            shutil.copy(path, ROOT / "figures")


def main(numbers: list[str]) -> None:
    save_figures()
    for path in chosen(numbers):
        print(path.name, flush=True)
        notebook = nbformat.read(path, as_version=4)
        with tempfile.TemporaryDirectory() as scratch:  # as on Colab, each starts with no results
            for name in ("lib", "scripts", "data"):
                shutil.copytree(NOTEBOOKS.parent / name, Path(scratch, name))
            shutil.copy(NOTEBOOKS.parent / "pyproject.toml", scratch)
            execute(notebook, Path(scratch))
        for_reading(notebook)
        nbformat.write(notebook, path)


if __name__ == "__main__":
    main(sys.argv[1:])

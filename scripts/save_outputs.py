"""Refreshes figures/ and the outputs saved in notebooks/, for readers on GitHub."""

import base64
import io
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import nbformat
from PIL import Image

import lib
from lib.notebook.workspace import ROOT, SHIPPED, SMALL_MODEL, published_figures, shipped, spelled

from .run_notebooks import chosen, execute

WIDGET = "application/vnd.jupyter.widget-view+json"


REUSING = ("02", "03", "06")  # these start from the calls that we ship, and make none


def for_reading(notebook: Any) -> None:
    """Keep the still version of each widget. Progress bars have none, and a view may lack a picture or words."""
    notebook.metadata.pop("widgets", None)
    for cell in notebook.cells:
        kept: list[Any] = []
        for output in cell.get("outputs", ()):
            data = output.get("data", {})
            data.pop(WIDGET, None)
            if output.output_type == "stream":
                output.text = re.sub(r"\r[^\r\n]*\n?", "", output.text)  # a progress bar in text
            if "%|" in data.get("text/plain", "") or not (output.get("text", "").strip() or any(data.values())):
                continue
            if "Open the report</a>" in data.get("text/html", ""):  # a link to a file that isn't shipped
                data["text/html"] = re.sub(r"<a [^>]*>Open the report</a>", "", data["text/html"])
            if "image/png" in data:
                data["image/png"] = lightened(data["image/png"])
            if kept and output.output_type == kept[-1].output_type == "stream" and output.name == kept[-1].name:
                kept[-1].text += output.text
            else:
                kept.append(output)
        if cell.cell_type == "code":
            cell.outputs = kept


def lightened(png: str) -> str:
    """A chart has few colours, and with a palette takes a third of the room."""
    light = io.BytesIO()
    Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB").quantize(256).save(light, "png")
    return base64.b64encode(light.getvalue()).decode()


def save_figures() -> None:
    table, published = shipped()[shipped().model == SMALL_MODEL], published_figures()
    with tempfile.TemporaryDirectory() as scratch:
        exported = lib.Report(table).export(scratch, published=published)
        (ROOT / "figures").mkdir(exist_ok=True)
        for path in [*exported.glob("*.png"), exported / "captions.md"]:
            shutil.copy(path, ROOT / "figures")
    headline = lib.figures.gaps(table.query("experiment == 'fixed'"), published=published.query("k == 8"))
    headline.savefig(ROOT / "figures" / "headline.png")


def main(numbers: list[str]) -> None:
    presets = {}
    if copy := os.environ.get("REWARDFLIP_REFERENCE_DATA"):  # where Banking77's home can't be reached
        presets["REWARDFLIP_BANKING77_URL"] = Path(copy, "banking77", "test.csv").resolve().as_uri()
    if not numbers:
        save_figures()
    for path in chosen(numbers):
        print(path.name, flush=True)
        notebook = nbformat.read(path, as_version=4)
        reused = path.name[:2] in REUSING
        with tempfile.TemporaryDirectory() as scratch:  # as on Colab, each starts alone
            for name in ("lib", "scripts", "examples", "data"):
                shutil.copytree(ROOT / name, Path(scratch, name))
            shutil.copy(ROOT / "pyproject.toml", scratch)
            if reused:
                shutil.copytree(SHIPPED, Path(scratch, "results", "study"))
            execute(notebook, Path(scratch), presets)
        for_reading(notebook)
        if reused:
            note = f"For the outputs saved here, the results folder began as a copy of our run {spelled(SHIPPED)}.\n"
            setup = next(cell for cell in notebook.cells if cell.cell_type == "code")
            setup.outputs.append(nbformat.v4.new_output("stream", text=note))
        nbformat.write(notebook, path)


if __name__ == "__main__":
    main(sys.argv[1:])

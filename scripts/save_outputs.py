"""Refreshes the outputs saved for readers on GitHub: of the notebooks numbered, or else of all, and figures/."""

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
from lib.notebook.outputs import STILL
from lib.notebook.views import SAVED_COPY
from lib.notebook.workspace import DATA, ROOT, SHIPPED, SMALL_MODEL, published_figures, shipped, spelled

from .run_notebooks import chosen, execute

WIDGET = "application/vnd.jupyter.widget-view+json"
LESSON = DATA / "smollm2-360m-lesson"
# These begin from calls that we ship, in this format, and make only those that are missing.
REUSING = {"02": (LESSON, "lesson"), "03": (LESSON, "lesson"), "06": (SHIPPED, "numbers")}
_STILL = re.compile(rf'<style>[^<]*</style><div class="{STILL} [^"]*">(.*)</div>', re.DOTALL)
_PICTURE = re.compile(r'<img src="data:image/png;base64,([^"]*)" width="(\d+)"[^>]*>')


def for_reading(notebook: Any) -> None:
    """Keep the still copy of each widget. Progress bars have none."""
    notebook.metadata.pop("widgets", None)
    for cell in notebook.cells:
        kept: list[Any] = []
        for output in (part for whole in cell.get("outputs", ()) for part in unwrapped(whole)):
            data = output.get("data", {})
            if output.output_type == "stream":
                output.text = re.sub(r"\r[^\r\n]*\n?", "", output.text)  # a progress bar in text
            if WIDGET in data or not (output.get("text", "").strip() or any(data.values())):
                continue
            if "text/html" in data:  # the link is to a file that isn't shipped
                data["text/html"] = re.sub(r"<a [^>]*>Open the report</a>", "", data["text/html"])
                data["text/html"] = data["text/html"].replace("From your saved results", "From our own run")
            if "image/png" in data:
                data["image/png"] = lightened(data["image/png"])
            if kept and output.output_type == kept[-1].output_type == "stream" and output.name == kept[-1].name:
                kept[-1].text += output.text
            else:
                kept.append(output)
        if cell.cell_type == "code":
            cell.outputs = kept


def unwrapped(output: Any) -> list[Any]:
    """A still copy becomes a plain picture and words."""
    if not (still := _STILL.fullmatch(output.get("data", {}).get("text/html", ""))):
        return [output]
    html, parts = still[1].removesuffix(SAVED_COPY), []
    if picture := _PICTURE.match(html):
        size = {"image/png": {"width": int(picture[2])}}
        parts.append(nbformat.v4.new_output("display_data", {"image/png": picture[1]}, metadata=size))
        html = html[picture.end() :]
    return [*parts, nbformat.v4.new_output("display_data", {"text/html": html})]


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
    votes = lib.load(DATA / "banking77-vote", DATA / "clinc150-vote")
    lib.figures.learning_curves(votes).savefig(ROOT / "figures" / "votes.png")


def downloads() -> dict[str, str]:
    """Presets that fetch nothing that may be out of reach. Of the study's replies we have a copy of one model's."""
    if not (copy := os.environ.get("REWARDFLIP_REFERENCE_DATA")):
        return {"REWARDFLIP_STUDY_MODELS": "none"}
    return {
        "REWARDFLIP_BANKING77_URL": Path(copy, "banking77", "test.csv").resolve().as_uri(),
        "REWARDFLIP_STUDY_URL": Path(copy, "published-replies").resolve().as_uri(),
        "REWARDFLIP_STUDY_MODELS": "gpt-6-sol",
    }


def save(path: Path) -> None:
    notebook, presets = nbformat.read(path, as_version=4), downloads()
    run, format = REUSING.get(path.name[:2], (None, ""))
    with tempfile.TemporaryDirectory() as scratch:  # as on Colab, each starts alone
        for name in ("lib", "scripts", "examples", "data"):
            shutil.copytree(ROOT / name, Path(scratch, name))
        shutil.copy(ROOT / "pyproject.toml", scratch)
        if run:
            shutil.copytree(run, Path(scratch, "results", "study"))
            presets["REWARDFLIP_FORMAT"] = format
        execute(notebook, Path(scratch), presets)
    for_reading(notebook)
    if run:
        note = f"The outputs saved here are of our own run, in the {format} format. It began from {spelled(run)}.\n"
        setup = next(cell for cell in notebook.cells if cell.cell_type == "code")
        setup.outputs.append(nbformat.v4.new_output("stream", text=note + "Run all replaces them with yours.\n"))
    nbformat.write(notebook, path)


def main(numbers: list[str]) -> None:
    if not numbers:
        save_figures()
    for path in chosen(numbers):
        print(path.name, flush=True)
        save(path)


if __name__ == "__main__":
    main(sys.argv[1:])

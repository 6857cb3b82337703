"""This script refreshes the notebooks' saved outputs, which readers see on GitHub. `make saved-outputs` calls it.

    python -m scripts.save_outputs [NUMBER ...]

With no numbers, it reruns every notebook and also redraws figures/.
"""

import base64
import io
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import nbformat
from nbformat import NotebookNode
from PIL import Image

import lib
from lib.notebook.outputs import STATIC_CLASS
from lib.notebook.views import SAVED_COPY
from lib.notebook.workspace import (
    DATA,
    ROOT,
    SHIPPED_LESSON_RUN,
    SHIPPED_NUMBERS_RUN,
    SMALL_MODEL,
    published_figures,
    shipped,
    short_path,
)

from .run_notebooks import execute, find_notebooks

WIDGET_TYPE = "application/vnd.jupyter.widget-view+json"
# Each of these notebooks starts from one of the runs that ship, in this format, and makes only the calls it lacks.
STARTING_RUNS = {
    "02": (SHIPPED_LESSON_RUN, "lesson"),
    "03": (SHIPPED_LESSON_RUN, "lesson"),
    "06": (SHIPPED_NUMBERS_RUN, "numbers"),
}
_STATIC_COPY = re.compile(rf'<style>[^<]*</style><div class="{STATIC_CLASS} [^"]*">(.*)</div>', re.DOTALL)
_PICTURE = re.compile(r'<img src="data:image/png;base64,([^"]*)" width="(\d+)"[^>]*>')
_TEXT_PROGRESS_BAR = re.compile(r"\r[^\r\n]*\n?")


def tidy_for_github(notebook: NotebookNode) -> None:
    """Remove the widgets and progress bars from an executed notebook, and keep the widgets' static copies."""
    notebook.metadata.pop("widgets", None)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            outputs = [part for output in cell.outputs for part in split_static_copy(output)]
            for output in outputs:
                tidy_output(output)
            cell.outputs = join_streams([output for output in outputs if is_worth_saving(output)])


def split_static_copy(output: NotebookNode) -> list[NotebookNode]:
    """Return a widget's static copy as a plain picture and plain HTML. Return any other output as it is."""
    copy = _STATIC_COPY.fullmatch(output.get("data", {}).get("text/html", ""))
    if not copy:
        return [output]
    html = copy[1].removesuffix(SAVED_COPY)
    parts = []
    if picture := _PICTURE.match(html):
        size = {"image/png": {"width": int(picture[2])}}
        parts.append(nbformat.v4.new_output("display_data", {"image/png": picture[1]}, metadata=size))
        html = html[picture.end() :]
    return [*parts, nbformat.v4.new_output("display_data", {"text/html": html})]


def tidy_output(output: NotebookNode) -> None:
    """Shrink an output's picture, and remove from its text whatever is untrue or useless for a reader on GitHub."""
    data = output.get("data", {})
    if output.output_type == "stream":
        output.text = _TEXT_PROGRESS_BAR.sub("", output.text)
    if "text/html" in data:
        html = re.sub(r"<a [^>]*>Open the report</a>", "", data["text/html"])  # That file isn't in the repository.
        data["text/html"] = html.replace("From your saved results", "From our own run")
    if "image/png" in data:
        data["image/png"] = shrink_png(data["image/png"])


def is_worth_saving(output: NotebookNode) -> bool:
    """Return whether an output shows something without a kernel."""
    data = output.get("data", {})
    return WIDGET_TYPE not in data and bool(output.get("text", "").strip() or any(data.values()))


def join_streams(outputs: list[NotebookNode]) -> list[NotebookNode]:
    """Return the outputs with consecutive pieces of the same text stream joined into one."""
    joined: list[NotebookNode] = []
    for output in outputs:
        if joined and output.output_type == joined[-1].output_type == "stream" and output.name == joined[-1].name:
            joined[-1].text += output.text
        else:
            joined.append(output)
    return joined


def shrink_png(png: str) -> str:
    """Return a base64 PNG reduced to 128 colours, which makes a chart a fraction of the size."""
    smaller = io.BytesIO()
    image = Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB")
    # The default method would merge the colours of small marks, such as two conditions' dots.
    image.quantize(128, Image.Quantize.MAXCOVERAGE).save(smaller, "png")
    return base64.b64encode(smaller.getvalue()).decode()


def save_figures() -> None:
    """Redraw the pictures in figures/ from the runs that ship."""
    table = shipped()[shipped().model == SMALL_MODEL]
    published = published_figures()
    with tempfile.TemporaryDirectory() as scratch:
        exported = lib.Report(table).export(scratch, published=published)
        (ROOT / "figures").mkdir(exist_ok=True)
        for path in [*exported.glob("*.png"), exported / "captions.md"]:
            shutil.copy(path, ROOT / "figures")
    headline = lib.figures.gaps(table.query("experiment == 'fixed'"), published=published.query("k == 8"))
    headline.savefig(ROOT / "figures" / "headline.png")
    votes = lib.load(DATA / "banking77-vote", DATA / "clinc150-vote")
    lib.figures.learning_curves(votes).savefig(ROOT / "figures" / "votes.png")


def download_presets() -> dict[str, str]:
    """Return presets that point downloads at local copies, so that no saved output shows a network error.

    The local copy of the original study's replies covers only one model.
    """
    copy = os.environ.get("REWARDFLIP_REFERENCE_DATA")
    if not copy:
        return {"REWARDFLIP_STUDY_MODELS": "none"}
    return {
        "REWARDFLIP_BANKING77_URL": Path(copy, "banking77", "test.csv").resolve().as_uri(),
        "REWARDFLIP_STUDY_URL": Path(copy, "published-replies").resolve().as_uri(),
        "REWARDFLIP_STUDY_MODELS": "gpt-6-sol",
    }


def refresh_notebook(path: Path) -> None:
    """Run a notebook, and save it with its new outputs."""
    notebook = nbformat.read(path, as_version=4)
    presets = download_presets()
    run, format = STARTING_RUNS.get(path.name[:2], (None, ""))
    with tempfile.TemporaryDirectory() as scratch:  # As on Colab, each notebook starts with no results.
        for name in ("lib", "scripts", "examples", "data"):
            shutil.copytree(ROOT / name, Path(scratch, name))
        shutil.copy(ROOT / "pyproject.toml", scratch)
        if run:
            shutil.copytree(run, Path(scratch, "results", "study"))
            presets["REWARDFLIP_FORMAT"] = format
        execute(notebook, Path(scratch), presets)
    tidy_for_github(notebook)
    if run:
        note = f"The outputs saved here show our own run in the {format} format, which is saved in {short_path(run)}.\n"
        setup = next(cell for cell in notebook.cells if cell.cell_type == "code")
        setup.outputs.append(nbformat.v4.new_output("stream", text=note + "Run all replaces them with yours.\n"))
    nbformat.write(notebook, path)


def main(numbers: list[str]) -> None:
    """Refresh the notebooks with these numbers, or else all of them and the figures."""
    if not numbers:
        save_figures()
    for path in find_notebooks(numbers):
        print(path.name, flush=True)
        refresh_notebook(path)


if __name__ == "__main__":
    main(sys.argv[1:])

"""Executes notebooks in order, and prints the gaps. The executed copies go with the results."""

import os
import re
import sys
import tempfile
import time
from html import unescape
from pathlib import Path
from typing import Any

import nbformat
import pandas as pd
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from nbclient.output_widget import OutputWidget
from traitlets.config import Config

import lib
from lib.notebook.choosing import preset, usual_model
from lib.notebook.workspace import folder, saved, spelled

NOTEBOOKS = Path(__file__).resolve().parent.parent / "notebooks"
EXIT_STATUS = {"BadInput": 2, "Stopped": 3}


class QuietOutput(OutputWidget):
    def sync_state(self) -> None:
        """Nothing goes back to the kernel: a send on the socket that awaits a cell's reply can lose that for ever."""


class Relay(NotebookClient):
    """Passes a notebook's progress bars on to the terminal."""

    shown = 0.0

    def __init__(self, notebook: Any, **options: Any) -> None:
        super().__init__(notebook, **options)
        self.widget_registry["@jupyter-widgets/output"]["OutputModel"] = QuietOutput

    def process_message(self, msg: dict[str, Any], cell: Any, cell_index: int) -> Any:
        value = msg["content"].get("data", {}).get("state", {}).get("value") if msg["msg_type"] == "comm_msg" else None
        if isinstance(value, str) and re.search(r"\d(call/s|s/call)", value) and time.monotonic() - self.shown > 15:
            print("   ", *unescape(value).split(), flush=True)
            self.shown = time.monotonic()
        if msg["msg_type"] == "stream" and re.match(r"\w+:.*calls to make", msg["content"]["text"]):
            print("   ", msg["content"]["text"].strip(), flush=True)
        return super().process_message(msg, cell, cell_index)


def execute(notebook: Any, where: Path, presets: dict[str, str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        # Sockets in a private folder, so that the kernel opens no port.
        private = Config(KernelManager={"transport": "ipc", "ip": f"{scratch}/kernel"} if os.name == "posix" else {})
        client = Relay(notebook, timeout=None, kernel_name="python3", record_timing=False, config=private)
        client.execute(cwd=str(where), env={**os.environ, **presets, "REWARDFLIP_CHOICES": scratch})


def chosen(numbers: list[str]) -> list[Path]:
    paths = {path.name[:2]: path for path in sorted(NOTEBOOKS.glob("*.ipynb"))}
    if unknown := [number for number in numbers if number.zfill(2) not in paths]:
        raise lib.BadInput(f"There is no notebook {unknown[0]}. Choose from {', '.join(paths)}.")
    return [paths[number.zfill(2)] for number in numbers or paths]


def main(numbers: list[str]) -> int:
    """The notebooks take their choices from the presets alone, never from those that a reader has kept."""
    folder("notebooks").mkdir(parents=True, exist_ok=True)
    for path in chosen(numbers):
        for presets in passes(path):
            name = "_".join([path.stem, *presets.values()]) + ".ipynb"
            print(name, flush=True)
            notebook = nbformat.read(path, as_version=4)
            try:
                execute(notebook, NOTEBOOKS, presets)
            except CellExecutionError as error:
                print(for_terminal(error.evalue) if error.ename in EXIT_STATUS else error, file=sys.stderr)
                return EXIT_STATUS.get(error.ename, 1)
            finally:
                nbformat.write(notebook, folder("notebooks") / name)
    print(f"The figures are in {spelled(folder('figures'))}, the executed notebooks in {spelled(folder('notebooks'))}.")
    table = saved(folder())
    if table.empty:
        print("No model was run, so the figures show our own runs, which ship with the project.")
    else:
        print(f"\n{ending(table)}")
    return 0


def for_terminal(message: str) -> str:
    """A notebook's advice names its controls. Some can be set from here, and the rest only there."""
    for label, name in {"Cap ($)": "CAP", "Server": "BASE_URL", "Format": "FORMAT"}.items():
        message = message.replace(f"“{label}”", f"{name}=")
    return message + ("\nThe names in “ ” are controls in the notebook, which `make lab` opens." * ("“" in message))


def passes(path: Path) -> list[dict[str, str]]:
    """A local model meets the fixed memories twice: in the study's format, and as lessons."""
    twice = (
        path.name.startswith("02") and preset("MODEL", usual_model()).startswith("hf:") and not preset("FORMAT", None)
    )
    return [{}, {"REWARDFLIP_FORMAT": "lesson"}] if twice else [{}]


def ending(table: pd.DataFrame) -> str:
    """The report, and then its headlines side by side."""
    report = lib.Report(table)
    rows = [
        (finding.label, f"k = {verdict.place.k}" if verdict.place.k else "loop", str(verdict.gap), verdict.verdict)
        for finding in report.findings
        for verdict in finding.verdicts
        if verdict.role == "headline"
    ]
    gaps = pd.DataFrame(rows, columns=["model", "memory", "gap, in points", "verdict"])
    return report.summary() + (f"\n\n{gaps.to_string(index=False)}" if rows else "")


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except (OSError, lib.BadInput) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)

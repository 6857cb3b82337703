"""This script runs notebooks without a browser, and prints the main results. `make study` calls it.

    python -m scripts.run_notebooks [NUMBER ...]

The executed copies of the notebooks are saved in the results folder.
"""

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
from nbformat import NotebookNode
from traitlets.config import Config

import lib
from lib.notebook.buttons import quoted
from lib.notebook.choosing import default_model
from lib.notebook.run_fields import CAP_LABEL, FORMAT_LABEL, SERVER_LABEL, preset
from lib.notebook.workspace import folder, saved_calls, short_path

NOTEBOOKS = Path(__file__).resolve().parent.parent / "notebooks"
EXIT_STATUS = {"BadInput": 2, "Stopped": 3}
MAKE_VARIABLES = {CAP_LABEL: "CAP", SERVER_LABEL: "BASE_URL", FORMAT_LABEL: "FORMAT"}  # by the widget that each sets
SECONDS_BETWEEN_PROGRESS_LINES = 15
_PROGRESS_BAR = re.compile(r"\d(call/s|s/call)")
_START_OF_A_RUN = re.compile(r".*\bcalls? to make")


class OneWayOutput(OutputWidget):
    """This Output widget records what the kernel sends it, and sends nothing back."""

    def sync_state(self) -> None:
        """Do nothing. Sending on the socket that is waiting for a cell's reply can lose that reply for good."""


class ProgressPrintingClient(NotebookClient):
    """This client runs a notebook, and prints the start and the progress of each run in the terminal."""

    last_printed = 0.0

    def __init__(self, notebook: NotebookNode, **options: Any) -> None:
        super().__init__(notebook, **options)
        self.widget_registry["@jupyter-widgets/output"]["OutputModel"] = OneWayOutput

    def process_message(self, msg: dict[str, Any], cell: NotebookNode, cell_index: int) -> NotebookNode | None:
        """Handle one message from the kernel, and print it first if it tells of progress."""
        content = msg["content"]
        if msg["msg_type"] == "comm_msg":
            self._print_progress_bar(content.get("data", {}).get("state", {}).get("value"))
        elif msg["msg_type"] == "stream" and _START_OF_A_RUN.match(content["text"]):
            print("   ", content["text"].strip(), flush=True)
        return super().process_message(msg, cell, cell_index)

    def _print_progress_bar(self, widget_value: object) -> None:
        is_due = time.monotonic() - self.last_printed > SECONDS_BETWEEN_PROGRESS_LINES
        if is_due and isinstance(widget_value, str) and _PROGRESS_BAR.search(widget_value):
            print("   ", *unescape(widget_value).split(), flush=True)
            self.last_printed = time.monotonic()


def execute(notebook: NotebookNode, working_folder: Path, presets: dict[str, str]) -> None:
    """Run every cell, with `presets` added to the environment. Widget values that a user has saved are ignored."""
    with tempfile.TemporaryDirectory() as scratch:
        config = Config()
        if os.name == "posix":  # With its sockets in a private folder, the kernel opens no port.
            config = Config(KernelManager={"transport": "ipc", "ip": f"{scratch}/kernel"})
        client = ProgressPrintingClient(
            notebook, timeout=None, kernel_name="python3", record_timing=False, config=config
        )
        client.execute(cwd=str(working_folder), env={**os.environ, **presets, "REWARDFLIP_CHOICES": scratch})


def find_notebooks(numbers: list[str]) -> list[Path]:
    """Return the paths of the notebooks with these numbers, or of all of them if the list is empty."""
    paths = {path.name[:2]: path for path in sorted(NOTEBOOKS.glob("*.ipynb"))}
    if unknown := [number for number in numbers if number.zfill(2) not in paths]:
        raise lib.BadInput(f"There is no notebook {unknown[0]}. Choose from {', '.join(paths)}.")
    return [paths[number.zfill(2)] for number in numbers or paths]


def presets_for_each_run(path: Path) -> list[dict[str, str]]:
    """Return one set of presets for each time that this notebook should run.

    Notebook 2 runs twice on a local model, unless a format was chosen: in the default format, and then as lessons.
    """
    is_local = preset("MODEL", default_model()).startswith("hf:")
    if path.name.startswith("02") and is_local and not preset("FORMAT"):
        return [{}, {"REWARDFLIP_FORMAT": "lesson"}]
    return [{}]


def reword_for_terminal(message: str) -> str:
    """Return a notebook's message with each widget that `make` can set replaced by its variable."""
    for label, variable in MAKE_VARIABLES.items():
        message = message.replace(quoted(label), f"{variable}=")
    if "“" in message:
        message += "\nThe names in “ ” are widgets in the notebook, which `make lab` opens."
    return message


def summarise(table: pd.DataFrame) -> str:
    """Return the report, followed by a table of the main results."""
    report = lib.Report(table)
    rows = []
    for finding in report.findings:
        for verdict in finding.verdicts:
            if verdict.role == "headline":
                memory = f"{verdict.place.k} past attempts" if verdict.place.k else "agent loop"
                rows.append((finding.label, memory, str(verdict.gap), verdict.verdict))
    if not rows:
        return report.summary()
    main_results = pd.DataFrame(rows, columns=["model", "memory", "gap, in points", "verdict"])
    return f"{report.summary()}\n\n{main_results.to_string(index=False)}"


def main(numbers: list[str]) -> int:
    """Run the notebooks in order, print the results, and return the exit status."""
    executed = folder("notebooks")
    executed.mkdir(parents=True, exist_ok=True)
    for path in find_notebooks(numbers):
        for presets in presets_for_each_run(path):
            name = "_".join([path.stem, *presets.values()]) + ".ipynb"
            print(name, flush=True)
            notebook = nbformat.read(path, as_version=4)
            try:
                execute(notebook, NOTEBOOKS, presets)
            except CellExecutionError as error:
                print(reword_for_terminal(error.evalue) if error.ename in EXIT_STATUS else error, file=sys.stderr)
                return EXIT_STATUS.get(error.ename, 1)
            finally:
                nbformat.write(notebook, executed / name)
    print(
        f"The figures are in {short_path(folder('figures'))}, and the executed notebooks are in {short_path(executed)}."
    )
    table = saved_calls(folder())
    if table.empty:
        print("No model was run, so the figures show our own runs, which ship with the project.")
    else:
        print(f"\n{summarise(table)}")
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except (OSError, lib.BadInput) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)

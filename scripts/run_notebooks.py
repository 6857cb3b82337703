"""Executes notebooks in order, and prints the gap. The executed copies go with the results."""

import os
import re
import sys
import tempfile
import time
from html import unescape
from pathlib import Path
from typing import Any

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from traitlets.config import Config

import lib
from lib.notebook.workspace import folder, saved, spelled

NOTEBOOKS = Path(__file__).resolve().parent.parent / "notebooks"
EXIT_STATUS = {"BadInput": 2, "Stopped": 3}


class Relay(NotebookClient):
    """Passes a notebook's progress bars on to the terminal."""

    shown = 0.0

    def process_message(self, msg: dict[str, Any], cell: Any, cell_index: int) -> Any:
        value = msg["content"].get("data", {}).get("state", {}).get("value") if msg["msg_type"] == "comm_msg" else None
        if isinstance(value, str) and re.search(r"\d(call/s|s/call)", value) and time.monotonic() - self.shown > 15:
            print("   ", *unescape(value).split(), flush=True)
            self.shown = time.monotonic()
        if msg["msg_type"] == "stream" and re.match(r"\w+:.*(calls to make|no cap is set)", msg["content"]["text"]):
            print("   ", msg["content"]["text"].strip(), flush=True)
        return super().process_message(msg, cell, cell_index)


def execute(notebook: Any, where: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        # Sockets in a private folder, so that the kernel opens no port.
        private = Config(KernelManager={"transport": "ipc", "ip": f"{scratch}/kernel"} if os.name == "posix" else {})
        Relay(notebook, timeout=None, kernel_name="python3", record_timing=False, config=private).execute(
            cwd=str(where)
        )


def chosen(numbers: list[str]) -> list[Path]:
    return [path for path in sorted(NOTEBOOKS.glob("*.ipynb")) if not numbers or path.name[:2] in numbers]


def main(numbers: list[str]) -> int:
    folder("notebooks").mkdir(parents=True, exist_ok=True)
    for path in chosen(numbers):
        print(path.name, flush=True)
        notebook = nbformat.read(path, as_version=4)
        try:
            execute(notebook, NOTEBOOKS)
        except CellExecutionError as error:
            print(error.evalue if error.ename in EXIT_STATUS else error, file=sys.stderr)
            return EXIT_STATUS.get(error.ename, 1)
        finally:
            nbformat.write(notebook, folder("notebooks") / path.name)
    table = saved(folder())
    if table.empty:
        print("No model was run, so the figures show the results that ship with the project.")
    else:
        print(f"\n{lib.Report(table).summary()}")
    print(
        f"\nThe figures are in {spelled(folder('figures'))}, the executed notebooks in {spelled(folder('notebooks'))}."
    )
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except (OSError, lib.BadInput) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)

"""This module knows the notebook's surroundings: the results folder, the data that ships, Colab and the GPU."""

import os
import shutil
import sys
from functools import cache, lru_cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pandas as pd

from ..errors import BadInput
from ..models.local.threads import load_torch
from ..storage import results_folder
from ..storage.table import tabulate

_PACKAGE_PARENT = Path(__file__).resolve().parents[2]
_IN_CHECKOUT = __name__.startswith("lib.") and (_PACKAGE_PARENT / "scripts" / "prepare_notebook.py").exists()
# In a checkout, results are saved in the project. An installed copy saves them under the current folder.
ROOT = _PACKAGE_PARENT if _IN_CHECKOUT else Path.cwd()
DATA = _PACKAGE_PARENT / "data"
SHIPPED_NUMBERS_RUN = DATA / "smollm2-360m-balanced"
SHIPPED_LESSON_RUN = DATA / "smollm2-360m-lesson"
SHIPPED_QUESTIONS = DATA / "smollm2-360m-questions"
EXAMPLE_TABLE = DATA / "generated_tickets.csv"
SMALL_MODEL = "hf:HuggingFaceTB/SmolLM2-360M-Instruct"
QWEN = "hf:Qwen/Qwen3-4B-Instruct-2507"
OUR_EXAMPLE_SUFFIX = " (our example)"
_RESULTS_VARIABLE = "REWARDFLIP_RESULTS"


def folder(name: str = "study") -> Path:
    """Return the path of the subfolder `name` of results/. Most notebooks save their calls in "study"."""
    return Path(os.environ.get(_RESULTS_VARIABLE) or ROOT / "results").expanduser() / name


def short_path(path: Path) -> str:
    """Return a short form of a path for the screen, so that a saved notebook doesn't reveal a home folder.

    It is relative to the current folder if the project was unpacked below that, and otherwise to the project's root.
    """
    start = Path.cwd() if ROOT.is_relative_to(Path.cwd()) else ROOT
    return str(path.relative_to(start) if path.is_relative_to(start) else path)


def on_colab() -> bool:
    """Return whether the notebook is running on Google Colab."""
    return "google.colab" in sys.modules


def use_drive() -> None:
    """Save results in Google Drive, where other notebooks and later runtimes find them."""
    if not on_colab():
        raise BadInput(
            "Google Drive can only be mounted on Colab. To save results elsewhere on this machine, set the "
            f"environment variable {_RESULTS_VARIABLE} to a folder."
        )
    mount = Path("drive").resolve()
    import_module("google.colab.drive").mount(str(mount))
    os.environ[_RESULTS_VARIABLE] = str(mount / "MyDrive" / "rewardflip")


@cache
def has_gpu() -> bool:
    """Return whether torch can use an NVIDIA GPU here."""
    # Importing torch takes seconds, so look for the driver first.
    if not shutil.which("nvidia-smi") or not find_spec("torch"):
        return False
    return bool(load_torch().cuda.is_available())


def saved_calls(path: str | Path, model: str | None = None, series: str | None = None) -> pd.DataFrame:
    """Return the calls saved in a folder, or only those of one model or series. The table may be empty.

    The folder is read again only if it has changed.
    """
    return _read_calls(Path(path), model, series, results_folder.fingerprint(Path(path)))


@lru_cache(maxsize=8)
def _read_calls(path: Path, model: str | None, series: str | None, _fingerprint: object) -> pd.DataFrame:
    """Read the folder. `_fingerprint` is there only to change the cache's key when the folder changes."""
    return tabulate(part for part in results_folder.read(path, model) if series in (None, part.header.series))


@cache
def shipped() -> pd.DataFrame:
    """Return our real runs of the routing task, which ship with the project."""
    folders = SHIPPED_NUMBERS_RUN, SHIPPED_LESSON_RUN, DATA / "smollm3-3b"
    return tabulate(part for path in folders for part in results_folder.read(path))


def our_runs() -> pd.DataFrame:
    """Return the runs that ship, with "(our example)" after each model's name so that none is taken for yours."""
    return shipped().assign(model=shipped().model + OUR_EXAMPLE_SUFFIX)


def published_figures(*models: str) -> pd.DataFrame:
    """Return a table of the numbers that the original study published, for these models or for all of them."""
    numbers = pd.read_csv(DATA / "published.csv")
    return numbers[numbers.model.isin(models)] if models else numbers

"""Where a notebook's results are kept, and how they get from one Colab machine to the next."""

import hashlib
import os
import shutil
import sys
from contextlib import suppress
from functools import cache, lru_cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pandas as pd

from ..errors import BadInput
from ..io.messages import say
from ..models.local.threads import load_torch
from ..storage import results_folder
from ..storage.published import fetch
from ..storage.table import tabulate

_HOME = Path(__file__).resolve().parents[2]
# In a checkout, results go with the project. An installed copy writes under the current folder.
ROOT = _HOME if __name__.startswith("lib.") and (_HOME / "scripts" / "prepare_notebook.py").exists() else Path.cwd()
DATA = _HOME / "data"
SHIPPED = DATA / "smollm2-360m-balanced"
SHIPPED_QUESTIONS = DATA / "smollm2-360m-questions"
EXAMPLE = DATA / "generated_tickets.csv"
SMALL_MODEL = "hf:HuggingFaceTB/SmolLM2-360M-Instruct"
QWEN = "hf:Qwen/Qwen3-4B-Instruct-2507"
BANKING77 = "https://raw.githubusercontent.com/PolyAI-LDN/task-specific-datasets/57ec275/banking_data/test.csv"
BANKING77_SHA256 = "d12d6e3bc4c3103966ae786dc435913c0c563dfa328f5a3646d0e62cfeeb474d"
OURS = " (our example)"
_RESULTS = "REWARDFLIP_RESULTS"


def folder(name: str = "study") -> Path:
    return Path(os.environ.get(_RESULTS) or ROOT / "results").expanduser() / name


def spelled(path: Path) -> str:
    """From the project's root, or from the notebook's folder if the project was unpacked there. It names no home."""
    start = Path.cwd() if ROOT.is_relative_to(Path.cwd()) else ROOT
    return str(path.relative_to(start) if path.is_relative_to(start) else path)


def on_colab() -> bool:
    return "google.colab" in sys.modules


def use_drive() -> None:
    """Keep results in Google Drive, where other notebooks and later runtimes find them."""
    if not on_colab():
        raise BadInput(f"Drive can only be mounted on Colab. Elsewhere, set {_RESULTS} to any folder.")
    mount = Path("drive").resolve()
    import_module("google.colab.drive").mount(str(mount))
    os.environ[_RESULTS] = str(mount / "MyDrive" / "rewardflip")


@cache
def has_gpu() -> bool:
    # Asking torch takes seconds, so it is only asked where there is a driver.
    return bool(shutil.which("nvidia-smi") and find_spec("torch") and load_torch().cuda.is_available())


def saved(path: str | Path, model: str | None = None, series: str | None = None) -> pd.DataFrame:
    """What a folder holds, or one series of one model; maybe nothing. It is read again only when it has changed."""
    return _saved(Path(path), model, series, results_folder.contents(Path(path)))


@lru_cache(maxsize=8)
def _saved(path: Path, model: str | None, series: str | None, _contents: object) -> pd.DataFrame:
    return tabulate(part for part in results_folder.read(path, model) if series in (None, part.header.series))


@cache
def shipped() -> pd.DataFrame:
    """Our real runs of the study, which ship with the project."""
    folders = SHIPPED, DATA / "smollm2-360m-lesson", DATA / "smollm3-3b"
    return tabulate(part for path in folders for part in results_folder.read(path))


def our_runs() -> pd.DataFrame:
    """The same, with a mark on each model's name, so that no figure, table or export passes one off as yours."""
    return shipped().assign(model=shipped().model + OURS)


def published_figures(*models: str) -> pd.DataFrame:
    """The study's figures as it published them, to lay beside ours; all, or those of the models named."""
    figures = pd.read_csv(DATA / "published.csv")
    return figures[figures.model.isin(models)] if models else figures


def banking77() -> Path:
    """Its test file, fetched once; or our generated tickets, where it can't be had whole."""
    file, url = folder("downloads") / "banking77.csv", os.environ.get("REWARDFLIP_BANKING77_URL", BANKING77)
    if not file.exists():
        with suppress(BadInput):
            if hashlib.sha256(data := fetch(url, timeout=5).encode()).hexdigest() == BANKING77_SHA256:
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(data)
    if not file.exists():
        say("Banking77 couldn't be fetched whole, so the example is made-up tickets, which a script generated.")
        return EXAMPLE
    say("The example is Banking77, by Casanueva, Temčinas, Gerz, Henderson and Vulić (PolyAI, 2020), under CC BY 4.0.")
    return file

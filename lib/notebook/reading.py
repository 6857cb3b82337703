"""This module loads the data that a notebook starts from: saved results, published replies and Banking77."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

import pandas as pd

from ..conversions import format_count
from ..errors import BadInput
from ..io.messages import print_message
from ..running.importing import import_replies
from ..storage.published import ORIGINAL_STUDY_CALLS, ORIGINAL_STUDY_FILES, ORIGINAL_STUDY_URL, fetch
from ..storage.results_folder import fingerprint
from .cells import cell_tracker
from .workspace import EXAMPLE_TABLE, folder, our_runs, saved_calls, short_path

BANKING77_URL = "https://raw.githubusercontent.com/PolyAI-LDN/task-specific-datasets/57ec275/banking_data/test.csv"
BANKING77_SHA256 = "d12d6e3bc4c3103966ae786dc435913c0c563dfa328f5a3646d0e62cfeeb474d"
_DOWNLOAD_TIMEOUT = 5  # seconds; short, because a notebook can go on without any of these files


def results() -> pd.DataFrame:
    """Return your saved results, or our own runs if you have none.

    The original study's published replies are added if they can be downloaded.
    """
    cell_tracker.note_source(_results_fingerprint)
    table = saved_calls(folder())
    if table.empty:
        print_message(
            "You have no results here yet, so this shows our own runs, which ship with the project. "
            "They are marked “our example”."
        )
        table = our_runs()
    else:
        print_message(f"From your saved results in {short_path(folder())}: {format_count(len(table), 'call')}.")
    return pd.concat([table, *_published_replies()], ignore_index=True)


def banking77() -> Path:
    """Return the path of Banking77's test file, which is downloaded once. If that fails, return our made-up tickets."""
    file = folder("downloads") / "banking77.csv"
    if not file.exists():
        with suppress(BadInput):
            url = os.environ.get("REWARDFLIP_BANKING77_URL", BANKING77_URL)
            data = fetch(url, timeout=_DOWNLOAD_TIMEOUT).encode()
            if hashlib.sha256(data).hexdigest() == BANKING77_SHA256:
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(data)
    if not file.exists():
        print_message(
            "Banking77 couldn't be downloaded in full, so the example is made-up tickets, which a script generated."
        )
        return EXAMPLE_TABLE
    print_message(
        "The example is Banking77, by Casanueva, Temčinas, Gerz, Henderson and Vulić (PolyAI, 2020), under CC BY 4.0."
    )
    return file


def _results_fingerprint() -> object:
    return fingerprint(folder())


def _published_replies() -> list[pd.DataFrame]:
    """Return a table for each of the original study's models whose replies have all been downloaded."""
    wanted = os.environ.get("REWARDFLIP_STUDY_MODELS", ",".join(ORIGINAL_STUDY_FILES)).split(",")
    tables = []
    problems = {}
    for model in ORIGINAL_STUDY_FILES:
        if model in wanted:
            try:
                tables.append(_download_replies(model))
            except BadInput as error:
                problems[model] = str(error)
    if problems:
        first_problem = next(iter(problems.values()))
        print_message(f"Going on without the published replies of {', '.join(problems)}. {first_problem}")
    return tables


def _download_replies(model: str) -> pd.DataFrame:
    """Return all the published replies of one model, and download them first if any are missing."""
    out = folder("published") / model
    expected = ORIGINAL_STUDY_CALLS[model]
    if len(saved_calls(out)) < expected:
        base_url = os.environ.get("REWARDFLIP_STUDY_URL", ORIGINAL_STUDY_URL)
        urls = [f"{base_url}/{model}/{name}" for name in ORIGINAL_STUDY_FILES[model]]
        import_replies(*urls, out=out, timeout=_DOWNLOAD_TIMEOUT)
    replies = saved_calls(out)
    if len(replies) < expected:
        raise BadInput(f"Only {len(replies):,} of {expected:,} replies arrived. Run this cell again for the rest.")
    return replies

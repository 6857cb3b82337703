"""The results that a notebook reads when it makes no calls: yours or ours, and the original study's."""

import os

import pandas as pd

from ..errors import BadInput
from ..io.messages import say
from ..plain import counted
from ..running.importing import import_replies
from ..storage.published import STUDY_CALLS, STUDY_FILES, STUDY_URL
from ..storage.results_folder import contents
from .cells import cells
from .workspace import folder, our_runs, saved, spelled


def results() -> pd.DataFrame:
    """Your runs, or else those that ship with the project; and the study's own replies if they can be had."""
    cells.computed_from(_your_calls)
    table = saved(folder())
    if table.empty:
        say("You have no results here yet, so this shows our own runs, which ship with the project and are marked so.")
        table = our_runs()
    else:
        say(f"From your saved results in {spelled(folder())}: {counted(len(table), 'call')}.")
    return pd.concat([table, *_study_replies()], ignore_index=True)


def _your_calls() -> object:
    return contents(folder())


def _study_replies() -> list[pd.DataFrame]:
    """Those of each model whose replies have all come, now or earlier."""
    base, whole, problems = os.environ.get("REWARDFLIP_STUDY_URL", STUDY_URL), [], {}
    wanted = os.environ.get("REWARDFLIP_STUDY_MODELS", ",".join(STUDY_FILES)).split(",")
    for model in [model for model in STUDY_FILES if model in wanted]:
        out = folder("published") / model
        try:
            if len(saved(out)) < STUDY_CALLS[model]:
                import_replies(*(f"{base}/{model}/{name}" for name in STUDY_FILES[model]), out=out, timeout=5)
            if len(saved(out)) < STUDY_CALLS[model]:
                raise BadInput(f"Only {len(saved(out)):,} of {STUDY_CALLS[model]:,} came. Run again for the rest.")
            whole.append(saved(out))
        except BadInput as error:
            problems[model] = str(error)
    if problems:
        say(f"Going on without the published replies of {', '.join(problems)}. {next(iter(problems.values()))}")
    return whole

"""Replays a log with no right answers: each of its latest inputs is asked with no memory, and with the rows before."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, overload

import pandas as pd

from ..errors import BadInput
from ..memory import Memory
from ..models import open_model
from ..plain import counted, text, whole
from ..reporting.replay import DESIGN, Replay, asked_twice
from ..running.budget import Work
from ..schema.designs import MAX_SEEDS, Design
from ..table_files.cells import cell_text, listing, quoted
from ..task import About, Attempt, Entry
from ..user_data.cases import OwnHistory, Pasts, noted
from ..user_data.dates import read_dates
from ..user_data.history import entries_of, scale_of
from ..user_data.labelled import MOST_CATEGORIES, MOST_LISTED
from ..user_data.plans import FLIP
from .study import AnyModel, Study, check_memory, given, take

MOST_UNIQUE = 0.05  # of a log's rows may have an output that no other has, for its outputs to be a list of answers


@overload
def replay(agent: AnyModel, log: Iterable[Attempt], *, dry_run: Literal[True], **options: Any) -> Work: ...
@overload
def replay(agent: AnyModel, log: Iterable[Attempt], *, saved_only: Literal[True], **options: Any) -> Replay | None: ...
@overload
def replay(agent: AnyModel, log: Iterable[Attempt], **options: Any) -> Replay: ...
def replay(
    agent: AnyModel,
    log: Iterable[Attempt],
    *,
    memory: Memory | None = None,
    most_cases: int = 1000,
    time: str | None = None,
    choices: Iterable[str] | None = None,
    reward_range: tuple[float, float] | None = None,
    lower_is_better: bool = False,
    out: str | Path | None = None,
    version: object = None,
    cap: float | None = None,
    dry_run: bool = False,
    saved_only: bool = False,
    ask_again: bool = False,
    **options: Any,
) -> Replay | Work | None:
    """Finds the answers that a memory would have changed, so that a person need judge only a sample of those.

    The `log` is oldest first, unless `time` names its attempts' field of dates. `choices` are the possible answers: for
    a model, by default the log's outputs if they recur. It returns a Replay; with `dry_run` its quote; with
    `saved_only` as much of it as `out` holds, or None. docs/replay.md has every option.
    """
    check_memory(memory)
    memory, history = memory or Memory(), entries_of(log)
    about = About("own log", scale=scale_of(history, reward_range, lower_is_better), notes=getattr(log, "notes", ()))
    about = _with_choices(about, history, choices, infer=not callable(agent))
    if about.choices:  # an answer is then read as a text, and a vote for 1 must count for "1"
        history = [entry._replace(output=text(entry.output)) for entry in history]
    task, plan = _setup(about, history, memory.size, whole("most_cases", most_cases, 1, MAX_SEEDS), time)
    checks = take(options, "override")
    model = open_model(agent, about.choices, plan.readout, **options, **given(version=version))
    if model.keeps_state:
        raise BadInput("A replay hands the memory to the agent as a list, so it takes no new_memory= or remember=.")
    # A program takes the likeliest of a model's or a function's chances, so those answers are compared.
    study = Study(model, task, plan, memory=memory, out=out, cap=cap, likeliest=True, **checks)
    if dry_run:
        return study.quote(ask_again=ask_again)
    if not saved_only:
        return Replay(study.run(ask_again=ask_again))
    if callable(agent) and version is None:
        raise BadInput("A function's saved calls are found by version=. If it had none, use Replay(load(out)).")
    return Replay(table) if asked_twice(table := study.saved()) else None


def _setup(about: About, history: list[Entry], size: int, most: int, time: str | None) -> tuple[OwnHistory, Design]:
    history, before = _by_date(history, time) if time else (history, list(range(len(history))))
    # A case's seed is its place in the log, so its calls are reused when the log grows or more cases are asked for.
    # The latest come first, since a run that meets its cap should have asked those with the most behind them.
    places = range(len(history))[::-1][:most]
    plan = replace(FLIP, name=DESIGN, seeds=places, sizes=(0, size), conditions=("true",), orders=1, loop_seeds=())
    order = f"in the order of “{time}”" if time else "as oldest first"
    about = noted(
        replace(about, shared_sizes=plan.sizes),
        f"The log's {counted(len(history), 'row')} are taken {order}. The memory of a case picks from the rows before "
        f"it: {before[places[-1]]:,} for the earliest case, and {before[places[0]]:,} for the latest.",
    )
    pasts = Pasts(history, [size], before={id(history[place].case): before[place] for place in places})
    cases = [history[place].case for place in places]
    return OwnHistory(about, cases, pasts, None, plan, retry=True, in_order=True), plan


def _by_date(history: list[Entry], time: str) -> tuple[list[Entry], list[int]]:
    """Sorts the attempts, and counts for each those with an earlier date. Of two with the same, neither came first."""
    if not (isinstance(time, str) and all(hasattr(entry.original, time) for entry in history)):
        raise BadInput(f"time= names a field that every attempt has. Read it with read_log(..., fields=[{time!r}]).")
    cells = [cell_text(getattr(entry.original, time)) for entry in history]
    if "" in cells:
        raise BadInput(f"Attempt {cells.index('') + 1} has no {time}, so its place in the log is unknown. Fill it in.")
    try:
        dates = read_dates(pd.Series(cells, pd.RangeIndex(1, len(cells) + 1, name="attempt"), name=time))
    except BadInput as error:  # a log is never shuffled
        raise BadInput(str(error).replace("time=False to shuffle the rows", "no time= to keep their order")) from None
    dates = dates.reset_index(drop=True).sort_values(kind="stable")
    return [history[place] for place in dates.index], (dates.rank(method="min").astype(int) - 1).tolist()


def _with_choices(about: About, history: list[Entry], choices: Iterable[str] | None, infer: bool) -> About:
    outputs = Counter(text(entry.output) for entry in history)
    if choices is None:
        unique = sum(count == 1 for count in outputs.values())
        if not (infer and 2 <= len(outputs) <= MOST_CATEGORIES and unique <= MOST_UNIQUE * len(history)):
            return about
        choices = sorted(outputs)
        named = listing(choices, MOST_LISTED)
        about = noted(about, f"The model chose among the log's outputs: {named}. choices= gives another list, or none.")
    names: Sequence[Any] = list(choices) if isinstance(choices, Iterable) and not isinstance(choices, str) else [None]
    if not all(isinstance(name, str) and name for name in names):
        raise BadInput(f"choices= takes a list of the possible answers, as texts, not {choices!r}.")
    if names and (others := [output for output in outputs if output not in names]):
        rows = counted(sum(outputs[output] for output in others), "row")
        about = noted(about, f"The output is none of the choices in {rows} of the log, such as {quoted(others[0])}.")
    return replace(about, choices=tuple(dict.fromkeys(names)))

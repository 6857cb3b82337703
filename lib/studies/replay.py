"""Replays a log with no right answers: each of its latest inputs is asked with no memory, and with the rows before."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any, Literal, NamedTuple, overload

import pandas as pd

from ..errors import BadInput
from ..io.messages import say
from ..memory import Memory
from ..models import open_model
from ..plain import counted, text, whole
from ..reporting.replay import DESIGN, Replay, asked_twice
from ..running.budget import Work
from ..schema.designs import MAX_SEEDS, Design
from ..table_files.cells import cell_text, listing, quoted
from ..task import About, Attempt, Entry
from ..user_data.cases import OwnHistory, Pasts, noted
from ..user_data.dates import date_columns, read_dates
from ..user_data.history import entries_of, scale_of
from ..user_data.labelled import MOST_CATEGORIES, MOST_LISTED
from ..user_data.plans import FLIP
from .study import AnyModel, Study, check_memory, given, take

MOST_UNIQUE = 0.05  # of a log's rows may have an output that no other has, for its outputs to be a list of answers


class _OrderedLog(NamedTuple):
    """A log's attempts, oldest first."""

    entries: list[Entry]
    rows_before: list[int]  # for each entry, the number of entries that its memory may pick from
    note: str  # tells the user how the order was decided
    assumed: bool = False  # neither dates nor the user said that this is the right order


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
    time: str | bool | None = None,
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

    The `log` is sorted by its attempts' field of dates, or else taken as it is. `choices` are the possible answers: for
    a model, by default the log's outputs if they recur. It returns a Replay; with `dry_run` its quote; with
    `saved_only` as much of it as `out` holds, or None. docs/replay.md has every option.
    """
    check_memory(memory)
    memory, history = memory or Memory(), entries_of(log)
    about = About("own log", scale=scale_of(history, reward_range, lower_is_better), notes=getattr(log, "notes", ()))
    about = _with_choices(about, history, choices, infer=not callable(agent))
    if about.choices:  # an answer is then read as a text, and a vote for 1 must count for "1"
        history = [entry._replace(output=text(entry.output)) for entry in history]
    ordered = _oldest_first(history, time)
    task, plan = _task_and_design(about, ordered, memory.size, whole("most_cases", most_cases, 1, MAX_SEEDS))
    checks = take(options, "override")
    model = open_model(agent, about.choices, plan.readout, **options, **given(version=version))
    if model.keeps_state:
        raise BadInput("A replay hands the memory to the agent as a list, so it takes no new_memory= or remember=.")
    # A program takes the likeliest of a model's or a function's chances, so those answers are compared.
    study = Study(model, task, plan, memory=memory, out=out, cap=cap, likeliest=True, **checks)
    if ordered.assumed and not saved_only:
        say(ordered.note)
    if dry_run:
        return study.quote(ask_again=ask_again)
    if not saved_only:
        return Replay(study.run(ask_again=ask_again))
    if callable(agent) and version is None:
        raise BadInput("A function's saved calls are found by version=. If it had none, use Replay(load(out)).")
    return Replay(table) if asked_twice(table := study.saved()) else None


def _task_and_design(about: About, log: _OrderedLog, memory_size: int, most_cases: int) -> tuple[OwnHistory, Design]:
    """Return a task whose cases are the log's latest rows, and the design that asks each with and without memory."""
    # A case's seed is its position in the log, so its calls are reused when the log grows or more cases are asked for.
    # The latest come first, so that a run that reaches its cap has asked the cases with the fullest memories.
    positions = range(len(log.entries))[::-1][:most_cases]
    design = replace(
        FLIP, name=DESIGN, seeds=positions, sizes=(0, memory_size), conditions=("true",), orders=1, loop_seeds=()
    )
    about = noted(
        replace(about, shared_sizes=design.sizes),
        log.note,
        f"Each case's memory is picked from the rows before it. The earliest case has "
        f"{counted(log.rows_before[positions[-1]], 'row')} before it, and the latest has "
        f"{log.rows_before[positions[0]]:,}.",
    )
    cases = [log.entries[position].case for position in positions]
    rows_before = {id(log.entries[position].case): log.rows_before[position] for position in positions}
    pasts = Pasts(log.entries, [memory_size], before=rows_before)
    return OwnHistory(about, cases, pasts, None, design, retry=True, in_order=True), design


def _oldest_first(entries: list[Entry], time: str | bool | None) -> _OrderedLog:
    """Sort a log by the field `time`, or by its only field of dates. Without either, keep the order as given."""
    if not (isinstance(time, str) or time is None or time is False):
        raise BadInput(f"time= takes the name of a field of dates, or False to keep the log's order, not {time!r}.")
    if time:
        return _sorted_by_date(entries, time)
    positions = list(range(len(entries)))
    as_given = f"The log's {counted(len(entries), 'row')} are taken in the order given, with the first as the oldest."
    if time is False:
        return _OrderedLog(entries, positions, as_given)
    fields = _date_fields(entries)
    if len(fields) == 1:
        return _sorted_by_date(entries, fields[0])
    if fields:
        remedy = f"Several fields hold dates ({', '.join(fields)}). To sort by one of them, give time={fields[0]!r}."
    else:
        remedy = (
            "If the log is in another order, cases recall their own future. To sort it, read its column of dates with "
            "read_log(..., fields=[COLUMN]), or give --time COLUMN."
        )
    return _OrderedLog(entries, positions, f"{as_given} {remedy}", assumed=True)


def _date_fields(entries: Sequence[Entry]) -> list[str]:
    """Return the names of the attempts' extra fields that hold dates."""
    rows = []
    for entry in entries:
        fields = entry.original.own_fields() if entry.original else {}
        rows.append({name: cell_text(value) for name, value in fields.items() if isinstance(value, str | date)})
    return date_columns(pd.DataFrame(rows), but=())


def _sorted_by_date(entries: list[Entry], field: str) -> _OrderedLog:
    """Sort a log by a field of dates. Of two attempts with the same date, neither counts as before the other."""
    if not any(hasattr(entry.original, field) for entry in entries):
        raise BadInput(f"The attempts have no field {field!r}. Read it with read_log(..., fields=[{field!r}]).")
    cells = [cell_text(getattr(entry.original, field, None)) for entry in entries]
    if "" in cells:
        raise BadInput(
            f"Attempt {cells.index('') + 1} has no {field}, so its place in the log is unknown. Fill it in, or give "
            "time=False to keep the log's order."
        )
    try:
        dates = read_dates(pd.Series(cells, pd.RangeIndex(1, len(cells) + 1, name="attempt"), name=field))
    except BadInput as error:
        raise BadInput(f"{error} In a replay, time=False keeps the log's order.") from None
    dates = dates.reset_index(drop=True).sort_values(kind="stable")
    return _OrderedLog(
        entries=[entries[position] for position in dates.index],
        rows_before=(dates.rank(method="min").astype(int) - 1).tolist(),
        note=f"The log's {counted(len(entries), 'row')} are sorted by their dates in “{field}”. To keep the order "
        "given, pass time=False.",
    )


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

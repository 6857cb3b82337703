"""This module defines `replay`, which asks the latest inputs of a log again, both with a memory and without one."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any, Literal, NamedTuple, overload

import pandas as pd

from ..conversions import check_whole_number, format_count, to_text
from ..errors import BadInput
from ..io.messages import print_message
from ..memory import Memory
from ..models import open_model
from ..reporting.names import join_with_and
from ..reporting.replay import DESIGN, Replay, paired_calls
from ..running.cost_estimate import CostEstimate
from ..schema.designs import MAX_SEEDS, Design
from ..table_files.cells import cell_text, list_names, quote_cell
from ..task import About, Attempt, Entry
from ..user_data.cases import AvailableAttempts, UserHistoryTask, add_notes
from ..user_data.dates import date_columns, read_dates
from ..user_data.history import reward_scale, to_entries
from ..user_data.labelled import MAX_CATEGORIES, MAX_LISTED_CATEGORIES
from ..user_data.logs import Log
from ..user_data.plans import FLIP_DESIGN
from .study import AnyModel, Study, check_memory, without_none

MOST_ONE_OFF_SHARE = 0.05  # if a larger share of a log's rows have an output that occurs only once, it holds free text


class _OrderedLog(NamedTuple):
    """An _OrderedLog holds a log's attempts, oldest first."""

    entries: list[Entry]
    rows_before: list[int]  # for each entry, the number of entries that its memory may pick from
    note: str  # tells the user how the order was decided
    order_is_assumed: bool = False  # neither dates nor the user said that this is the right order


@overload
def replay(agent: AnyModel, log: Iterable[Attempt], *, dry_run: Literal[True], **options: Any) -> CostEstimate: ...
@overload
def replay(agent: AnyModel, log: Iterable[Attempt], *, saved_only: Literal[True], **options: Any) -> Replay | None: ...
@overload
def replay(
    agent: AnyModel,
    log: Iterable[Attempt],
    *,
    dry_run: Literal[False] = False,
    saved_only: Literal[False] = False,
    **options: Any,
) -> Replay: ...
@overload
def replay(agent: AnyModel, log: Iterable[Attempt], **options: Any) -> Replay | CostEstimate | None: ...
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
) -> Replay | CostEstimate | None:
    """Estimate whether a memory would help an agent, from a log that has rewards but no right answers.

    Each of the log's latest inputs is asked twice: with no memory, and with a memory of the rows before it. A person
    then judges a sample of the answers that changed. docs/replay.md has an example.

    Args:
        agent: A function of (input, memory) that returns an answer, or a model's spec.
        log: The past Attempts, as a list or from `read_log`.
        memory: The rule that picks the attempts for each case. The default picks the 8 most similar.
        most_cases: The number of latest rows to ask. Each costs two calls, or one if the memory votes.
        time: The name of the field or column of dates by which the log is sorted. By default a log with exactly one
            of those is sorted by it. Otherwise, or with False, the first attempt is taken as the oldest.
        choices: The possible answers. For a model the default is the log's outputs, if the same ones keep recurring.
        reward_range: The lowest and the highest possible reward, if the log doesn't make that clear.
        lower_is_better: The rewards are costs, so the lowest is the best.
        out: The folder in which calls are saved. Without it, nothing is saved.
        version: Any label for this version of the agent. A function's saved calls are reused only under the same one.
        cap: The spending cap: the most dollars that all runs in `out` may spend together.
        dry_run: Make no call, and return a cost estimate.
        saved_only: Make no call, and return as much of the replay as `out` holds.
        ask_again: Repeat the saved calls that gave no usable answer.
        **options: `override` and the agent's own options, such as `concurrency`, as for `flip_test`.

    Returns:
        A Replay, whose `sheet` writes the answers to judge and whose `lift` reads the verdicts. With `dry_run`, a cost
        estimate with `calls` and `usd`. With `saved_only`, None if nothing is saved.
    """
    check_memory(memory)
    memory = memory or Memory()
    entries = to_entries(log)
    about = About(
        "own log", scale=reward_scale(entries, reward_range, lower_is_better), notes=getattr(log, "notes", ())
    )
    about = _with_choices(about, entries, choices, may_infer=not callable(agent))
    if about.choices:  # answers are then read as texts, so a vote for the output 1 must count for the choice "1"
        entries = [entry._replace(output=to_text(entry.output)) for entry in entries]
    ordered = _oldest_first(entries, log, time)
    task, design = _task_and_design(
        about, ordered, memory.size, check_whole_number("most_cases", most_cases, 1, MAX_SEEDS)
    )

    override = options.pop("override", ())
    model = open_model(agent, about.choices, design.readout, **options, **without_none(version=version))
    if model.keeps_state:
        raise BadInput("A replay gives the agent its memory as a list, so it takes no new_memory= or remember=.")
    # A program would use the agent's most probable answer, so that is the one that is compared (`likeliest`).
    study = Study(model, task, design, memory=memory, out=out, cap=cap, override=override, likeliest=True)

    if ordered.order_is_assumed and not saved_only:
        print_message(ordered.note)
    if dry_run:
        return study.quote(ask_again=ask_again)
    if not saved_only:
        return Replay(study.run(ask_again=ask_again))
    if callable(agent) and version is None:
        raise BadInput(
            "saved_only=True finds a function's saved calls by its version=. Give the version that it was run with, "
            "or if it had none, use Replay(load(out))."
        )
    saved_calls = study.saved()
    return Replay(saved_calls) if paired_calls(saved_calls) else None


def _task_and_design(
    about: About, log: _OrderedLog, memory_size: int, most_cases: int
) -> tuple[UserHistoryTask, Design]:
    """Return a task whose cases are the log's latest rows, and the design that asks each with and without memory."""
    # A case's seed is its position in the log, so its calls are reused when the log grows or more cases are asked for.
    # The latest come first, so that a run that reaches its cap has asked the cases with the fullest memories.
    positions = range(len(log.entries))[::-1][:most_cases]
    design = replace(
        FLIP_DESIGN, name=DESIGN, seeds=positions, sizes=(0, memory_size), conditions=("true",), orders=1, loop_seeds=()
    )
    about = add_notes(
        replace(about, shared_sizes=design.sizes),
        log.note,
        f"Each case's memory is picked from the rows before it. The earliest case has "
        f"{format_count(log.rows_before[positions[-1]], 'row')} before it, and the latest has "
        f"{log.rows_before[positions[0]]:,}.",
    )
    cases = [log.entries[position].case for position in positions]
    rows_before = {id(log.entries[position].case): log.rows_before[position] for position in positions}
    available = AvailableAttempts(log.entries, [memory_size], attempts_before=rows_before)
    # A case sees only the rows before its own, so earlier attempts at the same input may be shown (`retry`).
    return UserHistoryTask(about, cases, available, None, design, retry=True, in_order=True), design


def _oldest_first(entries: list[Entry], log: Iterable[Attempt], time: str | bool | None) -> _OrderedLog:
    """Sort a log by the field or column `time`, or by its only dates. Without either, keep the order as given."""
    if not (isinstance(time, str) or time is None or time is False):
        raise BadInput(f"time= takes the name of a field of dates, or False to keep the log's order, not {time!r}.")
    positions = list(range(len(entries)))
    rows = format_count(len(entries), "row")
    as_given = f"The log's {rows} are taken in the order given, with the first as the oldest."
    if time is False:
        return _OrderedLog(entries, positions, as_given)
    if time and any(hasattr(entry.original, time) for entry in entries):
        return _sorted_by_date(entries, time, [cell_text(getattr(entry.original, time, None)) for entry in entries])

    dates = _date_fields(entries)
    if isinstance(log, Log) and (time or dates.empty):
        dates = log.dates_in_file()
    names = list(dates)
    if time and time not in names:
        raise BadInput(f"The attempts have no field {time!r}. Read it with read_log(..., fields=[{time!r}]).")
    if time or len(names) == 1:
        name = time or str(names[0])
        return _sorted_by_date(entries, name, dates[name].fillna("").tolist())
    if names:
        remedy = f"Several fields hold dates ({join_with_and(names)}). To sort by one of them, give time={names[0]!r}."
    else:
        remedy = "No dates were found. If the log is in another order, sort it first, or cases recall their own future."
    return _OrderedLog(entries, positions, f"{as_given} {remedy}", order_is_assumed=True)


def _date_fields(entries: Sequence[Entry]) -> pd.DataFrame:
    """Return the attempts' extra fields that hold dates, as text, with a row for each attempt."""
    rows = []
    for entry in entries:
        fields = entry.original.extra_fields() if entry.original else {}
        rows.append({name: cell_text(value) for name, value in fields.items() if isinstance(value, str | date)})
    table = pd.DataFrame(rows)
    return table[date_columns(table, excluding=())]


def _sorted_by_date(entries: list[Entry], field: str, cells: list[str]) -> _OrderedLog:
    """Sort a log by the dates in `cells`. Of two attempts with the same date, neither counts as before the other."""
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
        note=f"The log's {format_count(len(entries), 'row')} are sorted by their dates in “{field}”. To keep the order "
        "given, pass time=False.",
    )


def _with_choices(about: About, entries: list[Entry], choices: Iterable[str] | None, may_infer: bool) -> About:
    """Add the possible answers to `about`: the given `choices`, or with `may_infer` the log's recurring outputs."""
    output_counts = Counter(to_text(entry.output) for entry in entries)
    if choices is not None:
        names = _checked_choices(choices)
    elif may_infer and _are_categories(output_counts):
        names = _checked_choices(sorted(output_counts))
        about = add_notes(
            about,
            f"The model chose among the log's outputs: {list_names(names, MAX_LISTED_CATEGORIES)}. To change that "
            "list, give choices=. An empty list allows free text.",
        )
    else:
        return about

    unlisted = [output for output in output_counts if output not in names]
    if names and unlisted:
        rows = format_count(sum(output_counts[output] for output in unlisted), "row")
        about = add_notes(
            about, f"In {rows} of the log, the output is not among the choices. One is {quote_cell(unlisted[0])}."
        )
    return replace(about, choices=tuple(dict.fromkeys(names)))


def _are_categories(output_counts: Counter[str]) -> bool:
    """Say whether a log's outputs come from a fixed list of answers, as opposed to being free text."""
    one_offs = sum(count == 1 for count in output_counts.values())
    return 2 <= len(output_counts) <= MAX_CATEGORIES and one_offs <= MOST_ONE_OFF_SHARE * output_counts.total()


def _checked_choices(choices: Iterable[str]) -> list[str]:
    if isinstance(choices, Iterable) and not isinstance(choices, str):
        names = list(choices)
        if all(isinstance(name, str) and name for name in names):
            return names
    raise BadInput(f"choices= takes a list of the possible answers, as texts, not {choices!r}.")

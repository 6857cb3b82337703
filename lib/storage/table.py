"""This module turns saved calls into the results table, a pandas DataFrame with one row for each call.

A series is all the saved calls of one model with the same task, prompt and settings. A slot is a call's place in its
series: the experiment, seed, condition, memory size and trial. A slot may be saved more than once, for example after a
failure or a new grader, and the table then has one row for it: see `current_calls`.

A slot's memory size `k` is None in the agent loop, where the memory grows with each trial. A *plan* is the design whose
seeds make up the main result: see `_choose_plans`.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from ..conditions import TRUE_AND_FLIPPED
from ..conversions import digest, gc_paused, to_text
from ..errors import BadInput
from ..io.messages import print_message
from ..redaction import redact
from ..schema.calls import CONTROL_PREFIX, Call, Slot
from ..schema.designs import Design, block_of
from ..schema.rows import SETUP_COLUMNS, ResultRow, RunHeader, SeriesInfo, as_table
from ..task import About
from . import results_folder
from .lines import RunPart

SERIES_ID_LENGTH = 12


@gc_paused()
def load(*folders: str | Path) -> pd.DataFrame:
    """Read the results in these folders, and return a table with one row for each call.

    docs/results-format.md explains the columns.
    """
    parts: list[RunPart] = []
    for folder in map(Path, folders):
        new_parts = read_results(folder)
        if parts:
            new_parts = _separate_conflicting_series(new_parts, parts, folder)
        parts += new_parts
    if len(folders) > 1:
        # The earliest run decides the seeds of the main result, whatever order the folders were given in.
        parts.sort(key=lambda part: part.header.started)
    return tabulate(parts)


def read_results(folder: Path) -> list[RunPart]:
    """Return what each run wrote to the folder. Raise BadInput if it holds no calls."""
    parts = list(results_folder.read(folder.expanduser()))
    if any(part.calls for part in parts):
        return parts
    if not folder.exists():
        raise BadInput(f"No folder {folder} exists. Give the folder that a run saved its results in.")
    subfolders = sorted(str(marker.parent) for marker in folder.glob(f"*/{results_folder.MARKER_FILE}"))
    advice = f"Did you mean {', '.join(subfolders)}?" if subfolders else "Run a test or import replies into it first."
    raise BadInput(f"{folder} holds no results. {advice}")


def tabulate(parts: Iterable[RunPart]) -> pd.DataFrame:
    """Return the results table for the calls in these parts, which may belong to several series."""
    rows: list[ResultRow] = []
    for series_parts in group_by_series(parts):
        rows += _build_rows_and_set_controls(_series_info(series_parts), current_calls(series_parts).values())
    return as_table(rows)


def group_by_series(parts: Iterable[RunPart]) -> list[list[RunPart]]:
    """Group run parts by their series, in the order that the series first appear."""
    groups: dict[str, list[RunPart]] = defaultdict(list)
    for part in parts:
        groups[part.header.series].append(part)
    return list(groups.values())


def tabulate_design(design: Design, parts: Sequence[RunPart]) -> pd.DataFrame:
    """Return the table of those calls of one series that belong to `design`, as if no other design had been run."""
    if not parts:
        return as_table([])
    info = _series_info(parts)
    headers = [replace(header, design=design) for header in info.headers]
    plans = {}
    for (experiment, k), plan in info.plans.items():
        # A seed that was added later stays out of the main result.
        if k is None:
            narrowed = replace(design, loop_seeds=[seed for seed in design.loop_seeds if seed in plan.loop_seeds])
        else:
            narrowed = replace(design, seeds=[seed for seed in design.seeds if seed in plan.seeds])
        plans[experiment, k] = narrowed
    calls = _restrict_to_design(current_calls(parts), design)
    return as_table(_build_rows_and_set_controls(SeriesInfo(info.about, headers, plans), calls.values()))


def current_calls(parts: Iterable[RunPart]) -> dict[Slot, Call]:
    """Return the current call for each slot of one series: the last one saved, unless that one failed."""
    current: dict[Slot, Call] = {}
    runs_with_new_grader = set()
    for part in parts:
        header = part.header
        for call in part.calls:
            previous = current.get(call.slot)
            if previous and header.run not in runs_with_new_grader and _is_regraded(call, previous):
                # This run regrades every call in its design. Calls outside it still have the old grader's grades.
                runs_with_new_grader.add(header.run)
                current = _restrict_to_design(current, header.design)
            if previous is None or counts_as_result(call):
                current[call.slot] = call
    return current


def is_control(condition: str) -> bool:
    """Return whether a call with this condition belongs to a control, which checks the test itself."""
    return condition.startswith(CONTROL_PREFIX)


def counts_as_result(call: Call) -> bool:
    """Return whether a call is done. A failed call must be made again, except in a control, where it is a result."""
    return call.reply.status != "failed" or is_control(call.slot.condition)


def build_rows(info: SeriesInfo, calls: Collection[Call]) -> Iterator[ResultRow]:
    """Yield a row for each of these calls of one series, in the table's order."""
    series_columns = _series_columns(info)
    planned_seeds = {key: set(info.planned_seeds(*key)) for key in info.plans}
    block_by_trial = dict(enumerate(_block_numbers(info, {call.slot for call in calls if call.slot.k is None})))
    for call in sorted(calls, key=_sort_key):
        slot, reply = call.slot, call.reply
        seeds = planned_seeds.get((slot.experiment, slot.k))
        # A vote, or taking the most probable answer, replaces the model's own answer with a final one.
        has_final_answer = call.decided is not None
        answer = call.decided if has_final_answer else reply.answer
        yield ResultRow(
            **series_columns,
            experiment=slot.experiment,
            seed=slot.seed,
            planned=seeds is None or slot.seed in seeds,
            condition=slot.condition,
            k=slot.k,
            trial=slot.trial,
            # A control may have a trial number beyond the end of the loop, and then has no block.
            block=block_by_trial.get(slot.trial) if slot.k is None else None,
            input=call.input,
            group=call.group,
            gold=call.gold,
            memory=call.memory,
            system=call.system,
            prompt=call.prompt,
            reply=None if reply.output is None else to_text(reply.output),
            second_reply=reply.second_reply,
            probs=None if has_final_answer else reply.probs,
            mass=reply.mass,
            status="ok" if has_final_answer else reply.status,
            answer=None if answer is None else to_text(answer),
            score=_score(call, info.about),
            reference=call.reference,
            tokens_in=reply.usage.tokens_in,
            tokens_out=reply.usage.tokens_out,
            usd=reply.usage.usd or 0,
            error=redact(reply.error),
            served_by=reply.served_by,
            store=reply.store,
            wrote=reply.wrote,
            info=info,
        )


def _build_rows_and_set_controls(info: SeriesInfo, calls: Collection[Call]) -> list[ResultRow]:
    """Return the rows of the test itself, and put the rows of the controls in `info.controls`."""
    rows = list(build_rows(info, calls))
    info.controls = [row for row in rows if is_control(row.condition)]
    return [row for row in rows if not is_control(row.condition)]


def _series_columns(info: SeriesInfo) -> dict[str, Any]:
    """Return the columns that have the same value in every row of a series."""
    header = info.headers[0]
    setup = header.setup
    return {
        **{name: setup[name] for name in SETUP_COLUMNS},
        "series": header.series,
        "settings": json.dumps(redact(header.model_info.settings), sort_keys=True),
        "format": next((later.format for later in reversed(info.headers) if later.format), None),
    }


def _series_info(parts: Sequence[RunPart]) -> SeriesInfo:
    """Combine the headers of all the runs of one series into the object that its rows share."""
    headers = list({part.header.run: part.header for part in parts}.values())
    about = headers[-1].about
    # `independent` is how many seeds the data can fill before cases are reused. A run counts no further than its own
    # number of seeds, so the largest count is the best known.
    independent = {
        experiment: max(header.about.independent_seeds.get(experiment, 0) for header in headers)
        for experiment in about.independent_seeds
    }
    shared_sizes = tuple(sorted({k for header in headers for k in header.about.shared_sizes}))
    return SeriesInfo(
        replace(about, independent_seeds=independent, shared_sizes=shared_sizes), headers, _choose_plans(parts)
    )


def _choose_plans(parts: Sequence[RunPart]) -> dict[tuple[str, int | None], Design]:
    """Return, for each experiment and memory size, the design whose seeds make up the main result.

    That is normally the first design to get an answer there. Seeds added later are reported separately, because adding
    seeds until a result looks clear produces false positives.
    """
    plans: dict[tuple[str, int | None], Design] = {}
    for part in parts:
        answered = {(call.slot.experiment, call.slot.k) for call in _answered_non_control_calls(part.calls)}
        # A run can replace an existing plan without making a call, since its calls may all be saved already.
        for experiment, k in answered | plans.keys():
            plan = plans.get((experiment, k))
            if plan is None or _replaces_plan(part.header, plan, k):
                plans[experiment, k] = part.header.design
    return plans


def _replaces_plan(header: RunHeader, plan: Design, k: int | None) -> bool:
    """Return whether a later run's seeds replace those of `plan` as the main result at memory size k."""
    new_count = len(_seeds_at(header.design, k))
    old_count = len(_seeds_at(plan, k))
    if header.replans and new_count > 0:
        return True
    # One seed gives no interval, so nobody can have seen a verdict yet. The interval of a run that stops early stays
    # valid however often the run is looked at and extended.
    may_be_extended = old_count == 1 or header.design.stop_early
    return may_be_extended and new_count > old_count


def _seeds_at(design: Design, k: int | None) -> Sequence[int]:
    """Return the seeds that a design runs at memory size k, or in the agent loop if k is None."""
    if k is None:
        return design.loop_seeds
    return design.seeds if k in design.sizes else ()


def _restrict_to_design(calls: dict[Slot, Call], design: Design) -> dict[Slot, Call]:
    """Keep the calls that belong to the design, and all the controls."""
    return {slot: call for slot, call in calls.items() if is_control(slot.condition) or design.includes(slot)}


def _score(call: Call, about: About) -> float | None:
    """Return the call's score from 0 to 1, or None if the call failed or the task has no right answers."""
    reply = call.reply
    if reply.status == "failed" or about.measure != "accuracy":
        return None
    if call.decided is not None:
        return call.grade
    if not about.choices or call.gold not in about.choices:  # only the grader can judge such an answer
        return call.grade if reply.status == "ok" else 0
    if reply.probs:
        return reply.probs[call.gold]
    return float(reply.answer == call.gold)


def _sort_key(call: Call) -> tuple[str, int, int, str, int]:
    slot = call.slot
    return slot.experiment, slot.seed, slot.k or 0, slot.condition, slot.trial


def _is_regraded(call: Call, previous: Call) -> bool:
    """Return whether a call repeats the previous one in its slot with a different grade."""
    if call.grade is None or previous.grade is None or call.grade == previous.grade:
        return False
    graded_now = (call.reply.output, call.reply.answer, call.decided, call.gold)
    graded_before = (previous.reply.output, previous.reply.answer, previous.decided, previous.gold)
    return graded_now == graded_before


def _block_numbers(info: SeriesInfo, loop_slots: Collection[Slot]) -> list[int]:
    """Return the block number of each trial of the agent loop. A block is a stretch of trials that is averaged."""
    loop_lengths = {header.design.trials for header in info.headers if header.design.loop_seeds}
    longest = max(loop_lengths, default=0)
    if info.about.retries or not loop_slots:  # each retry of a case is a block of its own
        return list(range(1, longest + 1))
    # If only some seeds ran a longer loop, their extra trials get extra blocks, and the earlier blocks don't move.
    common = _common_loop_length(info, loop_slots, loop_lengths)
    extra = longest - common
    last_common_block = block_of(common - 1, common)
    common_blocks = [block_of(trial, common) for trial in range(common)]
    extra_blocks = [last_common_block + block_of(trial, extra) for trial in range(extra)]
    return common_blocks + extra_blocks


def _common_loop_length(info: SeriesInfo, loop_slots: Collection[Slot], loop_lengths: set[int]) -> int:
    """Return the planned length of the loop, or a greater length if at least as many loops have reached that."""
    plan = info.plans.get(("loop", None))
    planned_length = plan.trials if plan else max(loop_lengths, default=0)
    seeds = info.planned_seeds("loop", None)

    def loops_that_reached(length: int) -> int:
        last_slots = (
            Slot("loop", seed, condition, None, length - 1) for seed in seeds for condition in TRUE_AND_FLIPPED
        )
        return sum(slot in loop_slots for slot in last_slots)

    longer = [length for length in loop_lengths if length > planned_length]
    if not longer:
        return planned_length
    needed = max(loops_that_reached(planned_length), 1)
    return max((length for length in longer if loops_that_reached(length) >= needed), default=planned_length)


def _separate_conflicting_series(new_parts: list[RunPart], earlier_parts: list[RunPart], folder: Path) -> list[RunPart]:
    """Give a new id to each series of `folder` whose results differ from those of the same series in another folder.

    Under one id, the later results would silently replace the earlier ones.
    """
    earlier_results = _outputs_and_grades(earlier_parts)
    new_ids: dict[str, str] = {}
    for (series, slot), result in _outputs_and_grades(new_parts).items():
        conflicts = earlier_results.get((series, slot), result) != result
        if conflicts and series not in new_ids:
            run_ids = sorted({part.header.run for part in new_parts})
            new_ids[series] = digest([series, run_ids], SERIES_ID_LENGTH)
            print_message(
                f"{folder} has the same model and settings as an earlier folder, but different results. It is "
                f"reported separately, as {new_ids[series][:6]}."
            )
    separated = []
    for part in new_parts:
        series = new_ids.get(part.header.series, part.header.series)
        separated.append(replace(part, header=replace(part.header, series=series)))
    return separated


def _outputs_and_grades(parts: list[RunPart]) -> dict[tuple[str, Slot], tuple[Any, float | None]]:
    return {
        (part.header.series, call.slot): (call.reply.output, call.grade)
        for part in parts
        for call in _answered_non_control_calls(part.calls)
    }


def _answered_non_control_calls(calls: Iterable[Call]) -> Iterator[Call]:
    return (call for call in calls if call.reply.status != "failed" and not is_control(call.slot.condition))

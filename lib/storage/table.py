"""Saved calls as one tidy table."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from ..conditions import PAIR
from ..errors import BadInput
from ..hiding import hidden
from ..io.messages import say
from ..plain import digest, gc_paused, text
from ..schema.calls import CONTROL, Call, Slot
from ..schema.designs import Design, block
from ..schema.rows import SETUP, Info, Row, as_table
from ..task import About
from . import results_folder
from .lines import Part

# The columns that are a call's or a reply's field as it stands.
_OF_CALL = ("input", "group", "gold", "memory", "system", "prompt", "reference")
_OF_REPLY = ("mass", "served_by", "store", "wrote")


@gc_paused()
def load(*folders: str | Path) -> pd.DataFrame:
    """The results in these folders, a row a call."""
    parts: list[Part] = []
    for folder in map(Path, folders):
        new = parts_in(folder)
        parts += _apart(new, parts, folder) if parts else new
    if len(folders) > 1:  # so that the order of the folders can't decide which seeds were planned
        parts.sort(key=lambda part: part.header.started)
    return tabulate(parts)


def parts_in(folder: Path) -> list[Part]:
    """Reads a folder that must hold results."""
    parts = list(results_folder.read(folder.expanduser()))
    if not any(part.calls for part in parts):
        inner = sorted(str(marker.parent) for marker in folder.glob(f"*/{results_folder.MARKER}"))
        hint = f"Did you mean {', '.join(inner)}?" if inner else "Run or import into it first."
        raise BadInput(f"{folder} holds no results. {hint}" if folder.exists() else f"No folder {folder}.")
    return parts


def tabulate(parts: Iterable[Part]) -> pd.DataFrame:
    return as_table(row for series in by_series(parts) for row in _rows(info_of(series), latest(series).values()))


def by_series(parts: Iterable[Part]) -> list[list[Part]]:
    grouped: dict[str, list[Part]] = defaultdict(list)
    for part in parts:
        grouped[part.header.series].append(part)
    return list(grouped.values())


def within(design: Design, parts: Sequence[Part]) -> pd.DataFrame:
    """The calls of one series that this design holds, as if no others had been planned."""
    if not parts:
        return as_table([])
    info = info_of(parts)
    headers = [replace(header, design=design) for header in info.headers]
    plans = {}
    for (experiment, k), plan in info.plans.items():
        field = "loop_seeds" if k is None else "seeds"
        kept: dict[str, Any] = {field: [seed for seed in getattr(design, field) if seed in getattr(plan, field)]}
        plans[experiment, k] = replace(design, **kept)
    calls = [call for slot, call in latest(parts).items() if _holds(design, slot)]
    return as_table(_rows(Info(info.about, headers, plans), calls))


def latest(parts: Iterable[Part]) -> dict[Slot, Call]:
    """The call that stands in each slot of one series: the last, unless that one failed."""
    standing: dict[Slot, Call] = {}
    regraded = set()
    for part in parts:
        header = part.header
        for call in part.calls:
            before = standing.get(call.slot)
            if before and header.run not in regraded and _regrades(call, before):
                # The grader has changed. This run regrades all of its design, and older grades beyond that are stale.
                regraded.add(header.run)
                standing = {slot: kept for slot, kept in standing.items() if _holds(header.design, slot)}
            if call.reply.status != "failed" or not before or call.slot.condition.startswith(CONTROL):
                standing[call.slot] = call
    return standing


def info_of(parts: Sequence[Part]) -> Info:
    """Of one series."""
    plans: dict[tuple[str, int | None], Design] = {}
    for part in parts:
        header, answered = part.header, {(call.slot.experiment, call.slot.k) for call in _answered(part.calls)}
        for size in answered | plans.keys():
            seeds = _seeds(header.design, size[1])
            # One seed gives no interval, so nobody can have added seeds after seeing a verdict. A run that stops
            # early may be looked at, and lengthened, at any time.
            open_plan = size in plans and (len(_seeds(plans[size], size[1])) == 1 or header.design.stop_early)
            longer = open_plan and len(seeds) > len(_seeds(plans[size], size[1]))
            if size not in plans or longer or (header.replans and seeds):
                plans[size] = header.design
    headers = list({part.header.run: part.header for part in parts}.values())
    about = headers[-1].about
    # A run only finds out how far the data go for as many seeds as it deals.
    independent = {name: max(h.about.independent.get(name, 0) for h in headers) for name in about.independent}
    shared = tuple(sorted({k for header in headers for k in header.about.shared_sizes}))
    return Info(replace(about, independent=independent, shared_sizes=shared), headers, plans)


def rows_of(info: Info, calls: Collection[Call]) -> Iterator[Row]:
    header, about = info.headers[0], info.about
    shared: dict[str, Any] = {name: header.setup[name] for name in SETUP} | {
        "series": header.series,
        "settings": json.dumps(hidden(header.card.settings), sort_keys=True),
        "format": next((later.format for later in reversed(info.headers) if later.format), None),
    }
    planned = {size: set(info.planned_seeds(*size)) for size in info.plans}
    blocks = dict(enumerate(_blocks(info, {call.slot for call in calls if call.slot.k is None})))
    for call in sorted(calls, key=_order):
        slot, reply = call.slot, call.reply
        answer = reply.answer if call.decided is None else call.decided
        yield Row(
            **shared,
            **slot._asdict(),
            **{name: getattr(call, name) for name in _OF_CALL},
            **{name: getattr(reply, name) for name in _OF_REPLY},
            status=reply.status if call.decided is None else "ok",
            planned=slot.seed in planned.get((slot.experiment, slot.k), (slot.seed,)),
            block=blocks.get(slot.trial) if slot.k is None else None,  # a longer loop's controls have none
            reply=None if reply.output is None else text(reply.output),
            second_reply=reply.second,
            answer=None if answer is None else text(answer),
            probs=reply.probs if call.decided is None else None,
            score=_score(call, about),
            tokens_in=reply.usage.tokens_in,
            tokens_out=reply.usage.tokens_out,
            usd=reply.usage.usd or 0,
            error=hidden(reply.error),
            info=info,
        )


def _rows(info: Info, calls: Collection[Call]) -> list[Row]:
    """Those of the controls go into `info`."""
    rows = list(rows_of(info, calls))
    info.controls = [row for row in rows if row.condition.startswith(CONTROL)]
    return [row for row in rows if not row.condition.startswith(CONTROL)]


def _holds(design: Design, slot: Slot) -> bool:
    return slot.condition.startswith(CONTROL) or design.holds(slot)


def _score(call: Call, about: About) -> float | None:
    reply = call.reply
    if reply.status == "failed" or about.measure != "accuracy":
        return None
    if call.decided is not None or not about.choices or call.gold not in about.choices:  # only a grader can tell
        return call.grade if reply.status == "ok" or call.decided is not None else 0
    return reply.probs[call.gold] if reply.probs else float(reply.answer == call.gold)


def _order(call: Call) -> tuple[str, int, int, str, int]:
    slot = call.slot
    return slot.experiment, slot.seed, slot.k or 0, slot.condition, slot.trial


def _seeds(design: Design, k: int | None) -> Sequence[int]:
    return design.loop_seeds if k is None else design.seeds if k in design.sizes else ()


def _regrades(call: Call, before: Call) -> bool:
    if call.grade is None or before.grade is None or call.grade == before.grade:
        return False
    new, old = call.reply, before.reply
    return bool(
        (new.output, new.answer, call.decided, call.gold) == (old.output, old.answer, before.decided, before.gold)
    )


def _blocks(info: Info, slots: Collection[Slot]) -> list[int]:
    """Each trial's block. A longer loop that only some seeds have run never recuts the blocks that all have."""
    lengths = {header.design.trials for header in info.headers if header.design.loop_seeds}
    longest = max(lengths, default=0)
    if info.about.retries or not slots:
        return list(range(1, longest + 1))
    plan, seeds = info.plans.get(("loop", None)), info.planned_seeds("loop", None)
    planned = plan.trials if plan else longest

    def finished(trials: int) -> int:
        return sum(Slot("loop", seed, name, None, trials - 1) in slots for seed in seeds for name in PAIR)

    trials = max([planned, *(n for n in lengths - {planned} if finished(n) >= max(finished(planned), 1))])
    beyond, last = longest - trials, block(trials - 1, trials)
    return [block(t, trials) for t in range(trials)] + [last + block(t, beyond) for t in range(beyond)]


def _apart(new: list[Part], earlier: list[Part], folder: Path) -> list[Part]:
    """A second run of one setup that got other results becomes a series of its own, so that neither hides the other."""
    before, renamed = _replies(earlier), {}
    for (series, slot), reply in _replies(new).items():
        if series not in renamed and before.get((series, slot), reply) != reply:
            renamed[series] = digest([series, sorted({part.header.run for part in new})], 12)
            say(f"{folder} repeats a setup with other results, so it is reported apart, as {renamed[series][:6]}.")
    headers = (replace(part.header, series=renamed.get(part.header.series, part.header.series)) for part in new)
    return [replace(part, header=header) for part, header in zip(new, headers, strict=True)]


def _replies(parts: list[Part]) -> dict[tuple[str, Slot], Any]:
    return {
        (part.header.series, call.slot): (call.reply.output, call.grade)
        for part in parts
        for call in _answered(part.calls)
    }


def _answered(calls: Iterable[Call]) -> Iterator[Call]:
    return (call for call in calls if call.reply.status != "failed" and not call.slot.condition.startswith(CONTROL))

"""Saved rows as one tidy table. Replies are parsed and scored here, so a better parser never costs a call."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ..designs import block
from ..errors import BadInput
from ..notices import say
from ..plain import digest, text
from ..scoring import read
from ..task import About, Scale
from . import records, store
from .records import Cell, cell
from .store import Part, Record

SETUP = ("model", "source", "design", "readout", "template", "task")
COLUMNS = (
    "series", *SETUP, "settings", "experiment", "seed", "planned", "condition", "k", "trial", "block", "input",
    "group", "gold", "memory", "system", "prompt", "reply", "probs", "mass", "status", "answer", "score",
    "tokens_in", "tokens_out", "usd", "error", "info",
)  # fmt: skip


class Shown(NamedTuple):
    """An entry of the `memory` column."""

    input: Any
    output: Any
    reward: float | None
    group: str | None


@dataclass(eq=False)
class Info:
    """What all rows of a series share. The `info` column holds it, so that it survives any filter or concat."""

    about: About
    headers: list[Record] = field(repr=False)
    # By experiment and size, the design of the first run to get an answer there. Later seeds are a supplement.
    plans: dict[tuple[str, int | None], Record] = field(repr=False)

    def planned_seeds(self, experiment: str, k: int | None) -> list[int]:
        seeds: list[int] = self.plans.get((experiment, k), {}).get("loop_seeds" if k is None else "seeds", [])
        return seeds

    @property
    def overrides(self) -> list[str]:
        return sorted({name for header in self.headers for name in header.get("overrides", ())})

    def __repr__(self) -> str:
        return f"Info({self.about.name})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Info) and self.headers[0]["series"] == other.headers[0]["series"]

    def __hash__(self) -> int:
        return hash(self.headers[0]["series"])


def load(*folders: str | Path) -> pd.DataFrame:
    """The results in these folders, a row a call."""
    parts: list[Part] = []
    for folder in map(Path, folders):
        found = [_compact(part) for part in store.read(folder.expanduser())]
        if not any(part.rows for part in found):
            inner = sorted(str(marker.parent) for marker in folder.glob(f"*/{store.MARKER}"))
            hint = f"Did you mean {', '.join(inner)}?" if inner else "Run or import into it first."
            raise BadInput(f"{folder} holds no results. {hint}" if folder.exists() else f"No folder {folder}.")
        parts += _apart(found, parts, folder) if parts else found
    if len(folders) > 1:  # so that the order of the folders can't decide which seeds were planned
        parts.sort(key=lambda part: part.header["started"])
    return tabulate(parts)


def tabulate(parts: Iterable[Part]) -> pd.DataFrame:
    by_series: dict[str, list[Part]] = defaultdict(list)
    for part in parts:
        by_series[part.header["series"]].append(part)
    rows = [row for series in by_series.values() for row in _rows(series)]
    table = pd.DataFrame(rows, columns=list(COLUMNS), dtype=object)
    kinds: dict[str, Any] = {"seed": int, "trial": int, "planned": bool, "k": "Int64", "block": "Int64"}
    return table.astype(kinds | dict.fromkeys(("mass", "score", "tokens_in", "tokens_out", "usd"), float))


def _apart(found: list[Part], earlier: list[Part], folder: Path) -> list[Part]:
    """A second run of one setup that got other results becomes a series of its own, so that neither hides the other."""
    before, renamed = _replies(earlier), {}
    for (series, place), reply in _replies(found).items():
        if series not in renamed and before.get((series, place), reply) != reply:
            renamed[series] = digest([series, sorted({part.header["run"] for part in found})], 12)
            say(f"{folder} repeats a setup with other results, so it is reported apart, as {renamed[series][:6]}.")
    return [
        part._replace(header=part.header | {"series": renamed.get(part.header["series"], part.header["series"])})
        for part in found
    ]


def _replies(parts: list[Part]) -> dict[tuple[str, Cell], Any]:
    answered = ((part.header["series"], row) for part in parts for row in part.rows if row["status"] != "failed")
    return {(series, cell(row)): (row.get("reply"), row.get("grade")) for series, row in answered}


def _compact(part: Part) -> Part:
    """Neighbouring rows mostly repeat one memory and one system prompt; keep a single copy."""
    for before, record in zip(part.rows, part.rows[1:], strict=False):
        for name in ("memory", "system"):
            if name in record and record[name] == before.get(name):
                record[name] = before[name]
    return part


def _rows(parts: list[Part]) -> Iterable[tuple[Any, ...]]:
    latest = records.latest(parts)
    plans: dict[tuple[str, int | None], Record] = {}
    for header, saved, _ in parts:
        for record in saved:
            if record["status"] != "failed":
                plans.setdefault((record["experiment"], record["k"]), header["design"])
    headers = list({part.header["run"]: part.header for part in parts}.values())
    info = Info(_about(headers), headers, plans)
    planned = {size: set(info.planned_seeds(*size)) for size in plans}
    setup = headers[0]["setup"]
    constant = (headers[0]["series"], *(setup[name] for name in SETUP), json.dumps(setup["settings"], sort_keys=True))
    blocks = _blocks(info, latest)
    memories: dict[int, tuple[Shown, ...]] = {}
    for place in sorted(latest, key=lambda place: (place[0], place[1], place[3] or 0, place[2], place[4])):
        experiment, seed, condition, k, trial = place
        record = latest[place]
        if id(record["memory"]) not in memories:
            memories[id(record["memory"])] = tuple(Shown(*entry) for entry in record["memory"])
        status, answer, score = _outcome(record, info.about)
        reply = None if record.get("reply") is None else text(record["reply"])
        yield (
            *constant, experiment, seed, seed in planned.get((experiment, k), (seed,)), condition, k, trial,
            blocks[trial] if experiment == "loop" else None, record["input"], record["group"],
            record["gold"], memories[id(record["memory"])], record.get("system"), record.get("prompt"), reply,
            record.get("probs"), record.get("mass"), status, answer, score, record.get("tokens_in"),
            record.get("tokens_out"), record.get("usd", 0), record.get("error"), info,
        )  # fmt: skip


def _blocks(info: Info, latest: dict[Cell, Record]) -> list[int]:
    """Each trial's block. A longer loop that only some seeds have run never recuts the blocks that all have."""
    lengths = {header["design"]["trials"] for header in info.headers if header["design"]["loop_seeds"]}
    planned = info.plans.get(("loop", None), {}).get("trials", max(lengths, default=0))

    def finished(trials: int) -> int:
        seeds = info.planned_seeds("loop", None)
        return sum(("loop", seed, name, None, trials - 1) in latest for seed in seeds for name in ("true", "flipped"))

    trials = max([planned, *(n for n in lengths if finished(n) >= max(finished(planned), 1))])
    beyond, last = max(lengths, default=0) - trials, block(trials - 1, trials)
    return [block(t, trials) for t in range(trials)] + [last + block(t, beyond) for t in range(beyond)]


def _outcome(record: Record, about: About) -> tuple[str, str | None, float | None]:
    if record["status"] == "failed":
        return "failed", None, None
    if "answer" in record:  # not ours to parse: an agent's own output, or the study's reading of a reply
        status, answer = record["status"], None if record["answer"] is None else text(record["answer"])
    else:
        status, answer = read(record["status"], record["reply"], about.choices)
    if about.measure != "accuracy":
        return status, answer, None
    if not about.choices:
        return status, answer, record.get("grade") if status == "ok" else 0
    probs = record.get("probs")
    return status, answer, probs[record["gold"]] if probs else answer == record["gold"]


def _about(headers: list[Record]) -> About:
    saved = headers[-1]["about"]
    kinds: Record = {"choices": tuple(saved["choices"]), "notes": tuple(saved["notes"])}
    kinds["scale"] = Scale(*saved["scale"])
    # A run only finds out how far the data go for as many seeds as it deals.
    kinds["independent"] = {
        name: max(header["about"]["independent"].get(name, 0) for header in headers) for name in saved["independent"]
    }
    return About(**(saved | kinds))

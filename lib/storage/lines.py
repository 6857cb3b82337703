"""The lines of a results file, and the only module that knows their JSON keys. docs/results-format.md describes them.

A key that the first release didn't write is left out where it has its usual value, and is optional on reading.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ..conditions import Feedback
from ..memory import Memory
from ..plain import plain
from ..schema.calls import Call, Card, Reply, Shown, Slot, Usage
from ..schema.designs import Design
from ..schema.rows import Header
from ..task import About, Scale

FORMAT = 2
MARKER_LINE = {"format": FORMAT}
Line = dict[str, Any]

# The fields that are saved, each under its own name unless it is here.
_KEYS = {"id": "call", "output": "reply", "second": "second_reply", "parts": "template", "format": "template_name"}
_HEADER = ("run", "series", "parts", "started", "versions", "overrides", "cap")
_LATER_HEADER = ("format", "replans", "migrated")
_CARD = ("price", "free", "prompt_seen", "keeps_state", "software")
_LATER_CARD = ("device", "controlled", "lacks_address")
_DESIGN = ("name", "seeds", "sizes", "conditions", "orders", "loop_seeds", "loop_conditions", "trials", "readout")
_LATER_DESIGN = ("stop_early",)
_RULE = ("one_to_one", "changing", "unguessable")
_ABOUT = ("name", "choices", "scale", "measure", *_RULE, "fingerprint", "independent", "notes")
_LATER_ABOUT = ("retries", "shared_sizes", "online", "rewards", "fields", "leaks", "baseline")
_CALL = ("input", "group", "gold", "memory", "id", "system", "prompt", "grade")
_REPLY = ("status", "output", "answer")
_DETAILS = ("probs", "mass", "error", "served_by", "second", "unnamed", "receipt", "literal", "store", "wrote")


@dataclass
class Part:
    """What one run wrote to one file: its header, its calls, the dollars it booked and any search's manifests."""

    header: Header
    calls: list[Call] = field(default_factory=list)
    usd: float = 0.0
    searches: list[Line] = field(default_factory=list)


def version_of(line: Any) -> Any:
    """The format that a header or the folder's marker names, or None for any other line."""
    return line.get("format") if isinstance(line, dict) else None


def model_of(header: Line) -> str:
    return str(header["setup"]["model"])


def booking_line(usd: float) -> Line:
    return {"booked": usd}


def search_line(manifest: Line) -> Line:
    return {"search": manifest}


def of_run(line: Line, run: str) -> Line:
    """Marks a line that doesn't belong to the first header of its file."""
    return {"of": run} | line


def header_line(header: Header) -> Line:
    return {
        **MARKER_LINE,
        **_settings_of(header, _HEADER, _LATER_HEADER),
        "cap": None if header.cap == math.inf else header.cap,
        "setup": header.setup,
        "about": _settings_of(header.about, _ABOUT, _LATER_ABOUT),
        "design": _settings_of(header.design, _DESIGN, _LATER_DESIGN),
        **_settings_of(header.card, _CARD, _LATER_CARD),
    }


def call_line(call: Call) -> Line:
    reply = call.reply
    details = _keyed(reply, _DETAILS) | reply.usage._asdict()
    details |= {"own_prompt": reply.prompt is not None, "reference": call.reference}
    details = {key: value for key, value in details.items() if value is not None and value is not False}
    if call.decided is not None:
        details["decided"] = call.decided
    return call.slot._asdict() | _keyed(call, _CALL) | _keyed(reply, _REPLY) | details


def read_parts(lines: Iterable[Line]) -> list[Part]:
    """Reads the lines of one file, of which the first is a header. Runs that were made together share a file."""
    parts: dict[str, Part] = {}
    first, written, memory, system = "", None, tuple[Shown, ...](), None
    for line in lines:
        if version_of(line):
            parts[line["run"]], first = Part(_header(line)), first or line["run"]
        elif part := parts.get(line.get("of", first)):  # else its header is damaged
            part.usd += line.get("booked", 0)
            if "search" in line:
                part.searches.append(line["search"])
            if "experiment" in line:
                # Neighbouring calls mostly repeat one memory and one system text; keep a single copy.
                if line["memory"] != written:
                    written, memory = line["memory"], tuple(Shown(*entry) for entry in line["memory"])
                system = system if line.get("system") == system else line.get("system")
                line["memory"], line["system"] = memory, system
                part.calls.append(_call(line))
    return list(parts.values())


def _call(line: Line) -> Call:
    usage = Usage(*map(line.get, Usage._fields))
    prompt = line["prompt"] if line.get("own_prompt") else None
    reply = Reply(**_named(line, _REPLY + _DETAILS), usage=usage, prompt=prompt)
    saved: Line = dict.fromkeys(_CALL) | _named(line, (*_CALL, "reference", "decided"))
    return Call(Slot._make(map(line.get, Slot._fields)), **saved, reply=reply)


def _header(line: Line) -> Header:
    about, setup = _settings_in(line["about"], _ABOUT + _LATER_ABOUT), line["setup"]
    about["scale"] = Scale(*about["scale"])
    model = (setup[key] for key in ("model", "source", "readout", "settings"))
    return Header(
        **_settings_in(line, _HEADER + _LATER_HEADER),
        card=Card(*model, **_settings_in(line, _CARD + _LATER_CARD)),
        about=About(**about),
        design=Design(**_settings_in(line["design"], _DESIGN + _LATER_DESIGN)),
        template=setup["template"],
        memory=Memory.from_data(setup["memory"]) if "memory" in setup else None,
        feedback=Feedback(**setup.get("feedback", {})),
        embedder=tuple(setup.get("embedder", ())),
        likeliest=setup.get("likeliest", False),
    )


def _keyed(holder: object, names: Iterable[str]) -> Line:
    return {_KEYS.get(name, name): getattr(holder, name) for name in names}


def _named(line: Line, names: Iterable[str]) -> dict[str, Any]:
    return {name: line[key] for name in names if (key := _KEYS.get(name, name)) in line}


def _settings_of(holder: object, names: Iterable[str], later: Iterable[str]) -> Any:
    return plain(_keyed(holder, names) | {key: value for key, value in _keyed(holder, later).items() if value})


def _settings_in(line: Line, names: Iterable[str]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in _named(line, names).items()}

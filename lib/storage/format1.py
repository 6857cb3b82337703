"""Format 1: the only file that knows its JSON keys. docs/results-format.md describes them.

A key that the first release didn't write is left out where it has its usual value, and is optional on reading.
"""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ..common.calls import Call, Card, Reply, Shown, Slot, Usage, setup
from ..common.designs import Design
from ..memory.words import folded
from ..common.rows import Header
from ..plain import plain
from ..scoring import read, without_thinking
from ..task import About, Scale

FORMAT = 1
MARKER_LINE = {"format": FORMAT}
Line = dict[str, Any]

# The fields that are saved, each under its own name unless it is here.
_KEYS = {"id": "call", "output": "reply", "second": "second_reply", "parts": "template", "format": "template_name"}
_HEADER, _LATER_HEADER = ("run", "series", "parts", "started", "versions", "overrides", "cap"), ("format", "replans")
_CARD, _LATER_CARD = ("price", "free", "prompt_seen", "keeps_state", "software"), ("device", "controlled")
_DESIGN = ("name", "seeds", "sizes", "conditions", "orders", "loop_seeds", "loop_conditions", "trials", "readout")
_LATER_DESIGN = ("stop_early",)
_RULE = ("one_to_one", "changing", "unguessable")
_ABOUT = ("name", "choices", "scale", "measure", *_RULE, "fingerprint", "independent", "notes")
_LATER_ABOUT = ("retries", "shared_sizes", "memory", "feedback", "fields", "leaks", "baseline")
_CALL = ("input", "group", "gold", "memory", "id", "system", "prompt", "grade")
_REPLY = ("status", "output", "answer")
_DETAILS = ("probs", "mass", "error", "served_by", "second", "unnamed", "receipt", "literal", "store", "wrote")


class Part(NamedTuple):
    """One file: the header of the run that wrote it, its calls, and the dollars it booked."""

    header: Header
    calls: list[Call]
    usd: float = 0.0


def version_of(line: Any) -> Any:
    """The format that a header or the folder's marker names, or None for any other line."""
    return line.get("format") if isinstance(line, dict) else None


def booking_line(usd: float) -> Line:
    return {"booked": usd}


def header_line(header: Header) -> Line:
    return {
        **MARKER_LINE,
        **_settings_of(header, _HEADER, _LATER_HEADER),
        "cap": None if header.cap == math.inf else header.cap,
        "setup": setup(header.card, header.design.name, header.template, header.about),
        "about": _settings_of(header.about, _ABOUT, _LATER_ABOUT),
        "design": _settings_of(header.design, _DESIGN, _LATER_DESIGN),
        **_settings_of(header.card, _CARD, _LATER_CARD),
    }


def call_line(call: Call) -> Line:
    reply = call.reply
    details = _keyed(reply, _DETAILS) | reply.usage._asdict()
    details |= {"own_prompt": reply.prompt is not None, "reference": call.reference}
    details = {key: value for key, value in details.items() if value is not None and value is not False}
    return call.slot._asdict() | _keyed(call, _CALL) | _keyed(reply, _REPLY) | details


def read_part(first: Line, lines: Iterator[Line]) -> Part:
    calls: list[Call] = []
    header, usd, before = _header(first), 0.0, Line()
    for line in lines:
        usd += line.get("booked", 0)
        if "experiment" not in line:
            continue
        # Neighbouring calls mostly repeat one memory and one system text; keep a single copy.
        repeated = line["memory"] == before.get("memory")
        memory = calls[-1].memory if repeated else tuple(Shown(*entry) for entry in line["memory"])
        if calls and line.get("system") == calls[-1].system:
            line["system"] = calls[-1].system
        if "answer" not in line:
            line["status"], line["answer"] = _as_it_was_read(line, header.about.choices)
        calls.append(_call(line, memory))
        before = line
    return Part(header, calls, usd)


def _as_it_was_read(line: Line, choices: tuple[str, ...]) -> tuple[str, str | None]:
    """The first two releases saved a model's reply and its grade, but not the answer that they had found in it."""
    status, answer = read(line["status"], line.get("reply"), choices)
    if not choices or line["gold"] not in choices or status in ("failed", "refused"):
        return status, answer
    if line.get("grade") is None:
        return "cut_off" if line["status"] == "cut_off" else "unreadable", None
    if line["grade"] == 1 or answer:
        return "ok", answer or line["gold"]
    said = folded(without_thinking(line["reply"]))
    places = {name: said.find(folded(name)) for name in choices if name != line["gold"]}
    return "ok", min(places, key=lambda name: (places[name] < 0, places[name], -len(name)))


def _call(line: Line, memory: tuple[Shown, ...]) -> Call:
    usage = Usage(*map(line.get, Usage._fields))
    prompt = line["prompt"] if line.get("own_prompt") else None
    reply = Reply(**_named(line, _REPLY + _DETAILS), usage=usage, prompt=prompt)
    saved: Line = dict.fromkeys(_CALL) | _named(line, _CALL) | {"memory": memory, "reference": line.get("reference")}
    return Call(Slot._make(map(line.get, Slot._fields)), **saved, reply=reply)


def _header(line: Line) -> Header:
    about = _settings_in(line["about"], _ABOUT + _LATER_ABOUT)
    about["scale"] = Scale(*about["scale"])
    return Header(
        **_settings_in(line, _HEADER + _LATER_HEADER),
        card=_card(line),
        about=About(**about),
        design=Design(**_settings_in(line["design"], _DESIGN + _LATER_DESIGN)),
        template=line["setup"]["template"],
    )


def _card(line: Line) -> Card:
    model, source, readout, settings = (line["setup"][key] for key in ("model", "source", "readout", "settings"))
    # The first release saved no card, and its models' names say the rest.
    kind = model.partition(":")[0]
    software = {"hf": ("torch", "transformers"), "anthropic": ("anthropic",), "openai": ("openai",)}.get(kind, ())
    implied = {"free": kind == "hf" or source == "simulated", "prompt_seen": kind != "agent", "software": software}
    return Card(model, source, readout, settings, **_settings_in(implied | line, _CARD + _LATER_CARD))


def _keyed(holder: object, names: Iterable[str]) -> Line:
    return {_KEYS.get(name, name): getattr(holder, name) for name in names}


def _named(line: Line, names: Iterable[str]) -> dict[str, Any]:
    return {name: line[key] for name in names if (key := _KEYS.get(name, name)) in line}


def _settings_of(holder: object, names: Iterable[str], later: Iterable[str]) -> Any:
    return plain(_keyed(holder, names) | {key: value for key, value in _keyed(holder, later).items() if value})


def _settings_in(line: Line, names: Iterable[str]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in _named(line, names).items()}

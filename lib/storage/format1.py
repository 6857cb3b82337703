"""Format 1: the only file that knows its JSON keys. docs/results-format.md describes them.

A key that the first release didn't write is left out where it has its usual value, and is optional on reading.
"""

import dataclasses
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ..common.calls import Call, Card, Reply, Shown, Slot, Usage, setup
from ..common.designs import Design
from ..common.likeness import folded
from ..common.rows import Header
from ..plain import plain
from ..scoring import read, without_thinking
from ..task import About, Scale

FORMAT = 1
Line = dict[str, Any]
_DESIGN = ("name", "seeds", "sizes", "conditions", "orders", "loop_seeds", "loop_conditions", "trials", "readout")
_ABOUT = (
    "name",
    "choices",
    "scale",
    "measure",
    "one_to_one",
    "changing",
    "unguessable",
    "fingerprint",
    "independent",
    "notes",
)
_LATER_ABOUT = ("retries", "shared_sizes", "memory", "feedback", "fields", "leaks", "baseline")


class Part(NamedTuple):
    """One file: the header of the run that wrote it, its calls, and the dollars it booked."""

    header: Header
    calls: list[Call]
    usd: float = 0.0


def marker_line() -> Line:
    return {"format": FORMAT}


def version_of(line: Any) -> Any:
    """The format that a header or the folder's marker names, or None for any other line."""
    return line.get("format") if isinstance(line, dict) else None


def booking_line(usd: float) -> Line:
    return {"booked": usd}


def header_line(header: Header) -> Line:
    card, about, design = header.card, header.about, header.design
    later = _set(
        device=card.device,
        controlled=card.controlled,
        template_name=header.format,
        replans=header.replans,
    )
    return {
        "format": FORMAT,
        "run": header.run,
        "series": header.series,
        "setup": setup(card, design.name, header.template, about),
        "about": _fields(about, _ABOUT) | _set(**_fields(about, _LATER_ABOUT)),
        "design": _fields(design, _DESIGN) | _set(stop_early=design.stop_early),
        "template": header.parts,
        "started": header.started,
        "versions": header.versions,
        "overrides": header.overrides,
        "cap": None if header.cap == math.inf else header.cap,
        "price": card.price,
        "free": card.free,
        "prompt_seen": card.prompt_seen,
        "keeps_state": card.keeps_state,
        "software": card.software,
        **later,
    }


def call_line(call: Call) -> Line:
    reply = call.reply
    optional = {
        "probs": reply.probs,
        "mass": reply.mass,
        "error": reply.error,
        "served_by": reply.served_by,
        "second_reply": reply.second,
        "unnamed": reply.unnamed or None,
        "receipt": reply.receipt,
        "literal": reply.literal,
        "store": reply.store,
        "wrote": reply.wrote or None,
        "own_prompt": reply.prompt is not None or None,
        "reference": call.reference,
        **reply.usage._asdict(),
    }
    return {
        **call.slot._asdict(),
        "input": call.input,
        "group": call.group,
        "gold": call.gold,
        "memory": call.memory,
        "call": call.id,
        "system": call.system,
        "prompt": call.prompt,
        "status": reply.status,
        "reply": reply.output,
        "answer": reply.answer,
        "grade": call.grade,
        **{key: value for key, value in optional.items() if value is not None},
    }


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
    reply = Reply(
        status=line["status"],
        output=line.get("reply"),
        probs=line.get("probs"),
        mass=line.get("mass"),
        error=line.get("error"),
        usage=Usage(line.get("tokens_in"), line.get("tokens_out"), line.get("usd")),
        served_by=line.get("served_by"),
        answer=line.get("answer"),
        prompt=line["prompt"] if line.get("own_prompt") else None,
        second=line.get("second_reply"),
        store=line.get("store"),
        unnamed=line.get("unnamed", False),
        receipt=line.get("receipt"),
        wrote=line.get("wrote", False),
        literal=line.get("literal"),
    )
    return Call(
        slot=Slot(line["experiment"], line["seed"], line["condition"], line["k"], line["trial"]),
        id=line.get("call"),
        input=line["input"],
        group=line["group"],
        gold=line["gold"],
        memory=memory,
        system=line.get("system"),
        prompt=line.get("prompt"),
        reply=reply,
        grade=line.get("grade"),
        reference=line.get("reference"),
    )


def _header(line: Line) -> Header:
    about = About(**_tupled(line["about"], (*_ABOUT, *_LATER_ABOUT)))
    return Header(
        series=line["series"],
        run=line["run"],
        card=_card(line),
        about=dataclasses.replace(about, scale=Scale(*about.scale)),
        design=Design(**_tupled(line["design"], (*_DESIGN, "stop_early"))),
        template=line["setup"]["template"],
        parts=line["template"],
        started=line["started"],
        versions=line["versions"],
        format=line.get("template_name"),
        overrides=tuple(line.get("overrides", ())),
        cap=line.get("cap"),
        replans=line.get("replans", False),
    )


def _card(line: Line) -> Card:
    saved = line["setup"]
    # The first release saved no card, and its models' names say the rest.
    kind = saved["model"].partition(":")[0]
    software = {"hf": ("torch", "transformers"), "anthropic": ("anthropic",), "openai": ("openai",)}.get(kind, ())
    return Card(
        name=saved["model"],
        source=saved["source"],
        readout=saved["readout"],
        settings=saved["settings"],
        price=line.get("price"),
        free=line.get("free", kind == "hf" or saved["source"] == "simulated"),
        prompt_seen=line.get("prompt_seen", kind != "agent"),
        keeps_state=line.get("keeps_state", False),
        controlled=line.get("controlled", False),
        device=line.get("device"),
        software=tuple(line.get("software", software)),
    )


def _fields(holder: object, names: Iterable[str]) -> Line:
    return {name: plain(getattr(holder, name)) for name in names}


def _set(**values: Any) -> Line:
    return {key: value for key, value in values.items() if value}


def _tupled(saved: Line, names: Iterable[str]) -> Line:
    return {
        name: tuple(saved[name]) if isinstance(saved[name], list) else saved[name] for name in names if name in saved
    }

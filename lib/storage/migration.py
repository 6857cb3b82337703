"""All that is known about results of format 1, which releases up to 0.3 wrote. No other module minds their age.

They are upgraded as they are read, and their files never change. Only here are settings read back out of text that was
written for people.
"""

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..conditions import PERFECT
from ..memory import NOTHING, Memory
from ..memory.words import folded
from ..plain import text
from ..prompts import DEFAULT, Template
from ..schema.calls import Call, Shown
from ..schema.rows import Header
from ..scoring import read, without_thinking
from ..task import Entry
from .lines import Line, Part
from .manifest import Candidate, Manifest

_FUNCTION = re.compile(r"(?<=\d, embed=)(?!['\"]).*?(?=, format=|\)$)")
_SPELLED, _SKIPPED = "Its rewards are read as ", "Skipped: "
_STAGE = re.compile(r"(?P<kind>memory|format) (?P<stage>search|confirmation)(?P<which>.*)")
_DEFAULT_TEMPLATE = Template().hash


def upgraded(header: Line, rest: Iterator[Line]) -> Iterator[Line]:
    """Gives the lines of one file as today's format has them."""
    yield _header(header)
    for line in rest:
        if "experiment" in line and "answer" not in line:
            line["status"], line["answer"] = _as_it_was_read(line, tuple(header["about"]["choices"]))
        yield line


def picked_otherwise(header: Header) -> bool:
    """Whether a saved run may have shown other attempts than the same settings show today."""
    return header.migrated and (header.memory is not None or header.feedback != PERFECT)


def may_continue(saved: Header, header: Header) -> bool:
    """An old series of these settings goes on if it holds the very same calls, though it was hashed otherwise."""
    unknown = {"data": None, "embedder": None}
    return saved.migrated and saved.setup | unknown == header.setup | unknown


class FormerPrompts:
    """A function's call is saved under a text that stands in for its prompt. Format 1 had two other such texts."""

    def __init__(self, describe: Callable[[Any, Sequence[Entry]], str]) -> None:
        self._describe = describe
        self._pasts: dict[int, tuple[Sequence[Entry], list[str]]] = {}

    def of(self, saved: Call, input: Any, past: Sequence[Entry], own_prompt: Callable[[], str | None]) -> Iterator[str]:
        # A whole history was described by the few attempts that were saved of it, which are now picked otherwise.
        if past:
            _, keys = self._pasts.setdefault(id(past), (past, []))
            keys += [text(Shown.of(entry)) for entry in past[len(keys) :]]
            wanted = list(map(text, saved.memory))
            if all(key in keys for key in wanted):
                yield self._describe(input, [past[keys.index(key)] for key in wanted])
        # Before there were controls, it was the text that the agent's prompt= gave, which may hold a clock.
        if (prompt := own_prompt()) is not None:
            yield prompt


def manifests(parts: Sequence[Part]) -> list[Manifest]:
    """Makes up the manifest of each old search from the names of its runs' designs, oldest first."""
    searches: dict[tuple[str, ...], list[tuple[str, Header]]] = {}
    for part in parts:
        header = part.header
        if header.migrated and (match := _STAGE.fullmatch(header.design.name)):
            subject = [text(header.setup[key]) for key in ("model", "settings", "readout", "task")]
            key = (match["kind"], match["which"] if match["kind"] == "memory" else "", *subject)
            searches[key] = [*searches.pop(key, []), (match["stage"], header)]
    return [_manifest(key[0], runs) for key, runs in searches.items() if any(stage == "search" for stage, _ in runs)]


def _manifest(kind: str, runs: list[tuple[str, Header]]) -> Manifest:
    # Format searches of several sizes had no id to tell them apart, so the latest of each stage stands.
    latest = {stage: (header.design.name, header.about.fingerprint) for stage, header in runs}
    manifest = Manifest(id="", kind=kind, model=runs[0][1].card.name, candidates={}, default=DEFAULT)
    for stage, header in runs:
        if (header.design.name, header.about.fingerprint) != latest[stage]:
            continue
        name = repr(header.memory) if kind == "memory" else header.format or DEFAULT
        candidate = manifest.candidates.setdefault(name, Candidate(header.memory, baseline=header.memory == NOTHING))
        candidate.series[stage] = header.series
        notes = header.about.notes
        candidate.skipped = next((note.removeprefix(_SKIPPED) for note in notes if note.startswith(_SKIPPED)), "")
    if kind == "memory":
        manifest.default = next(iter(manifest.candidates))  # it was run first
    return manifest


def _header(line: Line) -> Line:
    setup, about = line["setup"], line["about"]
    # The first release saved no card, and its models' names say the rest.
    kind = setup["model"].partition(":")[0]
    software = {"hf": ["torch", "transformers"], "anthropic": ["anthropic"], "openai": ["openai"]}.get(kind, [])
    implied = {"free": kind == "hf" or setup["source"] == "simulated", "prompt_seen": kind != "agent"}
    line = implied | {"software": software} | line | {"migrated": True}
    line["lacks_address"] = "long_above" not in (line.get("price") or {})  # the two came in one release
    if setup["template"] == _DEFAULT_TEMPLATE:
        line.setdefault("template_name", DEFAULT)
    if "memory" in setup:
        setup["memory"] = _memory(setup["memory"])
    if (feedback := setup.pop("feedback", None)) and line["design"]["loop_seeds"]:  # a fixed memory never applied it
        setup["feedback"] = _arguments(ast.parse(feedback, mode="eval").body)
    for note in about["notes"]:
        if note.startswith(_SPELLED):
            about["rewards"] = ast.literal_eval(note.removeprefix(_SPELLED))
    # A note that quotes the memory may quote its embedding function's arguments, and so a key.
    about["notes"] = [note for note in about["notes"] if not note.startswith((_SPELLED, "Memory("))]
    return line


def _memory(written: str) -> dict[str, Any]:
    """Reads the repr of a Memory, and never runs it."""
    function = _FUNCTION.search(written)
    settings = _arguments(ast.parse(_FUNCTION.sub("None", written), mode="eval").body)
    if function:
        settings["embed"] = {"function": function[0] if function[0].isidentifier() else "embed"}
    return Memory().as_data() | settings


def _arguments(call: Any) -> dict[str, Any]:
    return {
        part.arg: _arguments(part.value) if isinstance(part.value, ast.Call) else ast.literal_eval(part.value)
        for part in call.keywords
    }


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

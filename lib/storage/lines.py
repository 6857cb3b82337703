"""This module converts headers and calls to the JSON lines of a results file, and back.

It spells out every JSON key, so that renaming a field in the code never changes a saved file. A key that was added
after the first release is written only when it is set, and may be missing when a file is read.

A file starts with the header of the run that wrote it. Runs that take turns, as in a search, share a file.
Each has its own header, and a line that doesn't belong to the first run names its run in `of`. A header holds:

    format, run, started     the format's version, the run's id, and its time
    setup                    all that decides the results: model, readout, settings, design name, template hash, task,
                             a fingerprint of the user's data, and the `memory`, `feedback` and `embedder` if any
    series                   a hash of `setup`, or the id of a saved series that holds the very same calls
    design, template, about  the seeds and sizes, the template's text, and the task's choices and reward scale
    controlled               whether verdicts must wait for the controls, the extra calls that check the test itself
    replans                  whether this run's seeds replace an earlier run's as those of the main result

The other lines are calls, `{"booked": dollars}` entries for the spending cap, and `{"search": manifest}` entries, of
which the latest counts. docs/results-format.md describes the keys of a call that are also columns. The others are:

    call                     a hash of all that decides the reply. A saved reply is reused only under the same hash
    grade                    the grade of `decided` if there is one, and otherwise of the reply
    literal                  an output that JSON can't hold, written as Python
    second_reply             after an unreadable reply, the model is asked for just the answer's name. This is its reply
    unnamed                  whether that second ask is still to be made
    decided                  the final answer, if a vote or the highest probability chose it
    reference                the grade that a simple reward-reading rule gets with this memory
    store, wrote             a hash of the agent's own store, and whether answering changed it
    own_prompt               whether the agent supplied the prompt
    served_by, receipt       the model that answered, and a hash by which a cached reply is recognised

A control's condition starts with "control: ". `table` explains which call counts if one was saved more than once.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ..conditions import Feedback
from ..conversions import to_jsonable
from ..memory import Memory
from ..schema.calls import Call, ModelInfo, Reply, SavedAttempt, Slot, Usage
from ..schema.designs import Design
from ..schema.rows import RunHeader
from ..task import About, Scale

FORMAT = 2  # the version of the file format that this release writes
MARKER_LINE = {"format": FORMAT}
Line = dict[str, Any]


@dataclass
class RunPart:
    """A RunPart holds what one run wrote to one file. A long run writes several files, and so has several of these."""

    header: RunHeader
    calls: list[Call] = field(default_factory=list)
    usd: float = 0.0  # the dollars that the run counted against the spending cap in this file
    manifests: list[Line] = field(default_factory=list)  # the manifests that a search saved


def format_version(line: object) -> Any:
    """Return the format version that a header or the folder's marker file states, or None for any other line."""
    return line.get("format") if isinstance(line, dict) else None


def model_name(header: Line) -> str:
    """Return the name of the model in a header line."""
    return str(header["setup"]["model"])


def spending_line(usd: float) -> Line:
    """Return the line that counts these dollars against the spending cap. A refund is negative."""
    return {"booked": usd}


def search_line(manifest: Line) -> Line:
    """Return the line that saves the manifest of a search."""
    return {"search": manifest}


def tag_with_run(line: Line, run_id: str) -> Line:
    """Return the line with its run's id. A line without an id belongs to the first run in its file."""
    return {"of": run_id} | line


def header_line(header: RunHeader) -> Line:
    """Return the line that describes a run: its model, task, design and settings."""
    line = {
        **MARKER_LINE,
        "run": header.run,
        "series": header.series,
        "template": to_jsonable(header.template_parts),
        "started": header.started,
        "versions": to_jsonable(header.versions),
        "overrides": to_jsonable(header.overrides),
        "cap": None if header.cap == math.inf else header.cap,
        **_only_if_set({"template_name": header.format, "replans": header.replans, "migrated": header.migrated}),
        "setup": header.setup,
        "about": to_jsonable(_about_fields(header.about)),
        "design": to_jsonable(_design_fields(header.design)),
    }
    return line | dict(to_jsonable(_model_info_fields(header.model_info)))


def call_line(call: Call) -> Line:
    """Return the line that saves one call and its reply."""
    slot, reply = call.slot, call.reply
    line = {
        "experiment": slot.experiment,
        "seed": slot.seed,
        "condition": slot.condition,
        "k": slot.k,
        "trial": slot.trial,
        "input": call.input,
        "group": call.group,
        "gold": call.gold,
        "memory": call.memory,
        "call": call.id,
        "system": call.system,
        "prompt": call.prompt,
        "grade": call.grade,
        "status": reply.status,
        "reply": reply.output,
        "answer": reply.answer,
    }
    optional = {
        "probs": reply.probs,
        "mass": reply.mass,
        "error": reply.error,
        "served_by": reply.served_by,
        "second_reply": reply.second_reply,
        "unnamed": reply.awaiting_second_ask,
        "receipt": reply.receipt,
        "literal": reply.literal,
        "store": reply.store,
        "wrote": reply.wrote,
        "tokens_in": reply.usage.tokens_in,
        "tokens_out": reply.usage.tokens_out,
        "usd": reply.usage.usd,
        "own_prompt": reply.prompt is not None,
        "reference": call.reference,
    }
    # Zero and the empty string carry meaning here, so only None and False are left out.
    line |= {key: value for key, value in optional.items() if value is not None and value is not False}
    if call.decided is not None:  # a final answer may be False
        line["decided"] = call.decided
    return line


def read_parts(lines: Iterable[Line]) -> list[RunPart]:
    """Parse the lines of one file, which starts with a header, and return what each run wrote to it."""
    parts: dict[str, RunPart] = {}  # by run id
    first_run_id = ""
    call_parser = _CallParser()
    for line in lines:
        if format_version(line):
            parts[line["run"]] = RunPart(_parse_header(line))
            if not first_run_id:
                first_run_id = line["run"]
            continue
        part = parts.get(line.get("of", first_run_id))
        if part is None:  # the header of this line's run is damaged
            continue
        part.usd += line.get("booked", 0)
        if "search" in line:
            part.manifests.append(line["search"])
        if "experiment" in line:  # only a call has this key
            part.calls.append(call_parser.parse(line))
    return list(parts.values())


class _CallParser:
    """A _CallParser parses call lines. To save RAM, consecutive calls share one copy of a memory or system prompt."""

    def __init__(self) -> None:
        self._memory_json: list[Any] | None = None
        self._memory: tuple[SavedAttempt, ...] = ()
        self._system: str | None = None

    def parse(self, line: Line) -> Call:
        """Return the call that this line holds."""
        if line["memory"] != self._memory_json:
            self._memory_json = line["memory"]
            self._memory = tuple(SavedAttempt(*values) for values in line["memory"])
        if line.get("system") != self._system:
            self._system = line.get("system")
        return Call(
            slot=Slot(line["experiment"], line["seed"], line["condition"], line.get("k"), line["trial"]),
            id=line.get("call"),
            input=line.get("input"),
            group=line.get("group"),
            gold=line.get("gold"),
            memory=self._memory,
            system=self._system,
            prompt=line.get("prompt"),
            reply=_parse_reply(line),
            grade=line.get("grade"),
            reference=line.get("reference"),
            decided=line.get("decided"),
        )


def _parse_reply(line: Line) -> Reply:
    return Reply(
        status=line["status"],
        output=line.get("reply"),
        answer=line.get("answer"),
        probs=line.get("probs"),
        mass=line.get("mass"),
        error=line.get("error"),
        served_by=line.get("served_by"),
        second_reply=line.get("second_reply"),
        awaiting_second_ask=line.get("unnamed", False),
        receipt=line.get("receipt"),
        literal=line.get("literal"),
        store=line.get("store"),
        wrote=line.get("wrote", False),
        usage=Usage(line.get("tokens_in"), line.get("tokens_out"), line.get("usd")),
        prompt=line["prompt"] if line.get("own_prompt") else None,
    )


def _parse_header(line: Line) -> RunHeader:
    setup = line["setup"]
    return RunHeader(
        run=line["run"],
        series=line["series"],
        template_parts=line["template"],
        started=line["started"],
        versions=line["versions"],
        overrides=tuple(line.get("overrides", ())),
        cap=line.get("cap"),
        format=line.get("template_name"),
        replans=line.get("replans", False),
        migrated=line.get("migrated", False),
        model_info=_parse_model_info(line),
        about=_parse_about(line["about"]),
        design=_parse_design(line["design"]),
        template=setup["template"],
        memory=Memory.from_data(setup["memory"]) if "memory" in setup else None,
        feedback=Feedback(**setup.get("feedback", {})),
        embedder=tuple(setup.get("embedder", ())),
        likeliest=setup.get("likeliest", False),
    )


def _model_info_fields(model_info: ModelInfo) -> Line:
    """Return the facts about a model that the header's `setup` doesn't already hold."""
    always = {
        "price": model_info.price,
        "free": model_info.free,
        "prompt_seen": model_info.prompt_seen,
        "keeps_state": model_info.keeps_state,
        "software": model_info.software,
    }
    added_later = {
        "device": model_info.device,
        "controlled": model_info.controlled,
        "lacks_address": model_info.lacks_address,
    }
    return always | _only_if_set(added_later)


def _parse_model_info(header: Line) -> ModelInfo:
    setup = header["setup"]
    return ModelInfo(
        name=setup["model"],
        source=setup["source"],
        readout=setup["readout"],
        settings=setup["settings"],
        price=header.get("price"),
        free=header.get("free", False),
        prompt_seen=header.get("prompt_seen", True),
        keeps_state=header.get("keeps_state", False),
        software=tuple(header.get("software", ())),
        device=header.get("device"),
        controlled=header.get("controlled", False),
        lacks_address=header.get("lacks_address", False),
    )


def _about_fields(about: About) -> Line:
    always = {
        "name": about.name,
        "choices": about.choices,
        "scale": about.scale,
        "measure": about.measure,
        "one_to_one": about.one_to_one,
        "changing": about.changing,
        "unguessable": about.unguessable,
        "fingerprint": about.fingerprint,
        "independent": about.independent_seeds,
        "notes": about.notes,
    }
    added_later = {
        "retries": about.retries,
        "shared_sizes": about.shared_sizes,
        "online": about.online,
        "rewards": about.rewards,
        "fields": about.fields,
        "leaks": about.leaks,
        "baseline": about.baseline,
    }
    return always | _only_if_set(added_later)


def _parse_about(saved: Line) -> About:
    return About(
        name=saved["name"],
        choices=tuple(saved.get("choices", ())),
        scale=Scale(*saved["scale"]),
        measure=saved.get("measure", "accuracy"),
        one_to_one=saved.get("one_to_one", False),
        changing=saved.get("changing", False),
        unguessable=saved.get("unguessable", False),
        fingerprint=saved.get("fingerprint", ""),
        independent_seeds=saved.get("independent", {}),
        notes=tuple(saved.get("notes", ())),
        retries=saved.get("retries", False),
        shared_sizes=tuple(saved.get("shared_sizes", ())),
        online=saved.get("online", False),
        rewards=saved.get("rewards", {}),
        fields=tuple(saved.get("fields", ())),
        leaks=tuple(saved.get("leaks", ())),
        baseline=tuple(saved.get("baseline", ())),
    )


def _design_fields(design: Design) -> Line:
    always = {
        "name": design.name,
        "seeds": design.seeds,
        "sizes": design.sizes,
        "conditions": design.conditions,
        "orders": design.orders,
        "loop_seeds": design.loop_seeds,
        "loop_conditions": design.loop_conditions,
        "trials": design.trials,
        "readout": design.readout,
    }
    return always | _only_if_set({"stop_early": design.stop_early})


def _parse_design(saved: Line) -> Design:
    return Design(
        name=saved["name"],
        seeds=tuple(saved["seeds"]),
        sizes=tuple(saved["sizes"]),
        conditions=tuple(saved["conditions"]),
        orders=saved["orders"],
        loop_seeds=tuple(saved["loop_seeds"]),
        loop_conditions=tuple(saved["loop_conditions"]),
        trials=saved["trials"],
        readout=saved["readout"],
        stop_early=saved.get("stop_early", False),
    )


def _only_if_set(fields: Line) -> Line:
    """Drop the fields that are None, False or empty."""
    return {key: value for key, value in fields.items() if value}

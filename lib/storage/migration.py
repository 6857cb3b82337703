"""This module reads results of format 1, which releases up to 0.3 wrote.

Old files are upgraded in RAM as they are read, and never change on disk. Format 1 kept some settings only as text for
people, such as a repr or a note. This is the only module that parses settings out of such text.
"""

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..conditions import PERFECT_FEEDBACK
from ..conversions import to_text
from ..memory import NOTHING, Memory
from ..memory.words import normalise_text
from ..prompts import DEFAULT_FORMAT, Template
from ..schema.calls import Call, SavedAttempt
from ..schema.rows import RunHeader
from ..scoring import read_reply, without_thinking
from ..task import Entry
from .lines import Line, RunPart
from .manifest import SEARCH, Candidate, Manifest

# These match text that old releases saved, so they must never be reworded.
_REWARDS_NOTE = "Its rewards are read as "
_SKIPPED_NOTE = "Skipped: "
_MEMORY_NOTE = "Memory("
_EMBED_FUNCTION = re.compile(r"(?<=\d, embed=)(?!['\"]).*?(?=, format=|\)$)")  # in the repr of a Memory
_SEARCH_DESIGN_NAME = re.compile(r"(?P<kind>memory|format) (?P<stage>search|confirmation)(?P<search_id>.*)")

_DEFAULT_TEMPLATE_HASH = Template().hash
_SOFTWARE_BY_PROVIDER = {"hf": ["torch", "transformers"], "anthropic": ["anthropic"], "openai": ["openai"]}


def upgrade_lines(header: Line, later_lines: Iterator[Line]) -> Iterator[Line]:
    """Yield the lines of a format 1 file as the current format would have them."""
    yield _upgrade_header(header)
    choices = tuple(header["about"]["choices"])
    for line in later_lines:
        is_call = "experiment" in line
        if is_call and "answer" not in line:
            line["status"], line["answer"] = _recover_status_and_answer(line, choices)
        yield line


def may_have_shown_other_attempts(header: RunHeader) -> bool:
    """Return whether a saved run may have shown the model other attempts than the same settings would show today."""
    return header.migrated and (header.memory is not None or header.feedback != PERFECT_FEEDBACK)


def may_continue(saved: RunHeader, header: RunHeader) -> bool:
    """Return whether a new run with this `header` might continue an old series.

    Format 1 identified the data and the embedder differently, so those two settings can't be compared. The caller must
    still check that the old series holds the very calls that the new run would make.
    """
    not_comparable = {"data": None, "embedder": None}
    return saved.migrated and (saved.setup | not_comparable) == (header.setup | not_comparable)


class LegacyDescriptions:
    """This class rebuilds the texts from which format 1 computed the id of a call to a Python function.

    A function has no prompt, so the id of its call is a hash of a text that describes its arguments. Format 1 used two
    texts that differ from today's. Trying them lets a rerun find the old calls, and so avoid paying for them again.
    """

    def __init__(self, describe: Callable[[Any, Sequence[Entry]], str]) -> None:
        self._describe = describe
        # By a history's id(): the history itself, which keeps that id in use, and the saved text of each attempt.
        self._histories: dict[int, tuple[Sequence[Entry], list[str]]] = {}

    def candidates(
        self, saved: Call, input: Any, history: Sequence[Entry], agent_prompt: Callable[[], str | None]
    ) -> Iterator[str]:
        """Yield each text from which the id of this saved call may have been computed."""
        # For a function that gets the whole history, format 1 described only the few attempts that it saved with the
        # call. Today's code would pick other attempts, so the saved ones are looked up in the history.
        if history:
            attempt_texts = self._attempt_texts(history)
            saved_texts = [to_text(attempt) for attempt in saved.memory]
            if all(attempt in attempt_texts for attempt in saved_texts):
                yield self._describe(input, [history[attempt_texts.index(attempt)] for attempt in saved_texts])
        # Earlier still, the text was whatever the user's prompt= function returned.
        prompt = agent_prompt()
        if prompt is not None:
            yield prompt

    def _attempt_texts(self, history: Sequence[Entry]) -> list[str]:
        """Return the saved text of each attempt. A loop's history grows, so only its new attempts are converted."""
        _, texts = self._histories.setdefault(id(history), (history, []))
        texts.extend([to_text(SavedAttempt.of(entry)) for entry in history[len(texts) :]])
        return texts


def rebuild_manifests(parts: Sequence[RunPart]) -> list[Manifest]:
    """Rebuild a manifest for each old search, oldest first. Format 1 recorded a search only in its design names."""
    runs_by_search: dict[tuple[str, ...], list[tuple[str, RunHeader]]] = {}  # each run as its stage and its header
    for part in parts:
        header = part.header
        match = _SEARCH_DESIGN_NAME.fullmatch(header.design.name)
        if not (header.migrated and match):
            continue
        search_id = match["search_id"] if match["kind"] == "memory" else ""
        model_and_task = [to_text(header.setup[key]) for key in ("model", "settings", "readout", "task")]
        key = (match["kind"], search_id, *model_and_task)
        # Removing the key first moves the search to the end, so that searches are ordered by their latest run.
        earlier_runs = runs_by_search.pop(key, [])
        runs_by_search[key] = [*earlier_runs, (match["stage"], header)]
    return [
        _rebuild_manifest(kind, runs)
        for (kind, *_), runs in runs_by_search.items()
        if any(stage == SEARCH for stage, _ in runs)
    ]


def _rebuild_manifest(kind: str, runs: list[tuple[str, RunHeader]]) -> Manifest:
    # Format searches of different sizes had no id to tell them apart, so only the latest one of each stage is kept.
    latest_by_stage = {stage: (header.design.name, header.about.fingerprint) for stage, header in runs}
    _, first_header = runs[0]
    manifest = Manifest(id="", kind=kind, model=first_header.model_info.name, candidates={}, default=DEFAULT_FORMAT)
    for stage, header in runs:
        if (header.design.name, header.about.fingerprint) != latest_by_stage[stage]:
            continue
        name = repr(header.memory) if kind == "memory" else (header.format or DEFAULT_FORMAT)
        candidate = manifest.candidates.setdefault(name, Candidate(header.memory, baseline=header.memory == NOTHING))
        candidate.series[stage] = header.series
        candidate.skipped = _reason_for_skipping(header)
    if kind == "memory":
        manifest.default = next(iter(manifest.candidates))  # the default memory was always run first
    return manifest


def _reason_for_skipping(header: RunHeader) -> str:
    for note in header.about.notes:
        if note.startswith(_SKIPPED_NOTE):
            return note.removeprefix(_SKIPPED_NOTE)
    return ""


def _upgrade_header(line: Line) -> Line:
    setup = line["setup"]
    line = _model_facts_from_name(setup) | line | {"migrated": True}
    # Old headers don't say whether their release saved a server's address. The first release that did also added
    # `long_above` to prices, so that key tells.
    line["lacks_address"] = "long_above" not in (line.get("price") or {})
    if setup["template"] == _DEFAULT_TEMPLATE_HASH:
        line.setdefault("template_name", DEFAULT_FORMAT)
    if "memory" in setup:
        setup["memory"] = _parse_memory_repr(setup["memory"])
    feedback_repr = setup.pop("feedback", None)
    if feedback_repr and line["design"]["loop_seeds"]:  # the fixed-memory experiment ignored this setting
        setup["feedback"] = _parse_repr(feedback_repr)
    _upgrade_notes(line["about"])
    return line


def _model_facts_from_name(setup: Line) -> Line:
    """Return the facts about a model that the first release didn't save, as the model's name implies them."""
    provider = setup["model"].partition(":")[0]
    return {
        "free": provider == "hf" or setup["source"] == "simulated",
        "prompt_seen": provider != "agent",
        "software": _SOFTWARE_BY_PROVIDER.get(provider, []),
    }


def _upgrade_notes(about: Line) -> None:
    """Move the reward spellings from their note to their own field, and drop the notes that only held settings."""
    for note in about["notes"]:
        if note.startswith(_REWARDS_NOTE):
            about["rewards"] = ast.literal_eval(note.removeprefix(_REWARDS_NOTE))
    # A note that quotes a Memory may quote the arguments of its embedding function, which can include an API key.
    about["notes"] = [note for note in about["notes"] if not note.startswith((_REWARDS_NOTE, _MEMORY_NOTE))]


def _parse_memory_repr(memory_repr: str) -> dict[str, Any]:
    """Return the settings in the repr of a Memory. Of an embedding function, only the name is kept."""
    settings = _parse_repr(_EMBED_FUNCTION.sub("None", memory_repr))
    if function := _EMBED_FUNCTION.search(memory_repr):
        settings["embed"] = {"function": function[0] if function[0].isidentifier() else "embed"}
    return Memory().as_data() | settings


def _parse_repr(source: str) -> dict[str, Any]:
    """Return the keyword arguments in a repr such as `Feedback(rated=0.2)`, without running it."""
    return _keyword_arguments(ast.parse(source, mode="eval").body)


def _keyword_arguments(call: Any) -> dict[str, Any]:
    arguments = {}
    for keyword in call.keywords:
        if isinstance(keyword.value, ast.Call):
            arguments[keyword.arg] = _keyword_arguments(keyword.value)
        else:
            arguments[keyword.arg] = ast.literal_eval(keyword.value)
    return arguments


def _recover_status_and_answer(line: Line, choices: tuple[str, ...]) -> tuple[str, str | None]:
    """Return a status and an answer that agree with the call's saved grade.

    The first two releases saved a reply and its grade, but not the answer that they had read in it. Today's parser may
    read the reply differently, and a saved score must not change.
    """
    status, answer = read_reply(line["status"], line.get("reply"), choices)
    if not choices or line["gold"] not in choices or status in ("failed", "refused"):
        return status, answer
    if line.get("grade") is None:  # the old parser found no answer
        return ("cut_off" if line["status"] == "cut_off" else "unreadable"), None
    if answer:
        return "ok", answer
    if line["grade"] == 1:
        return "ok", line["gold"]
    wrong_answers = [choice for choice in choices if choice != line["gold"]]
    return "ok", _first_mentioned(wrong_answers, line["reply"])


def _first_mentioned(choices: Sequence[str], reply: str) -> str:
    """Return the choice that comes first in the reply. A tie goes to the longest choice."""
    reply = normalise_text(without_thinking(reply))

    def rank(choice: str) -> tuple[bool, int, int]:
        position = reply.find(normalise_text(choice))
        is_absent = position < 0
        return is_absent, position, -len(choice)

    return min(choices, key=rank)
